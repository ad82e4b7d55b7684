/* Calls, and the functions that they share. A function takes the mask, locals and formals, and
 * fills in a struct of results. It is written with the names and sites of the first call to it. */
#include "codegen/emit/simd_internal.h"
#include "codegen/ir/calls.h"

void simd_plan_calls(simd_emitter *e)
{
    const ir_func *fn = e->fn;
    uint8_t *is_scalar = NEW_ARRAY(e->memory, uint8_t, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++)
        is_scalar[v] = simd_is_scalar(e, v);
    e->callees = ir_find_callees(e->memory, fn, is_scalar);
    e->functions.memory = e->memory;
}

/* By a fault, or because the launch was told to stop. */
static bool may_end_early(const ir_func *fn, ir_value call)
{
    for (ir_value v = call + 1; v < ir_at(fn, call)->link; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_INDEX || inst->op == IR_DIVISOR || inst->op == IR_ASSERT ||
            (inst->op == IR_LOOP && !inst->arg[0]))
            return true;
    }
    return false;
}

static void define_function(simd_emitter *e, ir_value call)
{
    const ir_func *fn = e->fn;
    ir_value body = ir_call_body(fn, call);
    ir_value end = ir_end_of(fn, call);
    ir_value after = ir_next(fn, call);
    const source_writer caller = e->out;
    const char *caller_mask = e->mask;
    e->out = (source_writer){.body.memory = e->memory};
    e->mask = caller_mask ? FORMAT(e, "mask") : NULL;

    LINE(e, "typedef struct {");
    for (ir_value phi = end + 1; phi < after; phi++)
        LINE(e, "%s result%u;", simd_type(e, phi), phi - end);
    LINE(e, "bool returned;");
    LINE(e, "} results%u;", call);

    text formals = {.memory = e->memory};
    text_puts(&formals, e->mask ? ", vbool mask" : "");
    ir_value_list locals = ir_call_locals(e->memory, fn, call);
    for (uint32_t i = 0; i < locals.count; i++)
        text_printf(&formals, ", %s *restrict %s", simd_type(e, locals.items[i]),
                    simd_name(e, locals.items[i]));
    for (ir_value formal = call + 1; formal < body; formal++)
        text_printf(&formals, ", %s %s", simd_type(e, formal), simd_name(e, formal));
    LINE(e,
         "static __attribute__((noinline)) void %s(results%u *results, "
         "const aj_arguments *arguments, aj_task *task%s) {",
         c_value_name(e->memory, fn, call), call, text_string(&formals));
    LINE(e, "results->returned = 0;");
    simd_emit_invariants(e, body, end);
    simd_emit_range(e, body, ir_at(fn, call)->link);
    for (ir_value phi = end + 1; phi < after; phi++)
        LINE(e, "results->result%u = %s;", phi - end, simd_like(e, ir_at(fn, phi)->arg[0], phi));
    LINE(e, "results->returned = 1;");
    LINE(e, "failed:;");
    LINE(e, "}");

    text_printf(&e->functions, "%s\n", text_string(&e->out.body));
    e->out = caller;
    e->mask = caller_mask;
}

void simd_emit_call(simd_emitter *e, ir_value call)
{
    const ir_func *fn = e->fn;
    ir_value callee = e->callees[call];
    if (callee == call)
        define_function(e, call);

    text arguments = {.memory = e->memory};
    text_puts(&arguments, e->mask ? FORMAT(e, ", %s", e->mask) : "");
    ir_value_list locals = ir_call_locals(e->memory, fn, call);
    for (uint32_t i = 0; i < locals.count; i++)
        text_printf(&arguments, ", %s", simd_name(e, locals.items[i]));
    ir_value body = ir_call_body(fn, call);
    for (ir_value formal = call + 1; formal < body; formal++)
        text_printf(&arguments, ", %s", simd_like(e, ir_at(fn, formal)->arg[0], formal));

    ir_value end = ir_end_of(fn, call);
    ir_value after = ir_next(fn, call);
    LINE(e, "results%u call%u;", callee, call);
    LINE(e, "%s(&call%u, arguments, task%s);", c_value_name(e->memory, fn, callee), call,
         text_string(&arguments));
    if (may_end_early(fn, call))
        LINE(e, "aj_check_call(call%u, %u);", call, call - callee);
    for (ir_value phi = end + 1; phi < after; phi++)
        simd_define(e, phi, FORMAT(e, "call%u.result%u", call, phi - end));
}
