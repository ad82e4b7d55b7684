#include "codegen/autodiff/trial.h"

#include <math.h>

#include "codegen/autodiff/activity.h"
#include "codegen/autodiff/partials.h"
#include "codegen/block/block.h"
#include "codegen/ir/calls.h"

enum {
    MOST_TRIPS = 1 << 16 /* of a loop that only the guard may keep finite */
};

typedef struct {
    limiter *l;
    const ir_func *from;
    ir_func *fn;
    ir_value guarded; /* the old regions of the two sides */
    ir_value at_rest;
    ir_value goes_on;     /* a local: no check has failed */
    ir_value has_written; /* likewise: a cell has been given a derivative */
    bool has_tiles;       /* so it only finds the cells that would be written, and refuses there */
    trial made;
} job;

static ir_value side_of(const limiter *l, int side)
{
    return side ? ir_at(l->r->from, l->g.choice)->link : l->g.choice;
}

static bool guards_tiles(const limiter *l)
{
    ir_value side = side_of(l, !l->g.rest);
    return !block_loop_around(l->r->from, side) && block_has_shared_work(l->r->from, side);
}

static bool writes_from_vector(const limiter *l)
{
    const ir_func *fn = l->r->from;
    ir_value side = side_of(l, !l->g.rest);
    for (ir_value v = side + 1; v < ir_at(fn, side)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool leaves = is_float_write(inst) && (inst->op != IR_LOCAL_STORE || inst->arg[0] < side);
        if (leaves && depends_on_vector(l, written_by(inst)))
            return true;
    }
    return false;
}

/* By any variable, as a length is not known for one in a block's later phases. */
static bool divides_before(const ir_func *fn, ir_value end)
{
    for (ir_value v = 1; v < end; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_DIV && ir_is_float(inst->type) && !ir_is_constant(fn, inst->arg[1]))
            return true;
    }
    return false;
}

bool is_worth_trying(const limiter *l)
{
    const ir_func *fn = l->r->from;
    ir_value side = side_of(l, !l->g.rest);
    for (ir_value phi = ir_end_of(fn, side) + 1; phi < ir_next(fn, l->g.choice); phi++) {
        if (ir_is_float(ir_type_of(fn, phi)) &&
            depends_on_vector(l, ir_at(fn, phi)->arg[!l->g.rest]))
            return true;
    }
    /* Tiles can only be refused, and a guard that protects no division may be there for padding. */
    return writes_from_vector(l) || (guards_tiles(l) && divides_before(fn, ir_at(fn, side)->link));
}

/* ------------------------------------------------------------------------------------- values */

static int forms_of(const job *j, ir_value value)
{
    bool differ = ir_is_float(ir_type_of(j->from, value)) && depends_on_vector(j->l, value);
    return differ ? LIMIT_FORMS : 1;
}

static void raise_if(job *j, ir_value flag, ir_value condition)
{
    condition = ir_binary(j->fn, IR_AND, condition, ir_get(j->fn, j->goes_on));
    ir_set(j->fn, flag, ir_binary(j->fn, IR_OR, ir_get(j->fn, flag), condition));
}

static void give_up(job *j)
{
    raise_if(j, j->made.is_unknown, ir_int(j->fn, IR_BOOL, true));
}

static void go_on_if(job *j, ir_value condition)
{
    ir_set(j->fn, j->goes_on, ir_binary(j->fn, IR_AND, ir_get(j->fn, j->goes_on), condition));
}

static ir_inst in_form(job *j, ir_value v, limit_form form)
{
    ir_inst inst = *ir_at(j->from, v);
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        inst.arg[i] = inst.arg[i] ? limit_of(j->l, inst.arg[i], form) : 0;
    j->fn->loc = inst.loc;
    return inst;
}

static void set_all_forms(job *j, ir_value v, ir_value emitted)
{
    set_limit(j->l, v, LIMIT_FREE, emitted);
    set_limit(j->l, v, LIMIT_FIXED, emitted);
}

