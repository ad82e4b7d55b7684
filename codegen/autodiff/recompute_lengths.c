/* Lengths that outlive their phase of a block (codegen/block/fission.c).
 *
 * A thread keeps such a value in its cell of a tile, which hides what it was made of. So where a
 * later phase tests it, or multiplies it with more of the same vector, the thread computes it
 * again. That gives the same bits. What cannot be computed again gets cells of its own.
 *
 * Leaves: equal loads to merge, and dead cells. */
#include "codegen/autodiff/condition.h"
#include "codegen/autodiff/lengths.h"
#include "codegen/autodiff/partials.h"
#include "codegen/block/block.h"
#include "codegen/ir/liveness.h"
#include "codegen/ir/rewrite.h"

enum {
    SET_BITS = 64,
    DEEPEST_VALUE = 200
};

/* Each is a set of lengths, by their numbers modulo SET_BITS. */
typedef struct {
    uint64_t lengths; /* that it comes from */
    uint64_t hidden;  /* those of them that came through a tile */
    uint64_t vectors; /* whose vectors share a source with it */
    uint64_t wanted;  /* of a parallel loop, or at 0 outside them: those to compute again there */
} relation;

typedef struct {
    bool needs_cells;
    ir_value cells;
    ir_value again; /* its latest new value, */
    ir_value lane;  /* and for which thread */
} value_state;

typedef struct {
    rewriter r;
    relation *relations;
    value_state *of;
    const ir_value *next_store;
} job;

/* ------------------------------------------------------------------------------------ analysis */

static bool loads_from_tile(const ir_func *fn, const ir_inst *inst)
{
    return inst->op == IR_LOCAL_LOAD && ir_at(fn, inst->arg[0])->flags & IR_TILE_CELLS;
}

/* Numbers the lengths, and marks what their vectors are made of. Gives the same for each root. */
static const uint64_t *mark_sources(job *j, arena *memory)
{
    const ir_func *fn = j->r.from;
    uint64_t *of_root = NEW_ARRAY(memory, uint64_t, fn->roots.count);
    unsigned count = 0;
    for (ir_value v = fn->insts.count - 1; v > 0; v--) {
        const ir_inst *inst = ir_at(fn, v);
        relation *own = &j->relations[v];
        if (length_components(fn, v).count || squared_components(fn, v).count > 1)
            own->lengths = own->vectors |= UINT64_C(1) << count++ % SET_BITS;
        if (inst->op == IR_LOAD)
            of_root[inst->root] |= own->vectors;
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            const ir_inst *operand = ir_at(fn, inst->arg[i]);
            if (ir_is_float(operand->type) && operand->op != IR_CONSTANT)
                j->relations[inst->arg[i]].vectors |= own->vectors;
        }
    }
    return of_root;
}

static uint64_t meeting_at(const job *j, const ir_inst *inst)
{
    relation a = j->relations[inst->arg[0]];
    relation b = j->relations[inst->arg[1]];
    if (is_product(inst->op) || inst->op == IR_DIV)
        return (a.hidden & b.vectors) | (b.hidden & a.vectors);
    bool is_choice = inst->op == IR_IF || inst->op == IR_SELECT;
    return is_choice ? a.hidden : 0;
}

/* Gives whether any length is wanted. */
static bool find_meetings(job *j, const uint64_t *of_root)
{
    const ir_func *fn = j->r.from;
    uint64_t any = 0;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        uint64_t meeting = meeting_at(j, inst);
        j->relations[block_loop_around(fn, inst->region)].wanted |= meeting;
        any |= meeting;
        if (!ir_is_float(inst->type) && inst->type != IR_BOOL)
            continue;

        relation *made = &j->relations[inst->op == IR_LOCAL_STORE ? inst->arg[0] : v];
        ir_inst computed = as_select(fn, inst);
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            made->lengths |= j->relations[computed.arg[i]].lengths;
            made->hidden |= j->relations[computed.arg[i]].hidden;
            made->vectors |= j->relations[computed.arg[i]].vectors;
        }
        made->vectors |= inst->op == IR_LOAD ? of_root[inst->root] : 0;
        made->hidden |= loads_from_tile(fn, inst) ? made->lengths : 0;
    }
    return any != 0;
}

/* ------------------------------------------------------------------------------------ rewriting */

/* The region of a parallel loop that all of the launch's threads run. */
static ir_value body_of(const ir_func *fn, ir_value loop, ir_value v)
{
    ir_value body = loop;
    for (ir_value region = ir_at(fn, v)->region; region != loop; region = ir_at(fn, region)->region)
        body = ir_at(fn, region)->flags & IR_THREAD_EXISTS ? region : body;
    return body;
}

/* The store that a load surely gets, in which each thread filled its own cell; or 0. */
static ir_value store_behind(const job *j, ir_value load)
{
    const ir_func *fn = j->r.from;
    const ir_inst *inst = ir_at(fn, load);
    ir_value store = loads_from_tile(fn, inst) ? j->next_store[inst->arg[0]] : 0;
    const ir_inst *write = ir_at(fn, store);
    ir_value loop = block_loop_around(fn, write->region);
    if (write->op != IR_LOCAL_STORE || write->bits || j->next_store[store] || !loop ||
        write->arg[1] != loop || ir_at(fn, loop)->link > load ||
        write->region != body_of(fn, loop, store) ||
        ir_at(fn, loop)->region != ir_at(fn, inst->arg[0])->region ||
        !ir_equals(fn, ir_at(fn, loop)->arg[0], (double)ir_at(fn, inst->arg[0])->bits))
        return 0;
    return store;
}

