#include "codegen/autodiff/refusals.h"

#include "codegen/autodiff/rules.h"
#include "codegen/ir/liveness.h"

static const char *derivative_name(const activity *a)
{
    return a->mode == ACTIVITY_REVERSE ? "gradient" : "tangent";
}

static aj_status refuse(const activity *a, const ir_inst *inst, const char *why, const char *remedy)
{
    const ir_func *fn = a->fn;
    const char *array = inst->root == IR_NO_ROOT ? NULL : fn->roots.items[inst->root].name;
    return fail_at(AJ_ERR_GRADIENT, inst->loc, "kernel '%s' has no %s: %s%s%s%s; %s", fn->name,
                   derivative_name(a), why, array ? " ('" : "", array ? array : "",
                   array ? "')" : "", remedy);
}

/* Whether this access can observe another thread taking or releasing a lock. A counter that hands
 * out work is no lock: no thread waits on it. */
static bool can_watch_lock(const ir_func *fn, const ir_inst *inst)
{
    if (inst->op == IR_LOAD)
        return ir_is_integer(inst->type) &&
               (ir_shared_usage(fn, inst->root) & (IR_ATOMICS | IR_ACCUMULATES));
    if (inst->op == IR_ATOMIC_ADD)
        return ir_is_constant(fn, inst->arg[1]) && ir_at(fn, inst->arg[1])->bits == 0;
    return ir_is_atomic(inst->op);
}

static bool waits_for_lock(arena *memory, const ir_func *fn)
{
    liveness live = liveness_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *end = ir_at(fn, v);
        if (end->op != IR_END || !end->arg[0])
            continue;
        liveness_restart(&live, end->link + 1, v);
        liveness_keep(&live, end->arg[0]);
        for (uint32_t i = 0; i < live.found_count; i++) {
            if (can_watch_lock(fn, ir_at(fn, live.found[i])))
                return true;
        }
    }
    return false;
}

static bool is_extremum(ir_op op)
{
    return op == IR_ATOMIC_MIN || op == IR_ATOMIC_MAX;
}

static bool plainly_apart(const ir_func *fn, const ir_inst *a, const ir_inst *b)
{
    const ir_inst *first = ir_at(fn, a->arg[0]);
    const ir_inst *second = ir_at(fn, b->arg[0]);
    if (a->root != b->root || fn->roots.items[a->root].facts.self_overlaps)
        return false;
    if (a->bits != b->bits && !first->arg[IR_BYTE_OFFSET] && !second->arg[IR_BYTE_OFFSET])
        return true;

    for (int axis = 0; axis < AJ_MAX_DIMS; axis++) {
        const ir_inst *i = ir_at(fn, ir_at(fn, first->arg[axis])->arg[0]);
        const ir_inst *j = ir_at(fn, ir_at(fn, second->arg[axis])->arg[0]);
        bool both_checked = ir_at(fn, first->arg[axis])->op == IR_INDEX &&
                            ir_at(fn, second->arg[axis])->op == IR_INDEX;
        if (both_checked && i->op == IR_CONSTANT && j->op == IR_CONSTANT && i->bits != j->bits &&
            ((int64_t)i->bits < 0) == ((int64_t)j->bits < 0))
            return true;
    }
    return false;
}

/* The adjoint finds the winners by the cell's final value, so nothing else may shape or use it. */
static bool extremum_is_alone(const activity *a, const ir_inst *extremum)
{
    const ir_root *roots = a->fn->roots.items;
    for (ir_value v = 1; v < a->fn->insts.count; v++) {
        const ir_inst *other = ir_at(a->fn, v);
        if (!ir_is_access(other->op) || !ir_is_float(other->type) ||
            roots[other->root].facts.alias != roots[extremum->root].facts.alias)
            continue;
        bool harmless = other->op == IR_LOAD
                            ? !a->has_adjoint[v]
                            : is_extremum(other->op) && other->root == extremum->root;
        if (!harmless && !plainly_apart(a->fn, extremum, other))
            return false;
    }
    return !roots[extremum->root].facts.self_overlaps;
}

static bool native_is_on_path(const activity *a, ir_value v)
{
    const ir_inst *inst = ir_at(a->fn, v);
    if (inst->op == IR_NATIVE_RESULT)
        return is_active(a, v);
    if (inst->op != IR_NATIVE || (inst->flags & IR_PASSIVE))
        return false;
    for (ir_value list = inst->arg[0]; list; list = ir_at(a->fn, list)->arg[0]) {
        const ir_inst *given = ir_at(a->fn, ir_at(a->fn, list)->arg[1]);
        if (given->op == IR_POINTER && given->bits && a->has_gradient[given->root])
            return true;
    }
    return false;
}

