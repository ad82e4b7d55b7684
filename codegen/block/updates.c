#include "codegen/block/updates.h"

#include "codegen/block/block.h"
#include "codegen/ir/collisions.h"

typedef struct {
    const ir_func *fn;
    const ir_collisions *lanes;
    ir_value *feeds; /* the latest store that each value was found to decide */
} finder;

static bool is_plain_store(const ir_func *fn, const ir_inst *inst)
{
    bool is_to_tile =
        inst->op == IR_LOCAL_STORE && !inst->bits && ir_at(fn, inst->arg[0])->flags & IR_TILE_CELLS;
    return (inst->op == IR_STORE || is_to_tile) && !block_loop_around(fn, inst->region);
}

static bool loads_cell_of(const ir_func *fn, const ir_inst *load, const ir_inst *store)
{
    bool is_same = store->op == IR_STORE
                       ? load->op == IR_LOAD && load->bits == store->bits
                       : load->op == IR_LOCAL_LOAD && load->arg[1] == store->arg[1];
    return is_same && load->arg[0] == store->arg[0] && !block_loop_around(fn, load->region);
}

static void mark_operands(const finder *f, ir_value v, ir_value store)
{
    const ir_inst *inst = ir_at(f->fn, v);
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        f->feeds[inst->arg[i]] = store;
    if (inst->op == IR_PHI)
        f->feeds[inst->link] = store;
}

/* The latest load of the cell that decides what is stored, or whether; else 0. */
static ir_value find_feeding_load(const finder *f, ir_value store)
{
    const ir_func *fn = f->fn;
    mark_operands(f, store, store);
    for (ir_value region = ir_at(fn, store)->region; region; region = ir_at(fn, region)->region)
        f->feeds[ir_opener(fn, region)] = store;
    for (ir_value v = store - 1; v > 0; v--) {
        if (f->feeds[v] != store)
            continue;
        if (loads_cell_of(fn, ir_at(fn, v), ir_at(fn, store)))
            return v;
        mark_operands(f, v, store);
    }
    return 0;
}

static ir_value find_any_load(const ir_func *fn, const ir_inst *store)
{
    for (ir_value v = store->arg[0]; v < fn->insts.count; v++) {
        if (loads_cell_of(fn, ir_at(fn, v), store))
            return v;
    }
    return 0;
}

static bool only_some_threads_reach(const finder *f, ir_value v)
{
    const ir_func *fn = f->fn;
    for (ir_value region = ir_at(fn, v)->region; region; region = ir_at(fn, region)->region) {
        if (ir_varying_axes(f->lanes, ir_at(fn, ir_opener(fn, region))->arg[0]))
            return true;
    }
    return false;
}

/* Whether the innermost condition around the store is the first to pick threads, and follows the
 * load, as in `if x > y[0] { y[0] = x }`. */
static bool is_picked_by(const finder *f, ir_value store, ir_value load)
{
    ir_value region = ir_at(f->fn, store)->region;
    if (!region || ir_at(f->fn, region)->op != IR_IF || only_some_threads_reach(f, region))
        return false;
    const ir_inst *test = ir_at(f->fn, ir_at(f->fn, region)->arg[0]);
    return test->arg[0] == load || test->arg[1] == load;
}

static shared_update update_of(const finder *f, ir_value v)
{
    const ir_inst *store = ir_at(f->fn, v);
    ir_value cell = store->arg[store->op == IR_LOCAL_STORE];
    ir_value value = store->arg[1 + (store->op == IR_LOCAL_STORE)];
    unsigned shared = ir_shared_axes(f->lanes, v);
    bool is_guarded = only_some_threads_reach(f, v);
    if (!shared ||
        !(is_guarded || ir_varying_axes(f->lanes, cell) || ir_varying_axes(f->lanes, value)))
        return (shared_update){0};

    /* In a flat launch, only the last axis is sure to differ within a block. */
    unsigned differing = shared & ir_axes_that_differ(f->lanes, value, cell);
    unsigned last = f->fn->block.flat_rank ? 1U << (f->fn->block.flat_rank - 1) : 1;
    ir_value load = find_feeding_load(f, v);
    if (load)
        return (shared_update){load,
                               (differing & last) && (!is_guarded || is_picked_by(f, v, load))};
    return (shared_update){differing && store->op == IR_STORE ? find_any_load(f->fn, store) : 0,
                           false};
}

const shared_update *block_find_updates(arena *memory, const ir_func *fn)
{
    shared_update *updates = NEW_ARRAY(memory, shared_update, fn->insts.count);
    if (fn->block.threads == 1 || ir_orders_itself(fn))
        return updates;
    finder f = {fn, ir_analyse_lanes(memory, fn), NEW_ARRAY(memory, ir_value, fn->insts.count)};
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (is_plain_store(fn, ir_at(fn, v)))
            updates[v] = update_of(&f, v);
    }
    return updates;
}
