/* An id that is a parameter or a constant is resolved at launch, and its arrays become roots like
 * any argument's. Any other id is searched for in a directory. See ir_lookup. */
#include "codegen/front/lookup.h"

#include "codegen/front/scope.h"

/* -------------------------------------------------------------------- where an id comes from */

typedef struct {
    ir_value origin; /* the one parameter or constant found so far */
    bool is_mixed;
    bool *visited;
} trace;

static bool same_origin(const ir_func *fn, ir_value a, ir_value b)
{
    return ir_at(fn, a)->op == ir_at(fn, b)->op && ir_at(fn, a)->bits == ir_at(fn, b)->bits;
}

/* Follows an id back through variables. Zero, which is no id, is left out. */
static void follow(lowering *l, trace *found, ir_value id)
{
    const ir_func *fn = l->fn;
    const ir_inst *inst = ir_at(fn, id);
    if (found->visited[id] || (inst->op == IR_CONSTANT && !inst->bits))
        return;
    found->visited[id] = true;
    lowering_descend(l);
    if (inst->op == IR_PARAM || inst->op == IR_CONSTANT) {
        found->is_mixed |= found->origin && !same_origin(fn, found->origin, id);
        found->origin = id;
    } else if (inst->op == IR_LOCAL_LOAD) {
        follow(l, found, inst->arg[0]);
    } else if (inst->op == IR_LOCAL) {
        for (ir_value v = id; v < fn->insts.count; v++) {
            if (ir_at(fn, v)->op == IR_LOCAL_STORE && ir_at(fn, v)->arg[0] == id)
                follow(l, found, ir_at(fn, v)->arg[2]);
        }
    } else {
        found->is_mixed = true;
    }
    lowering_ascend(l);
}

/* The only parameter or constant that a non-zero `id` can be, by the code so far; else 0. */
static ir_value origin_of(lowering *l, ir_value id)
{
    ir_op op = ir_at(l->fn, id)->op;
    if (op != IR_LOCAL_LOAD)
        return op == IR_PARAM || op == IR_CONSTANT ? id : 0;
    trace found = {.visited = NEW_ARRAY(l->memory, bool, l->fn->insts.count)};
    follow(l, &found, id);
    return found.is_mixed ? 0 : found.origin;
}

void lookup_check_origins(lowering *l)
{
    for (uint32_t i = 0; i < l->traced_ids.count; i++) {
        if (!origin_of(l, l->traced_ids.items[i])) {
            l->ids_change = true;
            l->root_sets.count = 0; /* the roots will get other numbers */
            lowering_restart(l);
        }
    }
}

/* ------------------------------------------------------------------- parameters and roots */

static int32_t add_root(lowering *l, const char *name, const type *of)
{
    return ir_add_root(l->fn, (ir_root){.name = name,
                                        .element = of->element,
                                        .element_size = of->element->size,
                                        .ndim = of->ndim});
}

static const type *directory_type(lowering *l)
{
    return intern_array(l->fn->loc, intern_scalar(IR_U64), 2);
}

static void declare_lookup(lowering *l, ir_lookup lookup)
{
    ir_func *fn = l->fn;
    const type *of = lookup.type;
    const char *owner = lookup.source == IR_ID_PARAM ? fn->params.items[lookup.id].name
                                                     : type_public_name(of->name);
    bool is_searched = lookup.source == IR_ID_ANY;
    if (of->field_count > IR_MOST_LOOKUP_FIELDS)
        lower_error(l, "an id stands for at most %d fields", IR_MOST_LOOKUP_FIELDS);
    lookup.first_param = fn->params.count;
    lookup.first_root = fn->roots.count;
    PUSH(l->memory, &fn->lookups, lookup);

    if (is_searched)
        add_root(l, "ids", directory_type(l));
    else
        ir_add_param(fn, (ir_param){.name = "found", .type = IR_BOOL});
    for (uint32_t i = 0; i < of->field_count; i++) {
        const type *field = of->fields[i].type;
        const char *name = arena_printf(l->memory, "%s.%s", owner, of->fields[i].name);
        if (field->kind == TYPE_ARRAY)
            add_root(l, name, field);
        else if (!type_is_numeric(field))
            lower_error(l, "an id stands for arrays and numbers, not for %s", field->name);
        ir_type passed = ir_is_float(field->scalar) ? IR_U64 : field->scalar;
        for (uint32_t k = 0; !is_searched && k < field->leaf_count; k++)
            ir_add_param(fn, (ir_param){.name = name, .type = passed});
    }
}

static ir_lookup find_lookup(lowering *l, const type *of, ir_value origin)
{
    ir_lookup wanted = {.type = of, .source = IR_ID_ANY, .loc = l->fn->loc};
    if (origin) {
        wanted.source = ir_is_constant(l->fn, origin) ? IR_ID_CONSTANT : IR_ID_PARAM;
        wanted.id = ir_at(l->fn, origin)->bits;
    }
    for (uint32_t i = 0;; i++) {
        if (i == l->fn->lookups.count)
            declare_lookup(l, wanted);
        ir_lookup known = l->fn->lookups.items[i];
        if (known.type == of && known.source == wanted.source && known.id == wanted.id)
            return known;
    }
}

/* ---------------------------------------------------------------------- reading the fields */

