/* Removable singularities of a length and a direction.
 *
 * At v = 0 neither t = length(v) nor n = v / t has a derivative, and each is given zero. Yet
 * n * sin(t) is v to first order, and n * n * (1 - cos(t)) is v * v / 2 to second. So a product is
 * expanded in powers of n and t, and each term with equal powers is written again in v. That has
 * the value zero, and is added for its derivatives alone.
 *
 * The derivative of a length is a direction too. So the same pass, on an adjoint, finds the
 * curvature of length(v) ** 2.
 *
 * The terms of a value that comes out of a branch are found on each side, and get phis of their
 * own.
 *
 * Leaves: no IR_UNIT outside rules, so that a later run adds no term twice. */
#include <math.h>

#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/lengths.h"
#include "codegen/autodiff/partials.h"
#include "codegen/ir/rewrite.h"

enum {
    POWERS = 3,
    LENGTH_BITS = 64,

    /* A product cancels the singularity within a few steps, or never. */
    FURTHEST_FROM_DIRECTION = 12,
    FURTHEST_FROM_LENGTH = 24
};

/* What is known of a value of the new function. Each length has a bit, which it may share. */
typedef struct {
    uint64_t lengths;    /* that it depends on, other than through a direction */
    uint64_t directions; /* the lengths of the directions that it is a polynomial in */
    uint8_t from_length; /* steps, at least */
    uint8_t from_direction;
    bool has_removed_terms;
    ir_value unit_of; /* for a direction's component: the length */

    ir_value expanded_in;           /* the length that the next two are for */
    uint16_t is_known;              /* a bit for each */
    ir_value terms[POWERS][POWERS]; /* by the power of n, with v in its place, and of t */
} expansion;

/* The terms that one side of a branch gives a phi, in one length. */
typedef struct {
    ir_value phi;
    int side;
    ir_value length;
    expansion source; /* of the phi's operand, with all its terms */
} joined_terms;

typedef LIST(joined_terms) joined_list;

typedef struct {
    rewriter r;
    joined_list joined;
    joined_list *leaving; /* each old branch: what its sides have given so far */
    LIST(expansion) of;
    ir_value zero[2]; /* this and the next in f32 and f64, for the phis of terms */
    ir_value one[2];
    ir_value length_with_bit[LENGTH_BITS];
    uint32_t length_count;
    ir_value length; /* the one that is being expanded in */
    uint64_t bit;
} expander;

/* --------------------------------------------------------------------------------- dependence */

static bool is_linear(ir_op op)
{
    return op == IR_ADD || op == IR_SUB || op == IR_NEG || op == IR_SELECT || op == IR_CAST ||
           op == IR_MASKED || (ir_is_mark(op) && op != IR_DETACH);
}

static void inherit(expansion *to, const expansion *from, bool keeps_directions)
{
    if (from->lengths && from->from_length < FURTHEST_FROM_LENGTH) {
        if (!to->lengths || from->from_length < to->from_length)
            to->from_length = (uint8_t)(from->from_length + 1);
        to->lengths |= from->lengths;
    }
    if (keeps_directions && from->directions && from->from_direction < FURTHEST_FROM_DIRECTION) {
        if (!to->directions || from->from_direction < to->from_direction)
            to->from_direction = (uint8_t)(from->from_direction + 1);
        to->directions |= from->directions;
    }
}

/* Valid until the next call. */
static expansion *expansion_of(expander *e, ir_value value)
{
    const ir_func *fn = e->r.to;
    while (e->of.count <= value) {
        const ir_inst *inst = ir_at(fn, e->of.count);
        bool is_smooth = is_linear(inst->op) || ir_is_arithmetic(inst->op);
        int operands = ir_is_mark(inst->op) ? 1 + (inst->op == IR_REJOIN) : IR_MAX_OPERANDS;
        expansion made = {0};
        for (int i = 0; i < operands && is_smooth && ir_is_float(inst->type); i++) {
            bool divides = inst->op == IR_DIV && i == 0;
            if (inst->arg[i] < e->of.count)
                inherit(&made, &e->of.items[inst->arg[i]],
                        is_linear(inst->op) || is_product(inst->op) || divides);
        }
        PUSH(fn->memory, &e->of, made);
    }
    return &e->of.items[value];
}

