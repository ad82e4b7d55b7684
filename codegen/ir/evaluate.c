#include "codegen/ir/evaluate.h"

#include <math.h>

enum {
    NEWTON_STEPS = 12
};

static const double half_root_pi = 0.886226925452758;

/* Solves erfc(x) = p for p up to 1, by Newton's method on log(erfc), which is concave. */
static double erfc_root(double p)
{
    if (!(p > 0))
        return p == 0 ? INFINITY : NAN;
    long double target = logl(p);
    long double x = sqrtl(-target);
    for (int step = 0; step < NEWTON_STEPS; step++) {
        long double value = logl(erfcl(x));
        x += (value - target) * half_root_pi * expl(x * x + value);
    }
    return (double)x;
}

static double inverse_erf(double y)
{
    if (!(fabs(y) < 0.5))
        return copysign(erfc_root(1 - fabs(y)), y);
    long double x = y * half_root_pi;
    for (int step = 0; step < NEWTON_STEPS; step++)
        x -= (erfl(x) - y) * half_root_pi * expl(x * x);
    return (double)x;
}

static double inverse_erfc(double p)
{
    return p < 0.5 ? erfc_root(p) : inverse_erf(1 - p);
}

static double sech_squared(double x)
{
    double secant = 1 / cosh(x);
    return secant * secant;
}

static double (*const unary_functions[IR_OP_COUNT])(double) = {
    [IR_ABS] = fabs,    [IR_FLOOR] = floor,
    [IR_CEIL] = ceil,   [IR_TRUNC] = trunc,
    [IR_ROUND] = round, [IR_RINT] = rint,
    [IR_SQRT] = sqrt,   [IR_CBRT] = cbrt,
    [IR_EXP] = exp,     [IR_LOG] = log,
    [IR_LOG2] = log2,   [IR_LOG10] = log10,
    [IR_SIN] = sin,     [IR_COS] = cos,
    [IR_TAN] = tan,     [IR_ASIN] = asin,
    [IR_ACOS] = acos,   [IR_ATAN] = atan,
    [IR_SINH] = sinh,   [IR_COSH] = cosh,
    [IR_TANH] = tanh,   [IR_SECH2] = sech_squared,
    [IR_ERF] = erf,     [IR_ERFINV] = inverse_erf,
    [IR_ERFC] = erfc,   [IR_ERFCINV] = inverse_erfc,
};

static double (*const binary_functions[IR_OP_COUNT])(double, double) = {
    [IR_REM] = fmod,          [IR_MIN] = fmin, [IR_MAX] = fmax,
    [IR_COPYSIGN] = copysign, [IR_POW] = pow,  [IR_ATAN2] = atan2,
};

static double sum_of_squares(ir_type type, double a, double b, double c)
{
    if (type == IR_F64)
        return a * a + b * b + c * c;
    return (float)a * (float)a + (float)b * (float)b + (float)c * (float)c;
}

/* The same steps as aj_norm on each target. */
static double norm(ir_type type, double a, double b, double c)
{
    double least = type == IR_F64 ? 0x1p-900 : 0x1p-96;
    double step = type == IR_F64 ? 0x1p600 : 0x1p96;
    double sum = sum_of_squares(type, a, b, c);
    double scale = isinf(sum) ? 1 / step : 1;
    if (sum < least)
        scale = step;
    double root = sqrt(sum_of_squares(type, a * scale, b * scale, c * scale));
    return (type == IR_F64 ? root : (float)root) / scale;
}

/* A double is wide enough that rounding + - * / and sqrt twice equals rounding them once. */
static double compute_float(ir_op op, ir_type type, double a, double b, double c)
{
    switch (op) {
    case IR_ADD:
        return a + b;
    case IR_SUB:
        return a - b;
    case IR_MUL:
        return a * b;
    case IR_DIV:
        return a / b;
    case IR_NEG:
        return -a;
    case IR_NORM:
        return norm(type, a, b, c);
    case IR_FMA:
        return type == IR_F64 ? fma(a, b, c) : fmaf((float)a, (float)b, (float)c);
    default:
        return unary_functions[op] ? unary_functions[op](a) : binary_functions[op](a, b);
    }
}

static ir_bits evaluate_float(ir_op op, ir_type type, double a, double b, double c)
{
    switch (op) {
    case IR_EQ:
        return a == b;
    case IR_NE:
        return a != b;
    case IR_LT:
        return a < b;
    case IR_LE:
        return a <= b;
    default:
        return ir_from_double(type, compute_float(op, type, a, b, c));
    }
}

static bool less(ir_type type, ir_bits a, ir_bits b)
{
    return ir_is_signed(type) ? (int64_t)a < (int64_t)b : a < b;
}

static ir_bits quotient(ir_type type, ir_bits a, ir_bits b)
{
    if (b == 0)
        return 0;
    if (!ir_is_signed(type))
        return a / b;
    return (int64_t)b == -1 ? -a : (ir_bits)((int64_t)a / (int64_t)b);
}

static ir_bits compute_integer(ir_op op, ir_type type, ir_bits a, ir_bits b)
{
    ir_bits shift = b & (8 * ir_type_size(type) - 1);
    switch (op) {
    case IR_ADD:
        return a + b;
    case IR_SUB:
        return a - b;
    case IR_MUL:
        return a * b;
    case IR_DIV:
        return quotient(type, a, b);
    case IR_REM:
        return b ? a - quotient(type, a, b) * b : 0;
    case IR_NEG:
        return -a;
    case IR_ABS:
        return less(type, a, 0) ? -a : a;
    case IR_MIN:
        return less(type, a, b) ? a : b;
    case IR_MAX:
        return less(type, a, b) ? b : a;
    case IR_AND:
        return a & b;
    case IR_OR:
        return a | b;
    case IR_XOR:
        return a ^ b;
    case IR_SHL:
        return a << shift;
    case IR_SHR:
        return less(type, a, 0) ? ~(~a >> shift) : a >> shift;
    case IR_EQ:
        return a == b;
    case IR_NE:
        return a != b;
    case IR_LT:
        return less(type, a, b);
    case IR_LE:
        return !less(type, b, a);
    default:
        return ~a; /* IR_NOT */
    }
}

ir_bits ir_evaluate_op(ir_op op, ir_type type, ir_bits a, ir_bits b, ir_bits c)
{
    if (op == IR_SELECT)
        return a ? b : c;
    if (!ir_is_float(type))
        return ir_wrap(type, compute_integer(op, type, a, b));
    return evaluate_float(op, type, ir_to_double(type, a), ir_to_double(type, b),
                          ir_to_double(type, c));
}

ir_bits ir_evaluate(const ir_func *fn, const ir_inst *inst, ir_bits a, ir_bits b, ir_bits c)
{
    ir_type type = ir_operand_type(fn, inst);
    if (inst->op == IR_CAST)
        return ir_convert(inst->type, type, a);
    if (inst->op == IR_BITCAST)
        return ir_wrap(inst->type, a);
    return ir_evaluate_op(inst->op, type, a, b, c);
}

ir_bits ir_launch_value(const ir_inst *inst, const ir_arguments *arguments)
{
    switch (inst->op) {
    case IR_PARAM:
        return arguments->params[inst->bits];
    case IR_DIM:
        return (ir_bits)arguments->dim[inst->bits];
    case IR_SHAPE:
        return (ir_bits)arguments->roots[inst->root].shape[inst->bits];
    default:
        return inst->bits;
    }
}
