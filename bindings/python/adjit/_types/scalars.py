"""The scalar types. Their values are Python numbers that remember a width."""

from __future__ import annotations

import builtins
import importlib
import math
import struct
from typing import Any, ClassVar, TypeVar

import numpy as np

from adjit._core import untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._types.value import Arithmetic


class ScalarValue(Arithmetic):
    _python_: ClassVar[type]  # int, float or bool

    def __init_subclass__(cls, spelling: str = "") -> None:
        if spelling:
            cls._spelling_ = spelling
        if spelling and "_numpy_" not in vars(cls):
            cls._numpy_ = np.dtype(cls.__name__)

    @property
    def value(self) -> Any:
        """The plain Python number."""
        return untracked.mark(self._python_(self), untracked.origin_of(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.value!r})"

    def __str__(self) -> str:
        return str(self.value)

    def __abs__(self) -> Any:
        return self._construct_(abs(self.value))

    @classmethod
    def _construct_(cls, number: Any) -> Any:
        constructor: Any = cls
        return constructor(number)

    @classmethod
    def _pack_(cls, value: Any) -> np.ndarray[Any, Any]:
        return np.array(cls._convert_(value).value, cls._numpy_)

    @classmethod
    def _convert_(cls, value: Any) -> Any:
        return cls._construct_(value)

    @classmethod
    def _unpack_(cls, element: Any) -> Any:
        """Python's own numbers stand for bool, int32 and float32."""
        number = cls._python_(element)
        return number if cls in (bool, int32, float32) else cls._construct_(number)


def _plain(number: Any) -> Any:
    """Python's own number, which compares exactly with any other."""
    if isinstance(number, ScalarValue):
        return number.value
    return number.item() if isinstance(number, np.generic) else number


def _require_number(cls: type, value: Any) -> None:
    if not isinstance(value, (int, float, np.number, np.bool_)) and np.shape(value) != ():
        raise ArgumentTypeError(f"{cls.__name__} needs one number, but got {value!r}")
    converts = hasattr(value, "__float__") or hasattr(value, "__index__")
    if not converts or isinstance(value, (str, bytes, complex)):
        raise ArgumentTypeError(f"{cls.__name__} needs a number, but got {value!r}")


# Packing a float rounds it to that many bytes.
_ROUNDINGS = {2: struct.Struct("=e"), 4: struct.Struct("=f"), 8: struct.Struct("=d")}


class FloatValue(ScalarValue, float):
    _python_ = float

    def __new__(cls, value: Any = 0.0) -> Any:
        if type(value) is not float:
            _require_number(cls, value)
        number = float.__new__(cls, cls._round_(value))
        number._depend_on(value)
        return number

    @classmethod
    def _round_(cls, value: Any) -> Any:
        rounding = _ROUNDINGS[cls._numpy_.itemsize]
        try:
            return rounding.unpack(rounding.pack(value))[0]
        except OverflowError:
            return math.copysign(math.inf, value)

    def _depend_on(self, source: Any) -> None:
        if origin := untracked.origin_of(source):
            untracked.mark_object(self, origin)


class IntValue(ScalarValue, int):
    _python_ = int

    def __new__(cls, value: Any = 0) -> Any:
        """Converts as a kernel does: integers wrap, and floats truncate and saturate."""
        _require_number(cls, value)
        count = 1 << (8 * cls._numpy_.itemsize)
        lowest = 0 if cls._numpy_.kind == "u" else -count // 2
        if isinstance(value, (float, np.floating)):
            real = float(value)
            value = 0 if math.isnan(real) else max(lowest, min(real, lowest + count - 1))
        return int.__new__(cls, (int(value) - lowest) % count + lowest)

    @classmethod
    def _convert_(cls, value: Any) -> Any:
        converted = cls(value)
        if converted.value != _plain(value):
            raise ArgumentError(f"{cls.__name__} cannot hold {value!r}")
        return converted


class bool(ScalarValue, int, spelling="bool"):
    """True or false, in one byte."""

    _python_ = builtins.bool

    def __new__(cls, value: Any = False) -> bool:
        _require_number(cls, value)
        return int.__new__(cls, builtins.bool(value))


class int8(IntValue, spelling="i8"):
    """A signed 8-bit integer."""


class int16(IntValue, spelling="i16"):
    """A signed 16-bit integer."""


class int32(IntValue, spelling="i32"):
    """A signed 32-bit integer: what `int` means in a kernel."""


class int64(IntValue, spelling="i64"):
    """A signed 64-bit integer."""


