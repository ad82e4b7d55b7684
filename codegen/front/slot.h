/* A variable's storage: a tree with the shape of its value, and a local for each scalar.
 *
 * A slot remembers what it last held for as long as that is sure to be current, so constants and
 * the identity of arrays pass through variables. */
#pragma once

#include "codegen/front/value.h"

/* What the source shows will not change after a variable's first assignment. */
typedef enum {
    STEADY_NOTHING,
    STEADY_ARRAYS, /* which arrays it holds */
    STEADY_ALL
} steadiness;

typedef struct {
    const char *name; /* NULL for a function's result, or that of a conditional */
    anchor home;      /* its locals move here if they are needed outside their region */
    steadiness steady;
} slot_traits;

slot *slot_new(lowering *l, const value *first, slot_traits traits);

const value *slot_read(lowering *l, slot *from);

/* Raises if the value does not fit. `subject` names the slot in that message. */
void slot_write(lowering *l, slot *to, const value *given, const char *subject);

/* The slot's first value, or its latest array: good for its kind and type only. */
const value *slot_model(const slot *of);

/* Whether anything was stored in it after its first value. */
bool slot_was_assigned(const slot *of);

/* A field of a struct. */
slot *slot_part(const slot *of, uint32_t index);

/* Whether a slot would keep the value in memory, where a run-time index can reach into it. */
bool value_is_indexable(const value *v);

/* For a numeric: the scalar at `index`, plus the i32 `shift` if that is not 0. A shift needs
 * slot_is_indexable(). */
bool slot_is_indexable(const slot *of);
ir_value slot_load(lowering *l, slot *from, uint32_t index, ir_value shift);
void slot_store(lowering *l, slot *to, uint32_t index, ir_value shift, ir_value scalar);
