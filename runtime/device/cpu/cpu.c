/* The CPU backend. Work is done when the call that asks for it returns. */
#include "runtime/device/cpu/cpu.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "codegen/ir/purpose.h"
#include "runtime/device/cpu/memory.h"
#include "runtime/device/cpu/run.h"
#include "runtime/device/cpu/toolchain.h"
#include "runtime/device/prebuilt.h"
#include "runtime/device/profile.h"
#include "support/memory.h"
#include "support/pool.h"

enum {
    /* Times 16 lanes, this still fits a core's second-level cache. */
    CHECKPOINT_BYTES = 16 << 10,

    /* Only workers have journals, and only the part that a launch writes takes memory. */
    JOURNAL_BYTES = 512 << 10,
    MOST_FLAGS = 24,
    NAME_BYTES = 200,

    /* A deterministic launch is cut as for this many workers, however many there are. */
    NOMINAL_WORKERS = 16
};

/* The emitter has vectorised and unrolled already. With lifetime markers, each jump to the failure
 * exit would leave a test of a flag in its loop. */
static const char *const common_flags[] = {"-O1",
                                           "-fwrapv",
                                           "-fno-strict-aliasing",
                                           "-fno-unroll-loops",
                                           "-fno-vectorize",
                                           "-fno-slp-vectorize",
                                           "-fno-asynchronous-unwind-tables",
                                           "-Xclang",
                                           "-disable-lifetime-markers",
                                           NULL};

typedef struct {
    aj_device base;
    const cpu_level *level;
} cpu_device;

/* One compilation of a function. */
typedef struct {
    arena memory;
    simd_kernel kernel;
    loaded_code *code;
    simd_entry entry;
} variant;

struct executable {
    const cpu_level *level;
    simd_options options;
    bool deterministic;
    const ir_func *fn;
    const prebuilt *binary; /* if not NULL, the first variant is the only one */

    /* By `swap` and `defers_sums`. All but the usual one are compiled when a launch needs them. */
    uint32_t usual_swap;
    _Atomic(variant *) variants[AJ_MAX_DIMS][2];
    _Atomic(const variant *) latest;
};

/* -------------------------------------------------------------------------------------- devices */

static cpu_device devices[CPU_MOST_LEVELS];
static pthread_once_t devices_once = PTHREAD_ONCE_INIT;
static _Atomic(aj_device *) chosen_device;

codegen_target cpu_target_of(const cpu_level *level)
{
    return (codegen_target){
        .fuse = level->fuses, .checkpoint_bytes = CHECKPOINT_BYTES, .journal_bytes = JOURNAL_BYTES};
}

static void describe_devices(void)
{
    for (uint32_t i = 0; i < cpu_level_count(); i++) {
        devices[i].level = &cpu_levels[i];
        devices[i].base = (aj_device){
            .backend = &cpu_backend,
            .name = "cpu",
            .target = cpu_target_of(&cpu_levels[i]),
            .register_bytes = cpu_levels[i].register_bytes,
        };
    }
}

aj_device *cpu_device_at(uint32_t level)
{
    (void)pthread_once(&devices_once, describe_devices);
    return &devices[level].base;
}

const cpu_level *cpu_level_of(const aj_device *device)
{
    return ((const cpu_device *)device)->level;
}

static aj_status open_device(int ordinal, aj_device **out)
{
    *out = NULL;
    if (ordinal != 0)
        return fail(AJ_ERR_NOT_FOUND, "there is no CPU device %d; all cores belong to 'cpu'",
                    ordinal);
    if (!atomic_load(&chosen_device)) {
        uint32_t level = 0;
        TRY(cpu_choose_level(&level));
        atomic_store(&chosen_device, cpu_device_at(level));
    }
    *out = atomic_load(&chosen_device);
    return AJ_OK;
}

/* --------------------------------------------------------------------------------------- memory */

static aj_status allocate(aj_device *device, size_t bytes, bool zeroed, void **out)
{
    (void)device;
    return cpu_allocate(bytes, zeroed, out);
}

static void release(aj_device *device, void *memory, size_t bytes)
{
    (void)device;
    cpu_free(memory, bytes, false);
}

static aj_status zero(aj_device *device, void *memory, size_t bytes)
{
    (void)device;
    cpu_zero(memory, bytes);
    return AJ_OK;
}

static aj_status copy(aj_device *device, void *to, const void *from, size_t bytes)
{
    (void)device;
    cpu_copy(to, from, bytes);
    return AJ_OK;
}

static aj_status synchronize(aj_device *device)
{
    (void)device;
    return AJ_OK;
}

/* ------------------------------------------------------------------------------------ compiling */

static simd_options options_for(const cpu_level *level, const build_options *options)
{
    return (simd_options){
        .register_bytes = level->register_bytes,
        .masked_memory = level->masked_memory,
        .serial = options->serial,
        .one_lane = options->one_lane,
    };
}

static aj_status emit(aj_device *device, arena *memory, const ir_func *fn,
                      const build_options *options, const char **out)
{
    simd_options chosen = options_for(cpu_level_of(device), options);
    simd_kernel kernel = {0};
    aj_status status = simd_emit(memory, fn, &chosen, &kernel);
    *out = kernel.source;
    return status;
}

