"""Ordering adjit's current stream with another library's, which is known by its CUstream."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from adjit._core.native import Owner, check, create, lib
from adjit._devices.device import Device

# The protocols forbid 0, CUDA's other name for this stream.
LEGACY_STREAM = 1


class Handle(Owner):
    """An aj_stream: the given CUstream, or else the device's current stream.

    Unlike a Stream, it never becomes the object that get_stream() returns.
    """

    def __init__(self, device: Device, native: int | None = None) -> None:
        if native is None:
            handle = create(lib.aj_device_get_stream, device._handle)
        else:
            handle = create(lib.aj_stream_wrap, device._handle, native)
        self._own(handle, lib.aj_stream_release)

    @property
    def native(self) -> int:
        return lib.aj_stream_native(self._handle) or LEGACY_STREAM

    def wait_for(self, other: Handle) -> None:
        if self.native != other.native:
            check(lib.aj_stream_wait_stream(self._handle, other._handle))


def wait_for(device: Device, native: int | None) -> None:
    """Have adjit's later work wait for what is queued on that stream, if there is one."""
    if native is not None:
        Handle(device).wait_for(Handle(device, native))


@contextmanager
def in_order_with(device: Device, native: int | None) -> Iterator[None]:
    """The work of the block acts as if it were queued on that stream, if there is one."""
    if native is None:
        yield
        return
    ours = Handle(device)
    theirs = Handle(device, native)
    ours.wait_for(theirs)
    try:
        yield
    finally:
        theirs.wait_for(ours)
