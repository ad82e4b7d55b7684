#include "support/system.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "support/abi.h"
#include "support/arena.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/suggest.h"

#define NANOSECONDS 1e9
#define SHORTEST_PAUSE 2e-4
#define LONGEST_PAUSE 2e-2
#define PAUSE_PER_WAIT 0.01

enum {
    LINE_BYTES = 64,
    MOST_WARNED_SETTINGS = 8
};

double system_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / NANOSECONDS;
}

void system_pause(double start)
{
    double seconds = SHORTEST_PAUSE + (system_seconds() - start) * PAUSE_PER_WAIT;
    if (seconds > LONGEST_PAUSE)
        seconds = LONGEST_PAUSE;
    struct timespec span = {.tv_nsec = (long)(seconds * NANOSECONDS)};
    nanosleep(&span, NULL);
}

/* Adds the result of one read or write to `done`. Returns whether to go on. */
static bool advance(size_t *done, ssize_t moved)
{
    if (moved < 0)
        return errno == EINTR;
    if (moved == 0)
        errno = EIO;
    *done += (size_t)moved;
    return moved > 0;
}

bool system_read(int file, void *data, size_t size, size_t offset)
{
    for (size_t done = 0; done < size;) {
        if (!advance(&done, pread(file, (char *)data + done, size - done, (off_t)(offset + done))))
            return false;
    }
    return true;
}

bool system_write(int file, const void *data, size_t size, size_t offset)
{
    /* Writing past this limit would raise SIGXFSZ, which ends the process. */
    struct rlimit limit;
    if (size && getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }

    const char *bytes = data;
    for (size_t done = 0; done < size;) {
        if (!advance(&done, pwrite(file, bytes + done, size - done, (off_t)(offset + done))))
            return false;
    }
    return true;
}

void system_read_numbers(const char *folder, const char *name, long long numbers[2])
{
    char path[PATH_MAX];
    char line[LINE_BYTES] = "";
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
    FILE *file = fits ? fopen(path, "re") : NULL;
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        (void)fclose(file);
    }
    char *rest = NULL;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static struct {
    const char *name;
    _Atomic(const char *) value;
    bool is_read_once;
    atomic_bool was_read;
} overrides[] = {
    {.name = "ADJIT_CACHE_DIR"},
    {.name = "ADJIT_CACHE_MIB"},
    {.name = "ADJIT_CLANG"},
    {.name = "ADJIT_COMPILE_TIMEOUT"},
    {.name = "ADJIT_CPU_LEVEL", .is_read_once = true},
    {.name = "ADJIT_NUM_THREADS", .is_read_once = true},
    {.name = "ADJIT_NVRTC", .is_read_once = true},
};

static size_t find_override(const char *name)
{
    size_t index = 0;
    while (index < COUNT_OF(overrides) && strcmp(name, overrides[index].name) != 0)
        index++;
    return index;
}

typedef struct kept_text {
    struct kept_text *next;
    char text[];
} kept_text;

/* Another thread may still read a value that was replaced, so each distinct one is kept. */
static const char *keep_text(const char *text)
{
    static _Atomic(kept_text *) first;
    for (const kept_text *known = first; known; known = known->next) {
        if (strcmp(known->text, text) == 0)
            return known->text;
    }
    size_t size = strlen(text) + 1;
    kept_text *fresh = mem_alloc(sizeof *fresh + size);
    if (!fresh)
        return NULL;
    memcpy(fresh->text, text, size);
    do
        fresh->next = first;
    while (!atomic_compare_exchange_weak(&first, &(kept_text *){fresh->next}, fresh));
    return fresh->text;
}

aj_status aj_set_setting(const char *name, const char *value)
{
    REQUIRE(name);
    size_t index = find_override(name);
    if (index == COUNT_OF(overrides)) {
        suggestion search = {.wanted = name};
        for (size_t i = 0; i < COUNT_OF(overrides); i++)
            suggestion_offer(&search, overrides[i].name);
        return fail(AJ_ERR_NOT_FOUND, "there is no setting '%s'; did you mean '%s'?", name,
                    search.best ? search.best : overrides[0].name);
    }
    if (overrides[index].is_read_once && overrides[index].was_read)
        return fail(AJ_ERR_STATE, "%s has been read already; set it before any other call", name);
    const char *copy = value ? keep_text(value) : NULL;
    if (value && !copy)
        return AJ_ERR_MEMORY;
    overrides[index].value = copy;
    return AJ_OK;
}

const char *system_setting(const char *name)
{
    size_t index = find_override(name);
    const char *value = NULL;
    if (index < COUNT_OF(overrides)) {
        overrides[index].was_read = true;
        value = overrides[index].value;
    }
    value = value ? value : secure_getenv(name);
    return value && *value ? value : NULL;
}

/* Names are string literals, so their addresses tell them apart. */
static bool is_first_warning(const char *name)
{
    static _Atomic(const char *) warned[MOST_WARNED_SETTINGS];
    for (size_t i = 0; i < MOST_WARNED_SETTINGS; i++) {
        const char *held = NULL;
        if (atomic_compare_exchange_strong(&warned[i], &held, name))
            return true;
        if (held == name)
            return false;
    }
    return true;
}

uint64_t system_number(const char *name, uint64_t most, uint64_t fallback)
{
    const char *value = system_setting(name);
    if (!value)
        return fallback;

    char *end = NULL;
    uint64_t number = strtoull(value, &end, 10);
    if (!*end && number >= 1 && number <= most)
        return number;
    if (is_first_warning(name))
        log_message(AJ_LOG_WARNING,
                    "%s is '%s', but must be a whole number from 1 to %" PRIu64 "; using %" PRIu64,
                    name, value, most, fallback);
    return fallback;
}
