#include "codegen/ir/purpose.h"

const char *ir_purpose(const ir_func *fn)
{
    bool is_adjoint = false;
    bool is_tangent = false;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        if (!fn->roots.items[i].usage)
            continue;
        ir_root_role role = fn->roots.items[i].role;
        is_adjoint |=
            role == IR_ROOT_GRADIENT || role == IR_ROOT_PARAM_GRADIENT || role == IR_ROOT_SCRATCH;
        is_tangent |= role == IR_ROOT_TANGENT;
    }
    if (is_adjoint)
        return is_tangent ? "adjoint_tangent" : "adjoint";
    return is_tangent ? "tangent" : "kernel";
}
