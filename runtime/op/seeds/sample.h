/* Samples: small stand-ins for arrays, which show whether two had the same values up to rounding.
 *
 * A small array is copied. A large one is sketched, so that a change to any element shows. */
#pragma once

#include "runtime/memory/contents.h"

typedef struct {
    aj_array *values; /* NULL if none was taken */
    layout where;     /* they came from */
    bool is_thin;     /* that is only some of the array */
    bool is_read;     /* by the tape, before it stored to the array */
    contents known;   /* of the array's buffer then, whether or not a sample was taken */

    /* In a graph, each launch sets all that anew from the first, or `known` from the second. */
    struct tape_start *start;
    const struct recipe *recipe;
    bool is_outdated; /* a later launch has found the array restored */
    bool is_in_body;  /* of an if or a while, so it may not have been taken */
    bool is_doubtful; /* the gradient may be of another body's tape */
} sample;

/* Makes room for a sample of the array, or with `is_thin` of elements that are spread evenly over
 * it. The caller releases `values`. */
aj_status sample_new(const aj_array *array, bool is_thin, sample *out);

/* Fills that room from the array that it was made for. */
aj_status sample_fill(const sample *room, const aj_array *array);

/* Both. */
aj_status sample_take(const aj_array *array, bool is_thin, sample *out);

/* Whether both were taken, and in the same way. */
bool samples_are_alike(const sample *a, const sample *b);

bool sample_is_sketch(const sample *taken);

/* Of the differences between floats. */
typedef struct {
    double length;
    double largest;
    size_t count;   /* of those that are not zero, or the same as the one before */
    bool is_coarse; /* the first sample's floats have more than 16 bits, and need no more */
} distance;

/* `b` may be NULL for zeros. What is not finite counts only if the other is. */
aj_status samples_distance(const sample *a, const sample *b, distance *out);
