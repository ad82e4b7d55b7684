/* Turning scatters into gathers.
 *
 * In a rectangular nest, take an accumulation whose address is a formula of only some variables, as
 * b.grad[k, j] is in the adjoint of a matrix product. It moves to a step that has a thread for each
 * value of those variables, and loops over the others. That step computes the terms again. What
 * they need from before the innermost loop, and is no cheap formula, is saved for it in
 * temporaries.
 *
 * A long sum is cut into chunks, so that there are threads enough and it keeps its digits. */
#include "codegen/loops/planner.h"
#include "codegen/loops/trips.h"

enum {
    /* Beyond this, computing terms again costs more than scattering them. */
    BASE_WORK = 10,
    WORK_PER_SUM = 4,
    INNER_LOOP_WORK = 100,

    LEAST_SHARING_THREADS = 16,
    LEAST_ROW = 4,
    LEAST_TEAM_ROW = 32,
    CPU_CHUNK = 256,
    LEAST_GPU_CHUNK = 64,
    MOST_GPU_CHUNK = 4096,
    GPU_THREADS = 1 << 22, /* before they are tiled */
    MOST_TEMPORARY_BYTES = 1 << 30,

    /* Rows of a power of two would all compete for the same few sets of a cache. */
    CONFLICTING_ROW = 128,
    ROW_PADDING = 16
};

/* The accumulations in one loop whose addresses have the same variables. */
typedef struct {
    ir_value loop;
    variable_set cell;
    LIST(ir_value) sums;
    bool *needed;
    bool *is_saved;
    bool is_conditional;
    bool is_impossible;
    uint32_t work;

    /* By the number of its bit. */
    plan_size extents[NEST_MOST_VARIABLES];
    ir_value loops[NEST_MOST_VARIABLES];
    variable_set scope;

    /* The variables of `cell`, in the order of the step's axes. */
    uint32_t axes[AJ_MAX_DIMS];
    uint32_t axis_count;
} scatter;

typedef struct {
    planner *p;
    const plan_step *step;
    nest n;
    LIST(scatter) scatters;
    bool may_skip_saves; /* a thread may fault first, and a GPU would still run the later steps */
    bool *is_taken;
    int32_t *saved_in; /* a root, or 0 */
    gathered_steps out;
} gatherer;

/* ------------------------------------------------------------------------------------- choosing */

static bool is_in_nest(const gatherer *g, const scatter *s, ir_value v)
{
    const ir_inst *inst = ir_at(g->n.fn, v);
    return inst->op == IR_LOOP && v <= s->loop && inst->link > s->loop;
}

static bool is_position(const gatherer *g, const scatter *s, ir_value v)
{
    for (uint32_t i = AJ_MAX_DIMS; i < NEST_MOST_VARIABLES && s->loops[i]; i++) {
        if (g->n.of[s->loops[i]].position == v)
            return true;
    }
    return false;
}

static void need(gatherer *g, scatter *s, ir_value v);

static void need_region(gatherer *g, scatter *s, ir_value region)
{
    const ir_func *fn = g->n.fn;
    for (; region; region = ir_at(fn, region)->region) {
        ir_value opener = ir_opener(fn, region);
        if (is_in_nest(g, s, opener) || s->needed[opener])
            continue;
        ir_value end = ir_end_of(fn, opener);
        s->needed[opener] = s->needed[ir_at(fn, opener)->link] = s->needed[end] = true;
        s->is_conditional = true;
        s->work += ir_at(fn, opener)->op == IR_LOOP ? INNER_LOOP_WORK : 0;
        need(g, s, ir_at(fn, opener)->arg[0]);
        need(g, s, ir_at(fn, end)->arg[0]);
    }
}

