#include "codegen/autodiff/stored_rest.h"

#include <math.h>

#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/partials.h"
#include "codegen/autodiff/rest_terms.h"
#include "codegen/autodiff/unseen.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/pipeline.h"

static const char stored_at_rest[] =
    "the derivative is not known here, because a vector is zero, and an earlier launch has stored "
    "its direction or its length; store the vector itself, and take those where they are used";

/* ------------------------------------------------------------------------ what a kernel stores */

/* The value of a store, without its terms if the store does not run near rest. */
static rest_value stored_value(const rest_terms *r, const ir_inst *store)
{
    const ir_func *fn = r->fn;
    rest_value value = r->of[store->arg[1]];
    for (ir_value region = store->region; region; region = ir_at(fn, region)->region) {
        const ir_inst *opener = ir_at(fn, ir_opener(fn, region));
        if (opener->op != IR_IF)
            continue;
        rest_value condition = r->of[opener->arg[0]];
        double taken = value.family ? seen_by(condition, value.family).limit : condition.limit;
        if (isnan(taken))
            value.terms |= TERM_MASKED;
        else if ((taken != 0) == (ir_at(fn, region)->op == IR_ELSE))
            value.terms = 0;
    }
    return value;
}

static void note_store(const rest_terms *r, const ir_inst *store, rest_value value,
                       rest_parts *parts)
{
    uint32_t bit = scalar_bit(store);
    bool holds_any = parts->directions || parts->lengths;
    parts->nonzero |= value.at_rest == 0 ? 0 : bit;
    if (!holds_any && r->component_of[store->arg[1]])
        parts->family = r->component_of[store->arg[1]];
    bool counts = is_direction(value) || (is_length(value) && value.at_rest == 0);
    if (!counts || (holds_any && parts->family != value.family))
        return;
    parts->family = value.family;
    *(is_direction(value) ? &parts->directions : &parts->lengths) |= bit;
}

static const rest_parts *find_stored(arena *lasting, arena *scratch, const rest_terms *r)
{
    const ir_func *fn = r->fn;
    rest_parts *stored = NEW_ARRAY(scratch, rest_parts, fn->roots.count);
    bool *is_masked = NEW_ARRAY(scratch, bool, fn->roots.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE)
            v = inst->link;
        if (inst->op != IR_STORE || !ir_is_float(inst->type))
            continue;
        rest_value value = stored_value(r, inst);
        is_masked[inst->root] |= (value.terms & TERM_MASKED) != 0;
        note_store(r, inst, value, &stored[inst->root]);
    }
    bool any = false;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        bool is_either = stored[i].directions & stored[i].lengths; /* to a load */
        if (is_either || is_masked[i])
            stored[i] = (rest_parts){0};
        stored[i].nonzero &= stored[i].directions;
        any |= stored[i].directions || stored[i].lengths;
    }
    return any ? arena_copy(lasting, stored, fn->roots.count, sizeof *stored) : NULL;
}

/* ------------------------------------------------------------------------------ where they meet */

/* Drafted conditions, in which 0 is false: that the vector is zero, and that a value then has a
 * term in its direction, in its length, or in their product. For a second derivative, the square of
 * the length counts as such a product. */
typedef struct {
    ir_value direction;
    ir_value length;
    ir_value product;
    uint8_t cancelled; /* the family of such a product that has no pole left for any data, or 0 */
} presence;

typedef struct {
    const rest_terms *r;
    draft d;
    presence *of;
    bool is_second_order;
} marker;

static ir_value either(ir_func *fn, ir_value a, ir_value b)
{
    return a && b ? ir_binary(fn, IR_OR, a, b) : a | b;
}

static ir_value together(ir_func *fn, ir_value a, ir_value b)
{
    return a && b ? ir_binary(fn, IR_AND, a, b) : 0;
}

/* Detached, so that it is not taken for a guard. */
static ir_value is_zero(ir_func *fn, ir_value value)
{
    return ir_binary(fn, IR_EQ, ir_unary(fn, IR_DETACH, value),
                     ir_real(fn, ir_type_of(fn, value), 0));
}

