#include "codegen/front/snippet/snippet.h"

#include <string.h>

#include "codegen/front/call.h"
#include "codegen/front/native.h"
#include "codegen/front/scope.h"
#include "codegen/front/snippet/translator.h"

/* The snippet as one kind of device sees it. */
typedef struct {
    lowering *l;
    const native_parameters *parameters;
    const char *code;
    bool for_gpu;

    const char *source;            /* in kernel IR, if it was translated */
    LIST(declaration *) functions; /* its lambdas, and then its own */
    const char *unknown;           /* what kept it from being translated */
    bool is_cxx;                   /* so only a GPU's compiler could take it */
    bool needs_warp;               /* so no compiler could */
    bool has_lazy_choice;
} variant;

static void note_spelling(variant *made, const cxx_token *tokens)
{
    for (const cxx_token *each = tokens; each->kind != CXX_END; each++) {
        made->needs_warp |= strncmp(each->text, "WP_", strlen("WP_")) == 0 ||
                            (strcmp(each->text, "wp") == 0 && strcmp(each[1].text, "::") == 0);
        made->is_cxx |= strcmp(each->text, "::") == 0 || strcmp(each->text, "auto") == 0 ||
                        strcmp(each->text, "static_cast") == 0 ||
                        strcmp(each->text, "reinterpret_cast") == 0;
    }
}

static void translate(void *context)
{
    variant *made = context;
    arena *memory = made->l->memory;
    translator t = {.memory = memory, .lambdas.memory = memory};
    t.next = snippet_tokens(memory, made->code, made->for_gpu);
    note_spelling(made, t.next);
    if (made->l->frame->result_type)
        t.result_type = "result_type";

    text header = {.memory = memory};
    for (uint32_t i = 0; i < made->parameters->count; i++) {
        const native_parameter *each = &made->parameters->items[i];
        cxx_variable variable = {each->name, SPELL(&t, "p%u", i), false};
        PUSH(memory, &t.visible, variable);
        text_printf(&header, "%s%s, ", each->is_output ? "inout " : "", variable.spelling);
    }
    const char *body = translate_body(&t);
    made->has_lazy_choice = t.has_lazy_choice;
    const char *source = SPELL(&t, "%sfunc snippet(%sresult_type) {\n%s}\n",
                               text_string(&t.lambdas), text_string(&header), body);

    /* The funcs count as the library's, so faults are reported at the snippet's own line. */
    lexer in = lexer_start(memory, made->l->frame->function->name, source, 1);
    for (declaration *next = parse_declaration(&in); next; next = parse_declaration(&in)) {
        next->in_library = true;
        PUSH(memory, &made->functions, next);
    }
    made->source = source;
}

static variant read_variant(lowering *l, const native_parameters *parameters, const char *code,
                            bool for_gpu)
{
    variant made = {.l = l, .parameters = parameters, .code = code, .for_gpu = for_gpu};
    aj_status status = attempt(translate, &made);
    if (status == AJ_ERR_UNSUPPORTED)
        made.unknown = arena_printf(l->memory, "%s", aj_last_error());
    else if (status == AJ_ERR_SOURCE)
        made.unknown = "a number or a depth of nesting that kernel IR lacks";
    else
        or_raise(status);

    bool compiles = !made.needs_warp && (for_gpu || !made.is_cxx) && native_can_call(l, parameters);
    if (compiles && !made.is_cxx && made.has_lazy_choice)
        made.source = NULL;
    if (compiles)
        made.unknown = NULL;
    return made;
}

static const char *refusal(const variant *of, const char *where)
{
    return arena_printf(of->l->memory,
                        "the snippet of '%s' uses %s, which is not supported%s; write it as a func",
                        of->l->frame->function->name, of->unknown, where);
}

static const value *call_translation(const variant *of)
{
    lowering *l = of->l;
    const char *name = l->frame->function->name;
    uint32_t count = of->parameters->count;
    argument *arguments = NEW_ARRAY(l->memory, argument, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        const place *where = &of->parameters->items[i].where;
        arguments[i] = (argument){value_concrete(l, place_read(l, where)), NULL, where};
    }
    const type *result = l->frame->result_type;
    arguments[count].value = value_type(l, result ? result : intern_scalar(IR_BOOL));

    uint32_t lambdas = of->functions.count - 1;
    declaration *own = of->functions.items[lambdas];
    own->name = name;
    candidate fitted;
    (void)overload_try(l, own, &(call){.name = name, .arguments = arguments, .count = count + 1},
                       false, &fitted);

    frame_enter(l, fitted.frame);
    for (uint32_t i = 0; i < lambdas; i++) {
        overloads *lambda = NEW(l->memory, overloads);
        lambda->library = of->functions.items[i];
        lambda->name = lambda->library->name;
        const value *held = value_new(l, (value){.kind = VALUE_FUNCTION, .function = lambda});
        scope_declare(l, lambda->name, place_of_value(held, lambda->name));
    }
    frame_leave(l);

    /* C rounds each product, and snippets are written for that. */
    uint32_t flags = l->fn->flags;
    l->fn->flags |= IR_ROUNDED;
    const value *given = call_inline(l, &fitted);
    l->fn->flags = flags;
    return given;
}

static const value *call_variant(const variant *of)
{
    lowering *l = of->l;
    const type *result = l->frame->result_type;
    if (!of->source && !of->unknown)
        return native_call(l, of->parameters, of->code);
    const value *given = of->source ? call_translation(of) : &value_nothing;
    if (!result)
        return &value_nothing;
    if (given->kind != VALUE_NOTHING)
        return value_convert(l, given, result, "this snippet's result");
    ir_assert(l->fn, ir_int(l->fn, IR_BOOL, false), "this snippet returns nothing on this device");
    return value_zero(l, result);
}

static bool are_alike(const variant *a, const variant *b)
{
    if (a->source && b->source)
        return strcmp(a->source, b->source) == 0;
    return !a->source && !b->source && !a->unknown && !b->unknown;
}

const value *snippet_call(lowering *l, const char *code)
{
    if (l->frame->function->result && !l->frame->result_type)
        lower_error(l, "the result of a snippet needs one concrete type");
    native_parameters parameters = native_list_parameters(l);
    variant on_cpu = read_variant(l, &parameters, code, false);
    variant on_gpu = read_variant(l, &parameters, code, true);
    if (on_cpu.unknown && on_gpu.unknown)
        lower_error(l, "%s", refusal(&on_cpu, ""));
    if (are_alike(&on_cpu, &on_gpu))
        return call_variant(&on_cpu);

    const type *of = l->frame->result_type;
    slot *result =
        of ? slot_new(l, value_zero(l, of), (slot_traits){.home = anchor_here(l)}) : NULL;
    ir_inst test = {.op = IR_ON_GPU, .type = IR_BOOL};
    if (on_cpu.unknown || on_gpu.unknown) {
        test.bits = on_cpu.unknown ? 1 : 2;
        test.text =
            on_cpu.unknown ? refusal(&on_cpu, " on the CPU") : refusal(&on_gpu, " on a GPU");
    }
    ir_if(l->fn, ir_emit(l->fn, test));
    for (int side = 0; side < 2; side++) {
        if (side)
            ir_else(l->fn);
        const value *given = call_variant(side ? &on_cpu : &on_gpu);
        if (result)
            slot_write(l, result, given, "this snippet's result");
    }
    ir_end(l->fn);
    return result ? slot_read(l, result) : &value_nothing;
}