static void need(gatherer *g, scatter *s, ir_value v)
{
    const ir_func *fn = g->n.fn;
    const ir_inst *inst = ir_at(fn, v);
    const nest_value *info = &g->n.of[v];
    if (!v || s->needed[v] || is_position(g, s, v))
        return;
    if (inst->op == IR_LOOP) {
        need_region(g, s, v);
        return;
    }
    s->needed[v] = true;
    bool is_cheap = info->is_formula && (!info->is_costly || g->n.variance[v].invariant);
    if (v < s->loop && !is_cheap && inst->type != IR_ADDRESS) {
        s->is_saved[v] = true;
        s->is_impossible |= g->may_skip_saves;
        s->is_impossible |= inst->op == IR_LOCAL || fn->rank + info->depth > AJ_MAX_DIMS;
        return;
    }

    bool is_join = inst->op == IR_PHI || inst->op == IR_RESULT ||
                   (inst->op == IR_CARRY && inst->region != s->loop);
    bool repeats = inst->op == IR_LOAD ? fn->roots.items[inst->root].constant
                                       : (ir_ops[inst->op].traits & IR_OP_PURE) || is_join;
    s->is_impossible |= !repeats || ir_can_fault(inst);
    s->work += ir_is_float(inst->type) && inst->op != IR_SELECT ? ir_work_of(inst) : 0;
    need_region(g, s, inst->region);
    if (inst->op == IR_PHI || inst->op == IR_RESULT)
        need_region(g, s, inst->link);
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        need(g, s, inst->arg[i]);
}

static bool find_scope(gatherer *g, scatter *s)
{
    const ir_func *fn = g->n.fn;
    s->scope = nest_all_axes(&g->n);
    for (uint32_t axis = 0; axis < fn->rank; axis++)
        s->extents[axis] = g->step->dim[axis];
    for (ir_value loop = s->loop; loop; loop = nest_loop_around(fn, loop)) {
        if (!nest_is_rectangular(&g->n, loop))
            return false;
        uint32_t index = AJ_MAX_DIMS + g->n.of[loop].depth;
        s->scope |= 1U << index;
        s->loops[index] = loop;
        s->extents[index] = size_of(g->p, fn, ir_at(fn, loop)->arg[0]);
        if (!size_reaches(g->p, s->extents[index], 1))
            return false;
    }
    return true;
}

/* In the order in which they index the array, so that neighbouring threads have adjacent cells. */
static void order_axes(const gatherer *g, scatter *s)
{
    const ir_inst *element = ir_at(g->n.fn, ir_at(g->n.fn, s->sums.items[0])->arg[0]);
    variable_set left = s->cell;
    for (int operand = 0; operand < IR_MAX_OPERANDS; operand++) {
        variable_set here = g->n.of[element->arg[operand]].varies & left;
        left &= ~here;
        for (; here; here &= here - 1)
            s->axes[s->axis_count++] = (uint32_t)__builtin_ctz(here);
    }
    for (uint32_t i = 0; i + 1 < s->axis_count; i++) {
        uint32_t index = s->axes[i];
        variable by = s->loops[index] ? nest_variable(&g->n, s->loops[index]) : nest_axis(index);
        if (nest_walks_row(&g->n, ir_at(g->n.fn, s->sums.items[0])->arg[0], by)) {
            s->axes[i] = s->axes[s->axis_count - 1];
            s->axes[s->axis_count - 1] = index;
        }
    }
}

static plan_size product_over(planner *p, const scatter *s, variable_set variables)
{
    plan_size product = size_constant(p, 1);
    for (; variables; variables &= variables - 1)
        product = size_multiply(p, product, s->extents[__builtin_ctz(variables)]);
    return product;
}

static variable_set scope_of_saved(const gatherer *g, ir_value v)
{
    return nest_all_axes(&g->n) | ((1U << g->n.of[v].depth) - 1) << AJ_MAX_DIMS;
}

/* On a CPU, a team adds whole vectors to one row of sums. Where the thread walks its own row in
 * another loop too, that spares a pass over memory. */
