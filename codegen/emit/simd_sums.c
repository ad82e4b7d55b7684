/* Keeps atomics out of accumulations, so that they are quick and sums repeat. A cell whose address
 * is steady is summed in a register. The other adds are plain, and the launch keeps its workers
 * apart, or else they are deferred. */
#include "codegen/emit/simd_internal.h"
#include "codegen/ir/calls.h"
#include "codegen/ir/collisions.h"

enum {
    DEEPEST_SEED = 16,
    MAX_OFFSET = 1 << 20
};

/* The cells that threads add to, along one axis of an array, relative to one thread index. */
typedef struct {
    int64_t lowest;
    int64_t highest;
    bool may_wrap;
    bool irregular;
} stencil;

typedef struct {
    uint32_t adds; /* those that are not in registers */
    bool rounds;   /* some of those are of floats */
    bool mixed;    /* several types, or one that cannot be summed */
    bool shared;   /* several roots, or one that overlaps itself */
    ir_type type;
    stencil stencils[AJ_MAX_DIMS][AJ_MAX_DIMS]; /* by launch axis, then array axis */
} alias_class;

bool simd_find_offset(const ir_func *fn, ir_value v, uint32_t axis, int64_t *offset)
{
    for (*offset = 0;;) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_TID)
            return inst->bits == axis;
        bool shifts =
            (inst->op == IR_ADD || inst->op == IR_SUB) && ir_is_constant(fn, inst->arg[1]);
        if ((inst->type != IR_I32 && inst->type != IR_I64) || (!shifts && inst->op != IR_CAST))
            return false;
        int64_t shift = shifts ? (int64_t)ir_at(fn, inst->arg[1])->bits : 0;
        if (shift < -MAX_OFFSET || shift > MAX_OFFSET)
            return false;
        *offset += inst->op == IR_SUB ? -shift : shift;
        if (*offset < -MAX_OFFSET || *offset > MAX_OFFSET)
            return false;
        v = inst->arg[0];
    }
}

static void widen_stencil(const ir_func *fn, stencil *s, ir_value index, uint32_t axis, bool first)
{
    bool wraps = ir_at(fn, index)->op == IR_INDEX;
    int64_t offset = 0;
    if (!simd_find_offset(fn, wraps ? ir_at(fn, index)->arg[0] : index, axis, &offset))
        s->irregular = true;
    if (first || offset < s->lowest)
        s->lowest = offset;
    if (first || offset > s->highest)
        s->highest = offset;
    s->may_wrap |= wraps && offset < 0;
}

static void note_add(const simd_emitter *e, alias_class *class, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const ir_root *root = &e->fn->roots.items[inst->root];
    class->mixed |= ir_is_half(inst->type) || (class->type && class->type != inst->type);
    class->type = inst->type;
    class->shared |= root->facts.self_overlaps || root->facts.alias != (uint32_t)inst->root;
    if (e->values[v].in_register)
        return;
    class->rounds |= ir_is_float(inst->type);
    const ir_inst *element = ir_at(e->fn, inst->arg[0]);
    for (uint32_t axis = 0; axis <= e->last_axis; axis++) {
        for (uint32_t i = 0; i < AJ_MAX_DIMS; i++)
            widen_stencil(e->fn, &class->stencils[axis][i], i < root->ndim ? element->arg[i] : 0,
                          axis, class->adds == 0);
    }
    class->adds++;
}

/* Returns whether the axis has a reach. */
static bool find_reach(const alias_class *class, uint32_t axis, simd_sum *sum)
{
    for (uint32_t i = 0; i < AJ_MAX_DIMS && !class->shared; i++) {
        const stencil *s = &class->stencils[axis][i];
        if (s->irregular)
            continue;
        sum->reach[axis] = (int32_t)(s->highest - s->lowest);
        sum->wraps[axis] = s->may_wrap ? (int32_t)-s->lowest : 0;
        return true;
    }
    sum->reach[axis] = SIMD_NO_REACH;
    return false;
}

static simd_sum plan_sum(const simd_emitter *e, const alias_class *class, int32_t root)
{
    simd_sum sum = {0};
    if (!class->adds || e->options->defers_sums)
        return sum;
    unsigned usage = ir_shared_usage(e->fn, root);
    if (usage == IR_ACCUMULATES && !class->mixed && !e->options->no_copies)
        sum.copy_type = class->type;
    sum.exclusive = sum.copy_type != IR_VOID || class->rounds;
    for (uint32_t axis = 0; axis <= e->last_axis; axis++)
        sum.exclusive |= find_reach(class, axis, &sum) && !(usage & IR_ATOMICS);
    return sum;
}

