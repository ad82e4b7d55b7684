#include "runtime/lookup.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/id_directory.h"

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
    params += lookup->first_param;
    arrays += lookup->first_root;
    *params++ = true;
    for (uint32_t i = 0; i < record->count; i++) {
        const type *field = of->fields[i].type;
        if (field->kind == TYPE_ARRAY)
            *arrays++ = array_retain(record->fields[i].as.array);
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

aj_status lookups_bind(const instance *of, aj_device **device, ir_bits *params, aj_array **arrays)
{
    const ir_func *fn = of->lowered;
    for (uint32_t i = 0; i < fn->lookups.count; i++) {
        if (fn->lookups.items[i].source != IR_ID_ANY)
            TRY(bind_one(fn, &fn->lookups.items[i], device, params, arrays));
    }
    if (!*device)
        TRY(device_cpu(device));
    for (uint32_t i = 0; i < fn->lookups.count; i++) {
        const ir_lookup *lookup = &fn->lookups.items[i];
        if (lookup->source == IR_ID_ANY)
            TRY(id_directory_make(lookup->type, *device, arrays + lookup->first_root));
    }
    return AJ_OK;
}

aj_status lookups_check_writes(const form *of)
{
    const ir_func *fn = of->instance->lowered;
    for (uint32_t i = 0; i < fn->lookups.count; i++) {
        const ir_lookup *lookup = &fn->lookups.items[i];
        uint32_t end = i + 1 < fn->lookups.count ? lookup[1].first_root : fn->roots.count;
        for (uint32_t k = lookup->first_root; lookup->source == IR_ID_ANY && k < end; k++) {
            if (of->forward.fn->roots.items[k].usage & IR_WRITES)
                return fail_at(AJ_ERR_UNSUPPORTED, lookup->loc,
                               "kernel '%s' writes '%s' through an id that it loads or chooses as "
                               "it runs, which is only for reading; pass the id as an argument",
                               fn->name, fn->roots.items[k].name);
        }
    }
    return AJ_OK;
}
