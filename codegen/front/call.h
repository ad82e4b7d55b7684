/* Calls: choosing among overloads, and inlining the one chosen. */
#pragma once

#include "codegen/front/place.h"

typedef struct {
    const value *value;
    const char *name;   /* if it is given by name */
    const place *place; /* if it has one, for an inout parameter */
} argument;

typedef struct {
    const char *name;
    const argument *arguments; /* those without names come first */
    uint32_t count;
    uint32_t unpacked; /* for tid(): into how many targets the result is unpacked, if it is */
} call;

/* A function, and how a call's arguments fit it. */
typedef struct {
    frame *frame;         /* with the patterns' variables declared */
    argument *bound;      /* one for each parameter; without a value where the default applies */
    unsigned conversions; /* of literals to other than their default types */
    unsigned specificity;
    const char *misfit; /* why they do not fit, if that was asked */
} candidate;

const value *lower_call(lowering *l, const node *expression, uint32_t unpacked);
const value *call_function(lowering *l, const overloads *function, const call *made);

/* The function's body, with the candidate's arguments. */
const value *call_inline(lowering *l, const candidate *chosen);

/* Enters the candidate's frame and declares its parameters. */
void call_enter(lowering *l, const candidate *chosen);

/* Whether a call fits a function. With `explain`, a failure sets `misfit`. */
bool overload_try(lowering *l, const declaration *function, const call *made, bool explain,
                  candidate *out);

/* The best fit among `last` and the earlier declarations of that kind. */
bool overload_choose(lowering *l, const declaration *last, declaration_kind kind, const call *made,
                     candidate *out);

/* Raises, saying why each overload does not fit. */
_Noreturn void overload_refuse(lowering *l, const overloads *function, const call *made);

/* Sorts a call's arguments by `names`, which are separated by spaces. The first `required` must be
 * given; the rest are NULL if they are not. */
void call_sort_arguments(lowering *l, const call *made, const char *names, uint32_t required,
                         const value **out);
