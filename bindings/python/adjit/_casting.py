"""Conversion between float types as a launch, so that a tape carries the gradient through it."""

from typing import Any

import adjit as wp
from adjit._array import allocate, array


def _convert_floats(source: array[Any], result: array[Any]) -> None:
    i: Any = wp.tid()
    result[i] = result.dtype(source[i])


_KERNEL = wp.Kernel(_convert_floats, options={"enable_backward": True})


def convert_floats(source: array, scalar: Any) -> array:
    """The components of `source` as NumPy's float type `scalar`, in one dimension."""
    shape = (source.size * source.dtype._length_,)
    flat = source.contiguous()._view(0, shape, None, wp.dtype_from_numpy(source.dtype._numpy_))
    result = allocate(wp.dtype_from_numpy(scalar), shape, source.device)
    wp.launch(_KERNEL, shape, [flat, result], device=source.device)
    return result
