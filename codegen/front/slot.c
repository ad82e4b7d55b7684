#include "codegen/front/slot.h"

#include "codegen/front/operator.h"
#include "codegen/front/tile.h"
#include "codegen/front/view.h"

enum {
    /* Past these, a run-time index into memory beats a chain of selects. */
    MOST_SEPARATE_SCALARS = 36,
    LONGEST_SEPARATE_AXIS = 8
};

typedef struct {
    ir_value local;
    ir_value known;  /* its content, or 0 */
    ir_value region; /* where `known` was learnt */
    bool was_stored; /* learnt from an assignment, so no later loop can change a steady variable */
} cell;

struct slot {
    const value *model;
    slot_traits traits;
    cell *cells;
    slot **parts;
    tile_variable *tile;
    bool is_part;
    bool was_assigned;
    root_set *roots; /* of an array */

    /* For what must be known when compiling: which array, type, string or function it holds. */
    anchor modelled;
    bool depends_on_branch; /* it replaced another, so it holds only in that region */
    ir_value last_read;
};

bool value_is_indexable(const value *v)
{
    if (v->kind != VALUE_NUMERIC)
        return false;
    const type *of = v->type;
    return of->leaf_count > MOST_SEPARATE_SCALARS || of->shape[0] > LONGEST_SEPARATE_AXIS ||
           of->shape[1] > LONGEST_SEPARATE_AXIS;
}

bool slot_is_indexable(const slot *of)
{
    return value_is_indexable(of->model);
}

static bool is_current(const lowering *l, const slot *of, const cell *held)
{
    if (!held->known || !region_is_open(l, held->region))
        return false;
    steadiness needed = of->model->kind == VALUE_ARRAY ? STEADY_ARRAYS : STEADY_ALL;
    return (held->was_stored && of->traits.steady >= needed) ||
           region_loop(l, held->region) == region_loop(l, l->fn->region);
}

static ir_value reach_local(lowering *l, const slot *of, uint32_t index)
{
    ir_value local = of->cells[index].local;
    if (!region_is_open(l, ir_at(l->fn, local)->region))
        hoist_local(l, local, of->traits.home);
    return local;
}

static ir_value cell_index(lowering *l, const slot *of, uint32_t index, ir_value shift)
{
    ir_value constant = ir_int(l->fn, IR_I32, slot_is_indexable(of) ? index : 0);
    return shift ? ir_binary(l->fn, IR_ADD, shift, constant) : constant;
}

ir_value slot_load(lowering *l, slot *from, uint32_t index, ir_value shift)
{
    cell *held = &from->cells[index];
    if (!shift && is_current(l, from, held))
        return held->known;
    ir_value loaded =
        ir_local_load(l->fn, reach_local(l, from, index), cell_index(l, from, index, shift));
    if (!shift)
        *held = (cell){held->local, loaded, l->fn->region, false};
    return loaded;
}

void slot_store(lowering *l, slot *to, uint32_t index, ir_value shift, ir_value scalar)
{
    to->was_assigned = true;
    ir_name(l->fn, scalar, to->traits.name);
    ir_local_store(l->fn, reach_local(l, to, index), cell_index(l, to, index, shift), scalar);
    for (uint32_t i = 0; shift && i < to->model->type->leaf_count; i++)
        to->cells[i].known = 0;
    to->cells[index] = (cell){to->cells[index].local, shift ? 0 : scalar, l->fn->region, true};
}

/* The scalars that a numeric or an array keeps in cells. */
static uint32_t scalars_of(const value *v, ir_value numbers[VIEW_MOST_NUMBERS],
                           const ir_value **out)
{
    if (v->kind == VALUE_NUMERIC) {
        *out = v->scalars;
        return v->type->leaf_count;
    }
    *out = numbers;
    if (v->kind != VALUE_ARRAY)
        return 0;
    array_view view = *v->view;
    ir_value *pointers[VIEW_MOST_NUMBERS];
    uint32_t count = view_numbers(&view, pointers);
    for (uint32_t i = 0; i < count; i++)
        numbers[i] = *pointers[i];
    return count;
}

static void store_all(lowering *l, slot *to, const value *given)
{
    ir_value numbers[VIEW_MOST_NUMBERS];
    const ir_value *scalars = NULL;
    uint32_t count = scalars_of(given, numbers, &scalars);
    for (uint32_t i = 0; i < count; i++)
        slot_store(l, to, i, 0, scalars[i]);
}

