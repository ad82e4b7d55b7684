/* CUDA graphs: the entries of the backend table with these names. */
#pragma once

#include "runtime/device/backend.h"

aj_status cuda_graph_new(aj_device *base, aj_status (*issue)(void *context), void *context,
                         native_graph **out);
aj_status cuda_graph_launch(native_graph *graph);
void cuda_graph_free(native_graph *graph);

/* In branch.c. */
bool cuda_graph_can_branch(aj_device *base);
aj_status cuda_graph_branch(aj_device *base, const native_condition *branch);