static bool suits_a_team(gatherer *g, const scatter *s)
{
    const ir_func *fn = g->n.fn;
    variable position = nest_variable(&g->n, s->loop);
    if (is_for_gpu(g->p) || fn->rank != 1 || s->cell != position.bit)
        return false;
    uint32_t walkers = 0;
    for (ir_value loop = 1; loop < fn->insts.count; loop++) {
        if (ir_at(fn, loop)->op != IR_LOOP)
            continue;
        if (ir_is_in_loop(fn, ir_at(fn, loop)) || !find_reductions(g->p->memory, &g->n, loop))
            return false;
        walkers += walks_own_row(&g->n, loop);
    }
    return walkers > 1 && size_reaches(g->p, s->extents[AJ_MAX_DIMS], LEAST_TEAM_ROW);
}

static bool is_worth_taking(gatherer *g, scatter *s)
{
    planner *p = g->p;
    const ir_func *fn = g->n.fn;
    if (!find_scope(g, s) || suits_a_team(g, s))
        return false;
    s->needed = NEW_ARRAY(p->memory, bool, fn->insts.count);
    s->is_saved = NEW_ARRAY(p->memory, bool, fn->insts.count);
    for (uint32_t i = 0; i < s->sums.count; i++) {
        need_region(g, s, ir_at(fn, s->sums.items[i])->region);
        need(g, s, ir_at(fn, s->sums.items[i])->arg[1]);
    }
    bool must = ignores_cost(p) || p->target->order_free;
    if (s->is_impossible || (!must && s->work > BASE_WORK + WORK_PER_SUM * s->sums.count))
        return false;

    plan_size bytes = size_constant(p, 0);
    for (ir_value v = 1; v < s->loop; v++) {
        if (s->is_saved[v])
            bytes = size_add(p, bytes,
                             size_scale(p, product_over(p, s, scope_of_saved(g, v)),
                                        (double)ir_type_size(ir_type_of(fn, v))));
    }
    order_axes(g, s);
    return !size_reaches(p, bytes, MOST_TEMPORARY_BYTES) &&
           (must || (size_reaches(p, s->extents[s->axes[s->axis_count - 1]], LEAST_ROW) &&
                     size_reaches(p, threads_of(p, g->step), LEAST_SHARING_THREADS)));
}

static void find_scatters(gatherer *g)
{
    const ir_func *fn = g->n.fn;
    variable_set axes = nest_all_axes(&g->n);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op != IR_ACCUMULATE || ir_shared_usage(fn, inst->root) != IR_ACCUMULATES)
            continue;
        const nest_value *address = &g->n.of[inst->arg[0]];
        scatter wanted = {.loop = nest_loop_around(fn, v), .cell = address->varies};
        if (!address->is_formula || !(wanted.cell & ~axes) || !(axes & ~wanted.cell) ||
            __builtin_popcount(wanted.cell) > AJ_MAX_DIMS)
            continue;
        uint32_t i = 0;
        while (i < g->scatters.count && (g->scatters.items[i].loop != wanted.loop ||
                                         g->scatters.items[i].cell != wanted.cell))
            i++;
        if (i == g->scatters.count)
            PUSH(g->p->memory, &g->scatters, wanted);
        PUSH(g->p->memory, &g->scatters.items[i].sums, v);
    }
}

/* --------------------------------------------------------------------------------- saved values */

/* The loops around it come first, so that the threads that save it write side by side. */
static ir_value saved_cell(const gatherer *g, rewriter *r, ir_value v, const ir_value *thread)
{
    ir_value indices[AJ_MAX_DIMS] = {0};
    const ir_func *fn = g->n.fn;
    for (ir_value loop = nest_loop_around(fn, v); loop; loop = nest_loop_around(fn, loop))
        indices[g->n.of[loop].depth] = nest_copy_formula(r, g->n.of[loop].position);
    for (uint32_t axis = 0; axis < fn->rank; axis++)
        indices[g->n.of[v].depth + axis] = thread[axis];
    return ir_element(r->to, g->saved_in[v], indices, 0);
}

