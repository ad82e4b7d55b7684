#include "codegen/emit/cuda_plan.h"

#include <string.h>

#include "codegen/emit/cuda_batches.h"
#include "codegen/emit/cuda_edges.h"
#include "codegen/emit/cuda_rows.h"
#include "codegen/ir/calls.h"

enum {
    DEFAULT_BLOCK = 256,
    VECTOR_BYTES = 16,
    MAX_SUM_BYTES = 256,          /* of registers, in each thread */
    MAX_STAGING_BYTES = 20 << 10, /* of shared memory, in each block */

    /* A thread runs several logical ones until it has about this much work and these loads. */
    WIDE_WORK = 400,
    WIDE_LOAD_BYTES = 128,
    LIBRARY_CALL_WORK = 12,

    MOST_OFFERS = 4, /* that a thread makes at once */

    LEAST_TILE_SUMS = 16,
    MOST_TILE_SUMS = 64,
    MOST_WORK_PER_SUM = 3
};

typedef struct {
    arena *memory;
    const ir_func *fn;
    cuda_variant variant;
    cuda_plan plan;
    const uint32_t *uses;
    unsigned *shared_usage; /* per root */
    unsigned *other_usage;  /* per alias: by what is not a sum */
    uint32_t sum_bytes;

    /* Native code may use blocks and barriers itself, and touches memory unseen. So each thread
     * then runs one logical thread, and writes where the source does. */
    bool has_native;
} planner;

sum_type sum_type_of(const ir_inst *write)
{
    if (write->op == IR_ATOMIC_MAX_BYTES)
        return SUM_GREATEST_BYTES;
    if (write->op == IR_ATOMIC_MAX)
        return write->type == IR_U32 ? SUM_GREATEST : SUM_NONE;
    if (write->type == IR_F32 || write->type == IR_F64)
        return write->type == IR_F32 ? SUM_F32 : SUM_F64;
    if (!ir_is_integer(write->type) || ir_type_size(write->type) < sizeof(uint32_t))
        return SUM_NONE;
    return ir_type_size(write->type) == sizeof(uint32_t) ? SUM_U32 : SUM_U64;
}

const char *sum_type_name(sum_type type)
{
    static const char *const names[SUM_TYPE_COUNT] = {
        NULL, "f32", "f64", "u32", "u64", "aj_greatest", "aj_greatest_bytes"};
    return names[type];
}

/* ----------------------------------------------------------------------------------- values */

uint32_t cuda_work_of(const ir_inst *inst)
{
    bool is_call = ir_is_arithmetic(inst->op) && !(ir_ops[inst->op].traits & IR_OP_EXACT);
    return is_call ? LIBRARY_CALL_WORK : 1;
}

/* Unlike the variance's, these include checks: the exit uses an address only after a thread has
 * passed them. */
static void find_invariants(planner *p)
{
    bool *invariant = p->plan.invariant;
    invariant[0] = true;
    for (ir_value v = 1; v < p->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        invariant[v] = (ir_ops[inst->op].traits & IR_OP_PURE) && inst->op != IR_TID;
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            invariant[v] = invariant[v] && invariant[inst->arg[i]];
    }
}

static bool is_in_conditional_loop(const ir_func *fn, const ir_inst *inst)
{
    for (ir_value region = inst->region; region; region = ir_at(fn, region)->region) {
        const ir_inst *opener = ir_at(fn, region);
        if (opener->op == IR_LOOP && ir_at(fn, opener->link)->arg[0])
            return true;
    }
    return false;
}

static bool sees_other_threads(const ir_func *fn, const bool *sees, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    bool reads_written = inst->op == IR_LOAD && !fn->roots.items[inst->root].constant;
    bool may_read = reads_written || ir_is_atomic(inst->op) || inst->op == IR_NATIVE;
    if (may_read && is_in_conditional_loop(fn, inst))
        return true;
    if (inst->op == IR_PHI && sees[inst->link])
        return true;
    if (inst->op == IR_RESULT && sees[ir_at(fn, inst->link)->link])
        return true;
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        if (sees[inst->arg[i]])
            return true;
    return false;
}

/* Whether a loop's exit depends on memory that other threads may write meanwhile. */
static bool may_wait(const planner *p)
{
    const ir_func *fn = p->fn;
    bool *sees = NEW_ARRAY(p->memory, bool, fn->insts.count);
    for (bool changed = true; changed;) {
        changed = false;
        for (ir_value v = 1; v < fn->insts.count; v++) {
            if (sees[v] || !sees_other_threads(fn, sees, v))
                continue;
            const ir_inst *inst = ir_at(fn, v);
            if (inst->op == IR_END)
                return true;
            if (inst->op == IR_LOCAL_STORE)
                sees[inst->arg[0]] = true;
            sees[v] = true;
            changed = true;
        }
    }
    return false;
}

