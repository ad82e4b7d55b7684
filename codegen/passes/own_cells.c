/* Plain loads and stores in place of atomics, in arrays where no two threads touch one element.
 * Needs:  a specialised function.
 * Leaves: no IR_PROVEN index, and none of the flags of tables.
 *
 * Threads own their elements if, for each axis of the launch, every access picks one axis of the
 * array as scale * tid + base + offset, with one scale and base, and offsets less than a scale
 * apart. Roots that coincide count as one array. A flat index counts as the axes that it packs, and
 * a quotient and its remainder as the number that was divided. An index from a one-to-one table, or
 * in a segment of an ascending one, counts as its place in the table. */
#include "codegen/block/block.h"
#include "codegen/ir/rewrite.h"
#include "codegen/ir/tables.h"
#include "codegen/ir/variance.h"
#include "codegen/passes/packed.h"
#include "codegen/passes/passes.h"

enum {
    DEEPEST_INDEX = 8,
    MOST_KNOWN = 16,
    LARGEST_TERM = 1 << 20,
    TABLE_FLAGS = IR_ONE_TO_ONE | IR_SEGMENT
};

typedef struct {
    uint32_t axis; /* of the launch */
    int64_t scale; /* 0 if the index has no such form */
    ir_value base; /* the same in every thread, or 0 */
    int64_t offset;
    int64_t reach; /* in a block, the index may be this much more */
} index_form;

/* One index from each of an array's accesses. */
typedef LIST(ir_value) index_list;

typedef struct {
    const ir_func *fn;
    const ir_variance *variance;
    arena *memory;
    LIST(ir_value) known; /* values that an element of the array in question tells */
} ownership;

static bool is_small(int64_t term)
{
    return term > -LARGEST_TERM && term < LARGEST_TERM;
}

static index_form form_of(const ownership *o, ir_value index, int depth);

/* The largest value of a loop's counter, or of a digit of one; else -1. */
static int64_t largest_of(const ir_func *fn, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    if (inst->op == IR_LOOP)
        return ir_is_constant(fn, inst->arg[0]) ? (int64_t)ir_at(fn, inst->arg[0])->bits - 1 : -1;
    int64_t divisor = (int64_t)ir_at(fn, inst->arg[1])->bits;
    if ((inst->op != IR_DIV && inst->op != IR_REM) || !ir_is_constant(fn, inst->arg[1]) ||
        divisor < 1)
        return -1;
    int64_t largest = largest_of(fn, inst->arg[0]);
    if (largest < 0)
        return -1;
    return inst->op == IR_DIV ? largest / divisor : divisor - 1;
}

static index_form form_of_sum(const ownership *o, const ir_inst *sum, int depth)
{
    for (int side = 0; side < 2 && o->fn->block.form == IR_PARALLEL_BLOCK; side++) {
        int64_t largest = largest_of(o->fn, sum->arg[side]);
        if (largest < 0 || !is_small(largest))
            continue;
        index_form form = form_of(o, sum->arg[!side], depth);
        form.reach += largest;
        return form;
    }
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
        is_small(factor) && is_small(form.scale) && is_small(form.offset + form.reach)) {
        form.scale *= factor;
        form.offset *= factor;
        form.reach *= factor;
        return form;
    }
    /* A check folds negative indices onto positive ones, and a bare thread index has none. */
    bool is_bare = form.scale == 1 && !form.base && form.offset == 0;
    return inst->op == IR_CAST || (inst->op == IR_INDEX && is_bare) ? form : none;
}

/* The launch axis whose threads these indices keep apart, as a bit; else 0. */
static unsigned separated_by_form(const ownership *o, index_list indices)
{
    index_form lowest = form_of(o, indices.items[0], 0);
    int64_t highest_offset = lowest.offset + lowest.reach;
    for (uint32_t i = 1; i < indices.count && lowest.scale; i++) {
        index_form form = form_of(o, indices.items[i], 0);
        if (form.axis != lowest.axis || form.scale != lowest.scale || form.base != lowest.base)
            return 0;
        lowest.offset = form.offset < lowest.offset ? form.offset : lowest.offset;
        if (form.offset + form.reach > highest_offset)
            highest_offset = form.offset + form.reach;
    }
    return highest_offset - lowest.offset < lowest.scale ? 1U << lowest.axis : 0;
}

/* False unless all the indices are proven to be packed, with one radix. */
static bool unpack(const ownership *o, index_list indices, index_list *high, index_list *low)
{
    ir_value radix = 0;
    for (uint32_t i = 0; i < indices.count; i++) {
        packed_index parts;
        if (!find_packing(o->fn, indices.items[i], &parts))
            return false;
        const ir_inst *proof = ir_at(o->fn, parts.low);
        radix = radix ? radix : parts.radix;
        if (!(proof->flags & IR_PROVEN) || proof->arg[1] != radix || parts.radix != radix)
            return false;
        PUSH(o->memory, high, parts.high);
        PUSH(o->memory, low, proof->arg[0]);
    }
    return true;
}

static bool are_all_one(index_list indices)
{
    for (uint32_t i = 1; i < indices.count; i++) {
        if (indices.items[i] != indices.items[0])
            return false;
    }
    return true;
}

/* False unless all the indices come from one table, and each tells its place there. */
static bool look_up(const ownership *o, index_list indices, index_list places[AJ_MAX_DIMS])
{
    const ir_inst *first = ir_at(o->fn, ir_load_told_by(o->fn, indices.items[0]));
    for (uint32_t i = 0; i < indices.count; i++) {
        const ir_inst *load = ir_at(o->fn, ir_load_told_by(o->fn, indices.items[i]));
        if (load->op != IR_LOAD || load->root != first->root)
            return false;
        for (uint32_t axis = 0; axis < o->fn->roots.items[load->root].ndim; axis++)
            PUSH(o->memory, &places[axis], ir_at(o->fn, load->arg[0])->arg[axis]);
    }
    return true;
}