static root_set *next_root_set(lowering *l)
{
    if (l->root_sets_used == l->root_sets.count)
        PUSH(l->memory, &l->root_sets, NEW(l->memory, root_set));
    return l->root_sets.items[l->root_sets_used++];
}

static bool add_root(lowering *l, root_set *roots, int32_t root)
{
    lowering_spend(l, roots->count);
    for (uint32_t i = 0; i < roots->count; i++) {
        if (roots->items[i] == root)
            return false;
    }
    if (root != IR_NO_ROOT)
        PUSH(l->memory, roots, root);
    return root != IR_NO_ROOT;
}

/* Gives whether any is new. */
static bool add_roots_of(lowering *l, root_set *roots, const array_view *view)
{
    bool grew = add_root(l, roots, view->root);
    for (uint32_t i = 0; i < view->candidates.count; i++)
        grew |= add_root(l, roots, view->candidates.items[i]);
    return grew;
}

static void remodel(lowering *l, slot *of, const value *model)
{
    ir_value numbers[VIEW_MOST_NUMBERS];
    const ir_value *scalars = NULL;
    uint32_t count = scalars_of(model, numbers, &scalars);
    of->model = model;
    of->modelled = anchor_here(l);
    of->cells = NEW_ARRAY(l->memory, cell, count);
    if (model->kind == VALUE_ARRAY) {
        of->roots = next_root_set(l);
        add_roots_of(l, of->roots, model->view);
    }
    bool shares_local = slot_is_indexable(of);
    for (uint32_t i = 0; i < count; i++) {
        of->cells[i].local = shares_local && i ? of->cells[0].local
                                               : ir_local(l->fn, ir_type_of(l->fn, scalars[i]),
                                                          shares_local ? count : 1);
        ir_name(l->fn, of->cells[i].local, of->traits.name);
    }
    store_all(l, of, model);
}

slot *slot_new(lowering *l, const value *first, slot_traits traits)
{
    slot *made = NEW(l->memory, slot);
    made->traits = traits;
    made->model = first;
    if (value_is_tile(first)) {
        made->tile = tile_variable_new(l, first, traits);
        return made;
    }
    if (!value_has_items(first)) {
        remodel(l, made, value_concrete(l, first));
        made->was_assigned = false;
        return made;
    }
    made->parts = NEW_ARRAY(l->memory, slot *, first->count);
    for (uint32_t i = 0; i < first->count; i++) {
        made->parts[i] = slot_new(l, first->items[i], traits);
        made->parts[i]->is_part = true;
    }
    return made;
}

const value *slot_model(const slot *of)
{
    return of->model;
}

bool slot_was_assigned(const slot *of)
{
    bool found = of->was_assigned;
    for (uint32_t i = 0; of->parts && i < of->model->count; i++)
        found |= slot_was_assigned(of->parts[i]);
    return found;
}

slot *slot_part(const slot *of, uint32_t index)
{
    return of->parts[index];
}

static _Noreturn void refuse_run_time_choice(lowering *l, const slot *of)
{
    const char *subject =
        of->traits.name ? arena_printf(l->memory, "'%s'", of->traits.name) : "this";
    if (of->model->kind == VALUE_ARRAY)
        lower_error(l,
                    "%s is chosen at run time from fixed arrays, or from views with different "
                    "axes; use each in a branch of its own",
                    subject);
    lower_error(l,
                "which type, string or function %s is depends on a run-time branch or loop; use "
                "each in a branch of its own",
                subject);
}

/* A loop makes each trip's fixed array in one place, so a variable cannot hold an earlier trip's
 * while the loop goes on to make another. */
static void check_not_made_again(lowering *l, const slot *of)
{
    const array_view *view = of->model->view;
    ir_value assigned_in = of->modelled.region;
    if (!view->locals || region_is_open(l, assigned_in) || view->made.position > assigned_in)
        return;
    ir_value loop = region_loop(l, view->made.region);
    if (of->traits.name && loop && of->traits.home.position <= loop)
        lower_error(l,
                    "'%s' may hold the fixed array of an earlier trip, which this trip has made "
                    "again; make a second array before the loop, and copy the elements",
                    of->traits.name);
}

