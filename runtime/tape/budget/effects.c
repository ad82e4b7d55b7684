#include "runtime/tape/budget/effects.h"

enum {
    LARGEST_ELEMENT = 64 /* whose bytes fit in a mask */
};

static const char *why_unrepeatable(const ir_inst *inst, uint32_t uses, bool is_own)
{
    if (inst->op == IR_PRINT)
        return "prints";
    if (inst->op == IR_NATIVE && !is_own)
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

static bool is_at_own_element(const ir_func *fn, const ir_inst *access)
{
    const ir_inst *address = ir_at(fn, access->arg[0]);
    bool is_own = address->op == IR_ELEMENT;
    for (uint32_t axis = 0; is_own && axis < fn->roots.items[access->root].ndim; axis++)
        is_own = is_thread_index(fn, address->arg[axis], axis);
    return is_own;
}

/* The bytes of the thread's own element that one instruction stores. */
static uint64_t bytes_of_store(const ir_func *fn, const ir_inst *inst, uint32_t root)
{
    if (inst->op != IR_STORE || inst->root != (int32_t)root || !is_at_own_element(fn, inst) ||
        ir_at(fn, inst->arg[0])->arg[IR_BYTE_OFFSET])
        return 0;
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

/* Returns whether that changed the set. */
static bool add_sources(uint64_t *set, uint64_t more)
{
    bool grows = more & ~*set;
    *set |= more;
    return grows;
}

/* One round of following which roots each value depends on, through data and through control. */
static bool spread_sources(const ir_func *fn, uint64_t *sources, root_effects *roots)
{
    bool grew = false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        uint64_t found = sources[ir_opener(fn, inst->region)];
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            found |= sources[inst->arg[i]];
        if (inst->op == IR_PHI || inst->op == IR_RESULT)
            found |= sources[inst->link];
        if (inst->op == IR_LOAD)
            found |= root_bit((uint32_t)inst->root) | roots[inst->root].sources;
        grew |= add_sources(&sources[v], found);

        if (inst->op == IR_END)
            grew |= add_sources(&sources[inst->link], found);
        else if (ir_writes_local(inst->op))
            grew |= add_sources(&sources[inst->arg[0]], found);
        else if (ir_usage_of(inst->op) & IR_WRITES)
            grew |= add_sources(&roots[inst->root].sources, found);
    }
    return grew;
}

static void note_write(const ir_func *fn, const ir_inst *write, root_effects *of)
{
    if (!ir_is_float(write->type))
        of->writes_integers = true;
    else if (ir_combiner_of(write->op) == IR_ADD)
        *(is_at_own_element(fn, write) ? &of->sums_own_floats : &of->sums_other_floats) = true;
}

typedef struct {
    arena *memory;
    const ir_func *fn;
    bool is_own;
    effects *made;
} analysis;

static void analyse(void *context)
{
    analysis *job = context;
    const ir_func *fn = job->fn;
    effects *made = job->made = NEW(job->memory, effects);
    made->reads = footprint_new(job->memory, fn, IR_READS);
    made->writes = footprint_new(job->memory, fn, IR_WRITES);
    made->roots = NEW_ARRAY(job->memory, root_effects, fn->roots.count);
    for (uint32_t root = 0; root < fn->roots.count; root++)
        made->roots[root].stores_own_element = stores_own_element(fn, root);
    uint64_t *sources = NEW_ARRAY(job->memory, uint64_t, fn->insts.count);
    while (spread_sources(fn, sources, made->roots)) {
    }

    const uint32_t *uses = ir_count_uses(job->memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (!made->unrepeatable)
            made->unrepeatable = why_unrepeatable(inst, uses[v], job->is_own);
        if (ir_usage_of(inst->op) & IR_WRITES)
            note_write(fn, inst, &made->roots[inst->root]);
    }
}

aj_status effects_get(effects_table *table, const prepared_kernel *of, const effects **out)
{
    uintptr_t key = (uintptr_t)of;
    *out = (effects *)intervals_find_equal(&table->known, key, key + 1, NULL, NULL);
    if (*out)
        return AJ_OK;
    analysis job = {&table->memory, of->primal.fn, of->typed->kernel->module->is_own, NULL};
    TRY(attempt(analyse, &job));
    job.made->by_prepared = (interval){.low = key, .high = key + 1};
    intervals_insert(&table->known, &job.made->by_prepared);
    *out = job.made;
    return AJ_OK;
}

bool effects_share_sums(const effects *of, const call *launch, uint32_t root)
{
    const layout *where = launch->layouts[root];
    bool meet = where->self_overlaps;
    for (uint32_t axis = where->ndim; axis < AJ_MAX_DIMS; axis++)
        meet |= launch->spec.dim[axis] > 1;
    return of->roots[root].sums_other_floats || (of->roots[root].sums_own_floats && meet);
}

bool effects_overwrite(const effects *of, const call *launch, uint32_t root)
{
    const layout *where = launch->layouts[root];
    bool reaches_all = of->roots[root].stores_own_element;
    for (uint32_t axis = 0; axis < where->ndim; axis++)
        reaches_all &= launch->spec.dim[axis] >= where->view.shape[axis];
    return reaches_all;
}
