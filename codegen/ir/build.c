#include "codegen/ir/build.h"

#include "codegen/ir/fold.h"
#include "codegen/ir/known.h"

ir_func *ir_new(arena *memory, const char *name)
{
    ir_func *fn = NEW(memory, ir_func);
    fn->memory = memory;
    fn->name = name;
    PUSH(memory, &fn->insts, (ir_inst){.root = IR_NO_ROOT});
    return fn;
}

ir_func *ir_new_like(arena *memory, const ir_func *model)
{
    ir_func *fn = ir_new(memory, model->name);
    fn->rank = model->rank;
    fn->fuses = model->fuses;
    fn->keeps_branches = model->keeps_branches;
    fn->mirrored = model->mirrored;
    fn->ordered_axes = model->ordered_axes;
    fn->team = model->team;
    fn->origins = model->origins;
    fn->block = model->block;
    for (uint32_t i = 0; i < model->params.count; i++)
        PUSH(memory, &fn->params, model->params.items[i]);
    for (uint32_t i = 0; i < model->roots.count; i++)
        PUSH(memory, &fn->roots, model->roots.items[i]);
    return fn;
}

uint32_t ir_add_param(ir_func *fn, ir_param param)
{
    PUSH(fn->memory, &fn->params, param);
    return fn->params.count - 1;
}

int32_t ir_add_root(ir_func *fn, ir_root root)
{
    root.facts.alias = fn->roots.count;
    PUSH(fn->memory, &fn->roots, root);
    return (int32_t)fn->roots.count - 1;
}

static ir_value append(ir_func *fn, ir_inst inst)
{
    if (fn->insts.count >= (fn->is_draft ? IR_MAX_DRAFTED : IR_MAX_INSTRUCTIONS))
        raise_at(AJ_ERR_SOURCE, inst.loc,
                 "kernel '%s' grows past %d operations once calls are inlined; split it, or turn "
                 "repeated code into a loop",
                 fn->name, IR_MAX_INSTRUCTIONS);
    inst.region = fn->region;
    PUSH(fn->memory, &fn->insts, inst);
    return fn->insts.count - 1;
}

static uint32_t flags_for(const ir_inst *inst)
{
    switch (inst->op) {
    case IR_LOCAL:
        return IR_UNINITIALIZED | IR_TILE_CELLS;
    case IR_INDEX:
        return IR_UNCHECKED | IR_REMOVABLE | IR_PROVEN;
    case IR_DIVISOR:
        return IR_REMOVABLE;
    case IR_ADD:
        return ir_is_float(inst->type) ? IR_ROUNDED : IR_SEGMENT;
    case IR_SUB:
        return ir_is_float(inst->type) ? IR_ROUNDED : 0;
    case IR_SELECT:
        return IR_SKIPS_TERM;
    case IR_LT:
        return IR_AT_LAUNCH | IR_PROVABLE;
    case IR_IF:
        return IR_CALL | IR_RARE | IR_THREAD_EXISTS;
    case IR_LOAD:
        return IR_PASSIVE | IR_ONE_TO_ONE | IR_SEGMENT;
    default:
        return ir_is_access(inst->op) || inst->op == IR_NATIVE ? IR_PASSIVE : 0;
    }
}

static int32_t root_for(const ir_func *fn, const ir_inst *inst)
{
    if (ir_is_access(inst->op) || inst->op == IR_GRADIENT || inst->op == IR_POINTER)
        return ir_at(fn, inst->arg[0])->root;
    bool names_a_root = inst->op == IR_SHAPE || inst->op == IR_INDEX || inst->op == IR_ELEMENT;
    return names_a_root ? inst->root : IR_NO_ROOT;
}

/* The IF or LOOP that the phi or result about to be appended belongs to. */
static ir_value link_for(const ir_func *fn, const ir_inst *inst)
{
    bool follows_end = inst->op == IR_PHI || inst->op == IR_RESULT;
    return follows_end ? ir_at(fn, fn->insts.count - 1)->link : 0;
}

static bool is_mergeable(const ir_func *fn, const ir_inst *inst)
{
    if (inst->op == IR_LOAD)
        return fn->roots.items[inst->root].constant;
    return ir_ops[inst->op].traits & IR_OP_PURE;
}

static void enter_region(ir_func *fn, ir_value opener)
{
    if (++fn->depth > IR_MAX_DEPTH)
        raise_at(AJ_ERR_SOURCE, ir_at(fn, opener)->loc,
                 "branches and loops nest more than %d deep in kernel '%s' once calls are inlined",
                 IR_MAX_DEPTH, fn->name);
    fn->region = opener;
}

ir_value ir_emit(ir_func *fn, ir_inst inst)
{
    inst.flags = (inst.flags | fn->flags) & flags_for(&inst);
    inst.root = root_for(fn, &inst);
    inst.link = link_for(fn, &inst);
    if (!inst.loc)
        inst.loc = fn->loc;

    ir_value value = ir_fold(fn, &inst);
    if (value)
        return value;
    bool mergeable = is_mergeable(fn, &inst);
    value = mergeable ? ir_find_known(fn, &inst) : 0;
    if (value)
        return value;

    value = append(fn, inst);
    if (mergeable)
        ir_add_known(fn, value);
    if (ir_opens_region(inst.op))
        enter_region(fn, value);
    return value;
}

