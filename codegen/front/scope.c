#include "codegen/front/scope.h"

#include <math.h>
#include <string.h>

#include "codegen/front/expression.h"
#include "codegen/front/intrinsic.h"
#include "support/suggest.h"

binding *scope_find(const lowering *l, const char *name)
{
    return table_get(&l->frame->names, name);
}

uint32_t scope_open(const lowering *l)
{
    return l->frame->declared.count;
}

void scope_close(lowering *l, uint32_t opened)
{
    frame *f = l->frame;
    while (f->declared.count > opened) {
        const binding *last = f->declared.items[--f->declared.count];
        table_set(l->memory, &f->names, last->name, last->hidden);
    }
}

static binding *add_binding(lowering *l, const char *name, place where)
{
    binding *made = NEW(l->memory, binding);
    *made = (binding){.name = name, .place = where, .hidden = scope_find(l, name)};
    table_set(l->memory, &l->frame->names, name, made);
    PUSH(l->memory, &l->frame->ever_declared, name);
    return made;
}

void scope_declare(lowering *l, const char *name, place where)
{
    binding *made = add_binding(l, name, where);
    made->is_block_scoped = true;
    PUSH(l->memory, &l->frame->declared, made);
}

/* ------------------------------------------------------------------------------------ variables */

static bool is_surely_a_type(const node *e)
{
    if (e->kind == NODE_CALL)
        return e->left->kind == NODE_NAME && strcmp(e->left->text, "typeof") == 0;
    if (e->kind == NODE_FIELD)
        return strcmp(e->text, "dtype") == 0;
    return e->kind == NODE_GENERIC || e->kind == NODE_STRUCT;
}

static bool any_takes_inout(const declaration *last)
{
    for (const declaration *d = last; d; d = d->earlier) {
        bool may_be_alias = d->kind == DECLARATION_CONST && !is_surely_a_type(d->body);
        if (may_be_alias)
            return true;
        for (uint32_t i = 0; i < d->params.count; i++) {
            if (d->params.items[i].is_inout)
                return true;
        }
    }
    return false;
}

/* Whether the function has a variable or parameter of this name, which could hold a function. */
static bool names_a_variable(const declaration *function, const char *name)
{
    const name_uses *uses = table_get(&function->uses, name);
    for (uint32_t i = 0; i < function->params.count; i++) {
        if (strcmp(function->params.items[i].name, name) == 0)
            return true;
    }
    return uses && uses->assignments;
}

static bool may_take_inout(lowering *l, const node *callee)
{
    if (callee->kind != NODE_NAME)
        return !is_surely_a_type(callee);
    if (!callee->is_builtin &&
        (names_a_variable(l->frame->function, callee->text) ||
         any_takes_inout(table_get(&l->declarations->by_name, callee->text))))
        return true;
    return any_takes_inout(library_find(callee->text));
}

/* `made_by` is how many of the name's assignments make the variable: 1, or 0 for a parameter. */
static steadiness steadiness_of(lowering *l, const char *name, uint32_t made_by)
{
    const name_uses *uses = table_get(&l->frame->function->uses, name);
    if (!uses)
        return STEADY_ALL;
    if (uses->replacements > made_by)
        return STEADY_NOTHING;
    lowering_spend(l, uses->callees.count);
    for (uint32_t i = 0; i < uses->callees.count; i++) {
        if (may_take_inout(l, uses->callees.items[i]))
            return STEADY_NOTHING;
    }
    return uses->assignments > made_by ? STEADY_ARRAYS : STEADY_ALL;
}

static bool has_indexable_part(const value *v)
{
    bool found = value_is_indexable(v);
    for (uint32_t i = 0; v->kind == VALUE_STRUCT && i < v->count; i++)
        found |= has_indexable_part(v->items[i]);
    return found;
}

static bool needs_slot(const value *first, steadiness steady)
{
    if (has_indexable_part(first))
        return true;
    return steady < (first->kind == VALUE_ARRAY ? STEADY_ARRAYS : STEADY_ALL);
}

static place new_variable(lowering *l, const char *name, const value *first, steadiness steady)
{
    slot_traits traits = {.name = name, .home = l->frame->entry, .steady = steady};
    return place_of_slot(slot_new(l, first, traits), name);
}

static void expect_value(lowering *l, const char *name, const value *given)
{
    if (given->kind == VALUE_NOTHING)
        lower_error(l, "'%s' gets no value here, since this call returns nothing", name);
}

void scope_declare_variable(lowering *l, const char *name, const value *first)
{
    expect_value(l, name, first);
    scope_declare(l, name, new_variable(l, name, first, steadiness_of(l, name, 1)));
}

void scope_declare_parameter(lowering *l, const char *name, const value *given)
{
    steadiness steady = steadiness_of(l, name, 0);
    add_binding(l, name,
                needs_slot(given, steady) ? new_variable(l, name, given, steady)
                                          : place_of_value(given, name));
}

void scope_make_variable(lowering *l, const char *name, const value *first)
{
    steadiness steady = steadiness_of(l, name, 1);
    bool runs_once = !l->frame->loop && l->fn->region == l->frame->entry.region;
    if (needs_slot(first, steady) || !runs_once) {
        add_binding(l, name, new_variable(l, name, first, steady));
        return;
    }
    first = value_concrete(l, first);
    value_name(l, first, name);
    add_binding(l, name, place_of_value(first, name));
}

void scope_assign(lowering *l, const char *name, const value *given)
{
    expect_value(l, name, given);
    const binding *existing = scope_find(l, name);
    if (existing)
        place_write(l, &existing->place, given);
    else
        scope_make_variable(l, name, given);
}

/* -------------------------------------------------------------------------------------- globals */

