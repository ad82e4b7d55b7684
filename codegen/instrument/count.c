/* Counting ops. Those that lie directly in one region run equally often, so they share a counter.
 * A loop is itself an op of its body, and so counts its trips. */
#include "codegen/instrument/tool.h"

typedef struct {
    int32_t counters;
    uint32_t *counter_of; /* each region, and 0 for the top: 1 more than its counter, or 0 */
} counting;

static void begin(instrumenter *in)
{
    arena *memory = in->r.to->memory;
    counting *state = NEW(memory, counting);
    state->counters = add_tool_root(in, "counters");
    state->counter_of = NEW_ARRAY(memory, uint32_t, in->r.from->insts.count);
    in->state = state;
}

static void count(instrumenter *in, ir_value v, ir_value region)
{
    counting *state = in->state;
    if (!state->counter_of[region]) {
        ir_value cell = tool_cell(in, state->counters, in->out->counter_count);
        ir_write(in->r.to, IR_ACCUMULATE, cell, 0, ir_int(in->r.to, IR_I64, 1));
        state->counter_of[region] = ++in->out->counter_count;
    }
    PUSH(in->lasting, &in->out->sites, ((op_site){v, state->counter_of[region] - 1}));
}

static void visit(instrumenter *in, ir_value v)
{
    const ir_inst *inst = ir_at(in->r.from, v);
    if (inst->op == IR_LANE_MAX) {
        /* What a thread does must not depend on which others run beside it. */
        in->r.map[v] = in->r.map[inst->arg[0]];
    } else if (inst->op == IR_LOOP) {
        copy_with_joins(in, v);
        count(in, v, v);
    } else {
        if (in->is_op[v])
            count(in, v, inst->region);
        copy_with_joins(in, v);
    }
}

const tool count_tool = {begin, visit, NULL};
