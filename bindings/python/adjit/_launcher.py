"""Writes a function that launches one kernel, as a loop over its parameters would cost too much.

For an array and an int, the usual arguments are packed by the one line

    packed = pack(no_array if a0 is None else a0._argument, a1_start, a1)

Any others make that line raise, and go to Signature.pack(), which takes them or explains.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from ctypes import c_size_t, c_void_p
from typing import Any, TypeAlias

from adjit._annotations import size_in_bytes
from adjit._arguments import Signature, usual_kind
from adjit._composites import Composite
from adjit._native import (
    ARG_ARRAY,
    ARG_UNION_FORMATS,
    ARG_VALUE,
    address_of,
    lib,
    pack_array_argument,
)

# Takes an aj_launch_config and the arguments, and gives a status.
Launcher: TypeAlias = Callable[[bytes, Sequence[Any]], int]

_NO_ARRAY = pack_array_argument(0)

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
        return aj_launch(kernel, config, packed, count)
    args, borrowed = [*args], []
    return aj_launch(kernel, config, signature.pack(args, borrowed), count)
"""
_SCOPE = {
    "address_of": address_of,
    "aj_launch": lib.unconverted("aj_launch"),
    "no_array": _NO_ARRAY,
    "surprises": (AttributeError, TypeError, ValueError, OverflowError, struct.error),
}


def _fields(name: str, parameter: str, declared: Any, scope: dict[str, Any]) -> tuple[str, str]:
    """The struct format and the expressions that make an aj_arg of the variable `name`."""
    kind = usual_kind(declared)
    if kind is None:
        return f"{len(_NO_ARRAY)}s", f"signature.pack_generic({parameter!r}, {name}, borrowed)"
    if kind == ARG_ARRAY:
        return f"{len(_NO_ARRAY)}s", f"no_array if {name} is None else {name}._argument"

    union, size = name, 0
    if kind == ARG_VALUE:
        scope[f"{name}_type"], size = declared, size_in_bytes(declared)
        union = f"address_of({name}_bytes := {name}_type._pack_({name}))"
        if issubclass(declared, Composite):
            union = f"{name}._address_ if type({name}) is {name}_type else {union}"
    scope[f"{name}_start"] = struct.pack("=II", kind, size)
    return f"8s{ARG_UNION_FORMATS[kind]}16x", f"{name}_start, {union}"


def make_launcher(kernel: int, signature: Signature) -> Launcher:
    """`kernel` is an aj_kernel, which must outlive each call of the result."""
    types = signature.types
    scope = {
        **_SCOPE,
        "signature": signature,
        "kernel": c_void_p.from_param(kernel),
        "count": c_size_t.from_param(len(types)),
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
