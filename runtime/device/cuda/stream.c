#include "runtime/device/cuda/stream.h"

#include "runtime/device/cuda/device.h"
#include "runtime/device/deferred.h"
#include "support/abi.h"
#include "support/memory.h"
#include "support/thread_exit.h"

typedef struct {
    aj_stream *chosen[CUDA_MAX_DEVICES]; /* retained; NULL for the device's own */
    cu_stream capturing;
} thread_streams;

static _Thread_local thread_streams this_thread;

aj_status streams_open(cuda_device *device)
{
    aj_stream *own = &device->own;
    own->device = device;
    if (!own->native)
        TRY(DRIVER(cuStreamCreate, &own->native, CU_BLOCKING_STREAM));
    if (!own->event)
        TRY(DRIVER(cuEventCreate, &own->event, CU_UNTIMED_EVENT));
    return device->joined ? AJ_OK : DRIVER(cuStreamCreate, &device->joined, CU_FREE_STREAM);
}

aj_stream *stream_current(cuda_device *device)
{
    aj_stream *chosen = this_thread.chosen[device->base.ordinal];
    return chosen ? chosen : &device->own;
}

cu_stream stream_for_work(cuda_device *device)
{
    return this_thread.capturing ? this_thread.capturing : stream_current(device)->native;
}

void stream_divert(cu_stream capturing)
{
    this_thread.capturing = capturing;
}

bool stream_is_diverted(void)
{
    return this_thread.capturing != NULL;
}

bool cuda_is_borrowed(const aj_stream *stream)
{
    return stream->borrowed;
}

static bool is_captured(const aj_stream *stream)
{
    cu_enum status = 0;
    return stream->borrowed && stream->native &&
           driver.cuStreamIsCapturing(stream->native, &status) == CU_OK && status;
}

aj_status refuse_foreign_capture(const aj_stream *stream, const char *action)
{
    if (!is_captured(stream))
        return AJ_OK;
    return fail(AJ_ERR_STATE,
                "cannot %s while another library captures a CUDA graph, as torch.cuda.graph does; "
                "only launches and copies on the captured stream can join that, so make it the "
                "current stream first, or capture with adjit instead",
                action);
}

aj_status stream_order(aj_stream *first, aj_stream *then)
{
    if (first->native == then->native && first->device == then->device)
        return AJ_OK;
    TRY(refuse_foreign_capture(first, "order two streams"));
    TRY(refuse_foreign_capture(then, "order two streams"));
    TRY(DRIVER_ON(first->device, cuEventRecord, first->event, first->native));
    return DRIVER_ON(then->device, cuStreamWaitEvent, then->native, first->event, 0);
}

static cu_result make_wait(cu_stream waiting, const aj_stream *awaited)
{
    if (is_captured(awaited))
        return CU_OK; /* its work is not queued */
    cu_result result = driver.cuEventRecord(awaited->event, awaited->native);
    return result == CU_OK ? driver.cuStreamWaitEvent(waiting, awaited->event, 0) : result;
}

cu_result streams_join(cuda_device *device, cu_stream *out)
{
    cu_result result = CU_OK;
    (void)pthread_mutex_lock(&device->lock);
    bool alone = !device->own.next;
    for (aj_stream *at = &device->own; at && !alone && result == CU_OK; at = at->next)
        result = make_wait(device->joined, at);
    (void)pthread_mutex_unlock(&device->lock);
    *out = alone ? device->own.native : device->joined;
    return result;
}

cu_result streams_finish(cuda_device *device)
{
    cu_stream joined = NULL;
    if (streams_join(device, &joined) == CU_OK && driver.cuStreamSynchronize(joined) == CU_OK)
        return CU_OK;
    return context_synchronize(device);
}

aj_status refuse_in_capture(const char *function)
{
    if (!aj_is_capturing())
        return AJ_OK;
    return fail(AJ_ERR_STATE,
                "%s: work does not run while a graph is captured; end the capture first", function);
}

/* ------------------------------------------------------------------------------------- lifetime */

aj_stream *aj_stream_retain(aj_stream *stream)
{
    if (stream)
        atomic_fetch_add(&stream->references, 1);
    return stream;
}

static void destroy(aj_stream *stream)
{
    if (stream->event)
        (void)driver.cuEventDestroy(stream->event);
    if (stream->native && !stream->borrowed)
        (void)driver.cuStreamDestroy(stream->native);
}

static aj_status start(aj_stream *stream, int priority)
{
    if (!stream->borrowed)
        TRY(DRIVER(cuStreamCreateWithPriority, &stream->native, CU_BLOCKING_STREAM, priority));
    TRY(DRIVER(cuEventCreate, &stream->event, CU_UNTIMED_EVENT));

    cuda_device *device = stream->device;
    (void)pthread_mutex_lock(&device->lock);
    stream->next = device->own.next;
    device->own.next = stream;
    (void)pthread_mutex_unlock(&device->lock);
    return AJ_OK;
}

