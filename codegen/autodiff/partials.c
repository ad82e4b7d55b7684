#include "codegen/autodiff/partials.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "codegen/ir/build.h"

enum {
    DEEPEST_SELECT = 3
};

static const char input_letters[PARTIAL_INPUTS + 1] = "abcr";
static const char name_characters[] = "abcdefghijklmnopqrstuvwxyz0123456789";

typedef struct {
    ir_func *fn;
    const char *at;
    ir_type type;
    const ir_value *inputs;
} reader;

static const char *partial_text(ir_op op, unsigned operand)
{
    const char *at = ir_ops[op].partials;
    for (; operand > 0; operand--) {
        at += strcspn(at, ";");
        at += *at == ';';
    }
    return at + strspn(at, " ");
}

bool partial_exists(ir_op op, unsigned operand)
{
    return strcspn(partial_text(op, operand), ";") > 0;
}

bool partial_reads(ir_op op, unsigned operand, unsigned input)
{
    for (const char *at = partial_text(op, operand); *at && *at != ';';) {
        size_t length = strspn(at, name_characters);
        if (length == 1 && *at == input_letters[input])
            return true;
        at += length ? length : 1;
    }
    return false;
}

bool partial_has_factors(ir_op op, unsigned operand)
{
    const char *at = partial_text(op, operand);
    return at[strcspn(at, "|;")] == '|';
}

static bool accept(reader *in, char wanted)
{
    in->at += strspn(in->at, " ");
    bool found = *in->at == wanted;
    in->at += found;
    return found;
}

/* strtod() would follow the locale's decimal point. */
static ir_value read_number(reader *in)
{
    long double digits = 0;
    long double scale = 1;
    bool in_fraction = false;
    for (; *in->at == '.' || (*in->at >= '0' && *in->at <= '9'); in->at++) {
        if (*in->at == '.') {
            in_fraction = true;
            continue;
        }
        digits = 10 * digits + (*in->at - '0');
        scale *= in_fraction ? 10 : 1;
    }
    return ir_real(in->fn, in->type, (double)(digits / scale));
}

static ir_value read_sum(reader *in);

ir_value is_too_short(ir_func *fn, ir_value length)
{
    ir_type type = ir_type_of(fn, length);
    return ir_binary(fn, IR_LT, length, ir_real(fn, type, type == IR_F64 ? DBL_MIN : FLT_MIN));
}

static ir_value reciprocal(const reader *in, ir_value length)
{
    ir_func *fn = in->fn;
    ir_value inverse = ir_binary(fn, IR_DIV, ir_real(fn, in->type, 1), length);
    return ir_ternary(fn, IR_SELECT, is_too_short(fn, length), ir_real(fn, in->type, 0), inverse);
}

static bool is_named(const char *name, const char *wanted)
{
    return strncmp(name, wanted, strlen(wanted)) == 0;
}

static ir_value read_call(reader *in, const char *name, size_t length)
{
    ir_value operands[3] = {0};
    accept(in, '(');
    for (unsigned i = 0; !accept(in, ')'); i++) {
        operands[i] = read_sum(in);
        accept(in, ',');
    }
    ir_value a = operands[0];
    ir_value b = operands[1];
    if (is_named(name, "reciprocal("))
        return reciprocal(in, a);
    if (is_named(name, "unit("))
        return ir_ternary(in->fn, IR_UNIT, ir_binary(in->fn, IR_MUL, a, reciprocal(in, b)), a, b);
    return ir_ternary(in->fn, ir_find_op(name, length), a, b, operands[2]);
}

static ir_value read_factor(reader *in)
{
    if (accept(in, '-'))
        return ir_unary(in->fn, IR_NEG, read_factor(in));
    if (accept(in, '(')) {
        ir_value inner = read_sum(in);
        accept(in, ')');
        return inner;
    }
    if (*in->at >= '0' && *in->at <= '9')
        return read_number(in);

    const char *name = in->at;
    size_t length = strspn(name, name_characters);
    in->at += length;
    if (length == 1)
        return in->inputs[strchr(input_letters, *name) - input_letters];
    return read_call(in, name, length);
}

static ir_value read_product(reader *in)
{
    ir_value product = read_factor(in);
    for (;;) {
        if (accept(in, '*'))
            product = ir_binary(in->fn, IR_MUL, product, read_factor(in));
        else if (accept(in, '/'))
            product = ir_binary(in->fn, IR_DIV, product, read_factor(in));
        else
            return product;
    }
}

