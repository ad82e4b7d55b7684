/* Checkpointing by hand: a launch's part in op/seeds/handover.h. */
#pragma once

#include "runtime/op/seeds/captured.h"
#include "runtime/op/seeds/handover.h"

/* One with no values yet. */
handover handover_for(const graph_gradient *own);

/* These are for a gradient that the graph clears. If what it holds may be from the segment after a
 * checkpoint, the second adds to the list. The first is a quick test. */
bool checkpoints_may_matter(const graph_gradient *own);
aj_status checkpoints_propose(const aj_graph *graph, const graph_gradient *own,
                              const tape_output *output, handover_list *list);
