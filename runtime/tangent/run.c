/* A launch in forward mode: finds which roots have tangents, and runs the function that writes the
 * values and tangents together. */
#include <string.h>

#include "codegen/autodiff/adjoint_roots.h"
#include "runtime/kernel/bundle/select.h"
#include "runtime/kernel/tangent.h"
#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "runtime/op/rehearsal.h"
#include "runtime/tangent/shadow.h"
#include "support/scratch.h"

typedef struct {
    tangent_scope *scope;
    kernel_function *plain;
    const launch_spec *spec;
    const layout *const *given;
    uint32_t count;   /* of the plain function's roots */
    ir_facts *facts;  /* for each of those */
    shadow **shadows; /* likewise; NULL where there is none */

    tangent *tangent;
    binding *bindings;    /* for each root of the tangent function */
    const layout **roots; /* likewise */
} tangent_launch;

static aj_status refuse_root(const tangent_launch *f, uint32_t root, const char *why)
{
    const kernel_info *info = f->plain->prepared->typed->kernel->info;
    return fail_at(AJ_ERR_GRADIENT, info->loc, "kernel '%s' has no tangent: '%s' %s", info->name,
                   f->plain->fn->roots.items[root].name, why);
}

/* A tape binds only what its adjoints read. */
static bool is_bound(const tangent_launch *f, uint32_t index)
{
    const ir_root *root = &f->plain->fn->roots.items[index];
    return root->usage || (root->role == IR_ROOT_ARGUMENT && !function_is_adjoint(f->plain));
}

/* A launch may reach into a peer's memory, but need not be able to reach a shadow there. */
static aj_status check_is_local(const tangent_launch *f, uint32_t root)
{
    const buffer *memory = f->given[root]->buffer;
    if (!memory || memory->device == f->spec->device)
        return AJ_OK;
    return refuse_root(f, root, "is on another device; copy it to the launch's");
}

static aj_status find_shadows(tangent_launch *f, bool *any)
{
    find_facts(f->plain->fn, f->given, true, f->facts);
    if (!function_is_adjoint(f->plain))
        TRY(find_meeting_stores(f->plain->prepared, f->spec, f->given, f->facts));
    for (uint32_t i = 0; i < f->count; i++) {
        const ir_root *root = &f->plain->fn->roots.items[i];
        bool holds_floats = type_has_floats(root->element) || role_is_log(root->role);
        f->shadows[i] = NULL;
        if (!is_bound(f, i)) {
            /* So that a function that would need its tangent shows that, and is refused. */
            f->facts[i].differentiated = holds_floats && root->role == IR_ROOT_ARGUMENT;
            continue;
        }
        const buffer *memory = f->given[i]->buffer;
        TRY(shadow_find(f->scope, memory ? memory->device : f->spec->device, f->given[i],
                        &f->shadows[i]));
        if (f->shadows[i])
            TRY(check_is_local(f, i));
        TRY(shadow_prepare_read(f->shadows[i]));
        f->facts[i].differentiated = holds_floats && f->shadows[i];
        *any |= f->facts[i].differentiated;
        if (!holds_floats && f->shadows[i] && (root->usage & IR_WRITES) &&
            shadow_has_floats(f->shadows[i], f->given[i]))
            return refuse_root(f, i,
                               "writes integers over floats that have a tangent; write through a "
                               "view of floats, or use an array of its own for the integers");
    }
    return AJ_OK;
}

/* -------------------------------------------------------------------------------------- binding */

static aj_status claim_shadows(tangent_launch *f)
{
    const ir_func *fn = f->tangent->code.fn;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        uint32_t source = i < f->count ? i : root->source;
        if (root->usage && !is_bound(f, source))
            return refuse_root(f, source,
                               "is needed to differentiate a custom derivative again, but the "
                               "adjoint does not keep it; pass the function values that it uses");
        bool needs_claim = (root->usage & IR_WRITES) || (root->usage && !f->shadows[source]);
        if (root->role != IR_ROOT_TANGENT || !needs_claim || !f->given[source]->count)
            continue;
        TRY(check_is_local(f, source));
        TRY(shadow_claim(f->scope, f->spec->device, f->given[source], root->element, false,
                         &f->shadows[source]));
    }
    return AJ_OK;
}

/* Leaves what the kernel will write in the first bindings: see autodiff/tangent_extrema.h. */
static aj_status rehearse(tangent_launch *f)
{
    kernel_function *kernel = &f->plain->prepared->primal;
    uint32_t arguments = kernel->fn->roots.count;
    for (uint32_t i = 0; i < arguments; i++) {
        if (kernel->fn->roots.items[i].usage & IR_WRITES && f->given[i]->count)
            TRY(check_is_local(f, i));
        f->roots[i] = &f->bindings[i].layout;
    }
    TRY(bind_for_rehearsal(kernel->fn, f->spec->device, f->given, f->facts, f->bindings));
    return function_run(kernel, f->spec, f->roots);
}

