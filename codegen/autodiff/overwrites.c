/* For each time that the store can follow the load, some axis must have different indices. Those
 * are compared as linear forms, knowing that a loop's counter lies between 0 and its trips. */
#include "codegen/autodiff/overwrites.h"

#include <string.h>

enum {
    MOST_TERMS = 8,
    DEEPEST_INDEX = 12,
    LARGEST_CONSTANT = 1 << 20
};

typedef struct {
    ir_value values[MOST_TERMS];
    int64_t factors[MOST_TERMS];
    uint32_t count;
    int64_t constant;
    bool is_unknown;
} linear_form;

static bool is_launch_value(const ir_inst *inst)
{
    return inst->op == IR_TID || inst->op == IR_DIM || inst->op == IR_SHAPE || inst->op == IR_PARAM;
}

static bool are_same(const ir_func *fn, ir_value a, ir_value b)
{
    const ir_inst *x = ir_at(fn, a);
    const ir_inst *y = ir_at(fn, b);
    return a == b ||
           (is_launch_value(x) && x->op == y->op && x->bits == y->bits && x->root == y->root);
}

static void add_term(const ir_func *fn, linear_form *form, ir_value v, int64_t factor, int depth)
{
    const ir_inst *inst = ir_at(fn, v);
    bool is_index = inst->type == IR_I32 || inst->type == IR_I64;
    ir_type from = ir_type_of(fn, inst->arg[0]);
    bool keeps_value = from == IR_I32 || ir_at(fn, inst->arg[0])->op == IR_SHAPE;
    int64_t constant = (int64_t)inst->bits;
    if (!is_index || depth > DEEPEST_INDEX) {
        form->is_unknown = true;
    } else if (inst->op == IR_CONSTANT && constant > -LARGEST_CONSTANT &&
               constant < LARGEST_CONSTANT) {
        form->constant += factor * constant;
    } else if (inst->op == IR_CAST && keeps_value) {
        add_term(fn, form, inst->arg[0], factor, depth + 1);
    } else if (inst->op == IR_ADD || inst->op == IR_SUB) {
        add_term(fn, form, inst->arg[0], factor, depth + 1);
        add_term(fn, form, inst->arg[1], inst->op == IR_ADD ? factor : -factor, depth + 1);
    } else {
        uint32_t i = 0;
        while (i < form->count && !are_same(fn, form->values[i], v))
            i++;
        form->is_unknown |= i == MOST_TERMS;
        if (form->is_unknown)
            return;
        form->count += i == form->count;
        form->values[i] = v;
        form->factors[i] += factor;
    }
}

/* Whether a + constant <= b, where either may be 0 for nothing. Counters are replaced by their
 * worst case, the innermost first. */
static bool is_at_most(const ir_func *fn, ir_value a, int64_t constant, ir_value b)
{
    linear_form gap = {.constant = -constant};
    if (a)
        add_term(fn, &gap, a, -1, 0);
    add_term(fn, &gap, b, 1, 0);
    while (!gap.is_unknown) {
        uint32_t last = MOST_TERMS;
        for (uint32_t i = 0; i < gap.count; i++) {
            if (gap.factors[i] && (last == MOST_TERMS || gap.values[i] > gap.values[last]))
                last = i;
        }
        if (last == MOST_TERMS)
            return gap.constant >= 0;
        const ir_inst *inst = ir_at(fn, gap.values[last]);
        int64_t factor = gap.factors[last];
        gap.factors[last] = 0;
        if (factor > 0 && inst->op != IR_PARAM && (inst->op == IR_LOOP || is_launch_value(inst)))
            continue;
        if (inst->op != IR_LOOP || !inst->arg[0])
            return false;
        add_term(fn, &gap, inst->arg[0], factor, 0);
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
        if (pitch < LARGEST_CONSTANT && ir_at(fn, column->arg[1])->bits <= pitch)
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
    linear_form form = {0};
    add_term(fn, &form, written, 1, 0);
    int64_t step = 0;
    for (uint32_t i = 0; i < form.count; i++) {
        ir_value v = form.values[i];
        const ir_inst *inst = ir_at(fn, v);
        bool is_settled =
            loop ? v < loop : v < load && (inst->op != IR_LOOP || encloses(fn, v, load));
        if (v == loop)
            step = form.factors[i];
        else if (!is_settled && !is_launch_value(inst))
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
