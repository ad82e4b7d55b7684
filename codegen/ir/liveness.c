#include "codegen/ir/liveness.h"

liveness liveness_begin(arena *memory, const ir_func *fn)
{
    liveness live = {.fn = fn};
    live.kept = NEW_ARRAY(memory, bool, fn->insts.count);
    live.used = NEW_ARRAY(memory, bool, fn->insts.count);
    live.next_store = NEW_ARRAY(memory, ir_value, fn->insts.count);
    live.pending = NEW_ARRAY(memory, ir_value, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_LOCAL_STORE) {
            live.next_store[v] = live.next_store[inst->arg[0]];
            live.next_store[inst->arg[0]] = v;
        }
    }
    return live;
}

static void mark(liveness *live, ir_value value)
{
    if (!value || live->kept[value])
        return;
    live->kept[value] = true;
    live->pending[live->pending_count++] = value;
}

void liveness_keep(liveness *live, ir_value value)
{
    mark(live, value);
    while (live->pending_count) {
        ir_value v = live->pending[--live->pending_count];
        const ir_inst *inst = ir_at(live->fn, v);
        mark(live, inst->region);
        if (live->given && live->given[v])
            continue;

        mark(live, inst->link);
        mark(live, live->next_store[v]);
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            live->used[inst->arg[i]] = true;
            mark(live, inst->arg[i]);
        }
    }
}
