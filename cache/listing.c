#include "cache/listing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/entry.h"

typedef struct {
    DIR *files;
    listing *out;
} walk;

static int by_last_use(const void *left, const void *right)
{
    struct timespec a = ((const listed_entry *)left)->used;
    struct timespec b = ((const listed_entry *)right)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

static void collect(void *context)
{
    const walk *work = context;
    listing *out = work->out;
    for (struct dirent *file = readdir(work->files); file; file = readdir(work->files)) {
        struct stat status;
        if (!entry_is_name(file->d_name) ||
            fstatat(out->folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
            S_ISDIR(status.st_mode))
            continue;
        listed_entry entry = {.name = arena_printf(&out->memory, "%s", file->d_name),
                              .bytes = (uint64_t)status.st_size,
                              .used = status.st_mtim};
        PUSH(&out->memory, &out->entries, entry);
        out->total += entry.bytes;
    }
    if (out->entries.items)
        qsort(out->entries.items, out->entries.count, sizeof(listed_entry), by_last_use);
}

aj_status listing_read(int folder, listing *out)
{
    *out = (listing){.folder = folder};
    int handle = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    walk work = {handle < 0 ? NULL : fdopendir(handle), out};
    if (!work.files) {
        set_error(NULL, "cannot list the cache: %s", strerror(errno));
        if (handle >= 0)
            close(handle);
        return AJ_ERR_STATE;
    }
    aj_status status = attempt(collect, &work);
    closedir(work.files);
    if (status != AJ_OK)
        listing_free(out);
    return status;
}

int listing_remove(listing *all, listed_entry *entry)
{
    if (entry->removed)
        return 0;
    if (unlinkat(all->folder, entry->name, 0) && errno != ENOENT)
        return errno;
    entry->removed = true;
    all->total -= entry->bytes;
    return 0;
}

int listing_evict(listing *all, uint64_t goal)
{
    int last_error = 0;
    for (uint32_t i = 0; i < all->entries.count && all->total > goal; i++) {
        int error = listing_remove(all, &all->entries.items[i]);
        last_error = error ? error : last_error;
    }
    return last_error;
}

void listing_free(listing *all)
{
    arena_free(&all->memory);
}
