#include "runtime/kernel/specialise.h"

#include <string.h>

#include "codegen/ir/drained.h"
#include "runtime/kernel/bundle/select.h"
#include "runtime/kernel/generics.h"
#include "runtime/kernel/instrumented.h"
#include "runtime/kernel/tangent.h"
#include "support/scratch.h"

/* ---------------------------------------------------------------------------------- derivations */

typedef struct {
    prepared_kernel *prepared;
    const activity *wanted;
} derivation_request;

static void clean_derivation(void *entry)
{
    derivation *made = entry;
    function_free(&made->recording);
    for (uint32_t i = 0; i < MAX_ADJOINT_STAGES; i++)
        function_free(&made->stages[i]);
}

static const ir_func *with_passive_loads(arena *memory, const ir_func *fn)
{
    ir_func *copy = arena_copy(memory, fn, 1, sizeof *fn);
    copy->insts.items = arena_copy(memory, fn->insts.items, fn->insts.count, sizeof(ir_inst));
    for (uint32_t i = 0; i < copy->insts.count; i++) {
        ir_inst *inst = &copy->insts.items[i];
        if (inst->op == IR_LOAD)
            inst->flags |= IR_PASSIVE;
    }
    return copy;
}

static void fill_derivation(void *entry, void *context)
{
    derivation *made = entry;
    const derivation_request *request = context;
    const activity *wanted = request->wanted;
    prepared_kernel *of = request->prepared;
    arena *memory = &made->entry.memory;
    const ir_func *fn = of->fn;

    made->activity.cut = wanted->cut;
    made->activity.facts = arena_copy(memory, wanted->facts, fn->roots.count, sizeof(ir_facts));
    if (wanted->params)
        made->activity.params = arena_copy(memory, wanted->params, fn->params.count, sizeof(bool));
    if (wanted->cut)
        fn = with_passive_loads(memory, fn);

    derivative *result = &made->result;
    or_raise(codegen_differentiate(memory, fn, made->activity.facts, made->activity.params,
                                   &of->options, result));
    made->signature = fn;
    made->writes = footprint_new(memory, of->primal.fn, IR_WRITES);
    if (result->recording) {
        function_init(&made->recording, memory, result->recording, of, made);
        made->signature = result->recording;
    }
    for (uint32_t i = 0; i < result->stage_count; i++) {
        function_init(&made->stages[i], memory, result->stages[i], of, made);
        made->signature = result->stages[i];
        made->reads[i] = footprint_new(memory, result->stages[i], IR_READS);
    }
    if (result->stage_count == 1)
        made->drained = ir_drained_roots(memory, result->stages[0]);
    if (of->stored)
        stored_adopt_derivation(made, of);
}

typedef struct {
    memo_entry entry;
    ownership_test test;
} ownership_entry;

static void fill_ownership(void *entry, void *primal)
{
    ownership_entry *made = entry;
    or_raise(ownership_test_new(&made->entry.memory, ((kernel_function *)primal)->fn, &made->test));
}

aj_status ownership_test_get(prepared_kernel *of, const ownership_test **out)
{
    static const memo_kind kind = {sizeof(ownership_entry), fill_ownership, NULL};
    const uint64_t key = 0;
    void *found = memo_find(&of->ownership, &key, 1);
    if (!found)
        TRY(memo_add(&of->ownership, &kind, &key, 1, &of->primal, &found));
    *out = &((ownership_entry *)found)->test;
    return AJ_OK;
}

aj_status find_meeting_stores(prepared_kernel *of, const launch_spec *spec,
                              const layout *const *roots, ir_facts *facts)
{
    const ownership_test *test = NULL;
    TRY(ownership_test_get(of, &test));
    if (!test->doubtful)
        return AJ_OK;
    scratch room;
    ir_arguments arguments;
    TRY(arguments_of(spec, roots, test->root_count, &room, &arguments));
    ownership_test_run(test, &arguments, facts);
    scratch_free(&room);
    return AJ_OK;
}