static aj_status add_stream(aj_device *base, aj_stream model, int priority, aj_stream **out)
{
    TRY(cuda_require_gpu(base, "streams"));
    context_guard guard;
    TRY(cuda_enter(cuda_device_of(base), &guard));
    aj_stream *stream = mem_alloc(sizeof *stream);
    aj_status status = AJ_ERR_MEMORY;
    if (stream) {
        *stream = (aj_stream){1, cuda_device_of(base), model.native, .borrowed = model.borrowed};
        status = start(stream, priority);
    }
    if (stream && status != AJ_OK) {
        destroy(stream);
        mem_free(stream);
    }
    cuda_leave(guard);
    *out = status == AJ_OK ? stream : NULL;
    return status;
}

aj_status aj_stream_create(aj_device *device, int priority, aj_stream **out)
{
    REQUIRE_OUT(out);
    REQUIRE(device);
    return add_stream(device, (aj_stream){.borrowed = false}, priority, out);
}

aj_status aj_stream_wrap(aj_device *device, void *native, aj_stream **out)
{
    REQUIRE_OUT(out);
    REQUIRE(device);
    return add_stream(device, (aj_stream){.native = native, .borrowed = true}, 0, out);
}

/* The device's own stream takes over the duty to be waited for. */
static void retire(aj_stream *stream, bool entered)
{
    cuda_device *device = stream->device;
    (void)pthread_mutex_lock(&device->lock);
    if (entered && make_wait(device->own.native, stream) != CU_OK)
        (void)driver.cuStreamSynchronize(stream->native);
    aj_stream *before = &device->own;
    while (before->next != stream)
        before = before->next;
    before->next = stream->next;
    (void)pthread_mutex_unlock(&device->lock);
}

void aj_stream_release(aj_stream *stream)
{
    if (!stream || stream == &stream->device->own || atomic_fetch_sub(&stream->references, 1) > 1)
        return;
    context_guard guard;
    bool entered = cuda_enter_started(stream->device, &guard);
    if (!driver_is_inherited())
        retire(stream, entered);
    if (entered)
        destroy(stream);
    cuda_leave(guard);
    mem_free(stream);
}

void *aj_stream_native(const aj_stream *stream)
{
    return stream ? stream->native : NULL;
}

/* --------------------------------------------------------------------------- the current stream */

static void release_chosen(void)
{
    for (int i = 0; i < CUDA_MAX_DEVICES; i++) {
        aj_stream_release(this_thread.chosen[i]);
        this_thread.chosen[i] = NULL;
    }
}

aj_status aj_device_get_stream(aj_device *device, aj_stream **out)
{
    REQUIRE_OUT(out);
    REQUIRE(device);
    TRY(cuda_require_gpu(device, "streams"));
    TRY(cuda_start(cuda_device_of(device)));
    *out = aj_stream_retain(stream_current(cuda_device_of(device)));
    return AJ_OK;
}

aj_status aj_device_set_stream(aj_device *device, aj_stream *stream)
{
    REQUIRE(device);
    TRY(cuda_require_gpu(device, "streams"));
    if (stream && &stream->device->base != device)
        return fail(AJ_ERR_ARGUMENT, "a stream of %s cannot be the current one of %s",
                    stream->device->base.name, device->name);

    static _Thread_local exit_hook hook = {.run = release_chosen};
    TRY(at_thread_exit(&hook));
    aj_stream *before = this_thread.chosen[device->ordinal];
    this_thread.chosen[device->ordinal] = aj_stream_retain(stream);
    aj_stream_release(before);
    return AJ_OK;
}

/* -------------------------------------------------------------------------------------- waiting */

aj_status aj_stream_synchronize(aj_stream *stream)
{
    REQUIRE(stream);
    TRY(refuse_in_capture(__func__));
    TRY(DRIVER_ON(stream->device, cuStreamSynchronize, stream->native));
    TRY(cuda_after_wait(stream->device));
    deferred_collect();
    return AJ_OK;
}

aj_status aj_stream_is_done(aj_stream *stream, bool *done)
{
    REQUIRE(stream);
    REQUIRE(done);
    TRY(refuse_in_capture(__func__));
    context_guard guard;
    TRY(cuda_enter(stream->device, &guard));
    cu_result result = driver.cuStreamQuery(stream->native);
    cuda_leave(guard);
    return driver_answer(result, "cuStreamQuery", done);
}

aj_status aj_stream_wait_stream(aj_stream *stream, aj_stream *other)
{
    REQUIRE(stream);
    REQUIRE(other);
    return aj_is_capturing() || stream == other ? AJ_OK : stream_order(other, stream);
}
