#include "codegen/autodiff/steady_loads.h"

enum {
    DEEPEST_INDEX = 5,
    MOST_STEADY_LOADS = 16 /* each takes a register */
};

bool is_same_on_each_trip(const ir_func *fn, ir_value loop, ir_value v, int depth)
{
    const ir_inst *inst = ir_at(fn, v);
    if (v < loop)
        return true;
    bool is_same = ir_ops[inst->op].traits & IR_OP_PURE && depth < DEEPEST_INDEX;
    for (int i = 0; is_same && i < IR_MAX_OPERANDS; i++)
        is_same = is_same_on_each_trip(fn, loop, inst->arg[i], depth + 1);
    return is_same;
}

static bool is_steady(const reverser *rv, ir_value loop, ir_value v)
{
    const ir_func *fn = rv->r.from;
    const ir_inst *inst = ir_at(fn, v);
    if (inst->op != IR_LOCAL_LOAD || !rv->activity->has_adjoint[v] || inst->arg[0] > loop)
        return false;
    ir_value store = rv->live.next_store[inst->arg[0]];
    while (store > ir_at(fn, loop)->link)
        store = rv->live.next_store[store];
    return store < loop && is_same_on_each_trip(fn, loop, inst->arg[1], 0);
}

void steady_loads_begin(reverser *rv, ir_value loop)
{
    const ir_func *from = rv->r.from;
    ir_func *fn = rv->r.to;
    uint32_t left = from->block.form == IR_ONE_THREAD ? MOST_STEADY_LOADS : 0;
    for (ir_value v = loop + 1; left && v < ir_at(from, loop)->link; v = ir_next(from, v)) {
        if (!is_steady(rv, loop, v))
            continue;
        rv->steady_loads[v].sum = ir_variable(fn, ir_real(fn, ir_type_of(from, v), -0.0));
        rv->steady_loads[v].index = ir_local(fn, IR_I32, 1);
        left--;
    }
}

bool steady_load_reverse(reverser *rv, ir_value load, ir_value index)
{
    ir_func *fn = rv->r.to;
    steady_load steady = rv->steady_loads[load];
    if (!steady.sum)
        return false;
    ir_set(fn, steady.sum, ir_binary(fn, IR_ADD, ir_get(fn, steady.sum), get_cotangent(rv, load)));
    ir_set(fn, steady.index, index);
    return true;
}

/* After no trip at all, this adds nothing to the first cell. */
void steady_loads_finish(reverser *rv, ir_value loop)
{
    const ir_func *from = rv->r.from;
    ir_func *fn = rv->r.to;
    for (ir_value v = loop + 1; v < ir_at(from, loop)->link; v = ir_next(from, v)) {
        steady_load steady = rv->steady_loads[v];
        if (!steady.sum)
            continue;
        ir_value cells = rv->cotangent[ir_at(from, v)->arg[0]];
        ir_value index = ir_get(fn, steady.index);
        ir_value held = ir_local_load(fn, cells, index);
        ir_local_store(fn, cells, index, ir_binary(fn, IR_ADD, held, ir_get(fn, steady.sum)));
        rv->steady_loads[v] = (steady_load){0};
    }
}
