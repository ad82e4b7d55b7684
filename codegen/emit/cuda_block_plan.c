/* Decides where a block's locals live on a GPU, and where its threads must wait for each other. */
#include <string.h>

#include "codegen/emit/cuda_block.h"
#include "codegen/ir/liveness.h"

enum {
    MOST_REGISTER_CELLS = 64, /* of one local, in each thread */
    SHARED_ALIGNMENT = 16,
    BANKS = 32,
    LEAST_PADDED_CELLS = 256
};

/* How some code touches a local or an array. An own access is to cells that only its thread's own
 * accesses reach. */
enum {
    READS_OWN = 1 << 0,
    WRITES_OWN = 1 << 1,
    READS = 1 << 2,
    WRITES = 1 << 3,
    ADDS = 1 << 4,
    OWN = READS_OWN | WRITES_OWN
};

typedef struct {
    arena *memory;
    const ir_func *fn;
    cuda_block_plan plan;

    /* The resources are the shared locals, the arrays, and what native code may keep. */
    LIST(ir_value) locals;
    uint32_t *resource_of;
    uint32_t resource_count;
    uint64_t *bytes;
} planner;

/* ------------------------------------------------------------------------------------- storage */

static bool is_own_access(const planner *p, const ir_inst *inst)
{
    if (!block_shares_local(p->fn, inst) || inst->bits)
        return false;
    ir_value loop = block_loop_around(p->fn, inst->region);
    return block_follows_counter(p->fn, loop, inst->arg[1], p->plan.threads);
}

static bool is_local_use(const ir_inst *inst)
{
    return inst->op == IR_LOCAL_LOAD || inst->op == IR_LOCAL_STORE || inst->op == IR_MATRIX;
}

/* The length of the rows of a matrix that stays within them, or 0. */
static int32_t pitch_of(const ir_func *fn, ir_value v)
{
    block_matrix matrix = block_matrix_of(fn, v);
    if (matrix.row_step == 1)
        matrix = block_transposed(matrix);
    if (!ir_is_constant(fn, matrix.offset) || matrix.column_step != 1 || matrix.row_step < 1)
        return 0;
    int64_t start = (int64_t)ir_at(fn, matrix.offset)->bits % matrix.row_step;
    return start + matrix.columns <= matrix.row_step ? matrix.row_step : 0;
}

/* A gap after each row puts a column's cells in different banks. A product's rows stay aligned. */
static void choose_padding(planner *p, ir_value local)
{
    const ir_func *fn = p->fn;
    const ir_inst *inst = ir_at(fn, local);
    uint32_t size = (uint32_t)ir_type_size(inst->type);
    cuda_local *placed = &p->plan.locals[local];
    int32_t pitch = -1;
    for (ir_value v = local + 1; v < fn->insts.count && pitch; v++) {
        if (ir_at(fn, v)->op == IR_MATRIX && ir_at(fn, v)->arg[0] == local)
            pitch = pitch < 0 || pitch == pitch_of(fn, v) ? pitch_of(fn, v) : 0;
    }
    if (pitch > 0 && (uint32_t)pitch * size % (2 * SHARED_ALIGNMENT) == 0)
        *placed = (cuda_local){HOME_SHARED, (uint32_t)pitch, SHARED_ALIGNMENT / size};
    else if (pitch < 0 && inst->bits >= LEAST_PADDED_CELLS && size >= sizeof(int32_t))
        *placed = (cuda_local){HOME_SHARED, BANKS, 1};
    p->bytes[local] = cuda_padded(*placed, (int64_t)inst->bits) * size;
}

static void place_locals(planner *p)
{
    const ir_func *fn = p->fn;
    const bool *is_shared = block_find_shared(p->memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (is_shared[v]) {
            bool fits = inst->bits <= (uint64_t)MOST_REGISTER_CELLS * p->plan.threads;
            p->plan.locals[v].home = fits ? HOME_REGISTERS : HOME_SHARED;
        } else if (is_local_use(inst) && is_shared[inst->arg[0]] && !is_own_access(p, inst)) {
            p->plan.locals[inst->arg[0]].home = HOME_SHARED;
        }
    }
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (p->plan.locals[v].home != HOME_SHARED)
            continue;
        choose_padding(p, v);
        p->resource_of[v] = p->locals.count;
        PUSH(p->memory, &p->locals, v);
    }
    p->plan.storage = block_place(p->memory, fn, p->bytes, SHARED_ALIGNMENT);
    p->resource_count = p->locals.count + fn->roots.count + 1;
}