void ir_name(ir_func *fn, ir_value value, const char *name)
{
    ir_inst *inst = &fn->insts.items[value];
    if (value && !inst->text && inst->op != IR_CONSTANT)
        inst->text = name;
}

/* ------------------------------------------------------------------------------------- values */

ir_value ir_constant(ir_func *fn, ir_type type, ir_bits bits)
{
    return ir_emit(fn, (ir_inst){.op = IR_CONSTANT, .type = type, .bits = ir_wrap(type, bits)});
}

ir_value ir_int(ir_func *fn, ir_type type, int64_t value)
{
    return ir_constant(fn, type, ir_convert(type, IR_I64, (ir_bits)value));
}

ir_value ir_real(ir_func *fn, ir_type type, double value)
{
    return ir_constant(fn, type, ir_from_double(type, value));
}

ir_value ir_param_value(ir_func *fn, uint32_t param)
{
    const ir_param *known = &fn->params.items[param];
    return ir_emit(
        fn, (ir_inst){.op = IR_PARAM, .type = known->type, .bits = param, .text = known->name});
}

ir_value ir_tid(ir_func *fn, uint32_t axis)
{
    return ir_emit(fn, (ir_inst){.op = IR_TID, .type = IR_I32, .bits = axis});
}

ir_value ir_dim(ir_func *fn, uint32_t axis)
{
    return ir_emit(fn, (ir_inst){.op = IR_DIM, .type = IR_I32, .bits = axis});
}

ir_value ir_thread_number(ir_func *fn)
{
    ir_value number = ir_int(fn, IR_I64, 0);
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++) {
        number = ir_binary(fn, IR_MUL, number, ir_cast(fn, IR_I64, ir_dim(fn, axis)));
        number = ir_binary(fn, IR_ADD, number, ir_cast(fn, IR_I64, ir_tid(fn, axis)));
    }
    return number;
}

ir_value ir_shape(ir_func *fn, int32_t root, uint32_t axis)
{
    return ir_emit(fn, (ir_inst){.op = IR_SHAPE, .type = IR_I64, .root = root, .bits = axis});
}

ir_value ir_unary(ir_func *fn, ir_op op, ir_value a)
{
    return ir_ternary(fn, op, a, 0, 0);
}

ir_value ir_binary(ir_func *fn, ir_op op, ir_value a, ir_value b)
{
    return ir_ternary(fn, op, a, b, 0);
}

ir_value ir_ternary(ir_func *fn, ir_op op, ir_value a, ir_value b, ir_value c)
{
    ir_inst inst = {.op = op, .arg = {a, b, c}};
    bool compares = ir_is_arithmetic(op) && ir_ops[op].signature[ir_operand_count(op) + 2] == 'B';
    inst.type = compares ? IR_BOOL : ir_operand_type(fn, &inst);
    return ir_emit(fn, inst);
}

ir_value ir_cast(ir_func *fn, ir_type type, ir_value a)
{
    return ir_emit(fn, (ir_inst){.op = IR_CAST, .type = type, .arg = {a}});
}

ir_value ir_bitcast(ir_func *fn, ir_type type, ir_value a)
{
    return ir_emit(fn, (ir_inst){.op = IR_BITCAST, .type = type, .arg = {a}});
}

/* ------------------------------------------------------------------------------------- memory */

ir_value ir_index(ir_func *fn, ir_value index, ir_value extent, int32_t root, uint32_t axis)
{
    ir_inst inst = {.op = IR_INDEX, .root = root, .bits = axis, .arg = {index, extent}};
    inst.type = ir_type_of(fn, index);
    return ir_emit(fn, inst);
}

ir_value ir_element(ir_func *fn, int32_t root, const ir_value *indices, ir_value byte_offset)
{
    ir_inst inst = {.op = IR_ELEMENT, .type = IR_ADDRESS, .root = root};
    for (uint32_t axis = 0; axis < fn->roots.items[root].ndim; axis++)
        inst.arg[axis] = indices[axis];
    inst.arg[IR_BYTE_OFFSET] = byte_offset;
    return ir_emit(fn, inst);
}

ir_value ir_load(ir_func *fn, ir_type type, ir_value address, uint32_t offset)
{
    return ir_emit(fn, (ir_inst){.op = IR_LOAD, .type = type, .bits = offset, .arg = {address}});
}

ir_value ir_write(ir_func *fn, ir_op op, ir_value address, uint32_t offset, ir_value value)
{
    ir_type type = ir_type_of(fn, value);
    return ir_emit(fn, (ir_inst){.op = op, .type = type, .bits = offset, .arg = {address, value}});
}

