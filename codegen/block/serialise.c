/* Turning what only a block's backend understands into plain loops, loads and stores. */
#include "codegen/block/block.h"
#include "codegen/ir/rewrite.h"

static bool is_update(const ir_inst *inst)
{
    return inst->op == IR_LOCAL_STORE && inst->bits;
}

static void update_plainly(rewriter *r, ir_value v)
{
    ir_inst update = rewrite_operands(r, v);
    r->to->flags = IR_ROUNDED;
    ir_value before = ir_local_load(r->to, update.arg[0], update.arg[1]);
    ir_value after = ir_binary(r->to, (ir_op)update.bits, before, update.arg[2]);
    ir_local_store(r->to, update.arg[0], update.arg[1], after);
    r->to->flags = 0;
}

/* Leaves: no product, no update and no parallel loop, so that any backend or tool can take it. */
ir_func *pass_serialise(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (is_update(ir_at(fn, v))) {
            update_plainly(&r, v);
        } else if (ir_at(fn, v)->op == IR_PRODUCT) {
            ir_inst product = rewrite_operands(&r, v);
            block_expand_product(r.to, &product);
        } else {
            rewrite_copy(&r, v);
        }
    }
    for (ir_value v = 1; v < r.to->insts.count; v++) {
        ir_inst *inst = &r.to->insts.items[v];
        inst->flags &= ~(uint32_t)IR_TILE_CELLS;
        inst->bits = inst->op == IR_LOOP ? 0 : inst->bits;
    }
    r.to->block.form = IR_SERIAL_BLOCK;
    return r.to;
}

static bool may_collide(const ir_func *fn, const ir_inst *inst)
{
    return is_update(inst) && block_shares_local(fn, inst) &&
           !block_owns_cell(fn, block_loop_around(fn, inst->region), inst);
}

static bool has_narrow_collision(const ir_func *fn, ir_value loop)
{
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (ir_type_size(inst->type) < sizeof(int32_t) && may_collide(fn, inst))
            return true;
    }
    return false;
}

/* Leaves: updates only where trips may meet in a cell, and those only of 32 or 64 bits. */
ir_func *pass_settle_updates(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (is_update(inst) && !(block_loop_around(r.to, r.to->region) && may_collide(fn, inst))) {
            update_plainly(&r, v);
            continue;
        }
        ir_value copy = rewrite_copy(&r, v);
        if (inst->op == IR_LOOP && (!block_is_parallel(fn, v) || has_narrow_collision(fn, v)))
            r.to->insts.items[copy].bits = 0;
    }
    return r.to;
}
