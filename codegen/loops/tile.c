/* Running a tile of threads as one, so that what they load alike is loaded once: unroll and jam.
 * Needs:     a function that cannot fault, and has no local arrays.
 * Invariant: each thread computes what it did, bit for bit.
 *
 * The builder merges the copies' equal loads. A region that the copies may disagree on is repeated
 * for each. A copy past the end of the launch repeats the last thread, without its writes. */
#include "codegen/loops/tiler.h"

enum {
    MOST_TRIP_WORK = 16, /* beyond this, a trip does not wait for its loads */
    MOST_INSTRUCTIONS = 4000,
    LEAST_ROWS = 4,
    MOST_LANES = 32,
    MOST_COPIES = 8, /* on each side */

    /* Vector registers that hold carries, of 16 and of 32. */
    CARRY_REGISTERS = 12,
    WIDE_CARRY_REGISTERS = 16,
    WIDE_REGISTER_BYTES = 64,

    GPU_LANES = 16,
    GPU_CARRY_WORDS = 64,
    GPU_LEAST_THREADS = 1 << 16,
    GPU_WIDE_TILE_EXTENT = 512
};

/* What the innermost loops offer along one axis. */
typedef struct {
    uint32_t shared_loads; /* 2 for each; or 1 for a narrow sum, whose latency the copies hide */
    uint32_t carry_bytes;  /* the most in any of those loops */
    bool has_doubles;
} sharing;

typedef struct {
    tiler *t;
    ir_func *fn;
    uint32_t count;
    rewriter *copies;
    ir_value (*threads)[AJ_MAX_DIMS];
    ir_value *is_real;
    unsigned copied_axes;
} jammer;

/* ------------------------------------------------------------------------------------- choosing */

static bool can_tile(const planner *p, const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (ir_can_fault(inst) || (inst->op == IR_ACCUMULATE && p->target->order_free))
            return false;
    }
    return true;
}

static bool has_locals(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_LOCAL)
            return true;
    }
    return false;
}

static void add_sharing(const tiler *t, ir_value loop, uint32_t axis, sharing *total)
{
    const ir_func *fn = t->n.fn;
    variable_set wanted = nest_variable(&t->n, loop).bit | 1U << t->columns.axis;
    sharing own = {0};
    uint32_t work = 0;
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        const ir_variance *variance = &t->n.variance[v];
        if (inst->op == IR_LOOP)
            return;
        own.shared_loads += inst->op == IR_LOAD && (t->n.of[v].varies & wanted) == wanted &&
                            !(variance->axes >> axis & 1) &&
                            !(variance->control & (1U << axis | 1U << t->columns.axis));
        own.carry_bytes += inst->op == IR_CARRY ? (uint32_t)ir_type_size(inst->type) : 0;
        own.has_doubles |= inst->type == IR_F64;
        work += ir_is_float(inst->type) && variance->axes >> axis & 1 ? ir_work_of(inst) : 0;
    }
    unsigned copied = 1U << axis | 1U << t->columns.axis;
    if (!own.shared_loads && own.carry_bytes && !(t->n.variance[loop + 1].control & copied) &&
        !is_for_gpu(t->p))
        own.shared_loads = own.has_doubles || !size_reaches(t->p, t->columns.extent, MOST_LANES);
    else
        own.shared_loads *= 2;
    if (!own.shared_loads || (work > MOST_TRIP_WORK && !ignores_cost(t->p)))
        return;
    total->shared_loads += own.shared_loads;
    total->has_doubles |= own.has_doubles;
    total->carry_bytes =
        own.carry_bytes > total->carry_bytes ? own.carry_bytes : total->carry_bytes;
}

static sharing choose_row_axis(tiler *t)
{
    const ir_func *fn = t->n.fn;
    sharing best = {0};
    for (uint32_t axis = 0; axis < t->columns.axis && !has_locals(fn); axis++) {
        sharing found = {0};
        for (ir_value v = 1; v < fn->insts.count; v++) {
            if (ir_at(fn, v)->op == IR_LOOP)
                add_sharing(t, v, axis, &found);
        }
        if (found.shared_loads && found.shared_loads >= best.shared_loads &&
            (ignores_cost(t->p) || size_reaches(t->p, t->step->dim[axis], LEAST_ROWS))) {
            best = found;
            t->rows.axis = axis;
        }
    }
    best.carry_bytes = best.carry_bytes > sizeof(float) ? best.carry_bytes : sizeof(float);
    return best;
}