static presence merged(ir_func *fn, presence a, presence b)
{
    return (presence){either(fn, a.direction, b.direction), either(fn, a.length, b.length),
                      either(fn, a.product, b.product), a.cancelled ? a.cancelled : b.cancelled};
}

static presence only_if(ir_func *fn, ir_value condition, presence a)
{
    return (presence){together(fn, condition, a.direction), together(fn, condition, a.length),
                      together(fn, condition, a.product), a.cancelled};
}

/* A direction that has been kept shows that it is at rest only by being zero. */
static presence presence_in_memory(marker *m, ir_value v)
{
    ir_func *fn = m->d.fn;
    rest_value value = m->r->of[v];
    presence made = {.length = is_length(value) ? is_zero(fn, v) : 0};
    if (is_direction(value))
        made.direction = value.at_rest == 0 ? is_zero(fn, v) : ir_int(fn, IR_BOOL, true);
    return made;
}

/* The same for all the components that are loaded together. */
static presence presence_in_array(marker *m, ir_value load)
{
    const ir_func *fn = m->r->fn;
    ir_value address = ir_at(fn, load)->arg[0];
    presence made = presence_in_memory(m, load);
    for (int step = -1; step <= 1 && made.direction; step += 2) {
        for (ir_value v = load + step; v < fn->insts.count; v += step) {
            if (ir_at(fn, v)->op != IR_LOAD || ir_at(fn, v)->arg[0] != address)
                break;
            if (is_direction(m->r->of[v]))
                made.direction =
                    together(m->d.fn, made.direction, presence_in_memory(m, v).direction);
        }
    }
    return made;
}

/* Whether a term in the square of this stored length is lost to the derivatives that are taken. */
static bool counts_squared(const marker *m, rest_value value)
{
    return m->is_second_order && value.terms & TERM_LENGTH && value.terms & TERM_STORED;
}

/* What an operand passes on as a factor of `other`. */
static presence times_other(marker *m, ir_value operand, ir_value other)
{
    ir_func *fn = m->d.fn;
    presence given = m->of[operand];
    if (!given.direction && !given.length && !given.product)
        return given;
    rest_value a = m->r->of[operand];
    rest_value b = m->r->of[other];
    ir_value is_pole = is_direction(b) ? m->of[other].direction : 0;
    ir_value is_lost = either(fn, is_zero(fn, other), is_pole);
    presence made = only_if(fn, ir_unary(fn, IR_NOT, is_lost), given);
    if (m->is_second_order && b.family && b.at_rest == 0 && isnan(b.limit)) /* of directions */
        made.product = given.product;
    if (b.family == made.cancelled && vanishes_at_rest(b))
        made.cancelled = 0;
    if (a.family != b.family || !((a.terms | b.terms) & TERM_STORED))
        return made;
    ir_value vanishes = together(fn, m->of[other].length, is_zero(fn, other));
    made.product = either(fn, made.product, together(fn, given.direction, vanishes));
    if (counts_squared(m, a))
        made.product =
            either(fn, made.product,
                   together(fn, vanishes, together(fn, given.length, is_zero(fn, operand))));
    if (given.direction && is_length(b))
        made.cancelled = b.family;
    return made;
}

/* At rest, a guard's other side stands in for all that the guarded one would have. */
static presence presence_in_choice(marker *m, const ir_inst *select)
{
    ir_func *fn = m->d.fn;
    ir_value sides[] = {select->arg[2], select->arg[1]};
    ir_value holds = ir_unary(fn, IR_DETACH, select->arg[0]);
    ir_value is_taken[] = {ir_unary(fn, IR_NOT, holds), holds};
    presence made =
        merged(fn, only_if(fn, is_taken[0], m->of[sides[0]]), only_if(fn, holds, m->of[sides[1]]));
    rest_value condition = m->r->of[select->arg[0]];
    if (!is_guard(condition))
        return made;
    int guarded = condition.limit != 0;
    presence missed = m->of[sides[guarded]];
    ir_value at_rest = is_taken[!guarded];
    if (missed.cancelled == condition.family)
        made.product = either(fn, made.product, at_rest);
    if (m->r->of[sides[guarded]].family == condition.family) {
        made.direction = missed.direction ? either(fn, made.direction, at_rest) : made.direction;
        made.length = missed.length ? either(fn, made.length, at_rest) : made.length;
    }
    return made;
}

