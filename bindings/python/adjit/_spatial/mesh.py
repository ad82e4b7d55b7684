"""Bvh and Mesh: the objects that the bvh_ and mesh_ builtins query by id."""

from __future__ import annotations

import enum
import numbers

from adjit._arrays.array import array, require_array
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import Owner, check, create, lib
from adjit._types.opaque import OpaqueStruct

__all__ = [
    "Bvh",
    "BvhConstructor",
    "BvhQuery",
    "Mesh",
    "MeshQuery",
    "MeshQueryAABB",
    "MeshQueryPoint",
    "MeshQueryRay",
    "is_cubql_available",
]

_WINDING_NUMBER = 1 << 0


class BvhQuery(OpaqueStruct):
    """The state of a query for a box, sphere, ray or capsule, for bvh_query_next()."""


class MeshQuery(OpaqueStruct):
    """The state of a query for a box or sphere, for mesh_query_next()."""


MeshQueryAABB = MeshQuery


class MeshQueryPoint(OpaqueStruct):
    """A closest or furthest point: `result`, `sign`, `face`, `u` and `v`."""


class MeshQueryRay(OpaqueStruct):
    """A ray's hit: `result`, `sign`, `face`, `t`, `u`, `v` and `normal`."""


class BvhConstructor(enum.IntEnum):
    """Warp's ways to build a tree. adjit takes any of them, and always builds a linear BVH."""

    SAH = 0
    MEDIAN = 1
    LBVH = 2
    CUBQL = -1


def is_cubql_available() -> bool:
    """False, for programs written for Warp that ask before choosing a constructor."""
    return False


def _check_tuning(constructor: BvhConstructor | str | None, leaf_size: int | None = None) -> None:
    """These change no query's result, and have no effect here."""
    names = [member.name.lower() for member in BvhConstructor]
    if constructor not in (None, *names, *BvhConstructor):
        raise ArgumentError(f"a tree's constructor is one of {names} or None, not {constructor!r}")
    if leaf_size is not None and not isinstance(leaf_size, numbers.Integral):
        raise ArgumentTypeError(f"a tree's leaf size must be an integer, not {leaf_size!r}")
    if leaf_size is not None and leaf_size < 1:
        raise ArgumentError(f"a tree's leaf size must be at least 1, not {leaf_size}")


def _handle_of(name: str, given: array | None) -> int | None:
    if given is None:
        return None
    require_array(given, f"`{name}`")
    return given._array_handle


class Bvh(Owner):
    """A tree over the boxes from `lowers[i]` to `uppers[i]`, which kernels query by its `id`.

    `groups` gives each box an int32, to which a query can be confined. The tree keeps the arrays,
    and reads them again at each refit() or rebuild().
    """

    def __init__(
        self,
        lowers: array,
        uppers: array,
        constructor: BvhConstructor | str | None = None,
        groups: array | None = None,
        leaf_size: int = 1,
    ) -> None:
        _check_tuning(constructor, leaf_size)
        boxes = _handle_of("lowers", lowers), _handle_of("uppers", uppers)
        handle = create(lib.aj_bvh_create, *boxes, _handle_of("groups", groups))
        self._own(handle, lib.aj_bvh_release)
        self._lowers, self._uppers, self._groups = lowers, uppers, groups
        self.id: int = lib.aj_bvh_id(handle)
        self.device = lowers.device

    @property
    def lowers(self) -> array:
        return self._lowers

    @property
    def uppers(self) -> array:
        return self._uppers

    @property
    def groups(self) -> array | None:
        return self._groups

    def refit(self) -> None:
        """Follow a change of the boxes, keeping the tree's shape."""
        check(lib.aj_bvh_refit(self._handle))

    def rebuild(self, constructor: BvhConstructor | str | None = None) -> None:
        """Build the tree afresh under the same id, which keeps queries quick after large moves."""
        _check_tuning(constructor)
        check(lib.aj_bvh_rebuild(self._handle))


class Mesh(Owner):
    """Triangles, which kernels query by the mesh's `id`.

    `indices` has three int32 for each face, and `groups` one. The mesh keeps the arrays: after
    changing `points` in place, call refit().
    """

    def __init__(
        self,
        points: array,
        indices: array,
        velocities: array | None = None,
        support_winding_number: bool = False,
        bvh_constructor: BvhConstructor | str | None = None,
        bvh_leaf_size: int | None = None,
        groups: array | None = None,
    ) -> None:
        _check_tuning(bvh_constructor, bvh_leaf_size)
        faces = _handle_of("points", points), _handle_of("indices", indices)
        flags = _WINDING_NUMBER if support_winding_number else 0
        handle = create(lib.aj_mesh_create, *faces, _handle_of("groups", groups), flags)
        self._own(handle, lib.aj_mesh_release)
        self._points, self._indices, self._groups = points, indices, groups
        self.velocities = velocities
        self.id: int = lib.aj_mesh_id(handle)
        self.device = points.device

    @property
    def points(self) -> array:
        """The vertices. Assigning another array of as many also refits."""
        return self._points

    @points.setter
    def points(self, points: array) -> None:
        check(lib.aj_mesh_set_points(self._handle, _handle_of("points", points)))
        self._points = points

    @property
    def velocities(self) -> array | None:
        """One for each point, or None. Changing them needs no refit."""
        return self._velocities

    @velocities.setter
    def velocities(self, velocities: array | None) -> None:
        check(lib.aj_mesh_set_velocities(self._handle, _handle_of("velocities", velocities)))
        self._velocities = velocities

    @property
    def indices(self) -> array:
        return self._indices

    @property
    def groups(self) -> array | None:
        return self._groups

    def refit(self) -> None:
        """Follow a change of the points, keeping the tree's shape."""
        check(lib.aj_mesh_refit(self._handle))

    def rebuild(self) -> None:
        """Build the tree afresh under the same id, which keeps queries quick after large moves."""
        check(lib.aj_mesh_rebuild(self._handle))
