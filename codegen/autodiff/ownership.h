/* Stores whose index is arithmetic on the thread's, as in y[i * n + j] or y[i + j]. Whether threads
 * meet there may depend on the launch. Unless it proves that they do not, the array gets the fact
 * `stores_meet`, and its stores are contested (contests.h). */
#pragma once

#include "codegen/autodiff/spacing.h"

typedef struct {
    const bool *doubtful; /* by root; NULL if no root is */
    const bool *provable; /* likewise: threads own its cells if the launch passes all of `test` */
    const range_test *test;
    const spacing_test **spacings; /* by root, or NULL: another way to prove that */
    uint32_t root_count;
} ownership_test;

/* For a function from codegen_forward(). */
aj_status ownership_test_new(arena *memory, const ir_func *fn, ownership_test *out);

/* Sets `stores_meet` in the facts, one for each root. There must be a doubtful one. */
void ownership_test_run(const ownership_test *test, const ir_arguments *arguments, ir_facts *facts);
