/* Making types from their syntax, and values from calls of types. */
#pragma once

#include "codegen/front/call.h"

/* A NODE_GENERIC, NODE_ARRAY_TYPE or NODE_STRUCT. */
const type *construct_written_type(lowering *l, const node *written);

/* The kind of a NODE_GENERIC. Raises if it has the wrong number of items. */
type_kind construct_generic_kind(lowering *l, const node *generic);

const type *construct_fixed_type(lowering *l, const type *element, const value *const *extents,
                                 uint32_t count);

const value *construct_value(lowering *l, const type *of, const call *made);

/* vector(), matrix(), quaternion() and transformation(), which work out their own type. */
const value *construct_inferred(lowering *l, type_kind kind, const call *made);
