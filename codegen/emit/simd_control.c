/* Regions. One that all lanes take alike is plain C; any other narrows the mask. */
#include <string.h>

#include "codegen/block/block.h"
#include "codegen/emit/simd_internal.h"

enum {
    /* Running this many instructions for nothing costs less than a branch that may mispredict. */
    MAX_UNGUARDED = 16,

    /* Clang's time grows with the square of a basic block's length. */
    MAX_BLOCK = 256
};

/* The position after the phis or results that follow an END. */
enum {
    TRIPS_BETWEEN_POLLS = 1 << 12
};

static ir_value after_outputs(const ir_func *fn, ir_value end)
{
    ir_value v = end + 1;
    while (v < fn->insts.count && (ir_at(fn, v)->op == IR_PHI || ir_at(fn, v)->op == IR_RESULT))
        v++;
    return v;
}

/* Whether the instructions may as well run when no lane needs them. */
static bool is_cheap_and_pure(const simd_emitter *e, ir_value first, ir_value last)
{
    uint32_t count = 0;
    for (ir_value v = first; v < last; v++) {
        const ir_inst *inst = ir_at(e->fn, v);
        if (e->variance[v].invariant)
            continue;
        bool is_slow = simd_is_math(e->fn, inst) || inst->op == IR_DIV || inst->op == IR_REM;
        if (ir_ops[inst->op].traits & IR_OP_EFFECT || !(ir_ops[inst->op].traits & IR_OP_PURE) ||
            is_slow || ++count > MAX_UNGUARDED)
            return false;
    }
    return true;
}

/* Gives the variable `to` the value `from`, in the lanes of `mask` or else in all. */
static void assign(simd_emitter *e, ir_value to, const char *from, const char *mask)
{
    const char *name = simd_name(e, to);
    if (mask && !simd_is_scalar(e, to))
        from = simd_select(e, ir_type_of(e->fn, to), mask, from, name);
    LINE(e, "%s = %s;", name, from);
}

/* Side 0 is the code after the IF, and side 1 that after its ELSE. */
static void emit_side(simd_emitter *e, ir_value opener, int side, const char *keep_outside)
{
    const ir_func *fn = e->fn;
    ir_value start = side ? ir_at(fn, opener)->link : opener;
    ir_value end = ir_end_of(fn, opener);
    simd_emit_range(e, start + 1, ir_at(fn, start)->link);
    ir_value last = after_outputs(fn, end);
    for (ir_value phi = end + 1; phi < last; phi++)
        assign(e, phi, simd_like(e, ir_at(fn, phi)->arg[side], phi), keep_outside);
}

/* An IF that lanes disagree on, and whose other lanes have nothing to do. */
static bool is_one_sided(const simd_emitter *e, ir_value opener)
{
    return !simd_is_scalar(e, opener) && ir_at(e->fn, opener)->link + 1 == ir_end_of(e->fn, opener);
}

/* The first side to run may set the phis in every lane, unless it `merges`. */
static void emit_masked_side(simd_emitter *e, ir_value opener, int side, bool merges)
{
    const ir_func *fn = e->fn;
    ir_value start = side ? ir_at(fn, opener)->link : opener;
    ir_value stop = ir_at(fn, start)->link;
    ir_value end = ir_end_of(fn, opener);
    if (stop == start + 1 && after_outputs(fn, end) == end + 1)
        return;

    const char *outer = e->mask;
    const char *condition = simd_vector(e, ir_at(fn, opener)->arg[0]);
    const char *taken = side ? FORMAT(e, "~%s", condition) : condition;
    bool is_rare = ir_at(fn, opener)->flags & IR_RARE;
    bool is_guarded = is_rare || !is_cheap_and_pure(e, start + 1, stop);
    e->mask = FORMAT(e, "mask%u", start);
    LINE(e, "vbool %s = %s & %s;", e->mask, outer, taken);
    if (is_guarded)
        LINE(e, is_rare ? "if (__builtin_expect(aj_any_i32(%s), 0)) {" : "if (aj_any_i32(%s)) {",
             e->mask);
    emit_side(e, opener, side, merges ? e->mask : NULL);
    if (is_guarded)
        LINE(e, "}");
    e->mask = outer;
}

