/* Merging a region's accumulations into one cell.
 * Needs:  a specialised function.
 * Leaves: one accumulation per address and region, in arrays that are only accumulated into. */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

static bool can_merge(const ir_inst *a, const ir_inst *b)
{
    return a->region == b->region && a->bits == b->bits && a->type == b->type;
}

/* For each accumulation, the one before it that it takes over. */
static ir_value *find_merges(arena *memory, const ir_func *fn, bool *taken_over)
{
    ir_value *previous = NEW_ARRAY(memory, ir_value, fn->insts.count);
    ir_value *chain = NEW_ARRAY(memory, ir_value, fn->insts.count); /* by address, newest first */
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op != IR_ACCUMULATE || ir_shared_usage(fn, inst->root) != IR_ACCUMULATES)
            continue;
        chain[v] = chain[inst->arg[0]];
        chain[inst->arg[0]] = v;

        ir_value earlier = chain[v];
        while (earlier > inst->region && !can_merge(ir_at(fn, earlier), inst))
            earlier = chain[earlier];
        if (earlier > inst->region) {
            previous[v] = earlier;
            taken_over[earlier] = true;
        }
    }
    return previous;
}

ir_func *pass_merge_sums(arena *memory, const ir_func *fn)
{
    bool *taken_over = NEW_ARRAY(memory, bool, fn->insts.count);
    const ir_value *previous = find_merges(memory, fn, taken_over);
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (!previous[v] && !taken_over[v]) {
            rewrite_copy(&r, v);
            continue;
        }
        ir_inst inst = rewrite_operands(&r, v);
        if (previous[v])
            inst.arg[1] = ir_binary(r.to, IR_ADD, r.map[previous[v]], inst.arg[1]);
        r.map[v] = inst.arg[1];
        if (!taken_over[v])
            ir_emit(r.to, inst);
    }
    return r.to;
}
