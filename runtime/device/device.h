/* The devices of all backends. */
#pragma once

#include "runtime/device/backend.h"

/* Never touches a GPU's driver. */
aj_status device_cpu(aj_device **out);

/* Fails, with the reason, unless kernels can be compiled for the GPU. */
aj_status device_find_compiler(aj_device *gpu);

static inline bool device_is_host(const aj_device *device)
{
    return device->backend->host_memory;
}
