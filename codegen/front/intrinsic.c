#include "codegen/front/intrinsic.h"

#include <string.h>

#include "codegen/front/atomic.h"
#include "codegen/front/construct.h"
#include "codegen/front/lookup.h"
#include "codegen/front/operator.h"
#include "codegen/front/print.h"
#include "codegen/front/range.h"
#include "codegen/front/scope.h"
#include "codegen/front/tile.h"
#include "codegen/front/view.h"

enum {
    MOST_OPERANDS = 3,
    BITS_PER_BYTE = 8
};

/* Operands go by the names a, b and c, or x, y and z. */
static void sort_operands(lowering *l, const call *made, uint32_t count, const value **out)
{
    static const char *const names[2][MOST_OPERANDS] = {{"x", "x y", "x y z"},
                                                        {"a", "a b", "a b c"}};
    const char *last = made->count ? made->arguments[made->count - 1].name : NULL;
    bool from_a = last && last[0] >= 'a' && last[0] <= 'c' && !last[1];
    call_sort_arguments(l, made, names[from_a][count - 1], count, out);
}

/* The library's min or max of a vector, which shares the gradient evenly among all that tie. */
static const value *call_extreme_of_many(lowering *l, const call *made)
{
    const value **given = NEW_ARRAY(l->memory, const value *, made->count);
    for (uint32_t i = 0; i < made->count; i++) {
        given[i] = made->arguments[i].value;
        if (made->arguments[i].name || !value_is_scalar(given[i]))
            lower_error(l, "'%s' of more than two values takes scalars, by position", made->name);
    }
    const type *common = operator_common_type(l, given, made->count);
    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, made->count);
    for (uint32_t i = 0; i < made->count; i++)
        scalars[i] = value_convert(l, given[i], common, "each argument")->scalars[0];
    const type *vector = intern_numeric(l->fn->loc, TYPE_VECTOR, common->scalar, made->count, 0);
    argument all = {.value = value_numeric(l, vector, scalars)};
    return call_function(l, scope_find_function(l, made->name, true),
                         &(call){.name = made->name, .arguments = &all, .count = 1});
}

static const value *call_arithmetic(lowering *l, const call *made, int which)
{
    if ((which == IR_MIN || which == IR_MAX) && made->count > 2)
        return call_extreme_of_many(l, made);
    const value *operands[MOST_OPERANDS];
    if (which == IR_ATAN2)
        call_sort_arguments(l, made, "y x", 2, operands);
    else
        sort_operands(l, made, ir_operand_count((ir_op)which), operands);
    return operator_map(l, (ir_op)which, made->name, operands);
}

static const value *call_operator(lowering *l, const call *made, int which)
{
    const value *operands[2] = {NULL};
    sort_operands(l, made, syntax_operators[which].precedence == PRECEDENCE_UNARY ? 1 : 2,
                  operands);
    return operator_native(l, (operator_id)which, operands[0], operands[1]);
}

static const value *call_atomic(lowering *l, const call *made, int which)
{
    return atomic_call(l, (ir_op)which, made);
}

static const value *call_constructor(lowering *l, const call *made, int which)
{
    return construct_inferred(l, (type_kind)which, made);
}

static const value *call_print(lowering *l, const call *made, int is_formatted)
{
    if (is_formatted)
        print_formatted(l, made);
    else
        print_values(l, made);
    return &value_nothing;
}

static const value *call_tid(lowering *l, const call *made, int which)
{
    (void)which;
    if (made->count)
        lower_error(l, "tid() takes no arguments");
    uint32_t rank = made->unpacked ? made->unpacked : 1;
    if (rank > AJ_MAX_DIMS)
        lower_error(l, "tid() gives at most %d indices", AJ_MAX_DIMS);
    if (rank > l->fn->rank)
        l->fn->rank = rank;
    const value **indices = NEW_ARRAY(l->memory, const value *, rank);
    for (uint32_t axis = 0; axis < rank; axis++)
        indices[axis] = value_scalar(l, ir_tid(l->fn, axis));
    return made->unpacked ? value_tuple(l, indices, rank) : indices[0];
}

static const value *only_argument(lowering *l, const call *made)
{
    const value *given = NULL;
    sort_operands(l, made, 1, &given);
    return given;
}

