"""Saving kernels as a bundle, which Module.load() and C programs run with no compiler."""

from __future__ import annotations

import ctypes
import gc
import os
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import check, lib
from adjit._language.kernel import Kernel, TextKernel, kernels_of
from adjit._language.options import Module, find_module

__all__ = ["save_bundle"]


def save_bundle(
    path: str | os.PathLike[str],
    kernels: Module | ModuleType | str | Iterable[Kernel] | Mapping[str, Kernel] | None = None,
    targets: str | Iterable[str] | None = None,
) -> None:
    """Compile kernels and their adjoints ahead of time, into one file.

    `kernels` is a module, by default the caller's, or a list of kernels, or a dictionary that
    gives them new names. `targets` are CPU levels and GPU architectures, such as "avx2" and
    "sm_90"; by default, every level of this machine's CPU architecture, and its GPUs.
    """
    if kernels is None or isinstance(kernels, (Module, ModuleType, str)):
        module = find_module(kernels)
        gc.collect()  # A kernel that was defined again lingers until then.
        chosen = kernels_of(module)
        if not chosen:
            raise ArgumentError(f"module '{module.name}' has no kernel to save")
    elif isinstance(kernels, Mapping):
        chosen = [_renamed(_checked(kernel), name) for name, kernel in kernels.items()]
    else:
        listed: Any = kernels if isinstance(kernels, Iterable) else [kernels]
        chosen = [_checked(kernel) for kernel in listed]

    if targets is not None and not isinstance(targets, str):
        targets = ",".join(_target_name(target) for target in targets)
    loaded = [kernel._load() for kernel in chosen]
    handles = (ctypes.c_void_p * len(loaded))(*(each._handle for each in loaded))
    names = None if targets is None else targets.encode()
    check(lib.aj_bundle_save(os.fsencode(path), names, handles, len(loaded)))


def _checked(kernel: object) -> Kernel:
    if not isinstance(kernel, Kernel):
        raise ArgumentTypeError(f"a bundle holds kernels, not {kernel!r}")
    return kernel


def _target_name(target: object) -> str:
    if not isinstance(target, str):
        raise ArgumentTypeError(f"a target is a name such as 'avx2' or 'sm_90', not {target!r}")
    return target


def _renamed(kernel: Kernel, name: str) -> Kernel:
    if name == kernel.key:
        return kernel
    if not isinstance(name, str) or isinstance(kernel, TextKernel):
        raise ArgumentTypeError(f"cannot name {kernel!r} {name!r}: only a @kernel takes a new name")
    return kernel._variation(name, kernel._definition)
