/* Giving each thread a team, whose members share the trips of its loops.
 *
 * A thread that walks a row of its own makes a CPU's lanes gather, and a GPU's loads scatter. A
 * team walks it side by side. Outside the loops that are shared, each member computes what the
 * thread did, and the first one writes. */
#include "codegen/loops/planner.h"
#include "codegen/loops/trips.h"

/* In simple operations. */
static const double GATHER_WORK_PER_LANE = 1.5;
static const double WORK_PER_EXCHANGE = 4;
static const double LOOP_WORK = 4;
static const double LEAST_GAIN = 1.3;

enum {
    WARP = 32,
    SMALL_GPU_TEAM = 8,
    LONG_LOOP = 128,
    MOST_KEPT_ROUNDS = 1024,
    GPU_THREADS = 1 << 16 /* with fewer, much of it idles */
};

typedef struct {
    planner *p;
    const plan_step *step;
    nest n;
    rewriter r;
    uint32_t size;
    bool needs_syncs;
    ir_op **combiners; /* of a shared loop: see find_reductions() */
    ir_value member;
    ir_value *kept_as; /* of a costly value that is computed again: the first like it */
    ir_value *cells;   /* of that first one: a local with a cell for each round */
} teamer;

/* ------------------------------------------------------------------------------------- choosing */

/* Takes the outermost loops that can be shared; with `walkers`, only those that walk a row. Returns
 * the last one taken, or 0. */
static ir_value choose_loops(teamer *t, ir_value first, ir_value last, bool walkers)
{
    const ir_func *fn = t->n.fn;
    ir_value chosen = 0;
    for (ir_value v = first; v < last; v++) {
        if (ir_at(fn, v)->op != IR_LOOP)
            continue;
        ir_value end = ir_at(fn, v)->link;
        bool walks = walks_own_row(&t->n, v);
        ir_op *combiners = walks || !walkers ? find_reductions(t->p->memory, &t->n, v) : NULL;
        ir_value inner = walks && combiners ? 0 : choose_loops(t, v + 1, end, walkers || combiners);
        if (combiners && !inner)
            t->combiners[v] = combiners;
        chosen = t->combiners[v] ? v : inner ? inner : chosen;
        v = end;
    }
    return chosen;
}

/* For one vector or warp, whose lanes go along `lanes`; or nowhere, outside a team's loops. */
static plan_size work_of(teamer *t, ir_value first, ir_value last, variable lanes, bool in_team)
{
    planner *p = t->p;
    const ir_func *fn = t->n.fn;
    double own = 0;
    plan_size in_loops = size_constant(p, 0);
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(fn, v);
        own += t->n.variance[v].invariant ? 0 : ir_work_of(inst);
        bool adds_atomically = inst->op == IR_ACCUMULATE && in_team && is_for_gpu(p);
        if (adds_atomically || (ir_is_access(inst->op) && nest_gathers(&t->n, inst, lanes)))
            own += GATHER_WORK_PER_LANE * t->size;
        if (inst->op != IR_LOOP)
            continue;
        bool is_shared = in_team && t->combiners[v];
        plan_size trips = trips_of(p, t->step, &t->n, v);
        if (is_shared) {
            trips = size_divide_up(p, trips, size_constant(p, t->size));
            own += WORK_PER_EXCHANGE * __builtin_ctz(t->size) * (ir_loop_body(fn, v) - v - 1);
        }
        plan_size trip =
            work_of(t, v + 1, inst->link, is_shared ? nest_variable(&t->n, v) : lanes, in_team);
        in_loops = size_add(p, in_loops, size_multiply(p, trips, trip));
        own += LOOP_WORK;
        v = inst->link;
    }
    return size_add(p, in_loops, size_constant(p, own));
}

static bool pays(teamer *t)
{
    planner *p = t->p;
    const ir_func *fn = t->n.fn;
    plan_size alone = work_of(t, 1, fn->insts.count, nest_axis(fn->rank - 1), false);
    plan_size shared = work_of(t, 1, fn->insts.count, (variable){0}, true);

    /* Threads run as many at a time as there are lanes to fill, and teams likewise. */
    plan_size threads = is_for_gpu(p) ? threads_of(p, t->step) : t->step->dim[fn->rank - 1];
    plan_size lanes = size_constant(p, is_for_gpu(p) ? GPU_THREADS : t->size);
    alone = size_multiply(p, alone, size_divide_up(p, threads, lanes));
    shared = size_multiply(p, shared, size_divide_up(p, size_scale(p, threads, t->size), lanes));
    return size_is_below(p, size_scale(p, shared, LEAST_GAIN), alone);
}

