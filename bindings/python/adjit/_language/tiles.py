"""The names of tiles that are types in an annotation, and functions in a kernel."""

from __future__ import annotations

from typing import Any, Literal, get_args, get_origin

from adjit._core.errors import ArgumentTypeError
from adjit._language import builtins
from adjit._language.builtin import Builtin
from adjit._types.annotations import FixedArrayType, element_type, is_generic, spell
from adjit._types.opaque import OpaqueStruct
from adjit._types.scalars import is_wildcard


def _is_literal(extent: Any) -> bool:
    origin: Any = get_origin(extent)
    return origin is Literal


class TileType(FixedArrayType):
    """The type of a tile, for a function's parameter or result. Without a shape, any fits."""

    def __init__(self, dtype: Any, shape: Any = Any, storage: str = "register") -> None:
        self.dtype = dtype if is_wildcard(dtype) else element_type(dtype, allow_generic=True)
        extents = () if shape is Any else shape if isinstance(shape, (tuple, list)) else (shape,)
        given: list[Any] = [get_args(each)[0] if _is_literal(each) else each for each in extents]
        if not all(each is Any or (isinstance(each, int) and each > 0) for each in given):
            raise ArgumentTypeError(f"a tile's extents are positive integers, not {shape!r}")
        self.shape = tuple(given)
        self.storage = storage
        self._generic_ = not given or Any in given or is_generic(self.dtype)
        sizes = ["_" if each is Any else str(each) for each in given]
        self._spelling_ = f"Tile<{', '.join([spell(self.dtype), *sizes])}>"

    def __repr__(self) -> str:
        return self._spelling_


class _Tile(Builtin):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return TileType(*args, **kwargs)

    def __getitem__(self, parameters: Any) -> TileType:
        dtype, *shape = parameters if isinstance(parameters, tuple) else (parameters,)
        return TileType(dtype, shape[0] if len(shape) == 1 else shape)


class _TileStack(Builtin):
    """A stack is a struct of tiles, so as an annotation it lets any value through."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return Any

    def __getitem__(self, parameters: Any) -> Any:
        return Any


tile = _Tile("tile", builtins.tile.__doc__ or "")
tile_stack = _TileStack("tile_stack", builtins.tile_stack.__doc__ or "")


class BvhQueryTiled(OpaqueStruct):
    """What tile_bvh_query_aabb() and tile_bvh_query_ray() give."""


class MeshQueryAABBTiled(OpaqueStruct):
    """What tile_mesh_query_aabb() gives."""
