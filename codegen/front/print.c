#include "codegen/front/print.h"

#include <inttypes.h>
#include <string.h>

#include "support/text.h"

enum {
    MOST_ARGUMENTS = 32, /* CUDA's printf drops any more */
    MOST_WIDTH_DIGITS = 3
};

/* An IR_PRINT in the making. */
typedef struct {
    lowering *l;
    text format;
    ir_value arguments[MOST_ARGUMENTS];
    size_t count;
} printer;

static void flush(printer *out)
{
    if (out->format.length)
        ir_printf(out->l->fn, text_string(&out->format), out->arguments, out->count);
    out->format = (text){.memory = out->l->memory};
    out->count = 0;
}

static void put_text(printer *out, const char *string)
{
    for (; *string; string++)
        text_append(&out->format, *string == '%' ? "%%" : string, *string == '%' ? 2 : 1);
}

/* `flags` is what stands between the `%` and the size. */
static void put_number(printer *out, const char *flags, char conversion, const value *number)
{
    lowering *l = out->l;
    const type *of = value_type_of(l, number);
    bool is_wide = of->size == sizeof(int64_t);
    ir_type passed = IR_F64;
    if (strchr("di", conversion) && !ir_is_signed(of->scalar) && of->scalar != IR_BOOL)
        conversion = 'u';
    if (strchr("dic", conversion))
        passed = is_wide && conversion != 'c' ? IR_I64 : IR_I32;
    else if (strchr("uoxX", conversion))
        passed = is_wide ? IR_U64 : IR_U32;

    if (out->count == MOST_ARGUMENTS)
        flush(out);
    text_printf(&out->format, "%%%s%s%c", flags, passed == IR_I64 || passed == IR_U64 ? "ll" : "",
                conversion);
    out->arguments[out->count++] = value_cast(l, number, passed);
}

/* "True" or "False" with no branch, which would let other threads print in the middle of the line.
 * The last letter of "False" is a hexadecimal digit, and "%.0x" prints nothing for zero. */
static void put_bool(printer *out, const value *shown)
{
    static const char if_true[] = "True";
    static const char if_false[] = "Fals\xe";
    lowering *l = out->l;
    ir_value truth = value_truth(l, shown);
    for (size_t i = 0; i < sizeof if_true; i++) {
        ir_value letter = ir_ternary(l->fn, IR_SELECT, truth, ir_int(l->fn, IR_I32, if_true[i]),
                                     ir_int(l->fn, IR_I32, if_false[i]));
        put_number(out, if_true[i] ? "" : ".0", if_true[i] ? 'c' : 'x', value_scalar(l, letter));
    }
}

static void put_value(printer *out, const value *shown);

static void put_items(printer *out, const value *const *items, uint32_t count, const char *between)
{
    for (uint32_t i = 0; i < count; i++) {
        put_text(out, i ? between : "");
        put_value(out, items[i]);
    }
}

static void put_struct(printer *out, const value *shown)
{
    put_text(out, shown->type->name);
    put_text(out, "(");
    for (uint32_t i = 0; i < shown->count; i++) {
        put_text(out, i ? ", " : "");
        put_text(out, shown->type->fields[i].name);
        put_text(out, "=");
        put_value(out, shown->items[i]);
    }
    put_text(out, ")");
}

static void put_array(printer *out, const value *shown)
{
    put_text(out, "array(shape=(");
    for (uint32_t axis = 0; axis < shown->view->ndim; axis++) {
        put_text(out, axis ? ", " : "");
        put_value(out, value_scalar(out->l, shown->view->axes[axis].extent));
    }
    put_text(out, "), dtype=");
    put_text(out, shown->type->element->name);
    put_text(out, ")");
}

