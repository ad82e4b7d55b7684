/* Variables that hold tiles.
 *
 * Most simply name the tile that they were last given, and cost nothing. When a read shows that
 * this depends on a branch or a trip, lowering starts again with storage for that variable.
 *
 * A view is of the tile that a variable had then. An assignment that overwrites the variable's
 * storage destroys that tile. If a view may be used afterwards, lowering starts again and counts
 * those assignments, so that such a use faults. */
#include <string.h>

#include "codegen/front/tile.h"

typedef enum {
    HOLDS_NAME,
    HOLDS_OFFSET,      /* it is only given views of one tile that differ in where they start */
    HOLDS_COPY,        /* each assignment copies into its storage */
    HOLDS_COPY_OF_VIEW /* likewise, so a write would miss the tile that was viewed */
} holding;

enum {
    COUNTS_GENERATIONS = 1 << 7 /* beside a holding */
};

typedef struct tile_storage {
    const tile_variable *owner;
    ir_value generation;     /* a local that counts the overwrites, or 0 */
    ir_value last_overwrite; /* a position */
    ir_value viewed_in;      /* a loop that uses a view from before its trip */
} tile_storage;

struct tile_variable {
    uint32_t number;
    slot_traits traits;
    const value *tile;
    ir_value offset;     /* a local, for HOLDS_OFFSET */
    ir_value generation; /* likewise, if the viewed storage counts them */
    anchor bound;
    bool changed_type;
    ir_value last_read;
};

static holding holding_of(const lowering *l, const tile_variable *variable)
{
    return (holding)(l->tile_holdings.items[variable->number] & ~COUNTS_GENERATIONS);
}

static _Noreturn void restart_with(lowering *l, const tile_variable *variable, holding how)
{
    l->tile_holdings.items[variable->number] = (uint8_t)how;
    lowering_restart(l);
}

static _Noreturn void needs_storage(lowering *l, const tile_variable *variable)
{
    if (holding_of(l, variable) == HOLDS_NAME)
        restart_with(l, variable, variable->tile->view->is_tile_view ? HOLDS_OFFSET : HOLDS_COPY);
    lower_error(l,
                "the shape or element type of '%s' depends on a branch or loop; use a variable "
                "for each",
                variable->traits.name ? variable->traits.name : "this result");
}

static void reach(lowering *l, const tile_variable *variable, ir_value local)
{
    if (!region_is_open(l, ir_at(l->fn, local)->region))
        hoist_local(l, local, variable->traits.home);
}

static _Noreturn void needs_generations(lowering *l, const tile_storage *storage)
{
    l->tile_holdings.items[storage->owner->number] |= COUNTS_GENERATIONS;
    lowering_restart(l);
}

static ir_value present_generation(lowering *l, const tile_storage *storage)
{
    reach(l, storage->owner, storage->generation);
    return ir_get(l->fn, storage->generation);
}

static void note_overwrite(lowering *l, tile_storage *storage)
{
    ir_func *fn = l->fn;
    if (storage->generation)
        ir_set(fn, storage->generation,
               ir_binary(fn, IR_ADD, present_generation(l, storage), ir_int(fn, IR_I32, 1)));
    else if (storage->viewed_in && region_is_open(l, storage->viewed_in))
        needs_generations(l, storage);
    storage->last_overwrite = fn->insts.count;
}

void tile_check_view(lowering *l, const array_view *view)
{
    tile_storage *storage = view->overwritable;
    if (!storage || !view->is_tile_view || lowering_in_library(l))
        return;
    if (storage->generation) {
        const char *name = storage->owner->traits.name ? storage->owner->traits.name : "a result";
        ir_assert(
            l->fn, ir_binary(l->fn, IR_EQ, view->generation, present_generation(l, storage)),
            arena_printf(l->memory,
                         "this view is of a tile that '%s' no longer holds; take the view "
                         "again after the assignment, or keep the old values with tile_copy()",
                         name));
        return;
    }
    if (storage->last_overwrite > view->taken_at)
        needs_generations(l, storage);
    for (ir_value loop = region_loop(l, l->fn->region); loop && loop >= view->taken_at;
         loop = region_loop(l, ir_at(l->fn, loop)->region)) {
        if (!storage->viewed_in || loop < storage->viewed_in ||
            !region_is_open(l, storage->viewed_in))
            storage->viewed_in = loop;
    }
}

/* The variable's tile, with storage that can be used here. */
static const value *present_tile(lowering *l, const tile_variable *variable)
{
    array_view *view = arena_copy(l->memory, variable->tile->view, 1, sizeof *view);
    for (uint32_t i = 0; i < view->storage->element->leaf_count; i++)
        reach(l, variable, view->locals[i]);
    view->made.region = 0;
    if (variable->offset) {
        reach(l, variable, variable->offset);
        view->start[0] = ir_get(l->fn, variable->offset);
        view->taken_at = 0; /* it may be any of those that it was given */
        if (variable->generation) {
            reach(l, variable, variable->generation);
            view->generation = ir_get(l->fn, variable->generation);
        }
    } else {
        view->taken_at = l->fn->insts.count;
        if (view->overwritable->generation)
            view->generation = present_generation(l, view->overwritable);
    }
    return value_new(l, (value){.kind = VALUE_ARRAY, .type = variable->tile->type, .view = view});
}

