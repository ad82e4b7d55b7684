/* For each time that the store can follow the load, some axis must have different indices. Those
 * are compared as linear forms, knowing that a loop's counter lies between 0 and its trips. */
#include "codegen/autodiff/overwrites.h"

#include <string.h>

#include "codegen/ir/linear.h"

enum {
    LARGEST_PITCH = 1 << 20
};

/* Whether a + constant <= b, where either may be 0 for nothing. Counters are replaced by their
 * worst case, the innermost first. */
static bool is_at_most(const ir_func *fn, ir_value a, int64_t constant, ir_value b)
{
    const ir_linear_reading exactly = {.fn = fn};
    ir_linear gap = {.constant = -constant};
    if (a)
        ir_linear_add(&exactly, &gap, a, -1);
    ir_linear_add(&exactly, &gap, b, 1);
    while (!gap.is_unknown) {
        uint32_t last = IR_MOST_TERMS;
        for (uint32_t i = 0; i < gap.count; i++) {
            if (gap.factors[i] && (last == IR_MOST_TERMS || gap.values[i] > gap.values[last]))
                last = i;
        }
        if (last == IR_MOST_TERMS)
            return gap.constant >= 0;
        const ir_inst *inst = ir_at(fn, gap.values[last]);
        int64_t factor = gap.factors[last];
        gap.factors[last] = 0;
        if (factor > 0 && inst->op != IR_PARAM && (inst->op == IR_LOOP || ir_is_launch_value(inst)))
            continue;
        if (inst->op != IR_LOOP || !inst->arg[0])
            return false;
        ir_linear_add(&exactly, &gap, inst->arg[0], factor);
        gap.constant -= factor;
    }
    return false;
}

typedef struct {
    ir_value of[AJ_MAX_DIMS];
    uint32_t count;
    ir_bits pitch; /* of a local that is indexed by row and column; else 0 */
} subscripts;

/* A local has one index. It is split again if it is `row * pitch + column`, with the column checked
 * to stay in its row. */
static subscripts subscripts_in_local(const ir_func *fn, ir_value index)
{
    const ir_inst *sum = ir_at(fn, index);
    for (int side = 0; side < 2 && sum->op == IR_ADD; side++) {
        const ir_inst *start = ir_at(fn, sum->arg[side]);
        const ir_inst *column = ir_at(fn, sum->arg[!side]);
        if (start->op != IR_MUL || !ir_is_constant(fn, start->arg[1]) || column->op != IR_INDEX ||
            !ir_is_constant(fn, column->arg[1]))
            continue;
        ir_bits pitch = ir_at(fn, start->arg[1])->bits;
        if (pitch < LARGEST_PITCH && ir_at(fn, column->arg[1])->bits <= pitch)
            return (subscripts){{start->arg[0], sum->arg[!side]}, 2, pitch};
    }
    return (subscripts){{index}, 1, 0};
}

static subscripts subscripts_of(const ir_func *fn, ir_value access)
{
    const ir_inst *inst = ir_at(fn, access);
    if (!ir_is_access(inst->op))
        return subscripts_in_local(fn, inst->arg[1]);
    subscripts found = {.count = fn->roots.items[inst->root].ndim};
    memcpy(found.of, ir_at(fn, inst->arg[0])->arg, sizeof found.of);
    return found;
}

static bool encloses(const ir_func *fn, ir_value loop, ir_value v)
{
    return loop < v && v < ir_at(fn, loop)->link;
}

/* Whether a branch around `v` is taken only if the two differ. */
static bool differ_by_branch(const ir_func *fn, ir_value v, ir_value a, ir_value b)
{
    for (ir_value region = ir_at(fn, v)->region; region; region = ir_at(fn, region)->region) {
        const ir_inst *opener = ir_at(fn, ir_opener(fn, region));
        const ir_inst *test = ir_at(fn, opener->arg[0]);
        if (opener->op == IR_IF && test->op == (ir_at(fn, region)->op == IR_IF ? IR_NE : IR_EQ) &&
            ((test->arg[0] == a && test->arg[1] == b) || (test->arg[0] == b && test->arg[1] == a)))
            return true;
    }
    return false;
}

/* Whether the store misses the load on a later trip of `loop`; or if that is 0, before any loop
 * around both goes on. */
static bool misses_on_axis(const ir_func *fn, ir_value load, ir_value loop, ir_value read,
                           ir_value written)
{
    ir_linear form = ir_linear_of(&(ir_linear_reading){.fn = fn}, written);
    int64_t step = 0;
    for (uint32_t i = 0; i < form.count; i++) {
        ir_value v = form.values[i];
        const ir_inst *inst = ir_at(fn, v);
        bool is_settled =
            loop ? v < loop : v < load && (inst->op != IR_LOOP || encloses(fn, v, load));
        if (v == loop)
            step = form.factors[i];
        else if (!is_settled && !ir_is_launch_value(inst))
            return false;
    }

    /* A negative index would stand for one from the end. */
    if (form.is_unknown || !is_at_most(fn, 0, 0, read) || !is_at_most(fn, 0, 0, written))
        return false;
    return (step >= 0 && is_at_most(fn, read, 1 - step, written)) ||
           (step <= 0 && is_at_most(fn, written, 1 + step, read)) ||
           (!step && differ_by_branch(fn, load, read, written));
}

static bool misses(const ir_func *fn, ir_value load, ir_value store, ir_value loop)
{
    subscripts read = subscripts_of(fn, load);
    subscripts written = subscripts_of(fn, store);
    for (uint32_t axis = 0; axis < read.count && read.pitch == written.pitch; axis++) {
        if (misses_on_axis(fn, load, loop, ir_index_as_written(fn, read.of[axis]),
                           ir_index_as_written(fn, written.of[axis])))
            return true;
    }
    return false;
}

bool never_overwrites(const ir_func *fn, ir_value load, ir_value store, ir_value outermost)
{
    if (store > load && !misses(fn, load, store, 0))
        return false;
    for (ir_value region = ir_at(fn, load)->region; region; region = ir_at(fn, region)->region) {
        if (region >= outermost && ir_at(fn, region)->op == IR_LOOP &&
            encloses(fn, region, store) && !misses(fn, load, store, region))
            return false;
    }
    return true;
}
