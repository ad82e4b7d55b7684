/* Instrumentation: one pass that adds a tool's own instructions to a forward, recording or adjoint
 * function. Its result is ordinary SSA, so the later passes, the emitters and the interpreter treat
 * it as any other. A tool's parameters and roots, all of them i64, follow the function's own. */
#pragma once

#include "codegen/ir/ir.h"

typedef enum {
    TOOL_COUNT,         /* adds to a root of counters, one for each region that has ops */
    TOOL_FLIP,          /* flips a bit in one result, and checks every access */
    TOOL_VERIFY,        /* faults when a NaN or infinity is about to have an effect */
    TOOL_VERIFY_ADJOINT /* faults when one is about to enter a gradient */
} instrument_tool;

/* The parameters of TOOL_FLIP. */
enum {
    FLIP_THREAD, /* in row-major order; -1 for none */
    FLIP_OP,     /* of that thread's ops that have a result, from 0 */
    FLIP_BIT,    /* modulo the result's width */
    FLIP_ARMED,  /* 1, or 0 only to find the op */
    FLIP_BUDGET, /* a thread that has run more ops faults when it next starts a loop's trip */
    FLIP_PARAMS
};

/* Its roots. */
enum {
    FLIP_STATUS, /* zero at the start */
    FLIP_TOTALS, /* for each thread that ends: how many ops with a result it ran */
    FLIP_ROOTS
};

/* The cells of FLIP_STATUS. */
enum {
    STATUS_SITE, /* 1 more than the op's position in `sites`, once it is reached */
    STATUS_HUNG, /* 1 if a thread has spent the budget */
    STATUS_CELLS
};

typedef struct {
    ir_value value;   /* in the subject */
    uint32_t counter; /* for TOOL_COUNT */
} op_site;

typedef struct {
    const ir_func *fn;
    LIST(op_site) sites; /* the ops that are counted, or that can be flipped, in order */
    uint32_t counter_count;
    const ir_func *subject; /* the given function, with a block on one thread */
} instrumented;

/* `fn` must outlive the result. Does not raise. */
aj_status codegen_instrument(arena *memory, const ir_func *fn, instrument_tool which,
                             instrumented *out);

/* Whether the fault is one of verification's. If so, says what went wrong, and where. */
bool describe_fp_fault(const ir_func *fn, const ir_fault *fault, char *cause, size_t size,
                       const source_loc **loc);
