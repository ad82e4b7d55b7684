/* Plain loads and stores in place of atomics, in arrays where no two threads touch one element.
 * Needs: a specialised function.
 *
 * Threads own their elements if, for each axis of the launch, every access picks one axis of the
 * array as scale * tid + base + offset, with one scale and base, and offsets less than a scale
 * apart. Roots that coincide count as one array. */
#include "codegen/ir/rewrite.h"
#include "codegen/ir/variance.h"
#include "codegen/passes/passes.h"

enum {
    DEEPEST_INDEX = 8,
    LARGEST_TERM = 1 << 20
};

typedef struct {
    uint32_t axis; /* of the launch */
    int64_t scale; /* 0 if the index has no such form */
    ir_value base; /* the same in every thread, or 0 */
    int64_t offset;
} index_form;

typedef struct {
    const ir_func *fn;
    const ir_variance *variance;
} ownership;

static bool is_small(int64_t term)
{
    return term > -LARGEST_TERM && term < LARGEST_TERM;
}

static index_form form_of(const ownership *o, ir_value index, int depth);

static index_form form_of_sum(const ownership *o, const ir_inst *sum, int depth)
{
    int varying = o->variance[sum->arg[0]].invariant;
    ir_value other = sum->arg[!varying];
    index_form form = form_of(o, sum->arg[varying], depth);
    int64_t constant = (int64_t)ir_at(o->fn, other)->bits;
    if (ir_is_constant(o->fn, other) && is_small(constant))
        form.offset += constant;
    else if (o->variance[other].invariant && !form.base)
        form.base = other;
    else
        form.scale = 0;
    return form;
}

static index_form form_of(const ownership *o, ir_value index, int depth)
{
    const ir_inst *inst = ir_at(o->fn, index);
    const index_form none = {0};
    if (depth == DEEPEST_INDEX || (inst->type != IR_I32 && inst->type != IR_I64))
        return none;
    if (inst->op == IR_TID)
        return (index_form){.axis = (uint32_t)inst->bits, .scale = 1};
    if (inst->op == IR_ADD)
        return form_of_sum(o, inst, depth + 1);

    index_form form = inst->arg[0] ? form_of(o, inst->arg[0], depth + 1) : none;
    int64_t factor = (int64_t)ir_at(o->fn, inst->arg[1])->bits;
    if (inst->op == IR_MUL && ir_is_constant(o->fn, inst->arg[1]) && !form.base && factor > 0 &&
        is_small(factor) && is_small(form.scale) && is_small(form.offset)) {
        form.scale *= factor;
        form.offset *= factor;
        return form;
    }
    /* A check folds negative indices onto positive ones, and a bare thread index has none. */
    bool is_bare = form.scale == 1 && !form.base && form.offset == 0;
    return inst->op == IR_CAST || (inst->op == IR_INDEX && is_bare) ? form : none;
}

/* The launch axis whose threads this axis of the array keeps apart, as a bit; else 0. */
static unsigned separated_axis(const ownership *o, uint32_t alias, uint32_t array_axis)
{
    index_form lowest = {0};
    int64_t highest_offset = 0;
    for (ir_value v = 1; v < o->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(o->fn, v);
        if (inst->op != IR_ELEMENT || o->fn->roots.items[inst->root].facts.alias != alias)
            continue;
        index_form form = form_of(o, inst->arg[array_axis], 0);
        if (!form.scale)
            return 0;
        if (!lowest.scale) {
            lowest = form;
            highest_offset = form.offset;
        }
        if (form.axis != lowest.axis || form.scale != lowest.scale || form.base != lowest.base)
            return 0;
        lowest.offset = form.offset < lowest.offset ? form.offset : lowest.offset;
        highest_offset = form.offset > highest_offset ? form.offset : highest_offset;
    }
    return highest_offset - lowest.offset < lowest.scale ? 1U << lowest.axis : 0;
}

static bool lies_as_its_alias(const ir_root *roots, int32_t root)
{
    return roots[root].facts.coincides || roots[root].facts.alias == (uint32_t)root;
}

static bool is_owned(const ownership *o, int32_t root)
{
    const ir_root *roots = o->fn->roots.items;
    if (!(roots[root].usage & (IR_ACCUMULATES | IR_ATOMICS)) || roots[root].facts.self_overlaps)
        return false;
    for (int32_t other = 0; other < (int32_t)o->fn->roots.count; other++) {
        if (other != root && roots[other].usage &&
            roots[other].facts.alias == roots[root].facts.alias &&
            !(lies_as_its_alias(roots, root) && lies_as_its_alias(roots, other)))
            return false;
    }

    unsigned separated = 0;
    for (uint32_t axis = 0; axis < roots[root].ndim; axis++)
        separated |= separated_axis(o, roots[root].facts.alias, axis);
    return separated == (1U << o->fn->rank) - 1;
}

static ir_value make_plain(ir_func *fn, const ir_inst *inst)
{
    /* The user's own sums round as the atomic would, whichever variant runs. */
    fn->flags = fn->roots.items[inst->root].role == IR_ROOT_ARGUMENT ? IR_ROUNDED : 0;
    ir_op combiner = ir_combiner_of(inst->op);
    ir_value old = ir_load(fn, inst->type, inst->arg[0], (uint32_t)inst->bits);
    ir_value updated = combiner ? ir_binary(fn, combiner, old, inst->arg[1]) : inst->arg[1];
    ir_write(fn, IR_STORE, inst->arg[0], (uint32_t)inst->bits, updated);
    fn->flags = 0;
    return old;
}

ir_func *pass_own_cells(arena *memory, const ir_func *fn)
{
    ownership o = {fn, ir_analyse_variance(memory, fn, false)};
    bool *owned = NEW_ARRAY(memory, bool, fn->roots.count);
    for (uint32_t root = 0; root < fn->roots.count; root++)
        owned[root] = is_owned(&o, (int32_t)root);

    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if ((ir_combiner_of(inst->op) || inst->op == IR_ATOMIC_EXCHANGE) && owned[inst->root]) {
            ir_inst mapped = rewrite_operands(&r, v);
            r.map[v] = make_plain(r.to, &mapped);
        } else {
            rewrite_copy(&r, v);
        }
    }
    return r.to;
}
