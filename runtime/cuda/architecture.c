#include "runtime/cuda/architecture.h"

#include <stdio.h>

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

/* 0 if NVRTC has nothing that old. */
static int highest_up_to_device(const cuda_setup *setup)
{
    int best = 0;
    for (size_t i = 0; i < setup->supported_count; i++)
        if (setup->supported[i] <= setup->device && setup->supported[i] > best)
            best = setup->supported[i];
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
    int nearest = highest_up_to_device(setup);
    bool same_major = nearest / 10 == setup->device / 10;

    if (!nearest || !driver_loads(setup->driver_version, setup->nvrtc_version, !same_major))
        return refuse(setup, nearest);

    *out = (binary_kind){.architecture = nearest, .ptx = !same_major};
    return AJ_OK;
}

int preferred_nvrtc(int architecture, int driver_version)
{
    return architecture >= OLDEST_FOR_NVRTC_13 && version_major(driver_version) >= 13 ? 13 : 12;
}
