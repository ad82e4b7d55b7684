"""JAX's arrays, devices and dtypes."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

from adjit._arrays.array import array, require_array
from adjit._arrays.copying import clone
from adjit._core.errors import ArgumentError
from adjit._devices.device import Device, DeviceLike, get_device
from adjit._interop.dlpack import from_dlpack
from adjit._types.scalars import dtype_from_numpy, dtype_to_numpy


def import_jax(part: str = "") -> Any:
    return import_module(f"jax.{part}" if part else "jax")


def device_from_jax(jax_device: Any) -> Device:
    """The device that matches a jax.Device."""
    if jax_device.platform == "gpu":
        return get_device(f"cuda:{jax_device.local_hardware_id}")
    return get_device(jax_device.platform)


def device_to_jax(warp_device: DeviceLike) -> Any:
    """The jax.Device that matches a device."""
    device = get_device(warp_device)
    for candidate in import_jax().local_devices(backend="cuda" if device.is_cuda else "cpu"):
        if device_from_jax(candidate) is device:
            return candidate
    raise ArgumentError(f"JAX does not use {device}")


def dtype_from_jax(jax_dtype: Any) -> Any:
    """The scalar type that matches a JAX dtype."""
    return dtype_from_numpy(jax_dtype)


def dtype_to_jax(warp_dtype: Any) -> Any:
    """The JAX dtype that matches a scalar type."""
    return getattr(import_jax("numpy"), np.dtype(dtype_to_numpy(warp_dtype)).name)


def from_jax(jax_array: Any, dtype: Any = None) -> array:
    """An array over a JAX array's memory, which JAX expects never to change."""
    return from_dlpack(jax_array, dtype)


def to_jax(warp_array: array) -> Any:
    """A JAX array with the same values, which shares the memory where JAX can."""
    require_array(warp_array, "the argument of to_jax()")
    scalar = warp_array.dtype._numpy_
    if import_jax("dtypes").canonicalize_dtype(scalar) != scalar:
        raise ArgumentError(
            f"JAX would cut {scalar} values to 32 bits; call "
            "jax.config.update('jax_enable_x64', True), or convert the array first"
        )
    if warp_array._read_only or not warp_array.is_contiguous:
        warp_array = clone(warp_array, requires_grad=False)
    return import_jax("dlpack").from_dlpack(warp_array)
