#include "codegen/emit/cuda_edges.h"

enum {
    MOST_SCALARS = 4 /* that wait in registers for the other end */
};

static bool is_end(const ir_func *fn, const cuda_plan *plan, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    write_plan write = plan->writes[v];
    bool is_spread_sum = write.method == WRITE_SPREAD && !write.deferred && inst->op != IR_STORE &&
                         group_extent_of(fn, plan, v).span <= MOST_SCALARS;
    if (!is_spread_sum && write.method != WRITE_OFFER)
        return false;
    return fn->roots.items[inst->root].ndim == 1 && !ir_at(fn, inst->arg[0])->arg[IR_BYTE_OFFSET] &&
           ir_at(fn, ir_unchecked(fn, end_index(fn, v)))->op == IR_LOAD;
}

static bool are_ends_of_one_edge(const ir_func *fn, const cuda_plan *plan, ir_value a, ir_value b)
{
    const ir_inst *first = ir_at(fn, a);
    const ir_inst *second = ir_at(fn, b);
    if (first->root != second->root || first->region != second->region ||
        first->type != second->type ||
        ir_type_of(fn, end_index(fn, a)) != ir_type_of(fn, end_index(fn, b)) ||
        plan->writes[a].method != plan->writes[b].method)
        return false;

    /* Those of offers are the whole of their group. */
    if (plan->writes[b].method == WRITE_OFFER)
        return first->bits == second->bits && plan->writes[b].previous == a &&
               !plan->writes[b].deferred && !plan->writes[a].previous;
    group_extent here = group_extent_of(fn, plan, a);
    group_extent there = group_extent_of(fn, plan, b);
    return here.offset == there.offset && here.span == there.span;
}

void plan_edges(const ir_func *fn, cuda_plan *plan)
{
    ir_value open = 0;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (!is_end(fn, plan, v))
            continue;
        if (!open || !are_ends_of_one_edge(fn, plan, open, v)) {
            open = v;
            continue;
        }
        plan->writes[open].other_end = v;
        plan->writes[v].other_end = open;
        open = 0;
    }
}
