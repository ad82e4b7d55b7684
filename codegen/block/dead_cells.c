/* Which writes to a block's locals are needed. The function is walked backwards until nothing more
 * is found, with the set of locals that something needed may still read. */
#include <string.h>

#include "codegen/block/join.h"
#include "codegen/ir/rewrite.h"

typedef struct {
    arena *memory;
    const ir_func *fn;
    uint32_t *number; /* of each local */
    uint32_t local_count;
    bool *is_needed;
    bool **at_top; /* of each plain loop: the locals that were found live there so far */
    bool changed;
} search;

static void need(search *s, ir_value v)
{
    s->changed |= !s->is_needed[v];
    s->is_needed[v] = true;
}

/* Whether the trips of its parallel loop store to each of the local's cells. */
static bool fills_local(const ir_func *fn, const ir_inst *store)
{
    ir_value loop = store->region;
    return !store->bits && block_is_parallel(fn, loop) && store->arg[0] < loop &&
           ir_at(fn, ir_at(fn, loop)->arg[0])->bits == ir_at(fn, store->arg[0])->bits &&
           block_trips_are_apart(fn, loop, store->arg[1], store->arg[1]);
}

static void visit(search *s, bool *live, ir_value v)
{
    const ir_inst *inst = ir_at(s->fn, v);
    bool writes = ir_writes_local(inst->op);
    bool is_optional = inst->op == IR_LOCAL_LOAD || inst->op == IR_MATRIX ||
                       (ir_ops[inst->op].traits & (IR_OP_PURE | IR_OP_EFFECT)) == IR_OP_PURE;
    if (writes ? live[s->number[inst->arg[0]]] : !is_optional)
        need(s, v);
    for (int i = 0; i < IR_MAX_OPERANDS && s->is_needed[v]; i++) {
        ir_value operand = inst->arg[i];
        need(s, operand);
        if (ir_at(s->fn, operand)->op == IR_MATRIX)
            operand = ir_at(s->fn, operand)->arg[0];
        if (ir_at(s->fn, operand)->op == IR_LOCAL && inst->op != IR_LOCAL_STORE &&
            inst->op != IR_MATRIX)
            live[s->number[operand]] = true;
    }
    if (inst->op == IR_LOCAL)
        live[s->number[v]] = false;
    else if (inst->op == IR_LOCAL_STORE && fills_local(s->fn, inst))
        live[s->number[inst->arg[0]]] = false;
}

static void unite(search *s, bool *into, const bool *from)
{
    for (uint32_t i = 0; i < s->local_count; i++)
        into[i] |= from[i];
}

static void walk(search *s, bool *live, ir_value first, ir_value last);

/* A plain loop may run no trip, or come round again. No trip of a parallel one reads another's. */
static void walk_region(search *s, bool *live, ir_value opener, ir_value end)
{
    ir_value middle = ir_at(s->fn, opener)->link;
    if (block_is_parallel(s->fn, opener)) {
        walk(s, live, opener + 1, end);
        return;
    }
    bool *other = arena_copy(s->memory, live, s->local_count, sizeof *live);
    if (middle != end) {
        walk(s, live, opener + 1, middle);
        walk(s, other, middle + 1, end);
    } else {
        bool **top = &s->at_top[opener];
        if (*top)
            unite(s, live, *top);
        walk(s, live, opener + 1, end);
        s->changed |= !*top || memcmp(*top, live, s->local_count) != 0;
        *top = arena_copy(s->memory, live, s->local_count, sizeof *live);
    }
    unite(s, live, other);
}

static void walk(search *s, bool *live, ir_value first, ir_value last)
{
    for (ir_value v = last; v-- > first;) {
        visit(s, live, v);
        if (ir_at(s->fn, v)->op != IR_END)
            continue;
        ir_value opener = ir_at(s->fn, v)->link;
        walk_region(s, live, opener, v);
        v = opener + 1;
    }
}

ir_func *pass_drop_dead_cells(arena *memory, const ir_func *fn)
{
    uint32_t count = fn->insts.count;
    search s = {.memory = memory, .fn = fn, .changed = true};
    s.number = NEW_ARRAY(memory, uint32_t, count);
    s.is_needed = NEW_ARRAY(memory, bool, count);
    s.at_top = NEW_ARRAY(memory, bool *, count);
    for (ir_value v = 1; v < count; v++)
        s.number[v] = ir_at(fn, v)->op == IR_LOCAL ? s.local_count++ : 0;
    while (s.changed) {
        s.changed = false;
        walk(&s, NEW_ARRAY(memory, bool, s.local_count), 1, count);
    }

    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < count; v++) {
        if (s.is_needed[v] || !ir_writes_local(ir_at(fn, v)->op))
            rewrite_copy(&r, v);
    }
    return r.to;
}
