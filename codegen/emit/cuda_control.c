/* The kernel's body: branches, loops, checks, locals, printing and native code. */
#include <inttypes.h>

#include "codegen/emit/cuda_ahead.h"
#include "codegen/emit/cuda_emitter.h"
#include "codegen/emit/cuda_order.h"

enum {
    MAX_PRINTF_ARGUMENTS = 32, /* the GPU's printf drops later ones */
    UNROLLED_TRIPS = 16,
    UNROLLED_TILE_TRIPS = 8,
    UNROLLED_TEAM_TRIPS = 4,
    MAX_TEAM_TRIP = 160,   /* instructions */
    MAX_UNROLLED_WORK = 24 /* in one trip */
};

typedef LIST(ir_value) value_list;

static const char *region_mask(cuda_emitter *e, ir_value region)
{
    if (e->plan.width == 1 || !region)
        return NULL;
    return cuda_per_copy(e, FORMAT(e, "mask%" PRIu32, region));
}

const char *cuda_mask(cuda_emitter *e, ir_value v)
{
    return region_mask(e, ir_at(e->fn, v)->region);
}

/* --------------------------------------------------------------------------------- branches */

static void declare_phis(cuda_emitter *e, ir_value branch)
{
    ir_value end = ir_next(e->fn, branch);
    for (ir_value phi = ir_end_of(e->fn, branch) + 1; phi < end; phi++) {
        for (e->copy = 0; e->copy < cuda_copies(e, phi); e->copy++)
            cuda_define(e, phi, "0");
    }
}

/* At the end of the branch's first side, or its second. */
static void assign_phis(cuda_emitter *e, ir_value branch, int side)
{
    ir_value end = ir_next(e->fn, branch);
    for (ir_value phi = ir_end_of(e->fn, branch) + 1; phi < end; phi++) {
        for (e->copy = 0; e->copy < cuda_copies(e, phi); e->copy++) {
            const char *value = cuda_value(e, ir_at(e->fn, phi)->arg[side]);
            const char *name = cuda_value(e, phi);
            if (side == 1 && e->plan.width > 1)
                write_line(&e->out, "if (!%s) %s = %s;",
                           cuda_value(e, ir_at(e->fn, branch)->arg[0]), name, value);
            else
                write_line(&e->out, "%s = %s;", name, value);
        }
    }
}

/* Opens a side of a branch for the copies that take it, if there are any. */
static void open_masked(cuda_emitter *e, ir_value region)
{
    ir_value branch = ir_opener(e->fn, region);
    text any = {.memory = e->memory};
    for (e->copy = 0; e->copy < e->plan.width; e->copy++) {
        const char *outer = cuda_mask(e, branch);
        const char *mask = region_mask(e, region);
        write_line(&e->out, "bool %s = %s%s%s%s;", mask, outer ? outer : "", outer ? " & " : "",
                   region == branch ? "" : "!", cuda_value(e, ir_at(e->fn, branch)->arg[0]));
        text_printf(&any, "%s%s", e->copy ? " | " : "", mask);
    }
    write_line(&e->out, "if (%s) {", text_string(&any));
}

static void open_if(cuda_emitter *e, ir_value branch)
{
    declare_phis(e, branch);
    if (e->plan.width > 1)
        open_masked(e, branch);
    else
        write_line(&e->out, "if (%s) {", cuda_value(e, ir_at(e->fn, branch)->arg[0]));
}

static void open_else(cuda_emitter *e, ir_value region)
{
    ir_value branch = ir_opener(e->fn, region);
    assign_phis(e, branch, 0);
    if (ir_next(e->fn, branch) == region + 2)
        return; /* nothing but its END follows */
    if (e->plan.width == 1) {
        write_line(&e->out, "} else {");
        return;
    }
    write_line(&e->out, "}");
    open_masked(e, region);
}

/* ------------------------------------------------------------------------------------ loops */

static void declare_loop_state(cuda_emitter *e, ir_value loop)
{
    ir_value body = ir_loop_body(e->fn, loop);
    for (ir_value carry = loop + 1; carry < body; carry++)
        cuda_define(e, carry, cuda_value(e, ir_at(e->fn, carry)->arg[0]));
    cuda_define(e, loop, "0");
}

