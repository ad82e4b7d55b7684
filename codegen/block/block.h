/* Functions in which one thread of the launch is a whole block of the kernel's threads.
 *
 * Such a function is an ordinary sequential program, so the interpreter, the derivatives and the
 * passes need no notion of a barrier. A tile is a local. What the block's threads would share out
 * is a parallel loop: one whose trips may run in any order, or at once. A backend spreads those
 * trips over a vector's lanes or a GPU block's threads. Parallel loops do not nest. */
#pragma once

#include "codegen/ir/build.h"

/* A loop that a pass has given a carry is no longer parallel. */
bool block_is_parallel(const ir_func *fn, ir_value loop);

/* The parallel loop that is, or is around, `region`; 0 if there is none. */
ir_value block_loop_around(const ir_func *fn, ir_value region);

ir_value block_parallel_loop(ir_func *fn, uint32_t trips);

/* Whether a region is a parallel loop, or holds a parallel loop, a product or an update. */
bool block_has_shared_work(const ir_func *fn, ir_value region);

/* Whether a loop of so many trips is not to be unrolled. A few trips with a product are, since the
 * adjoint would otherwise compute those twice. A triangular nest in a parallel loop is not. */
bool block_keeps_loop(const ir_func *fn, ir_value loop, int64_t trips);

/* Whether the instruction accesses a local that the trips of its parallel loop share. */
bool block_shares_local(const ir_func *fn, const ir_inst *inst);

/* Applies `combiner` to a cell and `value`, whatever other trips apply to that cell. With IR_NONE
 * it is a plain store. */
void block_update(ir_func *fn, ir_op combiner, ir_value local, ir_value index, ir_value value);

/* Whether it is an update that adds to one constant cell, in a parallel loop that does nothing else
 * with its local. */
bool block_is_running_sum(const ir_func *fn, const ir_inst *inst);

/* ------------------------------------------------------------------------------------ products */

/* An IR_MATRIX, decoded. */
typedef struct {
    ir_value local;
    ir_value offset;
    int32_t rows;
    int32_t columns;
    int32_t row_step;
    int32_t column_step;
} block_matrix;

block_matrix block_matrix_of(const ir_func *fn, ir_value matrix);
block_matrix block_transposed(block_matrix matrix);
ir_value block_emit_matrix(ir_func *fn, block_matrix matrix);

/* out += scale * a * b. `bits` are an IR_PRODUCT's. */
void block_product(ir_func *fn, block_matrix out, block_matrix a, block_matrix b, double scale,
                   ir_bits bits);
double block_scale_of(const ir_func *fn, const ir_inst *product);

/* For the interpreter, which has each value and each local's cells. */
void block_evaluate_product(const ir_func *fn, const ir_inst *product, const ir_bits *values,
                            ir_bits *const *cells);

/* A product as loops. `product` has the operands that it would have in `fn`. */
void block_expand_product(ir_func *fn, const ir_inst *product);

/* --------------------------------------------------------------------------------------- cells */

/* Whether indices `a` and `b` into one local never name the same cell on different trips. */
bool block_trips_are_apart(const ir_func *fn, ir_value loop, ir_value a, ir_value b);

/* Whether an access to a local is apart, in that sense, from all of the loop's accesses to it. */
bool block_owns_cell(const ir_func *fn, ir_value loop, const ir_inst *access);

/* Whether no two trips compute the same IR_ELEMENT. */
bool block_owns_element(const ir_func *fn, ir_value loop, ir_value element);

/* If the trips walk an array's rows in order, each from one fixed column on: their length. Else 0.
 */
uint32_t block_row_of(const ir_func *fn, ir_value loop, ir_value element);

/* Whether the index is the loop's counter plus a multiple of `period`. */
bool block_follows_counter(const ir_func *fn, ir_value loop, ir_value index, uint32_t period);

/* -------------------------------------------------------------------------------------- passes */

/* Whether a function of threads has anything that its block's threads do together. */
bool block_has_collectives(const ir_func *fn);

/* Whether a block function has a parallel loop or a product. */
bool block_is_worth_sharing(const ir_func *fn);

ir_func *pass_fission(arena *memory, const ir_func *fn);
ir_func *pass_split_tiles(arena *memory, const ir_func *fn);
ir_func *pass_settle_updates(arena *memory, const ir_func *fn);
ir_func *pass_serialise(arena *memory, const ir_func *fn);
