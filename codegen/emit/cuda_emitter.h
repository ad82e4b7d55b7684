/* What the parts of the CUDA emitter share.
 *
 * A thread may run several logical threads side by side, as copies: each instruction is written
 * once per copy, so that their loads are in flight together, and a branch becomes a mask. A copy
 * past the end of the launch repeats the first one, so only its atomics need masking. */
#pragma once

#include "codegen/emit/common.h"
#include "codegen/emit/cuda_plan.h"
#include "support/table.h"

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

void cuda_emit_body(cuda_emitter *e);
