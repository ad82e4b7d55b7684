/* Loop fission: from what one thread does to what its block does.
 * Needs:  promoted locals, and the launch's shape in `block`.
 * Leaves: an IR_PARALLEL_BLOCK function.
 *
 * A statement is collective if it holds a tile operation or a barrier. The statements between two
 * such form a phase: one parallel loop over the block's threads. A value that outlives its phase
 * is kept in a local with a cell for each thread, or computed again. What is the same in every
 * thread is done once, outside any phase. A phase in which threads read and plainly store one cell
 * runs them in order, and such an update that spans two phases is refused. */
#include "codegen/block/block.h"
#include "codegen/block/updates.h"
#include "codegen/ir/rewrite.h"

enum {
    LARGEST_RECOMPUTED = 12
};

typedef struct {
    bool varies;        /* it may differ between the threads */
    bool is_collective; /* of a statement */
    bool is_per_thread; /* each thread has its own copy, equal or not */
    bool is_widened;    /* a thread's local, whose cells are now interleaved with the others' */
    uint8_t cost;       /* of computing it again; 0 if it has to be kept */
    ir_value last_use;
    ir_value cells;   /* the local that keeps it */
    uint32_t phase;   /* that defines it */
    uint32_t runs_in; /* the phase, also for what lies inside a statement */
    uint32_t context; /* in which the rewriter's map holds */
    uint32_t read_in; /* of a tile: the latest phase that reads it */
    uint32_t written_in;
} value_state;

typedef struct {
    rewriter r;
    ir_block block;
    value_state *of;
    const shared_update *updates;

    /* The phase that is being gathered. */
    uint32_t phase;
    LIST(ir_value) statements;
    unsigned array_usage;

    /* The thread whose values are being fetched. */
    uint32_t context;
    ir_value lane;
} splitter;

/* ------------------------------------------------------------------------------------ analysis */

static bool tells_thread(const splitter *s, const ir_inst *inst)
{
    if (inst->op == IR_TID)
        return s->block.flat_rank || inst->bits == s->block.lane_axis;
    return inst->op == IR_LANE;
}

static bool is_tile(const ir_inst *inst)
{
    return inst->op == IR_LOCAL && (inst->flags & IR_TILE_CELLS);
}

static void find_collectives(splitter *s)
{
    const ir_func *fn = s->r.from;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        ir_op op = ir_at(fn, v)->op;
        if (op != IR_BARRIER && op != IR_UNIFORM && op != IR_MATRIX && op != IR_PRODUCT &&
            !block_is_parallel(fn, v))
            continue;
        for (ir_value around = v; around; around = ir_at(fn, around)->region)
            s->of[ir_opener(fn, around)].is_collective = true;
    }
}

static bool may_vary(const splitter *s, ir_value v)
{
    const ir_func *fn = s->r.from;
    const ir_inst *inst = ir_at(fn, v);
    if (inst->op == IR_LOCAL)
        return !is_tile(inst);
    if (tells_thread(s, inst) || ir_is_atomic(inst->op) || inst->op == IR_NATIVE)
        return true;
    if (s->of[v].is_collective)
        return false; /* which is checked as it runs */

    bool varies = false;
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        varies |= s->of[inst->arg[i]].varies;
    if ((inst->op == IR_PHI || inst->op == IR_RESULT) && !s->of[inst->link].is_collective)
        varies |= s->of[inst->link].varies || s->of[ir_end_of(fn, inst->link)].varies;
    return varies;
}

/* A load from an array is each thread's own if the others may store there in between. */
static void find_updated_loads(splitter *s)
{
    const ir_func *fn = s->r.from;
    for (ir_value store = 1; store < fn->insts.count; store++) {
        ir_value load = s->updates[store].load;
        if (ir_at(fn, load)->op != IR_LOAD)
            continue;
        ir_value v = load < store ? load : store;
        ir_value last = load < store ? store : load;
        while (v < last && !s->of[v].is_collective)
            v++;
        s->of[load].varies |= v == last;
    }
}

static void find_varying(splitter *s)
{
    for (bool changed = s->block.threads > 1; changed;) {
        changed = false;
        for (ir_value v = 1; v < s->r.from->insts.count; v++) {
            if (!s->of[v].varies && may_vary(s, v))
                changed = s->of[v].varies = true;
        }
    }
}

