/* What names mean: a function's variables, then the source's declarations, then the builtins. */
#pragma once

#include "codegen/front/place.h"

struct binding {
    const char *name;
    place place;
    bool is_block_scoped;
    binding *hidden;
};

/* The variable with this name, or NULL. */
binding *scope_find(const lowering *l, const char *name);

/* Blocks nest: scope_close() forgets what was declared since the matching scope_open(). */
uint32_t scope_open(const lowering *l);
void scope_close(lowering *l, uint32_t opened);

/* These hold to the end of the block. */
void scope_declare(lowering *l, const char *name, place where);
void scope_declare_variable(lowering *l, const char *name, const value *first);

/* These hold for the whole function. A parameter that never changes keeps its literals. */
void scope_declare_parameter(lowering *l, const char *name, const value *given);
void scope_make_variable(lowering *l, const char *name, const value *first);

/* Makes the variable if there is none. */
void scope_assign(lowering *l, const char *name, const value *given);

/* A NODE_NAME that is no variable; NULL if it is unknown. */
const value *scope_find_global(lowering *l, const node *name);

/* The declaration of this name in the same source as the current function, or NULL. */
const declaration *scope_find_declaration(const lowering *l, const char *name);

/* Everything that a call of `name` may reach; NULL if there is nothing. */
const overloads *scope_find_function(lowering *l, const char *name, bool only_builtin);

/* These raise for an unknown name. */
place scope_resolve(lowering *l, const node *name);
/* For a call or a type. A variable that holds data does not hide a function or type. */
const value *scope_resolve_callee(lowering *l, const node *name);
