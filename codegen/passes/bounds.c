/* Removal of bounds checks: those that a test at launch proves, or on request all of them.
 *
 * The checks that a test could prove are dealt in turn to the 64 bits of its result. A bit is set
 * if all its checks are proven. */
#include "codegen/passes/bounds.h"

#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

static uint64_t bit_of(uint32_t check)
{
    return (uint64_t)1 << (check % 64);
}

range_test *range_test_new(arena *memory, const ir_func *fn)
{
    range_test *test = NEW(memory, range_test);
    test->ranges = range_analyse(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op != IR_INDEX)
            continue;
        provable_check check = {v, range_of(test->ranges, inst->arg[0], v), 0};
        check.extent = range_of(test->ranges, inst->arg[1], v);
        if (!range_is_open(test->ranges, check.index) && !range_is_open(test->ranges, check.extent))
            PUSH(memory, &test->checks, check);
    }
    return test;
}

uint64_t range_test_run(const range_test *test, const ir_arguments *arguments)
{
    range ranges[MAX_RANGE_FORMULAS];
    range_evaluate(test->ranges, arguments, ranges);

    uint64_t tested = 0;
    uint64_t failed = 0;
    for (uint32_t i = 0; i < test->checks.count; i++) {
        range index = ranges[test->checks.items[i].index];
        range extent = ranges[test->checks.items[i].extent];
        bool never_runs = index.low > index.high || extent.low > extent.high;
        tested |= bit_of(i);
        if (!never_runs && (index.low < 0 || index.high >= extent.low))
            failed |= bit_of(i);
    }
    return tested & ~failed;
}

uint64_t range_test_all(const range_test *test)
{
    uint64_t all = 0;
    for (uint32_t i = 0; i < test->checks.count; i++)
        all |= bit_of(i);
    return all;
}

ir_func *pass_drop_checks(arena *memory, const ir_func *fn, uint64_t proven)
{
    const range_test *test = range_test_new(memory, fn);
    bool *dropped = NEW_ARRAY(memory, bool, fn->insts.count);
    for (uint32_t i = 0; i < test->checks.count; i++)
        dropped[test->checks.items[i].site] = proven & bit_of(i);

    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++)
        r.map[v] = dropped[v] ? r.map[ir_at(fn, v)->arg[0]] : rewrite_copy(&r, v);
    return r.to;
}

ir_func *pass_uncheck(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        r.to->flags = ir_at(fn, v)->op == IR_INDEX ? IR_UNCHECKED | IR_REMOVABLE : 0;
        rewrite_copy(&r, v);
    }
    return r.to;
}
