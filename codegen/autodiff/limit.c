#include "codegen/autodiff/limit.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "codegen/autodiff/partials.h"

enum {
    DEEPEST_LIMIT = 200,
    LONGEST_OPERAND =
        150, /* steps, in one of a product or quotient whose limit is sure to be found */
    DEEPEST_SOURCE = 32,
    ROUNDING_ULPS = 8
};

/* A vector too short for its square may still be this far from moving a value. */
static const double steepest_slope = 0x1p20;

enum {
    ON_VECTOR = 1 << 0,
    ON_LENGTH = 1 << 1,
    IS_HIDDEN = 1 << 2 /* on the length, through a custom derivative or too many operations */
};

/* What is known of an old value, for the present guard. */
typedef struct limit_note {
    bool is_source; /* the vector is made from it */
    uint8_t depends;
    uint8_t steps; /* the fewest from the length, or from a quotient that has it */
    limit limit;
    ir_value without_vector;
} limit_note;

static const char unknown_at_rest[] =
    "the derivative is not known here, because a vector is zero, and the code that a test of its "
    "length then skips cannot be followed to its limit; compute the result from the vector in the "
    "other branch too, and test against a small threshold instead of zero";

static bool is_own_test(const limiter *l, const ir_inst *inst, length_test *found)
{
    return is_length_test(l->r->from, inst, found) &&
           is_same_vector(l->r->from, &found->vector, &l->g.vector);
}

/* --------------------------------------------------------------------------------- dependence */

limiter limiter_begin(rewriter *r)
{
    return (limiter){.r = r, .of = NEW_ARRAY(r->to->memory, limit_note, r->from->insts.count)};
}

static void mark_sources(limiter *l, ir_value value, int depth)
{
    const ir_inst *inst = ir_at(l->r->from, value);
    if (!ir_is_float(inst->type) || inst->op == IR_CONSTANT || l->of[value].is_source)
        return;
    l->of[value].is_source = true;
    ir_value rule = inst->op == IR_RULE_OUTPUT ? rule_after(l->r->from, value) : 0;
    for (ir_value v = rule + 1; v < ir_at(l->r->from, rule)->link; v++) {
        if (ir_at(l->r->from, v)->op == IR_PROPAGATE)
            mark_sources(l, ir_at(l->r->from, v)->arg[0], depth + 1);
    }
    bool is_open = is_pure(inst->op) && inst->op != IR_DETACH && depth < DEEPEST_SOURCE;
    for (int i = 0; i < 3 && is_open; i++)
        mark_sources(l, inst->arg[i], depth + 1);
}

static bool is_component(const limiter *l, ir_value value)
{
    for (uint32_t i = 0; i < l->g.vector.count; i++) {
        if (is_same_value(l->r->from, value, l->g.vector.items[i]))
            return true;
    }
    return false;
}

static bool is_own_length(const limiter *l, ir_value value)
{
    components vector = length_components(l->r->from, unrounded(l->r->from, value));
    return is_same_vector(l->r->from, &vector, &l->g.vector);
}

/* A loop around the guard has another vector in each trip. */
static unsigned dependence_of(const limiter *l, ir_value value, ir_value end)
{
    const ir_func *fn = l->r->from;
    const ir_inst *inst = ir_at(fn, value);
    length_test test;
    if (inst->type == IR_BOOL && is_own_test(l, inst, &test))
        return ON_VECTOR | ON_LENGTH;
    unsigned depends = inst->op == IR_PHI ? l->of[ir_at(fn, inst->link)->arg[0]].depends : 0;
    bool is_logic = inst->type == IR_BOOL && ir_type_of(fn, inst->arg[0]) == IR_BOOL;
    if ((!ir_is_float(inst->type) && !is_logic) || ir_is_access(inst->op))
        return depends;
    int count = inst->op == IR_CARRY && ir_end_of(fn, inst->region) > end ? 1 : IR_MAX_OPERANDS;
    for (int i = 0; i < count; i++)
        depends |= l->of[inst->arg[i]].depends;
    components squared = squared_components(fn, value);
    if (depends && (is_own_length(l, value) || is_same_vector(fn, &squared, &l->g.vector)))
        depends |= ON_LENGTH;
    bool is_hidden = inst->op == IR_RULE_OUTPUT && depends & ON_LENGTH;
    bool may_cancel =
        (inst->op == IR_DIV || (is_product(inst->op) && l->of[inst->arg[0]].depends & ON_LENGTH)) &&
        l->of[inst->arg[1]].depends & ON_LENGTH;
    for (int i = 0; i < 2 && may_cancel; i++)
        is_hidden |= l->of[inst->arg[i]].steps == LONGEST_OPERAND;
    return is_hidden ? depends | IS_HIDDEN : depends;
}

