/* Decides how many threads run at once, and the form in which the code holds each value. */
#include "codegen/emit/simd_internal.h"
#include "codegen/ir/calls.h"

enum {
    MAX_LINEAR_BYTES = SIMD_MAX_RUN * sizeof(double)
};

bool simd_is_math(const ir_func *fn, const ir_inst *inst)
{
    if (!ir_is_arithmetic(inst->op))
        return false;
    if (inst->op == IR_REM)
        return ir_is_float(ir_operand_type(fn, inst));
    return !(ir_ops[inst->op].traits & IR_OP_EXACT);
}

/* ------------------------------------------------------------------------------------- waiting */

static bool sees_other_threads(const ir_func *fn, const ir_inst *inst)
{
    return ir_is_atomic(inst->op) || (inst->op == IR_LOAD && !fn->roots.items[inst->root].constant);
}

/* For each value, the latest look at shared memory that it depends on, or 0. */
typedef struct {
    const ir_func *fn;
    ir_value *source;
    bool changed;
} taint;

static void raise_taint(taint *t, ir_value v, ir_value source)
{
    if (source > t->source[v]) {
        t->source[v] = source;
        t->changed = true;
    }
}

static void spread_taint(taint *t, ir_value v)
{
    const ir_inst *inst = ir_at(t->fn, v);
    if (sees_other_threads(t->fn, inst))
        raise_taint(t, v, v);
    for (int i = 0; i < IR_MAX_OPERANDS && inst->op != IR_LOOP; i++)
        raise_taint(t, v, t->source[inst->arg[i]]);
    if (inst->op == IR_PHI)
        raise_taint(t, v, t->source[inst->link]);
    if (inst->op == IR_RESULT) {
        const ir_inst *loop = ir_at(t->fn, inst->link);
        raise_taint(t, v, t->source[loop->arg[0]]);
        raise_taint(t, v, t->source[loop->link]);
    }
    if (ir_writes_local(inst->op)) {
        raise_taint(t, inst->arg[0], t->source[v]);
        for (ir_value region = inst->region; region; region = ir_at(t->fn, region)->region)
            raise_taint(t, inst->arg[0], t->source[ir_opener(t->fn, region)]);
    }
}

/* Lanes in lockstep would wait forever for one another, as on a lock. */
static bool may_wait(arena *memory, const ir_func *fn)
{
    taint t = {.fn = fn, .source = NEW_ARRAY(memory, ir_value, fn->insts.count)};
    do {
        t.changed = false;
        for (ir_value v = 1; v < fn->insts.count; v++)
            spread_taint(&t, v);
    } while (t.changed);

    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_LOOP && !inst->arg[0] && t.source[inst->link] > v)
            return true;
    }
    return false;
}

static bool has_op(const ir_func *fn, ir_op op)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == op)
            return true;
    }
    return false;
}

/* What is printed under a condition is mostly a warning, which should not slow the launch. */
static bool always_prints(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op != IR_PRINT)
            continue;
        ir_value region = ir_at(fn, v)->region;
        while (ir_at(fn, region)->op == IR_LOOP || ir_is_call(ir_at(fn, region)))
            region = ir_at(fn, region)->region;
        if (!region)
            return true;
    }
    return false;
}

/* A native derivative adds to gradients with no atomics, and threads may share their cells. */
static bool points_to_gradient(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_POINTER && fn->roots.items[inst->root].role == IR_ROOT_GRADIENT)
            return true;
    }
    return false;
}

static bool is_light(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_LOOP || simd_is_math(fn, ir_at(fn, v)))
            return false;
    }
    return true;
}

/* --------------------------------------------------------------------------------------- forms */

/* The linear value that an array index is, or wraps; else 0. */
static ir_value linear_index(const simd_emitter *e, ir_value index)
{
    const ir_inst *inst = ir_at(e->fn, index);
    if (inst->op == IR_INDEX && simd_is_scalar(e, inst->arg[1]))
        index = inst->arg[0];
    const value_info *info = &e->values[index];
    return info->form == FORM_LINEAR && info->step > 0 && info->step <= SIMD_MAX_RUN ? index : 0;
}

static bool seems_scalar(const value_info *info)
{
    return info->form == FORM_SCALAR || info->nearly_scalar;
}

static bool is_nearly_scalar(const simd_emitter *e, const ir_inst *inst)
{
    if (!ir_is_arithmetic(inst->op) && inst->op != IR_CAST && inst->op != IR_INDEX &&
        inst->op != IR_PHI)
        return false;
    bool coarsens = inst->op == IR_DIV || inst->op == IR_SHR || inst->type == IR_BOOL;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        const value_info *operand = &e->values[inst->arg[i]];
        if (!seems_scalar(operand) && !(coarsens && operand->nearly_linear))
            return false;
    }
    return true;
}

static bool is_nearly_linear(const simd_emitter *e, const ir_inst *inst)
{
    const value_info *a = &e->values[inst->arg[0]];
    const value_info *b = &e->values[inst->arg[1]];
    const value_info *c = &e->values[inst->arg[2]];
    switch (inst->op) {
    case IR_ADD:
    case IR_MIN:
    case IR_MAX:
    case IR_AND:
    case IR_XOR:
        return a->nearly_linear ? seems_scalar(b) : b->nearly_linear && seems_scalar(a);
    case IR_SUB:
    case IR_REM:
    case IR_ABS:
    case IR_FORMAL:
    case IR_CAST:
    case IR_INDEX:
        return a->nearly_linear && seems_scalar(b);
    case IR_LOAD:
        /* Tables of indices tend to have stretches that count up, as a sorted mesh's edges do. */
        return a->form == FORM_LINEAR || a->likely;
    case IR_SELECT:
        return b->nearly_linear || c->nearly_linear;
    case IR_PHI:
        return a->nearly_linear || b->nearly_linear;
    default:
        return false;
    }
}

