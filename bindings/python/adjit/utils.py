"""Array algorithms. They run in parallel on the arrays' device, and a tape records them."""

from __future__ import annotations

import struct
from typing import Any

from adjit._arrays.array import allocate, array, require_array
from adjit._core import native as _native
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import check, lib
from adjit._language.function import create_warp_function
from adjit._spatial.coloring import (
    GraphColoringAlgorithm,
    graph_coloring_assign,
    graph_coloring_balance,
    graph_coloring_get_groups,
)
from adjit._types import layout as _layout
from adjit._types.scalars import dtype_from_numpy, int32

__all__ = [
    "GraphColoringAlgorithm",
    "array_cast",
    "array_inner",
    "array_scan",
    "array_sum",
    "create_warp_function",
    "graph_coloring_assign",
    "graph_coloring_balance",
    "graph_coloring_get_groups",
    "radix_sort_pairs",
    "runlength_encode",
    "segmented_sort_pairs",
]

_SORT_OPTIONS = struct.Struct(_native.SORT_OPTIONS_FORMAT)


def _require_arrays(**arguments: Any) -> None:
    for name, value in arguments.items():
        require_array(value, f"`{name}`")


def _integer(value: Any, name: str, least: int, most: int, reason: str) -> int:
    (number,) = _layout.as_integers((value,), f"`{name}`")
    if not least <= number <= most:
        raise ArgumentError(f"`{name}` is from {least} to {most}, {reason}, but got {number}")
    return number


def _first(whole: array, count: Any, name: str, axis: int = 0) -> array:
    """A view of the first `count` elements along an axis, or all if that is None."""
    extent = whole.shape[axis]
    if count is None or _integer(count, name, 0, extent, "the array's length") == extent:
        return whole
    part: array = whole[(slice(None),) * axis + (slice(count),)]
    return part


def _scalar_type(of: array) -> Any:
    return dtype_from_numpy(of.dtype._numpy_) if of.dtype._shape_ else of.dtype


def _reduce(
    function: Any, inputs: list[array], dtype: Any, out: Any, count: tuple[Any, str], axis: Any
) -> Any:
    given = inputs[0]
    shape: tuple[int, ...] = (1,)
    if axis is not None:
        reason = f"for an array of shape {given.shape}"
        axis = _integer(axis, "axis", -given.ndim, given.ndim - 1, reason) % given.ndim
        shape = (*given.shape[:axis], 1, *given.shape[axis + 1 :])
        inputs = [_first(each, *count, axis) for each in inputs]
    elif count[0] is not None or inputs[-1].shape != given.shape:
        inputs = [_first(_flat(each), *count) for each in inputs]

    result = out
    if out is None:
        wants_gradient = axis is not None and any(each.requires_grad for each in inputs)
        result = allocate(dtype, shape, given.device, _native.REQUIRES_GRAD * wants_gradient)
    require_array(result, "`out`")
    if result.shape != shape and (axis is not None or result.size != 1):
        raise ArgumentError(f"`out` needs shape {shape}, but has {result.shape}")
    check(function(result._array_handle, *(each._array_handle for each in inputs)))
    if out is None and axis is None:
        return result._followed(result._marked(result._read()[0]))
    return result


def _flat(values: array) -> array:
    return values if values.ndim == 1 else values.contiguous().flatten()


def array_sum(
    values: array,
    out: array | None = None,
    value_count: int | None = None,
    axis: int | None = None,
) -> Any:
    """Sum all the elements, or along one axis, which keeps extent 1.

    `value_count` takes only the first so many, in row-major order or along the axis. The result is
    `out` or a new array. With neither `out` nor `axis` it is a NumPy value.
    """
    _require_arrays(values=values)
    count = (value_count, "value_count")
    return _reduce(lib.aj_array_sum, [values], values.dtype, out, count, axis)


def array_inner(
    a: array,
    b: array,
    out: array | None = None,
    count: int | None = None,
    axis: int | None = None,
) -> Any:
    """Sum the products of all the components of `a` and `b`. The rest is as for array_sum()."""
    _require_arrays(a=a, b=b)
    if a.size != b.size or (axis is not None and a.shape != b.shape):
        raise ArgumentError(f"an inner product cannot pair shapes {a.shape} and {b.shape}")
    return _reduce(lib.aj_array_inner, [a, b], _scalar_type(a), out, (count, "count"), axis)