static void emit_if(simd_emitter *e, ir_value v)
{
    ir_value end = ir_end_of(e->fn, v);
    ir_value last = after_outputs(e->fn, end);
    bool one_sided = is_one_sided(e, v);
    for (ir_value phi = end + 1; phi < last; phi++)
        simd_define(e, phi, one_sided ? simd_like(e, ir_at(e->fn, phi)->arg[1], phi) : "0");
    if (!simd_is_scalar(e, v)) {
        emit_masked_side(e, v, 0, one_sided);
        if (!one_sided)
            emit_masked_side(e, v, 1, true);
        return;
    }
    LINE(e, "if (%s) {", simd_name(e, ir_at(e->fn, v)->arg[0]));
    emit_side(e, v, 0, NULL);
    if (ir_at(e->fn, v)->link + 1 < end || end + 1 < last) {
        LINE(e, "} else {");
        emit_side(e, v, 1, NULL);
    }
    LINE(e, "}");
}

/* A result is its carry, unless lanes leave a scalar carry at different times. */
static bool needs_variable(const simd_emitter *e, ir_value result)
{
    return e->values[result].form != e->values[ir_at(e->fn, result)->arg[0]].form;
}

static void declare_loop_state(simd_emitter *e, ir_value loop)
{
    const ir_func *fn = e->fn;
    ir_value end = ir_at(fn, loop)->link;
    ir_value body = ir_loop_body(fn, loop);
    for (ir_value carry = loop + 1; carry < body; carry++)
        simd_define(e, carry, simd_like(e, ir_at(fn, carry)->arg[0], carry));
    ir_value last = after_outputs(fn, end);
    for (ir_value result = end + 1; result < last; result++) {
        ir_value carry = ir_at(fn, result)->arg[0];
        if (needs_variable(e, result))
            simd_define(e, result, simd_vector(e, carry));
        else
            e->values[result].name = simd_name(e, carry);
    }
}

/* Whether a carry's next value is its present one in every lane that has left the loop, as it is
 * in a while loop. */
static bool rests_by_itself(const simd_emitter *e, ir_value carry)
{
    const ir_inst *next = ir_at(e->fn, ir_at(e->fn, carry)->arg[1]);
    return next->op == IR_PHI && next->arg[1] == carry && is_one_sided(e, next->link);
}

/* Lanes outside `running` keep their state, so that they compute nothing slow, such as subnormals.
 * The carries change all at once, since one may take another's value. */
static void advance_loop_state(simd_emitter *e, ir_value loop, const char *running)
{
    const ir_func *fn = e->fn;
    ir_value end = ir_at(fn, loop)->link;
    ir_value body = ir_loop_body(fn, loop);
    for (ir_value carry = loop + 1; carry < body; carry++)
        LINE(e, "%s next%u = %s;", simd_type(e, carry), carry,
             simd_like(e, ir_at(fn, carry)->arg[1], carry));
    for (ir_value carry = loop + 1; carry < body; carry++)
        assign(e, carry, FORMAT(e, "next%u", carry), rests_by_itself(e, carry) ? NULL : running);
    ir_value last = after_outputs(fn, end);
    for (ir_value result = end + 1; result < last; result++) {
        if (needs_variable(e, result))
            assign(e, result, simd_vector(e, ir_at(fn, result)->arg[0]), running);
    }
}

/* The lanes that have more than `done` trips to make. */
static const char *has_more_trips(const simd_emitter *e, ir_value trips, const char *done)
{
    return simd_as_mask(e, ir_type_of(e->fn, trips),
                        FORMAT(e, "%s < %s", done, simd_vector(e, trips)));
}

