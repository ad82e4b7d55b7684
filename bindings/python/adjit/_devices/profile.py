"""The time of each kernel, adjoint, copy and compilation."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable
from dataclasses import dataclass

from adjit._core.errors import Error
from adjit._core.native import Activity, ActivityCallback, Owner, check, create, lib, take_text
from adjit._devices import device as devices

__all__ = [
    "TIMING_ALL",
    "TIMING_GRAPH",
    "TIMING_KERNEL",
    "TIMING_KERNEL_BUILTIN",
    "TIMING_MEMCPY",
    "TIMING_MEMSET",
    "Profile",
    "TimingResult",
    "timing_begin",
    "timing_end",
    "timing_print",
]

TIMING_KERNEL = 1
TIMING_KERNEL_BUILTIN = 2
TIMING_MEMCPY = 4
TIMING_MEMSET = 8
TIMING_GRAPH = 16
TIMING_ALL = 0xFFFFFFFF

_TABLE, _TRACE = range(2)

# By aj_activity_kind, from 1: the kind's name, and its flag.
_KINDS = (
    ("launch", TIMING_KERNEL),
    ("own launch", TIMING_KERNEL_BUILTIN),
    ("copy", TIMING_MEMCPY),
    ("fill", TIMING_MEMSET),
    ("graph", TIMING_GRAPH),
    ("compile", 0),
)
_FLAGS = dict(_KINDS)


@dataclass(frozen=True)
class Timed:
    """One piece of work. Times are in milliseconds, and `start` counts from the profile's."""

    kind: str
    device: devices.Device
    name: str
    purpose: str
    start: float
    elapsed: float


class Profile(Owner):
    """Times all work, of all threads, in a `with` block. Printing it gives a table."""

    def __enter__(self) -> Profile:
        if self._handle:
            raise Error("a Profile measures one block; make another")
        self._own(create(lib.aj_profile_begin), lib.aj_profile_release)
        return self

    def __exit__(self, kind: object = None, *exception: object) -> None:
        status = lib.aj_profile_end(self._handle)
        if kind is None:
            check(status)

    def _begun(self) -> int:
        if not self._handle:
            raise Error("the Profile has measured nothing; use it in a `with` statement")
        return self._handle

    def __str__(self) -> str:
        return take_text(lib.aj_profile_report, self._begun(), _TABLE).rstrip()

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a timeline as JSON, which Perfetto and Chrome's trace viewer open."""
        trace = take_text(lib.aj_profile_report, self._begun(), _TRACE)
        with open(path, "w", encoding="utf-8") as file:
            file.write(trace)

    @property
    def activities(self) -> list[Timed]:
        """All that was timed, in the order in which the calls returned."""
        found: list[tuple[int, int, bytes, bytes, float, float]] = []

        def visit(address: int, _: int) -> None:
            each = Activity.from_address(address)
            found.append((each.kind, each.device, each.name, each.purpose, each.start, each.time))

        check(lib.aj_profile_list(self._begun(), ActivityCallback(visit), ctypes.c_void_p()))
        named = {
            handle: devices.get_device(lib.aj_device_name(handle).decode())
            for handle in {each[1] for each in found}
        }
        return [
            Timed(_KINDS[kind - 1][0], named[on], name.decode(), use.decode(), 1e3 * at, 1e3 * time)
            for kind, on, name, use, at, time in found
        ]


@dataclass
class TimingResult:
    """What timing_end() lists. `filter` is a TIMING_ flag, and `elapsed` is in milliseconds."""

    device: devices.Device
    name: str
    filter: int
    elapsed: float


_open_timings: list[tuple[Profile, int]] = []


def timing_begin(cuda_filter: int = TIMING_ALL, synchronize: bool = True) -> None:
    """Start timing the kinds of work in `cuda_filter`, on every device. Timings may nest."""
    if synchronize:
        devices.synchronize()
    _open_timings.append((Profile().__enter__(), cuda_filter))


def _timing_name(work: Timed) -> str:
    if work.kind == "launch":
        return f"{'backward' if 'adjoint' in work.purpose else 'forward'} kernel {work.name}"
    return f"builtin kernel {work.name}" if work.kind == "own launch" else work.name


def timing_end(synchronize: bool = True) -> list[TimingResult]:
    """End the latest timing, and list its work. It always waits for that work."""
    if not _open_timings:
        raise Error("timing_end() needs a timing_begin() before it")
    profile, wanted = _open_timings.pop()
    profile.__exit__()
    if synchronize:
        devices.synchronize()
    return [
        TimingResult(work.device, _timing_name(work), _FLAGS[work.kind], work.elapsed)
        for work in profile.activities
        if _FLAGS[work.kind] & wanted
    ]


def timing_print(results: Iterable[TimingResult], indent: str = "") -> None:
    """Print the calls and the time for each name and device, slowest first."""
    times: dict[tuple[str, str], list[float]] = {}
    for result in results:
        times.setdefault((str(result.device), result.name), []).append(result.elapsed)
    print(f"{indent}{'ms':>12} {'calls':>8}  device  activity")
    for (device, name), each in sorted(times.items(), key=lambda item: -sum(item[1])):
        print(f"{indent}{sum(each):12.4f} {len(each):8}  {device:6}  {name}")
