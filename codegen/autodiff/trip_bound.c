/* Interval arithmetic on a trip count, emitted as code. The builder folds it where it can. */
#include "codegen/autodiff/trip_bound.h"

#include <stdlib.h>

enum {
    MOST_VISITS = 256,
    LARGEST_LAUNCH_VALUE = 1 << 24 /* so that sums of a few of them cannot wrap */
};

/* Each end is an i64, or 0 if it is unknown. Neither is further from zero than `size`. */
typedef struct {
    ir_value low;
    ir_value high;
    int64_t size;
} interval;

typedef struct {
    ir_func *to;
    const ir_func *from;
    ir_value *holds; /* NULL if only constants may be used */
    uint32_t visits;
} bounder;

static const interval unknown = {0};

static interval interval_of(bounder *b, ir_value v);

ir_value is_proven_below(ir_func *fn, ir_value value, int64_t limit)
{
    ir_inst test = {.op = IR_LT, .type = IR_BOOL, .flags = IR_AT_LAUNCH};
    test.arg[0] = value;
    test.arg[1] = ir_int(fn, IR_I64, limit);
    return ir_emit(fn, test);
}

static interval exactly(const bounder *b, int64_t number)
{
    if (number < -INT32_MAX || number > INT32_MAX)
        return unknown;
    ir_value value = ir_int(b->to, IR_I64, number);
    return (interval){value, value, llabs(number)};
}

static interval of_launch_value(const bounder *b, ir_inst inst)
{
    if (!b->holds)
        return unknown;
    ir_func *fn = b->to;
    ir_value value = ir_cast(fn, IR_I64, ir_emit(fn, inst));
    ir_value size = ir_binary(fn, IR_MAX, value, ir_unary(fn, IR_NEG, value));
    size = ir_binary(fn, IR_MAX, size, ir_int(fn, IR_I64, 0));
    *b->holds = ir_binary(fn, IR_AND, *b->holds, is_proven_below(fn, size, LARGEST_LAUNCH_VALUE));
    return (interval){value, value, LARGEST_LAUNCH_VALUE};
}

/* From zero up to, but not including, the high end of `count`. */
static interval below(const bounder *b, interval count)
{
    if (!count.high)
        return (interval){.low = exactly(b, 0).low};
    ir_value last = ir_binary(b->to, IR_SUB, count.high, ir_int(b->to, IR_I64, 1));
    return (interval){exactly(b, 0).low, last, count.size + 1};
}

static interval sum_of(const bounder *b, interval x, interval y)
{
    if (!x.low || !x.high || !y.low || !y.high || x.size + y.size > INT32_MAX)
        return unknown;
    return (interval){ir_binary(b->to, IR_ADD, x.low, y.low),
                      ir_binary(b->to, IR_ADD, x.high, y.high), x.size + y.size};
}

/* Scaling and dividing by a constant keep the order of values, or reverse it. */
static interval scaled(const bounder *b, ir_op op, interval x, int64_t factor)
{
    ir_value by = exactly(b, factor).low;
    if (!x.low || !x.high || !by || !factor || (op == IR_MUL && x.size * llabs(factor) > INT32_MAX))
        return unknown;
    ir_value low = ir_binary(b->to, op, x.low, by);
    ir_value high = ir_binary(b->to, op, x.high, by);
    int64_t size = op == IR_MUL ? x.size * llabs(factor) : x.size;
    return factor > 0 ? (interval){low, high, size} : (interval){high, low, size};
}

static ir_value extreme_end(const bounder *b, ir_op op, ir_value x, ir_value y, bool one_suffices)
{
    if (x && y)
        return ir_binary(b->to, op, x, y);
    return one_suffices ? x | y : 0;
}

static interval extreme_of(const bounder *b, ir_op op, interval x, interval y)
{
    return (interval){extreme_end(b, op, x.low, y.low, op == IR_MAX),
                      extreme_end(b, op, x.high, y.high, op == IR_MIN),
                      x.size > y.size ? x.size : y.size};
}

/* How many different values of the loop's counter can pass this check; 0 if any number can. */
static int64_t trips_that_pass(const ir_func *fn, ir_value loop, const ir_inst *check)
{
    if (check->op != IR_INDEX || !ir_is_constant(fn, check->arg[1]))
        return 0;
    int64_t extent = (int64_t)ir_at(fn, check->arg[1])->bits;
    const ir_inst *index = ir_at(fn, check->arg[0]);
    if (check->arg[0] == loop)
        return extent;

    for (int side = 0; side < 2 && (index->op == IR_ADD || index->op == IR_SUB); side++) {
        ir_value start = index->arg[!side];
        if (index->arg[side] == loop && (start < loop || ir_is_constant(fn, start)))
            return 2 * extent; /* an index may be negative */
    }
    return 0;
}

static interval trips_of(bounder *b, ir_value loop)
{
    const ir_inst *inst = ir_at(b->from, loop);
    interval trips = interval_of(b, inst->arg[0]);
    for (ir_value v = loop + 1; v < inst->link; v = ir_next(b->from, v)) {
        int64_t passing = trips_that_pass(b->from, loop, ir_at(b->from, v));
        if (passing > 0)
            trips = extreme_of(b, IR_MIN, trips, exactly(b, passing));
    }
    return trips;
}

static interval interval_of(bounder *b, ir_value v)
{
    const ir_inst *inst = ir_at(b->from, v);
    const ir_inst *second = ir_at(b->from, inst->arg[1]);
    if ((inst->type != IR_I32 && inst->type != IR_I64) || ++b->visits > MOST_VISITS)
        return unknown;

    switch (inst->op) {
    case IR_CONSTANT:
        return exactly(b, (int64_t)inst->bits);
    case IR_PARAM:
    case IR_DIM:
    case IR_SHAPE:
        return of_launch_value(b, *inst);
    case IR_TID:
        return below(
            b, of_launch_value(b, (ir_inst){.op = IR_DIM, .type = IR_I32, .bits = inst->bits}));
    case IR_LOOP:
        return below(b, trips_of(b, v));
    case IR_CAST:
    case IR_DIVISOR:
        return sum_of(b, interval_of(b, inst->arg[0]), exactly(b, 0));
    case IR_NEG:
        return scaled(b, IR_MUL, interval_of(b, inst->arg[0]), -1);
    case IR_MUL:
    case IR_DIV:
        if (second->op != IR_CONSTANT)
            return unknown;
        return scaled(b, inst->op, interval_of(b, inst->arg[0]), (int64_t)second->bits);
    case IR_ADD:
    case IR_SUB:
    case IR_MIN:
    case IR_MAX: {
        interval x = interval_of(b, inst->arg[0]);
        interval y = interval_of(b, inst->arg[1]);
        if (inst->op == IR_MIN || inst->op == IR_MAX)
            return extreme_of(b, inst->op, x, y);
        return sum_of(b, x, inst->op == IR_ADD ? y : scaled(b, IR_MUL, y, -1));
    }
    default:
        return unknown;
    }
}

ir_value launch_trip_bound(ir_func *to, const ir_func *from, ir_value loop, ir_value *holds)
{
    ir_value most = trips_of(&(bounder){to, from, holds, 0}, loop).high;
    return most ? ir_binary(to, IR_MAX, most, ir_int(to, IR_I64, 1)) : 0;
}

int64_t constant_trip_bound(ir_func *to, const ir_func *from, ir_value loop)
{
    return (int64_t)ir_at(to, launch_trip_bound(to, from, loop, NULL))->bits;
}
