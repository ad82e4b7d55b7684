/* How long a launch takes, to within a few times: enough to choose between vectors and scalars,
 * and how many workers share it. */
#include "codegen/block/block.h"
#include "codegen/emit/simd_internal.h"
#include "codegen/ir/evaluate.h"
#include "codegen/ir/tables.h"

/* Nanoseconds. */
static const double SIMPLE_COST = 0.2;
static const double DIVISION_COST = 2;
static const double MATH_COST = 6;
static const double RUN_COST = 1.2;
static const double LANE_COST = 0.6;
static const double ATOMIC_LANE_COST = 5;
static const double LEAST_TRIP_COST = 1;

static const double USUAL_TRIPS = 16;
static const double IDLE_LANES_FACTOR = 1.6;
static const double SCALAR_MARGIN = 1.3;

enum {
    MAX_TRIPS_DEPTH = 4 /* of the expression that each launch evaluates */
};

static double access_cost(const simd_emitter *e, const ir_inst *inst)
{
    bool is_plain = inst->op == IR_LOAD || inst->op == IR_STORE || simd_adds_plainly(e, inst);
    switch (e->values[inst->arg[0]].form) {
    case FORM_SCALAR:
        if (ir_is_atomic(inst->op))
            return ATOMIC_LANE_COST * (e->serial ? 1 : e->lanes);
        return inst->op == IR_ACCUMULATE ? DIVISION_COST : SIMPLE_COST;
    case FORM_LINEAR:
        return is_plain ? RUN_COST : ATOMIC_LANE_COST * e->lanes;
    default:
        return (is_plain ? LANE_COST : ATOMIC_LANE_COST) * e->lanes;
    }
}

static double instruction_cost(const simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (e->variance[v].invariant)
        return 0;
    if (ir_is_access(inst->op))
        return access_cost(e, inst);
    if (inst->op == IR_PRODUCT) {
        block_matrix a = block_matrix_of(e->fn, inst->arg[IR_PRODUCT_LEFT]);
        int32_t columns = block_matrix_of(e->fn, inst->arg[IR_PRODUCT_OUT]).columns;
        return SIMPLE_COST * a.rows * a.columns * columns / e->lanes;
    }
    double registers = inst->type == IR_F64 ? 2 : 1;
    if (simd_is_math(e->fn, inst))
        return MATH_COST * registers * registers;
    if (ir_ops[inst->op].traits & IR_OP_SLOW)
        return DIVISION_COST * registers;
    return SIMPLE_COST * registers;
}

/* Nanoseconds per thread, either way. */
typedef struct {
    double scalar;
    double vector;
    bool sums_in_registers;
} comparison;

/* Lanes that walk stretches of different lengths are seldom neighbours, whatever was guessed. */
static bool is_in_ragged_loop(const simd_emitter *e, ir_value v)
{
    for (ir_value region = ir_at(e->fn, v)->region; region; region = ir_at(e->fn, region)->region) {
        ir_value trips = ir_at(e->fn, region)->arg[0];
        if (ir_at(e->fn, region)->op == IR_LOOP)
            return !e->variance[trips].invariant && e->variance[v].control >> e->last_axis & 1;
    }
    return false;
}

static void compare_instruction(const simd_emitter *e, ir_value v, comparison *sum)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (e->variance[v].invariant || inst->op == IR_ELEMENT || inst->op == IR_CARRY)
        return;
    if (!ir_is_access(inst->op)) {
        double cost = instruction_cost(e, v);
        sum->scalar += simd_is_math(e->fn, inst) ? cost : cost / 2;
        sum->vector += cost / e->lanes;
        return;
    }
    const value_info *address = &e->values[inst->arg[0]];
    sum->sums_in_registers |= inst->op == IR_ACCUMULATE && address->steady != STEADY_NOT;
    sum->scalar += SIMPLE_COST;
    bool is_run = address->form != FORM_VECTOR || (address->likely && !is_in_ragged_loop(e, v));
    sum->vector += is_run ? RUN_COST / e->lanes : LANE_COST;
}

static bool is_in_nest(const ir_func *fn, ir_value loop)
{
    for (ir_value v = 1; v < ir_at(fn, loop)->link; v++) {
        if (v != loop && ir_at(fn, v)->op == IR_LOOP && ir_at(fn, v)->link > loop)
            return true;
    }
    return false;
}

/* An adjoint's lanes follow the schedule of the longest. In a nest, sharing that schedule's
 * bookkeeping makes up for those that idle. */
static bool has_idle_lanes(const simd_emitter *e, ir_value loop)
{
    const ir_inst *inst = ir_at(e->fn, loop);
    if (ir_at(e->fn, inst->arg[0])->op == IR_LANE_MAX)
        return !is_in_nest(e->fn, loop);
    return !simd_is_scalar(e, inst->arg[0]) || !simd_is_scalar(e, inst->link);
}

static comparison compare_range(const simd_emitter *e, ir_value first, ir_value last)
{
    comparison sum = {0};
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(e->fn, v);
        compare_instruction(e, v, &sum);
        if (inst->op != IR_LOOP)
            continue;
        comparison trip = compare_range(e, v + 1, inst->link);
        sum.scalar += USUAL_TRIPS * (trip.scalar > LEAST_TRIP_COST ? trip.scalar : LEAST_TRIP_COST);
        sum.vector += USUAL_TRIPS * trip.vector * (has_idle_lanes(e, v) ? IDLE_LANES_FACTOR : 1);
        sum.sums_in_registers |= trip.sums_in_registers;
        v = inst->link;
    }
    return sum;
}