aj_status derivation_get(prepared_kernel *of, const activity *wanted, derivation **out)
{
    static const memo_kind kind = {sizeof(derivation), fill_derivation, clean_derivation};
    const ir_func *fn = of->fn;
    scratch room;
    uint64_t *key = scratch_get(&room, (1 + fn->roots.count + fn->params.count) * sizeof *key);
    if (!key)
        return AJ_ERR_MEMORY;

    size_t words = 0;
    key[words++] = wanted->cut;
    for (uint32_t i = 0; i < fn->roots.count; i++)
        key[words++] = activity_word(&wanted->facts[i]);
    for (uint32_t i = 0; wanted->params && i < fn->params.count; i++) {
        if (wanted->params[i])
            key[words++] = i;
    }

    aj_status status = AJ_OK;
    void *found = memo_find(&of->derivations, key, words);
    if (!found)
        status = memo_add(&of->derivations, &kind, key, words, &(derivation_request){of, wanted},
                          &found);
    scratch_free(&room);
    *out = found;
    return status;
}

unsigned derivation_usage(const derivation *of, uint32_t root)
{
    unsigned usage = 0;
    for (uint32_t i = 0; i < of->result.stage_count; i++)
        usage |= of->result.stages[i]->roots.items[root].usage;
    return usage;
}

/* ----------------------------------------------------------------------------- prepared kernels */

typedef struct {
    typed_kernel *typed;
    codegen_options options;
    const stored_prepared *stored;
} prepared_request;

static void clean_rest_plan(void *entry);

static void clean_prepared(void *entry)
{
    prepared_kernel *made = entry;
    memo_clear(&made->flows, NULL);
    memo_clear(&made->rest_plans, clean_rest_plan);
    memo_clear(&made->derivations, clean_derivation);
    memo_clear(&made->ownership, NULL);
    function_free(&made->primal);
}

/* Makes the rest from its `fn`. */
static void complete_prepared(arena *memory, prepared_kernel *made)
{
    const ir_func *primal = NULL;
    or_raise(codegen_meetings(memory, made->fn, &made->meetings));
    or_raise(codegen_forward(memory, made->fn, &primal));
    function_init(&made->primal, memory, primal, made, NULL);
}

static void fill_prepared(void *entry, void *context)
{
    prepared_kernel *made = entry;
    const prepared_request *request = context;
    arena *memory = &made->entry.memory;
    made->typed = request->typed;
    made->options = request->options;
    made->unmarked = made;
    or_raise(codegen_prepare(memory, made->typed->lowered, &made->options, &made->fn));
    complete_prepared(memory, made);
    made->stored = request->stored;
    if (made->stored)
        stored_adopt_primal(made);
}

static aj_status find_with_options(typed_kernel *of, const codegen_options *options,
                                   const stored_prepared *stored, prepared_kernel **out)
{
    static const memo_kind kind = {sizeof(prepared_kernel), fill_prepared, clean_prepared};
    uint64_t switches = options->ordered_axes;
    switches = switches << 1 | options->target.fuse;
    switches = switches << 1 | options->target.keeps_branches;
    switches = switches << 1 | options->target.is_gpu;
    switches = switches << 1 | options->check_bounds;
    switches = switches << 1 | options->serial;
    const uint64_t key[] = {switches << 32 | options->max_unroll, options->target.checkpoint_bytes,
                            (uintptr_t)stored};

    void *found = memo_find(&of->prepared_kernels, key, COUNT_OF(key));
    if (!found)
        TRY(memo_add(&of->prepared_kernels, &kind, key, COUNT_OF(key),
                     &(prepared_request){of, *options, stored}, &found));
    *out = found;
    return AJ_OK;
}

