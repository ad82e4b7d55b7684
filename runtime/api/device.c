/* The public calls that find, describe and wait for devices. */
#include "runtime/device/device.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "runtime/device/deferred.h"
#include "runtime/kernel/bundle/load.h"
#include "support/abi.h"
#include "support/pool.h"

const char *aj_version(void)
{
    return AJ_VERSION;
}

/* Reads what follows a backend's name: nothing, or ":N". */
static bool parse_ordinal(const char *suffix, int *ordinal)
{
    *ordinal = 0;
    if (!*suffix)
        return true;
    if (*suffix != ':' || !suffix[1])
        return false;
    for (const char *digit = suffix + 1; *digit; digit++) {
        if (*digit < '0' || *digit > '9' || *ordinal >= INT_MAX / 10)
            return false;
        *ordinal = 10 * *ordinal + (*digit - '0');
    }
    return true;
}

/* A GPU that is asked for by name needs only the driver, as its bundle may be loaded later. */
static aj_status open_usable_gpu(int ordinal, aj_device **out)
{
    TRY(cuda_backend.open(ordinal, out));
    return bundle_is_loaded_for(*out) ? AJ_OK : device_find_compiler(*out);
}

aj_status aj_device_get(const char *name, aj_device **out)
{
    REQUIRE_OUT(out);
    if (!name)
        return open_usable_gpu(0, out) == AJ_OK ? AJ_OK : device_cpu(out);
    if (strcmp(name, cpu_backend.name) == 0)
        return device_cpu(out);

    size_t length = strlen(cuda_backend.name);
    int ordinal = 0;
    if (strncmp(name, cuda_backend.name, length) == 0 && parse_ordinal(name + length, &ordinal))
        return cuda_backend.open(ordinal, out);
    return fail(AJ_ERR_NOT_FOUND, "there is no device '%s'; the names are cpu, cuda and cuda:N",
                name);
}

aj_device *aj_device_at(size_t index)
{
    if (index > INT_MAX)
        return NULL;
    aj_device *device = NULL;
    aj_status status = index ? open_usable_gpu((int)index - 1, &device) : device_cpu(&device);
    return status == AJ_OK ? device : NULL;
}

const char *aj_device_name(const aj_device *device)
{
    return device ? device->name : NULL;
}

aj_status aj_device_synchronize(aj_device *device)
{
    REQUIRE(device);
    if (aj_is_capturing())
        return fail(
            AJ_ERR_STATE,
            "cannot wait for %s while a graph is being captured, as its work does not run yet",
            device->name);
    aj_status status = device->backend->synchronize(device);
    if (status == AJ_OK)
        deferred_collect();
    return status;
}

static uint64_t host_bytes(int pages)
{
    long count = sysconf(pages);
    return count > 0 ? (uint64_t)count * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

aj_status aj_device_describe(aj_device *device, aj_device_info *info)
{
    REQUIRE(device);
    REQUIRE(info);
    aj_device_info ours = {.size = info->size, .ordinal = -1, .model = "CPU"};
    if (device->backend->describe) {
        TRY(device->backend->describe(device, &ours));
    } else {
        ours.processors = (int32_t)pool_size();
        ours.total_bytes = host_bytes(_SC_PHYS_PAGES);
        ours.free_bytes = host_bytes(_SC_AVPHYS_PAGES);
    }
    return abi_write(info, &ours, sizeof ours, "aj_device_info");
}
