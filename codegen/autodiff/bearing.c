#include "codegen/autodiff/bearing.h"

#include <math.h>
#include <string.h>

#include "codegen/autodiff/lengths.h"
#include "codegen/autodiff/partials.h"

enum {
    DEEPEST_BEARING = 200,
    MOST_TRIPS = 1024,
    FIELDS = 7
};

typedef struct bearing_note {
    bearing known;
    bool is_known;
    bool is_open;    /* it is being worked out */
    ir_value region; /* of the new function, in which it was */
} bearing_note;

static bearing find(bearings *b, ir_value v, int depth);

/* --------------------------------------------------------------------------------- arithmetic */

static ir_value number(const bearings *b, double value)
{
    return ir_real(b->r->to, b->type, value);
}

static ir_value apply(const bearings *b, ir_op op, ir_value x, ir_value y)
{
    return ir_binary(b->r->to, op, x, y);
}

static ir_value size_of(const bearings *b, ir_value x)
{
    return ir_unary(b->r->to, IR_ABS, x);
}

static ir_value *field_of(bearing *x, int field)
{
    ir_value *fields[FIELDS] = {&x->value,    &x->rise,   &x->slope, &x->curvature,
                                &x->rounding, &x->radius, &x->kink};
    return fields[field];
}

/* With all its fields, and in the type of the values. */
static bearing in_full(const bearings *b, bearing x)
{
    if (x.slope)
        return x;
    ir_value zero = number(b, 0);
    ir_value far = number(b, INFINITY);
    return (bearing){
        ir_cast(b->r->to, b->type, x.value), zero, zero, zero, zero, far, far, x.is_scaled};
}

/* How far the values move before `x` has changed by `change`. */
static ir_value distance(const bearings *b, const bearing *x, ir_value change)
{
    ir_value size = size_of(b, change);
    ir_value curved = ir_unary(b->r->to, IR_SQRT, apply(b, IR_DIV, size, x->curvature));
    return apply(b, IR_MIN, apply(b, IR_DIV, size, x->slope), curved);
}

/* What is level has no step that rounding could hide. */
static bearing rounded(const bearings *b, bearing x)
{
    ir_value step = distance(b, &x, x.value);
    x.rounding =
        apply(b, IR_MAX, x.rounding, only_where(b->r->to, is_finite(b->r->to, step), step));
    return x;
}

static bearing sum_of(const bearings *b, bearing x, bearing y, ir_value value)
{
    return (bearing){value,
                     apply(b, IR_ADD, x.rise, y.rise),
                     apply(b, IR_ADD, x.slope, y.slope),
                     apply(b, IR_ADD, x.curvature, y.curvature),
                     apply(b, IR_MAX, x.rounding, y.rounding),
                     apply(b, IR_MIN, x.radius, y.radius),
                     apply(b, IR_MIN, x.kink, y.kink),
                     x.is_scaled || y.is_scaled};
}

static bearing times(const bearings *b, bearing x, ir_value factor)
{
    x.rise = apply(b, IR_MUL, x.rise, factor);
    x.slope = apply(b, IR_MUL, x.slope, size_of(b, factor));
    x.curvature = apply(b, IR_MUL, x.curvature, size_of(b, factor));
    return x;
}

static bearing product_of(const bearings *b, bearing x, bearing y)
{
    bearing made =
        sum_of(b, times(b, x, y.value), times(b, y, x.value), apply(b, IR_MUL, x.value, y.value));
    made.curvature = apply(b, IR_ADD, made.curvature, apply(b, IR_MUL, x.slope, y.slope));
    return made;
}

