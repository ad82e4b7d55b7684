/* Where a block's locals live. */
#include "codegen/block/storage.h"

#include "codegen/ir/rewrite.h"

static bool uses_local(const ir_inst *inst)
{
    return inst->op == IR_LOCAL_LOAD || inst->op == IR_LOCAL_STORE || inst->op == IR_MATRIX;
}

/* The statement around `v` that stands directly in `region`. */
static ir_value statement_in(const ir_func *fn, ir_value region, ir_value v)
{
    while (ir_at(fn, v)->region != region)
        v = ir_opener(fn, ir_at(fn, v)->region);
    return v;
}

const bool *block_find_shared(arena *memory, const ir_func *fn)
{
    bool *is_shared = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_MATRIX || block_shares_local(fn, inst))
            is_shared[inst->arg[0]] = true;
    }
    return is_shared;
}

static void declare_shared(rewriter *r, ir_value v)
{
    ir_func *fn = r->to;
    ir_inst local = rewrite_operands(r, v);
    bool is_zeroed = !(local.flags & IR_UNINITIALIZED);
    local.flags |= IR_UNINITIALIZED | IR_TILE_CELLS;
    r->map[v] = ir_emit(fn, local);
    if (!is_zeroed)
        return;
    if (local.bits == 1) {
        ir_set(fn, r->map[v], ir_constant(fn, local.type, 0));
        return;
    }
    ir_value cell = block_parallel_loop(fn, (uint32_t)local.bits);
    ir_local_store(fn, r->map[v], cell, ir_constant(fn, local.type, 0));
    ir_end(fn);
}

ir_func *pass_sink_locals(arena *memory, const ir_func *fn)
{
    const bool *is_shared = block_find_shared(memory, fn);
    bool *is_placed = NEW_ARRAY(memory, bool, fn->insts.count);
    ir_value *waiting = NEW_ARRAY(memory, ir_value, fn->insts.count); /* for each statement */
    ir_value *next = NEW_ARRAY(memory, ir_value, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        ir_value local = ir_at(fn, v)->arg[0];
        if (!uses_local(ir_at(fn, v)) || !is_shared[local] || is_placed[local])
            continue;
        ir_value statement = statement_in(fn, ir_at(fn, local)->region, v);
        is_placed[local] = true;
        next[local] = waiting[statement];
        waiting[statement] = local;
    }

    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        for (ir_value local = waiting[v]; local; local = next[local])
            declare_shared(&r, local);
        if (!is_shared[v])
            rewrite_copy(&r, v);
    }
    return r.to;
}

/* A use in a region counts until that region ends, since it may come round again. */
static ir_value *find_last_uses(arena *memory, const ir_func *fn)
{
    ir_value *last = NEW_ARRAY(memory, ir_value, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            ir_value local = inst->arg[i];
            if (ir_at(fn, local)->op == IR_MATRIX)
                local = ir_at(fn, local)->arg[0];
            if (ir_at(fn, local)->op == IR_LOCAL)
                last[local] = ir_next(fn, statement_in(fn, ir_at(fn, local)->region, v)) - 1;
        }
    }
    return last;
}

block_storage block_place(arena *memory, const ir_func *fn, const uint64_t *bytes,
                          uint32_t alignment)
{
    block_storage placed = {.start = NEW_ARRAY(memory, uint64_t, fn->insts.count)};
    const ir_value *last_use = find_last_uses(memory, fn);
    LIST(ir_value) locals = {0};
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (!bytes[v])
            continue;
        uint64_t start = 0;
        for (bool moved = true; moved;) {
            moved = false;
            for (const ir_value *other = locals.items; other < locals.items + locals.count;
                 other++) {
                uint64_t end = placed.start[*other] + bytes[*other];
                if (last_use[*other] < v || end <= start ||
                    start + bytes[v] <= placed.start[*other])
                    continue;
                start = (end + alignment - 1) / alignment * alignment;
                moved = true;
            }
        }
        placed.start[v] = start;
        PUSH(memory, &locals, v);
        if (start + bytes[v] > placed.bytes) {
            placed.bytes = start + bytes[v];
            placed.highest = v;
        }
    }
    return placed;
}
