/* What backward leaves in a gradient is not a seed, but what the caller writes there is. So each
 * buffer notes which parts of it backward has left, and what has been written over them since.
 *
 * A tape that only reads an array adds to its gradient, as a kernel may. That *buries* what the
 * array's writer had left there, so the part keeps a copy, which the next writer's backward
 * subtracts. */
#pragma once

#include "runtime/op/handover.h"

/* It grows with each write, and with each fault that may have cut an adjoint short. */
static inline uint64_t changes_of(const buffer *memory)
{
    return memory->version + memory->device->late_faults + 1;
}

/* A tape in a graph knows the versions that buffers had during the capture, so each launch makes
 * the new version an alias of that one. */
static inline uint64_t version_as_recorded(const buffer *memory)
{
    uint64_t version = memory->version;
    return version == memory->launched.version ? memory->launched.stands_for : version;
}

/* The same, but for writes that were only captured. */
static inline uint64_t version_of_values(const buffer *memory)
{
    return memory->version == memory->captured.version ? memory->captured.stands_for
                                                       : version_as_recorded(memory);
}

static inline void set_alias(version_alias *alias, uint64_t version, uint64_t stands_for)
{
    atomic_store_explicit(&alias->version, version, memory_order_relaxed);
    atomic_store_explicit(&alias->stands_for, stands_for, memory_order_relaxed);
}

/* The backward pass that left a part. */
typedef struct {
    uint64_t tape;          /* the same for all its recordings */
    uint64_t began;         /* the stamp_time() of its recording */
    uint64_t first_version; /* of the values' buffer, as the recording found it */
    uint64_t last_version;  /* and as it left it */
    bool starts_filled;     /* so no other tape computed what it found */
    bool of_output;         /* the recording wrote the values */
    bool is_retained;       /* it holds what retain_grad kept too */
    uint64_t ran;           /* `began`, or the time of the launch that last ran the recording */
    sample found;           /* of the first values; the part or the capture keeps it alive */

    /* If a graph holds the recording, each launch sets `ran` and perhaps `first_version` anew. */
    const uint64_t *ran_at_launch;
    const uint64_t *version_at_launch;
} stale_origin;

/* The origin as of the latest launch. It no longer points into a graph. */
stale_origin stale_origin_now(stale_origin origin);

/* Whether the first recording ran after the second. */
static inline bool ran_later(const stale_origin *a, const stale_origin *b)
{
    return a->ran != b->ran ? a->ran > b->ran : a->began > b->began;
}

/* An array that a tape wrote, and the version that it left. */
typedef struct {
    stale_origin tape;
    aj_array *values;
    uint64_t version;
    aj_array *found; /* samples, if it may have started from a checkpoint */
    aj_array *left;
} tape_output;

/* A filter: whether the origin's tape took up the tape_output where its tape left it. */
bool is_next_segment(const stale_origin *origin, const void *output);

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

typedef struct noted_write {
    struct noted_write *next;
    const type *type;
    layout where;
} noted_write;

/* For the barrier. */
aj_status stale_note_over_parts(const aj_array *array, write_kind kind);
aj_status stale_bury(const aj_array *gradient);
aj_status stale_note_map(const aj_array *array);

static inline aj_status stale_note_write(const aj_array *array, write_kind kind)
{
    buffer *memory = array->buffer;
    if (is_by_backward(kind))
        return kind == WRITE_OF_SUMS ? stale_bury(array) : AJ_OK;
    if (kind != WRITE_OF_ZEROS)
        atomic_store_explicit(&memory->ever_seeded, true, memory_order_relaxed);
    atomic_store_explicit(&memory->left_by_graph, false, memory_order_relaxed);
    return memory->forget[NOTES_OF_STALE_PARTS] ? stale_note_over_parts(array, kind) : AJ_OK;
}

/* After a graph whose backward pass wrote the gradient. Its writes then count as nobody's seed
 * for stale_find_seed(), until the next write. */
static inline void stale_note_graph(const aj_array *gradient)
{
    atomic_store_explicit(&gradient->buffer->left_by_graph, true, memory_order_relaxed);
}

/* Whether a WRITE_OF_SOME would differ from a WRITE_OF_VALUES. */
bool stale_needs_mask(const aj_array *array);
bool stale_has_buried(const aj_array *array);

/* Calls `each` for what backward left of an output's gradient in the array. `left` is the copy of
 * those `values` that tells what to clear, and the caller zeroes what it writes there. Unless
 * `is_exact`, it cannot see a write of the same value. */
aj_status stale_visit_left(const aj_array *array, bool is_exact,
                           aj_status (*each)(aj_array *values, aj_array *left, void *context),
                           void *context);

/* The rest is for the one thread that runs a backward pass over the gradient. */

aj_status stale_note_left(const aj_array *gradient, stale_origin origin);

/* What the gradient holds. */
typedef struct {
    bool has_seed;   /* the caller may have written other values than zeros */
    bool is_unclear; /* it still has a value that may have been written again as a seed */
} gradient_contents;

/* Only the parts that `is_stale` accepts can be unclear, or are zeroed. */
typedef bool (*stale_filter)(const stale_origin *origin, const void *context);

/* What was only mapped is unclear if `is_stale_in_map`. */
aj_status stale_inspect(const aj_array *gradient, stale_filter is_stale,
                        stale_filter is_stale_in_map, const void *context,
                        gradient_contents *found);

/* Fails if a buried part that is not zero `is_unclear`, or `is_stale` but has been edited. */
aj_status stale_check_buried(const aj_array *gradient, stale_filter is_stale,
                             stale_filter is_unclear, const void *context);

/* Whether some scalar that is not zero is still as in the copy. */
aj_status has_leftovers(const aj_array *gradient, const aj_array *copy, bool *found);

/* For such a scalar, and for a buried part. */
aj_status refuse_unclear_seed(void);
aj_status refuse_unclear_sum(void);

/* Whether the caller has written to the gradient since the last backward, and it is not zero. */
aj_status stale_find_seed(const aj_array *gradient, bool *found);

typedef struct {
    bool is_intact;
    stale_filter accept;
    const void *context;
} origin_search;

/* Whether backward once left a part that is accepted, or with `is_intact` one that is still there.
 */
bool stale_has_part(const aj_array *gradient, bool is_intact, stale_filter accept,
                    const void *context);

/* The origin of a part that is accepted, and is still there or buried; or NULL. */
const stale_origin *stale_find_origin(const aj_array *gradient, stale_filter accept,
                                      const void *context);

aj_status stale_clear(const aj_array *gradient, stale_filter is_stale, const void *context);
aj_status stale_subtract_buried(const aj_array *gradient, stale_filter is_stale,
                                const void *context);

/* Zeroes `gradient` but for `writes`. */
aj_status clear_except(const aj_array *gradient, const noted_write *writes);