static const value *read_array(lowering *l, slot *from)
{
    check_not_made_again(l, from);
    array_view *view = arena_copy(l->memory, from->model->view, 1, sizeof *view);
    ir_value *numbers[VIEW_MOST_NUMBERS];
    uint32_t count = view_numbers(view, numbers);
    for (uint32_t i = 0; i < count; i++)
        *numbers[i] = slot_load(l, from, i, 0);

    view->candidates = (root_set){0};
    if (ir_is_constant(l->fn, view->chosen_root)) {
        view->root = (int32_t)ir_at(l->fn, view->chosen_root)->bits;
    } else if (from->roots->count) {
        view->root = from->roots->items[0];
        if (from->roots->count > 1)
            view->candidates = *from->roots;
    }
    return value_new(l, (value){.kind = VALUE_ARRAY, .type = from->model->type, .view = view});
}

const value *slot_read(lowering *l, slot *from)
{
    const value *model = from->model;
    if (from->tile)
        return tile_variable_read(l, from->tile);
    if (model->kind == VALUE_NUMERIC) {
        ir_value *scalars = NEW_ARRAY(l->memory, ir_value, model->type->leaf_count);
        for (uint32_t i = 0; i < model->type->leaf_count; i++)
            scalars[i] = slot_load(l, from, i, 0);
        return value_numeric(l, model->type, scalars);
    }
    if (value_has_items(model)) {
        const value **items = NEW_ARRAY(l->memory, const value *, model->count);
        for (uint32_t i = 0; i < model->count; i++)
            items[i] = slot_read(l, from->parts[i]);
        value made = *model;
        made.items = items;
        return value_new(l, made);
    }

    if (from->depends_on_branch && !region_is_open(l, from->modelled.region))
        refuse_run_time_choice(l, from);
    from->last_read = l->fn->insts.count;
    return model->kind == VALUE_ARRAY ? read_array(l, from) : model;
}

/* Whether an open loop has read what the slot held before that loop began. */
static bool was_read_in_open_loop(const lowering *l, const slot *of)
{
    for (ir_value loop = region_loop(l, l->fn->region); loop >= of->modelled.position;
         loop = region_loop(l, ir_at(l->fn, loop)->region)) {
        if (of->last_read > loop)
            return true;
    }
    return false;
}

static void write_compile_time(lowering *l, slot *to, const value *given)
{
    bool is_same = given->kind == VALUE_ARRAY ? view_same_structure(to->model->view, given->view)
                                              : operator_same_constant(to->model, given);
    if (is_same && (!to->depends_on_branch || region_is_open(l, to->modelled.region))) {
        if (given->kind == VALUE_ARRAY && add_roots_of(l, to->roots, given->view) &&
            was_read_in_open_loop(l, to))
            lowering_restart(l);
        if (given->kind == VALUE_ARRAY && to->model->type->kind == TYPE_FIXED_ARRAY &&
            given->type != to->model->type) { /* its shape is no longer a constant */
            if (was_read_in_open_loop(l, to))
                refuse_run_time_choice(l, to);
            to->model = view_value(l, to->model->view);
        }
        store_all(l, to, given);
        return;
    }
    if (was_read_in_open_loop(l, to))
        refuse_run_time_choice(l, to);
    to->depends_on_branch = true;
    remodel(l, to, given);
}

void slot_write(lowering *l, slot *to, const value *given, const char *subject)
{
    const value *model = to->model;
    if (to->tile) {
        tile_variable_write(l, to->tile, given, subject);
        return;
    }
    if (value_is_tile(given))
        lower_error(l, "%s holds %s, so it cannot take a tile", subject, value_describe(l, model));
    if (model->kind == VALUE_ARRAY && (to->is_part || !to->traits.name))
        given = value_convert(
            l, given, intern_array(l->fn->loc, model->type->element, model->type->ndim), subject);
    else if (model->kind == VALUE_NUMERIC || model->kind == VALUE_STRUCT)
        given = value_convert(l, given, model->type, subject);
    else if (given->kind != model->kind || given->count != model->count)
        lower_error(l, "%s holds %s, so it cannot take %s", subject, value_describe(l, model),
                    value_describe(l, given));

    if (model->kind == VALUE_NUMERIC)
        store_all(l, to, given);
    else if (!value_has_items(model))
        write_compile_time(l, to, given);
    for (uint32_t i = 0; value_has_items(model) && i < model->count; i++)
        slot_write(l, to->parts[i], given->items[i], subject);
}
