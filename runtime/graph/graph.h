/* A graph's plan: finishing it, running it, and making it a step of another. */
#pragma once

#include "runtime/op/capture.h"

/* Has the backends make their own graphs of the steps. */
aj_status graph_finish(aj_graph *graph);

/* Fails if the graph is out of date. */
aj_status graph_check(const aj_graph *graph);

/* Passes the barrier for all that it writes, and runs the plan. No mode hears of it. */
aj_status graph_run(aj_graph *graph);

/* Takes the pauses of its backward passes out of the backends' graphs, for good. */
aj_status graph_open_pauses(aj_graph *graph);

/* Has the capture keep the graph, and announces its writes there. */
aj_status graph_adopt(aj_graph *body);

/* Adds a step to the capture that runs the plans of a graph's op. A body may be NULL. */
aj_status graph_plan_control(op_kind kind, aj_array *condition, aj_graph *const bodies[2]);

/* Waits for its one element. */
aj_status read_condition(const aj_array *condition, bool *holds);
