/* Patterns: a buffer that is made and filled while a tape records remembers the element, so that
 * the tape needs no copy of its first contents. */
#pragma once

#include "runtime/memory/array.h"

/* After a fill that only gave the array its first values. NULL means zero. */
aj_status pattern_note(const aj_array *filled, const void *element);

/* Whether the buffer holds just its pattern. */
bool pattern_is_intact(const buffer *memory);

/* Writes at `to` the bytes that the pattern has from `offset` on. */
aj_status pattern_write(const buffer *memory, size_t offset, void *to, size_t bytes);

/* Gives `heir` the pattern, and so its values. */
aj_status pattern_inherit(buffer *heir, const buffer *memory);
