#include "codegen/front/lexer.h"

#include <stdlib.h>
#include <string.h>

#include "support/text.h"

enum {
    BINARY = 2,
    DECIMAL = 10,
    HEXADECIMAL = 16,
    BITS_PER_HEX_DIGIT = 4,
    HUGE_EXPONENT = 1 << 27, /* beyond what any digits in a source could offset */
    FIRST_NON_ASCII = 0x80,
    CONTINUATION_MASK = 0xC0
};

static const char *const keywords[] = {"and",    "assert", "break", "const", "continue", "else",
                                       "false",  "for",    "func",  "if",    "in",       "inout",
                                       "is",     "kernel", "let",   "not",   "or",       "return",
                                       "static", "struct", "true",  "var",   "while"};

/* Longest first. */
static const char *const symbols[] = {
    "**=", "<<=", ">>=", "~/=", "**", "<<", ">>", "~/", "==", "!=", "<=", ">=", "&&",
    "||",  "+=",  "-=",  "*=",  "/=", "%=", "@=", "&=", "|=", "^=", "->", "..", "+",
    "-",   "*",   "/",   "%",   "@",  "&",  "|",  "^",  "~",  "!",  "<",  ">",  "=",
    "(",   ")",   "[",   "]",   "{",  "}",  ",",  ":",  ";",  "."};

static source_loc here(const lexer *in)
{
    if (in->directed.line)
        return in->directed;
    source_loc loc = in->physical;
    loc.file = in->directed.file;
    loc.in_python = in->directed.in_python;
    loc.column = (uint32_t)(in->next - loc.text) + 1;
    return loc;
}

static _Noreturn void refuse(const lexer *in, const char *message)
{
    source_loc loc = here(in);
    raise_at(AJ_ERR_SOURCE, &loc, "%s", message);
}

/* HEXADECIMAL if `c` is no digit. */
static unsigned digit_value(char c)
{
    if (c >= '0' && c <= '9')
        return (unsigned)(c - '0');
    if (c >= 'a' && c <= 'f')
        return (unsigned)(c - 'a' + DECIMAL);
    if (c >= 'A' && c <= 'F')
        return (unsigned)(c - 'A' + DECIMAL);
    return HEXADECIMAL;
}

static bool is_digit(char c)
{
    return digit_value(c) < DECIMAL;
}

static bool is_name_character(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' ||
           (unsigned char)c >= FIRST_NON_ASCII;
}

static bool accept(lexer *in, const char *prefix)
{
    size_t length = strlen(prefix);
    if (strncmp(in->next, prefix, length) != 0)
        return false;
    in->next += length;
    return true;
}

static bool accept_any(lexer *in, const char *characters)
{
    if (!*in->next || !strchr(characters, *in->next))
        return false;
    in->next++;
    return true;
}

static void step(lexer *in)
{
    char passed = *in->next++;
    if (passed == '\n' || (passed == '\r' && *in->next != '\n')) {
        in->physical.line++;
        in->physical.text = in->next;
    }
}

static size_t read_digits(lexer *in, unsigned base, text *digits)
{
    size_t count = 0;
    for (; digit_value(*in->next) < base || *in->next == '_'; in->next++) {
        if (*in->next != '_') {
            text_append(digits, in->next, 1);
            count++;
        }
    }
    return count;
}

static long read_exponent(lexer *in)
{
    bool negative = *in->next == '-';
    accept_any(in, "+-");
    if (!is_digit(*in->next))
        refuse(in, "this exponent has no digits");
    long exponent = 0;
    for (; is_digit(*in->next); in->next++) {
        if (exponent < HUGE_EXPONENT)
            exponent = exponent * DECIMAL + (long)digit_value(*in->next);
    }
    return negative ? -exponent : exponent;
}

static uint64_t integer_of(const char *digits, unsigned base, const source_loc *loc)
{
    uint64_t sum = 0;
    for (; *digits; digits++) {
        if (__builtin_mul_overflow(sum, base, &sum) ||
            __builtin_add_overflow(sum, digit_value(*digits), &sum))
            raise_at(AJ_ERR_SOURCE, loc, "this integer needs over 64 bits; write it as a float");
    }
    return sum;
}

/* The point moves into the exponent, so that strtod() meets nothing that a locale changes. */
static double real_of(arena *memory, const char *digits, unsigned base, long decimals,
                      long exponent)
{
    if (base == HEXADECIMAL)
        return strtod(
            arena_printf(memory, "0x%sp%ld", digits, exponent - decimals * BITS_PER_HEX_DIGIT),
            NULL);
    return strtod(arena_printf(memory, "%se%ld", digits, exponent - decimals), NULL);
}

