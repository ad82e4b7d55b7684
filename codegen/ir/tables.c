#include "codegen/ir/tables.h"

#include "codegen/ir/liveness.h"

enum {
    DEEPEST_INDEX = 8
};

typedef struct {
    const ir_func *fn;
    liveness live;
    bool *told; /* each value: threads that store to one cell agree on it */
    bool *tables;
} agreement;

ir_value ir_table_load(const ir_func *fn, ir_value index)
{
    index = ir_index_as_written(fn, index);
    const ir_inst *inst = ir_at(fn, index);
    if (inst->op != IR_LOAD || !ir_holds_indices(inst->type) ||
        ir_at(fn, inst->arg[0])->op != IR_ELEMENT)
        return 0;
    return fn->roots.items[inst->root].element_size == ir_type_size(inst->type) ? index : 0;
}

/* ------------------------------------------------------------------------------------- segments */

/* The operand that goes with `one` in an instruction of that kind, or 0. */
static ir_value other_operand(const ir_func *fn, ir_value v, ir_op op, ir_value one)
{
    const ir_inst *inst = ir_at(fn, v);
    if (inst->op != op || (inst->arg[0] != one && inst->arg[1] != one))
        return 0;
    return inst->arg[inst->arg[0] == one];
}

static ir_value place_of(const ir_func *fn, ir_value load)
{
    return ir_index_as_written(fn, ir_at(fn, ir_at(fn, load)->arg[0])->arg[0]);
}

static bool loads_the_next(const ir_func *fn, ir_value start, ir_value end)
{
    if (!end || ir_table_load(fn, start) != start || ir_table_load(fn, end) != end)
        return false;
    int32_t table = ir_at(fn, start)->root;
    if (ir_at(fn, end)->root != table || fn->roots.items[table].ndim != 1 ||
        ir_shared_usage(fn, table) != IR_READS)
        return false;
    return ir_equals(fn, other_operand(fn, place_of(fn, end), IR_ADD, place_of(fn, start)), 1);
}

ir_segment ir_find_segment(const ir_func *fn, ir_value index)
{
    ir_value add = ir_index_as_written(fn, index);
    const ir_inst *sum = ir_at(fn, add);
    for (int side = 0; side < 2 && sum->op == IR_ADD; side++) {
        ir_value start = sum->arg[side];
        const ir_inst *counter = ir_at(fn, sum->arg[!side]);
        const ir_inst *trips = ir_at(fn, counter->arg[0]);
        if (counter->op == IR_LOOP && trips->op == IR_SUB && trips->arg[1] == start &&
            loads_the_next(fn, start, other_operand(fn, trips->arg[0], IR_MAX, start)))
            return (ir_segment){add, start};
    }
    return (ir_segment){0};
}

ir_value ir_load_told_by(const ir_func *fn, ir_value index)
{
    const ir_inst *inst = ir_at(fn, ir_index_as_written(fn, index));
    for (int side = 0; side < 2 && inst->op == IR_ADD && inst->flags & IR_SEGMENT; side++) {
        const ir_inst *start = ir_at(fn, inst->arg[side]);
        if (start->op == IR_LOAD && start->flags & IR_SEGMENT)
            return inst->arg[side];
    }
    return inst->flags & IR_ONE_TO_ONE ? ir_table_load(fn, index) : 0;
}

/* ------------------------------------------------------------------------------------ agreement */

static bool differs_between_threads(const ir_func *fn, const ir_inst *inst)
{
    if (inst->op == IR_LOAD)
        return ir_shared_usage(fn, inst->root) & IR_WRITES;
    return inst->op == IR_TID || inst->op == IR_NATIVE || ir_is_atomic(inst->op);
}

/* Whether threads compute all that is kept alike, if they agree on what is given. */
static bool is_kept_alike(const liveness *live)
{
    for (uint32_t i = 0; i < live->found_count; i++) {
        ir_value v = live->found[i];
        if (!(live->given && live->given[v]) &&
            differs_between_threads(live->fn, ir_at(live->fn, v)))
            return false;
    }
    return true;
}

static bool is_uniform(agreement *a, ir_value v)
{
    liveness_restart(&a->live, 1, a->fn->insts.count);
    liveness_keep(&a->live, v);
    return is_kept_alike(&a->live);
}

