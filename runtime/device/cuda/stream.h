/* Streams. A device keeps a list of its live ones, because any of them may be using what is about
 * to be freed. Except in the public functions, the device's context must be current. */
#pragma once

#include <stdatomic.h>

#include "runtime/device/cuda/driver.h"

struct cuda_device;

struct aj_stream {
    _Atomic size_t references;
    struct cuda_device *device;
    cu_stream native;
    cu_event event; /* for waits on it. Another thread's record only makes one wait for more. */
    bool borrowed;
    aj_stream *next; /* in the device's list, which starts at its own stream */
};

/* Makes the device's own streams. After a failure, a second call makes those still missing. */
aj_status streams_open(struct cuda_device *device);

/* Where this thread's work goes. */
aj_stream *stream_current(struct cuda_device *device);
cu_stream stream_for_work(struct cuda_device *device);

/* Sends this thread's work to a stream that is being captured, or back again (NULL). */
void stream_divert(cu_stream capturing);
bool stream_is_diverted(void);

/* `then` waits for what is queued on `first`. Needs no context. */
aj_status stream_order(aj_stream *first, aj_stream *then);

/* A stream whose next work comes after all that is now queued, and holds none of the others up. */
cu_result streams_join(struct cuda_device *device, cu_stream *out);

/* Waits for all that is now queued. */
cu_result streams_finish(struct cuda_device *device);

/* For the calls that would wait for work that a capture has not run. */
aj_status refuse_in_capture(const char *function);

/* Fails if another library is capturing the stream. Launches and copies on it join that capture,
 * but nothing else can. `action` is for the message. */
aj_status refuse_foreign_capture(const aj_stream *stream, const char *action);

bool cuda_is_borrowed(const aj_stream *stream);
