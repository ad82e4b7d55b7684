#include "runtime/memory/members.h"

#include <stdlib.h>
#include <string.h>

#include "support/lock.h"
#include "support/memory.h"

void members_clear(member_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        aj_array_release(list->items[i]);
    mem_free((void *)list->items);
    *list = (member_list){0};
}

static int compare_addresses(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t) * (aj_array *const *)a;
    uintptr_t right = (uintptr_t) * (aj_array *const *)b;
    return (left > right) - (left < right);
}

/* It releases nothing, so it may run under the runtime's lock. */
static aj_status add_all(member_list *list, aj_array *const *added, size_t count)
{
    if (!count)
        return AJ_OK;
    aj_array **items = (aj_array **)mem_alloc((list->count + count) * sizeof *items);
    if (!items)
        return AJ_ERR_MEMORY;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (added[i] && (!list->count || !bsearch((const void *)&added[i], (void *)list->items,
                                                  list->count, sizeof *items, compare_addresses)))
            items[total++] = added[i];
    }
    qsort((void *)items, total, sizeof *items, compare_addresses);
    size_t distinct = 0;
    for (size_t i = 0; i < total; i++) {
        if (!distinct || items[i] != items[distinct - 1])
            items[distinct++] = aj_array_retain(items[i]);
    }
    for (size_t i = 0; i < list->count; i++)
        items[distinct++] = list->items[i];
    qsort((void *)items, distinct, sizeof *items, compare_addresses);
    mem_free((void *)list->items);
    *list = (member_list){items, distinct};
    return AJ_OK;
}

static aj_status add_own_members(member_list *list, const buffer *memory)
{
    runtime_lock();
    const member_list *own = memory->members;
    aj_status status = own ? add_all(list, own->items, own->count) : AJ_OK;
    runtime_unlock();
    return status;
}

aj_status members_collect(member_list *list, const aj_array *holder)
{
    if (!holder || !holder->type->holds_arrays)
        return AJ_OK;
    TRY(add_own_members(list, holder->buffer));
    for (size_t before = 0; before != list->count;) {
        before = list->count;
        for (size_t i = 0; i < list->count; i++) {
            if (list->items[i]->type->holds_arrays)
                TRY(add_own_members(list, list->items[i]->buffer));
        }
    }
    return AJ_OK;
}

bool aj_array_holds(const aj_array *array, const aj_array *member)
{
    runtime_lock();
    const member_list *own = array ? array->buffer->members : NULL;
    bool found = own && own->count &&
                 bsearch((const void *)&member, (void *)own->items, own->count, sizeof *own->items,
                         compare_addresses);
    runtime_unlock();
    return found;
}

/* -------------------------------------------------------------------------------------- writing */

static void forget_members(buffer *memory)
{
    member_list *own = memory->members;
    memory->members = NULL;
    if (own)
        members_clear(own);
    mem_free(own);
}

/* Takes the list. The old members stay, unless all of the buffer is written. */
static aj_status install(aj_array *to, member_list *list, aj_status status)
{
    buffer *memory = to->buffer;
    if (status == AJ_OK && layout_bytes(&to->layout) != memory->high - memory->low)
        status = add_own_members(list, memory);
    member_list *made = status == AJ_OK ? mem_alloc(sizeof *made) : NULL;
    if (!made) {
        members_clear(list);
        return status == AJ_OK ? AJ_ERR_MEMORY : status;
    }
    *made = *list;
    memory->forget[NOTES_OF_MEMBERS] = forget_members;
    runtime_lock();
    member_list *old = memory->members;
    memory->members = made;
    runtime_unlock();
    if (old)
        members_clear(old);
    mem_free(old);
    return AJ_OK;
}

/* Appends the handles in one value at `*next`. */
static aj_status find_handles(const type *of, const char *bytes, aj_array ***next)
{
    for (uint32_t i = 0; i < of->field_count; i++) {
        if (of->fields[i].type->holds_arrays)
            TRY(find_handles(of->fields[i].type, bytes + of->fields[i].offset, next));
    }
    if (of->kind != TYPE_ARRAY)
        return AJ_OK;
    aj_array *held = NULL;
    memcpy((void *)&held, bytes, sizeof(aj_array *));
    if (held && (held->type != of->element || held->layout.ndim != of->ndim))
        return fail(AJ_ERR_TYPE, "a field of type %s was given a %uD array of %s", of->name,
                    held->layout.ndim, held->type->name);
    *(*next)++ = held;
    return AJ_OK;
}

aj_status members_note_write(aj_array *to, const void *elements, size_t count)
{
    const type *of = to->type;
    if (!of->holds_arrays)
        return AJ_OK;
    aj_array **handles = (aj_array **)mem_alloc(count * of->size + 1);
    if (!handles)
        return AJ_ERR_MEMORY;
    aj_array **next = handles;
    aj_status status = AJ_OK;
    for (size_t i = 0; i < count && status == AJ_OK; i++)
        status = find_handles(of, (const char *)elements + i * of->size, &next);
    member_list list = {0};
    if (status == AJ_OK)
        status = add_all(&list, handles, (size_t)(next - handles));
    mem_free((void *)handles);
    return install(to, &list, status);
}

aj_status members_note_copy(aj_array *to, const aj_array *from)
{
    member_list list = {0};
    return to->type->holds_arrays ? install(to, &list, add_own_members(&list, from->buffer))
                                  : AJ_OK;
}
