#include "codegen/ir/rewrite.h"

rewriter rewrite_begin(arena *memory, const ir_func *from)
{
    rewriter r = {from, ir_new_like(memory, from), NEW_ARRAY(memory, ir_value, from->insts.count)};

    /* Most passes give about as much as they get, so this spares the copies of growing. */
    ir_inst none = r.to->insts.items[0];
    r.to->insts.capacity = from->insts.count + from->insts.count / 8;
    r.to->insts.items = NEW_ARRAY(memory, ir_inst, r.to->insts.capacity);
    r.to->insts.items[0] = none;
    return r;
}

ir_inst rewrite_operands(rewriter *r, ir_value v)
{
    ir_inst inst = *ir_at(r->from, v);
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        inst.arg[i] = r->map[inst.arg[i]];
    r->to->loc = inst.loc;
    return inst;
}

/* A carry that was dropped, or replaced by a value from outside the loop, needs no completing. */
static void complete_carries(rewriter *r, ir_value loop)
{
    ir_value body = ir_loop_body(r->from, loop);
    for (ir_value carry = loop + 1; carry < body; carry++) {
        ir_inst *copy = &r->to->insts.items[r->map[carry]];
        if (copy->op == IR_CARRY && copy->region == r->to->region)
            copy->arg[1] = r->map[ir_at(r->from, carry)->arg[1]];
    }
}

ir_value rewrite_copy(rewriter *r, ir_value v)
{
    ir_inst inst = rewrite_operands(r, v);
    if (inst.op == IR_ELSE) {
        ir_else(r->to);
    } else if (inst.op == IR_END) {
        if (ir_at(r->from, inst.link)->op == IR_LOOP)
            complete_carries(r, inst.link);
        ir_end_while(r->to, inst.arg[0]);
    } else {
        r->map[v] = ir_emit(r->to, inst);
    }
    return r->map[v];
}

void rewrite_range(rewriter *r, ir_value first, ir_value last)
{
    for (ir_value v = first; v < last; v++)
        rewrite_copy(r, v);
}

ir_value rewrite_rule(rewriter *r, ir_value rule)
{
    ir_value end = ir_at(r->from, rule)->link;
    rewrite_range(r, rule, end + 1);
    return end;
}

ir_func *ir_clone(arena *memory, const ir_func *fn)
{
    ir_func *copy = ir_new_like(memory, fn);
    copy->insts.items = arena_copy(memory, fn->insts.items, fn->insts.count, sizeof(ir_inst));
    copy->insts.count = fn->insts.count;
    copy->insts.capacity = fn->insts.count;
    return copy;
}
