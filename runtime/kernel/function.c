#include "runtime/kernel/function.h"

#include <string.h>

#include "codegen/passes/bounds.h"
#include "runtime/kernel/binary.h"
#include "runtime/kernel/instrumented.h"
#include "runtime/kernel/specialise.h"
#include "runtime/kernel/tangent.h"
#include "support/scratch.h"

enum {
    MOST_PROVEN_VARIANTS = 8 /* past this, launches keep all their checks instead of compiling */
};

enum {
    DIM_WORDS = AJ_MAX_DIMS * sizeof(int32_t) / sizeof(uint64_t)
};

/* The words of a binary's key. One for each root follows. */
enum {
    KEY_PROVEN,
    KEY_DEVICE,
    KEY_OPTIONS,
    KEY_ROOTS
};

/* All that one launch works out about its arguments. */
typedef struct {
    kernel_function *code;
    const launch_spec *spec;
    ir_arguments arguments;
    ir_facts *facts;
    uint64_t *key;
    size_t words;
    uint64_t *inputs; /* of the range test */
    scratch room;
} lookup;

void function_init(kernel_function *code, arena *memory, const ir_func *fn, prepared_kernel *of,
                   derivation *derived)
{
    code->fn = fn;
    code->prepared = of;
    code->derivation = derived;
    or_raise(codegen_range_test(memory, fn, &code->test));

    uint32_t inputs = DIM_WORDS;
    for (uint32_t i = 0; i < fn->roots.count; i++)
        inputs += fn->roots.items[i].ndim;
    for (uint32_t i = 0; i < fn->params.count; i++)
        inputs += !ir_is_float(fn->params.items[i].type);
    code->last_test.input_count = inputs;
    code->last_test.inputs = NEW_ARRAY(memory, _Atomic uint64_t, inputs);
}

void function_free(kernel_function *code)
{
    tangents_free(code);
    memo_clear(&code->binaries, binary_clean);
    memo_clear(&code->instrumented, instrumented_clean);
}

/* ---------------------------------------------------------------------------------------- facts */

OUT_OF_LINE static void merge_aliases(ir_facts *facts, const layout *const *roots, uint32_t count,
                                      uint32_t a, uint32_t b)
{
    uint32_t lower = a < b ? a : b;
    uint32_t higher = a < b ? b : a;
    for (uint32_t i = 0; i < count && a != b; i++) {
        if (facts[i].alias != higher)
            continue;
        facts[i].alias = lower;
        facts[i].coincides = layouts_equal(roots[i], roots[lower]);
    }
}

/* Overlap matters only where one side is written. Roots with different roles never overlap: the
 * tape owns the logs and scratch, and copies any value that lies in a gradient. */
aj_status arguments_of(const launch_spec *spec, const layout *const *roots, uint32_t count,
                       scratch *room, ir_arguments *out)
{
    ir_array *views = scratch_get(room, count * sizeof *views);
    if (!views)
        return AJ_ERR_MEMORY;
    for (uint32_t i = 0; i < count; i++)
        views[i] = roots[i]->view;
    *out = (ir_arguments){.params = spec->params, .roots = views};
    memcpy(out->dim, spec->dim, sizeof spec->dim);
    return AJ_OK;
}

void find_facts(const ir_func *fn, const layout *const *roots, bool all_used, ir_facts *facts)
{
    const ir_root *info = fn->roots.items;
    uint32_t count = fn->roots.count;
    for (uint32_t i = 0; i < count; i++) {
        facts[i] = (ir_facts){
            .contiguous = roots[i]->contiguous || !info[i].usage,
            .wide = roots[i]->wide,
            .self_overlaps = roots[i]->self_overlaps && (info[i].usage & IR_WRITES),
            .alias = i,
        };
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!(info[i].usage & IR_WRITES))
            continue;
        for (uint32_t j = 0; j < count; j++) {
            if (j == i || !layouts_overlap(roots[i], roots[j]))
                continue;
            if (info[i].role == info[j].role && (all_used || info[j].usage))
                merge_aliases(facts, roots, count, facts[i].alias, facts[j].alias);
        }
    }
}

/* ------------------------------------------------------------------------------- the range test */

static void gather_inputs(const lookup *find)
{
    const ir_func *fn = find->code->fn;
    memcpy(find->inputs, find->arguments.dim, sizeof find->arguments.dim);
    uint64_t *next = find->inputs + DIM_WORDS;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        for (uint32_t axis = 0; axis < fn->roots.items[i].ndim; axis++)
            *next++ = (uint64_t)find->arguments.roots[i].shape[axis];
    }
    for (uint32_t i = 0; i < fn->params.count; i++) {
        if (!ir_is_float(fn->params.items[i].type))
            *next++ = find->arguments.params[i];
    }
}

