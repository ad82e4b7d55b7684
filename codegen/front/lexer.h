/* Kernel IR text as tokens. Directives are consumed here, and show only in locations. Raises. */
#pragma once

#include "support/arena.h"

enum {
    LONGEST_SOURCE = 16 << 20
};

/* Holds every value of i64 and u64, and sums of them. */
__extension__ typedef __int128 wide_int;

typedef enum {
    TOKEN_END,
    TOKEN_WORD,   /* a name or keyword */
    TOKEN_QUOTED, /* a name between backticks */
    TOKEN_INTEGER,
    TOKEN_REAL,
    TOKEN_STRING,
    TOKEN_SYMBOL
} token_kind;

typedef struct {
    token_kind kind;
    const char *text;
    uint64_t integer;
    double real;
    bool after_space;
    bool after_newline;
    source_loc loc;
} token;

typedef struct {
    arena *memory;
    const char *next;
    source_loc physical; /* its text is the start of the current line */
    source_loc directed; /* in force once its line is set */
} lexer;

/* Refuses text that is too long or is in UTF-16, and returns a NUL-terminated copy of it without
 * a byte-order mark. */
const char *lexer_prepare(arena *memory, const char *file, const char *source, size_t length);

/* `start` is the beginning of line `line`. */
lexer lexer_start(arena *memory, const char *file, const char *start, uint32_t line);

token lexer_next(lexer *in);

/* Whether `name` needs no backticks. */
bool lexer_is_plain_name(const char *name);
bool lexer_is_keyword(const char *word);
