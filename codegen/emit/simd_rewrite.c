/* Reshapes a function to suit vectors.
 *
 * Leaves: a[i, 2] on a contiguous array as an offset from a[i, 0], and a[i, 4 * j + 2] as one from
 *         a[i, 4 * j], so that a row's accesses form one group; a load, add and store of one part
 *         of an element as a SIMD_OWNED accumulation, which needs half the shuffles; loads hoisted
 *         from loops; the slope of a tanh right after it, so that the work that they share is not
 * kept; and, without mask registers, no blend where clearing a factor will do. */
#include "codegen/emit/simd_internal.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

enum {
    MAX_ROW_OFFSET = 1 << 10
};

typedef struct {
    rewriter r;
    const uint32_t *uses;
} reshaper;

/* Of an index `k * i + constant`, with the constant from 0 to k - 1: `k * i`. Otherwise 0. */
static ir_value start_of_run(const ir_func *fn, const ir_inst *index)
{
    if (index->op != IR_ADD || ir_at(fn, index->arg[0])->op != IR_MUL)
        return 0;
    const ir_inst *place = ir_at(fn, index->arg[1]);
    const ir_inst *length = ir_at(fn, ir_at(fn, index->arg[0])->arg[1]);
    bool are_constants = place->op == IR_CONSTANT && length->op == IR_CONSTANT;
    bool is_inside = length->bits <= MAX_ROW_OFFSET && place->bits < length->bits;
    return are_constants && is_inside ? index->arg[0] : 0;
}

/* The access with new operands. */
static ir_inst from_row_start(reshaper *s, ir_value v)
{
    ir_inst access = rewrite_operands(&s->r, v);
    ir_inst element = *ir_at(s->r.to, access.arg[0]);
    const ir_root *root = &s->r.to->roots.items[access.root];
    ir_inst index = *ir_at(s->r.to, element.arg[root->ndim - 1]);
    ir_value start = start_of_run(s->r.to, &index);
    if (start)
        index = *ir_at(s->r.to, index.arg[1]);
    if (root->ndim < 2 || !root->facts.contiguous || index.op != IR_CONSTANT ||
        index.bits > MAX_ROW_OFFSET / root->element_size)
        return access;
    element.arg[root->ndim - 1] = start ? start : ir_int(s->r.to, index.type, 0);
    access.arg[0] = ir_element(s->r.to, access.root, element.arg, element.arg[IR_BYTE_OFFSET]);
    access.bits += index.bits * root->element_size;
    return access;
}

/* If the three instructions from `load` on add to a cell, what they add or subtract; else 0. */
static ir_value addend_of(const reshaper *s, ir_value load)
{
    const ir_func *fn = s->r.from;
    if (ir_at(fn, load)->op != IR_LOAD || load + 2 >= fn->insts.count)
        return 0;
    const ir_inst *old = ir_at(fn, load);
    const ir_inst *sum = ir_at(fn, load + 1);
    const ir_inst *store = ir_at(fn, load + 2);
    const ir_root *root = &fn->roots.items[old->root];
    bool updates = store->op == IR_STORE && store->arg[0] == old->arg[0] &&
                   store->bits == old->bits && store->arg[1] == load + 1;
    bool has_parts = root->element_size > ir_type_size(old->type) || root->ndim > 1;
    if (!updates || !has_parts || s->uses[load] != 1 || s->uses[load + 1] != 1)
        return 0;
    if (sum->op == IR_ADD && sum->arg[1] == load)
        return sum->arg[0];
    return (sum->op == IR_ADD || sum->op == IR_SUB) && sum->arg[0] == load ? sum->arg[1] : 0;
}

static void emit_owned_add(reshaper *s, ir_value load, ir_value addend)
{
    ir_func *to = s->r.to;
    ir_inst access = from_row_start(s, load);
    access.op = IR_ACCUMULATE;
    access.arg[1] = s->r.map[addend];
    if (ir_at(s->r.from, load + 1)->op == IR_SUB)
        access.arg[1] = ir_unary(to, IR_NEG, access.arg[1]);
    ir_value added = ir_emit(to, access);
    to->insts.items[added].flags |= SIMD_OWNED;
}

