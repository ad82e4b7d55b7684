/* Chooses how many lanes a vector has. One register's worth is the rule. But in a small loop whose
 * every trip waits on the one before, up to three more run in the gaps almost free. A second also
 * halves the cost of a loop's sums across the lanes. */
#include "codegen/emit/simd_internal.h"

/* In cycles: when an instruction's result is ready, and how long it keeps a vector unit busy. */
typedef struct {
    uint32_t latency;
    uint32_t occupancy;
} timing;

enum {
    /* Beyond these, two registers for each value would spill, or take long to compile. */
    MAX_INSTRUCTIONS = 256,
    MAX_CARRIES = 6,
    MAX_CARRIES_IN_FOUR = 4
};

static timing timing_of(const simd_emitter *e, ir_value v)
{
    static const timing simple = {4, 1};
    static const timing division = {15, 6};
    static const timing math = {70, 20};
    const ir_inst *inst = ir_at(e->fn, v);
    if (e->values[v].form != FORM_VECTOR || inst->op == IR_ELEMENT)
        return (timing){0};
    if (simd_is_math(e->fn, inst))
        return math;
    return ir_ops[inst->op].traits & IR_OP_SLOW ? division : simple;
}

/* How many registers' worth of lanes keep the vector units busy. `ready` gets, for each value that
 * depends on a carry, the cycle of the trip when it is ready. */
static uint32_t registers_for_loop(const simd_emitter *e, ir_value loop, uint32_t *ready)
{
    ir_value body = ir_loop_body(e->fn, loop);
    uint32_t carries = 0;
    for (ir_value carry = loop + 1; carry < body; carry++) {
        ready[carry] = !simd_is_scalar(e, carry);
        carries += ready[carry];
    }
    uint32_t busy = 0;
    bool stays_together = true;
    for (ir_value v = body; v < ir_at(e->fn, loop)->link; v++) {
        const ir_inst *inst = ir_at(e->fn, v);
        if (inst->op == IR_LOOP)
            return 1;
        for (int i = 0; i < IR_MAX_OPERANDS; i++) {
            if (inst->arg[i] > loop && ready[inst->arg[i]] > ready[v])
                ready[v] = ready[inst->arg[i]];
        }
        ready[v] += ready[v] ? timing_of(e, v).latency : 0;
        busy += timing_of(e, v).occupancy;
        stays_together &= !(e->variance[v].control >> e->last_axis & 1);
    }
    uint32_t chain = 0;
    for (ir_value carry = loop + 1; carry < body; carry++) {
        ir_value next = ir_at(e->fn, carry)->arg[1];
        chain = next > loop && ready[next] > chain ? ready[next] : chain;
    }
    if (carries > MAX_CARRIES || chain <= busy)
        return 1;

    /* The more lanes that may part ways, the more of them idle. */
    return stays_together && carries <= MAX_CARRIES_IN_FOUR && 2 * chain > 3 * busy ? 4 : 2;
}

/* Such an access costs per lane, so nothing is gained around it. */
static bool goes_by_lane(const simd_emitter *e, const ir_inst *inst)
{
    if (inst->op == IR_LOCAL_LOAD || inst->op == IR_LOCAL_STORE)
        return !simd_is_scalar(e, inst->arg[1]);
    return ir_is_access(inst->op) && inst->region && e->values[inst->arg[0]].form == FORM_VECTOR;
}

static bool sums_across_lanes(const simd_emitter *e, const ir_inst *inst)
{
    return inst->op == IR_ACCUMULATE && simd_is_scalar(e, inst->arg[0]) &&
           e->values[inst->arg[0]].steady == STEADY_NOT;
}

uint32_t simd_choose_lanes(const simd_emitter *e)
{
    const ir_func *fn = e->fn;
    uint32_t lanes = e->options->register_bytes / (uint32_t)sizeof(float);
    if (fn->team)
        return fn->team;
    if (e->serial || simd_runs_blocks(e) || fn->insts.count > MAX_INSTRUCTIONS)
        return lanes;
    uint32_t *ready = NEW_ARRAY(e->memory, uint32_t, fn->insts.count);
    uint32_t registers = 1;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        /* An f64 takes two registers as it is. */
        if (goes_by_lane(e, inst) || (inst->type == IR_F64 && !simd_is_scalar(e, v)))
            return lanes;
        uint32_t wanted = sums_across_lanes(e, inst) ? 2 : 1;
        if (inst->op == IR_LOOP)
            wanted = registers_for_loop(e, v, ready);
        registers = wanted > registers ? wanted : registers;
    }
    return registers * lanes < SIMD_MAX_LANES ? registers * lanes : SIMD_MAX_LANES;
}
