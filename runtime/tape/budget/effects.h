/* What a kernel's primal function does to memory, as far as running it again depends on that. */
#pragma once

#include "runtime/op/arguments.h"
#include "support/intervals.h"

typedef struct {
    bool stores_own_element; /* each thread stores all of the element at its index */
    bool sums_own_floats;    /* it adds to floats in that element */
    bool sums_other_floats;
    bool writes_integers;
    uint64_t sources; /* the roots that its writes depend on, as root_bit()s */
} root_effects;

static inline uint64_t root_bit(uint32_t root)
{
    const uint32_t last = 63; /* which stands for the rest too */
    return UINT64_C(1) << (root < last ? root : last);
}

typedef struct effects {
    interval by_prepared; /* first, so that an interval is its effects */
    const footprint *reads;
    const footprint *writes;
    const char *unrepeatable; /* why a second run would not do the same, or NULL */
    root_effects *roots;
} effects;

/* Start from {0}. The prepared kernels must outlive its use. */
typedef struct {
    arena memory;
    interval_set known;
} effects_table;

aj_status effects_get(effects_table *table, const prepared_kernel *of, const effects **out);

/* Whether several threads may add to one float of the root's array, and so in no fixed order. */
bool effects_share_sums(const effects *of, const call *launch, uint32_t root);

/* Whether the launch surely stores every byte of the root's array. */
bool effects_overwrite(const effects *of, const call *launch, uint32_t root);
