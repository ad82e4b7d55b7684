#include "codegen/loops/trips.h"

enum {
    DEEPEST_COMPARISON = 10
};

/* ----------------------------------------------------------------------------------- reductions */

/* The operation by which an instruction updates a partial result, or IR_NONE if it only passes one
 * on. `from` has a bit for each operand that is one. IR_OP_COUNT if it does anything else. */
static ir_op update_of(const ir_inst *inst, unsigned from)
{
    enum {
        A = 1,
        B = 2,
        C = 4
    };
    switch (inst->op) {
    case IR_ADD:
    case IR_MIN:
    case IR_MAX:
        return from == A || from == B ? inst->op : IR_OP_COUNT;
    case IR_SUB:
        return from == A ? IR_ADD : IR_OP_COUNT;
    case IR_FMA:
        return from == C ? IR_ADD : IR_OP_COUNT;
    case IR_SELECT:
        return from == (B | C) ? IR_NONE : IR_OP_COUNT;
    case IR_PHI:
    case IR_CARRY:
        return from == (A | B) ? IR_NONE : IR_OP_COUNT;
    case IR_RESULT:
        return IR_NONE;
    default:
        return IR_OP_COUNT;
    }
}

static unsigned operands_in(const ir_inst *inst, const bool *set)
{
    unsigned found = 0;
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        found |= (unsigned)set[inst->arg[i]] << i;
    return found;
}

/* IR_NONE unless the carry is only ever combined with values that do not depend on it. */
static ir_op combiner_of(arena *memory, const ir_func *fn, ir_value loop, ir_value carry)
{
    ir_value end = ir_at(fn, loop)->link;
    bool *is_partial = NEW_ARRAY(memory, bool, fn->insts.count);
    is_partial[carry] = true;
    for (ir_value v = ir_loop_body(fn, loop); v < end; v++)
        is_partial[v] = operands_in(ir_at(fn, v), is_partial) != 0;

    ir_op combiner = IR_NONE;
    for (ir_value v = loop + 1; v < end; v++) {
        unsigned from = operands_in(ir_at(fn, v), is_partial);
        ir_op update = from && v != carry ? update_of(ir_at(fn, v), from) : IR_NONE;
        if (update == IR_OP_COUNT || (update && combiner && update != combiner))
            return IR_NONE;
        combiner = update ? update : combiner;
    }
    bool can_exchange = ir_type_size(ir_type_of(fn, carry)) >= sizeof(int32_t);
    return is_partial[ir_at(fn, carry)->arg[1]] && can_exchange ? combiner : IR_NONE;
}

/* Adjoints compare each gradient with zero, only to keep infinities out. */
static bool is_choice(const ir_func *fn, const ir_inst *inst)
{
    switch (inst->op) {
    case IR_NE:
        return !ir_is_constant(fn, inst->arg[1]) || ir_at(fn, inst->arg[1])->bits;
    case IR_EQ:
    case IR_LT:
    case IR_LE:
    case IR_MIN:
    case IR_MAX:
    case IR_ABS:
    case IR_COPYSIGN:
    case IR_REM:
    case IR_FLOOR:
    case IR_CEIL:
    case IR_TRUNC:
    case IR_ROUND:
    case IR_RINT:
        return true;
    case IR_CAST:
        return !ir_is_float(inst->type);
    default:
        return false;
    }
}

static bool decides_anything(arena *memory, const ir_func *fn, ir_value sum)
{
    bool *follows = NEW_ARRAY(memory, bool, fn->insts.count);
    bool *is_stored = NEW_ARRAY(memory, bool, fn->roots.count); /* by alias */
    follows[sum] = true;
    for (bool changed = true; changed;) {
        changed = false;
        for (ir_value v = 1; v < fn->insts.count; v++) {
            const ir_inst *inst = ir_at(fn, v);
            bool *stored =
                ir_is_access(inst->op) ? &is_stored[fn->roots.items[inst->root].facts.alias] : NULL;
            if (follows[v] || !(operands_in(inst, follows) || (inst->op == IR_LOAD && *stored)))
                continue;
            if (is_choice(fn, inst))
                return true;
            if (inst->op == IR_NE)
                continue;
            follows[v] = changed = true;
            if (inst->op == IR_LOCAL_STORE)
                follows[inst->arg[0]] = true;
            else if (stored)
                *stored = true;
        }
    }
    return false;
}

