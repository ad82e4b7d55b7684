#include "codegen/front/value.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "codegen/front/overflow.h"
#include "codegen/front/view.h"

const value value_nothing = {.kind = VALUE_NOTHING};

const value *value_new(lowering *l, value made)
{
    return arena_copy(l->memory, &made, 1, sizeof made);
}

const value *value_integer(lowering *l, wide_int integer)
{
    if (integer < INT64_MIN || integer > UINT64_MAX)
        lower_error(l, "this integer needs over 64 bits; compute it as a float");
    return value_new(l, (value){.kind = VALUE_INTEGER, .integer = integer});
}

const value *value_real(lowering *l, double real)
{
    return value_new(l, (value){.kind = VALUE_REAL, .real = real});
}

const value *value_bool(lowering *l, bool truth)
{
    return value_new(l, (value){.kind = VALUE_BOOL, .integer = truth});
}

const value *value_type(lowering *l, const type *denoted)
{
    return value_new(l, (value){.kind = VALUE_TYPE, .type = denoted});
}

const value *value_numeric(lowering *l, const type *of, const ir_value *scalars)
{
    lowering_spend(l, 1 + of->leaf_count);
    return value_new(l, (value){.kind = VALUE_NUMERIC, .type = of, .scalars = scalars});
}

const value *value_scalar(lowering *l, ir_value scalar)
{
    return value_numeric(l, intern_scalar(ir_type_of(l->fn, scalar)),
                         arena_copy(l->memory, &scalar, 1, sizeof scalar));
}

const value *value_adaptable(lowering *l, const value *scalar, const value *precise)
{
    value made = *scalar;
    made.precise = precise->scalars[0];
    made.overflows_f32 = overflow_retract(l);
    return value_new(l, made);
}

const value *value_precise(lowering *l, const value *v)
{
    return value_scalar(l, value_cast(l, v, IR_F64));
}

/* How many values a tuple holds at any depth, up to a little over `limit`. */
static uint32_t count_nested(const value *v, uint32_t limit)
{
    uint32_t total = 1;
    for (uint32_t i = 0; v->kind == VALUE_TUPLE && i < v->count && total <= limit; i++)
        total += count_nested(v->items[i], limit - total);
    return total;
}

const value *value_tuple(lowering *l, const value *const *items, uint32_t count)
{
    /* Tuples can share items, so without this a few lines could make one too big to walk. */
    enum {
        MOST_NESTED = 4096
    };
    const value *made = value_new(l, (value){.kind = VALUE_TUPLE, .items = items, .count = count});
    uint32_t nested = count_nested(made, MOST_NESTED);
    if (nested > MOST_NESTED)
        lower_error(l, "a tuple can hold at most %d values", MOST_NESTED - 1);
    lowering_spend(l, nested);
    return made;
}

const value *value_record(lowering *l, const type *of, const value *const *items)
{
    if (of->kind == TYPE_TUPLE)
        return value_tuple(l, items, of->field_count);
    return value_new(
        l, (value){.kind = VALUE_STRUCT, .type = of, .items = items, .count = of->field_count});
}

const value *value_fill(lowering *l, const type *of, const value *scalar)
{
    scalar = value_convert(l, scalar, intern_scalar(of->scalar), "each component");
    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, of->leaf_count);
    for (uint32_t i = 0; i < of->leaf_count; i++)
        scalars[i] = scalar->scalars[0];
    return value_numeric(l, of, scalars);
}

const value *value_zero(lowering *l, const type *of)
{
    if (of->element)
        return view_zero(l, of);
    if (type_is_numeric(of))
        return value_fill(l, of, value_scalar(l, ir_constant(l->fn, of->scalar, 0)));
    const value **items = NEW_ARRAY(l->memory, const value *, of->field_count);
    for (uint32_t i = 0; i < of->field_count; i++)
        items[i] = value_zero(l, of->fields[i].type);
    return value_record(l, of, items);
}

