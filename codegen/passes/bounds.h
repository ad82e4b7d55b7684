/* The test that a launch makes of its bounds checks; codegen.h declares how it is run. */
#pragma once

#include "codegen/codegen.h"
#include "codegen/ir/ranges.h"

typedef struct {
    ir_value site;
    range_formula index;
    range_formula extent;
} provable_check;

struct range_test {
    range_analysis *ranges;
    LIST(provable_check) checks;
};

range_test *range_test_new(arena *memory, const ir_func *fn);

/* The result of a run that proves every check of the test. */
uint64_t range_test_all(const range_test *test);
