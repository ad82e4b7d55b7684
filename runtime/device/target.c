#include "runtime/device/target.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/device/cpu/cpu.h"
#include "runtime/device/cuda/device.h"
#include "runtime/device/prebuilt.h"
#include "support/memo.h"

enum {
    MOST_DIGITS = 3
};

void targets_text_add(targets_text *out, const char *format, ...)
{
    size_t used = strlen(out->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(out->text + used, sizeof out->text - used, format, arguments);
    va_end(arguments);
}

/* 0 unless the name is the prefix and a number. */
static int architecture_in(const char *name, const char *prefix)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return 0;
    const char *number = name + strlen(prefix);
    size_t digits = strspn(number, "0123456789");
    if (number[0] == '0' || number[digits] || digits > MOST_DIGITS)
        return 0;
    return (int)strtol(number, NULL, 10);
}

bool target_identify(bundle_target *target)
{
    int cubin = architecture_in(target->name, "sm_");
    int ptx = architecture_in(target->name, "compute_");
    target->level = cpu_level_named(target->name);
    target->gpu = (binary_kind){.architecture = cubin ? cubin : ptx, .ptx = ptx != 0};
    return target->level || target->gpu.architecture;
}

codegen_target target_model(const bundle_target *target)
{
    return target->level ? cpu_target_of(target->level) : cuda_target;
}

/* -------------------------------------------------------------------------------------- parsing */

static _Noreturn void refuse_name(const char *name)
{
    targets_text levels = {""};
    for (size_t i = 0; cpu_level_at(i); i++)
        targets_text_add(&levels, "%s%s", i ? ", " : "", cpu_level_at(i)->name);
    raise_error(AJ_ERR_ARGUMENT,
                "'%s' is no target; name a CPU level (%s), a GPU architecture such as sm_90, or "
                "PTX such as compute_90",
                name, levels.text);
}

static void add_target(arena *memory, target_list *targets, const char *name)
{
    bundle_target target = {.name = name};
    if (!target_identify(&target))
        refuse_name(name);
    for (uint32_t i = 0; i < targets->count; i++) {
        if (strcmp(name, targets->items[i].name) == 0)
            return;
    }
    if (targets->count == MOST_TARGETS)
        raise_error(AJ_ERR_ARGUMENT, "a bundle has at most %d targets", MOST_TARGETS);
    if (!target.level)
        or_raise(compiler_version_for(target.gpu, &target.nvrtc_version));
    PUSH(memory, targets, target);
}

static gpu_model model_of(const aj_device *gpu)
{
    return ((const cuda_device *)gpu)->model;
}

static void add_this_machine(arena *memory, target_list *targets)
{
    for (size_t i = 0; cpu_level_at(i); i++) {
        if (cpu_level_is_native(cpu_level_at(i)))
            add_target(memory, targets, cpu_level_at(i)->name);
    }
    for (size_t i = 1; aj_device_at(i); i++)
        add_target(memory, targets,
                   arena_printf(memory, "sm_%d", model_of(aj_device_at(i)).architecture));
}

static void add_ptx(arena *memory, target_list *targets)
{
    int newest = 0;
    for (uint32_t i = 0; i < targets->count; i++) {
        binary_kind kind = targets->items[i].gpu;
        if (kind.ptx)
            return;
        newest = kind.architecture > newest ? kind.architecture : newest;
    }
    if (newest)
        add_target(memory, targets, arena_printf(memory, "compute_%d", newest));
}

target_list targets_parse(arena *memory, const char *names)
{
    const char *separators = ", ";
    target_list targets = {0};
    if (!names)
        add_this_machine(memory, &targets);
    while (names && *names) {
        size_t length = strcspn(names, separators);
        if (length)
            add_target(memory, &targets, arena_strndup(memory, names, length));
        names += length + strspn(names + length, separators);
    }
    if (!targets.count)
        refuse_name("");
    add_ptx(memory, &targets);
    return targets;
}

/* ------------------------------------------------------------------------------------- choosing */

/* Higher is better, and 0 means that the device cannot run it. */
static int merit_on_cpu(const bundle_target *target, const cpu_level *own)
{
    if (!target->level || target->level < cpu_levels || target->level > own)
        return 0;
    return 1 + (int)(target->level - cpu_levels);
}

/* A cubin starts at once, so any that runs beats PTX. */
static int merit_on_gpu(const bundle_target *target, gpu_model gpu)
{
    binary_kind kind = target->gpu;
    if (!kind.architecture || kind.architecture > gpu.architecture ||
        !driver_loads(gpu.driver_version, target->nvrtc_version, kind.ptx))
        return 0;
    if (kind.ptx)
        return kind.architecture;
    return gpu_runs_cubin(gpu.architecture, kind.architecture)
               ? gpu.architecture + kind.architecture
               : 0;
}

int targets_choose(const target_list *targets, const aj_device *device)
{
    int chosen = NO_TARGET;
    int best = 0;
    for (uint32_t i = 0; i < targets->count; i++) {
        const bundle_target *target = &targets->items[i];
        int merit = device->backend == &cpu_backend ? merit_on_cpu(target, cpu_level_of(device))
                                                    : merit_on_gpu(target, model_of(device));
        if (merit > best) {
            best = merit;
            chosen = (int)i;
        }
    }
    return chosen;
}

targets_text spell_targets(const target_list *targets)
{
    targets_text out = {""};
    for (uint32_t i = 0; i < targets->count; i++) {
        const bundle_target *target = &targets->items[i];
        targets_text_add(&out, "%s%s", i ? ", " : "", target->name);
        if (target->nvrtc_version)
            targets_text_add(&out, " (CUDA %d.%d)", target->nvrtc_version / 1000,
                             target->nvrtc_version % 1000 / 10);
    }
    return out;
}

targets_text spell_needs(const aj_device *device)
{
    targets_text out = {""};
    if (device->backend != &cpu_backend) {
        gpu_model gpu = model_of(device);
        targets_text_add(&out, "sm_%d, or compute_%d or lower, from CUDA %d.%d or earlier",
                         gpu.architecture, gpu.architecture, gpu.driver_version / 1000,
                         gpu.driver_version % 1000 / 10);
        return out;
    }
    const cpu_level *own = cpu_level_of(device);
    for (const cpu_level *level = cpu_levels; level <= own; level++) {
        const char *separator = level == own ? " or " : ", ";
        targets_text_add(&out, "%s%s", level == cpu_levels ? "" : separator, level->name);
    }
    return out;
}