static void free_variant(variant *v)
{
    if (!v)
        return;
    if (v->code)
        toolchain_unload(v->code);
    arena_free(&v->memory);
    mem_free(v);
}

static void list_flags(const cpu_level *level, const char *flags[MOST_FLAGS])
{
    for (const char *const *flag = common_flags; *flag; flag++)
        *flags++ = *flag;
    for (const char *const *flag = level->flags; *flag; flag++)
        *flags++ = *flag;
    *flags = NULL;
}

static aj_status find_entry(variant *v)
{
    void *symbol = toolchain_symbol(v->code, SIMD_ENTRY);
    if (!symbol)
        return fail(AJ_ERR_INTERNAL, "the code of kernel '%s' has no entry point",
                    v->kernel.fn->name);
    memcpy((void *)&v->entry, (const void *)&symbol, sizeof v->entry);
    return AJ_OK;
}

static aj_status compile(variant *v, const cpu_level *level)
{
    const char *flags[MOST_FLAGS];
    list_flags(level, flags);
    const ir_func *fn = v->kernel.fn;
    char name[NAME_BYTES];
    (void)snprintf(name, sizeof name, "%s_%s", ir_purpose(fn), fn->name);
    TRY(toolchain_load_as(fn->name, name, v->kernel.source, flags, &v->code));
    return find_entry(v);
}

static aj_status build_variant(const cpu_level *level, const ir_func *fn,
                               const simd_options *options, variant **out)
{
    variant *v = mem_alloc(sizeof *v);
    if (!v)
        return AJ_ERR_MEMORY;
    stopwatch timer;
    stopwatch_start_for(&timer, AJ_ACTIVITY_COMPILE, cpu_device_at((uint32_t)(level - cpu_levels)),
                        fn);
    aj_status status = simd_emit(&v->memory, fn, options, &v->kernel);
    if (status == AJ_OK)
        status = compile(v, level);
    status = stopwatch_stop(&timer, status);
    if (status == AJ_OK)
        *out = v;
    else
        free_variant(v);
    return status;
}

/* Compiling logs, so it holds no lock: threads that race here each build, and one wins. */
static aj_status get_variant(executable *code, uint32_t swap, bool defers_sums, const variant **out)
{
    _Atomic(variant *) *slot = &code->variants[swap][defers_sums];
    variant *known = atomic_load(slot);
    if (!known) {
        simd_options options = code->options;
        options.swap = swap;
        options.defers_sums = defers_sums;
        variant *built = NULL;
        TRY(build_variant(code->level, code->fn, &options, &built));
        if (atomic_compare_exchange_strong(slot, &known, built))
            known = built;
        else
            free_variant(built);
    }
    *out = known;
    return AJ_OK;
}

static const variant *usual_variant(executable *code)
{
    return atomic_load(&code->variants[code->usual_swap][false]);
}

static aj_status emit_latest(executable *code, arena *memory, const char **out)
{
    (void)memory;
    const variant *v = atomic_load(&code->latest);
    *out = code->binary ? NULL : (v ? v : usual_variant(code))->kernel.source;
    return AJ_OK;
}

static void unload(executable *code)
{
    if (!code)
        return;
    for (int swap = 0; swap < AJ_MAX_DIMS; swap++) {
        free_variant(atomic_load(&code->variants[swap][false]));
        free_variant(atomic_load(&code->variants[swap][true]));
    }
    mem_free(code);
}

static aj_status build(aj_device *device, const ir_func *fn, const build_options *options,
                       executable **out)
{
    *out = NULL;
    executable *code = mem_alloc(sizeof *code);
    if (!code)
        return AJ_ERR_MEMORY;
    code->level = cpu_level_of(device);
    code->options = options_for(code->level, options);
    code->deterministic = options->deterministic;
    code->fn = fn;
    const variant *usual = NULL;
    aj_status status = simd_choose_swap(fn, &code->options, code->deterministic, &code->usual_swap);
    if (status == AJ_OK)
        status = get_variant(code, code->usual_swap, false, &usual);
    if (status == AJ_OK)
        *out = code;
    else
        unload(code);
    return status;
}

/* -------------------------------------------------------------------------------- ahead of time */

static bool may_overlap(const ir_func *fn)
{
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_facts *facts = &fn->roots.items[i].facts;
        if (facts->alias != i || facts->self_overlaps)
            return true;
    }
    return false;
}

aj_status cpu_precompile(arena *memory, const cpu_level *level, const ir_func *fn,
                         const build_options *options, uint32_t vector_axis, prebuilt *out)
{
    simd_options chosen = options_for(level, options);

    /* A private copy spans all of its aliases, which here may lie far apart. */
    chosen.no_copies = may_overlap(fn);
    chosen.swap = fn->rank - 1 - vector_axis;
    TRY(simd_emit(memory, fn, &chosen, &out->cpu));
    if (out->cpu.in_order && chosen.swap) {
        chosen.swap = 0;
        TRY(simd_emit(memory, fn, &chosen, &out->cpu));
    }
    out->deterministic = options->deterministic;
    out->rank = fn->rank;
    out->swap = chosen.swap;

    const char *flags[MOST_FLAGS];
    list_flags(level, flags);
    const char *foreign = cpu_level_is_native(level) ? NULL : level->triple;
    return toolchain_make_portable(fn->name, out->cpu.source, flags, foreign, &out->image);
}

