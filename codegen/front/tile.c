/* Making tiles, and the operations on them that take a function or an operator. */
#include "codegen/front/tile.h"

#include "codegen/block/block.h"
#include "codegen/front/operator.h"
#include "codegen/front/scope.h"

uint32_t tile_block_threads(lowering *l)
{
    if (!l->is_kernel)
        lower_error(l, "tiles and blocks exist only in a kernel");
    if (!l->block.threads) {
        *l->needs_block = true;
        raise_status(AJ_ERR_STATE);
    }
    return l->block.threads;
}

void tile_require_block(lowering *l)
{
    tile_block_threads(l);
    if (!l->fn->block.threads)
        lower_error(l, "grad() and hessian() cannot take a function that has tile operations");
    if (l->ignores_rules)
        lower_error(l, "a function with a custom derivative cannot have tile operations; give the "
                       "derivative to a function of the elements, and use tile_map()");
    if (block_loop_around(l->fn, l->fn->region))
        lower_error(l, "a function that is applied to a tile's elements cannot have tile "
                       "operations of its own");
}

uint32_t tile_size(const type *of)
{
    uint32_t size = 1;
    for (uint32_t axis = 0; axis < of->ndim; axis++)
        size *= of->shape[axis];
    return size;
}

void tile_expect(lowering *l, const value *v, const char *subject)
{
    if (!value_is_tile(v))
        lower_error(l, "%s must be a tile, not %s", subject, value_describe(l, v));
}

tile_layout tile_shape_of(lowering *l, const value *shape)
{
    value_list extents = {.items = &shape, .count = 1};
    if (!value_is_scalar(shape))
        extents = value_spread(l, shape);
    if (extents.count < 1 || extents.count > AJ_MAX_DIMS)
        lower_error(l, "a tile has 1 to %d dimensions, not %u", AJ_MAX_DIMS, extents.count);
    tile_layout layout = {.ndim = extents.count};
    for (uint32_t axis = 0; axis < extents.count; axis++)
        layout.shape[axis] = value_expect_constant(l, extents.items[axis], "a tile's shape");
    return layout;
}

const value *tile_new(lowering *l, const type *element, const tile_layout *shape)
{
    ir_func *fn = l->fn;
    tile_require_block(l);
    const type *of = intern_tile(fn->loc, element, shape->shape, shape->ndim);
    int64_t cells = tile_size(of);
    array_view *view = NEW(l->memory, array_view);
    *view = (array_view){.storage = intern_tile(fn->loc, element, &cells, 1),
                         .root = IR_NO_ROOT,
                         .chosen_root = ir_int(fn, IR_I32, IR_NO_ROOT),
                         .made = anchor_here(l)};
    ir_value *locals = NEW_ARRAY(l->memory, ir_value, element->leaf_count);
    for (uint32_t i = 0; i < element->leaf_count; i++)
        locals[i] = ir_emit(fn, (ir_inst){.op = IR_LOCAL,
                                          .type = element->leaves[i].scalar,
                                          .flags = IR_UNINITIALIZED | IR_TILE_CELLS,
                                          .bits = (ir_bits)cells});
    view->locals = locals;

    tile_layout layout = *shape;
    layout.offset = ir_int(fn, IR_I32, 0);
    tile_make_dense(&layout);
    value made = *tile_with_layout(l, &(value){.kind = VALUE_ARRAY, .view = view}, &layout);
    *view = *made.view;
    view->is_tile_view = false;
    made.view = view;
    return value_new(l, made);
}

ir_value tile_open_loop(lowering *l, uint32_t trips)
{
    tile_require_block(l);
    return block_parallel_loop(l->fn, trips);
}

place tile_element(lowering *l, const value *tile, ir_value index)
{
    ir_func *fn = l->fn;
    tile_layout layout = tile_layout_of(l, tile);
    array_view *element = arena_copy(l->memory, tile->view, 1, sizeof *element);
    element->ndim = 0;
    element->start[0] = layout.offset;
    if (tile_is_dense(&layout)) {
        element->start[0] = ir_binary(fn, IR_ADD, layout.offset, index);
    } else {
        for (uint32_t axis = 0; axis < layout.ndim; axis++) {
            ir_value coordinate = tile_coordinate(l, &layout, index, axis);
            ir_value step =
                ir_binary(fn, IR_MUL, coordinate, ir_int(fn, IR_I32, layout.steps[axis]));
            element->start[0] = ir_binary(fn, IR_ADD, element->start[0], step);
        }
    }
    return (place){.kind = PLACE_ELEMENT, .type = tile->type->element, .element = element};
}

