/* Whether a series, or a part of it, vanishes with t. */
#pragma once

#include "codegen/autodiff/laurent.h"

/* Its coefficients of negative powers, taken together. */
coefficient poles_of(series_variable *t, series *x);

/* Whether its first term is zero only if all of it is. */
bool is_firm(series_variable *t, series *x);

/* Whether it may tend to zero without being zero. */
bool may_vanish(series_variable *t, series *x);

/* The same, leaving out the choices for which it plainly does. */
bool may_vanish_by_chance(series_variable *t, series *x);

/* A series that plainly vanishes for some choices, as it is for those; else NULL. Sets `is_chosen`
 * to whether they are made, or to 0 if it always vanishes. */
series *vanishing_side(series_variable *t, series *x, ir_value *is_chosen);
