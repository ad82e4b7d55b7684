/* Calls, and the functions that they share. A function takes locals, formals and those of the
 * kernel's parameters that it uses, and returns a struct. It is written with the names and sites of
 * the first call to it. */
#include "codegen/emit/cuda_emitter.h"
#include "codegen/ir/calls.h"

void cuda_plan_calls(cuda_emitter *e)
{
    const ir_func *fn = e->fn;
    uint8_t *axes = NEW_ARRAY(e->memory, uint8_t, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count; v++)
        axes[v] = e->plan.variance[v].axes;
    e->callees = ir_find_callees(e->memory, fn, axes);
    e->function_of = NEW_ARRAY(e->memory, cuda_function *, fn->insts.count);
    e->functions.memory = e->memory;
}

void cuda_capture(cuda_emitter *e, const char *type, const char *name)
{
    for (cuda_function *open = e->function; open; open = open->outer) {
        if (table_get(&open->captured, name))
            continue;
        table_set(e->memory, &open->captured, name, open);
        PUSH(e->memory, &open->captures, ((cuda_capture_of){type, name}));
    }
}

static bool may_fault(const ir_func *fn, ir_value call)
{
    for (ir_value v = call + 1; v < ir_at(fn, call)->link; v++) {
        if (ir_can_fault(ir_at(fn, v)))
            return true;
    }
    return false;
}

static void write_head(cuda_emitter *e, ir_value call)
{
    const ir_func *fn = e->fn;
    ir_value end = ir_end_of(fn, call);
    ir_value after = ir_next(fn, call);
    text *out = &e->functions;
    text_printf(out, "struct results%u {\n", call);
    for (ir_value phi = end + 1; phi < after; phi++)
        text_printf(out, "    %s result%u;\n", ir_type_name(ir_type_of(fn, phi)), phi - end);
    text_printf(out, "%s};\n", may_fault(fn, call) ? "    aj_fault fault;\n" : "");

    text_printf(out, "static __device__ __noinline__ results%u %s(u32 item", call,
                c_value_name(e->memory, fn, call));
    const cuda_function *made = e->function_of[call];
    for (uint32_t i = 0; i < made->captures.count; i++)
        text_printf(out, ", %s %s", made->captures.items[i].type, made->captures.items[i].name);
    ir_value_list locals = ir_call_locals(e->memory, fn, call);
    for (uint32_t i = 0; i < locals.count; i++)
        text_printf(out, ", %s *%s", ir_type_name(ir_type_of(fn, locals.items[i])),
                    cuda_value(e, locals.items[i]));
    ir_value body = ir_call_body(fn, call);
    for (ir_value formal = call + 1; formal < body; formal++)
        text_printf(out, ", %s %s", ir_type_name(ir_type_of(fn, formal)), cuda_value(e, formal));
    text_printf(out, ")\n{\n    results%u results;\n", call);
    if (may_fault(fn, call))
        text_puts(out, "    aj_fault &fault = results.fault;\n    fault = {};\n");
}

static void define_function(cuda_emitter *e, const ir_value *order)
{
    const ir_func *fn = e->fn;
    ir_value call = order[0];
    const source_writer caller = e->out;
    e->out = (source_writer){.body.memory = e->memory, .depth = 1};
    e->function_of[call] = NEW(e->memory, cuda_function);
    e->function_of[call]->outer = e->function;
    e->function = e->function_of[call];
    if (e->plan.staging_bytes)
        cuda_capture(e, "char *", "staging");

    ir_value body = ir_call_body(fn, call);
    ir_value end = ir_end_of(fn, call);
    ir_value after = ir_next(fn, call);
    write_line(&e->out, "{");
    cuda_emit_in_order(e, order + (body - call), ir_at(fn, call)->link - body);
    for (ir_value phi = end + 1; phi < after; phi++)
        write_line(&e->out, "results.result%u = %s;", phi - end,
                   cuda_value(e, ir_at(fn, phi)->arg[0]));
    write_line(&e->out, "}");

    write_head(e, call);
    text_printf(&e->functions, "%sdone:\n    return results;\n}\n\n", text_string(&e->out.body));
    e->function = e->function->outer;
    e->out = caller;
}

void cuda_emit_call(cuda_emitter *e, const ir_value *order)
{
    const ir_func *fn = e->fn;
    ir_value call = order[0];
    ir_value callee = e->callees[call];
    if (!e->function_of[callee])
        define_function(e, order);

    text arguments = {.memory = e->memory};
    text_puts(&arguments, "item");
    const cuda_function *called = e->function_of[callee];
    for (uint32_t i = 0; i < called->captures.count; i++) {
        cuda_capture(e, called->captures.items[i].type, called->captures.items[i].name);
        text_printf(&arguments, ", %s", called->captures.items[i].name);
    }
    ir_value_list locals = ir_call_locals(e->memory, fn, call);
    for (uint32_t i = 0; i < locals.count; i++)
        text_printf(&arguments, ", %s", cuda_value(e, locals.items[i]));
    ir_value body = ir_call_body(fn, call);
    for (ir_value formal = call + 1; formal < body; formal++)
        text_printf(&arguments, ", %s", cuda_value(e, ir_at(fn, formal)->arg[0]));

    write_line(&e->out, "results%u call%u = %s(%s);", callee, call,
               c_value_name(e->memory, fn, callee), text_string(&arguments));
    if (may_fault(fn, call))
        write_line(&e->out,
                   "if (call%u.fault.site) { fault = call%u.fault; fault.site += %u; goto done; }",
                   call, call, call - callee);
    ir_value end = ir_end_of(fn, call);
    ir_value after = ir_next(fn, call);
    for (ir_value phi = end + 1; phi < after; phi++)
        cuda_define(e, phi, FORMAT(e, "call%u.result%u", call, phi - end));
}
