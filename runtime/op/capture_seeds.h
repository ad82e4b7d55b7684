/* Seeds in graphs: what stale.h does for work that runs at once.
 *
 * A graph runs again and again with no bookkeeping in between. So a capture notes who last wrote
 * each gradient, its backward passes clear the rest, and a launch refuses if that would lose a
 * seed.
 *
 * Unless it takes a graph, each function does nothing while the thread is not capturing. */
#pragma once

#include "runtime/op/capture.h"
#include "runtime/op/claims.h"

/* capture_note_write() for the caller's work, which may be meant as a seed. */
aj_status capture_note_seed(aj_array *array, write_kind kind);

/* What stale_note_left() does outside a capture. Writes that overlap an output take its origin. */
aj_status capture_note_left(aj_array *gradient, stale_origin origin);

/* Puts those first, as a launch announces its writes in order and the later note counts. Also sets
 * each `last_version`. */
void capture_finish_writes(aj_graph *graph);

/* Points the origin at what launches of `forward` will tell of its recording, which wrote `values`
 * unless that is NULL. Works outside a capture too. */
aj_status origin_follow_graph(stale_origin *origin, aj_graph *forward, const aj_array *values);

/* Calls `each` for the writes that overlap the array and are seeds, until it fails. Those are the
 * caller's, and what backward has left unless `is_stale`. */
aj_status capture_visit_seeds(const aj_array *array, stale_filter is_stale, const void *question,
                              aj_status (*each)(aj_array *written, void *context), void *context);

/* What stale_has_part() does outside a capture. */
bool capture_has_part(const aj_array *gradient, bool is_intact, stale_filter accept,
                      const void *question);

/* What stale_find_origin() does outside a capture. */
const stale_origin *capture_find_origin(const aj_array *gradient, stale_filter accept,
                                        const void *question);

/* A gradient that a backward pass is about to write, and first clears if it is of an `output`. */
aj_status capture_note_gradient(aj_array *gradient, const tape_output *output);

/* These clear what backward had left in the gradient, before the passes that added to it, and
 * before the kernels that seeded some of it. If those read it, the graph checks that they left
 * none. */
aj_status capture_clear_under_sums(const aj_array *gradient, stale_filter is_stale,
                                   stale_filter is_unclear, const void *question);
aj_status capture_clear_under_seeds(const aj_array *gradient, stale_filter is_stale,
                                    const void *question);

/* Whether each launch first clears what is stale in some gradient. A loop's body has no launch, so
 * capture_clear_for() does that in a graph that begins with it. */
bool graph_clears_at_launch(const aj_graph *graph);
aj_status capture_clear_for(const aj_graph *child);

/* These come before and after a graph becomes a step. The first fails if its backward pass would
 * clear a seed that was captured earlier. `child` may be NULL. */
aj_status capture_inherit_gradients(const aj_graph *child);
aj_status capture_inherit_origins(const aj_graph *child);

/* One for each of the graph's gradients. */
void graph_list_claims(const aj_graph *graph, claim *out);

/* Comes before a launch announces the graph's writes. Fails if it would clear a seed. */
aj_status graph_prepare_seeds(aj_graph *graph);

/* Calls `run`, which launches the graph or makes it a step. Then refuses if it has cleared what the
 * tape after a checkpoint passed back, which only its run shows. */
aj_status graph_watch_handovers(const aj_graph *graph, aj_status (*run)(void *), void *context);
