#include "runtime/op/seeds/removal.h"

#include "runtime/op/elements.h"
#include "support/memory.h"

aj_status noted_write_add(noted_write **list, const aj_array *written)
{
    noted_write *note = mem_alloc(sizeof *note);
    if (!note)
        return AJ_ERR_MEMORY;
    *note = (noted_write){*list, written->type, written->layout};
    *list = note;
    return AJ_OK;
}

void noted_writes_free(noted_write *list)
{
    while (list) {
        noted_write *note = list;
        list = note->next;
        mem_free(note);
    }
}

aj_status clear_where_left(const aj_array *gradient, const aj_array *copy)
{
    return copy ? elements_clear_where(gradient, gradient, copy, true)
                : elements_fill(gradient, NULL);
}

aj_status remove_except(removal remove, const aj_array *gradient, const aj_array *copy,
                        const noted_write *writes)
{
    if (!writes)
        return remove(gradient, copy);
    if (layout_covers(&writes->where, &gradient->layout))
        return AJ_OK;
    aj_array *written = NULL;
    aj_array *saved = NULL;
    TRY(array_in(writes->where.buffer, writes->type, &writes->where, &written));
    aj_status status = elements_clone(written, written->device, &saved);
    if (status == AJ_OK)
        status = remove_except(remove, gradient, copy, writes->next);
    if (status == AJ_OK)
        status = elements_copy(written, saved);
    aj_array_release(saved);
    aj_array_release(written);
    return status;
}

aj_status is_still_left(const aj_array *gradient, const aj_array *copy, bool *found)
{
    aj_array *cleared = NULL;
    bool has_nothing_left = true;
    TRY(elements_clone(gradient, gradient->device, &cleared));
    aj_status status = elements_clear_where(cleared, gradient, copy, true);
    if (status == AJ_OK)
        status = elements_equal(cleared, gradient, &has_nothing_left);
    aj_array_release(cleared);
    *found = !has_nothing_left;
    return status;
}

aj_status check_nothing_buried(const aj_array *copy)
{
    bool is_zero = true;
    TRY(elements_are_zero(copy, &is_zero));
    if (is_zero)
        return AJ_OK;
    return fail(AJ_ERR_GRADIENT,
                "a kernel, or a tape that read an output, built on what an earlier backward had "
                "left in that output's gradient, which may or may not be a seed; zero the tape "
                "after each backward, or give backward that output's gradient");
}
