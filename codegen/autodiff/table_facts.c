#include "codegen/autodiff/table_facts.h"

#include "codegen/autodiff/contests.h"
#include "codegen/ir/tables.h"

static bool want_one_to_one(const activity *a, ir_facts *wanted, uint32_t count)
{
    bool any = false;
    for (int32_t root = 0; root < (int32_t)count; root++) {
        if (!is_contested_root(a, root))
            continue;
        bool *tables = NEW_ARRAY(a->memory, bool, count);
        if (!ir_stores_agree(a->memory, a->fn, root, tables))
            continue;
        for (uint32_t i = 0; i < count; i++) {
            wanted[i].one_to_one |= tables[i];
            any |= tables[i];
        }
    }
    return any;
}

static bool want_ascending(const activity *a, ir_facts *wanted)
{
    const ir_func *fn = a->fn;
    bool any = false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op != IR_LOAD || !a->has_adjoint[v])
            continue;
        for (uint32_t axis = 0; axis < fn->roots.items[inst->root].ndim; axis++) {
            ir_value start = ir_find_segment(fn, ir_at(fn, inst->arg[0])->arg[axis]).start;
            if (start)
                any = wanted[ir_at(fn, start)->root].ascending = true;
        }
    }
    return any;
}

const ir_facts *find_wanted_facts(arena *lasting, const activity *a, uint32_t count, bool is_gpu)
{
    ir_facts *wanted = NEW_ARRAY(a->memory, ir_facts, count);
    bool any = want_one_to_one(a, wanted, count);
    if (!is_gpu && !a->fn->block.threads)
        any |= want_ascending(a, wanted);
    return any ? arena_copy(lasting, wanted, count, sizeof *wanted) : NULL;
}

void flag_table_indices(ir_func *fn)
{
    ir_inst *insts = fn->insts.items;
    const ir_root *roots = fn->roots.items;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (insts[v].op == IR_LOAD && roots[insts[v].root].facts.one_to_one)
            insts[v].flags |= IR_ONE_TO_ONE;
        ir_segment segment = ir_find_segment(fn, v);
        if (segment.add && roots[insts[segment.start].root].facts.ascending) {
            insts[segment.add].flags |= IR_SEGMENT;
            insts[segment.start].flags |= IR_SEGMENT;
        }
    }
}
