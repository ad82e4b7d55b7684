/* A meeting is proven by naming two threads: each index is taken as linear in the thread's, and the
 * conditions around an access as bounds on it. What has no such form proves nothing. */
#include "codegen/ir/meetings.h"

#include <stdlib.h>
#include <string.h>

#include "codegen/block/block.h"
#include "codegen/ir/collisions.h"

enum {
    TRIP = AJ_MAX_DIMS,
    AXES,
    LARGEST_TERM = 1 << 30,
    THREADS_TRIED = 8,
    DEEPEST_CONDITION = 12,
    WORD_BITS = 64
};

/* The sum of scales * thread, a constant, and multiples of other values. */
typedef struct {
    int64_t scales[AXES];
    int64_t constant;
    uint64_t rest;      /* a hash of those multiples that is linear in them; 0 for none */
    unsigned rest_axes; /* along which they vary */
} linear;

/* The threads that reach an access. */
typedef struct {
    int64_t lowest[AXES];
    int64_t highest[AXES];
    bool may_lack_first; /* a condition that no constant decides may leave out the lowest */
    bool is_unknown;     /* one picks threads in another way, such as by a table or by parity */
} reach;

typedef struct {
    ir_value site;
    uint64_t words; /* of the element, modulo WORD_BITS */
    reach threads;
} visit;

typedef struct {
    const ir_func *fn;
    const ir_collisions *collisions;
    linear *forms;
} finder;

/* -------------------------------------------------------------------------------- linear forms */

static linear combined(linear a, int64_t factor, const linear *b)
{
    for (int axis = 0; axis < AXES; axis++)
        a.scales[axis] += factor * b->scales[axis];
    a.constant += factor * b->constant;
    a.rest += (uint64_t)factor * b->rest;
    a.rest_axes |= b->rest_axes;
    return a;
}

static unsigned scaled_axes(const linear *form)
{
    unsigned axes = 0;
    for (int axis = 0; axis < AXES; axis++)
        axes |= (unsigned)(form->scales[axis] != 0) << axis;
    return axes;
}

static bool is_small(const linear *form)
{
    bool fits = form->constant > -LARGEST_TERM && form->constant < LARGEST_TERM;
    for (int axis = 0; axis < AXES; axis++)
        fits &= llabs(form->scales[axis]) < LARGEST_TERM;
    return fits;
}

static bool is_constant(const linear *form)
{
    return !scaled_axes(form) && !form->rest;
}

static bool is_uniform(const linear *form)
{
    return !scaled_axes(form) && !form->rest_axes;
}

/* An index that is clamped, or wrapped at a length, has the form that it has away from the ends. */
static bool find_form(const finder *f, ir_value v, linear *form)
{
    const ir_inst *inst = ir_at(f->fn, v);
    const linear *a = &f->forms[inst->arg[0]];
    const linear *b = &f->forms[inst->arg[1]];
    *form = (linear){0};
    if (inst->op == IR_CONSTANT)
        form->constant = (int64_t)inst->bits;
    else if (inst->op == IR_TID || block_is_parallel(f->fn, v))
        form->scales[inst->op == IR_TID ? inst->bits : TRIP] = 1;
    else if (inst->op == IR_ADD || inst->op == IR_SUB)
        *form = combined(*a, inst->op == IR_ADD ? 1 : -1, b);
    else if (inst->op == IR_NEG)
        *form = combined(*form, -1, a);
    else if (inst->op == IR_MUL && (is_constant(a) || is_constant(b)))
        *form = is_constant(a) ? combined(*form, a->constant, b) : combined(*form, b->constant, a);
    else if ((inst->op == IR_MIN || inst->op == IR_MAX) && is_uniform(a) != is_uniform(b))
        *form = is_uniform(a) ? *b : *a;
    else if (inst->op == IR_REM && !is_uniform(a) && is_uniform(b) && b->rest)
        *form = combined(*a, a->rest == b->rest ? -1 : 0, b);
    else if (inst->op == IR_INDEX || inst->op == IR_DIVISOR || inst->op == IR_FORMAL ||
             (inst->op == IR_CAST && ir_is_integer(ir_type_of(f->fn, inst->arg[0]))))
        *form = *a;
    else
        return false;
    return is_small(form) && ir_type_size(inst->type) >= sizeof(int32_t);
}