/* A row of the tile takes two registers, or without rows up to four. */
static void shape_for_cpu(tiler *t, sharing shared)
{
    uint32_t register_bytes = t->p->target->register_bytes;
    uint32_t narrowest = register_bytes / (uint32_t)sizeof(float);
    uint32_t lanes = (shared.shared_loads ? 2 : 4) * narrowest;
    for (ir_value v = 1; v < t->n.fn->insts.count; v++)
        shared.has_doubles |= !shared.shared_loads && ir_type_of(t->n.fn, v) == IR_F64;
    lanes /= shared.has_doubles ? 2 : 1;
    lanes = lanes < MOST_LANES ? lanes : MOST_LANES;
    while (lanes > narrowest && !size_reaches(t->p, t->columns.extent, 0.5 * lanes + 1))
        lanes /= 2;
    t->columns.lanes = lanes;

    uint32_t registers =
        register_bytes == WIDE_REGISTER_BYTES ? WIDE_CARRY_REGISTERS : CARRY_REGISTERS;
    uint32_t rows = registers * register_bytes / (lanes * shared.carry_bytes);
    rows = rows < MOST_COPIES ? rows : MOST_COPIES;
    while (rows * t->n.fn->insts.count > MOST_INSTRUCTIONS)
        rows--;
    t->rows.copies = shared.shared_loads && rows ? rows : 1;
}

/* The tile grows on each side in turn, while there are registers and threads enough. */
static void shape_for_gpu(tiler *t, sharing shared)
{
    planner *p = t->p;
    t->columns.lanes = shared.shared_loads ? GPU_LANES : MOST_LANES;
    for (bool grows = shared.shared_loads; grows;) {
        grows = false;
        for (int i = 0; i < 2; i++) {
            tile_side *side = i ? &t->columns : &t->rows;
            uint32_t copies = 2 * t->rows.copies * t->columns.copies;
            uint32_t reach = 2 * side->copies * side->lanes;
            if (side->copies == MOST_COPIES || copies * t->n.fn->insts.count > MOST_INSTRUCTIONS ||
                copies * shared.carry_bytes > GPU_CARRY_WORDS * sizeof(float))
                continue;
            if (i && 2 * side->copies == MOST_COPIES)
                reach = GPU_WIDE_TILE_EXTENT;
            if (ignores_cost(p) ? side->copies > 1
                                : !size_reaches(p, side->extent, reach) ||
                                      !size_reaches(p, threads_of(p, t->step),
                                                    (double)copies * GPU_LEAST_THREADS))
                continue;
            side->copies *= 2;
            grows = true;
        }
    }
}

static void count_tiles(planner *p, tile_side *side)
{
    uint32_t span = side->copies * side->lanes;
    side->tiles = size_divide_up(p, side->extent, size_constant(p, span));
    side->is_exact = span == 1 || size_is_multiple(p, side->extent, span);
}

/* -------------------------------------------------------------------------------------- jamming */

ir_value tile_index(const tile_side *side, ir_func *fn, ir_value tile, uint32_t copy, ir_value lane)
{
    ir_value first = ir_binary(fn, IR_MUL, tile, ir_int(fn, IR_I32, side->copies * side->lanes));
    return ir_binary(fn, IR_ADD, ir_binary(fn, IR_ADD, first, lane),
                     ir_int(fn, IR_I32, copy * side->lanes));
}

static void jam_range(jammer *j, ir_value first, ir_value last, uint32_t copy, uint32_t count);

