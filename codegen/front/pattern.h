/* Matching types against the patterns of parameters. A pattern's variables are declared in the
 * current frame as they are met, so each later use of one is an ordinary expression. */
#pragma once

#include "codegen/front/value.h"

/* Whether it is more than one type: it has a wildcard, a constraint or a variable not yet bound. */
bool pattern_is_open(lowering *l, const node *pattern);

/* `*specificity` grows by how narrow the pattern is. */
bool pattern_match(lowering *l, const node *pattern, const type *actual, unsigned *specificity);

/* Whether it is `Any` or `_`, which also take what is not data. */
bool pattern_takes_anything(lowering *l, const node *pattern);

/* `subject is pattern`, for a type or a value. Binds nothing. */
bool pattern_test(lowering *l, const node *pattern, const value *subject);

/* For messages. */
const char *pattern_describe(lowering *l, const node *pattern);
