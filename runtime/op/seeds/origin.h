/* Who wrote a gradient: the kind of a write, and the backward pass that left a part. */
#pragma once

#include "runtime/op/seeds/sample.h"

typedef enum {
    WRITE_OF_VALUES,
    WRITE_OF_SOME,    /* values, by kernels that may leave elements alone: see masks.h */
    WRITE_OF_EDITS,   /* the same, by kernels that read them too */
    WRITE_OF_UPDATES, /* the same, and what they write depends on what they read */
    WRITE_OF_ADDS,    /* by kernels that only add */
    WRITE_OF_ZEROS,
    WRITE_OF_SUMS, /* by backward, to the gradient of an input */
    WRITE_BY_BACKWARD
} write_kind;

static inline bool is_by_backward(write_kind kind)
{
    return kind == WRITE_OF_SUMS || kind == WRITE_BY_BACKWARD;
}

/* Whether what was there before may stay. */
static inline bool is_partial(write_kind kind)
{
    return kind != WRITE_OF_VALUES && kind != WRITE_OF_ZEROS && kind != WRITE_BY_BACKWARD;
}

typedef struct {
    uint64_t tape;          /* the same for all its recordings */
    uint64_t began;         /* the stamp_time() of its recording */
    uint64_t ran;           /* `began`, or the time of the launch that last ran the recording */
    uint64_t first_version; /* of the values' buffer, as the recording found it */
    uint64_t last_version;  /* and as it left it */
    bool starts_filled;     /* so no other tape computed what it found */
    bool of_reader;         /* the recording only read the values */
    bool of_output;         /* it wrote them, or a later segment has */
    bool leaves_zeros;      /* as it overwrote them unread */
    bool is_retained;       /* it holds what retain_grad kept too */
    bool may_not_run;       /* the pass is in the body of an if or a while */
    sample found;           /* of the first values; the part or the capture keeps it alive */

    /* If a graph holds the recording, each launch sets `ran` and perhaps `first_version` anew. */
    const uint64_t *ran_at_launch;
    const uint64_t *version_at_launch;
} stale_origin;

/* Brings it up to the latest launch. It then no longer points into a graph. */
void origin_settle(stale_origin *origin);

/* Whether the first recording ran after the second. */
static inline bool ran_later(const stale_origin *a, const stale_origin *b)
{
    return a->ran != b->ran ? a->ran > b->ran : a->began > b->began;
}

typedef bool (*stale_filter)(const stale_origin *origin, const void *context);

/* Filters. The context of the second is a tape's identity. */
bool is_any_origin(const stale_origin *origin, const void *unused);
bool is_output_of(const stale_origin *origin, const void *tape);
