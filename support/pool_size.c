/* How many threads the pool may use. */
#include "support/pool_size.h"

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/pool.h"
#include "support/system.h"

static uint32_t smaller(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static uint32_t quota_of_group(const char *folder, bool unified)
{
    long long numbers[2];
    system_read_numbers(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", numbers);
    long long quota = numbers[0];
    long long period = numbers[1];
    if (quota > 0 && !unified) {
        system_read_numbers(folder, "cpu.cfs_period_us", numbers);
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

/* Of a process, or of this thread for 0. */
static uint32_t allowed_cpus(pid_t process)
{
    cpu_set_t allowed;
    if (sched_getaffinity(process, sizeof allowed, &allowed) != 0)
        return UINT32_MAX; /* as with more CPUs than a set holds */
    return (uint32_t)CPU_COUNT(&allowed);
}

/* As the launchers of Open MPI and MPICH tell it; 1 without one. */
static uint32_t ranks_on_host(void)
{
    uint64_t with_mpich = system_number("MPI_LOCALNRANKS", UINT32_MAX, 1);
    return (uint32_t)system_number("OMPI_COMM_WORLD_LOCAL_SIZE", UINT32_MAX, with_mpich);
}

/* A launcher may have bound each rank to some of its own CPUs, so those are what the ranks share.
 */
static uint32_t usable_cpus(void)
{
    uint32_t own = smaller(POOL_MOST_WORKERS, allowed_cpus(0));
    uint32_t quota = pool_cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    uint32_t ranks = ranks_on_host();
    if (ranks == 1)
        return smaller(own, quota);
    uint32_t launchers = allowed_cpus(getppid());
    uint32_t share = smaller(launchers == UINT32_MAX ? own : launchers, quota) / ranks;
    return share ? smaller(own, share) : 1;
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
