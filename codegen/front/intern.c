/* Types are interned by their spelling, and laid out as C would. */
#include "codegen/front/intern.h"

#include <inttypes.h>
#include <string.h>

#include "codegen/front/lexer.h"
#include "codegen/front/shared.h"
#include "support/table.h"
#include "support/text.h"

enum {
    MOST_SCALARS = 1 << 16, /* in one value */
    LONGEST_SPELLING = 1 << 16,
    MOST_FIXED_BYTES = 1 << 20,
    MOST_TILE_BYTES = 4 << 20,
    QUATERNION_LENGTH = 4,
    TRANSFORM_LENGTH = 7
};

#define SCALAR(id, spelled, bytes)                 \
    [id] = {.kind = TYPE_SCALAR,                   \
            .name = (spelled),                     \
            .spelling = (spelled),                 \
            .size = (bytes),                       \
            .align = (bytes),                      \
            .scalar = (id),                        \
            .leaves = &(const type_leaf){(id), 0}, \
            .leaf_count = 1}

static const type scalars[] = {
    SCALAR(IR_BOOL, "bool", 1), SCALAR(IR_I8, "i8", 1),   SCALAR(IR_I16, "i16", 2),
    SCALAR(IR_I32, "i32", 4),   SCALAR(IR_I64, "i64", 8), SCALAR(IR_U8, "u8", 1),
    SCALAR(IR_U16, "u16", 2),   SCALAR(IR_U32, "u32", 4), SCALAR(IR_U64, "u64", 8),
    SCALAR(IR_BF16, "bf16", 2), SCALAR(IR_F16, "f16", 2), SCALAR(IR_F32, "f32", 4),
    SCALAR(IR_F64, "f64", 8)};

static const char *const suffixes[] = {
    [IR_I8] = "b",  [IR_I16] = "s",  [IR_I32] = "i",  [IR_I64] = "l",
    [IR_U8] = "ub", [IR_U16] = "us", [IR_U32] = "ui", [IR_U64] = "ul",
    [IR_F16] = "h", [IR_F32] = "",   [IR_F64] = "d"};

static const struct {
    const char *stem;
    type_kind kind;
    uint32_t rows;
    uint32_t columns;
} short_names[] = {{"vec2", TYPE_VECTOR, 2, 0},
                   {"vec3", TYPE_VECTOR, 3, 0},
                   {"vec4", TYPE_VECTOR, 4, 0},
                   {"mat22", TYPE_MATRIX, 2, 2},
                   {"mat33", TYPE_MATRIX, 3, 3},
                   {"mat44", TYPE_MATRIX, 4, 4},
                   {"quat", TYPE_QUATERNION, QUATERNION_LENGTH, 0},
                   {"transform", TYPE_TRANSFORM, TRANSFORM_LENGTH, 0},
                   {"spatial_vector", TYPE_VECTOR, 6, 0},
                   {"spatial_matrix", TYPE_MATRIX, 6, 6}};

static table interned;

/* A type to find or make. `model` has no layout yet, and borrows its fields. */
typedef struct {
    const source_loc *loc;
    type model;
    const type *result;
} request;

static void spell_numeric(text *out, const type *of)
{
    for (size_t i = 0; i < COUNT_OF(short_names) && suffixes[of->scalar]; i++) {
        if (short_names[i].kind == of->kind && short_names[i].rows == of->shape[0] &&
            short_names[i].columns == of->shape[1]) {
            text_printf(out, "%s%s", short_names[i].stem, suffixes[of->scalar]);
            return;
        }
    }
    const char *scalar = scalars[of->scalar].name;
    if (of->kind == TYPE_VECTOR)
        text_printf(out, "vec<%u, %s>", of->shape[0], scalar);
    else
        text_printf(out, "mat<%u, %u, %s>", of->shape[0], of->shape[1], scalar);
}

static void spell_name(text *out, const char *name)
{
    text_printf(out, lexer_is_plain_name(name) ? "%s" : "`%s`", name);
}

static void spell_fields(text *out, const type *of, bool in_full)
{
    for (uint32_t i = 0; i < of->field_count && out->length <= LONGEST_SPELLING; i++) {
        const type_field *field = &of->fields[i];
        text_puts(out, i ? ", " : "");
        if (field->name) {
            spell_name(out, field->name);
            text_puts(out, ": ");
        }
        text_puts(out, in_full ? field->type->spelling : field->type->name);
    }
}

static void spell_array(text *out, const type *of, bool in_full)
{
    text_printf(out, "%s[", in_full ? of->element->spelling : of->element->name);
    for (uint32_t axis = 0; axis < of->ndim; axis++) {
        if (of->kind == TYPE_FIXED_ARRAY)
            text_printf(out, "%s%u", axis ? ", " : "", of->shape[axis]);
        else if (axis)
            text_puts(out, ",");
    }
    text_puts(out, "]");
}

