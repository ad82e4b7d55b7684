/* Two indices pick one cell if they are equal or, as a negative one counts from the end, if they
 * lie the array's length apart. All arithmetic is modulo 2^32, so it may overflow. */
#include "codegen/autodiff/spacing.h"

#include <stdlib.h>
#include <string.h>

#include "codegen/block/block.h"
#include "codegen/ir/linear.h"

enum {
    MOST_PLACES = 16,
    TRIP = AJ_MAX_DIMS, /* after the launch's axes: the trips of a block's parallel loops */
    AXES
};

/* Where a store goes, and which threads make it. */
typedef struct {
    ir_value element;
    ir_value pins[AJ_MAX_DIMS]; /* by axis of the launch: what a branch says the index is, or 0 */
} place;

struct spacing_test {
    const ir_func *fn;
    int32_t root;
    place places[MOST_PLACES];
    uint32_t count;
    bool *is_fixed;      /* each value: all threads have the same, on all trips */
    int32_t trips;       /* the most of a parallel loop that stores */
    bool trips_may_meet; /* unless the launch shows that they do not */
};

typedef struct {
    uint32_t steps[AXES];
    uint32_t offset;
    bool has_unknown_offset;
    bool is_unknown;
} linear_index;

static bool is_fixed(const spacing_test *test, const ir_inst *inst)
{
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        if (inst->arg[i] && !test->is_fixed[inst->arg[i]])
            return false;
    }
    switch (inst->op) {
    case IR_LOAD:
        return ir_shared_usage(test->fn, inst->root) == IR_READS;
    case IR_CONSTANT:
    case IR_PARAM:
    case IR_DIM:
    case IR_SHAPE:
    case IR_CAST:
    case IR_INDEX:
    case IR_DIVISOR:
    case IR_ELEMENT:
        return true;
    default:
        return ir_is_arithmetic(inst->op);
    }
}

static place place_of(const ir_func *fn, const ir_inst *store)
{
    place found = {.element = store->arg[0]};
    for (ir_value region = store->region; region; region = ir_at(fn, region)->region) {
        const ir_inst *opener = ir_at(fn, ir_opener(fn, region));
        const ir_inst *condition = ir_at(fn, opener->arg[0]);
        ir_op equates = ir_at(fn, region)->op == IR_IF ? IR_EQ : IR_NE;
        for (int side = 0; side < 2 && opener->op == IR_IF && condition->op == equates; side++) {
            const ir_inst *index = ir_at(fn, condition->arg[side]);
            if (index->op == IR_TID)
                found.pins[index->bits] = condition->arg[!side];
        }
    }
    return found;
}

static bool add_place(spacing_test *test, place added)
{
    for (uint32_t i = 0; i < test->count; i++) {
        if (memcmp(&test->places[i], &added, sizeof added) == 0)
            return true;
    }
    if (test->count == MOST_PLACES || ir_at(test->fn, added.element)->op != IR_ELEMENT)
        return false;
    test->places[test->count++] = added;
    return true;
}

const spacing_test *spacing_test_new(arena *memory, const ir_func *fn, int32_t root)
{
    spacing_test *test = NEW(memory, spacing_test);
    *test = (spacing_test){fn, root, .is_fixed = NEW_ARRAY(memory, bool, fn->insts.count)};
    const ir_inst *latest = NULL;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        test->is_fixed[v] = is_fixed(test, inst);
        if (inst->op != IR_STORE || inst->root != root)
            continue;
        ir_value loop = block_loop_around(fn, inst->region);
        if (!add_place(test, place_of(fn, inst)))
            return NULL;
        int32_t trips = loop ? (int32_t)ir_at(fn, ir_at(fn, loop)->arg[0])->bits : 1;
        test->trips = trips > test->trips ? trips : test->trips;
        bool has_rival = latest && latest->arg[0] != inst->arg[0] &&
                         block_loop_around(fn, latest->region) == loop;
        test->trips_may_meet |=
            trips > 1 && (has_rival || !block_owns_element(fn, loop, inst->arg[0]));
        latest = inst;
    }
    return test;
}

/* -------------------------------------------------------------------------------------- indices */

static bool is_number(linear_index index)
{
    uint32_t any = 0;
    for (int axis = 0; axis < AXES; axis++)
        any |= index.steps[axis];
    return !index.is_unknown && !index.has_unknown_offset && !any;
}

