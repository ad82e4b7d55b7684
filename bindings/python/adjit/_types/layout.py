"""Shapes, strides and host data: the arithmetic behind arrays, with no device in sight."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import MAX_DIMS
from adjit._types.composites import Composite
from adjit._types.scalars import check_integers_fit, dtype_from_numpy
from adjit._types.structs import StructValue

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]

_LARGEST_EXTENT = 2**63 - 1

# Whether a NumPy array of wider integers wraps, as in Warp, instead of being checked.
wraps_numpy_integers = False


def as_integers(values: Any, what: str) -> Shape:
    """One integer or a sequence of 1 to MAX_DIMS, as a tuple."""
    try:
        is_sequence = isinstance(values, (tuple, list)) or np.ndim(values) > 0
        integers = tuple(map(operator.index, values if is_sequence else (values,)))
    except TypeError:
        raise ArgumentTypeError(f"{what} needs integers, but got {values!r}") from None
    if not 1 <= len(integers) <= MAX_DIMS:
        raise ArgumentError(f"{what} needs 1 to {MAX_DIMS} dimensions, but got {integers}")
    if max(map(abs, integers)) > _LARGEST_EXTENT:
        raise ArgumentError(f"{what} is too large: {integers}")
    return integers


def as_shape(shape: Any, what: str = "shape") -> Shape:
    if type(shape) is int and 0 <= shape <= _LARGEST_EXTENT:
        return (shape,)
    extents = as_integers(shape, what)
    if min(extents) < 0:
        raise ArgumentError(f"{what} cannot be negative, but got {extents}")
    return extents


def as_strides(strides: Any, shape: Shape) -> Shape:
    steps = as_integers(strides, "strides")
    if len(steps) != len(shape):
        raise ArgumentError(f"shape {shape} needs {len(shape)} strides, but got {steps}")
    return steps


def span(shape: Shape, strides: Shape, element_size: int) -> tuple[int, int]:
    """The first element's byte offset in the least storage that fits, and that storage's size."""
    if 0 in shape or not element_size:
        return 0, math.prod(shape)
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    start = -sum(reach for reach in reaches if reach < 0)
    return start, 1 + math.ceil(sum(map(abs, reaches)) / element_size)


def squeeze(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def row_major_strides(shape: Shape, element_size: int) -> Shape:
    return tuple(element_size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_row_major(shape: Shape, strides: Shape, element_size: int) -> bool:
    expected = row_major_strides(shape, element_size)
    return 0 in shape or all(
        extent == 1 or stride == wanted
        for extent, stride, wanted in zip(shape, strides, expected, strict=True)
    )


def resolve_shape(shape: Any, old_shape: Shape) -> Shape:
    """A shape with as many elements as `old_shape`. One extent may be -1."""
    asked = as_integers(shape, "shape")
    size = math.prod(old_shape)
    known = math.prod(extent for extent in asked if extent != -1)
    extents = asked
    if asked.count(-1) == 1 and known > 0:
        extents = tuple(size // known if extent == -1 else extent for extent in asked)
    if min(extents) < 0 or math.prod(extents) != size:
        raise ArgumentError(f"cannot reshape {size} elements of shape {old_shape} into {asked}")
    return extents


def _picked(part: slice, extent: int) -> range:
    try:
        return range(*part.indices(extent))
    except TypeError:
        raise ArgumentTypeError(f"a slice needs integers, but got {part}") from None
    except ValueError:
        raise ArgumentError("a slice's step cannot be zero") from None


def select(key: Any, shape: Shape, strides: Shape) -> tuple[int, Shape, Shape]:
    """The offset, shape and strides of what integers, slices and one `...` pick out."""
    keys = list(key) if isinstance(key, tuple) else [key]
    gaps = [place for place, part in enumerate(keys) if part is ...]
    gap = gaps[0] if gaps else len(keys)
    keys[gap : gap + 1] = [slice(None)] * (len(shape) - len(keys) + len(gaps))
    if len(keys) != len(shape):
        raise IndexError(f"too many indices for an array of shape {shape}: {key!r}")

    offset = 0
    new_shape = []
    new_strides = []
    for part, extent, stride in zip(keys, shape, strides, strict=True):
        if isinstance(part, slice):
            picked = _picked(part, extent)
            offset += picked.start * stride
            new_shape.append(len(picked))
            new_strides.append(picked.step * stride if len(picked) > 1 else stride)
            continue
        try:
            index = operator.index(part)
        except TypeError:
            raise ArgumentTypeError(f"an index is an integer or a slice, not {part!r}") from None
        if not -extent <= index < extent:
            raise IndexError(f"index {key!r} is out of range for shape {shape}")
        offset += index % extent * stride
    return 0 if 0 in new_shape else offset, tuple(new_shape), tuple(new_strides)


def group_components(shape: Shape, element_shape: Shape) -> Shape:
    """The shape of the array of vectors or matrices that scalars of this shape make."""
    if not element_shape:
        return shape or (1,)
    count = math.prod(element_shape)
    # Trailing axes that hold exactly one element vanish; a longer last axis holds several.
    for taken in range(min(len(element_shape), len(shape)), len(shape) + 1):
        if math.prod(shape[-taken:]) == count:
            return shape[:-taken] or (1,)
    if shape and shape[-1] % count == 0:
        return (*shape[:-1], shape[-1] // count) if shape[-1] != count else shape[:-1] or (1,)
    raise ArgumentError(f"data of shape {shape} does not divide into elements of {element_shape}")


def infer_element_type(data: Any) -> Any:
    """The type of the innermost items: NumPy's, unless they are vectors or structs."""
    item = data
    while isinstance(item, (list, tuple)) and item:
        item = item[0]
    if isinstance(item, (Composite, StructValue)):
        return type(item)
    if hasattr(item, "_numpy_"):
        return type(item)
    try:
        found = np.asarray(data).dtype
    except ValueError as error:
        raise ArgumentError(f"cannot make an array of the data: {error}") from None
    return dtype_from_numpy(found)


def _struct_records(data: Any, dtype: Any) -> Any:
    if isinstance(data, (list, tuple)):
        return [_struct_records(item, dtype) for item in data]
    return StructValue.numpy_value(dtype._convert_(data))


def host_elements(data: Any, dtype: Any) -> np.ndarray[Any, Any]:
    """`data` in NumPy, with the axes of one element last. It shares memory where it can."""
    if issubclass(dtype, StructValue) and not isinstance(data, np.ndarray):
        data = _struct_records(data, dtype)
    wraps = wraps_numpy_integers and isinstance(data, np.ndarray) and data.dtype.kind in "iu"
    try:
        if dtype._numpy_.kind in "iu" and not wraps:
            check_integers_fit(data, dtype_from_numpy(dtype._numpy_))
        if dtype._numpy_.name == "bfloat16" and getattr(data, "dtype", None) == np.uint16:
            data = data.view(dtype._numpy_)  # these are the bits, as in Warp
        host = np.asarray(data, dtype._numpy_)
    except ArgumentError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"cannot convert the data to {dtype.__name__}: {error}") from None
    return host.reshape(group_components(host.shape, dtype._shape_) + dtype._shape_)