static const value *read_element(lowering *l, const value *operand, ir_value index)
{
    if (!value_is_tile(operand))
        return operand;
    place where = tile_element(l, operand, index);
    return place_read(l, &where);
}

static void write_element(lowering *l, const value *tile, ir_value index, const value *given)
{
    place where = tile_element(l, tile, index);
    place_write(l, &where, given);
}

static void check_same_shape(lowering *l, const value *a, const value *b)
{
    bool same = a->type->ndim == b->type->ndim;
    for (uint32_t axis = 0; same && axis < a->type->ndim; axis++)
        same = a->type->shape[axis] == b->type->shape[axis];
    if (!same)
        lower_error(l, "these tiles need one shape, but are %s and %s", a->type->name,
                    b->type->name);
}

/* `from`, or a copy if writing `to` might change it. */
static const value *apart_from(lowering *l, const value *to, const value *from)
{
    return value_is_tile(from) && from->view->locals == to->view->locals ? tile_clone(l, from)
                                                                         : from;
}

void tile_copy(lowering *l, const value *to, const value *from)
{
    check_same_shape(l, to, from);
    from = apart_from(l, to, from);
    ir_value index = tile_open_loop(l, tile_size(to->type));
    write_element(l, to, index, read_element(l, from, index));
    ir_end(l->fn);
}

const value *tile_clone(lowering *l, const value *tile)
{
    tile_layout layout = tile_layout_of(l, tile);
    const value *copy = tile_new(l, tile->type->element, &layout);
    ((array_view *)copy->view)->is_of_threads = tile->view->is_of_threads;
    tile_copy(l, copy, tile);
    return copy;
}

void tile_fill(lowering *l, const value *to, const value *given)
{
    argument arguments[] = {{.value = to}, {.value = given}};
    call made = {.name = "tile_fill", .arguments = arguments, .count = COUNT_OF(arguments)};
    call_function(l, scope_find_function(l, made.name, true), &made);
}

/* ------------------------------------------------------------------------------------------ maps
 */

/* A function if there is one, else an operator. */
typedef struct {
    const overloads *function;
    operator_id op;
} element_work;

static const value *apply(lowering *l, element_work work, const argument *elements, uint32_t count)
{
    if (!work.function)
        return tile_combine(l, work.op, elements[0].value, count > 1 ? elements[1].value : NULL);
    call made = {.name = work.function->name, .arguments = elements, .count = count};
    return call_function(l, work.function, &made);
}

static const value *map_elements(lowering *l, element_work work, const value *const *operands,
                                 uint32_t count)
{
    const value *model = NULL;
    bool is_of_threads = false;
    for (uint32_t i = 0; i < count; i++) {
        if (!value_is_tile(operands[i]))
            continue;
        model = model ? model : operands[i];
        check_same_shape(l, model, operands[i]);
        is_of_threads |= operands[i]->view->is_of_threads;
    }
    if (!model)
        lower_error(l, "tile_map needs a tile among its arguments");
    tile_layout shape = tile_layout_of(l, model);

    /* The result's type is known only inside the loop, so its storage moves out afterwards. */
    anchor before = anchor_here(l);
    ir_value index = tile_open_loop(l, tile_size(model->type));
    argument *elements = NEW_ARRAY(l->memory, argument, count);
    for (uint32_t i = 0; i < count; i++)
        elements[i].value = read_element(l, operands[i], index);
    const value *mapped = value_concrete(l, apply(l, work, elements, count));
    if (mapped->kind != VALUE_NUMERIC && mapped->kind != VALUE_STRUCT)
        lower_error(l, "a tile's elements are numbers or structs, not %s",
                    value_describe(l, mapped));
    const type *element = mapped->type;
    ir_value *locals = NEW_ARRAY(l->memory, ir_value, element->leaf_count);
    const ir_value *scalars = value_flatten(l, mapped);
    for (uint32_t i = 0; i < element->leaf_count; i++) {
        locals[i] = ir_local(l->fn, element->leaves[i].scalar, tile_size(model->type));
        l->fn->insts.items[locals[i]].flags = IR_UNINITIALIZED | IR_TILE_CELLS;
        hoist_local(l, locals[i], before);
        ir_local_store(l->fn, locals[i], index, scalars[i]);
    }
    ir_end(l->fn);

    const value *result = tile_new(l, element, &shape);
    array_view *view = (array_view *)result->view;
    view->locals = locals;
    view->is_of_threads = is_of_threads;
    return result;
}

