/* The op of an x that solves f(x) = b, with the derivatives that the implicit function theorem
 * gives.
 *
 * With J the Jacobian of f at x, the tangent solves J dx = db - df, where df holds x still. The
 * gradient g of x gives J' y = g; b then gets y, and what f reads gets the pullback of -y. */
#pragma once

#include "runtime/library/solve/trace.h"
#include "runtime/op/op.h"

/* The op's arrays. A root has an empty right side, and then its inputs. The traces' come last. */
enum {
    SOLUTION,
    REPORT,
    RIGHT_SIDE,
    BATCH_OFFSETS,
    FIRST_INPUT
};

typedef struct implicit_op implicit_op;

struct implicit_op {
    custom custom; /* first, so that an op's state is this */
    trace function;
    trace preconditioner; /* has no ops if there is none */
    krylov_limits limits;
    bool is_linear;

    /* Moves `x`, a flat copy of the first array, to the solution, and writes the report. No tape or
     * forward mode is on. */
    aj_status (*find)(job *work, const op *solve, aj_array *x, aj_array *report);

    const aj_solve_options *first_call; /* for its monitor; NULL once the call has returned */
    aj_root_problem root;
    uint8_t *usage;
};

/* NULL with the error set. Let go of it with custom_release(). */
implicit_op *implicit_new(const char *name);

/* Traces the equation and submits the op. `operands` has the arrays before the traces'. */
aj_status implicit_submit(implicit_op *state, linear_map function,
                          const aj_operator *preconditioner, operand_list *operands);

/* The problem for the op's own equation, if that is linear. `bound` has room for two. */
krylov_problem implicit_problem(const op *solve, aj_array *const *operands, bound_trace *bound);

/* ------------------------------------------------------------ what solves and roots both use */

/* A row-major copy of the array, and its scalars in a line. */
aj_status job_flat_copy(job *work, aj_array *array, aj_array **flat);

/* Flat scalars, with the type and shape of `model`. */
aj_status job_shaped_like(job *work, aj_array *flat, const aj_array *model, aj_array **out);

/* An `apply` for vectors of any shape, whose context is an aj_operator. */
aj_status apply_operator(void *context, aj_array *x, aj_array *y);

static inline bool operator_is_given(const aj_operator *of)
{
    return of->sparse || of->dense || of->apply;
}

/* Checks the options for a solve of `x`, and fills in their defaults. */
aj_status solve_read_options(const job *work, const aj_solve_options *options, const aj_array *x,
                             aj_solve_options *given, krylov_limits *limits);

aj_status solve_publish(const job *work, aj_array *report, const aj_solve_progress *outputs);

/* Waits for the report. */
aj_status solve_describe(const aj_array *report, aj_solve_info *info);

/* The gap between 1 and the next float. */
double precision_of(ir_type scalar);
