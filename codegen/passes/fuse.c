/* Fusing multiplies into adds, if the function allows it.
 * Leaves: every float add or sub that remains marked IR_ROUNDED. A later run of this pass then
 *         touches only newer code, so an adjoint's replay keeps the forward kernel's bits. */
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

static bool can_fuse(const ir_func *fn, const ir_inst *inst)
{
    return fn->fuses && (inst->op == IR_ADD || inst->op == IR_SUB) &&
           (inst->type == IR_F32 || inst->type == IR_F64) && !(inst->flags & IR_ROUNDED);
}

/* Emits the sum with its operand `side` as the product. */
static ir_value fuse(rewriter *r, ir_value sum, int side)
{
    ir_inst product = rewrite_operands(r, ir_at(r->from, sum)->arg[side]);
    ir_inst inst = rewrite_operands(r, sum);
    ir_value factor = product.arg[1];
    ir_value addend = inst.arg[!side];
    if (inst.op == IR_SUB && side == 0)
        addend = ir_unary(r->to, IR_NEG, addend);
    if (inst.op == IR_SUB && side == 1)
        factor = ir_unary(r->to, IR_NEG, factor);

    ir_value fused = ir_ternary(r->to, IR_FMA, product.arg[0], factor, addend);
    ir_name(r->to, fused, inst.text);
    return fused;
}

static bool has_minus(const ir_func *fn, const ir_inst *product)
{
    return (ir_at(fn, product->arg[0])->op == IR_NEG) != (ir_at(fn, product->arg[1])->op == IR_NEG);
}

/* Such as a * a - b * b, which is zero for equal operands only if both products round alike. */
static bool is_difference_of_products(const ir_func *fn, const ir_inst *sum)
{
    const ir_inst *left = ir_at(fn, sum->arg[0]);
    const ir_inst *right = ir_at(fn, sum->arg[1]);
    if (left->op != IR_MUL || right->op != IR_MUL)
        return false;
    return sum->op == IR_SUB || has_minus(fn, left) != has_minus(fn, right);
}

/* A product that is used elsewhere stays rounded, so that each use sees one value. */
static int product_side(const ir_func *fn, const ir_inst *sum, const uint32_t *uses)
{
    if (is_difference_of_products(fn, sum))
        return -1;
    for (int side = 1; side >= 0; side--) {
        const ir_inst *operand = ir_at(fn, sum->arg[side]);
        if (operand->op == IR_MUL && uses[sum->arg[side]] == 1 && operand->region == sum->region)
            return side;
    }
    return -1;
}

ir_func *pass_fuse(arena *memory, const ir_func *fn)
{
    const uint32_t *uses = ir_count_uses(memory, fn);
    rewriter r = rewrite_begin(memory, fn);
    r.to->flags = IR_ROUNDED;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        int side = can_fuse(fn, ir_at(fn, v)) ? product_side(fn, ir_at(fn, v), uses) : -1;
        if (side >= 0)
            r.map[v] = fuse(&r, v, side);
        else
            rewrite_copy(&r, v);
    }
    return r.to;
}
