/* An origin: an i64 that says which op made the NaN or infinity that a value depends on, and from
 * what, or 0 for none. Of two origins, the larger is the one to report.
 *
 * From the top it holds: whether the op is firm; how far it lies from the function's end; the
 * leading bits of each of its operands, if the next bit says so; and the class. An adjoint's has
 * only the distance and the class, in an i32, which compiles much faster. */
#pragma once

#include "codegen/ir/ir.h"

/* The low bits of an origin. */
typedef enum {
    CLASS_FINITE,
    CLASS_INFINITE,
    CLASS_NAN
} fp_class;

enum {
    ORIGIN_HAS_OPERANDS = 1 << 2,
    ORIGIN_LOW_BITS = 3,
    ORIGIN_OPERAND_BITS = 38, /* for all the operands together */
};

/* The op is the user's own, so no builtin may absorb the value. */
#define ORIGIN_FIRM (INT64_C(1) << 62)

/* How to read the origins in a function's faults. */
struct fp_origins {
    const ir_func *fn; /* before it was instrumented */
    bool in_adjoint;
};

/* The origin of an op, without its operands and class. */
int64_t origin_of_op(const ir_func *fn, ir_value v, bool firm, bool in_adjoint);

/* Emits the operands' part of the origin of `inst`, whose operands are values of `fn`. */
ir_value origin_of_operands(ir_func *fn, const ir_inst *inst);
