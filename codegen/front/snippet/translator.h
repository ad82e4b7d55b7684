/* Writing a snippet as kernel IR. The functions of builtins/library/snippet.aj give the text C's
 * conversions, so the translator needs no types. Whatever it does not know raises
 * AJ_ERR_UNSUPPORTED, with a message that names it. */
#pragma once

#include "codegen/front/snippet/tokens.h"
#include "support/text.h"

typedef struct {
    const char *name;
    const char *spelling; /* in kernel IR */
    bool is_lambda;
} cxx_variable;

typedef struct {
    arena *memory;
    const cxx_token *next;
    LIST(cxx_variable) visible;
    uint32_t names_made;
    uint32_t depth;

    const char *result_type; /* of the function being written; NULL if it is inferred */
    const char *loop_step;   /* what `continue` runs first */
    text lambdas;            /* a func for each; the snippet's own takes them as parameters */

    uint32_t hazards;     /* how many expressions so far may fault or have effects */
    bool has_lazy_choice; /* a ?: whose sides must have one type, since only one may run */
} translator;

/* An expression. One that lies in an array or a tile also says where, so that it has an address. */
typedef struct {
    const char *text;    /* NULL for an address */
    const char *leading; /* "a[i, " */
    const char *last;    /* the last index */
    const char *scalar;  /* what a cast of the address made of each element, or NULL */
    unsigned width;      /* how many elements that cast covers */
} cxx_value;

_Noreturn void translator_refuse(const translator *t);
bool translator_at(const translator *t, const char *spelling);
bool translator_take(translator *t, const char *spelling);
void translator_expect(translator *t, const char *spelling);

/* These bracket a step of recursion. */
void translator_descend(translator *t);
void translator_ascend(translator *t);

/* The type that starts here, in kernel IR; NULL, with nothing taken, if none does. */
const char *translate_type(translator *t);

cxx_value translate_expression(translator *t);

/* Its text, which an address does not have. */
const char *translate_value(translator *t);

/* `left` and `right` under one of C's binary operators. */
const char *translate_operator(translator *t, const char *symbol, const char *left,
                               const char *right);

/* Element `k` of what a cast address points to. */
const char *translate_element(const translator *t, cxx_value address, unsigned k);

/* The statements up to the last token, as a block. */
const char *translate_body(translator *t);

#define SPELL(t, ...) arena_printf((t)->memory, __VA_ARGS__)