static uint8_t steps_from_length(const limiter *l, const ir_inst *inst)
{
    unsigned fewest = 0;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        const limit_note *operand = &l->of[inst->arg[i]];
        if (operand->depends & ON_LENGTH && inst->op == IR_DIV && i == 1)
            return 0;
        if (operand->depends & ON_LENGTH && (!fewest || operand->steps < fewest))
            fewest = operand->steps + 1U;
    }
    return (uint8_t)(fewest < LONGEST_OPERAND ? fewest : LONGEST_OPERAND);
}

static bool spread_dependence(limiter *l, ir_value end)
{
    const ir_func *fn = l->r->from;
    bool must_repeat = false;
    for (ir_value v = 1; v < end; v++) {
        const ir_inst *inst = ir_at(fn, v);
        limit_note *note = &l->of[inst->op == IR_LOCAL_STORE ? inst->arg[0] : v];
        if (inst->op == IR_RULE) {
            v = inst->link;
            continue;
        }
        note->is_source |= ir_is_float(inst->type) && is_component(l, v);
        unsigned before = note->depends;
        note->depends |= (uint8_t)(note->is_source ? ON_VECTOR : dependence_of(l, v, end));
        l->of[v].steps = steps_from_length(l, inst);
        must_repeat |= note->depends != before && ir_is_in_loop(fn, inst);
    }
    return must_repeat;
}

void limiter_enter(limiter *l, const guard *g)
{
    const ir_func *fn = l->r->from;
    ir_value end = ir_next(fn, g->choice);
    l->g = *g;
    memset(l->of, 0, fn->insts.count * sizeof *l->of);
    for (uint32_t i = 0; i < g->vector.count; i++)
        mark_sources(l, g->vector.items[i], 0);
    while (spread_dependence(l, end))
        continue;
}

bool depends_on_vector(const limiter *l, ir_value value)
{
    return l->of[value].depends != 0;
}

ir_value may_hide_limit(limiter *l, ir_value value)
{
    ir_func *fn = l->r->to;
    if (!(l->of[value].depends & IS_HIDDEN))
        return ir_int(fn, IR_BOOL, false);
    ir_value reached = limit_of(l, value, LIMIT_FREE);
    return ir_binary(fn, IR_NE, reached, reached);
}

/* -------------------------------------------------------------------------------------- loads */

static ir_value at_hand(const limiter *l, ir_value value)
{
    ir_value copy = l->r->map[value];
    return copy && is_in_scope(l->r->to, copy) ? copy : 0;
}

/* Emits a part of an address, without its checks. */
static ir_value unchecked_address(limiter *l, ir_value part)
{
    ir_inst inst = *ir_at(l->r->from, part);
    if (at_hand(l, part) || (inst.op != IR_ELEMENT && inst.op != IR_INDEX && inst.op != IR_CAST))
        return limit_of(l, part, LIMIT_FREE);
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_value operand = inst.arg[i];
        inst.arg[i] = operand ? unchecked_address(l, operand) : 0;
        if (operand && !inst.arg[i])
            return 0;
    }
    if (inst.op == IR_INDEX)
        inst.flags |= IR_UNCHECKED;
    return ir_emit(l->r->to, inst);
}

/* From a branch that has ended, and may have been what keeps the index in range. */
static ir_value load_again(limiter *l, ir_inst load)
{
    if (ir_shared_usage(l->r->to, load.root) & IR_WRITES)
        return 0;
    load.arg[0] = unchecked_address(l, load.arg[0]);
    return load.arg[0] ? load_or_zero(l->r->to, load) : 0;
}

/* ------------------------------------------------------------------------------------- values */

/* 0 if a component cannot be had. */
static ir_value length_in_form(limiter *l, limit_form form)
{
    components vector = l->g.vector;
    for (uint32_t i = 0; i < vector.count; i++) {
        vector.items[i] = limit_of(l, vector.items[i], form);
        if (!vector.items[i])
            return 0;
    }
    return emit_length(l->r->to, &vector);
}