static linear_index evaluate(const spacing_test *test, const ir_arguments *arguments, ir_value v)
{
    ir_linear_reading at_launch = {.fn = test->fn, .wraps = true, .arguments = arguments};
    ir_linear form = ir_linear_of(&at_launch, v);
    linear_index index = {.offset = (uint32_t)form.constant, .is_unknown = form.is_unknown};
    for (uint32_t i = 0; i < form.count; i++) {
        const ir_inst *term = ir_at(test->fn, form.values[i]);
        if (term->op == IR_TID || block_is_parallel(test->fn, form.values[i]))
            index.steps[term->op == IR_TID ? term->bits : TRIP] = (uint32_t)form.factors[i];
        else if (test->is_fixed[form.values[i]])
            index.has_unknown_offset = true;
        else
            index.is_unknown = true;
    }
    return index;
}

/* A store that only threads with one index make, as at a boundary, can have any step on that axis.
 * It gets that of the other stores. */
static void align_pinned(const spacing_test *test, const ir_arguments *arguments, uint32_t axis,
                         linear_index *indices)
{
    uint32_t model = 0;
    while (model < test->count && test->places[model].pins[axis])
        model++;
    for (uint32_t i = 0; i < test->count && model < test->count; i++) {
        if (!test->places[i].pins[axis])
            continue;
        linear_index pin = evaluate(test, arguments, test->places[i].pins[axis]);
        if (!is_number(pin))
            continue;
        indices[i].offset += (indices[i].steps[axis] - indices[model].steps[axis]) * pin.offset;
        indices[i].steps[axis] = indices[model].steps[axis];
    }
}

/* ------------------------------------------------------------------------------------ distances */

/* Of the indices that one store has in threads that differ on some of the `axes`. */
typedef struct {
    unsigned axes;
    int64_t least; /* distance between two; not positive if they may be equal */
    int64_t most;
} distances;

static int64_t size_of(uint32_t difference)
{
    return llabs((int32_t)difference);
}

/* Each step must clear all that the shorter ones reach together. */
static distances distances_of(linear_index index, const int32_t *dim)
{
    distances found = {.least = INT32_MAX};
    for (int axis = 0; axis < AXES; axis++) {
        int64_t step = size_of(index.steps[axis]);
        if (!step || dim[axis] < 2)
            continue;
        found.axes |= 1U << axis;
        found.most += step * (dim[axis] - 1);
        if (found.most > INT32_MAX)
            return (distances){0};
    }
    for (int axis = 0; axis < AXES; axis++) {
        int64_t step = size_of(index.steps[axis]);
        int64_t gap = step;
        for (int other = 0; other < AXES; other++) {
            if (other != axis && size_of(index.steps[other]) <= step)
                gap -= size_of(index.steps[other]) * (dim[other] - 1);
        }
        if (found.axes >> axis & 1 && gap < found.least)
            found.least = gap;
    }
    return found;
}

/* Whether two stores interleave, or lie one after the other, within the array's length. */
static bool stay_apart(linear_index a, linear_index b, distances each, int64_t length)
{
    bool are_parallel = memcmp(a.steps, b.steps, sizeof a.steps) == 0 && !a.is_unknown &&
                        !a.has_unknown_offset && !b.has_unknown_offset;
    int64_t size = size_of(a.offset - b.offset);
    return are_parallel && (size < each.least || size > each.most) && size + each.most < length;
}

/* The axes of the launch whose threads the indices on one axis of the array keep apart. */
static unsigned separated_on(const spacing_test *test, const ir_arguments *arguments, uint32_t axis)
{
    linear_index indices[MOST_PLACES] = {0};
    for (uint32_t i = 0; i < test->count; i++) {
        ir_value index =
            ir_index_as_written(test->fn, ir_at(test->fn, test->places[i].element)->arg[axis]);
        indices[i] = evaluate(test, arguments, index);
    }
    for (uint32_t launch_axis = 0; launch_axis < test->fn->rank; launch_axis++)
        align_pinned(test, arguments, launch_axis, indices);

    int64_t length = arguments->roots[test->root].shape[axis];
    int32_t dim[AXES] = {[TRIP] = test->trips};
    memcpy(dim, arguments->dim, sizeof arguments->dim);
    distances each = distances_of(indices[0], dim);
    if (indices[0].is_unknown || each.least <= 0 || each.most >= length || length > INT32_MAX)
        return 0;
    for (uint32_t i = 1; i < test->count; i++) {
        for (uint32_t j = 0; j < i; j++) {
            if (!stay_apart(indices[i], indices[j], each, length))
                return 0;
        }
    }
    return each.axes;
}

bool spacing_test_run(const spacing_test *test, const ir_arguments *arguments)
{
    unsigned separated = 0;
    for (uint32_t axis = 0; axis < test->fn->roots.items[test->root].ndim; axis++)
        separated |= separated_on(test, arguments, axis);
    for (uint32_t axis = 0; axis < test->fn->rank; axis++) {
        if (arguments->dim[axis] > 1 && !(separated >> axis & 1))
            return false;
    }
    return !test->trips_may_meet || separated >> TRIP & 1;
}
