#include "codegen/autodiff/series.h"

#include <math.h>

#include "codegen/autodiff/partials.h"
#include "codegen/ir/build.h"

enum {
    DEEPEST_FACTOR = 6,
    HIGHEST_POWER = 4,
    SERIES_TERMS = 3
};

static ir_value strip_powers(ir_func *fn, ir_value length, ir_value product, int depth, int *power)
{
    ir_inst inst = *ir_at(fn, product);
    if (product == length) {
        ++*power;
        return ir_real(fn, inst.type, 1);
    }
    if (inst.op != IR_MUL || depth > DEEPEST_FACTOR)
        return product;
    ir_value left = strip_powers(fn, length, inst.arg[0], depth + 1, power);
    return ir_binary(fn, IR_MUL, left, strip_powers(fn, length, inst.arg[1], depth + 1, power));
}

ir_value without_powers(ir_func *fn, ir_value length, ir_value product)
{
    int power = 0;
    return strip_powers(fn, length, product, 0, &power);
}

static bool is_component(const ir_func *fn, ir_value length, ir_value value)
{
    const ir_value *parts = ir_at(fn, length)->arg;
    return !ir_is_constant(fn, value) &&
           (value == parts[0] || value == parts[1] || value == parts[2]);
}

/* Emits a value over the length, if each of its terms has a component as a factor; else 0. */
static ir_value with_direction(ir_func *fn, ir_value length, ir_value value, int depth)
{
    ir_inst inst = *ir_at(fn, value);
    if (is_component(fn, length, value))
        return ir_ternary(fn, IR_UNIT, ir_real(fn, inst.type, 0), value, length);
    if (inst.op == IR_CONSTANT)
        return ir_to_double(inst.type, inst.bits) == 0 ? value : 0;
    bool is_sum = inst.op == IR_ADD || inst.op == IR_SUB;
    if (depth > DEEPEST_FACTOR ||
        !(is_sum || is_product(inst.op) || inst.op == IR_NEG || inst.op == IR_DIV))
        return 0;

    int side = 0;
    ir_value part = with_direction(fn, length, inst.arg[0], depth + 1);
    if (!part && is_product(inst.op))
        part = with_direction(fn, length, inst.arg[++side], depth + 1);
    inst.arg[side] = part;
    int addend = is_sum ? 1 : 2;
    if (part && inst.arg[addend]) {
        part = with_direction(fn, length, inst.arg[addend], depth + 1);
        inst.arg[addend] = part;
    }
    inst.text = NULL;
    return part ? ir_emit(fn, inst) : 0;
}

/* Derivatives by the length, of the values from it on. */
typedef struct {
    ir_value slope;  /* 0 for none */
    bool has_vector; /* it depends on the vector in another way too */
    bool is_known;
} derivative_note;

typedef struct {
    ir_func *fn;
    ir_value length;
    LIST(derivative_note) of;
} differentiator;

static derivative_note by_length(differentiator *d, ir_value value)
{
    ir_func *fn = d->fn;
    ir_inst inst = *ir_at(fn, value);
    if (value == d->length)
        return (derivative_note){.slope = ir_real(fn, inst.type, 1)};
    if (is_component(fn, d->length, value) || inst.op == IR_UNIT)
        return (derivative_note){.has_vector = true};
    if (value < d->length || !ir_is_float(inst.type))
        return (derivative_note){0};
    while (d->of.count <= value - d->length)
        PUSH(fn->memory, &d->of, (derivative_note){0});
    if (d->of.items[value - d->length].is_known)
        return d->of.items[value - d->length];

    derivative_note made = {.is_known = true};
    const ir_value inputs[] = {inst.arg[0], inst.arg[1], inst.arg[2], value};
    for (unsigned i = 0; i < PARTIAL_RESULT && inst.op != IR_CARRY && inst.op != IR_PHI; i++) {
        derivative_note operand = by_length(d, inst.arg[i]);
        made.has_vector |= operand.has_vector;
        if (operand.slope && inst.op == IR_MASKED) {
            made.slope = operand.slope;
        } else if (operand.slope && !ir_is_arithmetic(inst.op)) {
            made.has_vector = true;
        } else if (operand.slope && partial_exists(inst.op, i)) {
            ir_value term = partial_times(fn, inst.op, i, inputs, operand.slope, 0);
            made.slope = made.slope ? ir_binary(fn, IR_ADD, made.slope, term) : term;
        }
    }
    d->of.items[value - d->length] = made;
    return made;
}

/* If g and its derivatives below the k-th are zero at zero, then g(t) / t^k is the sum over j of
 * (-t)^j times the (k + j)-th derivative at t, over (k - 1)! j! (k + j). */
static ir_value over_power(differentiator *d, ir_value g, int power)
{
    ir_func *fn = d->fn;
    ir_inst inst = *ir_at(fn, g);
    for (int side = 0; side < 2 && inst.op == IR_MUL; side++) {
        if (by_length(d, inst.arg[side]).slope)
            continue;
        ir_value other = over_power(d, inst.arg[!side], power);
        return other ? ir_binary(fn, IR_MUL, inst.arg[side], other) : 0;
    }
    if (by_length(d, g).has_vector)
        return 0;

    ir_value zero = ir_real(fn, inst.type, 0);
    ir_value vanishes = ir_int(fn, IR_BOOL, true);
    double factorial = 1;
    for (int k = 0; k < power; k++) {
        vanishes = ir_binary(fn, IR_AND, vanishes, ir_binary(fn, IR_EQ, g, zero));
        g = by_length(d, g).slope;
        if (!g)
            return 0;
        factorial *= k ? k : 1;
    }
    ir_value sum = ir_real(fn, inst.type, -0.0);
    ir_value monomial = ir_real(fn, inst.type, 1);
    for (int j = 0; j < SERIES_TERMS && g; j++) {
        ir_value weight = ir_real(fn, inst.type, 1 / (factorial * (power + j)));
        ir_value term = ir_binary(fn, IR_MUL, monomial, ir_binary(fn, IR_MUL, g, weight));
        sum = ir_binary(fn, IR_ADD, sum, term);
        monomial = ir_binary(fn, IR_MUL, monomial, d->length);
        factorial *= -(j + 1);
        g = j + 1 < SERIES_TERMS ? by_length(d, g).slope : 0;
    }
    return ir_ternary(fn, IR_SELECT, vanishes, sum, ir_real(fn, inst.type, NAN));
}

ir_value quotient_at_rest(ir_func *fn, ir_value length, ir_value a, ir_value b)
{
    int power = 0;
    ir_value rest = strip_powers(fn, length, b, 0, &power);
    int cancelled = 0;
    ir_value bare = strip_powers(fn, length, a, 0, &cancelled);
    if (power && cancelled) {
        for (a = bare; cancelled > power; cancelled--)
            a = ir_binary(fn, IR_MUL, a, length);
        power -= cancelled;
    }
    for (; power > 0; power--) {
        ir_value directed = with_direction(fn, length, a, 0);
        if (!directed)
            break;
        a = directed;
    }
    differentiator d = {.fn = fn, .length = length};
    if (power)
        a = power <= HIGHEST_POWER ? over_power(&d, a, power) : 0;
    return a ? ir_binary(fn, IR_DIV, a, rest) : 0;
}