/* How far an operand can move before a function of it bends or breaks; 0 if it never does. */
static ir_value room_of(const bearings *b, ir_op op, unsigned operand, const ir_value *inputs)
{
    switch (op) {
    case IR_ADD:
    case IR_SUB:
    case IR_NEG:
        return 0;
    case IR_DIV:
        return operand ? inputs[1] : 0;
    case IR_POW:
        return operand ? apply(b, IR_DIV, number(b, 1), ir_unary(b->r->to, IR_LOG, inputs[0]))
                       : inputs[0];
    case IR_NORM:
        return inputs[PARTIAL_RESULT];
    case IR_EXP:
    case IR_SIN:
    case IR_COS:
    case IR_SINH:
    case IR_COSH:
    case IR_TANH:
    case IR_ATAN:
    case IR_ASIN:
    case IR_ACOS:
    case IR_ERF:
    case IR_ERFC:
        return number(b, 1);
    default:
        return inputs[operand];
    }
}

static bearing function_of(const bearings *b, ir_op op, const bearing *operands)
{
    ir_func *fn = b->r->to;
    ir_value inputs[PARTIAL_INPUTS] = {0};
    for (unsigned i = 0; i < ir_operand_count(op); i++)
        inputs[i] = in_full(b, operands[i]).value;
    inputs[PARTIAL_RESULT] = ir_ternary(fn, op, inputs[0], inputs[1], inputs[2]);
    bearing made = in_full(b, (bearing){.value = inputs[PARTIAL_RESULT]});
    for (unsigned i = 0; i < ir_operand_count(op); i++) {
        bearing x = operands[i];
        if (x.is_scaled && op != IR_NEG && (op != IR_DIV || i))
            return (bearing){0};
        if (!x.slope || !partial_exists(op, i))
            continue;
        ir_value room = room_of(b, op, i, inputs);
        if (room)
            x.radius = apply(b, IR_MIN, x.radius, distance(b, &x, room));
        x = times(b, x, partial_times(fn, op, i, inputs, number(b, 1), 0));
        made = sum_of(b, made, x, made.value);
    }
    return rounded(b, made);
}

/* ------------------------------------------------------------------------------------ choices */

/* A condition is as it is at zero. It has a `kink`, and no other size, if it depends on values. */
static bearing comparison_of(const bearings *b, ir_op op, bearing x, bearing y)
{
    x = in_full(b, x);
    y = in_full(b, y);
    bearing gap = sum_of(b, x, y, apply(b, IR_SUB, x.value, y.value));
    return (bearing){.value = apply(b, op, x.value, y.value),
                     .kink = apply(b, IR_MIN, gap.kink, distance(b, &gap, gap.value))};
}

static bearing selected(const bearings *b, ir_value condition, bearing yes, bearing no)
{
    for (int field = 0; field < FIELDS; field++)
        *field_of(&yes, field) = ir_ternary(b->r->to, IR_SELECT, condition, *field_of(&yes, field),
                                            *field_of(&no, field));
    yes.is_scaled |= no.is_scaled;
    return yes;
}

/* A side that is not finite at zero is not taken there. */
static bearing either_of(const bearings *b, bearing taken, bearing other)
{
    ir_func *fn = b->r->to;
    bearing made = sum_of(b, taken, other, taken.value);
    made.rise = taken.rise;
    made.slope = apply(b, IR_MAX, taken.slope, other.slope);
    return selected(b, is_finite(fn, apply(b, IR_ADD, other.value, other.slope)), made, taken);
}

static bearing choice_of(const bearings *b, bearing condition, bearing yes, bearing no)
{
    ir_func *fn = b->r->to;
    yes = in_full(b, yes);
    no = in_full(b, no);
    bearing made = selected(b, condition.value, yes, no);
    if (!condition.kink)
        return made;
    made.kink = apply(b, IR_MIN, made.kink, condition.kink);
    if (!b->is_past_kinks)
        return made;

    ir_value is_smooth =
        apply(b, IR_AND, apply(b, IR_EQ, yes.value, no.value), apply(b, IR_EQ, yes.rise, no.rise));
    made = either_of(b, made, selected(b, condition.value, no, yes));
    made.radius = ir_ternary(fn, IR_SELECT, is_smooth, made.radius,
                             apply(b, IR_MIN, made.radius, condition.kink));
    return made;
}