static const value *call_len(lowering *l, const call *made, int which)
{
    (void)which;
    const value *given = only_argument(l, made);
    if (given->kind == VALUE_TUPLE)
        return value_integer(l, given->count);
    if (given->kind == VALUE_RANGE) {
        const value *operands[] = {given->items[RANGE_TRIPS], value_integer(l, 0)};
        return operator_map(l, IR_MAX, made->name, operands);
    }
    if (given->kind == VALUE_ARRAY && given->type->kind == TYPE_ARRAY)
        return view_narrow_count(l, given->view->axes[0].extent);
    if (!given->type || !given->type->ndim || given->type->kind == TYPE_ARRAY)
        lower_error(l, "%s has no length", value_describe(l, given));
    return value_integer(l, given->type->shape[0]);
}

static const value *call_typeof(lowering *l, const call *made, int which)
{
    (void)which;
    return value_type(l, value_data_type(l, only_argument(l, made)));
}

static const value *call_range(lowering *l, const call *made, int which)
{
    (void)which;
    const value *given[MOST_OPERANDS];
    call_sort_arguments(l, made, "start end step", 1, given);
    return range_new(l, given[1] ? given[0] : value_integer(l, 0), given[1] ? given[1] : given[0],
                     given[2] ? given[2] : value_integer(l, 1));
}

static const value *call_reversed(lowering *l, const call *made, int which)
{
    (void)which;
    const value *given = only_argument(l, made);
    if (given->kind == VALUE_RANGE)
        return range_reversed(l, given);
    value_list parts = value_spread(l, given);
    const value **items = NEW_ARRAY(l->memory, const value *, parts.count);
    for (uint32_t i = 0; i < parts.count; i++)
        items[i] = parts.items[parts.count - 1 - i];
    return value_tuple(l, items, parts.count);
}

static const value *call_where(lowering *l, const call *made, int which)
{
    (void)which;
    const value *given[MOST_OPERANDS];
    call_sort_arguments(l, made, "cond value_if_true value_if_false", MOST_OPERANDS, given);
    return operator_select(l, value_truth(l, given[0]), given[1], given[2]);
}

static const value *call_zeros(lowering *l, const call *made, int which)
{
    (void)which;
    const value *given[2];
    call_sort_arguments(l, made, "shape dtype", 1, given);
    const type *element =
        given[1] ? value_expect_type(l, given[1], "dtype") : intern_scalar(IR_F32);
    bool is_tuple = given[0]->kind == VALUE_TUPLE;
    return value_zero(l, construct_fixed_type(l, element, is_tuple ? given[0]->items : given,
                                              is_tuple ? given[0]->count : 1));
}

static const value *call_view_at(lowering *l, const call *made, int which)
{
    (void)which;
    ir_func *fn = l->fn;
    const value *given[4];
    call_sort_arguments(l, made, "a offset shape dtype", 3, given);
    if (given[0]->kind != VALUE_ARRAY)
        lower_error(l, "a view needs an array, not %s", value_describe(l, given[0]));
    const type *element = given[0]->type->element;
    if (given[3] && value_expect_type(l, given[3], "dtype") != element)
        lower_error(l, "a view keeps its array's dtype, %s; convert each element with cast()",
                    element->name);

    bool is_tuple = given[2]->kind == VALUE_TUPLE;
    uint32_t ndim = intern_array(fn->loc, element, is_tuple ? given[2]->count : 1)->ndim;
    ir_value extents[AJ_MAX_DIMS];
    for (uint32_t axis = 0; axis < ndim; axis++) {
        const value *extent = is_tuple ? given[2]->items[axis] : given[2];
        value_expect_integer(l, extent, "an extent");
        extents[axis] = value_cast(l, extent, IR_I64);
    }

    value_expect_integer(l, given[1], "an offset");
    ir_value bytes = value_cast(l, given[1], IR_I64);
    ir_value size = ir_int(fn, IR_I64, element->size);
    ir_assert(fn, ir_binary(fn, IR_EQ, ir_binary(fn, IR_REM, bytes, size), ir_int(fn, IR_I64, 0)),
              "this view's offset is not a multiple of its elements' size");
    ir_value skipped = ir_binary(fn, IR_DIV, bytes, size);
    return view_value(l, view_at(l, given[0]->view, skipped, extents, ndim));
}

static const value *call_stop_gradient(lowering *l, const call *made, int which)
{
    (void)which;
    const value *given = only_argument(l, made);
    if (value_is_literal(given))
        return given;
    const type *of = value_data_type(l, given);
    if (of->holds_arrays)
        lower_error(l, "stop_gradient takes values, not arrays; apply it to what you read");
    ir_value *scalars = arena_copy(l->memory, value_flatten(l, value_concrete(l, given)),
                                   of->leaf_count, sizeof *scalars);
    for (uint32_t i = 0; i < of->leaf_count; i++) {
        if (ir_is_float(of->leaves[i].scalar))
            scalars[i] = ir_unary(l->fn, IR_DETACH, scalars[i]);
    }
    return value_from_scalars(l, of, scalars);
}

