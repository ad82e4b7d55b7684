/* A recipe is a captured copy or launch that sets a whole buffer from other arrays. While those are
 * unchanged, each run gives the same values: so it is a reset, and restores no checkpoint. */
#pragma once

#include "runtime/memory/contents.h"
#include "runtime/op/op.h"

typedef struct recipe {
    struct recipe *next; /* of its graph, which owns it */
    uint64_t name;       /* 0 for a copy */
    uint32_t count;
    aj_array *sources[];
} recipe;

/* After the barrier for a captured op. Gives recipes to the arrays with gradients that it sets. */
aj_status recipes_capture(const op *work);

/* Notes it as the array's latest write in the capture. */
aj_status recipe_note(aj_array *array, const recipe *how);

/* Those that it would give now. It may be NULL. */
contents contents_by_recipe(const recipe *how);

/* NULL if the graph writes one of its sources. */
const recipe *recipe_if_constant(const aj_graph *graph, const recipe *how);
