/* Loop rolling: what lowering spelt out for each component of a large value becomes a loop.
 * Needs:     large locals that are not promoted yet.
 * Invariant: every result keeps its bits.
 * Leaves:    dead code, and copies for pass_forward_copies().
 *
 * A run is a row of writes to evenly spaced cells, whose values all come of one expression. Its
 * leaves are values that the whole run shares, and loads of evenly spaced cells. Those are copied
 * where the last of them stood, so the run sees what they saw, whatever was written since. */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/cells.h"
#include "codegen/passes/passes.h"

enum {
    SHORTEST_RUN = 12,
    LARGEST_EXPRESSION = 96
};

/* The loads at one leaf of a run. */
typedef struct copy {
    ir_value first;
    int64_t stride;
    uint32_t count;
    ir_value local; /* in the new function */
    struct copy *next;
} copy;

/* The expression of the first two writes of a run. */
typedef struct term {
    ir_value first;
    ir_value second;
    struct term *operands[3];
    ir_value last_load; /* of a leaf that loads */
    copy *loaded;
} term;

typedef struct {
    ir_value first;
    int64_t stride;
    uint32_t count;
    const term *value;
} run;

typedef struct {
    rewriter r;
    arena *memory;
    uint32_t *stretch;     /* each instruction: a number that writes and regions change */
    ir_value *first_store; /* each local */
    run **ends;            /* each last write of a run */
    bool *is_rolled;       /* each write of a run */
    copy **copies;         /* each load: those that it is the last of */
} roller;

static bool is_load(const ir_inst *inst)
{
    return inst->op == IR_LOAD || inst->op == IR_LOCAL_LOAD;
}

static bool is_write(const ir_inst *inst)
{
    return inst->op == IR_LOCAL_STORE || inst->op == IR_STORE || inst->op == IR_ACCUMULATE;
}

static ir_value written_by(const ir_inst *write)
{
    return write->arg[write->op == IR_LOCAL_STORE ? 2 : 1];
}

static bool only_computes(const ir_inst *inst)
{
    return (ir_ops[inst->op].traits & (IR_OP_PURE | IR_OP_EFFECT)) == IR_OP_PURE;
}

static bool are_alike(const ir_inst *a, const ir_inst *b)
{
    return a->op == b->op && a->type == b->type && a->flags == b->flags && a->region == b->region;
}

/* How many cells past `a` the access `b` is; 0 if that is not a constant. */
static int64_t distance(const ir_func *fn, ir_value a, ir_value b)
{
    if (!are_alike(ir_at(fn, a), ir_at(fn, b)))
        return 0;
    cell_place from = cell_of_access(fn, ir_at(fn, a));
    cell_place to = cell_of_access(fn, ir_at(fn, b));
    return from.holder == to.holder && from.base == to.base ? to.offset - from.offset : 0;
}

/* ------------------------------------------------------------------------------- finding runs */

/* NULL if two values are not computed in the same way. */
static term *match(roller *ro, ir_value first, ir_value second, int *budget)
{
    const ir_func *fn = ro->r.from;
    const ir_inst *a = ir_at(fn, first);
    const ir_inst *b = ir_at(fn, second);
    term found = {.first = first, .second = second};
    if (--*budget < 0)
        return NULL;

    if (first != second && is_load(a)) {
        if (distance(fn, first, second) <= 0 || ro->stretch[first] != ro->stretch[second])
            return NULL;
        found.last_load = first > second ? first : second;
    } else if (first != second) {
        bool can_roll = ir_is_arithmetic(a->op) || a->op == IR_CAST || a->op == IR_DETACH;
        if (!can_roll || !are_alike(a, b))
            return NULL;
        for (size_t i = 0; i < COUNT_OF(found.operands) && a->arg[i]; i++) {
            found.operands[i] = match(ro, a->arg[i], b->arg[i], budget);
            if (!found.operands[i])
                return NULL;
        }
    }
    return arena_copy(ro->memory, &found, 1, sizeof found);
}