static uint32_t choose_size(teamer *t, ir_value loop)
{
    planner *p = t->p;
    bool is_long = size_reaches(p, trips_of(p, t->step, &t->n, loop), LONG_LOOP);
    if (is_for_gpu(p))
        return is_long ? WARP : SMALL_GPU_TEAM;
    bool has_doubles = false;
    for (ir_value v = loop; v < ir_at(t->n.fn, loop)->link; v++)
        has_doubles |= ir_type_of(t->n.fn, v) == IR_F64;
    return p->target->register_bytes / (uint32_t)sizeof(float) * (is_long && !has_doubles ? 2 : 1);
}

/* On a GPU, a member that faults would leave the others waiting at a sum that its block makes. */
static bool can_form_teams(const teamer *t)
{
    const ir_func *fn = t->n.fn;
    bool faults = false;
    bool accumulates = false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        faults |= ir_can_fault(inst);
        accumulates |= inst->op == IR_ACCUMULATE;
    }
    return fn->rank < AJ_MAX_DIMS &&
           !(accumulates && is_for_gpu(t->p) && (faults || t->p->target->order_free));
}

/* Members meet in memory only if an array is written and also used in another place. */
static bool members_may_meet(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *access = ir_at(fn, v);
        if (!ir_is_access(access->op))
            continue;
        unsigned usage = ir_shared_usage(fn, access->root);
        uint32_t alias = fn->roots.items[access->root].facts.alias;
        for (ir_value other = 1; other < v && usage != IR_READS && usage != IR_ACCUMULATES;
             other++) {
            const ir_inst *earlier = ir_at(fn, other);
            if (ir_is_access(earlier->op) && fn->roots.items[earlier->root].facts.alias == alias)
                return true;
        }
        ir_value loop = nest_loop_around(fn, v);
        if (access->op == IR_STORE && loop && nest_loop_around(fn, loop))
            return true;
    }
    return false;
}

/* On a CPU, math that a later loop over the same range would repeat is kept for it. */
static void find_repeats(teamer *t, ir_value earlier, ir_value later)
{
    const ir_func *fn = t->n.fn;
    const ir_inst *first = ir_at(fn, earlier);
    const ir_inst *second = ir_at(fn, later);
    if (first->arg[0] != second->arg[0] || first->region != second->region ||
        !nest_is_rectangular(&t->n, earlier))
        return;
    for (ir_value b = later + 1; b < second->link; b++) {
        const ir_inst *repeat = ir_at(fn, b);
        bool is_math = ir_is_arithmetic(repeat->op) && !(ir_ops[repeat->op].traits & IR_OP_EXACT);
        for (ir_value a = earlier + 1; a < first->link && is_math && !t->kept_as[b]; a++) {
            if (ir_at(fn, a)->region == earlier && trips_agree(&t->n, earlier, a, later, b) &&
                !size_reaches(t->p, size_of(t->p, fn, first->arg[0]), MOST_KEPT_ROUNDS * t->size))
                t->kept_as[b] = t->kept_as[a] = a;
        }
    }
}

/* -------------------------------------------------------------------------------------- sharing */

static void synchronise(teamer *t)
{
    if (t->needs_syncs)
        ir_emit(t->r.to, (ir_inst){.op = IR_TEAM_SYNC});
}

static ir_value reduce(const teamer *t, ir_op combiner, ir_value part)
{
    ir_func *fn = t->r.to;
    ir_type type = ir_type_of(fn, part);
    for (uint32_t distance = t->size / 2; distance; distance /= 2) {
        ir_inst swap = {.op = IR_TEAM_SWAP, .type = type, .arg = {part}, .bits = distance};
        part = ir_binary(fn, combiner, part, ir_emit(fn, swap));
    }
    return ir_unary(fn, IR_TEAM_FIRST, part);
}

