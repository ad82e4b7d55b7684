/* Control flow simplification.
 * Leaves: no branch on a constant but calls, selects in place of small branches without effects,
 * and no carry that never changes. */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

enum {
    LARGEST_FLATTENED = 16 /* operations in both branches together */
};

static bool is_cheap(const ir_inst *inst)
{
    switch (inst->op) {
    case IR_PARAM:
    case IR_TID:
    case IR_DIM:
    case IR_SHAPE:
    case IR_CAST:
    case IR_BITCAST:
    case IR_PHI:
        return true;
    default:
        return (ir_ops[inst->op].traits & (IR_OP_EXACT | IR_OP_SLOW)) == IR_OP_EXACT;
    }
}

static bool can_flatten(const ir_func *fn, ir_value branch)
{
    if (fn->keeps_branches || ir_at(fn, branch)->flags & IR_RARE)
        return false;
    unsigned size = 0;
    ir_value end = ir_end_of(fn, branch);
    for (ir_value v = branch + 1; v < end; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_CONSTANT || inst->op == IR_ELSE || inst->op == IR_END)
            continue;
        if ((inst->op != IR_IF && !is_cheap(inst)) || ++size > LARGEST_FLATTENED)
            return false;
    }
    return true;
}

static void simplify_range(rewriter *r, ir_value first, ir_value last);

/* Copies the branches that can run without an IF around them, and selects their results. */
static void flatten(rewriter *r, ir_value branch, ir_value condition)
{
    ir_value otherwise = ir_at(r->from, branch)->link;
    ir_value end = ir_end_of(r->from, branch);
    bool known = ir_is_constant(r->to, condition);
    bool taken = known && ir_at(r->to, condition)->bits;
    if (!known || taken)
        simplify_range(r, branch + 1, otherwise);
    if (!taken)
        simplify_range(r, otherwise + 1, end);

    ir_value after = ir_next(r->from, branch);
    for (ir_value phi = end + 1; phi < after; phi++) {
        ir_inst inst = rewrite_operands(r, phi);
        r->map[phi] = known ? inst.arg[!taken]
                            : ir_ternary(r->to, IR_SELECT, condition, inst.arg[0], inst.arg[1]);
        ir_name(r->to, r->map[phi], inst.text);
    }
}

static void simplify_if(rewriter *r, ir_value branch)
{
    ir_value condition = r->map[ir_at(r->from, branch)->arg[0]];
    bool is_call = ir_at(r->from, branch)->flags & IR_CALL;
    if ((ir_is_constant(r->to, condition) && !is_call) || can_flatten(r->from, branch)) {
        flatten(r, branch, condition);
        return;
    }
    ir_value otherwise = ir_at(r->from, branch)->link;
    ir_value end = ir_end_of(r->from, branch);
    rewrite_copy(r, branch);
    simplify_range(r, branch + 1, otherwise);
    rewrite_copy(r, otherwise);
    simplify_range(r, otherwise + 1, end);
    rewrite_range(r, end, ir_next(r->from, branch));
}

static bool never_changes(const ir_func *fn, ir_value carry)
{
    const ir_inst *inst = ir_at(fn, carry);
    return inst->arg[1] == carry || inst->arg[1] == inst->arg[0];
}

static void simplify_loop(rewriter *r, ir_value loop)
{
    ir_value body = ir_loop_body(r->from, loop);
    ir_value end = ir_end_of(r->from, loop);
    rewrite_copy(r, loop);
    for (ir_value carry = loop + 1; carry < body; carry++) {
        if (never_changes(r->from, carry))
            r->map[carry] = r->map[ir_at(r->from, carry)->arg[0]];
        else
            rewrite_copy(r, carry);
    }
    simplify_range(r, body, end);
    rewrite_copy(r, end);

    ir_value after = ir_next(r->from, loop);
    for (ir_value result = end + 1; result < after; result++) {
        ir_value carry = ir_at(r->from, result)->arg[0];
        if (never_changes(r->from, carry))
            r->map[result] = r->map[carry];
        else
            rewrite_copy(r, result);
    }
}

static void simplify_range(rewriter *r, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last;) {
        ir_op op = ir_at(r->from, v)->op;
        if (op == IR_IF)
            simplify_if(r, v);
        else if (op == IR_LOOP)
            simplify_loop(r, v);
        else
            rewrite_copy(r, v);
        v = op == IR_RULE ? v + 1 : ir_next(r->from, v);
    }
}

ir_func *pass_simplify(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    simplify_range(&r, 1, fn->insts.count);
    return r.to;
}
