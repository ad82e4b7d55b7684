/* Turning a stencil's scatter into a gather.
 *
 * Where each thread adds to the cells at constant distances from its own, as the adjoint of a
 * stencil does, a step with a thread for each cell computes the neighbours' terms again. Their
 * order is then fixed. That step comes first, as the rest may overwrite what the terms are made of.
 */
#include <stdlib.h>
#include <string.h>

#include "codegen/ir/liveness.h"
#include "codegen/loops/planner.h"

enum {
    MOST_GATHER_INSTRUCTIONS = 1500,
    MOST_CELLS_PER_THREAD = 2,
    DEEPEST_OFFSET = 4
};

/* From a thread to a cell, along each axis of the array. */
typedef struct {
    int32_t along[AJ_MAX_DIMS];
} offset;

typedef struct {
    const ir_func *fn;
    int32_t root;
    uint32_t thread_axis[AJ_MAX_DIMS]; /* for each axis of the array */
    LIST(offset) offsets;
    uint32_t *offset_of; /* by accumulation */
    LIST(ir_value) sums;
} stencil;

/* If the index is a thread's index plus a constant: that IR_TID, else NULL. */
static const ir_inst *split_index(const ir_func *fn, ir_value index, int32_t *distance)
{
    const ir_inst *inst = ir_at(fn, index);
    int64_t sum = 0;
    for (int depth = 0; depth < DEEPEST_OFFSET && inst->type == IR_I32; depth++) {
        if (inst->op == IR_TID && llabs(sum) <= INT16_MAX) {
            *distance = (int32_t)sum;
            return inst;
        }
        if (inst->op != IR_ADD || !ir_is_constant(fn, inst->arg[1]))
            break;
        sum += (int32_t)ir_at(fn, inst->arg[1])->bits;
        inst = ir_at(fn, inst->arg[0]);
    }
    return NULL;
}

static bool add_sum(arena *memory, stencil *s, ir_value v)
{
    const ir_func *fn = s->fn;
    const ir_inst *sum = ir_at(fn, v);
    const ir_inst *element = ir_at(fn, sum->arg[0]);
    if (sum->root != s->root || ir_is_half(sum->type) || element->op != IR_ELEMENT ||
        element->arg[IR_BYTE_OFFSET])
        return false;

    offset found = {0};
    unsigned axes = 0;
    for (uint32_t axis = 0; axis < fn->rank; axis++) {
        const ir_inst *tid = split_index(fn, element->arg[axis], &found.along[axis]);
        if (!tid || (s->sums.count && s->thread_axis[axis] != tid->bits))
            return false;
        s->thread_axis[axis] = (uint32_t)tid->bits;
        axes |= 1U << tid->bits;
    }
    uint32_t known = 0;
    while (known < s->offsets.count && memcmp(&s->offsets.items[known], &found, sizeof found) != 0)
        known++;
    if (known == s->offsets.count)
        PUSH(memory, &s->offsets, found);
    s->offset_of[v] = known;
    PUSH(memory, &s->sums, v);
    return axes == (1U << fn->rank) - 1;
}

static bool find_stencil(arena *memory, const ir_func *fn, int32_t root, stencil *out)
{
    const ir_root *array = &fn->roots.items[root];
    if (!array->usage || ir_shared_usage(fn, root) != IR_ACCUMULATES || array->ndim != fn->rank ||
        array->facts.self_overlaps)
        return false;
    *out = (stencil){fn, root, .offset_of = NEW_ARRAY(memory, uint32_t, fn->insts.count)};
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool adds_here = inst->op == IR_ACCUMULATE &&
                         fn->roots.items[inst->root].facts.alias == array->facts.alias;
        if (ir_can_fault(inst) || (adds_here && !add_sum(memory, out, v)))
            return false;
    }
    return out->offsets.count > 1;
}

static liveness find_terms(arena *memory, const stencil *s, uint32_t which)
{
    liveness terms = liveness_begin(memory, s->fn);
    for (uint32_t i = 0; i < s->sums.count; i++) {
        if (s->offset_of[s->sums.items[i]] == which)
            liveness_keep(&terms, s->sums.items[i]);
    }
    return terms;
}

static bool is_worth_gathering(planner *p, const plan_step *step, const stencil *s,
                               const plan_step *cells)
{
    uint32_t instructions = 0;
    for (uint32_t which = 0; which < s->offsets.count; which++) {
        liveness terms = find_terms(p->memory, s, which);
        instructions += terms.found_count;
        if (liveness_reads_own_writes(p->memory, &terms))
            return false;
    }
    plan_size most_cells = size_scale(p, threads_of(p, step), MOST_CELLS_PER_THREAD);
    return instructions <= MOST_GATHER_INSTRUCTIONS && size_reaches(p, threads_of(p, cells), 1) &&
           (ignores_cost(p) || size_is_below(p, threads_of(p, cells), most_cells));
}

