/* Staging the threads' own blocks of an array side by side.
 * Invariant: each thread computes what it did, bit for bit.
 *
 * Where thread n works at length on a[n, :, :] alone, as in a small factorisation, each access is a
 * gather. It runs instead on a copy that is indexed [:, :, n], which steps before and after it fill
 * and empty. */
#include "codegen/front/type.h"
#include "codegen/loops/planner.h"

enum {
    LEAST_ACCESSES_PER_CELL = 4,
    LEAST_CPU_THREADS = 16,
    LEAST_GPU_THREADS = 1 << 15, /* with fewer, teams keep more of it busy */
    MOST_BYTES = 1 << 30,
    MOST_LEAVES = 16,
    GPU_LANES = 32,
    SHORTEST_RUN_BYTES = 16,
    LONGEST_RUN_BYTES = 64,

    /* Rows are an odd multiple of this many elements, to spread them over a cache's sets. */
    ROW_UNIT = 16
};

typedef struct {
    planner *p;
    plan_step *step;
    nest n;
} interleaver;

static plan_size extent_of(planner *p, int32_t root, uint32_t axis)
{
    return ir_cast(p->plan->sizes, IR_F64, ir_shape(p->plan->sizes, root, axis));
}

static plan_size cells_of_block(planner *p, const ir_func *fn, int32_t root)
{
    plan_size cells = size_constant(p, 1);
    for (uint32_t axis = 1; axis < fn->roots.items[root].ndim; axis++)
        cells = size_multiply(p, cells, extent_of(p, root, axis));
    return cells;
}

static bool can_stage(const interleaver *s, int32_t root)
{
    const ir_func *fn = s->n.fn;
    const ir_root *info = &fn->roots.items[root];
    if (!info->usage || info->usage & IR_ACCUMULATES || info->ndim < 2 ||
        info->ndim == AJ_MAX_DIMS || info->facts.self_overlaps || !info->element ||
        info->element->leaf_count > MOST_LEAVES)
        return false;
    for (uint32_t other = 0; other < fn->roots.count; other++) {
        const ir_root *each = &fn->roots.items[other];
        if (each != info && each->usage && each->facts.alias == info->facts.alias)
            return false;
    }
    return true;
}

/* Those of one thread; 0 unless all are to its own block. */
static plan_size count_accesses(const interleaver *s, int32_t root)
{
    planner *p = s->p;
    const ir_func *fn = s->n.fn;
    plan_size accesses = size_constant(p, 0);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op != IR_ELEMENT || inst->root != root)
            continue;
        if (ir_at(fn, inst->arg[0])->op != IR_TID)
            return 0;
        plan_size times = size_constant(p, 1);
        for (ir_value loop = nest_loop_around(fn, v); loop; loop = nest_loop_around(fn, loop))
            times = size_multiply(p, times, trips_of(p, s->step, &s->n, loop));
        accesses = size_add(p, accesses, times);
    }
    return accesses;
}

static bool pays_to_stage(const interleaver *s, int32_t root)
{
    planner *p = s->p;
    plan_size accesses = can_stage(s, root) ? count_accesses(s, root) : 0;
    if (!accesses)
        return false;
    plan_size threads = s->step->dim[0];
    plan_size cells = cells_of_block(p, s->n.fn, root);
    plan_size bytes =
        size_scale(p, size_multiply(p, cells, size_add(p, threads, size_constant(p, 2 * ROW_UNIT))),
                   s->n.fn->roots.items[root].element_size);
    return size_reaches(p, cells, 1) && !size_reaches(p, bytes, MOST_BYTES) &&
           !size_is_below(p, extent_of(p, root, 0), threads) &&
           (ignores_cost(p) ||
            !size_is_below(p, accesses, size_scale(p, cells, LEAST_ACCESSES_PER_CELL)));
}

/* The same element of the copy. */
static ir_value rotate(ir_func *fn, ir_inst element, int32_t copy)
{
    ir_value indices[AJ_MAX_DIMS] = {0};
    uint32_t ndim = fn->roots.items[copy].ndim;
    for (uint32_t axis = 0; axis < ndim; axis++)
        indices[axis] = element.arg[(axis + 1) % ndim];
    return ir_element(fn, copy, indices, element.arg[IR_BYTE_OFFSET]);
}

/* How many cells of a row each thread of a copy moves. The CPU takes neighbouring ones in one
 * access, and transposes them in registers. */
static uint32_t cells_in_run(planner *p, const ir_root *info, int32_t root)
{
    if (is_for_gpu(p) || !info->facts.contiguous || info->element->leaf_count != 1)
        return 1;
    for (uint32_t bytes = LONGEST_RUN_BYTES; bytes >= SHORTEST_RUN_BYTES; bytes /= 2) {
        uint32_t cells = bytes / info->element_size;
        if (cells <= MOST_LEAVES && size_is_multiple(p, extent_of(p, root, info->ndim - 1), cells))
            return cells;
    }
    return 1;
}

