/* A set of address intervals that may overlap, searched in logarithmic time. The nodes belong to
 * the caller, who embeds them in its own structs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct interval {
    uintptr_t low; /* the caller sets these two: [low, high) */
    uintptr_t high;
    uintptr_t highest; /* in the subtree */
    struct interval *left;
    struct interval *right;
} interval;

/* Start from {0}. */
typedef struct {
    interval *root;
} interval_set;

/* Must not change the set. */
typedef bool (*interval_filter)(interval *found, void *context);

void intervals_insert(interval_set *set, interval *node);
void intervals_remove(interval_set *set, interval *node);

/* Offers each interval that overlaps [low, high) to `accept`, and returns the first that it takes,
 * or NULL. A NULL filter takes any. */
interval *intervals_find(const interval_set *set, uintptr_t low, uintptr_t high,
                         interval_filter accept, void *context);

/* The same among the intervals that are exactly [low, high). */
interval *intervals_find_equal(const interval_set *set, uintptr_t low, uintptr_t high,
                               interval_filter accept, void *context);