static ir_value compute_again(job *j, ir_value v, ir_value lane, int depth);

static ir_value from_operands(job *j, ir_inst inst, ir_value lane, int depth)
{
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        inst.arg[i] = compute_again(j, inst.arg[i], lane, depth + 1);
    inst.flags |= ir_can_fault(&inst) ? IR_REMOVABLE : 0;
    return ir_emit(j->r.to, inst);
}

/* Emits an old value as the thread `lane` had it. Both sides of a branch are computed, but for what
 * they load or check. */
static ir_value compute_again(job *j, ir_value v, ir_value lane, int depth)
{
    const ir_func *fn = j->r.from;
    ir_inst inst = as_select(fn, ir_at(fn, v));
    ir_value loop = block_loop_around(fn, ir_at(fn, v)->region);
    value_state *state = &j->of[v];
    if (!loop)
        return block_is_parallel(fn, v) ? lane : j->r.map[v];
    if (state->lane == lane && is_in_scope(j->r.to, state->again))
        return state->again;

    bool is_sure = ir_at(fn, v)->region == body_of(fn, loop, v);
    bool is_steady = inst.op == IR_LOAD && !(ir_shared_usage(fn, inst.root) & IR_WRITES);
    bool repeats =
        is_sure ? is_pure(inst.op) || is_steady : is_pure(inst.op) && !ir_can_fault(&inst);
    ir_value store = inst.arg[1] == loop ? store_behind(j, v) : 0;
    bool has_room = depth < DEEPEST_VALUE || inst.type == IR_ADDRESS;
    if (store && has_room) {
        state->again = compute_again(j, ir_at(fn, store)->arg[2], lane, depth + 1);
    } else if (repeats && has_room) {
        state->again = from_operands(j, inst, lane, depth);
    } else {
        state->needs_cells = true;
        state->again = state->cells ? ir_local_load(j->r.to, state->cells, lane)
                                    : ir_real(j->r.to, inst.type, 0);
    }
    state->lane = lane;
    return state->again;
}

/* The store behind a wanted load of a thread's own cell, or of the first thread's outside a phase.
 */
static ir_value wanted_store(const job *j, ir_value load)
{
    const ir_func *fn = j->r.from;
    const ir_inst *inst = ir_at(fn, load);
    ir_value store = store_behind(j, load);
    ir_value loop = store ? block_loop_around(fn, inst->region) : 0;
    if (!store || !(j->relations[load].vectors & j->relations[loop].wanted))
        return 0;
    if (!loop)
        return inst->type == IR_BOOL && ir_equals(fn, inst->arg[1], 0) ? store : 0;
    bool exists = !fn->block.flat_rank || body_of(fn, loop, load) != loop;
    return inst->arg[1] == loop && exists ? store : 0;
}

static void declare_cells(job *j, ir_value loop)
{
    const ir_func *fn = j->r.from;
    ir_inst cells = {.op = IR_LOCAL, .flags = IR_TILE_CELLS};
    cells.bits = ir_at(fn, ir_at(fn, loop)->arg[0])->bits;
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        cells.type = ir_type_of(fn, v);
        j->of[v].cells = j->of[v].needs_cells ? ir_emit(j->r.to, cells) : 0;
    }
}

/* At a region's end, and so after the rule of any custom derivative. */
static void fill_cells(job *j, ir_value end)
{
    const ir_func *fn = j->r.from;
    ir_value region = ir_at(fn, end - 1)->region;
    ir_value loop = block_loop_around(fn, region);
    for (ir_value v = region + 1; v < end && loop && ir_at(fn, region)->link == end; v++) {
        if (j->of[v].cells && ir_at(fn, v)->region == region)
            ir_local_store(j->r.to, j->of[v].cells, j->r.map[loop], j->r.map[v]);
    }
}

static void rewrite(job *j)
{
    const ir_func *fn = j->r.from;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        ir_value store = wanted_store(j, v);
        j->of[v].lane = 0;
        if (block_is_parallel(fn, v))
            declare_cells(j, v);
        if (inst->op == IR_ELSE || inst->op == IR_END)
            fill_cells(j, v);
        if (inst->op == IR_RULE)
            v = rewrite_rule(&j->r, v);
        else if (store)
            j->r.map[v] = compute_again(j, ir_at(fn, store)->arg[2], j->r.map[inst->arg[1]], 0);
        else
            rewrite_copy(&j->r, v);
    }
}

ir_func *pass_recompute_lengths(arena *memory, const ir_func *fn)
{
    job j = {.r = rewrite_begin(memory, fn)};
    j.relations = NEW_ARRAY(memory, relation, fn->insts.count);
    j.of = NEW_ARRAY(memory, value_state, fn->insts.count);
    if (!find_meetings(&j, mark_sources(&j, memory)))
        return NULL;

    j.next_store = ir_chain_stores(memory, fn);

    /* The first round only finds which values need cells. */
    rewrite(&j);
    j.r = rewrite_begin(memory, fn);
    rewrite(&j);
    return j.r.to;
}