static void copy_element(ir_func *fn, const type *element, ir_value to, ir_value from)
{
    for (uint32_t i = 0; i < element->leaf_count; i++) {
        type_leaf leaf = element->leaves[i];
        ir_type bits = leaf.scalar == IR_BOOL ? IR_U8 : leaf.scalar;
        ir_write(fn, IR_STORE, to, leaf.offset, ir_load(fn, bits, from, leaf.offset));
    }
}

/* A few blocks at a time, so that the lines that they are in stay cached. */
static plan_step copy_step(const interleaver *s, int32_t root, int32_t copy, bool fills)
{
    planner *p = s->p;
    const ir_root *info = &s->n.fn->roots.items[root];
    uint32_t lanes =
        is_for_gpu(p) ? GPU_LANES : p->target->register_bytes / (uint32_t)sizeof(float);
    ir_func *fn = step_begin(p, s->n.fn, info->ndim + 1).to;
    fn->team = (uint8_t)lanes;
    plan_step step = {fn, {size_divide_up(p, s->step->dim[0], size_constant(p, lanes))}};
    ir_value first = ir_binary(fn, IR_MUL, ir_tid(fn, 0), ir_int(fn, IR_I32, lanes));
    ir_value indices[AJ_MAX_DIMS] = {ir_binary(fn, IR_ADD, first, ir_tid(fn, info->ndim))};
    for (uint32_t axis = 1; axis < info->ndim; axis++) {
        step.dim[axis] = extent_of(p, root, axis);
        indices[axis] = ir_tid(fn, axis);
    }
    step.dim[info->ndim] = size_constant(p, lanes);
    uint32_t last = info->ndim - 1;
    uint32_t run = cells_in_run(p, info, root);
    step.dim[last] = size_scale(p, step.dim[last], 1.0 / run);
    ir_value start = ir_binary(fn, IR_MUL, indices[last], ir_int(fn, IR_I32, run));

    ir_if(fn, ir_binary(fn, IR_LT, indices[0], size_in(p, fn, s->step->dim[0])));
    for (uint32_t cell = 0; cell < run; cell++) {
        indices[last] = ir_binary(fn, IR_ADD, start, ir_int(fn, IR_I32, cell));
        ir_value original = ir_element(fn, root, indices, 0);
        ir_value staged = rotate(fn, *ir_at(fn, original), copy);
        copy_element(fn, info->element, fills ? staged : original, fills ? original : staged);
    }
    ir_end(fn);
    return step;
}

static int32_t make_copy(const interleaver *s, int32_t root)
{
    planner *p = s->p;
    const ir_root *info = &s->n.fn->roots.items[root];
    plan_size shape[AJ_MAX_DIMS] = {0};
    for (uint32_t axis = 1; axis < info->ndim; axis++)
        shape[axis - 1] = extent_of(p, root, axis);
    plan_size pairs = size_divide_up(p, s->step->dim[0], size_constant(p, 2 * ROW_UNIT));
    shape[info->ndim - 1] = size_add(p, size_scale(p, pairs, 2 * ROW_UNIT),
                                     size_constant(p, is_for_gpu(p) ? 0 : ROW_UNIT));
    return temporary_new(p, p->lists, info->element_size, info->ndim, shape);
}

bool interleave_blocks(planner *p, plan_step *step, step_list *before, step_list *after)
{
    const ir_func *fn = step->fn;
    if (fn->rank != 1 || !ir_has_loop(fn) ||
        !size_reaches(p, step->dim[0],
                      is_for_gpu(p) && !ignores_cost(p) ? LEAST_GPU_THREADS : LEAST_CPU_THREADS))
        return false;
    interleaver s = {p, step, nest_analyse(p->memory, fn)};
    uint32_t own_roots = p->plan->sizes->roots.count;
    bool *is_staged = NEW_ARRAY(p->memory, bool, fn->roots.count);
    bool writes = false;
    for (uint32_t root = 0; root < own_roots; root++) {
        is_staged[root] = pays_to_stage(&s, (int32_t)root);
        writes |= is_staged[root] && fn->roots.items[root].usage & IR_STORES;
    }

    /* What is only read can have a table, or a team. */
    if (!writes)
        return false;
    int32_t *copies = NEW_ARRAY(p->memory, int32_t, fn->roots.count);
    for (int32_t root = 0; root < (int32_t)own_roots; root++) {
        if (!is_staged[root])
            continue;
        copies[root] = make_copy(&s, root);
        plan_step fill = copy_step(&s, root, copies[root], true);
        PUSH(p->memory, before, fill);
        if (fn->roots.items[root].usage & IR_STORES) {
            plan_step empty = copy_step(&s, root, copies[root], false);
            PUSH(p->memory, after, empty);
        }
    }

    rewriter r = step_begin(p, fn, 1);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_ELEMENT && is_staged[inst->root])
            r.map[v] = rotate(r.to, rewrite_operands(&r, v), copies[inst->root]);
        else
            rewrite_copy(&r, v);
    }
    step->fn = r.to;
    return true;
}
