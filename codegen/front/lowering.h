/* The state of one lowering: checking types and building the SSA are a single walk of the syntax
 * tree, in which every call is inlined. Everything under this header raises. */
#pragma once

#include "codegen/front/intern.h"
#include "codegen/front/syntax.h"
#include "codegen/ir/build.h"

typedef struct value value;
typedef struct slot slot;
typedef struct binding binding;

/* A point in the function that a local can be moved back to. */
typedef struct {
    ir_value position;
    ir_value region;
} anchor;

/* A bool that is false at its anchor. It gets a local only once it is set. */
typedef struct {
    anchor cleared;
    ir_value local;
} exit_flag;

typedef struct loop_exits {
    exit_flag skip; /* the rest of this trip */
    exit_flag stop; /* the trips after it */
    struct loop_exits *outer;
} loop_exits;

/* A `return` of a literal, which waits for the other returns to give it a type. */
typedef struct {
    const value *literal;
    exit_flag taken;
} literal_return;

/* A call that is being inlined, or a constant that is being evaluated. */
typedef struct frame {
    const declaration *function;
    struct frame *caller;
    const source_loc *called_at;
    const source_call *call; /* that the locations in it get */
    anchor entry;

    table names;                      /* of binding */
    LIST(binding *) declared;         /* in the open blocks, in order */
    LIST(const char *) ever_declared; /* for suggestions */
    table adjoints;                   /* of slot, in a grad func */

    loop_exits *loop;
    exit_flag returned;
    const type *result_type; /* if declared */
    const value *result;     /* of the first return */
    slot *results;           /* where the returns meet, unless the first always runs */
    LIST(literal_return) literal_returns;
} frame;

typedef struct {
    ir_value local;
    ir_value position;
} hoisted_local;

typedef LIST(hoisted_local) hoisted_list;

/* A literal that became an infinity. */
typedef struct {
    const source_loc *loc;
    ir_type scalar;
} overflow;

/* The roots that a variable may stand for. */
typedef LIST(int32_t) root_set;

typedef struct {
    arena *memory;
    ir_func *fn;
    const declaration_index *declarations; /* the user's */
    frame *frame;
    table constants[2]; /* of value: the user's, then the library's */
    hoisted_list hoisted;
    LIST(ir_inst) narrowed_extents; /* each an IR_SHAPE that the kernel uses as an i32 */
    LIST(overflow) overflows;
    uint64_t work;
    const struct ruled_call *in_rule; /* the call whose grad func is being lowered, or NULL */
    uint32_t depth;
    bool ignores_rules; /* in a grad func, or in a function that has one */
    bool is_kernel;

    LIST(ir_value) traced_ids; /* ids read from variables that seem to hold only one */
    bool ids_change;           /* one of them did not. This outlives a restart. */

    /* One for each array variable, in the order that they are made. They outlive a restart. */
    LIST(root_set *) root_sets;
    uint32_t root_sets_used;

    /* For each fixed array, in the order that they are made: whether a later trip of its loop may
     * read it. This outlives a restart. */
    LIST(bool) outlives_trip;
    uint32_t fixed_arrays_made;

    /* The launch's blocks. If their size is 0 and the kernel asks, lowering sets the flag and ends.
     */
    ir_block block;
    bool *needs_block;

    /* For each variable that holds a tile: how it does. This outlives a restart. */
    LIST(uint8_t) tile_holdings;
    uint32_t tile_variables_made;
    LIST(const struct known_factor *) factors; /* see tile_factor.c */
    bool restarts;
} lowering;

#define lower_error(l, ...) raise_at(AJ_ERR_SOURCE, (l)->fn->loc, __VA_ARGS__)

/* Runs `work` with a new function named `name`, and does not raise. An error gains the chain of
 * calls that led to it. */
aj_status lowering_run(arena *memory, const declaration_index *declarations, const char *name,
                       void (*work)(lowering *l, void *context), void *context);

/* Starts the work again, now that it knows something that it needed sooner. */
_Noreturn void lowering_restart(lowering *l);

/* Gives later instructions and errors this location, unless it is in the library. */
void lowering_at(lowering *l, const source_loc *loc);

/* Bracket a step of recursion. With lowering_spend() they bound the stack and the time. */
void lowering_descend(lowering *l);
void lowering_ascend(lowering *l);
void lowering_spend(lowering *l, uint64_t steps);

frame *frame_new(lowering *l, const declaration *function);
void frame_enter(lowering *l, frame *callee);
void frame_leave(lowering *l);

/* Whether `function` is being inlined, here or further out. */
bool frame_is_active(const lowering *l, const declaration *function);

static inline bool lowering_in_library(const lowering *l)
{
    return l->frame->function->in_library;
}

/* ------------------------------------------------------------------------ regions and hoisting */

anchor anchor_here(const lowering *l);

/* Whether the next instruction can see values from `region`. */
bool region_is_open(const lowering *l, ir_value region);

/* The innermost loop that is, or is around, `region`; 0 if none. */
ir_value region_loop(const lowering *l, ir_value region);

/* A variable's type is known only at its first assignment, which may be deep in a region that its
 * later uses are not in. Its local is then moved out, by hoist_apply(), once the function is whole.
 */
void hoist_local(lowering *l, ir_value local, anchor to);
/* Gives the new position of `tracked`. Instructions may be appended afterwards. */
ir_value hoist_apply(lowering *l, ir_value tracked);
