/* Taking what backward left out of a gradient, round what has been written there since. */
#pragma once

#include "runtime/memory/array.h"

typedef struct noted_write {
    struct noted_write *next;
    const type *type;
    layout where;
} noted_write;

aj_status noted_write_add(noted_write **list, const aj_array *written);
void noted_writes_free(noted_write *list);

/* `copy` has what was left. It is NULL if that is all that the gradient holds. */
typedef aj_status (*removal)(const aj_array *gradient, const aj_array *copy);
aj_status clear_where_left(const aj_array *gradient, const aj_array *copy);
aj_status remove_except(removal remove, const aj_array *gradient, const aj_array *copy,
                        const noted_write *writes);

/* Whether some scalar that is not zero is still as in the copy. */
aj_status is_still_left(const aj_array *gradient, const aj_array *copy, bool *found);

/* For a copy of what was buried, if that cannot be subtracted. Fails unless it is zero. */
aj_status check_nothing_buried(const aj_array *copy);
