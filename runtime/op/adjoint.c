#include "runtime/op/adjoint.h"

#include "runtime/op/tables.h"

/* Returns whether any root was added. */
static bool lend(const call *launch, const derivation *derived, bool *differentiated)
{
    const bool *carries = derived->result.carries_gradient;
    bool added = false;
    for (uint32_t i = 0; carries && i < launch->prepared->fn->roots.count; i++) {
        added |= carries[i] && !differentiated[i];
        differentiated[i] |= carries[i];
    }
    return added;
}

/* Arrays that overlap a written one see its gradient too. */
static void spread_over_aliases(const ir_func *fn, ir_facts *facts, bool *differentiated)
{
    for (uint32_t i = 0; i < fn->roots.count; i++)
        differentiated[facts[i].alias] |= differentiated[i];
    for (uint32_t i = 0; i < fn->roots.count; i++)
        facts[i].differentiated = differentiated[facts[i].alias];
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        facts[i].differentiated &= type_has_floats(fn->roots.items[i].element);
        differentiated[i] = facts[i].differentiated;
    }
}

/* Replaces a derivation by one that knows more of its tables, if there is more to know. */
static aj_status learn_of_tables(const call *launch, ir_facts *facts, derivation **derived)
{
    activity wanted = (*derived)->activity;
    wanted.facts = facts;
    TRY(tables_test(launch, (*derived)->result.wanted_facts, facts));
    return derivation_get(launch->prepared, &wanted, derived);
}

aj_status call_differentiate(const call *launch, bool *differentiated, bool cut, derivation **out)
{
    const ir_func *fn = launch->prepared->primal.fn;
    scratch room;
    ir_facts *facts = scratch_get(&room, fn->roots.count * sizeof *facts + fn->params.count);
    if (!facts)
        return AJ_ERR_MEMORY;
    bool *params = launch->value_grads && !cut ? (bool *)(facts + fn->roots.count) : NULL;
    for (uint32_t i = 0; params && i < fn->params.count; i++) {
        const ir_param *param = &fn->params.items[i];
        params[i] = launch->value_grads[param->argument] && ir_is_float(param->type);
    }
    find_facts(fn, launch->layouts, true, facts);

    /* For an adjoint that is launched alone, the tape first asks what it needs without that. */
    aj_status status = AJ_OK;
    if (launch->arrays && !cut && !(launch->flags & AJ_LAUNCH_ADJOINT))
        status = find_meeting_stores(launch->prepared, &launch->spec, launch->layouts, facts);
    for (uint32_t round = 0; round <= fn->roots.count && status == AJ_OK; round++) {
        spread_over_aliases(fn, facts, differentiated);
        status = derivation_get(launch->prepared, &(activity){facts, params, cut}, out);
        if (status != AJ_OK || cut || !lend(launch, *out, differentiated))
            break;
    }
    if (status == AJ_OK && (*out)->result.wanted_facts && launch->arrays)
        status = learn_of_tables(launch, facts, out);
    scratch_free(&room);
    return status;
}

/* The scalar type of a root that neither is an argument nor follows one. */
static ir_type root_scalar(ir_root_role role)
{
    if (role == IR_ROOT_POOL_USED)
        return IR_I64;
    return role == IR_ROOT_PARAM_GRADIENT ? IR_F64 : IR_U32;
}

static aj_status expect_own_root(layout *out, const call *launch, const derivation *derived,
                                 ir_root_role role)
{
    const launch_spec *spec = &launch->spec;
    size_t size = ir_type_size(root_scalar(role));
    int64_t shape[] = {1, 1};
    if (role == IR_ROOT_POOL)
        shape[0] = spec->settings.of[OPTION_LOG_POOL_BYTES] / (int64_t)size;
    if (role == IR_ROOT_PARAM_GRADIENT)
        shape[0] = derived->signature->params.count;
    if (role != IR_ROOT_LOG)
        return layout_make(out, NULL, size, 1, shape, NULL);

    scratch room;
    ir_arguments arguments;
    TRY(arguments_of(spec, launch->layouts, launch->prepared->fn->roots.count, &room, &arguments));
    shape[0] = codegen_log_rows(&derived->result, &arguments);
    scratch_free(&room);
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
        shape[1] *= spec->dim[axis];
    return layout_make(out, NULL, size, 2, shape, NULL);
}

static aj_status expect_root(layout *out, const call *launch, const derivation *derived,
                             uint32_t index)
{
    const ir_root *root = &derived->signature->roots.items[index];
    switch (root->role) {
    case IR_ROOT_ARGUMENT:
        *out = *launch->layouts[index];
        return AJ_OK;
    case IR_ROOT_GRADIENT:
    case IR_ROOT_AFTER:
        *out = *launch->layouts[root->source];
        return AJ_OK;
    case IR_ROOT_SCRATCH:
        *out = layout_packed(launch->layouts[root->source], NULL);
        break;
    default:
        TRY(expect_own_root(out, launch, derived, root->role));
    }
    out->low = 0;
    out->high = 0;
    return AJ_OK;
}

aj_status expect_roots(expected_roots *out, const call *launch, const derivation *derived)
{
    uint32_t count = derived->signature->roots.count;
    out->layouts = scratch_get(&out->room, count * (sizeof(layout) + sizeof(layout *)));
    if (!out->layouts)
        return AJ_ERR_MEMORY;
    out->roots = (const layout **)(out->layouts + count);
    aj_status status = AJ_OK;
    for (uint32_t i = 0; i < count && status == AJ_OK; i++) {
        out->roots[i] = &out->layouts[i];
        status = expect_root(&out->layouts[i], launch, derived, i);
    }
    if (status != AJ_OK)
        scratch_free(&out->room);
    return status;
}
