/* Derivatives in the language: grad funcs, adjoint[...], grad(f) and hessian(f). */
#pragma once

#include "codegen/front/call.h"

/* Inlines the chosen function, with its custom derivative if `siblings` has one for it. */
const value *rule_call(lowering *l, const declaration *siblings, const candidate *chosen);

/* Whether a NODE_INDEX is adjoint[...] in a grad func. */
bool rule_is_adjoint(const lowering *l, const node *index);
place rule_adjoint_place(lowering *l, const node *index);

/* A call of grad(f) or hessian(f). */
const value *rule_call_gradient(lowering *l, const overloads *function, const call *made);
