"""The bytes of an aj_launch_config."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from adjit._core.errors import ArgumentError
from adjit._core.native import LAUNCH_CONFIG_FORMAT, LAUNCH_TILED, MAX_DIMS, address_of
from adjit._types.layout import ShapeLike, as_shape

if TYPE_CHECKING:
    from adjit._devices.device import Device

_CONFIG = struct.Struct(LAUNCH_CONFIG_FORMAT)
_MOST_KEPT = 1024
_EXTENT_BYTES = 8
_CAUSE = struct.Struct("=Q")  # the last field
_START_BYTES = _CONFIG.size - MAX_DIMS * _EXTENT_BYTES - _CAUSE.size


class Blocks(tuple[int, ...]):
    """A dim that counts blocks, not threads."""


def _pack(device: int, flags: int, block_dim: int, extents: tuple[int, ...]) -> bytes:
    ndim = len(extents)
    padding = (0,) * (MAX_DIMS - ndim)
    return _CONFIG.pack(_CONFIG.size, flags, device, ndim, block_dim, *extents, *padding, 0)


def plain_packers(device: int) -> dict[int, Callable[..., bytes]]:
    """By rank, what packs the config of a launch with no options from its extents alone.

    They take only the low half of each, and so refuse those that are negative or huge.
    """
    packers: dict[int, Callable[..., bytes]] = {}
    for ndim in range(1, MAX_DIMS + 1):
        layout = f"<{_START_BYTES}s{'I4x' * ndim}{(MAX_DIMS - ndim) * _EXTENT_BYTES + _CAUSE.size}x"
        start = _pack(device, 0, 0, (0,) * ndim)[:_START_BYTES]
        packers[ndim] = partial(struct.Struct(layout).pack, start)
    return packers


def launch_config(dim: ShapeLike, device: Device, flags: int, block_dim: int | None) -> bytes:
    block_dim = 0 if block_dim is None else block_dim
    if type(dim) is Blocks:
        flags |= LAUNCH_TILED
    if not flags and type(block_dim) is int and not block_dim and isinstance(dim, (tuple, list)):
        try:
            return device._plain_packers[len(dim)](*dim)
        except (struct.error, KeyError, TypeError):
            pass
    extents = (dim,) if isinstance(dim, int) else dim
    if not isinstance(extents, tuple) or not extents:
        extents = as_shape(dim, "dim")
    try:
        return _pack(device._handle, flags, block_dim, extents)
    except (struct.error, TypeError):
        as_shape(dim, "dim")
        raise ArgumentError(f"block_dim needs a small integer, but got {block_dim!r}") from None


def plain_config(extent: int, device: Device) -> bytes:
    """The config of a 1D launch with no options. The device keeps it for the next such launch."""
    if len(device._plain_configs) >= _MOST_KEPT:
        device._plain_configs.clear()
    config = device._plain_configs[extent] = launch_config((extent,), device, 0, 0)
    return config


def with_untracked(config: bytes, cause: bytearray) -> bytes:
    """The config of a launch that has an untracked value. `cause` must outlive the launch."""
    return config[: -_CAUSE.size] + _CAUSE.pack(address_of(cause))