/* 0 if a factor cannot be had. */
static ir_value test_when_close(limiter *l, const ir_inst *inst, const length_test *test)
{
    ir_func *fn = l->r->to;
    if (!test->length)
        return ir_int(fn, IR_BOOL, !holds_at_rest(inst));
    ir_type type = ir_type_of(l->r->from, test->length);
    ir_value product = ir_real(fn, type, 1);
    for (uint32_t i = 0; i < test->factor_count; i++) {
        ir_value factor = test->factors[i] ? limit_of(l, test->factors[i], LIMIT_FREE) : product;
        if (!factor)
            return 0;
        product = test->factors[i] ? ir_binary(fn, IR_MUL, product, factor) : product;
    }
    ir_value zero = ir_real(fn, type, 0);
    return inst->op == IR_LT ? ir_binary(fn, IR_LT, zero, product)
                             : ir_binary(fn, inst->op, product, zero);
}

/* For a comparison of the length or its square with a threshold: the operand that this is. Else -1.
 */
static int threshold_side(const limiter *l, const ir_inst *test)
{
    const ir_func *fn = l->r->from;
    for (int side = 0; side < 2 && (test->op == IR_LT || test->op == IR_LE); side++) {
        const ir_inst *bound = ir_at(fn, test->arg[side]);
        if (test->arg[!side] == l->g.length && bound->op == IR_CONSTANT &&
            ir_to_double(bound->type, bound->bits) > FLT_MIN)
            return side;
    }
    return -1;
}

/* A root of zero has an infinite slope, which is what guards are written to avoid. */
static ir_value root_in_limit(ir_func *fn, ir_inst root)
{
    ir_value is_steep = ir_binary(fn, IR_EQ, root.arg[0], ir_real(fn, root.type, 0));
    if (root.op == IR_POW)
        is_steep = ir_binary(fn, IR_AND, is_steep,
                             ir_binary(fn, IR_LT, root.arg[1], ir_real(fn, root.type, 1)));
    ir_value value = ir_emit(fn, root);
    ir_value level = ir_ternary(fn, IR_SELECT, ir_unary(fn, IR_DETACH, is_steep),
                                ir_unary(fn, IR_DETACH, value), value);
    return ir_ternary(fn, IR_UNIT, level, value, ir_real(fn, root.type, 1));
}

static bool is_other_guard(const limiter *l, ir_value choice, guard *other)
{
    const ir_inst *inst = ir_at(l->r->from, choice);
    return find_guard(l->r->from, inst->op == IR_PHI ? inst->link : choice, other) &&
           !is_same_vector(l->r->from, &other->vector, &l->g.vector);
}

ir_value settled_condition(limiter *l, ir_value choice, ir_value condition)
{
    guard other;
    bool is_pending =
        is_other_guard(l, choice, &other) && depends_on_vector(l, other.vector.items[0]);
    return is_pending ? condition : ir_unary(l->r->to, IR_DETACH, condition);
}

ir_value limit_from_operands(limiter *l, ir_value value, ir_inst inst, limit_form form)
{
    ir_func *fn = l->r->to;
    const ir_inst *old = ir_at(l->r->from, value);
    length_test test;
    if (l->of[value].is_source && form == LIMIT_FIXED)
        return ir_unary(fn, IR_DETACH, limit_of(l, value, LIMIT_FREE));
    if (inst.op == IR_SELECT && !ir_is_constant(fn, inst.arg[0]))
        inst.arg[0] = settled_condition(l, value, inst.arg[0]);
    if (l->of[value].is_source)
        return ir_emit(fn, inst);
    if (inst.type == IR_BOOL && is_own_test(l, old, &test))
        return test_when_close(l, old, &test);
    if (inst.type == IR_BOOL && threshold_side(l, old) >= 0)
        return ir_int(fn, IR_BOOL, threshold_side(l, old));
    if ((inst.op == IR_SQRT || inst.op == IR_POW) && is_own_length(l, value))
        return length_in_form(l, form);
    if (inst.op == IR_POW && is_negative_constant(fn, inst.arg[1]) && l->of[value].depends) {
        inst.arg[1] = ir_unary(fn, IR_NEG, inst.arg[1]);
        return ir_emit(fn, (ir_inst){.op = IR_DIV,
                                     .type = inst.type,
                                     .arg = {ir_real(fn, inst.type, 1), root_in_limit(fn, inst)},
                                     .bits = LIMIT_QUOTIENT});
    }
    if (l->of[value].depends && (inst.op == IR_SQRT || inst.op == IR_CBRT || inst.op == IR_POW))
        return root_in_limit(fn, inst);
    if (inst.op != IR_DIV || !l->of[old->arg[1]].depends)
        return ir_emit(fn, inst);
    if (is_component(l, old->arg[0]) && is_own_length(l, old->arg[1]))
        return ir_ternary(fn, IR_UNIT, ir_real(fn, inst.type, 0), inst.arg[0],
                          length_in_form(l, form));
    inst.bits = LIMIT_QUOTIENT;
    return ir_emit(fn, inst);
}

