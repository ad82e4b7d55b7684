#include "cache/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/hash.h"
#include "support/memory.h"
#include "support/system.h"

#define MAGIC "adjit-2\n"
#define FINISHED ".adjit"
#define UNFINISHED ".adjit-part"

enum {
    KEY_DIGITS = 32,
    LARGEST_FILE = 1 << 30
};

typedef struct {
    char magic[sizeof MAGIC - 1];
    cache_key key; /* so that a sound entry under another's name is a miss */
    uint64_t size;
    char label[ENTRY_LABEL_BYTES];
    cache_key checksum; /* of the header with the contents' own checksum in this place */
} entry_header;

typedef struct {
    char text[KEY_DIGITS + sizeof UNFINISHED];
} entry_name;

static entry_name name_of(cache_key key, const char *suffix)
{
    entry_name name;
    (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 "%s", key.high, key.low,
                   suffix);
    return name;
}

bool entry_is_name(const char *name)
{
    if (strspn(name, "0123456789abcdef") != KEY_DIGITS)
        return false;
    const char *suffix = name + KEY_DIGITS;
    return strcmp(suffix, FINISHED) == 0 || strcmp(suffix, UNFINISHED) == 0;
}

uint64_t entry_file_size(blob contents)
{
    return sizeof(entry_header) + contents.size;
}

static entry_header header_of(cache_key key, const char *label, blob contents)
{
    entry_header header = {.key = key, .size = contents.size, .checksum = hash_bytes(contents)};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    memcpy(header.label, label, strnlen(label, sizeof header.label - 1));
    header.checksum = hash_bytes((blob){&header, sizeof header});
    return header;
}

static bool is_plausible(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
           !(status->st_mode & (S_IWGRP | S_IWOTH)) &&
           status->st_size >= (off_t)sizeof(entry_header) && status->st_size <= LARGEST_FILE;
}

static bool read_checked(int file, const char *name, entry_header *header, blob *out)
{
    struct stat status;
    if (fstat(file, &status) || !is_plausible(&status) ||
        !system_read(file, header, sizeof *header, 0) ||
        header->size != (size_t)status.st_size - sizeof *header ||
        strcmp(name, name_of(header->key, FINISHED).text) != 0)
        return false;

    blob contents = {mem_alloc(header->size), header->size};
    if (contents.data && system_read(file, contents.data, contents.size, sizeof *header)) {
        entry_header expected = header_of(header->key, header->label, contents);
        if (memcmp(header, &expected, sizeof expected) == 0) {
            *out = contents;
            return true;
        }
    }
    mem_free(contents.data);
    return false;
}

static bool read_named(int folder, const char *name, entry_header *header, blob *out)
{
    /* Without O_NONBLOCK, a pipe under the entry's name would hang the open. */
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return false;
    bool sound = read_checked(file, name, header, out);
    close(file);
    return sound;
}

bool entry_read(int folder, cache_key key, blob *out)
{
    entry_name name = name_of(key, FINISHED);
    entry_header header;
    if (!read_named(folder, name.text, &header, out))
        return false;
    (void)utimensat(folder, name.text, NULL, AT_SYMLINK_NOFOLLOW);
    return true;
}

bool entry_inspect(int folder, const char *name, char label[ENTRY_LABEL_BYTES])
{
    entry_header header;
    blob contents;
    label[0] = '\0';
    if (!read_named(folder, name, &header, &contents))
        return false;
    mem_free(contents.data);
    memcpy(label, header.label, ENTRY_LABEL_BYTES);
    return true;
}

static int write_file(int folder, const char *name, entry_header header, blob contents)
{
    (void)unlinkat(folder, name, 0); /* what a killed writer left */
    int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return errno;

    /* No fsync: the checksum catches whatever a power cut leaves. */
    bool written = system_write(file, &header, sizeof header, 0) &&
                   system_write(file, contents.data, contents.size, sizeof header);
    int error = written ? 0 : errno;
    if (close(file) && !error)
        error = errno;
    return error;
}

int entry_write(int folder, cache_key key, const char *label, blob contents)
{
    if (entry_file_size(contents) > LARGEST_FILE)
        return EFBIG;

    entry_name unfinished = name_of(key, UNFINISHED);
    entry_name finished = name_of(key, FINISHED);
    (void)unlinkat(folder, finished.text, AT_REMOVEDIR); /* a file cannot replace a folder */
    int error = write_file(folder, unfinished.text, header_of(key, label, contents), contents);

    /* ENOENT means that another process evicted the file first, which loses nothing. */
    if (!error && renameat(folder, unfinished.text, folder, finished.text) && errno != ENOENT)
        error = errno;
    if (error)
        (void)unlinkat(folder, unfinished.text, 0);
    return error;
}