static void leave_out(job *j, ir_value v)
{
    ir_type type = ir_type_of(j->from, v);
    if (ir_is_float(type) || ir_is_integer(type) || type == IR_BOOL)
        set_all_forms(j, v, ir_real(j->fn, type, 0));
}

static void try_index(job *j, ir_value v)
{
    ir_inst index = in_form(j, v, LIMIT_FREE);
    ir_value in_range = is_index_in_range(j->fn, &index);
    go_on_if(j, in_range);
    index.arg[0] = only_where(j->fn, in_range, index.arg[0]);
    index.flags |= IR_UNCHECKED;
    set_all_forms(j, v, ir_emit(j->fn, index));
}

/* ------------------------------------------------------------------------------------- memory */

static uint32_t array_of(const ir_func *fn, const ir_inst *access)
{
    const ir_facts *facts = &fn->roots.items[access->root].facts;
    return facts->coincides ? facts->alias : (uint32_t)access->root;
}

/* The checks in two arrays that coincide differ only in name. In one array they may be of different
 * slices, from whose ends a negative index counts. */
static bool is_same_index(const ir_func *fn, const ir_inst *a, const ir_inst *b, int axis)
{
    ir_value x = ir_at(fn, a->arg[0])->arg[axis];
    ir_value y = ir_at(fn, b->arg[0])->arg[axis];
    bool are_checks = ir_at(fn, x)->op == IR_INDEX && ir_at(fn, y)->op == IR_INDEX;
    if (a->root == b->root && are_checks &&
        !is_same_value(fn, ir_at(fn, x)->arg[1], ir_at(fn, y)->arg[1]))
        return false;
    return is_same_value(fn, ir_index_as_written(fn, x), ir_index_as_written(fn, y));
}

static bool is_same_cell(const ir_func *fn, const ir_inst *a, const ir_inst *b)
{
    if (a->op == IR_LOCAL_STORE || b->op == IR_LOCAL_STORE)
        return a->arg[0] == b->arg[0] && a->arg[1] == b->arg[1];
    bool same = a->bits == b->bits && a->type == b->type && array_of(fn, a) == array_of(fn, b);
    for (int i = 0; i < IR_MAX_OPERANDS && same; i++)
        same = is_same_index(fn, a, b, i);
    return same;
}

static bool may_overlap(const ir_func *fn, const ir_inst *write, const ir_inst *load)
{
    if (write->op == IR_LOCAL_STORE || load->op == IR_LOCAL_LOAD)
        return write->arg[0] == load->arg[0];
    const ir_root *roots = fn->roots.items;
    return roots[write->root].facts.alias == roots[load->root].facts.alias &&
           (write->root != load->root || write->bits == load->bits);
}

static bool encloses(const ir_func *fn, ir_value region, ir_value v)
{
    return region < v && v < ir_at(fn, region)->link;
}

/* The end of the outermost loop of the guarded side that is around `v`; else `v`. */
static ir_value last_before_again(const job *j, ir_value v)
{
    ir_value last = v;
    for (ir_value region = ir_at(j->from, v)->region; region != j->guarded;
         region = ir_at(j->from, region)->region)
        last = ir_at(j->from, region)->op == IR_LOOP ? ir_end_of(j->from, region) : last;
    return last;
}

/* The trial stores nothing, so a load gets what was stored only if that is evident. Gives that
 * store, or 0. If another write may have given the cell a derivative, the result is unknown. */
static ir_value store_before(job *j, ir_value load)
{
    const ir_inst *inst = ir_at(j->from, load);
    for (ir_value v = last_before_again(j, load); v > j->guarded; v--) {
        const ir_inst *write = ir_at(j->from, v);
        if (!is_float_write(write) || !may_overlap(j->from, write, inst))
            continue;
        bool is_passed = v < load && encloses(j->from, write->region, load);
        if (is_passed && write->op != IR_ACCUMULATE && is_same_cell(j->from, write, inst))
            return v;
        ir_value is_stale = ir_get(j->fn, j->has_written);
        if (is_passed && write->root == inst->root && inst->op == IR_LOAD)
            is_stale = ir_binary(j->fn, IR_AND, is_stale,
                                 is_same_element(j->fn, in_form(j, v, LIMIT_FREE).arg[0],
                                                 in_form(j, load, LIMIT_FREE).arg[0]));
        raise_if(j, j->made.is_unknown, is_stale);
    }
    return 0;
}

