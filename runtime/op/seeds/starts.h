/* What a captured tape finds in an array that may hold a restored checkpoint, in each launch.
 *
 * If the graph has written the array, a step takes the sample. Otherwise each launch does, and only
 * if the array is no longer as a backward pass or a fill left it. A graph that is launched into a
 * capture does the same there.
 *
 * The sample always goes to the same memory. Unless the run goes on from the last, or starts from
 * the same copy, what the last left in the gradient first gets a copy of its sample. */
#pragma once

#include "runtime/op/capture.h"

typedef enum {
    STATE_IS_STORED, /* perhaps only in part */
    STATE_IS_UPDATED,
    STATE_IS_SWAPPED, /* only read, but likely to be the last segment's output */
    STATE_IS_INPUT    /* only read, and likely to be no state: its sample is thin */
} state_use;

typedef struct tape_start {
    _Atomic size_t references;
    uint64_t recording; /* its serial number */
    aj_array *state;
    state_use use;
    bool is_needed; /* a step compares the sample, so each launch must take it */
    bool has_run;
    sample room;
    sample latest; /* of the last launch */
} tape_start;

/* An item of a graph's `starts`. */
typedef struct {
    graph_link link;
    uint32_t runs; /* how often the graph comes to it; 0 if it only keeps it alive */
    sample first;
    sample last;
} graph_start;

/* Whether values of that kind may be a checkpoint's. */
static inline bool may_be_restored(contents known)
{
    return kind_of(known) != CONTENTS_FILLED && kind_of(known) != CONTENTS_REVERSED;
}

/* During a capture. `known` is of the state's buffer. Release it even after a failure. */
aj_status start_capture(uint64_t recording, aj_array *state, state_use use, contents known,
                        tape_start **out);
void start_release(tape_start *start);

/* What the tape found in its latest run, or in the latest that the capture holds. */
sample start_found(tape_start *start);

/* Makes a sample of that graph the one of the launch that has begun. */
void sample_in_launch(const aj_graph *graph, sample *found);

/* A capture keeps all that the sample refers to. With `is_compared`, a step will read it. */
aj_status sample_keep(const sample *kept, bool is_compared);

/* These come first and last in a launch. */
aj_status starts_begin(const aj_graph *graph);
aj_status starts_end(const aj_graph *graph);

/* For a capture that goes on as if the graph had just run. */
aj_status starts_assume_run(const aj_graph *graph);
