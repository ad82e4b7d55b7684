/* The user's code becomes the body of a C function with the user's parameters. A second function,
 * the one that IR_NATIVE calls, builds those from scalars and passes results back in slots. */
#include "codegen/front/native.h"

#include <string.h>

#include "codegen/front/scope.h"
#include "support/text.h"

typedef struct {
    place where;
    uint32_t first_slot;
} native_output;

typedef struct {
    lowering *l;
    text parameters; /* of the user's function */
    text defines;
    text undefines;
    text scalars; /* the parameters of the wrapper */
    text before;  /* its statements before the call */
    text passed;  /* the call's arguments */
    text after;   /* its statements after the call */
    LIST(ir_value) arguments;
    LIST(native_output) outputs;
    uint32_t slots;
} wrapper;

static const char *c_type(ir_type scalar)
{
    static const char *const names[IR_TYPE_COUNT] = {[IR_BOOL] = "unsigned char",
                                                     [IR_I8] = "signed char",
                                                     [IR_I16] = "short",
                                                     [IR_I32] = "int",
                                                     [IR_I64] = "long long",
                                                     [IR_U8] = "unsigned char",
                                                     [IR_U16] = "unsigned short",
                                                     [IR_U32] = "unsigned",
                                                     [IR_U64] = "unsigned long long",
                                                     [IR_F32] = "float",
                                                     [IR_F64] = "double"};
    return names[scalar];
}

/* "float name[2][3]" */
static const char *declare(lowering *l, const type *of, const char *name)
{
    text out = {.memory = l->memory};
    text_printf(&out, "%s %s", c_type(of->scalar), name);
    for (uint32_t axis = 0; axis < of->ndim; axis++)
        text_printf(&out, "[%u]", of->shape[axis]);
    return text_string(&out);
}

static void add_item(text *list, const char *item)
{
    text_printf(list, "%s%s", list->length ? ", " : "", item);
}

/* Adds a parameter to the wrapper, and gives its name. */
static const char *pass_scalar(wrapper *w, ir_value scalar)
{
    lowering *l = w->l;
    const char *name = arena_printf(l->memory, "a%u", w->arguments.count);
    text_printf(&w->scalars, "%s %s, ", c_type(ir_type_of(l->fn, scalar)), name);
    PUSH(l->memory, &w->arguments, scalar);
    return name;
}

static void return_scalar(wrapper *w, ir_type scalar, const char *expression)
{
    text_printf(&w->after, "    *(%s *)((unsigned long long *)results + %u) = %s;\n",
                c_type(scalar), w->slots++, expression);
}

static void pass_array(wrapper *w, const char *name, const array_view *view, bool is_writable)
{
    lowering *l = w->l;
    const view_axis *axis = &view->axes[0];
    if (view->root == IR_NO_ROOT || view->candidates.count || view->ndim != 1 ||
        axis->storage_axis + 1 != view->storage->ndim || axis->step != ir_int(l->fn, IR_I64, 1))
        lower_error(l,
                    "native code gets '%s' as a pointer, so it must be a launch's 1D array, a row "
                    "of one, or a slice of those with no step",
                    name);
    const type *element = view->storage->element;
    const char *pointer = pass_scalar(w, ir_pointer(l->fn, view_address(l, view, 0), is_writable));
    add_item(&w->parameters, declare(l, element, arena_printf(l->memory, "(*%s)", name)));
    add_item(&w->passed, arena_printf(l->memory, "(%s)%s", declare(l, element, "(*)"), pointer));
}

/* "v0[1][2]" */
static const char *component_of(lowering *l, const type *of, const char *variable, uint32_t index)
{
    if (of->kind == TYPE_MATRIX)
        return arena_printf(l->memory, "%s[%u][%u]", variable, index / of->shape[1],
                            index % of->shape[1]);
    return of->ndim ? arena_printf(l->memory, "%s[%u]", variable, index) : variable;
}

static void pass_numeric(wrapper *w, const char *name, const value *given, const place *output)
{
    lowering *l = w->l;
    const type *of = given->type;
    const char *variable = arena_printf(l->memory, "v%u", w->arguments.count);
    text_printf(&w->before, "    %s;\n", declare(l, of, variable));
    if (output)
        PUSH(l->memory, &w->outputs, ((native_output){*output, w->slots}));
    for (uint32_t i = 0; i < of->leaf_count; i++) {
        const char *component = component_of(l, of, variable, i);
        const char *scalar = pass_scalar(w, given->scalars[i]);
        text_printf(&w->before, "    %s = %s;\n", component, scalar);
        if (output)
            return_scalar(w, of->scalar, component);
    }

    /* C has no references, so a macro makes a pointer look like the variable. */
    if (output && of->kind == TYPE_SCALAR) {
        text_printf(&w->defines, "#define %s (*%s)\n", name, name);
        text_printf(&w->undefines, "#undef %s\n", name);
        name = arena_printf(l->memory, "*%s", name);
        variable = arena_printf(l->memory, "&%s", variable);
    }
    add_item(&w->parameters, declare(l, of, name));
    add_item(&w->passed, variable);
}