static void make_room_for(gatherer *g, const scatter *s, ir_value v)
{
    planner *p = g->p;
    plan_size shape[AJ_MAX_DIMS] = {0};
    uint32_t ndim = 0;
    for (; ndim < g->n.of[v].depth; ndim++)
        shape[ndim] = s->extents[AJ_MAX_DIMS + ndim];
    for (uint32_t axis = 0; axis < g->n.fn->rank; axis++)
        shape[ndim++] = s->extents[axis];
    if (!is_for_gpu(p) && ndim > 1 && size_is_multiple(p, shape[ndim - 1], CONFLICTING_ROW))
        shape[ndim - 1] = size_add(p, shape[ndim - 1], size_constant(p, ROW_PADDING));
    g->saved_in[v] =
        temporary_new(p, p->lists, (uint32_t)ir_type_size(ir_type_of(g->n.fn, v)), ndim, shape);
}

/* What is left of the step, with the stores of the saved values. */
static void add_remainder(gatherer *g)
{
    const ir_func *fn = g->n.fn;
    rewriter r = step_begin(g->p, fn, fn->rank);
    ir_value thread[AJ_MAX_DIMS] = {0};
    for (uint32_t axis = 0; axis < fn->rank; axis++)
        thread[axis] = ir_tid(r.to, axis);
    ir_value unsaved = 1;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        ir_op op = ir_at(fn, v)->op;
        for (; unsaved < v && op != IR_PHI && op != IR_RESULT && op != IR_CARRY; unsaved++) {
            if (g->saved_in[unsaved])
                ir_write(r.to, IR_STORE, saved_cell(g, &r, unsaved, thread), 0, r.map[unsaved]);
        }
        if (!g->is_taken[v])
            rewrite_copy(&r, v);
    }
    plan_step left = *g->step;
    left.fn = step_finish(g->p, g->p->memory, r.to);
    if (left.fn->insts.count > 1)
        PUSH(g->p->memory, &g->out, ((gathered_step){.step = left}));
}

/* ---------------------------------------------------------------------------------- the gathers */

/* How many of the first summed axis's terms a thread takes; 0 for all. */
static plan_size choose_chunk(planner *p, const scatter *s, plan_size terms)
{
    if (s->axis_count == AJ_MAX_DIMS)
        return 0;
    plan_size chunk = size_constant(p, ignores_cost(p) ? LEAST_ROW : CPU_CHUNK);
    if (is_for_gpu(p) && !ignores_cost(p)) {
        plan_size wanted =
            size_divide_up(p, size_constant(p, GPU_THREADS), product_over(p, s, s->cell));
        chunk = size_clamp(p, size_divide_up(p, terms, wanted), LEAST_GPU_CHUNK, MOST_GPU_CHUNK);
    }
    return size_is_below(p, is_for_gpu(p) ? chunk : size_scale(p, chunk, 2), terms) ? chunk : 0;
}

static void map_variables(const gatherer *g, const scatter *s, rewriter *r, const ir_value *values)
{
    for (ir_value v = 1; v < r->from->insts.count; v++) {
        if (ir_at(r->from, v)->op == IR_TID)
            r->map[v] = values[ir_at(r->from, v)->bits];
    }
    for (uint32_t i = AJ_MAX_DIMS; i < NEST_MOST_VARIABLES && s->loops[i]; i++)
        r->map[g->n.of[s->loops[i]].position] = values[i];
}