static likely_step guess_step(const simd_emitter *e, const ir_inst *element)
{
    const ir_root *root = &e->fn->roots.items[element->root];
    likely_step likely = LIKELY_NOWHERE;
    if (!root->facts.contiguous || root->facts.wide)
        return LIKELY_NOWHERE;
    for (uint32_t i = 0; i < IR_MAX_OPERANDS; i++) {
        if (seems_scalar(&e->values[element->arg[i]]))
            continue;
        if (likely || !e->values[element->arg[i]].nearly_linear || i >= root->ndim ||
            i + 2 < root->ndim)
            return LIKELY_NOWHERE;
        likely = i + 1 == root->ndim ? LIKELY_NEXT_ELEMENT : LIKELY_NEXT_ROW;
    }
    return likely;
}

static void plan_element(const simd_emitter *e, const ir_inst *inst, value_info *info)
{
    const ir_root *root = &e->fn->roots.items[inst->root];
    uint32_t last = root->ndim - 1;
    for (uint32_t i = 0; i < IR_MAX_OPERANDS; i++) {
        if (i != last && !simd_is_scalar(e, inst->arg[i]))
            return;
    }
    ir_value index = linear_index(e, inst->arg[last]);
    int64_t step = e->values[index].step * root->element_size;
    if (!index || !root->facts.contiguous || step > MAX_LINEAR_BYTES)
        return;
    info->form = FORM_LINEAR;
    info->step = step;
    info->wrapped = index == inst->arg[last] ? 0 : inst->arg[last];
}

static void plan_form(const simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const ir_variance *variance = &e->variance[v];
    value_info *info = &e->values[v];
    if (e->serial || !(variance->axes >> e->last_axis & 1))
        return;
    info->form = FORM_VECTOR;
    if (inst->op == IR_ELEMENT) {
        info->likely = guess_step(e, inst);
        plan_element(e, inst, info);
        return;
    }
    bool from_first_lanes = inst->op == IR_TID || inst->op == IR_LOOP || inst->op == IR_CAST ||
                            ir_is_arithmetic(inst->op);
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        from_first_lanes &= e->values[inst->arg[i]].form != FORM_VECTOR;
    if (variance->linear && from_first_lanes) {
        info->form = FORM_LINEAR;
        info->step = variance->step;
    }
    info->nearly_scalar =
        !ir_is_float(inst->type) && inst->op != IR_TID && is_nearly_scalar(e, inst);
    info->nearly_linear =
        info->step == 1 || (ir_is_integer(inst->type) && is_nearly_linear(e, inst));
}

static steadiness steadiness_of(const simd_emitter *e, const ir_inst *inst)
{
    if (inst->op == IR_TID)
        return inst->bits == e->last_axis ? STEADY_NOT : STEADY_IN_ROW;
    bool is_constant_load = inst->op == IR_LOAD && e->fn->roots.items[inst->root].constant;
    if (!(ir_ops[inst->op].traits & IR_OP_PURE) && !is_constant_load)
        return STEADY_NOT;
    steadiness least = STEADY_IN_TASK;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        if (inst->arg[i] && e->values[inst->arg[i]].steady < least)
            least = e->values[inst->arg[i]].steady;
    }
    return least;
}

static const char *name_of(const simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (inst->op == IR_CONSTANT)
        return c_constant(e->memory, inst->type, inst->bits);
    if (inst->op == IR_TID)
        return FORMAT(e, "tid%u", (unsigned)inst->bits);
    return c_value_name(e->memory, e->fn, v);
}

static void plan_values(simd_emitter *e)
{
    const ir_func *fn = e->fn;
    e->variance = ir_analyse_variance(e->memory, fn, !e->serial);
    e->uses = ir_count_uses(e->memory, fn);
    e->values = NEW_ARRAY(e->memory, value_info, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        plan_form(e, v);
        e->values[v].steady = steadiness_of(e, ir_at(fn, v));
        e->values[v].name = name_of(e, v);
    }
    e->lanes = simd_choose_lanes(e);
}

void simd_plan(simd_emitter *e)
{
    e->last_axis = ir_last_axis(e->fn);
    if (e->options->swap)
        e->fn = simd_swap_axes(e->memory, e->fn, e->last_axis - e->options->swap, e->last_axis);
    if (simd_runs_blocks(e))
        e->fn = simd_reshape_block(e->memory, e->fn);
    e->waits = may_wait(e->memory, e->fn);
    e->prints = has_op(e->fn, IR_NATIVE) || has_op(e->fn, IR_PRINT);
    e->is_light = is_light(e->fn);
    e->in_order =
        e->options->serial || e->waits || always_prints(e->fn) || points_to_gradient(e->fn);
    if (!e->in_order && !e->prints) {
        e->fn = simd_reshape(e->memory, e->fn, simd_is_avx512(e));
        plan_values(e);
    }
    e->serial = e->in_order || e->prints || e->options->one_lane ||
                (!e->fn->team && !simd_runs_blocks(e) && simd_prefers_scalars(e));
    if (e->serial)
        plan_values(e);
}