static void read_number(lexer *in, token *out)
{
    unsigned base = DECIMAL;
    if (accept(in, "0x") || accept(in, "0X"))
        base = HEXADECIMAL;
    else if (accept(in, "0b"))
        base = BINARY;

    text digits = {.memory = in->memory};
    read_digits(in, base, &digits);
    bool has_point = base != BINARY && in->next[0] == '.' && in->next[1] != '.';
    long decimals = 0;
    if (has_point) {
        in->next++;
        decimals = (long)read_digits(in, base, &digits);
    }
    bool has_exponent = base != BINARY && accept_any(in, base == DECIMAL ? "eE" : "pP");
    long exponent = has_exponent ? read_exponent(in) : 0;
    if (!digits.length || is_name_character(*in->next))
        refuse(in, "this is not a number; numbers take no suffix, so write f64(1.0) for a type");

    out->kind = has_point || has_exponent ? TOKEN_REAL : TOKEN_INTEGER;
    out->text = "a number";
    if (out->kind == TOKEN_INTEGER)
        out->integer = integer_of(text_string(&digits), base, &out->loc);
    else
        out->real = real_of(in->memory, text_string(&digits), base, decimals, exponent);
}

static char read_escape(lexer *in)
{
    static const char written[] = "ntr\\\"";
    static const char meant[] = "\n\t\r\\\"";
    if (accept_any(in, written))
        return meant[strchr(written, in->next[-1]) - written];

    if (in->next[0] != 'x' || digit_value(in->next[1]) == HEXADECIMAL ||
        digit_value(in->next[2]) == HEXADECIMAL)
        refuse(in, "unknown escape; use \\n, \\t, \\r, \\\\, \\\" or \\xNN");
    unsigned code = digit_value(in->next[1]) * HEXADECIMAL + digit_value(in->next[2]);
    if (!code)
        refuse(in, "a string cannot hold a zero byte");
    in->next += strlen("xNN");
    return (char)code;
}

/* From an opening quote or backtick to its match. */
static const char *read_quoted(lexer *in)
{
    const lexer opening = *in;
    char quote = *in->next++;
    text content = {.memory = in->memory};
    while (*in->next != quote) {
        if (!*in->next || *in->next == '\n' || *in->next == '\r')
            refuse(&opening, quote == '"' ? "this string has no closing quote on its line"
                                          : "this name has no closing backtick on its line");
        char c = *in->next++;
        if (c == '\\' && quote == '"')
            c = read_escape(in);
        text_append(&content, &c, 1);
    }
    in->next++;
    return text_string(&content);
}

/* From after three quotes to the next three, with no escapes. Every line ends in a plain newline.
 */
static const char *read_raw_string(lexer *in, const source_loc *opening)
{
    text content = {.memory = in->memory};
    while (!accept(in, "\"\"\"")) {
        if (!*in->next)
            raise_at(AJ_ERR_SOURCE, opening, "this string has no closing \"\"\"");
        if (*in->next != '\r')
            text_append(&content, in->next, 1);
        step(in);
    }
    return text_string(&content);
}

static const char *read_directive_string(lexer *in)
{
    in->next += strspn(in->next, " \t");
    return *in->next == '"' ? read_quoted(in) : NULL;
}

static uint32_t read_directive_number(lexer *in)
{
    in->next += strspn(in->next, " \t");
    if (!is_digit(*in->next))
        refuse(in, "this directive needs a number");
    return (uint32_t)read_exponent(in);
}

static void read_directive(lexer *in)
{
    if (accept(in, "#file")) {
        const char *file = read_directive_string(in);
        if (!file)
            refuse(in, "#file needs a name in double quotes");
        in->directed.file = file;
    } else if (accept(in, "#source")) {
        in->directed = (source_loc){.file = read_directive_string(in)};
        in->physical.line = 0;
        if (!in->directed.file)
            refuse(in, "#source needs a name in double quotes");
    } else if (accept(in, "#include")) {
        refuse(in, "there is no #include; for another file of kernel IR, write import \"name.aj\"");
    } else if (accept(in, "#define")) {
        refuse(in, "there is no #define; write const NAME = value, or a func");
    } else if (accept(in, "#line")) {
        in->directed.line = read_directive_number(in);
        in->directed.text = read_directive_string(in);
        in->directed.column = 0;
    } else if (accept(in, "#column")) {
        in->directed.column = read_directive_number(in);
    } else if (accept(in, "#python")) {
        in->directed.in_python = true;
    } else {
        refuse(in, "'#' starts only directives such as #line; a comment starts with //");
    }
}

