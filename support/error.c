#include "support/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MESSAGE_BYTES = 4096,
    LONGEST_QUOTED_LINE = 400
};

typedef struct {
    char text[MESSAGE_BYTES];
    size_t length;
} message;

static _Thread_local char last_error[MESSAGE_BYTES];
static _Thread_local jmp_buf *innermost_attempt;
static _Thread_local aj_status raised;

const char *aj_last_error(void)
{
    return last_error;
}

static void append_list(message *out, const char *format, va_list arguments)
{
    size_t room = MESSAGE_BYTES - out->length;
    int wanted = vsnprintf(out->text + out->length, room, format, arguments);
    if (wanted > 0)
        out->length += (size_t)wanted < room ? (size_t)wanted : room - 1;
}

PRINTF_LIKE(2) static void append(message *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_list(out, format, arguments);
    va_end(arguments);
}

static void append_source_line(message *out, const source_loc *loc)
{
    size_t length = strcspn(loc->text, "\r\n");
    if (length > LONGEST_QUOTED_LINE)
        return;
    append(out, "\n    %.*s", (int)length, loc->text);
    if (!loc->column)
        return;

    append(out, "\n    ");
    for (size_t i = 0; i + 1 < loc->column && i < length; i++) {
        bool continues_a_character = ((unsigned char)loc->text[i] & 0xC0) == 0x80;
        if (!continues_a_character)
            append(out, "%c", loc->text[i] == '\t' ? '\t' : ' ');
    }
    append(out, "^");
}

void set_error(const source_loc *loc, const char *format, ...)
{
    message out = {.length = 0};
    if (loc && loc->column)
        append(&out, "%s:%u:%u: ", loc->file, loc->line, loc->column);
    else if (loc)
        append(&out, "%s:%u: ", loc->file, loc->line);

    va_list arguments;
    va_start(arguments, format);
    append_list(&out, format, arguments);
    va_end(arguments);

    if (loc && loc->text)
        append_source_line(&out, loc);
    memcpy(last_error, out.text, out.length + 1);
}

aj_status attempt(void (*work)(void *context), void *context)
{
    jmp_buf escape;
    jmp_buf *outer = innermost_attempt;
    innermost_attempt = &escape;
    if (setjmp(escape)) {
        innermost_attempt = outer;
        return raised;
    }
    work(context);
    innermost_attempt = outer;
    return AJ_OK;
}

void raise_status(aj_status status)
{
    raised = status;
    longjmp(*innermost_attempt, 1);
}
