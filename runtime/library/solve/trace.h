/* A function of one vector, kept as the ops that it submitted.
 *
 * So a solve knows which arrays its equation reads, and can do its work again on saved values, on a
 * tape or with tangents. A trace holds no array, or a memory budget could not drop them. */
#pragma once

#include "runtime/library/solve/krylov.h"

/* It retains its arrays. */
typedef struct {
    aj_array **arrays;
    uint32_t count;
} operand_list;

aj_status operands_add(operand_list *list, aj_array *array);
void operands_free(operand_list *list);

typedef struct {
    aj_graph *ops;
    aj_array **handles; /* what the ops call their arrays; they may be gone */
    struct traced_array *arrays;
    uint32_t array_count;
    uint32_t first_operand; /* those that it added to the list */
    uint32_t operand_end;
    bool is_cut;        /* no gradient flows through a launch that depends on the vector */
    bool has_parameter; /* such a launch has a value with a gradient */
    char *untracked;    /* NULL, or why a value that it uses cannot be followed */
} trace;

/* Calls the function on vectors like `model`, and adds the arrays that it reads to `operands`. The
 * part of its work that does not depend on the vector is submitted now, and left out. Free the
 * trace even after a failure. */
aj_status trace_make(aj_vector_callback function, void *context, const aj_array *model,
                     operand_list *operands, trace *out);
void trace_free(trace *made);

/* A trace with an array for each of the list's. */
typedef struct {
    const trace *function;
    aj_array *const *operands;
} bound_trace;

/* These are the `apply` of a linear_map. The first takes a bound_trace. */
aj_status trace_apply(void *context, aj_array *x, aj_array *y);

/* The function's Jacobian at a point, and its transpose. */
typedef struct {
    bound_trace call;
    aj_array *point;

    /* For the transpose, from jacobian_record(). */
    aj_tape *tape;
    aj_array *seed;
    aj_array *pulled;
} jacobian;

aj_status jacobian_apply(void *context, aj_array *x, aj_array *y);
aj_status jacobian_apply_transposed(void *context, aj_array *x, aj_array *y);

/* The transpose then also adds to `gradients`, which is NULL or has an entry for each operand.
 * Release the tape even after a failure. */
aj_status jacobian_record(job *work, jacobian *of, aj_array *const *gradients);
