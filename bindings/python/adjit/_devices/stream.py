"""Streams and events. A GPU runs the work on one stream in order; the CPU has neither."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_bool, c_double
from typing import Any
from weakref import WeakValueDictionary

from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import EVENT_TIMED, Owner, check, create, lib
from adjit._devices.device import Device, DeviceLike, ScopedDevice, get_device

__all__ = [
    "Event",
    "ScopedStream",
    "Stream",
    "get_event_elapsed_time",
    "get_stream",
    "record_event",
    "set_stream",
    "synchronize_event",
    "synchronize_stream",
    "wait_event",
    "wait_stream",
]

_HIGH_PRIORITY = -1
_USUAL_PRIORITY = 0


def _handle_of(value: Any, kind: type[Stream] | type[Event]) -> int:
    if not isinstance(value, kind):
        raise ArgumentTypeError(f"expected an adjit {kind.__name__}, but got {value!r}")
    return value._handle


def _is_done(query: Any, handle: int) -> bool:
    done = c_bool()
    check(query(handle, byref(done)))
    return done.value


class Event(Owner):
    """A point in a stream's work. With `enable_timing`, it also notes when that was reached."""

    def __init__(self, device: DeviceLike = None, *, enable_timing: bool = False) -> None:
        self.device = get_device(device)
        flags = EVENT_TIMED if enable_timing else 0
        self._own(create(lib.aj_event_create, self.device._handle, flags), lib.aj_event_release)

    @property
    def is_complete(self) -> bool:
        """Whether the work before its last record has finished."""
        return _is_done(lib.aj_event_is_done, self._handle)


class Stream(Owner):
    """A queue of work on a GPU. A `priority` of -1 runs before the usual 0.

    With `cuda_stream`, it borrows that CUstream, which must outlive it.
    """

    def __init__(
        self, device: DeviceLike = None, priority: int = 0, *, cuda_stream: int | None = None
    ) -> None:
        self.priority = max(_HIGH_PRIORITY, min(operator.index(priority), _USUAL_PRIORITY))
        owner = get_device(device)
        if cuda_stream is None:
            self._adopt(owner, create(lib.aj_stream_create, owner._handle, self.priority))
        else:
            self._adopt(owner, create(lib.aj_stream_wrap, owner._handle, cuda_stream))

    def _adopt(self, device: Device, handle: int) -> None:
        self.device = device
        self._own(handle, lib.aj_stream_release)
        self.cuda_stream: int = lib.aj_stream_native(handle) or 0
        _known_streams.setdefault((device, self.cuda_stream), self)

    def __repr__(self) -> str:
        return f"Stream({self.device!r}, cuda_stream={self.cuda_stream:#x})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(self.cuda_stream)

    @property
    def is_complete(self) -> bool:
        """Whether all its queued work has finished."""
        return _is_done(lib.aj_stream_is_done, self._handle)

    @property
    def is_capturing(self) -> bool:
        return self.device.is_capturing

    def record_event(self, event: Event | None = None) -> Event:
        """Mark the end of the work queued so far, with a new event unless one is given."""
        event = Event(self.device) if event is None else event
        check(lib.aj_event_record(_handle_of(event, Event), self._handle))
        return event

    def wait_event(self, event: Event) -> None:
        """Make later work wait for the event. The caller does not wait."""
        check(lib.aj_stream_wait_event(self._handle, _handle_of(event, Event)))

    def wait_stream(self, other_stream: Stream, event: Event | None = None) -> None:
        """Make later work wait for what the other stream has queued, and record `event` there."""
        other = _handle_of(other_stream, Stream)
        if event is None:
            check(lib.aj_stream_wait_stream(self._handle, other))
        else:
            self.wait_event(other_stream.record_event(event))


# So that get_stream() returns the object that was set, while that exists.
_known_streams: WeakValueDictionary[tuple[Device, int], Stream] = WeakValueDictionary()


def get_stream(device: DeviceLike = None) -> Stream:
    """This thread's current stream on a GPU."""
    owner = get_device(device)
    stream = Stream.__new__(Stream)
    stream.priority = _USUAL_PRIORITY
    stream._adopt(owner, create(lib.aj_device_get_stream, owner._handle))
    return _known_streams.get((owner, stream.cuda_stream), stream)


def set_stream(stream: Stream, device: DeviceLike = None, sync: bool = False) -> None:
    """Make it this thread's current stream on its GPU. With `sync`, it waits for the old one."""
    handle = _handle_of(stream, Stream)
    if device is not None and get_device(device) is not stream.device:
        raise ArgumentError(f"the stream belongs to {stream.device}, not {device}")
    if sync:
        stream.wait_stream(get_stream(stream.device))
    check(lib.aj_device_set_stream(stream.device._handle, handle))


@contextmanager
def queued_on(stream: Stream | None) -> Iterator[None]:
    """What a `stream` argument does: the work goes there, and nothing waits for anything."""
    if stream is None:
        yield
        return
    _handle_of(stream, Stream)
    outer = get_stream(stream.device)
    set_stream(stream)
    try:
        yield
    finally:
        set_stream(outer)


class ScopedStream:
    """Makes a stream and its GPU the current ones inside a `with` block. None does nothing.

    With `sync_enter` it first waits for the outer stream, and with `sync_exit` the outer stream
    then waits for it.
    """

    def __init__(
        self, stream: Stream | None, sync_enter: bool = True, sync_exit: bool = False
    ) -> None:
        if stream is not None:
            _handle_of(stream, Stream)
        self.stream = stream
        self.sync_enter = sync_enter
        self.sync_exit = sync_exit
        self._outer: list[tuple[Stream, ScopedDevice]] = []

    def __enter__(self) -> Stream | None:
        if self.stream is not None:
            outer = get_stream(self.stream.device)
            set_stream(self.stream, sync=self.sync_enter)
            scope = ScopedDevice(self.stream.device)
            scope.__enter__()
            self._outer.append((outer, scope))
        return self.stream

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            outer, scope = self._outer.pop()
            scope.__exit__()
            set_stream(outer, sync=self.sync_exit)


def record_event(event: Event | None = None) -> Event:
    """Stream.record_event() on the current stream."""
    return get_stream().record_event(event)


def wait_event(event: Event) -> None:
    """Stream.wait_event() on the current stream."""
    get_stream().wait_event(event)


def wait_stream(other_stream: Stream, event: Event | None = None) -> None:
    """Stream.wait_stream() on the current stream."""
    get_stream().wait_stream(other_stream, event)


def synchronize_stream(stream_or_device: Stream | DeviceLike = None) -> None:
    """Wait for a stream, or a device's current one, and raise any fault in its work."""
    if not isinstance(stream_or_device, Stream):
        if get_device(stream_or_device).is_cpu:
            return
        stream_or_device = get_stream(stream_or_device)
    check(lib.aj_stream_synchronize(stream_or_device._handle))


def synchronize_event(event: Event) -> None:
    """Wait for the work before the event's last record."""
    check(lib.aj_event_synchronize(_handle_of(event, Event)))


def get_event_elapsed_time(start_event: Event, end_event: Event, synchronize: bool = True) -> float:
    """The milliseconds between two timed events. It always waits for both."""
    seconds = c_double()
    start, end = _handle_of(start_event, Event), _handle_of(end_event, Event)
    check(lib.aj_event_elapsed(start, end, byref(seconds)))
    return 1e3 * seconds.value
