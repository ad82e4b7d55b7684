#include "codegen/sums/turns.h"

#include "codegen/ir/collisions.h"

static bool is_index_of_thread(const ir_func *fn, ir_value index, uint32_t axis)
{
    const ir_inst *inst = ir_at(fn, index);
    while (inst->op == IR_INDEX || (inst->op == IR_CAST && ir_type_size(inst->type) >= sizeof(int)))
        inst = ir_at(fn, inst->arg[0]);
    return inst->op == IR_TID && inst->bits == axis;
}

static bool depends_on_order(const ir_func *fn, ir_value v, const uint32_t *uses)
{
    const ir_inst *inst = ir_at(fn, v);
    return (inst->op == IR_ACCUMULATE && ir_is_float(inst->type)) || ir_gives_turn(fn, v, uses);
}

unsigned meeting_axes(arena *memory, const ir_func *fn, uint32_t alias)
{
    const uint32_t *uses = ir_count_uses(memory, fn);
    unsigned apart[AJ_MAX_DIMS] = {~0U, ~0U, ~0U, ~0U}; /* by each axis of the array */
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (!depends_on_order(fn, v, uses) || fn->roots.items[inst->root].facts.alias != alias)
            continue;
        const ir_root *root = &fn->roots.items[inst->root];
        bool lies_plainly =
            !root->facts.self_overlaps && (root->facts.coincides || (uint32_t)inst->root == alias);
        for (uint32_t i = 0; i < AJ_MAX_DIMS; i++) {
            unsigned axes = 0;
            for (uint32_t axis = 0; axis < fn->rank && lies_plainly; axis++)
                axes |= (unsigned)is_index_of_thread(fn, ir_at(fn, inst->arg[0])->arg[i], axis)
                        << axis;
            apart[i] &= axes;
        }
    }
    unsigned meeting = ((1U << fn->rank) - 1) & ~(unsigned)fn->ordered_axes;
    for (uint32_t i = 0; i < AJ_MAX_DIMS; i++)
        meeting &= ~apart[i];
    return meeting;
}

unsigned axes_to_order(arena *memory, const ir_func *fn)
{
    const uint32_t *uses = ir_count_uses(memory, fn);
    const bool *can_wait = ir_find_late_sums(memory, fn, 0);
    bool *must_order = NEW_ARRAY(memory, bool, fn->roots.count);
    bool has_native = false; /* which cannot be rehearsed */
    for (ir_value v = 1; v < fn->insts.count; v++) {
        has_native |= ir_at(fn, v)->op == IR_NATIVE;
        if (ir_gives_turn(fn, v, uses))
            must_order[fn->roots.items[ir_at(fn, v)->root].facts.alias] = true;
    }

    unsigned axes = 0;
    for (uint32_t alias = 0; alias < fn->roots.count; alias++) {
        if (must_order[alias] || !can_wait[alias] || has_native)
            axes |= meeting_axes(memory, fn, alias);
    }
    return axes;
}
