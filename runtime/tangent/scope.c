/* A thread's forward mode, and the tangents of arrays. */
#include "runtime/memory/stamp.h"
#include "runtime/op/capture.h"
#include "runtime/op/elements.h"
#include "runtime/op/untracked.h"
#include "runtime/tangent/shadow.h"
#include "support/abi.h"
#include "support/memory.h"
#include "support/thread_exit.h"

static const char tangent_on_tape[] =
    "a tape used a tangent that was computed while it recorded, and no gradient flows through "
    "forward mode; record the tape inside forward mode, as hvp() does, or stop_gradient() the "
    "tangent";

static tangent_scope *scope_current(void)
{
    return (tangent_scope *)thread_modes.tangents;
}

/* -------------------------------------------------------------------------- copies, fills, sums */

/* It lives on the stack, and so must not be retained. */
static aj_array tangents_in(const shadow *of, const aj_array *array, uint32_t direction)
{
    return (aj_array){array->device, array->type,
                      .layout = shadow_layout(of, &array->layout, direction)};
}

/* The host memory that a caller reads into or writes from is no array, and has no tangent. */
static aj_status find_for(tangent_scope *scope, const aj_array *array, shadow **out)
{
    *out = NULL;
    return array && array->buffer ? shadow_find(scope, array->device, &array->layout, out) : AJ_OK;
}

/* `*written` receives the shadow of `to`, if it has one afterwards. */
static aj_status apply_to_tangents(tangent_scope *scope, linear_work work, bool replaces,
                                   const aj_array *to, const aj_array *from, const void *context,
                                   shadow **written)
{
    shadow *source = NULL;
    TRY(find_for(scope, to, written));
    if (to->buffer && to->layout.count && from && !from->is_constant)
        TRY(find_for(scope, from, &source));
    if (!source && (!*written || (from && !replaces)))
        return AJ_OK;

    TRY(shadow_prepare_read(source));
    TRY(shadow_claim(scope, to->device, &to->layout, to->type, replaces, written));
    for (uint32_t direction = 0; direction < scope->mode.directions; direction++) {
        aj_array target = tangents_in(*written, to, direction);
        if (source) {
            aj_array origin = tangents_in(source, from, direction);
            TRY(work(&target, &origin, context));
        } else {
            TRY(replaces ? elements_fill(&target, NULL) : work(&target, NULL, context));
        }
    }
    return AJ_OK;
}

static aj_status apply(linear_work work, bool replaces, const aj_array *to, const aj_array *from,
                       const void *context)
{
    tangent_scope *scope = scope_pause();
    shadow *written = NULL;
    aj_status status = apply_to_tangents(scope, work, replaces, to, from, context, &written);
    if (status == AJ_OK)
        status = work(to, from, context);
    if (status == AJ_OK && written)
        status = shadow_take_checksum(written);
    scope_resume(scope);
    return status;
}

static aj_status has_tangent(const aj_array *array, bool *out)
{
    shadow *found = NULL;
    TRY(find_for(scope_current(), array, &found));
    *out = found != NULL;
    return AJ_OK;
}

static aj_status note_map(const aj_array *array)
{
    shadow *found = NULL;
    if (!capture_current())
        TRY(find_for(scope_current(), array, &found));
    return found ? shadow_take_checksum(found) : AJ_OK;
}

static aj_status note_write(const aj_array *array)
{
    return shadow_accept_values(scope_current(), array);
}

static aj_status claim(const aj_array *array, uint32_t direction, aj_array **out)
{
    shadow *found = NULL;
    tangent_scope *scope = scope_pause();
    aj_status status =
        shadow_claim(scope, array->device, &array->layout, array->type, false, &found);
    scope_resume(scope);
    TRY(status);
    TRY(shadow_take_checksum(found));
    layout where = shadow_layout(found, &array->layout, direction);
    return array_in(shadow_buffer(found, direction), array->type, &where, out);
}

/* -------------------------------------------------------------------------------------- the API */

bool aj_is_forward(void)
{
    return tangent_current() != NULL;
}

static void end_forward_mode(void)
{
    if (scope_current())
        (void)aj_forward_end();
}

aj_status aj_forward_begin(void)
{
    return aj_forward_begin_along(1);
}