/* The launch's axes go innermost, since saved values lie side by side along them. */
static void open_loops(planner *p, const scatter *s, ir_func *fn, plan_size chunk, ir_value *values)
{
    variable_set summed = s->scope & ~s->cell;
    for (uint32_t i = 0; i < NEST_MOST_VARIABLES; i++) {
        uint32_t index = (i + AJ_MAX_DIMS) % NEST_MOST_VARIABLES;
        if (!(summed >> index & 1))
            continue;
        ir_value trips = size_in(p, fn, s->extents[index]);
        ir_value first = ir_int(fn, IR_I32, 0);
        if (chunk && index == (uint32_t)__builtin_ctz(summed)) {
            first = ir_binary(fn, IR_MUL, ir_tid(fn, 0), size_in(p, fn, chunk));
            trips =
                ir_binary(fn, IR_MIN, ir_binary(fn, IR_SUB, trips, first), size_in(p, fn, chunk));
        }
        values[index] = ir_binary(fn, IR_ADD, first, ir_loop(fn, trips));
    }
}

static void add_terms(const gatherer *g, const scatter *s, rewriter *r, const ir_value *thread,
                      const ir_value *totals)
{
    ir_func *fn = r->to;
    uint32_t next = 0;
    for (ir_value v = 1; v < r->from->insts.count; v++) {
        const ir_inst *inst = ir_at(r->from, v);
        if (next < s->sums.count && v == s->sums.items[next]) {
            ir_value total = totals[next++];
            ir_set(fn, total, ir_binary(fn, IR_ADD, ir_get(fn, total), r->map[inst->arg[1]]));
        } else if (s->is_saved[v]) {
            r->map[v] = ir_load(fn, inst->type, saved_cell(g, r, v, thread), 0);
        } else if (s->needed[v] && inst->op != IR_TID) {
            rewrite_copy(r, v);
        }
    }
}

/* Where no term was added, the address may not be valid. */
static void add_to_cells(const gatherer *g, const scatter *s, ir_func *fn, const ir_value *values,
                         const ir_value *totals)
{
    for (uint32_t i = 0; i < s->sums.count; i++) {
        const ir_inst *sum = ir_at(g->n.fn, s->sums.items[i]);
        rewriter r = {g->n.fn, fn, NEW_ARRAY(g->p->memory, ir_value, g->n.fn->insts.count)};
        map_variables(g, s, &r, values);
        ir_value total = ir_get(fn, totals[i]);
        if (s->is_conditional)
            ir_if(fn, ir_binary(fn, IR_NE, total, ir_real(fn, sum->type, 0)));
        ir_write(fn, IR_ACCUMULATE, nest_copy_formula(&r, sum->arg[0]), (uint32_t)sum->bits, total);
        if (s->is_conditional)
            ir_end(fn);
    }
}

/* A step with a thread for each cell, and before that an axis of `chunks` if that is not 0. */
typedef struct {
    plan_step step;
    rewriter r;
    ir_value values[NEST_MOST_VARIABLES];
    ir_value *totals;
    bool is_chunked;
} cell_step;

static cell_step begin_cell_step(const gatherer *g, const scatter *s, plan_size chunks)
{
    uint32_t first = chunks != 0;
    cell_step made = {.step.dim[0] = chunks, .r = step_begin(g->p, g->n.fn, first + s->axis_count)};
    for (uint32_t i = 0; i < s->axis_count; i++) {
        made.step.dim[first + i] = s->extents[s->axes[i]];
        made.values[s->axes[i]] = ir_tid(made.r.to, first + i);
    }
    made.is_chunked = first;
    made.totals = NEW_ARRAY(g->p->memory, ir_value, s->sums.count);
    for (uint32_t i = 0; i < s->sums.count; i++)
        made.totals[i] = ir_local(made.r.to, ir_type_of(g->n.fn, s->sums.items[i]), 1);
    return made;
}

static void end_cell_step(gatherer *g, cell_step *made)
{
    made->step.fn = step_finish(g->p, g->p->memory, made->r.to);
    PUSH(g->p->memory, &g->out, ((gathered_step){made->step, true, made->is_chunked}));
}

static ir_value chunk_cell(const scatter *s, const cell_step *in, int32_t root, ir_value chunk)
{
    ir_value indices[AJ_MAX_DIMS] = {chunk};
    for (uint32_t i = 0; i < s->axis_count; i++)
        indices[1 + i] = in->values[s->axes[i]];
    return ir_element(in->r.to, root, indices, 0);
}