static void share_loop(teamer *t, ir_value loop)
{
    rewriter *r = &t->r;
    ir_func *fn = r->to;
    const ir_inst *inst = ir_at(r->from, loop);
    const ir_op *combiners = t->combiners[loop];
    ir_value body = ir_loop_body(r->from, loop);
    ir_value position = t->n.of[loop].position;
    ir_value *parts = NEW_ARRAY(t->p->memory, ir_value, body - loop);
    synchronise(t);
    for (ir_value carry = loop + 1; carry < body; carry++) {
        ir_value start = r->map[ir_at(r->from, carry)->arg[0]];
        bool sums = combiners[carry - loop] == IR_ADD;
        parts[carry - loop] =
            ir_variable(fn, sums ? ir_real(fn, ir_type_of(fn, start), -0.0) : start);
    }

    for (ir_value v = body; v < inst->link; v++) {
        ir_inst cells = {.op = IR_LOCAL,
                         .type = ir_type_of(r->from, v),
                         .flags = IR_UNINITIALIZED,
                         .bits = MOST_KEPT_ROUNDS};
        t->cells[v] = t->kept_as[v] == v ? ir_emit(fn, cells) : 0;
    }

    /* Unsigned, because the last round may pass the largest i32. */
    ir_value trips = ir_binary(fn, IR_MAX, r->map[inst->arg[0]], ir_int(fn, IR_I32, 0));
    ir_value padded =
        ir_binary(fn, IR_ADD, ir_cast(fn, IR_U32, trips), ir_int(fn, IR_U32, t->size - 1));
    ir_value rounds = ir_binary(fn, IR_SHR, padded, ir_int(fn, IR_U32, __builtin_ctz(t->size)));
    ir_value round = ir_loop(fn, ir_cast(fn, IR_I32, rounds));
    ir_value first = ir_binary(fn, IR_MUL, round, ir_int(fn, IR_I32, t->size));
    bool is_exact = t->n.variance[inst->arg[0]].invariant &&
                    size_is_multiple(t->p, size_of(t->p, r->from, inst->arg[0]), t->size);
    if (!is_exact)
        ir_if(fn, ir_binary(fn, IR_LT, t->member, ir_binary(fn, IR_SUB, trips, first)));
    r->map[position] = ir_binary(fn, IR_ADD, first, t->member);
    for (ir_value carry = loop + 1; carry < body; carry++)
        r->map[carry] = ir_get(fn, parts[carry - loop]);
    for (ir_value v = body; v < inst->link; v++) {
        if (t->kept_as[v] && t->kept_as[v] != v)
            r->map[v] = ir_local_load(fn, t->cells[t->kept_as[v]], round);
        else if (v != position)
            rewrite_copy(r, v);
        if (t->cells[v])
            ir_local_store(fn, t->cells[v], round, r->map[v]);
    }
    for (ir_value carry = loop + 1; carry < body; carry++)
        ir_set(fn, parts[carry - loop], r->map[ir_at(r->from, carry)->arg[1]]);
    if (!is_exact)
        ir_end(fn);
    ir_end(fn);
    synchronise(t);

    for (ir_value result = inst->link + 1; result < ir_next(r->from, loop); result++) {
        ir_value carry = ir_at(r->from, result)->arg[0];
        ir_op combiner = combiners[carry - loop];
        r->map[result] = reduce(t, combiner, ir_get(fn, parts[carry - loop]));
        if (combiner == IR_ADD)
            r->map[result] =
                ir_binary(fn, IR_ADD, r->map[ir_at(r->from, carry)->arg[0]], r->map[result]);
    }
}

static void write_once(teamer *t, ir_value v)
{
    ir_func *fn = t->r.to;
    synchronise(t);
    ir_if(fn, ir_binary(fn, IR_EQ, t->member, ir_int(fn, IR_I32, 0)));
    rewrite_copy(&t->r, v);
    ir_end(fn);
    synchronise(t);
}

bool form_teams(planner *p, plan_step *step)
{
    const ir_func *fn = step->fn;
    teamer t = {.p = p, .step = step, .n = nest_analyse(p->memory, fn)};
    t.combiners = (ir_op **)NEW_ARRAY(p->memory, void *, fn->insts.count);
    ir_value chosen = can_form_teams(&t) ? choose_loops(&t, 1, fn->insts.count, false) : 0;
    if (!chosen)
        return false;
    t.size = choose_size(&t, chosen);

    /* A CPU does as well on a short loop with scalars. */
    bool is_short = !is_for_gpu(p) && !size_reaches(p, trips_of(p, step, &t.n, chosen), 2 * t.size);
    if (!ignores_cost(p) && (is_short || !pays(&t)))
        return false;

    t.kept_as = NEW_ARRAY(p->memory, ir_value, fn->insts.count);
    t.cells = NEW_ARRAY(p->memory, ir_value, fn->insts.count);
    for (ir_value later = 1; later < fn->insts.count && !is_for_gpu(p); later++) {
        for (ir_value earlier = 1; earlier < later && t.combiners[later]; earlier++) {
            if (t.combiners[earlier])
                find_repeats(&t, earlier, later);
        }
    }
    t.needs_syncs = is_for_gpu(p) && members_may_meet(fn);
    t.r = step_begin(p, fn, fn->rank + 1);
    t.r.to->team = (uint8_t)t.size;
    t.member = ir_tid(t.r.to, fn->rank);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (t.combiners[v]) {
            share_loop(&t, v);
            v = ir_next(fn, v) - 1;
        } else if (ir_usage_of(ir_at(fn, v)->op) & IR_WRITES) {
            write_once(&t, v);
        } else {
            rewrite_copy(&t.r, v);
        }
    }
    step->dim[fn->rank] = size_constant(p, t.size);
    step->fn = step_finish(p, p->memory, t.r.to);
    return true;
}
