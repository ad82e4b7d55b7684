/* Reading and writing places. subscript.c narrows them. */
#include "codegen/front/place.h"

#include "codegen/front/held.h"

#include "codegen/front/tile.h"

static const type *placeable_type(const value *v)
{
    return v->kind == VALUE_NUMERIC || v->kind == VALUE_STRUCT ? v->type : NULL;
}

place place_of_value(const value *held, const char *name)
{
    return (place){.kind = PLACE_VALUE, .type = placeable_type(held), .name = name, .value = held};
}

place place_of_slot(slot *held, const char *name)
{
    const type *of = placeable_type(slot_model(held));
    return (place){.kind = PLACE_SLOT, .type = of, .name = name, .slot = held};
}

bool place_is_shared(const place *where)
{
    return where->kind == PLACE_ELEMENT && where->element->root != IR_NO_ROOT;
}

/* Whether a run-time shift can go into the access itself, and needs no selects. */
static bool shifts_directly(const place *where)
{
    return !where->part.shift || place_is_shared(where) ||
           (where->kind == PLACE_SLOT && slot_is_indexable(where->slot));
}

static uint32_t pick(const place *where, uint32_t scalar)
{
    return where->part.picks ? where->part.picks[scalar] : scalar;
}

static const type_leaf *element_leaf(const place *where, uint32_t number)
{
    return &where->element->storage->element->leaves[where->first_leaf + number];
}

static ir_value shifted_address(lowering *l, const place *where, ir_value shift)
{
    ir_value bytes = 0;
    if (shift) {
        ir_value size = ir_int(l->fn, IR_I32, (int64_t)ir_type_size(where->type->scalar));
        bytes = ir_binary(l->fn, IR_MUL, shift, size);
    }
    return view_address(l, where->element, bytes);
}

static ir_value load_scalar(lowering *l, const place *from, uint32_t number, ir_value shift)
{
    if (from->kind == PLACE_VALUE)
        return from->value->scalars[number];
    if (from->kind == PLACE_SLOT)
        return slot_load(l, from->slot, number, shift);

    const type_leaf *leaf = element_leaf(from, number);
    if (place_is_shared(from))
        return ir_load(l->fn, leaf->scalar, shifted_address(l, from, shift), leaf->offset);
    if (!from->element->locals)
        return ir_constant(l->fn, leaf->scalar, 0);
    return ir_local_load(l->fn, from->element->locals[from->first_leaf + number],
                         view_cell(l, from->element));
}

static void store_scalar(lowering *l, const place *to, uint32_t number, ir_value shift,
                         ir_value scalar)
{
    if (to->kind == PLACE_SLOT)
        slot_store(l, to->slot, number, shift, scalar);
    else if (place_is_shared(to))
        ir_write(l->fn, IR_STORE, shifted_address(l, to, shift), element_leaf(to, number)->offset,
                 scalar);
    else if (to->element->locals)
        ir_local_store(l->fn, to->element->locals[to->first_leaf + number],
                       view_cell(l, to->element), scalar);
}

static ir_value shift_is(lowering *l, const selection *part, uint32_t choice)
{
    lowering_spend(l, 1);
    return ir_binary(l->fn, IR_EQ, part->shift, ir_int(l->fn, IR_I32, part->shifts[choice]));
}

static ir_value load_by_selects(lowering *l, const place *from, uint32_t number)
{
    const selection *part = &from->part;
    ir_value chosen = load_scalar(l, from, number + (uint32_t)part->shifts[0], 0);
    for (uint32_t i = 1; i < part->shift_count; i++) {
        ir_value choice = load_scalar(l, from, number + (uint32_t)part->shifts[i], 0);
        chosen = ir_ternary(l->fn, IR_SELECT, shift_is(l, part, i), choice, chosen);
    }
    return chosen;
}

static void store_by_selects(lowering *l, const place *to, uint32_t number, ir_value scalar)
{
    for (uint32_t i = 0; i < to->part.shift_count; i++) {
        uint32_t choice = number + (uint32_t)to->part.shifts[i];
        ir_value before = load_scalar(l, to, choice, 0);
        ir_value after = ir_ternary(l->fn, IR_SELECT, shift_is(l, &to->part, i), scalar, before);
        store_scalar(l, to, choice, 0, after);
    }
}

static bool has_many_roots(const place *where)
{
    return where->kind == PLACE_ELEMENT && where->element->candidates.count;
}