const value *tile_map(lowering *l, const overloads *function, const value *const *operands,
                      uint32_t count)
{
    return map_elements(l, (element_work){.function = function}, operands, count);
}

const value *tile_operator(lowering *l, operator_id op, const value *left, const value *right)
{
    const value *operands[] = {left, right};
    if (op != OPERATOR_MATMUL)
        return map_elements(l, (element_work){.op = op}, operands, right ? 2 : 1);
    argument arguments[] = {{.value = left}, {.value = right}};
    call made = {.name = "tile_matmul", .arguments = arguments, .count = 2};
    return call_function(l, scope_find_function(l, made.name, true), &made);
}

/* A bool in a struct has no sum, and keeps the left value. */
const value *tile_combine(lowering *l, operator_id op, const value *left, const value *right)
{
    bool by_fields = left->kind == VALUE_STRUCT && right && right->type == left->type &&
                     (op == OPERATOR_ADD || op == OPERATOR_SUB);
    if (!by_fields)
        return operator_apply(l, op, left, right);
    uint32_t count = left->type->leaf_count;
    ir_value *scalars = arena_copy(l->memory, value_flatten(l, left), count, sizeof *scalars);
    const ir_value *others = value_flatten(l, right);
    for (uint32_t i = 0; i < count; i++) {
        if (left->type->leaves[i].scalar != IR_BOOL)
            scalars[i] = ir_binary(l->fn, syntax_operators[op].op, scalars[i], others[i]);
    }
    return value_from_scalars(l, left->type, scalars);
}

/* --------------------------------------------------------------------------------------- updates
 */

void tile_update(lowering *l, const value *tile, operator_id op, const value *operand)
{
    tile_check_view(l, tile->view);
    if (op == OPERATOR_MATMUL) {
        tile_copy(l, tile, tile_operator(l, op, tile, operand));
        return;
    }
    if (value_is_tile(operand))
        check_same_shape(l, tile, operand);
    operand = apart_from(l, tile, operand);
    ir_value index = tile_open_loop(l, tile_size(tile->type));
    const value *before = read_element(l, tile, index);
    write_element(l, tile, index, tile_combine(l, op, before, read_element(l, operand, index)));
    ir_end(l->fn);
}

void tile_check_writable(lowering *l, const array_view *view)
{
    if (view->is_frozen)
        lower_error(l, "this variable is given a view in one branch or trip and something else in "
                       "another, so it holds a copy; write through a variable of the view's own");
}

void tile_update_element(lowering *l, const place *where, ir_op combiner, const value *operand)
{
    ir_func *fn = l->fn;
    const selection *part = &where->part;
    tile_check_writable(l, where->element);
    const ir_value *scalars =
        value_flatten(l, value_convert(l, operand, where->type, "this element"));
    ir_value cell = view_cell(l, where->element);
    for (uint32_t choice = 0; choice < (part->shift ? part->shift_count : 1); choice++) {
        int32_t shift = part->shift ? part->shifts[choice] : 0;
        if (part->shift)
            ir_if(fn, ir_binary(fn, IR_EQ, part->shift, ir_int(fn, IR_I32, shift)));
        for (uint32_t i = 0; i < where->type->leaf_count; i++) {
            uint32_t leaf =
                where->first_leaf + (part->picks ? part->picks[i] : i) + (uint32_t)shift;
            if (ir_op_accepts(combiner, ir_type_of(fn, scalars[i])))
                block_update(fn, combiner, where->element->locals[leaf], cell, scalars[i]);
        }
        if (part->shift)
            ir_end(fn);
    }
}
