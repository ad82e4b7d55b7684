/* Which rows of its arrays a launch can touch. A simulation that keeps all its steps in one array,
 * and passes the step as a number, then overwrites nothing that an earlier step's adjoint needs. */
#pragma once

#include "codegen/ir/ranges.h"
#include "runtime/kernel/function.h"

typedef struct {
    int32_t root;
    range_formula row;
} row_access;

typedef struct footprint {
    uint32_t root_count;
    range_analysis *ranges;
    LIST(row_access) accesses;
} footprint;

/* A span of indices on an array's first axis, both ends included. Empty if `first` > `last`. */
typedef struct {
    int64_t first;
    int64_t last;
} row_span;

static const row_span no_rows = {INT64_MAX, -1};

/* Of the accesses of `fn` whose kind is in `usage`. Raises. */
const footprint *footprint_new(arena *memory, const ir_func *fn, unsigned usage);

/* Widens each root's span by the rows that the launch may touch. */
aj_status footprint_add(const footprint *of, const launch_spec *spec, const layout *const *roots,
                        row_span *spans);

layout layout_of_rows(const layout *whole, row_span rows);
