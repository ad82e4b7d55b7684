#include "codegen/ir/interpret.h"

#include <stdio.h>
#include <string.h>

#include "codegen/block/block.h"
#include "codegen/ir/evaluate.h"
#include "codegen/ir/format.h"
#include "support/interrupt.h"

enum {
    TRIPS_BETWEEN_ASKING = 4096
};

typedef struct {
    arena memory;
    const ir_func *fn;
    const ir_arguments *arguments;
    ir_fault *fault;
    ir_watcher watcher;
    void *watcher_context;
    int32_t thread[AJ_MAX_DIMS];
    ir_bits *values;
    ir_bits **cells; /* of each local */
    ir_bits *staged; /* carries take their next values all at once */
    uint64_t trips;
    uint64_t phases;
    interrupt_timer timer;
} machine;

static ir_bits element_address(const machine *m, const ir_inst *inst)
{
    const ir_array *array = &m->arguments->roots[inst->root];
    ir_bits offset = m->values[inst->arg[IR_BYTE_OFFSET]];
    for (uint32_t axis = 0; axis < m->fn->roots.items[inst->root].ndim; axis++)
        offset += m->values[inst->arg[axis]] * (ir_bits)array->strides[axis];
    return offset;
}

static ir_bits updated_cell(const machine *m, const ir_inst *inst, ir_bits old)
{
    ir_bits operand = m->values[inst->arg[1]];
    if (inst->op == IR_ATOMIC_CAS)
        return old == operand ? m->values[inst->arg[2]] : old;
    ir_op combiner = ir_combiner_of(inst->op);
    return combiner ? ir_evaluate_op(combiner, inst->type, old, operand, 0) : operand;
}

static void tell_watcher(const machine *m, ir_value v, const char *cell)
{
    const ir_inst *inst = ir_at(m->fn, v);
    ir_value loop = block_loop_around(m->fn, inst->region);
    ir_access made = {v,
                      m->thread,
                      cell,
                      m->values[inst->arg[inst->op == IR_LOCAL_STORE ? 2 : 1]],
                      loop ? m->phases : 0,
                      (int32_t)m->values[loop]};
    m->watcher(m->watcher_context, &made);
}

static ir_bits access(const machine *m, ir_value v)
{
    const ir_inst *inst = ir_at(m->fn, v);
    char *data = m->arguments->roots[inst->root].data;
    char *cell = data + (int64_t)(m->values[inst->arg[0]] + inst->bits);
    if (m->watcher)
        tell_watcher(m, v, cell);

    ir_bits old = inst->op == IR_STORE ? 0 : ir_read_scalar(inst->type, cell);
    if (inst->op != IR_LOAD)
        ir_write_scalar(inst->type, cell, updated_cell(m, inst, old));
    return old;
}

static void record_fault(const machine *m, ir_value site, int64_t index, int64_t extent)
{
    *m->fault = (ir_fault){.site = site, .index = index, .extent = extent};
    memcpy(m->fault->thread, m->thread, sizeof m->thread);
}

static ir_bits check_index(const machine *m, ir_value v, int64_t index, int64_t extent)
{
    bool inside = extent > 0 && index >= -extent && index < extent;
    if (!inside && !(ir_at(m->fn, v)->flags & IR_UNCHECKED))
        record_fault(m, v, index, extent);
    return (ir_bits)index + (index < 0 ? (ir_bits)extent : 0);
}

static void clear_local(machine *m, ir_value v)
{
    size_t count = ir_at(m->fn, v)->bits;
    if (!m->cells[v])
        m->cells[v] = NEW_ARRAY(&m->memory, ir_bits, count);
    memset(m->cells[v], 0, count * sizeof(ir_bits));
}

