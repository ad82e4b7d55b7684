/* Whether one tape ends where another began, as in checkpointing by hand.
 *
 * What backward leaves in the gradient of a state is the gradient of the values that its tape
 * found. After a checkpoint is restored, the next tape computes those values again, and that is its
 * seed. After a training loop resets the state, it is not. The two programs make the same calls, so
 * only the values tell them apart. Tapes keep a small sample of those. */
#pragma once

#include "runtime/memory/array.h"

typedef struct {
    aj_array *values; /* NULL if none was taken */
    layout where;     /* they came from */
} sample;

/* Of elements that are spread evenly over `where`, which lies in the array's buffer. A capture
 * keeps it too. The caller releases `values`. */
aj_status sample_take(const aj_array *array, const layout *where, sample *out);

/* One array that two tapes used. It owns a reference to each array. */
typedef struct {
    aj_array *found_by_other;
    aj_array *found;    /* the same elements as this tape found them; NULL if that is not known */
    aj_array *left;     /* likewise, as it left them */
    aj_array *leftover; /* a copy of what the other's backward left in the gradient */
    aj_array *gradient; /* NULL if a graph cannot put the leftover back there */
    bool is_seed;       /* the answer */
} handover;

/* Sets all but `left` and `gradient`. Release it even after a failure. */
aj_status handover_begin(handover *out, aj_array *found_by_other, aj_array *found,
                         const aj_array *gradient);
void handovers_release(handover *list, size_t count);

/* Sets each `is_seed`. Fails if the values cannot tell, and the leftover is not zero. */
aj_status handovers_decide(handover *list, size_t count);

/* The same for gradients that a graph has cleared: now, or as a step of the capture. It puts the
 * seeds back, or refuses. */
aj_status handovers_restore(handover *list, size_t count);
