#include "codegen/ir/format.h"

#include <string.h>

enum {
    LONGEST_CONVERSION = 64
};

/* Prints up to the next conversion, and returns where that starts. */
static const char *print_literal(FILE *out, const char *format)
{
    for (; *format && (format[0] != '%' || format[1] == '%'); format++) {
        format += format[0] == '%';
        (void)fputc(*format, out);
    }
    return format;
}

static const char *print_conversion(FILE *out, const char *format, ir_type type, ir_bits bits)
{
    size_t length = strcspn(format, "diouxXcfFeEgGaA");
    length += format[length] != '\0';
    char conversion[LONGEST_CONVERSION] = "";
    if (length < sizeof conversion)
        memcpy(conversion, format, length);

    if (ir_is_float(type))
        (void)fprintf(out, conversion, ir_to_double(type, bits));
    else if (ir_type_size(type) == sizeof(long long))
        (void)fprintf(out, conversion, (long long)bits);
    else
        (void)fprintf(out, conversion, (int)bits);
    return format + length;
}

/* Prints through the last argument of `list`, and returns the rest of the format. */
static const char *print_arguments(FILE *out, const ir_func *fn, const char *format, ir_value list,
                                   const ir_bits *values)
{
    if (!list)
        return format;
    const ir_inst *last = ir_at(fn, list);
    format = print_literal(out, print_arguments(out, fn, format, last->arg[0], values));
    return print_conversion(out, format, ir_type_of(fn, last->arg[1]), values[last->arg[1]]);
}

void ir_format(FILE *out, const ir_func *fn, ir_value print, const ir_bits *values)
{
    const ir_inst *inst = ir_at(fn, print);
    print_literal(out, print_arguments(out, fn, inst->text, inst->arg[0], values));
    (void)fflush(out);
}
