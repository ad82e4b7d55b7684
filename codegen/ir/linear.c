#include "codegen/ir/linear.h"

#include "codegen/ir/evaluate.h"

enum {
    DEEPEST_INDEX = 12,
    LARGEST_CONSTANT = 1 << 20
};

bool ir_is_launch_value(const ir_inst *inst)
{
    return inst->op == IR_TID || inst->op == IR_DIM || inst->op == IR_SHAPE || inst->op == IR_PARAM;
}

static bool are_same(const ir_func *fn, ir_value a, ir_value b)
{
    const ir_inst *x = ir_at(fn, a);
    const ir_inst *y = ir_at(fn, b);
    return a == b ||
           (ir_is_launch_value(x) && x->op == y->op && x->bits == y->bits && x->root == y->root);
}

/* Gives sum + a * b. */
static int64_t with_product(const ir_linear_reading *reading, int64_t sum, int64_t a, int64_t b)
{
    uint64_t total = (uint64_t)sum + (uint64_t)a * (uint64_t)b;
    return reading->wraps ? (int32_t)total : (int64_t)total;
}

static void add_term(const ir_linear_reading *reading, ir_linear *form, ir_value v, int64_t factor)
{
    uint32_t i = 0;
    while (i < form->count && !are_same(reading->fn, form->values[i], v))
        i++;
    form->is_unknown |= i == IR_MOST_TERMS;
    if (form->is_unknown)
        return;
    form->count += i == form->count;
    form->values[i] = v;
    form->factors[i] = with_product(reading, form->factors[i], factor, 1);
}

static void add(const ir_linear_reading *reading, ir_linear *form, ir_value v, int64_t factor,
                int depth);

/* False unless one of its sides is a number. */
static bool add_product(const ir_linear_reading *reading, ir_linear *form, const ir_inst *product,
                        int64_t factor, int depth)
{
    ir_linear sides[2] = {0};
    for (int i = 0; i < 2; i++)
        add(reading, &sides[i], product->arg[i], 1, depth);
    const ir_linear *number = &sides[sides[0].count > 0];
    const ir_linear *other = &sides[sides[0].count == 0];
    if (number->count || other->is_unknown)
        return false;

    factor = with_product(reading, 0, factor, number->constant);
    form->constant = with_product(reading, form->constant, factor, other->constant);
    for (uint32_t i = 0; i < other->count; i++)
        add_term(reading, form, other->values[i], factor * other->factors[i]);
    return true;
}

/* False if it is no sum, product or cast that the form can reach through. */
static bool add_operands(const ir_linear_reading *reading, ir_linear *form, const ir_inst *inst,
                         int64_t factor, int depth)
{
    const ir_inst *operand = ir_at(reading->fn, inst->arg[0]);
    bool keeps_value = operand->type == IR_I32 || operand->op == IR_SHAPE;
    switch (inst->op) {
    case IR_CAST:
        if (reading->wraps ? !ir_holds_indices(operand->type) : !keeps_value)
            return false;
        add(reading, form, inst->arg[0], factor, depth);
        return true;
    case IR_NEG:
        add(reading, form, inst->arg[0], -factor, depth);
        return true;
    case IR_ADD:
    case IR_SUB:
        add(reading, form, inst->arg[0], factor, depth);
        add(reading, form, inst->arg[1], inst->op == IR_ADD ? factor : -factor, depth);
        return true;
    default:
        return inst->op == IR_MUL && reading->wraps &&
               add_product(reading, form, inst, factor, depth);
    }
}

static void add(const ir_linear_reading *reading, ir_linear *form, ir_value v, int64_t factor,
                int depth)
{
    const ir_inst *inst = ir_at(reading->fn, v);
    bool is_index = ir_holds_indices(inst->type) && (reading->wraps || ir_is_signed(inst->type));
    bool is_given = reading->arguments && ir_is_launch_value(inst) && inst->op != IR_TID;
    int64_t number = (int64_t)(is_given ? ir_launch_value(inst, reading->arguments) : inst->bits);
    bool is_small = number > -LARGEST_CONSTANT && number < LARGEST_CONSTANT;
    bool opens = is_index && v >= reading->first && depth < DEEPEST_INDEX;
    if (is_index && (is_given || inst->op == IR_CONSTANT) && (is_small || reading->wraps))
        form->constant = with_product(reading, form->constant, factor, number);
    else if (!opens || !add_operands(reading, form, inst, factor, depth + 1))
        add_term(reading, form, v, factor);
}

void ir_linear_add(const ir_linear_reading *reading, ir_linear *form, ir_value v, int64_t factor)
{
    add(reading, form, v, factor, 0);
}

ir_linear ir_linear_of(const ir_linear_reading *reading, ir_value v)
{
    ir_linear form = {0};
    add(reading, &form, v, 1, 0);
    return form;
}
