#include "codegen/ir/ir.h"

#include <string.h>

enum {
    PURE = IR_OP_PURE,
    EFFECT = IR_OP_EFFECT,
    EXACT = IR_OP_EXACT,
    COMMUTES = IR_OP_COMMUTES,
    SINGULAR = IR_OP_SINGULAR,
    SATURATES = IR_OP_SATURATES,
    SLOW = IR_OP_SLOW,
    MARK = IR_OP_MARK
};

const ir_op_info ir_ops[IR_OP_COUNT] = {
#define INSTRUCTION(id, name, traits) {name, traits, NULL, NULL, NULL},
#include "codegen/ir/instructions.def"
#undef INSTRUCTION
#define OP(id, name, signature, c, traits, partials) \
    {name, PURE | (traits), signature, c, partials},
#include "builtins/ops.def"
#undef OP
};

ir_op ir_find_op(const char *name, size_t length)
{
    for (ir_op op = IR_NONE; op < IR_OP_COUNT; op++) {
        const char *known = ir_ops[op].name;
        if (ir_is_arithmetic(op) && strlen(known) == length && !memcmp(known, name, length))
            return op;
    }
    return IR_NONE;
}

unsigned ir_operand_count(ir_op op)
{
    return (unsigned)strcspn(ir_ops[op].signature, "-");
}

bool ir_op_accepts(ir_op op, ir_type type)
{
    switch (ir_ops[op].signature[ir_operand_count(op) - 1]) {
    case 'F':
        return ir_is_float(type);
    case 'I':
        return ir_is_integer(type);
    case 'N':
        return ir_is_float(type) || ir_is_integer(type);
    case 'L':
        return ir_is_integer(type) || type == IR_BOOL;
    default:
        return type != IR_VOID && type != IR_ADDRESS;
    }
}

ir_type ir_operand_type(const ir_func *fn, const ir_inst *inst)
{
    return ir_type_of(fn, inst->arg[inst->op == IR_SELECT ? 1 : 0]);
}

ir_value ir_index_as_written(const ir_func *fn, ir_value index)
{
    const ir_inst *inst = ir_at(fn, index);
    bool keeps_value = inst->op == IR_CAST && ir_holds_indices(inst->type) &&
                       ir_holds_indices(ir_type_of(fn, inst->arg[0]));
    return keeps_value || inst->op == IR_INDEX ? ir_index_as_written(fn, inst->arg[0]) : index;
}

ir_value ir_end_of(const ir_func *fn, ir_value opener)
{
    const ir_inst *inst = ir_at(fn, opener);
    return inst->op == IR_IF ? ir_at(fn, inst->link)->link : inst->link;
}

static ir_value skip(const ir_func *fn, ir_value from, ir_op op)
{
    while (from < fn->insts.count && ir_at(fn, from)->op == op)
        from++;
    return from;
}

ir_value ir_next(const ir_func *fn, ir_value value)
{
    ir_op op = ir_at(fn, value)->op;
    if (!ir_opens_region(op))
        return value + 1;
    return skip(fn, ir_end_of(fn, value) + 1, op == IR_IF ? IR_PHI : IR_RESULT);
}

ir_value ir_loop_body(const ir_func *fn, ir_value loop)
{
    return skip(fn, loop + 1, IR_CARRY);
}

bool ir_is_in_loop(const ir_func *fn, const ir_inst *inst)
{
    ir_value region = inst->region;
    while (region && ir_at(fn, region)->op != IR_LOOP)
        region = ir_at(fn, region)->region;
    return region != 0;
}

bool ir_has_loop(const ir_func *fn)
{
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_LOOP)
            return true;
    }
    return false;
}

uint32_t ir_last_axis(const ir_func *fn)
{
    return fn->rank ? fn->rank - 1 : 0;
}

uint32_t *ir_count_uses(arena *memory, const ir_func *fn)
{
    uint32_t *uses = NEW_ARRAY(memory, uint32_t, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            uses[ir_at(fn, v)->arg[i]]++;
    }
    return uses;
}

unsigned ir_usage_of(ir_op op)
{
    switch (op) {
    case IR_LOAD:
        return IR_READS;
    case IR_STORE:
        return IR_STORES;
    case IR_ACCUMULATE:
        return IR_ACCUMULATES;
    default:
        return ir_is_atomic(op) ? IR_ATOMICS : 0;
    }
}

ir_op ir_combiner_of(ir_op op)
{
    static const ir_op combiners[IR_OP_COUNT] = {
        [IR_ACCUMULATE] = IR_ADD, [IR_ATOMIC_ADD] = IR_ADD, [IR_ATOMIC_MIN] = IR_MIN,
        [IR_ATOMIC_MAX] = IR_MAX, [IR_ATOMIC_AND] = IR_AND, [IR_ATOMIC_OR] = IR_OR,
        [IR_ATOMIC_XOR] = IR_XOR,
    };
    return combiners[op];
}

void ir_find_usage(ir_func *fn)
{
    for (uint32_t i = 0; i < fn->roots.count; i++)
        fn->roots.items[i].usage = 0;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_RULE)
            v = inst->link;
        else if (ir_is_access(inst->op))
            fn->roots.items[inst->root].usage |= ir_usage_of(inst->op);
        else if (inst->op == IR_POINTER)
            fn->roots.items[inst->root].usage |= inst->bits ? IR_READS | IR_WRITES : IR_READS;
    }
}

unsigned ir_shared_usage(const ir_func *fn, int32_t root)
{
    unsigned usage = 0;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        if (fn->roots.items[i].facts.alias == fn->roots.items[root].facts.alias)
            usage |= fn->roots.items[i].usage;
    }
    return usage;
}

void ir_unmirror(const ir_func *fn, const int32_t *dim, ir_fault *fault)
{
    for (uint32_t axis = 0; fn->mirrored && axis < AJ_MAX_DIMS; axis++)
        fault->thread[axis] = dim[axis] - 1 - fault->thread[axis];
}
