/* The elementary functions of a series that has no pole. `f` is a SERIES_FUNCTION. */
#pragma once

#include "codegen/autodiff/laurent.h"

bool has_taylor_series(ir_op op);

/* Emits the function of another argument. */
ir_value function_at(ir_func *fn, const series *f, ir_value argument);

/* Its Taylor polynomial about where t is zero. */
series *taylor_polynomial(series_variable *t, series *f, int degree);

/* The one that stands for the function. */
series *taylor_approximation(series_variable *t, series *f);

/* Emits whether the argument is close enough to there. */
ir_value taylor_holds(series_variable *t, series *f);
