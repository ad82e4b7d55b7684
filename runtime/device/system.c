/* What adjit needs at run time, and whether this machine has it. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cache/folder.h"
#include "runtime/device/cpu/level.h"
#include "runtime/device/cpu/toolchain.h"
#include "runtime/device/cuda/compiler.h"
#include "runtime/device/cuda/driver.h"
#include "support/abi.h"
#include "support/arena.h"
#include "support/pool.h"

enum {
    VERSION_BYTES = 200
};

/* Each probe fills this in, or fails with the reason. */
typedef struct {
    char version[VERSION_BYTES];
    char detail[PATH_MAX];
} finding;

static void set_detail(finding *out, const char *detail)
{
    (void)snprintf(out->detail, sizeof out->detail, "%s", detail);
}

static void set_cuda_version(finding *out, int version)
{
    (void)snprintf(out->version, sizeof out->version, "CUDA %d.%d", version / 1000,
                   version % 1000 / 10);
}

static aj_status describe_tool(const tool *program, finding *out)
{
    set_detail(out, program->path);
    return tool_version(program, out->version, sizeof out->version);
}

static aj_status probe_clang(finding *out)
{
    tool clang;
    TRY(find_clang(&clang));
    return describe_tool(&clang, out);
}

static aj_status probe_linker(finding *out)
{
    tool clang;
    tool linker;
    if (find_clang(&clang) != AJ_OK)
        clang = (tool){0};
    TRY(toolchain_find_linker(&clang, &linker));
    return describe_tool(&linker, out);
}

static aj_status probe_cpu(finding *out)
{
    uint32_t level = 0;
    TRY(cpu_choose_level(&level));
    (void)snprintf(out->version, sizeof out->version, "%s", cpu_levels[level].name);
    (void)snprintf(out->detail, sizeof out->detail, "%u thread%s", pool_size(),
                   pool_size() == 1 ? "" : "s");
    return AJ_OK;
}

static aj_status probe_driver(finding *out)
{
    TRY(driver_open());
    set_cuda_version(out, driver.version);
    set_detail(out, "libcuda.so.1");
    return AJ_OK;
}

/* Which NVRTC is taken depends on the GPU. Without one, any recent model serves. */
static aj_status probe_nvrtc(finding *out)
{
    enum {
        RECENT_ARCHITECTURE = 90
    };
    gpu_model gpu = {.architecture = RECENT_ARCHITECTURE};
    aj_device_info info = {.size = sizeof info};
    aj_device *first = aj_device_at(1);
    if (first && aj_device_describe(first, &info) == AJ_OK)
        gpu = (gpu_model){info.architecture, driver.version};

    const char *path = NULL;
    int version = 0;
    TRY(compiler_describe(gpu, &path, &version));
    set_cuda_version(out, version);
    set_detail(out, path);
    return AJ_OK;
}

static aj_status probe_cache(finding *out)
{
    cache_folder folder;
    folder_open(&folder);
    if (!folder.problem && faccessat(folder.handle, ".", W_OK, AT_EACCESS))
        folder.problem = strerror(errno);
    folder_close(&folder);
    if (folder.problem)
        return fail(AJ_ERR_STATE, "cannot write to '%s' (%s); " FOLDER_ADVICE, folder.path,
                    folder.problem);
    set_detail(out, folder.path);
    return AJ_OK;
}

static const struct {
    const char *name;
    aj_status (*probe)(finding *out);
} parts[] = {
    {"clang", probe_clang},   {"linker", probe_linker}, {"cpu", probe_cpu},
    {"driver", probe_driver}, {"nvrtc", probe_nvrtc},   {"cache", probe_cache},
};

aj_status aj_system_describe(void (*visit)(const aj_part_info *part, void *context), void *context)
{
    REQUIRE(visit);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        finding found = {.version = ""};
        bool available = parts[i].probe(&found) == AJ_OK;
        if (!available)
            set_detail(&found, aj_last_error());
        aj_part_info part = {sizeof part, available, parts[i].name, found.version, found.detail};
        visit(&part, context);
    }
    return AJ_OK;
}
