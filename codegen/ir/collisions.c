#include "codegen/ir/collisions.h"

#include <string.h>

#include "codegen/block/block.h"

enum {
    ALL_AXES = (1 << AJ_MAX_DIMS) - 1,
    ROOT_BITS = 64,
    DEEPEST_SUM = 6
};

/* What a value tells of the thread that has it. Each byte is a set of axes. */
typedef struct {
    uint64_t reads;   /* the written roots that it was computed from, modulo ROOT_BITS */
    uint8_t whole;    /* arithmetic that is taken to give each index a value of its own */
    uint8_t unknown;  /* it went through a table or a choice */
    uint8_t coarse;   /* a quotient of the index, which neighbours share */
    uint8_t fine;     /* a remainder, which returns */
    uint8_t pins[2];  /* of a bool that is false, and that is true: only one index is left */
    uint8_t equated;  /* one equation has several of them, as in i == j, and so may pin none */
    bool is_fleeting; /* it comes from an atomic or from native code */
} telling;

typedef enum {
    OF_LAUNCH,
    OF_ALIASES, /* any root may be a written one */
    OF_LANES
} scope;

typedef struct ir_collisions {
    const ir_func *fn;
    scope scope;
    unsigned axes; /* those that the kernel asks for */
    telling *of;
} analysis;

static unsigned varying(telling t)
{
    return t.whole | t.unknown | t.coarse | t.fine;
}

static unsigned surely_apart(telling t)
{
    return t.whole | (t.coarse & t.fine);
}

static bool are_several(unsigned axes)
{
    return (axes & (axes - 1)) != 0;
}

static telling either(telling a, telling b)
{
    return (telling){.reads = a.reads | b.reads,
                     .whole = a.whole | b.whole,
                     .unknown = a.unknown | b.unknown,
                     .coarse = a.coarse | b.coarse,
                     .fine = a.fine | b.fine,
                     .equated = a.equated | b.equated,
                     .is_fleeting = a.is_fleeting || b.is_fleeting};
}

static telling blurred(telling t)
{
    t.unknown |= surely_apart(t);
    t.whole = 0;
    t.coarse &= (uint8_t)~t.unknown;
    t.fine &= (uint8_t)~t.unknown;
    return t;
}

static telling without_trips(telling t)
{
    t.whole &= ALL_AXES;
    t.unknown &= ALL_AXES;
    t.coarse &= ALL_AXES;
    t.fine &= ALL_AXES;
    return t;
}

static telling coarsened(telling t)
{
    return (telling){
        .reads = t.reads, .coarse = varying(t), .equated = t.equated, .is_fleeting = t.is_fleeting};
}

/* The axes that a bool pins if it has that value, and came from one of two others. */
static uint8_t pins_of_choice(telling condition, telling yes, telling no, bool value)
{
    return (condition.pins[true] | yes.pins[value]) & (condition.pins[false] | no.pins[value]);
}

static void find_pins(const analysis *a, const ir_inst *inst, uint8_t pins[2])
{
    telling x = a->of[inst->arg[0]];
    telling y = a->of[inst->arg[1]];
    bool of_integers = ir_is_integer(ir_type_of(a->fn, inst->arg[0]));
    switch (inst->op) {
    case IR_CONSTANT:
        pins[!inst->bits] = ALL_AXES;
        break;
    case IR_EQ:
    case IR_NE:
        pins[inst->op == IR_EQ] = of_integers ? x.whole | y.whole : 0;
        break;
    case IR_NOT:
        pins[false] = x.pins[true];
        pins[true] = x.pins[false];
        break;
    case IR_AND:
    case IR_OR: {
        bool both = inst->op == IR_AND;
        pins[both] = x.pins[both] | y.pins[both];
        pins[!both] = x.pins[!both] & y.pins[!both];
        break;
    }
    case IR_PHI:
        for (int value = 0; value < 2; value++)
            pins[value] = pins_of_choice(a->of[inst->link], x, y, value);
        break;
    default:
        break;
    }
}

static bool is_below(const ir_func *fn, ir_value v, uint32_t bound)
{
    return ir_is_constant(fn, v) && ir_at(fn, v)->bits < bound;
}

/* What the terms of a sum tell, but for the products. */
static telling of_plain_terms(const analysis *a, ir_value v, int depth)
{
    const ir_inst *inst = ir_at(a->fn, v);
    if (!v || inst->op == IR_MUL || inst->op == IR_SHL || depth == DEEPEST_SUM)
        return (telling){0};
    if (inst->op != IR_ADD && inst->op != IR_SUB && inst->op != IR_CAST)
        return a->of[v];
    return either(of_plain_terms(a, inst->arg[0], depth + 1),
                  of_plain_terms(a, inst->arg[1], depth + 1));
}