static ir_value load_if_in_range(job *j, ir_inst load)
{
    ir_value loaded = ir_variable(j->fn, ir_real(j->fn, load.type, 0));
    ir_if(j->fn, ir_get(j->fn, j->goes_on));
    ir_set(j->fn, loaded, ir_emit(j->fn, load));
    ir_end(j->fn);
    return ir_get(j->fn, loaded);
}

static void try_load(job *j, ir_value v)
{
    ir_value store = ir_is_float(ir_type_of(j->from, v)) ? store_before(j, v) : 0;
    if (store) {
        for (limit_form form = 0; form < LIMIT_FORMS; form++)
            set_limit(j->l, v, form, limit_of(j->l, written_by(ir_at(j->from, store)), form));
        return;
    }
    ir_inst load = *ir_at(j->from, v);
    ir_value local = load.op == IR_LOCAL_LOAD ? j->l->r->map[load.arg[0]] : 0;
    load = in_form(j, v, LIMIT_FREE);
    load.arg[0] = local ? local : load.arg[0];
    ir_value loaded = load_if_in_range(j, load);
    set_all_forms(j, v, loaded);
    if (forms_of(j, v) > 1)
        set_limit(j->l, v, LIMIT_FIXED, ir_unary(j->fn, IR_DETACH, loaded));
}

/* The next write of a region to the same cell, from `first` on; or 0. */
static ir_value next_write(const ir_func *fn, const ir_inst *write, ir_value region, ir_value first)
{
    for (ir_value v = first; v < ir_at(fn, region)->link; v++) {
        const ir_inst *other = ir_at(fn, v);
        if (other->op == write->op && is_same_cell(fn, other, write))
            return v;
    }
    return 0;
}

static void give(job *j, ir_value receiver, ir_value value)
{
    limit *locals = &j->made.given[receiver - j->l->g.choice];
    if (!locals->as[LIMIT_FREE])
        return;
    ir_type type = widened(ir_type_of(j->from, value));
    raise_if(j, j->made.is_unknown, may_hide_limit(j->l, value));
    for (limit_form form = 0; form < LIMIT_FORMS; form++) {
        ir_value reached = ir_cast(j->fn, type, limit_of(j->l, value, form));
        ir_set(j->fn, locals->as[form],
               ir_ternary(j->fn, IR_SELECT, ir_get(j->fn, j->goes_on), reached,
                          ir_real(j->fn, type, NAN)));
    }
}

/* The old value that a stored cell holds at the guard, if the thread has it and it depends on the
 * vector; else 0. */
static ir_value held_before(const job *j, const ir_inst *store)
{
    for (ir_value v = j->l->g.choice - 1; v > 0 && store->op != IR_ACCUMULATE; v--) {
        const ir_inst *inst = ir_at(j->from, v);
        bool is_load = inst->op == (store->op == IR_STORE ? IR_LOAD : IR_LOCAL_LOAD);
        if ((!is_load && inst->op != store->op) || !is_same_cell(j->from, store, inst))
            continue;
        ir_value held = is_load ? v : written_by(inst);
        bool is_passed = !inst->region || encloses(j->from, inst->region, j->l->g.choice);
        if (is_passed && depends_on_vector(j->l, held))
            return held;
        if (!is_load)
            break;
    }
    return 0;
}

/* Emits a zero whose derivative is refused. */
static ir_value refusal(job *j, ir_type type)
{
    ir_value zero = ir_real(j->fn, widened(type), 0);
    ir_value refused =
        missing_derivative(j->l, (limit){{zero, zero}}, zero, 0, ir_int(j->fn, IR_BOOL, true));
    return ir_cast(j->fn, type, refused);
}

