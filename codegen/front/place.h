/* Where an expression's value lives, so that a part of it can be read or written alone. */
#pragma once

#include "codegen/front/slot.h"
#include "codegen/front/view.h"

typedef enum {
    PLACE_VALUE, /* cannot be written */
    PLACE_SLOT,
    PLACE_ELEMENT
} place_kind;

/* Some scalars of a numeric. Scalar k is number picks[k] + shift of the whole. */
typedef struct {
    const uint32_t *picks;
    ir_value shift; /* an i32 that is one of `shifts`; 0 if there is none */
    const int32_t *shifts;
    uint32_t shift_count;
} selection;

typedef struct {
    place_kind kind;
    const type *type; /* of a numeric, a struct or anything in an element; else NULL */
    const char *name; /* of the variable, for messages; may be NULL */
    const value *value;
    slot *slot;
    const array_view *element;
    uint32_t first_leaf; /* within the element */
    uint32_t offset;     /* likewise, in bytes */
    selection part;      /* all of it, if there are no picks */
} place;

place place_of_value(const value *held, const char *name);
place place_of_slot(slot *held, const char *name);

place place_subscript(lowering *l, place base, const value *const *subscripts, uint32_t count);

/* A field or component, or an attribute such as `shape`. */
place place_field(lowering *l, place base, const char *name);

const value *place_read(lowering *l, const place *from);
void place_write(lowering *l, const place *to, const value *given);

/* Whether other threads can reach it. */
bool place_is_shared(const place *where);

/* Applies an atomic instruction to each scalar of a shared place, and gives the value before.
 * `expected` is only for IR_ATOMIC_CAS. */
const value *place_atomic(lowering *l, const place *where, ir_op op, const value *expected,
                          const value *operand);