static void find_forms(const finder *f)
{
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
    for (ir_value v = 1; v < f->fn->insts.count; v++) {
        if (ir_is_integer(ir_type_of(f->fn, v)) && find_form(f, v, &f->forms[v]))
            continue;
        uint64_t hash = v * golden_ratio;
        f->forms[v] = (linear){.rest = (hash ^ hash >> WORD_BITS / 2) * golden_ratio,
                               .rest_axes = ir_varying_axes(f->collisions, v)};
    }
}

/* ---------------------------------------------------------------------------------- conditions */

/* Keeps the threads for which the form is at most zero. */
static void keep_at_most_zero(reach *threads, linear form)
{
    unsigned axes = scaled_axes(&form);
    threads->is_unknown |= form.rest_axes != 0;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t scale = form.scales[axis];
        if (axes != 1U << axis || form.rest) {
            threads->may_lack_first |= scale < 0;
        } else if (scale > 0) {
            int64_t bound = form.constant > 0 ? -1 : -form.constant / scale;
            threads->highest[axis] =
                bound < threads->highest[axis] ? bound : threads->highest[axis];
        } else {
            int64_t bound = (form.constant - scale - 1) / -scale;
            threads->lowest[axis] = bound > threads->lowest[axis] ? bound : threads->lowest[axis];
        }
    }
}

static void keep_by_comparison(const finder *f, reach *threads, const ir_inst *test, bool holds)
{
    linear excess = combined(f->forms[test->arg[0]], -1, &f->forms[test->arg[1]]);
    linear lack = combined((linear){0}, -1, &excess);
    if (test->op == IR_LT || test->op == IR_LE) {
        linear form = holds ? excess : lack;
        form.constant += holds == (test->op == IR_LT);
        keep_at_most_zero(threads, form);
    } else if (holds == (test->op == IR_EQ)) {
        threads->is_unknown |= excess.rest || __builtin_popcount(scaled_axes(&excess)) > 1;
        keep_at_most_zero(threads, excess);
        keep_at_most_zero(threads, lack);
    } else {
        threads->is_unknown |= excess.rest_axes != 0;
        threads->may_lack_first = true;
    }
}

static bool is_always(const ir_func *fn, ir_value condition, bool value)
{
    return ir_is_constant(fn, condition) && ir_at(fn, condition)->bits == value;
}

/* Keeps the threads in which the condition has that value. Of two ways to have it, the first. */
static void keep_by(const finder *f, reach *threads, ir_value condition, bool holds, int depth)
{
    const ir_inst *inst = ir_at(f->fn, condition);
    if (!ir_varying_axes(f->collisions, condition))
        return;
    switch (depth < DEEPEST_CONDITION ? inst->op : IR_NONE) {
    case IR_LT:
    case IR_LE:
    case IR_EQ:
    case IR_NE:
        keep_by_comparison(f, threads, inst, holds);
        break;
    case IR_NOT:
        keep_by(f, threads, inst->arg[0], !holds, depth + 1);
        break;
    case IR_AND:
    case IR_OR:
        keep_by(f, threads, inst->arg[0], holds, depth + 1);
        if (holds == (inst->op == IR_AND))
            keep_by(f, threads, inst->arg[1], holds, depth + 1);
        break;
    case IR_PHI:
    case IR_SELECT: {
        ir_value test = inst->op == IR_PHI ? ir_at(f->fn, inst->link)->arg[0] : inst->arg[0];
        const ir_value *ways = inst->arg + (inst->op == IR_SELECT);
        bool is_taken = ways[0] == test ? holds : !is_always(f->fn, ways[0], !holds);
        keep_by(f, threads, test, is_taken, depth + 1);
        keep_by(f, threads, ways[!is_taken], holds, depth + 1);
        break;
    }
    default:
        threads->is_unknown = true;
    }
}

