"""Functions that make arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adjit._arrays.array import allocate, array, require_array
from adjit._core import native
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._devices.device import Device, DeviceLike, get_device
from adjit._types.annotations import element_type, type_of
from adjit._types.composites import matrix, vector
from adjit._types.layout import ShapeLike, as_shape
from adjit._types.scalars import dtype_from_numpy


def _creation_flags(requires_grad: bool, pinned: bool, retain_grad: bool, device: Device) -> int:
    if retain_grad and not requires_grad:
        raise ArgumentError("retain_grad needs an array with requires_grad=True")
    return (
        (native.REQUIRES_GRAD if requires_grad else 0)
        | (native.RETAIN_GRAD if retain_grad else 0)
        | (native.PINNED if pinned and device.is_cpu else 0)
    )


def allocate_like(
    src: Any,
    device: DeviceLike,
    requires_grad: bool | None,
    pinned: bool | None,
    retain_grad: bool,
    flags: int,
) -> array:
    """What is None is as in `src`."""
    require_array(src.data if hasattr(src, "_copy_to_") else src, "the source")
    target = get_device(device or src.device)
    requires_grad = src.requires_grad if requires_grad is None else requires_grad
    pinned = src.pinned if pinned is None else pinned
    flags |= _creation_flags(requires_grad, pinned, retain_grad, target)
    return allocate(src.dtype, src.shape, target, flags)


def _new(
    shape: Any,
    strides: Sequence[int] | None,
    ndim: int | None,
    dtype: Any,
    device: Device,
    flags: int,
) -> array:
    extents = as_shape((0,) * (ndim or 1) if shape is None else shape)
    if ndim not in (None, len(extents)):
        raise ArgumentError(f"shape {extents} does not have `ndim` = {ndim} axes")
    if strides is None:
        return allocate(element_type(dtype), extents, device, flags)
    return array(
        dtype=dtype,
        shape=extents,
        strides=strides,
        device=device,
        pinned=bool(flags & native.PINNED),
        requires_grad=bool(flags & native.REQUIRES_GRAD),
        retain_grad=bool(flags & native.RETAIN_GRAD),
    )


def zeros(
    shape: ShapeLike | None = None,
    dtype: Any = float,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    n: int | None = None,
    strides: Sequence[int] | None = None,
    ndim: int | None = None,
) -> array:
    """An array of zeros. In a kernel, a local array.

    `n` is another name for `shape`, `strides` are in bytes, and `ndim` must agree with the shape.
    """
    target = get_device(device)
    flags = _creation_flags(requires_grad, pinned, retain_grad, target)
    return _new(shape if n is None else n, strides, ndim, dtype, target, flags)


def empty(
    shape: ShapeLike | None = None,
    dtype: Any = float,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    n: int | None = None,
    strides: Sequence[int] | None = None,
    ndim: int | None = None,
) -> array:
    """An array whose elements are not set."""
    target = get_device(device)
    flags = _creation_flags(requires_grad, pinned, retain_grad, target) | native.UNINITIALIZED
    return _new(shape if n is None else n, strides, ndim, dtype, target, flags)


def _type_of_filler(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim <= 2:
        scalar = dtype_from_numpy(value.dtype)
    elif isinstance(value, (list, tuple)) and np.ndim(value) == 2:
        scalar = type_of(value[0][0])
    elif found := type_of(value):
        return found
    else:
        raise ArgumentTypeError(f"cannot tell a type from {value!r}; give a `dtype`")
    return _with_shape(scalar, np.shape(value))


def _with_shape(scalar: Any, shape: tuple[int, ...]) -> Any:
    if len(shape) == 2:
        return matrix(shape, scalar)
    return vector(shape[0], scalar) if shape else scalar


def full(
    shape: ShapeLike | None = None,
    value: Any = 0,
    dtype: Any = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    n: int | None = None,
    strides: Sequence[int] | None = None,
    ndim: int | None = None,
) -> array:
    """An array with `value` in every element. The type is by default that of `value`."""
    dtype = _type_of_filler(value) if dtype is None else dtype
    result = empty(
        shape, dtype, device, requires_grad, pinned, retain_grad, n=n, strides=strides, ndim=ndim
    )
    result.fill_(value)
    return result


def ones(
    shape: ShapeLike | None = None,
    dtype: Any = float,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    n: int | None = None,
    strides: Sequence[int] | None = None,
    ndim: int | None = None,
) -> array:
    """An array with one in every component."""
    return full(
        shape, 1, dtype, device, requires_grad, pinned, retain_grad, n=n, strides=strides, ndim=ndim
    )


def zeros_like(
    src: array,
    device: DeviceLike = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> array:
    """zeros(), with what is not given as in `src`."""
    return allocate_like(src, device, requires_grad, pinned, retain_grad, 0)


def empty_like(
    src: array,
    device: DeviceLike = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> array:
    """empty(), with what is not given as in `src`."""
    return allocate_like(src, device, requires_grad, pinned, retain_grad, native.UNINITIALIZED)


def full_like(
    src: array,
    value: Any,
    device: DeviceLike = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> array:
    """full(), with what is not given as in `src`."""
    result = empty_like(src, device, requires_grad, pinned, retain_grad)
    result.fill_(value)
    return result


def ones_like(
    src: array,
    device: DeviceLike = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> array:
    """ones(), with what is not given as in `src`."""
    return full_like(src, 1, device, requires_grad, pinned, retain_grad)


def from_numpy(
    arr: np.ndarray[Any, Any],
    dtype: Any = None,
    shape: Sequence[int] | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    retain_grad: bool = False,
) -> array:
    """A copy of a NumPy array. Without a dtype, two axes make vectors and three make matrices."""
    if dtype is None:
        arr = np.asarray(arr)
        dtype = _with_shape(dtype_from_numpy(arr.dtype), arr.shape[1:] if arr.ndim <= 3 else ())
    return array(
        arr, dtype, shape, device=device, requires_grad=requires_grad, retain_grad=retain_grad
    )
