#include "codegen/ir/least.h"

#include <math.h>

enum {
    DEEPEST_SUM = 8,
    UNKNOWN = -1
};

/* Adding what is not negative lowers nothing, however it rounds. */
static double of_sum(double a, double b)
{
    return a < 0 || b < 0 ? UNKNOWN : fmax(a, b);
}

static double of_constant(const ir_inst *inst)
{
    double value = inst->op == IR_CONSTANT ? ir_to_double(inst->type, inst->bits) : UNKNOWN;
    return value >= 0 ? value : UNKNOWN;
}

static double least(const ir_func *fn, ir_value v, int depth)
{
    const ir_inst *inst = ir_at(fn, v);
    if (depth == DEEPEST_SUM)
        return UNKNOWN;
    switch (inst->op) {
    case IR_ABS:
        return 0;
    case IR_MUL:
        return inst->arg[0] == inst->arg[1] ? 0 : UNKNOWN;
    case IR_FMA:
        return inst->arg[0] == inst->arg[1] ? least(fn, inst->arg[2], depth + 1) : UNKNOWN;
    case IR_ADD:
        return of_sum(least(fn, inst->arg[0], depth + 1), least(fn, inst->arg[1], depth + 1));
    case IR_MAX: /* any other operand may be NaN, and be passed over */
        return fmax(of_constant(ir_at(fn, inst->arg[0])), of_constant(ir_at(fn, inst->arg[1])));
    default:
        return of_constant(inst);
    }
}

double ir_least_value(const ir_func *fn, ir_value v)
{
    return least(fn, v, 0);
}
