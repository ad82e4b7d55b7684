/* What is known of a buffer's values without reading them: how they got there, and a name for them.
 * Each write forgets both. */
#pragma once

#include "runtime/memory/array.h"

typedef enum {
    CONTENTS_UNKNOWN,
    CONTENTS_FILLED,   /* its first zeros, or those of one fill */
    CONTENTS_RECORDED, /* by a tape, whose serial number is their name */
    CONTENTS_REVERSED, /* the same, and it has since run backward */
    CONTENTS_COPIED,   /* by one copy or recipe; those of the same values have one name */
    CONTENTS_KINDS = 8
} contents_kind;

/* The name times CONTENTS_KINDS, plus the kind. */
typedef uint64_t contents;

static inline contents_kind kind_of(contents known)
{
    return (contents_kind)(known % CONTENTS_KINDS);
}

static inline bool is_by_tape(contents known)
{
    return kind_of(known) == CONTENTS_RECORDED || kind_of(known) == CONTENTS_REVERSED;
}

/* Whether a map keeps that knowledge, since a checksum will show if they were edited. */
static inline bool outlasts_map(contents known)
{
    return kind_of(known) == CONTENTS_REVERSED || kind_of(known) == CONTENTS_FILLED;
}

static inline contents contents_by(uint64_t recording, contents_kind kind)
{
    return recording * CONTENTS_KINDS + kind;
}

static inline bool are_copies_of_one(contents a, contents b)
{
    return kind_of(a) == CONTENTS_COPIED && a == b;
}

static inline void contents_set(buffer *memory, contents known)
{
    atomic_store_explicit(&memory->contents, known, memory_order_relaxed);
}

/* Unknown if outside code may have changed them. */
contents contents_of(buffer *memory);

/* Those that follow from the two, as a copy does from its source. */
contents contents_named(uint64_t first, uint64_t second);

/* Those of a buffer that is a copy of the array as it is now. */
contents contents_of_copy(const aj_array *source);

static inline bool is_whole_buffer(const aj_array *array)
{
    return array->layout.dense && layout_bytes(&array->layout) == array->buffer->bytes;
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

/* Whether it still has the values that a recording left, and knows by that version. */
static inline bool is_as_left_by(const buffer *memory, uint64_t recording, uint64_t version)
{
    contents known = memory->contents;
    return version == memory->version || version == version_as_recorded(memory) ||
           version == version_of_values(memory) ||
           (is_by_tape(known) && known / CONTENTS_KINDS == recording);
}

static inline void set_alias(version_alias *alias, uint64_t version, uint64_t stands_for)
{
    atomic_store_explicit(&alias->version, version, memory_order_relaxed);
    atomic_store_explicit(&alias->stands_for, stands_for, memory_order_relaxed);
}

/* It grows with each write, and with each fault that may have cut an adjoint short. */
static inline uint64_t changes_of(const buffer *memory)
{
    return memory->version + memory->device->late_faults + 1;
}
