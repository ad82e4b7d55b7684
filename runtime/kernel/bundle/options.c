#include "runtime/kernel/bundle/options.h"

#include <string.h>

#include "support/log.h"

typedef enum {
    DECIDES_RESULTS,    /* always stored; the binaries are for that value */
    TUNES,              /* stored if it was set; it changes nothing that a binary computes */
    NEEDS_INSTRUCTIONS, /* never stored; when it is on, the binaries cannot be used */
    OF_THE_PROCESS      /* never stored */
} option_role;

/* It has no default case, so that a new option has to be placed. */
static option_role role_of(option which)
{
    switch (which) {
    case OPTION_CHECK_BOUNDS:
    case OPTION_DETERMINISTIC:
    case OPTION_FAST_MATH:
    case OPTION_FUSE_FP:
    case OPTION_SERIAL:
        return DECIDES_RESULTS;
    case OPTION_BLOCK_DIM:
    case OPTION_ENABLE_BACKWARD:
    case OPTION_LOG_POOL_BYTES:
    case OPTION_MAX_UNROLL:
    case OPTION_SIMD:
        return TUNES;
    case OPTION_CHECK_RACES:
    case OPTION_INTERPRET:
    case OPTION_VERIFY_FP:
        return NEEDS_INSTRUCTIONS;
    case OPTION_CHECK_CUDA:
    case OPTION_FUSE_LAUNCHES:
    case OPTION_REORDER_LOOPS:
    case OPTION_ENABLE_CPU_BLOCKS:
    case OPTION_COUNT:
        break;
    }
    return OF_THE_PROCESS;
}

void stored_options_save(arena *memory, const aj_kernel *kernel, const settings *in_effect,
                         stored_kernel *held)
{
    held->compiled_with = *in_effect;
    for (option which = 0; which < OPTION_COUNT; which++) {
        stored_option set = {aj_option_at(which), in_effect->of[which]};
        bool was_set =
            options_source(&kernel->options, which) || set.value != options_initial(which);
        if (role_of(which) == DECIDES_RESULTS || (role_of(which) == TUNES && was_set))
            PUSH(memory, &held->options, set);
    }
}

static aj_status restore(aj_kernel *kernel, const stored_option *set)
{
    option which = 0;
    while (which < OPTION_COUNT && strcmp(set->name, aj_option_at(which)) != 0)
        which++;
    if (which == OPTION_COUNT) {
        log_message(AJ_LOG_WARNING,
                    "bundle '%s' sets option '%s' for kernel '%s', but adjit %s has no such option",
                    kernel->module->name, set->name, kernel->info->name, AJ_VERSION);
        return AJ_OK;
    }

    /* Where the process's value already is the bundle's, it is left to apply. */
    int64_t present = 0;
    TRY(options_get(&kernel->options, set->name, &present));
    if (role_of(which) == DECIDES_RESULTS && present == set->value && !kernel->stored->own)
        return AJ_OK;
    return options_set(&kernel->options, set->name, set->value, NULL);
}

aj_status stored_options_restore(aj_kernel *kernel)
{
    const stored_kernel *held = kernel->stored;
    for (uint32_t i = 0; i < held->options.count; i++)
        TRY(restore(kernel, &held->options.items[i]));
    for (option which = 0; held->own && which < OPTION_COUNT; which++) {
        if (role_of(which) == NEEDS_INSTRUCTIONS)
            TRY(options_set(&kernel->options, aj_option_at(which), false, NULL));
    }
    return AJ_OK;
}

static bool serves(option which, int64_t compiled_with, int64_t wanted)
{
    /* Checks and exact math do no harm where they were not asked for. */
    if (which == OPTION_CHECK_BOUNDS)
        return compiled_with >= wanted;
    if (which == OPTION_FAST_MATH)
        return compiled_with <= wanted;
    if (role_of(which) == DECIDES_RESULTS)
        return compiled_with == wanted;
    return role_of(which) != NEEDS_INSTRUCTIONS || !wanted;
}

option stored_options_misfit(const stored_kernel *held, const settings *in_effect)
{
    option which = 0;
    while (which < OPTION_COUNT &&
           serves(which, held->compiled_with.of[which], in_effect->of[which]))
        which++;
    return which;
}