/* ------------------------------------------------------------------------------------ roots */

/* Scalars are aligned, so strides are multiples of the largest. */
static void find_units(planner *p)
{
    memset(p->plan.units, 1, p->fn->roots.count);
    for (ir_value v = 1; v < p->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        if (!ir_is_access(inst->op) || p->fn->roots.items[inst->root].facts.wide)
            continue;
        if (ir_type_size(inst->type) > p->plan.units[inst->root])
            p->plan.units[inst->root] = (uint8_t)ir_type_size(inst->type);
    }
}

/* Alignment is assumed only where it lets scalars be loaded or stored together. */
static void find_alignment(planner *p)
{
    for (ir_value v = 1; v < p->fn->insts.count && !p->variant.misaligned; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        if (inst->op != IR_LOAD && inst->op != IR_STORE)
            continue;
        uint32_t size = p->fn->roots.items[inst->root].element_size;
        uint32_t alignment = size % VECTOR_BYTES ? size & -size : VECTOR_BYTES;
        if (alignment > ir_type_size(inst->type))
            p->plan.alignment[inst->root] = (uint8_t)alignment;
    }
}

static bool shares_writes(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count && fn->team; v++) {
        if (ir_at(fn, v)->op == IR_TEAM_SYNC)
            return true;
    }
    return false;
}

static void find_sharing(planner *p)
{
    uint32_t count = p->fn->roots.count;
    unsigned *class_usage = NEW_ARRAY(p->memory, unsigned, count);
    uint32_t *class_size = NEW_ARRAY(p->memory, uint32_t, count);
    for (uint32_t i = 0; i < count; i++) {
        const ir_root *root = &p->fn->roots.items[i];
        class_usage[root->facts.alias] |= root->usage;
        class_size[root->facts.alias] += root->usage != 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t alias = p->fn->roots.items[i].facts.alias;
        p->shared_usage[i] = class_usage[alias];
        p->plan.exclusive[i] =
            class_size[alias] == 1 && !p->plan.keeps_order && !shares_writes(p->fn);
    }
}

static bool is_sum(const planner *p, ir_value v)
{
    const ir_inst *inst = ir_at(p->fn, v);
    return inst->op == IR_ACCUMULATE || inst->op == IR_ATOMIC_MAX_BYTES ||
           (inst->op == IR_ATOMIC_MAX && sum_type_of(inst) && !p->uses[v] && !p->plan.waits);
}

static void find_sums(planner *p)
{
    for (ir_value v = 1; v < p->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        if (!ir_is_access(inst->op))
            continue;
        uint32_t alias = p->fn->roots.items[inst->root].facts.alias;
        p->other_usage[alias] |= is_sum(p, v) ? 0 : ir_usage_of(inst->op);
    }
}

/* Nothing else touches the array, so the write may happen later and in another thread. */
static bool is_movable_sum(const planner *p, const ir_inst *inst)
{
    if (inst->op != IR_ACCUMULATE && inst->op != IR_ATOMIC_MAX && inst->op != IR_ATOMIC_MAX_BYTES)
        return false;
    return p->shared_usage[inst->root] == ir_usage_of(inst->op) && sum_type_of(inst) &&
           !p->other_usage[p->fn->roots.items[inst->root].facts.alias] && !p->has_native;
}

static void find_tables(planner *p)
{
    uint64_t mixed = 0;
    for (ir_value v = 1; v < p->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        if (!is_sum(p, v) || inst->root >= CUDA_TABLE_ROOTS ||
            p->plan.writes[v].method == WRITE_BLOCK_SUM)
            continue;
        sum_type *type = &p->plan.table_types[inst->root];
        if (!is_movable_sum(p, inst) || (*type && *type != sum_type_of(inst)))
            mixed |= UINT64_C(1) << inst->root;
        *type = sum_type_of(inst);
        p->plan.possible_tables |= UINT64_C(1) << inst->root;
    }
    p->plan.possible_tables &= ~mixed;
}

/* ----------------------------------------------------------------------------------- writes */

