"""DLPack's Python protocol: capsules around the tensors that the library makes and takes."""

from __future__ import annotations

import ctypes
import sys
from ctypes import c_char_p, c_int, c_void_p, py_object
from typing import Any, NamedTuple

from adjit._arrays.array import adopt, array, require_array
from adjit._arrays.copying import clone
from adjit._core import native, untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError, Error
from adjit._core.native import check, create, immortal, lib
from adjit._devices.device import Device, device_from_handle, get_device
from adjit._interop.streams import LEGACY_STREAM, Handle
from adjit._types.annotations import element_type
from adjit._types.scalars import SCALAR_TYPES

_VERSION = (1, 0)
_UNORDERED = -1  # as a stream

_CPU = 1
_CUDA = 2
_HOST_TYPES = (_CPU, 3)  # and pinned memory
_CUDA_TYPES = (_CUDA, 13)  # and managed memory

_FLAGS_OFFSET = 24  # in a versioned tensor
_FLAG_COPIED = 1 << 1

_SCALARS = {scalar._spelling_.encode(): scalar for scalar in SCALAR_TYPES}


def _python_function(name: str, *types: Any) -> Any:
    """With a prototype of its own, as those of ctypes.pythonapi are shared by all libraries."""
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


_new_capsule = _python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_is_named = _python_function("PyCapsule_IsValid", c_int, py_object, c_char_p)
_content = _python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_rename = _python_function("PyCapsule_SetName", c_int, py_object, c_char_p)


class _Form(NamedTuple):
    """One of DLPack's two structs. Capsules keep pointers to the names."""

    name: bytes
    used_name: bytes
    make: Any
    take: Any


_VERSIONED = _Form(
    immortal(b"dltensor_versioned"),
    immortal(b"used_dltensor_versioned"),
    lib.aj_array_to_dlpack,
    lib.aj_array_from_dlpack,
)
_LEGACY = _Form(
    immortal(b"dltensor"),
    immortal(b"used_dltensor"),
    lib.aj_array_to_legacy_dlpack,
    lib.aj_array_from_legacy_dlpack,
)


def make_capsule(source: array, stream: int | None = None, versioned: bool = False) -> Any:
    """`stream` is the consumer's CUstream. None orders nothing."""
    form = _VERSIONED if versioned else _LEGACY
    consumer = None if stream is None else Handle(source.device, stream)
    tensor = create(form.make, source._array_handle, consumer and consumer._handle)
    return _new_capsule(tensor, form.name, native.helper.aj_python_destroy_capsule)


def check_strides_for_torch(source: array) -> None:
    """PyTorch would end the process."""
    if min(source.strides) < 0:
        raise ArgumentError("PyTorch has no negative strides; share a clone() of the array")


def note_import(shared: array, origin: untracked.Origin | None = None) -> array:
    """`shared` is over another library's values, whose origin may be known."""
    if untracked.reading_scopes and not shared._is_alias():
        untracked.declare(shared._array_handle, origin or untracked.origin_of_import())
    return shared


def to_dlpack(wp_array: array) -> Any:
    """A legacy DLPack capsule over the array's memory, which can be consumed once.

    Prefer to give the array itself to the other library's from_dlpack(), which orders streams.
    """
    require_array(wp_array, "the argument of to_dlpack()")
    if "torch" in sys.modules:
        check_strides_for_torch(wp_array)
    untracked.note_export(wp_array._array_handle)
    return make_capsule(wp_array, LEGACY_STREAM if wp_array.device.is_cuda else None)


def place_of(source: array) -> tuple[int, int]:
    return (_CUDA, source.device.ordinal) if source.device.is_cuda else (_CPU, 0)


def device_at(place: tuple[int, int]) -> Device:
    kind, ordinal = map(int, place)
    if kind not in (*_HOST_TYPES, *_CUDA_TYPES):
        raise ArgumentTypeError(
            f"cannot share memory on DLPack device ({kind}, {ordinal}); use the CPU or CUDA"
        )
    return get_device("cpu" if kind in _HOST_TYPES else f"cuda:{ordinal}")


def _consumer_stream(device: Device, stream: Any) -> int | None:
    if stream is not None and (not isinstance(stream, int) or stream < _UNORDERED):
        raise ArgumentTypeError(f"a DLPack stream is None, -1 or a CUstream, not {stream!r}")
    if stream == _UNORDERED:
        return None
    if device.is_cuda:
        return stream or LEGACY_STREAM
    if stream is not None:
        raise ArgumentTypeError(f"the DLPack stream for the CPU is None, not {stream!r}")
    return None


def export(source: array, stream: Any, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    """array.__dlpack__(). The protocol wants a BufferError for what cannot be exported."""
    versioned = max_version is not None and max_version[0] >= _VERSION[0]
    try:
        device = source.device if dl_device is None else device_at(dl_device)
    except Error as error:
        raise BufferError(str(error)) from None
    stream = _consumer_stream(device, stream)
    copied = copy or device is not source.device
    if copied and copy is False:
        raise BufferError(
            f"an array on {source.device} cannot be shared on {device} without a copy"
        )
    if copied:
        source = clone(source, device, requires_grad=False)
    untracked.note_export(source._array_handle)
    try:
        if native.users_frame()[0].f_globals.get("__name__", "").startswith("torch."):
            check_strides_for_torch(source)
        capsule = make_capsule(source, stream, versioned)
    except (ArgumentError, ArgumentTypeError) as error:
        raise BufferError(str(error)) from None
    if copied and versioned:
        flags = ctypes.c_uint64.from_address(_content(capsule, _VERSIONED.name) + _FLAGS_OFFSET)
        flags.value |= _FLAG_COPIED
    return capsule


def take_capsule(capsule: Any, dtype: Any = None, flags: int = 0) -> array:
    form = next((form for form in (_VERSIONED, _LEGACY) if _is_named(capsule, form.name)), None)
    if form is None and type(capsule).__name__ == "PyCapsule":
        raise ArgumentError("the capsule holds no DLPack tensor; each can be consumed only once")
    if form is None:
        raise ArgumentTypeError(
            f"expected an object with __dlpack__ or a capsule, but got {type(capsule).__name__}"
        )
    dtype = None if dtype is None else element_type(dtype)
    spelling = None if dtype is None else dtype._spelling_.encode()
    tensor = _content(capsule, form.name)

    # Renamed first, so that an interrupt can leak the tensor but never delete it twice.
    _rename(capsule, form.used_name)
    try:
        handle = create(form.take, tensor, spelling, flags)
    except Error:
        _rename(capsule, form.name)
        raise
    info = native.ArrayInfo(ctypes.sizeof(native.ArrayInfo))
    check(lib.aj_array_describe(handle, ctypes.byref(info)))
    dtype = dtype or _SCALARS[info.dtype]
    return adopt(handle, dtype, device_from_handle(info.device))


def request_capsule(producer: Any) -> Any:
    """Has adjit's current stream wait for the producer's work."""
    device = device_at(producer.__dlpack_device__())
    stream = Handle(device).native if device.is_cuda else None
    try:
        return producer.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:
        return producer.__dlpack__(stream=stream)


def from_dlpack(source: Any, dtype: Any = None) -> array:
    """An array over the memory of an object with `__dlpack__`, or of a DLPack capsule.

    `dtype` may be a vector or matrix type, which takes up the last axes, or another integer type of
    the same width. No gradient is shared.
    """
    capsule = request_capsule(source) if hasattr(source, "__dlpack__") else source
    return note_import(take_capsule(capsule, dtype), untracked.origin_of(source))
