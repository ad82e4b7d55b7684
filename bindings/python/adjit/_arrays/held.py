"""Elements that hold arrays. In memory each has the array's handle, which must be a live one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from adjit._core.errors import ArgumentError
from adjit._types.annotations import ArrayType


def holds_arrays(dtype: Any) -> bool:
    return bool(getattr(dtype, "_holds_arrays_", False))


def _handles(dtype: Any, records: np.ndarray[Any, Any]) -> Iterator[int]:
    for name, kind in dtype._fields_.items():
        if isinstance(kind, ArrayType):
            yield from np.unique(records[name]).tolist()
        elif holds_arrays(kind):
            yield from _handles(kind, records[name])


def check_handles(dtype: Any, records: np.ndarray[Any, Any], is_live: Callable[[int], Any]) -> None:
    if not all(not handle or is_live(handle) for handle in _handles(dtype, records)):
        raise ArgumentError(
            f"the data names an array that does not exist; give a list of {dtype.__name__} values"
        )


def attach_arrays(value: Any, record: Any, find: Callable[[int, ArrayType], Any]) -> None:
    """Give a struct that was read from `record` its arrays."""
    for name, kind in value._fields_.items():
        if isinstance(kind, ArrayType):
            vars(value)[name] = find(int(record[name]), kind)
        elif holds_arrays(kind):
            attach_arrays(vars(value)[name], record[name], find)
