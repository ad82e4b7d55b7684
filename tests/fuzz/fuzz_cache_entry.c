/* A libFuzzer target: an entry, changed in any way, is a miss. The input is XORed onto a sound
 * file, so that it starts close to passing each check, and its length becomes the file's. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/entry.h"
#include "support/memory.h"
#include "support/system.h"

#define NAME "00000000000000010000000000000002.adjit"

enum {
    MOST_BYTES = 1024
};

static const cache_key KEY = {1, 2};
static char contents[] = "the bytes of a compiled kernel";
static char path[] = "/tmp/adjit-fuzz-XXXXXX";
static int folder = -1;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void remove_folder(void)
{
    (void)unlinkat(folder, NAME, 0);
    (void)rmdir(path);
}

/* Returns whether the file is now any different. */
static bool damage(const uint8_t *changes, size_t size)
{
    uint8_t bytes[MOST_BYTES] = {0};
    blob sound = {contents, sizeof contents};
    require(entry_write(folder, KEY, "label", sound) == 0);
    int file = openat(folder, NAME, O_RDWR | O_CLOEXEC);
    require(system_read(file, bytes, entry_file_size(sound), 0));

    bool differs = size != entry_file_size(sound);
    for (size_t i = 0; i < size; i++) {
        bytes[i] ^= changes[i];
        differs |= changes[i] != 0;
    }
    require(system_write(file, bytes, size, 0) && ftruncate(file, (off_t)size) == 0);
    close(file);
    return differs;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (folder < 0) {
        require(mkdtemp(path) && atexit(remove_folder) == 0);
        folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    bool differs = damage(data, size < MOST_BYTES ? size : MOST_BYTES);

    blob found = {0};
    char label[ENTRY_LABEL_BYTES];
    require(entry_read(folder, KEY, &found) == !differs);
    require(entry_inspect(folder, NAME, label) == !differs);
    mem_free(found.data);
    return 0;
}
