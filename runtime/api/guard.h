/* A tape holds only the branches and trips that ran. A guard makes its replay fail if a condition
 * would now decide otherwise. */
#pragma once

#include "runtime/memory/array.h"

/* Does nothing unless a tape records. */
aj_status guard_record(aj_array *condition, bool holds);