ir_value ir_compare_swap(ir_func *fn, ir_value address, uint32_t offset, ir_value expected,
                         ir_value desired)
{
    ir_inst inst = {.op = IR_ATOMIC_CAS, .bits = offset, .arg = {address, expected, desired}};
    inst.type = ir_type_of(fn, desired);
    return ir_emit(fn, inst);
}

ir_value ir_wide_addend(ir_func *fn, const ir_inst *accumulation)
{
    ir_value addend = accumulation->arg[1];
    if (!ir_is_half(accumulation->type))
        return addend;
    bool is_derivative = fn->roots.items[accumulation->root].role != IR_ROOT_ARGUMENT;
    const ir_inst *inst = ir_at(fn, addend);
    return ir_cast(fn, IR_F32, is_derivative && inst->op == IR_CAST ? inst->arg[0] : addend);
}

ir_value ir_local(ir_func *fn, ir_type type, uint32_t cells)
{
    return ir_emit(fn, (ir_inst){.op = IR_LOCAL, .type = type, .bits = cells});
}

ir_value ir_local_load(ir_func *fn, ir_value local, ir_value index)
{
    return ir_binary(fn, IR_LOCAL_LOAD, local, index);
}

void ir_local_store(ir_func *fn, ir_value local, ir_value index, ir_value value)
{
    ir_ternary(fn, IR_LOCAL_STORE, local, index, value);
}

ir_value ir_get(ir_func *fn, ir_value local)
{
    return ir_local_load(fn, local, ir_int(fn, IR_I32, 0));
}

void ir_set(ir_func *fn, ir_value local, ir_value value)
{
    ir_local_store(fn, local, ir_int(fn, IR_I32, 0), value);
}

ir_value ir_variable(ir_func *fn, ir_value initial)
{
    ir_value local = ir_local(fn, ir_type_of(fn, initial), 1);
    ir_set(fn, local, initial);
    return local;
}

/* ------------------------------------------------------------------------ regions and effects */

ir_value ir_if(ir_func *fn, ir_value condition)
{
    return ir_emit(fn, (ir_inst){.op = IR_IF, .arg = {condition}});
}

/* Appends an ELSE or END for the open region. */
static ir_value close_region(ir_func *fn, ir_inst closer)
{
    ir_value opener = fn->region;
    fn->region = ir_at(fn, opener)->region;
    closer.root = IR_NO_ROOT;
    closer.loc = ir_at(fn, opener)->loc;
    ir_value value = append(fn, closer);
    fn->insts.items[opener].link = value;
    return value;
}

void ir_else(ir_func *fn)
{
    ir_value branch = fn->region;
    fn->region = close_region(fn, (ir_inst){.op = IR_ELSE, .bits = branch});
}

ir_value ir_loop(ir_func *fn, ir_value trips)
{
    ir_type type = trips ? ir_type_of(fn, trips) : IR_I64;
    return ir_emit(fn, (ir_inst){.op = IR_LOOP, .type = type, .arg = {trips}});
}

ir_value ir_rule(ir_func *fn)
{
    return ir_emit(fn, (ir_inst){.op = IR_RULE});
}

void ir_end(ir_func *fn)
{
    ir_end_while(fn, 0);
}

void ir_end_while(ir_func *fn, ir_value go_on)
{
    if (ir_at(fn, fn->region)->op == IR_IF)
        ir_else(fn);
    if (ir_is_constant(fn, go_on) && ir_at(fn, go_on)->bits)
        go_on = 0;
    close_region(fn, (ir_inst){.op = IR_END, .arg = {go_on}, .link = ir_opener(fn, fn->region)});
    fn->depth--;
}

void ir_assert(ir_func *fn, ir_value condition, const char *message)
{
    ir_emit(fn, (ir_inst){.op = IR_ASSERT, .arg = {condition}, .text = message});
}

static ir_value argument_list(ir_func *fn, const ir_value *arguments, size_t count)
{
    ir_value list = 0;
    for (size_t i = 0; i < count; i++)
        list = ir_emit(fn, (ir_inst){.op = IR_ARGUMENT, .arg = {list, arguments[i]}});
    return list;
}

void ir_printf(ir_func *fn, const char *format, const ir_value *arguments, size_t count)
{
    ir_value list = argument_list(fn, arguments, count);
    ir_emit(fn, (ir_inst){.op = IR_PRINT, .arg = {list}, .text = format});
}

ir_value ir_pointer(ir_func *fn, ir_value address, bool writable)
{
    return ir_emit(fn,
                   (ir_inst){.op = IR_POINTER, .type = IR_U64, .arg = {address}, .bits = writable});
}

ir_value ir_native(ir_func *fn, const char *code, const ir_value *arguments, size_t count,
                   uint32_t result_count)
{
    ir_value list = argument_list(fn, arguments, count);
    return ir_emit(fn,
                   (ir_inst){.op = IR_NATIVE, .arg = {list}, .bits = result_count, .text = code});
}

ir_value ir_native_result(ir_func *fn, ir_type type, ir_value call, uint32_t slot)
{
    return ir_emit(fn,
                   (ir_inst){.op = IR_NATIVE_RESULT, .type = type, .arg = {call}, .bits = slot});
}
