"""Timing a block of code."""

from __future__ import annotations

import builtins
import time
from _thread import _local
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from adjit._devices import device
from adjit._devices.profile import TimingResult, timing_begin, timing_end, timing_print

__all__ = ["ScopedTimer"]

_INDENT = "    "


class _Nesting(_local):
    depth = 0  # of this thread's timers that will print


_nesting = _Nesting()


class ScopedTimer:
    """Measures a `with` block in milliseconds, into `elapsed`.

    It prints the time and `extra_msg` if `print`, and appends the time to `dict[name]`. GPU work is
    only queued when its launch returns; with `synchronize`, the timer waits for it. `detailed`
    prints a profile of the block's Python, and `use_nvtx` marks the block for NVIDIA's profilers,
    with the nvtx package. With TIMING_ flags in `cuda_filter`, `timing_results` lists that work,
    and `report_func` prints it. `skip_tape` changes nothing.
    """

    enabled = True

    def __init__(
        self,
        name: str,
        active: bool = True,
        print: bool = True,
        detailed: bool = False,
        dict: dict[str, list[float]] | None = None,
        use_nvtx: bool = False,
        color: int | str = "rapids",
        synchronize: bool = False,
        cuda_filter: int = 0,
        report_func: Any = None,
        skip_tape: bool = False,
    ) -> None:
        self.name = name
        self.active = active and self.enabled
        self.elapsed = 0.0
        self.extra_msg = ""
        self._print = print
        self._detailed = detailed
        self._record = dict
        self._nvtx_color = color if use_nvtx else None
        self._synchronize = synchronize
        self._filter = cuda_filter
        self._report = report_func or timing_print
        self.timing_results: list[TimingResult] = []
        if dict is not None:
            dict.setdefault(name, [])

    def _wait(self) -> None:
        if self._synchronize:
            device.synchronize()

    def _end_timing(self) -> None:
        self.timing_results = timing_end()

    def _start_profilers(self) -> ExitStack:
        with ExitStack() as started:
            if self._filter:
                timing_begin(self._filter)
                started.callback(self._end_timing)
            if self._nvtx_color is not None:
                nvtx = import_module("nvtx")
                started.enter_context(nvtx.annotate(self.name, color=self._nvtx_color))
            if self._detailed:
                profile = import_module("cProfile").Profile()
                started.callback(profile.print_stats, "tottime")
                started.enter_context(profile)
            return started.pop_all()

    def __enter__(self) -> ScopedTimer:
        if self.active:
            self._wait()
            self._profilers = self._start_profilers()
            _nesting.depth += bool(self._print)
            self._start = time.perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.active:
            return
        _nesting.depth -= bool(self._print)
        with self._profilers:
            self._wait()
            self.elapsed = 1e3 * (time.perf_counter() - self._start)
        if self._record is not None:
            self._record.setdefault(self.name, []).append(self.elapsed)
        if self._print:
            if self.timing_results:
                self._report(self.timing_results, indent=_INDENT * _nesting.depth)
            report = f"{self.name} took {self.elapsed:.2f} ms {self.extra_msg}".rstrip()
            builtins.print(_INDENT * _nesting.depth + report)
