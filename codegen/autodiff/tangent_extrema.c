#include "codegen/autodiff/tangent_extrema.h"

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/extrema.h"
#include "codegen/front/type.h"
#include "codegen/ir/build.h"

void require_tie_roots(ir_func *fn, const activity *a, uint32_t directions)
{
    for (ir_value v = 1; v < a->fn->insts.count; v++) {
        if (!is_differentiated_extremum(a, v))
            continue;
        require_root(fn, IR_ROOT_REHEARSED, ir_at(a->fn, v)->root);
        require_roots(fn, IR_ROOT_TIE_SUM, ir_at(a->fn, v)->root, directions);
        require_root(fn, IR_ROOT_TIE_COUNT, ir_at(a->fn, v)->root);
    }
}

void offer_tangent(ir_func *fn, ir_value atomic, uint32_t direction, ir_value tangent)
{
    ir_inst offer = *ir_at(fn, atomic);
    ir_value cell = offer.arg[0];
    uint32_t offset = (uint32_t)offer.bits;
    ir_value final = ir_load(fn, offer.type, address_in(fn, IR_ROOT_REHEARSED, cell), offset);
    ir_value one = ir_int(fn, ir_unsigned_like(offer.type), 1);

    ir_if(fn, ir_binary(fn, IR_EQ, offer.arg[1], final));
    ir_if(fn, ir_binary(fn, IR_EQ, atomic, final));
    ir_write(fn, IR_ACCUMULATE, address_along(fn, IR_ROOT_TIE_SUM, direction, cell), offset,
             tangent);
    if (direction == 0)
        ir_write(fn, IR_ACCUMULATE, address_in(fn, IR_ROOT_TIE_COUNT, cell), offset, one);
    ir_else(fn);
    ir_write(fn, IR_STORE, address_along(fn, IR_ROOT_TANGENT, direction, cell), offset, tangent);
    ir_end(fn);
    ir_end(fn);
}

static void take_mean(ir_func *fn, ir_value cell, type_leaf leaf, uint32_t direction)
{
    ir_type natural = ir_unsigned_like(leaf.scalar);
    ir_value ties = ir_load(fn, natural, address_in(fn, IR_ROOT_TIE_COUNT, cell), leaf.offset);
    ir_if(fn, ir_binary(fn, IR_NE, ties, ir_int(fn, natural, 0)));
    ir_value own = address_along(fn, IR_ROOT_TANGENT, direction, cell);
    ir_value others =
        ir_load(fn, leaf.scalar, address_along(fn, IR_ROOT_TIE_SUM, direction, cell), leaf.offset);
    ir_value sum = ir_binary(fn, IR_ADD, ir_load(fn, leaf.scalar, own, leaf.offset), others);
    ir_value parts = ir_cast(fn, leaf.scalar, ir_binary(fn, IR_ADD, ties, ir_int(fn, natural, 1)));
    ir_write(fn, IR_STORE, own, leaf.offset, ir_binary(fn, IR_DIV, sum, parts));
    ir_end(fn);
}

static void check_rehearsal(ir_func *fn, ir_value cell, type_leaf leaf)
{
    ir_value final = ir_load(fn, leaf.scalar, cell, leaf.offset);
    ir_value expected =
        ir_load(fn, leaf.scalar, address_in(fn, IR_ROOT_REHEARSED, cell), leaf.offset);
    ir_value is_nan = ir_binary(fn, IR_NE, final, final);
    ir_assert(fn, ir_binary(fn, IR_OR, ir_binary(fn, IR_EQ, final, expected), is_nan),
              "this minimum or maximum depends on the order of threads, so it has no tangent");
}

/* Sums in other cells may round differently in two runs. */
static bool takes_only_extrema(const ir_func *fn, int32_t root)
{
    const ir_root *roots = fn->roots.items;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if ((ir_usage_of(inst->op) & IR_WRITES) && inst->op != IR_ATOMIC_MIN &&
            inst->op != IR_ATOMIC_MAX && roots[inst->root].facts.alias == roots[root].facts.alias)
            return false;
    }
    return true;
}

ir_func *settle_ties(arena *memory, const activity *a, int32_t root, uint32_t directions)
{
    ir_value first = 1;
    while (first < a->fn->insts.count &&
           !(is_differentiated_extremum(a, first) && ir_at(a->fn, first)->root == root))
        first++;
    if (first == a->fn->insts.count)
        return NULL;

    ir_func *fn = ir_new_like(memory, a->fn);
    const type *element = fn->roots.items[root].element;
    ir_value indices[AJ_MAX_DIMS];
    fn->loc = ir_at(a->fn, first)->loc;
    fn->ordered_axes = 0;
    fn->rank = fn->roots.items[root].ndim;
    for (uint32_t axis = 0; axis < fn->rank; axis++)
        indices[axis] = ir_tid(fn, axis);

    ir_value cell = ir_element(fn, root, indices, 0);
    bool can_check = takes_only_extrema(a->fn, root);
    for (uint32_t i = 0; i < element->leaf_count; i++) {
        if (!ir_is_float(element->leaves[i].scalar))
            continue;
        if (can_check)
            check_rehearsal(fn, cell, element->leaves[i]);
        for (uint32_t direction = 0; direction < directions; direction++)
            take_mean(fn, cell, element->leaves[i], direction);
    }
    return fn;
}
