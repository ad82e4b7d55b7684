/* Whether the lanes are better put along a launch's first axis.
 *
 * In a batch of worlds, the last axis picks a body or a pair, and tables of those decide each
 * thread's branches, trips and indices. Neighbouring worlds share all of that, though each has its
 * state in a row of its own. */
#include "codegen/emit/simd_internal.h"
#include "codegen/ir/calls.h"
#include "codegen/ir/collisions.h"
#include "codegen/loops/nest.h"

/* In simple operations, for a vector. */
static const double RUN_WORK = 3;
static const double GATHER_WORK = 14;
static const double LEAST_WORK = 100;
static const double MOST_SHARE_OF_WORK = 0.75;
static const double USUAL_TRIPS = 6;
static const double IDLE_LANES_FACTOR = 1.6;
static const double SHARED_BRANCH_SHARE = 0.5; /* of the threads that take one side */
static const double SPLIT_BRANCH_SHARE = 0.8;  /* of the vectors in which some lane does */

typedef struct {
    const ir_func *fn;
    const ir_variance *variance;
    uint32_t axis;
} lanes_along;

static bool varies(const lanes_along *lanes, ir_value v)
{
    return lanes->variance[v].axes >> lanes->axis & 1;
}

static bool is_run(const lanes_along *lanes, const ir_inst *element)
{
    uint32_t last = lanes->fn->roots.items[element->root].ndim - 1;
    for (uint32_t axis = 0; axis < last; axis++) {
        if (varies(lanes, element->arg[axis]))
            return false;
    }
    const ir_inst *index = ir_at(lanes->fn, element->arg[last]);
    ir_value unwrapped = index->op == IR_INDEX ? index->arg[0] : element->arg[last];
    return lanes->axis ? lanes->variance[unwrapped].linear
                       : ir_at(lanes->fn, unwrapped)->op == IR_TID;
}

static double work_of_range(const lanes_along *lanes, ir_value first, ir_value last)
{
    const ir_func *fn = lanes->fn;
    double work = 0;
    for (ir_value v = first; v < last; v = ir_next(fn, v)) {
        const ir_inst *inst = ir_at(fn, v);
        if (lanes->variance[v].invariant)
            continue;
        if (inst->op == IR_LOOP) {
            bool is_ragged =
                varies(lanes, inst->arg[0]) || varies(lanes, ir_at(fn, inst->link)->arg[0]);
            work += USUAL_TRIPS * (is_ragged ? IDLE_LANES_FACTOR : 1) *
                    work_of_range(lanes, v + 1, inst->link);
        } else if (inst->op == IR_IF) {
            double share = varies(lanes, inst->arg[0]) ? SPLIT_BRANCH_SHARE : SHARED_BRANCH_SHARE;
            work += (ir_is_call(inst) ? 1 : share) * work_of_range(lanes, v + 1, ir_end_of(fn, v));
        } else if (ir_is_access(inst->op) && varies(lanes, inst->arg[0])) {
            work += is_run(lanes, ir_at(fn, inst->arg[0])) ? RUN_WORK : GATHER_WORK;
        } else {
            work += ir_work_of(inst);
        }
    }
    return work;
}

static bool gives_turns(arena *memory, const ir_func *fn)
{
    const uint32_t *uses = ir_count_uses(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_gives_turn(fn, v, uses))
            return true;
    }
    return false;
}

typedef struct {
    arena memory;
    const ir_func *fn;
    simd_options options;
    bool keeps_turns;
    uint32_t swap;
} choice;

static void choose(void *context)
{
    choice *job = context;
    const ir_func *fn = job->fn;
    const ir_variance *variance = ir_analyse_variance(&job->memory, fn, true);
    double first = work_of_range(&(lanes_along){fn, variance, 0}, 1, fn->insts.count);
    double last = work_of_range(&(lanes_along){fn, variance, fn->rank - 1}, 1, fn->insts.count);
    if (first > MOST_SHARE_OF_WORK * last || last < LEAST_WORK ||
        (job->keeps_turns && gives_turns(&job->memory, fn)))
        return;

    job->options.swap = fn->rank - 1;
    simd_emitter swapped = {.memory = &job->memory, .fn = fn, .options = &job->options};
    simd_plan(&swapped);
    job->swap = swapped.serial ? 0 : job->options.swap;
}

aj_status simd_choose_swap(const ir_func *fn, const simd_options *options, bool keeps_turns,
                           uint32_t *out)
{
    *out = 0;
    if (fn->rank < 2 || fn->team || fn->block.form != IR_ONE_THREAD)
        return AJ_OK;
    choice job = {.fn = fn, .options = *options, .keeps_turns = keeps_turns};
    aj_status status = attempt(choose, &job);
    arena_free(&job.memory);
    *out = job.swap;
    return status;
}
