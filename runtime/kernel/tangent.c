#include "runtime/kernel/tangent.h"

#include "support/scratch.h"

static const ir_func *function_marked(const kernel_function *plain)
{
    const derivation *derived = plain->derivation;
    if (!derived)
        return plain->prepared->fn;
    return function_is_adjoint(plain) ? derived->result.marked_stages[plain - derived->stages]
                                      : derived->result.marked_recording;
}

static void clean_tangent(void *entry)
{
    tangent *made = entry;
    function_free(&made->code);
    for (uint32_t i = 0; made->settling && i < made->plain->fn->roots.count; i++)
        function_free(&made->settling[i]);
}

void tangents_free(kernel_function *plain)
{
    memo_clear(&plain->tangents, clean_tangent);
}

static void add_function(tangent *to, kernel_function *code, const ir_func *fn)
{
    if (!fn)
        return;
    function_init(code, &to->entry.memory, fn, to->plain->prepared,
                  function_is_adjoint(to->plain) ? to->plain->derivation : NULL);
    code->tangent = to;
}

static void fill_tangent(void *entry, void *context)
{
    tangent *made = entry;
    const tangent *wanted = context;
    arena *memory = &made->entry.memory;
    uint32_t count = wanted->plain->fn->roots.count;
    made->plain = wanted->plain;
    made->facts = arena_copy(memory, wanted->facts, count, sizeof(ir_facts));
    made->cut = wanted->cut;
    made->directions = wanted->directions;

    tangent_code code;
    or_raise(codegen_tangent(memory, function_marked(made->plain), made->facts, made->cut,
                             made->directions, &code));
    made->settling = NEW_ARRAY(memory, kernel_function, count);
    add_function(made, &made->code, code.fn);
    for (uint32_t i = 0; code.fn && i < count; i++)
        add_function(made, &made->settling[i], code.settling[i]);
}

aj_status tangent_get(kernel_function *plain, const ir_facts *facts, bool cut, uint32_t directions,
                      tangent **out)
{
    static const memo_kind kind = {sizeof(tangent), fill_tangent, clean_tangent};
    size_t words = 1 + (size_t)plain->fn->roots.count;
    scratch room;
    uint64_t *key = scratch_get(&room, words * sizeof *key);
    if (!key)
        return AJ_ERR_MEMORY;
    key[0] = (uint64_t)directions << 1 | cut;
    for (size_t i = 1; i < words; i++)
        key[i] = activity_word(&facts[i - 1]);

    aj_status status = AJ_OK;
    void *found = memo_find(&plain->tangents, key, words);
    if (!found) {
        tangent wanted = {.plain = plain, .facts = facts, .cut = cut, .directions = directions};
        status = memo_add(&plain->tangents, &kind, key, words, &wanted, &found);
    }
    scratch_free(&room);
    *out = found;
    return status;
}

aj_status tangent_retarget(const kernel_function *model, const codegen_target *target,
                           const settings *in_effect, kernel_function **out)
{
    const tangent *source = model->tangent;
    TRY(function_retarget(source->plain, target, in_effect, out));
    if (!*out)
        return AJ_OK;
    tangent *twin = NULL;
    TRY(tangent_get(*out, source->facts, source->cut, source->directions, &twin));
    *out = model == &source->code ? &twin->code : &twin->settling[model - source->settling];
    if (!(*out)->fn || (*out)->fn->roots.count != model->fn->roots.count)
        *out = NULL;
    return AJ_OK;
}
