"""Vectors, matrices, quaternions and transforms, and the functions that make their types."""

from __future__ import annotations

import ctypes
import math
import operator
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast, get_args, get_origin

import numpy as np

from adjit._core import untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import helper
from adjit._types.scalars import (
    SCALAR_ALIASES,
    SCALAR_TYPES,
    FloatValue,
    check_integers_fit,
    is_real,
    is_wildcard,
    spell_wildcard,
    unalias,
)
from adjit._types.value import Arithmetic

# One class per type, by its spelling.
composite_types: dict[str, Any] = {}

_PLAIN_NUMBERS = {float, int}

if TYPE_CHECKING:

    class _BytesLike: ...

    class _CArray: ...
else:
    _BytesLike = ctypes.PYFUNCTYPE(ctypes.py_object)(("aj_python_bytes_like", helper))()
    _CArray = ctypes.Array

_over_buffer = vars(type(ctypes.Array))["from_buffer"]


def _is_sequence(value: Any) -> bool:
    is_indexed = hasattr(value, "__len__") and hasattr(value, "__getitem__")
    return is_indexed and not isinstance(value, (str, bytes, dict)) and np.ndim(value) > 0


def _components(items: Any) -> list[Any]:
    """The numbers in a nest of sequences, in order."""
    if isinstance(items, (Composite, np.ndarray)):
        return list(np.asarray(items).ravel().tolist())
    if isinstance(items, (list, tuple, range)):
        if _PLAIN_NUMBERS.issuperset(map(type, items)):
            return list(items)
        return [number for item in items for number in _components(item)]
    if _is_sequence(items):
        return _components([items[index] for index in range(len(items))])
    return [items]


