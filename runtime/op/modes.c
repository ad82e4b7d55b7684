#include "runtime/op/modes.h"

#include "support/lock.h"

_Thread_local modes thread_modes;
_Atomic uint32_t open_modes;
_Atomic uint32_t open_recordings;
_Atomic uint32_t open_tangents;
_Atomic uint64_t derivatives_began;

void modes_open(_Atomic uint32_t *count, uint64_t began)
{
    runtime_lock();
    if ((!open_recordings && !open_tangents) || began < derivatives_began)
        derivatives_began = began;
    open_modes++;
    ++*count;
    runtime_unlock();
}

recorder *recorder_current(void)
{
    recorder *tape = any_mode_is_open() ? thread_modes.tape : NULL;
    if (!tape || !tape->released)
        return tape;
    tape->calls->stop();
    return NULL;
}

uint64_t recording_serial(void)
{
    const recorder *tape = recorder_current();
    return tape ? tape->serial : 0;
}

uint64_t tangent_serial(void)
{
    const tangent_mode *scope = tangent_current();
    return scope ? scope->serial : 0;
}

const char *modes_name(void)
{
    if (recorder_current())
        return "while a tape records";
    if (capture_current())
        return "while a graph is captured";
    return tangent_current() ? "in forward mode" : NULL;
}

tangent_mode *tangent_pause(void)
{
    tangent_mode *paused = thread_modes.tangents;
    thread_modes.tangents = NULL;
    return paused;
}

void tangent_resume(tangent_mode *paused)
{
    thread_modes.tangents = paused;
}

aj_graph *capture_pause(void)
{
    aj_graph *paused = thread_modes.graph;
    thread_modes.graph = NULL;
    return paused;
}

void capture_resume(aj_graph *paused)
{
    thread_modes.graph = paused;
}

recorder *recorder_pause(void)
{
    recorder *paused = thread_modes.tape;
    thread_modes.tape = NULL;
    thread_modes.callbacks++;
    return paused;
}

/* A callback may have left a tape of its own recording. */
void recorder_resume(recorder *paused)
{
    if (thread_modes.tape)
        thread_modes.tape->calls->stop();
    thread_modes.tape = paused;
    thread_modes.callbacks--;
}

static aj_status has_tangent(const aj_array *array, bool *out)
{
    const tangent_mode *scope = tangent_current();
    *out = false;
    return scope ? scope->has_tangent(array, out) : AJ_OK;
}

aj_status tangent_refuse(const aj_array *array, const char *what, const char *remedy)
{
    bool found = false;
    TRY(has_tangent(array, &found));
    if (found)
        return fail(AJ_ERR_GRADIENT, "%s cannot carry the tangent of an array that it uses; %s",
                    what, remedy);
    return AJ_OK;
}

aj_status modes_differentiate(aj_array *array, bool *out)
{
    *out = false;
    if (!type_has_floats(array->type))
        return AJ_OK;
    const paused_modes *paused = thread_modes.behind_trace;
    const recorder *tape = paused ? paused->tape : recorder_current();
    TRY(array_follow_gradient(array));
    *out = tape && tape->calls->differentiates(tape, array);
    tangent_mode *present = thread_modes.tangents;
    thread_modes.tangents = paused ? paused->tangents : present;
    aj_status status = *out ? AJ_OK : has_tangent(array, out);
    thread_modes.tangents = present;
    return status;
}
