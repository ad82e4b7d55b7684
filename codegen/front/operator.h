/* Arithmetic and comparison of values. */
#pragma once

#include "codegen/front/value.h"

/* As written with a symbol: overloads come first, unless the operands are scalars. `right` is NULL
 * for a unary operator. */
const value *operator_apply(lowering *l, operator_id op, const value *left, const value *right);

/* The same, without overloads. */
const value *operator_native(lowering *l, operator_id op, const value *left, const value *right);

/* A row of ops.def, component by component. `name` is for messages. */
const value *operator_map(lowering *l, ir_op op, const char *name, const value *const *operands);

const value *operator_compare(lowering *l, operator_id op, const value *left, const value *right);

/* For two types, strings or functions. */
bool operator_same_constant(const value *a, const value *b);

/* `a` if the bool `condition` is true, else `b`. */
const value *operator_select(lowering *l, ir_value condition, const value *a, const value *b);

/* The type that these values can all take. If there is none, one that some of them have. */
const type *operator_common_type(lowering *l, const value *const *values, uint32_t count);
