#include "runtime/op/held.h"

#include <string.h>

#include "runtime/memory/members.h"
#include "runtime/op/id_directory.h"

bool lookup_is_held(const ir_lookup *lookup)
{
    return strcmp(lookup->type->name, "_Held") == 0;
}

static unsigned usage_of(const call *launch, uint32_t root)
{
    return launch->prepared->primal.fn->roots.items[root].usage;
}

/* The root of the joined arrays comes after that of their directory. */
static uint32_t joined_root(const ir_lookup *lookup)
{
    return lookup->first_root + 1;
}

static uint32_t own_root_count(const call *launch)
{
    return launch->prepared->primal.fn->roots.count - launch->held_count;
}

/* The members of the launch's arrays that have the lookup's type. */
static aj_status list_members(const call *launch, const ir_lookup *lookup, member_list *out)
{
    for (uint32_t i = 0; i < own_root_count(launch); i++)
        TRY(members_collect(out, launch->arrays[i]));
    const type *wanted = lookup->type->fields[0].type;
    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++) {
        aj_array *member = out->items[i];
        if (member->type == wanted->element && member->layout.ndim == wanted->ndim)
            out->items[kept++] = member;
        else
            aj_array_release(member);
    }
    out->count = kept;
    return AJ_OK;
}

/* Copies are right only while no write could be seen through another array. */
static aj_status check_apart(const call *launch, const member_list *members, bool are_written)
{
    const ir_func *fn = launch->prepared->primal.fn;
    for (size_t i = 0; i < members->count; i++) {
        const aj_array *member = members->items[i];
        const char *other = NULL;
        for (uint32_t root = 0; root < own_root_count(launch); root++) {
            unsigned clashes = usage_of(launch, root) & (are_written ? ~0U : IR_WRITES);
            if (clashes && launch->arrays[root] && arrays_overlap(member, launch->arrays[root]))
                other = fn->roots.items[root].name;
        }
        if (other)
            return fail(AJ_ERR_ARGUMENT,
                        "kernel '%s' writes memory that it reaches both as '%s' and through an "
                        "array's elements; reach it in one way",
                        fn->name, other);
        bool is_shared = member->read_only || member->layout.self_overlaps;
        for (size_t k = 0; are_written && k < i; k++)
            is_shared |= arrays_overlap(member, members->items[k]);
        if (are_written && is_shared)
            return fail(AJ_ERR_ARGUMENT,
                        "kernel '%s' writes arrays of %s that elements hold, so none of those may "
                        "be read-only or overlap another",
                        fn->name, member->type->name);
    }
    return AJ_OK;
}

/* The first row is for the null handle, which stands for an empty array. */
static aj_status join_members(const call *launch, const ir_lookup *lookup,
                              const member_list *members, bool is_used, aj_array **out)
{
    size_t count = members->count + 1;
    id_record **records = (id_record **)mem_alloc(count * sizeof *records);
    aj_status status = records ? AJ_OK : AJ_ERR_MEMORY;
    for (size_t i = 0; i < count && status == AJ_OK; i++) {
        aj_arg field = aj_arg_array(i ? members->items[i - 1] : NULL);
        records[i] = id_record_new(launch->spec.device, lookup->type->name, &field, 1);
        if (records[i])
            records[i]->id = (uintptr_t)field.as.array;
        else
            status = AJ_ERR_MEMORY;
    }
    if (status == AJ_OK)
        status = id_directory_of(lookup->type, is_used, launch->spec.device, records, count, out);
    for (size_t i = 0; records && i < count; i++)
        id_record_release(records[i]);
    mem_free((void *)records);
    return status;
}

aj_status held_directory_make(const call *launch, const ir_lookup *lookup, bool is_used,
                              aj_array **out)
{
    member_list members = {0};
    aj_status status = list_members(launch, lookup, &members);
    if (status == AJ_OK && is_used)
        status = check_apart(launch, &members, usage_of(launch, joined_root(lookup)) & IR_WRITES);
    if (status == AJ_OK)
        status = join_members(launch, lookup, &members, is_used, out);
    members_clear(&members);
    return status;
}

static bool is_written(const call *launch, const ir_lookup *lookup)
{
    return lookup_is_held(lookup) && (usage_of(launch, joined_root(lookup)) & IR_WRITES);
}

bool held_are_written(const call *launch)
{
    const ir_func *fn = launch->prepared->typed->lowered;
    bool found = false;
    for (uint32_t i = 0; i < fn->lookups.count; i++)
        found |= is_written(launch, &fn->lookups.items[i]);
    return found;
}

static aj_status split_members(aj_array *joined, const member_list *members)
{
    const int64_t *strides = joined->layout.view.strides;
    int64_t start = 0;
    for (size_t i = 0; i < members->count; i++) {
        aj_array *member = members->items[i];
        const int64_t *shape = member->layout.view.shape;
        aj_array *part = NULL;
        TRY(aj_array_view(joined, NULL, start * strides[0], (int)member->layout.ndim, shape,
                          strides, &part));
        aj_status status = aj_array_copy(member, part);
        aj_array_release(part);
        TRY(status);
        start += shape[0];
    }
    return AJ_OK;
}

aj_status held_write_back(const call *launch)
{
    const ir_func *fn = launch->prepared->typed->lowered;
    for (uint32_t i = 0; i < fn->lookups.count; i++) {
        const ir_lookup *lookup = &fn->lookups.items[i];
        if (!is_written(launch, lookup))
            continue;
        member_list members = {0};
        aj_status status = list_members(launch, lookup, &members);
        if (status == AJ_OK)
            status = split_members(launch->arrays[joined_root(lookup)], &members);
        members_clear(&members);
        TRY(status);
    }
    return AJ_OK;
}
