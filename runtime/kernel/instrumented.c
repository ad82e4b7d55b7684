#include "runtime/kernel/instrumented.h"

#include "runtime/kernel/bundle/select.h"

void instrumented_clean(void *entry)
{
    function_free(&((instrumented_function *)entry)->code);
}

static void fill(void *entry, void *context)
{
    instrumented_function *made = entry;
    kernel_function *plain = context;
    arena *memory = &made->entry.memory;
    made->plain = plain;
    made->tool = (instrument_tool)made->entry.key[0];
    or_raise(codegen_instrument(memory, plain->fn, made->tool, &made->result));
    function_init(&made->code, memory, made->result.fn, plain->prepared,
                  function_is_adjoint(plain) ? plain->derivation : NULL);
    made->code.instrumentation = made;
}

aj_status function_instrument(kernel_function *plain, instrument_tool tool,
                              instrumented_function **out)
{
    static const memo_kind kind = {sizeof(instrumented_function), fill, instrumented_clean};
    const uint64_t key = tool;
    TRY(stored_require_instructions(plain, "instrumenting"));
    void *found = memo_find(&plain->instrumented, &key, 1);
    if (!found)
        TRY(memo_add(&plain->instrumented, &kind, &key, 1, plain, &found));
    *out = found;
    return AJ_OK;
}

aj_status function_verify(kernel_function **code)
{
    instrumented_function *made = NULL;
    instrument_tool tool = function_is_adjoint(*code) ? TOOL_VERIFY_ADJOINT : TOOL_VERIFY;
    TRY(function_instrument(*code, tool, &made));
    *code = &made->code;
    return AJ_OK;
}

aj_status instrumented_retarget(instrumented_function *model, const codegen_target *target,
                                const settings *in_effect, kernel_function **out)
{
    if (model->tool == TOOL_COUNT || model->tool == TOOL_FLIP) {
        *out = &model->code; /* these take the same prepared kernel on every device */
        return AJ_OK;
    }
    TRY(function_retarget(model->plain, target, in_effect, out));
    return *out ? function_verify(out) : AJ_OK;
}