static const value *call_grad(lowering *l, const call *made, int matrix)
{
    const value *given = only_argument(l, made);
    if (given->kind != VALUE_FUNCTION)
        lower_error(l, "%s takes a function, not %s", made->name, value_describe(l, given));
    if (given->function->matrix)
        lower_error(l, "%s cannot take a %s(); wrap that in a function", made->name,
                    given->function->matrix == MATRIX_HESSIAN ? "hessian" : "jacobian");
    overloads *derived = arena_copy(l->memory, given->function, 1, sizeof *derived);
    derived->derivatives += !matrix;
    derived->matrix = (derivative_matrix)matrix;
    return value_new(l, (value){.kind = VALUE_FUNCTION, .function = derived});
}

static const value *call_lookup(lowering *l, const call *made, int which)
{
    (void)which;
    return lookup_call(l, made);
}

/* As zeros(), for library code that writes each cell before it reads it. */
static const value *call_unset(lowering *l, const call *made, int which)
{
    const value *array = call_zeros(l, made, which);
    for (uint32_t i = 0; i < array->view->storage->element->leaf_count; i++)
        l->fn->insts.items[array->view->locals[i]].flags |= IR_UNINITIALIZED;
    return array;
}

/* A mark on each scalar of the first argument. Each further one is of that shape or a scalar, or
 * else is the mark's text, or its bits as a literal. */
static const value *call_mark(lowering *l, const call *made, int which)
{
    const value *marked = value_concrete(l, made->arguments[0].value);
    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, marked->type->leaf_count);
    for (uint32_t leaf = 0; leaf < marked->type->leaf_count; leaf++) {
        ir_inst mark = {.op = (ir_op)which, .type = marked->type->scalar};
        for (uint32_t i = 0; i < made->count; i++) {
            const value *given = made->arguments[i].value;
            if (given->kind == VALUE_STRING)
                mark.text = given->string;
            else if (given->kind == VALUE_INTEGER)
                mark.bits = (ir_bits)given->integer;
            else
                mark.arg[i] = value_concrete(l, given)->scalars[value_is_scalar(given) ? 0 : leaf];
        }
        scalars[leaf] = ir_emit(l->fn, mark);
    }
    return value_numeric(l, marked->type, scalars);
}

static ir_value to_bits(ir_func *fn, ir_value scalar)
{
    ir_type from = ir_type_of(fn, scalar);
    return from == IR_BOOL ? ir_cast(fn, IR_U8, scalar)
                           : ir_bitcast(fn, ir_unsigned_like(from), scalar);
}

/* The scalar at `wanted` in the little-endian bytes of a value. Padding reads as zero. */
static ir_value gather_bits(ir_func *fn, const type *from, const ir_value *scalars,
                            type_leaf wanted)
{
    int64_t size = (int64_t)ir_type_size(wanted.scalar);
    ir_type natural = ir_unsigned_like(wanted.scalar);
    ir_value bits = ir_int(fn, natural, 0);
    for (uint32_t i = 0; i < from->leaf_count; i++) {
        int64_t ahead = (int64_t)from->leaves[i].offset - wanted.offset;
        if (ahead >= size || -ahead >= (int64_t)ir_type_size(from->leaves[i].scalar))
            continue;
        ir_value piece = to_bits(fn, scalars[i]);
        if (ahead < 0)
            piece = ir_binary(fn, IR_SHR, piece,
                              ir_int(fn, ir_type_of(fn, piece), -ahead * BITS_PER_BYTE));
        piece = ir_cast(fn, natural, piece);
        if (ahead > 0)
            piece = ir_binary(fn, IR_SHL, piece, ir_int(fn, natural, ahead * BITS_PER_BYTE));
        bits = ir_binary(fn, IR_OR, bits, piece);
    }
    return wanted.scalar == IR_BOOL ? ir_cast(fn, IR_BOOL, bits)
                                    : ir_bitcast(fn, wanted.scalar, bits);
}

