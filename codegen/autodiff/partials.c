#include "codegen/autodiff/partials.h"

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

static ir_value read_call(reader *in, ir_op op)
{
    ir_value operands[3] = {0};
    accept(in, '(');
    for (unsigned i = 0; i < ir_operand_count(op); i++) {
        operands[i] = read_sum(in);
        accept(in, ',');
    }
    accept(in, ')');
    return ir_ternary(in->fn, op, operands[0], operands[1], operands[2]);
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
    return read_call(in, ir_find_op(name, length));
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
    return ir_binary(fn, IR_MASKED, product, ir_binary(fn, IR_NE, factor, zero));
}

static ir_value scale(ir_func *fn, ir_value seed, ir_value partial, bool masks, int depth)
{
    ir_inst inst = *ir_at(fn, partial);
    bool has_constant_side = ir_is_constant(fn, inst.arg[1]) || ir_is_constant(fn, inst.arg[2]);
    if (inst.op == IR_SELECT && has_constant_side && depth < DEEPEST_SELECT) {
        ir_value yes = scale(fn, seed, inst.arg[1], masks, depth + 1);
        ir_value no = scale(fn, seed, inst.arg[2], masks, depth + 1);
        return ir_ternary(fn, IR_SELECT, inst.arg[0], yes, no);
    }

    double constant = inst.op == IR_CONSTANT ? ir_to_double(inst.type, inst.bits) : NAN;
    if (constant == 0)
        return partial;
    ir_value product = ir_binary(fn, IR_MUL, seed, partial);
    if (isfinite(constant) || !masks)
        return product;
    return zero_unless(fn, seed, product);
}

ir_value partial_apply(ir_func *fn, ir_op op, unsigned operand,
                       const ir_value inputs[PARTIAL_INPUTS], ir_value seed)
{
    reader in = {fn, partial_text(op, operand), ir_type_of(fn, seed), inputs};
    return scale(fn, seed, read_sum(&in), true, 0);
}

ir_value partial_push(ir_func *fn, ir_op op, unsigned operand,
                      const ir_value inputs[PARTIAL_INPUTS], ir_value tangent)
{
    reader in = {fn, partial_text(op, operand), ir_type_of(fn, tangent), inputs};
    return scale(fn, tangent, read_sum(&in), ir_ops[op].traits & IR_OP_SINGULAR, 0);
}
