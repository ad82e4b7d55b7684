#include "codegen/passes/packed.h"

enum {
    DEEPEST_RADIX = 4
};

static bool is_known_at_launch(const ir_func *fn, ir_value v, int depth)
{
    const ir_inst *inst = ir_at(fn, v);
    if (inst->op == IR_CONSTANT || inst->op == IR_PARAM || inst->op == IR_DIM ||
        inst->op == IR_SHAPE)
        return true;
    if (depth == DEEPEST_RADIX || (inst->op != IR_CAST && !ir_is_arithmetic(inst->op)))
        return false;
    for (int i = 0; i < IR_MAX_OPERANDS && inst->arg[i]; i++) {
        if (!is_known_at_launch(fn, inst->arg[i], depth + 1))
            return false;
    }
    return true;
}

bool find_packing(const ir_func *fn, ir_value v, packed_index *out)
{
    const ir_inst *sum = ir_at(fn, v);
    if (sum->op != IR_ADD || sum->type != IR_I32)
        return false;
    for (int low = 0; low < 2; low++) {
        const ir_inst *product = ir_at(fn, sum->arg[!low]);
        if (product->op != IR_MUL || is_known_at_launch(fn, sum->arg[low], 0))
            continue;
        for (int radix = 0; radix < 2; radix++) {
            *out = (packed_index){product->arg[!radix], product->arg[radix], sum->arg[low], low};
            if (is_known_at_launch(fn, out->radix, 0))
                return true;
        }
    }
    return false;
}