static uint64_t bit_of_length(expander *e, ir_value length)
{
    for (unsigned i = 0; i < LENGTH_BITS; i++) {
        if (e->length_with_bit[i] == length)
            return UINT64_C(1) << i;
    }
    unsigned place = e->length_count++ % LENGTH_BITS;
    e->length_with_bit[place] = length;
    expansion *known = expansion_of(e, length);
    known->lengths |= UINT64_C(1) << place;
    known->from_length = 0;
    return UINT64_C(1) << place;
}

/* -------------------------------------------------------------------------------------- terms */

/* In what follows, 0 stands for a term that is zero. */
static ir_value term_of(expander *e, ir_value value, int of_n, int of_t);

static ir_value plus(ir_func *fn, ir_value a, ir_value b)
{
    if (!a || !b)
        return a ? a : b;
    return ir_binary(fn, IR_ADD, a, b);
}

/* A direction that is multiplied by more than zero keeps its jump, and has no derivative. */
static ir_value cancelling(expander *e, ir_value factor, ir_value term)
{
    ir_func *fn = e->r.to;
    ir_value value = term_of(e, factor, 0, 0);
    if (!value)
        return term;
    ir_type type = ir_type_of(fn, value);
    ir_value is_zero = ir_binary(fn, IR_EQ, value, ir_real(fn, type, 0));
    ir_value is_finite =
        ir_binary(fn, IR_LT, ir_unary(fn, IR_ABS, term), ir_real(fn, type, INFINITY));
    return only_where(fn, ir_binary(fn, IR_AND, is_zero, is_finite), term);
}

static ir_value term_of_product(expander *e, ir_value a, ir_value b, int of_n, int of_t)
{
    ir_func *fn = e->r.to;
    ir_value sum = 0;
    for (int n = 0; n <= of_n; n++) {
        for (int t = 0; t <= of_t; t++) {
            ir_value left = term_of(e, a, n, t);
            ir_value right = left ? term_of(e, b, of_n - n, of_t - t) : 0;
            if (!right)
                continue;
            if (of_n && n == 0 && t > 0)
                left = cancelling(e, a, left);
            if (of_n && n == of_n && t < of_t)
                right = cancelling(e, b, right);
            sum = plus(fn, sum, ir_binary(fn, IR_MUL, left, right));
        }
    }
    return sum;
}

static ir_value term_of_linear(expander *e, ir_inst inst, int of_n, int of_t)
{
    ir_func *fn = e->r.to;
    if (inst.op == IR_REJOIN)
        inst.op = IR_ADD;
    else if (ir_is_mark(inst.op))
        return term_of(e, inst.arg[0], of_n, of_t);

    ir_value terms[IR_MAX_OPERANDS] = {0};
    bool any = false;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        if (ir_is_float(ir_type_of(fn, inst.arg[i])))
            terms[i] = term_of(e, inst.arg[i], of_n, of_t);
        any |= terms[i] != 0;
    }
    if (!any || inst.op == IR_ADD)
        return plus(fn, terms[0], terms[1]);
    if (inst.op == IR_MASKED)
        return terms[0]; /* the seed that masks it may be the factor that vanishes */
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_type type = ir_type_of(fn, inst.arg[i]);
        if (ir_is_float(type))
            inst.arg[i] = terms[i] ? terms[i] : ir_real(fn, type, 0);
    }
    inst.text = NULL;
    return ir_emit(fn, inst);
}

static ir_value slope_of_function(expander *e, ir_value value, const ir_inst *inst)
{
    const ir_value inputs[] = {inst->arg[0], inst->arg[1], inst->arg[2], value};
    ir_value sum = 0;
    for (unsigned i = 0; i < ir_operand_count(inst->op); i++) {
        ir_value slope = partial_exists(inst->op, i) ? term_of(e, inst->arg[i], 0, 1) : 0;
        if (slope)
            sum = plus(e->r.to, sum, partial_push(e->r.to, inst->op, i, inputs, slope));
    }
    return sum;
}

