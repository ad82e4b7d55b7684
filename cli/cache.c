/* adjit cache. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "commands.h"

#define MEBIBYTE 1048576.0
#define MOST_MEBIBYTES 1e12

enum {
    DATE_BYTES = 32
};

typedef struct {
    bool show_sound;
    bool show_damaged;
    uint64_t entries;
    uint64_t damaged;
    uint64_t bytes;
} census;

static void count_entry(const aj_cache_entry *entry, void *context)
{
    census *seen = context;
    seen->entries++;
    seen->damaged += !entry->sound;
    seen->bytes += entry->bytes;
    if (!(entry->sound ? seen->show_sound : seen->show_damaged))
        return;

    char date[DATE_BYTES] = "";
    struct tm local;
    if (localtime_r(&(time_t){entry->last_used}, &local))
        (void)strftime(date, sizeof date, "%F %R", &local);
    printf("%s  %9" PRIu64 "  %s  %s\n", date, entry->bytes, entry->file,
           entry->sound ? entry->label : "DAMAGED");
}

static int show(census *seen)
{
    if (aj_cache_list(count_entry, seen) != AJ_OK)
        return library_error();
    printf("entries: %" PRIu64 " (%.1f MiB), damaged: %" PRIu64 "\n", seen->entries,
           (double)seen->bytes / MEBIBYTE, seen->damaged);
    return EXIT_SUCCESS;
}

static int verify(void)
{
    census seen = {.show_damaged = true};
    int status = show(&seen);
    if (!seen.damaged)
        return status;
    printf("Damaged entries are never used; 'adjit cache prune' removes them.\n");
    return EXIT_FAILURE;
}

static int prune(uint64_t bytes)
{
    return aj_cache_prune(bytes) == AJ_OK ? show(&(census){0}) : library_error();
}

static int prune_to(const char *mebibytes)
{
    char *end = NULL;
    double size = strtod(mebibytes, &end);
    if (end == mebibytes || *end || !(size >= 0 && size <= MOST_MEBIBYTES))
        return usage_error("--keep needs a number of MiB, not '%s'", mebibytes);
    return prune((uint64_t)(size * MEBIBYTE));
}

int run_cache(int count, char **arguments)
{
    static const struct option options[] = {{"keep", required_argument, NULL, 'k'}, {0}};
    const char *keep = NULL;
    for (int option; (option = next_option(count, arguments, options)) != -1;) {
        if (option != 'k')
            return EXIT_USAGE;
        keep = optarg;
    }

    const char *action = count - optind == 1 ? arguments[optind] : "";
    if (strcmp(action, "prune") == 0)
        return keep ? prune_to(keep) : prune(UINT64_MAX);
    if (keep)
        return usage_error("--keep goes only with 'cache prune'");
    if (strcmp(action, "list") == 0)
        return show(&(census){.show_sound = true, .show_damaged = true});
    if (strcmp(action, "verify") == 0)
        return verify();
    if (strcmp(action, "clear") == 0)
        return prune(0);
    return usage_error("cache needs one of list, verify, prune and clear");
}