static aj_status bind_added_root(tangent_launch *f, uint32_t index, binding *to)
{
    const ir_func *fn = f->tangent->code.fn;
    const ir_root *root = &fn->roots.items[index];
    const layout *source = f->given[root->source];
    to->layout = *source;
    if (!source->count)
        return AJ_OK;
    if (root->role == IR_ROOT_TANGENT) {
        uint32_t direction = index - (uint32_t)find_root(fn, root->role, (int32_t)root->source);
        if (f->shadows[root->source])
            to->layout = shadow_layout(f->shadows[root->source], source, direction);
    } else if (root->role == IR_ROOT_REHEARSED) {
        to->layout = f->bindings[root->source].layout;
    } else {
        int64_t bytes = (int64_t)layout_bytes(source);
        TRY(array_of_scalars(f->spec->device, IR_U8, 1, &bytes, true, &to->temporary));
        TRY(capture_keep(to->temporary));
        to->layout = layout_packed(source, to->temporary->layout.view.data);
    }
    return AJ_OK;
}

/* -------------------------------------------------------------------------------------- running */

static aj_status settle(const tangent_launch *f, uint32_t root)
{
    const layout *cells = f->given[root];
    if (!f->tangent->settling[root].fn || !cells->count)
        return AJ_OK;
    launch_spec spec = *f->spec;
    spec.rank = cells->ndim;
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++) {
        if (cells->view.shape[axis] > INT32_MAX)
            return refuse_root(f, root,
                               "takes atomic minima or maxima, and is too long; reshape it");
        spec.dim[axis] = (int32_t)cells->view.shape[axis];
    }
    return function_run(&f->tangent->settling[root], &spec, f->roots);
}

static aj_status bind_and_run(tangent_launch *f)
{
    const ir_func *fn = f->tangent->code.fn;
    TRY(claim_shadows(f));
    if (find_root(fn, IR_ROOT_REHEARSED, IR_NO_ROOT) != IR_NO_ROOT)
        TRY(rehearse(f));
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        f->roots[i] = i < f->count ? f->given[i] : &f->bindings[i].layout;
        if (i >= f->count)
            TRY(bind_added_root(f, i, &f->bindings[i]));
    }
    TRY(function_run(&f->tangent->code, f->spec, f->roots));
    for (uint32_t i = 0; i < f->count; i++)
        TRY(settle(f, i));
    return AJ_OK;
}

static aj_status run_tangent(tangent_launch *f)
{
    uint32_t count = f->tangent->code.fn->roots.count;
    scratch room;
    f->bindings = scratch_get(&room, count * (sizeof(binding) + sizeof(layout *)));
    if (!f->bindings)
        return AJ_ERR_MEMORY;
    memset(f->bindings, 0, count * sizeof(binding));
    f->roots = (const layout **)(f->bindings + count);
    aj_status status = bind_and_run(f);
    for (uint32_t i = 0; i < count; i++)
        aj_array_release(f->bindings[i].temporary);
    scratch_free(&room);
    return status;
}

static aj_status choose_and_run(tangent_launch *f)
{
    bool has_tangents = false;
    TRY(find_shadows(f, &has_tangents));
    if (has_tangents)
        TRY(stored_require_instructions(f->plain, "forward mode"));
    if (has_tangents && f->plain->instrumentation)
        return fail(AJ_ERR_UNSUPPORTED, "kernel '%s' cannot be instrumented in forward mode",
                    f->plain->fn->name);
    bool cut = f->spec->unrecorded && !function_is_adjoint(f->plain);
    if (has_tangents)
        TRY(tangent_get(f->plain, f->facts, cut, f->scope->mode.directions, &f->tangent));

    aj_status status = has_tangents && f->tangent->code.fn
                           ? run_tangent(f)
                           : function_run(f->plain, f->spec, f->given);
    for (uint32_t i = 0; i < f->count; i++) { /* a launch that faults may have written too */
        if (!f->shadows[i] || !(f->plain->fn->roots.items[i].usage & IR_WRITES))
            continue;
        aj_status taken = shadow_take_checksum(f->shadows[i]);
        status = status == AJ_OK ? taken : status;
    }
    return status;
}

aj_status tangent_run(kernel_function *code, const launch_spec *spec, const layout *const *roots)
{
    tangent_launch f = {
        .plain = code, .spec = spec, .given = roots, .count = code->fn->roots.count};
    scratch room;
    f.shadows = (shadow **)scratch_get(&room, f.count * (sizeof(shadow *) + sizeof(ir_facts)));
    if (!f.shadows)
        return AJ_ERR_MEMORY;
    f.facts = (ir_facts *)(f.shadows + f.count);
    f.scope = scope_pause();
    aj_status status = choose_and_run(&f);
    scope_resume(f.scope);
    scratch_free(&room);
    return status;
}
