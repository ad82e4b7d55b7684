"""Python's names, strings and values, written as kernel IR."""

from __future__ import annotations

import enum
import math
import re
from typing import Any

import numpy as np

from adjit._core import untracked
from adjit._core.errors import ArgumentTypeError
from adjit._types.annotations import ArrayType, as_type, is_type, spell, type_of
from adjit._types.composites import Composite
from adjit._types.scalars import ScalarValue
from adjit._types.structs import StructValue

# The words that the translation itself writes, which a name of the user's must not hide.
_RESERVED = re.compile(
    r"bool|[iuf](8|16|32|64)|(vec[234]?|mat(22|33|44)?|quat|transform|spatial_vector|spatial_matrix)"
    r"(u?[bsil]|[hfd])?|array|Any|Float|Int|Scalar|_|adjoint|inf|nan"
)


def is_reserved(name: str) -> bool:
    return _RESERVED.fullmatch(name) is not None


def variable(name: str) -> str:
    return f"`{name}#`" if is_reserved(name) else f"`{name}`"


def _escape(match: re.Match[str]) -> str:
    character = match.group()
    return f"\\{character}" if character in '"\\' else f"\\x{ord(character):02x}"


def string(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f\x7f]', _escape, text) + '"'


def number(value: float) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and math.isnan(value):
        return "nan"
    text = repr(value)
    return f"({text})" if text.startswith("-") else text


def tuple_of(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


class Speller:
    """Writes constants. Structs get names, whose declarations it collects."""

    def __init__(self) -> None:
        self.declarations: list[str] = []
        self.struct_names: dict[type[StructValue], str] = {}

    def type(self, kind: Any) -> str:
        if not isinstance(kind, type) or not issubclass(kind, StructValue):
            return spell(kind)
        if kind not in self.struct_names:
            name = f"`{kind.__name__}#struct{len(self.struct_names)}`"
            self.struct_names[kind] = name
            self.declarations.append(f"const {name} = {kind._spelling_}")
        return self.struct_names[kind]

    def constant(self, value: Any) -> str:
        """Python's numbers become literals, which take the type that their context needs."""
        if type(value) in (float, int):
            return number(value)
        if isinstance(value, untracked.MarkedScalar):
            return self.constant(untracked.plain(value))
        if isinstance(value, Composite):
            return f"{value._spelling_}({', '.join(map(number, value._data.ravel().tolist()))})"
        if isinstance(value, enum.Enum):
            return self.constant(value.value)
        if isinstance(value, (ScalarValue, np.generic)) and type_of(value):
            plain = value.value if isinstance(value, ScalarValue) else value.item()
            # NumPy's default scalars come from arithmetic on Python's, and stand for those.
            if isinstance(value, (np.float64, np.int64, np.bool_)):
                return number(plain)
            return f"{spell(type_of(value))}({number(plain)})"
        if isinstance(value, (int, float)):
            return number(value)
        if isinstance(value, str):
            return string(value)
        if isinstance(value, StructValue):
            return self._struct(value)
        if isinstance(value, tuple) and value:
            return tuple_of([self.constant(item) for item in value])
        if isinstance(value, range):
            return f"::range({value.start}, {value.stop}, {value.step})"
        if isinstance(value, type) and issubclass(value, Composite) and 0 in value._shape_:
            # In an annotation a size of 0 means any size. Here it is the type of an empty slice.
            return spell(value).replace("_", "0")
        if isinstance(value, (type, ArrayType)) and is_type(value):
            return self.type(as_type(value))
        raise ArgumentTypeError(_refusal(value))

    def _struct(self, value: StructValue) -> str:
        fields = [
            f"`{name}`={self.constant(field)}"
            for name, field in vars(value).items()
            if field is not None
        ]
        return f"{self.type(type(value))}({', '.join(fields)})"


def _refusal(value: Any) -> str:
    if isinstance(value, np.ndarray) or hasattr(value, "_array_type_"):
        return "an array cannot be a constant; pass it to the kernel as an argument"
    if value is None:
        return "a kernel has no None; test an optional array with `if a:`"
    if isinstance(value, (list, dict, set)):
        return f"a kernel cannot use a {type(value).__name__}; use a tuple, a vector or an array"
    if isinstance(value, type):
        return f"class {value.__name__} is not a type for kernels; decorate it with @struct"
    return f"a kernel cannot use a value of type {type(value).__name__}"
