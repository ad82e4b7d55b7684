/* The rounds and passes of the radix sort: see builtins/kernels/sort.aj. */
#pragma once

#include "runtime/algorithms/job.h"

typedef struct {
    job *work;
    aj_array *items; /* in the order reached so far */
    aj_array *spare;
    bool has_items;

    int64_t tile_size;
    int64_t tiles;
    int64_t tiles_in_group;
    int64_t groups;
    uint32_t digit_bits; /* the most in one pass */

    /* A row for each tile or group, and a column for each digit. */
    aj_array *counts;
    aj_array *before;
    aj_array *in_group;
    aj_array *totals;

    /* Only where each item has a thread. */
    aj_array *starts;
    aj_array *plane_bytes;
    aj_array *planes;
} radix_sort;

/* `count` is at least 1. */
aj_status radix_start(radix_sort *sort, job *work, int64_t count);

/* Sorts the items by the bits [begin, end) of their keys, which are not empty, and keeps the order
 * of equal ones. `spans` is NULL, or says which keys lie in a segment. */
aj_status radix_sort_by(radix_sort *sort, aj_array *keys, uint32_t begin, uint32_t end,
                        aj_array *spans);