/* Gives a lookup's words in order: its parameters, or one row of its directory. */
typedef struct {
    uint32_t next_root;
    uint32_t next_word;
    int32_t directory; /* or IR_NO_ROOT */
    ir_value row;
} reader;

static ir_value next_word(ir_func *fn, reader *from)
{
    uint32_t word = from->next_word++;
    if (from->directory == IR_NO_ROOT)
        return ir_param_value(fn, word);
    const ir_value indices[AJ_MAX_DIMS] = {from->row, ir_int(fn, IR_I64, word)};
    return ir_load(fn, IR_U64, ir_element(fn, from->directory, indices, 0), 0);
}

static const value *read_numeric(lowering *l, reader *from, const type *of)
{
    ir_func *fn = l->fn;
    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, of->leaf_count);
    ir_type bits = ir_is_float(of->scalar) ? ir_unsigned_like(of->scalar) : of->scalar;
    for (uint32_t k = 0; k < of->leaf_count; k++) {
        scalars[k] = ir_cast(fn, bits, next_word(fn, from));
        if (bits != of->scalar)
            scalars[k] = ir_bitcast(fn, of->scalar, scalars[k]);
    }
    return value_numeric(l, of, scalars);
}

static const value *read_array(lowering *l, reader *from, const type *of)
{
    const value *whole = view_of_root(l, of, (int32_t)from->next_root++);
    if (from->directory == IR_NO_ROOT)
        return whole;
    array_view *part = arena_copy(l->memory, whole->view, 1, sizeof *part);
    part->start[0] = ir_cast(l->fn, IR_I64, next_word(l->fn, from));
    for (uint32_t axis = 0; axis < of->ndim; axis++)
        part->axes[axis].extent = ir_cast(l->fn, IR_I64, next_word(l->fn, from));
    return view_value(l, part);
}

/* These two give whether the id was found. */
static ir_value open_parameters(lowering *l, reader *from, ir_lookup lookup, ir_value id)
{
    *from = (reader){lookup.first_root, lookup.first_param, IR_NO_ROOT, 0};
    ir_value found = next_word(l->fn, from);
    if (ir_at(l->fn, id)->op != IR_LOCAL_LOAD)
        return found;
    PUSH(l->memory, &l->traced_ids, id);
    return ir_binary(l->fn, IR_AND, found, ir_cast(l->fn, IR_BOOL, id));
}

static ir_value open_directory(lowering *l, reader *from, ir_lookup lookup, const value *id)
{
    int32_t root = (int32_t)lookup.first_root;
    const argument given[] = {{.value = view_of_root(l, directory_type(l), root)}, {.value = id}};
    call search = {.name = "_row_of_id", .arguments = given, .count = COUNT_OF(given)};
    overloads function = {.name = search.name, .library = library_find(search.name)};
    const value *row = call_function(l, &function, &search);
    *from = (reader){lookup.first_root + 1, 1, root, value_cast(l, row, IR_I64)};
    return ir_binary(l->fn, IR_LE, ir_int(l->fn, IR_I64, 0), from->row);
}

static const value *read_fields(lowering *l, ir_lookup lookup, const value *id, const char *unknown)
{
    const type *of = lookup.type;
    reader from;
    ir_value found = lookup.source == IR_ID_ANY ? open_directory(l, &from, lookup, id)
                                                : open_parameters(l, &from, lookup, id->scalars[0]);
    ir_assert(l->fn, found, unknown);
    if (from.row) /* unlike an assertion, this gives the loads an operand that keeps them after it
                   */
        from.row = ir_index(l->fn, from.row, ir_shape(l->fn, from.directory, 0), from.directory, 0);

    const value **items = NEW_ARRAY(l->memory, const value *, of->field_count);
    for (uint32_t i = 0; i < of->field_count; i++) {
        const type *field = of->fields[i].type;
        items[i] =
            field->kind == TYPE_ARRAY ? read_array(l, &from, field) : read_numeric(l, &from, field);
    }
    return value_record(l, of, items);
}

const value *lookup_call(lowering *l, const call *made)
{
    const value *given[2];
    call_sort_arguments(l, made, "id dtype", 2, given);
    const type *of = value_expect_type(l, given[1], "what an id stands for");
    const value *id = value_convert(l, given[0], intern_scalar(IR_U64), "an id");
    if (!l->is_kernel)
        lower_error(l, "only a kernel can use the id of a %s", type_public_name(of->name));

    bool may_change = l->ids_change && ir_at(l->fn, id->scalars[0])->op == IR_LOCAL_LOAD;
    ir_lookup lookup = find_lookup(l, of, may_change ? 0 : origin_of(l, id->scalars[0]));
    return read_fields(l, lookup, id,
                       arena_printf(l->memory,
                                    "this is not the id of a %s that exists on this device",
                                    type_public_name(of->name)));
}

const value *lookup_held(lowering *l, const type *of, ir_value handle)
{
    const type *holder = intern_record(l->fn->loc, "_Held", &(type_field){"array", of, 0}, 1);
    return read_fields(l, find_lookup(l, holder, 0), value_scalar(l, handle),
                       "this element holds an array that the launch does not know; set elements "
                       "from structs on the host, before a graph is captured")
        ->items[0];
}
