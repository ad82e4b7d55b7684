/* Deciding what to log, and how large the logs are. */
#include "codegen/autodiff/log_plan.h"

#include "codegen/autodiff/adjoint_roots.h"
#include "codegen/autodiff/contests.h"
#include "codegen/autodiff/final_loads.h"
#include "codegen/autodiff/log_size.h"
#include "codegen/autodiff/needs.h"
#include "codegen/ir/evaluate.h"
#include "codegen/ir/rewrite.h"

enum {
    SMALLEST_CHUNK = 32,
    DEEPEST_COUNT = 32
};

static ir_value loop_around(const ir_func *fn, ir_value v)
{
    do
        v = ir_at(fn, v)->region;
    while (v && ir_at(fn, v)->op != IR_LOOP);
    return v;
}

/* Whether the adjoint would run a loop only to compare what a store outside loops stored. `needed`
 * is what it replays anyway. */
static bool replays_loop_to_compare(liveness *slice, const liveness *needed, ir_value store)
{
    const ir_func *fn = slice->fn;
    if (loop_around(fn, store))
        return false;
    liveness_restart(slice, 1, fn->insts.count);
    liveness_keep(slice, ir_at(fn, store)->arg[1]);
    for (uint32_t i = 0; i < slice->found_count; i++) {
        ir_value v = slice->found[i];
        ir_op op = ir_at(fn, v)->op;
        bool leaves_loop = op == IR_RESULT || (ir_writes_local(op) && loop_around(fn, v));
        if (leaves_loop && !needed->kept[v])
            return true;
    }
    return false;
}

/* Keeps the values that contested stores compare, or else marks the store as logged. */
static void plan_comparisons(arena *memory, liveness *live, const activity *a, bool *logged)
{
    liveness slice = {0};
    for (ir_value v = 1; v < a->fn->insts.count; v++) {
        if (!a->has_adjoint[v] || !is_contested(a, v))
            continue;
        if (!slice.fn)
            slice = liveness_begin(memory, a->fn);
        slice.given = live->given;
        logged[v] = replays_loop_to_compare(&slice, live, v);
        if (!logged[v])
            liveness_keep(live, ir_at(a->fn, v)->arg[1]);
    }
}

static bool *find_logged(arena *memory, const activity *a)
{
    const ir_func *fn = a->fn;
    bool *fleeting = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        fleeting[v] = ir_is_atomic(inst->op) || inst->op == IR_NATIVE_RESULT ||
                      (inst->op == IR_LOAD && (ir_shared_usage(fn, inst->root) & IR_WRITES) &&
                       !is_final_load(fn, v));
    }

    liveness live = liveness_begin(memory, fn);
    live.given = fleeting;
    keep_derivative_needs(&live, a, 1, fn->insts.count);
    bool *logged = NEW_ARRAY(memory, bool, fn->insts.count);
    plan_comparisons(memory, &live, a, logged);
    bool any = false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        logged[v] |= fleeting[v] && live.kept[v];
        any |= logged[v];
    }
    return any ? logged : NULL;
}

static bool is_known_at_launch(ir_op op)
{
    return op == IR_CONSTANT || op == IR_PARAM || op == IR_DIM || op == IR_SHAPE || op == IR_CAST ||
           op == IR_DIVISOR || (ir_ops[op].traits & IR_OP_EXACT);
}

/* Copies what computes `value`, unless that depends on a thread or on memory. */
static bool copy_count(rewriter *r, ir_value value, int depth)
{
    const ir_inst *inst = ir_at(r->from, value);
    if (r->map[value])
        return true;
    if (!is_known_at_launch(inst->op) || depth > DEEPEST_COUNT)
        return false;
    for (int i = 0; i < IR_MAX_OPERANDS && inst->arg[i]; i++) {
        if (!copy_count(r, inst->arg[i], depth + 1))
            return false;
    }
    r->map[value] = inst->op == IR_DIVISOR ? r->map[inst->arg[0]] : rewrite_copy(r, value);
    return r->to->insts.count <= LONGEST_COUNTING;
}

/* False if the launch cannot count the trips of some loop that logs. A mere bound will not do,
 * since it may be far above what the loop takes. */
