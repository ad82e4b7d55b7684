/* A launch's log as one block: its table, and then, if it has a pool, the count and the words. */
#pragma once

#include "runtime/tape/budget/history.h"

/* Room for the layouts that a log's roots are bound to. */
typedef struct {
    layout table;
    layout used;
    layout words;
} log_layouts;

/* The layout in `block` of a root that is part of the log, else NULL. `expected` is the root's. */
const layout *log_layout(const trace *of, const aj_array *block, uint32_t root,
                         const layout *expected, log_layouts *room);

/* The first run of a launch that logs. It keeps the log if the store admits it. */
aj_status log_first_run(recording *work, trace *of, const layout **roots);

/* A later one. `roots` are as expected for the derivative, with the arguments bound. */
aj_status log_run_again(history *past, trace *of, const layout **roots, aj_array **out);
