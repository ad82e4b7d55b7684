#include "codegen/front/range.h"

#include "codegen/front/operator.h"

static const value *range_of(lowering *l, ir_value first, ir_value step, ir_value trips)
{
    const value **items = NEW_ARRAY(l->memory, const value *, RANGE_ITEMS);
    items[RANGE_FIRST] = value_scalar(l, first);
    items[RANGE_STEP] = value_scalar(l, step);
    items[RANGE_TRIPS] = value_scalar(l, trips);
    return value_new(l, (value){.kind = VALUE_RANGE, .items = items, .count = RANGE_ITEMS});
}

static bool is_natural_constant(const ir_func *fn, ir_value v)
{
    return ir_is_constant(fn, v) && (int64_t)ir_at(fn, v)->bits >= 0;
}

/* How far `high` is above `low`, or zero. It may wrap, and is exact if read as unsigned. */
static ir_value distance_up(ir_func *fn, ir_type counter, ir_value low, ir_value high)
{
    ir_value top = ir_cast(fn, counter, ir_binary(fn, IR_MAX, low, high));
    return ir_binary(fn, IR_SUB, top, ir_cast(fn, counter, low));
}

static ir_value count_trips(ir_func *fn, ir_type counter, ir_value start, ir_value stop,
                            ir_value step)
{
    ir_value zero = ir_int(fn, counter, 0);
    ir_value backwards = ir_binary(fn, IR_LT, step, zero);
    ir_value low = ir_ternary(fn, IR_SELECT, backwards, stop, start);
    ir_value high = ir_ternary(fn, IR_SELECT, backwards, start, stop);
    ir_value stride = ir_unary(fn, IR_ABS, step);
    bool is_unit = stride == ir_int(fn, counter, 1);
    bool cannot_wrap = is_natural_constant(fn, low) && ir_type_of(fn, low) != IR_U64;
    if (is_unit && low == zero)
        return high;

    ir_value trips = distance_up(fn, counter, low, high);
    if (!is_unit) {
        ir_type natural = counter == IR_I32 ? IR_U32 : IR_U64;
        ir_value one = ir_int(fn, natural, 1);
        ir_value last = ir_binary(fn, IR_SUB, ir_cast(fn, natural, trips), one);
        ir_value count =
            ir_binary(fn, IR_ADD, ir_binary(fn, IR_DIV, last, ir_cast(fn, natural, stride)), one);
        ir_value runs = ir_binary(fn, IR_AND, ir_binary(fn, IR_NE, trips, zero),
                                  ir_binary(fn, IR_NE, step, zero));
        trips = ir_ternary(fn, IR_SELECT, runs, ir_cast(fn, counter, count), zero);
    }
    if (!cannot_wrap)
        ir_assert(fn, ir_binary(fn, IR_LE, zero, trips),
                  "this range has more trips than its integer type can count");
    return trips;
}

const value *range_new(lowering *l, const value *start, const value *stop, const value *step)
{
    value_expect_integer(l, start, "a range's start");
    value_expect_integer(l, stop, "a range's end");
    value_expect_integer(l, step, "a range's step");
    const type *of = operator_common_type(l, (const value *[]){start, stop, step}, 3);
    ir_value first = value_convert(l, start, of, "this range's start")->scalars[0];
    ir_value end = value_convert(l, stop, of, "this range's end")->scalars[0];
    if (!value_is_literal(step))
        step = value_convert(l, step, of, "this range's step");

    /* The step is kept signed, so that an unsigned range can run backwards. */
    bool is_narrow = of->size < ir_type_size(IR_I32) || of->scalar == IR_I32;
    if (value_is_literal(step) && !value_fits(l, step, intern_scalar(IR_I32)))
        is_narrow = false;
    ir_type counter = is_narrow ? IR_I32 : IR_I64;
    ir_value by = value_cast(l, step, counter);
    return range_of(l, first, by, count_trips(l->fn, counter, first, end, by));
}

const value *range_at(lowering *l, const value *range, ir_value trip)
{
    ir_func *fn = l->fn;
    ir_value first = range->items[RANGE_FIRST]->scalars[0];
    ir_value offset = ir_binary(fn, IR_MUL, trip, range->items[RANGE_STEP]->scalars[0]);
    return value_scalar(l,
                        ir_binary(fn, IR_ADD, first, ir_cast(fn, ir_type_of(fn, first), offset)));
}

const value *range_reversed(lowering *l, const value *range)
{
    ir_func *fn = l->fn;
    ir_value trips = range->items[RANGE_TRIPS]->scalars[0];
    ir_value last_trip = ir_binary(fn, IR_SUB, trips, ir_int(fn, ir_type_of(fn, trips), 1));
    return range_of(l, range_at(l, range, last_trip)->scalars[0],
                    ir_unary(fn, IR_NEG, range->items[RANGE_STEP]->scalars[0]), trips);
}
