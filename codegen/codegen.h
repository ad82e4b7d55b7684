/* The steps from a lowered kernel to the function that an emitter takes:
 *
 *   front_lower -> codegen_prepare -+-> codegen_forward -------+-> codegen_specialise -> emit
 *                                   +-> codegen_differentiate -+
 *                                   |             |            |
 *                                   +-> codegen_tangent -------+
 *
 * Each step leaves its input as it is, builds its result in `memory`, and does not raise. Steps
 * may run on several threads at once, each with an arena of its own. */
#pragma once

#include "codegen/ir/meetings.h"

typedef struct {
    bool fuse;                 /* form FMAs */
    uint32_t checkpoint_bytes; /* per thread, for the states of one loop in an adjoint */
    uint32_t journal_bytes;    /* likewise for a nest's journal; with 0, no launch decides on one */
    bool keeps_branches;       /* so that only the side of an `if` that is taken runs */
    bool is_gpu;               /* for snippets that differ by device */
} codegen_target;

typedef struct {
    codegen_target target;
    uint32_t max_unroll;
    bool check_bounds;
    bool serial; /* a thread may read what earlier ones wrote, so the adjoint runs them backwards */
    uint8_t ordered_axes; /* beside those on which the kernel races in every launch */
} codegen_options;

/* Fixes how every float operation rounds, so that the forward kernel and its adjoint agree. */
aj_status codegen_prepare(arena *memory, const ir_func *lowered, const codegen_options *options,
                          const ir_func **out);

/* The races of a prepared kernel that depend on the launch. */
aj_status codegen_meetings(arena *memory, const ir_func *prepared, ir_meetings *out);

/* The kernel as it runs without a tape. */
aj_status codegen_forward(arena *memory, const ir_func *prepared, const ir_func **out);

enum {
    MAX_ADJOINT_STAGES = 3
};

/* A kernel under a tape. Its functions share one list of roots: the kernel's own, then others
 * whose role says what to bind. A root whose `usage` is 0 needs no memory, only its shape. So the
 * tape must keep just those IR_ROOT_ARGUMENT arrays that a stage reads. */
typedef struct {
    /* Why no gradient can be right, as a message for backward; else NULL. */
    const char *refusal;

    /* Runs instead of the forward function, and writes the logs. NULL if there are none. */
    const ir_func *recording;

    /* Launched in order, with the forward launch's dim and parameters. There may be none. */
    const ir_func *stages[MAX_ADJOINT_STAGES];
    uint32_t stage_count;

    /* The same functions, for codegen_tangent(). */
    const ir_func *marked_recording;
    const ir_func *marked_stages[MAX_ADJOINT_STAGES];

    /* For each of the kernel's roots: whether the launch may write into it something that depends
     * on a differentiated array or parameter. Such a root needs a gradient to pass that on. */
    const bool *carries_gradient;

    /* For each of the kernel's roots, or NULL for none: whether the facts `one_to_one` and
     * `ascending` might give a quicker adjoint. */
    const ir_facts *wanted_facts;

    const struct log_size *log_size;
} derivative;

/* Reads `differentiated`, `self_overlaps`, `alias` and those of tables from the facts, one for each
 * of the kernel's roots. `differentiated_params` has one entry per scalar parameter, or is NULL for
 * none. */
aj_status codegen_differentiate(arena *memory, const ir_func *prepared, const ir_facts *facts,
                                const bool *differentiated_params, const codegen_options *options,
                                derivative *out);

/* How many rows the IR_ROOT_LOG array needs for this launch. */
int64_t codegen_log_rows(const derivative *of, const ir_arguments *arguments);

/* A function in forward mode. Its roots are the plain function's, then others whose role says what
 * to bind. */
typedef struct {
    /* Runs instead of the plain function. NULL if it would write no tangent. */
    const ir_func *fn;

    /* For each plain root: NULL, or what to launch afterwards with a thread for each element. */
    const ir_func *const *settling;
} tangent_code;

/* `marked` is a prepared function, or a marked one of a derivative. The facts are read as above,
 * and a root is `differentiated` if it has a tangent. With `cut`, all that is written is constant.
 * Fails with AJ_ERR_GRADIENT if no tangent can be right. */
aj_status codegen_tangent(arena *memory, const ir_func *marked, const ir_facts *facts, bool cut,
                          uint32_t directions, tangent_code *out);

/* A test, made at launch, of which bounds checks cannot fail. */
typedef struct range_test range_test;

aj_status codegen_range_test(arena *memory, const ir_func *fn, const range_test **out);

/* A set of checks, for codegen_specialise(). It depends only on the dim, the shapes and the
 * integer and bool parameters. */
uint64_t range_test_run(const range_test *test, const ir_arguments *arguments);

/* Specialises a forward, recording or adjoint function for a launch of `rank` axes, with facts
 * for each of its roots. `proven` is from its range test; 0 is always safe. The result has:
 * - none of the instructions that serve only differentiation, and no TID past the rank;
 * - no local whose indices are all constant;
 * - IR_ACCUMULATE only where threads may share the cell, and IR_ATOMIC_ADD only if it is used;
 * - f16 only in constants, parameters, memory, locals, phis, carries, selects, bitcasts, casts to
 *   f32, and casts from f32 or f64. */
aj_status codegen_specialise(arena *memory, const ir_func *fn, const ir_facts *facts, uint32_t rank,
                             uint64_t proven, const ir_func **out);

/* One of the launches that stand in for a function whose sums need more than adds to their cells.
 */
typedef struct {
    const ir_func *fn; /* specialised */

    /* It has a thread for each element of this root; or IR_NO_ROOT, for the launch's own dim. */
    int32_t over;

    /* It must leave no trace, so any array that it writes, but for staging, has to be a copy. */
    bool is_rehearsal;
} launch_step;

typedef LIST(launch_step) launch_steps;

/* The steps for a specialised function. They share its roots, and then some of IR_ROOT_STAGING.
 * Most functions are their own only step. But shared f16 cells are summed as f32, and with
 * `order_free` the result does not depend on the order in which threads run. */
aj_status codegen_stage_sums(arena *memory, const ir_func *fn, bool order_free, launch_steps *out);