/* ------------------------------------------------------------------------------------ barriers */

static uint32_t array_resource(const planner *p, int32_t root)
{
    return p->locals.count + p->fn->roots.items[root].facts.alias;
}

static void note_local(const planner *p, uint8_t *touches, ir_value local, unsigned how)
{
    if (p->plan.locals[local].home == HOME_SHARED)
        touches[p->resource_of[local]] |= (uint8_t)how;
}

static void note_touches(const planner *p, uint8_t *touches, ir_value v)
{
    const ir_func *fn = p->fn;
    const ir_inst *inst = ir_at(fn, v);
    if (inst->op == IR_LOCAL_LOAD) {
        note_local(p, touches, inst->arg[0], is_own_access(p, inst) ? READS_OWN : READS);
    } else if (inst->op == IR_LOCAL_STORE) {
        note_local(p, touches, inst->arg[0], is_own_access(p, inst) ? WRITES_OWN : WRITES);
    } else if (inst->op == IR_PRODUCT) {
        for (int i = IR_PRODUCT_LEFT; i <= IR_PRODUCT_RIGHT; i++)
            note_local(p, touches, ir_at(fn, inst->arg[i])->arg[0], READS);
        if (p->plan.holder[v] == v)
            note_local(p, touches, inst->arg[0], WRITES);
    } else if (inst->op == IR_LOOP && cuda_copied_row(fn, &p->plan, v)) {
        note_local(p, touches, ir_at(fn, inst->link - 1)->arg[0], WRITES);
    } else if (inst->op == IR_NATIVE) {
        for (uint32_t i = p->locals.count; i < p->resource_count; i++) {
            int32_t root = (int32_t)(i - p->locals.count);
            if (i + 1 == p->resource_count || !fn->roots.items[root].constant)
                touches[i] |= WRITES;
        }
    } else if (ir_is_access(inst->op)) {
        unsigned how = inst->op == IR_ACCUMULATE ? ADDS : WRITES;
        touches[array_resource(p, inst->root)] |= (uint8_t)(inst->op == IR_LOAD ? READS : how);
    }
}

static bool conflict(unsigned a, unsigned b, bool is_one_resource)
{
    unsigned both = a | b;
    if (!a || !b || !(both & (WRITES_OWN | WRITES | ADDS)))
        return false;
    return !is_one_resource || (both != ADDS && (both & ~(unsigned)OWN));
}

static bool overlap(const planner *p, ir_value a, ir_value b)
{
    const uint64_t *start = p->plan.storage.start;
    return start[a] < start[b] + p->bytes[b] && start[b] < start[a] + p->bytes[a];
}

static bool must_wait(const planner *p, const uint8_t *pending, const uint8_t *touches)
{
    for (uint32_t i = 0; i < p->resource_count; i++) {
        if (conflict(pending[i], touches[i], true))
            return true;
        for (uint32_t k = 0; touches[i] && i < p->locals.count && k < p->locals.count; k++) {
            if (k != i && conflict(pending[k], touches[i], false) &&
                overlap(p, p->locals.items[i], p->locals.items[k]))
                return true;
        }
    }
    return false;
}

static void merge(const planner *p, uint8_t *into, const uint8_t *from)
{
    for (uint32_t i = 0; i < p->resource_count; i++)
        into[i] |= from[i];
}

/* `pending` is what the threads may have touched since they last met. */
static void take_step(const planner *p, uint8_t *pending, const uint8_t *touches, bool *waits)
{
    *waits |= must_wait(p, pending, touches);
    if (*waits)
        memset(pending, 0, p->resource_count);
    merge(p, pending, touches);
}

static void follow_range(planner *p, uint8_t *pending, ir_value first, ir_value last);

static void follow_region(planner *p, uint8_t *pending, ir_value opener)
{
    const ir_inst *inst = ir_at(p->fn, opener);
    uint8_t *other = arena_copy(p->memory, pending, p->resource_count, 1);
    follow_range(p, pending, opener + 1, inst->link);
    if (inst->op == IR_IF) {
        follow_range(p, other, inst->link + 1, ir_end_of(p->fn, opener));
    } else {
        merge(p, pending, other);
        if (memcmp(pending, other, p->resource_count) != 0)
            follow_range(p, pending, opener + 1, inst->link);
    }
    merge(p, pending, other);
}

