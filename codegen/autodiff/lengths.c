#include "codegen/autodiff/lengths.h"

#include "codegen/autodiff/partials.h"
#include "codegen/ir/build.h"

static bool collect_squares(const ir_func *fn, ir_value sum, ir_value region, int depth,
                            components *found)
{
    const ir_inst *inst = ir_at(fn, sum);
    if (inst->region != region || depth > MOST_COMPONENTS || found->count == MOST_COMPONENTS)
        return false;
    if (inst->op == IR_ADD)
        return collect_squares(fn, inst->arg[0], region, depth + 1, found) &&
               collect_squares(fn, inst->arg[1], region, depth + 1, found);
    if (!is_square(inst) ||
        (inst->op == IR_FMA && !collect_squares(fn, inst->arg[2], region, depth + 1, found)) ||
        found->count == MOST_COMPONENTS)
        return false;
    found->items[found->count++] = inst->arg[0];
    return true;
}

components squared_components(const ir_func *fn, ir_value sum)
{
    components found = {0};
    if (!ir_is_float(ir_type_of(fn, sum)) ||
        !collect_squares(fn, sum, ir_at(fn, sum)->region, 0, &found))
        found.count = 0;
    return found;
}

components length_components(const ir_func *fn, ir_value length)
{
    const ir_inst *inst = ir_at(fn, length);
    if (inst->op == IR_NORM)
        return (components){{inst->arg[0], inst->arg[1], inst->arg[2]}, 3};
    return inst->op == IR_SQRT ? squared_components(fn, inst->arg[0]) : (components){0};
}

components undirected_components(const ir_func *fn, ir_value length)
{
    const ir_inst *inst = ir_at(fn, length);
    if (inst->op == IR_ABS)
        return (components){{inst->arg[0]}, 1};
    bool is_root = inst->op == IR_SQRT && ir_at(fn, inst->arg[0])->region == inst->region;
    return is_root ? squared_components(fn, inst->arg[0]) : (components){0};
}

bool can_repeat_norm(const ir_func *fn, ir_value length)
{
    const ir_inst *inst = ir_at(fn, length);
    return inst->op == IR_NORM && is_in_scope(fn, inst->arg[0]) && is_in_scope(fn, inst->arg[1]) &&
           is_in_scope(fn, inst->arg[2]);
}

ir_value cotangent_at_rest(ir_func *fn, ir_value seed, ir_value component, ir_value length)
{
    ir_type type = ir_type_of(fn, seed);
    ir_value zero = ir_real(fn, type, 0);
    ir_value direction = ir_ternary(fn, IR_UNIT, zero, component, length);
    ir_value term = ir_binary(fn, IR_MUL, seed, direction);
    term = ir_ternary(fn, IR_SELECT, is_too_short(fn, length), term, zero);
    return ir_binary(fn, IR_REJOIN, ir_real(fn, type, -0.0), term);
}
