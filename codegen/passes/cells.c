#include "codegen/passes/cells.h"

cell_place cell_of_access(const ir_func *fn, const ir_inst *access)
{
    if (!is_local_access(access))
        return (cell_place){access->arg[0], 0,
                            (int64_t)(access->bits / ir_type_size(access->type))};

    const ir_inst *index = ir_at(fn, access->arg[1]);
    if (index->op == IR_CONSTANT)
        return (cell_place){access->arg[0], 0, (int64_t)index->bits};
    if (index->op == IR_ADD && ir_is_constant(fn, index->arg[1]))
        return (cell_place){access->arg[0], index->arg[0], (int64_t)ir_at(fn, index->arg[1])->bits};
    return (cell_place){access->arg[0], access->arg[1], 0};
}

ir_inst shifted_access(ir_func *fn, ir_inst access, ir_value scalars)
{
    if (is_local_access(&access)) {
        access.arg[1] = ir_binary(fn, IR_ADD, access.arg[1], scalars);
        return access;
    }

    ir_inst element = *ir_at(fn, access.arg[0]);
    ir_value size = ir_int(fn, IR_I32, (int64_t)ir_type_size(access.type));
    ir_value bytes = ir_binary(fn, IR_MUL, scalars, size);
    if (element.arg[IR_BYTE_OFFSET])
        bytes = ir_binary(fn, IR_ADD, element.arg[IR_BYTE_OFFSET], bytes);
    access.arg[0] = ir_element(fn, element.root, element.arg, bytes);
    return access;
}
