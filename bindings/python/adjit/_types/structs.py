"""The @struct decorator and its instances."""

from __future__ import annotations

import sys
from typing import Any, ClassVar

import numpy as np

from adjit._core import untracked
from adjit._core.errors import ArgumentTypeError, Error
from adjit._types.annotations import (
    ArrayType,
    FixedArrayType,
    as_type,
    enclosing_names,
    evaluate_annotations,
    is_generic,
)
from adjit._types.composites import Composite
from adjit._types.scalars import ScalarValue
from adjit._types.value import Value

_HANDLE = np.dtype(np.uint64)


class StructValue(Value):
    """An instance of a struct. Assigning to a field converts to the field's type."""

    cls: ClassVar[type]  # the class that was decorated
    _fields_: ClassVar[dict[str, Any]]
    _holds_arrays_: ClassVar[bool]

    def __init__(self, *values: Any, **named_values: Any) -> None:
        """Takes fields by position or by name. The rest are zero."""
        if len(values) > len(self._fields_):
            raise ArgumentTypeError(
                f"{type(self).__name__} has {len(self._fields_)} fields, but got {len(values)}"
            )
        for name, kind in self._fields_.items():
            vars(self)[name] = zero_of(kind)
        for name, value in (*zip(self._fields_, values, strict=False), *named_values.items()):
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        owner = type(self).__name__
        if name not in self._fields_:
            fields = ", ".join(self._fields_) or "none"
            raise AttributeError(f"{owner} has no field '{name}'; its fields are: {fields}")
        try:
            converted = _field_value(self._fields_[name], value)
        except Error as error:
            raise type(error)(f"field '{name}' of {owner}: {error}") from None
        vars(self)[name] = untracked.carry(converted, value)

    def _depend_on(self, source: Any) -> None:
        for name, value in vars(self).items():
            if not isinstance(self._fields_[name], ArrayType):
                vars(self)[name] = untracked.mark(value, untracked.origin_of(source))

    def _find_origin_(self) -> untracked.Origin | None:
        return untracked.origin_of(list(vars(self).values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    @classmethod
    def numpy_dtype(cls) -> dict[str, Any]:
        """The `names`, `formats`, `offsets` and `itemsize`, which NumPy takes as a dtype."""
        fields: Any = cls._numpy_.fields
        return {
            "names": list(cls._fields_),
            "formats": [fields[name][0] for name in cls._fields_],
            "offsets": [fields[name][1] for name in cls._fields_],
            "itemsize": cls._numpy_.itemsize,
        }

    def numpy_value(self) -> tuple[Any, ...]:
        """The fields, as NumPy takes them for numpy_dtype()."""
        return tuple(map(_numpy_field, vars(self).values()))

    def to(self, device: Any) -> Any:
        """A copy whose arrays are on that device."""
        return self._map_arrays_(lambda held: held.to(device))

    def _map_arrays_(self, change: Any) -> Any:
        result = type(self)()
        for name, value in vars(self).items():
            if isinstance(value, StructValue):
                setattr(result, name, value._map_arrays_(change))
            elif isinstance(self._fields_[name], ArrayType) and value is not None:
                setattr(result, name, change(value))
            else:
                setattr(result, name, value)
        return result

    def _arrays_(self) -> list[Any]:
        arrays = []
        for name, value in vars(self).items():
            if isinstance(value, StructValue):
                arrays += value._arrays_()
            elif isinstance(self._fields_[name], ArrayType) and value is not None:
                arrays.append(value)
        return arrays

    @classmethod
    def _convert_(cls, value: Any) -> Any:
        if not isinstance(value, StructValue) or value._spelling_ != cls._spelling_:
            raise ArgumentTypeError(f"expected {cls.__name__}, but got {type(value).__name__}")
        return value

    @classmethod
    def _pack_(cls, value: Any) -> np.ndarray[Any, Any]:
        packed = np.zeros((), cls._numpy_)
        packed[()] = StructValue.numpy_value(cls._convert_(value))
        return packed

    @classmethod
    def _unpack_(cls, element: Any) -> Any:
        value = cls()
        for name, kind in cls._fields_.items():
            if not isinstance(kind, ArrayType):
                vars(value)[name] = kind._unpack_(element[name])
        return value


def zero_of(kind: Any) -> Any:
    if isinstance(kind, ArrayType):
        return None
    return kind(0) if issubclass(kind, Composite) else kind()


def _field_value(kind: Any, value: Any) -> Any:
    if isinstance(kind, ArrayType):
        given = getattr(value, "_array_type_", type(value).__name__)
        if value is not None and given != kind:
            raise ArgumentTypeError(f"expected {kind}, but got {given}")
        return value
    if value is None:
        return zero_of(kind)
    converted = kind._convert_(value)
    if isinstance(converted, Composite):
        return kind._unpack_(converted)
    if isinstance(converted, ScalarValue) and not isinstance(value, ScalarValue):
        return kind._python_(value)
    return converted


def _numpy_field(value: Any) -> Any:
    if isinstance(value, StructValue):
        return StructValue.numpy_value(value)
    if isinstance(value, Composite):
        return value._data
    if isinstance(value, ScalarValue):
        return value.value
    return 0 if value is None else getattr(value, "_array_handle", value)


def _module_names(module: str) -> dict[str, Any]:
    """A module that is still running may be missing from sys.modules."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    return dict(vars(sys.modules.get(module, sys))) if frame is None else frame.f_globals


def _field_types(definition: type) -> dict[str, Any]:
    fields = {}
    for base in reversed(definition.__mro__):
        if base in (object, Value, StructValue):
            continue
        global_names = _module_names(base.__module__)
        local_names = enclosing_names(base.__qualname__, global_names)
        fields.update(evaluate_annotations(base, global_names, local_names))
    for name, annotation in fields.items():
        where = f"field '{name}' of {definition.__name__}"
        try:
            fields[name] = as_type(annotation)
        except Error as error:
            raise ArgumentTypeError(f"{where}: {error}") from None
        if isinstance(fields[name], (tuple, FixedArrayType)) or is_generic(fields[name]):
            raise ArgumentTypeError(
                f"{where} needs a concrete value or array type, not {annotation!r}"
            )
    return fields


def _layout(fields: dict[str, Any]) -> np.dtype[Any]:
    members = [
        (name, _HANDLE) if isinstance(kind, ArrayType) else (name, kind._numpy_, kind._shape_)
        for name, kind in fields.items()
    ]
    return np.dtype(members, align=True)


def struct(definition: Any = None, *, module: Any = None) -> Any:
    """Make a class of annotated fields a type for kernels. `module` has no effect on a type."""
    if definition is None:
        return struct
    if not isinstance(definition, type):
        raise ArgumentTypeError(f"@struct decorates a class, not {definition!r}")
    fields = _field_types(definition)
    body = ", ".join(f"`{name}`: {kind._spelling_}" for name, kind in fields.items())
    members = {
        "__module__": definition.__module__,
        "__qualname__": definition.__qualname__,
        "__doc__": definition.__doc__,
        "cls": definition,
        "_fields_": fields,
        "_spelling_": f"struct `{definition.__name__}` {{ {body} }}",
        "_numpy_": _layout(fields),
        "_holds_arrays_": any(
            isinstance(kind, ArrayType) or getattr(kind, "_holds_arrays_", False)
            for kind in fields.values()
        ),
    }
    inherits = issubclass(definition, StructValue)
    return type(
        definition.__name__, (definition,) if inherits else (StructValue, definition), members
    )
