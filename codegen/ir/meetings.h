/* Races that a function's code shows, but that only some launches have: one thread reads the cell
 * that another writes, if there are enough threads, or if two of the arrays are one. */
#pragma once

#include "codegen/ir/ir.h"

typedef struct {
    uint32_t read; /* roots */
    uint32_t written;

    /* If so, each thread reads `shift` from where it writes, and the two may be any views of one
     * array. Else they have to start at one element, and the launch needs `least_dim`. */
    bool is_element_wise;
    int32_t shift[AJ_MAX_DIMS];
    int32_t least_dim[AJ_MAX_DIMS];

    unsigned axes; /* to order; IR_TRIP_AXIS if the threads of one block meet */
    const source_loc *loc;
} ir_meeting;

typedef LIST(ir_meeting) ir_meetings;

/* Leaves out what the function's `ordered_axes` already keep in order. */
ir_meetings ir_find_meetings(arena *memory, arena *scratch, const ir_func *fn);

/* Whether a launch has the meeting, given the arrays of its two roots. */
bool ir_meeting_takes_place(const ir_meeting *meeting, const int32_t *dim, uint32_t ndim,
                            const ir_array *read, const ir_array *written);
