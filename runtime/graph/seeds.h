/* The seeds that come before a graph's launch.
 *
 * Its backward passes clear every gradient that the graph has not written. So the launch first
 * saves what the rule of op/seeds/stale.h may make a seed, and each pass puts that back at its
 * pause. A launch into a capture does the same with steps, by that capture's notes. */
#pragma once

#include "runtime/op/seeds/captured.h"

/* Calls `run`, which launches one of the graphs or makes them a step. Either may be NULL. */
aj_status seeds_launch(aj_graph *const graphs[2], aj_status (*run)(void *), void *context);

/* A filter: whether the origin's tape took up a tape_output from before the graph where its tape
 * left it. */
bool is_passed_to(const stale_origin *origin, const void *output);
