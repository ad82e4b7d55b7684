/* The order of the loop transformations. */
#include "codegen/loops/planner.h"
#include "codegen/passes/passes.h"

enum {
    MOST_INSTRUCTIONS = 1500,

    /* A shorter launch would not repay more steps, or their compiling. */
    LEAST_CPU_TRIPS = 1 << 17,
    LEAST_GPU_TRIPS = 1 << 20
};

typedef struct {
    planner planner;
    arena scratch;
    arena *lasting;
    const ir_func *fn;
} job;

static bool can_be_moved(const ir_inst *inst)
{
    if (inst->op == IR_LOOP)
        return inst->arg[0];
    if (inst->op == IR_ACCUMULATE)
        return inst->type != IR_F16;
    bool has_effect = ir_ops[inst->op].traits & IR_OP_EFFECT;
    return inst->op != IR_POINTER &&
           (!has_effect || inst->op == IR_STORE || inst->op == IR_INDEX || ir_can_fault(inst));
}

/* Atomics add a stencil's terms as soon as a gather does, but in no fixed order. */
static bool gathers_stencils(const ir_func *fn, const loop_target *target)
{
    unsigned usage = 0;
    for (uint32_t i = 0; i < fn->roots.count; i++)
        usage |= fn->roots.items[i].usage;
    return (target->order_free || target->ignores_cost) && usage & IR_ACCUMULATES;
}

bool loop_plan_is_possible(const ir_func *fn, const loop_target *target)
{
    if (fn->insts.count > MOST_INSTRUCTIONS || fn->ordered_axes || fn->mirrored || fn->origins ||
        fn->team || fn->block.form != IR_ONE_THREAD || !fn->rank)
        return false;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        if (root->usage && (root->facts.wide || root->role == IR_ROOT_INSTRUMENT))
            return false;
    }
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (!can_be_moved(ir_at(fn, v)))
            return false;
        uint32_t depth = 0;
        for (ir_value loop = v; ir_at(fn, loop)->op == IR_LOOP; loop = nest_loop_around(fn, loop))
            depth++;
        if (depth >= NEST_MOST_DEPTH)
            return false;
    }
    return ir_has_loop(fn) || gathers_stencils(fn, target);
}

/* Those of one thread, in its innermost loops. */
static plan_size count_trips(planner *p, const plan_step *step, const nest *n, ir_value first,
                             ir_value last)
{
    plan_size total = 0;
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(n->fn, v);
        if (inst->op != IR_LOOP)
            continue;
        plan_size inner = count_trips(p, step, n, v + 1, inst->link);
        plan_size trips = size_multiply(p, trips_of(p, step, n, v), inner);
        total = total ? size_add(p, total, trips) : trips;
        v = inst->link;
    }
    return total ? total : size_constant(p, 1);
}

/* An adjoint clamps the number of each trip into its loop's range, only for the test of bounds. */
static ir_value without_clamp(const nest *n, const ir_inst *inst)
{
    const ir_func *fn = n->fn;
    const ir_inst *floor = ir_at(fn, inst->arg[1]);
    if (inst->op != IR_MAX || floor->op != IR_CONSTANT || floor->bits)
        return 0;
    ir_value trip = inst->arg[0];
    const ir_inst *capped = ir_at(fn, trip);
    for (int i = 0; i < 2 && capped->op == IR_MIN; i++) {
        if (ir_at(fn, capped->arg[i])->arg[0] == capped->arg[!i])
            trip = capped->arg[i];
    }
    const ir_inst *reversed = ir_at(fn, trip);
    return reversed->op == IR_SUB && n->of[reversed->arg[1]].position == trip ? trip : 0;
}

/* Steps have dims of their own, so the launch's becomes parameters. */
static const ir_func *normalise(planner *p, const plan_step *step, const nest *n)
{
    rewriter r = step_begin(p, step->fn, step->fn->rank);
    for (ir_value v = 1; v < r.from->insts.count; v++) {
        const ir_inst *inst = ir_at(r.from, v);
        ir_value trip = without_clamp(n, inst);
        if (trip)
            r.map[v] = r.map[trip];
        else if (inst->op == IR_DIM)
            r.map[v] = size_in(p, r.to, step->dim[inst->bits]);
        else if (inst->op == IR_LANE_MAX)
            r.map[v] = r.map[inst->arg[0]];
        else
            rewrite_copy(&r, v);
    }
    return step_finish(p, p->memory, r.to);
}

static void make_plan(void *context)
{
    job *j = context;
    planner *p = &j->planner;
    ir_func *sizes = p->plan->sizes = ir_new_like(j->lasting, j->fn);
    p->lists = ir_new_like(p->memory, j->fn);
    p->own_params = j->fn->params.count;

    plan_step whole = {.fn = j->fn};
    for (uint32_t axis = 0; axis < j->fn->rank; axis++)
        whole.dim[axis] = ir_cast(sizes, IR_F64, ir_dim(sizes, axis));
    nest n = nest_analyse(p->memory, j->fn);
    plan_size trips = count_trips(p, &whole, &n, 1, j->fn->insts.count);
    if (!ignores_cost(p) && !size_reaches(p, size_multiply(p, threads_of(p, &whole), trips),
                                          is_for_gpu(p) ? LEAST_GPU_TRIPS : LEAST_CPU_TRIPS))
        return;

    whole.fn = normalise(p, &whole, &n);
    step_list steps = {0};
    bool has_changed = gathers_stencils(whole.fn, p->target) && gather_stencils(p, &whole, &steps);
    gathered_steps parts = gather_sums(p, whole);
    has_changed |= parts.count > 1 || parts.items[0].is_sum;
    for (uint32_t i = 0; i < parts.count; i++) {
        plan_step step = parts.items[i].step;
        if (step.fn->insts.count == 1)
            continue;
        step_list after = {0};
        has_changed |= interleave_blocks(p, &step, &steps, &after) ||
                       tile_threads(p, &step, parts.items[i].is_chunked, &steps) ||
                       form_teams(p, &step);
        if (parts.items[i].is_sum)
            step.fn = drop_masks(p, step.fn);
        PUSH(p->memory, &steps, step);
        for (uint32_t later = 0; later < after.count; later++)
            PUSH(p->memory, &steps, after.items[later]);
    }
    for (uint32_t i = 0; i < steps.count && has_changed; i++) {
        steps.items[i].fn = step_finish(p, j->lasting, steps.items[i].fn);
        PUSH(j->lasting, &p->plan->steps, steps.items[i]);
    }
}

aj_status loop_plan_new(arena *memory, const ir_func *fn, const loop_target *target,
                        const ir_arguments *arguments, loop_plan *out)
{
    job j = {.lasting = memory, .fn = fn};
    j.planner =
        (planner){.memory = &j.scratch, .target = target, .arguments = arguments, .plan = out};
    *out = (loop_plan){0};
    aj_status status = attempt(make_plan, &j);
    arena_free(&j.scratch);
    return status;
}
