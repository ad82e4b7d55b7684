/* Loops over the library's queries: `for index in query`, and `while query_next(query, index)`. */
#pragma once

#include "codegen/front/statement.h"

/* Whether the library has an iter_next() for the value. */
bool is_query(lowering *l, const value *over);
flow lower_for_over_query(lowering *l, const node *statement, const value *query);

/* Whether a NODE_WHILE only steps through a query that comes in runs. */
bool is_while_over_runs(lowering *l, const node *statement);
flow lower_while_over_runs(lowering *l, const node *statement);