class uint8(IntValue, spelling="u8"):
    """An unsigned 8-bit integer."""


class uint16(IntValue, spelling="u16"):
    """An unsigned 16-bit integer."""


class uint32(IntValue, spelling="u32"):
    """An unsigned 32-bit integer."""


class uint64(IntValue, spelling="u64"):
    """An unsigned 64-bit integer."""


class _ImportedDtype:
    """NumPy has no bfloat16 of its own. That of ml_dtypes is imported when it is first needed."""

    def __get__(self, _value: Any, owner: Any) -> Any:
        try:
            owner._numpy_ = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
        except ImportError:
            raise ImportError("bfloat16 needs ml_dtypes: pip install ml_dtypes") from None
        return owner._numpy_


class bfloat16(FloatValue, spelling="bf16"):
    """A 16-bit float with the range of `float32`. It needs the package ml_dtypes."""

    _numpy_: ClassVar[Any] = _ImportedDtype()

    @classmethod
    def _round_(cls, value: Any) -> Any:
        with np.errstate(over="ignore"):
            return float(cls._numpy_.type(float(value)))


class float16(FloatValue, spelling="f16"):
    """A 16-bit float."""


class float32(FloatValue, spelling="f32"):
    """A 32-bit float: what `float` means in a kernel."""


class float64(FloatValue, spelling="f64"):
    """A 64-bit float."""


Float = TypeVar("Float", bound=float)
Int = TypeVar("Int", bound=int)
Scalar = TypeVar("Scalar", bound=float)

SCALAR_TYPES: tuple[type[ScalarValue], ...] = (
    bool,
    *(int8, int16, int32, int64),
    *(uint8, uint16, uint32, uint64),
    *(bfloat16, float16, float32, float64),
)

# The scalar types under their other names: Python's and NumPy's.
SCALAR_ALIASES: dict[Any, type[ScalarValue]] = {
    **{scalar._numpy_.type: scalar for scalar in SCALAR_TYPES if scalar is not bfloat16},
    builtins.bool: bool,
    int: int32,
    float: float32,
}

_PATTERNS: dict[Any, str] = {Float: "Float", Int: "Int", Scalar: "Scalar"}


def unalias(annotation: Any) -> Any:
    """What a name made by a `type` statement stands for. Anything else stays."""
    while type(annotation).__name__ == "TypeAliasType":
        annotation = annotation.__value__
    return annotation


def is_wildcard(annotation: Any) -> builtins.bool:
    """Whether it stands for more than one type."""
    return annotation is Any or isinstance(annotation, TypeVar)


def spell_wildcard(wildcard: Any) -> str:
    return _PATTERNS.get(wildcard, "Any")


def check_integers_fit(data: Any, scalar: type[ScalarValue]) -> None:
    """Refuse data that a conversion to an integer type would wrap. Fractions may be cut off."""
    numbers = np.asarray(data, object if isinstance(data, (list, tuple)) else None)
    if not numbers.size or np.can_cast(numbers.dtype, scalar._numpy_):
        return
    limits = np.iinfo(scalar._numpy_)
    for extreme in (numbers.min(), numbers.max()):
        number = _plain(extreme)
        if not limits.min - 1 < number < limits.max + 1:
            raise ArgumentError(
                f"{scalar.__name__} cannot hold {number}; use a wider dtype, or wrap the data"
                " on purpose with NumPy's astype()"
            )


def is_real(numpy_dtype: np.dtype[Any]) -> builtins.bool:
    """Whether it is a float of some width."""
    return numpy_dtype.kind == "f" or str(numpy_dtype.char) == "E"  # bfloat16


def dtype_from_numpy(numpy_dtype: Any) -> Any:
    """The scalar type that matches a NumPy dtype."""
    try:
        wanted = np.dtype(numpy_dtype).newbyteorder("=")
        return next(scalar for scalar in SCALAR_TYPES if scalar.__name__ == wanted.name)
    except (TypeError, StopIteration):
        raise ArgumentTypeError(
            f"no scalar type matches {numpy_dtype!r}; use bool, an integer or a real float"
        ) from None


def dtype_to_numpy(dtype: Any) -> Any:
    """The NumPy scalar type that matches a scalar type."""
    dtype = unalias(dtype)
    scalar = SCALAR_ALIASES.get(dtype, dtype)
    if scalar not in SCALAR_TYPES:
        raise ArgumentTypeError(f"{dtype!r} is not a scalar type")
    return scalar._numpy_.type
