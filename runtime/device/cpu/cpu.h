/* What the CPU backend offers beyond its table. */
#pragma once

#include "codegen/emit/simd.h"
#include "runtime/device/backend.h"
#include "runtime/device/cpu/level.h"

/* A device that compiles for this level, which must be below cpu_level_count(). */
aj_device *cpu_device_at(uint32_t level);

const cpu_level *cpu_level_of(const aj_device *device);
