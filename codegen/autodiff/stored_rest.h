/* Directions and lengths that pass through arrays.
 *
 * At v = 0 each has a derivative of zero. So has their product in a later launch, though that may
 * be smooth in v. The launch cannot pass a derivative to v, and refuses there. For that the runtime
 * tells each kernel what earlier ones have stored (runtime/op/directions.h).
 *
 * Padding, a mask and a point's distance from itself give the same zeros, and their derivative is
 * rightly zero. So nothing is followed that may be one of those.
 *
 * Vectors are told apart by their *family*: the roots that they are made from, and their size. */
#pragma once

#include "codegen/ir/ir.h"

enum {
    MOST_FAMILIES = 32 /* of a kernel's own; the caller numbers others after those */
};

#define SOURCE_PARAMS ((uint64_t)1 << 63)
#define SOURCE_MASK ((uint64_t)1 << 62) /* it may be zero for all inputs that are close */

static inline uint64_t source_bit(uint32_t root)
{
    return (uint64_t)1 << root % 62;
}

typedef struct {
    uint64_t sources;
    uint32_t components;
} vector_family;

/* Family k is item k - 1. */
typedef struct {
    vector_family items[MOST_FAMILIES];
    uint8_t count;
} vector_families;

/* What an array's elements hold of a vector. Each mask has a bit for each scalar. With a family and
 * no bit, they are the vector itself. It is part of a key, and so has no padding. */
typedef struct {
    uint32_t directions;
    uint32_t nonzero; /* of those: they need not be zero at rest, as in a fixed axis */
    uint32_t lengths;
    uint16_t family;          /* 0 if they hold nothing */
    uint16_t is_second_order; /* the launch is differentiated twice by them */
} rest_parts;

typedef struct {
    vector_families families;
    const rest_parts *stored; /* for each root; NULL if it stores no direction and no length */

    /* The kernel with its refusals. NULL if it needs none. */
    const ir_func *marked;
} rest_summary;

/* For a prepared kernel. `given` says what each root holds, or is NULL. The families are the same
 * whatever it says. */
aj_status codegen_stored_rest(arena *memory, const ir_func *prepared, const rest_parts *given,
                              rest_summary *out);