/* Code that mostly follows indices, as a sparse matrix's product does, gains nothing from vectors
 * and pays for their gathers. One long scalar sum would lose digits, though. */
bool simd_prefers_scalars(const simd_emitter *e)
{
    comparison whole = compare_range(e, 1, e->fn->insts.count);
    return !whole.sums_in_registers && whole.scalar * SCALAR_MARGIN < whole.vector;
}

static void share_among_lanes(simd_cost *cost, uint32_t lanes)
{
    cost->own.nanoseconds /= lanes;
    cost->own.plain_adds /= lanes;
    for (simd_cost *loop = cost->first_loop; loop; loop = loop->next)
        share_among_lanes(loop, lanes);
}

static simd_cost *cost_of_range(const simd_emitter *e, ir_value first, ir_value last)
{
    simd_cost *cost = NEW(e->memory, simd_cost);
    cost->own.nanoseconds = SIMPLE_COST;
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(e->fn, v);
        cost->own.nanoseconds += instruction_cost(e, v);
        bool would_gather = ir_is_access(inst->op) && e->variance[inst->arg[0]].axes;
        cost->own.lane_nanoseconds += would_gather ? LANE_COST : instruction_cost(e, v) / e->lanes;
        if (inst->op == IR_ACCUMULATE && !e->values[v].in_register && !(inst->flags & SIMD_OWNED))
            cost->own.plain_adds += simd_is_scalar(e, inst->arg[0]) ? 1 : e->lanes;
        if (inst->op != IR_LOOP)
            continue;
        simd_cost *loop = cost_of_range(e, v + 1, inst->link);
        if (e->has_lanes && block_is_parallel(e->fn, v))
            share_among_lanes(loop, e->lanes);
        bool runs_in_full = !ir_at(e->fn, inst->link)->arg[0];
        loop->trips = runs_in_full && e->variance[inst->arg[0]].invariant ? inst->arg[0] : 0;
        loop->next = cost->first_loop;
        cost->first_loop = loop;
        v = inst->link;
    }
    return cost;
}

const simd_cost *simd_find_cost(simd_emitter *e)
{
    return cost_of_range(e, 1, e->fn->insts.count);
}

simd_scatter simd_find_scatter(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count && fn->rank == 1; v++) {
        const ir_inst *store = ir_at(fn, v);
        if (store->op != IR_STORE || store->region)
            continue;
        const ir_inst *load = ir_at(fn, ir_table_load(fn, ir_at(fn, store->arg[0])->arg[0]));
        if (load->type == IR_I32 && fn->roots.items[load->root].ndim == 1 &&
            ir_at(fn, ir_at(fn, load->arg[0])->arg[0])->op == IR_TID)
            return (simd_scatter){true, (uint32_t)store->root, (uint32_t)load->root};
    }
    return (simd_scatter){0};
}

typedef struct {
    const ir_func *fn;
    const ir_arguments *arguments;
    double unknown_trips;
} estimator;

static bool evaluate(const estimator *by, ir_value v, int depth, ir_bits *out)
{
    const ir_inst *inst = ir_at(by->fn, v);
    ir_bits operands[3] = {0};
    switch (inst->op) {
    case IR_CONSTANT:
        *out = inst->bits;
        return true;
    case IR_PARAM:
        *out = by->arguments->params[inst->bits];
        return true;
    case IR_DIM:
        *out = (ir_bits)by->arguments->dim[inst->bits];
        return true;
    case IR_SHAPE:
        *out = (ir_bits)by->arguments->roots[inst->root].shape[inst->bits];
        return true;
    default:
        for (size_t i = 0; i < COUNT_OF(operands) && inst->arg[i]; i++) {
            if (depth == MAX_TRIPS_DEPTH || !evaluate(by, inst->arg[i], depth + 1, &operands[i]))
                return false;
        }
        *out = ir_evaluate(by->fn, inst, operands[0], operands[1], operands[2]);
        return true;
    }
}

static double trips_of(const estimator *by, const simd_cost *loop)
{
    ir_bits trips = 0;
    if (!loop->trips || !evaluate(by, loop->trips, 0, &trips))
        return by->unknown_trips;
    return (int64_t)trips > 0 ? (double)trips : 0;
}

static simd_work work_of(const estimator *by, const simd_cost *cost)
{
    simd_work work = cost->own;
    for (const simd_cost *loop = cost->first_loop; loop; loop = loop->next) {
        double trips = trips_of(by, loop);
        simd_work trip = work_of(by, loop);
        work.nanoseconds += trips * trip.nanoseconds;
        work.lane_nanoseconds += trips * trip.lane_nanoseconds;
        work.plain_adds += trips * trip.plain_adds;
    }
    return work;
}

simd_work simd_estimate(const simd_kernel *kernel, const ir_arguments *arguments,
                        double unknown_trips)
{
    uint32_t last = ir_last_axis(kernel->fn);
    uint32_t vectors_in_row = ((uint32_t)arguments->dim[last] + kernel->lanes - 1) / kernel->lanes;
    double vectors = vectors_in_row;
    for (uint32_t axis = 0; axis < last; axis++)
        vectors *= arguments->dim[axis];
    simd_work work = work_of(&(estimator){kernel->fn, arguments, unknown_trips}, kernel->cost);
    double threads = vectors / vectors_in_row * arguments->dim[last];
    return (simd_work){work.nanoseconds * vectors, work.plain_adds * vectors,
                       work.lane_nanoseconds * threads};
}