/* Indices are computed again, so that later passes still see their form. An address has to be. */
static uint8_t cost_to_recompute(const splitter *s, const ir_inst *inst)
{
    if (inst->type == IR_ADDRESS || inst->op == IR_ARGUMENT || tells_thread(s, inst))
        return 1;
    bool is_simple = ir_is_arithmetic(inst->op) || inst->op == IR_CAST || inst->op == IR_INDEX;
    unsigned cost = 1;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        const value_state *operand = &s->of[inst->arg[i]];
        if (operand->is_per_thread)
            cost += operand->cost ? operand->cost : LARGEST_RECOMPUTED;
    }
    return is_simple && !ir_is_float(inst->type) && cost <= LARGEST_RECOMPUTED ? (uint8_t)cost : 0;
}

static void find_last_uses(splitter *s)
{
    const ir_func *fn = s->r.from;
    for (ir_value v = fn->insts.count - 1; v > 0; v--) {
        const ir_inst *inst = ir_at(fn, v);
        ir_value use = inst->op == IR_CARRY ? ir_end_of(fn, inst->region) : v;
        if (inst->type == IR_ADDRESS || inst->op == IR_ARGUMENT)
            use = s->of[v].last_use;
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            if (use > s->of[inst->arg[i]].last_use)
                s->of[inst->arg[i]].last_use = use;
        }
    }
}

/* ------------------------------------------------------------------------------------- threads */

static ir_value number(const splitter *s, int64_t value)
{
    return ir_int(s->r.to, IR_I32, value);
}

/* In a flat launch, whose extents are the function's first parameters. */
static ir_value threads_from_axis(const splitter *s, uint32_t first)
{
    ir_value count = number(s, 1);
    for (uint32_t axis = first; axis < s->block.flat_rank; axis++)
        count = ir_binary(s->r.to, IR_MUL, count, ir_param_value(s->r.to, axis));
    return count;
}

static ir_value flat_thread(const splitter *s)
{
    ir_func *fn = s->r.to;
    ir_value first = ir_binary(fn, IR_MUL, ir_tid(fn, 0), number(s, s->block.threads));
    return ir_binary(fn, IR_ADD, first, s->lane);
}

static ir_value thread_index(const splitter *s, const ir_inst *inst)
{
    ir_func *fn = s->r.to;
    uint32_t axis = (uint32_t)inst->bits;
    if (inst->op == IR_LANE || !s->block.flat_rank)
        return s->lane;
    if (axis >= s->block.flat_rank)
        return number(s, 0);
    ir_value index = ir_binary(fn, IR_DIV, flat_thread(s), threads_from_axis(s, axis + 1));
    return axis ? ir_binary(fn, IR_REM, index, ir_param_value(fn, axis)) : index;
}

static void speak_for(splitter *s, ir_value lane)
{
    s->context++;
    s->lane = lane;
}

/* The last block of a flat launch may have threads to spare. */
static void open_threads(splitter *s)
{
    ir_func *fn = s->r.to;
    speak_for(s, block_parallel_loop(fn, s->block.threads));
    if (!s->block.flat_rank)
        return;
    ir_value exists = ir_binary(fn, IR_LT, flat_thread(s), threads_from_axis(s, 0));
    ir_emit(fn, (ir_inst){.op = IR_IF, .flags = IR_THREAD_EXISTS, .arg = {exists}});
}

static void close_threads(splitter *s)
{
    if (s->block.flat_rank)
        ir_end(s->r.to);
    ir_end(s->r.to);
    speak_for(s, number(s, 0));
}

static ir_value new_cells(const splitter *s, ir_value v)
{
    ir_inst local = {.op = IR_LOCAL, .type = ir_type_of(s->r.from, v), .bits = s->block.threads};
    local.flags = IR_TILE_CELLS | (s->block.flat_rank ? 0 : IR_UNINITIALIZED);
    local.text = ir_at(s->r.from, v)->text;
    return ir_emit(s->r.to, local);
}

static void copy_instruction(splitter *s, ir_value v)
{
    ir_func *fn = s->r.to;
    const ir_inst *inst = ir_at(s->r.from, v);
    if (tells_thread(s, inst)) {
        s->r.map[v] = thread_index(s, inst);
    } else if (inst->op == IR_TID && inst->bits > s->block.lane_axis) {
        s->r.map[v] = number(s, 0);
    } else if (s->of[inst->arg[0]].is_widened) {
        ir_inst access = rewrite_operands(&s->r, v);
        ir_value row = ir_binary(fn, IR_MUL, access.arg[1], number(s, s->block.threads));
        access.arg[1] = ir_binary(fn, IR_ADD, row, s->lane);
        s->r.map[v] = ir_emit(fn, access);
    } else if (!s->of[v].is_widened) {
        rewrite_copy(&s->r, v);
    }
}

