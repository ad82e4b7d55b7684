"""Devices, and the one that calls use when they name none."""

from __future__ import annotations

from typing import TypeAlias

from adjit._errors import ArgumentTypeError
from adjit._native import check, create, lib


class Device:
    """The CPU or one CUDA device. Get it from get_device(). It equals its name."""

    def __init__(self, handle: int) -> None:
        self._handle = handle
        self.alias: str = lib.aj_device_name(handle).decode()
        self.is_cpu = self.alias == "cpu"
        self.is_cuda = not self.is_cpu
        self.ordinal = -1 if self.is_cpu else int(self.alias.partition(":")[2])

    def __str__(self) -> str:
        return self.alias

    def __repr__(self) -> str:
        return repr(self.alias)

    def __hash__(self) -> int:
        return hash(self.alias)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return other == self.alias or (other == "cuda" and self.ordinal == 0)
        return self is other


DeviceLike: TypeAlias = Device | str | None

_by_handle: dict[int, Device] = {}

# Every way in which a device has been named. None stands for the current one.
known_devices: dict[DeviceLike, Device] = {}


def device_from_handle(handle: int) -> Device:
    return _by_handle.get(handle) or _by_handle.setdefault(handle, Device(handle))


def get_device(ident: DeviceLike = None) -> Device:
    """Find "cpu", "cuda" or "cuda:N". None gives the current device, at first a GPU if any."""
    if isinstance(ident, Device):
        return ident
    if ident is not None and not isinstance(ident, str):
        raise ArgumentTypeError(f'a device is a name such as "cpu" or "cuda:0", not {ident!r}')
    if ident not in known_devices:
        name = None if ident is None else ident.encode()
        known_devices[ident] = device_from_handle(create(lib.aj_device_get, name))
    return known_devices[ident]


def set_device(ident: DeviceLike) -> None:
    """Make a device the current one."""
    known_devices[None] = get_device(ident)


def get_devices() -> list[Device]:
    """The CPU, then each usable GPU."""
    devices: list[Device] = []
    while handle := lib.aj_device_at(len(devices)):
        devices.append(device_from_handle(handle))
    return devices


def get_cuda_devices() -> list[Device]:
    """Each usable GPU."""
    return get_devices()[1:]


def get_cuda_device_count() -> int:
    """How many GPUs are usable."""
    return len(get_cuda_devices())


def get_preferred_device() -> Device:
    """The first GPU if there is one, else the CPU."""
    return device_from_handle(create(lib.aj_device_get, None))


def is_cuda_available() -> bool:
    """Whether there is a usable GPU."""
    return bool(lib.aj_device_at(1))


def is_cpu_available() -> bool:
    """Always true."""
    return True


def synchronize_device(device: DeviceLike = None) -> None:
    """Wait for a device's queued work, and raise any fault in it."""
    check(lib.aj_device_synchronize(get_device(device)._handle))


def synchronize() -> None:
    """Wait for the queued work of every device in use."""
    for device in list(_by_handle.values()):
        synchronize_device(device)


def init() -> None:
    """Find the current device now, and not at its first use. Never required."""
    get_device()


class ScopedDevice:
    """Makes a device the current one inside a `with` block."""

    def __init__(self, device: DeviceLike) -> None:
        self.device = get_device(device)
        self._outer: list[Device | None] = []

    def __enter__(self) -> Device:
        self._outer.append(known_devices.get(None))
        set_device(self.device)
        return self.device

    def __exit__(self, *exception: object) -> None:
        outer = self._outer.pop()
        if outer is None:
            del known_devices[None]
        else:
            set_device(outer)
