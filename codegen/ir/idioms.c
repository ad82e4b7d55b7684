#include "codegen/ir/idioms.h"

#include <math.h>

#include "codegen/ir/build.h"

bool is_negative_constant(const ir_func *fn, ir_value value)
{
    const ir_inst *inst = ir_at(fn, value);
    return inst->op == IR_CONSTANT && ir_to_double(inst->type, inst->bits) < 0;
}

ir_inst as_select(const ir_func *fn, const ir_inst *inst)
{
    if (inst->op != IR_PHI)
        return *inst;
    return (ir_inst){.op = IR_SELECT,
                     .type = inst->type,
                     .arg = {ir_at(fn, inst->link)->arg[0], inst->arg[0], inst->arg[1]},
                     .loc = inst->loc};
}

ir_value is_finite(ir_func *fn, ir_value value)
{
    ir_value infinity = ir_real(fn, ir_type_of(fn, value), INFINITY);
    return ir_binary(fn, IR_LT, ir_unary(fn, IR_ABS, value), infinity);
}

ir_value is_index_in_range(ir_func *fn, const ir_inst *index)
{
    ir_value from_start = ir_binary(fn, IR_LE, ir_unary(fn, IR_NEG, index->arg[1]), index->arg[0]);
    return ir_binary(fn, IR_AND, from_start, ir_binary(fn, IR_LT, index->arg[0], index->arg[1]));
}

ir_value is_same_element(ir_func *fn, ir_value a, ir_value b)
{
    ir_value same = ir_int(fn, IR_BOOL, true);
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        ir_value indices[] = {ir_at(fn, a)->arg[i], ir_at(fn, b)->arg[i]};
        for (int side = 0; side < 2; side++)
            indices[side] =
                indices[side] ? ir_cast(fn, IR_I64, indices[side]) : ir_int(fn, IR_I64, 0);
        same = ir_binary(fn, IR_AND, same, ir_binary(fn, IR_EQ, indices[0], indices[1]));
    }
    return same;
}

/* Of a part of an address. */
static ir_value is_in_range(ir_func *fn, ir_value part)
{
    ir_inst inst = *ir_at(fn, part);
    if (inst.op == IR_INDEX)
        return is_index_in_range(fn, &inst);
    ir_value all = ir_int(fn, IR_BOOL, true);
    for (int i = 0; i < IR_MAX_OPERANDS && (inst.op == IR_ELEMENT || inst.op == IR_CAST); i++)
        all = ir_binary(fn, IR_AND, all, is_in_range(fn, inst.arg[i]));
    return all;
}

ir_value load_or_zero(ir_func *fn, ir_inst load)
{
    ir_value loaded = ir_variable(fn, ir_real(fn, load.type, 0));
    ir_if(fn, is_in_range(fn, load.arg[0]));
    ir_set(fn, loaded, ir_emit(fn, load));
    ir_end(fn);
    return ir_get(fn, loaded);
}
