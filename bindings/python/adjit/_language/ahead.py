"""Compiling, beside a kernel's first launch, the kernels that its caller goes on to name."""

from __future__ import annotations

import contextlib
import dis
import itertools
import weakref
from collections.abc import Iterator
from types import FrameType, ModuleType

from adjit._core.native import lib
from adjit._devices.device import Device
from adjit._language.kernel import Kernel, compile_kernels

_in_cache: weakref.WeakSet[Kernel] = weakref.WeakSet()


def compile_ahead(kernel: Kernel, device: Device, caller: FrameType) -> None:
    spare = 0 if kernel in _in_cache else lib.aj_spare_compilers()
    following = (each for each in _kernels_named_next(caller) if each is not kernel)
    others = list(itertools.islice(following, spare))
    if not others:
        return

    # A mistake is raised at the launch of the kernel that has it, if that ever comes.
    with contextlib.suppress(Exception):
        compile_kernels([kernel, *others], device)
    for other in others:
        other._loaded = None  # What it reads of the program's state counts as of its own launch.
        _in_cache.add(other)


def _kernels_named_next(frame: FrameType) -> Iterator[Kernel]:
    """Those not yet launched, among the globals and the attributes of global modules."""
    seen = set(_in_cache)
    value = None
    for step in dis.get_instructions(frame.f_code):
        if step.offset <= frame.f_lasti:
            continue
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            value = frame.f_globals.get(step.argval)
        elif step.opname == "LOAD_ATTR" and isinstance(value, ModuleType):
            value = vars(value).get(step.argval)
        elif step.opname != "EXTENDED_ARG":
            value = None
        if isinstance(value, Kernel) and value._loaded is None and value not in seen:
            seen.add(value)
            yield value