static reach reach_of(const finder *f, const ir_inst *access)
{
    const ir_func *fn = f->fn;
    reach threads = {0};
    for (int axis = 0; axis < TRIP; axis++)
        threads.highest[axis] = LARGEST_TERM;
    ir_value loop = block_loop_around(fn, access->region);
    if (loop)
        threads.highest[TRIP] = (int64_t)ir_at(fn, ir_at(fn, loop)->arg[0])->bits - 1;
    for (ir_value region = access->region; region; region = ir_at(fn, region)->region) {
        ir_value opener = ir_opener(fn, region);
        const ir_inst *head = ir_at(fn, opener);
        if (head->op == IR_IF)
            keep_by(f, &threads, head->arg[0], opener == region, 0);
        else
            threads.is_unknown |= head->op == IR_RULE ||
                                  ir_varying_axes(f->collisions, head->arg[0]) ||
                                  ir_varying_axes(f->collisions, head->link);
    }
    return threads;
}

/* Whether they lie on the two sides of a branch that all threads take alike. */
static bool exclude_each_other(const finder *f, ir_value a, ir_value b)
{
    const ir_func *fn = f->fn;
    ir_value later = a > b ? a : b;
    for (ir_value region = ir_at(fn, a < b ? a : b)->region; region;
         region = ir_at(fn, region)->region) {
        const ir_inst *head = ir_at(fn, region);
        if (head->op == IR_IF && later > head->link && later < ir_end_of(fn, region))
            return !ir_varying_axes(f->collisions, head->arg[0]);
    }
    return false;
}

/* ------------------------------------------------------------------------------------ meetings */

/* One index of an access. */
typedef struct {
    const linear *form;
    const reach *threads;
} side;

/* The higher of two places on the axis that give the two indices one value; 0 if none is found. */
static int64_t solve_from(side a, side b, int axis)
{
    int64_t scale = b.form->scales[axis];
    int64_t first = a.threads->lowest[axis];
    for (int64_t t = first; scale && t < first + THREADS_TRIED && t <= a.threads->highest[axis];
         t++) {
        int64_t wanted = a.form->scales[axis] * t + a.form->constant - b.form->constant;
        int64_t other = wanted / scale;
        if (wanted % scale == 0 && other != t && other >= b.threads->lowest[axis] &&
            other <= b.threads->highest[axis])
            return other > t ? other : t;
    }
    return 0;
}

/* The axis along which two threads that are otherwise alike get one index, the nearest such; or -1.
 */
static int find_axis(side a, side b, int64_t *farther)
{
    linear difference = combined(*a.form, -1, b.form);
    unsigned unequal = scaled_axes(&difference);
    int found = -1;
    if (unequal && (a.threads->may_lack_first || b.threads->may_lack_first))
        return found;
    for (int axis = 0; axis < AXES; axis++) {
        if (unequal & ~(1U << axis))
            continue;
        int64_t place = solve_from(a, b, axis);
        place = place ? place : solve_from(b, a, axis);
        if (place && (found < 0 || place < *farther)) {
            found = axis;
            *farther = place;
        }
    }
    return found;
}

/* Threads that pick an element in the same way meet along the axes that they share it on. */
static unsigned axes_at_one_cell(const finder *f, const visit *read, const visit *write)
{
    const reach *threads = &write->threads;
    int32_t root = ir_at(f->fn, read->site)->root;
    if (root == ir_at(f->fn, write->site)->root || ir_at(f->fn, write->site)->op != IR_STORE)
        return 0;
    unsigned axes = ir_axes_of_update(f->collisions, write->site, root);
    bool has_trips =
        !threads->is_unknown && threads->lowest[TRIP] < threads->highest[TRIP] &&
        ir_varying_axes(f->collisions, ir_at(f->fn, write->site)->arg[1]) & IR_TRIP_AXIS;
    return has_trips ? axes : axes & ~(unsigned)IR_TRIP_AXIS;
}