/* A load, a store or an atomic, in a branch for each root that the element may be in. */
static const value *access_each_root(lowering *l, const place *where, ir_op op,
                                     const value *expected, const value *operand)
{
    const array_view *element = where->element;
    const value *result = &value_nothing;
    slot *merged = NULL;
    anchor before = anchor_here(l);
    for (uint32_t i = 0; i < element->candidates.count; i++) {
        array_view in_one = *element;
        in_one.root = element->candidates.items[i];
        in_one.candidates = (root_set){0};
        place narrowed = *where;
        narrowed.element = &in_one;

        ir_if(l->fn,
              ir_binary(l->fn, IR_EQ, element->chosen_root, ir_int(l->fn, IR_I32, in_one.root)));
        if (op == IR_STORE)
            place_write(l, &narrowed, operand);
        else
            result = op == IR_LOAD ? place_read(l, &narrowed)
                                   : place_atomic(l, &narrowed, op, expected, operand);
        if (merged)
            slot_write(l, merged, result, "");
        else if (result->kind != VALUE_NOTHING)
            merged = slot_new(l, result, (slot_traits){.home = before});
        ir_end(l->fn);
    }
    return merged ? slot_read(l, merged) : result;
}

const value *place_read(lowering *l, const place *from)
{
    if (has_many_roots(from))
        return access_each_root(l, from, IR_LOAD, NULL, NULL);
    if (from->kind == PLACE_ELEMENT && from->type->holds_arrays)
        return held_read(l, from);
    if (from->kind != PLACE_ELEMENT && !from->part.picks)
        return from->kind == PLACE_VALUE ? from->value : slot_read(l, from->slot);

    if (from->kind == PLACE_VALUE && from->part.shift && value_is_indexable(from->value)) {
        place in_memory = *from;
        in_memory.kind = PLACE_SLOT;
        in_memory.slot = slot_new(l, from->value, (slot_traits){.home = anchor_here(l)});
        return place_read(l, &in_memory);
    }

    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, from->type->leaf_count);
    for (uint32_t i = 0; i < from->type->leaf_count; i++)
        scalars[i] = shifts_directly(from) ? load_scalar(l, from, pick(from, i), from->part.shift)
                                           : load_by_selects(l, from, pick(from, i));
    return value_from_scalars(l, from->type, scalars);
}

static const char *subject_of(lowering *l, const place *where)
{
    if (!where->name)
        return "this assignment";
    if (where->kind == PLACE_ELEMENT)
        return arena_printf(l->memory, "this element of '%s'", where->name);
    return arena_printf(l->memory, where->part.picks ? "this part of '%s'" : "'%s'", where->name);
}

void place_write(lowering *l, const place *to, const value *given)
{
    if (to->kind == PLACE_VALUE && to->name)
        lower_error(l, "'%s' cannot be assigned; declare it with var", to->name);
    if (to->kind == PLACE_VALUE)
        lower_error(l, "this is not a variable, an array's element or a part of one, so it cannot "
                       "be assigned");
    if (to->kind == PLACE_ELEMENT)
        tile_check_writable(l, to->element);
    if (to->kind == PLACE_ELEMENT && to->type->holds_arrays)
        lower_error(l, "only the host can set which arrays an element holds; assign its other "
                       "fields one by one");
    if (has_many_roots(to)) {
        access_each_root(l, to, IR_STORE, NULL, given);
        return;
    }
    if (to->kind == PLACE_SLOT && !to->part.picks) {
        slot_write(l, to->slot, given, subject_of(l, to));
        return;
    }

    if (value_is_scalar(given) && to->part.picks && to->type->kind != TYPE_SCALAR)
        given = value_fill(l, to->type, given);
    const ir_value *scalars =
        value_flatten(l, value_convert(l, given, to->type, subject_of(l, to)));
    for (uint32_t i = 0; i < to->type->leaf_count; i++) {
        ir_value scalar = scalars[i];
        if (shifts_directly(to))
            store_scalar(l, to, pick(to, i), to->part.shift, scalar);
        else
            store_by_selects(l, to, pick(to, i), scalar);
    }
}

const value *place_atomic(lowering *l, const place *where, ir_op op, const value *expected,
                          const value *operand)
{
    if (has_many_roots(where))
        return access_each_root(l, where, op, expected, operand);
    const char *subject = subject_of(l, where);
    const ir_value *operands = value_flatten(l, value_convert(l, operand, where->type, subject));
    if (expected)
        expected = value_convert(l, expected, where->type, subject);

    ir_value address = shifted_address(l, where, where->part.shift);
    ir_value *before = NEW_ARRAY(l->memory, ir_value, where->type->leaf_count);
    for (uint32_t i = 0; i < where->type->leaf_count; i++) {
        uint32_t offset = element_leaf(where, pick(where, i))->offset;
        before[i] = expected
                        ? ir_compare_swap(l->fn, address, offset, expected->scalars[i], operands[i])
                        : ir_write(l->fn, op, address, offset, operands[i]);
    }
    return op == IR_ACCUMULATE ? &value_nothing : value_numeric(l, where->type, before);
}
