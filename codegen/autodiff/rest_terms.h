/* How each value of a kernel behaves as a vector goes to zero: whether it has a term in the
 * vector's direction or in its length. Unlike a series (laurent.h) this needs no vector, so it also
 * serves for a direction or a length that an earlier launch stored. */
#pragma once

#include "codegen/autodiff/stored_rest.h"

enum {
    TERM_DIRECTION = 1 << 0, /* of first order, like the next */
    TERM_LENGTH = 1 << 1,
    TERM_OFFSET = 1 << 2, /* something else has been added to the direction */
    TERM_STORED = 1 << 3, /* the direction or the length came from an array */
    TERM_MASKED = 1 << 4  /* a test or a factor made of other data may have taken them away */
};

typedef struct {
    uint8_t family; /* of the vector that it depends on, or 0 */
    uint8_t terms;

    /* NaN where they are not known. A bool is 0 or 1. */
    double at_rest;
    double limit;
} rest_value;

typedef struct {
    const ir_func *fn;
    const rest_parts *given; /* for each root, or NULL */
    rest_value *of;          /* each value; for a local or a carry, all that it may hold */
    uint8_t *component_of;   /* each value: the family of a vector that has it, or 0 */
    vector_families families;
} rest_terms;

/* `of` is NULL if the kernel has no length, and is given nothing. */
rest_terms find_rest_terms(arena *memory, const ir_func *fn, const rest_parts *given);

/* The value as far as that family is concerned. */
rest_value seen_by(rest_value value, uint8_t family);

/* The bit of an access's scalar in the masks of rest_parts. */
uint32_t scalar_bit(const ir_inst *access);

static inline bool is_direction(rest_value value)
{
    return (value.terms & (TERM_DIRECTION | TERM_OFFSET)) == TERM_DIRECTION;
}

/* Or a function of a length that vanishes as that does. */
static inline bool is_length(rest_value value)
{
    return (value.terms & (TERM_DIRECTION | TERM_LENGTH)) == TERM_LENGTH && value.limit == 0;
}

/* As a factor, it leaves no term of first order in another. */
static inline bool vanishes_at_rest(rest_value value)
{
    return value.limit == 0 || is_direction(value);
}

/* Whether a row of ops.def, with that second operand, has a slope of zero at zero. */
static inline bool is_level_at_zero(ir_op op, rest_value second)
{
    return op == IR_COS || op == IR_COSH || (op == IR_POW && second.limit != 1);
}

/* Whether a condition is different at rest than for any vector that is close. */
static inline bool is_guard(rest_value condition)
{
    return condition.at_rest + condition.limit == 1;
}
