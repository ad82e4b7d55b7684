/* Arrays: reference-counted views of reference-counted buffers. Only an array's gradient and
 * flags ever change. */
#pragma once

#include <stdatomic.h>

#include "codegen/autodiff/stored_rest.h"
#include "codegen/front/type.h"
#include "runtime/device/device.h"
#include "runtime/memory/layout.h"
#include "support/intervals.h"
#include "support/notice.h"

/* A checksum of some of a buffer's bytes: see checksum.h. */
typedef struct {
    const char *start;
    const char *end;
    uint64_t version;
    uint64_t checksum;
} range_checksum;

/* What was last found of a table in a buffer: see op/tables.h. */
typedef struct {
    uint64_t version;
    const void *start;
    int64_t count;
    int64_t bound;
    uint32_t element_size;
    bool of_ascending; /* else of being one-to-one */
    bool holds;
} table_test;

/* A vector, as launches recognise it. */
typedef struct {
    uint64_t origin; /* a hash of the differentiated buffers that it is made from */
    uint32_t components;
} noted_vector;

/* See op/directions.h. */
typedef struct {
    uint64_t recording; /* the serial numbers of the modes that were on */
    uint64_t tangents;
    noted_vector vector; /* its origin is 0 if there is no note */
    rest_parts parts;
    uint32_t scalars; /* in an element of the array that was written */
} direction_note;

/* See stamp.h. It changes under the runtime's lock. */
typedef struct {
    _Atomic uint64_t time;         /* 0 if there is none */
    _Atomic uint64_t tangent_time; /* of the latest that forward mode cannot follow either */
    uintptr_t low;
    uintptr_t high;
    char *cause;
} untracked_stamp;

enum {
    NOTES_OF_TANGENTS,
    NOTES_OF_STALE_PARTS,
    NOTES_OF_HOOKS,
    NOTES_OF_MEMBERS,
    BUFFER_NOTES
};

/* While a buffer has this `version`, its values are those of the version `stands_for`. */
typedef struct {
    _Atomic uint64_t version;
    _Atomic uint64_t stands_for;
} version_alias;

typedef struct {
    _Atomic uint64_t first;
    _Atomic uint64_t last;
} version_span;

typedef struct buffer {
    interval by_address; /* first, so that an interval is its buffer; see buffer_publish() */
    bool is_published;
    bool wrapped; /* then other buffers may hold the same memory */
    bool pinned;  /* so it has pages of its own */
    _Atomic size_t references;
    aj_device *device;
    void *memory; /* NULL if it is wrapped or empty */
    size_t bytes;
    void (*deleter)(void *context);
    void *context;

    aj_device *_Atomic locked_by;         /* the GPU that it was first copied to or from */
    struct queued_copies *_Atomic queued; /* that may still use it: see pinned.h */
    aj_device *_Atomic copied_by;         /* the device of the latest of those */

    uintptr_t low; /* its arrays lie in [low, high) */
    uintptr_t high;

    /* Views follow the gradient of the array that came with the buffer, while that lives. */
    struct aj_array *first_array;
    _Atomic uint32_t gradient_changes;

    /* Layers above keep notes on it. Each sets its function, which runs before the memory goes. */
    void (*_Atomic forget[BUFFER_NOTES])(struct buffer *memory);
    struct write_hook *_Atomic hooks; /* see op/barrier.h */
    struct member_list *members;      /* see members.h; changes under the runtime's lock */
    interval_set stale_parts;         /* see op/seeds/parts.h */
    _Atomic bool ever_seeded;
    _Atomic bool ever_sampled; /* some origin in it has had a sample */
    _Atomic bool ever_retained;
    _Atomic bool left_by_graph; /* whose writes are no seeds for a later launch */
    version_span recorded;      /* only tapes wrote it in between */
    version_span reversed;  /* successive backward passes have gone from the last to the first */
    version_alias launched; /* see contents.h */
    version_alias captured;
    untracked_stamp untracked;
    direction_note directions;
    _Atomic uint64_t
        computed_in; /* the latest tape or forward mode that wrote it, as a serial number */
    _Atomic uint64_t owned_in; /* see op/callback.h */
    _Atomic uint32_t shadows;  /* in the forward modes of all threads */

    /* For tapes. */
    uint64_t born_in;         /* the serial number of the tape that was recording, or 0 */
    _Atomic uint64_t read_in; /* the same, if the host has read it since that tape last used it */
    bool born_zero;
    _Atomic bool ever_input;     /* a tape has read an array in it that it had not written */
    _Atomic bool holds_floats;   /* some array in it has had them */
    _Atomic uint64_t version;    /* 0 until written, and then changes with each write */
    _Atomic uint64_t contents;   /* see contents.h */
    _Atomic uint64_t writers;    /* a bit for each kernel that ever wrote it; kernels share bits */
    _Atomic uint64_t zero_until; /* see tape/zeros.h */
    _Atomic uint32_t watches;
    _Atomic uint32_t maps;
    _Atomic bool ever_mapped;
    _Atomic bool is_lent;       /* one of the maps never ends */
    _Atomic bool ever_attached; /* some array in it has been another's gradient */
    _Atomic bool ever_gradient;
    _Atomic uint32_t active_in; /* how many tapes have written to it something with a gradient */
    range_checksum checksum;    /* changes under the runtime's lock */
    table_test last_table;      /* likewise */
    char *pattern;              /* see tape/pattern.h */
    size_t pattern_bytes;
    uint64_t pattern_version;
    struct claimant *claimant; /* this and the next: see op/claims.h */
    const void *last_claimant;
    notice_slot released; /* posted when an array in it is released */
} buffer;

