/* An origin: an i32 that says which op made the NaN or infinity that a value depends on, or 0 for
 * none. Of two origins, the larger is the one to report. */
#pragma once

#include "codegen/ir/ir.h"

/* The low bits of an origin. */
typedef enum {
    CLASS_FINITE,
    CLASS_INFINITE,
    CLASS_NAN
} fp_class;

enum {
    ORIGIN_CLASS_BITS = 2, /* above them: how far the op lies from the function's end */
    ORIGIN_FIRM = 1 << 30, /* the op is the user's own, so no builtin may absorb the value */
};

/* How to read the origins in a function's faults. */
struct fp_origins {
    const ir_func *fn; /* before it was instrumented */
    bool in_adjoint;
};

/* The origin of an op, without its class. */
int32_t origin_of_op(const ir_func *fn, ir_value v, bool firm);