static const value *evaluate_constant(lowering *l, const declaration *constant)
{
    table *cache = &l->constants[constant->in_library];
    const value *result = table_get(cache, constant->name);
    if (result)
        return result;
    if (frame_is_active(l, constant))
        lower_error(l, "'%s' is defined in terms of itself", constant->name);

    lowering_descend(l);
    frame_enter(l, frame_new(l, constant));
    result = lower_expression(l, constant->body);
    if (constant->result)
        result = value_convert(l, result, lower_type(l, constant->result), "this constant");
    frame_leave(l);
    lowering_ascend(l);
    /* Scalars of the SSA are good only in their region, so others are evaluated at each use. */
    if (value_is_literal(result) || result->kind == VALUE_TYPE)
        table_set(l->memory, cache, constant->name, (void *)result);
    return result;
}

static const declaration *find_own(const lowering *l, const char *name, bool only_builtin)
{
    return only_builtin || lowering_in_library(l) ? NULL
                                                  : table_get(&l->declarations->by_name, name);
}

static bool sees_private(const lowering *l)
{
    return lowering_in_library(l) || l->declarations->sees_private;
}

static const declaration *find_in_library(const lowering *l, const char *name)
{
    bool is_private = name[0] == '_';
    return is_private && !sees_private(l) ? NULL : library_find(name);
}

const declaration *scope_find_declaration(const lowering *l, const char *name)
{
    return lowering_in_library(l) ? library_find(name) : table_get(&l->declarations->by_name, name);
}

static const declaration *only_functions(const declaration *last)
{
    return last && last->kind != DECLARATION_CONST ? last : NULL;
}

const overloads *scope_find_function(lowering *l, const char *name, bool only_builtin)
{
    bool bypasses = sees_private(l) && name[0] == '_';
    overloads found = {.name = name,
                       .own = only_functions(find_own(l, name, only_builtin)),
                       .library = only_functions(find_in_library(l, name))};
    found.intrinsic =
        bypasses && !found.library ? intrinsic_find_private(name) : intrinsic_find(name);
    if (!found.own && !found.library && !found.intrinsic)
        return NULL;
    return arena_copy(l->memory, &found, 1, sizeof found);
}

const value *scope_find_global(lowering *l, const node *name)
{
    const declaration *declared = find_own(l, name->text, name->is_builtin);
    const type *named = declared ? NULL : intern_named(name->text);
    if (named)
        return value_type(l, named);
    if (!declared)
        declared = find_in_library(l, name->text);
    if (declared && declared->kind == DECLARATION_CONST)
        return evaluate_constant(l, declared);

    const overloads *function = scope_find_function(l, name->text, name->is_builtin);
    if (function)
        return value_new(l, (value){.kind = VALUE_FUNCTION, .function = function});

    if (strcmp(name->text, "inf") == 0 || strcmp(name->text, "nan") == 0)
        return value_real(l, name->text[0] == 'i' ? INFINITY : NAN);
    return NULL;
}

static void offer_own_names(const lowering *l, suggestion *search)
{
    for (uint32_t i = 0; i < l->frame->ever_declared.count; i++)
        suggestion_offer(search, l->frame->ever_declared.items[i]);
    for (uint32_t i = 0; i < l->declarations->names.count; i++)
        suggestion_offer(search, l->declarations->names.items[i]);
}

static const char *closest_name(const lowering *l, const node *name)
{
    static const char *const type_names[] = {"f32",   "f64",   "i32",  "i64",      "u32",
                                             "bool",  "vec2",  "vec3", "vec4",     "mat22",
                                             "mat33", "mat44", "quat", "transform"};
    suggestion search = {.wanted = name->text};
    if (strcmp(name->text, "float") == 0 || strcmp(name->text, "int") == 0)
        return name->text[0] == 'f' ? "f32" : "i32";
    if (!name->is_builtin)
        offer_own_names(l, &search);
    for (uint32_t i = 0; library_name(i); i++) {
        if (library_name(i)[0] != '_')
            suggestion_offer(&search, library_name(i));
    }
    for (uint32_t i = 0; intrinsic_name(i); i++)
        suggestion_offer(&search, intrinsic_name(i));
    for (size_t i = 0; i < COUNT_OF(type_names); i++)
        suggestion_offer(&search, type_names[i]);
    return search.best;
}

static _Noreturn void refuse_name(lowering *l, const node *name)
{
    const name_uses *uses = table_get(&l->frame->function->uses, name->text);
    if (uses && uses->replacements && !name->is_builtin)
        lower_error(l, "'%s' is not defined here; it is assigned only later, or in another block",
                    name->text);
    if (table_get(&l->declarations->kernels, name->text))
        lower_error(l, "'%s' is a kernel; only a func can be called", name->text);
    const char *closest = closest_name(l, name);
    if (closest)
        lower_error(l, "'%s' is not defined; did you mean '%s'?", name->text, closest);
    lower_error(l, "'%s' is not defined", name->text);
}

place scope_resolve(lowering *l, const node *name)
{
    const binding *variable = name->is_builtin ? NULL : scope_find(l, name->text);
    if (variable)
        return variable->place;
    const value *global = scope_find_global(l, name);
    if (!global)
        refuse_name(l, name);
    return place_of_value(global, NULL);
}

const value *scope_resolve_callee(lowering *l, const node *name)
{
    const binding *variable = name->is_builtin ? NULL : scope_find(l, name->text);
    const value *held = variable ? place_read(l, &variable->place) : NULL;
    if (held && !value_type_of(l, held))
        return held;
    const value *global = scope_find_global(l, name);
    if (!global && !held)
        refuse_name(l, name);
    return global ? global : held;
}
