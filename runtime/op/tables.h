/* Finding out whether a launch's tables are one-to-one or ascending, as `ir_facts` defines those.
 */
#pragma once

#include "runtime/op/arguments.h"

/* Sets those of the `wanted` facts that are worth a test and hold. Both have an entry for each
 * root. It may wait for a GPU, unless the tables are unchanged since their last test. */
aj_status tables_test(const call *launch, const ir_facts *wanted, ir_facts *facts);
