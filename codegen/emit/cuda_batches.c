#include "codegen/emit/cuda_batches.h"

enum {
    MAX_TRIPS = 16,
    MAX_WORK = 720 /* in all of a batch's trips, each of which is compiled */
};

bool is_batched(const ir_func *fn, const cuda_plan *plan, ir_value write)
{
    const ir_inst *inst = ir_at(fn, write);
    return plan->writes[write].method == WRITE_WARP_SUM &&
           plan->batches[inst->region].type == sum_type_of(inst);
}

static bool differs_in_row(const ir_func *fn, const cuda_plan *plan, ir_value v)
{
    return plan->variance[v].axes >> ir_last_axis(fn) & 1;
}

/* Whether lanes of one row that enter the loop together also reach the end of each trip. */
static bool keeps_lanes_together(const ir_func *fn, const cuda_plan *plan, ir_value loop)
{
    const ir_inst *opener = ir_at(fn, loop);
    if (!opener->arg[0] || differs_in_row(fn, plan, opener->arg[0]) ||
        ir_at(fn, opener->link)->arg[0])
        return false;
    for (ir_value v = loop + 1; v < opener->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool may_split = inst->region != loop || differs_in_row(fn, plan, v);
        if (inst->op == IR_LOOP || (ir_can_fault(inst) && may_split))
            return false;
    }
    return true;
}

static uint32_t smaller(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static void plan_batch(const ir_func *fn, cuda_plan *plan, ir_value loop)
{
    batch_plan batch = {0};
    uint32_t work = 0;
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        write_plan *write = &plan->writes[v];
        work += cuda_work_of(inst);
        if (inst->region != loop || write->method != WRITE_WARP_SUM || write->deferred ||
            (batch.parts && batch.type != sum_type_of(inst)))
            continue;
        batch.type = sum_type_of(inst);
        write->place = batch.parts;
        batch.parts += group_extent_of(fn, plan, v).span;
    }
    if (!batch.parts)
        return;
    batch.trips = smaller(smaller(MAX_TRIPS, MAX_WORK / work), CUDA_WARP / batch.parts);
    if (batch.trips > 1)
        plan->batches[loop] = batch;
}

void plan_batches(const ir_func *fn, cuda_plan *plan)
{
    for (ir_value v = 1; v < fn->insts.count && !plan->keeps_order; v++) {
        if (ir_at(fn, v)->op == IR_LOOP && keeps_lanes_together(fn, plan, v))
            plan_batch(fn, plan, v);
    }
}
