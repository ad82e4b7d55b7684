/* What an expression gives: run-time data as scalars of the SSA, or something known when compiling.
 * Values do not change. */
#pragma once

#include "codegen/front/lowering.h"

typedef enum {
    VALUE_NOTHING,
    VALUE_INTEGER, /* literals: these three have no type yet */
    VALUE_REAL,
    VALUE_BOOL,
    VALUE_NUMERIC, /* a scalar, vector, matrix, quaternion or transform */
    VALUE_STRUCT,
    VALUE_TUPLE,
    VALUE_RANGE,
    VALUE_SLICE,
    VALUE_ARRAY,
    VALUE_STRING,
    VALUE_TYPE,
    VALUE_FUNCTION
} value_kind;

/* The items of a range. */
enum {
    RANGE_FIRST,
    RANGE_STEP,
    RANGE_TRIPS,
    RANGE_ITEMS
};

/* The items of a slice; each may be NULL. */
enum {
    SLICE_START,
    SLICE_STOP,
    SLICE_STEP,
    SLICE_ITEMS
};

typedef enum {
    MATRIX_NONE,
    MATRIX_HESSIAN,
    MATRIX_JACOBIAN
} derivative_matrix;

/* All that a function's name may call, in the order of trying. */
typedef struct {
    const char *name;
    const declaration *own;
    const declaration *library;
    const struct intrinsic *intrinsic;
    uint32_t derivatives;     /* how many times grad() was applied */
    derivative_matrix matrix; /* what was applied after that */
} overloads;

struct value {
    value_kind kind;
    bool is_truncated; /* an integer literal that came from an inexact `/` */
    uint32_t count;    /* of `items` */
    const type *type;  /* of a numeric, struct or array; the type that a VALUE_TYPE stands for */

    /* For a scalar made from literals alone, such as `0.1 if c else 0.2`: the same as an f64, so
     * that it can still take any float type. Else 0. */
    ir_value precise;
    bool overflows_f32; /* one of those literals is too large for the scalar that is not precise */
    union {
        wide_int integer; /* also of a bool */
        double real;
        const ir_value *scalars;
        const value *const *items;
        const struct array_view *view;
        const char *string;
        const overloads *function;
    };
};

typedef LIST(const value *) value_list;

extern const value value_nothing;

const value *value_new(lowering *l, value made);
const value *value_integer(lowering *l, wide_int integer);
const value *value_real(lowering *l, double real);
const value *value_bool(lowering *l, bool truth);
const value *value_type(lowering *l, const type *denoted);
const value *value_scalar(lowering *l, ir_value scalar);

/* These keep the array that they are given. */
const value *value_numeric(lowering *l, const type *of, const ir_value *scalars);
const value *value_tuple(lowering *l, const value *const *items, uint32_t count);
const value *value_record(lowering *l, const type *of, const value *const *items);

/* `scalar`, made adaptable by `precise`, which is an f64. */
const value *value_adaptable(lowering *l, const value *scalar, const value *precise);

/* An adaptable value as an f64. */
const value *value_precise(lowering *l, const value *v);

const value *value_zero(lowering *l, const type *of);

/* A numeric with `scalar`, which must fit, in every component. */
const value *value_fill(lowering *l, const type *of, const value *scalar);

static inline bool value_is_literal(const value *v)
{
    return v->kind == VALUE_INTEGER || v->kind == VALUE_REAL || v->kind == VALUE_BOOL;
}

/* Whether its context can still give it another type. */
static inline bool value_is_adaptable(const value *v)
{
    return value_is_literal(v) || v->precise;
}

static inline bool value_can_be_float(const value *v)
{
    return value_is_adaptable(v) && v->kind != VALUE_BOOL && !v->is_truncated;
}

static inline bool value_is_scalar(const value *v)
{
    return value_is_literal(v) || (v->kind == VALUE_NUMERIC && v->type->kind == TYPE_SCALAR);
}

static inline bool value_has_items(const value *v)
{
    return v->kind == VALUE_STRUCT || v->kind == VALUE_TUPLE || v->kind == VALUE_RANGE;
}

/* Its type, with literals at their default; NULL if it is not data. */
const type *value_type_of(lowering *l, const value *v);

/* The same, but raises if it is not data. */
const type *value_data_type(lowering *l, const value *v);

/* For messages: "vec3", "a float literal", "a string". */
const char *value_describe(lowering *l, const value *v);

/* Gives its literals their default types. */
const value *value_concrete(lowering *l, const value *v);

/* Whether it has that type, or its literals can take it. */
bool value_fits(lowering *l, const value *v, const type *wanted);

/* `v` as that type. If it does not fit, the error says that `subject` needs the type. */
const value *value_convert(lowering *l, const value *v, const type *wanted, const char *subject);

/* Raises for a truncated literal. It is about to become a float, so `1 / 2` surely meant 0.5. */
void value_check_not_truncated(lowering *l, const value *v);

/* A scalar, converted as a call of the type would. */
ir_value value_cast(lowering *l, const value *v, ir_type to);

/* A bool that says whether a scalar is non-zero, or an array has elements. */
ir_value value_truth(lowering *l, const value *v);

/* For a literal integer or bool, or one that has folded to a constant. */
bool value_is_constant(const lowering *l, const value *v, wide_int *out);

/* These raise, saying what `subject` must be. Huge constants saturate. */
int64_t value_expect_constant(lowering *l, const value *v, const char *subject);
const type *value_expect_type(lowering *l, const value *v, const char *subject);
void value_expect_integer(lowering *l, const value *v, const char *subject);

/* The scalars of a concrete value, in the order of its type's leaves. */
const ir_value *value_flatten(lowering *l, const value *v);

/* `model`, a concrete value, with other scalars. Its arrays stay. */
const value *value_with_scalars(lowering *l, const value *model, const ir_value *scalars);

/* A value of a type that holds no arrays. */
const value *value_from_scalars(lowering *l, const type *of, const ir_value *scalars);

/* A tuple's items, a vector's components or a matrix's rows. */
value_list value_spread(lowering *l, const value *v);

void value_name(lowering *l, const value *v, const char *name);