static void jam_region(jammer *j, ir_value opener, uint32_t copy, uint32_t count)
{
    const ir_func *from = j->t->n.fn;
    const ir_inst *inst = ir_at(from, opener);
    rewriter *copies = &j->copies[copy];
    ir_value end = ir_end_of(from, opener);
    ir_value made = rewrite_copy(copies, opener);
    for (uint32_t i = 0; i < count; i++)
        copies[i].map[opener] = made;

    jam_range(j, opener + 1, inst->link, copy, count);
    if (inst->op == IR_IF) {
        ir_else(j->fn);
        jam_range(j, inst->link + 1, end, copy, count);
    }
    for (ir_value carry = opener + 1; inst->op == IR_LOOP && ir_at(from, carry)->op == IR_CARRY;
         carry++) {
        for (uint32_t i = 0; i < count; i++)
            j->fn->insts.items[copies[i].map[carry]].arg[1] =
                copies[i].map[ir_at(from, carry)->arg[1]];
    }
    ir_end_while(j->fn, copies->map[ir_at(from, end)->arg[0]]);
    jam_range(j, end + 1, ir_next(from, opener), copy, count);
}

static void jam_instruction(jammer *j, ir_value v, uint32_t copy)
{
    const tiler *t = j->t;
    const ir_inst *inst = ir_at(t->n.fn, v);
    rewriter *r = &j->copies[copy];
    bool is_masked = ir_usage_of(inst->op) & IR_WRITES && j->is_real[copy];
    if (is_masked)
        ir_if(j->fn, j->is_real[copy]);
    if (inst->op == IR_TID)
        r->map[v] = j->threads[copy][inst->bits];
    else if (t->table_of[v])
        r->map[v] =
            look_up(t, r, v, copy / t->columns.copies, copy % t->columns.copies, j->threads[copy]);
    else
        rewrite_copy(r, v);
    if (is_masked)
        ir_end(j->fn);
}

static void jam_range(jammer *j, ir_value first, ir_value last, uint32_t copy, uint32_t count)
{
    const nest *n = &j->t->n;
    for (ir_value v = first; v < last;) {
        const ir_inst *inst = ir_at(n->fn, v);
        if (!ir_opens_region(inst->op)) {
            for (uint32_t i = 0; i < count; i++)
                jam_instruction(j, v, copy + i);
            v++;
            continue;
        }
        ir_value exit = ir_at(n->fn, ir_end_of(n->fn, v))->arg[0];
        bool parts = (n->variance[inst->arg[0]].axes | n->variance[exit].axes) & j->copied_axes;
        for (uint32_t i = 0; i < (parts ? count : 1); i++)
            jam_region(j, v, copy + i, parts ? 1 : count);
        v = ir_next(n->fn, v);
    }
}

/* Sets a copy's index on the side's axis. The first copy is known to be in the launch. */
static void place_copy(jammer *j, const tile_side *side, uint32_t number, uint32_t copy)
{
    ir_func *fn = j->fn;
    if (side->axis == NO_AXIS)
        return;
    ir_value index = tile_index(side, fn, side->tile, number, side->lane);
    if (number && !side->is_exact) {
        ir_value extent = size_in(j->t->p, fn, side->extent);
        ir_value inside = ir_binary(fn, IR_LT, index, extent);
        j->is_real[copy] =
            j->is_real[copy] ? ir_binary(fn, IR_AND, j->is_real[copy], inside) : inside;
        index = ir_binary(fn, IR_MIN, index, ir_binary(fn, IR_SUB, extent, ir_int(fn, IR_I32, 1)));
    }
    j->threads[copy][side->axis] = index;
}

/* The new axes are the other axes with one side's tiles, the other side's tiles, and the lanes. The
 * inner side is read again for each tile of the outer, so it should be the shorter. */
