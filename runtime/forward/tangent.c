#include "runtime/forward/tangent.h"

#include "runtime/scratch.h"

static const ir_func *routine_marked(const routine *plain)
{
    const derivation *derived = plain->derivation;
    if (!derived)
        return plain->form->prepared;
    return routine_is_adjoint(plain) ? derived->result.marked_stages[plain - derived->stages]
                                     : derived->result.marked_recording;
}

static void clean_tangent(void *entry)
{
    tangent *made = entry;
    routine_free(&made->code);
    for (uint32_t i = 0; made->settling && i < made->plain->fn->roots.count; i++)
        routine_free(&made->settling[i]);
}

void tangents_free(routine *plain)
{
    memo_clear(&plain->tangents, clean_tangent);
}

static void add_routine(tangent *to, routine *code, const ir_func *fn)
{
    if (!fn)
        return;
    routine_init(code, &to->entry.memory, fn, to->plain->form,
                 routine_is_adjoint(to->plain) ? to->plain->derivation : NULL);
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

    tangent_code code;
    or_raise(codegen_tangent(memory, routine_marked(made->plain), made->facts, made->cut, &code));
    made->settling = NEW_ARRAY(memory, routine, count);
    add_routine(made, &made->code, code.fn);
    for (uint32_t i = 0; code.fn && i < count; i++)
        add_routine(made, &made->settling[i], code.settling[i]);
}

aj_status tangent_get(routine *plain, const ir_facts *facts, bool cut, tangent **out)
{
    static const memo_kind kind = {sizeof(tangent), fill_tangent, clean_tangent};
    size_t words = 1 + (size_t)plain->fn->roots.count;
    scratch room;
    uint64_t *key = scratch_get(&room, words * sizeof *key);
    if (!key)
        return AJ_ERR_MEMORY;
    key[0] = cut;
    for (size_t i = 1; i < words; i++)
        key[i] = activity_word(&facts[i - 1]);

    aj_status status = AJ_OK;
    void *found = memo_find(&plain->tangents, key, words);
    if (!found) {
        tangent wanted = {.plain = plain, .facts = facts, .cut = cut};
        status = memo_add(&plain->tangents, &kind, key, words, &wanted, &found);
    }
    scratch_free(&room);
    *out = found;
    return status;
}

aj_status tangent_retarget(const routine *model, const codegen_target *target,
                           const settings *in_effect, routine **out)
{
    const tangent *source = model->tangent;
    TRY(routine_retarget(source->plain, target, in_effect, out));
    if (!*out)
        return AJ_OK;
    tangent *twin = NULL;
    TRY(tangent_get(*out, source->facts, source->cut, &twin));
    *out = model == &source->code ? &twin->code : &twin->settling[model - source->settling];
    if (!(*out)->fn || (*out)->fn->roots.count != model->fn->roots.count)
        *out = NULL;
    return AJ_OK;
}
