/* _lookup(id, Struct), by which the library finds what the id of a mesh or grid stands for. */
#pragma once

#include "codegen/front/call.h"

const value *lookup_call(lowering *l, const call *made);

/* Once the kernel is whole: restarts if an id that seemed fixed was changed later in a loop. */
void lookup_check_origins(lowering *l);

/* The array of type `of` whose handle an element holds. */
const value *lookup_held(lowering *l, const type *of, ir_value handle);
