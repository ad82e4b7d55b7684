"""Devices, and the one that calls use when they name none."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from adjit._core.errors import ArgumentTypeError
from adjit._core.native import DeviceInfo, MemoryInfo, PoolInfo, check, create, describe, lib
from adjit._devices.launch_config import plain_packers

if TYPE_CHECKING:
    from adjit._devices.stream import Stream


class Device:
    """The CPU or one CUDA device. Get it from get_device(). It equals its name."""

    def __init__(self, handle: int) -> None:
        self._handle = handle
        self._plain_packers = plain_packers(handle)
        self._plain_configs: dict[int, bytes] = {}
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

    def __reduce__(self) -> tuple[object, ...]:
        return get_device, (self.alias,)

    def _info(self) -> DeviceInfo:
        return describe(lib.aj_device_describe, self._handle, DeviceInfo)

    def _pool(self) -> PoolInfo:
        return describe(lib.aj_pool_describe, self._handle, PoolInfo)

    @property
    def name(self) -> str:
        """The model, such as "NVIDIA H200"."""
        return str(self._info().model.decode(errors="replace"))

    @property
    def arch(self) -> int:
        """A GPU's compute capability, such as 90. Zero for the CPU."""
        return int(self._info().architecture)

    @cached_property
    def sm_count(self) -> int:
        """A GPU's multiprocessors. Zero for the CPU."""
        return int(self._info().processors) if self.is_cuda else 0

    @property
    def max_shared_memory_per_block(self) -> int:
        return int(self._info().shared_bytes)

    @property
    def total_memory(self) -> int:
        return int(self._info().total_bytes)

    @property
    def free_memory(self) -> int:
        return int(describe(lib.aj_device_describe, self._handle, MemoryInfo).free_bytes)

    @property
    def is_mempool_supported(self) -> bool:
        return bool(self._pool().supported)

    @property
    def is_mempool_enabled(self) -> bool:
        return bool(self._pool().enabled)

    @property
    def is_capturing(self) -> bool:
        """Whether this thread is capturing a graph."""
        return bool(lib.aj_is_capturing())

    def can_access(self, other: DeviceLike) -> bool:
        """Whether launches here can now be given the other device's new arrays."""
        from adjit._devices.peer import is_mempool_access_enabled, is_peer_access_enabled

        owner = get_device(other)
        if owner is self or is_peer_access_enabled(owner, self):
            return True
        return is_mempool_access_enabled(owner, self) and owner.is_mempool_enabled

    @property
    def has_stream(self) -> bool:
        return self.is_cuda

    @property
    def stream(self) -> Stream:
        """This thread's current stream. One that is assigned waits for the old one."""
        from adjit._devices.stream import get_stream

        return get_stream(self)

    @stream.setter
    def stream(self, stream: Stream) -> None:
        self.set_stream(stream)

    def set_stream(self, stream: Stream, sync: bool = True) -> None:
        from adjit._devices.stream import set_stream

        set_stream(stream, self, sync)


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


def get_cuda_device(ordinal: int | None = None) -> Device:
    """The GPU of that number. By default, the current device if it is one, else the first."""
    if ordinal is None:
        return get_device() if get_device().is_cuda else get_device("cuda")
    return get_device(f"cuda:{ordinal}")


def get_cuda_device_count() -> int:
    """How many GPUs are usable."""
    return len(get_cuda_devices())


def get_preferred_device() -> Device:
    """The first GPU if there is one, else the CPU."""
    return device_from_handle(create(lib.aj_device_get, None))


def is_cuda_available() -> bool:
    """Whether there is a usable GPU."""
    return bool(lib.aj_device_at(1))


def is_device_available(device: DeviceLike) -> bool:
    """Whether it is, or names, one of get_devices()."""
    return device in get_devices()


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
