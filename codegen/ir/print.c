#include "codegen/ir/print.h"

#include <inttypes.h>
#include <math.h>

static void print_constant(text *out, const ir_inst *inst)
{
    double value = ir_to_double(inst->type, inst->bits);
    if (inst->type == IR_BOOL)
        text_puts(out, inst->bits ? "true" : "false");
    else if (ir_is_signed(inst->type))
        text_printf(out, "%" PRId64, (int64_t)inst->bits);
    else if (!ir_is_float(inst->type))
        text_printf(out, "%" PRIu64, inst->bits);
    else if (isnan(value))
        text_puts(out, "nan");
    else if (isinf(value))
        text_puts(out, value < 0 ? "-inf" : "inf");
    else if (value == trunc(value) && fabs(value) < INT32_MAX)
        text_printf(out, "%s%d.0", signbit(value) ? "-" : "", (int)fabs(value));
    else
        text_hex_float(out, value);
}

static void print_quoted(text *out, const char *string)
{
    text_puts(out, " \"");
    for (; *string; string++) {
        if (*string == '\n')
            text_puts(out, "\\n");
        else
            text_append(out, string, 1);
    }
    text_puts(out, "\"");
}

static void print_operands(text *out, const ir_func *fn, const ir_inst *inst)
{
    const char *separator = " ";
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        if (!inst->arg[i])
            continue;
        text_puts(out, separator);
        separator = ", ";
        if (ir_is_constant(fn, inst->arg[i]))
            print_constant(out, ir_at(fn, inst->arg[i]));
        else
            text_printf(out, "%%%u", inst->arg[i]);
    }
}

static void print_details(text *out, const ir_func *fn, const ir_inst *inst)
{
    if (inst->op == IR_PARAM)
        text_printf(out, " %s", fn->params.items[inst->bits].name);
    else if (inst->op == IR_TID || inst->op == IR_DIM || inst->op == IR_SHAPE)
        text_printf(out, " axis %" PRIu64, inst->bits);
    else if (inst->op == IR_LOCAL)
        text_printf(out, " [%" PRIu64 "]", inst->bits);
    else if (inst->op == IR_LOCAL_STORE && inst->bits)
        text_printf(out, " by %s", ir_ops[inst->bits].name);
    else if (inst->op == IR_LOOP && inst->bits)
        text_puts(out, " parallel");
    else if (inst->op == IR_MATRIX)
        text_printf(out, " [%d, %d]", (int)(inst->bits >> 32), (int)(inst->bits & INT32_MAX));
    else if (ir_is_access(inst->op) && inst->bits)
        text_printf(out, " at +%" PRIu64, inst->bits);

    if (inst->flags & IR_PASSIVE)
        text_puts(out, " passive");
    if (inst->flags & IR_UNCHECKED)
        text_puts(out, " unchecked");
    if (inst->flags & IR_RARE)
        text_puts(out, " rarely");

    if (inst->text && (inst->op == IR_PRINT || inst->op == IR_ASSERT || inst->op == IR_NATIVE))
        print_quoted(out, inst->text);
    else if (inst->text && inst->op != IR_PARAM)
        text_printf(out, "  ; %s", inst->text);
}

static bool has_result(const ir_inst *inst)
{
    return inst->type != IR_VOID && inst->op != IR_STORE && inst->op != IR_ACCUMULATE &&
           !ir_writes_local(inst->op) && inst->op != IR_PROPAGATE;
}

static void print_instruction(text *out, const ir_func *fn, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    text_puts(out, "    ");
    for (ir_value region = inst->region; region; region = ir_at(fn, region)->region)
        text_puts(out, "    ");

    if (has_result(inst) || inst->op == IR_ARGUMENT || inst->op == IR_NATIVE)
        text_printf(out, "%%%u: %s = ", v, ir_type_name(inst->type));
    text_puts(out, ir_ops[inst->op].name);
    if (inst->root != IR_NO_ROOT)
        text_printf(out, " %s", fn->roots.items[inst->root].name);
    if (inst->op == IR_END && inst->arg[0])
        text_puts(out, " while");
    print_operands(out, fn, inst);
    print_details(out, fn, inst);
    text_puts(out, "\n");
}

void ir_print(text *out, const ir_func *fn)
{
    text_printf(out, "kernel %s\n", fn->name);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool empty_else = inst->op == IR_ELSE && inst->link == v + 1;
        if (inst->op != IR_CONSTANT && !empty_else)
            print_instruction(out, fn, v);
    }
}
