"""How large a launch must be to fill a device."""

from __future__ import annotations

from adjit._core.errors import ArgumentTypeError
from adjit._devices.device import DeviceLike, get_device
from adjit._language.kernel import Kernel

__all__ = ["get_suggested_block_size"]

# What a multiprocessor's 65,536 registers hold at 64 for each thread.
_RESIDENT_THREADS = 1024


def get_suggested_block_size(kernel: Kernel, device: DeviceLike = None) -> tuple[int, int]:
    """The kernel's `block_dim`, and about how many such blocks fill the device. (1, 1) on the CPU.

    It is an estimate, since a kernel has no binary until a launch gives it arguments.
    """
    if not isinstance(kernel, Kernel):
        raise ArgumentTypeError(f"expected a function made by @kernel, but got {kernel!r}")
    target = get_device(device)
    if target.is_cpu:
        return 1, 1
    block_dim = kernel.options.get("block_dim") or kernel.module.options["block_dim"]
    return block_dim, target.sm_count * (_RESIDENT_THREADS // block_dim)
