#include "runtime/device/cuda/event.h"

#include "runtime/device/cuda/device.h"
#include "runtime/device/deferred.h"
#include "support/abi.h"
#include "support/memory.h"

struct aj_event {
    cuda_device *device;
    cu_event native;
    bool timed;
    atomic_bool recorded;
};

struct fence {
    aj_event event;
};

static aj_status new_event(cuda_device *device, bool timed, aj_event **out)
{
    aj_event *event = mem_alloc(sizeof(fence));
    if (!event)
        return AJ_ERR_MEMORY;
    event->device = device;
    event->timed = timed;
    aj_status status =
        DRIVER_ON(device, cuEventCreate, &event->native, timed ? 0 : CU_UNTIMED_EVENT);
    if (status == AJ_OK)
        *out = event;
    else
        mem_free(event);
    return status;
}

aj_status aj_event_create(aj_device *device, uint32_t flags, aj_event **out)
{
    REQUIRE_OUT(out);
    REQUIRE(device);
    TRY(abi_check_flags(flags, AJ_EVENT_TIMED, __func__));
    TRY(cuda_require_gpu(device, "events"));
    return new_event(cuda_device_of(device), flags & AJ_EVENT_TIMED, out);
}

void aj_event_release(aj_event *event)
{
    context_guard guard;
    if (event && cuda_enter_started(event->device, &guard)) {
        (void)driver.cuEventDestroy(event->native);
        cuda_leave(guard);
    }
    mem_free(event);
}

aj_status aj_event_record(aj_event *event, aj_stream *stream)
{
    REQUIRE(event);
    if (!stream)
        stream = stream_current(event->device);
    if (stream->device != event->device)
        return fail(AJ_ERR_ARGUMENT, "an event of %s cannot be recorded on a stream of %s",
                    event->device->base.name, stream->device->base.name);

    /* After a capture, the time of an earlier record would pass for that of the graph's work. */
    bool capturing = aj_is_capturing();
    if (!capturing)
        TRY(DRIVER_ON(event->device, cuEventRecord, event->native, stream->native));
    atomic_store(&event->recorded, !capturing);
    return AJ_OK;
}

aj_status aj_stream_wait_event(aj_stream *stream, aj_event *event)
{
    REQUIRE(stream);
    REQUIRE(event);
    if (aj_is_capturing())
        return AJ_OK;
    return DRIVER_ON(stream->device, cuStreamWaitEvent, stream->native, event->native, 0);
}

aj_status aj_event_synchronize(aj_event *event)
{
    REQUIRE(event);
    TRY(refuse_in_capture(__func__));
    TRY(DRIVER_ON(event->device, cuEventSynchronize, event->native));
    TRY(cuda_after_wait(event->device));
    deferred_collect();
    return AJ_OK;
}

aj_status aj_event_is_done(aj_event *event, bool *done)
{
    REQUIRE(event);
    REQUIRE(done);
    TRY(refuse_in_capture(__func__));
    context_guard guard;
    TRY(cuda_enter(event->device, &guard));
    cu_result result = driver.cuEventQuery(event->native);
    cuda_leave(guard);
    return driver_answer(result, "cuEventQuery", done);
}

aj_status aj_event_elapsed(aj_event *start, aj_event *end, double *seconds)
{
    REQUIRE(start);
    REQUIRE(end);
    REQUIRE(seconds);
    TRY(refuse_in_capture(__func__));
    if (!start->timed || !end->timed)
        return fail(AJ_ERR_ARGUMENT, "only timed events give a time; create both with timing on");
    if (start->device != end->device)
        return fail(AJ_ERR_ARGUMENT, "events of %s and %s have no common clock",
                    start->device->base.name, end->device->base.name);
    if (!atomic_load(&start->recorded) || !atomic_load(&end->recorded))
        return fail(AJ_ERR_STATE,
                    "record both events, outside a capture, before asking for their time");

    float milliseconds = 0;
    TRY(aj_event_synchronize(start));
    TRY(aj_event_synchronize(end));
    TRY(DRIVER_ON(start->device, cuEventElapsedTime, &milliseconds, start->native, end->native));
    *seconds = milliseconds / 1e3;
    return AJ_OK;
}

/* --------------------------------------------------------------------------------------- fences */

static aj_status record_after_all(const aj_event *event)
{
    context_guard guard;
    TRY(cuda_enter(event->device, &guard));
    cu_stream joined = NULL;
    aj_status status =
        driver_status(streams_join(event->device, &joined), "cuEventRecord or cuStreamWaitEvent");
    if (status == AJ_OK)
        status = DRIVER(cuEventRecord, event->native, joined);
    cuda_leave(guard);
    return status;
}

aj_status cuda_fence_new(aj_device *base, fence **out)
{
    aj_event *event = NULL;
    *out = NULL;
    TRY(new_event(cuda_device_of(base), false, &event));
    aj_status status = record_after_all(event);
    if (status == AJ_OK)
        *out = (fence *)event;
    else
        aj_event_release(event);
    return status;
}

bool cuda_fence_passed(fence *mark, bool wait)
{
    context_guard guard;
    if (!cuda_enter_started(mark->event.device, &guard))
        return true;
    cu_event native = mark->event.native;
    cu_result result = wait ? driver.cuEventSynchronize(native) : driver.cuEventQuery(native);
    cuda_leave(guard);
    return result != CU_NOT_READY;
}

void cuda_fence_free(fence *mark)
{
    aj_event_release(mark ? &mark->event : NULL);
}
