#include "runtime/op/lookup.h"

#include <inttypes.h>
#include <string.h>

#include "codegen/front/intern.h"
#include "runtime/op/held.h"
#include "runtime/op/id_directory.h"

static uint64_t id_of(const ir_lookup *lookup, const ir_bits *params)
{
    return lookup->source == IR_ID_PARAM ? params[lookup->id] : lookup->id;
}

static bool is_of_kind(const id_record *record, const ir_lookup *lookup)
{
    return strcmp(record->kind, lookup->type->name) == 0;
}

/* A kernel may use one id as either of two kinds, in different branches. */
static bool is_wanted(const ir_func *fn, const ir_bits *params, const id_record *record)
{
    for (uint32_t i = 0; i < fn->lookups.count; i++) {
        const ir_lookup *lookup = &fn->lookups.items[i];
        if (lookup->source != IR_ID_ANY && id_of(lookup, params) == record->id &&
            is_of_kind(record, lookup))
            return true;
    }
    return false;
}

/* `what` and `detail` together say what the id is instead. */
static aj_status refuse(aj_status status, const ir_func *fn, const ir_lookup *lookup, uint64_t id,
                        const char *what, const char *detail)
{
    const char *kind = type_public_name(lookup->type->name);
    if (lookup->source == IR_ID_CONSTANT)
        return fail_at(status, lookup->loc,
                       "kernel '%s' needs the id of a %s here, but has %" PRIu64 ", which is %s%s",
                       fn->name, kind, id, what, detail);
    return fail(status,
                "argument '%s' of kernel '%s' needs the id of a %s, but got %" PRIu64
                ", which is %s%s",
                fn->params.items[lookup->id].name, fn->name, kind, id, what, detail);
}

static aj_status bind_fields(const ir_lookup *lookup, const id_record *record, ir_bits *params,
                             aj_array **arrays)
{
    const type *of = lookup->type;
    TRY(id_check_fields(record, of));
    TRY(binding_note_use(record->binding, USE_QUERY));
    params += lookup->first_param;
    arrays += lookup->first_root;
    *params++ = true;
    for (uint32_t i = 0; i < record->count; i++) {
        const type *field = of->fields[i].type;
        if (field->kind == TYPE_ARRAY)
            *arrays++ = aj_array_retain(record->fields[i].as.array);
        for (uint32_t k = 0; k < field->leaf_count; k++)
            *params++ = argument_scalar(&record->fields[i], field->scalar, field->leaves[k].offset);
    }
    return AJ_OK;
}

static aj_status bind_record(const ir_func *fn, const ir_lookup *lookup, const id_record *record,
                             aj_device **device, ir_bits *params, aj_array **arrays)
{
    if (!is_wanted(fn, params, record))
        return refuse(AJ_ERR_TYPE, fn, lookup, record->id, "that of a ",
                      type_public_name(record->kind));
    if (!*device)
        *device = record->device;
    if (record->device != *device)
        return refuse(AJ_ERR_ARGUMENT, fn, lookup, record->id,
                      "not on the launch's device, but on ", record->device->name);
    return is_of_kind(record, lookup) ? bind_fields(lookup, record, params, arrays) : AJ_OK;
}

/* An id of 0 stands for none. The kernel faults only if it goes on to use it. */
static aj_status bind_one(const ir_func *fn, const ir_lookup *lookup, aj_device **device,
                          ir_bits *params, aj_array **arrays)
{
    uint64_t id = id_of(lookup, params);
    if (!id)
        return AJ_OK;
    id_record *record = id_find(id);
    if (!record)
        return refuse(AJ_ERR_ARGUMENT, fn, lookup, id,
                      id_was_issued(id) ? "stale: its object was released" : "not an id",
                      id_was_issued(id) ? "; keep the object for as long as its id is used" : "");
    aj_status status = bind_record(fn, lookup, record, device, params, arrays);
    id_record_release(record);
    return status;
}

aj_status lookups_bind(const typed_kernel *of, aj_device **device, ir_bits *params,
                       aj_array **arrays)
{
    const ir_func *fn = of->lowered;
    for (uint32_t i = 0; i < fn->lookups.count; i++) {
        if (fn->lookups.items[i].source != IR_ID_ANY)
            TRY(bind_one(fn, &fn->lookups.items[i], device, params, arrays));
    }
    return *device ? AJ_OK : device_cpu(device);
}

/* ---------------------------------------------------------------------------------- directories */

/* Unlike a root's `usage`, this counts custom derivatives too. */
static bool is_addressed(const ir_func *fn, uint32_t root)
{
    for (ir_value v = 1; !fn->roots.items[root].usage && v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_ELEMENT && ir_at(fn, v)->root == (int32_t)root)
            return true;
    }
    return fn->roots.items[root].usage;
}

