/* The rounds and passes of the radix sort: see builtins/kernels/sort.aj and radix.aj. */
#pragma once

#include "runtime/library/algorithms/job.h"

typedef struct {
    job *work;
    aj_array *items; /* in the order reached so far */
    aj_array *spare;
    bool has_items;

    int64_t tiles;
    uint32_t digit_bits; /* the most in one pass */

    /* Where each tile has a thread. */
    int64_t tile_size;
    aj_array *counts;
    aj_array *totals;

    /* Where each has a block. */
    int64_t tiles_in_group;
    aj_array *parts;
    aj_array *group_sums;
} radix_sort;

/* `count` is at least 1. */
aj_status radix_start(radix_sort *sort, job *work, int64_t count);

/* Sorts the items as they are, by the bits [begin, end) of their words. */
aj_status radix_sort_words(radix_sort *sort, uint32_t begin, uint32_t end);

/* Sorts the items by the bits [begin, end) of their keys, which are not empty, and keeps the order
 * of equal ones. `spans` is NULL, or says which keys lie in a segment. */
aj_status radix_sort_by(radix_sort *sort, aj_array *keys, uint32_t begin, uint32_t end,
                        aj_array *spans);