/* Whether `v` is the term's value for write number `k`. With `joins`, it becomes part of it. */
static bool continues(roller *ro, term *t, ir_value v, int64_t k, bool joins)
{
    const ir_func *fn = ro->r.from;
    if (t->first == t->second)
        return v == t->first;
    if (t->last_load) {
        t->last_load = joins && v > t->last_load ? v : t->last_load;
        return distance(fn, t->first, v) == k * distance(fn, t->first, t->second) &&
               ro->stretch[v] == ro->stretch[t->first];
    }

    bool follows = are_alike(ir_at(fn, t->first), ir_at(fn, v));
    for (size_t i = 0; follows && i < COUNT_OF(t->operands) && t->operands[i]; i++)
        follows = continues(ro, t->operands[i], ir_at(fn, v)->arg[i], k, joins);
    return follows;
}

static bool loads_local(const ir_func *fn, const term *t)
{
    bool found = t->last_load && ir_at(fn, t->first)->op == IR_LOCAL_LOAD;
    for (size_t i = 0; i < COUNT_OF(t->operands) && t->operands[i]; i++)
        found |= loads_local(fn, t->operands[i]);
    return found;
}

static void plan_copies(roller *ro, term *t, uint32_t count)
{
    for (size_t i = 0; i < COUNT_OF(t->operands) && t->operands[i]; i++)
        plan_copies(ro, t->operands[i], count);
    if (!t->last_load)
        return;

    int64_t stride = distance(ro->r.from, t->first, t->second);
    copy **link = &ro->copies[t->last_load];
    while (*link &&
           ((*link)->first != t->first || (*link)->stride != stride || (*link)->count != count))
        link = &(*link)->next;
    if (!*link)
        *link = arena_copy(ro->memory, &(copy){t->first, stride, count, 0, NULL}, 1, sizeof(copy));
    t->loaded = *link;
}

/* A local starts as zeros. */
static bool clears_new_local(const roller *ro, const run *found)
{
    const ir_func *fn = ro->r.from;
    const ir_inst *write = ir_at(fn, found->first);
    const ir_inst *local = ir_at(fn, write->arg[0]);
    const ir_inst *value = ir_at(fn, written_by(write));
    return local->op == IR_LOCAL && !(local->flags & IR_UNINITIALIZED) &&
           ro->first_store[write->arg[0]] == found->first && local->region == write->region &&
           found->value->first == found->value->second && value->op == IR_CONSTANT && !value->bits;
}

/* The instruction after `v` that a write may not move past. */
static ir_value next_write(const ir_func *fn, ir_value v)
{
    do
        v++;
    while (v < fn->insts.count && only_computes(ir_at(fn, v)));
    return v < fn->insts.count ? v : 0;
}

/* Gives the last write of the run that starts at `first`, or else `first`. */
static ir_value find_run(roller *ro, ir_value first)
{
    const ir_func *fn = ro->r.from;
    ir_value last = next_write(fn, first);
    run found = {.first = first, .stride = distance(fn, first, last), .count = 2};
    if (found.stride <= 0)
        return first;
    term *value = match(ro, written_by(ir_at(fn, first)), written_by(ir_at(fn, last)),
                        &(int){LARGEST_EXPRESSION});
    if (!value)
        return first;

    for (ir_value v = next_write(fn, last); distance(fn, first, v) == found.count * found.stride;
         v = next_write(fn, v)) {
        if (!continues(ro, value, written_by(ir_at(fn, v)), found.count, false))
            break;
        continues(ro, value, written_by(ir_at(fn, v)), found.count++, true);
        last = v;
    }
    if (found.count < SHORTEST_RUN)
        return first;

    /* Scalars that would be in registers move faster as they are, in whole vectors. */
    bool is_in_memory = ir_at(fn, first)->op == IR_LOCAL_STORE || loads_local(fn, value);
    if (!is_in_memory && found.count <= MOST_SCALARS_UNROLLED)
        return last;

    plan_copies(ro, value, found.count);
    found.value = value;
    if (!clears_new_local(ro, &found))
        ro->ends[last] = arena_copy(ro->memory, &found, 1, sizeof found);
    for (ir_value v = first; v && v <= last; v = next_write(fn, v))
        ro->is_rolled[v] = true;
    return last;
}