static bool differs_only_in_offset(const lowering *l, const value *a, const value *b)
{
    tile_layout x = tile_layout_of(l, a);
    tile_layout y = tile_layout_of(l, b);
    return a->type == b->type && a->view->locals == b->view->locals &&
           memcmp(x.steps, y.steps, sizeof x.steps) == 0;
}

static bool was_read_in_open_loop(const lowering *l, const tile_variable *variable)
{
    for (ir_value loop = region_loop(l, l->fn->region); loop >= variable->bound.position;
         loop = region_loop(l, ir_at(l->fn, loop)->region)) {
        if (variable->last_read > loop)
            return true;
    }
    return false;
}

static void assign_offset(lowering *l, tile_variable *to, const value *given)
{
    if (!to->tile) {
        to->tile = given;
        to->offset = ir_local(l->fn, IR_I32, 1);
        to->generation = given->view->generation ? ir_local(l->fn, IR_I32, 1) : 0;
    }
    if (!differs_only_in_offset(l, to->tile, given))
        restart_with(l, to, HOLDS_COPY_OF_VIEW);
    reach(l, to, to->offset);
    ir_set(l->fn, to->offset, tile_layout_of(l, given).offset);
    if (to->generation) {
        reach(l, to, to->generation);
        ir_set(l->fn, to->generation, given->view->generation);
    }
}

static void assign_copy(lowering *l, tile_variable *to, const value *given)
{
    if (given->view->is_tile_view && holding_of(l, to) == HOLDS_COPY)
        restart_with(l, to, HOLDS_COPY_OF_VIEW);
    if (to->tile && to->tile->type == given->type) {
        tile_copy(l, present_tile(l, to), given);
        note_overwrite(l, to->tile->view->overwritable);
        return;
    }
    if (to->tile && was_read_in_open_loop(l, to))
        needs_storage(l, to);
    to->changed_type = to->tile != NULL;
    to->bound = anchor_here(l);
    to->tile = tile_clone(l, given);

    tile_storage *storage = NEW(l->memory, tile_storage);
    *storage = (tile_storage){.owner = to};
    if (l->tile_holdings.items[to->number] & COUNTS_GENERATIONS)
        storage->generation = ir_local(l->fn, IR_I32, 1);
    ((array_view *)to->tile->view)->overwritable = storage;
}

static void assign(lowering *l, tile_variable *to, const value *given)
{
    tile_check_view(l, given->view);
    if (holding_of(l, to) == HOLDS_OFFSET) {
        assign_offset(l, to, given);
    } else if (holding_of(l, to) != HOLDS_NAME) {
        assign_copy(l, to, given);
    } else {
        if (to->tile && was_read_in_open_loop(l, to))
            needs_storage(l, to);
        to->tile = given;
        to->bound = anchor_here(l);
    }
}

tile_variable *tile_variable_new(lowering *l, const value *first, slot_traits traits)
{
    tile_variable *made = NEW(l->memory, tile_variable);
    *made = (tile_variable){.number = l->tile_variables_made++, .traits = traits};
    if (made->number == l->tile_holdings.count)
        PUSH(l->memory, &l->tile_holdings, HOLDS_NAME);
    assign(l, made, first);
    return made;
}

const value *tile_variable_read(lowering *l, tile_variable *from)
{
    holding how = holding_of(l, from);
    if ((how == HOLDS_NAME || from->changed_type) && !region_is_open(l, from->bound.region))
        needs_storage(l, from);
    from->last_read = l->fn->insts.count;
    if (how == HOLDS_NAME)
        return from->tile;
    const value *tile = present_tile(l, from);
    ((array_view *)tile->view)->is_frozen |= how == HOLDS_COPY_OF_VIEW;
    return tile;
}

void tile_variable_write(lowering *l, tile_variable *to, const value *given, const char *subject)
{
    if (!value_is_tile(given))
        lower_error(l, "%s holds %s, so it cannot take %s", subject, to->tile->type->name,
                    value_describe(l, given));
    assign(l, to, given);
}

const value *tile_take(lowering *l, const value *given, ir_value start)
{
    if (value_is_tile(given)) {
        bool has_owner = !lowering_in_library(l) && !given->view->is_tile_view &&
                         given->view->made.position < start;
        return has_owner ? tile_clone(l, given) : given;
    }
    if (given->kind != VALUE_TUPLE || !l->block.threads)
        return given;
    const value **items = NEW_ARRAY(l->memory, const value *, given->count);
    for (uint32_t i = 0; i < given->count; i++)
        items[i] = tile_take(l, given->items[i], start);
    return value_tuple(l, items, given->count);
}
