"""__array_interface__ and __cuda_array_interface__, both ways."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjit._arrays.array import array
from adjit._core import native, untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.recording import recording
from adjit._devices.device import Device, get_device
from adjit._interop.dlpack import make_capsule, note_import
from adjit._interop.streams import Handle
from adjit._types import layout
from adjit._types.scalars import dtype_from_numpy

_VERSION = 3


def scalar_shape(source: array) -> tuple[int, ...]:
    """The shape that other libraries see, with an element's components as the last axes."""
    return (*source.shape, *source.dtype._shape_)


def _require_offer(source: array, name: str, on_gpu: bool) -> None:
    """Consumers probe with hasattr(), so a refusal is an AttributeError."""
    if not source._array_handle or source.dtype._numpy_.names or source.device.is_cuda != on_gpu:
        raise AttributeError(f"{source!r} has no {name}")


def _describe(source: array) -> dict[str, Any]:
    # Nothing says when the consumer is done, except that it keeps the array until then. So the
    # array holds a capsule, which keeps it mapped.
    # On the CPU, mapping again also waits for queued copies.
    if source.device.is_cpu or "_standing_map" not in vars(source):
        vars(source)["_standing_map"] = make_capsule(source, versioned=True)
    scalar = source.dtype._numpy_
    strides = source.strides + layout.row_major_strides(source.dtype._shape_, scalar.itemsize)
    return {
        "version": _VERSION,
        "data": (source._ptr if source.size else 0, source._read_only),
        "typestr": scalar.str,
        "shape": scalar_shape(source),
        "strides": None if source.is_contiguous else strides,
    }


def _leave_to_numpy(source: array) -> None:
    """NumPy goes on to __array__(), whose result carries a mark."""
    if untracked.origin_of_read(source._array_handle) and recording.scopes:
        raise AttributeError("a differentiated array is read through numpy()")


def array_struct(source: array) -> Any:
    _require_offer(source, "__array_struct__", on_gpu=False)
    _leave_to_numpy(source)
    return source.numpy().__array_struct__


def array_interface(source: array) -> dict[str, Any]:
    _require_offer(source, "__array_interface__", on_gpu=False)
    _leave_to_numpy(source)
    return _describe(source)


def cuda_array_interface(source: array) -> dict[str, Any]:
    _require_offer(source, "__cuda_array_interface__", on_gpu=True)
    untracked.note_export(source._array_handle)
    return {**_describe(source), "stream": Handle(source.device).native}


def from_interface(owner: Any, interface: dict[str, Any], device: Device, dtype: Any) -> array:
    """An array over the memory that `interface` describes, which keeps `owner` alive."""
    given = np.dtype(interface["typestr"])
    if interface.get("mask") is not None or not given.isnative:
        raise ArgumentError("an array with a mask or another byte order cannot be shared; copy it")
    scalar = dtype_from_numpy(given)
    if dtype is not None and dtype._numpy_ != given:
        raise ArgumentTypeError(f"an array of {given} cannot be one of {dtype.__name__}")
    address, read_only = interface["data"]
    shape = tuple(interface["shape"]) or (1,)
    flags = native.READ_ONLY if read_only else 0
    result = array.__new__(array)
    result._init_over(
        address, scalar, shape, interface.get("strides") or None, device, flags, owner
    )
    if device.is_cuda:
        note_import(result)
    return result if dtype in (None, scalar) else result.view(dtype)


def from_host_interface(owner: Any, dtype: Any) -> array:
    """Through NumPy, which knows each form that the interface's `data` can take."""
    host = np.asarray(owner)
    return from_interface(host, host.__array_interface__, get_device("cpu"), dtype)
