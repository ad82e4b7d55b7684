#include "runtime/device/cpu/toolchain_image.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/device/cpu/toolchain_process.h"
#include "support/error.h"

enum {
    PROCESS_ID_BYTES = 32,
    PATH_BYTES = 256
};

/* dlopen() answers a path that it has seen with the old object, and file numbers are reused. So
 * each path spells a serial number in steps that lead nowhere: "/." for 1 and "//." for 0. */
static void unused_path(const char *process, int file, char path[PATH_BYTES])
{
    static _Atomic uint64_t serial;
    int length = snprintf(path, PATH_BYTES, "/proc/%s/fd", process);
    for (uint64_t bits = atomic_fetch_add(&serial, 1) + 1; bits; bits >>= 1)
        length += snprintf(path + length, PATH_BYTES - (size_t)length, bits & 1 ? "/." : "//.");
    (void)snprintf(path + length, PATH_BYTES - (size_t)length, "/%d", file);
}

static aj_status load_file(int file, void **out)
{
    /* To a debugger that reads the path, "self" would be the debugger. */
    char process[PROCESS_ID_BYTES] = "";
    if (readlink("/proc/self", process, sizeof process - 1) <= 0)
        return fail(AJ_ERR_UNSUPPORTED, "loading CPU kernels needs /proc to be mounted");

    /* Another copy of this library in the process may have taken a path. */
    char path[PATH_BYTES];
    for (;;) {
        unused_path(process, file, path);
        void *taken = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        if (!taken)
            break;
        dlclose(taken);
    }
    *out = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *out ? AJ_OK : fail(AJ_ERR_COMPILER, "%s", dlerror());
}

aj_status image_load(const char *name, blob image, void **out)
{
    int file = process_memory_file(name, image);
    if (file < 0)
        return fail(AJ_ERR_MEMORY, "cannot make a file in memory: %s", strerror(errno));
    aj_status status = load_file(file, out);
    close(file);
    return status;
}
