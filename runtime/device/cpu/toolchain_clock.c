#include "runtime/device/cpu/toolchain_clock.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system.h"

#define SECONDS_BETWEEN_LOOKS 0.25
#define LONGEST_SLEEP_SECONDS 30.0

/* The fields of /proc/PID/stat, counted from the one after the state. */
enum {
    FIELD_GROUP = 1,
    FIELD_FIRST_TIME = 10,
    FIELD_COUNT = 14, /* which takes in the times of the children that it has reaped */
    STAT_BYTES = 1024,
    PATH_BYTES = 300,
    DECIMAL = 10
};

typedef struct {
    double seconds;
    bool is_awake;
} group_usage;

static void add_process(group_usage *sum, pid_t group, const char *number)
{
    char path[PATH_BYTES];
    char stat[STAT_BYTES] = "";
    (void)snprintf(path, sizeof path, "/proc/%s/stat", number);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    ssize_t length = read(file, stat, sizeof stat - 1);
    close(file);

    char *next = length > 0 ? strrchr(stat, ')') : NULL;
    if (!next || strlen(next) < strlen(") R "))
        return;
    char state = next[2];
    next += strlen(") R");
    long long fields[FIELD_COUNT];
    for (int i = 0; i < FIELD_COUNT; i++)
        fields[i] = strtoll(next, &next, DECIMAL);
    if (fields[FIELD_GROUP] != group)
        return;

    sum->is_awake |= state == 'R';
    for (int i = FIELD_FIRST_TIME; i < FIELD_COUNT; i++)
        sum->seconds += (double)fields[i] / (double)sysconf(_SC_CLK_TCK);
}

static group_usage usage_of(pid_t group)
{
    group_usage sum = {0};
    DIR *processes = opendir("/proc");
    if (!processes)
        return sum;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
            add_process(&sum, group, entry->d_name);
    }
    closedir(processes);
    return sum;
}

tool_clock tool_clock_start(pid_t group, double seconds)
{
    double now = system_seconds();
    return (tool_clock){.group = group, .limit = seconds, .start = now, .last_work = now};
}

bool tool_clock_has_run_out(tool_clock *clock)
{
    double now = system_seconds();
    if (now - clock->start < clock->limit || now - clock->last_look < SECONDS_BETWEEN_LOOKS)
        return false;

    group_usage usage = usage_of(clock->group);
    if (usage.is_awake || usage.seconds != clock->used)
        clock->last_work = now;
    clock->last_look = now;
    clock->used = usage.seconds;
    return usage.seconds > clock->limit ||
           now - clock->last_work > fmin(clock->limit, LONGEST_SLEEP_SECONDS);
}