static void emit_loop(simd_emitter *e, ir_value v)
{
    const ir_inst *loop = ir_at(e->fn, v);
    ir_value trips = loop->arg[0];
    ir_value go_on = ir_at(e->fn, loop->link)->arg[0];
    const char *counter = simd_name(e, v);
    const char *outer = e->mask;
    bool diverges = !simd_is_scalar(e, trips) || !simd_is_scalar(e, go_on);

    declare_loop_state(e, v);
    const char *test = "1";
    if (trips && simd_is_scalar(e, trips))
        test = FORMAT(e, "%s < %s", counter, simd_name(e, trips));
    if (diverges) {
        e->mask = FORMAT(e, "mask%u", v);
        LINE(e, "vbool %s = %s;", e->mask, outer);
        if (!simd_is_scalar(e, trips))
            LINE(e, "%s &= %s;", e->mask, has_more_trips(e, trips, "0"));
        test = FORMAT(e, "%s && aj_any_i32(%s)", test, e->mask);
    }
    LINE(e, "for (%s %s = 0; %s; %s++) {", simd_type(e, v), counter, test, counter);
    if (!trips)
        LINE(e, "if (__builtin_expect(!((%s + 1) & %d), 0) && task->must_stop(task)) return;",
             counter, TRIPS_BETWEEN_POLLS - 1);
    simd_emit_range(e, ir_loop_body(e->fn, v), loop->link);
    if (go_on)
        LINE(e, "%s again%u = %s;", simd_type(e, go_on), v, simd_name(e, go_on));
    advance_loop_state(e, v, diverges ? e->mask : NULL);

    if (!simd_is_scalar(e, trips))
        LINE(e, "%s &= %s;", e->mask, has_more_trips(e, trips, FORMAT(e, "%s + 1", counter)));
    if (!simd_is_scalar(e, go_on))
        LINE(e, "%s &= again%u;", e->mask, v);
    else if (go_on)
        LINE(e, "if (!again%u) break;", v);
    LINE(e, "}");
    e->mask = outer;
}

/* Each with a comma before it. */
static const char *argument_list(const simd_emitter *e, ir_value list)
{
    const char *arguments = "";
    for (; list; list = ir_at(e->fn, list)->arg[0])
        arguments = FORMAT(e, ", %s%s", simd_name(e, ir_at(e->fn, list)->arg[1]), arguments);
    return arguments;
}

/* Defines the code on first use, and gives the prefix of its functions. */
static const char *define_native(simd_emitter *e, const char *code)
{
    char *prefix = table_get(&e->prefixes, code);
    if (prefix)
        return prefix;
    prefix = FORMAT(e, "native%u_", e->prefixes.count);
    table_set(e->memory, &e->prefixes, code, prefix);
    text_printf(&e->natives, "#define AJ_NATIVE(name) %s##name\n", prefix);
    text_printf(&e->natives, "#define AJ_NATIVE_FUNCTION static inline\n%s\n", code);
    text_puts(&e->natives, "#undef AJ_NATIVE\n#undef AJ_NATIVE_FUNCTION\n\n");
    return prefix;
}

static void emit_native(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *arguments = FORMAT(e, "%s, %s", argument_list(e, inst->arg[0]), simd_name(e, v));
    LINE(e, "u64 %s[%u] = {0};", simd_name(e, v), inst->bits ? (unsigned)inst->bits : 1);
    LINE(e, "%scall(%s);", define_native(e, inst->text), arguments + strlen(", "));
}

void simd_emit_instruction(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    switch (inst->op) {
    case IR_CONSTANT:
    case IR_TID:
    case IR_ARGUMENT:
    case IR_MATRIX:
    case IR_TEAM_SYNC:
        break;
    case IR_INDEX:
    case IR_DIVISOR:
    case IR_ASSERT:
        simd_emit_check(e, v);
        break;
    case IR_ELEMENT:
        simd_emit_element(e, v);
        break;
    case IR_LOCAL:
    case IR_LOCAL_LOAD:
    case IR_LOCAL_STORE:
        simd_emit_local(e, v);
        break;
    case IR_IF:
        if (e->callees[v])
            simd_emit_call(e, v);
        else
            emit_if(e, v);
        break;
    case IR_LOOP:
        if (e->has_lanes && block_is_parallel(e->fn, v))
            simd_emit_parallel_loop(e, v);
        else
            emit_loop(e, v);
        break;
    case IR_PRODUCT:
        simd_emit_product(e, inst);
        break;
    case IR_PRINT:
        LINE(e, "task->print(task, %s%s);", c_string(e->memory, inst->text),
             argument_list(e, inst->arg[0]));
        break;
    case IR_NATIVE:
        emit_native(e, v);
        break;
    default:
        if (ir_is_access(inst->op))
            simd_emit_access(e, v);
        else
            simd_emit_value(e, v);
    }
}

void simd_emit_range(simd_emitter *e, ir_value first, ir_value last)
{
    e->in_block = 0;
    for (ir_value v = first; v < last; v = ir_next(e->fn, v)) {
        if (e->variance[v].invariant)
            continue;
        if (++e->in_block > MAX_BLOCK) {
            LINE(e, "aj_end_block();");
            e->in_block = 0;
        }
        simd_emit_instruction(e, v);
    }
}
