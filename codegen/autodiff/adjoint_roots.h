/* The arrays that a differentiated kernel has beyond its own. */
#pragma once

#include "codegen/ir/ir.h"

/* The root with this role, for the kernel's root `source` if the role has one; else IR_NO_ROOT. */
int32_t find_root(const ir_func *fn, ir_root_role role, int32_t source);

/* Adds it, unless it is there. */
void require_root(ir_func *fn, ir_root_role role, int32_t source);

/* The same element as `address`, in the array that has this role for its root. */
ir_value address_in(ir_func *fn, ir_root_role role, ir_value address);

/* The same two for a role that has a root for each direction of forward mode, all in a row. */
void require_roots(ir_func *fn, ir_root_role role, int32_t source, uint32_t directions);
ir_value address_along(ir_func *fn, ir_root_role role, uint32_t direction, ir_value address);

static inline bool role_is_log(ir_root_role role)
{
    return role == IR_ROOT_LOG || role == IR_ROOT_POOL;
}

/* If `inst` stores a word of a loaded float in a log, that load; else 0. */
ir_value logged_float(const ir_func *fn, const ir_inst *inst);

/* The log that an IR_REPLAYED takes its value from. */
int32_t log_behind(const ir_func *fn, const ir_inst *replayed);
