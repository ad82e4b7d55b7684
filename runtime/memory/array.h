/* Arrays: reference-counted views of reference-counted buffers. Only an array's gradient and
 * flags ever change. */
#pragma once

#include <stdatomic.h>

#include "codegen/front/type.h"
#include "runtime/device/device.h"
#include "runtime/memory/layout.h"
#include "support/notice.h"

/* A checksum of some of a buffer's bytes: see checksum.h. */
typedef struct {
    const char *start;
    const char *end;
    uint64_t version;
    uint64_t checksum;
} range_checksum;

typedef struct buffer {
    _Atomic size_t references;
    aj_device *device;
    void *memory; /* NULL if it is wrapped or empty */
    size_t bytes;
    bool wrapped; /* then other buffers may hold the same memory */
    void (*deleter)(void *context);
    void *context;

    bool pinned;                          /* as asked for */
    bool page_locked;                     /* as granted */
    struct queued_copies *_Atomic queued; /* that may still use it: see pinned.h */
    aj_device *_Atomic copied_by;         /* the device of the latest of those */

    /* For forward mode. */
    uintptr_t low; /* its arrays lie in [low, high) */
    uintptr_t high;
    _Atomic bool shadowed;

    /* For tapes. */
    uint64_t born_in; /* the serial number of the tape that was recording, or 0 */
    bool born_zero;
    _Atomic uint64_t version; /* 0 until written, and then changes with each write */
    _Atomic uint32_t watches;
    _Atomic uint32_t maps;
    _Atomic bool ever_mapped;
    _Atomic bool ever_gradient;
    _Atomic uint32_t active_in; /* how many tapes have written to it something with a gradient */
    range_checksum checksum;    /* changes under the runtime's lock */
    char *pattern;              /* see tape/pattern.h */
    size_t pattern_bytes;
    uint64_t pattern_version;
    notice_slot released; /* posted when an array in it is released */
} buffer;

struct aj_array {
    aj_device *device;
    const type *type;
    layout layout;
    buffer *buffer;
    bool read_only;
    _Atomic bool retain_grad;
    _Atomic size_t references;
    aj_array *_Atomic grad; /* changes under the runtime's lock; take it with array_gradient() */
};

/* Both wait for the copies that are queued on it. The second reports a fault that came before. */
void buffer_wait(buffer *memory);
aj_status buffer_wait_and_report(buffer *memory);

/* Comes before the host touches a buffer. */
static inline aj_status buffer_settle(buffer *memory)
{
    return memory && memory->queued ? buffer_wait_and_report(memory) : AJ_OK;
}

/* Row-major, with no gradient. */
aj_status array_new(aj_device *device, const type *element, int ndim, const int64_t *shape,
                    bool zeroed, aj_array **out);
aj_status array_of_scalars(aj_device *device, ir_type scalar, int ndim, const int64_t *shape,
                           bool zeroed, aj_array **out);
aj_status array_like(const aj_array *model, aj_device *device, bool zeroed, aj_array **out);

/* Another array in `memory`, with no gradient. */
aj_status array_in(buffer *memory, const type *element, const layout *where, aj_array **out);

/* All the bytes of a buffer that is not wrapped. */
aj_status array_of_buffer(buffer *memory, aj_array **out);

/* For a buffer whose arrays nobody will read again. The first moves its memory into a new array of
 * bytes, and the second frees it if it is still there. */
aj_status buffer_take_memory(buffer *memory, aj_array **out);
void buffer_free_memory(buffer *memory);

/* Returns its argument, which may be NULL. */
aj_array *array_retain(aj_array *array);

/* NULL if there is none. The caller releases it. */
aj_array *array_gradient(const aj_array *array);

/* Whether values of the type can have a gradient. */
bool type_has_floats(const type *of);

static inline bool arrays_overlap(const aj_array *a, const aj_array *b)
{
    return a->device == b->device && layouts_overlap(&a->layout, &b->layout);
}

static inline bool arrays_equal(const aj_array *a, const aj_array *b)
{
    return a->device == b->device && layouts_equal(&a->layout, &b->layout);
}

/* Fails unless `given` has the type and shape of `model`. `what` names `given` in the message. */
aj_status array_check_like(const aj_array *given, const aj_array *model, const char *what);
