/* The intrinsics of tiles. Those whose names start with an underscore are what the library builds
 * the other operations on, and trust their arguments. */
#include <string.h>

#include "codegen/block/block.h"
#include "codegen/front/expression.h"
#include "codegen/front/intrinsic.h"
#include "codegen/front/statement.h"
#include "codegen/front/tile.h"

static const value *given(const call *made, uint32_t position)
{
    return made->arguments[position].value;
}

/* ---------------------------------------------------------------------------------------- blocks
 */

static void expect_no_arguments(lowering *l, const call *made)
{
    if (made->count)
        lower_error(l, "%s() takes no arguments", made->name);
}

static const value *call_block_dim(lowering *l, const call *made, int which)
{
    (void)which;
    expect_no_arguments(l, made);
    return value_scalar(l, ir_int(l->fn, IR_I32, tile_block_threads(l)));
}

static const value *call_on_gpu(lowering *l, const call *made, int which)
{
    (void)which;
    expect_no_arguments(l, made);
    return value_scalar(l, ir_emit(l->fn, (ir_inst){.op = IR_ON_GPU, .type = IR_BOOL}));
}

void tile_barrier(lowering *l)
{
    tile_require_block(l);
    ir_emit(l->fn, (ir_inst){.op = IR_BARRIER});
}

static const value *call_barrier(lowering *l, const call *made, int which)
{
    (void)which;
    expect_no_arguments(l, made);
    tile_barrier(l);
    return &value_nothing;
}

static ir_value lane(lowering *l)
{
    tile_require_block(l);
    return ir_emit(l->fn, (ir_inst){.op = IR_LANE, .type = IR_I32});
}

static const value *call_lane(lowering *l, const call *made, int which)
{
    (void)which;
    expect_no_arguments(l, made);
    return value_scalar(l, lane(l));
}

static ir_value uniform(lowering *l, ir_value integer)
{
    tile_require_block(l);
    if (ir_is_constant(l->fn, integer))
        return integer;
    ir_type scalar = ir_type_of(l->fn, integer);
    return ir_emit(l->fn, (ir_inst){.op = IR_UNIFORM, .type = scalar, .arg = {integer}});
}

static const value *call_uniform(lowering *l, const call *made, int which)
{
    (void)which;
    value_expect_integer(l, given(made, 0), "an offset");
    return value_scalar(l, uniform(l, value_cast(l, given(made, 0), IR_I32)));
}

/* How many of the block's threads exist: a literal, unless the launch may end inside a block. With
 * a tile, how many elements along its last axis do. */
static const value *call_live(lowering *l, const call *made, int which)
{
    (void)which;
    ir_func *fn = l->fn;
    uint32_t threads = tile_block_threads(l);
    const value *tile = made->count ? given(made, 0) : NULL;
    if (!l->block.flat_rank || (tile && !tile->view->is_of_threads))
        return value_integer(l, tile ? tile->type->shape[tile->type->ndim - 1] : threads);
    ir_value total = ir_int(fn, IR_I32, 1);
    ir_value thread = ir_int(fn, IR_I32, 0);
    for (uint32_t axis = 0; axis < l->block.flat_rank; axis++) {
        ir_value extent = ir_param_value(fn, axis);
        total = ir_binary(fn, IR_MUL, total, extent);
        thread = ir_binary(fn, IR_ADD, ir_binary(fn, IR_MUL, thread, extent), ir_tid(fn, axis));
    }
    ir_value first = uniform(l, ir_binary(fn, IR_SUB, thread, lane(l)));
    ir_value left = ir_binary(fn, IR_SUB, total, first);
    return value_scalar(l, ir_binary(fn, IR_MIN, left, ir_int(fn, IR_I32, threads)));
}

static const value *call_is_literal(lowering *l, const call *made, int which)
{
    (void)which;
    const value *v = given(made, 0);
    return value_bool(l, value_is_literal(v) ||
                             (value_is_scalar(v) && ir_is_constant(l->fn, v->scalars[0])));
}

/* A constant as a literal, so that it can decide a shape or a static branch. */
static const value *call_literal(lowering *l, const call *made, int which)
{
    (void)which;
    const value *v = given(made, 0);
    wide_int integer = 0;
    if (value_is_literal(v))
        return v;
    if (value_is_constant(l, v, &integer))
        return value_integer(l, integer);
    if (!value_is_scalar(v) || !ir_is_constant(l->fn, v->scalars[0]))
        lower_error(l, "this needs a constant, known when the kernel is compiled");
    return value_real(l, ir_to_double(v->type->scalar, ir_at(l->fn, v->scalars[0])->bits));
}

bool tile_is_parallel_for(const lowering *l, const node *statement)
{
    const node *over = statement->condition;
    return lowering_in_library(l) && over->kind == NODE_CALL && over->left->kind == NODE_NAME &&
           strcmp(over->left->text, "_parallel") == 0;
}

