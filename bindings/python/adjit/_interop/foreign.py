"""Other libraries' arrays as arguments, used in place for the length of one call."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

from adjit._arrays.array import array
from adjit._core.errors import ArgumentError, Error
from adjit._devices.device import get_device
from adjit._interop import interfaces, torch_arrays
from adjit._interop.dlpack import from_dlpack
from adjit._interop.streams import Handle


class Loan:
    """Work queued on `array` while this lives is in order with the owner's stream, if any."""

    _theirs: Handle | None = None

    def __init__(self, shared: array, stream: int | None = None) -> None:
        self.array = shared
        if stream is not None:
            self._ours = Handle(shared.device)
            self._theirs = Handle(shared.device, stream)
            self._ours.wait_for(self._theirs)

    def __del__(self) -> None:
        if self._theirs is not None:
            # A device that fails here fails the next call too, which can raise.
            with suppress(Error):
                self._theirs.wait_for(self._ours)


def _from_cuda_interface(value: Any, interface: dict[str, Any], dtype: Any) -> array:
    """The interface does not say which GPU holds the memory, so we take the current one."""
    if interface.get("stream") == 0:
        raise ArgumentError("__cuda_array_interface__ cannot name stream 0; the default one is 1")
    device = get_device() if get_device().is_cuda else get_device("cuda")
    return interfaces.from_interface(value, interface, device, dtype)


def borrow(value: Any, dtype: Any) -> Loan:
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        shared = torch_arrays.share_tensor(value, dtype)
        return Loan(shared, torch_arrays.current_stream(shared.device))

    interface = getattr(value, "__cuda_array_interface__", None)
    stream = interface and interface.get("stream")
    if hasattr(value, "__dlpack__"):
        return Loan(from_dlpack(value, dtype), stream)
    if interface:
        return Loan(_from_cuda_interface(value, interface, dtype), stream)
    return Loan(interfaces.from_host_interface(value, dtype))
