/* What a kernel's forward function does to memory, as far as running it again depends on that. */
#pragma once

#include "runtime/arguments.h"
#include "runtime/intervals.h"

typedef struct effects {
    interval by_form; /* first, so that an interval is its effects */
    const footprint *reads;
    const footprint *writes;
    const char *unrepeatable; /* why a second run would not do the same, or NULL */
    bool inexact;             /* it sums floats in no fixed order */
    bool *stores_own_element; /* per root: each thread stores all of the element at its index */
} effects;

/* Start from {0}. The forms must outlive its use. */
typedef struct {
    arena memory;
    interval_set known;
} effects_table;

aj_status effects_get(effects_table *table, const form *of, const effects **out);

/* Whether the launch surely stores every byte of the root's array. */
bool effects_overwrite(const effects *of, const call *launch, uint32_t root);