static aj_status find_prepared(typed_kernel *of, const codegen_target *target,
                               const settings *in_effect, const stored_prepared *stored,
                               prepared_kernel **out)
{
    codegen_options options = {
        .target = *target,
        .max_unroll = (uint32_t)in_effect->of[OPTION_MAX_UNROLL],
        .check_bounds = in_effect->of[OPTION_CHECK_BOUNDS],
        .serial = in_effect->of[OPTION_SERIAL],
    };
    if (in_effect->of[OPTION_VERIFY_FP] && !stored)
        options.max_unroll = 1; /* the checks multiply the code, and unrolling changes no result */
    options.target.fuse = target->fuse && in_effect->of[OPTION_FUSE_FP];
    return find_with_options(of, &options, stored, out);
}

aj_status prepared_kernel_in_order(prepared_kernel **of, unsigned axes)
{
    if (!axes)
        return AJ_OK;
    codegen_options options = (*of)->options;
    options.ordered_axes |= (uint8_t)axes;
    return find_with_options((*of)->typed, &options, NULL, of);
}

aj_status prepared_kernel_get(typed_kernel *of, const codegen_target *target,
                              const settings *in_effect, prepared_kernel **out)
{
    return find_prepared(of, target, in_effect, NULL, out);
}

static aj_status prepared_kernel_for_device(typed_kernel *of, const aj_device *device,
                                            const settings *in_effect, prepared_kernel **out)
{
    const stored_prepared *stored = of->stored ? stored_prepared_for(of, device, in_effect) : NULL;
    if (!stored)
        return prepared_kernel_get(of, &device->target, in_effect, out);

    /* What is still compiled from the source then rounds as the binaries do. */
    codegen_target target =
        target_model(&of->kernel->module->bundle->targets.items[stored->target]);
    return find_prepared(of, &target, in_effect, stored, out);
}

aj_status function_retarget(const kernel_function *model, const codegen_target *target,
                            const settings *in_effect, kernel_function **out)
{
    if (model->instrumentation)
        return instrumented_retarget(model->instrumentation, target, in_effect, out);
    if (model->tangent)
        return tangent_retarget(model, target, in_effect, out);
    prepared_kernel *other = NULL;
    TRY(prepared_kernel_get(model->prepared->typed, target, in_effect, &other));
    TRY(prepared_kernel_in_order(&other, model->prepared->options.ordered_axes));
    *out = &other->primal;
    const derivation *source = model->derivation;
    if (!source)
        return AJ_OK;

    derivation *twin = NULL;
    TRY(derivation_get(other, &source->activity, &twin));
    *out = model == &source->recording ? &twin->recording : &twin->stages[model - source->stages];
    if (!(*out)->fn || (*out)->fn->roots.count != model->fn->roots.count)
        *out = NULL;
    return AJ_OK;
}

/* ------------------------------------------------------------------------------------ rest plans
 */

typedef struct {
    prepared_kernel *of;
    const rest_parts *given;
} rest_request;

static void clean_rest_plan(void *entry)
{
    const rest_plan *made = entry;
    if (made->marked)
        clean_prepared(made->marked);
}

static void fill_rest_plan(void *entry, void *context)
{
    rest_plan *made = entry;
    const rest_request *request = context;
    prepared_kernel *of = request->of;
    arena *memory = &made->entry.memory;
    or_raise(codegen_stored_rest(memory, of->fn, request->given, &made->summary));
    if (!made->summary.marked)
        return;
    made->marked = NEW(memory, prepared_kernel);
    *made->marked = (prepared_kernel){
        .typed = of->typed, .options = of->options, .fn = made->summary.marked, .unmarked = of};
    complete_prepared(memory, made->marked);
}

