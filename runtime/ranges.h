/* A set of address ranges that may overlap, searched in logarithmic time. The nodes belong to the
 * caller, who embeds them in its own structs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct range {
    uintptr_t low; /* the caller sets these two: [low, high) */
    uintptr_t high;
    uintptr_t highest; /* in the subtree */
    struct range *left;
    struct range *right;
} range;

/* Start from {0}. */
typedef struct {
    range *root;
} range_set;

/* Must not change the set. */
typedef bool (*range_filter)(range *found, void *context);

void ranges_insert(range_set *set, range *node);
void ranges_remove(range_set *set, range *node);

/* Offers each range that overlaps [low, high) to `accept`, and returns the first that it takes, or
 * NULL. A NULL filter takes any. */
range *ranges_find(const range_set *set, uintptr_t low, uintptr_t high, range_filter accept,
                   void *context);

/* The same among the ranges that are exactly [low, high). */
range *ranges_find_equal(const range_set *set, uintptr_t low, uintptr_t high, range_filter accept,
                         void *context);