/* NVRTC overlaps four trips by itself, which for a short trip is not enough to hide its loads. */
static bool gains_from_unrolling(const cuda_emitter *e, ir_value loop)
{
    const ir_inst *opener = ir_at(e->fn, loop);
    if (!e->plan.variance[opener->arg[0]].invariant || ir_at(e->fn, opener->link)->arg[0])
        return false;
    uint32_t work = 0;
    bool loads = false;
    for (ir_value v = ir_loop_body(e->fn, loop); v < opener->link; v++) {
        const ir_inst *inst = ir_at(e->fn, v);
        if (ir_opens_region(inst->op) || ir_ops[inst->op].traits & IR_OP_EFFECT)
            return false;
        work += cuda_work_of(inst);
        loads |= inst->op == IR_LOAD;
    }
    return loads && work <= MAX_UNROLLED_WORK;
}

/* Teams leave few warps to hide one another's loads, so each overlaps its own. */
static bool is_short_team_loop(const cuda_emitter *e, ir_value loop)
{
    ir_value body = ir_loop_body(e->fn, loop);
    ir_value end = ir_at(e->fn, loop)->link;
    for (ir_value v = body; v < end; v++) {
        if (ir_at(e->fn, v)->op == IR_LOOP)
            return false;
    }
    return e->fn->team && end - body <= MAX_TEAM_TRIP && !ir_at(e->fn, loop)->region;
}

static void open_loop(cuda_emitter *e, ir_value loop)
{
    const ir_inst *inst = ir_at(e->fn, loop);
    if (gains_from_unrolling(e, loop))
        write_line(&e->out, "#pragma unroll %d", UNROLLED_TRIPS);
    else if (cuda_is_register_tile(e->fn, loop))
        write_line(&e->out, "#pragma unroll %d", UNROLLED_TILE_TRIPS);
    else if (is_short_team_loop(e, loop))
        write_line(&e->out, "#pragma unroll %d", UNROLLED_TEAM_TRIPS);
    const char *trip = cuda_value(e, loop);
    const char *test = inst->arg[0] ? FORMAT(e, " %s < %s", trip, cuda_value(e, inst->arg[0])) : "";
    write_line(&e->out, "for (;%s; %s++) {", test, trip);
}

/* A carry that another reads changes only after all have been read. */
static const char *before_update(cuda_emitter *e, ir_value loop, ir_value v, const char *copy_name)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (inst->op != IR_CARRY || inst->region != loop)
        return cuda_value(e, v);
    write_line(&e->out, "%s %s = %s;", ir_type_name(inst->type), copy_name, cuda_value(e, v));
    return copy_name;
}

static void close_loop(cuda_emitter *e, ir_value loop, ir_value go_on)
{
    uint32_t count = ir_loop_body(e->fn, loop) - loop - 1;
    const char **next = NEW_ARRAY(e->memory, const char *, count);
    for (uint32_t i = 0; i < count; i++)
        next[i] = before_update(e, loop, ir_at(e->fn, loop + 1 + i)->arg[1],
                                FORMAT(e, "next%" PRIu32, i));
    const char *condition = go_on ? before_update(e, loop, go_on, "again") : NULL;

    for (uint32_t i = 0; i < count; i++)
        write_line(&e->out, "%s = %s;", cuda_value(e, loop + 1 + i), next[i]);
    if (condition)
        write_line(&e->out, "if (!%s) break;", condition);
}

static void close_region(cuda_emitter *e, const ir_inst *end)
{
    if (ir_at(e->fn, end->link)->op == IR_LOOP)
        close_loop(e, end->link, end->arg[0]);
    else
        assign_phis(e, end->link, 1);
    write_line(&e->out, "}");
}

/* ----------------------------------------------------------------------------------- checks */

static void emit_check(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *operand = cuda_value(e, inst->arg[0]);
    const char *failed = FORMAT(e, "!%s", operand);
    const char *details = inst->arg[1] ? FORMAT(e, ", 0, %s", cuda_value(e, inst->arg[1])) : "";
    if (inst->op == IR_INDEX) {
        const char *extent = cuda_value(e, inst->arg[1]);
        const char *as_unsigned = inst->type == IR_I64 ? "u64" : "u32";
        failed = FORMAT(e, "(%s)%s >= (%s)%s", as_unsigned, cuda_value(e, v), as_unsigned, extent);
        details = FORMAT(e, ", %s, %s", operand, extent);
    }
    const char *mask = cuda_mask(e, v);
    write_line(&e->out, "if (%s%s%s) { fault = {%" PRIu32 ", %s%s}; goto %s; }", mask ? mask : "",
               mask ? " && " : "", failed, v, cuda_per_copy(e, "item"), details,
               e->parallel_loop ? FORMAT(e, "left%" PRIu32, e->parallel_loop) : "done");
}

