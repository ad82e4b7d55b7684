#include "codegen/emit/cuda_order.h"

enum {
    MAX_PENDING = 32 /* each holds registers */
};

typedef struct {
    const ir_func *fn;
    const cuda_plan *plan;
    bool *needs_load; /* per value */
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
        bool sinks = can_sink(o, v);
        if (sinks ? pending.count == MAX_PENDING : must_precede(o, &pending, v, next))
            flush(o, &pending);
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
