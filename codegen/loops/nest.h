/* A function as a nest of loops, with the launch's axes outermost. Its variables are the thread's
 * indices and the loops' positions. */
#pragma once

#include "codegen/ir/rewrite.h"
#include "codegen/ir/variance.h"

enum {
    NEST_MOST_DEPTH = 16,
    NEST_MOST_VARIABLES = AJ_MAX_DIMS + NEST_MOST_DEPTH
};

/* A bit for each axis, and then one for each depth of loop. */
typedef uint32_t variable_set;

typedef struct {
    variable_set varies; /* what it is a function of; all that are in scope, unless `is_formula` */
    uint8_t depth;       /* the loops around it */
    bool is_formula;     /* it can be computed anywhere from the variables, and cannot fault */
    bool loads;          /* it comes from a load */
    bool is_costly;      /* it comes from a division or a math function */

    /* Of a loop: its counter, or that counted from the end if the counter serves nothing else. */
    ir_value position;
    ir_value extent; /* and an invariant i32, if its positions are all those below that */
} nest_value;

typedef struct {
    const ir_func *fn;
    const ir_variance *variance;
    const uint32_t *uses;
    nest_value *of;
    variable_set chunk_axes;
} nest;

/* One variable. `value` is 0 for an axis. */
typedef struct {
    variable_set bit;
    ir_value value;
} variable;

nest nest_analyse(arena *memory, const ir_func *fn);

/* For a step of gather.c. A loop over one chunk of a range counts as a loop over all of it, and its
 * position as no function of the axis that picks the chunk. */
nest nest_analyse_joining_chunks(arena *memory, const ir_func *fn);

static inline variable nest_axis(uint32_t axis)
{
    return (variable){1U << axis, 0};
}

static inline variable nest_variable(const nest *n, ir_value loop)
{
    return (variable){1U << (AJ_MAX_DIMS + n->of[loop].depth), n->of[loop].position};
}

static inline variable_set nest_all_axes(const nest *n)
{
    return (1U << n->fn->rank) - 1;
}

/* The innermost loop around an instruction, or 0. */
ir_value nest_loop_around(const ir_func *fn, ir_value v);

/* Whether every thread makes all of the same i32 number of trips. */
bool nest_is_rectangular(const nest *n, ir_value loop);

/* Whether an index surely grows by 1 with the variable. */
bool nest_counts_up(const nest *n, ir_value index, variable by);

/* Whether an address moves along a contiguous row with the variable, if its checks pass. */
bool nest_walks_row(const nest *n, ir_value element, variable by);

/* Whether an access moves with the variable in any other way. */
bool nest_gathers(const nest *n, const ir_inst *access, variable by);

/* Copies a formula and its operands, unless they are mapped already. */
ir_value nest_copy_formula(rewriter *r, ir_value v);

/* Roughly how many simple operations the instruction is worth. */
uint32_t ir_work_of(const ir_inst *inst);