static bool try_block_sum(planner *p, ir_value v)
{
    const ir_inst *inst = ir_at(p->fn, v);
    sum_type type = sum_type_of(inst);
    uint32_t sum = 0;
    for (; sum < p->plan.sums[type].count; sum++) {
        const ir_inst *other = ir_at(p->fn, p->plan.sums[type].items[sum]);
        if (other->arg[0] == inst->arg[0] && other->bits == inst->bits)
            break;
    }
    if (sum == p->plan.sums[type].count) {
        if (p->sum_bytes + ir_type_size(inst->type) > MAX_SUM_BYTES)
            return false;
        p->sum_bytes += (uint32_t)ir_type_size(inst->type);
        PUSH(p->memory, &p->plan.sums[type], v);
    }
    p->plan.writes[v] = (write_plan){.method = WRITE_BLOCK_SUM, .place = sum};
    return true;
}

static void choose_reductions(planner *p)
{
    unsigned last_axis = 1U << ir_last_axis(p->fn);
    for (ir_value v = 1; v < p->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        if (!is_movable_sum(p, inst) ||
            (p->plan.invariant[inst->arg[0]] && !ir_is_in_call(p->fn, v) && try_block_sum(p, v)))
            continue;
        if (!(p->plan.variance[inst->arg[0]].axes & last_axis))
            p->plan.writes[v].method = WRITE_WARP_SUM;
    }
}

/* A thread that uses the result may be reading what it knows other threads to have written. */
static void allow_stale_looks(planner *p)
{
    for (ir_value v = 1; v < p->fn->insts.count && !p->plan.keeps_order; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        bool is_extremum = inst->op == IR_ATOMIC_MIN || inst->op == IR_ATOMIC_MAX;
        if (is_extremum && (inst->type == IR_F32 || inst->type == IR_F64) && !p->uses[v])
            p->plan.writes[v].may_be_stale = true;
    }
}

static void try_join(planner *p, ir_value v, ir_value previous)
{
    const ir_inst *inst = ir_at(p->fn, v);
    const ir_inst *other = ir_at(p->fn, previous);
    size_t window = CUDA_MAX_GROUP * ir_type_size(inst->type);
    if (other->arg[0] != inst->arg[0] || other->type != inst->type ||
        other->region != inst->region || other->bits / window != inst->bits / window ||
        p->plan.writes[previous].method != p->plan.writes[v].method)
        return;
    p->plan.writes[v].previous = previous;
    p->plan.writes[previous].deferred = true;
}

static void group_accumulations(planner *p)
{
    ir_value *latest = NEW_ARRAY(p->memory, ir_value, p->fn->insts.count); /* by address */
    for (ir_value v = 1; v < p->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        if (!is_movable_sum(p, inst) || p->plan.writes[v].method == WRITE_BLOCK_SUM)
            continue;
        try_join(p, v, latest[inst->arg[0]]);
        latest[inst->arg[0]] = v;
    }
}

bool misses_group(const ir_func *fn, const cuda_plan *plan, const ir_inst *access, ir_value last)
{
    for (ir_value member = last; member; member = plan->writes[member].previous) {
        const ir_inst *write = ir_at(fn, member);
        if (write->arg[0] != access->arg[0] || write->type != access->type ||
            write->bits == access->bits)
            return false;
    }
    return true;
}

static void group_stores(planner *p)
{
    ir_value *open = NEW_ARRAY(p->memory, ir_value, p->fn->roots.count); /* by alias */
    for (ir_value v = 1; v < p->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        if (!ir_is_access(inst->op) || p->has_native)
            continue;
        ir_value *last = &open[p->fn->roots.items[inst->root].facts.alias];
        if (!misses_group(p->fn, &p->plan, inst, *last))
            *last = 0;
        if (inst->op == IR_STORE) {
            try_join(p, v, *last);
            *last = v;
        }
    }
}

group_extent group_extent_of(const ir_func *fn, const cuda_plan *plan, ir_value last)
{
    ir_bits lowest = ir_at(fn, last)->bits;
    ir_bits highest = lowest;
    uint32_t members = 0;
    for (ir_value member = last; member; member = plan->writes[member].previous) {
        ir_bits offset = ir_at(fn, member)->bits;
        lowest = offset < lowest ? offset : lowest;
        highest = offset > highest ? offset : highest;
        members++;
    }
    size_t span = (highest - lowest) / ir_type_size(ir_type_of(fn, last)) + 1;
    return (group_extent){(uint32_t)lowest, (uint32_t)span, members};
}