static bool can_repeat(const ir_inst *inst)
{
    return is_pure(inst->op) && !(ir_ops[inst->op].traits & IR_OP_EFFECT);
}

static ir_value compute_again(limiter *l, ir_value value, limit_form form)
{
    ir_inst inst = as_select(l->r->from, ir_at(l->r->from, value));
    length_test test;
    if (inst.op == IR_LOAD)
        return at_hand(l, value) ? 0 : load_again(l, inst);
    if (inst.type == IR_BOOL && is_own_test(l, &inst, &test))
        return test_when_close(l, &inst, &test);
    guard other;
    if (!can_repeat(&inst) || (at_hand(l, value) && is_other_guard(l, value, &other)))
        return 0;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_value operand = inst.arg[i];
        inst.arg[i] = operand ? limit_of(l, operand, form) : 0;
        if (operand && !inst.arg[i])
            return 0;
        if (inst.op == IR_SELECT && i == 0 && ir_is_constant(l->r->to, inst.arg[0]))
            return limit_of(l, inst.arg[ir_at(l->r->to, inst.arg[0])->bits ? 1 : 2], form);
    }
    return limit_from_operands(l, value, inst, form);
}

/* What cannot be computed again counts as a part of the vector. */
static ir_value find_limit(limiter *l, ir_value value, limit_form form)
{
    const limit_note *note = &l->of[value];
    ir_value given = at_hand(l, value);
    if (form == LIMIT_FIXED && (!note->depends || !ir_is_float(ir_type_of(l->r->from, value))))
        return limit_of(l, value, LIMIT_FREE);
    bool is_as_it_ran = !note->depends || (form == LIMIT_FREE && !(note->depends & ON_LENGTH));
    if (given && (is_as_it_ran || ir_at(l->r->from, value)->op == IR_LOCAL))
        return given;
    ir_value made = 0;
    if (!note->is_source || (!given && form == LIMIT_FREE))
        made = compute_again(l, value, form);
    if (made || form == LIMIT_FREE)
        return made ? made : given;
    made = limit_of(l, value, LIMIT_FREE);
    return made ? ir_unary(l->r->to, IR_DETACH, made) : 0;
}

ir_value limit_of(limiter *l, ir_value value, limit_form form)
{
    ir_value *known = &l->of[value].limit.as[form];
    if (*known && is_in_scope(l->r->to, *known))
        return *known;
    if (l->depth > DEEPEST_LIMIT)
        return at_hand(l, value);
    l->depth++;
    *known = find_limit(l, value, form);
    l->depth--;
    return *known;
}

void set_limit(limiter *l, ir_value value, limit_form form, ir_value emitted)
{
    l->of[value].limit.as[form] = emitted;
}

ir_value without_vector(limiter *l, ir_value value)
{
    ir_func *fn = l->r->to;
    limit_note *note = &l->of[value];
    ir_inst inst = *ir_at(l->r->from, value);
    if (!note->depends || !ir_is_float(inst.type))
        return l->r->map[value];
    if (note->without_vector && is_in_scope(fn, note->without_vector))
        return note->without_vector;
    if (note->is_source)
        return ir_unary(fn, IR_DETACH, l->r->map[value]);
    if (!can_repeat(&inst) || l->depth > DEEPEST_LIMIT)
        return value < l->g.choice ? limit_of(l, value, LIMIT_FIXED) : 0;

    bool is_whole = true;
    l->depth++;
    for (int i = 0; i < IR_MAX_OPERANDS && inst.arg[i] && is_whole; i++) {
        inst.arg[i] = without_vector(l, inst.arg[i]);
        is_whole = inst.arg[i] != 0;
    }
    l->depth--;
    note->without_vector = is_whole ? ir_emit(fn, inst) : 0;
    return note->without_vector;
}

/* ------------------------------------------------------------------------------------ at rest */

