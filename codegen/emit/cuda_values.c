/* Names, the kernel's parameters, and pure values. */
#include <inttypes.h>
#include <math.h>

#include "codegen/emit/cuda_emitter.h"
#include "codegen/ir/least.h"

typedef struct {
    const char *name;
    const char *type;
    uint32_t size;
} declaration;

const char *cuda_per_copy(const cuda_emitter *e, const char *name)
{
    return e->plan.width > 1 ? FORMAT(e, "%s_%c", name, 'a' + (int)e->copy) : name;
}

uint32_t cuda_copies(const cuda_emitter *e, ir_value v)
{
    return e->plan.variance[v].axes ? e->plan.width : 1;
}

static declaration scalar_declaration(const char *name, ir_type type)
{
    return (declaration){name, ir_type_name(type), (uint32_t)ir_type_size(type)};
}

static const char *pointer_type(const cuda_emitter *e, uint32_t root)
{
    if (e->fn->roots.items[root].constant)
        return "const char *__restrict__";
    return e->plan.exclusive[root] ? "char *__restrict__" : "char *";
}

static declaration root_declaration(const cuda_emitter *e, cuda_parameter parameter)
{
    const ir_root *root = &e->fn->roots.items[parameter.index];
    const char *name =
        FORMAT(e, "%s_r%" PRIu32, c_safe_name(e->memory, root->name, "array"), parameter.index);
    ir_type extent = root->facts.wide ? IR_I64 : IR_I32;
    switch (parameter.kind) {
    case CUDA_SHAPE:
        return scalar_declaration(FORMAT(e, "%s_shape%" PRIu32, name, parameter.axis), extent);
    case CUDA_STRIDE:
        return scalar_declaration(FORMAT(e, "%s_stride%" PRIu32, name, parameter.axis), extent);
    case CUDA_TABLE_START:
        return scalar_declaration(FORMAT(e, "%s_start", name), IR_U32);
    case CUDA_TABLE_SIZE:
        return scalar_declaration(FORMAT(e, "%s_size", name), IR_U32);
    default:
        return (declaration){name, pointer_type(e, parameter.index), sizeof(uint64_t)};
    }
}

static declaration declaration_of(const cuda_emitter *e, cuda_parameter parameter)
{
    switch (parameter.kind) {
    case CUDA_COUNT:
        return scalar_declaration("count", IR_U32);
    case CUDA_ORIGIN:
        return scalar_declaration(FORMAT(e, "origin%" PRIu32, parameter.axis), IR_I32);
    case CUDA_DIM:
        return scalar_declaration(FORMAT(e, "extent%" PRIu32, parameter.axis), IR_I32);
    case CUDA_MULTIPLIER:
        return scalar_declaration(FORMAT(e, "multiplier%" PRIu32, parameter.axis), IR_U32);
    case CUDA_SHIFT:
        return scalar_declaration(FORMAT(e, "shift%" PRIu32, parameter.axis), IR_U32);
    case CUDA_FAULTS:
        return (declaration){"faults", "aj_fault_channel *", sizeof(uint64_t)};
    case CUDA_FUNCTION:
        return scalar_declaration("function", IR_U64);
    case CUDA_SCALAR: {
        const ir_param *param = &e->fn->params.items[parameter.index];
        const char *name = c_safe_name(e->memory, param->name, "value");
        return scalar_declaration(FORMAT(e, "%s_p%" PRIu32, name, parameter.index), param->type);
    }
    default:
        return root_declaration(e, parameter);
    }
}

const char *cuda_parameter_name(cuda_emitter *e, cuda_parameter_kind kind, uint32_t index,
                                uint32_t axis)
{
    cuda_parameter parameter = {.kind = kind, .index = index, .axis = axis};
    declaration declared = declaration_of(e, parameter);
    cuda_capture(e, declared.type, declared.name);
    if (table_get(&e->declared, declared.name))
        return declared.name;
    table_set(e->memory, &e->declared, declared.name, e);

    cuda_kernel *kernel = e->kernel;
    text_printf(&e->signature, "%s\n    %s %s", kernel->parameters.count ? "," : "", declared.type,
                declared.name);
    parameter.unit = kind == CUDA_STRIDE ? e->plan.units[index] : 1;
    parameter.size = declared.size;
    parameter.offset = (kernel->parameter_bytes + declared.size - 1) & -declared.size;
    kernel->parameter_bytes = parameter.offset + parameter.size;
    PUSH(e->memory, &kernel->parameters, parameter);
    return declared.name;
}

bool cuda_is_inline(const ir_inst *inst)
{
    ir_op op = inst->op;
    return op == IR_CONSTANT || op == IR_PARAM || op == IR_TID || op == IR_DIM || op == IR_SHAPE;
}

const char *cuda_value(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    uint32_t number = (uint32_t)inst->bits;
    switch (inst->op) {
    case IR_CONSTANT:
        return c_constant(e->memory, inst->type, inst->bits);
    case IR_PARAM:
        return cuda_parameter_name(e, CUDA_SCALAR, number, 0);
    case IR_TID:
        return cuda_per_copy(e, FORMAT(e, "tid%" PRIu32, number));
    case IR_DIM:
        return cuda_parameter_name(e, CUDA_DIM, 0, number);
    case IR_SHAPE: {
        const char *shape = cuda_parameter_name(e, CUDA_SHAPE, (uint32_t)inst->root, number);
        return inst->type == IR_I64 ? FORMAT(e, "(i64)%s", shape) : shape;
    }
    default: {
        const char *name = c_value_name(e->memory, e->fn, v);
        return cuda_copies(e, v) > 1 ? cuda_per_copy(e, name) : name;
    }
    }
}