/* The memo starts as zeros, which no dim is. */
static bool recall(range_memo *last, const uint64_t *inputs, uint64_t *proven)
{
    uint64_t sequence = last->sequence;
    const _Atomic uint64_t *known = last->inputs;
    for (size_t i = 0, count = last->input_count; i < count; i++) {
        if (atomic_load_explicit(&known[i], memory_order_acquire) != inputs[i])
            return false;
    }
    *proven = last->proven;
    return sequence % 2 == 0 && sequence == last->sequence;
}

static void remember(range_memo *last, const uint64_t *inputs, uint64_t proven)
{
    uint64_t sequence = last->sequence;
    if (sequence % 2 || !atomic_compare_exchange_strong(&last->sequence, &sequence, sequence + 1))
        return;
    for (uint32_t i = 0; i < last->input_count; i++)
        atomic_store_explicit(&last->inputs[i], inputs[i], memory_order_release);
    atomic_store_explicit(&last->proven, proven, memory_order_release);
    atomic_store_explicit(&last->sequence, sequence + 2, memory_order_release);
}

static uint64_t prove_checks(const lookup *find)
{
    kernel_function *code = find->code;
    uint64_t proven = 0;
    gather_inputs(find);
    if (!recall(&code->last_test, find->inputs, &proven)) {
        proven = range_test_run(code->test, &find->arguments);
        remember(&code->last_test, find->inputs, proven);
    }
    return proven;
}

/* ----------------------------------------------------------------------------- finding a binary */

static uint64_t options_word(const launch_spec *spec)
{
    const int64_t *of = spec->settings.of;
    uint64_t word = (uint64_t)of[OPTION_BLOCK_DIM];
    word = word << 16 | (uint64_t)of[OPTION_CHECK_CUDA];
    word = word << 8 | spec->rank;
    word = word << 2 | (uint64_t)of[OPTION_FUSE_LAUNCHES];
    word = word << 2 | (uint64_t)of[OPTION_REORDER_LOOPS];
    word = word << 1 | (uint64_t)of[OPTION_FAST_MATH];
    word = word << 1 | (uint64_t)of[OPTION_CHECK_RACES];
    word = word << 1 | (uint64_t)of[OPTION_SERIAL];
    word = word << 1 | (uint64_t)of[OPTION_SIMD];
    word = word << 1 | (of[OPTION_DETERMINISTIC] != 0);
    return word << 1 | (uint64_t)of[OPTION_INTERPRET];
}

static uint64_t facts_word(const ir_facts *facts)
{
    uint64_t word = facts->alias;
    word = word << 1 | facts->coincides;
    word = word << 1 | facts->contiguous;
    word = word << 1 | facts->wide;
    return word << 1 | facts->self_overlaps;
}

/* Call scratch_free() on `find->room` after it succeeds. */
static aj_status start_lookup(lookup *find, kernel_function *code, const launch_spec *spec,
                              const layout *const *roots)
{
    if (spec->settings.of[OPTION_VERIFY_FP])
        TRY(function_verify(&code));
    uint32_t count = code->fn->roots.count;
    size_t words = KEY_ROOTS + (size_t)count;
    size_t inputs = code->last_test.input_count;
    ir_array *views = scratch_get(&find->room, count * (sizeof *views + sizeof *find->facts) +
                                                   (words + inputs) * sizeof *find->key);
    if (!views)
        return AJ_ERR_MEMORY;
    find->code = code;
    find->spec = spec;
    find->key = (uint64_t *)(views + count);
    find->words = words;
    find->inputs = find->key + words;
    find->facts = (ir_facts *)(find->inputs + inputs);
    find->arguments.params = spec->params;
    find->arguments.roots = views;
    memcpy(find->arguments.dim, spec->dim, sizeof spec->dim);

    find_facts(code->fn, roots, false, find->facts);
    for (uint32_t i = 0; i < count; i++) {
        views[i] = roots[i]->view;
        find->key[KEY_ROOTS + i] = facts_word(&find->facts[i]);
    }
    find->key[KEY_PROVEN] = prove_checks(find);
    find->key[KEY_DEVICE] = (uintptr_t)spec->device;
    find->key[KEY_OPTIONS] = options_word(spec);
    return AJ_OK;
}