void tile_lower_parallel_for(lowering *l, const node *statement)
{
    const value *trips = lower_expression(l, statement->condition->items.items[0]);
    ir_value trip = tile_open_loop(l, (uint32_t)value_expect_constant(l, trips, "a size"));
    loop_exits loop;
    enter_loop(l, &loop);
    flow body = lower_trip(l, statement, value_scalar(l, trip), BIND_LET);
    leave_loop(l, ir_int(l->fn, IR_BOOL, true), body);
}

/* ----------------------------------------------------------------------------------------- tiles
 */

static const value *call_new(lowering *l, const call *made, int is_of_threads)
{
    tile_layout shape = tile_shape_of(l, given(made, 0));
    const value *tile = tile_new(l, value_expect_type(l, given(made, 1), "dtype"), &shape);
    ((array_view *)tile->view)->is_of_threads = is_of_threads;
    return tile;
}

static const value *call_copy(lowering *l, const call *made, int which)
{
    (void)which;
    const value *tile = NULL;
    call_sort_arguments(l, made, "t", 1, &tile);
    tile_expect(l, tile, "what is copied");
    return tile_clone(l, tile);
}

static const value *call_map(lowering *l, const call *made, int which)
{
    (void)which;
    if (made->count < 2 || given(made, 0)->kind != VALUE_FUNCTION)
        lower_error(l, "tile_map takes a function, and then its arguments");
    const value **operands = NEW_ARRAY(l->memory, const value *, made->count);
    for (uint32_t i = 1; i < made->count; i++)
        operands[i - 1] = given(made, i);
    return tile_map(l, given(made, 0)->function, operands, made->count - 1);
}

/* `_apart(a, b)` is the tile b, or a copy if it shares a's storage. */
static const value *call_apart(lowering *l, const call *made, int which)
{
    (void)which;
    const value *b = given(made, 1);
    return b->view->locals == given(made, 0)->view->locals ? tile_clone(l, b) : b;
}

/* `_unravel(i, shape)` is a vector of the coordinates of element i. */
static const value *call_unravel(lowering *l, const call *made, int which)
{
    (void)which;
    tile_layout shape = tile_shape_of(l, given(made, 1));
    ir_value *coordinates = NEW_ARRAY(l->memory, ir_value, shape.ndim);
    for (uint32_t axis = 0; axis < shape.ndim; axis++)
        coordinates[axis] = tile_coordinate(l, &shape, value_cast(l, given(made, 0), IR_I32), axis);
    const type *of = intern_numeric(l->fn->loc, TYPE_VECTOR, IR_I32, shape.ndim, 0);
    return value_numeric(l, of, coordinates);
}

static const value *call_plus(lowering *l, const call *made, int which)
{
    (void)which;
    return tile_combine(l, OPERATOR_ADD, given(made, 0), given(made, 1));
}

/* `_add_to(element, x)` adds atomically, also to a struct. An array gives the value before. */
static const value *call_add_to(lowering *l, const call *made, int which)
{
    (void)which;
    place where = *made->arguments[0].place;
    const type *of = where.type;
    if (place_is_in_tile(&where)) {
        tile_update_element(l, &where, IR_ADD, given(made, 1));
        return &value_nothing;
    }
    const ir_value *addends = value_flatten(l, value_convert(l, given(made, 1), of, "the tile"));
    ir_value *before = NEW_ARRAY(l->memory, ir_value, of->leaf_count);
    for (uint32_t i = 0; i < of->leaf_count; i++, where.first_leaf++) {
        ir_type scalar = of->leaves[i].scalar;
        bool is_narrow = ir_type_size(scalar) < sizeof(int32_t) && !ir_is_float(scalar);
        where.type = intern_scalar(scalar);
        const value *old =
            scalar == IR_BOOL || (is_narrow && of->kind == TYPE_STRUCT)
                ? place_read(l, &where)
                : place_atomic(l, &where, IR_ATOMIC_ADD, NULL, value_scalar(l, addends[i]));
        before[i] = old->scalars[0];
    }
    return value_from_scalars(l, of, before);
}

/* ---------------------------------------------------------------------------------------- arrays
 */

/* `_inside(a, at)` says whether a vector of coordinates names an element. */
static const value *call_inside(lowering *l, const call *made, int which)
{
    (void)which;
    ir_func *fn = l->fn;
    const array_view *view = given(made, 0)->view;
    ir_value inside = ir_int(fn, IR_BOOL, true);
    for (uint32_t axis = 0; axis < view->ndim; axis++) {
        ir_value extent = ir_cast(fn, IR_I64, view->axes[axis].extent);
        extent = ir_binary(fn, IR_MIN, extent, ir_int(fn, IR_I64, INT32_MAX));
        ir_inst test = {.op = IR_LT, .type = IR_BOOL, .flags = IR_PROVABLE};
        test.arg[0] = ir_cast(fn, IR_U32, given(made, 1)->scalars[axis]);
        test.arg[1] = ir_cast(fn, IR_U32, extent);
        inside = ir_binary(fn, IR_AND, inside, ir_emit(fn, test));
    }
    return value_scalar(l, inside);
}

