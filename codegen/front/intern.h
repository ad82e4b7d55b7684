/* Making types. These raise AJ_ERR_SOURCE, at `loc`, for a type that cannot exist. */
#pragma once

#include "codegen/front/type.h"

const type *intern_scalar(ir_type scalar);

/* A vector of `rows`, a matrix, a quaternion or a transform. */
const type *intern_numeric(const source_loc *loc, type_kind kind, ir_type scalar, int64_t rows,
                           int64_t columns);

const type *intern_array(const source_loc *loc, const type *element, int64_t ndim);
const type *intern_fixed_array(const source_loc *loc, const type *element, const int64_t *shape,
                               uint32_t ndim);

const type *intern_tile(const source_loc *loc, const type *element, const int64_t *shape,
                        uint32_t ndim);

/* A struct, or a tuple if `name` is NULL. The fields' offsets are ignored. */
const type *intern_record(const source_loc *loc, const char *name, const type_field *fields,
                          uint32_t count);

/* The type that a builtin name such as "f32" or "vec3d" stands for, or NULL. */
const type *intern_named(const char *name);

/* A type that was made before and has exactly this spelling, or NULL. */
const type *intern_find(const char *spelling);

/* Whether it is a scalar, vector, matrix, quaternion or transform. */
static inline bool type_is_numeric(const type *of)
{
    return of->scalar != IR_VOID;
}