class Composite(Arithmetic, _BytesLike, _CArray):
    """A fixed number of components of one scalar type. It is also a ctypes array of them."""

    _scalar_: ClassVar[Any]
    _pattern_: ClassVar[str]  # formats the shape and the scalar type as kernel IR
    _type_: ClassVar[Any] = ctypes.c_uint8

    def __init_subclass__(cls, scalar: Any = None, shape: tuple[int, ...] = ()) -> None:
        """An extent of zero stands for any. Such a type's only values are empty slices."""
        if scalar is None:
            return
        cls._scalar_ = scalar
        cls._shape_ = shape
        cls._length_ = math.prod(shape)
        cls._generic_ = is_wildcard(scalar) or 0 in shape
        cls._spelling_ = cls._spell_(scalar, shape)
        if not is_wildcard(scalar):
            cls._numpy_ = scalar._numpy_
            is_half = is_real(cls._numpy_) and cls._numpy_.itemsize == 2
            cls._type_ = ctypes.c_uint16 if is_half else np.ctypeslib.as_ctypes_type(cls._numpy_)
        composite_types.setdefault(cls._spelling_, cls)

    @classmethod
    def _kind_(cls) -> type[Composite]:
        """Vector, Matrix, Quaternion or Transformation."""
        return next(base for base in cls.__mro__ if Composite in base.__bases__)

    @classmethod
    def _spell_(cls, scalar: Any, shape: tuple[int, ...]) -> str:
        name = spell_wildcard(scalar) if is_wildcard(scalar) else scalar._spelling_
        return cls._pattern_.format(*(extent or "_" for extent in shape), scalar=name)

    def __new__(cls, *components: Any, **named: Any) -> Any:
        if cls._generic_ and (components or is_wildcard(cls._scalar_)):
            raise ArgumentTypeError(f"{cls._spelling_} is generic; give it a size and a dtype")
        return cls._over(np.zeros(cls._shape_, cls._numpy_))

    def __init__(self, *components: Any) -> None:
        """Takes nothing (zeros), one number for all, or the components in any nest of sequences."""
        if not components:
            return
        numbers = _components(components)
        if len(numbers) == 1 and np.ndim(components[0]) == 0:
            numbers *= self._length_
        if len(numbers) != self._length_:
            raise ArgumentError(
                f"{type(self).__name__} has {self._length_} components, but got {len(numbers)}"
            )
        self._data.flat[:] = self._cast(numbers)
        self._depend_on(components)

    @cached_property
    def _data(self) -> np.ndarray[Any, Any]:
        """The components. Only an element of a ctypes array or struct starts without this."""
        owner = getattr(self, "_b_base_", None)
        if owner is None:
            raise ArgumentTypeError(f"this {type(self).__name__} lies in memory of no known owner")
        offset = self._address_ - ctypes.addressof(owner)
        return self._view_of(owner, offset)

    @classmethod
    def from_buffer(cls, source: Any, offset: int = 0) -> Any:
        """A value that shares the bytes of a writable buffer."""
        return cls._over(cls._view_of(source, offset))

    @classmethod
    def from_buffer_copy(cls, source: Any, offset: int = 0) -> Any:
        """A value with a copy of a buffer's bytes."""
        return cls._unpack_(cls._view_of(source, offset))

    @classmethod
    def _view_of(cls, source: Any, offset: int) -> np.ndarray[Any, Any]:
        try:
            flat = np.frombuffer(source, cls._numpy_, cls._length_, offset)
        except ValueError as error:
            raise ArgumentError(f"cannot read a {cls.__name__} from the buffer: {error}") from None
        view: np.ndarray[Any, Any] = flat.reshape(cls._shape_)
        return view

    def __bytes__(self) -> bytes:
        return self._data.tobytes()

    def _depend_on(self, source: Any) -> None:
        if (origin := untracked.origin_of(source)) and is_real(self._numpy_):
            untracked.mark_object(
                self._data if self._data.base is None else self._data.base, origin
            )

    def _find_origin_(self) -> untracked.Origin | None:
        return untracked.origin_of(self._data)

    @classmethod
    def _cast(cls, numbers: list[Any]) -> np.ndarray[Any, Any]:
        if cls._numpy_.kind == "f" and _PLAIN_NUMBERS.issuperset(map(type, numbers)):
            return np.array(numbers, cls._numpy_)
        return np.array([cls._scalar_(number).value for number in numbers], cls._numpy_)

    @classmethod
    def _over(cls, data: np.ndarray[Any, Any]) -> Any:
        value = _over_buffer(cls, data.view(np.uint16) if data.itemsize == 2 else data)
        value._data = data
        return value

    @classmethod
    def _convert_(cls, value: Any) -> Any:
        if not isinstance(value, Composite):
            if np.ndim(value) == 0:
                raise ArgumentTypeError(f"expected {cls.__name__}, but got {value!r}")
            if cls._numpy_.kind in "iu":
                check_integers_fit(value, cls._scalar_)
            return cls(value)
        if value._spelling_ != cls._spelling_:
            raise ArgumentTypeError(f"expected {cls.__name__}, but got {type(value).__name__}")
        return value

    @classmethod
    def _pack_(cls, value: Any) -> np.ndarray[Any, Any]:
        converted: Composite = value if type(value) is cls else cls._convert_(value)
        return converted._data

    @classmethod
    def _unpack_(cls, element: Any) -> Any:
        value = cls._over(np.array(element, order="C"))
        value._depend_on(element)
        return value

    @cached_property
    def _address_(self) -> int:
        """Where the components are."""
        return ctypes.addressof(cast(Any, self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        values = self._data.astype(dtype or self._numpy_, copy=bool(copy))
        return cast(np.ndarray[Any, Any], untracked.mark(values, untracked.origin_of(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._kind_(), self._scalar_, self._data.copy())

    def __len__(self) -> int:
        return self._shape_[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """A matrix's row is a view, so that `m[i][j] = x` works. A slice is a copy."""
        part = self._data[key]
        if part.ndim == 0:
            return untracked.mark(self._scalar_._unpack_(part), untracked.origin_of(self))
        if isinstance(key, (slice, tuple)):
            part = part.copy()
        value = make_type(Vector if part.ndim == 1 else Matrix, self._scalar_, part.shape)._over(
            part
        )
        value._depend_on(self)
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        shape = self._data[key].shape
        numbers = self._cast(_components(value))
        if numbers.size not in (1, math.prod(shape)):
            raise ArgumentError(
                f"cannot assign {numbers.size} components to a part of shape {shape}"
            )
        self._data[key] = numbers[0] if numbers.size == 1 else numbers.reshape(shape)
        self._depend_on(value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (Composite, list, tuple, np.ndarray)):
            return NotImplemented
        ours = _components(self)
        return ours == _components(other) and (len(other) == len(self) or not ours)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._data.tolist()})"

    def __str__(self) -> str:
        return str(self._data.tolist()).replace("], ", "],\n ")


def _component(index: int) -> Any:
    def get(self: Composite) -> Any:
        if index >= len(self):
            raise AttributeError(f"{type(self).__name__} has no component '{'xyzw'[index]}'")
        return self[index]

    return property(get, lambda self, value: self.__setitem__(index, value))


class Vector(Composite):
    _pattern_ = "vec<{0}, {scalar}>"
    x, y, z, w = _component(0), _component(1), _component(2), _component(3)


class Matrix(Composite):
    _pattern_ = "mat<{0}, {1}, {scalar}>"

    def get_row(self, row: int) -> Any:
        return self[row, :]

    def get_col(self, column: int) -> Any:
        return self[:, column]

    def set_row(self, row: int, value: Any) -> None:
        self[row, :] = value

    def set_col(self, column: int, value: Any) -> None:
        self[:, column] = value


class Quaternion(Composite):
    _pattern_ = "quat<{scalar}>"
    x, y, z, w = _component(0), _component(1), _component(2), _component(3)


class Transformation(Composite):
    _pattern_ = "transform<{scalar}>"

    def __init__(self, *components: Any, p: Any = None, q: Any = None) -> None:
        """Takes a translation and a rotation, each the identity by default, or seven numbers."""
        if len(components) == 1 and p is None and np.shape(components[0]) == (3,):
            p, components = components[0], ()
        if not components:
            components = ((0, 0, 0) if p is None else p, (0, 0, 0, 1) if q is None else q)
        elif p is not None or q is not None:
            raise ArgumentTypeError("give a transform either `p` and `q` or its components")
        super().__init__(*components)

    @property
    def p(self) -> Any:
        """The translation."""
        return vector(3, self._scalar_)._over(self._data[:3])

    @p.setter
    def p(self, translation: Any) -> None:
        self[:3] = translation

    @property
    def q(self) -> Any:
        """The rotation."""
        return quaternion(self._scalar_)._over(self._data[3:])

    @q.setter
    def q(self, rotation: Any) -> None:
        self[3:] = rotation


def _restore(kind: type[Composite], scalar: Any, data: np.ndarray[Any, Any]) -> Any:
    return make_type(kind, scalar, data.shape)._over(data)


def make_type(kind: type[Composite], dtype: Any, shape: tuple[int, ...]) -> Any:
    dtype = unalias(dtype)
    scalar = SCALAR_ALIASES.get(dtype, dtype)
    if not is_wildcard(scalar):
        if scalar not in SCALAR_TYPES:
            raise ArgumentTypeError(f"components need a scalar type, not {dtype!r}")
        if kind in (Quaternion, Transformation) and not issubclass(scalar, FloatValue):
            raise ArgumentTypeError(f"a {kind.__name__.lower()} needs a float type, not {dtype!r}")
    spelling = kind._spell_(scalar, shape)
    if spelling not in composite_types:
        type(spelling, (kind,), {"__module__": "adjit.types"}, scalar=scalar, shape=shape)
    return composite_types[spelling]


def _extent(size: Any) -> int:
    if is_wildcard(size):
        return 0
    extent = operator.index(get_args(size)[0] if get_origin(size) is Literal else size)
    if extent < 0:
        raise ArgumentError(f"a size cannot be negative, but got {extent}")
    return extent


def vector(length: Any, dtype: Any) -> Any:
    """The type of vectors of that length. `typing.Any` stands for any length or scalar type."""
    return make_type(Vector, dtype, (_extent(length),))


def matrix(shape: Any, dtype: Any) -> Any:
    """The type of matrices of shape (rows, columns). `typing.Any` stands for any."""
    if not isinstance(shape, (tuple, list)) or len(shape) != 2:
        raise ArgumentTypeError(f"a matrix's shape is (rows, columns), but got {shape!r}")
    return make_type(Matrix, dtype, tuple(map(_extent, shape)))


def quaternion(dtype: Any = Any) -> Any:
    """The type of quaternions of that float type."""
    return make_type(Quaternion, dtype, (4,))


def transformation(dtype: Any = Any) -> Any:
    """The type of rigid transforms of that float type."""
    return make_type(Transformation, dtype, (7,))


def transform_expand(t: Any) -> Any:
    """The float32 transform of a sequence of seven numbers."""
    return transformation(float)(t)
