#include "runtime/kernel/footprint.h"

const footprint *footprint_new(arena *memory, const ir_func *fn, unsigned usage)
{
    footprint *made = NEW(memory, footprint);
    made->root_count = fn->roots.count;
    made->ranges = range_analyse(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool is_native = inst->op == IR_POINTER; /* which can reach any row */
        unsigned native_usage = inst->bits ? IR_READS | IR_WRITES : IR_READS;
        if (!((is_native ? native_usage : ir_usage_of(inst->op)) & usage))
            continue;
        ir_root_role role = fn->roots.items[inst->root].role;
        if (role != IR_ROOT_ARGUMENT && role != IR_ROOT_AFTER)
            continue;
        const ir_inst *address = ir_at(fn, inst->arg[0]);
        row_access access = {.root = inst->root};
        if (address->op == IR_ELEMENT && !is_native)
            access.row = range_of(made->ranges, address->arg[0], v);
        PUSH(memory, &made->accesses, access);
    }
    return made;
}

static void widen(row_span *span, range rows, int64_t extent)
{
    int64_t first = rows.low > 0 ? rows.low : 0;
    int64_t last = rows.high < extent ? rows.high : extent - 1;
    if (first > last)
        return;
    span->first = first < span->first ? first : span->first;
    span->last = last > span->last ? last : span->last;
}

aj_status footprint_add(const footprint *of, const launch_spec *spec, const layout *const *roots,
                        row_span *spans)
{
    if (!of->accesses.count)
        return AJ_OK;
    scratch room;
    ir_arguments arguments;
    TRY(arguments_of(spec, roots, of->root_count, &room, &arguments));

    range ranges[MAX_RANGE_FORMULAS];
    range_evaluate(of->ranges, &arguments, ranges);
    for (uint32_t i = 0; i < of->accesses.count; i++) {
        row_access access = of->accesses.items[i];
        widen(&spans[access.root], ranges[access.row], roots[access.root]->view.shape[0]);
    }
    scratch_free(&room);
    return AJ_OK;
}

layout layout_of_rows(const layout *whole, row_span rows)
{
    layout part = *whole;
    char *data = whole->view.data;
    part.view.shape[0] = rows.first > rows.last ? 0 : rows.last - rows.first + 1;
    if (part.view.shape[0] && whole->count)
        data += rows.first * whole->view.strides[0];
    return layout_moved(&part, data);
}