/* --------------------------------------------------------------------------------- printing */

/* The length of the start of `format` that takes at most this many arguments. */
static size_t format_prefix(const char *format, unsigned arguments)
{
    const char *at = format;
    for (; *at; at++) {
        if (at[0] == '%' && at[1] == '%')
            at++;
        else if (at[0] == '%' && arguments-- == 0)
            break;
    }
    return (size_t)(at - format);
}

static value_list reversed_arguments(cuda_emitter *e, const ir_inst *inst)
{
    value_list reversed = {0};
    for (ir_value list = inst->arg[0]; list; list = ir_at(e->fn, list)->arg[0])
        PUSH(e->memory, &reversed, ir_at(e->fn, list)->arg[1]);
    return reversed;
}

static void emit_print(cuda_emitter *e, const ir_inst *inst)
{
    value_list reversed = reversed_arguments(e, inst);
    for (const char *format = inst->text; *format;) {
        size_t length = format_prefix(format, MAX_PRINTF_ARGUMENTS);
        text call = {.memory = e->memory};
        text_puts(&call, c_string(e->memory, arena_strndup(e->memory, format, length)));
        for (unsigned i = 0; i < MAX_PRINTF_ARGUMENTS && reversed.count; i++)
            text_printf(&call, ", %s", cuda_value(e, reversed.items[--reversed.count]));
        write_line(&e->out, "printf(%s);", text_string(&call));
        format += length;
    }
    e->kernel->prints = true;
}

/* ------------------------------------------------------------------------------ native code */

/* Defines the code on first use, and gives the prefix of its functions. */
static const char *define_native(cuda_emitter *e, const char *code)
{
    char *prefix = table_get(&e->prefixes, code);
    if (prefix)
        return prefix;
    prefix = FORMAT(e, "native%" PRIu32 "_", e->prefixes.count);
    table_set(e->memory, &e->prefixes, code, prefix);
    text_printf(&e->natives,
                "#define AJ_NATIVE(name) %s##name\n"
                "#define AJ_NATIVE_FUNCTION static __device__ inline\n"
                "%s\n"
                "#undef AJ_NATIVE\n"
                "#undef AJ_NATIVE_FUNCTION\n\n",
                prefix, code);
    return prefix;
}

static void emit_native(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *slots = cuda_value(e, v);
    text call = {.memory = e->memory};
    for (value_list reversed = reversed_arguments(e, inst); reversed.count;)
        text_printf(&call, "%s, ", cuda_value(e, reversed.items[--reversed.count]));
    write_line(&e->out, "u64 %s[%" PRIu64 "] = {};", slots, inst->bits ? inst->bits : 1);
    write_line(&e->out, "%scall(%s%s);", define_native(e, inst->text), text_string(&call), slots);
    e->kernel->prints = true; /* it may */
}

/* ----------------------------------------------------------------------------- instructions */

static void emit_local(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (inst->op == IR_LOCAL) {
        write_line(&e->out, "%s %s[%" PRIu64 "]%s;", ir_type_name(inst->type), cuda_value(e, v),
                   inst->bits ? inst->bits : 1, inst->flags & IR_UNINITIALIZED ? "" : " = {}");
        return;
    }
    const char *index = cuda_value(e, inst->arg[1]);
    const char *cell = FORMAT(e, "%s[%s]", cuda_value(e, inst->arg[0]), index);
    if (inst->op == IR_LOCAL_LOAD)
        cuda_define(e, v, cell);
    else
        write_line(&e->out, "%s = %s;", cell, cuda_value(e, inst->arg[2]));
}

static void emit_copies(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (ir_is_access(inst->op)) {
        uint32_t copies = inst->op == IR_LOAD ? cuda_copies(e, v) : e->plan.width;
        for (e->copy = 0; e->copy < copies; e->copy++)
            cuda_emit_access(e, v);
        return;
    }
    for (e->copy = 0; e->copy < cuda_copies(e, v) && inst->op != IR_ASSERT; e->copy++)
        cuda_emit_pure(e, v);
    for (e->copy = 0; e->copy < e->plan.width && ir_can_fault(inst); e->copy++)
        emit_check(e, v);
}

