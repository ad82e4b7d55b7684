#include "codegen/block/block.h"

bool block_is_parallel(const ir_func *fn, ir_value loop)
{
    const ir_inst *inst = ir_at(fn, loop);
    return inst->op == IR_LOOP && inst->bits == IR_PARALLEL && ir_loop_body(fn, loop) == loop + 1;
}

ir_value block_loop_around(const ir_func *fn, ir_value region)
{
    while (region && !block_is_parallel(fn, region))
        region = ir_at(fn, region)->region;
    return region;
}

ir_value block_parallel_loop(ir_func *fn, uint32_t trips)
{
    ir_value count = ir_int(fn, IR_I32, trips);
    return ir_emit(fn,
                   (ir_inst){.op = IR_LOOP, .type = IR_I32, .arg = {count}, .bits = IR_PARALLEL});
}

bool block_has_shared_work(const ir_func *fn, ir_value region)
{
    for (ir_value v = region; fn->block.threads && v < ir_at(fn, region)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_PRODUCT ||
            ((inst->op == IR_LOOP || inst->op == IR_LOCAL_STORE) && inst->bits))
            return true;
    }
    return false;
}

bool block_shares_local(const ir_func *fn, const ir_inst *inst)
{
    return (inst->op == IR_LOCAL_LOAD || inst->op == IR_LOCAL_STORE) &&
           inst->arg[0] < block_loop_around(fn, inst->region);
}

void block_update(ir_func *fn, ir_op combiner, ir_value local, ir_value index, ir_value value)
{
    ir_emit(fn, (ir_inst){.op = IR_LOCAL_STORE,
                          .type = ir_type_of(fn, local),
                          .arg = {local, index, value},
                          .bits = combiner});
}

bool block_is_running_sum(const ir_func *fn, const ir_inst *inst)
{
    if (inst->op != IR_LOCAL_STORE || inst->bits != IR_ADD || !ir_is_constant(fn, inst->arg[1]) ||
        !block_shares_local(fn, inst))
        return false;
    ir_value loop = block_loop_around(fn, inst->region);
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        const ir_inst *other = ir_at(fn, v);
        if (other->arg[0] == inst->arg[0] && other->bits != IR_ADD)
            return false;
    }
    return true;
}

bool block_has_collectives(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_LANE || inst->op == IR_BARRIER || inst->op == IR_UNIFORM ||
            block_is_parallel(fn, v))
            return true;
    }
    return false;
}

bool block_is_worth_sharing(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_PRODUCT || block_is_parallel(fn, v))
            return true;
    }
    return false;
}

bool block_keeps_loop(const ir_func *fn, ir_value loop, int64_t trips)
{
    enum {
        FEW_TRIPS = 4
    };
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link && trips <= FEW_TRIPS; v++) {
        if (ir_at(fn, v)->op == IR_PRODUCT)
            return false;
    }
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link && trips > FEW_TRIPS; v++) {
        bool varies = ir_at(fn, v)->op == IR_LOOP && !ir_is_constant(fn, ir_at(fn, v)->arg[0]);
        if (varies && block_loop_around(fn, ir_at(fn, loop)->region))
            return true;
    }
    return block_has_shared_work(fn, loop);
}