static ir_bits execute(machine *m, ir_value v)
{
    const ir_inst *inst = ir_at(m->fn, v);
    ir_bits a = m->values[inst->arg[0]];
    ir_bits b = m->values[inst->arg[1]];
    ir_bits c = m->values[inst->arg[2]];
    switch (inst->op) {
    case IR_CONSTANT:
    case IR_PARAM:
    case IR_DIM:
    case IR_SHAPE:
        return ir_launch_value(inst, m->arguments);
    case IR_TID:
        return (ir_bits)m->thread[inst->bits];
    case IR_CAST:
    case IR_BITCAST:
        return ir_evaluate(m->fn, inst, a, b, c);
    case IR_INDEX:
        return check_index(m, v, (int64_t)a, (int64_t)b);
    case IR_DIVISOR:
    case IR_ASSERT:
        if (!a)
            record_fault(m, v, 0, (int64_t)b);
        return a;
    case IR_ELEMENT:
        return element_address(m, inst);
    case IR_LOCAL:
        clear_local(m, v);
        return 0;
    case IR_LOCAL_LOAD:
        return m->cells[inst->arg[0]][b];
    case IR_LOCAL_STORE:
        if (m->watcher && !inst->bits && block_shares_local(m->fn, inst))
            tell_watcher(m, v, (char *)&m->cells[inst->arg[0]][b]);
        if (inst->bits)
            c = ir_evaluate_op((ir_op)inst->bits, inst->type, m->cells[inst->arg[0]][b], c, 0);
        m->cells[inst->arg[0]][b] = c;
        return 0;
    case IR_PRODUCT:
        block_evaluate_product(m->fn, inst, m->values, m->cells);
        return 0;
    case IR_PHI:
        return m->values[inst->link] ? a : b;
    case IR_MASKED:
        return b ? a : 0;
    case IR_REPLAYED:
        return b;
    case IR_NATIVE:
        raise_at(AJ_ERR_UNSUPPORTED, inst->loc,
                 "native code runs only in a compiled kernel: not with the options interpret or "
                 "check_races, nor in a call outside a kernel");
    case IR_PRINT:
        ir_format(stdout, m->fn, v, m->values);
        return 0;
    default:
        if (ir_is_arithmetic(inst->op))
            return ir_evaluate(m->fn, inst, a, b, c);
        return ir_is_access(inst->op) ? access(m, v) : a;
    }
}

/* Sets the loop's carries from their operand `from`, and gives the position to go on at. */
static ir_value start_trip(machine *m, ir_value loop, int from, bool go_on)
{
    ir_value body = ir_loop_body(m->fn, loop);
    for (ir_value carry = loop + 1; carry < body; carry++)
        m->staged[carry] = m->values[ir_at(m->fn, carry)->arg[from]];
    for (ir_value carry = loop + 1; carry < body; carry++)
        m->values[carry] = m->staged[carry];

    const ir_inst *inst = ir_at(m->fn, loop);
    m->values[loop] = from == 0 ? 0 : m->values[loop] + 1;
    bool spent = inst->arg[0] && (int64_t)m->values[loop] >= (int64_t)m->values[inst->arg[0]];
    return go_on && !spent ? body : inst->link + 1;
}

/* Runs one instruction, and gives the position of the next. */
static void count_trip(machine *m)
{
    if (++m->trips % TRIPS_BETWEEN_ASKING == 0 && interrupt_is_asked(&m->timer))
        raise_error(AJ_ERR_INTERRUPTED, "kernel '%s' was interrupted", m->fn->name);
}

static ir_value step(machine *m, ir_value v)
{
    const ir_inst *inst = ir_at(m->fn, v);
    switch (inst->op) {
    case IR_IF:
        m->values[v] = m->values[inst->arg[0]];
        return m->values[v] ? v + 1 : inst->link + 1;
    case IR_ELSE:
    case IR_RULE:
        return inst->link + 1;
    case IR_LOOP:
        m->phases += block_is_parallel(m->fn, v);
        return start_trip(m, v, 0, true);
    case IR_END:
        if (ir_at(m->fn, inst->link)->op != IR_LOOP)
            return v + 1;
        count_trip(m);
        return start_trip(m, inst->link, 1, !inst->arg[0] || m->values[inst->arg[0]]);
    default:
        m->values[v] = execute(m, v);
        return v + 1;
    }
}

static bool next_thread(machine *m)
{
    for (int axis = AJ_MAX_DIMS - 1; axis >= 0; axis--) {
        if (++m->thread[axis] < m->arguments->dim[axis])
            return true;
        m->thread[axis] = 0;
    }
    return false;
}

static void run_threads(void *context)
{
    machine *m = context;
    uint32_t count = m->fn->insts.count;
    m->values = NEW_ARRAY(&m->memory, ir_bits, count);
    m->staged = NEW_ARRAY(&m->memory, ir_bits, count);
    m->cells = NEW_ARRAY(&m->memory, ir_bits *, count);
    do {
        for (ir_value v = 1; v < count && !m->fault->site;)
            v = step(m, v);
    } while (!m->fault->site && next_thread(m));
}

aj_status ir_interpret(const ir_func *fn, const ir_arguments *arguments, ir_fault *fault)
{
    return ir_interpret_watched(fn, arguments, fault, NULL, NULL);
}

aj_status ir_interpret_watched(const ir_func *fn, const ir_arguments *arguments, ir_fault *fault,
                               ir_watcher watcher, void *context)
{
    machine m = {.fn = fn, .arguments = arguments, .fault = fault};
    m.watcher = watcher;
    m.watcher_context = context;
    *fault = (ir_fault){0};
    aj_status status = attempt(run_threads, &m);
    arena_free(&m.memory);
    return status;
}
