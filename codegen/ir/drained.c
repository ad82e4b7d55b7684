#include "codegen/ir/drained.h"

#include <string.h>

enum {
    LARGEST_ELEMENT = 256
};

static bool is_thread_index(const ir_func *fn, ir_value index, uint32_t axis)
{
    const ir_inst *inst = ir_at(fn, index);
    while (inst->op == IR_INDEX || (inst->op == IR_CAST && inst->type == IR_I64))
        inst = ir_at(fn, inst->arg[0]);
    return inst->op == IR_TID && inst->bits == axis;
}

static bool reaches_own_cell(const ir_func *fn, const ir_inst *write)
{
    const ir_inst *element = ir_at(fn, write->arg[0]);
    bool is_own = !write->region && element->op == IR_ELEMENT && !element->arg[IR_BYTE_OFFSET];
    for (uint32_t axis = 0; is_own && axis < fn->roots.items[write->root].ndim; axis++)
        is_own = is_thread_index(fn, element->arg[axis], axis);
    return is_own;
}

static bool zeroes_own_cell(const ir_func *fn, const ir_inst *write)
{
    const ir_inst *value = ir_at(fn, write->arg[1]);
    return (write->op == IR_STORE || write->op == IR_ATOMIC_EXCHANGE) && value->op == IR_CONSTANT &&
           !value->bits && reaches_own_cell(fn, write);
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
    bool *drained = NEW_ARRAY(memory, bool, fn->roots.count);
    for (uint32_t i = 0; i < fn->roots.count && fn->block.form == IR_ONE_THREAD; i++) {
        const ir_root *root = &fn->roots.items[i];
        bool is_zeroed[LARGEST_ELEMENT] = {false};
        drained[i] = root->role == IR_ROOT_GRADIENT && root->element_size <= LARGEST_ELEMENT &&
                     drains(fn, i, is_zeroed);
    }
    return drained;
}

bool ir_fills_root(const ir_func *fn, uint32_t root)
{
    uint32_t size = fn->roots.items[root].element_size;
    if (fn->block.form != IR_ONE_THREAD || size > LARGEST_ELEMENT)
        return false;
    uint8_t is_written[LARGEST_ELEMENT] = {0};
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->root == (int32_t)root && (ir_usage_of(inst->op) & (IR_STORES | IR_ACCUMULATES)) &&
            reaches_own_cell(fn, inst))
            memset(is_written + inst->bits, 1, ir_type_size(inst->type));
    }
    return !memchr(is_written, 0, size);
}