static bool size_loops(arena *memory, arena *lasting, const ir_func *fn, const log_plan *plan,
                       struct log_size *size)
{
    bool *holds_logs = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = fn->insts.count - 1; v > 0; v--) {
        if (holds_logs[v] || plan->frame_words[v])
            holds_logs[v] = holds_logs[loop_around(fn, v)] = true;
    }

    uint32_t *position = NEW_ARRAY(memory, uint32_t, fn->insts.count);
    rewriter r = {fn, ir_new_like(lasting, fn), NEW_ARRAY(memory, ir_value, fn->insts.count)};
    size->counting = r.to;
    for (ir_value loop = 1; loop < fn->insts.count; loop++) {
        if (!holds_logs[loop])
            continue;
        const ir_inst *inst = ir_at(fn, loop);
        if (ir_at(fn, inst->link)->arg[0] || !copy_count(&r, inst->arg[0], 0))
            return false;
        sized_loop sized = {r.map[inst->arg[0]], plan->frame_words[loop],
                            position[loop_around(fn, loop)]};
        PUSH(lasting, &size->loops, sized);
        position[loop] = size->loops.count;
    }
    return true;
}

static void use_pool(log_plan *plan, const ir_func *fn)
{
    uint32_t largest_frame = 0;
    for (ir_value loop = 1; loop < fn->insts.count; loop++) {
        if (plan->frame_words[loop] > largest_frame)
            largest_frame = plan->frame_words[loop];
    }
    plan->chunk_words = SMALLEST_CHUNK + largest_frame;
    plan->link_word = plan->frame_words[0]++;
}

log_plan *plan_logs(arena *memory, arena *lasting, const activity *a)
{
    const ir_func *fn = a->fn;
    log_plan *plan = NEW(memory, log_plan);
    plan->logged = find_logged(memory, a);
    if (!plan->logged)
        return NULL;

    plan->word = NEW_ARRAY(memory, uint32_t, fn->insts.count);
    plan->frame_of = NEW_ARRAY(memory, ir_value, fn->insts.count);
    plan->frame_words = NEW_ARRAY(memory, uint32_t, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (!plan->logged[v])
            continue;
        plan->frame_of[v] = loop_around(fn, v);
        plan->word[v] = plan->frame_words[plan->frame_of[v]];
        plan->frame_words[plan->frame_of[v]] += log_words(ir_type_of(fn, v));
    }

    struct log_size *size = NEW(lasting, struct log_size);
    if (!size_loops(memory, lasting, fn, plan, size)) {
        size->loops.count = 0;
        use_pool(plan, fn);
    }
    size->first_frame = plan->frame_words[0];
    plan->size = size;
    return plan;
}

const struct log_size *log_plan_size(const log_plan *plan)
{
    return plan->size;
}

void require_log_roots(ir_func *fn, const log_plan *plan)
{
    require_root(fn, IR_ROOT_LOG, IR_NO_ROOT);
    if (plan->chunk_words) {
        require_root(fn, IR_ROOT_POOL, IR_NO_ROOT);
        require_root(fn, IR_ROOT_POOL_USED, IR_NO_ROOT);
    }
}

static ir_bits count_step(const ir_func *fn, const ir_inst *inst, const ir_bits *values,
                          const ir_arguments *arguments)
{
    if (!inst->arg[0])
        return ir_launch_value(inst, arguments);
    return ir_evaluate(fn, inst, values[inst->arg[0]], values[inst->arg[1]], values[inst->arg[2]]);
}

/* In floats, so that an absurd size saturates and fails to allocate. */
static double loop_words(const struct log_size *size, const ir_bits *values, uint32_t position)
{
    double words = size->loops.items[position - 1].words;
    for (; position; position = size->loops.items[position - 1].outer) {
        int64_t trips = (int64_t)values[size->loops.items[position - 1].trips];
        words *= trips > 0 ? (double)trips : 0;
    }
    return words;
}

int64_t codegen_log_rows(const derivative *of, const ir_arguments *arguments)
{
    const struct log_size *size = of->log_size;
    if (!size || !size->loops.count)
        return size ? size->first_frame : 0;

    ir_bits values[LONGEST_COUNTING] = {0};
    for (ir_value v = 1; v < size->counting->insts.count; v++)
        values[v] = count_step(size->counting, ir_at(size->counting, v), values, arguments);
    double rows = size->first_frame;
    for (uint32_t position = 1; position <= size->loops.count; position++)
        rows += loop_words(size, values, position);
    return (int64_t)ir_from_double(IR_I64, rows);
}
