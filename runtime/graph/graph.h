/* What a graph holds. */
#pragma once

#include "runtime/graph/capture.h"
#include "runtime/memory/watch.h"

typedef struct graph_step {
    struct graph_step *next;
    aj_device *queued_on;
    step_task task;

    /* In the first of a run of steps that a backend has made one graph of. */
    native_graph *native;
    struct graph_step *after_run;

    max_align_t payload[];
} graph_step;

/* An array, kernel or watch that the graph keeps alive. */
typedef struct graph_link {
    interval interval; /* first, so that an interval is its link; of the handle, or of a write */
    struct graph_link *next;
    void *item;
    bool is_seed;
} graph_link;

typedef struct {
    graph_link *first;
    interval_set index;
} link_list;

struct aj_graph {
    _Atomic size_t references;
    uint64_t serial;
    _Atomic bool has_run;
    graph_step *first;
    graph_step *last;
    link_list arrays;
    link_list kernels;
    link_list writes;    /* arrays, one for each layout */
    link_list renewed;   /* watches */
    link_list relied_on; /* watches */
    dependency_set objects;
};

/* Has the backends make their own graphs of the steps. */
aj_status graph_finish(aj_graph *graph);
