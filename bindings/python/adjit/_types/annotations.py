"""From what programs write as a dtype or an annotation to a type, and to its kernel IR."""

from __future__ import annotations

import enum
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from adjit._core import untracked
from adjit._core.errors import ArgumentTypeError
from adjit._core.native import MAX_DIMS
from adjit._types.composites import Composite, vector
from adjit._types.scalars import (
    SCALAR_ALIASES,
    SCALAR_TYPES,
    dtype_from_numpy,
    float32,
    int32,
    is_wildcard,
    spell_wildcard,
    unalias,
)
from adjit._types.value import Value


class ArrayType:
    """What `adjit.array[dtype]` gives: the type of an array parameter or field."""

    def __init__(self, dtype: Any, ndim: Any = 1) -> None:
        if get_origin(ndim) is Literal:
            ndim = get_args(ndim)[0]
        if not is_wildcard(ndim) and ndim not in range(1, MAX_DIMS + 1):
            raise ArgumentTypeError(f"an array has 1 to {MAX_DIMS} dimensions, not {ndim!r}")
        self.dtype = dtype if is_wildcard(dtype) else element_type(dtype, allow_generic=True)
        self.ndim = ndim

    @property
    def _generic_(self) -> bool:
        return is_wildcard(self.ndim) or is_generic(self.dtype)

    @property
    def _spelling_(self) -> str:
        return f"array<{spell(self.dtype)}, {'_' if is_wildcard(self.ndim) else self.ndim}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArrayType) and self._spelling_ == other._spelling_

    def __hash__(self) -> int:
        return hash(self._spelling_)

    def __or__(self, other: Any) -> Any:
        return Union[self, other]  # noqa: UP007

    def __call__(self) -> None:
        """Python 3.10's typing accepts only callables as types."""

    def __repr__(self) -> str:
        rank = "" if self.ndim == 1 else f", {self.ndim}"
        return f"array[{getattr(self.dtype, '__name__', self.dtype)}{rank}]"


class FixedArrayType:
    """The type of a local array, for a function's parameter or result."""

    def __init__(self, dtype: Any, shape: tuple[int, ...]) -> None:
        self.dtype = element_type(dtype)
        self.shape = shape
        self._generic_ = False
        self._spelling_ = f"{spell(self.dtype)}[{', '.join(map(str, shape))}]"


def fixedarray(dtype: Any = Any, shape: int | Sequence[int] | None = None) -> Any:
    """Annotates what zeros() makes in a kernel. Without a shape or a dtype, any array fits."""
    extents = None if shape is None else tuple(np.ravel(shape).tolist())
    if extents is None or is_wildcard(dtype):
        return ArrayType(dtype, len(extents) if extents else Any)
    return FixedArrayType(dtype, extents)


@dataclass(frozen=True)
class ref:
    """`ref[T]` annotates a function's parameter that stands for the caller's variable."""

    dtype: Any

    def __class_getitem__(cls, dtype: Any) -> ref:
        return cls(dtype)


def _substitute(kind: Any, given: dict[Any, Any]) -> Any:
    """The type of `Alias[...]`, where `kind` is what the alias stands for."""
    if isinstance(kind, tuple):
        return tuple(_substitute(part, given) for part in kind)
    if isinstance(kind, ArrayType):
        return ArrayType(given.get(kind.dtype, kind.dtype), given.get(kind.ndim, kind.ndim))
    return _as_type(given[kind]) if kind in given else kind


def _as_type(annotation: Any) -> Any:
    """A class of values, an ArrayType, a wildcard or a tuple of those. Otherwise None."""
    annotation = unalias(annotation)
    if (generic := get_origin(annotation)) and (body := unalias(generic)) is not generic:
        given = dict(zip(generic.__type_params__, get_args(annotation), strict=False))
        return _substitute(_as_type(body), given)
    if isinstance(annotation, (ArrayType, FixedArrayType)) or is_wildcard(annotation):
        return annotation
    if get_origin(annotation) is tuple:
        parts = get_args(annotation)
        return tuple(map(as_type, parts)) if parts and ... not in parts else Any
    if isinstance(annotation, np.dtype):
        return dtype_from_numpy(annotation)
    if not isinstance(annotation, type):
        return getattr(annotation, "_array_type_", None)
    if issubclass(annotation, Value):
        return annotation if hasattr(annotation, "_spelling_") else None
    if issubclass(annotation, enum.Enum) and issubclass(annotation, int):
        return int32
    if hasattr(annotation, "_rank_"):
        return ArrayType(Any, annotation._rank_ or Any)
    return SCALAR_ALIASES.get(annotation)


def as_type(annotation: Any) -> Any:
    found = _as_type(annotation)
    if found is None:
        raise ArgumentTypeError(
            f"{annotation!r} is not a type that kernels can use; use a scalar, vector, matrix,"
            " quaternion, transform, @struct or array type"
        )
    return found


def is_type(annotation: Any) -> bool:
    return _as_type(annotation) is not None


def element_type(dtype: Any, allow_generic: bool = False) -> Any:
    """The class of an array's elements."""
    if dtype is float:
        return float32
    found = as_type(dtype)
    if not isinstance(found, type) or is_wildcard(found) or (is_generic(found) > allow_generic):
        raise ArgumentTypeError(f"an array's elements need one concrete type, not {dtype!r}")
    return found


def is_generic(kind: Any) -> bool:
    if isinstance(kind, tuple):
        return any(map(is_generic, kind))
    return is_wildcard(kind) or bool(kind._generic_)


def spell(kind: Any) -> str:
    if isinstance(kind, tuple):
        return f"({', '.join(map(spell, kind))}{',' * (len(kind) == 1)})"
    return spell_wildcard(kind) if is_wildcard(kind) else str(kind._spelling_)


def size_in_bytes(dtype: type[Value]) -> int:
    return dtype._numpy_.itemsize * dtype._length_


def type_of(value: Any) -> Any:
    """The type that a kernel would give a value, or None."""
    if isinstance(value, untracked.MarkedScalar):
        value = untracked.plain(value)
    if isinstance(value, (list, tuple)) and value:
        item = type_of(value[0])
        if item in SCALAR_TYPES:
            return vector(len(value), item)
        return None
    if isinstance(value, float) and not isinstance(value, (Value, np.generic)):
        return float32
    if isinstance(value, Composite):
        return type(value)
    if isinstance(value, type):
        return None
    return getattr(value, "_array_type_", None) or _as_type(type(value))


def evaluate_annotations(
    owner: Any, global_names: dict[str, Any], local_names: Mapping[str, Any]
) -> dict[str, Any]:
    """The annotations of a function or class, with those that are strings evaluated."""
    annotations = dict(getattr(owner, "__annotations__", {}))
    for name, annotation in annotations.items():
        try:
            # A quoted annotation is quoted twice under `from __future__ import annotations`.
            for _ in range(2):
                if isinstance(annotations[name], str):
                    annotations[name] = eval(annotations[name], global_names, local_names)
        except NameError as error:
            raise ArgumentTypeError(
                f"cannot evaluate `{name}: {annotation}` in {owner.__name__}: {error}"
            ) from None
    return annotations


def enclosing_names(qualified_name: str, global_names: dict[str, Any]) -> dict[str, Any]:
    """The variables of the running functions and classes that a definition is nested in."""
    scopes = set(qualified_name.split(".")[:-1])
    names: dict[str, Any] = {}
    frame: Any = sys._getframe(1)
    while frame and scopes - {"<locals>"}:
        if frame.f_globals is global_names and frame.f_code.co_name in scopes:
            scopes.remove(frame.f_code.co_name)
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names