static presence presence_in_arithmetic(marker *m, ir_value v, const ir_inst *inst)
{
    ir_func *fn = m->d.fn;
    const ir_value *arg = inst->arg;
    if (inst->op == IR_SELECT)
        return presence_in_choice(m, inst);
    if (is_product(inst->op)) {
        presence made = merged(fn, times_other(m, arg[0], arg[1]), times_other(m, arg[1], arg[0]));
        return merged(fn, made, m->of[arg[2]]);
    }
    presence made = {0};
    for (unsigned i = 0; i < ir_operand_count(inst->op); i++) {
        presence passed = partial_exists(inst->op, i) ? m->of[arg[i]] : (presence){0};
        if (inst->op == IR_MIN || inst->op == IR_MAX)
            passed = only_if(fn, ir_binary(fn, IR_EQ, arg[i], v), passed);
        made = merged(fn, made, passed);
    }
    if (inst->op == IR_DIV && is_length(m->r->of[arg[1]]))
        made.direction = is_zero(fn, arg[1]);
    if (counts_squared(m, m->r->of[arg[0]]) && is_level_at_zero(inst->op, m->r->of[arg[1]]))
        made.product = either(fn, made.product, together(fn, made.length, is_zero(fn, arg[0])));
    return made;
}

static presence find_presence(marker *m, ir_value v)
{
    const ir_func *own = m->r->fn;
    ir_func *fn = m->d.fn;
    ir_inst inst = as_select(own, ir_at(own, v));
    if (length_components(own, v).count)
        return (presence){.length = is_zero(fn, v)};
    if (signed_by(own, &inst))
        return (presence){.direction = is_zero(fn, signed_by(own, &inst))};
    switch (inst.op) {
    case IR_LOAD:
        return presence_in_array(m, v);
    case IR_CARRY:
    case IR_RESULT:
    case IR_LOCAL_LOAD:
        return presence_in_memory(m, v);
    case IR_UNIT:
        return (presence){.direction = is_zero(fn, inst.arg[2])};
    case IR_RULE_OUTPUT: /* the rule is the caller's word on what cancels inside it */
        return (presence){m->of[inst.arg[0]].direction, m->of[inst.arg[0]].length, 0, 0};
    case IR_DETACH:
    case IR_HELD:
        return (presence){0};
    default:
        if (ir_is_mark(inst.op) || inst.op == IR_CAST || inst.op == IR_FORMAL)
            return m->of[inst.arg[0]];
        return ir_is_arithmetic(inst.op) ? presence_in_arithmetic(m, v, &inst) : (presence){0};
    }
}

/* A product is refused where it goes into memory, since until then it may still be dropped. */
static void refuse_if_product(marker *m, ir_value kept)
{
    if (m->of[kept].product && !m->d.replacement[kept])
        refuse_derivative(&m->d, kept, m->of[kept].product, stored_at_rest);
}

/* Turns a test of a stored length against zero into one of its absolute value, with the same
 * result. That is a length to guards.c, which then tries the writes that the test skips. */
static void expose_guard(marker *m, ir_value v)
{
    ir_func *fn = m->d.fn;
    ir_inst test = *ir_at(fn, v);
    bool is_comparison =
        test.op == IR_LT || test.op == IR_LE || test.op == IR_EQ || test.op == IR_NE;
    int side = test.op == IR_LT;
    ir_value length = test.arg[side];
    unsigned terms = m->r->of[length].terms & (TERM_LENGTH | TERM_STORED | TERM_MASKED);
    if (!is_comparison || terms != (TERM_LENGTH | TERM_STORED) ||
        !ir_equals(fn, test.arg[!side], 0))
        return;
    ir_value is_negative = ir_binary(fn, IR_LT, ir_unary(fn, IR_DETACH, length), test.arg[!side]);
    test.arg[side] = ir_unary(fn, IR_ABS, length);
    ir_value made = ir_emit(fn, test);
    if (test.op == IR_LT)
        made = ir_binary(fn, IR_AND, made, ir_unary(fn, IR_NOT, is_negative));
    else if (test.op == IR_LE)
        made = ir_binary(fn, IR_OR, made, is_negative);
    draft_replace(&m->d, v, made);
}