/* The present thread's copy of a value. */
static ir_value fetch(splitter *s, ir_value v)
{
    value_state *state = &s->of[v];
    if (!state->is_per_thread || state->context == s->context)
        return s->r.map[v];
    state->context = s->context;
    if (state->cells) {
        s->r.map[v] = ir_local_load(s->r.to, state->cells, state->varies ? s->lane : number(s, 0));
        return s->r.map[v];
    }
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        fetch(s, ir_at(s->r.from, v)->arg[i]);
    const source_loc *loc = s->r.to->loc;
    s->r.to->flags = IR_REMOVABLE;
    copy_instruction(s, v);
    s->r.to->flags = 0;
    s->r.to->loc = loc;
    return s->r.map[v];
}

static void fetch_operands(splitter *s, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v++) {
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            ir_value operand = ir_at(s->r.from, v)->arg[i];
            if (operand < first && s->of[operand].phase != s->phase)
                fetch(s, operand);
        }
    }
}

static void copy_range(splitter *s, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v++)
        copy_instruction(s, v);
}

/* A value that the block as a whole acts on. */
static ir_value fetch_for_block(splitter *s, ir_value v, const char *complaint)
{
    ir_func *fn = s->r.to;
    speak_for(s, number(s, 0));
    ir_value first = fetch(s, v);
    if (!s->of[v].varies)
        return first;
    open_threads(s);
    ir_assert(fn, ir_binary(fn, IR_EQ, fetch(s, v), first), complaint);
    close_threads(s);
    return first;
}

/* -------------------------------------------------------------------------------------- phases */

/* The first value that a statement defines for those after it. */
static ir_value first_result(const ir_func *fn, ir_value statement)
{
    return ir_opens_region(ir_at(fn, statement)->op) ? ir_end_of(fn, statement) + 1 : statement;
}

static void make_room(splitter *s, ir_value v)
{
    value_state *state = &s->of[v];
    if (ir_at(s->r.from, v)->op != IR_LOCAL) {
        state->cells = state->cost ? 0 : new_cells(s, v);
        return;
    }
    ir_inst local = rewrite_operands(&s->r, v);
    local.bits *= s->block.threads;
    local.flags |= IR_TILE_CELLS;
    s->r.map[v] = ir_emit(s->r.to, local);
    state->is_widened = true;
    state->is_per_thread = false;
}

/* Whether the gathered statements have both the load and the store of an update. */
static bool holds_update(const splitter *s, ir_value position)
{
    bool holds = false;
    for (ir_value v = s->statements.items[0]; v < position; v++) {
        shared_update update = s->updates[v];
        if (!update.load || s->of[v].runs_in != s->phase)
            continue;
        holds |= s->of[update.load].runs_in == s->phase;
        if (update.is_lost && s->of[update.load].runs_in != s->phase)
            raise_at(AJ_ERR_SOURCE, ir_at(s->r.from, v)->loc,
                     "the threads of a block all read this cell before any stores to it, so all "
                     "their updates but one would be lost; use `+=`, an atomic, or a reduction "
                     "such as tile_sum(tile(x))");
    }
    return holds;
}

/* Emits the gathered statements, all of which stand before `position`. */
static void finish_phase(splitter *s, ir_value position)
{
    const ir_func *from = s->r.from;
    if (!s->statements.count)
        return;
    const ir_value *end = s->statements.items + s->statements.count;
    for (const ir_value *statement = s->statements.items; statement < end; statement++) {
        for (ir_value v = first_result(from, *statement); v < ir_next(from, *statement); v++) {
            if (s->of[v].last_use >= position)
                make_room(s, v);
        }
    }

    s->r.to->loc = ir_at(from, s->statements.items[0])->loc;
    open_threads(s);
    if (holds_update(s, position))
        s->r.to->insts.items[s->lane].bits = 0;
    for (const ir_value *statement = s->statements.items; statement < end; statement++) {
        ir_value next = ir_next(from, *statement);
        fetch_operands(s, *statement, next);
        copy_range(s, *statement, next);
        for (ir_value v = first_result(from, *statement); v < next; v++) {
            s->of[v].context = s->context;
            if (s->of[v].cells)
                ir_local_store(s->r.to, s->of[v].cells, s->lane, s->r.map[v]);
        }
    }
    close_threads(s);
    s->phase++;
    s->statements.count = 0;
    s->array_usage = 0;
}