static ir_value term_of_phi(expander *e, ir_value phi, int of_n, int of_t)
{
    ir_value sum = 0;
    for (uint32_t i = e->joined.count; i > 0 && e->joined.items[i - 1].phi >= phi; i--) {
        const joined_terms *side = &e->joined.items[i - 1];
        if (side->phi == phi && side->length == e->length)
            sum = plus(e->r.to, sum, side->source.terms[of_n][of_t]);
    }
    return sum;
}

static ir_value find_term(expander *e, ir_value value, int of_n, int of_t)
{
    ir_func *fn = e->r.to;
    ir_inst inst = *ir_at(fn, value);
    if (value == e->length)
        return of_n == 0 && of_t == 1 ? ir_real(fn, inst.type, 1) : 0;
    if (inst.op == IR_PHI)
        return term_of_phi(e, value, of_n, of_t);
    if (is_product(inst.op)) {
        ir_value product = term_of_product(e, inst.arg[0], inst.arg[1], of_n, of_t);
        return plus(fn, product, inst.op == IR_FMA ? term_of(e, inst.arg[2], of_n, of_t) : 0);
    }
    if (is_linear(inst.op))
        return term_of_linear(e, inst, of_n, of_t);
    if (!ir_is_arithmetic(inst.op))
        return 0;
    if (of_n) {
        bool is_scaled = inst.op == IR_DIV && !(expansion_of(e, inst.arg[1])->lengths & e->bit);
        ir_value term = is_scaled ? term_of(e, inst.arg[0], of_n, of_t) : 0;
        return term ? ir_binary(fn, IR_DIV, term, inst.arg[1]) : 0;
    }
    if (of_t == 1)
        return slope_of_function(e, value, &inst);
    ir_value slope = term_of(e, value, 0, 1);
    ir_value curvature = slope ? term_of(e, slope, 0, 1) : 0;
    return curvature ? ir_binary(fn, IR_MUL, curvature, ir_real(fn, inst.type, 0.5)) : 0;
}

static bool is_direction(expander *e, ir_value value)
{
    const ir_inst *inst = ir_at(e->r.to, value);
    return expansion_of(e, inst->op == IR_NEG ? inst->arg[0] : value)->unit_of == e->length;
}

static ir_value term_of(expander *e, ir_value value, int of_n, int of_t)
{
    if (of_n == 0 && of_t == 0)
        return is_direction(e, value) ? 0 : value;

    /* A term with equal powers has become part of the value. */
    expansion *known = expansion_of(e, value);
    if (of_n == of_t || (of_n && !(known->directions & e->bit)) ||
        (of_t && !(known->lengths & e->bit)))
        return 0;
    if (known->unit_of == e->length)
        return of_n == 1 ? ir_at(e->r.to, value)->arg[1] : 0;

    uint16_t place = (uint16_t)(1U << (POWERS * of_n + of_t));
    if (known->expanded_in == e->length && known->is_known & place &&
        is_in_scope(e->r.to, known->terms[of_n][of_t]))
        return known->terms[of_n][of_t];

    ir_value term = find_term(e, value, of_n, of_t);
    known = expansion_of(e, value);
    known->is_known = (known->expanded_in == e->length ? known->is_known : 0) | place;
    known->expanded_in = e->length;
    known->terms[of_n][of_t] = term;
    return term;
}

/* ----------------------------------------------------------------------------------- branches */

/* Before the end of a side. Until the branch ends, each `phi` is an old value. */
static void leave_side(expander *e, ir_value branch, int side)
{
    const ir_func *from = e->r.from;
    ir_value after = ir_next(from, branch);
    for (ir_value phi = ir_end_of(from, branch) + 1; phi < after; phi++) {
        ir_value operand = e->r.map[ir_at(from, phi)->arg[side]];
        expansion source = *expansion_of(e, operand);
        for (uint64_t bits = source.lengths | source.directions; bits; bits &= bits - 1) {
            e->bit = bits & -bits;
            e->length = e->length_with_bit[__builtin_ctzll(bits)];
            if (!is_in_scope(e->r.to, e->length))
                continue;
            joined_terms made = {phi, side, e->length, source};
            made.source.lengths &= e->bit;
            made.source.directions &= e->bit;
            for (int n = 0; n < POWERS; n++) {
                for (int t = 0; t < POWERS; t++)
                    made.source.terms[n][t] = n == t ? 0 : term_of(e, operand, n, t);
            }
            PUSH(e->r.to->memory, &e->leaving[branch], made);
        }
    }
}

