"""The protocols of other kinds of array. What implements them is loaded on first use."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

_PROTOCOLS = ("__dlpack__", "__cuda_array_interface__", "__array_interface__")


def _load(module: str) -> Any:
    return import_module(f"adjit._interop.{module}")


def is_array(value: Any) -> bool:
    """Whether borrow() can take it. NumPy's scalars and array classes only look as if it could."""
    if isinstance(value, (np.generic, type)):
        return False
    return any(hasattr(value, name) for name in _PROTOCOLS)


def borrow(value: Any, dtype: Any = None) -> Any:
    """A Loan of another library's array."""
    return _load("foreign").borrow(value, dtype)


def pick(data: Any, key: Any) -> Any:
    """The indexed array `data[key]`."""
    return import_module("adjit._run.indexed").pick(data, key)


class Shareable:
    """The protocols through which other libraries take an array."""

    def __dlpack__(
        self,
        stream: int | None = None,
        *,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return _load("dlpack").export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        place: tuple[int, int] = _load("dlpack").place_of(self)
        return place

    @property
    def __array_struct__(self) -> Any:
        """NumPy tries this first. Unlike with __array_interface__, we learn when its view dies."""
        return _load("interfaces").array_struct(self)

    @property
    def __array_interface__(self) -> Any:
        return _load("interfaces").array_interface(self)

    @property
    def __cuda_array_interface__(self) -> Any:
        return _load("interfaces").cuda_array_interface(self)
