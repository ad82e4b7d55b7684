#include "codegen/ir/drained.h"

static bool is_thread_index(const ir_func *fn, ir_value index, uint32_t axis)
{
    const ir_inst *inst = ir_at(fn, index);
    while (inst->op == IR_INDEX || (inst->op == IR_CAST && inst->type == IR_I64))
        inst = ir_at(fn, inst->arg[0]);
    return inst->op == IR_TID && inst->bits == axis;
}

static bool zeroes_own_cell(const ir_func *fn, const ir_inst *write)
{
    const ir_inst *element = ir_at(fn, write->arg[0]);
    const ir_inst *value = ir_at(fn, write->arg[1]);
    bool zeroes = (write->op == IR_STORE || write->op == IR_ATOMIC_EXCHANGE) && !write->region &&
                  value->op == IR_CONSTANT && !value->bits && element->op == IR_ELEMENT &&
                  !element->arg[IR_BYTE_OFFSET];
    for (uint32_t axis = 0; zeroes && axis < fn->roots.items[write->root].ndim; axis++)
        zeroes = is_thread_index(fn, element->arg[axis], axis);
    return zeroes;
}

static bool drains(const ir_func *fn, uint32_t root, bool *is_zeroed)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->root != (int32_t)root ||
            !(inst->op == IR_POINTER || ir_usage_of(inst->op) & IR_WRITES))
            continue;
        if (!zeroes_own_cell(fn, inst))
            return false;
        for (size_t byte = 0; byte < ir_type_size(inst->type); byte++)
            is_zeroed[inst->bits + byte] = true;
    }
    for (uint32_t byte = 0; byte < fn->roots.items[root].element_size; byte++) {
        if (!is_zeroed[byte])
            return false;
    }
    return true;
}

const bool *ir_drained_roots(arena *memory, const ir_func *fn)
{
    enum {
        LARGEST_ELEMENT = 256
    };
    bool *drained = NEW_ARRAY(memory, bool, fn->roots.count);
    for (uint32_t i = 0; i < fn->roots.count && fn->block.form == IR_ONE_THREAD; i++) {
        const ir_root *root = &fn->roots.items[i];
        bool is_zeroed[LARGEST_ELEMENT] = {false};
        drained[i] = root->role == IR_ROOT_GRADIENT && root->element_size <= LARGEST_ELEMENT &&
                     drains(fn, i, is_zeroed);
    }
    return drained;
}