static void refuse_tile(job *j, ir_value local)
{
    ir_func *fn = j->fn;
    ir_inst tile = *ir_at(fn, local);
    ir_value refused = refusal(j, tile.type);
    ir_value cell = ir_loop(fn, ir_int(fn, IR_I32, (int64_t)tile.bits));
    ir_value held = ir_local_load(fn, local, cell);
    ir_local_store(fn, local, cell, rejoin_limit(fn, held, refused, REJOIN_ADDED));
    ir_end(fn);
}

static void refuse_cell(job *j, ir_value v)
{
    ir_func *fn = j->fn;
    ir_inst write = in_form(j, v, LIMIT_FREE);
    ir_if(fn, ir_get(fn, j->goes_on));
    ir_value zero = ir_real(fn, write.type, -0.0);
    ir_write(fn, IR_ACCUMULATE, write.arg[0], (uint32_t)write.bits,
             rejoin_limit(fn, zero, refusal(j, write.type), REJOIN_ADDED));
    ir_end(fn);
}

/* For a cell that the side at rest leaves as it is. */
static void add_to_cell(job *j, ir_value v)
{
    ir_func *fn = j->fn;
    const ir_inst *old = ir_at(j->from, v);
    ir_inst write = in_form(j, v, LIMIT_FREE);
    ir_type type = widened(write.type);
    limit value = {0};
    for (limit_form form = 0; form < LIMIT_FORMS; form++)
        value.as[form] = ir_cast(fn, type, limit_of(j->l, written_by(old), form));

    ir_if(fn, ir_get(fn, j->goes_on));
    ir_value held = ir_real(fn, write.type, 0);
    if (write.op == IR_LOCAL_STORE)
        held = ir_local_load(fn, j->l->r->map[old->arg[0]], write.arg[1]);
    else if (write.op == IR_STORE)
        held = ir_load(fn, write.type, write.arg[0], (uint32_t)write.bits);
    ir_value kept = ir_unary(fn, IR_DETACH, ir_cast(fn, type, held));
    ir_value fixed = kept;
    ir_value known = held_before(j, old);
    if (known) {
        kept = ir_cast(fn, type, j->l->r->map[known]);
        fixed = ir_cast(fn, type, without_vector(j->l, known));
    }
    raise_if(j, j->made.is_unknown, may_hide_limit(j->l, written_by(old)));
    ir_value term = missing_derivative(j->l, value, kept, fixed, ir_get(fn, j->made.is_unknown));
    if (write.op == IR_LOCAL_STORE) {
        ir_local_store(fn, j->l->r->map[old->arg[0]], write.arg[1],
                       rejoin_limit(fn, held, term, REJOIN_ADDED));
    } else {
        write.op = IR_ACCUMULATE;
        write.arg[1] =
            ir_cast(fn, write.type, rejoin_limit(fn, ir_real(fn, type, -0.0), term, REJOIN_ADDED));
        ir_emit(fn, write);
    }
    raise_if(j, j->has_written, is_limit(j->l, value.as[LIMIT_FREE], kept));
    ir_end(fn);
}

static void try_write(job *j, ir_value v)
{
    const ir_inst *write = ir_at(j->from, v);
    if (!is_float_write(write) || write->flags & IR_PASSIVE)
        return;
    ir_value counterpart = next_write(j->from, write, j->at_rest, j->at_rest + 1);
    for (ir_value each = counterpart; each; each = next_write(j->from, write, j->at_rest, each + 1))
        give(j, each, written_by(write));

    ir_value later =
        write->op == IR_ACCUMULATE ? 0 : next_write(j->from, write, write->region, v + 1);
    bool is_overwritten = later && ir_at(j->from, later)->region == write->region;
    ir_value value = written_by(write);
    bool differs = limit_of(j->l, value, LIMIT_FREE) != limit_of(j->l, value, LIMIT_FIXED);
    if (!counterpart && !is_overwritten && differs)
        add_to_cell(j, v);
}

/* ------------------------------------------------------------------------------------ regions */

static void try_range(job *j, ir_value first, ir_value last);

