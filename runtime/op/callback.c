#include "runtime/op/callback.h"

#include "runtime/memory/stamp.h"

void callback_begin(callback_scope *scope)
{
    scope->began = stamp_time();
    if (thread_modes.callback)
        return;
    thread_modes.callback = scope;
    open_modes++;
}

void callback_end(const callback_scope *scope)
{
    if (thread_modes.callback != scope)
        return;
    thread_modes.callback = NULL;
    open_modes--;
}

void callback_owns(const aj_array *array)
{
    if (any_mode_is_open() && thread_modes.callback)
        array->buffer->owned_in = thread_modes.callback->began;
}

bool callback_hides(const callback_scope *scope, const aj_array *array)
{
    if (stamp_lost_tangent(array, scope->began))
        return true;
    if (!type_has_floats(array->type) || array->buffer->owned_in == scope->began)
        return false;
    for (uint32_t i = 0; i < scope->work->count; i++) {
        const aj_array *given = scope->work->arrays[i];
        if (given->device == array->device && layout_covers(&given->layout, &array->layout))
            return false;
    }
    return scope->hides(scope, array);
}
