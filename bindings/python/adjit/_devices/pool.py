"""A GPU's memory pool, from which arrays are made and released without waiting."""

from __future__ import annotations

from adjit._core.errors import ArgumentError, Error
from adjit._core.native import PoolInfo, check, lib
from adjit._devices.device import DeviceLike, get_device

__all__ = [
    "ScopedMempool",
    "get_mempool_release_threshold",
    "get_mempool_used_mem_current",
    "get_mempool_used_mem_high",
    "is_mempool_enabled",
    "is_mempool_supported",
    "set_mempool_enabled",
    "set_mempool_release_threshold",
]

_KEEP_EVERYTHING = 2**64 - 1


def _figures(device: DeviceLike) -> PoolInfo:
    owner = get_device(device)
    info = owner._pool()
    if not info.supported:
        raise (ArgumentError if owner.is_cpu else Error)(f"{owner} has no memory pool")
    return info


def is_mempool_supported(device: DeviceLike = None) -> bool:
    """Whether the device has a pool. The CPU has none."""
    return get_device(device).is_mempool_supported


def is_mempool_enabled(device: DeviceLike = None) -> bool:
    """Whether new arrays come from the device's pool."""
    return get_device(device).is_mempool_enabled


def set_mempool_enabled(device: DeviceLike, enable: bool) -> None:
    """Choose whether new arrays come from the pool. Those that exist stay valid."""
    check(lib.aj_pool_set_enabled(get_device(device)._handle, bool(enable)))


def get_mempool_release_threshold(device: DeviceLike = None) -> int:
    """How many free bytes the pool keeps, instead of giving them back to the system."""
    return int(_figures(device).threshold)


def set_mempool_release_threshold(device: DeviceLike, threshold: float) -> None:
    """Set that threshold in bytes, or from 0 to 1 as a share of the device's memory."""
    owner = get_device(device)
    if not threshold >= 0:
        raise ArgumentError(f"a threshold cannot be {threshold}")
    count = threshold * owner.total_memory if threshold <= 1 else threshold
    check(lib.aj_pool_set_threshold(owner._handle, int(min(count, _KEEP_EVERYTHING))))


def get_mempool_used_mem_current(device: DeviceLike = None) -> int:
    """The bytes of the pool that are in use."""
    return int(_figures(device).used_bytes)


def get_mempool_used_mem_high(device: DeviceLike = None) -> int:
    """The most bytes of the pool that have been in use at once."""
    return int(_figures(device).peak_used_bytes)


class ScopedMempool:
    """Turns a device's pool on or off inside a `with` block."""

    def __init__(self, device: DeviceLike, enable: bool) -> None:
        self.device = get_device(device)
        self.enable = enable

    def __enter__(self) -> None:
        self._outer = self.device.is_mempool_enabled
        set_mempool_enabled(self.device, self.enable)

    def __exit__(self, *exception: object) -> None:
        set_mempool_enabled(self.device, self._outer)
