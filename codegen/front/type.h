/* Kernel IR's concrete types. They are interned for the life of the process, so equal types are
 * one pointer. Layouts are C's, with vectors and matrices as row-major arrays of their scalar. */
#pragma once

#include "codegen/ir/scalar.h"
#include "support/error.h"

typedef enum {
    TYPE_SCALAR,
    TYPE_VECTOR,
    TYPE_MATRIX,
    TYPE_QUATERNION,
    TYPE_TRANSFORM,
    TYPE_STRUCT,
    TYPE_TUPLE,
    TYPE_FIXED_ARRAY,
    TYPE_TILE,
    TYPE_ARRAY /* held in a struct as an aj_array pointer */
} type_kind;

typedef struct type type;

typedef struct {
    const char *name; /* NULL in a tuple */
    const type *type;
    uint32_t offset;
} type_field;

/* One scalar of a value in memory. */
typedef struct {
    ir_type scalar;
    uint32_t offset;
} type_leaf;

struct type {
    type_kind kind;
    ir_type scalar;       /* of a scalar, vector, matrix, quaternion or transform; else IR_VOID */
    const char *name;     /* for messages: "vec3", "Params" */
    const char *spelling; /* for type_parse(): "vec3", "struct Params { dt: f32 }" */
    uint32_t size;
    uint32_t align;
    const type *element; /* of an array or fixed array */
    uint32_t ndim;       /* of an array, or how many entries `shape` has */
    uint32_t shape[AJ_MAX_DIMS];
    bool holds_arrays;
    const type_field *fields;
    const type_leaf *leaves; /* every scalar, in order; array fields have none */
    uint32_t field_count;
    uint32_t leaf_count;
};

/* None of these raises. */
aj_status type_parse(const char *spelling, const type **out);
aj_status type_scalar(ir_type scalar, const type **out);
aj_status type_array(const type *element, uint32_t ndim, const type **out);

/* The name of a struct of the library, without the underscore that keeps it private. */
static inline const char *type_public_name(const char *name)
{
    return name + (name[0] == '_');
}