aj_status rest_plan_get(prepared_kernel *of, const rest_parts *given, rest_plan **out)
{
    static const memo_kind kind = {sizeof(rest_plan), fill_rest_plan, clean_rest_plan};
    of = of->unmarked;
    *out = given ? NULL : memo_find(&of->rest_plans, NULL, 0);
    if (*out)
        return AJ_OK;
    size_t bytes = given ? of->fn->roots.count * sizeof *given : 0;
    scratch room;
    uint64_t *key = scratch_get(&room, bytes);
    if (!key)
        return AJ_ERR_MEMORY;
    if (given)
        memcpy(key, given, bytes);

    aj_status status = AJ_OK;
    void *found = memo_find(&of->rest_plans, key, bytes / sizeof *key);
    if (!found)
        status = memo_add(&of->rest_plans, &kind, key, bytes / sizeof *key,
                          &(rest_request){of, given}, &found);
    scratch_free(&room);
    *out = found;
    return status;
}

/* --------------------------------------------------------------------------------------- setups */

typedef struct {
    typed_kernel *typed;
    const aj_device *device;
    settings settings;
} setup_request;

static void fill_setup(void *entry, void *context)
{
    launch_setup *made = entry;
    const setup_request *request = context;
    made->device = request->device;
    made->settings = request->settings;
    or_raise(
        prepared_kernel_for_device(request->typed, made->device, &made->settings, &made->prepared));
}

OUT_OF_LINE static aj_status renew_setup(typed_kernel *of, const aj_device *device,
                                         const launch_setup **out)
{
    static const memo_kind kind = {sizeof(launch_setup), fill_setup, NULL};
    uint64_t version = options_version;
    setup_request request = {.typed = of, .device = device};
    options_resolve(&of->kernel->options, &request.settings);
    uint64_t key[1 + OPTION_COUNT] = {(uintptr_t)device};
    memcpy(key + 1, request.settings.of, sizeof request.settings.of);

    void *found = memo_find(&of->setups, key, COUNT_OF(key));
    if (!found)
        TRY(memo_add(&of->setups, &kind, key, COUNT_OF(key), &request, &found));
    launch_setup *setup = found;
    atomic_store_explicit(&setup->version, version, memory_order_relaxed);
    atomic_store_explicit(&of->latest_setup, setup, memory_order_release);
    *out = setup;
    return AJ_OK;
}

aj_status launch_setup_get(typed_kernel *of, const aj_device *device, const launch_setup **out)
{
    const launch_setup *latest = of->latest_setup;
    if (!latest || latest->device != device || latest->version != options_version)
        return renew_setup(of, device, out);
    *out = latest;
    return AJ_OK;
}

/* -------------------------------------------------------------------------------- typed kernels */

enum {
    WORDS_PER_TYPE = 2
};

typedef struct {
    aj_kernel *kernel;
    const generic_type *generics;
} typed_request;

static void clean_typed(void *entry)
{
    typed_kernel *made = entry;
    memo_clear(&made->setups, NULL);
    memo_clear(&made->prepared_kernels, clean_prepared);
}

void typed_kernels_free(aj_kernel *kernel)
{
    memo_clear(&kernel->typed_kernels, clean_typed);
}

static void lower_typed(typed_kernel *made, ir_block block)
{
    arena *memory = &made->entry.memory;
    const aj_kernel *kernel = made->kernel;
    or_raise(front_lower_in_blocks(memory, kernel->program, kernel->info, made->types, block,
                                   &made->lowered));
    if (kernel->stored && made->lowered)
        made->stored = stored_prepared_of(memory, made);
}

static void fill_typed(void *entry, void *context)
{
    typed_kernel *made = entry;
    const typed_request *request = context;
    const kernel_info *info = request->kernel->info;
    const generic_type *generic = request->generics;
    arena *memory = &made->entry.memory;
    made->kernel = request->kernel;
    made->types = NEW_ARRAY(memory, const type *, info->param_count);
    for (uint32_t i = 0; i < info->param_count; i++) {
        made->types[i] = info->params[i].type;
        if (made->types[i])
            continue;
        made->types[i] = generic->type;
        if (generic->ndim)
            or_raise(type_array(generic->type, generic->ndim, &made->types[i]));
        generic++;
    }
    lower_typed(made, (ir_block){0});
}

