/* A new tile for what follows a loop that overwrites all of an old one.
 *
 * Whether a local needs a derivative is decided once for all of its life. So a factor that replaces
 * its matrix would get one because the matrix has one. */
#include "codegen/block/block.h"
#include "codegen/ir/rewrite.h"

static bool uses_local(const ir_inst *inst)
{
    return inst->op == IR_LOCAL_LOAD || inst->op == IR_MATRIX || ir_writes_local(inst->op);
}

/* Whether the store's parallel loop does nothing else with its local, and gives each cell a value.
 */
static bool replaces_local(const ir_func *fn, ir_value loop, ir_value store)
{
    const ir_inst *inst = ir_at(fn, store);
    if (inst->op != IR_LOCAL_STORE || inst->bits || inst->region != loop || inst->arg[1] != loop)
        return false;
    const ir_inst *local = ir_at(fn, inst->arg[0]);
    const ir_inst *trips = ir_at(fn, ir_at(fn, loop)->arg[0]);
    if (local->region != ir_at(fn, loop)->region || trips->op != IR_CONSTANT ||
        trips->bits != local->bits)
        return false;
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        if (v != store && uses_local(ir_at(fn, v)) && ir_at(fn, v)->arg[0] == inst->arg[0])
            return false;
    }
    return true;
}

ir_func *pass_split_tiles(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    bool *was_used = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        ir_value end = block_is_parallel(fn, v) ? ir_at(fn, v)->link : 0;
        for (ir_value store = v + 1; store < end; store++) {
            ir_value local = ir_at(fn, store)->arg[0];
            if (!replaces_local(fn, v, store) || !was_used[local])
                continue;
            ir_inst fresh = rewrite_operands(&r, local);
            fresh.flags |= IR_UNINITIALIZED;
            r.map[local] = ir_emit(r.to, fresh);
        }
        if (uses_local(ir_at(fn, v)))
            was_used[ir_at(fn, v)->arg[0]] = true;
        rewrite_copy(&r, v);
    }
    return r.to;
}