static aj_status adopt(aj_device *device, const ir_func *fn, const prebuilt *binaries,
                       uint32_t count, executable **out)
{
    (void)device;
    (void)count;
    *out = NULL;
    executable *code = mem_alloc(sizeof *code);
    variant *v = code ? mem_alloc(sizeof *v + sizeof *fn) : NULL;
    if (!v) {
        mem_free(code);
        return AJ_ERR_MEMORY;
    }
    ir_func *as_compiled = memcpy(v + 1, fn, sizeof *fn);
    as_compiled->rank = binaries->rank;
    v->kernel = binaries->cpu;
    v->kernel.fn = as_compiled;
    code->fn = fn;
    code->binary = binaries;
    code->deterministic = binaries->deterministic;
    atomic_init(&code->variants[0][false], v);

    aj_status status = toolchain_load_portable(fn->name, binaries->image, &v->code);
    if (status == AJ_OK)
        status = find_entry(v);
    if (status == AJ_OK)
        *out = code;
    else
        unload(code);
    return status;
}

/* ------------------------------------------------------------------------------------ launching */

static void swap_axes(int32_t *by_axis, uint32_t rank, uint32_t swap)
{
    if (!swap)
        return;
    int32_t last = by_axis[rank - 1];
    by_axis[rank - 1] = by_axis[rank - 1 - swap];
    by_axis[rank - 1 - swap] = last;
}

/* How a launch runs. */
typedef struct {
    const variant *variant;
    uint32_t swap;
    ir_arguments swapped;
    schedule plan;
} launch_choice;

static aj_status choose_swap(executable *code, const ir_arguments *arguments, uint32_t *out)
{
    const variant *v = usual_variant(code);
    *out = code->binary ? code->binary->swap : code->usual_swap;
    if (code->binary || (code->usual_swap && schedule_is_batch(&v->kernel, arguments)))
        return AJ_OK;
    TRY(get_variant(code, 0, false, &v));
    *out = code->deterministic && v->kernel.counts ? 0 : schedule_swap(&v->kernel, arguments);
    return AJ_OK;
}

static aj_status choose(executable *code, const ir_arguments *arguments, launch_choice *out)
{
    const variant *v = usual_variant(code);
    TRY(choose_swap(code, arguments, &out->swap));
    if (!code->binary)
        TRY(get_variant(code, out->swap, false, &v));
    out->swapped = *arguments;
    swap_axes(out->swapped.dim, v->kernel.fn->rank, out->swap);
    uint32_t workers = pool_size();
    if (code->deterministic)
        workers = v->kernel.counts ? 1 : NOMINAL_WORKERS;
    out->plan = schedule_launch(&v->kernel, &out->swapped, workers, out->swap, !code->binary);
    if (out->plan.defers_sums)
        TRY(get_variant(code, out->swap, true, &v));
    out->variant = v;
    return AJ_OK;
}

static aj_status prepare(executable *code, const ir_arguments *arguments)
{
    launch_choice unused;
    return choose(code, arguments, &unused);
}

static aj_status launch(executable *code, const ir_arguments *arguments)
{
    const variant *v = usual_variant(code);
    ir_fault fault;
    if (!code->binary && !code->usual_swap && schedule_is_needless(&v->kernel, arguments)) {
        atomic_store_explicit(&code->latest, v, memory_order_release);
        TRY(cpu_run(&v->kernel, v->entry, NULL, arguments, &fault));
    } else {
        launch_choice chosen;
        TRY(choose(code, arguments, &chosen));
        v = chosen.variant;
        atomic_store_explicit(&code->latest, v, memory_order_release);
        TRY(cpu_run(&v->kernel, v->entry, &chosen.plan, &chosen.swapped, &fault));
        swap_axes(fault.thread, v->kernel.fn->rank, chosen.swap);
    }
    if (v->kernel.prints)
        (void)fflush(stdout);
    if (!fault.site)
        return AJ_OK;
    const ir_func *fn = code->binary ? code->fn : v->kernel.fn;
    ir_unmirror(fn, arguments->dim, &fault);
    int32_t root = ir_at(fn, fault.site)->root;
    return report_fault(fn, &fault, root == IR_NO_ROOT ? NULL : arguments->roots[root].shape);
}

const backend cpu_backend = {
    .name = "cpu",
    .host_memory = true,
    .open = open_device,
    .allocate = allocate,
    .free = release,
    .zero = zero,
    .copy = copy,
    .upload = copy,
    .download = copy,
    .synchronize = synchronize,
    .emit = emit,
    .emit_latest = emit_latest,
    .build = build,
    .adopt = adopt,
    .prepare = prepare,
    .launch = launch,
    .unload = unload,
};