static const ir_func *with_refusals(arena *memory, const rest_terms *r)
{
    const ir_func *fn = r->fn;
    marker m = {r, draft_begin(memory, fn), NEW_ARRAY(memory, presence, fn->insts.count), false};
    for (uint32_t i = 0; i < fn->roots.count; i++)
        m.is_second_order |= r->given[i].is_second_order;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE) {
            v = inst->link;
        } else if (ir_is_float(inst->type)) {
            m.d.fn->loc = inst->loc;
            m.of[v] = find_presence(&m, v);
            if (!(r->of[v].terms & TERM_DIRECTION))
                m.of[v].direction = 0;
            if (!(r->of[v].terms & TERM_LENGTH))
                m.of[v].length = 0;
        }
    }
    bool is_cancelled[UINT8_MAX + 1] = {0}; /* by family, in a branch */
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool is_kept = ir_is_access(inst->op) || inst->op == IR_LOCAL_STORE || inst->op == IR_CARRY;
        for (int i = 0; i < 3 && is_kept; i++) {
            refuse_if_product(&m, inst->arg[i]);
            is_cancelled[m.of[inst->arg[i]].cancelled] |= inst->region != 0;
        }
    }
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_type_of(fn, v) == IR_BOOL && is_guard(r->of[v]) && is_cancelled[r->of[v].family])
            expose_guard(&m, v);
    }
    return m.d.has_changed ? draft_finish(memory, &m.d) : NULL;
}

/* ----------------------------------------------------------------------------------------- pass */

typedef struct {
    arena *lasting;
    arena scratch;
    pipeline passes;
    const rest_parts *given;
    rest_summary *out;
} job;

/* So that sqrt(dot(v[i], v[i])) is seen to be a length. Any two roots may overlap. */
static const ir_func *with_squares(arena *memory, const ir_func *fn)
{
    bool has_root = false;
    for (ir_value v = 1; v < fn->insts.count; v++)
        has_root |= ir_at(fn, v)->op == IR_SQRT || ir_at(fn, v)->op == IR_POW;
    if (!has_root)
        return fn;
    ir_func *merged = ir_clone(memory, fn);
    for (uint32_t i = 0; i < fn->roots.count; i++)
        merged->roots.items[i].facts.alias = 0;
    merged = pass_merge_loads(memory, merged);
    for (uint32_t i = 0; i < fn->roots.count; i++)
        merged->roots.items[i].facts = fn->roots.items[i].facts;
    return merged;
}

static void summarise(void *context)
{
    job *j = context;
    rest_terms r = find_rest_terms(&j->scratch, with_squares(&j->scratch, j->passes.fn), j->given);
    if (!r.of)
        return;
    j->out->families = r.families;
    j->out->stored = find_stored(j->lasting, &j->scratch, &r);
    const ir_func *marked = j->given ? with_refusals(&j->scratch, &r) : NULL;
    if (!marked)
        return;
    pipeline_accept(&j->passes, "marking stored directions", marked);
    RUN(&j->passes, pass_promote_small);
    RUN(&j->passes, pass_dce);
    j->out->marked = pipeline_result(&j->passes, j->lasting);
}

aj_status codegen_stored_rest(arena *memory, const ir_func *prepared, const rest_parts *given,
                              rest_summary *out)
{
    job j = {.lasting = memory, .passes.fn = prepared, .given = given, .out = out};
    *out = (rest_summary){0};
    aj_status status = attempt(summarise, &j);
    pipeline_free(&j.passes);
    arena_free(&j.scratch);
    return status;
}
