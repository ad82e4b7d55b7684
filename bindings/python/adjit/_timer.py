"""Timing a block of code."""

from __future__ import annotations

import builtins
import time

from adjit import _device

__all__ = ["ScopedTimer"]


class ScopedTimer:
    """Measures a `with` block in milliseconds, into `elapsed`.

    It prints the time if `print`, and appends it to `dict[name]`. GPU work is only queued when its
    launch returns; with `synchronize`, the timer waits for it.
    """

    enabled = True

    def __init__(
        self,
        name: str,
        active: bool = True,
        print: bool = True,
        *,
        dict: dict[str, list[float]] | None = None,
        synchronize: bool = False,
    ) -> None:
        self.name = name
        self.active = active and self.enabled
        self.elapsed = 0.0
        self._print = print
        self._record = dict
        self._synchronize = synchronize

    def _milliseconds(self) -> float:
        if self._synchronize:
            _device.synchronize()
        return 1e3 * time.perf_counter()

    def __enter__(self) -> ScopedTimer:
        if self.active:
            self._start = self._milliseconds()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.active:
            return
        self.elapsed = self._milliseconds() - self._start
        if self._record is not None:
            self._record.setdefault(self.name, []).append(self.elapsed)
        if self._print:
            builtins.print(f"{self.name} took {self.elapsed:.2f} ms")