static bool integer_fits(wide_int integer, ir_type scalar)
{
    ir_bits wrapped = ir_wrap(scalar, (uint64_t)integer);
    return integer == (ir_is_signed(scalar) ? (wide_int)(int64_t)wrapped : (wide_int)wrapped);
}

static ir_type default_scalar(const value *literal)
{
    if (literal->kind != VALUE_INTEGER)
        return literal->kind == VALUE_REAL ? IR_F32 : IR_BOOL;
    if (integer_fits(literal->integer, IR_I32))
        return IR_I32;
    return integer_fits(literal->integer, IR_I64) ? IR_I64 : IR_U64;
}

const type *value_type_of(lowering *l, const value *v)
{
    if (value_is_literal(v))
        return intern_scalar(default_scalar(v));
    if (v->kind != VALUE_TUPLE)
        return v->kind == VALUE_TYPE ? NULL : v->type;

    type_field *fields = NEW_ARRAY(l->memory, type_field, v->count);
    for (uint32_t i = 0; i < v->count; i++) {
        fields[i].type = value_type_of(l, v->items[i]);
        if (!fields[i].type)
            return NULL;
    }
    return intern_record(l->fn->loc, NULL, fields, v->count);
}

const type *value_data_type(lowering *l, const value *v)
{
    const type *of = value_type_of(l, v);
    if (!of)
        lower_error(l, "this needs data, such as a number, not %s", value_describe(l, v));
    return of;
}

const char *value_describe(lowering *l, const value *v)
{
    static const char *const kinds[] = {[VALUE_NOTHING] = "a call that returns nothing",
                                        [VALUE_REAL] = "a float literal",
                                        [VALUE_TUPLE] = "a tuple",
                                        [VALUE_RANGE] = "a range",
                                        [VALUE_SLICE] = "a slice",
                                        [VALUE_STRING] = "a string"};
    if (v->kind == VALUE_INTEGER)
        return arena_printf(l->memory, "the integer %s%" PRIu64, v->integer < 0 ? "-" : "",
                            (uint64_t)(v->integer < 0 ? -v->integer : v->integer));
    if (v->kind == VALUE_TYPE)
        return arena_printf(l->memory, "the type %s", v->type->name);
    if (v->kind == VALUE_FUNCTION)
        return arena_printf(l->memory, "the function '%s'", v->function->name);
    const type *of = v->kind == VALUE_REAL ? NULL : value_type_of(l, v);
    return of ? of->name : kinds[v->kind];
}

const value *value_concrete(lowering *l, const value *v)
{
    if (value_is_literal(v))
        return value_scalar(l, value_cast(l, v, default_scalar(v)));
    if (v->precise)
        return value_scalar(l, value_cast(l, v, v->type->scalar));
    if (v->kind != VALUE_TUPLE)
        return v;
    const value **items = NEW_ARRAY(l->memory, const value *, v->count);
    for (uint32_t i = 0; i < v->count; i++)
        items[i] = value_concrete(l, v->items[i]);
    return value_tuple(l, items, v->count);
}

static bool literal_fits(const value *literal, ir_type scalar)
{
    if (literal->kind == VALUE_BOOL)
        return scalar == IR_BOOL;
    if (literal->kind == VALUE_INTEGER && ir_is_integer(scalar))
        return integer_fits(literal->integer, scalar);
    return ir_is_float(scalar);
}

bool value_fits(lowering *l, const value *v, const type *wanted)
{
    if (value_is_literal(v))
        return wanted->kind == TYPE_SCALAR && literal_fits(v, wanted->scalar);
    if (v->precise && wanted->kind == TYPE_SCALAR && ir_is_float(wanted->scalar))
        return true;
    if (v->kind == VALUE_ARRAY && wanted->kind == TYPE_ARRAY)
        return v->type->element == wanted->element && v->type->ndim == wanted->ndim;
    if (v->kind != VALUE_TUPLE)
        return value_type_of(l, v) == wanted;

    bool fits = wanted->kind == TYPE_TUPLE && wanted->field_count == v->count;
    for (uint32_t i = 0; fits && i < v->count; i++)
        fits = value_fits(l, v->items[i], wanted->fields[i].type);
    return fits;
}