static void follow_range(planner *p, uint8_t *pending, ir_value first, ir_value last)
{
    const ir_func *fn = p->fn;
    uint8_t *touches = NEW_ARRAY(p->memory, uint8_t, p->resource_count);
    for (ir_value v = first; v < last; v = ir_next(fn, v)) {
        ir_op op = ir_at(fn, v)->op;
        bool is_parallel = block_is_parallel(fn, v);
        if (ir_opens_region(op) && !is_parallel) {
            follow_region(p, pending, v);
        } else if (is_parallel || !(ir_ops[op].traits & IR_OP_PURE)) {
            memset(touches, 0, p->resource_count);
            for (ir_value inner = v; inner < ir_next(fn, v); inner++)
                note_touches(p, touches, inner);
            take_step(p, pending, touches, &p->plan.waits_before[v]);
            if (is_parallel && cuda_loop_can_fault(fn, v))
                memset(pending, 0, p->resource_count);
        }

        /* A loop that holds a product's sums adds them to the result when it ends. */
        for (ir_value product = v + 1; product < ir_next(fn, v); product++) {
            if (p->plan.holder[product] != v)
                continue;
            memset(touches, 0, p->resource_count);
            note_local(p, touches, ir_at(fn, product)->arg[0], WRITES);
            take_step(p, pending, touches, &p->plan.waits_to_finish[product]);
        }
    }
}

/* ------------------------------------------------------------------------------------ products */

static bool is_only_use(const ir_func *fn, ir_value loop, const ir_inst *product)
{
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        if (is_local_use(ir_at(fn, v)) && ir_at(fn, v)->arg[0] == product->arg[0] &&
            v != product->arg[IR_PRODUCT_OUT])
            return false;
    }
    return true;
}

/* The loop around a product keeps its sums in registers, if nothing else there uses the result. */
static ir_value holder_of(const planner *p, ir_value v)
{
    const ir_func *fn = p->fn;
    const ir_inst *product = ir_at(fn, v);
    ir_value loop = product->region;
    while (loop && ir_at(fn, loop)->op != IR_LOOP)
        loop = ir_at(fn, loop)->region;
    block_matrix out = block_matrix_of(fn, product->arg[IR_PRODUCT_OUT]);
    bool can_wait = out.local < loop && ir_is_constant(fn, out.offset) &&
                    is_only_use(fn, loop, product) &&
                    cuda_shape_product(fn, &p->plan, product).passes == 1;
    return can_wait ? loop : v;
}

/* ---------------------------------------------------------------------------------------- plan */

bool cuda_loop_can_fault(const ir_func *fn, ir_value loop)
{
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        if (ir_can_fault(ir_at(fn, v)))
            return true;
    }
    return false;
}

/* Another block may write between two threads' loads. If those steer the block, they must agree. */
static const bool *find_steering(arena *memory, const ir_func *fn)
{
    liveness live = liveness_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if ((ir_opens_region(inst->op) || ir_can_fault(inst)) &&
            !block_loop_around(fn, inst->region))
            liveness_keep(&live, v);
    }
    return live.kept;
}

cuda_block_plan plan_cuda_block(arena *memory, const ir_func *fn)
{
    uint32_t count = fn->insts.count;
    planner p = {.memory = memory, .fn = fn};
    p.resource_of = NEW_ARRAY(memory, uint32_t, count);
    p.bytes = NEW_ARRAY(memory, uint64_t, count);
    p.plan = (cuda_block_plan){
        .threads = (fn->block.threads + CUDA_WARP - 1U) / CUDA_WARP * CUDA_WARP,
        .locals = NEW_ARRAY(memory, cuda_local, count),
        .waits_before = NEW_ARRAY(memory, bool, count),
        .waits_to_finish = NEW_ARRAY(memory, bool, count),
        .holder = NEW_ARRAY(memory, ir_value, count),
        .steers = find_steering(memory, fn),
    };
    place_locals(&p);
    for (ir_value v = 1; v < count; v++) {
        p.plan.holder[v] = ir_at(fn, v)->op == IR_PRODUCT ? holder_of(&p, v) : 0;
        p.plan.copies_in_bulk |= cuda_copied_row(fn, &p.plan, v) != 0;
    }
    follow_range(&p, NEW_ARRAY(memory, uint8_t, p.resource_count), 1, count);
    return p.plan;
}
