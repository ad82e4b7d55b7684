#include "codegen/loops/nest.h"

enum {
    MATH_WORK = 14,
    DIVISION_WORK = 5,
    DEEPEST_INDEX = 8
};

uint32_t ir_work_of(const ir_inst *inst)
{
    if (!ir_is_arithmetic(inst->op))
        return ir_is_access(inst->op) || inst->op == IR_LOCAL_LOAD || inst->op == IR_LOCAL_STORE;
    unsigned traits = ir_ops[inst->op].traits;
    if (!(traits & IR_OP_EXACT))
        return MATH_WORK;
    return traits & IR_OP_SLOW ? DIVISION_WORK : 1;
}

ir_value nest_loop_around(const ir_func *fn, ir_value v)
{
    ir_value region = ir_at(fn, v)->region;
    while (region && ir_at(fn, region)->op != IR_LOOP)
        region = ir_at(fn, region)->region;
    return region;
}

static bool counts_from_end(const ir_func *fn, const ir_inst *inst)
{
    const ir_inst *last = ir_at(fn, inst->arg[0]);
    const ir_inst *loop = ir_at(fn, inst->arg[1]);
    if (inst->op != IR_SUB || loop->op != IR_LOOP || !loop->arg[0])
        return false;
    const ir_inst *trips = ir_at(fn, loop->arg[0]);
    if (last->op == IR_CONSTANT)
        return trips->op == IR_CONSTANT && last->bits + 1 == trips->bits;

    /* The builder folds (n + c) - 1. */
    bool is_shifted = trips->op == IR_ADD && ir_is_constant(fn, trips->arg[1]);
    ir_value base = is_shifted ? trips->arg[0] : loop->arg[0];
    ir_bits shift = (is_shifted ? ir_at(fn, trips->arg[1])->bits : 0) - 1;
    if (!shift)
        return inst->arg[0] == base;
    return last->op == IR_ADD && last->arg[0] == base && ir_is_constant(fn, last->arg[1]) &&
           ir_at(fn, last->arg[1])->bits == shift;
}

static nest_value value_of(const nest *n, ir_value v)
{
    const ir_inst *inst = ir_at(n->fn, v);
    ir_value around = nest_loop_around(n->fn, v);
    nest_value made = {.depth = around ? n->of[around].depth + 1 : 0, .is_formula = true};
    variable_set next_loop = 1U << (AJ_MAX_DIMS + made.depth);
    if (inst->op == IR_LOOP || inst->op == IR_TID) {
        made.varies = inst->op == IR_LOOP ? next_loop : 1U << inst->bits;
        made.position = v;
        made.extent = inst->op == IR_LOOP && nest_is_rectangular(n, v) ? inst->arg[0] : 0;
        return made;
    }

    made.loads = inst->op == IR_LOAD;
    made.is_costly = ir_work_of(inst) > 1;
    bool repeats = made.loads ? n->fn->roots.items[inst->root].constant
                              : (ir_ops[inst->op].traits & IR_OP_PURE) && !ir_can_fault(inst);
    made.is_formula = repeats;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        const nest_value *operand = &n->of[inst->arg[i]];
        made.varies |= operand->varies;
        made.is_formula &= operand->is_formula;
        made.loads |= operand->loads;
        made.is_costly |= operand->is_costly;
    }

    /* A check passes its operand on. */
    if (!repeats && !ir_can_fault(inst))
        made.varies = nest_all_axes(n) | (next_loop - (1U << AJ_MAX_DIMS));
    return made;
}

/* If `inst` adds the counter of a loop of min(total - first, size) trips to `first`: that total. */
static ir_value total_of_chunks(const ir_func *fn, const ir_inst *inst)
{
    const ir_inst *loop = ir_at(fn, inst->arg[1]);
    const ir_inst *trips = ir_at(fn, loop->arg[0]);
    const ir_inst *rest = ir_at(fn, trips->arg[0]);
    bool is_chunk = inst->op == IR_ADD && loop->op == IR_LOOP && trips->op == IR_MIN &&
                    rest->op == IR_SUB && rest->arg[1] == inst->arg[0];
    return is_chunk ? rest->arg[0] : 0;
}

static nest analyse(arena *memory, const ir_func *fn, bool joins_chunks)
{
    nest n = {.fn = fn,
              .variance = ir_analyse_variance(memory, fn, false),
              .uses = ir_count_uses(memory, fn)};
    n.of = NEW_ARRAY(memory, nest_value, fn->insts.count);
    n.of[0].is_formula = true;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        n.of[v] = value_of(&n, v);
        ir_value total =
            joins_chunks && inst->region == inst->arg[1] ? total_of_chunks(fn, inst) : 0;
        bool is_chunk = total && n.variance[total].invariant && n.of[inst->arg[0]].varies == 1;
        if ((!is_chunk && !counts_from_end(fn, inst)) || n.uses[inst->arg[1]] != 1)
            continue;
        nest_value *loop = &n.of[inst->arg[1]];
        loop->position = v;
        loop->extent = is_chunk ? total : loop->extent;
        n.chunk_axes |= is_chunk;
        n.of[v] = (nest_value){.varies = loop->varies, .depth = n.of[v].depth, .is_formula = true};
    }
    return n;
}

nest nest_analyse(arena *memory, const ir_func *fn)
{
    return analyse(memory, fn, false);
}

nest nest_analyse_joining_chunks(arena *memory, const ir_func *fn)
{
    return analyse(memory, fn, true);
}

bool nest_is_rectangular(const nest *n, ir_value loop)
{
    const ir_inst *inst = ir_at(n->fn, loop);
    return inst->type == IR_I32 && n->variance[inst->arg[0]].invariant &&
           !ir_at(n->fn, inst->link)->arg[0];
}

static bool counts_up(const nest *n, ir_value v, variable by, bool through_checks, int depth)
{
    const ir_inst *inst = ir_at(n->fn, v);
    if (by.value ? v == by.value : inst->op == IR_TID && n->of[v].varies == by.bit)
        return true;
    if (depth == DEEPEST_INDEX || (inst->type != IR_I32 && inst->type != IR_I64))
        return false;
    bool passes = inst->op == IR_CAST || (inst->op == IR_INDEX && through_checks);
    if (!passes && inst->op != IR_ADD && inst->op != IR_SUB)
        return false;
    int moving = inst->op == IR_ADD && n->of[inst->arg[1]].varies & by.bit;
    return !(n->of[inst->arg[!moving]].varies & by.bit) &&
           counts_up(n, inst->arg[moving], by, through_checks, depth + 1);
}

bool nest_counts_up(const nest *n, ir_value index, variable by)
{
    return counts_up(n, index, by, false, 0);
}

bool nest_walks_row(const nest *n, ir_value element, variable by)
{
    const ir_inst *inst = ir_at(n->fn, element);
    const ir_root *root = &n->fn->roots.items[inst->root];
    for (uint32_t i = 0; i < IR_MAX_OPERANDS; i++) {
        if (i != root->ndim - 1 && n->of[inst->arg[i]].varies & by.bit)
            return false;
    }
    return root->facts.contiguous && counts_up(n, inst->arg[root->ndim - 1], by, true, 0);
}

bool nest_gathers(const nest *n, const ir_inst *access, variable by)
{
    return n->of[access->arg[0]].varies & by.bit && !nest_walks_row(n, access->arg[0], by);
}

ir_value nest_copy_formula(rewriter *r, ir_value v)
{
    if (!v || r->map[v])
        return r->map[v];
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        nest_copy_formula(r, ir_at(r->from, v)->arg[i]);
    return rewrite_copy(r, v);
}