/* If `v` is zero unless a vector is not, as an adjoint's term is with its seed: that test, if both
 * are in the region. Else 0. */
static ir_value seed_test(const simd_emitter *e, ir_value v, ir_value region)
{
    const ir_inst *select = ir_at(e->fn, v);
    if (select->op != IR_SELECT || select->region != region || !ir_equals(e->fn, select->arg[2], 0))
        return 0;
    const ir_inst *test = ir_at(e->fn, select->arg[0]);
    bool tests_seed =
        test->op == IR_NE && test->region == region && ir_equals(e->fn, test->arg[1], 0);
    return tests_seed && e->values[select->arg[0]].form == FORM_VECTOR ? select->arg[0] : 0;
}

/* A seed is mostly such a term itself, so one mask on the first test serves many sums. */
static void mask_at_seed(simd_emitter *e, ir_value sum)
{
    const ir_inst *inst = ir_at(e->fn, sum);
    ir_value test = seed_test(e, inst->arg[1], inst->region);
    if (!test || simd_is_avx512(e))
        return;
    for (int depth = 0; depth < DEEPEST_SEED; depth++) {
        ir_value earlier = seed_test(e, ir_at(e->fn, test)->arg[0], inst->region);
        if (!earlier)
            break;
        test = earlier;
    }
    e->values[test].takes_mask = true;
    e->values[sum].needs_no_mask = true;
}

void simd_plan_sums(simd_emitter *e)
{
    const ir_func *fn = e->fn;
    e->sums = NEW_ARRAY(e->memory, simd_sum, fn->roots.count);
    if (e->in_order)
        return;
    alias_class *classes = NEW_ARRAY(e->memory, alias_class, fn->roots.count);
    const bool *can_wait = ir_find_late_sums(e->memory, fn, SIMD_OWNED);
    e->can_defer = true;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool is_float_atomic = inst->op == IR_ATOMIC_ADD && ir_is_float(inst->type);
        e->counts |= ir_gives_turn(fn, v, e->uses);
        if ((inst->op != IR_ACCUMULATE && !is_float_atomic) || inst->flags & SIMD_OWNED)
            continue;
        uint32_t alias = fn->roots.items[inst->root].facts.alias;
        e->can_defer &= !ir_is_float(inst->type) || (can_wait[alias] && !ir_is_half(inst->type));
        e->values[v].in_register = !e->serial && !simd_runs_blocks(e) && !ir_is_in_call(fn, v) &&
                                   e->values[inst->arg[0]].steady != STEADY_NOT &&
                                   !ir_is_half(inst->type) &&
                                   ir_shared_usage(fn, inst->root) == IR_ACCUMULATES;
        if (e->values[v].in_register)
            mask_at_seed(e, v);
        note_add(e, &classes[alias], v);
    }
    for (uint32_t root = 0; root < fn->roots.count; root++)
        e->sums[root] = plan_sum(e, &classes[root], (int32_t)root);
}

bool simd_adds_plainly(const simd_emitter *e, const ir_inst *inst)
{
    if (inst->op != IR_ACCUMULATE || ir_is_half(inst->type))
        return false;
    if (e->in_order || inst->flags & SIMD_OWNED)
        return true;
    return e->sums[e->fn->roots.items[inst->root].facts.alias].exclusive &&
           !(ir_shared_usage(e->fn, inst->root) & IR_ATOMICS);
}

static bool is_summed_at(const simd_emitter *e, ir_value v, steadiness level)
{
    return e->values[v].in_register && e->values[ir_at(e->fn, v)->arg[0]].steady == level;
}

void simd_open_sums(simd_emitter *e, steadiness level)
{
    for (ir_value v = 1; v < e->fn->insts.count; v++) {
        if (!is_summed_at(e, v, level))
            continue;
        const ir_inst *inst = ir_at(e->fn, v);
        LINE(e, "v%s sum%u = 0;", ir_type_name(inst->type), v);
        if (!e->variance[inst->arg[0]].invariant)
            LINE(e, "char *cell%u = 0;", v);
    }
}

void simd_close_sums(simd_emitter *e, steadiness level)
{
    for (ir_value v = 1; v < e->fn->insts.count; v++) {
        if (!is_summed_at(e, v, level))
            continue;
        const ir_inst *inst = ir_at(e->fn, v);
        const char *address = e->variance[inst->arg[0]].invariant ? simd_name(e, inst->arg[0])
                                                                  : FORMAT(e, "cell%u", v);
        LINE(e, "aj_flush_%s(task, %s + %u, sum%u);", ir_type_name(inst->type), address,
             (unsigned)inst->bits, v);
    }
}