static void spell(text *out, const type *of, bool in_full)
{
    if (type_is_numeric(of)) {
        spell_numeric(out, of);
    } else if (of->kind == TYPE_TILE) {
        text_printf(out, "Tile<%s", in_full ? of->element->spelling : of->element->name);
        for (uint32_t axis = 0; axis < of->ndim; axis++)
            text_printf(out, ", %u", of->shape[axis]);
        text_puts(out, ">");
    } else if (of->element) {
        spell_array(out, of, in_full);
    } else if (of->kind == TYPE_TUPLE) {
        text_puts(out, "(");
        spell_fields(out, of, in_full);
        text_puts(out, of->field_count == 1 ? ",)" : ")");
    } else if (in_full) {
        text_puts(out, "struct ");
        spell_name(out, of->name);
        text_puts(out, " { ");
        spell_fields(out, of, true);
        text_puts(out, " }");
    } else {
        text_puts(out, of->name);
    }
}

static uint32_t round_up(uint32_t offset, uint32_t align)
{
    return (offset + align - 1) / align * align;
}

static void lay_out_numeric(arena *memory, type *made)
{
    made->align = scalars[made->scalar].size;
    made->size = made->leaf_count * made->align;
    type_leaf *leaves = NEW_ARRAY(memory, type_leaf, made->leaf_count);
    for (uint32_t i = 0; i < made->leaf_count; i++)
        leaves[i] = (type_leaf){made->scalar, i * made->align};
    made->leaves = leaves;
}

static void lay_out_record(arena *memory, type *made)
{
    type_field *fields = arena_copy(memory, made->fields, made->field_count, sizeof *fields);
    type_leaf *leaves = NEW_ARRAY(memory, type_leaf, made->leaf_count);
    made->fields = fields;
    made->leaves = leaves;
    made->align = 1;
    for (type_field *field = fields; field < fields + made->field_count; field++) {
        const type *inner = field->type;
        if (field->name)
            field->name = arena_strndup(memory, field->name, strlen(field->name));
        field->offset = round_up(made->size, inner->align);
        for (uint32_t i = 0; i < inner->leaf_count; i++)
            *leaves++ =
                (type_leaf){inner->leaves[i].scalar, field->offset + inner->leaves[i].offset};
        made->size = field->offset + inner->size;
        made->align = inner->align > made->align ? inner->align : made->align;
        made->holds_arrays |= inner->holds_arrays;
    }
    made->size = round_up(made->size, made->align);
}

static void find_or_make(arena *memory, void *context)
{
    /* Reused, so that finding a type takes no memory. */
    static text spelling;
    request *wanted = context;
    spelling.memory = memory;
    spelling.length = 0;
    spell(&spelling, &wanted->model, true);
    if (spelling.length > LONGEST_SPELLING)
        raise_at(AJ_ERR_SOURCE, wanted->loc, "this type has too many parts");
    wanted->result = table_get(&interned, text_string(&spelling));
    if (wanted->result)
        return;

    type *made = arena_copy(memory, &wanted->model, 1, sizeof *made);
    made->spelling = arena_strndup(memory, text_string(&spelling), spelling.length);
    text name = {.memory = memory};
    spell(&name, made, false);
    made->name = text_string(&name);
    if (type_is_numeric(made))
        lay_out_numeric(memory, made);
    else if (!made->element)
        lay_out_record(memory, made);
    table_set(memory, &interned, made->spelling, made);
    wanted->result = made;
}

static const type *intern(const source_loc *loc, type model)
{
    request wanted = {.loc = loc, .model = model};
    front_with_shared(find_or_make, &wanted);
    return wanted.result;
}

const type *intern_scalar(ir_type scalar)
{
    return &scalars[scalar];
}

const type *intern_numeric(const source_loc *loc, type_kind kind, ir_type scalar, int64_t rows,
                           int64_t columns)
{
    if (kind == TYPE_QUATERNION || kind == TYPE_TRANSFORM) {
        if (!ir_is_float(scalar))
            raise_at(AJ_ERR_SOURCE, loc, "quaternions and transforms hold floats, not %s",
                     scalars[scalar].name);
        rows = kind == TYPE_QUATERNION ? QUATERNION_LENGTH : TRANSFORM_LENGTH;
    }
    bool is_matrix = kind == TYPE_MATRIX;
    int64_t width = is_matrix ? columns : 1;
    if (rows < 0 || width < 0 || rows > MOST_SCALARS || width > MOST_SCALARS ||
        rows * width > MOST_SCALARS)
        raise_at(AJ_ERR_SOURCE, loc, "a vector or matrix needs 0 to %d components", MOST_SCALARS);
    return intern(loc, (type){.kind = kind,
                              .scalar = scalar,
                              .ndim = is_matrix ? 2 : 1,
                              .shape = {(uint32_t)rows, is_matrix ? (uint32_t)columns : 0},
                              .leaf_count = (uint32_t)(rows * width)});
}