def array_scan(in_array: array, out_array: array, inclusive: bool = True) -> None:
    """Write the prefix sums of a 1D array, with or without each element. It may be in place."""
    _require_arrays(in_array=in_array, out_array=out_array)
    check(lib.aj_array_scan(out_array._array_handle, in_array._array_handle, bool(inclusive)))


def array_cast(in_array: array, out_array: array, count: int | None = None) -> None:
    """Convert each scalar to the type of `out_array`, in row-major order.

    `count` takes only the first so many elements. What is left of `out_array` stays as it is.
    """
    _require_arrays(in_array=in_array, out_array=out_array)
    if count is not None and count != in_array.size:
        in_array = _first(_flat(in_array), count, "count")
    scalars = in_array.size * in_array.dtype._length_
    elements, rest = divmod(scalars, out_array.dtype._length_)
    if elements < out_array.size:
        if rest:
            out_array, elements = out_array.view(_scalar_type(out_array)), scalars
        if out_array.ndim > 1 and not out_array.is_contiguous:
            raise ArgumentError(
                f"a cast cannot fill only part of a strided `out_array` of shape {out_array.shape};"
                " pass a view of just that part"
            )
        out_array = out_array.flatten()[:elements]
    check(lib.aj_array_cast(out_array._array_handle, in_array._array_handle))


def _sort(keys: array, values: array, count: int, *options: int) -> None:
    keys, values = (each.flatten() if each.is_contiguous else each for each in (keys, values))
    keys, values = (_first(each, count, "count") for each in (keys, values))
    packed = _SORT_OPTIONS.pack(_SORT_OPTIONS.size, 0, *options)
    check(lib.aj_sort_pairs(keys._array_handle, values._array_handle, packed))


def radix_sort_pairs(
    keys: array, values: array, count: int, begin_bit: int = 0, end_bit: int | None = None
) -> None:
    """Sort the first `count` keys upwards, in place, and move the values with them.

    Equal keys keep their order. Only the bits from `begin_bit` up to `end_bit` count.
    """
    _require_arrays(keys=keys, values=values)
    width = 8 * keys.dtype._numpy_.itemsize
    end_bit = _integer(width if end_bit is None else end_bit, "end_bit", 0, width, "a key's bits")
    begin_bit = _integer(begin_bit, "begin_bit", 0, end_bit, "which is `end_bit`")
    if end_bit == 0:
        begin_bit = end_bit = width  # also no bits; to the library, an end of 0 means the default
    _sort(keys, values, count, begin_bit, end_bit, 0, 0)


def segmented_sort_pairs(
    keys: array,
    values: array,
    count: int,
    segment_start_indices: array,
    segment_end_indices: array | None = None,
) -> None:
    """Sort each segment of the first `count` pairs on its own, and leave the other pairs.

    Without `segment_end_indices`, each start but the first ends the segment before it.
    """
    starts, ends = segment_start_indices, segment_end_indices
    _require_arrays(keys=keys, values=values, segment_start_indices=starts)
    starts = starts.flatten() if starts.is_contiguous else starts
    if starts.ndim != 1:
        raise ArgumentTypeError(f"`segment_start_indices` needs one dimension, not {starts.ndim}")
    if ends is None:
        starts, ends = starts[:-1], starts[1:]
    _require_arrays(segment_end_indices=ends)
    ends = ends.flatten() if ends.is_contiguous else ends
    if len(ends) > len(starts):
        ends = ends[: len(starts)]
    _sort(keys, values, count, 0, 0, starts._array_handle, ends._array_handle)


def runlength_encode(
    values: array,
    run_values: array,
    run_lengths: array,
    run_count: array | None = None,
    value_count: int | None = None,
) -> Any:
    """Write the value and length of each run of equal neighbours.

    Their number goes to `run_count`, which is the result. Without it, the result is an int.
    """
    _require_arrays(values=values, run_values=run_values, run_lengths=run_lengths)
    values = _first(values, value_count, "value_count")
    counted = allocate(int32, (1,), values.device) if run_count is None else run_count
    _require_arrays(run_count=counted)
    handles = (each._array_handle for each in (values, run_values, run_lengths, counted))
    check(lib.aj_runlength_encode(*handles))
    return int(counted._read()[0]) if run_count is None else counted
