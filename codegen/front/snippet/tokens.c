#include "codegen/front/snippet/tokens.h"

#include <stdlib.h>
#include <string.h>

#include "support/error.h"

enum {
    OLDEST_ARCHITECTURE = 500,
    DEEPEST_CONDITION = 32,
    DECIMAL = 10
};

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"

typedef LIST(cxx_token) token_list;

/* An #if whose #endif is still to come. */
typedef struct {
    bool is_active;
    bool is_decided; /* no later branch of it can be active */
} open_condition;

typedef struct {
    arena *memory;
    bool for_gpu;
    open_condition open[DEEPEST_CONDITION];
    unsigned depth;
} preprocessor;

static size_t number_length(const char *start)
{
    bool is_hex = start[0] == '0' && (start[1] == 'x' || start[1] == 'X');
    size_t length = strspn(start, LETTERS DIGITS ".");
    if (strchr(is_hex ? "pP" : "eE", start[length - 1]) &&
        (start[length] == '+' || start[length] == '-'))
        length += 1 + strspn(start + length + 1, LETTERS DIGITS);
    return length;
}

static size_t symbol_length(const char *start)
{
    static const char *const longer[] = {
        "<<=", ">>=", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++",
        "--",  "+=",  "-=", "*=", "/=", "%=", "&=", "|=", "^=", "::", "->"};
    for (size_t i = 0; i < COUNT_OF(longer); i++) {
        if (strncmp(start, longer[i], strlen(longer[i])) == 0)
            return strlen(longer[i]);
    }
    return 1;
}

static const char *skip_space(const char *next)
{
    for (;;) {
        next += strspn(next, " \t\r\f\v");
        const char *comment_end = strncmp(next, "/*", 2) == 0 ? strstr(next + 2, "*/") : NULL;
        if (comment_end)
            next = comment_end + 2;
        else if (strncmp(next, "\\\n", 2) == 0)
            next += 2;
        else
            return strncmp(next, "//", 2) == 0 ? next + strcspn(next, "\n") : next;
    }
}

/* Appends the tokens of one line, and gives the start of the next. */
static const char *read_line(arena *memory, const char *next, token_list *out)
{
    for (next = skip_space(next); *next && *next != '\n'; next = skip_space(next)) {
        cxx_kind kind = CXX_SYMBOL;
        size_t length = symbol_length(next);
        if (strspn(next, LETTERS)) {
            kind = CXX_WORD;
            length = strspn(next, LETTERS DIGITS);
        } else if (strspn(next + (*next == '.'), DIGITS)) {
            kind = CXX_NUMBER;
            length = number_length(next);
        }
        PUSH(memory, out, ((cxx_token){kind, arena_strndup(memory, next, length)}));
        next += length;
    }
    PUSH(memory, out, ((cxx_token){CXX_END, ""}));
    return next + (*next == '\n');
}

/* ---------------------------------------------------------------------------------- conditions */

static bool take(const cxx_token **next, const char *spelling)
{
    bool found = strcmp((*next)->text, spelling) == 0;
    *next += found;
    return found;
}

static long macro_value(const preprocessor *p, const cxx_token **next)
{
    if (take(next, "__CUDA_ARCH__"))
        return p->for_gpu ? OLDEST_ARCHITECTURE : 0;
    if (take(next, "__CUDACC__") || take(next, "__CUDACC_RTC__"))
        return p->for_gpu;
    raise_error(AJ_ERR_UNSUPPORTED, "'%s' in an #if", (*next)->text);
}

static long operand_value(const preprocessor *p, const cxx_token **next)
{
    unsigned negations = 0;
    while (take(next, "!"))
        negations++;
    long result = 0;
    if (take(next, "defined")) {
        bool is_bracketed = take(next, "(");
        result = macro_value(p, next) != 0;
        if (is_bracketed)
            (void)take(next, ")");
    } else {
        result = (*next)->kind == CXX_NUMBER ? strtol((*next)++->text, NULL, DECIMAL)
                                             : macro_value(p, next);
    }
    return negations ? (result == 0) == (negations % 2 == 1) : result;
}

static bool comparison_holds(const preprocessor *p, const cxx_token **next)
{
    long left = operand_value(p, next);
    if (take(next, ">="))
        return left >= operand_value(p, next);
    if (take(next, ">"))
        return left > operand_value(p, next);
    if (take(next, "<"))
        return left < operand_value(p, next);
    return left != 0;
}

static bool condition_holds(const preprocessor *p, const cxx_token *next)
{
    bool any = false;
    do {
        bool all = comparison_holds(p, &next);
        while (take(&next, "&&"))
            all &= comparison_holds(p, &next);
        any |= all;
    } while (take(&next, "||"));
    if (next->kind != CXX_END)
        raise_error(AJ_ERR_UNSUPPORTED, "'%s' in an #if", next->text);
    return any;
}

static bool is_active(const preprocessor *p)
{
    return !p->depth || p->open[p->depth - 1].is_active;
}

static void obey(preprocessor *p, const cxx_token *next)
{
    const char *name = next++->text;
    bool opens = strncmp(name, "if", 2) == 0;
    bool continues = strcmp(name, "elif") == 0 || strcmp(name, "else") == 0;
    if (strcmp(name, "endif") == 0 && p->depth) {
        p->depth--;
        return;
    }
    if (opens && p->depth < DEEPEST_CONDITION) {
        p->open[p->depth] = (open_condition){.is_decided = !is_active(p)};
        p->depth++;
    } else if (!continues || !p->depth) {
        if (opens || (is_active(p) && strcmp(name, "pragma") != 0))
            raise_error(AJ_ERR_UNSUPPORTED, "#%s", name);
        return;
    }
    open_condition *branch = &p->open[p->depth - 1];
    branch->is_active =
        !branch->is_decided &&
        (strcmp(name, "else") == 0 || condition_holds(p, next) != (strcmp(name, "ifndef") == 0));
    branch->is_decided |= branch->is_active;
}

const cxx_token *snippet_tokens(arena *memory, const char *code, bool for_gpu)
{
    preprocessor p = {.memory = memory, .for_gpu = for_gpu};
    token_list tokens = {0};
    while (*code) {
        uint32_t first = tokens.count;
        code = read_line(memory, code, &tokens);
        bool is_directive = strcmp(tokens.items[first].text, "#") == 0;
        if (is_directive)
            obey(&p, &tokens.items[first + 1]);
        tokens.count = is_directive || !is_active(&p) ? first : tokens.count - 1;
    }
    if (p.depth)
        raise_error(AJ_ERR_UNSUPPORTED, "an #if without its #endif");
    PUSH(memory, &tokens, ((cxx_token){CXX_END, ""}));
    return tokens.items;
}