/* ------------------------------------------------------------------------------------- memory */

static bool is_written_before(const bearings *b, ir_value load)
{
    const ir_func *fn = b->r->from;
    uint32_t alias = fn->roots.items[ir_at(fn, load)->root].facts.alias;
    for (ir_value v = b->query; v < load; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (ir_usage_of(inst->op) & IR_WRITES && fn->roots.items[inst->root].facts.alias == alias)
            return true;
    }
    return false;
}

static bearing loaded(bearings *b, ir_value v, int depth)
{
    ir_inst load = *ir_at(b->r->from, v);
    load.arg[0] = is_written_before(b, v) ? 0 : find(b, load.arg[0], depth).value;
    return (bearing){.value = load.arg[0] ? load_or_zero(b->r->to, load) : 0};
}

/* A cell of a local array may hold anything that is stored in it. */
static bearing stored_in(bearings *b, ir_value local, int depth)
{
    const ir_func *fn = b->r->from;
    bearing made = {0};
    for (ir_value v = local; v < fn->insts.count && b->has_values[local]; v++) {
        const ir_inst *store = ir_at(fn, v);
        if (store->op != IR_LOCAL_STORE || store->arg[0] != local || !b->has_values[store->arg[2]])
            continue;
        bearing each = find(b, store->arg[2], depth);
        if (each.value)
            made = made.value ? either_of(b, in_full(b, each), made) : in_full(b, each);
    }
    return made;
}

/* -------------------------------------------------------------------------------------- loops */

static void remember(bearings *b, ir_value v, bearing known)
{
    b->of[v] = (bearing_note){known, true, false, b->r->to->region};
}

static bearing read_carry(const bearings *b, bearing *locals)
{
    bearing made = {0};
    for (int field = 0; field < FIELDS && *field_of(locals, field); field++)
        *field_of(&made, field) = ir_get(b->r->to, *field_of(locals, field));
    return made;
}

/* Makes the locals if there are none. Gives whether it could. */
static bool write_carry(bearings *b, ir_value carry, bearing *locals, bearing x)
{
    ir_func *fn = b->r->to;
    if (!x.value || x.is_scaled)
        return false;
    ir_type type = ir_type_of(b->r->from, carry);
    bool is_full = b->has_values[carry] && ir_is_float(type);
    x = is_full ? in_full(b, x) : (bearing){.value = ir_cast(fn, type, x.value)};
    for (int field = 0; field < (is_full ? FIELDS : 1); field++) {
        ir_value *local = field_of(locals, field);
        *local = *local ? *local : ir_local(fn, ir_type_of(fn, *field_of(&x, field)), 1);
        ir_set(fn, *local, *field_of(&x, field));
    }
    return true;
}

/* With the carries that are not `is_lost`. Gives false if it finds that more are. */
static bool run_loop(bearings *b, ir_value loop, bool *is_lost, int depth)
{
    const ir_func *from = b->r->from;
    ir_func *fn = b->r->to;
    ir_value body = ir_loop_body(from, loop);
    ir_value end = ir_end_of(from, loop);
    memset(&b->of[loop], 0, (end - loop) * sizeof *b->of);
    bearing *locals = NEW_ARRAY(fn->memory, bearing, body - loop);
    for (ir_value v = loop + 1; v < body; v++)
        is_lost[v - loop] |=
            !write_carry(b, v, &locals[v - loop], find(b, ir_at(from, v)->arg[0], depth));

    ir_value most = ir_int(fn, ir_type_of(from, loop), MOST_TRIPS);
    ir_value trips =
        ir_at(from, loop)->arg[0] ? find(b, ir_at(from, loop)->arg[0], depth).value : most;
    bool can_run = trips != 0;
    remember(b, loop,
             (bearing){.value = ir_loop(fn, trips ? apply(b, IR_MIN, trips, most) : most)});
    for (ir_value v = loop + 1; v < body; v++)
        remember(b, v, is_lost[v - loop] ? (bearing){0} : read_carry(b, &locals[v - loop]));
    ir_value goes_on =
        ir_at(from, end)->arg[0] ? find(b, ir_at(from, end)->arg[0], depth).value : 0;
    can_run &= goes_on || !ir_at(from, end)->arg[0];

    bool is_settled = true;
    for (ir_value v = loop + 1; v < body; v++) {
        bool is_kept =
            is_lost[v - loop] || (can_run && write_carry(b, v, &locals[v - loop],
                                                         find(b, ir_at(from, v)->arg[1], depth)));
        is_lost[v - loop] |= !is_kept;
        is_settled &= is_kept;
    }
    ir_end_while(fn, goes_on);
    for (ir_value v = end + 1; v < ir_next(from, loop); v++) {
        ir_value place = ir_at(from, v)->arg[0] - loop;
        remember(b, v, is_lost[place] ? (bearing){0} : read_carry(b, &locals[place]));
    }
    return is_settled;
}

