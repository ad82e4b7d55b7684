/* The op: the one form of work. It is the same whether it runs at once, goes on a tape or into a
 * graph. An op borrows all that it points to. */
#pragma once

#include "runtime/op/arguments.h"

typedef enum {
    OP_LAUNCH, /* an array for each root */
    OP_COPY,   /* to, from */
    OP_FILL,
    OP_WRITE, /* from the host's memory */

    /* These have a `custom`. All but the first run graphs, and exist only in a capture. Their first
     * array is the condition, if there is one. */
    OP_CUSTOM,
    OP_GRAPH,
    OP_IF,
    OP_WHILE,

    /* Only a tape has these, for what it did not see being done to an array. */
    OP_EDIT,     /* outside code overwrote some elements */
    OP_UNTRACKED /* see memory/stamp.h */
} op_kind;

/* How a custom op uses an array. */
enum {
    USE_READ = 1 << 0,
    USE_WRITE = 1 << 1,
    USE_SAVED_BEFORE = 1 << 2, /* `reverse` needs the values from before the op, or from after */
    USE_SAVED_AFTER = 1 << 3
};

typedef struct op op;

/* The start of a custom op's state, which the tapes and graphs that hold the op share. */
typedef struct custom {
    _Atomic size_t references;
    const char *name;
    const uint8_t *usage; /* for each array */

    /* Does the work, and its part in a capture or forward mode. NULL if the caller has done it. */
    aj_status (*run)(const op *work);

    /* Updates the gradients as an adjoint would. Both lists have an entry for each array, which is
     * NULL if it was not saved, or is not differentiated. */
    aj_status (*reverse)(const op *work, aj_array *const *saved, aj_array *const *gradients);
    const char *refusal; /* why there is no `reverse` */
    bool is_collective;  /* other processes wait for `reverse`, so it runs even with no gradient */
    void (*destroy)(struct custom *self);

    /* `run` may be done again on copies of the arrays, and `reverse` may refuse for their values. A
     * record_func that follows at once takes the place of `reverse`. */
    bool is_solve;
} custom;

struct op {
    op_kind kind;
    uint32_t count;
    aj_array *const *arrays; /* a launch's may be NULL */
    union {
        const call *launch;
        const void *element; /* of a fill; NULL for zero */
        const void *data;    /* of a write: row-major, with any alignment */
        custom *custom;
    } as;
};

/* The caller's work. It goes through the thread's modes (modes.h) in a fixed order:
 *
 *   list in the capture -> record on the tape -> write barrier -> tangents -> plan a step, or run
 */
aj_status op_submit(const op *work);

/* The same from the barrier on, and from the tangents on. */
aj_status op_perform(const op *work);
aj_status op_run(const op *work);

/* Submits the op with other arrays of the same types and shapes. */
aj_status op_submit_on(const op *work, aj_array *const *arrays, aj_status (*submit)(const op *));

/* Copies all that the op points to into `room`, which has op_bytes(), and retains its kernel or
 * custom state. Its arrays are for the caller to keep alive. Not for a write. */
size_t op_bytes(const op *work);
op op_keep(const op *work, void *room);
void op_release(op *kept);

void custom_release(custom *state);

static inline bool op_is_custom(const op *work)
{
    return work->kind >= OP_CUSTOM && work->kind <= OP_WHILE;
}

static inline bool call_writes(const call *launch, uint32_t root)
{
    return launch->arrays[root] &&
           (launch->prepared->primal.fn->roots.items[root].usage & IR_WRITES);
}

static inline bool op_writes(const op *work, uint32_t index)
{
    if (work->kind == OP_LAUNCH)
        return call_writes(work->as.launch, index);
    return op_is_custom(work) ? work->as.custom->usage[index] & USE_WRITE : index == 0;
}

/* Whether its results may depend on the array's values, other than by adding to them. */
bool op_reads(const op *work, uint32_t index);

static inline op op_of_call(const call *launch)
{
    return (op){OP_LAUNCH, launch->prepared->primal.fn->roots.count, launch->arrays, {launch}};
}

/* The rest of that path for any function: primal, recording, adjoint or tangent. */
aj_status function_run(kernel_function *code, const launch_spec *spec, const layout *const *roots);

/* function_request(), unless function_run() would run another function in this one's place. */
aj_status function_expect(kernel_function *code, const launch_spec *spec,
                          const layout *const *roots, bool optional, build_queue *queue);