static const value *call_cast(lowering *l, const call *made, int which)
{
    (void)which;
    const value *given[2];
    call_sort_arguments(l, made, "a dtype", 2, given);
    const type *from = value_data_type(l, given[0]);
    const type *to = value_expect_type(l, given[1], "the second argument of cast");
    if (from->size != to->size || from->holds_arrays || to->holds_arrays)
        lower_error(l, "cast keeps the bits, so it needs values of one size, not %s and %s",
                    from->name, to->name);
    lowering_spend(l, (uint64_t)from->leaf_count * to->leaf_count);
    const ir_value *scalars = value_flatten(l, value_concrete(l, given[0]));
    if (type_is_numeric(from) && from->scalar == to->scalar)
        return value_numeric(l, to, scalars);
    ir_value *result = NEW_ARRAY(l->memory, ir_value, to->leaf_count);
    for (uint32_t i = 0; i < to->leaf_count; i++)
        result[i] = gather_bits(l->fn, from, scalars, to->leaves[i]);
    return value_from_scalars(l, to, result);
}

static const intrinsic intrinsics[] = {
    {"tid", call_tid, 0},
    {"len", call_len, 0},
    {"typeof", call_typeof, 0},
    {"range", call_range, 0},
    {"reversed", call_reversed, 0},
    {"where", call_where, 0},
    {"zeros", call_zeros, 0},
    {"view_at", call_view_at, 0},
    {"cast", call_cast, 0},
    {"stop_gradient", call_stop_gradient, 0},
    {"grad", call_grad, false},
    {"hessian", call_grad, MATRIX_HESSIAN},
    {"jacobian", call_grad, MATRIX_JACOBIAN},
    {"print", call_print, false},
    {"printf", call_print, true},
    {"vector", call_constructor, TYPE_VECTOR},
    {"matrix", call_constructor, TYPE_MATRIX},
    {"quaternion", call_constructor, TYPE_QUATERNION},
    {"transformation", call_constructor, TYPE_TRANSFORM},
    {"atomic_add", call_atomic, IR_ATOMIC_ADD},
    {"atomic_sub", call_atomic, IR_SUB},
    {"atomic_min", call_atomic, IR_ATOMIC_MIN},
    {"atomic_max", call_atomic, IR_ATOMIC_MAX},
    {"atomic_and", call_atomic, IR_ATOMIC_AND},
    {"atomic_or", call_atomic, IR_ATOMIC_OR},
    {"atomic_xor", call_atomic, IR_ATOMIC_XOR},
    {"atomic_exch", call_atomic, IR_ATOMIC_EXCHANGE},
    {"atomic_cas", call_atomic, IR_ATOMIC_CAS},
#define OPERATOR(id, symbol, precedence, function, op) {function, call_operator, OPERATOR_##id},
#include "codegen/front/operators.def"
#undef OPERATOR
#define OP(id, name, signature, c, traits, partials) {name, call_arithmetic, IR_##id},
#include "builtins/ops.def"
#undef OP
};

/* Comparisons have no function, nor do the rows that an operator, where() or length() stands for.
 */
static bool is_callable(const intrinsic *entry)
{
    if (entry->handler != call_arithmetic)
        return entry->name != NULL;
    for (size_t i = 0; i < OPERATOR_COUNT; i++) {
        if ((int)syntax_operators[i].op == entry->which)
            return false;
    }
    return entry->which != IR_SELECT && entry->which != IR_NORM && entry->which != IR_SECH2;
}

const intrinsic *intrinsic_find_private(const char *name)
{
    static const intrinsic private[] = {
        {"_lookup", call_lookup, 0},         {"_unset", call_unset, 0},
        {"_norm", call_arithmetic, IR_NORM}, {"_rejoin", call_mark, IR_REJOIN},
        {"_refused", call_mark, IR_REFUSED}, {"_unit", call_mark, IR_UNIT},
        {"_nearby", call_mark, IR_NEARBY},   {"_held", call_mark, IR_HELD},
    };
    for (size_t i = 0; i < COUNT_OF(private); i++) {
        if (strcmp(name, private[i].name) == 0)
            return &private[i];
    }
    const intrinsic *of_tiles = tile_find_intrinsic(name);
    return of_tiles ? of_tiles : intrinsic_find(name + 1);
}

const intrinsic *intrinsic_find(const char *name)
{
    for (const intrinsic *entry = intrinsics; entry < intrinsics + COUNT_OF(intrinsics); entry++) {
        if (entry->name && entry->name[0] == name[0] && strcmp(entry->name, name) == 0 &&
            is_callable(entry))
            return entry;
    }
    return name[0] == '_' ? NULL : tile_find_intrinsic(name);
}

const char *intrinsic_name(uint32_t index)
{
    for (const intrinsic *entry = intrinsics; entry < intrinsics + COUNT_OF(intrinsics); entry++) {
        if (is_callable(entry) && index-- == 0)
            return entry->name;
    }
    return tile_intrinsic_name(index);
}

const value *intrinsic_call(lowering *l, const intrinsic *which, const call *made)
{
    return which->handler(l, made, which->which);
}