/* `i + shift[i]` may be another thread's too, whereas `i * n + count` is taken to stay in its row.
 */
static telling of_sum(const analysis *a, const ir_inst *sum, telling t)
{
    if (ir_is_integer(sum->type) && t.whole & t.unknown) {
        telling terms =
            either(of_plain_terms(a, sum->arg[0], 0), of_plain_terms(a, sum->arg[1], 0));
        t.whole &= (uint8_t) ~(terms.whole & terms.unknown);
    }
    return t;
}

static telling telling_of(const analysis *a, const ir_inst *inst)
{
    const ir_block *block = &a->fn->block;
    telling t = {0};
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        t = either(t, a->of[inst->arg[i]]);
    if (ir_is_atomic(inst->op) || inst->op == IR_NATIVE)
        return (telling){.whole = ALL_AXES, .is_fleeting = true};

    switch (inst->op) {
    case IR_TID:
        if (a->scope == OF_LANES && !block->flat_rank)
            return (telling){.whole = inst->bits == block->lane_axis};
        return (telling){.whole = (uint8_t)(1U << inst->bits)};
    case IR_LANE:
        return (telling){.whole = (uint8_t)a->axes};
    case IR_UNIFORM:
        return (telling){0};
    case IR_IF:
        return a->of[inst->arg[0]];
    case IR_LOOP:
        return (telling){.reads = t.reads,
                         .whole = inst->bits == IR_PARALLEL ? IR_TRIP_AXIS : 0,
                         .is_fleeting = t.is_fleeting};
    case IR_INDEX:
        return a->of[inst->arg[0]];
    case IR_LOAD:
        if (a->scope == OF_ALIASES || ir_shared_usage(a->fn, inst->root) & IR_WRITES)
            t.reads |= UINT64_C(1) << inst->root % ROOT_BITS;
        return blurred(t);
    case IR_PHI:
        return blurred(either(t, a->of[inst->link]));
    case IR_RESULT: {
        const ir_inst *loop = ir_at(a->fn, inst->link);
        return blurred(either(t, either(a->of[loop->arg[0]], a->of[loop->link])));
    }
    case IR_SELECT:
    case IR_MIN:
    case IR_MAX:
    case IR_ABS:
        return blurred(t);
    case IR_LOCAL_LOAD:
        /* A tile holds what all trips stored, so only the index tells which trip this is. */
        if (ir_at(a->fn, inst->arg[0])->flags & IR_TILE_CELLS) {
            telling cells = a->scope == OF_LANES ? (telling){0} : a->of[inst->arg[0]];
            t = either(without_trips(cells), a->of[inst->arg[1]]);
        }
        return blurred(t);
    case IR_EQ:
    case IR_NE:
        t.equated |= are_several(t.whole) ? t.whole : 0;
        return coarsened(t);
    case IR_ADD:
    case IR_SUB:
        return of_sum(a, inst, t);
    case IR_MUL:
        return varying(a->of[inst->arg[0]]) && varying(a->of[inst->arg[1]]) ? blurred(t) : t;
    case IR_AND:
    case IR_OR:
        return inst->type == IR_BOOL ? coarsened(t) : blurred(t);
    case IR_CAST:
        if (ir_is_integer(inst->type) && ir_is_float(ir_type_of(a->fn, inst->arg[0])))
            return blurred(t);
        return inst->type == IR_BOOL ? coarsened(t) : t;
    case IR_DIV:
    case IR_SHR:
        return ir_is_integer(inst->type) ? coarsened(t) : t;
    case IR_REM:
        if (a->scope == OF_LANES && !is_below(a->fn, inst->arg[1], block->threads))
            return t; /* it need not return within a block */
        return (telling){.reads = t.reads, .fine = varying(t), .is_fleeting = t.is_fleeting};
    default:
        return inst->type == IR_BOOL ? coarsened(t) : t;
    }
}

static analysis analyse(arena *memory, const ir_func *fn, scope within)
{
    uint32_t last_axis = within == OF_LANES && !fn->block.flat_rank ? 0 : ir_last_axis(fn);
    analysis a = {fn, within, (2U << last_axis) - 1, NEW_ARRAY(memory, telling, fn->insts.count)};
    for (bool changed = true; changed;) {
        changed = false;
        for (ir_value v = 1; v < fn->insts.count; v++) {
            const ir_inst *inst = ir_at(fn, v);
            ir_value target = ir_writes_local(inst->op) ? inst->arg[0] : v;
            telling t = either(a.of[target], telling_of(&a, inst));
            if (inst->op == IR_IF)
                memcpy(t.pins, a.of[inst->arg[0]].pins, sizeof t.pins);
            else if (inst->type == IR_BOOL)
                find_pins(&a, inst, t.pins);
            changed |= memcmp(&t, &a.of[target], sizeof t) != 0;
            a.of[target] = t;
        }
    }
    return a;
}

