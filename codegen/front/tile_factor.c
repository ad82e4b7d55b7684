/* Which tiles still hold a factor, and of what.
 *
 * A solve with such a tile is differentiated by the matrix itself. For one right-hand side that
 * takes two substitutions, where the way through the factor takes two for each row. */
#include <string.h>

#include "codegen/front/tile.h"

struct known_factor {
    const value *factor;
    const value *matrix;
    anchor noted;
};

const value *tile_call_note_factor(lowering *l, const call *made, int which)
{
    (void)which;
    struct known_factor *noted = NEW(l->memory, struct known_factor);
    *noted =
        (struct known_factor){made->arguments[0].value, made->arguments[1].value, anchor_here(l)};
    PUSH(l->memory, &l->factors, noted);
    return &value_nothing;
}

static bool is_same_view(const lowering *l, const value *a, const value *b)
{
    tile_layout x = tile_layout_of(l, a);
    tile_layout y = tile_layout_of(l, b);
    return a->type == b->type && a->view->locals[0] == b->view->locals[0] && x.offset == y.offset &&
           memcmp(x.steps, y.steps, sizeof x.steps) == 0;
}

/* In a loop that began later, a write further down could come first. */
static bool is_unchanged(const lowering *l, const struct known_factor *known)
{
    const ir_func *fn = l->fn;
    if (!region_is_open(l, known->noted.region) ||
        region_loop(l, fn->region) != region_loop(l, known->noted.region))
        return false;
    for (ir_value v = known->noted.position; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (ir_writes_local(inst->op) && inst->arg[0] == known->factor->view->locals[0])
            return false;
    }
    return true;
}

const value *tile_call_factored(lowering *l, const call *made, int only_asks)
{
    const value *matrix = NULL;
    for (uint32_t i = l->factors.count; i-- > 0 && !matrix;) {
        const struct known_factor *known = l->factors.items[i];
        if (is_same_view(l, known->factor, made->arguments[0].value) && is_unchanged(l, known))
            matrix = known->matrix;
    }
    if (only_asks)
        return value_bool(l, matrix != NULL);
    return matrix ? matrix : &value_nothing;
}