static void find_runs(roller *ro)
{
    const ir_func *fn = ro->r.from;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        ro->stretch[v] = ro->stretch[v - 1] + (!only_computes(inst) && !is_load(inst));
        if (inst->op == IR_LOCAL_STORE && !ro->first_store[inst->arg[0]])
            ro->first_store[inst->arg[0]] = v;
    }
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_RULE)
            v = ir_at(fn, v)->link;
        else if (is_write(ir_at(fn, v)))
            v = find_run(ro, v);
    }
}

/* ----------------------------------------------------------------------------- emitting loops */

static ir_inst access_in_trip(roller *ro, ir_value first, int64_t stride, ir_value trip)
{
    ir_func *fn = ro->r.to;
    ir_inst access = rewrite_operands(&ro->r, first);
    return shifted_access(fn, access, ir_binary(fn, IR_MUL, trip, ir_int(fn, IR_I32, stride)));
}

static void emit_copy(roller *ro, copy *made)
{
    ir_func *fn = ro->r.to;
    ir_inst local = {.op = IR_LOCAL, .flags = IR_UNINITIALIZED, .bits = made->count};
    local.type = ir_type_of(ro->r.from, made->first);
    made->local = ir_emit(fn, local);

    ir_value trip = ir_loop(fn, ir_int(fn, IR_I32, made->count));
    ir_value value = ir_emit(fn, access_in_trip(ro, made->first, made->stride, trip));
    ir_local_store(fn, made->local, trip, value);
    ir_end(fn);
}

static ir_value emit_term(roller *ro, const term *t, ir_value trip)
{
    if (t->first == t->second)
        return ro->r.map[t->first];
    if (t->loaded)
        return ir_local_load(ro->r.to, t->loaded->local, trip);

    ir_inst inst = *ir_at(ro->r.from, t->first);
    for (size_t i = 0; i < COUNT_OF(t->operands) && t->operands[i]; i++)
        inst.arg[i] = emit_term(ro, t->operands[i], trip);
    return ir_emit(ro->r.to, inst);
}

static void emit_run(roller *ro, const run *made)
{
    ir_func *fn = ro->r.to;
    fn->loc = ir_at(ro->r.from, made->first)->loc;
    ir_value trip = ir_loop(fn, ir_int(fn, IR_I32, made->count));
    ir_value value = emit_term(ro, made->value, trip);
    ir_inst write = access_in_trip(ro, made->first, made->stride, trip);
    write.arg[write.op == IR_LOCAL_STORE ? 2 : 1] = value;
    ir_emit(fn, write);
    ir_end(fn);
}

ir_func *pass_roll(arena *memory, const ir_func *fn)
{
    roller ro = {.r = rewrite_begin(memory, fn), .memory = memory};
    ro.stretch = NEW_ARRAY(memory, uint32_t, fn->insts.count);
    ro.first_store = NEW_ARRAY(memory, ir_value, fn->insts.count);
    ro.ends = NEW_ARRAY(memory, run *, fn->insts.count);
    ro.is_rolled = NEW_ARRAY(memory, bool, fn->insts.count);
    ro.copies = NEW_ARRAY(memory, copy *, fn->insts.count);
    find_runs(&ro);

    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (!ro.is_rolled[v])
            rewrite_copy(&ro.r, v);
        for (copy *made = ro.copies[v]; made; made = made->next)
            emit_copy(&ro, made);
        if (ro.ends[v])
            emit_run(&ro, ro.ends[v]);
    }
    return ro.r.to;
}

bool has_large_values(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_LOCAL && inst->bits >= SHORTEST_RUN)
            return true;
        if (ir_is_access(inst->op) && cell_of_access(fn, inst).offset >= MOST_SCALARS_UNROLLED)
            return true;
    }
    return false;
}
