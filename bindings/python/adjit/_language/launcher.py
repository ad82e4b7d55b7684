"""Writes a function that launches one kernel, as a loop over its parameters would cost too much.

For an array and an int, the usual arguments are packed by the one line

    packed = pack(no_array if a0 is None else a0._argument, a1_start, a1)

Any others make that line raise, and go to Signature.pack(), which takes them or explains.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from adjit._core.native import (
    ARG_ARRAY,
    ARG_FLOAT,
    ARG_UNION_FORMATS,
    ARG_VALUE,
    address_of,
    bind_launch,
    pack_array_argument,
)
from adjit._language.arguments import Signature, usual_kind
from adjit._types.annotations import ArrayType, size_in_bytes
from adjit._types.composites import Composite
from adjit._types.scalars import bfloat16
from adjit._types.structs import StructValue

# Takes an aj_launch_config and the arguments, and gives a status.
Launcher: TypeAlias = Callable[[bytes, Sequence[Any]], int]

_NO_ARRAY = pack_array_argument(0)
_SCALAR_FORMATS = {"l": "q", "L": "Q"}  # where struct's code is not NumPy's

# The function's variables keep alive what `packed` points to.
_SOURCE = """
def launcher(config, args):
    try:
        [{names}] = args
        {preparation}
        packed = pack({fields})
    except surprises:
        pass
    else:
        return aj_launch(config, packed)
    args, borrowed = [*args], []
    return aj_launch(config, signature.pack(args, borrowed))
"""


def _as_number(value: Any) -> Any:
    """An array of one float converts to a float too, but needs the general path's refusal."""
    return value if hasattr(value, "real") else None


_SCOPE = {
    "as_number": _as_number,
    "address_of": address_of,
    "bfloat16": bfloat16,
    "no_array": _NO_ARRAY,
    "surprises": (AttributeError, KeyError, TypeError, ValueError, OverflowError, struct.error),
}


def _members(kind: Any, value: str, offset: int = 0) -> Iterator[tuple[int, str, str]]:
    """The offset, struct format and expression of each array, number or vector in a value."""
    if isinstance(kind, ArrayType):
        yield offset, "Q", f"0 if {value} is None else {value}._array_handle"
    elif issubclass(kind, StructValue):
        for name, (_, start, *_) in (kind._numpy_.fields or {}).items():
            yield from _members(kind._fields_[name], f"{value}.__dict__[{name!r}]", offset + start)
    elif kind is bfloat16:
        yield offset, "2s", f"bfloat16._pack_({value}).tobytes()"
    elif issubclass(kind, Composite):
        yield offset, f"{size_in_bytes(kind)}s", f"{value}._data.tobytes()"
    else:
        yield offset, _SCALAR_FORMATS.get(kind._numpy_.char, kind._numpy_.char), value


def _struct_bytes(name: str, kind: type[StructValue], scope: dict[str, Any]) -> str:
    """The expression for the bytes of the struct in the variable `name`."""
    layout, members = "=", []
    for offset, code, member in _members(kind, name):
        layout += f"{offset - struct.calcsize(layout)}x{code}"
        members.append(member)
    layout += f"{size_in_bytes(kind) - struct.calcsize(layout)}x"
    scope[f"{name}_pack"] = struct.Struct(layout).pack
    return f"bytearray({name}_pack({', '.join(members)}))"


def _value_address(name: str, kind: Any, scope: dict[str, Any]) -> str:
    """The expression for the address of the vector, matrix or struct in the variable `name`."""
    scope[f"{name}_type"] = kind
    if issubclass(kind, StructValue):
        quick = f"address_of({name}_bytes := {_struct_bytes(name, kind, scope)})"
    else:
        quick = f"{name}._address_"
    converted = f"address_of({name}_bytes := {name}_type._pack_({name}))"
    return f"{quick} if type({name}) is {name}_type else {converted}"


def _fields(name: str, parameter: str, declared: Any, scope: dict[str, Any]) -> tuple[str, str]:
    """The struct format and the expressions that make an aj_arg of the variable `name`."""
    kind = usual_kind(declared)
    if kind is None:
        return f"{len(_NO_ARRAY)}s", f"signature.pack_generic({parameter!r}, {name}, borrowed)"
    if kind == ARG_ARRAY:
        return f"{len(_NO_ARRAY)}s", f"no_array if {name} is None else {name}._argument"

    union, size = name, 0
    if kind == ARG_FLOAT:
        union = f"{name} if type({name}) is float else as_number({name})"
    if kind == ARG_VALUE:
        union, size = _value_address(name, declared, scope), size_in_bytes(declared)
    scope[f"{name}_start"] = struct.pack("=II", kind, size)
    return f"8s{ARG_UNION_FORMATS[kind]}16x", f"{name}_start, {union}"


def make_launcher(kernel: int, signature: Signature) -> Launcher:
    """`kernel` is an aj_kernel, which must outlive each call of the result."""
    types = signature.types
    scope = {
        **_SCOPE,
        "signature": signature,
        "aj_launch": bind_launch(kernel, len(types)),
    }
    names = [f"a{index}" for index in range(len(types))]
    parts = [_fields(name, *each, scope) for name, each in zip(names, types.items(), strict=True)]
    scope["pack"] = struct.Struct("=" + "".join(layout for layout, _ in parts)).pack
    source = _SOURCE.format(
        names=", ".join(names),
        preparation="borrowed = []" if None in map(usual_kind, types.values()) else "",
        fields=", ".join(fields for _, fields in parts),
    )
    made: dict[str, Launcher] = {}
    exec(source, scope, made)
    return made["launcher"]
