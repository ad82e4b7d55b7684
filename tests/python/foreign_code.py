"""Writes that adjit cannot see, as another library would make them."""

import ctypes

import numpy as np

import adjit as wp


def writer_of(values):
    """Takes the array's address now, and gives a function that writes an element there."""
    start = values.ptr

    def write(index, value):
        data = np.array([value], dtype=wp.dtype_to_numpy(values.dtype))
        address = start + index * data.itemsize
        if values.device.is_cpu:
            ctypes.memmove(address, data.ctypes.data, data.nbytes)
        else:
            wp.synchronize_device()
            copy_with_the_driver(address, data)

    return write


def copy_with_the_driver(address, data):
    driver = ctypes.CDLL("libcuda.so.1")
    context, ordinal = ctypes.c_void_p(), wp.get_device().ordinal
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    source, size = ctypes.c_void_p(data.ctypes.data), ctypes.c_size_t(data.nbytes)
    assert driver.cuMemcpyHtoD_v2(ctypes.c_uint64(address), source, size) == 0
    assert driver.cuCtxSynchronize() == 0
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
    assert driver.cuDevicePrimaryCtxRelease_v2(ordinal) == 0
