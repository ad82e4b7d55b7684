/* What the parts of the CUDA emitter share.
 *
 * A thread may run several logical threads side by side, as copies: each instruction is written
 * once per copy, so that their loads are in flight together, and a branch becomes a mask. A copy
 * past the end of the launch repeats the first one, so only its atomics need masking. */
#pragma once

#include "codegen/emit/common.h"
#include "codegen/emit/cuda_block.h"
#include "support/table.h"

typedef struct {
    const char *type;
    const char *name;
} cuda_capture_of;

/* A function that calls share. */
typedef struct cuda_function {
    LIST(cuda_capture_of) captures; /* the kernel's names that it uses */
    table captured;
    struct cuda_function *outer; /* the one that was being written when it began */
} cuda_function;

typedef struct {
    arena *memory;
    const ir_func *fn;
    cuda_variant variant;
    cuda_plan plan;
    cuda_kernel *kernel;

    source_writer out;
    text signature;
    table declared; /* the parameters in it, by name */
    text natives;   /* the definitions of native code */
    table prefixes; /* of their names, by their text */
    uint32_t copy;  /* the one being written */
    bool in_batch;  /* so is a trip of one */

    const ir_value *callees;     /* see ir_find_callees() */
    cuda_function **function_of; /* each callee, once it has been written */
    cuda_function *function;     /* the one being written, or NULL for the kernel */
    text functions;

    cuda_block_plan block;  /* if the function is a block's */
    ir_value parallel_loop; /* the one that is open, or 0 */
} cuda_emitter;

#define FORMAT(e, ...) arena_printf((e)->memory, __VA_ARGS__)

/* ---------------------------------------------------------------------------- cuda_values.c */

/* `name`, for the current copy. */
const char *cuda_per_copy(const cuda_emitter *e, const char *name);

/* How many copies of a value there are: one if all threads agree on it. */
uint32_t cuda_copies(const cuda_emitter *e, ir_value v);

/* A value, as a name or an expression that needs no parentheses. */
const char *cuda_value(cuda_emitter *e, ir_value v);

/* Whether cuda_value() needs no definition. */
bool cuda_is_inline(const ir_inst *inst);

/* The name of one of the kernel's parameters, which is added on first use. */
const char *cuda_parameter_name(cuda_emitter *e, cuda_parameter_kind kind, uint32_t index,
                                uint32_t axis);

void cuda_define(cuda_emitter *e, ir_value v, const char *expression);

/* Defines a pure value, without its check. */
void cuda_emit_pure(cuda_emitter *e, ir_value v);

/* ---------------------------------------------------------------------------- cuda_memory.c */

const char *cuda_address(cuda_emitter *e, const ir_inst *element);

/* The scalar `offset` bytes past an address, as a pointer. */
const char *cuda_cell(cuda_emitter *e, const char *type, const char *address, uint64_t offset);

void cuda_emit_access(cuda_emitter *e, ir_value v);

/* --------------------------------------------------------------------------- cuda_control.c */

/* Whether the current copy reaches an instruction in a thread that does; NULL if it must. */
const char *cuda_mask(cuda_emitter *e, ir_value v);

void cuda_emit_in_order(cuda_emitter *e, const ir_value *order, uint32_t count);
void cuda_emit_body(cuda_emitter *e);

/* ----------------------------------------------------------------------------- cuda_calls.c */

void cuda_plan_calls(cuda_emitter *e);

/* Notes that the function being written, if any, uses one of the kernel's names. */
void cuda_capture(cuda_emitter *e, const char *type, const char *name);

/* `order` starts with the call, and goes on with what is in it. */
void cuda_emit_call(cuda_emitter *e, const ir_value *order);

/* One instruction, as it is in a kernel of threads. */
void cuda_emit_plain(cuda_emitter *e, ir_value v);

/* ----------------------------------------------------------------------------- cuda_block.c */

const char *cuda_tile_cell(cuda_emitter *e, ir_value local, const char *index);
void cuda_emit_barrier(cuda_emitter *e);
void cuda_emit_block(cuda_emitter *e);

/* --------------------------------------------------------------------------- cuda_product.c */

/* The first and last stand around a loop that holds the product's sums. */
void cuda_start_product(cuda_emitter *e, ir_value v);
void cuda_emit_product(cuda_emitter *e, ir_value v);
void cuda_finish_product(cuda_emitter *e, ir_value v);

bool cuda_try_bulk_copy(cuda_emitter *e, ir_value loop);