static void skip_block_comment(lexer *in)
{
    const char *close = strstr(in->next + 2, "*/");
    if (!close)
        refuse(in, "this comment has no closing */");
    while (in->next < close + 2)
        step(in);
}

static void skip_blanks(lexer *in)
{
    for (;;) {
        if (*in->next && strchr(" \t\r\n\f", *in->next))
            step(in);
        else if (in->next[0] == '/' && in->next[1] == '/')
            in->next += strcspn(in->next, "\r\n");
        else if (in->next[0] == '/' && in->next[1] == '*')
            skip_block_comment(in);
        else if (in->next[0] == '#')
            read_directive(in);
        else
            return;
    }
}

/* How many bytes the UTF-8 character at `start` has; 0 if it is malformed. */
static size_t character_length(const char *start)
{
    size_t length = 0;
    while (((unsigned char)*start << length) & FIRST_NON_ASCII)
        length++;
    for (size_t i = 1; i < length; i++) {
        if (((unsigned char)start[i] & CONTINUATION_MASK) != FIRST_NON_ASCII)
            return 0;
    }
    return length <= 1 ? 1 - length : length;
}

static const char *read_word(lexer *in)
{
    const lexer opening = *in;
    const char *start = in->next;
    while (is_name_character(*in->next)) {
        size_t length = character_length(in->next);
        if (!length)
            refuse(&opening, "this name is not UTF-8; save the source in that encoding");
        in->next += length;
    }
    return arena_strndup(in->memory, start, (size_t)(in->next - start));
}

static const char *read_symbol(lexer *in)
{
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        if (symbols[i][0] == *in->next && accept(in, symbols[i]))
            return symbols[i];
    }
    if (*in->next == '?')
        refuse(in, "there is no 'c ? a : b'; write 'a if c else b'");
    refuse(in, *in->next == '\'' ? "strings are in double quotes"
                                 : "this character has no meaning here");
}

token lexer_next(lexer *in)
{
    const char *start = in->next;
    uint32_t line = in->physical.line;
    skip_blanks(in);
    token out = {.loc = here(in),
                 .after_space = in->next != start,
                 .after_newline = in->physical.line != line};

    char first = *in->next;
    if (!first) {
        out.kind = TOKEN_END;
        out.text = "the end of the source";
    } else if (is_digit(first) || (first == '.' && is_digit(in->next[1]))) {
        read_number(in, &out);
    } else if (is_name_character(first)) {
        out.kind = TOKEN_WORD;
        out.text = read_word(in);
    } else if (accept(in, "\"\"\"")) {
        out.kind = TOKEN_STRING;
        out.text = read_raw_string(in, &out.loc);
    } else if (first == '"' || first == '`') {
        out.kind = first == '"' ? TOKEN_STRING : TOKEN_QUOTED;
        out.text = read_quoted(in);
    } else {
        out.kind = TOKEN_SYMBOL;
        out.text = read_symbol(in);
    }
    return out;
}

lexer lexer_start(arena *memory, const char *file, const char *start, uint32_t line)
{
    return (lexer){.memory = memory,
                   .next = start,
                   .physical = {.line = line, .text = start},
                   .directed = {.file = file}};
}

static bool starts_with(const char *source, size_t length, const char *mark)
{
    return length >= strlen(mark) && memcmp(source, mark, strlen(mark)) == 0;
}

const char *lexer_prepare(arena *memory, const char *file, const char *source, size_t length)
{
    static const char utf8_mark[] = "\xEF\xBB\xBF";
    if (length > LONGEST_SOURCE)
        raise_error(AJ_ERR_SOURCE, "%s: the source is over 16 MiB; split it", file);
    if (starts_with(source, length, "\xFF\xFE") || starts_with(source, length, "\xFE\xFF") ||
        (length > 1 && !source[0] != !source[1]))
        raise_error(AJ_ERR_SOURCE, "%s: the source is in UTF-16; save it as UTF-8", file);
    if (length && memchr(source, 0, length))
        raise_error(AJ_ERR_SOURCE, "%s: the source holds a zero byte; it must be UTF-8 text", file);

    const char *copy = arena_strndup(memory, source, length);
    return starts_with(copy, length, utf8_mark) ? copy + strlen(utf8_mark) : copy;
}

bool lexer_is_keyword(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (keywords[i][0] == word[0] && strcmp(keywords[i], word) == 0)
            return true;
    }
    return false;
}

bool lexer_is_plain_name(const char *name)
{
    for (const char *c = name; *c; c++) {
        if (!is_name_character(*c))
            return false;
    }
    return *name && !is_digit(*name) && !lexer_is_keyword(name);
}