/* Emits whether a component is x[i] - x[j] with i = j, which stays zero whatever x is. */
static ir_value is_always_zero(limiter *l, ir_value component)
{
    ir_func *fn = l->r->to;
    ir_inst difference = *ir_at(fn, unrounded(fn, limit_of(l, component, LIMIT_FREE)));
    ir_inst left = *ir_at(fn, difference.arg[0]);
    ir_inst right = *ir_at(fn, difference.arg[1]);
    bool is_pair = difference.op == IR_SUB && left.op == IR_LOAD && right.op == IR_LOAD &&
                   left.root == right.root && left.bits == right.bits &&
                   !(ir_shared_usage(fn, left.root) & IR_WRITES);
    return is_pair ? is_same_element(fn, left.arg[0], right.arg[0]) : ir_int(fn, IR_BOOL, false);
}

ir_value is_at_rest(limiter *l)
{
    ir_func *fn = l->r->to;
    ir_value condition = limit_of(l, ir_at(l->r->from, l->g.choice)->arg[0], LIMIT_FREE);
    ir_value length = length_in_form(l, LIMIT_FREE);
    if (!condition || !length)
        return 0;
    ir_value is_stuck = ir_int(fn, IR_BOOL, true);
    for (uint32_t i = 0; i < l->g.vector.count; i++)
        is_stuck = ir_binary(fn, IR_AND, is_stuck, is_always_zero(l, l->g.vector.items[i]));
    ir_value passes = l->g.rest ? condition : ir_unary(fn, IR_NOT, condition);
    ir_value tested = at_hand(l, l->g.length);
    ir_value can_move = ir_binary(fn, IR_AND, passes, ir_unary(fn, IR_NOT, is_stuck));
    return ir_binary(fn, IR_AND, can_move, is_too_short(fn, tested ? tested : length));
}

ir_value is_limit(limiter *l, ir_value reached, ir_value other)
{
    ir_func *fn = l->r->to;
    ir_type type = ir_type_of(fn, other);
    double share = ROUNDING_ULPS * (type == IR_F64 ? DBL_EPSILON : FLT_EPSILON);
    if (unrounded(l->r->from, l->g.length) != l->g.length)
        share = 0x1p-7;
    ir_value rounding =
        ir_binary(fn, IR_MUL, ir_unary(fn, IR_ABS, other), ir_real(fn, type, share));
    ir_value length = ir_cast(fn, type, length_in_form(l, LIMIT_FREE));
    ir_value drift = ir_binary(fn, IR_MUL, length, ir_real(fn, type, steepest_slope));
    ir_value gap = ir_unary(fn, IR_ABS, ir_binary(fn, IR_SUB, reached, other));
    return ir_binary(fn, IR_LE, gap, ir_binary(fn, IR_ADD, rounding, drift));
}

/* A value that any derivative by the vector would pass through. */
static ir_value refusal(limiter *l, ir_type type, ir_value is_unknown)
{
    ir_func *fn = l->r->to;
    ir_inst refused = {.op = IR_REFUSED, .type = type, .text = unknown_at_rest};
    refused.loc = ir_at(l->r->from, l->g.choice)->loc;
    refused.arg[0] = ir_real(fn, type, -0.0);
    refused.arg[1] = is_unknown;
    for (uint32_t i = 0; i < l->g.vector.count; i++) {
        ir_value part = ir_cast(fn, type, limit_of(l, l->g.vector.items[i], LIMIT_FREE));
        refused.arg[0] = ir_binary(fn, IR_ADD, refused.arg[0], part);
    }
    return ir_emit(fn, refused);
}

ir_value missing_derivative(limiter *l, limit guarded, ir_value other, ir_value fixed,
                            ir_value is_unknown)
{
    ir_func *fn = l->r->to;
    ir_value gap = ir_binary(fn, IR_SUB, guarded.as[LIMIT_FREE], other);
    if (fixed) {
        ir_value by_others = ir_binary(fn, IR_SUB, guarded.as[LIMIT_FIXED], fixed);
        gap = ir_binary(fn, IR_REJOIN, gap, ir_unary(fn, IR_NEG, by_others));
    }
    ir_value term = only_where(fn, is_limit(l, guarded.as[LIMIT_FREE], other), gap);
    return ir_ternary(fn, IR_SELECT, is_unknown, refusal(l, ir_type_of(fn, other), is_unknown),
                      term);
}