static type array_model(const source_loc *loc, type_kind kind, const type *element, int64_t ndim)
{
    if (ndim < 1 || ndim > AJ_MAX_DIMS)
        raise_at(AJ_ERR_SOURCE, loc, "an array has 1 to %d dimensions", AJ_MAX_DIMS);
    if (type_is_numeric(element) && !element->size)
        raise_at(AJ_ERR_SOURCE, loc, "an array's elements cannot be empty, as %s is",
                 element->name);
    if (element->element || (element->holds_arrays && kind != TYPE_ARRAY))
        raise_at(
            AJ_ERR_SOURCE, loc,
            "these elements cannot hold arrays, as %s does; only structs in a launch's array can",
            element->name);
    return (type){.kind = kind, .element = element, .ndim = (uint32_t)ndim, .holds_arrays = true};
}

const type *intern_array(const source_loc *loc, const type *element, int64_t ndim)
{
    type model = array_model(loc, TYPE_ARRAY, element, ndim);
    model.size = sizeof(aj_array *);
    model.align = sizeof(aj_array *);
    return intern(loc, model);
}

const type *intern_fixed_array(const source_loc *loc, const type *element, const int64_t *shape,
                               uint32_t ndim)
{
    type model = array_model(loc, TYPE_FIXED_ARRAY, element, ndim);
    model.size = element->size ? element->size : 1;
    model.align = element->align;
    for (uint32_t axis = 0; axis < ndim; axis++) {
        if (shape[axis] < 1 || shape[axis] > MOST_FIXED_BYTES / model.size)
            raise_at(AJ_ERR_SOURCE, loc, "a fixed array needs positive extents, and at most 1 MiB");
        model.shape[axis] = (uint32_t)shape[axis];
        model.size *= model.shape[axis];
    }
    return intern(loc, model);
}

const type *intern_tile(const source_loc *loc, const type *element, const int64_t *shape,
                        uint32_t ndim)
{
    if (element->holds_arrays || !element->leaf_count)
        raise_at(AJ_ERR_SOURCE, loc, "a tile's elements are numbers or structs of them, not %s",
                 element->name);
    type model = array_model(loc, TYPE_TILE, element, ndim);
    model.size = element->size;
    model.align = element->align;
    for (uint32_t axis = 0; axis < ndim; axis++) {
        if (shape[axis] < 1)
            raise_at(AJ_ERR_SOURCE, loc, "a tile needs positive extents, not %" PRId64,
                     shape[axis]);
        if (shape[axis] > MOST_TILE_BYTES / model.size)
            raise_at(AJ_ERR_SOURCE, loc,
                     "a tile holds at most %d MiB, and an axis of %" PRId64
                     " takes this one of %s past that",
                     MOST_TILE_BYTES >> 20, shape[axis], element->name);
        model.shape[axis] = (uint32_t)shape[axis];
        model.size *= model.shape[axis];
    }
    return intern(loc, model);
}

const type *intern_record(const source_loc *loc, const char *name, const type_field *fields,
                          uint32_t count)
{
    type model = {.kind = name ? TYPE_STRUCT : TYPE_TUPLE,
                  .name = name,
                  .fields = fields,
                  .field_count = count};
    for (uint32_t i = 0; i < count; i++) {
        if (name && fields[i].type->kind == TYPE_FIXED_ARRAY)
            raise_at(AJ_ERR_SOURCE, loc, "the field '%s' cannot be a fixed array; use a vector",
                     fields[i].name);
        model.leaf_count += fields[i].type->leaf_count;
        if (model.leaf_count > MOST_SCALARS)
            raise_at(AJ_ERR_SOURCE, loc, "a value can hold at most %d scalars", MOST_SCALARS);
    }
    return intern(loc, model);
}

/* IR_VOID if `suffix` is none. */
static ir_type scalar_of_suffix(const char *suffix)
{
    for (ir_type scalar = IR_I8; scalar <= IR_F64; scalar++) {
        if (suffixes[scalar] && strcmp(suffix, suffixes[scalar]) == 0)
            return scalar;
    }
    return strcmp(suffix, "f") == 0 ? IR_F32 : IR_VOID;
}

const type *intern_named(const char *name)
{
    for (ir_type scalar = IR_BOOL; scalar <= IR_F64; scalar++) {
        if (strcmp(name, scalars[scalar].name) == 0)
            return &scalars[scalar];
    }
    for (size_t i = 0; i < COUNT_OF(short_names); i++) {
        size_t length = strlen(short_names[i].stem);
        if (strncmp(name, short_names[i].stem, length) != 0)
            continue;
        ir_type scalar = scalar_of_suffix(name + length);
        type_kind kind = short_names[i].kind;
        if (ir_is_float(scalar) || (scalar && (kind == TYPE_VECTOR || kind == TYPE_MATRIX)))
            return intern_numeric(NULL, kind, scalar, short_names[i].rows, short_names[i].columns);
    }
    return NULL;
}

static void find_spelling(arena *memory, void *context)
{
    (void)memory;
    request *wanted = context;
    wanted->result = table_get(&interned, wanted->model.spelling);
}

const type *intern_find(const char *spelling)
{
    request wanted = {.model.spelling = spelling};
    front_with_shared(find_spelling, &wanted);
    return wanted.result;
}
