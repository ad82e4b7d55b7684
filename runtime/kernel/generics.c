#include "runtime/kernel/generics.h"

#include "runtime/memory/array.h"

bool integer_fits(ir_type scalar, const aj_arg *arg)
{
    uint64_t bits = arg->as.natural;
    bool top_bit = bits > INT64_MAX;
    if (scalar == IR_BOOL || (scalar == IR_I32 && bits <= INT32_MAX))
        return true;
    if (top_bit && (arg->kind == AJ_ARG_INT) != ir_is_signed(scalar))
        return false;
    return ir_wrap(scalar, bits) == bits;
}

aj_status argument_type(const aj_kernel *kernel, uint32_t index, const aj_arg *arg,
                        generic_type *out)
{
    *out = (generic_type){0};
    if (arg->kind == AJ_ARG_ARRAY && arg->as.array) {
        *out = (generic_type){arg->as.array->type, arg->as.array->layout.ndim};
        return AJ_OK;
    }
    if (arg->type)
        return type_parse(arg->type, &out->type);
    if (arg->kind == AJ_ARG_INT)
        return type_scalar(integer_fits(IR_I32, arg) ? IR_I32 : IR_I64, &out->type);
    if (arg->kind == AJ_ARG_UINT)
        return type_scalar(integer_fits(IR_U32, arg) ? IR_U32 : IR_U64, &out->type);
    if (arg->kind == AJ_ARG_FLOAT)
        return type_scalar(IR_F32, &out->type);
    return fail(AJ_ERR_TYPE,
                "argument '%s' of kernel '%s' is generic, so it needs an array, a number, or a "
                "value with its type",
                kernel->info->params[index].name, kernel->info->name);
}