static bool is_natural_constant(const ir_func *fn, ir_value v)
{
    return ir_is_constant(fn, v) && (int64_t)ir_at(fn, v)->bits >= 0;
}

/* Whether an index is negative in all threads or in none, so that no two wrap onto one. */
static bool has_one_sign(agreement *a, ir_value v, int depth)
{
    const ir_inst *inst = ir_at(a->fn, v);
    ir_type from = ir_type_of(a->fn, inst->arg[0]);
    if (depth == DEEPEST_INDEX)
        return false;
    switch (inst->op) {
    case IR_CONSTANT:
    case IR_TID:
        return true;
    case IR_MAX:
        return is_natural_constant(a->fn, inst->arg[0]) || is_natural_constant(a->fn, inst->arg[1]);
    case IR_CAST:
        return from == IR_I32 ? has_one_sign(a, inst->arg[0], depth + 1)
                              : from == IR_U32 && inst->type == IR_I64;
    case IR_PHI:
        return is_uniform(a, inst->link) && has_one_sign(a, inst->arg[0], depth + 1) &&
               has_one_sign(a, inst->arg[1], depth + 1);
    default:
        return false;
    }
}

static bool is_one_to_one(const agreement *a, int32_t table)
{
    if (ir_shared_usage(a->fn, table) != IR_READS)
        return false;
    if (a->tables)
        a->tables[table] = true;
    return a->tables || a->fn->roots.items[table].facts.one_to_one;
}

/* Marks a value that the cell tells, and those that it tells in turn. */
static void tell(agreement *a, ir_value v, int depth)
{
    const ir_inst *inst = ir_at(a->fn, v);
    if (!v || depth == DEEPEST_INDEX || ir_is_in_loop(a->fn, inst))
        return;
    a->told[v] = true;

    ir_value load = ir_table_load(a->fn, v);
    ir_type from = ir_type_of(a->fn, inst->arg[0]);
    bool widens = inst->op == IR_CAST && ir_is_integer(from) && inst->type == IR_I64;
    if (load && is_one_to_one(a, ir_at(a->fn, load)->root)) {
        const ir_inst *element = ir_at(a->fn, ir_at(a->fn, load)->arg[0]);
        for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
            tell(a, element->arg[axis], depth + 1);
    } else if (widens || (inst->op == IR_INDEX && has_one_sign(a, inst->arg[0], 0))) {
        tell(a, inst->arg[0], depth + 1);
    }
}

static bool is_store_to(const ir_inst *inst, int32_t root)
{
    return inst->op == IR_STORE && inst->root == root;
}

/* The index that all stores to the root have on an axis, or 0. */
static ir_value common_index(const ir_func *fn, int32_t root, uint32_t axis)
{
    ir_value index = 0;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (!is_store_to(ir_at(fn, v), root))
            continue;
        const ir_inst *element = ir_at(fn, ir_at(fn, v)->arg[0]);
        if (element->op != IR_ELEMENT || (index && element->arg[axis] != index))
            return 0;
        index = element->arg[axis];
    }
    return index;
}

static bool has_cells_of_its_own(const ir_func *fn, int32_t root)
{
    const ir_root *roots = fn->roots.items;
    for (int32_t other = 0; other < (int32_t)fn->roots.count; other++) {
        if (other != root && roots[other].usage &&
            roots[other].facts.alias == roots[root].facts.alias)
            return false;
    }
    return !roots[root].facts.self_overlaps;
}

bool ir_stores_agree(arena *memory, const ir_func *fn, int32_t root, bool *tables)
{
    if (fn->block.threads || !has_cells_of_its_own(fn, root))
        return false;
    agreement a = {.fn = fn, .live = liveness_begin(memory, fn)};
    a.told = NEW_ARRAY(memory, bool, fn->insts.count);
    a.tables = tables;
    for (uint32_t axis = 0; axis < fn->roots.items[root].ndim; axis++)
        tell(&a, common_index(fn, root, axis), 0);

    liveness_restart(&a.live, 1, fn->insts.count);
    a.live.given = a.told;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (is_store_to(ir_at(fn, v), root))
            liveness_keep(&a.live, v);
    }
    return is_kept_alike(&a.live);
}
