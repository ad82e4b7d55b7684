"""One GPU's access to another's memory. The peer gains one-way access to the target's."""

from __future__ import annotations

from ctypes import byref, c_bool

from adjit._core.native import check, lib
from adjit._devices.device import DeviceLike, get_device

__all__ = [
    "ScopedMempoolAccess",
    "ScopedPeerAccess",
    "is_mempool_access_enabled",
    "is_mempool_access_supported",
    "is_peer_access_enabled",
    "is_peer_access_supported",
    "set_mempool_access_enabled",
    "set_peer_access_enabled",
]

_MEMORY = 1
_POOL = 2


def _query(target: DeviceLike, peer: DeviceLike, kind: int) -> tuple[bool, bool]:
    supported, enabled = c_bool(), c_bool()
    owner, accessor = get_device(target)._handle, get_device(peer)._handle
    check(lib.aj_peer_access_get(owner, accessor, kind, byref(supported), byref(enabled)))
    return supported.value, enabled.value


def _change(target: DeviceLike, peer: DeviceLike, kind: int, enable: bool) -> None:
    owner, accessor = get_device(target)._handle, get_device(peer)._handle
    check(lib.aj_peer_access_set(owner, accessor, kind, bool(enable)))


def is_peer_access_supported(target_device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether the peer can be given access to the target's memory."""
    return _query(target_device, peer_device, _MEMORY)[0]


def is_peer_access_enabled(target_device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether the peer has access to the target's memory."""
    return _query(target_device, peer_device, _MEMORY)[1]


def set_peer_access_enabled(
    target_device: DeviceLike, peer_device: DeviceLike, enable: bool
) -> None:
    """Let launches on the peer take the target's arrays, or stop them."""
    _change(target_device, peer_device, _MEMORY, enable)


def is_mempool_access_supported(target_device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether the peer can be given access to the target's memory pool."""
    return _query(target_device, peer_device, _POOL)[0]


def is_mempool_access_enabled(target_device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether the peer has been given access to the target's memory pool."""
    return _query(target_device, peer_device, _POOL)[1]


def set_mempool_access_enabled(
    target_device: DeviceLike, peer_device: DeviceLike, enable: bool
) -> None:
    """Let launches on the peer take the arrays that adjit allocated on the target, or stop them."""
    _change(target_device, peer_device, _POOL, enable)


class _ScopedAccess:
    _kind: int

    def __init__(self, target_device: DeviceLike, peer_device: DeviceLike, enable: bool) -> None:
        self.target_device = get_device(target_device)
        self.peer_device = get_device(peer_device)
        self.enable = enable
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        _, enabled = _query(self.target_device, self.peer_device, self._kind)
        _change(self.target_device, self.peer_device, self._kind, self.enable)
        self._outer.append(enabled)

    def __exit__(self, *exception: object) -> None:
        _change(self.target_device, self.peer_device, self._kind, self._outer.pop())


class ScopedPeerAccess(_ScopedAccess):
    """set_peer_access_enabled() inside a `with` block."""

    _kind = _MEMORY


class ScopedMempoolAccess(_ScopedAccess):
    """set_mempool_access_enabled() inside a `with` block."""

    _kind = _POOL