/* The kernel gets copies, which nothing would pass back to their objects. */
static aj_status check_only_read(const call *launch, const ir_lookup *lookup, uint32_t index)
{
    const ir_func *fn = launch->prepared->fn;
    const ir_root *root = &fn->roots.items[index];
    bool lacks_tape = (launch->flags & AJ_LAUNCH_ADJOINT) && type_is_numeric(root->element) &&
                      type_has_floats(root->element);
    if (lookup_is_held(lookup) && lacks_tape)
        return fail_at(
            AJ_ERR_GRADIENT, lookup->loc,
            "kernel '%s' reads arrays that elements hold, so only a tape can run its adjoint",
            fn->name);
    if (lookup_is_held(lookup) || (!(root->usage & IR_WRITES) && !lacks_tape))
        return AJ_OK;
    return fail_at(lacks_tape ? AJ_ERR_GRADIENT : AJ_ERR_UNSUPPORTED, lookup->loc,
                   "kernel '%s' reaches '%s' through an id that it loads or chooses as it runs, "
                   "so %s; pass the id as an argument",
                   fn->name, root->name,
                   lacks_tape ? "only a tape can run its adjoint" : "it cannot write to it");
}

static aj_status bind_directory(const call *launch, const ir_lookup *lookup, aj_array **arrays)
{
    const type *of = lookup->type;
    uint64_t wanted = 0;
    uint32_t root = lookup->first_root + 1;
    for (uint32_t field = 0; field < of->field_count; field++) {
        if (of->fields[field].type->kind != TYPE_ARRAY)
            continue;
        if (is_addressed(launch->prepared->fn, root)) {
            TRY(check_only_read(launch, lookup, root));
            wanted |= UINT64_C(1) << field;
        }
        root++;
    }
    if (lookup_is_held(lookup))
        return held_directory_make(launch, lookup, wanted, arrays + lookup->first_root);
    return id_directory_make(of, wanted, launch->spec.device, arrays + lookup->first_root);
}

aj_status lookups_bind_directories(const call *launch, aj_array **arrays)
{
    const ir_func *fn = launch->prepared->typed->lowered;
    for (uint32_t i = 0; i < fn->lookups.count; i++) {
        if (fn->lookups.items[i].source == IR_ID_ANY)
            TRY(bind_directory(launch, &fn->lookups.items[i], arrays));
    }
    return AJ_OK;
}

/* ------------------------------------------------------------------------------- binding again */

bool lookups_can_rebind(const op *work)
{
    const ir_func *fn = work->kind == OP_LAUNCH ? work->as.launch->prepared->typed->lowered : NULL;
    for (uint32_t i = 0; fn && i < fn->lookups.count; i++) {
        if (fn->lookups.items[i].source == IR_ID_ANY && !lookup_is_held(&fn->lookups.items[i]))
            return false;
    }
    return true;
}

/* Leaves the arrays of a released object NULL. */
static aj_status bind_live(const ir_func *fn, ir_bits *params, aj_array **found)
{
    for (uint32_t i = 0; i < fn->lookups.count; i++) {
        const ir_lookup *lookup = &fn->lookups.items[i];
        id_record *record = lookup->source == IR_ID_ANY ? NULL : id_find(id_of(lookup, params));
        aj_status status = AJ_OK;
        if (record && is_of_kind(record, lookup))
            status = bind_fields(lookup, record, params, found);
        id_record_release(record);
        TRY(status);
    }
    return AJ_OK;
}

aj_status lookups_submit_rebound(const op *work)
{
    if (work->kind != OP_LAUNCH)
        return op_submit(work);
    call launch = *work->as.launch;
    const ir_func *fn = launch.prepared->typed->lowered;
    size_t param_bytes = fn->params.count * sizeof(ir_bits);
    ir_bits *params = mem_alloc(param_bytes + 2 * (size_t)work->count * sizeof(aj_array *) + 1);
    if (!params)
        return AJ_ERR_MEMORY;
    aj_array **found = (aj_array **)(params + fn->params.count);
    aj_array **arrays = found + work->count;
    launch.spec.params = memcpy(params, launch.spec.params, param_bytes);
    op rebound = *work;
    rebound.as.launch = &launch;

    aj_status status = bind_live(fn, params, found);
    for (uint32_t i = 0; i < work->count; i++)
        arrays[i] = found[i] ? found[i] : work->arrays[i];
    if (status == AJ_OK)
        status = op_submit_on(&rebound, arrays, op_submit);
    for (uint32_t i = 0; i < work->count; i++)
        aj_array_release(found[i]);
    mem_free(params);
    return status;
}
