#include "runtime/kernel/options.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/abi.h"
#include "support/suggest.h"
#include "support/system.h"

enum {
    LONGEST_SETTING = 128,
    LONGEST_COMPLAINT = 512
};

typedef struct {
    const char *name;
    int64_t initial;
    int64_t least;
    int64_t most;
} option_info;

static const option_info known_options[OPTION_COUNT] = {
    [OPTION_ENABLE_BACKWARD] = {"enable_backward", 1, 0, 1},
    [OPTION_FAST_MATH] = {"fast_math", 0, 0, 1},
    [OPTION_MAX_UNROLL] = {"max_unroll", 16, 0, INT32_MAX},
    [OPTION_BLOCK_DIM] = {"block_dim", 256, 1, 1024},
    [OPTION_CHECK_BOUNDS] = {"check_bounds", 1, 0, 1},
    [OPTION_CHECK_RACES] = {"check_races", 0, 0, 1},
    [OPTION_SERIAL] = {"serial", 0, 0, 1},
    [OPTION_SIMD] = {"simd", 1, 0, 1},
    [OPTION_INTERPRET] = {"interpret", 0, 0, 1},
    [OPTION_FUSE_FP] = {"fuse_fp", 1, 0, 1},
    [OPTION_CHECK_CUDA] = {"check_cuda", 0, 0, 999},
    [OPTION_LOG_POOL_BYTES] = {"log_pool_bytes", INT64_C(256) << 20, 64, INT64_C(1) << 33},
    [OPTION_VERIFY_FP] = {"verify_fp", 0, 0, 1},
    [OPTION_FUSE_LAUNCHES] = {"fuse_launches", 1, 0, 2},
    [OPTION_REORDER_LOOPS] = {"reorder_loops", 1, 0, 2},
    [OPTION_DETERMINISTIC] = {"deterministic", 0, 0, 2},
    [OPTION_ENABLE_CPU_BLOCKS] = {"enable_cpu_blocks", 1, 0, 1},
};

static pthread_once_t started = PTHREAD_ONCE_INIT;
static int64_t defaults[OPTION_COUNT]; /* the table's, or the environment's */
static _Atomic int64_t process_values[OPTION_COUNT];
static char environment_complaint[LONGEST_COMPLAINT];

const char *aj_option_at(size_t index)
{
    return index < OPTION_COUNT ? known_options[index].name : NULL;
}

int64_t options_initial(option which)
{
    return known_options[which].initial;
}

_Atomic uint64_t options_version = 1;

static aj_status find_option(const char *name, const source_loc *loc, option *out)
{
    if (!name)
        return fail(AJ_ERR_ARGUMENT, "an option's name is NULL");
    suggestion search = {.wanted = name};
    for (option which = 0; which < OPTION_COUNT; which++) {
        if (strcmp(name, known_options[which].name) == 0) {
            *out = which;
            return AJ_OK;
        }
        suggestion_offer(&search, known_options[which].name);
    }
    if (search.best)
        return fail_at(AJ_ERR_NOT_FOUND, loc, "there is no option '%s'; did you mean '%s'?", name,
                       search.best);

    char names[LONGEST_COMPLAINT] = "";
    for (option which = 0; which < OPTION_COUNT; which++) {
        size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, "%s%s", which ? ", " : "",
                       known_options[which].name);
    }
    return fail_at(AJ_ERR_NOT_FOUND, loc, "there is no option '%s'; the options are %s", name,
                   names);
}

aj_status options_check(option which, int64_t value, const source_loc *loc)
{
    const option_info *info = &known_options[which];
    if (value >= info->least && value <= info->most)
        return AJ_OK;
    if (info->most == 1)
        return fail_at(AJ_ERR_ARGUMENT, loc, "option '%s' is true (1) or false (0), not %" PRId64,
                       info->name, value);
    return fail_at(AJ_ERR_ARGUMENT, loc,
                   "option '%s' is from %" PRId64 " to %" PRId64 ", not %" PRId64, info->name,
                   info->least, info->most, value);
}

static bool parse_value(const char *spelling, int64_t *out)
{
    *out = strcmp(spelling, "true") == 0;
    if (*out || strcmp(spelling, "false") == 0)
        return true;
    char *end = NULL;
    errno = 0;
    *out = strtoll(spelling, &end, 10);
    return end != spelling && !*end && !errno;
}

static aj_status read_setting(const char *start, size_t length)
{
    char name[LONGEST_SETTING];
    (void)snprintf(name, sizeof name, "%.*s", (int)length, start);
    char *equals = strchr(name, '=');
    int64_t value = 0;
    if (!equals || length >= sizeof name || !parse_value(equals + 1, &value))
        return fail(AJ_ERR_ARGUMENT, "'%s' is not name=value, with an integer, true or false",
                    name);
    *equals = '\0';

    option which = 0;
    TRY(find_option(name, NULL, &which));
    TRY(options_check(which, value, NULL));
    defaults[which] = value;
    return AJ_OK;
}

static aj_status read_environment(void)
{
    const char *separators = ", ";
    const char *next = system_setting("ADJIT_OPTIONS");
    while (next && *next) {
        size_t length = strcspn(next, separators);
        if (length)
            TRY(read_setting(next, length));
        next += length + strspn(next + length, separators);
    }
    return AJ_OK;
}

static void start(void)
{
    for (option which = 0; which < OPTION_COUNT; which++)
        defaults[which] = known_options[which].initial;
    if (read_environment() != AJ_OK)
        (void)snprintf(environment_complaint, sizeof environment_complaint, "%s", aj_last_error());
    for (option which = 0; which < OPTION_COUNT; which++)
        process_values[which] = defaults[which];
}

aj_status options_start(void)
{
    pthread_once(&started, start);
    if (environment_complaint[0])
        return fail(AJ_ERR_ARGUMENT, "ADJIT_OPTIONS: %s", environment_complaint);
    return AJ_OK;
}

aj_status options_set(option_level *level, const char *name, int64_t value, const source_loc *loc)
{
    option which = 0;
    TRY(find_option(name, loc, &which));
    if (value != AJ_INHERIT)
        TRY(options_check(which, value, loc));

    if (!level) {
        process_values[which] = value == AJ_INHERIT ? defaults[which] : value;
    } else if (value == AJ_INHERIT) {
        level->set &= ~(1U << which);
    } else {
        level->values[which] = value;
        level->set |= 1U << which;
    }
    options_version++;
    return AJ_OK;
}

const option_level *options_source(const option_level *level, option which)
{
    while (level && !(level->set & (1U << which)))
        level = level->outer;
    return level;
}

aj_status options_get(const option_level *level, const char *name, int64_t *out)
{
    option which = 0;
    TRY(find_option(name, NULL, &which));
    const option_level *source = options_source(level, which);
    *out = source ? source->values[which] : process_values[which];
    return AJ_OK;
}

void options_resolve(const option_level *level, settings *out)
{
    for (option which = 0; which < OPTION_COUNT; which++)
        out->of[which] = atomic_load_explicit(&process_values[which], memory_order_relaxed);

    uint32_t decided = 0;
    for (; level; level = level->outer) {
        uint32_t fresh = level->set & ~decided;
        decided |= fresh;
        for (; fresh; fresh &= fresh - 1) {
            int which = __builtin_ctz(fresh);
            out->of[which] = level->values[which];
        }
    }
}

aj_status aj_set_option(const char *name, int64_t value)
{
    TRY(options_start());
    return options_set(NULL, name, value, NULL);
}

aj_status aj_get_option(const char *name, int64_t *out)
{
    REQUIRE(out);
    TRY(options_start());
    return options_get(NULL, name, out);
}