/* The bytes that each thread would stage to spread a group; 0 if that gains nothing. */
static uint32_t spread_bytes(const planner *p, ir_value last)
{
    const ir_inst *inst = ir_at(p->fn, last);
    group_extent extent = group_extent_of(p->fn, &p->plan, last);
    uint32_t bytes = extent.span * (uint32_t)ir_type_size(inst->type);
    if (p->plan.waits || extent.span < 2 || !sum_type_of(inst) ||
        bytes * p->plan.block > MAX_STAGING_BYTES)
        return 0;
    if (inst->op != IR_STORE)
        return is_table(p->variant, inst->root) || 2 * extent.members <= extent.span ? 0 : bytes;
    bool one_vector = bytes <= p->plan.alignment[inst->root];
    return extent.members == extent.span && !one_vector ? bytes : 0;
}

/* Spreads the groups that gain from it, and dissolves the others. */
static void choose_spreads(planner *p)
{
    write_plan *writes = p->plan.writes;
    for (ir_value v = 1; v < p->fn->insts.count; v++) {
        if (writes[v].method != WRITE_DIRECT || !writes[v].previous || writes[v].deferred)
            continue;
        uint32_t bytes = spread_bytes(p, v);
        p->plan.gains_if_large |= bytes != 0;
        bool spread = bytes && p->variant.large;
        if (spread && bytes > p->plan.staging_bytes)
            p->plan.staging_bytes = bytes;
        if (spread && ir_at(p->fn, v)->op == IR_STORE)
            p->plan.exclusive[ir_at(p->fn, v)->root] = false;

        for (ir_value member = v, previous = 0; member; member = previous) {
            previous = writes[member].previous;
            if (spread)
                writes[member].method = WRITE_SPREAD;
            else
                writes[member] = (write_plan){.method = WRITE_DIRECT};
        }
    }
}

/* Gives the size of the largest group. */
static uint32_t group_offers(planner *p)
{
    write_plan *writes = p->plan.writes;
    ir_value last = 0;
    uint32_t members = 0;
    uint32_t most = 0;
    for (ir_value v = 1; v < p->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        if (inst->op != IR_ATOMIC_MAX_BYTES || writes[v].method != WRITE_DIRECT ||
            is_table(p->variant, inst->root))
            continue;
        bool joins = last && ir_at(p->fn, last)->region == inst->region && members < MOST_OFFERS;
        writes[v] = (write_plan){.method = WRITE_OFFER, .previous = joins ? last : 0};
        writes[last].deferred = joins;
        members = joins ? members + 1 : 1;
        most = members > most ? members : most;
        last = v;
    }
    return most;
}

/* An atomic that misses the cache holds up those behind it. So where a thread gathers through a
 * table and then scatters through it, the first gather also prefetches the scatter's cells. */
static void choose_prefetches(planner *p)
{
    const ir_func *fn = p->fn;
    write_plan *writes = p->plan.writes;
    bool *is_loaded = NEW_ARRAY(p->memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        is_loaded[v] = inst->op == IR_LOAD;
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            is_loaded[v] |= is_loaded[inst->arg[i]];
        if (writes[v].method != WRITE_SPREAD || writes[v].deferred || inst->op == IR_STORE ||
            !is_loaded[inst->arg[0]])
            continue;

        ir_value known = inst->region;
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            ir_value index = ir_unchecked(fn, ir_at(fn, inst->arg[0])->arg[i]);
            known = index > known ? index : known;
        }
        for (ir_value at = known + 1; at < v; at++) {
            const ir_inst *load = ir_at(fn, at);
            if (load->op == IR_LOAD && load->region == inst->region && is_loaded[load->arg[0]]) {
                writes[v].prefetched = writes[at].prefetched;
                writes[at].prefetched = v;
                break;
            }
        }
    }
}

static bool choose_rows(planner *p)
{
    bool *candidates = NEW_ARRAY(p->memory, bool, p->fn->insts.count);
    for (ir_value v = 1; v < p->fn->insts.count; v++) {
        const ir_inst *inst = ir_at(p->fn, v);
        candidates[v] = inst->op == IR_ACCUMULATE && is_movable_sum(p, inst) &&
                        p->plan.writes[v].method == WRITE_DIRECT &&
                        !is_table(p->variant, inst->root);
    }
    return plan_rows(p->memory, p->fn, &p->plan, candidates, !p->variant.large);
}

/* ------------------------------------------------------------------------------------ width */

static bool can_run_side_by_side(const planner *p, ir_value v)
{
    ir_op op = ir_at(p->fn, v)->op;
    return !ir_is_call(ir_at(p->fn, v)) && op != IR_LOOP && op != IR_LOCAL && op != IR_PRINT &&
           op != IR_NATIVE && !(ir_is_atomic(op) && p->uses[v]) &&
           p->plan.writes[v].method != WRITE_WARP_SUM;
}