/* --------------------------------------------------------------------------------------- memory */

/* Whether each trip has cells of its own in the array that `write` is to. */
static bool keeps_trips_apart(const nest *n, ir_value loop, const ir_inst *write)
{
    const ir_func *fn = n->fn;
    const ir_root *root = &fn->roots.items[write->root];
    const ir_inst *element = ir_at(fn, write->arg[0]);
    variable position = nest_variable(n, loop);
    unsigned axes = 0;
    for (uint32_t axis = 0; axis < root->ndim && !root->facts.self_overlaps; axis++) {
        bool has_inner_loop = n->of[element->arg[axis]].varies >= position.bit << 1;
        axes |= (unsigned)(!has_inner_loop && nest_counts_up(n, element->arg[axis], position))
                << axis;
    }
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link; v++) {
        const ir_inst *other = ir_at(fn, v);
        if (!ir_is_access(other->op) ||
            fn->roots.items[other->root].facts.alias != root->facts.alias)
            continue;
        const ir_facts *facts = &fn->roots.items[other->root].facts;
        bool lie_alike = (facts->coincides || facts->alias == (uint32_t)other->root) &&
                         (root->facts.coincides || root->facts.alias == (uint32_t)write->root);
        if (other->root != write->root && !lie_alike)
            return false;
        for (uint32_t axis = 0; axis < root->ndim; axis++) {
            if (ir_at(fn, other->arg[0])->arg[axis] != element->arg[axis])
                axes &= ~(1U << axis);
        }
    }
    return axes;
}

bool walks_own_row(const nest *n, ir_value loop)
{
    for (ir_value v = loop + 1; v < ir_at(n->fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(n->fn, v);
        if (ir_is_access(inst->op) && nest_gathers(n, inst, nest_axis(n->fn->rank - 1)) &&
            nest_walks_row(n, inst->arg[0], nest_variable(n, loop)))
            return true;
    }
    return false;
}

ir_op *find_reductions(arena *memory, const nest *n, ir_value loop)
{
    const ir_func *fn = n->fn;
    const ir_inst *opener = ir_at(fn, loop);
    if (opener->type != IR_I32 || ir_at(fn, opener->link)->arg[0])
        return NULL;
    for (ir_value v = loop + 1; v < opener->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        bool writes = ir_usage_of(inst->op) & IR_WRITES;
        if ((inst->op == IR_LOCAL_STORE && inst->arg[0] < loop) ||
            (writes && ir_shared_usage(fn, inst->root) != IR_ACCUMULATES &&
             !keeps_trips_apart(n, loop, inst)))
            return NULL;
    }

    ir_value body = ir_loop_body(fn, loop);
    ir_op *combiners = NEW_ARRAY(memory, ir_op, body - loop);
    for (ir_value carry = loop + 1; carry < body; carry++) {
        ir_op combiner = combiners[carry - loop] = combiner_of(memory, fn, loop, carry);
        bool rounds = combiner == IR_ADD && ir_is_float(ir_type_of(fn, carry));
        if (!combiner || (rounds && decides_anything(memory, fn, carry)))
            return NULL;
    }
    return combiners;
}

/* -------------------------------------------------------------------------------- equal values */

static bool agree(const nest *n, const ir_value loops[2], ir_value a, ir_value b, int depth)
{
    if (a == n->of[loops[0]].position || b == n->of[loops[1]].position)
        return a == n->of[loops[0]].position && b == n->of[loops[1]].position;
    if (a == b)
        return true;
    const ir_inst *x = ir_at(n->fn, a);
    const ir_inst *y = ir_at(n->fn, b);
    bool repeats =
        x->op == IR_LOAD ? n->fn->roots.items[x->root].constant : ir_ops[x->op].traits & IR_OP_PURE;
    if (!repeats || depth == DEEPEST_COMPARISON || x->op != y->op || x->type != y->type ||
        x->bits != y->bits || x->root != y->root)
        return false;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        if (!agree(n, loops, x->arg[i], y->arg[i], depth + 1))
            return false;
    }
    return true;
}

bool trips_agree(const nest *n, ir_value earlier, ir_value a, ir_value later, ir_value b)
{
    return agree(n, (ir_value[]){earlier, later}, a, b, 0);
}
