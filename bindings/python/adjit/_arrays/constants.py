"""stop_gradient() at Python scope."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjit._arrays import protocols
from adjit._arrays.array import adopt, array
from adjit._core import untracked
from adjit._core.errors import ArgumentTypeError
from adjit._core.native import create, lib
from adjit._types.composites import Composite
from adjit._types.structs import StructValue


def as_constant(value: Any) -> Any:
    """The same values, with no derivative. Arrays become views, and other values copies."""
    if isinstance(value, array):
        handle = create(lib.aj_array_detach, value._array_handle)
        return adopt(handle, value.dtype, value.device)
    if isinstance(value, (np.ndarray, np.generic)):
        layout = value.dtype if value.dtype.names else value.dtype.str  # without its mark
        values = np.frombuffer(bytearray(value.tobytes()), layout)
        return values.reshape(value.shape)[()]
    if isinstance(value, Composite):
        return value._over(as_constant(value._data))
    if isinstance(value, StructValue):
        return type(value)(*map(as_constant, vars(value).values()))
    if isinstance(value, float):
        return type(untracked.plain(value))(float.__mul__(value, 1.0))
    if isinstance(value, (list, tuple)):
        return type(value)(map(as_constant, value))
    if hasattr(value, "detach"):
        return value.detach()
    if protocols.is_array(value):
        return as_constant(protocols.borrow(value).array)
    if value is None or isinstance(value, int):
        return value
    raise ArgumentTypeError(f"stop_gradient() needs numbers or an array, not {value!r}")