static bool is_plus_or_minus(const ir_func *fn, ir_value v, ir_value size)
{
    return v == size || (ir_at(fn, v)->op == IR_NEG && ir_at(fn, v)->arg[0] == size);
}

/* If `v` skips an FMA whenever one factor is zero, which operand the other factor is; else -1. */
static int factor_to_clear(const ir_func *fn, ir_value v)
{
    const ir_inst *select = ir_at(fn, v);
    const ir_inst *test = ir_at(fn, select->arg[0]);
    const ir_inst *sum = ir_at(fn, select->arg[1]);
    if (!(select->flags & IR_SKIPS_TERM) || sum->op != IR_FMA || sum->arg[2] != select->arg[2] ||
        test->op != IR_NE || !ir_is_constant(fn, test->arg[1]) || ir_at(fn, test->arg[1])->bits)
        return -1;
    for (int factor = 0; factor < 2; factor++) {
        if (is_plus_or_minus(fn, sum->arg[!factor], test->arg[0]))
            return factor;
    }
    return -1;
}

static ir_value clear_factor(rewriter *r, ir_value v, int factor)
{
    ir_func *to = r->to;
    ir_value test = rewrite_operands(r, v).arg[0];
    ir_inst sum = rewrite_operands(r, ir_at(r->from, v)->arg[1]);
    sum.arg[factor] = ir_ternary(to, IR_SELECT, test, sum.arg[factor], ir_real(to, sum.type, 0));
    return ir_emit(to, sum);
}

static const ir_func *clear_factors(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    bool cleared = false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        int factor = factor_to_clear(fn, v);
        if (factor >= 0)
            r.map[v] = clear_factor(&r, v, factor);
        else
            rewrite_copy(&r, v);
        cleared |= factor >= 0;
    }
    return cleared ? pass_dce(memory, r.to) : fn;
}

/* For each value: the sech2 of it, or 0. */
static const ir_value *find_slopes(arena *memory, const ir_func *fn)
{
    ir_value *slopes = NEW_ARRAY(memory, ir_value, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_SECH2)
            slopes[ir_at(fn, v)->arg[0]] = v;
    }
    return slopes;
}

/* The accesses come last, because any later rewrite would drop SIMD_OWNED. */
const ir_func *simd_reshape(arena *memory, const ir_func *fn, bool has_mask_registers)
{
    if (ir_has_loop(fn))
        fn = pass_dce(memory, pass_promote(memory, pass_hoist_loads(memory, fn)));
    if (!has_mask_registers)
        fn = clear_factors(memory, fn);
    reshaper s = {rewrite_begin(memory, fn), ir_count_uses(memory, fn)};
    const ir_value *slopes = find_slopes(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        ir_value addend = addend_of(&s, v);
        if (addend) {
            emit_owned_add(&s, v, addend);
            v += 2;
        } else if (ir_is_access(ir_at(fn, v)->op)) {
            s.r.map[v] = ir_emit(s.r.to, from_row_start(&s, v));
        } else {
            rewrite_copy(&s.r, v);
        }

        /* The builder will merge the later one with this. */
        const ir_inst *inst = ir_at(fn, v);
        ir_value slope = inst->op == IR_TANH ? slopes[inst->arg[0]] : 0;
        if (slope > v && ir_at(fn, slope)->region == inst->region)
            rewrite_copy(&s.r, slope);
    }
    return s.r.to;
}

const ir_func *simd_swap_axes(arena *memory, const ir_func *fn, uint32_t a, uint32_t b)
{
    ir_func *copy = ir_clone(memory, fn);
    for (ir_value v = 1; v < copy->insts.count; v++) {
        ir_inst *inst = &copy->insts.items[v];
        if ((inst->op == IR_TID || inst->op == IR_DIM) && (inst->bits == a || inst->bits == b))
            inst->bits = inst->bits == a ? b : a;
    }
    return copy;
}