/* Emits a phi that is `value` on one side, and the constant `otherwise` on the other. */
static ir_value one_sided(ir_func *fn, int side, ir_value value, ir_value otherwise)
{
    ir_inst phi = {.op = IR_PHI, .type = ir_type_of(fn, value)};
    phi.arg[side] = value;
    phi.arg[!side] = otherwise;
    return ir_emit(fn, phi);
}

/* After the branch's own phis. A length from within it is computed again if it can be, so that it
 * is the one that later code finds. If not, a phi stands for it. */
static void join_sides(expander *e, ir_value branch)
{
    ir_func *fn = e->r.to;
    joined_list *sides = &e->leaving[branch];
    ir_value *lengths = NEW_ARRAY(fn->memory, ir_value, sides->count);
    for (uint32_t i = 0; i < sides->count; i++) {
        joined_terms *each = &sides->items[i];
        for (int place = 0; place < POWERS * POWERS; place++) {
            ir_value *term = &each->source.terms[place / POWERS][place % POWERS];
            if (*term)
                *term = one_sided(fn, each->side, *term, e->zero[ir_type_of(fn, *term) == IR_F64]);
        }
        for (uint32_t k = 0; k < i; k++)
            lengths[i] = sides->items[k].length == each->length ? lengths[k] : lengths[i];
        bool is_at_hand = is_in_scope(fn, each->length) || can_repeat_norm(fn, each->length);
        if (!lengths[i] && !is_at_hand)
            lengths[i] = one_sided(fn, each->side, each->length,
                                   e->one[ir_type_of(fn, each->length) == IR_F64]);
    }

    ir_value opener = e->r.map[branch];
    for (ir_value phi = ir_end_of(e->r.from, branch) + 1; phi < ir_next(e->r.from, branch); phi++) {
        for (uint32_t i = 0; i < sides->count && e->r.map[phi] > opener; i++) {
            joined_terms each = sides->items[i];
            if (each.phi != phi)
                continue;
            if (lengths[i])
                each.length = lengths[i];
            else if (!is_in_scope(fn, each.length))
                each.length = ir_emit(fn, *ir_at(fn, each.length));
            uint64_t bit = bit_of_length(e, each.length);
            each.source.lengths = each.source.lengths ? bit : 0;
            each.source.directions = each.source.directions ? bit : 0;
            each.phi = e->r.map[phi];
            inherit(expansion_of(e, each.phi), &each.source, true);
            PUSH(fn->memory, &e->joined, each);
        }
    }
}

/* --------------------------------------------------------------------------------------- pass */

static ir_value with_removed_terms(expander *e, ir_value product, ir_value a, ir_value b)
{
    ir_func *fn = e->r.to;
    expansion left = *expansion_of(e, a);
    expansion right = *expansion_of(e, b);
    uint64_t bits = (left.directions | right.directions) & (left.lengths | right.lengths);
    for (; bits; bits &= bits - 1) {
        e->bit = bits & -bits;
        e->length = e->length_with_bit[__builtin_ctzll(bits)];
        if (!is_in_scope(fn, e->length))
            continue;
        ir_value first_order = term_of_product(e, a, b, 1, 1);
        ir_value terms = plus(fn, first_order, term_of_product(e, a, b, 2, 2));
        if (!terms)
            continue;
        terms = only_where(fn, is_too_short(fn, e->length), terms);
        expansion_of(e, terms)->lengths &= ~e->bit;
        expansion_of(e, terms)->directions &= ~e->bit;
        product = ir_binary(fn, IR_REJOIN, product, terms);
        expansion_of(e, product)->has_removed_terms = true;
    }
    return product;
}

static void note_direction(expander *e, ir_value unit)
{
    if (ir_at(e->r.to, unit)->op != IR_UNIT)
        return;
    ir_value length = ir_at(e->r.to, unit)->arg[2];
    uint64_t bit = bit_of_length(e, length);

    /* A longer vector's length is made of shorter ones, which may be zero while it is not. */
    expansion *known = expansion_of(e, unit);
    *known = (expansion){.lengths = known->lengths & ~bit,
                         .from_length = known->from_length,
                         .directions = bit,
                         .unit_of = length};
}

