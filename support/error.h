/* Errors: a status, and a message that belongs to the thread.
 *
 * Code that holds resources returns a status from fail(). Code that holds only arena memory, as
 * the whole compiler does, may instead raise: that unwinds to the nearest attempt(). */
#pragma once

#include "adjit.h"

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* For the rarer side of a test that each launch makes, so that the usual side saves no registers.
 */
#define OUT_OF_LINE __attribute__((noinline))

/* A place in the text that the user wrote: kernel IR, or the Python that it came from. */
typedef struct {
    const char *file;
    uint32_t line;    /* from 1 */
    uint32_t column;  /* in bytes, from 1; 0 if unknown */
    const char *text; /* the line, ended by a newline or NUL; NULL if unknown */
    bool in_builtin;  /* the code is not the user's, but that of the builtin that is called here */
    bool in_python;   /* the user wrote it in Python, where programs mean what they do in Warp */
    const struct source_call *call; /* through which a kernel got here, if any */
} source_loc;

/* One call of a function, in one kernel. */
typedef struct source_call {
    const char *function;
    const source_loc *from;
    bool is_builtin;
} source_call;

/* Sets the message. With a location it starts "file:line:column: " and ends with the source line
 * and a caret. aj_last_error() may be one of the arguments. */
__attribute__((cold)) void set_error(const source_loc *loc, const char *format, ...) PRINTF_LIKE(2);

#define fail(status, ...) (set_error(NULL, __VA_ARGS__), (status))
#define fail_at(status, loc, ...) (set_error((loc), __VA_ARGS__), (status))

/* Returns a failed status to the caller. */
#define TRY(call)                 \
    do {                          \
        aj_status tried = (call); \
        if (tried != AJ_OK)       \
            return tried;         \
    } while (0)

/* Runs `work`, and returns AJ_OK or the status that it raised. */
aj_status attempt(void (*work)(void *context), void *context);

/* Leaves the innermost attempt(), with the message as it stands. */
_Noreturn void raise_status(aj_status status);

#define raise_error(status, ...) raise_status(fail((status), __VA_ARGS__))
#define raise_at(status, loc, ...) raise_status(fail_at((status), (loc), __VA_ARGS__))

/* For use under attempt(). */
static inline void or_raise(aj_status status)
{
    if (status != AJ_OK)
        raise_status(status);
}
