/* Summing in a register what a loop accumulates into one cell.
 * Needs:  a specialised function.
 * Leaves: no accumulation in a loop that its address does not depend on, in arrays that are only
 *         accumulated into. The sums are locals, to be promoted. */
#include "codegen/block/block.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/passes.h"

/* One cell's accumulations within one loop. */
typedef struct running_sum {
    ir_value first; /* of those accumulations */
    ir_value total; /* locals in the new function */
    ir_value touched;
    struct running_sum *next;
} running_sum;

typedef struct {
    rewriter r;
    ir_value *newest_input; /* the last value that each one needs and that cannot be recomputed */
    ir_value *recomputed_for;
    running_sum **of_loop;
    running_sum **of_accumulation;
} sinker;

static bool can_recompute(const ir_func *fn, const ir_inst *inst)
{
    if (inst->op == IR_LOAD)
        return fn->roots.items[inst->root].constant;
    return ir_ops[inst->op].traits & IR_OP_PURE;
}

/* The outermost loop around an accumulation that its address does not depend on, or 0. */
static ir_value loop_to_leave(const sinker *s, const ir_inst *inst)
{
    const ir_func *fn = s->r.from;
    ir_value loop = 0;
    for (ir_value region = inst->region; region > s->newest_input[inst->arg[0]];
         region = ir_at(fn, region)->region) {
        if (block_is_parallel(fn, region))
            break;
        if (ir_at(fn, region)->op == IR_LOOP)
            loop = region;
    }
    return loop;
}

static void plan(sinker *s, ir_value v)
{
    const ir_func *fn = s->r.from;
    const ir_inst *inst = ir_at(fn, v);
    ir_value loop = loop_to_leave(s, inst);
    if (!loop || ir_shared_usage(fn, inst->root) != IR_ACCUMULATES)
        return;

    running_sum **sum = &s->of_loop[loop];
    for (; *sum; sum = &(*sum)->next) {
        const ir_inst *first = ir_at(fn, (*sum)->first);
        if (first->arg[0] == inst->arg[0] && first->bits == inst->bits && first->type == inst->type)
            break;
    }
    if (!*sum) {
        *sum = NEW(s->r.to->memory, running_sum);
        (*sum)->first = v;
    }
    s->of_accumulation[v] = *sum;
}

static void plan_all(sinker *s)
{
    const ir_func *fn = s->r.from;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        s->newest_input[v] = can_recompute(fn, inst) ? 0 : v;
        for (int i = 0; i < IR_MAX_OPERANDS && s->newest_input[v] != v; i++) {
            if (s->newest_input[inst->arg[i]] > s->newest_input[v])
                s->newest_input[v] = s->newest_input[inst->arg[i]];
        }
        if (inst->op == IR_ACCUMULATE)
            plan(s, v);
    }
}

static void start_sums(sinker *s, ir_value loop)
{
    ir_func *fn = s->r.to;
    for (running_sum *sum = s->of_loop[loop]; sum; sum = sum->next) {
        ir_type type = ir_type_of(s->r.from, sum->first);
        sum->total = ir_local(fn, ir_is_half(type) ? IR_F32 : type, 1);
        sum->touched = ir_local(fn, IR_BOOL, 1);
    }
}

/* Computes again, after the loop, an address that was computed inside it. */
static void recompute(sinker *s, ir_value loop, ir_value address)
{
    const ir_func *fn = s->r.from;
    ir_value stamp = s->r.to->region;
    s->recomputed_for[address] = stamp;
    for (ir_value v = address; v > loop; v--) {
        for (int i = 0; i < IR_MAX_OPERANDS && s->recomputed_for[v] == stamp; i++)
            s->recomputed_for[ir_at(fn, v)->arg[i]] = stamp;
    }
    for (ir_value v = loop + 1; v <= address; v++) {
        if (s->recomputed_for[v] == stamp)
            rewrite_copy(&s->r, v);
    }
}

static bool same_element(const sinker *s, const running_sum *a, const running_sum *b)
{
    const ir_inst *first = ir_at(s->r.from, a->first);
    const ir_inst *second = ir_at(s->r.from, b->first);
    return first->arg[0] == second->arg[0] && first->region == second->region;
}

/* An address is known to be valid only if the loop reached it. The components of one element are
 * flushed under one test, so that backends can write them together. */
static void flush_sums(sinker *s, ir_value loop)
{
    ir_func *fn = s->r.to;
    for (const running_sum *group = s->of_loop[loop]; group;) {
        const running_sum *after = group->next;
        ir_value touched = ir_get(fn, group->touched);
        for (; after && same_element(s, group, after); after = after->next)
            touched = ir_binary(fn, IR_OR, touched, ir_get(fn, after->touched));

        ir_if(fn, touched);
        recompute(s, loop, ir_at(s->r.from, group->first)->arg[0]);
        for (; group != after; group = group->next) {
            ir_inst inst = rewrite_operands(&s->r, group->first);
            inst.arg[1] = ir_cast(fn, inst.type, ir_get(fn, group->total));
            ir_emit(fn, inst);
        }
        ir_end(fn);
    }
}

static void sink_range(sinker *s, ir_value first, ir_value last)
{
    ir_func *fn = s->r.to;
    for (ir_value v = first; v < last; v++) {
        const running_sum *sum = s->of_accumulation[v];
        if (sum) {
            ir_inst add = rewrite_operands(&s->r, v);
            ir_value term = ir_wide_addend(fn, &add);
            ir_set(fn, sum->total, ir_binary(fn, IR_ADD, ir_get(fn, sum->total), term));
            ir_set(fn, sum->touched, ir_int(fn, IR_BOOL, true));
        } else if (s->of_loop[v]) {
            ir_value after = ir_next(s->r.from, v);
            start_sums(s, v);
            rewrite_copy(&s->r, v);
            sink_range(s, v + 1, after);
            flush_sums(s, v);
            v = after - 1;
        } else {
            rewrite_copy(&s->r, v);
        }
    }
}

ir_func *pass_sink_sums(arena *memory, const ir_func *fn)
{
    sinker s = {.r = rewrite_begin(memory, fn)};
    s.newest_input = NEW_ARRAY(memory, ir_value, fn->insts.count);
    s.recomputed_for = NEW_ARRAY(memory, ir_value, fn->insts.count);
    s.of_loop = NEW_ARRAY(memory, running_sum *, fn->insts.count);
    s.of_accumulation = NEW_ARRAY(memory, running_sum *, fn->insts.count);
    plan_all(&s);
    sink_range(&s, 1, fn->insts.count);
    return s.r.to;
}
