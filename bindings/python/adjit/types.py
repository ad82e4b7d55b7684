"""Making types, and asking about types and values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adjit._arrays.array import array as _array
from adjit._types import annotations as _annotations
from adjit._types import composites as _composites
from adjit._types import scalars as _scalars
from adjit._types.composites import matrix, quaternion, transformation, vector
from adjit._types.structs import StructValue as _StructValue

__all__ = [
    "is_array",
    "is_composite",
    "is_float",
    "is_int",
    "is_matrix",
    "is_quaternion",
    "is_scalar",
    "is_struct",
    "is_transformation",
    "is_value",
    "is_vector",
    "matrix",
    "quaternion",
    "transformation",
    "type_is_array",
    "type_is_composite",
    "type_is_float",
    "type_is_int",
    "type_is_matrix",
    "type_is_quaternion",
    "type_is_scalar",
    "type_is_struct",
    "type_is_transformation",
    "type_is_value",
    "type_is_vector",
    "type_repr",
    "type_size",
    "type_size_in_bytes",
    "types_equal",
    "vector",
]


def _is_a(dtype: Any, family: Any) -> bool:
    kind = _annotations.as_type(dtype) if _annotations.is_type(dtype) else None
    return isinstance(kind, type) and issubclass(kind, family)


def type_is_float(dtype: Any) -> bool:
    return _is_a(dtype, _scalars.FloatValue)


def type_is_int(dtype: Any) -> bool:
    return _is_a(dtype, _scalars.IntValue)


def type_is_scalar(dtype: Any) -> bool:
    """Whether it is an integer or a float type."""
    return type_is_float(dtype) or type_is_int(dtype)


def type_is_vector(dtype: Any) -> bool:
    return _is_a(dtype, _composites.Vector)


def type_is_matrix(dtype: Any) -> bool:
    return _is_a(dtype, _composites.Matrix)


def type_is_quaternion(dtype: Any) -> bool:
    return _is_a(dtype, _composites.Quaternion)


def type_is_transformation(dtype: Any) -> bool:
    return _is_a(dtype, _composites.Transformation)


def type_is_composite(dtype: Any) -> bool:
    """Whether it is a vector, matrix, quaternion or transform type."""
    return _is_a(dtype, _composites.Composite)


def type_is_struct(dtype: Any) -> bool:
    return _is_a(dtype, _StructValue)


def type_is_array(dtype: Any) -> bool:
    return _annotations.is_type(dtype) and isinstance(
        _annotations.as_type(dtype), _annotations.ArrayType
    )


def is_array(value: Any) -> bool:
    """Whether it is an array or the annotation of one."""
    return isinstance(value, (_array, _annotations.ArrayType))


def type_is_value(dtype: Any) -> bool:
    """Whether it is bool, a scalar or a composite type."""
    return _is_a(dtype, (_scalars.ScalarValue, _composites.Composite))


def _of_values(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: test(type(value))


is_composite = _of_values(type_is_composite)
is_float = _of_values(type_is_float)
is_int = _of_values(type_is_int)
is_matrix = _of_values(type_is_matrix)
is_quaternion = _of_values(type_is_quaternion)
is_scalar = _of_values(type_is_scalar)
is_struct = _of_values(type_is_struct)
is_transformation = _of_values(type_is_transformation)
is_value = _of_values(type_is_value)
is_vector = _of_values(type_is_vector)


def type_repr(dtype: Any) -> str:
    """A type's name, for messages."""
    kind = _annotations.as_type(dtype) if _annotations.is_type(dtype) else dtype
    return str(getattr(kind, "__name__", kind))


def type_size(dtype: Any) -> int:
    """How many components a value of the type has."""
    return int(_annotations.element_type(dtype)._length_)


def type_size_in_bytes(dtype: Any) -> int:
    return _annotations.size_in_bytes(_annotations.element_type(dtype))


def types_equal(a: Any, b: Any) -> bool:
    """Whether both are one type in a kernel, as `float` and `float32` are."""
    if not _annotations.is_type(a) or not _annotations.is_type(b):
        return bool(a == b)
    return _annotations.spell(_annotations.as_type(a)) == _annotations.spell(
        _annotations.as_type(b)
    )