void cuda_define(cuda_emitter *e, ir_value v, const char *expression)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *name = cuda_value(e, v);
    if (inst->type == IR_ADDRESS)
        write_line(&e->out, "%schar *%s = %s;",
                   e->fn->roots.items[inst->root].constant ? "const " : "", name, expression);
    else
        write_line(&e->out, "%s %s = %s;", ir_type_name(inst->type), name, expression);
}

/* As in builtins/cuda/floats.inc. */
static const double LEAST_ORDINARY_RADICAND = 0x1p-96;

/* Whether a / b is exactly a * (1 / b). Halving the reciprocal of a root cannot underflow. */
static bool is_scaled_reciprocal(const ir_func *fn, const ir_inst *inst)
{
    if (inst->op != IR_DIV || inst->type != IR_F32 || !ir_is_constant(fn, inst->arg[0]))
        return false;
    double size = fabs(ir_to_double(IR_F32, ir_at(fn, inst->arg[0])->bits));
    return size == 1 || (size == 0.5 && ir_at(fn, inst->arg[1])->op == IR_SQRT);
}

static const char *arithmetic(cuda_emitter *e, const ir_inst *inst)
{
    const char *operands[IR_MAX_OPERANDS] = {NULL};
    for (unsigned i = 0; i < ir_operand_count(inst->op); i++)
        operands[i] = cuda_value(e, inst->arg[i]);
    if (inst->op == IR_SELECT)
        return FORMAT(e, "%s ? %s : %s", operands[0], operands[1], operands[2]);
    if (inst->op == IR_SQRT && inst->type == IR_F32 &&
        ir_least_value(e->fn, inst->arg[0]) >= LEAST_ORDINARY_RADICAND)
        return FORMAT(e, "aj_ordinary_sqrt_f32(%s)", operands[0]);
    if (is_scaled_reciprocal(e->fn, inst))
        return FORMAT(e, "%s * aj_reciprocal_f32<%s>(%s)", operands[0],
                      ir_at(e->fn, inst->arg[1])->op == IR_SQRT ? "false" : "true", operands[1]);

    /* C++ promotes narrow integers to int, whose overflow is undefined. */
    ir_type type = ir_operand_type(e->fn, inst);
    ir_op op = inst->op;
    bool can_overflow = op == IR_ADD || op == IR_SUB || op == IR_MUL || op == IR_NEG;
    if (can_overflow && ir_is_integer(type) && type != IR_U32 && type != IR_U64) {
        for (unsigned i = 0; i < ir_operand_count(op); i++)
            operands[i] = FORMAT(e, "(%s)%s", type == IR_I64 ? "u64" : "u32", operands[i]);
    }
    const char *result = c_operation(e->memory, "aj_", op, type, operands);
    bool has_16_bits = type == IR_I16 || type == IR_U16;
    return can_overflow && has_16_bits ? FORMAT(e, "aj_in_32_bits(%s)", result) : result;
}

static const char *conversion(cuda_emitter *e, const ir_inst *inst)
{
    ir_type from = ir_type_of(e->fn, inst->arg[0]);
    ir_type to = inst->type;
    const char *operand = cuda_value(e, inst->arg[0]);
    if (to == IR_BOOL)
        return FORMAT(e, "%s != 0", operand);
    if (ir_is_half(from) || ir_is_half(to) || (ir_is_float(from) && ir_is_integer(to)))
        return FORMAT(e, "aj_%s_from_%s(%s)", ir_type_name(to), ir_type_name(from), operand);
    return FORMAT(e, "(%s)%s", ir_type_name(to), operand);
}

static const char *pure_expression(cuda_emitter *e, const ir_inst *inst)
{
    if (ir_is_arithmetic(inst->op))
        return arithmetic(e, inst);
    switch (inst->op) {
    case IR_CAST:
        return conversion(e, inst);
    case IR_BITCAST:
        return FORMAT(e, "aj_bitcast<%s, %s>(%s)", ir_type_name(inst->type),
                      ir_type_name(ir_type_of(e->fn, inst->arg[0])), cuda_value(e, inst->arg[0]));
    case IR_INDEX: {
        const char *index = cuda_value(e, inst->arg[0]);
        const char *extent = cuda_value(e, inst->arg[1]);
        return FORMAT(e, "aj_wrap_%s(%s, %s)", ir_type_name(inst->type), index, extent);
    }
    case IR_ELEMENT:
        return cuda_address(e, inst);
    case IR_POINTER:
        return FORMAT(e, "(u64)%s", cuda_value(e, inst->arg[0]));
    case IR_NATIVE_RESULT:
        return FORMAT(e, "aj_slot<%s>(%s + %" PRIu64 ")", ir_type_name(inst->type),
                      cuda_value(e, inst->arg[0]), inst->bits);
    case IR_LANE_MAX:
        return FORMAT(e, "aj_lane_max(%s)", cuda_value(e, inst->arg[0]));
    case IR_TEAM_FIRST:
        return FORMAT(e, "__shfl_sync(aj_team<%u>(), %s, 0, %u)", e->fn->team,
                      cuda_value(e, inst->arg[0]), e->fn->team);
    case IR_TEAM_SWAP:
        return FORMAT(e, "__shfl_xor_sync(aj_team<%u>(), %s, %" PRIu64 ")", e->fn->team,
                      cuda_value(e, inst->arg[0]), inst->bits);
    case IR_DIVISOR:
    case IR_FORMAL:
        return cuda_value(e, inst->arg[0]);
    default:
        raise_error(AJ_ERR_INTERNAL, "the CUDA emitter was given '%s'", ir_ops[inst->op].name);
    }
}

void cuda_emit_pure(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (!cuda_is_inline(inst))
        cuda_define(e, v, pure_expression(e, inst));
}
