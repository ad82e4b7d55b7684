/* How many threads the pool may use. */
#include "runtime/cpu/pool_size.h"

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cpu/pool.h"
#include "support/system.h"

enum {
    LINE_BYTES = 64
};

static uint32_t smaller(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

/* Reads the two numbers that start the file. Whatever is missing or is no number reads as 0. */
static void read_numbers(const char *folder, const char *name, long long numbers[2])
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

static uint32_t quota_of_group(const char *folder, bool unified)
{
    long long numbers[2];
    read_numbers(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", numbers);
    long long quota = numbers[0];
    long long period = numbers[1];
    if (quota > 0 && !unified) {
        read_numbers(folder, "cpu.cfs_period_us", numbers);
        period = numbers[0];
    }
    if (quota <= 0 || period <= 0 || quota / period >= UINT32_MAX)
        return UINT32_MAX;
    return (uint32_t)((quota - 1) / period + 1);
}

/* `line` is "id:controllers:group". The unified hierarchy lists no controllers. */
static uint32_t quota_of_membership(char *line, const char *mount)
{
    (void)strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    const char *group = strsep(&line, "\n");
    if (!group)
        return UINT32_MAX;

    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, group) >= (int)sizeof folder)
        return UINT32_MAX;
    if (*controllers && !strstr(controllers, "cpu"))
        return UINT32_MAX;

    uint32_t quota = UINT32_MAX;
    for (char *end = strchr(folder, '\0'); end; end = strrchr(folder + strlen(mount), '/')) {
        *end = '\0';
        quota = smaller(quota, quota_of_group(folder, !*controllers));
    }
    return quota;
}

uint32_t pool_cgroup_quota(const char *membership, const char *mount)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return UINT32_MAX;
    uint32_t quota = UINT32_MAX;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file))
        quota = smaller(quota, quota_of_membership(line, mount));
    (void)fclose(file);
    return quota;
}

static uint32_t usable_cpus(void)
{
    cpu_set_t allowed;
    uint32_t count = POOL_MOST_WORKERS; /* the call fails only with more CPUs than a set holds */
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        count = smaller(count, (uint32_t)CPU_COUNT(&allowed));
    return smaller(count, pool_cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}

uint32_t pool_size(void)
{
    static _Atomic uint32_t size;
    uint32_t known = atomic_load_explicit(&size, memory_order_relaxed);
    if (known)
        return known;

    /* Threads may differ in affinity, so the first answer stands for all. */
    uint32_t found = (uint32_t)system_number("ADJIT_NUM_THREADS", POOL_MOST_WORKERS, usable_cpus());
    return atomic_compare_exchange_strong(&size, &known, found) ? found : known;
}
