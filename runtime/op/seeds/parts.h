/* stale.h for work that runs at once. Each buffer notes which *parts* of it backward has left, and
 * what has been written over them since. */
#pragma once

#include "runtime/op/seeds/removal.h"
#include "runtime/op/seeds/stale.h"

typedef enum {
    PART_LEFT,
    PART_BURIED, /* its `copy` has what was left */
    PART_ZEROED,
    PART_SEEDED
} part_state;

/* Parts change under the runtime's lock. Only a backward pass adds or frees one. */
typedef struct stale_part {
    interval interval; /* first, so that an interval is its part */
    struct stale_part *next_found;
    const type *type;
    layout where;
    stale_origin origin;
    part_state state;
    noted_write *writes;
    bool has_seed; /* among those */

    /* From when it was first mapped or masked. An input's gradient is seldom a seed, so it has no
     * copy. */
    bool is_mapped;
    bool has_inexact_mask;
    aj_array *copy;
    range_checksum checksum;
} stale_part;

/* Those that overlap the gradient, linked by `next_found`. */
stale_part *parts_in(const aj_array *gradient);

/* It lives on the stack, and so must not be retained. */
aj_array array_at(buffer *memory, const type *element, const layout *where);

/* Once outside code has changed a buried part, the gradient is as the caller wants it. */
void part_settle_map(const buffer *memory, stale_part *part);

/* ---------------------------------------------------------------------------------- the barrier */

aj_status parts_note_overwrite(const aj_array *array, write_kind kind);
aj_status parts_bury(const aj_array *gradient);
aj_status parts_note_map(const aj_array *array);

static inline aj_status parts_note_write(const aj_array *array, write_kind kind)
{
    buffer *memory = array->buffer;
    if (is_by_backward(kind))
        return kind == WRITE_OF_SUMS ? parts_bury(array) : AJ_OK;
    if (kind != WRITE_OF_ZEROS)
        atomic_store_explicit(&memory->ever_seeded, true, memory_order_relaxed);
    atomic_store_explicit(&memory->left_by_graph, false, memory_order_relaxed);
    return memory->forget[NOTES_OF_STALE_PARTS] ? parts_note_overwrite(array, kind) : AJ_OK;
}

/* Whether a WRITE_OF_SOME would differ from a WRITE_OF_VALUES. */
bool parts_need_mask(const aj_array *array);
bool parts_are_buried(const aj_array *array);

/* Calls `each` for what backward left of an output's gradient in the array. `left` is the copy of
 * those `values` that tells what to clear, and the caller zeroes what it writes there. Unless
 * `is_exact`, it cannot see a write of the same value. */
aj_status parts_visit_left(const aj_array *array, bool is_exact,
                           aj_status (*each)(aj_array *values, aj_array *left, void *context),
                           void *context);

/* ------------------------------------------------------------------------------ backward passes */

aj_status parts_note_left(const aj_array *gradient, const stale_origin *origin);
stale_origin *parts_find(const aj_array *gradient, origin_search search);
aj_status parts_inspect(const aj_array *gradient, const seed_rule *rule, gradient_contents *found);
aj_status parts_check(const aj_array *gradient, const seed_rule *rule);
aj_status parts_clear(const aj_array *gradient, const seed_rule *rule);

/* Whether the caller has written seeds since the last backward. It passes over what is zero, unless
 * `counts_zeros`, and what the buffer's `left_by_graph` covers. */
aj_status parts_find_seed_at_launch(const aj_array *gradient, bool counts_zeros, bool *found);