static ir_value read_sum(reader *in)
{
    ir_value sum = read_product(in);
    for (;;) {
        if (accept(in, '+'))
            sum = ir_binary(in->fn, IR_ADD, sum, read_product(in));
        else if (accept(in, '-'))
            sum = ir_binary(in->fn, IR_SUB, sum, read_product(in));
        else
            return sum;
    }
}

ir_value zero_unless(ir_func *fn, ir_value factor, ir_value product)
{
    ir_value zero = ir_real(fn, ir_type_of(fn, factor), 0);
    ir_value mask = ir_binary(fn, IR_NE, factor, zero);
    if (ir_is_constant(fn, mask) && ir_at(fn, mask)->bits)
        return product;
    return ir_binary(fn, IR_MASKED, product, mask);
}

ir_value only_where(ir_func *fn, ir_value condition, ir_value term)
{
    return ir_ternary(fn, IR_SELECT, condition, term, ir_real(fn, ir_type_of(fn, term), 0));
}

/* `value` times `factor`. Unless `seed` is 0, that is zero wherever the seed is. */
static ir_value scale(ir_func *fn, ir_value value, ir_value factor, ir_value seed, int depth)
{
    ir_inst inst = *ir_at(fn, factor);
    bool has_constant_side = ir_is_constant(fn, inst.arg[1]) || ir_is_constant(fn, inst.arg[2]);
    if (inst.op == IR_SELECT && has_constant_side && depth < DEEPEST_SELECT) {
        ir_value yes = scale(fn, value, inst.arg[1], seed, depth + 1);
        ir_value no = scale(fn, value, inst.arg[2], seed, depth + 1);
        return ir_ternary(fn, IR_SELECT, inst.arg[0], yes, no);
    }

    double constant = inst.op == IR_CONSTANT ? ir_to_double(inst.type, inst.bits) : NAN;
    if (constant == 0)
        return factor;
    ir_value product = ir_binary(fn, IR_MUL, value, factor);
    if (!seed || (isfinite(constant) && value == seed))
        return product;
    return zero_unless(fn, seed, product);
}

ir_value partial_times(ir_func *fn, ir_op op, unsigned operand,
                       const ir_value inputs[PARTIAL_INPUTS], ir_value seed, unsigned masks)
{
    reader in = {fn, partial_text(op, operand), ir_type_of(fn, seed), inputs};
    ir_value first = read_sum(&in);
    ir_value mask = masks & ZERO_SEED_WINS ? seed : 0;
    if (!accept(&in, '|')) {
        ir_value product = scale(fn, seed, first, mask, 0);
        return masks & ZERO_PARTIAL_WINS ? zero_unless(fn, first, product) : product;
    }

    ir_value second = read_sum(&in);
    ir_value product = scale(fn, scale(fn, seed, first, 0, 0), second, mask, 0);
    if (masks & ZERO_PARTIAL_WINS)
        product = zero_unless(fn, first, zero_unless(fn, second, product));
    return product;
}

ir_value partial_apply(ir_func *fn, ir_op op, unsigned operand,
                       const ir_value inputs[PARTIAL_INPUTS], ir_value seed)
{
    return partial_times(fn, op, operand, inputs, seed, ZERO_SEED_WINS);
}

bool partial_split(ir_func *fn, ir_op op, unsigned operand, const ir_value inputs[PARTIAL_INPUTS],
                   ir_value seed, ir_value *factor, ir_value *weight)
{
    reader in = {fn, partial_text(op, operand), ir_type_of(fn, seed), inputs};
    if (!partial_has_factors(op, operand))
        return false;
    ir_value first = read_sum(&in);
    accept(&in, '|');
    ir_value second = read_sum(&in);
    if (op == IR_POW && ir_is_constant(fn, second))
        return false;
    *factor = first;
    *weight = scale(fn, seed, second, seed, 0);
    return true;
}

ir_value partial_push(ir_func *fn, ir_op op, unsigned operand,
                      const ir_value inputs[PARTIAL_INPUTS], ir_value tangent)
{
    unsigned masks = ir_ops[op].traits & IR_OP_SINGULAR ? ZERO_SEED_WINS : 0;
    masks |= ir_ops[op].traits & IR_OP_SATURATES ? ZERO_PARTIAL_WINS : 0;
    return partial_times(fn, op, operand, inputs, tangent, masks);
}
