#include "cache/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/listing.h"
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

/* Sets `total` to the true size of what is left. */
static bool trim(int folder, uint64_t cap, uint64_t *total)
{
    listing entries;
    if (listing_read(folder, &entries) != AJ_OK)
        return false;
    if (entries.total > cap)
        listing_evict(&entries, cap - cap / FREED_PART);
    *total = entries.total;
    listing_free(&entries);
    return true;
}

void ledger_add(int ledger, int folder, uint64_t added, uint64_t cap)
{
    /* The running total spares each store a walk over the folder. Removals by others leave it
     * too high, which only brings the next walk forward. */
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