/* `totals` has a variable for each scalar of an element, by its first byte. */
static void add_neighbour(planner *p, const plan_step *step, const stencil *s, uint32_t which,
                          ir_func *fn, const ir_value *totals)
{
    ir_value thread[AJ_MAX_DIMS] = {0};
    ir_value exists = ir_int(fn, IR_BOOL, true);
    for (uint32_t axis = 0; axis < fn->rank; axis++) {
        ir_value back = ir_int(fn, IR_I32, -s->offsets.items[which].along[axis]);
        ir_value index = ir_binary(fn, IR_ADD, ir_tid(fn, axis), back);
        ir_value extent = size_in(p, fn, step->dim[s->thread_axis[axis]]);
        exists = ir_binary(fn, IR_AND, exists, ir_binary(fn, IR_LE, ir_int(fn, IR_I32, 0), index));
        exists = ir_binary(fn, IR_AND, exists, ir_binary(fn, IR_LT, index, extent));
        thread[s->thread_axis[axis]] = index;
    }

    liveness terms = find_terms(p->memory, s, which);
    rewriter r = {s->fn, fn, NEW_ARRAY(p->memory, ir_value, s->fn->insts.count)};
    ir_if(fn, exists);
    for (ir_value v = 1; v < s->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(s->fn, v);
        if (!terms.kept[v])
            continue;
        if (inst->op == IR_TID) {
            r.map[v] = thread[inst->bits];
        } else if (inst->op == IR_ACCUMULATE) {
            ir_value total = totals[inst->bits];
            ir_set(fn, total, ir_binary(fn, IR_ADD, ir_get(fn, total), r.map[inst->arg[1]]));
        } else {
            rewrite_copy(&r, v);
        }
    }
    ir_end(fn);
}

static void build_gather(planner *p, const plan_step *step, const stencil *s, plan_step *cells)
{
    ir_func *fn = step_begin(p, s->fn, s->fn->rank).to;
    uint32_t element_size = fn->roots.items[s->root].element_size;
    ir_value *totals = NEW_ARRAY(p->memory, ir_value, element_size);
    for (uint32_t i = 0; i < s->sums.count; i++) {
        const ir_inst *sum = ir_at(s->fn, s->sums.items[i]);
        if (!totals[sum->bits])
            totals[sum->bits] = ir_local(fn, sum->type, 1);
    }
    for (uint32_t which = 0; which < s->offsets.count; which++)
        add_neighbour(p, step, s, which, fn, totals);

    ir_value indices[AJ_MAX_DIMS] = {0};
    for (uint32_t axis = 0; axis < fn->rank; axis++)
        indices[axis] = ir_tid(fn, axis);
    ir_value cell = ir_element(fn, s->root, indices, 0);
    for (uint32_t byte = 0; byte < element_size; byte++) {
        if (totals[byte])
            ir_write(fn, IR_ACCUMULATE, cell, byte, ir_get(fn, totals[byte]));
    }
    cells->fn = step_finish(p, p->memory, fn);
}

static const ir_func *without_sums(planner *p, const stencil *s)
{
    rewriter r = step_begin(p, s->fn, s->fn->rank);
    for (ir_value v = 1; v < s->fn->insts.count; v++) {
        if (ir_at(s->fn, v)->op != IR_ACCUMULATE || ir_at(s->fn, v)->root != s->root)
            rewrite_copy(&r, v);
    }
    return step_finish(p, p->memory, r.to);
}

bool gather_stencils(planner *p, plan_step *step, step_list *before)
{
    uint32_t earlier_steps = before->count;
    for (int32_t root = 0; (uint32_t)root < p->plan->sizes->roots.count; root++) {
        stencil s;
        if (!find_stencil(p->memory, step->fn, root, &s))
            continue;
        plan_step cells = {.fn = step->fn};
        for (uint32_t axis = 0; axis < step->fn->rank; axis++)
            cells.dim[axis] = ir_cast(p->plan->sizes, IR_F64, ir_shape(p->plan->sizes, root, axis));
        if (!is_worth_gathering(p, step, &s, &cells))
            continue;
        build_gather(p, step, &s, &cells);
        PUSH(p->memory, before, cells);
        step->fn = without_sums(p, &s);
    }
    return before->count > earlier_steps;
}
