/* Copy forwarding: a local that only ever holds a copy is read at the source of that copy.
 * Needs:  no dead code.
 * Leaves: dead code. */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/cells.h"
#include "codegen/passes/passes.h"

enum {
    GUESSED_TRIPS = 16,
    /* A local is quicker to read than an array, and its cotangents are quicker to sum. */
    MOST_READS_OF_ARRAY_CELL = 2,
    DEEPEST_INDEX = 6
};

typedef struct {
    uint32_t stores;
    ir_value store;      /* the last of them */
    ir_value first_load; /* this and the next two include the loads of its own forwarded copies */
    ir_value last_load;
    double loads;    /* how many a thread makes */
    ir_value source; /* if it is forwarded, the load in its copy loop */
} local_use;

typedef struct {
    rewriter r;
    local_use *of;
} forwarder;

static double runs_of(const ir_func *fn, ir_value v)
{
    double runs = 1;
    for (v = ir_at(fn, v)->region; v; v = ir_at(fn, v)->region) {
        const ir_inst *trips = ir_at(fn, ir_at(fn, v)->arg[0]);
        if (ir_at(fn, v)->op == IR_LOOP)
            runs *= trips->op == IR_CONSTANT ? (double)(int64_t)trips->bits : GUESSED_TRIPS;
    }
    return runs;
}

static void find_uses(forwarder *f)
{
    const ir_func *fn = f->r.from;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        local_use *use = &f->of[inst->arg[0]];
        if (inst->op == IR_LOCAL_STORE) {
            use->stores++;
            use->store = v;
        } else if (inst->op == IR_LOCAL_LOAD) {
            use->first_load = use->first_load ? use->first_load : v;
            use->last_load = v;
            use->loads += runs_of(fn, v);
        }
    }
}

/* Whether the loop's counter and values from before the loop are all that `v` is computed from. */
static bool follows_counter(const ir_func *fn, ir_value loop, ir_value v, int depth)
{
    const ir_inst *inst = ir_at(fn, v);
    if (v <= loop || inst->op == IR_CONSTANT)
        return true;
    bool follows = (inst->op == IR_ADD || inst->op == IR_MUL || inst->op == IR_ELEMENT) &&
                   depth < DEEPEST_INDEX;
    for (int i = 0; follows && i < IR_MAX_OPERANDS; i++)
        follows = follows_counter(fn, loop, inst->arg[i], depth + 1);
    return follows;
}

/* If the store fills all of its local in a loop, with what that loads, the load; else 0. */
static ir_value copied_load(const ir_func *fn, ir_value store)
{
    const ir_inst *inst = ir_at(fn, store);
    const ir_inst *loop = ir_at(fn, inst->region);
    const ir_inst *load = ir_at(fn, inst->arg[2]);
    if (loop->op != IR_LOOP || inst->arg[1] != inst->region || ir_at(fn, loop->link)->arg[0] ||
        !ir_is_constant(fn, loop->arg[0]) ||
        ir_at(fn, loop->arg[0])->bits != ir_at(fn, inst->arg[0])->bits)
        return 0;
    bool is_copy = (load->op == IR_LOAD || load->op == IR_LOCAL_LOAD) &&
                   load->region == inst->region &&
                   follows_counter(fn, inst->region, load->arg[0], 0) &&
                   follows_counter(fn, inst->region, load->arg[1], 0);
    return is_copy ? inst->arg[2] : 0;
}

/* Any array may overlap the one that is loaded. Values that a rule reads have to be replayed. */
static bool may_change(const ir_func *fn, const ir_inst *load, ir_value first, ir_value last)
{
    for (ir_value v = first; v <= last; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool writes = load->op == IR_LOAD
                          ? (ir_usage_of(inst->op) & IR_WRITES) || inst->op == IR_NATIVE
                          : inst->op == IR_LOCAL_STORE && inst->arg[0] == load->arg[0];
        if (writes || inst->op == IR_RULE)
            return true;
    }
    return false;
}

static void try_forward(forwarder *f, const unsigned *usage, ir_value local)
{
    const ir_func *fn = f->r.from;
    local_use *use = &f->of[local];
    ir_value source = use->stores == 1 ? copied_load(fn, use->store) : 0;
    if (!source)
        return;
    const ir_inst *load = ir_at(fn, source);
    const ir_inst *loop = ir_at(fn, load->region);
    ir_value scope_end = loop->region ? ir_at(fn, loop->region)->link : fn->insts.count;
    if (use->first_load < loop->link || use->last_load > scope_end)
        return;

    /* A later trip of a loop comes after all of this one. */
    ir_value last = use->last_load;
    for (ir_value v = ir_at(fn, last)->region; v > loop->region; v = ir_at(fn, v)->region)
        last = ir_at(fn, v)->op == IR_LOOP ? ir_at(fn, v)->link : last;
    if (may_change(fn, load, load->region, last))
        return;

    if (load->op == IR_LOAD) {
        /* A tape would have to log each load from an array that the kernel writes. */
        if (usage[load->root] & IR_WRITES ||
            use->loads > MOST_READS_OF_ARRAY_CELL * runs_of(fn, source))
            return;
    } else {
        local_use *origin = &f->of[load->arg[0]];
        origin->last_load = use->last_load > origin->last_load ? use->last_load : origin->last_load;
        origin->loads += use->loads - runs_of(fn, source);
    }
    use->source = source;
}

/* What `v` of the copy loop is on this trip. */
static ir_value in_trip(forwarder *f, ir_value loop, ir_value v, ir_value trip)
{
    if (v <= loop)
        return v == loop ? trip : f->r.map[v];

    ir_inst inst = *ir_at(f->r.from, v);
    ir_value source = inst.op == IR_LOCAL_LOAD ? f->of[inst.arg[0]].source : 0;
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        inst.arg[i] = in_trip(f, loop, inst.arg[i], trip);
    if (source)
        return in_trip(f, ir_at(f->r.from, source)->region, source, inst.arg[1]);
    return ir_emit(f->r.to, inst);
}

ir_func *pass_forward_copies(arena *memory, const ir_func *fn)
{
    forwarder f = {rewrite_begin(memory, fn), NEW_ARRAY(memory, local_use, fn->insts.count)};
    unsigned *usage = NEW_ARRAY(memory, unsigned, fn->roots.count);
    find_uses(&f);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_is_access(ir_at(fn, v)->op))
            usage[ir_at(fn, v)->root] |= ir_usage_of(ir_at(fn, v)->op);
    }

    /* Backwards, so that a copy of a copy has been decided when the first one is. */
    for (ir_value v = fn->insts.count - 1; v > 0; v--) {
        if (ir_at(fn, v)->op == IR_LOCAL_STORE)
            try_forward(&f, usage, ir_at(fn, v)->arg[0]);
    }

    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        ir_value source = inst->op == IR_LOCAL_LOAD ? f.of[inst->arg[0]].source : 0;
        if (source)
            f.r.map[v] = in_trip(&f, ir_at(fn, source)->region, source, f.r.map[inst->arg[1]]);
        else
            rewrite_copy(&f.r, v);
    }
    return f.r.to;
}
