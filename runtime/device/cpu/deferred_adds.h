/* The adds that tasks leave for the runtime, which makes them in the order of the tasks. */
#pragma once

#include "codegen/emit/simd.h"

enum {
    FIRST_ADDS = 16
};

/* A task with its adds. It must not move once it has been started. */
typedef struct {
    simd_task task; /* first, so that a task is its list */
    simd_add *items;
    bool is_alone; /* no other task runs, so its adds may be made at any time */
    bool lost;     /* some, for want of memory */
    simd_add first_items[FIRST_ADDS];
} add_list;

/* Empties the list, and clears its task's fault. */
void add_list_start(add_list *list, bool is_alone);

static inline bool add_list_is_empty(const add_list *list)
{
    return list->task.next_add == list->first_items && !list->lost;
}

/* Makes the adds of each list, in order for each cell, and frees their memory. */
aj_status add_lists_finish(add_list *lists, size_t count, uint32_t workers);
