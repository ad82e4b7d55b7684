#include "codegen/instrument/origin.h"

#include <stdio.h>

#include "codegen/instrument/instrument.h"

int32_t origin_of_op(const ir_func *fn, ir_value v, bool firm)
{
    return (int32_t)((fn->insts.count - v) << ORIGIN_CLASS_BITS) | (firm ? ORIGIN_FIRM : 0);
}

static int describe_op(const struct fp_origins *origins, const ir_inst *made, const char *what,
                       char *out, size_t size)
{
    const ir_func *fn = origins->fn;
    const char *array = ir_is_access(made->op) ? fn->roots.items[made->root].name : NULL;
    if (made->op == IR_PARAM)
        return snprintf(out, size, "argument '%s' is %s", fn->params.items[made->bits].name, what);
    if (made->op == IR_ACCUMULATE || made->op == IR_ATOMIC_ADD)
        return snprintf(out, size, "the sum in '%s' becomes %s", array, what);
    if (array)
        return snprintf(out, size, "'%s' holds %s", array, what);
    if (origins->in_adjoint)
        return snprintf(out, size, "the derivative here is %s", what);
    if (made->op == IR_NATIVE_RESULT)
        return snprintf(out, size, "native code gives %s", what);
    bool in_builtin = made->loc && made->loc->in_builtin;
    return snprintf(out, size, "'%s'%s gives %s", ir_ops[made->op].name,
                    in_builtin ? " inside this builtin" : "", what);
}

bool describe_fp_fault(const ir_func *fn, const ir_fault *fault, char *cause, size_t size,
                       const source_loc **loc)
{
    const ir_inst *check = ir_at(fn, fault->site);
    if (check->op != IR_ASSERT || !check->arg[1] || !fn->origins)
        return false;
    const ir_func *plain = fn->origins->fn;
    uint32_t origin = (uint32_t)fault->extent & (ORIGIN_FIRM - 1);
    const ir_inst *made = ir_at(plain, plain->insts.count - (origin >> ORIGIN_CLASS_BITS));
    const char *what = origin & CLASS_NAN ? "a NaN" : "an infinity";
    *loc = made->loc && made->op != IR_PARAM ? made->loc : check->loc;

    size_t length = (size_t)describe_op(fn->origins, made, what, cause, size);
    if (length >= size)
        return true;
    if (fn->origins->in_adjoint)
        (void)snprintf(cause + length, size - length, ", in backward");
    else if (check->loc && check->loc->line != (*loc)->line)
        (void)snprintf(cause + length, size - length, ", which line %u goes on to use",
                       check->loc->line);
    return true;
}