/* `_at(a, at)` is an array of just that element, which must exist. */
static const value *call_at(lowering *l, const call *made, int which)
{
    (void)which;
    ir_func *fn = l->fn;
    array_view *view = arena_copy(l->memory, given(made, 0)->view, 1, sizeof *view);
    ir_type numbers = ir_type_of(fn, view->start[0]);
    for (uint32_t axis = 0; axis < view->ndim; axis++) {
        ir_value coordinate = ir_cast(fn, numbers, given(made, 1)->scalars[axis]);
        ir_value *start = &view->start[view->axes[axis].storage_axis];
        *start =
            ir_binary(fn, IR_ADD, *start, ir_binary(fn, IR_MUL, coordinate, view->axes[axis].step));
    }
    view->ndim = 1;
    view->axes[0].extent = ir_int(fn, numbers, 1);
    return view_value(l, view);
}

/* `_checked(i, n)` is the index i into n elements, with the usual check. */
static const value *call_checked(lowering *l, const call *made, int which)
{
    (void)which;
    ir_value extent = value_cast(l, given(made, 1), IR_I32);
    return value_scalar(l, subscript_index(l, given(made, 0), extent, IR_NO_ROOT, 0));
}

/* -------------------------------------------------------------------------------------- products
 */

static block_matrix matrix_of(lowering *l, const value *tile)
{
    tile_layout layout = tile_layout_of(l, tile);
    view_cell(l, tile_element(l, tile, ir_int(l->fn, IR_I32, 0)).element); /* keeps it in scope */
    return (block_matrix){.local = tile->view->locals[0],
                          .offset = uniform(l, layout.offset),
                          .rows = (int32_t)layout.shape[0],
                          .columns = (int32_t)layout.shape[1],
                          .row_step = (int32_t)layout.steps[0],
                          .column_step = (int32_t)layout.steps[1]};
}

static bool repeats_elements(const lowering *l, const value *tile)
{
    tile_layout layout = tile_layout_of(l, tile);
    return (layout.shape[0] > 1 && !layout.steps[0]) || (layout.shape[1] > 1 && !layout.steps[1]);
}

/* `_product(out, a, b, scale, is_tf32)` adds scale * a * b to out, which shares no storage with the
 * others. An operand's cotangent is written as `out` is, so it cannot be a broadcast either. */
static const value *call_product(lowering *l, const call *made, int which)
{
    (void)which;
    const value *out = given(made, 0);
    tile_check_writable(l, out->view);
    if (repeats_elements(l, out))
        lower_error(l, "a product cannot be written to a broadcast tile");
    block_matrix operands[2];
    for (uint32_t i = 0; i < COUNT_OF(operands); i++) {
        const value *operand = given(made, 1 + i);
        operands[i] = matrix_of(l, repeats_elements(l, operand) ? tile_clone(l, operand) : operand);
    }
    double scale = ir_to_double(IR_F64, ir_at(l->fn, value_cast(l, given(made, 3), IR_F64))->bits);
    ir_bits bits =
        value_expect_constant(l, value_scalar(l, value_cast(l, given(made, 4), IR_I32)), "")
            ? IR_PRODUCT_TF32
            : 0;
    block_product(l->fn, matrix_of(l, out), operands[0], operands[1], scale, bits);
    return &value_nothing;
}

/* The public ones come first. */
static const intrinsic intrinsics[] = {
    {"block_dim", call_block_dim, 0},
    {"block_thread", call_lane, 0},
    {"block_barrier", call_barrier, 0},
    {"tile_map", call_map, 0},
    {"tile_copy", call_copy, 0},
    {"tile_view", tile_call_view, 0},
    {"tile_transpose", tile_call_transpose, 0},
    {"tile_broadcast", tile_call_broadcast, 0},
    {"tile_reshape", tile_call_reshape, 0},
    {"tile_squeeze", tile_call_squeeze, 0},
    {"_uniform", call_uniform, 0},
    {"_live", call_live, 0},
    {"_is_literal", call_is_literal, 0},
    {"_literal", call_literal, 0},
    {"_new_tile", call_new, false},
    {"_new_tile_of_threads", call_new, true},
    {"_apart", call_apart, 0},
    {"_unravel", call_unravel, 0},
    {"_plus", call_plus, 0},
    {"_add_to", call_add_to, 0},
    {"_inside", call_inside, 0},
    {"_at", call_at, 0},
    {"_checked", call_checked, 0},
    {"_product", call_product, 0},
    {"_on_gpu", call_on_gpu, 0},
    {"_note_factor", tile_call_note_factor, 0},
    {"_is_factor", tile_call_factored, true},
    {"_factored", tile_call_factored, false},
};

const char *tile_intrinsic_name(uint32_t index)
{
    bool is_public = index < COUNT_OF(intrinsics) && intrinsics[index].name[0] != '_';
    return is_public ? intrinsics[index].name : NULL;
}

const intrinsic *tile_find_intrinsic(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(intrinsics); i++) {
        if (strcmp(name, intrinsics[i].name) == 0)
            return &intrinsics[i];
    }
    return NULL;
}
