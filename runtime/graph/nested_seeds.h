/* What a capture takes over from a graph that it launches, or from a body: seeds.h for the notes of
 * op/seeds/captured.h. */
#pragma once

#include "runtime/op/seeds/captured.h"

/* An item of a graph's `rewrites`, whose link has a child's write. */
typedef struct {
    graph_link link;
    uint64_t first_version;
    bool starts_stale;
} graph_rewrite;

/* Whether the capture has left seeds in a gradient that the child clears. */
aj_status nested_find_seeds(const graph_gradient *childs, bool *found);

/* These come before the child is a step. `has_seed` says that the capture gives its pass one. */
aj_status nested_add_gradient(const aj_graph *child, const graph_gradient *childs, bool has_seed);
aj_status nested_note_child(aj_graph *child);

/* This comes after its writes are announced. `child` may be NULL. */
aj_status nested_inherit(op_kind kind, const aj_graph *child);
