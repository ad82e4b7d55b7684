/* Stamps: how a tape learns that some memory depends on differentiated values by a way that it did
 * not record, such as through the host or another thread. */
#pragma once

#include "runtime/memory/array.h"

/* Each call gives a later time than any before, and never 0. */
uint64_t stamp_time(void);

/* `cause` says what happened and what to do about it, and is copied. */
aj_status stamp_untracked(const aj_array *array, const char *cause);

/* The same, for memory whose tangents are lost too. */
aj_status stamp_without_tangent(const aj_array *array, const char *cause);

static inline bool stamp_overlaps(const aj_array *array, uint64_t since)
{
    const untracked_stamp *stamp = &array->buffer->untracked;
    return stamp->time > since && stamp->low < array->layout.high &&
           array->layout.low < stamp->high;
}

static inline bool stamp_lost_tangent(const aj_array *array, uint64_t since)
{
    return stamp_overlaps(array, since) && array->buffer->untracked.tangent_time > since;
}

/* Of the buffer's stamp, which the caller frees. NULL with the error set. */
char *stamp_cause(const buffer *memory);

/* Removes the buffer's stamp if the array covers it. */
void stamp_clear(const aj_array *array);
