#include "runtime/tape/budget/effects.h"

enum {
    LARGEST_ELEMENT = 64 /* whose bytes fit in a mask */
};

static const char *why_unrepeatable(const ir_inst *inst, uint32_t uses)
{
    if (inst->op == IR_PRINT)
        return "prints";
    if (inst->op == IR_NATIVE)
        return "calls native code";
    if (inst->op == IR_ATOMIC_EXCHANGE || inst->op == IR_ATOMIC_CAS)
        return "exchanges values atomically";
    return ir_is_atomic(inst->op) && uses ? "uses the result of an atomic" : NULL;
}

static bool is_thread_index(const ir_func *fn, ir_value index, uint32_t axis)
{
    const ir_inst *inst = ir_at(fn, index);
    while ((inst->op == IR_INDEX || inst->op == IR_CAST) &&
           (inst->type == IR_I32 || inst->type == IR_I64))
        inst = ir_at(fn, inst->arg[0]);
    return inst->op == IR_TID && inst->bits == axis;
}

static uint64_t byte_mask(uint64_t bytes)
{
    return bytes < LARGEST_ELEMENT ? (UINT64_C(1) << bytes) - 1 : UINT64_MAX;
}

/* The bytes of the thread's own element that one instruction stores. */
static uint64_t bytes_of_store(const ir_func *fn, const ir_inst *inst, uint32_t root)
{
    if (inst->op != IR_STORE || inst->root != (int32_t)root)
        return 0;
    const ir_inst *address = ir_at(fn, inst->arg[0]);
    if (address->op != IR_ELEMENT || address->arg[IR_BYTE_OFFSET])
        return 0;
    for (uint32_t axis = 0; axis < fn->roots.items[root].ndim; axis++) {
        if (!is_thread_index(fn, address->arg[axis], axis))
            return 0;
    }
    return byte_mask(ir_type_size(inst->type)) << inst->bits;
}

/* Those that are stored on every path from `from` up to `to`. */
static uint64_t bytes_stored(const ir_func *fn, ir_value from, ir_value to, uint32_t root)
{
    uint64_t stored = 0;
    for (ir_value v = from; v < to; v = ir_next(fn, v)) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_IF)
            stored |= bytes_stored(fn, v + 1, inst->link, root) &
                      bytes_stored(fn, inst->link + 1, ir_end_of(fn, v), root);
        else
            stored |= bytes_of_store(fn, inst, root);
    }
    return stored;
}

static bool stores_own_element(const ir_func *fn, uint32_t root)
{
    const ir_root *info = &fn->roots.items[root];
    return (info->usage & IR_STORES) && info->element_size <= LARGEST_ELEMENT &&
           bytes_stored(fn, 1, fn->insts.count, root) == byte_mask(info->element_size);
}

typedef struct {
    arena *memory;
    const ir_func *fn;
    effects *made;
} analysis;

static void analyse(void *context)
{
    analysis *job = context;
    const ir_func *fn = job->fn;
    effects *made = job->made = NEW(job->memory, effects);
    made->reads = footprint_new(job->memory, fn, IR_READS);
    made->writes = footprint_new(job->memory, fn, IR_WRITES);
    made->stores_own_element = NEW_ARRAY(job->memory, bool, fn->roots.count);
    for (uint32_t root = 0; root < fn->roots.count; root++)
        made->stores_own_element[root] = stores_own_element(fn, root);

    const uint32_t *uses = ir_count_uses(job->memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (!made->unrepeatable)
            made->unrepeatable = why_unrepeatable(inst, uses[v]);
        made->inexact |= ir_combiner_of(inst->op) == IR_ADD && ir_is_float(inst->type);
    }
}

aj_status effects_get(effects_table *table, const form *of, const effects **out)
{
    uintptr_t key = (uintptr_t)of;
    *out = (effects *)intervals_find_equal(&table->known, key, key + 1, NULL, NULL);
    if (*out)
        return AJ_OK;
    analysis job = {&table->memory, of->forward.fn, NULL};
    TRY(attempt(analyse, &job));
    job.made->by_form = (interval){.low = key, .high = key + 1};
    intervals_insert(&table->known, &job.made->by_form);
    *out = job.made;
    return AJ_OK;
}

bool effects_overwrite(const effects *of, const call *launch, uint32_t root)
{
    const layout *where = launch->layouts[root];
    bool reaches_all = of->stores_own_element[root];
    for (uint32_t axis = 0; axis < where->ndim; axis++)
        reaches_all &= launch->spec.dim[axis] >= where->view.shape[axis];
    return reaches_all;
}
