#include "codegen/autodiff/activity.h"

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/partials.h"
#include "codegen/autodiff/rules.h"
#include "codegen/front/type.h"

static void raise_flag(bool *flag, bool value, bool *changed)
{
    *changed |= value && !*flag;
    *flag |= value;
}

bool passes_gradient(const activity *a, const ir_inst *access)
{
    /* What a custom derivative reads is constant to it, but has a tangent. */
    bool is_passive = access->flags & IR_PASSIVE;
    if (a->mode != ACTIVITY_REVERSE && access->op == IR_LOAD)
        is_passive = false;
    return ir_is_float(access->type) && !is_passive && a->has_gradient[access->root];
}

/* Integers count here, so that a float's bits can be followed through them. */
bool flows_from(const ir_inst *inst, unsigned operand)
{
    switch (inst->op) {
    case IR_PHI:
    case IR_CARRY:
    case IR_ARGUMENT:
    case IR_NATIVE:
    case IR_NATIVE_RESULT:
    case IR_REJOIN:
        return true;
    case IR_CAST:
        return ir_is_float(inst->type);
    case IR_BITCAST:
    case IR_RESULT:
    case IR_LOCAL_LOAD:
    case IR_MATRIX:
    case IR_HELD:
    case IR_MASKED:
    case IR_REPLAYED:
    case IR_OPAQUE:
    case IR_REFUSED:
    case IR_UNIT:
    case IR_NEARBY:
        return operand == 0;
    default:
        if (!ir_is_arithmetic(inst->op) || inst->type == IR_BOOL)
            return false;
        return ir_is_integer(inst->type) || partial_exists(inst->op, operand);
    }
}

bool rule_has_effects(const ir_func *fn, ir_value rule)
{
    for (ir_value v = rule + 1; v < ir_at(fn, rule)->link; v++) {
        ir_op op = ir_at(fn, v)->op;
        if (op == IR_PRINT || op == IR_NATIVE || (ir_usage_of(op) & IR_WRITES))
            return true;
    }
    return false;
}

static void note_varied_write(activity *a, int32_t root, bool *changed)
{
    const ir_root *roots = a->fn->roots.items;
    a->carries_gradient[root] = true;
    for (uint32_t other = 0; other < a->fn->roots.count; other++)
        raise_flag(&a->has_gradient[other], roots[other].facts.alias == roots[root].facts.alias,
                   changed);
}

/* A rule's outputs vary if anything that it passes their cotangents to does. */
static void vary_rule(activity *a, ir_value rule, bool *changed)
{
    for (ir_value v = rule + 1; v < ir_at(a->fn, rule)->link; v++) {
        const ir_inst *inst = ir_at(a->fn, v);
        if (inst->op == IR_PROPAGATE)
            raise_flag(&a->varied[rule], a->varied[inst->arg[0]], changed);
        else if (inst->op == IR_GRADIENT)
            raise_flag(&a->varied[rule], a->has_gradient[inst->root], changed);
        else if (inst->op == IR_COTANGENT)
            raise_flag(&a->varied[inst->arg[0]], a->varied[rule], changed);
    }
}

static bool is_varied(const activity *a, const ir_inst *inst)
{
    if (a->mode == ACTIVITY_TANGENT && inst->op == IR_REPLAYED)
        return a->has_gradient[log_behind(a->fn, inst)];
    if (a->mode == ACTIVITY_TANGENT && inst->op == IR_OPAQUE)
        return inst->bits == OPAQUE_UNTRACED || a->varied[inst->arg[0]] || a->varied[inst->arg[1]];
    if (inst->op == IR_HELD && a->mode == ACTIVITY_REVERSE)
        return false;
    if (inst->op == IR_PARAM)
        return a->differentiated_params && a->differentiated_params[inst->bits];
    if (inst->op == IR_POINTER)
        return a->has_gradient[inst->root];
    if (inst->op == IR_CAST && !ir_is_float(ir_type_of(a->fn, inst->arg[0])))
        return false;
    if (inst->op == IR_LOAD || ir_is_atomic(inst->op))
        return passes_gradient(a, inst);
    for (unsigned i = 0; i < IR_MAX_OPERANDS; i++) {
        if (a->varied[inst->arg[i]] && flows_from(inst, i))
            return true;
    }
    return false;
}

static bool writes_varied_value(const activity *a, const ir_inst *inst)
{
    if (!(ir_usage_of(inst->op) & IR_WRITES))
        return false;
    if (!ir_is_float(inst->type))
        return a->varied[logged_float(a->fn, inst)];
    return a->varied[inst->arg[inst->op == IR_ATOMIC_CAS ? 2 : 1]];
}

/* Native code may write what it is given into any array of floats that it is given. */
static void vary_native(activity *a, const ir_inst *call, bool *changed)
{
    for (ir_value list = call->arg[0]; list; list = ir_at(a->fn, list)->arg[0]) {
        const ir_inst *given = ir_at(a->fn, ir_at(a->fn, list)->arg[1]);
        if (given->op == IR_POINTER && given->bits &&
            ir_is_float(a->fn->roots.items[given->root].element->scalar))
            note_varied_write(a, given->root, changed);
    }
}

static bool has_varied_factor(const activity *a, const ir_inst *product)
{
    return a->varied[product->arg[IR_PRODUCT_LEFT]] || a->varied[product->arg[IR_PRODUCT_RIGHT]];
}

