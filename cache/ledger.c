#include "cache/ledger.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/entry.h"
#include "support/arena.h"
#include "support/system.h"

#define LEDGER_NAME "ledger.adjit"

/* An owner that holds a lock for longer has probably been stopped. */
#define PATIENCE_SECONDS 60.0

enum {
    TOTAL_LOCK = 0,
    FIRST_KEY_LOCK = 1,
    KEY_LOCKS = 1 << 30,
    FREED_PART = 8 /* eviction frees an eighth of the cap, so that it is rare */
};

typedef struct {
    uint64_t bytes;
    uint64_t complement; /* shows damage */
} stored_total;

typedef struct {
    const char *name;
    uint64_t bytes;
    struct timespec used;
} listed_entry;

typedef struct {
    DIR *listing;
    arena memory;
    uint64_t cap;
    uint64_t total;
} eviction;

/* These locks belong to the open file, so they also keep one process's threads apart. */
static void lock_byte(int ledger, off_t byte)
{
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    double start = system_seconds();
    while (fcntl(ledger, F_OFD_SETLK, &range) && (errno == EAGAIN || errno == EACCES) &&
           system_seconds() - start < PATIENCE_SECONDS)
        system_pause(start);
}

int ledger_lock(int folder, cache_key key)
{
    int flags = O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int ledger = openat(folder, LEDGER_NAME, flags, S_IRUSR | S_IWUSR);
    if (ledger >= 0)
        lock_byte(ledger, FIRST_KEY_LOCK + (off_t)(key.low % KEY_LOCKS));
    return ledger;
}

void ledger_unlock(int ledger)
{
    if (ledger < 0)
        return;
    /* Closing is not enough: a child forked meanwhile shares the open file. */
    struct flock everything = {.l_type = F_UNLCK, .l_whence = SEEK_SET};
    (void)fcntl(ledger, F_OFD_SETLK, &everything);
    close(ledger);
}

static int by_last_use(const void *left, const void *right)
{
    struct timespec a = ((const listed_entry *)left)->used;
    struct timespec b = ((const listed_entry *)right)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

static void count_and_evict(void *context)
{
    eviction *work = context;
    int folder = dirfd(work->listing);
    LIST(listed_entry) entries = {0};
    for (struct dirent *file = readdir(work->listing); file; file = readdir(work->listing)) {
        struct stat status;
        if (!entry_is_name(file->d_name) ||
            fstatat(folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW))
            continue;
        listed_entry entry = {arena_printf(&work->memory, "%s", file->d_name),
                              (uint64_t)status.st_size, status.st_mtim};
        PUSH(&work->memory, &entries, entry);
        work->total += entry.bytes;
    }
    if (!entries.items || work->total <= work->cap)
        return;

    qsort(entries.items, entries.count, sizeof(listed_entry), by_last_use);
    uint64_t goal = work->cap - work->cap / FREED_PART;
    for (uint32_t i = 0; i < entries.count && work->total > goal; i++) {
        if (unlinkat(folder, entries.items[i].name, 0) == 0)
            work->total -= entries.items[i].bytes;
    }
}

/* Sets `total` to the true size of what is left. */
static bool trim(int folder, uint64_t cap, uint64_t *total)
{
    int handle = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (handle < 0)
        return false;
    eviction work = {.listing = fdopendir(handle), .cap = cap};
    if (!work.listing) {
        close(handle);
        return false;
    }
    aj_status status = attempt(count_and_evict, &work);
    arena_free(&work.memory);
    closedir(work.listing);
    *total = work.total;
    return status == AJ_OK;
}

void ledger_add(int ledger, int folder, uint64_t added, uint64_t cap)
{
    /* The running total spares each store a walk over the folder. */
    stored_total total = {0};
    if (ledger >= 0)
        lock_byte(ledger, TOTAL_LOCK);
    bool known = ledger >= 0 && system_read(ledger, &total, sizeof total, 0) &&
                 total.bytes == ~total.complement;
    total.bytes += added;
    if ((!known || total.bytes > cap) && !trim(folder, cap, &total.bytes))
        return;
    total.complement = ~total.bytes;
    if (ledger >= 0)
        (void)system_write(ledger, &total, sizeof total, 0);
}