static _Noreturn void refuse_conversion(lowering *l, const value *v, const type *wanted,
                                        const char *subject)
{
    const type *given = value_type_of(l, v);
    if (given && given != wanted && strcmp(given->name, wanted->name) == 0)
        lower_error(l, "%s needs %s, not %s", subject, wanted->spelling, given->spelling);
    bool converts = given && type_is_numeric(given) && given->kind == wanted->kind &&
                    given->leaf_count == wanted->leaf_count && given->shape[0] == wanted->shape[0];
    lower_error(l, "%s needs %s, not %s%s", subject, wanted->name, value_describe(l, v),
                converts ? arena_printf(l->memory, "; convert it with %s(...)", wanted->name) : "");
}

const value *value_convert(lowering *l, const value *v, const type *wanted, const char *subject)
{
    if (!value_fits(l, v, wanted))
        refuse_conversion(l, v, wanted, subject);
    if (value_is_adaptable(v))
        return value_scalar(l, value_cast(l, v, wanted->scalar));
    if (v->kind != VALUE_TUPLE)
        return v;
    const value **items = NEW_ARRAY(l->memory, const value *, v->count);
    for (uint32_t i = 0; i < v->count; i++)
        items[i] = value_convert(l, v->items[i], wanted->fields[i].type, subject);
    return value_tuple(l, items, v->count);
}

void value_check_not_truncated(lowering *l, const value *v)
{
    if (v->is_truncated)
        lower_error(l, "`/` on two integers drops the remainder, but the result is used as a "
                       "float; write 1.0 / 2 for a fraction, or f32(1 / 2) to truncate");
}

static ir_value convert_literal(lowering *l, ir_type to, ir_type from, ir_bits literal)
{
    ir_bits converted = ir_convert(to, from, literal);
    if (isinf(ir_to_double(to, converted)) && isfinite(ir_to_double(from, literal)))
        overflow_note(l, to);
    return ir_constant(l->fn, to, converted);
}

ir_value value_cast(lowering *l, const value *v, ir_type to)
{
    if (ir_is_float(to))
        value_check_not_truncated(l, v);
    if (!value_is_scalar(v))
        lower_error(l, "%s cannot be converted to %s", value_describe(l, v), ir_type_name(to));
    if (v->precise && to == IR_F64)
        return v->precise;
    if (v->overflows_f32)
        overflow_note(l, IR_F32);
    if (v->kind == VALUE_NUMERIC)
        return ir_cast(l->fn, to, v->scalars[0]);
    if (v->kind == VALUE_REAL)
        return convert_literal(l, to, IR_F64, ir_from_double(IR_F64, v->real));
    return convert_literal(l, to, v->integer < 0 ? IR_I64 : IR_U64, (ir_bits)v->integer);
}

ir_value value_truth(lowering *l, const value *v)
{
    if (v->kind == VALUE_ARRAY)
        return ir_cast(l->fn, IR_BOOL, view_size(l, v->view));
    if (!value_is_scalar(v))
        lower_error(l, "a condition must be a scalar, not %s", value_describe(l, v));
    return value_cast(l, v, IR_BOOL);
}

bool value_is_constant(const lowering *l, const value *v, wide_int *out)
{
    if (v->kind == VALUE_INTEGER || v->kind == VALUE_BOOL) {
        *out = v->integer;
        return true;
    }
    if (v->kind != VALUE_NUMERIC || v->type->kind != TYPE_SCALAR || ir_is_float(v->type->scalar) ||
        !ir_is_constant(l->fn, v->scalars[0]))
        return false;
    ir_bits bits = ir_at(l->fn, v->scalars[0])->bits;
    *out = ir_is_signed(v->type->scalar) ? (wide_int)(int64_t)bits : (wide_int)bits;
    return true;
}

