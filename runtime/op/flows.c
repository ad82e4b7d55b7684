#include "runtime/op/flows.h"

#include <string.h>

#include "support/scratch.h"

typedef struct {
    const call *launch;
    const ir_func *fn;
    const aj_array *array;
    bool *is_derived; /* for each value: from what the array held */
} flow;

static bool touches(const flow *f, const ir_inst *inst, unsigned usage)
{
    if (!(ir_usage_of(inst->op) & usage))
        return false;
    const aj_array *used = f->launch->arrays[inst->root];
    return used && arrays_equal(used, f->array);
}

/* Whether the thread has not stored to the cell before. */
static bool finds_old_value(const flow *f, ir_value access)
{
    const ir_inst *inst = ir_at(f->fn, access);
    if (!touches(f, inst, IR_READS | IR_ACCUMULATES | IR_ATOMICS))
        return false;
    for (ir_value v = inst->arg[0]; v < access; v++) {
        const ir_inst *store = ir_at(f->fn, v);
        if (store->op == IR_STORE && store->arg[0] == inst->arg[0] && store->bits == inst->bits)
            return false;
    }
    return true;
}

/* Gives whether it found any more, as a loop's carries and locals need another round. */
static bool spread(const flow *f)
{
    bool has_changed = false;
    for (ir_value v = 1; v < f->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(f->fn, v);
        ir_value target = inst->op == IR_LOCAL_STORE ? inst->arg[0] : v;
        if (f->is_derived[target] || inst->op == IR_ELEMENT)
            continue;
        bool is_derived = finds_old_value(f, v);
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            is_derived |= f->is_derived[inst->arg[i]];
        f->is_derived[target] = is_derived;
        has_changed |= is_derived;
    }
    return has_changed;
}

static aj_status reaches(const call *launch, const aj_array *array,
                         bool (*is_goal)(const flow *, const ir_inst *), bool *out)
{
    flow f = {launch, launch->prepared->primal.fn, array, NULL};
    scratch room;
    f.is_derived = scratch_get(&room, f.fn->insts.count);
    if (!f.is_derived)
        return AJ_ERR_MEMORY;
    memset(f.is_derived, 0, f.fn->insts.count);
    while (spread(&f)) {
    }
    *out = false;
    for (ir_value v = 1; v < f.fn->insts.count && !*out; v++)
        *out = f.is_derived[v] && is_goal(&f, ir_at(f.fn, v));
    scratch_free(&room);
    return AJ_OK;
}

static bool writes_back(const flow *f, const ir_inst *inst)
{
    return touches(f, inst, IR_WRITES);
}

static bool makes_float(const flow *f, const ir_inst *inst)
{
    (void)f;
    return inst->op == IR_BITCAST && ir_is_float(inst->type);
}

aj_status call_updates(const call *launch, const aj_array *array, bool *out)
{
    return reaches(launch, array, writes_back, out);
}

aj_status call_reinterprets(const call *launch, const aj_array *array, bool *out)
{
    return reaches(launch, array, makes_float, out);
}
