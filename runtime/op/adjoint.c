#include "runtime/op/adjoint.h"

#include <string.h>

#include "runtime/op/modes.h"
#include "runtime/op/one_to_one.h"

enum {
    /* Comparing costs fewer threads less than a wait for the GPU does. */
    FEWEST_THREADS_TO_WAIT = 1 << 21,

    /* Limits on the bits that the test of a table clears. */
    FREE_BITS = 1 << 16,
    BITS_PER_ENTRY = 64
};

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

/* A graph's tables may change from one of its launches to the next. An adjoint that is launched
 * alone has nothing to compare with, so it needs the test at any price. */
static bool is_worth_testing(const call *launch, const aj_array *table)
{
    const launch_spec *spec = &launch->spec;
    if (capture_current() || !table || table->device != spec->device || !table->layout.dense ||
        !table->layout.count || table->layout.count > INT32_MAX)
        return false;
    double threads = 1;
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++)
        threads *= spec->dim[axis];
    bool pays = (double)table->layout.count <= threads &&
                (device_is_host(spec->device) || threads >= FEWEST_THREADS_TO_WAIT);
    return pays || launch->flags & AJ_LAUNCH_ADJOINT;
}

/* No valid index reaches the longest axis of the launch's arrays. */
static int64_t bound_for(const call *launch, const aj_array *table)
{
    int64_t longest = 0;
    for (uint32_t i = 0; i < launch->prepared->fn->roots.count; i++) {
        const layout *where = launch->layouts[i];
        for (uint32_t axis = 0; axis < where->ndim; axis++)
            longest = where->view.shape[axis] > longest ? where->view.shape[axis] : longest;
    }
    int64_t limit = FREE_BITS + BITS_PER_ENTRY * table->layout.count;
    if (limit > INT32_MAX || launch->flags & AJ_LAUNCH_ADJOINT)
        limit = INT32_MAX;
    return longest < limit ? longest : limit;
}

/* Replaces a derivation by one that knows which of its tables are one-to-one. */
static aj_status test_tables(const call *launch, ir_facts *facts, derivation **derived)
{
    const bool *tables = (*derived)->result.tables;
    bool has_news = false;
    for (uint32_t i = 0; tables && launch->arrays && i < launch->prepared->fn->roots.count; i++) {
        const aj_array *table = launch->arrays[i];
        if (tables[i] && is_worth_testing(launch, table))
            TRY(table_is_one_to_one(table, bound_for(launch, table), &facts[i].one_to_one));
        has_news |= facts[i].one_to_one;
    }
    activity wanted = (*derived)->activity;
    wanted.facts = facts;
    return has_news ? derivation_get(launch->prepared, &wanted, derived) : AJ_OK;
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

    aj_status status = AJ_OK;
    for (uint32_t round = 0; round <= fn->roots.count; round++) {
        spread_over_aliases(fn, facts, differentiated);
        status = derivation_get(launch->prepared, &(activity){facts, params, cut}, out);
        if (status != AJ_OK || cut || !lend(launch, *out, differentiated))
            break;
    }
    if (status == AJ_OK)
        status = test_tables(launch, facts, out);
    scratch_free(&room);
    return status;
}

ir_type root_scalar(ir_root_role role)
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

    uint32_t count = launch->prepared->fn->roots.count;
    scratch room;
    ir_array *views = scratch_get(&room, count * sizeof *views);
    if (!views)
        return AJ_ERR_MEMORY;
    ir_arguments arguments = {.params = spec->params, .roots = views};
    memcpy(arguments.dim, spec->dim, sizeof spec->dim);
    for (uint32_t i = 0; i < count; i++)
        views[i] = launch->layouts[i]->view;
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
