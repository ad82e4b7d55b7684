/* Tiles: arrays of constant shape that a block's threads share. A tile's value is a view whose
 * storage has one axis, and whose extents and steps are constants. Most operations on tiles are
 * library code; tile_intrinsic.c has what that is built on. */
#pragma once

#include "codegen/front/call.h"

static inline bool value_is_tile(const value *v)
{
    return v && v->kind == VALUE_ARRAY && v->type->kind == TYPE_TILE;
}

static inline bool place_is_in_tile(const place *where)
{
    return where->kind == PLACE_ELEMENT && where->element->storage->kind == TYPE_TILE;
}

/* Where a tile's elements lie in its storage. */
typedef struct {
    uint32_t ndim;
    int64_t shape[AJ_MAX_DIMS];
    int64_t steps[AJ_MAX_DIMS];
    ir_value offset;
} tile_layout;

/* --------------------------------------------------------------------------------------- tile.c */

/* The size of the launch's blocks. Lowering stops if that is not known yet. */
uint32_t tile_block_threads(lowering *l);

/* Raises unless all the block's threads can do something together here. */
void tile_require_block(lowering *l);

uint32_t tile_size(const type *of);
void tile_expect(lowering *l, const value *v, const char *subject);

/* A shape, given as one constant or a tuple of them. Its steps are not set. */
tile_layout tile_shape_of(lowering *l, const value *shape);

/* Its elements are not set. */
const value *tile_new(lowering *l, const type *element, const tile_layout *shape);

/* Opens a parallel loop, and gives its counter. */
ir_value tile_open_loop(lowering *l, uint32_t trips);

/* Element `index`, in row-major order. */
place tile_element(lowering *l, const value *tile, ir_value index);

/* The two have one shape, and may overlap. */
void tile_copy(lowering *l, const value *to, const value *from);
const value *tile_clone(lowering *l, const value *tile);

/* An assignment to a slice: of a tile, which is broadcast, or of one element. */
void tile_fill(lowering *l, const value *to, const value *given);

/* Each of these works element by element. An operand that is no tile goes to every element. */
const value *tile_map(lowering *l, const overloads *function, const value *const *operands,
                      uint32_t count);
const value *tile_operator(lowering *l, operator_id op, const value *left, const value *right);
void tile_update(lowering *l, const value *tile, operator_id op, const value *operand);

/* The same for two elements, where structs go field by field. */
const value *tile_combine(lowering *l, operator_id op, const value *left, const value *right);

/* Applies `combiner` to each scalar at a place in a tile, whatever other threads apply. */
void tile_update_element(lowering *l, const place *where, ir_op combiner, const value *operand);

/* Raises if writing through the view would not reach the tile that it was taken of. */
void tile_check_writable(lowering *l, const array_view *view);

/* ---------------------------------------------------------------------------------- tile_view.c */

tile_layout tile_layout_of(const lowering *l, const value *tile);
bool tile_is_dense(const tile_layout *layout);
void tile_make_dense(tile_layout *layout);

/* The storage of `tile`, seen in another way. */
const value *tile_with_layout(lowering *l, const value *tile, const tile_layout *layout);

/* Coordinate `axis` of element `index`. */
ir_value tile_coordinate(lowering *l, const tile_layout *shape, ir_value index, uint32_t axis);

place tile_subscript(lowering *l, const value *tile, const char *name,
                     const value *const *subscripts, uint32_t count);

/* `tile.flat`, which takes one index in row-major order. */
const value *tile_flat(lowering *l, const value *tile);

const value *tile_call_view(lowering *l, const call *made, int which);
const value *tile_call_transpose(lowering *l, const call *made, int which);
const value *tile_call_broadcast(lowering *l, const call *made, int which);
const value *tile_call_reshape(lowering *l, const call *made, int which);
const value *tile_call_squeeze(lowering *l, const call *made, int which);

/* ------------------------------------------------------------------------------ tile_variable.c */

typedef struct tile_variable tile_variable;

tile_variable *tile_variable_new(lowering *l, const value *first, slot_traits traits);
const value *tile_variable_read(lowering *l, tile_variable *from);
void tile_variable_write(lowering *l, tile_variable *to, const value *given, const char *subject);

/* Comes before each use of a view, and faults if an assignment has overwritten its tile. */
void tile_check_view(lowering *l, const array_view *view);

/* What an assignment binds: `given`, with a copy of each tile that was there before `start`. The
 * library copies only where it says so. */
const value *tile_take(lowering *l, const value *given, ir_value start);

/* -------------------------------------------------------------------------------- tile_factor.c */

/* `_note_factor(factor, matrix)`; nothing may write the matrix afterwards. */
const value *tile_call_note_factor(lowering *l, const call *made, int which);

/* `_is_factor(t)`, and `_factored(t)` for the matrix. */
const value *tile_call_factored(lowering *l, const call *made, int only_asks);

/* ----------------------------------------------------------------------------- tile_intrinsic.c */

/* The intrinsic of this name, public or not; or NULL. */
const struct intrinsic *tile_find_intrinsic(const char *name);

/* Each public one's name in turn; NULL past the last. */
const char *tile_intrinsic_name(uint32_t index);

void tile_barrier(lowering *l);

/* Whether a `for` runs over `_parallel(n)`. */
bool tile_is_parallel_for(const lowering *l, const node *statement);
void tile_lower_parallel_for(lowering *l, const node *statement);