typedef struct {
    const typed_kernel *of;
    ir_block block;
} block_request;

static void fill_in_blocks(void *entry, void *context)
{
    typed_kernel *made = entry;
    const block_request *request = context;
    made->kernel = request->of->kernel;
    made->types = request->of->types;
    lower_typed(made, request->block);
}

aj_status typed_kernel_in_blocks(typed_kernel **of, ir_block block)
{
    static const memo_kind kind = {sizeof(typed_kernel), fill_in_blocks, clean_typed};
    memo *known = &(*of)->kernel->typed_kernels;
    const uint64_t key[] = {(uintptr_t)*of, block.threads, block.lane_axis, block.flat_rank};
    void *found = memo_find(known, key, COUNT_OF(key));
    if (!found)
        TRY(memo_add(known, &kind, key, COUNT_OF(key), &(block_request){*of, block}, &found));
    *of = found;
    return AJ_OK;
}

aj_status typed_kernel_in_usual_blocks(typed_kernel **of)
{
    if ((*of)->lowered)
        return AJ_OK;
    settings in_effect;
    options_resolve(&(*of)->kernel->options, &in_effect);
    uint16_t threads = (uint16_t)in_effect.of[OPTION_BLOCK_DIM];
    return typed_kernel_in_blocks(of, (ir_block){.threads = threads, .lane_axis = AJ_MAX_DIMS});
}

/* One of these has an entry for each parameter. */
typedef struct {
    const aj_arg *args;
    const type *const *types;
} type_source;

static aj_status generic_at(const aj_kernel *kernel, type_source from, uint32_t index,
                            generic_type *out)
{
    if (!from.types)
        return argument_type(kernel, index, &from.args[index], out);
    const type *given = from.types[index];
    *out = given->kind == TYPE_ARRAY ? (generic_type){given->element, given->ndim}
                                     : (generic_type){given, 0};
    return AJ_OK;
}

static aj_status find_typed(aj_kernel *kernel, type_source from, uint64_t *key,
                            generic_type *generics, void **found)
{
    static const memo_kind kind = {sizeof(typed_kernel), fill_typed, clean_typed};
    const kernel_info *info = kernel->info;
    size_t words = 0;
    for (uint32_t i = 0, count = 0; count < kernel->generic_count; i++) {
        if (info->params[i].type)
            continue;
        generic_type *generic = &generics[count++];
        TRY(generic_at(kernel, from, i, generic));
        key[words++] = (uintptr_t)generic->type;
        key[words++] = generic->ndim;
    }

    *found = memo_find(&kernel->typed_kernels, key, words);
    if (*found)
        return AJ_OK;
    return memo_add(&kernel->typed_kernels, &kind, key, words, &(typed_request){kernel, generics},
                    found);
}

OUT_OF_LINE static aj_status typed_from(aj_kernel *kernel, type_source from, typed_kernel **out)
{
    size_t count = kernel->generic_count;
    scratch room;
    uint64_t *key =
        scratch_get(&room, count * (WORDS_PER_TYPE * sizeof *key + sizeof(generic_type)));
    if (!key)
        return AJ_ERR_MEMORY;
    void *found = NULL;
    aj_status status =
        find_typed(kernel, from, key, (generic_type *)(key + WORDS_PER_TYPE * count), &found);
    scratch_free(&room);
    *out = found;
    return status;
}

aj_status typed_kernel_get(aj_kernel *kernel, const aj_arg *args, typed_kernel **out)
{
    *out = kernel->generic_count ? NULL : memo_find(&kernel->typed_kernels, NULL, 0);
    return *out ? AJ_OK : typed_from(kernel, (type_source){.args = args}, out);
}

aj_status typed_kernel_for_types(aj_kernel *kernel, const type *const *types, typed_kernel **out)
{
    return typed_from(kernel, (type_source){.types = types}, out);
}
