#include "codegen/ir/liveness.h"

ir_value *ir_chain_stores(arena *memory, const ir_func *fn)
{
    ir_value *next_store = NEW_ARRAY(memory, ir_value, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (ir_writes_local(inst->op)) {
            next_store[v] = next_store[inst->arg[0]];
            next_store[inst->arg[0]] = v;
        }
    }
    return next_store;
}

liveness liveness_begin(arena *memory, const ir_func *fn)
{
    liveness live = {.fn = fn, .first = 1, .last = fn->insts.count};
    live.kept = NEW_ARRAY(memory, bool, fn->insts.count);
    live.used = NEW_ARRAY(memory, bool, fn->insts.count);
    live.next_store = ir_chain_stores(memory, fn);
    live.found = NEW_ARRAY(memory, ir_value, fn->insts.count);
    return live;
}

void liveness_restart(liveness *live, ir_value first, ir_value last)
{
    while (live->found_count)
        live->kept[live->found[--live->found_count]] = false;
    live->first = first;
    live->last = last;
}

static void mark(liveness *live, ir_value value)
{
    bool in_range = value >= live->first && value < live->last;
    if (live->kept[value] || !(in_range || ir_at(live->fn, value)->op == IR_LOCAL))
        return;
    live->kept[value] = true;
    live->found[live->found_count++] = value;
}

static void mark_needs(liveness *live, ir_value value)
{
    const ir_inst *inst = ir_at(live->fn, value);
    mark(live, inst->region);
    mark(live, inst->link);
    if (live->given && live->given[value])
        return;

    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        live->used[inst->arg[i]] = true;
        mark(live, inst->arg[i]);
    }
    if (inst->op != IR_LOCAL)
        return;
    for (ir_value store = live->next_store[value]; store; store = live->next_store[store])
        mark(live, store);
}

void liveness_keep(liveness *live, ir_value value)
{
    uint32_t next = live->found_count;
    mark(live, value);
    while (next < live->found_count)
        mark_needs(live, live->found[next++]);
}

bool liveness_reads_own_writes(arena *memory, const liveness *live)
{
    const ir_func *fn = live->fn;
    const ir_inst **written = NEW_ARRAY(memory, const ir_inst *, fn->roots.count); /* by alias */
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (!ir_is_access(inst->op) || fn->roots.items[inst->root].constant ||
            (inst->op == IR_ACCUMULATE && live->kept[v]))
            continue;
        const ir_inst **last = &written[fn->roots.items[inst->root].facts.alias];

        /* An adjoint takes the components of a gradient one by one, from the last. */
        bool misses = !*last || ((*last)->arg[0] == inst->arg[0] && (*last)->bits > inst->bits);
        if (live->kept[v] && (inst->op != IR_LOAD || ir_is_in_loop(fn, inst) || !misses))
            return true;
        if (inst->op != IR_LOAD)
            *last = misses ? inst : ir_at(fn, 0);
    }
    return false;
}
