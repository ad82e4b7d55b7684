/* Stores whose indices are linear in the thread's, as in y[t * n + i] or y[n - 1 - i]. A launch's
 * numbers tell how far apart those of two threads lie, wherever they start. */
#pragma once

#include "codegen/codegen.h"

typedef struct spacing_test spacing_test;

/* For the stores to one root. It refers to `fn`. NULL if there are too many to compare. */
const spacing_test *spacing_test_new(arena *memory, const ir_func *fn, int32_t root);

/* Whether each cell is surely one thread's. */
bool spacing_test_run(const spacing_test *test, const ir_arguments *arguments);
