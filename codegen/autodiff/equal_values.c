/* The function is copied without its regions, so that the builder merges what is equal. */
#include "codegen/autodiff/equal_values.h"

#include "codegen/autodiff/lengths.h"
#include "codegen/ir/rewrite.h"

/* A value that is equal to those with the same operands and `bits`, and that nothing folds. */
static ir_value term(rewriter *r, ir_type type, ir_bits bits, const ir_value *operands)
{
    ir_inst inst = {.op = IR_HELD, .type = type, .bits = bits};
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        inst.arg[i] = r->map[operands[i]];
    return ir_emit(r->to, inst);
}

static bool is_repeatable(const ir_func *fn, const ir_inst *inst)
{
    if (inst->op == IR_LOAD)
        return !(ir_shared_usage(fn, inst->root) & IR_WRITES);
    return is_pure(inst->op) || ir_is_mark(inst->op) || inst->op == IR_REPLAYED;
}

static void number_value(rewriter *r, ir_value v)
{
    ir_inst inst = as_select(r->from, ir_at(r->from, v));
    if (inst.op == IR_CONSTANT) {
        r->map[v] = ir_constant(r->to, inst.type, inst.bits);
        return;
    }
    if (!is_repeatable(r->from, &inst)) {
        r->map[v] = ir_local(r->to, IR_BOOL, 1);
        return;
    }
    if (ir_ops[inst.op].traits & IR_OP_COMMUTES && r->map[inst.arg[0]] > r->map[inst.arg[1]])
        inst = (ir_inst){inst.op, inst.type, .arg = {inst.arg[1], inst.arg[0], inst.arg[2]}};
    ir_bits root = inst.op == IR_ELEMENT || inst.op == IR_SHAPE ? (ir_bits)inst.root : 0;
    r->map[v] = term(r, inst.type, (inst.bits << 24) + (root << 8) + inst.op, inst.arg);
}

static void number_range(rewriter *r, ir_value first, ir_value last, bool is_exact);

/* A result is known by what one trip makes of the carries' first values. Within the loop, each
 * carry is only itself, if the numbers are to be exact. */
static void number_loop(rewriter *r, ir_value loop, bool is_exact)
{
    const ir_func *fn = r->from;
    ir_value body = ir_loop_body(fn, loop);
    ir_value end = ir_end_of(fn, loop);
    for (ir_value v = loop; v < body; v++) {
        const ir_value start[IR_MAX_OPERANDS] = {ir_at(fn, v)->arg[0]};
        r->map[v] = term(r, ir_type_of(fn, v), ir_at(fn, v)->op, start);
    }
    number_range(r, body, end, false);
    for (ir_value v = end + 1; v < ir_next(fn, loop); v++) {
        ir_value carry = ir_at(fn, v)->arg[0];
        const ir_value parts[IR_MAX_OPERANDS] = {carry, ir_at(fn, carry)->arg[1], loop,
                                                 ir_at(fn, end)->arg[0]};
        r->map[v] = term(r, ir_type_of(fn, v), IR_RESULT, parts);
    }
    for (ir_value v = loop; v < body && is_exact; v++)
        r->map[v] = ir_local(r->to, IR_BOOL, 1);
    if (is_exact)
        number_range(r, body, end, true);
}

static void number_range(rewriter *r, ir_value first, ir_value last, bool is_exact)
{
    for (ir_value v = first; v < last; v++) {
        ir_op op = ir_at(r->from, v)->op;
        if (op == IR_LOOP)
            number_loop(r, v, is_exact);
        if (op == IR_LOOP || op == IR_RULE)
            v = ir_next(r->from, v) - 1;
        else if (ir_type_of(r->from, v) != IR_VOID)
            number_value(r, v);
    }
}

ir_value *find_equal_values(arena *memory, const ir_func *fn)
{
    rewriter r = rewrite_begin(memory, fn);
    number_range(&r, 1, fn->insts.count, true);
    ir_value *first_with = NEW_ARRAY(memory, ir_value, r.to->insts.count);
    ir_value *equal = NEW_ARRAY(memory, ir_value, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (r.map[v] && !first_with[r.map[v]])
            first_with[r.map[v]] = v;
        equal[v] = r.map[v] ? first_with[r.map[v]] : v;
    }
    return equal;
}
