/* What a graph holds, and how work gets into it.
 *
 * A graph is a list of ops with a plan. While a thread captures, its ops are listed, and the work
 * that would reach a backend becomes the steps of the plan. All else happens at once, as usual:
 * checking, compiling, allocating, and the tape's bookkeeping.
 *
 * Unless it takes a graph, each function does nothing while the thread is not capturing. */
#pragma once

#include "runtime/op/modes.h"
#include "runtime/op/seeds/stale.h"

typedef aj_status (*step_task)(void *payload);

typedef struct graph_step {
    struct graph_step *next;
    aj_device *queued_on;
    step_task task;

    /* In the first of a run of steps that a backend has made one graph of. */
    native_graph *native;
    struct graph_step *after_run;

    max_align_t payload[];
} graph_step;

typedef struct graph_op {
    struct graph_op *next;
    op work;
    max_align_t room[];
} graph_op;

/* Something that the graph keeps alive. */
typedef struct graph_link {
    interval interval; /* first, so that an interval is its link; of the handle, or of a write */
    struct graph_link *next;
    void *item;
} graph_link;

/* What backward had left in a gradient when partial writes began. */
typedef struct {
    stale_origin origin; /* its `tape` is 0 if there is no such thing */
    graph_step *before;  /* the step before those writes */
    unsigned kinds;      /* a bit for each of theirs */
} covered_leftover;

/* What seeds/captured.h knows of a write, should it be to a gradient. */
typedef struct {
    bool is_seed;
    write_kind latest;
    stale_origin origin; /* of the latest that was by backward */
    bool borrows_origin; /* from an output that it overlaps */
    bool edits_leftover; /* kernels have written in part over what that left */

    /* Set at the end of the capture. */
    bool follows_backward; /* it is the caller's, after the last that was by backward */
    bool ends_seeded;      /* it holds seeds for a later launch */

    covered_leftover under_sums;
    covered_leftover under_seeds;

    /* If every write since the graph's start has been partial, a bit for each of their kinds. */
    unsigned partial_kinds;
    bool is_checked;   /* a step looks for leftovers from before the launch, */
    bool starts_stale; /* if the latest launch found any */
} seed_notes;

static inline bool has_partial(const seed_notes *notes, write_kind kind)
{
    return notes->partial_kinds & 1U << kind;
}

/* All the writes of one layout. */
typedef struct {
    graph_link link; /* first, so that a link is its write */
    uint64_t order;  /* of the latest, among all those of the graph */
    seed_notes seed;

    /* The buffer's versions: before the first captured write, before the latest launch, and after
     * the last captured write. */
    uint64_t first_version;
    uint64_t version_at_launch;
    uint64_t last_version;

    contents known_before;       /* of the buffer, before the capture wrote this */
    contents known;              /* and at the end of the capture */
    const struct recipe *recipe; /* of the latest write that had one */
} graph_write;

/* Those of its buffer after a launch. */
contents contents_after(const graph_write *write);

typedef struct {
    graph_link *first;
    interval_set index;
} link_list;

struct aj_graph {
    _Atomic size_t references;
    uint64_t serial;
    _Atomic bool has_run;
    uint64_t ran; /* the stamp_time() of its latest launch, if it holds a tape's work */
    graph_op *first_op;
    graph_op *last_op;
    bool has_derivatives; /* the plan has adjoints or tangents, which no listed op gives */
    uint64_t recorded_by; /* the serial number of the tape that recorded its ops, or 0 */
    char *untracked;      /* the cause, if it has such values that no mode has heard of */
    bool stops_at_pauses; /* see seeds/handover.h */
    bool ends_seeded;     /* some write does */
    bool is_planned;      /* its steps are in runs */
    graph_step *first;
    graph_step *last;

    link_list arrays;
    link_list kernels;
    link_list customs;
    link_list children;  /* graphs that its steps run */
    link_list forwards;  /* other graphs, which hold the recordings of its backward passes */
    link_list writes;    /* each is a graph_write, of an array */
    link_list rewrites;  /* children's writes of what it had written */
    link_list gradients; /* of its backward passes */
    link_list starts;    /* of its tapes: see seeds/starts.h */
    link_list renewed;   /* watches */
    link_list relied_on; /* watches */
    struct recipe *recipes;
    dependency_set objects;

    /* While it is being captured. */
    aj_graph *parent; /* if it is the body of a condition */
    recorder *paused_tape;
    tangent_mode *paused_tangents;
    uint64_t write_count;
    uint32_t open_ops; /* the work of an op is not listed again */
};

/* Whether a tape recorded the graph, or it has adjoints or tangents. False for NULL. */
static inline bool holds_tapes_work(const aj_graph *graph)
{
    return graph && (graph->recorded_by || graph->has_derivatives);
}

/* NULL with the error set. */
aj_graph *graph_new(void);

/* Of the graph that is being captured, or of the outermost one; else 0. */
uint64_t capture_serial(void);
uint64_t outer_capture_serial(void);

/* These bracket the work of an op. The second lists it if `status` is AJ_OK, and passes that on. */
aj_status capture_open_op(aj_graph *graph, const op *work);
aj_status capture_close_op(aj_graph *graph, const op *work, aj_status status);

/* Adds a step to the capture, and gives its zeroed payload; NULL with the error set. `queued_on` is
 * the device if the task only calls its `zero`, `fill`, `copy` or `launch`; else NULL. */
void *capture_step(aj_device *queued_on, step_task task, size_t bytes);

/* Runs the task, or captures it with a copy of the payload. */
aj_status step_submit(aj_device *queued_on, step_task task, void *payload, size_t bytes);

/* The graph keeps these alive. An array with no buffer is left alone. */
aj_status capture_keep(const aj_array *array);
aj_status capture_keep_kernel(aj_kernel *kernel);
aj_status capture_keep_custom(custom *state);
aj_status capture_keep_child(aj_graph *child);

/* Finds the item's link, or else adds a zeroed one of `bytes` and sets `*added`. NULL with the
 * error set. */
graph_link *link_get(link_list *list, void *item, size_t bytes, bool *added);
graph_link *link_find(const link_list *list, const void *item);

/* These keep the array too. The second gives its write, or NULL if there is nothing to note. */
aj_status capture_note_write(aj_array *array);
aj_status capture_get_write(aj_array *array, graph_write **out);

/* After the write is noted. */
aj_status capture_note_zeroing(aj_array *gradient);

/* A write that overlaps the array on its device, and that `accept` takes unless it is NULL. */
typedef bool (*write_filter)(graph_write *write, void *context);
graph_write *capture_find_write(const aj_array *array, write_filter accept, void *context);

/* Whether the graph so far writes any of the array, whose values then do not exist yet. */
bool capture_writes(const aj_array *array);
bool graph_writes(const aj_graph *graph, const aj_array *array);
aj_status capture_check_readable(const aj_array *array);

/* The forward mode that the thread's capture has paused; without one, the thread's own. */
tangent_mode *tangent_outside_capture(void);

struct watch;

/* A watch that was made during the capture. Each launch of the graph renews it. */
aj_status capture_note_watch(struct watch *on);

/* The graph will read the watch's array itself, so a launch must find its values unchanged. */
aj_status capture_rely_on(struct watch *on);

/* Compiles, side by side, the kernels that were first launched in the graph or in its children. */
aj_status capture_compile(const aj_graph *graph);

/* Joins neighbouring launches of a graph whose capture has ended, where that saves traffic. */
aj_status capture_fuse(aj_graph *graph);