static limit *declare_joins(job *j, ir_value first, ir_value last)
{
    limit *locals = NEW_ARRAY(j->fn->memory, limit, last - first);
    for (ir_value v = first; v < last; v++) {
        for (int form = 0; form < LIMIT_FORMS; form++) {
            bool is_own = !form || ir_is_float(ir_type_of(j->from, v));
            locals[v - first].as[form] = is_own ? ir_local(j->fn, ir_type_of(j->from, v), 1) : 0;
        }
    }
    return locals;
}

static void set_joins(job *j, const limit *locals, ir_value first, ir_value last, int operand)
{
    for (ir_value v = first; v < last; v++) {
        for (limit_form form = 0; form < LIMIT_FORMS && locals[v - first].as[form]; form++)
            ir_set(j->fn, locals[v - first].as[form],
                   limit_of(j->l, ir_at(j->from, v)->arg[operand], form));
    }
}

static void get_join(job *j, ir_value v, const limit *locals)
{
    set_all_forms(j, v, ir_get(j->fn, locals->as[LIMIT_FREE]));
    if (locals->as[LIMIT_FIXED])
        set_limit(j->l, v, LIMIT_FIXED, ir_get(j->fn, locals->as[LIMIT_FIXED]));
}

static void try_branch(job *j, ir_value branch)
{
    const ir_value bounds[] = {branch, ir_at(j->from, branch)->link, ir_end_of(j->from, branch)};
    ir_value after = ir_next(j->from, branch);
    limit *phis = declare_joins(j, bounds[2] + 1, after);
    ir_value condition = in_form(j, branch, LIMIT_FREE).arg[0];
    bool is_settled = ir_is_constant(j->fn, condition);
    if (!is_settled)
        ir_if(j->fn, settled_condition(j->l, branch, condition));
    for (int side = 0; side < 2; side++) {
        if (is_settled && ir_equals(j->fn, condition, side))
            continue;
        try_range(j, bounds[side] + 1, bounds[side + 1]);
        set_joins(j, phis, bounds[2] + 1, after, side);
        if (!side && !is_settled)
            ir_else(j->fn);
    }
    if (!is_settled)
        ir_end(j->fn);
    for (ir_value phi = bounds[2] + 1; phi < after; phi++)
        get_join(j, phi, &phis[phi - bounds[2] - 1]);
}

static void try_loop(job *j, ir_value loop)
{
    ir_func *fn = j->fn;
    ir_value body = ir_loop_body(j->from, loop);
    ir_value end = ir_end_of(j->from, loop);
    limit *carries = declare_joins(j, loop + 1, body);
    set_joins(j, carries, loop + 1, body, 0);

    ir_value trips = in_form(j, loop, LIMIT_FREE).arg[0];
    ir_value most = ir_int(fn, ir_type_of(j->from, loop), MOST_TRIPS);
    ir_value trip = ir_loop(fn, trips ? ir_binary(fn, IR_MIN, trips, most) : most);
    set_all_forms(j, loop, trip);
    for (ir_value carry = loop + 1; carry < body; carry++)
        get_join(j, carry, &carries[carry - loop - 1]);
    try_range(j, body, end);
    set_joins(j, carries, loop + 1, body, 1);
    ir_value last_trip = ir_int(fn, ir_type_of(fn, trip), MOST_TRIPS - 1);
    raise_if(j, j->made.is_unknown, ir_binary(fn, IR_EQ, trip, last_trip));
    ir_value goes_on = in_form(j, end, LIMIT_FREE).arg[0];
    ir_end_while(fn, goes_on ? ir_binary(fn, IR_AND, goes_on, ir_get(fn, j->goes_on)) : 0);

    for (ir_value result = end + 1; result < ir_next(j->from, loop); result++)
        get_join(j, result, &carries[ir_at(j->from, result)->arg[0] - loop - 1]);
}