void value_expect_integer(lowering *l, const value *v, const char *subject)
{
    if (!value_is_scalar(v) || !ir_is_integer(value_type_of(l, v)->scalar))
        lower_error(l, "%s must be an integer, not %s", subject, value_describe(l, v));
}

int64_t value_expect_constant(lowering *l, const value *v, const char *subject)
{
    wide_int constant = 0;
    value_expect_integer(l, v, subject);
    if (!value_is_constant(l, v, &constant))
        lower_error(l, "%s must be a constant, known when the kernel is compiled", subject);
    return constant > INT64_MAX ? INT64_MAX : (int64_t)constant;
}

const type *value_expect_type(lowering *l, const value *v, const char *subject)
{
    if (v->kind != VALUE_TYPE)
        lower_error(l, "%s must be a type, not %s", subject, value_describe(l, v));
    return v->type;
}

static ir_value *append_scalars(const value *v, ir_value *next)
{
    if (v->kind == VALUE_NUMERIC) {
        memcpy(next, v->scalars, v->type->leaf_count * sizeof *next);
        return next + v->type->leaf_count;
    }
    for (uint32_t i = 0; value_has_items(v) && i < v->count; i++)
        next = append_scalars(v->items[i], next);
    return next;
}

const ir_value *value_flatten(lowering *l, const value *v)
{
    if (v->kind == VALUE_NUMERIC)
        return v->scalars;
    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, value_data_type(l, v)->leaf_count);
    append_scalars(v, scalars);
    return scalars;
}

const value *value_with_scalars(lowering *l, const value *model, const ir_value *scalars)
{
    if (model->kind == VALUE_NUMERIC)
        return value_numeric(l, model->type, scalars);
    if (!value_has_items(model))
        return model;
    const value **items = NEW_ARRAY(l->memory, const value *, model->count);
    for (uint32_t i = 0; i < model->count; i++) {
        items[i] = value_with_scalars(l, model->items[i], scalars);
        scalars += value_data_type(l, items[i])->leaf_count;
    }
    value made = *model;
    made.items = items;
    return value_new(l, made);
}

const value *value_from_scalars(lowering *l, const type *of, const ir_value *scalars)
{
    if (type_is_numeric(of))
        return value_numeric(l, of, scalars);
    const value **items = NEW_ARRAY(l->memory, const value *, of->field_count);
    for (uint32_t i = 0; i < of->field_count; i++) {
        items[i] = value_from_scalars(l, of->fields[i].type, scalars);
        scalars += of->fields[i].type->leaf_count;
    }
    return value_record(l, of, items);
}

value_list value_spread(lowering *l, const value *v)
{
    value_list items = {0};
    if (v->kind == VALUE_TUPLE) {
        for (uint32_t i = 0; i < v->count; i++)
            PUSH(l->memory, &items, v->items[i]);
        return items;
    }
    if (v->kind == VALUE_ARRAY)
        return view_spread(l, v);
    if (v->kind != VALUE_NUMERIC || v->type->kind == TYPE_SCALAR)
        lower_error(l, "%s cannot be unpacked; it has no parts", value_describe(l, v));

    const type *part = intern_scalar(v->type->scalar);
    if (v->type->kind == TYPE_MATRIX)
        part = intern_numeric(l->fn->loc, TYPE_VECTOR, part->scalar, v->type->shape[1], 0);
    for (size_t i = 0; i < v->type->shape[0]; i++)
        PUSH(l->memory, &items, value_numeric(l, part, v->scalars + i * part->leaf_count));
    return items;
}

void value_name(lowering *l, const value *v, const char *name)
{
    for (uint32_t i = 0; v->kind == VALUE_NUMERIC && i < v->type->leaf_count; i++)
        ir_name(l->fn, v->scalars[i], name);
    for (uint32_t i = 0; value_has_items(v) && i < v->count; i++)
        value_name(l, v->items[i], name);
}