/* All the conditions around an instruction. `pins[true]` has what they pin between them. */
static telling control_of(const analysis *a, const ir_inst *inst)
{
    telling control = {0};
    unsigned pinned = 0;
    for (ir_value region = inst->region; region; region = ir_at(a->fn, region)->region) {
        ir_value opener = ir_opener(a->fn, region);
        const ir_inst *head = ir_at(a->fn, opener);
        pinned |= head->op == IR_RULE ? ALL_AXES : a->of[opener].pins[opener == region];
        control = either(control, a->of[opener]);
        if (head->op == IR_LOOP)
            control = either(control, a->of[head->link]);
    }
    control.pins[true] = (uint8_t)pinned;
    return control;
}

/* The axes along which an instruction runs at once. */
static unsigned axes_around(const analysis *a, const ir_inst *inst)
{
    return a->axes | (block_loop_around(a->fn, inst->region) ? IR_TRIP_AXIS : 0);
}

bool ir_orders_itself(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        ir_op op = ir_at(fn, v)->op;
        if (op == IR_ATOMIC_CAS || op == IR_ATOMIC_EXCHANGE || op == IR_NATIVE)
            return true;
    }
    return false;
}

const ir_collisions *ir_analyse_collisions(arena *memory, const ir_func *fn)
{
    analysis a = analyse(memory, fn, OF_ALIASES);
    return arena_copy(memory, &a, 1, sizeof a);
}

const ir_collisions *ir_analyse_lanes(arena *memory, const ir_func *fn)
{
    analysis a = analyse(memory, fn, OF_LANES);
    return arena_copy(memory, &a, 1, sizeof a);
}

unsigned ir_varying_axes(const ir_collisions *a, ir_value v)
{
    return varying(a->of[v]);
}

unsigned ir_shared_axes(const ir_collisions *a, ir_value store)
{
    const ir_inst *inst = ir_at(a->fn, store);
    telling cell = a->of[inst->arg[inst->op == IR_LOCAL_STORE]];
    return axes_around(a, inst) &
           ~(surely_apart(cell) | cell.unknown | control_of(a, inst).pins[true]);
}

unsigned ir_axes_that_differ(const ir_collisions *a, ir_value value, ir_value index)
{
    telling t = a->of[value];
    return surely_apart(t) | t.unknown | (varying(t) & ~varying(a->of[index]));
}

unsigned ir_axes_of_update(const ir_collisions *a, ir_value store, int32_t read_root)
{
    telling value = a->of[ir_at(a->fn, store)->arg[1]];
    bool updates = value.reads >> read_root % ROOT_BITS & 1;
    return ir_shared_axes(a, store) & (updates ? ~0U : varying(value));
}

unsigned ir_racing_axes(arena *memory, const ir_func *fn)
{
    if (ir_orders_itself(fn))
        return 0;
    analysis a = analyse(memory, fn, OF_LAUNCH);
    bool *is_read = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_LOAD)
            is_read[ir_at(fn, v)->arg[0]] = true;
    }

    unsigned racing = 0;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *store = ir_at(fn, v);
        if (store->op == IR_STORE && is_read[store->arg[0]])
            racing |= ir_axes_of_update(&a, v, store->root);
    }
    return racing & a.axes;
}

static const bool *find_contested(arena *memory, const analysis *a, bool repeatable)
{
    const ir_func *fn = a->fn;
    uint32_t count = fn->roots.count;
    bool *contested = NEW_ARRAY(memory, bool, count);
    bool *excluded = NEW_ARRAY(memory, bool, count);
    const ir_inst **first = NEW_ARRAY(memory, const ir_inst *, count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *store = ir_at(fn, v);
        if (store->op != IR_STORE)
            continue;
        telling cell = a->of[store->arg[0]];
        telling value = a->of[store->arg[1]];
        telling control = control_of(a, store);
        unsigned axes = axes_around(a, store);
        unsigned shared = axes & ~(surely_apart(cell) | control.pins[true]);
        first[store->root] = first[store->root] ? first[store->root] : store;
        bool has_rival = first[store->root]->region != store->region;
        contested[store->root] |= shared & (has_rival ? axes : varying(value));

        telling all = either(control, either(cell, value));
        excluded[store->root] |= repeatable && (all.reads || all.is_fleeting);
    }
    for (uint32_t root = 0; root < count; root++) {
        const ir_root *info = &fn->roots.items[root];
        contested[root] |= info->facts.stores_meet;
        contested[root] &= !excluded[root] && info->role == IR_ROOT_ARGUMENT &&
                           ir_shared_usage(fn, (int32_t)root) == IR_STORES;
    }
    return contested;
}

