"""Copies between arrays, whole or in part, on any devices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from adjit._arrays.array import array, require_array
from adjit._arrays.creation import allocate_like
from adjit._core import native
from adjit._core.errors import ArgumentError
from adjit._core.native import check, lib
from adjit._devices.device import DeviceLike
from adjit._types import layout
from adjit._types.annotations import size_in_bytes
from adjit._types.layout import Shape

if TYPE_CHECKING:
    from adjit._devices.stream import Stream


def _window(whole: array, offset: int, count: int, role: str) -> array:
    """`count` elements from `offset`, in row-major order."""
    if offset < 0 or count < 0 or offset + count > whole.size:
        raise ArgumentError(
            f"cannot copy {count} elements at offset {offset}: the {role} has {whole.size}"
        )
    return whole._view(*layout.select(slice(offset, offset + count), *_flat_layout(whole, role)))


def _flat_layout(whole: array, role: str) -> tuple[Shape, Shape]:
    if whole.ndim == 1:
        return whole.shape, whole.strides
    if not whole.is_contiguous:
        raise ArgumentError(f"the {role} is not contiguous, so a copy needs equal shapes")
    return (whole.size,), (size_in_bytes(whole.dtype),)


def _check_stream(stream: Stream, dest: array, src: array) -> None:
    gpus = [each.device for each in (dest, src) if each.device.is_cuda]
    if gpus and stream.device not in gpus:
        raise ArgumentError(
            f"a copy from {src.device} to {dest.device} cannot go on a stream of {stream.device}"
        )


def _copy_indexed(dest: Any, src: Any, has_options: bool) -> None:
    for each in (dest, src):
        require_array(each.data if hasattr(each, "_copy_to_") else each, "each side of a copy")
    if has_options or (dest.shape, dest.dtype._spelling_) != (src.shape, src.dtype._spelling_):
        raise ArgumentError(
            f"an indexed array is copied whole, between equal shapes and types, not from {src!r}"
            f" to {dest!r}"
        )
    if isinstance(src, array):
        dest._copy_from_(src)
    else:
        src._copy_to_(dest)


def copy(
    dest: Any,
    src: Any,
    dest_offset: int = 0,
    src_offset: int = 0,
    count: int = 0,
    stream: Stream | None = None,
) -> None:
    """Copy `count` elements, by default all of `src`, between any devices. A tape records it."""
    if hasattr(src, "_copy_to_") or hasattr(dest, "_copy_from_"):
        return _copy_indexed(dest, src, bool(dest_offset or src_offset or count or stream))
    require_array(dest, "the destination")
    require_array(src, "the source")
    if stream is not None:
        from adjit._devices.stream import queued_on

        with queued_on(stream):
            _check_stream(stream, dest, src)
            return copy(dest, src, dest_offset, src_offset, count)
    if dest_offset or src_offset or count:
        dest_offset, src_offset, count = layout.as_integers(
            (dest_offset, src_offset, count), "a copy's (dest_offset, src_offset, count)"
        )
    count = count or max(src.size - src_offset, 0)
    if dest_offset or src_offset or count != src.size or count != dest.size:
        dest = _window(dest, dest_offset, count, "destination")
        src = _window(src, src_offset, count, "source")
    elif dest.shape != src.shape and src.is_contiguous:
        src = src.reshape(dest.shape)
    elif dest.shape != src.shape:
        dest = dest.reshape(src.shape)
    check(lib.aj_array_copy(dest._array_handle, src._array_handle))


def clone(
    src: Any,
    device: DeviceLike = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> array:
    """A contiguous copy. What is not given is as in `src`. A tape records it."""
    result = allocate_like(src, device, requires_grad, pinned, retain_grad, native.UNINITIALIZED)
    copy(result, src)
    return result