static bearing result_of(bearings *b, ir_value result, int depth)
{
    ir_value loop = ir_at(b->r->from, result)->link;
    bool *is_lost = NEW_ARRAY(b->r->to->memory, bool, ir_loop_body(b->r->from, loop) - loop);
    while (!run_loop(b, loop, is_lost, depth))
        continue;
    return b->of[result].known;
}

/* ------------------------------------------------------------------------------------- values */

static bearing of_operands(const bearings *b, const ir_inst *inst, const bearing *of)
{
    switch (inst->op) {
    case IR_SELECT:
        return choice_of(b, of[0], of[1], of[2]);
    case IR_MIN:
    case IR_MAX: {
        bool is_min = inst->op == IR_MIN;
        return choice_of(b, comparison_of(b, IR_LT, of[0], of[1]), of[!is_min], of[is_min]);
    }
    case IR_ABS: {
        bearing zero = {.value = number(b, 0)};
        return choice_of(b, comparison_of(b, IR_LT, of[0], zero), function_of(b, IR_NEG, of),
                         of[0]);
    }
    case IR_MUL:
        return product_of(b, in_full(b, of[0]), in_full(b, of[1]));
    case IR_FMA:
        return function_of(b, IR_ADD,
                           (bearing[]){product_of(b, in_full(b, of[0]), in_full(b, of[1])), of[2]});
    default:
        return function_of(b, inst->op, of);
    }
}

/* What comes of log(0) has no scale, whatever else goes into it. It costs no code. */
static bool is_singular(const bearings *b, const ir_inst *inst, const bearing *of)
{
    const ir_func *fn = b->r->to;
    bool is_log = inst->op == IR_LOG || inst->op == IR_LOG2 || inst->op == IR_LOG10;
    if (is_log && of[0].slope && ir_equals(fn, of[0].value, 0))
        return true;
    for (int i = 0; i < 3 && inst->op != IR_SELECT && inst->op != IR_MIN && inst->op != IR_MAX;
         i++) {
        if (of[i].slope && of[i].value == number(b, NAN))
            return true;
    }
    return false;
}

static bearing singular(const bearings *b, ir_type type)
{
    if (type == IR_BOOL)
        return (bearing){.value = ir_int(b->r->to, IR_BOOL, false), .kink = number(b, 0)};
    bearing made = in_full(b, (bearing){.value = number(b, NAN)});
    made.radius = number(b, 0);
    return made;
}

