"""Memory that arrays share with Python: who keeps it alive, and who may write it."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from adjit._core import native, untracked
from adjit._core.native import check, create, lib
from adjit._types import layout

if TYPE_CHECKING:
    from adjit._arrays.array import array


def wrap(info: native.ArrayInfo, owner: Any) -> int:
    """An aj_array that keeps `owner` alive until nothing uses the memory."""
    handle = create(
        lib.aj_array_wrap, ctypes.byref(info), native.helper.aj_python_release, id(owner)
    )
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
    return handle


class Deleter:
    def __init__(self, deleter: Callable[[int, int], None], address: int, capacity: int) -> None:
        self._call: Callable[[], None] = lambda: deleter(address, capacity)

    def __del__(self) -> None:
        self._call()


class Mapping:
    """The base of NumPy's views. While it lives, tapes know that the memory may change."""

    _array: array | None = None

    def __init__(self, mapped: array) -> None:
        check(lib.aj_array_map(mapped._array_handle))
        self._array = mapped
        self._unmap = lib.aj_array_unmap
        scalar = mapped.dtype._numpy_
        inner_shape = mapped.dtype._shape_
        self.__array_interface__ = {
            "version": 3,
            "data": (mapped._ptr, mapped._read_only),
            "typestr": scalar.str,
            "shape": mapped.shape + inner_shape,
            "strides": mapped.strides + layout.row_major_strides(inner_shape, scalar.itemsize),
        }

    def _find_origin_(self) -> untracked.Origin | None:
        return None if self._array is None else untracked.origin_of_read(self._array._array_handle)

    def __del__(self) -> None:
        if self._array is not None:
            self._unmap(self._array._array_handle)
