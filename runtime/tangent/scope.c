/* A thread's forward mode, and the tangents of arrays. */
#include "runtime/graph/capture.h"
#include "runtime/op/elements.h"
#include "runtime/tangent/shadow.h"
#include "runtime/tape/tape.h"
#include "support/abi.h"
#include "support/memory.h"
#include "support/thread_exit.h"

_Atomic uint32_t tangent_threads;
static _Thread_local tangent_scope *current;

tangent_scope *tangent_of_thread(void)
{
    return current;
}

uint64_t tangent_serial(void)
{
    return tangent_current() ? current->serial : 0;
}

tangent_scope *tangent_pause(void)
{
    tangent_scope *paused = current;
    current = NULL;
    return paused;
}

void tangent_resume(tangent_scope *paused)
{
    current = paused;
}

bool aj_is_forward(void)
{
    return tangent_current() != NULL;
}

static void end_forward_mode(void)
{
    if (current)
        (void)aj_forward_end();
}

aj_status aj_forward_begin(void)
{
    if (current)
        return fail(AJ_ERR_STATE, "this thread is already in forward mode, and a tangent has no "
                                  "tangent; for second derivatives, use a Hessian product");
    if (tape_current())
        return fail(AJ_ERR_STATE, "forward mode cannot begin while a tape records, as no gradient "
                                  "flows through a tangent; record the tape inside forward mode");
    static _Thread_local exit_hook hook = {.run = end_forward_mode};
    TRY(at_thread_exit(&hook));
    current = mem_alloc(sizeof *current);
    if (!current)
        return AJ_ERR_MEMORY;
    static _Atomic uint64_t last_serial;
    current->serial = ++last_serial;
    current->capture = capture_serial();
    tangent_threads++;
    return AJ_OK;
}

aj_status aj_forward_end(void)
{
    tangent_scope *scope = tangent_pause();
    if (!scope)
        return fail(AJ_ERR_STATE, "this thread is not in forward mode");
    tangent_threads--;
    shadows_free(scope);
    mem_free(scope);
    return AJ_OK;
}

/* -------------------------------------------------------------------------- copies, fills, sums */

/* It lives on the stack, and so must not be retained. */
static aj_array tangents_in(const shadow *of, const aj_array *array)
{
    return (aj_array){array->device, array->type, .layout = shadow_layout(of, &array->layout)};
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
    if (to->buffer && to->layout.count)
        TRY(find_for(scope, from, &source));
    if (!source && (!*written || (from && !replaces)))
        return AJ_OK;

    TRY(shadow_claim(scope, to->device, &to->layout, to->type, replaces, written));
    aj_array target = tangents_in(*written, to);
    if (!source)
        return replaces ? elements_fill(&target, NULL) : work(&target, NULL, context);
    aj_array origin = tangents_in(source, from);
    return work(&target, &origin, context);
}

aj_status tangent_apply(linear_work work, bool replaces, const aj_array *to, const aj_array *from,
                        const void *context)
{
    tangent_scope *scope = tangent_pause();
    shadow *written = NULL;
    aj_status status = apply_to_tangents(scope, work, replaces, to, from, context, &written);
    if (status == AJ_OK)
        status = work(to, from, context);
    if (status == AJ_OK && written)
        shadow_take_checksum(written);
    tangent_resume(scope);
    return status;
}

aj_status tangent_refuse(const aj_array *array, const char *what, const char *remedy)
{
    shadow *found = NULL;
    if (tangent_current())
        TRY(find_for(current, array, &found));
    if (found)
        return fail(AJ_ERR_GRADIENT, "%s cannot carry the tangent of an array that it uses; %s",
                    what, remedy);
    return AJ_OK;
}

aj_status tangent_note_map(const aj_array *array)
{
    shadow *found = NULL;
    if (tangent_current() && !capture_current())
        TRY(find_for(current, array, &found));
    if (found)
        shadow_take_checksum(found);
    return AJ_OK;
}

/* -------------------------------------------------------------------------------------- the API */

static aj_status check_has_tangent(const aj_array *array, const char *caller)
{
    if (!current)
        return fail(AJ_ERR_STATE, "%s: arrays have tangents only after aj_forward_begin()", caller);
    if (!type_has_floats(array->type))
        return fail(AJ_ERR_TYPE, "only floats have tangents, but the array's elements are %s",
                    array->type->name);
    return AJ_OK;
}

static aj_status set_tangent(tangent_scope *scope, const aj_array *array, aj_array *tangent)
{
    bool borrowed = false;
    TRY(shadow_borrow(scope, array, tangent, &borrowed));
    if (borrowed)
        return AJ_OK;
    shadow *written = NULL;
    TRY(shadow_claim(scope, array->device, &array->layout, array->type, true, &written));
    aj_array target = tangents_in(written, array);
    shadow_take_checksum(written);
    return elements_copy(&target, tangent);
}

aj_status aj_array_set_tangent(aj_array *array, aj_array *tangent)
{
    REQUIRE(array);
    REQUIRE(tangent);
    TRY(check_has_tangent(array, __func__));
    TRY(array_check_like(tangent, array, "the tangent"));
    if (array->layout.self_overlaps)
        return fail(AJ_ERR_ARGUMENT, "an array whose elements overlap, as with a zero stride, "
                                     "cannot have a tangent for each; give one to its base");
    if (!array->layout.count)
        return AJ_OK;
    tangent_scope *scope = tangent_pause();
    aj_status status = set_tangent(scope, array, tangent);
    tangent_resume(scope);
    return status;
}

aj_status aj_array_get_tangent(aj_array *array, aj_array **out)
{
    REQUIRE_OUT(out);
    REQUIRE(array);
    TRY(check_has_tangent(array, __func__));
    shadow *found = NULL;
    TRY(find_for(current, array, &found));
    if (!found)
        return array_like(array, array->device, true, out);
    TRY(shadow_claim(current, array->device, &array->layout, array->type, false, &found));
    layout where = shadow_layout(found, &array->layout);
    return array_in(shadow_buffer(found), array->type, &where, out);
}
