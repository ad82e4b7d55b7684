/* Interval arithmetic, as a launch runs it. A result that might wrap is the whole of its type.
 *
 * No guard narrows what comes of a product that might wrap. Such an index keeps its check, which
 * tells pass_own_cells() that distant threads may get the same one. */
#include "codegen/ir/range_formula.h"

enum {
    LONGEST_SHIFT = 62 /* whose power of two an i64 holds */
};

static const range empty = {1, 0};
static const range anything = {INT64_MIN, INT64_MAX};

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static range exactly(int64_t value)
{
    return (range){value, value};
}

static range whole_type(ir_type type)
{
    size_t width = 8 * ir_type_size(type);
    if (width == 64)
        return anything;
    int64_t count = (int64_t)1 << width;
    return ir_is_signed(type) ? (range){-count / 2, count / 2 - 1} : (range){0, count - 1};
}

static range sum(range a, range b)
{
    range r;
    bool wraps = __builtin_add_overflow(a.low, b.low, &r.low) ||
                 __builtin_add_overflow(a.high, b.high, &r.high);
    return wraps ? anything : r;
}

static range negation(range a)
{
    return a.low == INT64_MIN ? anything : (range){-a.high, -a.low};
}

static range product(range a, range b)
{
    range r = {INT64_MAX, INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t value = 0;
        if (__builtin_mul_overflow(corner & 1 ? a.low : a.high, corner & 2 ? b.low : b.high,
                                   &value))
            return anything;
        r = (range){smaller(r.low, value), larger(r.high, value)};
    }
    return r;
}

static range quotient(range a, range b)
{
    if (b.low <= 0)
        return anything;
    return (range){smaller(a.low / b.low, a.low / b.high), larger(a.high / b.low, a.high / b.high)};
}

static range remainder_of(range a, range b)
{
    if (b.low <= 0)
        return anything;
    return (range){larger(smaller(a.low, 0), 1 - b.high), smaller(larger(a.high, 0), b.high - 1)};
}

static range bitwise_and(range a, range b)
{
    if (a.low < 0 && b.low < 0)
        return anything;
    return (range){0, smaller(a.low < 0 ? INT64_MAX : a.high, b.low < 0 ? INT64_MAX : b.high)};
}

static range shift(const range_node *node, range a, range b)
{
    int64_t longest = smaller((int64_t)(8 * ir_type_size(node->type)) - 1, LONGEST_SHIFT);
    if (b.low != b.high || b.low < 0 || b.low > longest)
        return anything;
    range power = exactly((int64_t)1 << b.low);
    if (node->op == IR_SHL)
        return product(a, power);
    return a.low < 0 ? anything : quotient(a, power);
}

static range operation(const range_node *node, range a, range b)
{
    switch (node->op) {
    case IR_ADD:
        return sum(a, b);
    case IR_SUB:
        return b.low == INT64_MIN ? anything : sum(a, negation(b));
    case IR_NEG:
        return negation(a);
    case IR_MUL:
        return product(a, b);
    case IR_DIV:
        return quotient(a, b);
    case IR_REM:
        return remainder_of(a, b);
    case IR_MIN:
        return (range){smaller(a.low, b.low), smaller(a.high, b.high)};
    case IR_MAX:
        return (range){larger(a.low, b.low), larger(a.high, b.high)};
    case IR_AND:
        return bitwise_and(a, b);
    case IR_XOR:
        return a.low < 0 || b.low < 0 ? anything : (range){0, sum(a, b).high};
    case IR_SHL:
    case IR_SHR:
        return shift(node, a, b);
    default:
        return a; /* a cast */
    }
}

static range below(range limit)
{
    return limit.high > 0 ? (range){0, limit.high - 1} : empty;
}

static range evaluate(const range_node *node, range a, range b, const ir_arguments *arguments)
{
    switch (node->kind) {
    case RANGE_CONSTANT:
        return exactly(node->number);
    case RANGE_PARAM:
        return exactly((int64_t)arguments->params[node->number]);
    case RANGE_DIM:
        return exactly(arguments->dim[node->number]);
    case RANGE_SHAPE:
        return exactly(arguments->roots[node->root].shape[node->number]);
    case RANGE_COUNTER:
        return below(a);
    case RANGE_INDEX:
        return a.low >= 0 && a.high < b.high ? a : below(b);
    case RANGE_EITHER:
        return (range){smaller(a.low, b.low), larger(a.high, b.high)};
    case RANGE_AT_MOST:
        return (range){a.low, smaller(a.high, sum(b, exactly(-node->number)).high)};
    case RANGE_AT_LEAST:
        return (range){larger(a.low, sum(b, exactly(node->number)).low), a.high};
    case RANGE_OPERATION:
        return operation(node, a, b);
    default:
        return anything;
    }
}

static bool is_guard(const range_node *node)
{
    return node->kind == RANGE_AT_MOST || node->kind == RANGE_AT_LEAST;
}

static bool comes_of_wrapped_product(const range_node *node, range result, const bool *wrapped)
{
    if (node->kind != RANGE_OPERATION)
        return is_guard(node) && wrapped[node->a];
    range limits = whole_type(node->type);
    bool is_whole = result.low == limits.low && result.high == limits.high;
    return wrapped[node->a] || wrapped[node->b] || (node->op == IR_MUL && is_whole);
}

static range evaluate_in_type(const range_node *node, range a, range b,
                              const ir_arguments *arguments)
{
    bool a_empty = a.low > a.high;
    if (a_empty || b.low > b.high) {
        range other = a_empty ? b : a;
        return node->kind == RANGE_EITHER ? other : empty;
    }
    range r = evaluate(node, a, b, arguments);
    range limits = whole_type(node->type);
    bool might_wrap = r.low <= r.high && (r.low < limits.low || r.high > limits.high);
    return might_wrap ? limits : r;
}

void range_evaluate_nodes(const range_node *nodes, uint32_t count, const ir_arguments *arguments,
                          range *out)
{
    bool wrapped[MAX_RANGE_FORMULAS] = {false};
    out[0] = anything;
    for (uint32_t i = 1; i < count; i++) {
        const range_node *node = &nodes[i];
        if (is_guard(node) && wrapped[node->a])
            out[i] = out[node->a];
        else
            out[i] = evaluate_in_type(node, out[node->a], out[node->b], arguments);
        wrapped[i] = comes_of_wrapped_product(node, out[i], wrapped);
    }
}