aj_status aj_forward_begin_along(size_t directions)
{
    if (!directions || directions > AJ_MAX_DIRECTIONS)
        return fail(AJ_ERR_ARGUMENT, "forward mode carries 1 to %d directions at once, not %zu",
                    AJ_MAX_DIRECTIONS, directions);
    if (scope_current())
        return fail(AJ_ERR_STATE, "this thread is already in forward mode, and a tangent has no "
                                  "tangent; for second derivatives, use a Hessian product");
    const recorder *tape = recorder_current();
    if (tape && tape->has_budget)
        return fail(AJ_ERR_STATE,
                    "forward mode cannot begin while a tape with a memory budget records");
    static _Thread_local exit_hook hook = {.run = end_forward_mode};
    TRY(at_thread_exit(&hook));
    tangent_scope *scope = mem_alloc(sizeof *scope);
    if (!scope)
        return AJ_ERR_MEMORY;
    scope->mode = (tangent_mode){stamp_time(), (uint32_t)directions, tape != NULL, tangent_run,
                                 apply,        has_tangent,          note_map,     note_write,
                                 claim};
    scope->capture = outer_capture_serial();
    modes_open(&open_tangents, scope->mode.serial);
    scope_resume(scope);
    return AJ_OK;
}

aj_status aj_forward_end(void)
{
    tangent_scope *scope = scope_pause();
    if (!scope)
        return fail(AJ_ERR_STATE, "this thread is not in forward mode");
    open_modes--;
    open_tangents--;
    shadows_free(scope);
    mem_free(scope);
    return AJ_OK;
}

static aj_status check_has_tangent(const aj_array *array, size_t direction, const char *caller)
{
    if (!scope_current())
        return fail(AJ_ERR_STATE, "%s: arrays have tangents only after aj_forward_begin()", caller);
    if (direction >= scope_current()->mode.directions)
        return fail(AJ_ERR_ARGUMENT,
                    "%s: forward mode began with %u directions, so there is no number %zu", caller,
                    scope_current()->mode.directions, direction);
    if (!type_has_floats(array->type))
        return fail(AJ_ERR_TYPE, "only floats have tangents, but the array's elements are %s",
                    array->type->name);
    return AJ_OK;
}

static aj_status set_tangent(tangent_scope *scope, const aj_array *array, uint32_t direction,
                             aj_array *tangent)
{
    bool borrowed = false;
    TRY(shadow_borrow(scope, array, direction, tangent, &borrowed));
    if (borrowed)
        return AJ_OK;
    shadow *written = NULL;
    bool sets_all = scope->mode.directions == 1;
    TRY(shadow_claim(scope, array->device, &array->layout, array->type, sets_all, &written));
    aj_array target = tangents_in(written, array, direction);
    TRY(shadow_take_checksum(written));
    return elements_copy(&target, tangent);
}

aj_status aj_array_set_tangent_along(aj_array *array, size_t direction, aj_array *tangent)
{
    REQUIRE(array);
    REQUIRE(tangent);
    TRY(check_has_tangent(array, direction, __func__));
    TRY(array_check_like(tangent, array, "the tangent"));
    if (array->layout.self_overlaps)
        return fail(AJ_ERR_ARGUMENT, "an array whose elements overlap, as with a zero stride, "
                                     "cannot have a tangent for each; give one to its base");
    if (!array->layout.count)
        return AJ_OK;
    tangent_scope *scope = scope_pause();
    aj_status status = set_tangent(scope, array, (uint32_t)direction, tangent);
    scope_resume(scope);
    return status;
}

aj_status aj_array_get_tangent_along(aj_array *array, size_t direction, aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(array);
    TRY(check_has_tangent(array, direction, __func__));
    tangent_scope *scope = scope_current();
    shadow *found = NULL;
    TRY(untracked_check_tangent(array));
    TRY(find_for(scope, array, &found));
    if (!found)
        return array_like(array, array->device, true, out);
    TRY(claim(array, (uint32_t)direction, out));
    aj_status status = scope->mode.inside_tape ? stamp_untracked(*out, tangent_on_tape) : AJ_OK;
    if (status != AJ_OK) {
        aj_array_release(*out);
        *out = NULL;
    }
    return status;
}

aj_status aj_array_set_tangent(aj_array *array, aj_array *tangent)
{
    return aj_array_set_tangent_along(array, 0, tangent);
}

aj_status aj_array_get_tangent(aj_array *array, aj_array **out)
{
    return aj_array_get_tangent_along(array, 0, out);
}