/* Whether each thread must run it, as it may differ between them or does more when repeated. */
static bool is_for_threads(const splitter *s, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last && s->block.threads > 1; v++) {
        const ir_inst *inst = ir_at(s->r.from, v);
        ir_op op = inst->op;
        if (s->of[v].varies || op == IR_ACCUMULATE || op == IR_PRINT || op == IR_RULE ||
            op == IR_RULE_OUTPUT || (op == IR_LOCAL_STORE && inst->bits))
            return true;
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            if (s->of[inst->arg[i]].phase == s->phase)
                return true;
        }
    }
    return false;
}

static unsigned array_usage_of(const ir_inst *inst)
{
    return inst->op == IR_NATIVE ? IR_READS | IR_WRITES : ir_usage_of(inst->op);
}

/* Threads see each other's writes to a tile, and what the block does once must keep its place
 * among the accesses to arrays. */
static bool depends_on_phase(const splitter *s, ir_value first, ir_value last, bool is_for_block)
{
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(s->r.from, v);
        const value_state *tile = &s->of[inst->arg[0]];
        if (tile->written_in == s->phase ||
            (tile->read_in == s->phase && inst->op == IR_LOCAL_STORE))
            return true;
        unsigned usage = is_for_block ? array_usage_of(inst) : 0;
        if (usage && s->array_usage && ((usage | s->array_usage) & IR_WRITES))
            return true;
    }
    return false;
}

static void join_phase(splitter *s, ir_value first, ir_value last)
{
    const ir_func *from = s->r.from;
    PUSH(s->r.to->memory, &s->statements, first);
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(from, v);
        s->of[v].runs_in = s->phase;
        s->array_usage |= array_usage_of(inst);
        value_state *tile = &s->of[inst->arg[0]];
        if (is_tile(ir_at(from, inst->arg[0])))
            *(inst->op == IR_LOCAL_STORE ? &tile->written_in : &tile->read_in) = s->phase;
    }
    for (ir_value v = first_result(from, first); v < last; v++) {
        s->of[v].cost = cost_to_recompute(s, ir_at(from, v));
        s->of[v].is_per_thread = true;
        s->of[v].phase = s->phase;
    }
}

static void split_plain_statement(splitter *s, ir_value first, ir_value last)
{
    if (depends_on_phase(s, first, last, !is_for_threads(s, first, last)))
        finish_phase(s, first);
    if (is_for_threads(s, first, last)) {
        join_phase(s, first, last);
        return;
    }
    speak_for(s, number(s, 0));
    fetch_operands(s, first, last);
    copy_range(s, first, last);
}

/* ----------------------------------------------------------------------------- collective code */

static const char branch_differs[] =
    "the threads of a block disagree on this condition, but all of them must reach the tile "
    "operation or barrier that depends on it";

static void split_range(splitter *s, ir_value first, ir_value last);

/* Phis and carries become variables, with a cell for each thread if they vary. */
static void declare_joins(splitter *s, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v++) {
        value_state *join = &s->of[v];
        join->is_per_thread = join->varies;
        join->cells =
            join->varies ? new_cells(s, v) : ir_local(s->r.to, ir_type_of(s->r.from, v), 1);
    }
}

/* Reads every operand before it writes, since one carry may take another's value. */
static void set_joins(splitter *s, ir_value first, ir_value last, int operand)
{
    const ir_func *from = s->r.from;
    bool any_varies = false;
    speak_for(s, number(s, 0));
    for (ir_value v = first; v < last; v++) {
        any_varies |= s->of[v].varies;
        if (!s->of[v].varies)
            ir_set(s->r.to, s->of[v].cells, fetch(s, ir_at(from, v)->arg[operand]));
    }
    if (!any_varies)
        return;
    open_threads(s);
    for (ir_value v = first; v < last; v++)
        fetch(s, s->of[v].varies ? ir_at(from, v)->arg[operand] : 0);
    for (ir_value v = first; v < last; v++) {
        if (s->of[v].varies)
            ir_local_store(s->r.to, s->of[v].cells, s->lane,
                           s->r.map[ir_at(from, v)->arg[operand]]);
    }
    close_threads(s);
}

