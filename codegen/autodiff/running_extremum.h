/* A loop whose gradient all passes through a running minimum or maximum. Only the trips that
 * offered the final value get any, and the state that they start from is the first value or the
 * final one. So its adjoint keeps no states, and usually reverses a single trip. */
#pragma once

#include "codegen/autodiff/activity.h"

typedef struct {
    ir_value carry; /* 0 if the loop is no such loop */
    ir_value offer; /* what each trip holds against the carry */
} running_extremum;

running_extremum find_running_extremum(const activity *a, ir_value loop);