/* One short thread has too few loads in flight to keep the memory busy. */
static uint32_t best_width(const planner *p)
{
    size_t work = 0;
    size_t load_bytes = 0;
    for (ir_value v = 1; v < p->fn->insts.count; v++) {
        if (!can_run_side_by_side(p, v))
            return 1;
        const ir_inst *inst = ir_at(p->fn, v);
        if (!p->plan.variance[v].axes)
            continue;
        work += cuda_work_of(inst);
        load_bytes += inst->op == IR_LOAD ? ir_type_size(inst->type) : 0;
    }
    uint32_t width = CUDA_MAX_WIDTH;
    while (width > 1 && (width * work > WIDE_WORK || width * load_bytes > WIDE_LOAD_BYTES))
        width /= 2;
    return width;
}

bool cuda_is_register_tile(const ir_func *fn, ir_value loop)
{
    const ir_inst *opener = ir_at(fn, loop);
    if (opener->op != IR_LOOP || !opener->arg[0] || ir_at(fn, opener->link)->arg[0])
        return false;
    ir_value body = ir_loop_body(fn, loop);
    uint32_t carries = body - loop - 1;
    uint32_t work = 0;
    bool loads = false;
    for (ir_value v = body; v < opener->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (ir_opens_region(inst->op) || ir_ops[inst->op].traits & IR_OP_EFFECT)
            return false;
        work += cuda_work_of(inst);
        loads |= inst->op == IR_LOAD;
    }
    return loads && carries >= LEAST_TILE_SUMS && carries <= MOST_TILE_SUMS &&
           work <= MOST_WORK_PER_SUM * carries;
}

static uint32_t whole_warps(uint32_t block_dim)
{
    if (block_dim >= CUDA_MAX_BLOCK)
        return CUDA_MAX_BLOCK;
    return block_dim ? (block_dim + CUDA_WARP - 1) / CUDA_WARP * CUDA_WARP : DEFAULT_BLOCK;
}

cuda_plan plan_cuda(arena *memory, const ir_func *fn, uint32_t block_dim, cuda_variant variant)
{
    planner p = {.memory = memory, .fn = fn, .variant = variant};
    p.uses = ir_count_uses(memory, fn);
    p.shared_usage = NEW_ARRAY(memory, unsigned, fn->roots.count);
    p.other_usage = NEW_ARRAY(memory, unsigned, fn->roots.count);
    p.plan = (cuda_plan){
        .block = whole_warps(block_dim),
        .variance = ir_analyse_variance(memory, fn, false),
        .invariant = NEW_ARRAY(memory, bool, fn->insts.count),
        .writes = NEW_ARRAY(memory, write_plan, fn->insts.count),
        .batches = NEW_ARRAY(memory, batch_plan, fn->insts.count),
        .units = NEW_ARRAY(memory, uint8_t, fn->roots.count),
        .alignment = NEW_ARRAY(memory, uint8_t, fn->roots.count),
        .exclusive = NEW_ARRAY(memory, bool, fn->roots.count),
        .table_types = NEW_ARRAY(memory, sum_type, fn->roots.count),
        .waits = may_wait(&p),
    };
    for (ir_value v = 1; v < fn->insts.count; v++)
        p.has_native |= ir_at(fn, v)->op == IR_NATIVE;
    bool is_block = fn->block.form == IR_PARALLEL_BLOCK;
    p.plan.keeps_order = p.plan.waits || p.has_native || is_block;
    find_invariants(&p);
    find_units(&p);
    find_alignment(&p);
    find_sharing(&p);
    if (is_block) {
        p.plan.block = whole_warps(fn->block.threads);
        p.plan.width = 1;
        return p.plan;
    }
    find_sums(&p);
    choose_reductions(&p);
    allow_stale_looks(&p);
    find_tables(&p);
    group_accumulations(&p);
    group_stores(&p);
    choose_spreads(&p);
    uint32_t offers = group_offers(&p);
    plan_edges(fn, &p.plan);
    choose_prefetches(&p);
    plan_batches(fn, &p.plan);

    uint32_t width = p.plan.gains_if_large ? 1 : best_width(&p);
    while (width * offers > MOST_OFFERS)
        width /= 2;
    p.plan.gains_if_large |= choose_rows(&p) || width > 1;
    p.plan.width = variant.large ? width : 1;
    p.plan.needs_all_warps = offers && p.plan.width > 1;
    p.plan.reduces = p.sum_bytes || variant.tables;
    return p.plan;
}