static void get_joins(splitter *s, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v++) {
        if (!s->of[v].varies)
            s->r.map[v] = ir_get(s->r.to, s->of[v].cells);
    }
}

static void split_if(splitter *s, ir_value branch)
{
    const ir_func *from = s->r.from;
    ir_value otherwise = ir_at(from, branch)->link;
    ir_value end = ir_end_of(from, branch);
    ir_value after = ir_next(from, branch);
    ir_value condition = fetch_for_block(s, ir_at(from, branch)->arg[0], branch_differs);
    declare_joins(s, end + 1, after);
    ir_if(s->r.to, condition);
    split_range(s, branch + 1, otherwise);
    set_joins(s, end + 1, after, 0);
    ir_else(s->r.to);
    split_range(s, otherwise + 1, end);
    set_joins(s, end + 1, after, 1);
    ir_end(s->r.to);
    get_joins(s, end + 1, after);
}

static void split_loop(splitter *s, ir_value loop)
{
    static const char trips_differ[] =
        "the threads of a block disagree on this loop's trips, but all of them must reach the tile "
        "operation or barrier in it";
    const ir_func *from = s->r.from;
    ir_value body = ir_loop_body(from, loop);
    ir_value end = ir_end_of(from, loop);
    ir_value trips = fetch_for_block(s, ir_at(from, loop)->arg[0], trips_differ);
    declare_joins(s, loop + 1, body);
    set_joins(s, loop + 1, body, 0);

    s->r.map[loop] = ir_loop(s->r.to, trips);
    get_joins(s, loop + 1, body);
    split_range(s, body, end);
    s->r.to->loc = ir_at(from, loop)->loc;
    ir_value go_on = fetch_for_block(s, ir_at(from, end)->arg[0], trips_differ);
    set_joins(s, loop + 1, body, 1);
    ir_end_while(s->r.to, go_on);

    for (ir_value result = end + 1; result < ir_next(from, loop); result++) {
        s->of[result].cells = s->of[ir_at(from, result)->arg[0]].cells;
        s->of[result].is_per_thread = s->of[result].varies;
    }
    get_joins(s, end + 1, ir_next(from, loop));
}

/* Trip i sees the values of thread i, modulo the block's size. */
static void copy_tile_loop(splitter *s, ir_value loop)
{
    ir_func *fn = s->r.to;
    ir_value after = ir_next(s->r.from, loop);
    ir_value trip = rewrite_copy(&s->r, loop);
    bool wraps = ir_at(fn, ir_at(fn, trip)->arg[0])->bits > s->block.threads;
    speak_for(s, wraps ? ir_binary(fn, IR_REM, trip, number(s, s->block.threads)) : trip);
    fetch_operands(s, loop, after);
    copy_range(s, loop + 1, after);
}

static void split_collective(splitter *s, ir_value v)
{
    const ir_inst *inst = ir_at(s->r.from, v);
    finish_phase(s, v);
    s->r.to->loc = inst->loc;
    if (block_is_parallel(s->r.from, v))
        copy_tile_loop(s, v);
    else if (inst->op == IR_IF)
        split_if(s, v);
    else if (inst->op == IR_LOOP)
        split_loop(s, v);
    else if (inst->op == IR_UNIFORM)
        s->r.map[v] = fetch_for_block(
            s, inst->arg[0], "the threads of a block disagree on an offset of this tile operation");
    else if (inst->op != IR_BARRIER)
        rewrite_copy(&s->r, v);
}

static void split_range(splitter *s, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v = ir_next(s->r.from, v)) {
        if (s->of[v].is_collective)
            split_collective(s, v);
        else
            split_plain_statement(s, v, ir_next(s->r.from, v));
    }
    finish_phase(s, last);
}

ir_func *pass_fission(arena *memory, const ir_func *fn)
{
    splitter s = {.r = rewrite_begin(memory, fn), .block = fn->block, .phase = 1};
    s.of = NEW_ARRAY(memory, value_state, fn->insts.count);
    s.updates = block_find_updates(memory, fn);
    find_collectives(&s);
    find_updated_loads(&s);
    find_varying(&s);
    find_last_uses(&s);
    split_range(&s, 1, fn->insts.count);

    uint32_t axes = s.block.flat_rank ? 1 : s.block.lane_axis;
    s.r.to->rank = fn->rank < axes && !s.block.flat_rank ? fn->rank : axes;
    s.r.to->block.form = IR_PARALLEL_BLOCK;
    return s.r.to;
}
