/* Loading once what every trip of a loop would load. For vectors, whose masked and shuffled loads
 * a C compiler will not move.
 * Needs:     a specialised function.
 * Invariant: nothing is loaded that the first trip would not have loaded, or failed before.
 * Leaves:    locals to be promoted, and dead code. */
#include "codegen/ir/rewrite.h"
#include "codegen/ir/variance.h"
#include "codegen/passes/passes.h"

typedef struct {
    rewriter r;
    const ir_variance *variance;
    bool *steady;    /* per value: it is the same on each trip of the loop right around it */
    ir_value *local; /* per hoisted load: the variable that holds it */
} hoister;

static bool is_steady(const hoister *h, ir_value loop, ir_value v)
{
    const ir_func *fn = h->r.from;
    const ir_inst *inst = ir_at(fn, v);
    unsigned traits = ir_ops[inst->op].traits;
    bool repeats = inst->op == IR_LOAD ? fn->roots.items[inst->root].constant
                                       : (traits & IR_OP_PURE) && !(traits & IR_OP_EFFECT);
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        repeats &= inst->arg[i] < loop || h->steady[inst->arg[i]];
    return repeats && inst->region == loop;
}

/* Gives the position after the last load to hoist, or 0. An assert may be what makes later
 * addresses valid, as that of a grid's id is. */
static ir_value choose_loads(hoister *h, ir_value loop)
{
    const ir_func *fn = h->r.from;
    unsigned last_axis = 1U << ir_last_axis(fn);
    ir_value after = 0;
    for (ir_value v = loop + 1; v < ir_at(fn, loop)->link && ir_at(fn, v)->op != IR_ASSERT; v++) {
        h->steady[v] = is_steady(h, loop, v);
        if (h->steady[v] && ir_at(fn, v)->op == IR_LOAD && h->variance[v].axes & last_axis) {
            h->local[v] = ir_local(h->r.to, ir_type_of(fn, v), 1);
            after = v + 1;
        }
    }
    return after;
}

static void hoist(hoister *h, ir_value loop)
{
    ir_func *to = h->r.to;
    ir_value after = choose_loads(h, loop);
    if (!after)
        return;
    ir_value trips = rewrite_operands(&h->r, loop).arg[0];
    ir_if(to, ir_binary(to, IR_LT, ir_int(to, ir_type_of(to, trips), 0), trips));
    for (ir_value v = loop + 1; v < after; v++) {
        if (h->steady[v])
            rewrite_copy(&h->r, v);
        if (h->local[v])
            ir_set(to, h->local[v], h->r.map[v]);
    }
    ir_end(to);
}

ir_func *pass_hoist_loads(arena *memory, const ir_func *fn)
{
    hoister h = {rewrite_begin(memory, fn), ir_analyse_variance(memory, fn, true),
                 NEW_ARRAY(memory, bool, fn->insts.count),
                 NEW_ARRAY(memory, ir_value, fn->insts.count)};
    for (ir_value v = 1; v < fn->insts.count; v++) {
        if (ir_at(fn, v)->op == IR_LOOP && ir_at(fn, v)->arg[0])
            hoist(&h, v);
        if (h.local[v])
            h.r.map[v] = ir_get(h.r.to, h.local[v]);
        else
            rewrite_copy(&h.r, v);
    }
    return h.r.to;
}