static void try_rule(job *j, ir_value rule, limit_form form)
{
    ir_value end = ir_at(j->from, rule)->link;
    rewriter copy = {j->from, j->fn, NEW_ARRAY(j->fn->memory, ir_value, end + 1)};
    for (ir_value v = rule + 1; v < end; v++) {
        const ir_inst *inst = ir_at(j->from, v);
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            if (inst->arg[i] && inst->arg[i] < rule)
                copy.map[inst->arg[i]] = limit_of(j->l, inst->arg[i], form);
        }
    }
    rewrite_range(&copy, rule, end + 1);
}

static void try_in_each_form(job *j, ir_value v)
{
    const ir_inst *old = ir_at(j->from, v);
    bool has_one_form = !ir_is_float(old->type);
    for (limit_form form = 0; form < (has_one_form ? 1 : LIMIT_FORMS); form++) {
        ir_inst inst = in_form(j, v, form);
        ir_value made =
            is_pure(inst.op) ? limit_from_operands(j->l, v, inst, form) : ir_emit(j->fn, inst);
        if (form == LIMIT_FREE)
            set_all_forms(j, v, made);
        else
            set_limit(j->l, v, form, made);
    }
}

static void try_instruction(job *j, ir_value v)
{
    const ir_inst *inst = ir_at(j->from, v);
    bool is_outer = inst->arg[0] < j->guarded;
    switch (inst->op) {
    case IR_IF:
        try_branch(j, v);
        break;
    case IR_LOOP:
        try_loop(j, v);
        break;
    case IR_RULE:
        if (rule_has_effects(j->from, v))
            give_up(j);
        for (limit_form form = 0; form < LIMIT_FORMS && !rule_has_effects(j->from, v); form++)
            try_rule(j, v, form);
        break;
    case IR_INDEX:
        try_index(j, v);
        break;
    case IR_DIVISOR:
        set_all_forms(j, v, limit_of(j->l, inst->arg[0], LIMIT_FREE));
        break;
    case IR_ASSERT:
    case IR_PRINT:
    case IR_ARGUMENT:
        break;
    case IR_NATIVE:
    case IR_NATIVE_RESULT:
        give_up(j);
        leave_out(j, v);
        break;
    default:
        if (inst->op == IR_LOAD || (inst->op == IR_LOCAL_LOAD && is_outer)) {
            try_load(j, v);
        } else if (ir_is_atomic(inst->op)) {
            go_on_if(j, ir_int(j->fn, IR_BOOL, false));
            leave_out(j, v);
        } else if (ir_is_access(inst->op) || (inst->op == IR_LOCAL_STORE && is_outer)) {
            try_write(j, v);
        } else {
            try_in_each_form(j, v);
        }
    }
}

/* The floats in tiles are left out, as they would take shared memory. False for other work. */
static bool try_beside_tiles(job *j, ir_value v)
{
    const ir_inst *inst = ir_at(j->from, v);
    const ir_inst *local = inst->op == IR_LOCAL ? inst : ir_at(j->from, inst->arg[0]);
    if (local->op == IR_LOCAL && ir_is_float(local->type))
        leave_out(j, v);
    else if (is_float_write(inst) && !(inst->flags & IR_PASSIVE))
        refuse_cell(j, v);
    else
        return inst->op == IR_MATRIX || inst->op == IR_PRODUCT;
    return true;
}

static void refuse_outer_tiles(job *j)
{
    bool *is_refused = NEW_ARRAY(j->fn->memory, bool, j->guarded);
    for (ir_value v = j->guarded + 1; v < ir_at(j->from, j->guarded)->link; v++) {
        ir_value local = ir_at(j->from, v)->arg[0];
        if (!ir_writes_local(ir_at(j->from, v)->op) || local > j->guarded || is_refused[local] ||
            !ir_is_float(ir_type_of(j->from, local)))
            continue;
        is_refused[local] = true;
        refuse_tile(j, j->l->r->map[local]);
    }
}

static void try_range(job *j, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v = ir_next(j->from, v)) {
        if (!j->has_tiles || !try_beside_tiles(j, v))
            try_instruction(j, v);
    }
}

/* An adjoint holds a loop's body many times, which a long function has no room for. But without a
 * trial there is no cell on which to refuse a write. */
