#include "runtime/device/cuda/architecture.h"

#include <stdio.h>

#include "support/arena.h"

enum {
    OLDEST_FOR_NVRTC_13 = 75,
    OLDEST_FOR_NVRTC_12 = 50,
    LIST_BYTES = 256
};

static int version_major(int version)
{
    return version / 1000;
}

static int version_minor(int version)
{
    return version % 1000 / 10;
}

static bool is_tegra(int architecture)
{
    static const int TEGRAS[] = {53, 62, 72, 87, 101, 110};
    for (size_t i = 0; i < COUNT_OF(TEGRAS); i++)
        if (TEGRAS[i] == architecture)
            return true;
    return false;
}

/* A cubin carries forward within a major, but neither to nor from a Tegra. */
bool gpu_runs_cubin(int device, int architecture)
{
    if (is_tegra(device) || is_tegra(architecture))
        return architecture == device;
    return architecture / 10 == device / 10 && architecture <= device;
}

/* 0 if NVRTC has none that suits. */
static int highest_for_device(const cuda_setup *setup, bool ptx)
{
    int best = 0;
    for (size_t i = 0; i < setup->supported_count; i++) {
        int each = setup->supported[i];
        bool suits = ptx ? each <= setup->device : gpu_runs_cubin(setup->device, each);
        if (suits && each > best)
            best = each;
    }
    return best;
}

static const char *remedy(const cuda_setup *setup, int nearest)
{
    if (setup->device < OLDEST_FOR_NVRTC_12)
        return "no NVRTC from 12 on supports this GPU, so use a newer one or the CPU";
    if (!nearest)
        return "install NVRTC 12 (pip install nvidia-cuda-nvrtc-cu12)";
    if (version_major(setup->nvrtc_version) > version_major(setup->driver_version))
        return "update the driver, or install an NVRTC of the driver's major version (for 12, pip "
               "install nvidia-cuda-nvrtc-cu12)";
    return "update the driver, or install an NVRTC that supports this GPU";
}

static aj_status refuse(const cuda_setup *setup, int nearest)
{
    char list[LIST_BYTES] = " nothing";
    size_t length = 0;
    for (size_t i = 0; i < setup->supported_count && length < sizeof list; i++)
        length += (size_t)snprintf(list + length, sizeof list - length, " %d", setup->supported[i]);

    return fail(AJ_ERR_UNSUPPORTED,
                "cannot compile for this GPU: it is sm_%d, its driver supports CUDA %d.%d, and "
                "NVRTC %d.%d compiles for%s; %s",
                setup->device, version_major(setup->driver_version),
                version_minor(setup->driver_version), version_major(setup->nvrtc_version),
                version_minor(setup->nvrtc_version), list, remedy(setup, nearest));
}

/* A driver loads the cubins of any NVRTC of its major version, but no PTX newer than itself. */
bool driver_loads(int driver_version, int nvrtc_version, bool ptx)
{
    if (ptx)
        return nvrtc_version <= driver_version;
    return version_major(nvrtc_version) <= version_major(driver_version);
}

aj_status choose_binary(const cuda_setup *setup, binary_kind *out)
{
    bool ptx = !highest_for_device(setup, false);
    int nearest = highest_for_device(setup, ptx);
    if (!nearest || !driver_loads(setup->driver_version, setup->nvrtc_version, ptx))
        return refuse(setup, nearest);

    *out = (binary_kind){.architecture = nearest, .ptx = ptx};
    return AJ_OK;
}

aj_status check_nvrtc_version(int version, const char *path)
{
    int major = version_major(version);
    if (major > 12 || (major == 12 && version_minor(version) >= OLDEST_NVRTC_MINOR))
        return AJ_OK;
    return fail(AJ_ERR_COMPILER,
                "%s is NVRTC %d.%d, which %s; install 12.%d or later (pip install --upgrade "
                "nvidia-cuda-nvrtc-cu12), or set ADJIT_NVRTC to such a library",
                path, major, version_minor(version),
                major == 12 ? "miscompiles some loops" : "is too old", OLDEST_NVRTC_MINOR);
}

int preferred_nvrtc(int architecture, int driver_version)
{
    return architecture >= OLDEST_FOR_NVRTC_13 && version_major(driver_version) >= 13 ? 13 : 12;
}