static void pass(wrapper *w, const native_parameter *param)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    lowering *l = w->l;
    const char *name = param->name;
    if (name[strspn(name, letters)] || !lexer_is_plain_name(name))
        lower_error(l, "native code needs a C name for its parameter '%s'", name);
    const value *given = value_concrete(l, place_read(l, &param->where));
    if (given->kind == VALUE_ARRAY)
        pass_array(w, name, given->view, param->is_writable);
    else
        pass_numeric(w, name, given, param->is_output ? &param->where : NULL);
}

static bool has_floats(const type *of)
{
    bool found = of->element && has_floats(of->element);
    for (uint32_t i = 0; i < of->field_count; i++)
        found |= has_floats(of->fields[i].type);
    return found || (type_is_numeric(of) && ir_is_float(of->scalar));
}

native_parameters native_list_parameters(lowering *l)
{
    const declaration *function = l->frame->function;
    native_parameters list = {0};
    for (uint32_t i = 0; i < function->params.count; i++) {
        const parameter *param = &function->params.items[i];
        native_parameter own = {param->name, scope_find(l, param->name)->place, param->is_inout,
                                function->kind == DECLARATION_FUNC};
        PUSH(l->memory, &list, own);
        slot *adjoint = table_get(&l->frame->adjoints, param->name);
        const value *model = adjoint ? slot_model(adjoint) : NULL;
        if (!model || !model->type || !has_floats(model->type))
            continue;
        native_parameter partner = {arena_printf(l->memory, "adj_%s", param->name),
                                    place_of_slot(adjoint, param->name), true, true};
        PUSH(l->memory, &list, partner);
    }
    return list;
}

static bool is_in_c(const type *of)
{
    return type_is_numeric(of) && !ir_is_half(of->scalar);
}

bool native_can_call(lowering *l, const native_parameters *parameters)
{
    const type *result = l->frame->result_type;
    bool fits = !result || (is_in_c(result) && result->kind == TYPE_SCALAR);
    for (uint32_t i = 0; i < parameters->count && fits; i++) {
        const value *given = place_read(l, &parameters->items[i].where);
        const type *of = value_type_of(l, given);
        fits = of &&
               (given->kind == VALUE_ARRAY ? of->ndim == 1 && is_in_c(of->element) : is_in_c(of));
    }
    return fits;
}

static const char *whole_text(wrapper *w, const char *code, const type *result)
{
    lowering *l = w->l;
    const char *returned = result ? c_type(result->scalar) : "void";
    text out = {.memory = l->memory};
    text_puts(
        &out,
        "#if !defined(__cplusplus) && !defined(true)\n#define true 1\n#define false 0\n#endif\n");
    text_printf(&out, "AJ_NATIVE_FUNCTION %s AJ_NATIVE(body)(%s)\n{\n%s%s\n%s}\n\n", returned,
                w->parameters.length ? text_string(&w->parameters) : "void",
                text_string(&w->defines), code, text_string(&w->undefines));
    text_printf(&out, "AJ_NATIVE_FUNCTION void AJ_NATIVE(call)(%svoid *results)\n{\n%s    ",
                text_string(&w->scalars), text_string(&w->before));
    if (result) {
        text_printf(&out, "%s result = ", returned);
        return_scalar(w, result->scalar, "result");
    }
    text_printf(&out, "AJ_NATIVE(body)(%s);\n%s}\n", text_string(&w->passed),
                text_string(&w->after));
    return text_string(&out);
}

const value *native_call(lowering *l, const native_parameters *parameters, const char *code)
{
    const type *result = l->frame->result_type;
    text empty = {.memory = l->memory};
    wrapper w = {.l = l,
                 .parameters = empty,
                 .defines = empty,
                 .undefines = empty,
                 .scalars = empty,
                 .before = empty,
                 .passed = empty,
                 .after = empty};
    for (uint32_t i = 0; i < parameters->count; i++)
        pass(&w, &parameters->items[i]);
    const char *source = whole_text(&w, code, result);
    ir_value ran = ir_native(l->fn, source, w.arguments.items, w.arguments.count, w.slots);
    ir_name(l->fn, ir_at(l->fn, ran)->arg[0], l->frame->function->name); /* for refusals */

    for (uint32_t i = 0; i < w.outputs.count; i++) {
        const native_output *output = &w.outputs.items[i];
        const type *of = output->where.type;
        ir_value *scalars = NEW_ARRAY(l->memory, ir_value, of->leaf_count);
        for (uint32_t k = 0; k < of->leaf_count; k++)
            scalars[k] = ir_native_result(l->fn, of->scalar, ran, output->first_slot + k);
        place_write(l, &output->where, value_numeric(l, of, scalars));
    }
    if (!result)
        return &value_nothing;
    return value_scalar(l, ir_native_result(l->fn, result->scalar, ran, w.slots - 1));
}