/* Each chunk stores its totals, and one more step adds those up in order. */
static void add_chunks_in_order(gatherer *g, const scatter *s, cell_step *chunks)
{
    cell_step last = begin_cell_step(g, s, 0);
    ir_func *from = chunks->r.to;
    ir_func *fn = last.r.to;
    ir_value chunk = ir_loop(fn, size_in(g->p, fn, chunks->step.dim[0]));
    for (uint32_t i = 0; i < s->sums.count; i++) {
        ir_type type = ir_type_of(g->n.fn, s->sums.items[i]);
        int32_t root =
            temporary_new(g->p, from, (uint32_t)ir_type_size(type), from->rank, chunks->step.dim);
        ir_add_root(fn, from->roots.items[root]);
        ir_write(from, IR_STORE, chunk_cell(s, chunks, root, ir_tid(from, 0)), 0,
                 ir_get(from, chunks->totals[i]));
        ir_value part = ir_load(fn, type, chunk_cell(s, &last, root, chunk), 0);
        ir_set(fn, last.totals[i], ir_binary(fn, IR_ADD, ir_get(fn, last.totals[i]), part));
    }
    ir_end(fn);
    add_to_cells(g, s, fn, last.values, last.totals);
    end_cell_step(g, chunks);
    end_cell_step(g, &last);
}

static void add_gather(gatherer *g, const scatter *s)
{
    planner *p = g->p;
    plan_size terms = s->extents[__builtin_ctz(s->scope & ~s->cell)];
    plan_size chunk = choose_chunk(p, s, terms);
    plan_size chunks = chunk ? size_divide_up(p, terms, chunk) : 0;
    cell_step made = begin_cell_step(g, s, chunks);
    ir_func *fn = made.r.to;
    open_loops(p, s, fn, chunk, made.values);
    map_variables(g, s, &made.r, made.values);
    add_terms(g, s, &made.r, made.values, made.totals);
    while (fn->region)
        ir_end(fn);

    if (chunk && p->target->order_free &&
        !size_reaches(p, size_multiply(p, chunks, product_over(p, s, s->cell)),
                      (double)MOST_TEMPORARY_BYTES / sizeof(double))) {
        add_chunks_in_order(g, s, &made);
        return;
    }
    add_to_cells(g, s, fn, made.values, made.totals);
    end_cell_step(g, &made);
}

gathered_steps gather_sums(planner *p, plan_step step)
{
    uint32_t count = step.fn->insts.count;
    gatherer g = {.p = p, .step = &step, .n = nest_analyse(p->memory, step.fn)};
    g.is_taken = NEW_ARRAY(p->memory, bool, count);
    g.saved_in = NEW_ARRAY(p->memory, int32_t, count);
    for (ir_value v = 1; v < count && is_for_gpu(p); v++)
        g.may_skip_saves |= ir_can_fault(ir_at(step.fn, v));
    find_scatters(&g);

    uint32_t taken = 0;
    for (uint32_t i = 0; i < g.scatters.count; i++) {
        scatter *s = &g.scatters.items[i];
        if (!is_worth_taking(&g, s))
            continue;
        for (uint32_t sum = 0; sum < s->sums.count; sum++)
            g.is_taken[s->sums.items[sum]] = true;
        for (ir_value v = 1; v < s->loop; v++) {
            if (s->is_saved[v] && !g.saved_in[v])
                make_room_for(&g, s, v);
        }
        g.scatters.items[taken++] = *s;
    }
    if (!taken) {
        PUSH(p->memory, &g.out, ((gathered_step){.step = step}));
        return g.out;
    }
    add_remainder(&g);
    for (uint32_t i = 0; i < taken; i++)
        add_gather(&g, &g.scatters.items[i]);
    return g.out;
}