static unsigned separated_by(ownership *o, index_list indices)
{
    index_list high = {0};
    index_list low = {0};
    if (!indices.count)
        return 0;
    if (unpack(o, indices, &high, &low))
        return separated_by(o, high) | separated_by(o, low);

    index_list places[AJ_MAX_DIMS] = {0};
    if (look_up(o, indices, places)) {
        unsigned separated = 0;
        for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
            separated |= separated_by(o, places[axis]);
        return separated;
    }
    if (are_all_one(indices))
        PUSH(o->memory, &o->known, indices.items[0]);
    return separated_by_form(o, indices);
}

static bool follows_from(const ownership *o, ir_value v, ir_value given, int depth)
{
    const ir_inst *inst = ir_at(o->fn, v);
    if (!v || v == given || o->variance[v].invariant)
        return true;
    if (depth == DEEPEST_INDEX ||
        (!ir_is_arithmetic(inst->op) && inst->op != IR_CAST && inst->op != IR_DIVISOR))
        return false;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        if (!follows_from(o, inst->arg[i], given, depth + 1))
            return false;
    }
    return true;
}

/* What was divided to give this quotient, which may be rounded down, and this remainder; else 0. */
static ir_value dividend_of(const ownership *o, ir_value quotient, ir_value remainder)
{
    const ir_inst *q = ir_at(o->fn, quotient);
    const ir_inst *r = ir_at(o->fn, remainder);
    if (r->op != IR_REM || !follows_from(o, r->arg[1], 0, 0))
        return 0;
    if (q->op == IR_SUB && follows_from(o, q->arg[1], remainder, 0))
        q = ir_at(o->fn, q->arg[0]);
    return q->op == IR_DIV && q->arg[0] == r->arg[0] && q->arg[1] == r->arg[1] ? r->arg[0] : 0;
}

/* Each dividend that is found may in turn be a quotient or a remainder. */
static unsigned separated_by_dividends(ownership *o)
{
    unsigned separated = 0;
    for (uint32_t a = 0; a < o->known.count && a < MOST_KNOWN; a++) {
        for (uint32_t b = 0; b < a; b++) {
            ir_value dividend = dividend_of(o, o->known.items[a], o->known.items[b]);
            if (!dividend)
                dividend = dividend_of(o, o->known.items[b], o->known.items[a]);
            if (dividend)
                separated |= separated_by(o, (index_list){.items = &dividend, .count = 1});
        }
    }
    return separated;
}

static index_list indices_on(const ownership *o, uint32_t alias, uint32_t axis)
{
    index_list indices = {0};
    for (ir_value v = 1; v < o->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(o->fn, v);
        if (inst->op == IR_ELEMENT && o->fn->roots.items[inst->root].facts.alias == alias)
            PUSH(o->memory, &indices, inst->arg[axis]);
    }
    return indices;
}

static bool lies_as_its_alias(const ir_root *roots, int32_t root)
{
    return roots[root].facts.coincides || roots[root].facts.alias == (uint32_t)root;
}

/* In each parallel loop, the accesses to these arrays are to one element, which is the trip's own.
 */
static bool is_owned_by_trips(const ir_func *fn, uint32_t alias)
{
    ir_value latest_loop = 0;
    ir_value element = 0;
    for (ir_value v = 1; v < fn->insts.count && fn->block.form == IR_PARALLEL_BLOCK; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (!ir_is_access(inst->op) || fn->roots.items[inst->root].facts.alias != alias)
            continue;
        ir_value loop = block_loop_around(fn, inst->region);
        if (loop && (loop == latest_loop ? inst->arg[0] != element
                                         : !block_owns_element(fn, loop, inst->arg[0])))
            return false;
        latest_loop = loop;
        element = inst->arg[0];
    }
    return true;
}

static bool is_owned(ownership *o, int32_t root)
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

    if (!is_owned_by_trips(o->fn, roots[root].facts.alias))
        return false;
    unsigned separated = 0;
    o->known.count = 0;
    for (uint32_t axis = 0; axis < roots[root].ndim; axis++)
        separated |= separated_by(o, indices_on(o, roots[root].facts.alias, axis));
    return (separated | separated_by_dividends(o)) == (1U << o->fn->rank) - 1;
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
    ownership o = {.fn = fn, .variance = ir_analyse_variance(memory, fn, false), .memory = memory};
    bool *owned = NEW_ARRAY(memory, bool, fn->roots.count);
    for (uint32_t root = 0; root < fn->roots.count; root++)
        owned[root] = is_owned(&o, (int32_t)root);

    /* Many adds to one f16 would stall, so they are left for codegen_stage_sums(). */
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_ACCUMULATE && ir_is_half(inst->type) && ir_is_in_loop(fn, inst))
            owned[inst->root] = false;
    }

    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if ((ir_combiner_of(inst->op) || inst->op == IR_ATOMIC_EXCHANGE) && owned[inst->root]) {
            ir_inst mapped = rewrite_operands(&r, v);
            r.map[v] = make_plain(r.to, &mapped);
        } else if (inst->flags & IR_PROVEN) {
            r.map[v] = r.map[inst->arg[0]];
        } else if (inst->flags & TABLE_FLAGS) {
            ir_inst mapped = rewrite_operands(&r, v);
            mapped.flags &= ~(uint32_t)TABLE_FLAGS;
            r.map[v] = ir_emit(r.to, mapped);
        } else {
            rewrite_copy(&r, v);
        }
    }
    return r.to;
}
