"""Conversion between float types on the device, so that gradients and tangents pass through it."""

from typing import Any

from adjit._arrays.array import allocate, array
from adjit._core.native import check, lib
from adjit._types.scalars import dtype_from_numpy


def convert_floats(source: array, scalar: Any) -> array:
    """The components of `source` as NumPy's float type `scalar`, in one dimension."""
    shape = (source.size * source.dtype._length_,)
    result = allocate(dtype_from_numpy(scalar), shape, source.device)
    check(lib.aj_array_cast(result._array_handle, source._array_handle))
    return result
