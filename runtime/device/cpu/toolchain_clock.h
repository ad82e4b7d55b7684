/* The time limit of a tool. It counts the processor's time, so a busy machine stops no good tool.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    pid_t group; /* of the tool, and of all that it starts */
    double limit;
    double start;
    double last_look;
    double last_work; /* when the group was last seen to run, or to wait for a core */
    double used;      /* its CPU time at the last look */
} tool_clock;

tool_clock tool_clock_start(pid_t group, double seconds);

/* Whether the tool has used up its CPU time, or hangs: it has outlasted the limit, and sleeps. */
bool tool_clock_has_run_out(tool_clock *clock);
