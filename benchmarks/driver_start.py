"""Runs in a new process, and times what any program waits for before it can use a GPU."""

import ctypes
import time

ALLOCATION_BYTES = 4096


def time_driver_start(device: str) -> tuple[dict[str, float], bool]:
    """The seconds to open the driver, make the context and allocate, and whether that worked."""
    ordinal = int(device.partition(":")[2] or 0)
    gpu, context, memory = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
    start = time.perf_counter()
    driver = ctypes.CDLL("libcuda.so.1")
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(gpu), ordinal)
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), gpu)
        or driver.cuCtxPushCurrent_v2(context)
        or driver.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(ALLOCATION_BYTES))
    )
    return {"whole": time.perf_counter() - start}, not failed