/* Sets the meeting's axes, if there is one, and its least dim. */
static void find_meeting(const finder *f, const visit *read, const visit *write, ir_meeting *out)
{
    const ir_func *fn = f->fn;
    const ir_inst *load = ir_at(fn, read->site);
    const ir_inst *store = ir_at(fn, write->site);
    unsigned moved = 0;   /* the two threads differ on these */
    unsigned held = 0;    /* and must not on these */
    unsigned apart = 0;   /* an index that both have alike tells these */
    unsigned crossed = 0; /* one that they do not has these */
    for (uint32_t i = 0; i < fn->roots.items[store->root].ndim; i++) {
        side a = {&f->forms[ir_at(fn, load->arg[0])->arg[i]], &read->threads};
        side b = {&f->forms[ir_at(fn, store->arg[0])->arg[i]], &write->threads};
        linear difference = combined(*a.form, -1, b.form);
        unsigned axes = scaled_axes(a.form) | scaled_axes(b.form);
        if (difference.rest)
            return;
        held |= difference.rest_axes;
        if (is_constant(&difference) && !difference.constant) {
            held |= axes;
            apart |= axes;
            continue;
        }
        int64_t farther = 0;
        int axis = find_axis(a, b, &farther);
        if (axis < 0 || moved >> axis & 1)
            return;
        moved |= 1U << axis;
        held |= axes & ~(1U << axis);
        crossed |= axes;
        if (axis != TRIP)
            out->least_dim[axis] = (int32_t)farther + 1;
    }

    /* A barrier lies between two parallel loops. */
    bool in_one_loop = block_loop_around(fn, load->region) == block_loop_around(fn, store->region);
    if ((moved & held) || ((moved | held) & IR_TRIP_AXIS && !in_one_loop) ||
        exclude_each_other(f, read->site, write->site))
        return;
    if (!moved) {
        out->axes = axes_at_one_cell(f, read, write);
        return;
    }
    for (int axis = 0; axis < AXES; axis++) {
        if (held >> axis & 1 && (read->threads.lowest[axis] > write->threads.highest[axis] ||
                                 write->threads.lowest[axis] > read->threads.highest[axis]))
            return;
    }
    if (!read->threads.is_unknown && !write->threads.is_unknown)
        out->axes = (moved & IR_TRIP_AXIS) | ((crossed | ~apart) & ((2U << ir_last_axis(fn)) - 1));
}

static bool is_thread_index(const linear *form, uint32_t axis)
{
    return scaled_axes(form) == 1U << axis && form->scales[axis] == 1 && !form->rest;
}

/* Likewise for two arrays that are both indexed by the thread, and may overlap in any way. */
static void find_meeting_of_views(const finder *f, const visit *read, const visit *write,
                                  ir_meeting *out)
{
    const ir_func *fn = f->fn;
    const ir_inst *from = ir_at(fn, ir_at(fn, read->site)->arg[0]);
    const ir_inst *to = ir_at(fn, ir_at(fn, write->site)->arg[0]);
    uint32_t ndim = fn->roots.items[to->root].ndim;
    if (from->root == to->root || read->threads.is_unknown || write->threads.is_unknown)
        return;
    for (uint32_t axis = 0; axis < ndim; axis++) {
        const linear *a = &f->forms[from->arg[axis]];
        const linear *b = &f->forms[to->arg[axis]];
        if (!is_thread_index(a, axis) || !is_thread_index(b, axis) ||
            write->threads.highest[axis] < LARGEST_TERM)
            return;
        out->shift[axis] = (int32_t)(a->constant - b->constant);
    }
    out->is_element_wise = true;
    out->axes = exclude_each_other(f, read->site, write->site) ? 0 : (1U << ndim) - 1;
}

static bool implies(const ir_meeting *a, const ir_meeting *b)
{
    bool needs_less =
        a->read == b->read && a->written == b->written && a->is_element_wise == b->is_element_wise;
    for (int axis = 0; axis < AJ_MAX_DIMS; axis++)
        needs_less &= a->least_dim[axis] <= b->least_dim[axis] && a->shift[axis] == b->shift[axis];
    return needs_less && !(b->axes & ~a->axes);
}

static void add_if_new(arena *memory, const ir_func *fn, ir_meetings *found, ir_meeting meeting)
{
    bool is_new = meeting.axes & ~(unsigned)fn->ordered_axes;
    for (uint32_t i = 0; is_new && i < found->count; i++)
        is_new = !implies(&found->items[i], &meeting);
    if (is_new)
        PUSH(memory, found, meeting);
}

