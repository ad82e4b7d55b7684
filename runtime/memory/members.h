/* The arrays that a buffer's elements hold. An element has each one's handle, as a struct that is
 * passed by value does. Only the host writes those, and the buffer keeps them alive. */
#pragma once

#include "runtime/memory/array.h"

/* Retained arrays, each once, in order of address. Start from {0}. */
typedef struct member_list {
    aj_array **items;
    size_t count;
} member_list;

void members_clear(member_list *list);

/* Adds what the array's buffer holds, and what those hold in turn. */
aj_status members_collect(member_list *list, const aj_array *holder);

/* These come before `to` is given `count` elements from the host, or those of `from`. */
aj_status members_note_write(aj_array *to, const void *elements, size_t count);
aj_status members_note_copy(aj_array *to, const aj_array *from);
