#include "codegen/emit/cuda_order.h"

enum {
    /* Each holds registers. */
    MAX_PENDING = 32,
    MAX_RISEN = 4,

    FARTHEST_RISE = 64 /* instructions past a loop */
};

typedef struct {
    const ir_func *fn;
    const cuda_plan *plan;
    bool *needs_load; /* per value */
    bool *has_risen;  /* likewise */
    ir_value *order;
    uint32_t count;
} orderer;

typedef struct {
    ir_value items[MAX_PENDING];
    uint32_t count;
} pending_writes;

static uint32_t alias_of(const orderer *o, ir_value access)
{
    return o->fn->roots.items[ir_at(o->fn, access)->root].facts.alias;
}

static bool can_sink(const orderer *o, ir_value v)
{
    ir_op op = ir_at(o->fn, v)->op;
    write_method method = o->plan->writes[v].method;
    return (op == IR_STORE || op == IR_ACCUMULATE || method == WRITE_SPREAD) &&
           !o->plan->keeps_order && method != WRITE_BLOCK_SUM && method != WRITE_WARP_SUM;
}

static bool all_wait_for_loads(const orderer *o, const pending_writes *pending, uint32_t alias)
{
    for (uint32_t i = 0; i < pending->count; i++) {
        ir_value write = pending->items[i];
        if (alias_of(o, write) == alias && !o->needs_load[ir_at(o->fn, write)->arg[1]])
            return false;
    }
    return true;
}

static void flush(orderer *o, pending_writes *pending)
{
    for (int last = 0; last < 2; last++) {
        for (uint32_t i = 0; i < pending->count; i++) {
            ir_value write = pending->items[i];
            if (all_wait_for_loads(o, pending, alias_of(o, write)) != last)
                o->order[o->count++] = write;
        }
    }
    pending->count = 0;
}

static bool may_touch(const orderer *o, ir_value v, ir_value write)
{
    const ir_inst *access = ir_at(o->fn, v);
    if (access->op == IR_TEAM_SYNC)
        return true;
    if (!ir_is_access(access->op) || alias_of(o, v) != alias_of(o, write))
        return false;
    return !misses_group(o->fn, o->plan, access, write);
}

/* Whether the writes must come before the instructions from `first` up to `last`. */
static bool must_precede(const orderer *o, const pending_writes *pending, ir_value first,
                         ir_value last)
{
    bool is_loop = ir_at(o->fn, first)->op == IR_LOOP;
    for (uint32_t i = 0; i < pending->count; i++) {
        ir_value write = pending->items[i];
        if (is_loop && !ir_is_constant(o->fn, ir_at(o->fn, write)->arg[1]))
            return true;
        for (ir_value v = first; v < last; v++)
            if (may_touch(o, v, write))
                return true;
    }
    return false;
}

/* Whether `v`, which follows a loop in its region, could be computed before it. */
static bool is_known_before(const orderer *o, ir_value loop, ir_value v, const bool *known)
{
    const ir_inst *inst = ir_at(o->fn, v);
    ir_value after = ir_next(o->fn, loop);
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_value operand = inst->arg[i];
        if (operand >= loop && (operand < after || !known[operand - after]))
            return false;
    }
    return inst->op == IR_LOAD || ir_ops[inst->op].traits & IR_OP_PURE;
}

/* Whether what lies before the load, from the loop on, might change it or its address's meaning. */
static bool is_held_back(const orderer *o, ir_value loop, ir_value load)
{
    for (ir_value v = loop; v < load; v++) {
        const ir_inst *inst = ir_at(o->fn, v);
        bool writes = ir_usage_of(inst->op) & IR_WRITES;
        if (inst->op == IR_ASSERT || inst->op == IR_TEAM_SYNC ||
            (writes && alias_of(o, v) == alias_of(o, load)))
            return true;
    }
    return false;
}

static void raise_value(orderer *o, ir_value loop, ir_value v)
{
    if (v < loop || o->has_risen[v])
        return;
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        raise_value(o, loop, ir_at(o->fn, v)->arg[i]);
    o->has_risen[v] = true;
    o->order[o->count++] = v;
}

/* Starts the loads that follow an inner loop before it, so that they are served while it runs. */
static void raise_loads(orderer *o, const pending_writes *pending, ir_value loop, ir_value last)
{
    bool known[FARTHEST_RISE] = {false};
    ir_value after = ir_next(o->fn, loop);
    uint32_t risen = 0;
    for (ir_value v = after; v < last && v - after < FARTHEST_RISE && risen < MAX_RISEN; v++) {
        const ir_inst *inst = ir_at(o->fn, v);
        if (ir_opens_region(inst->op) || ir_can_fault(inst))
            return;
        known[v - after] = is_known_before(o, loop, v, known);
        if (inst->op != IR_LOAD || !known[v - after])
            continue;
        known[v - after] = false;
        if (is_held_back(o, loop, v) || must_precede(o, pending, v, v + 1))
            continue;
        raise_value(o, loop, v);
        risen++;
    }
}

static void order_region(orderer *o, ir_value first, ir_value last);

/* An instruction, with its regions if it has any. */
static void order_statement(orderer *o, ir_value v, ir_value next)
{
    while (v < next) {
        const ir_inst *inst = ir_at(o->fn, v);
        o->order[o->count++] = v++;
        if (ir_opens_region(inst->op) || inst->op == IR_ELSE) {
            order_region(o, v, inst->link);
            v = inst->link;
        }
    }
}

static void order_region(orderer *o, ir_value first, ir_value last)
{
    pending_writes pending = {.count = 0};
    for (ir_value v = first, next = 0; v < last; v = next) {
        next = ir_next(o->fn, v);
        if (o->has_risen[v])
            continue;
        bool sinks = can_sink(o, v);
        if (sinks ? pending.count == MAX_PENDING : must_precede(o, &pending, v, next))
            flush(o, &pending);
        const ir_inst *inst = ir_at(o->fn, v);
        if (inst->op == IR_LOOP && ir_is_in_loop(o->fn, inst) && !o->plan->keeps_order)
            raise_loads(o, &pending, v, last);
        if (sinks)
            pending.items[pending.count++] = v;
        else
            order_statement(o, v, next);
    }
    flush(o, &pending);
}

const ir_value *order_instructions(arena *memory, const ir_func *fn, const cuda_plan *plan)
{
    orderer o = {.fn = fn, .plan = plan};
    o.needs_load = NEW_ARRAY(memory, bool, fn->insts.count);
    o.has_risen = NEW_ARRAY(memory, bool, fn->insts.count);
    o.order = NEW_ARRAY(memory, ir_value, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        o.needs_load[v] = inst->op == IR_LOAD || inst->op == IR_CARRY;
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            o.needs_load[v] |= o.needs_load[inst->arg[i]];
    }
    order_region(&o, 1, fn->insts.count);
    return o.order;
}
