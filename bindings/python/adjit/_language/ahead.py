"""Compiling, on the spare cores, the kernels that a launch's caller goes on to name.

They are guesses, so no launch waits for them. What they leave is an entry in the cache.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import itertools
import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType

from adjit._core.native import lib
from adjit._devices.device import Device
from adjit._language.kernel import Kernel, Loaded, compile_loaded

_GUESSES_PER_CORE = 2

_guessed: weakref.WeakSet[Kernel] = weakref.WeakSet()
_waiting: deque[tuple[Kernel, Loaded, Device]] = deque()
_workers: set[threading.Thread] = set()


def compile_ahead(kernel: Kernel, device: Device, caller: FrameType) -> None:
    spare = lib.aj_spare_compilers()
    following = (each for each in _kernels_named_next(caller) if each is not kernel)
    for other in itertools.islice(following, spare * _GUESSES_PER_CORE):
        _guessed.add(other)
        # A mistake is raised at the launch of the kernel that has it, if that ever comes.
        with contextlib.suppress(Exception):
            _waiting.append((other, other._load(), device))
        other._loaded = None  # What it reads of the program's state counts as of its own launch.

    _workers.difference_update([each for each in list(_workers) if not each.is_alive()])
    for _ in range(min(len(_waiting), spare - len(_workers))):
        worker = threading.Thread(target=_compile_waiting, name="adjit compiler")
        with contextlib.suppress(RuntimeError):  # There may be no thread to be had.
            worker.start()
            _workers.add(worker)


def _compile_waiting() -> None:
    """From the far end, since the program itself compiles from the near one."""
    with contextlib.suppress(IndexError):
        while threading.main_thread().is_alive():
            kernel, loaded, device = _waiting.pop()
            if kernel._loaded is None:
                with contextlib.suppress(Exception):
                    compile_loaded([loaded], device)


def _finish() -> None:
    """A child must not inherit the locks of a compilation."""
    _waiting.clear()
    for worker in list(_workers):
        worker.join()


os.register_at_fork(before=_finish)


@functools.lru_cache(maxsize=256)
def _globals_named_in(code: CodeType) -> list[tuple[int, list[str]]]:
    """Each global with the attributes that follow it, and where it stands."""
    found: list[tuple[int, list[str]]] = []
    path: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            path = [step.argval]
            found.append((step.offset, path))
        elif step.opname == "LOAD_ATTR":
            path.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            path = []
    return found


def _kernels_named_next(frame: FrameType) -> Iterator[Kernel]:
    """Those not yet launched, among the globals and the attributes of global modules."""
    for offset, (name, *attributes) in _globals_named_in(frame.f_code):
        value = frame.f_globals.get(name) if offset > frame.f_lasti else None
        for attribute in attributes:
            value = vars(value).get(attribute) if isinstance(value, ModuleType) else None
        if isinstance(value, Kernel) and value._loaded is None and value not in _guessed:
            yield value