/* A length's partial multiplies by a reciprocal, whose own derivative leaves the range long before
 * that of the quotient does. */
static ir_value plain_direction(ir_func *fn, ir_inst unit)
{
    if (ir_at(fn, unit.arg[0])->op != IR_MUL)
        return unit.arg[0];
    ir_value is_short = is_too_short(fn, unit.arg[2]);
    ir_value length = ir_ternary(fn, IR_SELECT, is_short, ir_real(fn, unit.type, 1), unit.arg[2]);
    ir_value quotient = ir_binary(fn, IR_DIV, unit.arg[1], length);
    return ir_binary(fn, IR_REJOIN, ir_unary(fn, IR_DETACH, unit.arg[0]),
                     only_where(fn, ir_unary(fn, IR_NOT, is_short), quotient));
}

static ir_func *without_units(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE) {
            v = rewrite_rule(&r, v);
        } else if (inst->op == IR_UNIT) {
            r.map[v] = plain_direction(r.to, rewrite_operands(&r, v));
        } else {
            rewrite_copy(&r, v);
        }
    }
    return r.to;
}

/* So that length(x[i]) and normalize(x[i]) are seen to be of one vector. */
static ir_value merge_load(ir_func *fn, ir_inst load)
{
    ir_root *root = &fn->roots.items[load.root];
    root->constant = !(ir_shared_usage(fn, load.root) & IR_WRITES);
    ir_value merged = ir_emit(fn, load);
    root->constant = false;
    return merged;
}

/* The seed that a mask tests may be the factor that vanishes, so it must not hide the terms. */
static ir_value mask_all_but_terms(expander *e, ir_inst masked)
{
    if (!expansion_of(e, masked.arg[0])->has_removed_terms)
        return ir_emit(e->r.to, masked);
    ir_inst sum = *ir_at(e->r.to, masked.arg[0]);
    masked.arg[0] = sum.arg[0];
    return ir_binary(e->r.to, IR_REJOIN, mask_all_but_terms(e, masked), sum.arg[1]);
}

static void copy_instruction(expander *e, ir_value v, bool is_length)
{
    ir_inst inst = rewrite_operands(&e->r, v);
    if (inst.op == IR_LOAD)
        e->r.map[v] = merge_load(e->r.to, inst);
    else if (inst.op == IR_MASKED)
        e->r.map[v] = mask_all_but_terms(e, inst);
    else if (inst.op == IR_NORM || is_length)
        bit_of_length(e, rewrite_copy(&e->r, v));
    else if (inst.op == IR_UNIT)
        note_direction(e, rewrite_copy(&e->r, v));
    else if (is_product(inst.op) && ir_is_float(inst.type))
        e->r.map[v] = with_removed_terms(e, rewrite_copy(&e->r, v), inst.arg[0], inst.arg[1]);
    else
        rewrite_copy(&e->r, v);
}

ir_func *pass_remove_singularities(arena *memory, const ir_func *fn)
{
    expander e = {.r = rewrite_begin(memory, fn)};
    e.leaving = NEW_ARRAY(memory, joined_list, fn->insts.count);
    for (int wide = 0; wide < 2; wide++) {
        e.zero[wide] = ir_real(e.r.to, wide ? IR_F64 : IR_F32, 0);
        e.one[wide] = ir_real(e.r.to, wide ? IR_F64 : IR_F32, 1);
    }
    bool *is_length = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++)
        is_length[ir_at(fn, v)->arg[2]] |= ir_at(fn, v)->op == IR_UNIT;

    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE) {
            v = rewrite_rule(&e.r, v);
        } else if (inst->op == IR_ELSE) {
            leave_side(&e, ir_opener(fn, v), 0);
            rewrite_copy(&e.r, v);
        } else if (inst->op == IR_END && ir_at(fn, inst->link)->op == IR_IF) {
            ir_value after = ir_next(fn, inst->link);
            leave_side(&e, inst->link, 1);
            rewrite_range(&e.r, v, after);
            join_sides(&e, inst->link);
            v = after - 1;
        } else {
            copy_instruction(&e, v, is_length[v]);
        }
    }
    return without_units(memory, e.r.to);
}