static bool can_be_tried(const job *j)
{
    bool is_costly = j->from->insts.count > IR_LONGEST_WHOLE_FUNCTION &&
                     ir_is_in_loop(j->from, ir_at(j->from, j->guarded));
    return !is_costly || writes_from_vector(j->l);
}

/* Whether the side at rest may write what the guarded side reads. */
static bool is_read_by_trial(const job *j, const ir_inst *write)
{
    for (ir_value v = j->guarded + 1; v < ir_at(j->from, j->guarded)->link; v++) {
        const ir_inst *load = ir_at(j->from, v);
        if ((load->op == IR_LOAD || load->op == IR_LOCAL_LOAD) && may_overlap(j->from, write, load))
            return true;
    }
    return false;
}

bool is_tried_afterwards(limiter *l)
{
    job j = {l, l->r->from, .guarded = side_of(l, !l->g.rest), .at_rest = side_of(l, l->g.rest)};
    bool stores = false;
    for (ir_value v = j.at_rest + 1; v < ir_at(j.from, j.at_rest)->link; v++) {
        const ir_inst *write = ir_at(j.from, v);
        if (!(ir_usage_of(write->op) & IR_WRITES) && write->op != IR_LOCAL_STORE)
            continue;
        if (is_read_by_trial(&j, write))
            return false;
        if (!is_float_write(write) || (write->op == IR_LOCAL_STORE && write->arg[0] > j.at_rest))
            continue;
        if (depends_on_vector(l, written_by(write)) ||
            next_write(j.from, write, j.guarded, j.guarded + 1))
            return false;
        stores |= write->op != IR_ACCUMULATE;
    }
    for (ir_value v = j.guarded + 1; v < ir_at(j.from, j.guarded)->link && stores; v++)
        stores = !is_float_write(ir_at(j.from, v)) || !held_before(&j, ir_at(j.from, v));
    return stores && !guards_tiles(l);
}

static void declare_given(job *j, ir_value receiver)
{
    ir_value unknown = ir_real(j->fn, widened(ir_type_of(j->from, receiver)), NAN);
    for (limit_form form = 0; form < LIMIT_FORMS; form++)
        j->made.given[receiver - j->l->g.choice].as[form] = ir_variable(j->fn, unknown);
}

trial try_guarded_side(limiter *l, ir_value at_rest)
{
    ir_func *fn = l->r->to;
    job j = {l,
             l->r->from,
             fn,
             side_of(l, !l->g.rest),
             side_of(l, l->g.rest),
             .has_tiles = guards_tiles(l)};
    ir_value first_phi = ir_end_of(j.from, l->g.choice) + 1;
    ir_value after = ir_next(j.from, l->g.choice);
    j.made.is_unknown = ir_local(fn, IR_BOOL, 1);
    j.made.given = NEW_ARRAY(fn->memory, limit, after - l->g.choice);
    for (ir_value v = j.at_rest + 1; v < ir_at(j.from, j.at_rest)->link; v++) {
        if (is_float_write(ir_at(j.from, v)) &&
            (j.has_tiles || next_write(j.from, ir_at(j.from, v), j.guarded, j.guarded + 1)))
            declare_given(&j, v);
    }
    for (ir_value phi = first_phi; phi < after; phi++) {
        if (ir_is_float(ir_type_of(j.from, phi)))
            declare_given(&j, phi);
    }

    ir_if(fn, at_rest);
    j.goes_on = ir_variable(fn, ir_int(fn, IR_BOOL, true));
    j.has_written = ir_local(fn, IR_BOOL, 1);
    if (j.has_tiles) {
        give_up(&j);
        refuse_outer_tiles(&j);
        try_range(&j, j.guarded + 1, ir_at(j.from, j.guarded)->link);
    } else if (can_be_tried(&j)) {
        try_range(&j, j.guarded + 1, ir_at(j.from, j.guarded)->link);
        for (ir_value phi = first_phi; phi < after; phi++)
            give(&j, phi, ir_at(j.from, phi)->arg[!l->g.rest]);
    } else {
        give_up(&j);
    }
    ir_end(fn);
    return j.made;
}