static bool may_be_one_array(const ir_root *a, const ir_root *b)
{
    return a->element_size == b->element_size && a->ndim == b->ndim;
}

static visit visit_of(const finder *f, ir_value site)
{
    const ir_inst *access = ir_at(f->fn, site);
    bool has_offset = ir_at(f->fn, access->arg[0])->arg[IR_BYTE_OFFSET];
    uint64_t word = UINT64_C(1) << access->bits / sizeof(int32_t) % WORD_BITS;
    return (visit){site, has_offset ? UINT64_MAX : word, reach_of(f, access)};
}

ir_meetings ir_find_meetings(arena *memory, arena *scratch, const ir_func *fn)
{
    ir_meetings found = {0};
    if (ir_orders_itself(fn))
        return found;
    finder f = {fn, ir_analyse_collisions(scratch, fn),
                NEW_ARRAY(scratch, linear, fn->insts.count)};
    find_forms(&f);

    /* The loads of one element's scalars count as one. */
    LIST(visit) reads = {0};
    LIST(visit) writes = {0};
    const ir_inst *latest = ir_at(fn, 0);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool is_write = inst->op == IR_STORE || inst->op == IR_ACCUMULATE;
        if ((!is_write && inst->op != IR_LOAD) || ir_at(fn, inst->arg[0])->op != IR_ELEMENT)
            continue;
        visit access = visit_of(&f, v);
        if (is_write)
            PUSH(scratch, &writes, access);
        else if (reads.count && inst->arg[0] == latest->arg[0] && inst->region == latest->region)
            reads.items[reads.count - 1].words |= access.words;
        else
            PUSH(scratch, &reads, access);
        latest = is_write ? latest : inst;
    }

    for (uint32_t w = 0; w < writes.count; w++) {
        const ir_inst *store = ir_at(fn, writes.items[w].site);
        for (uint32_t r = 0; r < reads.count; r++) {
            ir_meeting meeting = {.read = (uint32_t)ir_at(fn, reads.items[r].site)->root,
                                  .written = (uint32_t)store->root,
                                  .loc = store->loc};
            if (!(reads.items[r].words & writes.items[w].words) ||
                !may_be_one_array(&fn->roots.items[meeting.read],
                                  &fn->roots.items[meeting.written]))
                continue;
            ir_meeting of_views = meeting;
            find_meeting(&f, &reads.items[r], &writes.items[w], &meeting);
            find_meeting_of_views(&f, &reads.items[r], &writes.items[w], &of_views);
            add_if_new(memory, fn, &found, meeting);
            add_if_new(memory, fn, &found, of_views);
        }
    }
    return found;
}

/* ---------------------------------------------------------------------------------- at a launch */

/* Whether two threads lie so many bytes apart, on these axes of a row-major array or a part of one.
 */
static bool is_between_threads(int64_t bytes, const int64_t *strides, const int32_t *dim,
                               uint32_t ndim)
{
    if (!ndim || !bytes)
        return !bytes;
    int64_t nearest = strides[0] ? bytes / strides[0] : 0;
    for (int64_t steps = nearest - 1; steps <= nearest + 1; steps++) {
        if (llabs(steps) < dim[0] &&
            is_between_threads(bytes - steps * strides[0], strides + 1, dim + 1, ndim - 1))
            return true;
    }
    return false;
}

bool ir_meeting_takes_place(const ir_meeting *meeting, const int32_t *dim, uint32_t ndim,
                            const ir_array *read, const ir_array *written)
{
    int64_t bytes = (intptr_t)read->data - (intptr_t)written->data;
    if (!bytes == meeting->is_element_wise ||
        memcmp(read->strides, written->strides, sizeof read->strides) != 0)
        return false;
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++) {
        if (dim[axis] < meeting->least_dim[axis])
            return false;
        bytes += meeting->shift[axis] * read->strides[axis];
    }
    return !meeting->is_element_wise ||
           (bytes && is_between_threads(bytes, read->strides, dim, ndim));
}
