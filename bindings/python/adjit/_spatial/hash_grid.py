"""Hash grids, which find the points near a point."""

from __future__ import annotations

import operator
from typing import Any

from adjit._arrays.array import array
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import Owner, check, create, lib
from adjit._devices.device import Device, DeviceLike, get_device
from adjit._types.annotations import element_type
from adjit._types.named_types import vec3d, vec3f, vec3h
from adjit._types.opaque import OpaqueStruct
from adjit._types.scalars import float16, float32, float64

__all__ = ["HashGrid", "HashGridQuery"]

_POINT_TYPES: dict[Any, Any] = {float16: vec3h, float32: vec3f, float64: vec3d}


class HashGridQuery(OpaqueStruct):
    """What hash_grid_query() gives. It is one type for every dtype, so a subscript is optional."""

    def __class_getitem__(cls, dtype: Any) -> type[HashGridQuery]:
        return cls


class HashGrid(Owner):
    """Sorts points into cubic cells, for hash_grid_query(). Kernels take its `id` as a uint64.

    Space is tiled with copies of a block of `dim_x` by `dim_y` by `dim_z` cells, so points may lie
    anywhere. `dtype` is the type of their coordinates.
    """

    def __init__(
        self, dim_x: int, dim_y: int, dim_z: int, device: DeviceLike = None, dtype: Any = None
    ) -> None:
        self.device: Device = get_device(device)
        self.dtype = float32 if dtype is None else element_type(dtype)
        if self.dtype not in _POINT_TYPES:
            raise ArgumentTypeError(
                f"a hash grid's dtype is float16, float32 or float64, not {self.dtype.__name__}"
            )
        dim = [_as_int64(extent, "dimension") for extent in (dim_x, dim_y, dim_z)]
        handle = create(lib.aj_hash_grid_create, self.device._handle, *dim)
        self._own(handle, lib.aj_hash_grid_release)
        self.id: int = lib.aj_hash_grid_id(handle)

    def build(self, points: array, radius: float, groups: array | None = None) -> None:
        """Sort the points into cells of width `radius`. Call it again whenever they have moved.

        `groups` gives an int32 for each point, so that a query can ask for one group alone.
        """
        if not hasattr(radius, "__float__"):
            raise ArgumentTypeError(f"a hash grid's radius is a number, not {radius!r}")
        points = _flat(points, "points")
        wanted = _POINT_TYPES[self.dtype]
        if points.dtype._spelling_ != wanted._spelling_:
            raise ArgumentTypeError(
                f"a hash grid of {self.dtype.__name__} needs points of {wanted.__name__}, but got"
                f" {points.dtype.__name__}"
            )
        groups = None if groups is None else _flat(groups, "groups")
        group_handle = None if groups is None else groups._array_handle
        check(
            lib.aj_hash_grid_build(self._handle, points._array_handle, float(radius), group_handle)
        )

    def reserve(self, num_points: int, with_groups: bool = False) -> None:
        """Make room for builds of up to that many points, with groups or without."""
        check(lib.aj_hash_grid_reserve(self._handle, _as_int64(num_points, "number of points")))


def _as_int64(value: Any, name: str) -> int:
    try:
        integer = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"a hash grid's {name} is an integer, not {value!r}") from None
    if integer.bit_length() > 63:
        raise ArgumentError(f"{integer} is out of range for a hash grid's {name}")
    return integer


def _flat(given: Any, name: str) -> array:
    if not isinstance(given, array) or not given._array_handle:
        raise ArgumentTypeError(f"a hash grid's {name} are an array, not {type(given).__name__}")
    return given if given.ndim == 1 else given.contiguous().flatten()
