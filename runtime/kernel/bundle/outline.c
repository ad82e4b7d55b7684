#include "runtime/kernel/bundle/outline.h"

#include "codegen/ir/build.h"

bool outline_is_check(ir_op op)
{
    return op == IR_INDEX || op == IR_DIVISOR || op == IR_ASSERT;
}

bool outline_is_formula(ir_op op)
{
    return op == IR_CONSTANT || op == IR_PARAM || op == IR_DIM || op == IR_SHAPE || op == IR_CAST ||
           op == IR_BITCAST || ir_is_arithmetic(op);
}

static bool *find_formulas(arena *memory, const ir_func *fn)
{
    bool *formula = NEW_ARRAY(memory, bool, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        formula[v] = outline_is_formula(inst->op);
        for (int i = 0; i < IR_MAX_OPERANDS && inst->arg[i]; i++)
            formula[v] &= formula[inst->arg[i]];
    }
    return formula;
}

static void keep_trips(simd_cost *cost, const bool *formula, bool *kept)
{
    for (; cost; cost = cost->next) {
        if (formula[cost->trips])
            kept[cost->trips] = true;
        else
            cost->trips = 0;
        keep_trips(cost->first_loop, formula, kept);
    }
}

static void place(arena *memory, outline *code, const ir_func *fn, ir_value v)
{
    const ir_inst *inst = ir_at(fn, v);
    placed_inst placed = {v, {.op = inst->op, .type = inst->type, .root = inst->root}};
    placed.inst.bits = inst->bits;
    if (outline_is_check(inst->op)) {
        placed.inst.text = inst->op == IR_ASSERT ? inst->text : NULL;
        placed.inst.loc = inst->loc;
    } else {
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            placed.inst.arg[i] = inst->arg[i];
    }
    PUSH(memory, &code->insts, placed);
}

outline outline_for_launches(arena *memory, const ir_func *fn, simd_cost *cost)
{
    bool *kept = NEW_ARRAY(memory, bool, fn->insts.count);
    keep_trips(cost, find_formulas(memory, fn), kept);
    for (ir_value v = fn->insts.count - 1; v > 0; v--) {
        for (int i = 0; kept[v] && i < IR_MAX_OPERANDS; i++)
            kept[ir_at(fn, v)->arg[i]] = true;
    }

    outline code = {.length = fn->insts.count};
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (kept[v] || outline_is_check(ir_at(fn, v)->op))
            place(memory, &code, fn, v);
    }
    return code;
}

outline outline_of_all(arena *memory, const ir_func *fn)
{
    outline code = {.length = fn->insts.count};
    for (ir_value v = 1; v < fn->insts.count; v++)
        place(memory, &code, fn, v);
    return code;
}

ir_func *outline_expand(arena *memory, const ir_func *model, const outline *code)
{
    ir_func *fn = ir_new_like(memory, model);
    fn->insts.items = NEW_ARRAY(memory, ir_inst, code->length);
    fn->insts.count = code->length;
    fn->insts.capacity = code->length;
    for (ir_value v = 0; v < code->length; v++)
        fn->insts.items[v].root = IR_NO_ROOT;
    for (uint32_t i = 0; i < code->insts.count; i++)
        fn->insts.items[code->insts.items[i].position] = code->insts.items[i].inst;
    return fn;
}