static bool spread_varied(activity *a)
{
    bool changed = false;
    for (ir_value v = 1; v < a->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(a->fn, v);
        if (inst->op == IR_RULE) {
            vary_rule(a, v, &changed);
            v = inst->link;
            continue;
        }
        if (inst->op == IR_LOCAL_STORE)
            raise_flag(&a->varied[inst->arg[0]], a->varied[inst->arg[2]], &changed);
        if (inst->op == IR_PRODUCT)
            raise_flag(&a->varied[inst->arg[0]], has_varied_factor(a, inst), &changed);
        if (inst->op == IR_NATIVE && a->varied[v])
            vary_native(a, inst, &changed);
        if (writes_varied_value(a, inst))
            note_varied_write(a, inst->root, &changed);
        raise_flag(&a->varied[v], is_varied(a, inst), &changed);
    }
    return changed;
}

static void use_rule(activity *a, ir_value rule, bool *changed)
{
    const ir_func *fn = a->fn;
    bool reads_outputs = false;
    for (ir_value v = rule + 1; v < ir_at(fn, rule)->link; v++) {
        if (ir_at(fn, v)->op == IR_COTANGENT) {
            reads_outputs = true;
            raise_flag(&a->useful[rule], a->useful[ir_at(fn, v)->arg[0]], changed);
        }
    }
    raise_flag(&a->useful[rule], !reads_outputs || rule_has_effects(fn, rule), changed);
    for (ir_value v = rule + 1; v < ir_at(fn, rule)->link; v++) {
        if (ir_at(fn, v)->op == IR_PROPAGATE)
            raise_flag(&a->useful[ir_at(fn, v)->arg[0]], a->useful[rule], changed);
    }
}

/* Forward mode widens a mask by the tangents of the seeds that it tests. */
static void use_seeds(activity *a, ir_value mask, bool *changed)
{
    const ir_inst *test = ir_at(a->fn, mask);
    if (test->op == IR_NE)
        raise_flag(&a->useful[test->arg[0]], true, changed);
    for (int i = 0; i < 2 && test->op == IR_OR; i++)
        use_seeds(a, test->arg[i], changed);
}

static bool spread_useful(activity *a)
{
    bool changed = false;
    for (ir_value v = a->fn->insts.count - 1; v > 0; v--) {
        const ir_inst *inst = ir_at(a->fn, v);
        if (inst->op == IR_END && ir_at(a->fn, inst->link)->op == IR_RULE) {
            v = inst->link;
            use_rule(a, v, &changed);
        } else if (inst->op == IR_LOCAL_STORE) {
            raise_flag(&a->useful[inst->arg[2]], a->useful[inst->arg[0]], &changed);
        } else if (inst->op == IR_PRODUCT) {
            for (int i = IR_PRODUCT_LEFT; i <= IR_PRODUCT_RIGHT; i++)
                raise_flag(&a->useful[inst->arg[i]], a->useful[inst->arg[0]], &changed);
        } else if (logged_float(a->fn, inst)) {
            raise_flag(&a->useful[logged_float(a->fn, inst)], true, &changed);
        } else if (ir_usage_of(inst->op) & IR_WRITES) {
            raise_flag(&a->useful[inst->arg[1]], passes_gradient(a, inst), &changed);
        } else if (a->useful[v] && a->varied[v]) {
            for (unsigned i = 0; i < IR_MAX_OPERANDS && inst->arg[i]; i++)
                raise_flag(&a->useful[inst->arg[i]], flows_from(inst, i), &changed);
            if (inst->op == IR_MASKED && a->mode != ACTIVITY_REVERSE)
                use_seeds(a, inst->arg[1], &changed);
        }
    }
    return changed;
}

static bool needs_adjoint(const activity *a, ir_value v)
{
    const ir_inst *inst = ir_at(a->fn, v);
    if (inst->op == IR_RULE)
        return a->useful[v] && (a->varied[v] || rule_has_effects(a->fn, v));
    if (inst->op == IR_LOCAL_STORE)
        return is_active(a, inst->arg[0]);
    if (inst->op == IR_PRODUCT)
        return is_active(a, inst->arg[0]) && has_varied_factor(a, inst);
    if (inst->op == IR_MATRIX)
        return false;
    if (inst->op == IR_ACCUMULATE || inst->op == IR_ATOMIC_ADD)
        return passes_gradient(a, inst) && a->varied[inst->arg[1]];
    if (ir_usage_of(inst->op) & IR_WRITES)
        return passes_gradient(a, inst);
    return is_active(a, v);
}

static void find_adjoint_work(activity *a)
{
    const ir_func *fn = a->fn;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        a->has_adjoint[v] |= needs_adjoint(a, v);
        bool is_join = inst->op == IR_PHI || inst->op == IR_RESULT;
        ir_value region = is_join ? inst->link : inst->region;
        for (; region && a->has_adjoint[v]; region = ir_at(fn, region)->region)
            a->has_adjoint[ir_opener(fn, region)] = true;
        if (inst->op == IR_RULE)
            v = inst->link;
    }
}

activity analyse_activity(arena *memory, const ir_func *fn, const bool *differentiated_params,
                          activity_mode mode)
{
    activity a = {
        .memory = memory, .fn = fn, .mode = mode, .differentiated_params = differentiated_params};
    a.varied = NEW_ARRAY(memory, bool, fn->insts.count);
    a.useful = NEW_ARRAY(memory, bool, fn->insts.count);
    a.has_adjoint = NEW_ARRAY(memory, bool, fn->insts.count);
    a.has_gradient = NEW_ARRAY(memory, bool, fn->roots.count);
    a.carries_gradient = NEW_ARRAY(memory, bool, fn->roots.count);
    for (uint32_t root = 0; root < fn->roots.count; root++)
        a.has_gradient[root] = fn->roots.items[root].facts.differentiated;

    while (mode != ACTIVITY_TANGENT_CUT && spread_varied(&a))
        continue;
    while (spread_useful(&a))
        continue;
    find_adjoint_work(&a);
    return a;
}