const bool *ir_contested_roots(arena *memory, const ir_func *fn, bool repeatable)
{
    analysis a = analyse(memory, fn, OF_LAUNCH);
    return find_contested(memory, &a, repeatable);
}

/* The axes of the launch that two stores both have as an index, in the same place. */
static unsigned common_thread_indices(const ir_func *fn, const ir_inst *a, const ir_inst *b)
{
    unsigned axes = 0;
    for (int place = 0; place < AJ_MAX_DIMS; place++) {
        const ir_inst *in_a = ir_at(fn, ir_index_as_written(fn, ir_at(fn, a->arg[0])->arg[place]));
        const ir_inst *in_b = ir_at(fn, ir_index_as_written(fn, ir_at(fn, b->arg[0])->arg[place]));
        if (in_a->op == IR_TID && in_b->op == IR_TID && in_a->bits == in_b->bits)
            axes |= 1U << in_a->bits;
    }
    return axes;
}

/* Adds the axes that the conditions around a store pin. An equation pins only its last open one. */
static unsigned with_pinned_axes(const analysis *a, const ir_inst *store, unsigned apart)
{
    telling control = control_of(a, store);
    unsigned open = control.equated & ~apart;
    return apart | (control.pins[true] & ~(are_several(open) ? open : 0));
}

bool *ir_doubtful_roots(arena *memory, const ir_func *fn)
{
    bool *doubtful = NEW_ARRAY(memory, bool, fn->roots.count);
    if (!fn->rank && fn->block.form == IR_ONE_THREAD)
        return doubtful;
    analysis a = analyse(memory, fn, OF_LAUNCH);
    const ir_inst **first = NEW_ARRAY(memory, const ir_inst *, fn->roots.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *store = ir_at(fn, v);
        if (store->op != IR_STORE || !ir_is_float(store->type) || a.of[store->arg[0]].is_fleeting ||
            fn->roots.items[store->root].usage != IR_STORES)
            continue;
        first[store->root] = first[store->root] ? first[store->root] : store;
        unsigned apart = common_thread_indices(fn, first[store->root], store);
        if (first[store->root]->region == store->region)
            apart = with_pinned_axes(&a, store, apart);
        bool has_rival = first[store->root]->region != store->region ||
                         first[store->root]->arg[0] != store->arg[0];
        unsigned differing =
            axes_around(&a, store) & (has_rival ? ~0U : varying(a.of[store->arg[1]]));
        doubtful[store->root] |= (differing & ~apart) != 0;
    }
    const bool *contested =
        memchr(doubtful, true, fn->roots.count) ? find_contested(memory, &a, false) : NULL;
    for (uint32_t root = 0; contested && root < fn->roots.count; root++)
        doubtful[root] &= !contested[root];
    return doubtful;
}

/* The earliest position that can follow `v` in a thread. */
static ir_value earliest_after(const ir_func *fn, ir_value v)
{
    for (ir_value region = ir_at(fn, v)->region; region; region = ir_at(fn, region)->region)
        v = ir_at(fn, region)->op == IR_LOOP ? region : v;
    return v;
}

const bool *ir_find_late_sums(arena *memory, const ir_func *fn, uint32_t other_flags)
{
    bool *can_wait = NEW_ARRAY(memory, bool, fn->roots.count);
    ir_value *last_other = NEW_ARRAY(memory, ir_value, fn->roots.count);
    memset(can_wait, true, fn->roots.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool is_sum = inst->op == IR_ACCUMULATE && !(inst->flags & other_flags);
        if ((ir_is_access(inst->op) || inst->op == IR_POINTER) && !is_sum)
            last_other[fn->roots.items[inst->root].facts.alias] = v;
    }
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op != IR_ACCUMULATE && inst->op != IR_ATOMIC_ADD)
            continue;
        uint32_t alias = fn->roots.items[inst->root].facts.alias;
        if (!(inst->flags & other_flags))
            can_wait[alias] &= last_other[alias] < earliest_after(fn, v);
    }
    return can_wait;
}

bool ir_gives_turn(const ir_func *fn, ir_value v, const uint32_t *uses)
{
    const ir_inst *inst = ir_at(fn, v);
    if (!ir_is_atomic(inst->op) || !uses[v])
        return false;
    /* Which thread takes a gradient or a piece of the log pool changes no result. */
    return fn->roots.items[inst->root].role == IR_ROOT_ARGUMENT;
}