/* The caller's deleter, for memory that was wrapped though a buffer already had it. */
typedef struct {
    _Atomic size_t references;
    void (*deleter)(void *context);
    void *context;
} alias_keeper;

struct aj_array {
    aj_device *device;
    const type *type;
    layout layout;
    buffer *buffer;
    alias_keeper *keeper; /* or NULL */
    bool is_first;        /* of its buffer */
    bool read_only;
    bool is_constant; /* what is read through it has no derivative */
    _Atomic bool follows_gradient;
    _Atomic uint32_t gradient_changes; /* its buffer's, when it last followed */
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

/* Row-major, with no gradient. It reads AJ_UNINITIALIZED and AJ_PINNED from the flags. No mode
 * hears of it: see array_new(). */
aj_status array_allocate(aj_device *device, const type *element, int ndim, const int64_t *shape,
                         uint32_t flags, aj_array **out);

/* An array over the caller's memory. If a published buffer holds all of that, the array is in that
 * buffer and has a keeper. Otherwise it has a new buffer. */
aj_status array_over(aj_device *device, const type *element, const layout *where, aj_array **out);
void array_set_deleter(aj_array *wrapped, void (*deleter)(void *context), void *context);

/* Lets array_over() find the buffer, so that any two arrays over its memory share all notes. */
void buffer_publish(buffer *memory);

/* Visits the wrapped buffers that overlap some memory. The caller holds the runtime's lock. */
void visit_wrapped_buffers(const layout *where, interval_filter visit, void *context);

/* Another array in `memory`, with no gradient. */
aj_status array_in(buffer *memory, const type *element, const layout *where, aj_array **out);

/* All the bytes of a buffer that is not wrapped. */
aj_status array_of_buffer(buffer *memory, aj_array **out);

/* For a buffer whose arrays nobody will read again. The first moves its memory into a new array of
 * bytes, and the second frees it if it is still there. */
aj_status buffer_take_memory(buffer *memory, aj_array **out);
void buffer_free_memory(buffer *memory);

/* Gives a view its part of the gradient that its buffer's first array has got since. */
aj_status array_follow_gradient(aj_array *view);

/* The part of the gradient of `base` that belongs to `view`, or NULL. */
aj_status gradient_of_view(const aj_array *base, const aj_array *view, aj_array **out);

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