static kernel_binary *find_exactly(const lookup *find, const build_queue *queue)
{
    kernel_binary *found = memo_find(&find->code->binaries, find->key, find->words);
    for (kernel_binary *queued = queue->first; queued && !found; queued = queued->next_queued) {
        if (queued->function == find->code &&
            memo_entry_has(&queued->entry, find->key, find->words))
            found = queued;
    }
    return found;
}

static kernel_binary *find_binary(lookup *find, const build_queue *queue)
{
    kernel_binary *found = find_exactly(find, queue);
    if (found || find->code->proven_binaries < MOST_PROVEN_VARIANTS)
        return found;
    find->key[KEY_PROVEN] = 0;
    return find_exactly(find, queue);
}

static aj_status describe_binary(kernel_binary *made, const lookup *find)
{
    const launch_spec *spec = find->spec;
    size_t bytes = find->code->fn->roots.count * sizeof *made->facts;
    made->function = find->code;
    made->device = spec->device;
    made->settings = spec->settings;
    made->rank = spec->rank;
    const derivation *derived = find->code->derivation;
    made->checks_races =
        spec->settings.of[OPTION_CHECK_RACES] && (!derived || find->code == &derived->recording);
    made->proven = find->key[KEY_PROVEN];
    made->facts = mem_alloc(bytes);
    if (!made->facts)
        return AJ_ERR_MEMORY;
    memcpy(made->facts, find->facts, bytes);
    if (!spec->settings.of[OPTION_CHECK_CUDA] || !device_is_host(spec->device) ||
        find->code->prepared->stored)
        return AJ_OK;

    kernel_function *twin = NULL;
    TRY(function_retarget(find->code, &cuda_target, &spec->settings, &twin));
    made->twin = twin;
    made->twin_proven = twin ? range_test_run(twin->test, &find->arguments) : 0;
    return AJ_OK;
}

static aj_status enqueue(const lookup *find, bool optional, build_queue *queue)
{
    kernel_binary *made = memo_entry_new(sizeof *made, find->key, find->words);
    if (!made)
        return AJ_ERR_MEMORY;
    aj_status status = describe_binary(made, find);
    if (status != AJ_OK) {
        memo_entry_free(made, binary_clean);
        return status;
    }
    find->code->proven_binaries += made->proven != 0;
    made->optional = optional;
    made->is_deferred = queue->defers && !find->code->prepared->typed->stored;
    made->next_queued = queue->first;
    queue->first = made;
    queue->count++;
    return AJ_OK;
}

aj_status function_request(kernel_function *code, const launch_spec *spec,
                           const layout *const *roots, bool optional, build_queue *queue)
{
    lookup find;
    TRY(start_lookup(&find, code, spec, roots));
    if (queue->guesses)
        find.key[KEY_PROVEN] = range_test_all(find.code->test);
    aj_status status = find_binary(&find, queue) ? AJ_OK : enqueue(&find, optional, queue);
    scratch_free(&find.room);
    return status;
}

aj_status function_specialise(kernel_function *code, const launch_spec *spec,
                              const layout *const *roots, bool prove, arena *memory,
                              const ir_func **out)
{
    lookup find;
    TRY(start_lookup(&find, code, spec, roots));
    uint64_t proven = prove ? find.key[KEY_PROVEN] : 0;
    aj_status status =
        codegen_specialise(memory, find.code->fn, find.facts, spec->rank, proven, out);
    scratch_free(&find.room);
    return status;
}

/* ------------------------------------------------------------------------------------ launching */

OUT_OF_LINE static aj_status find_or_build(lookup *find, bool defers, const kernel_binary **found)
{
    build_queue queue = {.defers = defers};
    *found = find_binary(find, &queue);
    if (*found)
        return AJ_OK;
    TRY(enqueue(find, false, &queue));
    TRY(build_queue_run(&queue));
    *found = find_exactly(find, &queue);
    return AJ_OK;
}

aj_status function_dispatch(kernel_function *code, const launch_spec *spec,
                            const layout *const *roots, bool defers, binary_launcher launch)
{
    lookup find;
    TRY(start_lookup(&find, code, spec, roots));
    const kernel_binary *found = memo_find(&find.code->binaries, find.key, find.words);
    aj_status status = found ? AJ_OK : find_or_build(&find, defers, &found);
    if (status == AJ_OK)
        status = launch(found, &find.arguments, roots);
    scratch_free(&find.room);
    return status;
}
