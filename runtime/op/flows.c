#include "runtime/op/flows.h"

#include <string.h>

#include "support/scratch.h"

typedef enum {
    GOAL_WRITE_BACK,
    GOAL_BITS_AS_FLOAT
} flow_goal;

typedef struct {
    const ir_func *fn;
    flow_goal goal;
    const uint64_t *roots; /* a bit for each: whether it is the array */
    bool *is_derived;      /* for each value: from what the array held */
} flow;

/* Its key is the goal, and then those bits. */
typedef struct {
    memo_entry entry;
    bool reaches;
} answer;

static bool touches(const flow *f, const ir_inst *inst, unsigned usage)
{
    return ir_usage_of(inst->op) & usage && f->roots[inst->root / 64] >> inst->root % 64 & 1;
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

static bool is_goal(const flow *f, const ir_inst *inst)
{
    if (f->goal == GOAL_WRITE_BACK)
        return touches(f, inst, IR_WRITES);
    return inst->op == IR_BITCAST && ir_is_float(inst->type);
}

static void fill_answer(void *entry, void *context)
{
    answer *made = entry;
    flow *f = context;
    f->is_derived = NEW_ARRAY(&made->entry.memory, bool, f->fn->insts.count);
    while (spread(f)) {
    }
    for (ir_value v = 1; v < f->fn->insts.count; v++)
        made->reaches |= f->is_derived[v] && is_goal(f, ir_at(f->fn, v));
}

static aj_status reaches(const call *launch, const aj_array *array, flow_goal goal, bool *out)
{
    static const memo_kind kind = {sizeof(answer), fill_answer, NULL};
    const ir_func *fn = launch->prepared->primal.fn;
    size_t words = 2 + fn->roots.count / 64;
    scratch room;
    uint64_t *key = scratch_get(&room, words * sizeof *key);
    if (!key)
        return AJ_ERR_MEMORY;
    memset(key, 0, words * sizeof *key);
    key[0] = goal;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        if (launch->arrays[i] && arrays_equal(launch->arrays[i], array))
            key[1 + i / 64] |= (uint64_t)1 << i % 64;
    }

    aj_status status = AJ_OK;
    memo *known = &launch->prepared->flows;
    void *found = memo_find(known, key, words);
    if (!found)
        status = memo_add(known, &kind, key, words, &(flow){fn, goal, key + 1, NULL}, &found);
    scratch_free(&room);
    *out = status == AJ_OK && ((const answer *)found)->reaches;
    return status;
}

aj_status call_updates(const call *launch, const aj_array *array, bool *out)
{
    return reaches(launch, array, GOAL_WRITE_BACK, out);
}

aj_status call_reinterprets(const call *launch, const aj_array *array, bool *out)
{
    return reaches(launch, array, GOAL_BITS_AS_FLOAT, out);
}
