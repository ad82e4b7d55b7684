#include "codegen/front/guards.h"

#include "codegen/front/statement.h"

enum {
    MOST_OPEN = 32
};

typedef LIST(ir_value *) scalar_list;

guards guards_begin(const lowering *l)
{
    return (guards){.outside = anchor_here(l), .declared = scope_open(l)};
}

void guards_end(lowering *l, guards *run)
{
    for (; run->open; run->open--)
        ir_end(l->fn);
}

/* A copy that shares no scalars of the SSA with the original. Adds them to `found`. */
static const value *copy_listing_scalars(lowering *l, const value *original, scalar_list *found)
{
    value *copy = arena_copy(l->memory, original, 1, sizeof *copy);
    PUSH(l->memory, found, &copy->precise);
    if (copy->kind == VALUE_NUMERIC) {
        uint32_t count = copy->type->leaf_count;
        ir_value *scalars = arena_copy(l->memory, copy->scalars, count, sizeof *scalars);
        for (uint32_t i = 0; i < count; i++)
            PUSH(l->memory, found, &scalars[i]);
        copy->scalars = scalars;
    } else if (copy->kind == VALUE_ARRAY) {
        array_view *view = arena_copy(l->memory, copy->view, 1, sizeof *view);
        ir_value *numbers[VIEW_MOST_NUMBERS];
        uint32_t count = view_numbers(view, numbers);
        for (uint32_t i = 0; i < count; i++)
            PUSH(l->memory, found, numbers[i]);
        copy->view = view;
    } else if (value_has_items(copy) || copy->kind == VALUE_RANGE || copy->kind == VALUE_SLICE) {
        const value **items = NEW_ARRAY(l->memory, const value *, copy->count);
        for (uint32_t i = 0; i < copy->count; i++)
            items[i] = copy->items[i] ? copy_listing_scalars(l, copy->items[i], found) : NULL;
        copy->items = items;
    }
    return copy;
}

/* Those that each `let` under the guards holds, and that die with the guards' regions. */
static scalar_list scalars_of_lets(lowering *l, const guards *run)
{
    scalar_list all = {0};
    for (uint32_t i = run->declared; i < scope_open(l); i++) {
        place *where = &l->frame->declared.items[i]->place;
        if (where->kind == PLACE_VALUE)
            where->value = copy_listing_scalars(l, where->value, &all);
    }
    scalar_list inner = {0};
    for (uint32_t i = 0; i < all.count; i++) {
        if (ir_at(l->fn, *all.items[i])->region > run->outside.region)
            PUSH(l->memory, &inner, all.items[i]);
    }
    return inner;
}

/* Values leave through locals. A constant is made again, so that it stays one. */
static void close_and_keep_lets(lowering *l, guards *run)
{
    ir_func *fn = l->fn;
    scalar_list kept = scalars_of_lets(l, run);
    for (uint32_t i = 0; i < kept.count; i++) {
        ir_value *scalar = kept.items[i];
        if (ir_is_constant(fn, *scalar))
            continue;
        *scalar = ir_variable(fn, *scalar);
        hoist_local(l, *scalar, run->outside);
    }
    guards_end(l, run);
    for (uint32_t i = 0; i < kept.count; i++) {
        ir_value *scalar = kept.items[i];
        ir_inst held = *ir_at(fn, *scalar);
        *scalar = held.op == IR_LOCAL ? ir_get(fn, *scalar) : ir_constant(fn, held.type, held.bits);
    }
    *run = guards_begin(l);
}

void guards_continue(lowering *l, guards *run, bool needed)
{
    if (run->open >= MOST_OPEN)
        close_and_keep_lets(l, run);
    else if (!needed)
        return;
    frame *f = l->frame;
    ir_if(l->fn, flag_is_clear(l, f->loop ? &f->loop->skip : &f->returned));
    run->open++;
}
