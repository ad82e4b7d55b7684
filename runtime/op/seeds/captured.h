/* stale.h for work that is captured.
 *
 * A graph runs again and again with no bookkeeping in between. So a capture notes who last wrote
 * each gradient, and its backward passes clear the rest. Each then has a *pause*, at which a launch
 * can put back the seeds that came before it.
 *
 * Unless it takes a graph, each function does nothing while the thread is not capturing. */
#pragma once

#include "runtime/op/capture.h"

enum {
    KINDS_THAT_READ = 1U << WRITE_OF_EDITS | 1U << WRITE_OF_UPDATES
};

aj_status captured_note_write(aj_array *array, write_kind kind);

/* Writes that overlap an output take its origin. */
aj_status captured_note_left(aj_array *gradient, stale_origin origin);

stale_origin *captured_find(const aj_array *gradient, origin_search search);

/* Whether the caller has written to the gradient, or backward has left what is not stale. */
bool captured_has_seed(const aj_array *gradient, stale_filter is_stale, const void *context);

/* Clears what is stale before the passes that added to it, and before the kernels that seeded some
 * of it. If those read it, the graph checks that they left none. */
aj_status captured_check(const aj_array *gradient, const seed_rule *rule);
aj_status captured_clear(const aj_array *gradient, const seed_rule *rule);

/* Notes that partial writes of that kind begin over what backward left. */
void captured_cover(const aj_array *gradient, write_kind kind);

/* Takes over what a child graph knows of one of its writes. The capture had made `start` writes. */
aj_status captured_inherit(const graph_write *childs, uint64_t start);

/* A filter: whether it came after that other write. */
bool is_written_after(graph_write *write, void *earlier);

/* Points the origin at what launches of `forward` will tell of its recording, which wrote `values`
 * unless that is NULL. Works outside a capture too. */
aj_status origin_follow_graph(stale_origin *origin, aj_graph *forward, const aj_array *values);

/* ------------------------------------------------------------------------ the graph's gradients */

/* An array that a tape wrote, for a captured backward pass. */
typedef struct {
    stale_origin tape;
    uint64_t recording; /* its serial number */
    aj_array *values;
    uint64_t version;    /* that the tape left */
    bool is_from_before; /* the graph does not compute the values */
    bool is_as_left;     /* they are still there when the pass runs */
    bool is_seeded;      /* by an argument of backward */
    bool needs_seed;     /* the pass has none from the graph itself */
    bool has_tangents;
    bool is_of_child;
    uint64_t pause;
} tape_output;

/* An item of a graph's `gradients`. */
typedef struct {
    graph_link link;
    bool only_adds;
    bool is_cleared;       /* backward zeroes what it holds when the graph starts */
    bool is_partly_seeded; /* or added to, so a launch first clears what is stale in it */
    unsigned first_kinds;  /* of the writes that partly seed it */
    uint64_t next_pause;   /* of the next child that clears it, as the first may not run */
    bool is_cleared_again; /* by yet another pass */
    bool is_next_to_clear; /* by the pass that is being captured, */
    graph_step *clearing;  /* and its step, if it takes only one */
    tape_output output;    /* for the first pass that has it as one */
} graph_gradient;

/* For a gradient that a backward pass is about to write. `output` is NULL for an input. Gives NULL
 * unless the gradient is new to the graph. */
aj_status captured_add_gradient(aj_array *array, const tape_output *output, graph_gradient **out);

/* Completes the notes, and puts the writes in the order in which a launch announces them. */
void captured_finish(aj_graph *graph);
