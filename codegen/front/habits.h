/* Slips in kernel IR that people write by hand, which would otherwise pass or puzzle. These raise.
 */
#pragma once

#include "codegen/front/parser.h"
#include "codegen/front/value.h"

/* Refuses a statement that starts as only C's do, and says what to write. */
void refuse_c_statement(const parser *p);

/* Refuses `name = given` if it makes a variable that nothing reads, and another that could take the
 * value has nearly that name. */
void refuse_misspelt_target(lowering *l, const node *name, const value *given);
