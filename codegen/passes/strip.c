/* Removal of what serves only differentiation.
 * Leaves: no rule, and plain values in place of marks, MASKED and REPLAYED. */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

static ir_value select_or_zero(rewriter *r, ir_value masked)
{
    ir_inst inst = rewrite_operands(r, masked);
    return ir_ternary(r->to, IR_SELECT, inst.arg[1], inst.arg[0], ir_real(r->to, inst.type, 0));
}

/* The operand of a sum that is masked and used nowhere else, or -1. */
static int masked_side(const ir_func *fn, const ir_inst *inst, const uint32_t *uses)
{
    if (inst->op != IR_ADD && inst->op != IR_SUB)
        return -1;
    for (int side = 1; side >= (inst->op == IR_SUB); side--) {
        if (ir_at(fn, inst->arg[side])->op == IR_MASKED && uses[inst->arg[side]] == 1)
            return side;
    }
    return -1;
}

/* Masks the whole sum instead of its term, which makes one predicated FMA on most hardware. */
static ir_value mask_sum(rewriter *r, ir_value sum, int side)
{
    ir_inst masked = rewrite_operands(r, ir_at(r->from, sum)->arg[side]);
    ir_inst inst = rewrite_operands(r, sum);
    inst.arg[side] = masked.arg[0];
    return ir_emit(r->to, (ir_inst){.op = IR_SELECT,
                                    .type = inst.type,
                                    .flags = IR_SKIPS_TERM,
                                    .arg = {masked.arg[1], ir_emit(r->to, inst), inst.arg[!side]}});
}

ir_func *pass_strip(arena *memory, const ir_func *fn)
{
    const uint32_t *uses = ir_count_uses(memory, fn);
    rewriter r = rewrite_begin(memory, fn);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        int side = masked_side(fn, inst, uses);
        if (inst->op == IR_RULE)
            v = inst->link;
        else if (ir_is_mark(inst->op))
            r.map[v] = r.map[inst->arg[0]];
        else if (inst->op == IR_REPLAYED)
            r.map[v] = r.map[inst->arg[1]];
        else if (inst->op == IR_MASKED)
            r.map[v] = select_or_zero(&r, v);
        else if (side >= 0)
            r.map[v] = mask_sum(&r, v, side);
        else
            rewrite_copy(&r, v);
    }
    return r.to;
}
