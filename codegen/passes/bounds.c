/* Removal of bounds checks: those that a test at launch proves, or on request all of them.
 *
 * The checks that a test could prove are dealt in turn to the 64 bits of its result. A bit is set
 * if all its checks are proven.
 *
 * The test also tries to prove that a flat index of an accumulation or atomic neither wraps nor has
 * its low part out of range. That part then gets an IR_PROVEN index, for pass_own_cells(). A
 * comparison that is IR_AT_LAUNCH becomes a constant: whether it was proven. */
#include "codegen/passes/bounds.h"

#include "codegen/ir/rewrite.h"
#include "codegen/passes/packed.h"
#include "codegen/passes/passes.h"

static uint64_t bit_of(uint32_t check)
{
    return (uint64_t)1 << (check % 64);
}

static ir_value without_cast(const ir_func *fn, ir_value v)
{
    return ir_at(fn, v)->op == IR_CAST ? ir_at(fn, v)->arg[0] : v;
}

/* For each flat index that threads may meet at, and each that is packed into one: its extent. */
static const ir_value *find_flat_indices(arena *memory, const ir_func *fn)
{
    ir_value *extents = NEW_ARRAY(memory, ir_value, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *access = ir_at(fn, v);
        if (!(ir_usage_of(access->op) & (IR_ACCUMULATES | IR_ATOMICS)))
            continue;
        for (int axis = 0; axis < AJ_MAX_DIMS; axis++) {
            const ir_inst *check =
                ir_at(fn, without_cast(fn, ir_at(fn, access->arg[0])->arg[axis]));
            ir_value index = check->op == IR_INDEX ? without_cast(fn, check->arg[0]) : 0;
            for (packed_index parts; find_packing(fn, index, &parts); index = parts.high)
                extents[index] = check->arg[1];
        }
    }
    return extents;
}

/* False if no launch could prove it. */
static bool add_check(arena *memory, range_test *test, ir_value site, ir_value index,
                      ir_value extent)
{
    provable_check check = {site, range_of(test->ranges, index, site), 0};
    check.extent = range_of(test->ranges, extent, site);
    if (range_is_open(test->ranges, check.index) || range_is_open(test->ranges, check.extent))
        return false;
    PUSH(memory, &test->checks, check);
    return true;
}

range_test *range_test_new(arena *memory, const ir_func *fn)
{
    range_test *test = NEW(memory, range_test);
    test->ranges = range_analyse(memory, fn);
    const ir_value *flat_extents = find_flat_indices(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        packed_index parts;
        bool is_check = inst->op == IR_INDEX && !(inst->flags & IR_PROVEN);
        if (is_check || inst->flags & IR_AT_LAUNCH) {
            add_check(memory, test, v, inst->arg[0], inst->arg[1]);
        } else if (inst->flags & IR_PROVABLE) {
            add_check(memory, test, v, without_cast(fn, inst->arg[0]),
                      without_cast(fn, inst->arg[1]));
        } else if (flat_extents[v] && find_packing(fn, v, &parts)) {
            uint32_t before = test->checks.count;
            if (!add_check(memory, test, v, v, flat_extents[v]) ||
                !add_check(memory, test, v, parts.low, parts.radix))
                test->checks.count = before;
        }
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

static ir_value mark_low_part(rewriter *r, ir_value flat, packed_index parts)
{
    ir_inst sum = rewrite_operands(r, flat);
    sum.arg[parts.low_operand] =
        ir_emit(r->to, (ir_inst){.op = IR_INDEX,
                                 .type = IR_I32,
                                 .flags = IR_PROVEN | IR_UNCHECKED | IR_REMOVABLE,
                                 .root = IR_NO_ROOT,
                                 .arg = {r->map[parts.low], r->map[parts.radix]}});
    return ir_emit(r->to, sum);
}

ir_func *pass_drop_checks(arena *memory, const ir_func *fn, uint64_t proven)
{
    const range_test *test = range_test_new(memory, fn);
    bool *holds = NEW_ARRAY(memory, bool, fn->insts.count);
    for (uint32_t i = 0; i < test->checks.count; i++)
        holds[test->checks.items[i].site] = true;
    for (uint32_t i = 0; i < test->checks.count; i++)
        holds[test->checks.items[i].site] &= (proven & bit_of(i)) != 0;

    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        packed_index parts;
        if (ir_at(fn, v)->flags & IR_AT_LAUNCH)
            r.map[v] = ir_int(r.to, IR_BOOL, holds[v]);
        else if (!holds[v])
            rewrite_copy(&r, v);
        else if (ir_at(fn, v)->flags & IR_PROVABLE)
            r.map[v] = ir_int(r.to, IR_BOOL, true);
        else if (find_packing(fn, v, &parts))
            r.map[v] = mark_low_part(&r, v, parts);
        else
            r.map[v] = r.map[ir_at(fn, v)->arg[0]];
    }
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
