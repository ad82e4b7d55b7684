#include "codegen/autodiff/adjoint_roots.h"

#include "codegen/front/type.h"
#include "codegen/ir/build.h"

static const struct {
    const char *name;
    ir_type scalar; /* IR_VOID if the array is like its source */
    uint32_t ndim;
} roles[] = {
    [IR_ROOT_GRADIENT] = {"grad", IR_VOID, 0},
    [IR_ROOT_AFTER] = {"after", IR_VOID, 0},
    [IR_ROOT_SCRATCH] = {"ties", IR_VOID, 0},
    [IR_ROOT_LOG] = {"log", IR_U32, 2},
    [IR_ROOT_POOL] = {"log_pool", IR_U32, 1},
    [IR_ROOT_POOL_USED] = {"log_pool_used", IR_I64, 1},
    [IR_ROOT_PARAM_GRADIENT] = {"parameter_grads", IR_F64, 1},
    [IR_ROOT_TANGENT] = {"tangent", IR_VOID, 0},
    [IR_ROOT_REHEARSED] = {"rehearsed", IR_VOID, 0},
    [IR_ROOT_TIE_SUM] = {"tie_sum", IR_VOID, 0},
    [IR_ROOT_TIE_COUNT] = {"tie_count", IR_VOID, 0},
};

int32_t find_root(const ir_func *fn, ir_root_role role, int32_t source)
{
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        if (root->role == role && (source == IR_NO_ROOT || root->source == (uint32_t)source))
            return (int32_t)i;
    }
    return IR_NO_ROOT;
}

void require_root(ir_func *fn, ir_root_role role, int32_t source)
{
    require_roots(fn, role, source, 1);
}

void require_roots(ir_func *fn, ir_root_role role, int32_t source, uint32_t directions)
{
    if (find_root(fn, role, source) != IR_NO_ROOT)
        return;

    ir_root root = {.name = roles[role].name, .role = role, .ndim = roles[role].ndim};
    if (source != IR_NO_ROOT) {
        const ir_root *model = &fn->roots.items[source];
        root.name = arena_printf(fn->memory, "%s.%s", model->name, roles[role].name);
        root.source = (uint32_t)source;
        root.element = model->element;
        root.element_size = model->element_size;
        root.ndim = model->ndim;
    } else {
        aj_status status = type_scalar(roles[role].scalar, &root.element);
        if (status != AJ_OK)
            raise_status(status);
        root.element_size = root.element->size;
    }
    for (uint32_t direction = 0; direction < directions; direction++)
        ir_add_root(fn, root);
}

ir_value address_in(ir_func *fn, ir_root_role role, ir_value address)
{
    return address_along(fn, role, 0, address);
}

ir_value address_along(ir_func *fn, ir_root_role role, uint32_t direction, ir_value address)
{
    ir_inst element = *ir_at(fn, address);
    element.root = find_root(fn, role, element.root) + (int32_t)direction;
    return ir_emit(fn, element);
}

/* Where a value's bits come from, past the steps that split a float into words or join them. */
static ir_value origin_of_bits(const ir_func *fn, ir_value v)
{
    for (;; v = ir_at(fn, v)->arg[0]) {
        const ir_inst *inst = ir_at(fn, v);
        bool resizes = inst->op == IR_CAST && ir_is_integer(ir_type_of(fn, inst->arg[0])) &&
                       ir_is_integer(inst->type);
        if (!resizes && inst->op != IR_BITCAST && inst->op != IR_SHL && inst->op != IR_SHR &&
            inst->op != IR_OR)
            return v;
    }
}

ir_value logged_float(const ir_func *fn, const ir_inst *inst)
{
    if (inst->op != IR_STORE || !role_is_log(fn->roots.items[inst->root].role))
        return 0;
    ir_value origin = origin_of_bits(fn, inst->arg[1]);
    return ir_at(fn, origin)->op == IR_LOAD && ir_is_float(ir_type_of(fn, origin)) ? origin : 0;
}

int32_t log_behind(const ir_func *fn, const ir_inst *replayed)
{
    return ir_at(fn, origin_of_bits(fn, replayed->arg[1]))->root;
}
