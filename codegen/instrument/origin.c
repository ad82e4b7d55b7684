#include "codegen/instrument/origin.h"

#include <stdio.h>

#include "codegen/instrument/instrument.h"
#include "codegen/ir/build.h"
#include "support/number_text.h"

enum {
    BYTE_BITS = 8,
    F32_SIGN_AND_EXPONENT = 9,
    F64_SIGN_AND_EXPONENT = 12,
    BITS_PER_DIGIT = 3, /* rounded down */
    MOST_DIGITS = 8
};

/* How an op's operands share their bits. Each is cut short as a float of this type. */
typedef struct {
    ir_type type;
    unsigned count; /* 0 if they are no floats */
    unsigned kept;  /* bits of each */
    unsigned dropped;
} packing;

static packing packing_of(const ir_func *fn, const ir_inst *inst)
{
    ir_type type = ir_type_of(fn, inst->arg[0]);
    if (!ir_is_float(type))
        return (packing){0};
    packing form = {.type = type == IR_F64 ? IR_F64 : IR_F32, .count = 1};
    while (form.count < IR_MAX_OPERANDS && inst->arg[form.count])
        form.count++;
    unsigned width = BYTE_BITS * (unsigned)ir_type_size(form.type);
    form.kept = ORIGIN_OPERAND_BITS / form.count < width ? ORIGIN_OPERAND_BITS / form.count : width;
    form.dropped = width - form.kept;
    return form;
}

static unsigned op_shift(bool in_adjoint)
{
    return ORIGIN_LOW_BITS + (in_adjoint ? 0 : ORIGIN_OPERAND_BITS);
}

int64_t origin_of_op(const ir_func *fn, ir_value v, bool firm, bool in_adjoint)
{
    return (int64_t)(fn->insts.count - v) << op_shift(in_adjoint) | (firm ? ORIGIN_FIRM : 0);
}

ir_value origin_of_operands(ir_func *fn, const ir_inst *inst)
{
    packing form = packing_of(fn, inst);
    ir_value packed = ir_int(fn, IR_I64, ORIGIN_HAS_OPERANDS);
    for (unsigned i = 0; i < form.count; i++) {
        ir_type as_bits = ir_unsigned_like(form.type);
        ir_value bits = ir_bitcast(fn, as_bits, ir_cast(fn, form.type, inst->arg[i]));
        bits = ir_cast(fn, IR_I64, ir_binary(fn, IR_SHR, bits, ir_int(fn, as_bits, form.dropped)));
        bits = ir_binary(fn, IR_SHL, bits, ir_int(fn, IR_I64, ORIGIN_LOW_BITS + i * form.kept));
        packed = ir_binary(fn, IR_OR, packed, bits);
    }
    return packed;
}

/* As in " from about 1 and 0". */
static size_t describe_operands(const ir_func *fn, const ir_inst *made, uint64_t origin, char *out,
                                size_t size)
{
    packing form = packing_of(fn, made);
    unsigned before_digits = form.type == IR_F64 ? F64_SIGN_AND_EXPONENT : F32_SIGN_AND_EXPONENT;
    size_t length = 0;
    for (unsigned i = 0; i < form.count && length < size; i++) {
        int digits = form.dropped ? (int)(form.kept - before_digits) / BITS_PER_DIGIT : MOST_DIGITS;
        uint64_t bits = origin >> (ORIGIN_LOW_BITS + i * form.kept) & ((1ULL << form.kept) - 1);
        const char *first = form.dropped ? " from about " : " from ";
        const char *later = i + 1 < form.count ? ", " : " and ";
        number_text operand = spell_number(ir_to_double(form.type, bits << form.dropped), digits);
        length +=
            (size_t)snprintf(out + length, size - length, "%s%s", i ? later : first, operand.text);
    }
    return length;
}

static int describe_op(const struct fp_origins *origins, const ir_inst *made, const char *what,
                       char *out, size_t size)
{
    const ir_func *fn = origins->fn;
    const char *array = ir_is_access(made->op) ? fn->roots.items[made->root].name : NULL;
    if (made->op == IR_PARAM)
        return snprintf(out, size, "argument '%s' is %s", fn->params.items[made->bits].name, what);
    if (made->op == IR_ACCUMULATE || made->op == IR_ATOMIC_ADD)
        return snprintf(out, size, "the sum in '%s' becomes %s", array, what);
    if (array)
        return snprintf(out, size, "'%s' holds %s", array, what);
    if (origins->in_adjoint)
        return snprintf(out, size, "the derivative here is %s", what);
    if (made->op == IR_NATIVE_RESULT)
        return snprintf(out, size, "native code gives %s", what);
    bool in_builtin = made->loc && made->loc->in_builtin;
    return snprintf(out, size, "'%s'%s gives %s", ir_ops[made->op].name,
                    in_builtin ? " inside this builtin" : "", what);
}

bool describe_fp_fault(const ir_func *fn, const ir_fault *fault, char *cause, size_t size,
                       const source_loc **loc)
{
    const ir_inst *check = ir_at(fn, fault->site);
    if (check->op != IR_ASSERT || !check->arg[1] || !fn->origins)
        return false;
    const ir_func *plain = fn->origins->fn;
    uint64_t origin = (uint64_t)(fault->extent & (ORIGIN_FIRM - 1));
    uint32_t distance = (uint32_t)(origin >> op_shift(fn->origins->in_adjoint));
    const ir_inst *made = ir_at(plain, plain->insts.count - distance);
    const char *what = origin & CLASS_NAN ? "a NaN" : "an infinity";
    *loc = made->loc && made->op != IR_PARAM ? made->loc : check->loc;

    size_t length = (size_t)describe_op(fn->origins, made, what, cause, size);
    if (length < size && (origin & ORIGIN_HAS_OPERANDS))
        length += describe_operands(plain, made, origin, cause + length, size - length);
    if (length >= size)
        return true;
    if (fn->origins->in_adjoint)
        (void)snprintf(cause + length, size - length, ", in backward");
    else if (check->loc && check->loc->line != (*loc)->line)
        (void)snprintf(cause + length, size - length, ", which line %u goes on to use",
                       check->loc->line);
    return true;
}
