#include "runtime/device/device.h"

#include "runtime/device/cuda/device.h"

aj_status device_cpu(aj_device **out)
{
    return cpu_backend.open(0, out);
}

aj_status device_find_compiler(aj_device *gpu)
{
    return compiler_find(cuda_device_of(gpu)->model);
}