static void emit_instruction(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    switch (inst->op) {
    case IR_IF:
        open_if(e, v);
        break;
    case IR_ELSE:
        open_else(e, v);
        break;
    case IR_LOOP:
        open_loop(e, v);
        break;
    case IR_END:
        close_region(e, inst);
        break;
    case IR_RESULT:
        cuda_define(e, v, cuda_value(e, inst->arg[0]));
        break;
    case IR_LOCAL:
    case IR_LOCAL_LOAD:
    case IR_LOCAL_STORE:
        emit_local(e, v);
        break;
    case IR_TEAM_SYNC:
        write_line(&e->out, "__syncwarp(aj_team<%u>());", e->fn->team);
        break;
    case IR_PRINT:
        emit_print(e, inst);
        break;
    case IR_NATIVE:
        emit_native(e, v);
        break;
    case IR_PHI:
    case IR_CARRY:
    case IR_ARGUMENT:
        break; /* written with the instruction that they belong to */
    default:
        emit_copies(e, v);
    }
}

/* ---------------------------------------------------------------------------------- batches */

/* Lanes in one row, and on the same trip of each loop around, have the same addresses. */
static const char *is_warp_together(cuda_emitter *e, ir_value loop)
{
    text test = {.memory = e->memory};
    text_puts(&test, "__activemask() == aj_all_lanes");
    for (uint32_t axis = 0; axis + 1 < e->fn->rank; axis++)
        text_printf(&test, " && aj_lanes_agree(tid%" PRIu32 ")", axis);
    for (ir_value outer = ir_at(e->fn, loop)->region; outer; outer = ir_at(e->fn, outer)->region) {
        if (ir_at(e->fn, outer)->op == IR_LOOP)
            text_printf(&test, " && aj_lanes_agree(%s)", cuda_value(e, outer));
    }
    return text_string(&test);
}

/* Makes as many of the trips as fill whole batches. The plain loop follows, for the rest. */
static void emit_batches(cuda_emitter *e, ir_value loop, const ir_value *body_and_end)
{
    const ir_inst *inst = ir_at(e->fn, loop);
    batch_plan batch = e->plan.batches[loop];
    const char *trip = cuda_value(e, loop);
    write_line(&e->out, "if (%s) {", is_warp_together(e, loop));
    write_line(&e->out, "while (%s - %s >= %" PRIu32 ") {", cuda_value(e, inst->arg[0]), trip,
               batch.trips);
    write_line(&e->out, "aj_batch<%s, %" PRIu32 "> batch = {};", sum_type_name(batch.type),
               batch.trips * batch.parts);
    write_line(&e->out, "#pragma unroll");
    write_line(&e->out, "for (int slot = 0; slot < %" PRIu32 "; slot++, %s++) {", batch.trips,
               trip);
    e->in_batch = true;
    cuda_emit_in_order(e, body_and_end, inst->link - loop);
    e->in_batch = false;
    write_line(&e->out, "aj_batch_add(batch);");
    write_line(&e->out, "}");
    write_line(&e->out, "}");
}

void cuda_emit_in_order(cuda_emitter *e, const ir_value *order, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (e->callees[order[i]]) {
            cuda_emit_call(e, &order[i]);
            i += ir_next(e->fn, order[i]) - order[i] - 1;
            continue;
        }
        if (ir_at(e->fn, order[i])->op == IR_LOOP) {
            declare_loop_state(e, order[i]);
            if (cuda_try_loading_ahead(e, &order[i])) {
                i += ir_at(e->fn, order[i])->link - order[i];
                continue;
            }
        }
        if (e->plan.batches[order[i]].trips && !e->function)
            emit_batches(e, order[i], &order[i + 1]);
        emit_instruction(e, order[i]);
        e->copy = 0;
    }
}

void cuda_emit_body(cuda_emitter *e)
{
    cuda_emit_in_order(e, order_instructions(e->memory, e->fn, &e->plan), e->fn->insts.count - 1);
}

void cuda_emit_plain(cuda_emitter *e, ir_value v)
{
    cuda_emit_in_order(e, &v, 1);
}
