/* Capturing graphs, and doing their work again under the thread's modes. */
#pragma once

#include "runtime/graph/graph.h"

/* Captures the work of `issue` as the body of a condition in the present capture. */
aj_status capture_body(aj_status (*issue)(void *context), void *context, aj_graph **out);

/* Arrays to use in place of a graph's own. */
typedef struct {
    aj_array *const *originals;
    aj_array *const *stand_ins;
    uint32_t count;
    bool rebinds; /* ids stand for their objects' present arrays */
} array_map;

/* Submits the graph's ops again. Either may be NULL. */
aj_status graph_submit(const aj_graph *graph, const array_map *map);

/* Runs an if or a while on the host, or makes it an op of the capture. A body may be NULL. */
aj_status control_submit(op_kind kind, aj_array *condition, aj_graph *const bodies[2],
                         const array_map *map);

/* The bodies of such an op. */
aj_graph *const *control_bodies(const op *work);