static aj_status check_instruction(const activity *a, ir_value v, bool uses_locks)
{
    const ir_func *fn = a->fn;
    const ir_inst *inst = ir_at(fn, v);
    bool takes_cotangent =
        inst->op == IR_ATOMIC_EXCHANGE && fn->roots.items[inst->root].role == IR_ROOT_GRADIENT;
    if (ir_is_atomic(inst->op) && is_active(a, v) && !takes_cotangent)
        return refuse(
            a, inst, "it uses the result of a float atomic, which depends on the order of threads",
            "read the array in a later launch, or pass the result through stop_gradient()");
    if (inst->op == IR_BITCAST && is_active(a, v))
        return refuse(a, inst, "it rebuilds a float from the bits of a differentiated one",
                      "give the function a custom derivative, or use stop_gradient()");
    if (native_is_on_path(a, v))
        return refuse(a, inst, "it calls native code that has no derivative",
                      "give the function an adjoint snippet, or write it in the kernel language");
    if (!a->has_adjoint[v])
        return AJ_OK;

    if (inst->op == IR_ATOMIC_CAS)
        return refuse(a, inst, "it compares and swaps a float that carries gradient",
                      "use atomic_add, atomic_min, atomic_max or a plain store");
    if ((inst->op == IR_STORE || inst->op == IR_ATOMIC_EXCHANGE) && uses_locks)
        return refuse(a, inst, "it waits for a lock and stores to an array with a gradient",
                      "use atomic_add, atomic_min or atomic_max instead of the lock, or store in a "
                      "later launch");
    if (is_extremum(inst->op) && !extremum_is_alone(a, inst))
        return refuse(
            a, inst,
            "a cell that takes an atomic minimum or maximum may also be read or written otherwise",
            "do that in a separate launch, or use min() or max() on a cell that one thread owns");
    return AJ_OK;
}

/* Not by native code, which counts as writing every array that it is given. */
static bool is_written(const ir_func *fn, int32_t root)
{
    const ir_root *roots = fn->roots.items;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE)
            v = inst->link;
        else if ((ir_usage_of(inst->op) & IR_WRITES) &&
                 roots[inst->root].facts.alias == roots[root].facts.alias)
            return true;
    }
    return false;
}

/* No log can hold what only the rule would read: see rule_reads.h. */
static aj_status check_rule(const activity *a, ir_value rule)
{
    const ir_func *fn = a->fn;
    for (ir_value v = rule + 1; v < ir_at(fn, rule)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool reads = inst->op == IR_LOAD || inst->op == IR_POINTER;
        if (reads && ir_at(fn, inst->arg[0])->op == IR_ELEMENT &&
            (ir_shared_usage(fn, inst->root) & IR_WRITES) && is_written(fn, inst->root))
            return refuse(
                a, inst,
                "a custom derivative reads, in a branch, a loop or native code, an array that the "
                "launch writes",
                "read the element at the top of the derivative, or pass the function its value");
    }
    return AJ_OK;
}

/* ------------------------------------------------------------------------- custom derivatives */

static aj_status refuse_function(const activity *a, const ir_inst *inst, const char *name,
                                 const char *why)
{
    name += name[0] == '_'; /* the library's helpers are named after what they serve */
    return fail_at(AJ_ERR_GRADIENT, inst->loc, "kernel '%s' has no %s through '%s': %s",
                   a->fn->name, derivative_name(a), name, why);
}

static aj_status check_functions(const activity *a, ir_value v)
{
    static const char unruled[] =
        "its custom derivative cannot be differentiated again, as it needs values that the adjoint "
        "does not have; make it a function of its arguments alone";
    static const char *const reasons[] = {
        [OPAQUE_NESTED] = "a custom derivative calls it, and so cannot be differentiated again; "
                          "call only functions without one, or the derivative's own function with "
                          "the same arguments",
        [OPAQUE_NONLINEAR] = "its custom derivative tests the gradient that it is given, and so "
                             "cannot be differentiated again; use one that is linear in that",
        [OPAQUE_UNRULED] = unruled,
        [OPAQUE_UNTRACED] = unruled,
    };
    const ir_func *fn = a->fn;
    const ir_inst *inst = ir_at(fn, v);
    /* Where a rule is only missing, reverse mode differentiates the function's body. */
    bool is_tangent = a->mode != ACTIVITY_REVERSE;
    if (inst->op == IR_OPAQUE && is_active(a, v) && (is_tangent || inst->bits == OPAQUE_NONLINEAR))
        return refuse_function(a, inst, inst->text, reasons[inst->bits]);
    if (!is_tangent)
        return AJ_OK;

    if (inst->op == IR_RULE && a->varied[v] && a->useful[v] && !rule_is_transposable(fn, v))
        return refuse_function(a, inst, inst->text,
                               "its custom derivative writes arrays, reads their gradients or "
                               "passes them to native code, which only reverse mode can run; let "
                               "the function take and return values");

    const ir_inst *call = inst->op == IR_NATIVE_RESULT ? ir_at(fn, inst->arg[0]) : inst;
    if (native_is_on_path(a, v) && ir_at(fn, call->arg[0])->text)
        return refuse_function(a, inst, ir_at(fn, call->arg[0])->text,
                               "native code cannot be differentiated, be it a function's or its "
                               "derivative's; write it in the kernel language");
    return AJ_OK;
}

aj_status check_differentiable(arena *memory, const activity *a)
{
    bool uses_locks = waits_for_lock(memory, a->fn);
    for (ir_value v = 1; v < a->fn->insts.count; v++) {
        TRY(check_functions(a, v));
        if (ir_at(a->fn, v)->op != IR_RULE) {
            TRY(check_instruction(a, v, uses_locks));
            continue;
        }
        if (a->has_adjoint[v] && a->mode == ACTIVITY_REVERSE)
            TRY(check_rule(a, v));
        v = ir_at(a->fn, v)->link;
    }
    return AJ_OK;
}

void refuse_if(ir_func *fn, ir_value condition, const char *why)
{
    ir_value is_fine = ir_unary(fn, IR_NOT, condition);
    ir_emit(fn, (ir_inst){.op = IR_ASSERT, .arg = {is_fine}, .bits = IR_REFUSAL, .text = why});
}