static void put_value(printer *out, const value *shown)
{
    lowering *l = out->l;
    if (value_is_scalar(shown) && value_type_of(l, shown)->scalar == IR_BOOL) {
        put_bool(out, shown);
    } else if (value_is_scalar(shown)) {
        put_number(out, "", ir_is_float(value_type_of(l, shown)->scalar) ? 'g' : 'd', shown);
    } else if (shown->kind == VALUE_NUMERIC) {
        value_list parts = value_spread(l, shown);
        put_items(out, parts.items, parts.count, shown->type->kind == TYPE_MATRIX ? "\n" : " ");
    } else if (shown->kind == VALUE_TUPLE) {
        put_text(out, "(");
        put_items(out, shown->items, shown->count, ", ");
        put_text(out, ")");
    } else if (shown->kind == VALUE_STRUCT) {
        put_struct(out, shown);
    } else if (shown->kind == VALUE_ARRAY) {
        put_array(out, shown);
    } else if (shown->kind == VALUE_STRING || shown->kind == VALUE_TYPE) {
        put_text(out, shown->kind == VALUE_STRING ? shown->string : shown->type->name);
    } else {
        lower_error(l, "%s cannot be printed", value_describe(l, shown));
    }
}

static void refuse_names(lowering *l, const call *made)
{
    if (made->count && made->arguments[made->count - 1].name)
        lower_error(l, "'%s' takes no arguments by name", made->name);
}

void print_values(lowering *l, const call *made)
{
    refuse_names(l, made);
    printer out = {.l = l, .format.memory = l->memory};
    for (uint32_t i = 0; i < made->count; i++) {
        put_text(&out, i ? " " : "");
        put_value(&out, made->arguments[i].value);
    }
    put_text(&out, "\n");
    flush(&out);
}

static const char *skip_width(lowering *l, const char *next)
{
    size_t digits = strspn(next, "0123456789");
    if (digits > MOST_WIDTH_DIGITS)
        lower_error(l, "a width or precision in this format is over 999");
    return next + digits;
}

/* Handles the conversion after a `%`, and returns what follows it. */
static const char *put_conversion(printer *out, const char *start, const value *given)
{
    lowering *l = out->l;
    const char *next = skip_width(l, start + strspn(start, "-+ #0"));
    if (*next == '.')
        next = skip_width(l, next + 1);
    const char *flags = arena_strndup(l->memory, start, (size_t)(next - start));
    next += strspn(next, "hlzjt");
    char conversion = *next;
    if (!conversion || !strchr("diuoxXcfFeEgGaAsv", conversion))
        lower_error(l, "this format has an unknown conversion; use %%d, %%f, %%g, %%x, %%s or %%v");

    bool wants_integer = strchr("diuoxXc", conversion) != NULL;
    if (conversion == 'v' || (conversion == 's' && given->kind == VALUE_STRING))
        put_value(out, given);
    else if (conversion == 's' || !value_is_scalar(given) ||
             (wants_integer && ir_is_float(value_type_of(l, given)->scalar)))
        lower_error(l, "%%%c cannot print %s; %%v prints any value", conversion,
                    value_describe(l, given));
    else
        put_number(out, flags, conversion, given);
    return next + 1;
}

void print_formatted(lowering *l, const call *made)
{
    refuse_names(l, made);
    if (!made->count || made->arguments[0].value->kind != VALUE_STRING)
        lower_error(l, "printf needs a string as its format");
    printer out = {.l = l, .format.memory = l->memory};
    uint32_t used = 1;
    for (const char *next = made->arguments[0].value->string; *next;) {
        if (next[0] != '%' || next[1] == '%') {
            size_t length = next[0] == '%' ? 2 : 1;
            text_append(&out.format, next, length);
            next += length;
        } else if (used < made->count) {
            next = put_conversion(&out, next + 1, made->arguments[used++].value);
        } else {
            lower_error(l, "this format has more conversions than arguments");
        }
    }
    if (used < made->count)
        lower_error(l, "this format has fewer conversions than arguments");
    flush(&out);
}

const char *print_constants(lowering *l, const value_list *parts)
{
    text message = {.memory = l->memory};
    for (uint32_t i = 0; i < parts->count; i++) {
        const value *part = parts->items[i];
        wide_int constant = 0;
        if (value_is_constant(l, part, &constant))
            text_printf(&message, "%s%" PRIu64, constant < 0 ? "-" : "",
                        (uint64_t)(constant < 0 ? -constant : constant));
        else if (part->kind == VALUE_STRING)
            text_puts(&message, part->string);
        else
            text_puts(&message,
                      part->kind == VALUE_TYPE ? part->type->name : value_describe(l, part));
    }
    return text_string(&message);
}
