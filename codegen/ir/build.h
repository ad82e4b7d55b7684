/* Appending to a function. The builder folds constants, applies identities that keep every bit,
 * and reuses an equal pure value that is still in scope, so a call may return an older value.
 * It raises when the function outgrows IR_MAX_INSTRUCTIONS or IR_MAX_DEPTH. */
#pragma once

#include "codegen/ir/ir.h"

ir_func *ir_new(arena *memory, const char *name);

/* An empty function with the name, rank, parameters and roots of `model`. */
ir_func *ir_new_like(arena *memory, const ir_func *model);

uint32_t ir_add_param(ir_func *fn, ir_param param);

/* Sets the root's alias to itself. */
int32_t ir_add_root(ir_func *fn, ir_root root);

/* Any instruction but ELSE and END. Fills in `region`, and `root` and `loc` where they follow. */
ir_value ir_emit(ir_func *fn, ir_inst inst);

/* Gives a value the user's name for it, unless it has one. */
void ir_name(ir_func *fn, ir_value value, const char *name);

ir_value ir_constant(ir_func *fn, ir_type type, ir_bits bits);
ir_value ir_int(ir_func *fn, ir_type type, int64_t value); /* an integer or bool */
ir_value ir_real(ir_func *fn, ir_type type, double value); /* any type */
ir_value ir_param_value(ir_func *fn, uint32_t param);
ir_value ir_tid(ir_func *fn, uint32_t axis);
ir_value ir_dim(ir_func *fn, uint32_t axis);
ir_value ir_thread_number(ir_func *fn);                      /* i64, in row-major order */
ir_value ir_shape(ir_func *fn, int32_t root, uint32_t axis); /* i64 */

/* Rows of ops.def, and other instructions whose type is their first operand's: DIVISOR, LANE_MAX,
 * DETACH, RULE_OUTPUT, COTANGENT, PROPAGATE, GRADIENT, MASKED and REPLAYED. */
ir_value ir_unary(ir_func *fn, ir_op op, ir_value a);
ir_value ir_binary(ir_func *fn, ir_op op, ir_value a, ir_value b);
ir_value ir_ternary(ir_func *fn, ir_op op, ir_value a, ir_value b, ir_value c);
ir_value ir_cast(ir_func *fn, ir_type type, ir_value a);
ir_value ir_bitcast(ir_func *fn, ir_type type, ir_value a);

/* Index arrays in i64: specialisation narrows that to i32 where it can. */
ir_value ir_index(ir_func *fn, ir_value index, ir_value extent, int32_t root, uint32_t axis);
ir_value ir_element(ir_func *fn, int32_t root, const ir_value *indices, ir_value byte_offset);
ir_value ir_load(ir_func *fn, ir_type type, ir_value address, uint32_t offset);

/* A store, accumulation or atomic. */
ir_value ir_write(ir_func *fn, ir_op op, ir_value address, uint32_t offset, ir_value value);
ir_value ir_compare_swap(ir_func *fn, ir_value address, uint32_t offset, ir_value expected,
                         ir_value desired);

/* What an accumulation adds, as an f32 if that is an f16. A derivative comes without the rounding
 * that only its array asked for. */
ir_value ir_wide_addend(ir_func *fn, const ir_inst *accumulation);

ir_value ir_local(ir_func *fn, ir_type type, uint32_t cells);
ir_value ir_local_load(ir_func *fn, ir_value local, ir_value index);
void ir_local_store(ir_func *fn, ir_value local, ir_value index, ir_value value);

/* The same for cell 0: a variable. */
ir_value ir_get(ir_func *fn, ir_value local);
void ir_set(ir_func *fn, ir_value local, ir_value value);
ir_value ir_variable(ir_func *fn, ir_value initial);

/* Values leave a region through locals; pass_promote() makes the phis and carries. */
ir_value ir_if(ir_func *fn, ir_value condition);
void ir_else(ir_func *fn); /* optional */
ir_value ir_loop(ir_func *fn, ir_value trips);
ir_value ir_rule(ir_func *fn);
void ir_end(ir_func *fn);
void ir_end_while(ir_func *fn, ir_value go_on);

void ir_assert(ir_func *fn, ir_value condition, const char *message);
void ir_printf(ir_func *fn, const char *format, const ir_value *arguments, size_t count);

ir_value ir_pointer(ir_func *fn, ir_value address, bool writable);
ir_value ir_native(ir_func *fn, const char *code, const ir_value *arguments, size_t count,
                   uint32_t result_count);
ir_value ir_native_result(ir_func *fn, ir_type type, ir_value call, uint32_t slot);
