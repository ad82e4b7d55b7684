/* The test that a launch makes of its bounds checks; codegen.h declares how it is run. */
#pragma once

#include "codegen/codegen.h"

range_test *range_test_new(arena *memory, const ir_func *fn);