static bearing computed(bearings *b, ir_inst inst, int depth)
{
    bearing of[IR_MAX_OPERANDS] = {{0}};
    bool moves = false;
    bool is_scaled = false;
    ir_value kink = 0;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        of[i] = inst.arg[i] ? find(b, inst.arg[i], depth) : of[i];
        if (inst.op == IR_SELECT && ir_is_float(inst.type) && i == 0 && !of[i].value)
            of[i] = (bearing){.value = ir_int(b->r->to, IR_BOOL, true), .kink = number(b, 0)};
        if (inst.arg[i] && !of[i].value) {
            if (inst.op != IR_MUL || !ir_is_float(inst.type) || b->has_values[inst.arg[i]])
                return (bearing){0};
            of[i] = (bearing){.value = number(b, 1), .is_scaled = true};
        }
        moves |= of[i].slope != 0;
        is_scaled |= of[i].is_scaled;
        kink = kink && of[i].kink ? apply(b, IR_MIN, kink, of[i].kink) : kink | of[i].kink;
    }
    if (is_singular(b, &inst, of) && (ir_is_float(inst.type) || inst.type == IR_BOOL))
        return singular(b, inst.type);
    if (moves && inst.op == IR_CAST && ir_is_float(inst.type))
        return of[0];
    if (moves && inst.type == IR_BOOL && ir_is_arithmetic(inst.op))
        return comparison_of(b, inst.op, of[0], of[1]);
    if (ir_is_float(inst.type) && ir_is_arithmetic(inst.op) && (moves || kink))
        return of_operands(b, &inst, of);
    if (is_scaled)
        return (bearing){0};

    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_type type = ir_type_of(b->r->from, inst.arg[i]);
        inst.arg[i] = ir_is_float(type) ? ir_cast(b->r->to, type, of[i].value) : of[i].value;
    }
    if (inst.op == IR_INDEX) /* kept, so that a load can test it */
        inst.flags |= IR_UNCHECKED;
    return (bearing){.value = ir_emit(b->r->to, inst), .kink = inst.type == IR_BOOL ? kink : 0};
}

static bearing work_out(bearings *b, ir_value v, int depth)
{
    const ir_func *fn = b->r->from;
    ir_inst inst = as_select(fn, ir_at(fn, v));
    if (inst.op == IR_NEARBY && inst.arg[2] == b->query) {
        bearing identity = in_full(b, (bearing){.value = number(b, 0)});
        identity.rise = identity.slope = number(b, 1);
        return identity;
    }
    if (inst.op == IR_NEARBY || (inst.op == IR_RULE_OUTPUT && !b->has_values[v]))
        return (bearing){0};
    if (ir_is_mark(inst.op) || inst.op == IR_DIVISOR)
        return find(b, unrounded(fn, v) == v ? inst.arg[0] : unrounded(fn, v), depth);
    if (inst.op == IR_LOAD)
        return loaded(b, v, depth);
    if (inst.op == IR_LOCAL_LOAD)
        return stored_in(b, inst.arg[0], depth);
    if (inst.op == IR_CARRY) /* outside a run of its loop, as in the first trip */
        return find(b, inst.arg[0], depth);
    if (inst.op == IR_LOOP)
        return (bearing){.value = ir_int(b->r->to, inst.type, 0)};
    if (inst.op == IR_RESULT)
        return result_of(b, v, depth);
    return is_pure(inst.op) ? computed(b, inst, depth) : (bearing){0};
}

static bearing find(bearings *b, ir_value v, int depth)
{
    const ir_func *fn = b->r->to;
    bearing_note *note = &b->of[v];
    if (v < b->query)
        return (bearing){.value = is_in_scope(fn, b->r->map[v]) ? b->r->map[v] : 0};
    if (note->is_known && !ir_at(fn, note->region)->link)
        return note->known;
    if (note->is_open || depth > DEEPEST_BEARING)
        return (bearing){0};
    note->is_open = true;
    remember(b, v, work_out(b, v, depth + 1));
    return note->known;
}

bearing bearing_of(bearings *b, ir_value value)
{
    bearing found = find(b, value, 0);
    return found.value ? in_full(b, found) : found;
}

bearings bearings_begin(rewriter *r)
{
    return (bearings){.r = r, .of = NEW_ARRAY(r->to->memory, bearing_note, r->from->insts.count)};
}

void bearings_reset(bearings *b)
{
    memset(b->of, 0, b->r->from->insts.count * sizeof *b->of);
}