static plan_step lay_out_threads(jammer *j, ir_value *thread)
{
    tiler *t = j->t;
    planner *p = t->p;
    bool is_tall = t->rows.axis != NO_AXIS &&
                   size_is_below(p, size_scale(p, t->columns.extent, LEAST_ROWS), t->rows.extent);
    tile_side *outer = is_tall ? &t->rows : &t->columns;
    tile_side *inner = is_tall ? &t->columns : &t->rows;

    plan_step step = {.fn = j->fn,
                      .dim = {outer->tiles, inner->tiles, size_constant(p, t->columns.lanes)}};
    plan_size extents[AJ_MAX_DIMS] = {0};
    uint32_t axes[AJ_MAX_DIMS] = {0};
    uint32_t count = 0;
    for (uint32_t axis = 0; axis < t->columns.axis; axis++) {
        if (axis == t->rows.axis)
            continue;
        axes[count] = axis;
        extents[count++] = t->step->dim[axis];
        step.dim[0] = size_multiply(p, step.dim[0], t->step->dim[axis]);
    }
    extents[count] = outer->tiles;
    ir_value indices[AJ_MAX_DIMS] = {0};
    unflatten(p, j->fn, ir_tid(j->fn, 0), extents, count + 1, indices);
    for (uint32_t i = 0; i < count; i++)
        thread[axes[i]] = indices[i];
    outer->tile = indices[count];
    inner->tile = ir_tid(j->fn, 1);
    t->rows.lane = ir_int(j->fn, IR_I32, 0);
    t->columns.lane = ir_tid(j->fn, 2);
    return step;
}

static plan_step jam(tiler *t)
{
    planner *p = t->p;
    const ir_func *from = t->n.fn;
    jammer j = {
        .t = t, .fn = step_begin(p, from, 3).to, .count = t->rows.copies * t->columns.copies};
    j.fn->team = (uint8_t)t->columns.lanes;
    j.copies = NEW_ARRAY(p->memory, rewriter, j.count);
    j.threads = arena_alloc(p->memory, j.count, sizeof *j.threads);
    j.is_real = NEW_ARRAY(p->memory, ir_value, j.count);
    j.copied_axes = (unsigned)(t->rows.copies > 1) << t->rows.axis |
                    (unsigned)(t->columns.copies > 1) << t->columns.axis;

    ir_value thread[AJ_MAX_DIMS] = {0};
    plan_step step = lay_out_threads(&j, thread);
    for (uint32_t copy = 0; copy < j.count; copy++) {
        j.copies[copy] = (rewriter){from, j.fn, NEW_ARRAY(p->memory, ir_value, from->insts.count)};
        for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
            j.threads[copy][axis] = thread[axis];
        place_copy(&j, &t->rows, copy / t->columns.copies, copy);
        place_copy(&j, &t->columns, copy % t->columns.copies, copy);
    }
    if (!t->columns.is_exact)
        ir_if(j.fn, ir_binary(j.fn, IR_LT, j.threads[0][t->columns.axis],
                              size_in(p, j.fn, t->columns.extent)));
    jam_range(&j, 1, from->insts.count, 0, j.count);
    if (!t->columns.is_exact)
        ir_end(j.fn);
    step.fn = step_finish(p, p->memory, j.fn);
    return step;
}

bool tile_threads(planner *p, plan_step *step, bool is_chunked, step_list *before)
{
    const ir_func *fn = step->fn;
    if (!can_tile(p, fn) || !ir_has_loop(fn))
        return false;
    tiler t = {.p = p,
               .step = step,
               .n = (is_chunked ? nest_analyse_joining_chunks : nest_analyse)(p->memory, fn)};
    t.rows = (tile_side){.axis = NO_AXIS, .copies = 1, .lanes = 1};
    t.columns = (tile_side){.axis = fn->rank - 1, .copies = 1, .extent = step->dim[fn->rank - 1]};
    t.table_of = (struct value_table **)NEW_ARRAY(p->memory, void *, fn->insts.count);
    uint32_t least_columns = is_for_gpu(p) ? GPU_LANES / 2 : LEAST_ROWS;
    if ((!ignores_cost(p) && !size_reaches(p, t.columns.extent, least_columns)) ||
        size_reaches(p, threads_of(p, step), INT32_MAX / 2))
        return false;

    sharing shared = choose_row_axis(&t);
    t.rows.extent = t.rows.axis == NO_AXIS ? size_constant(p, 1) : step->dim[t.rows.axis];
    (is_for_gpu(p) ? shape_for_gpu : shape_for_cpu)(&t, shared);
    count_tiles(p, &t.rows);
    count_tiles(p, &t.columns);
    if (!tabulate(&t, before) && t.rows.copies * t.columns.copies == 1)
        return false;
    *step = jam(&t);
    return true;
}
