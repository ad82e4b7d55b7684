"""Builtins and operators at Python scope: one line of kernel IR, run by the C interpreter."""

from __future__ import annotations

import ctypes
import re
from functools import cache
from typing import Any

import numpy as np

from adjit._core import untracked
from adjit._core.errors import ArgumentTypeError, SourceError
from adjit._core.native import address_of, check, lib
from adjit._types import composites, named_types
from adjit._types.annotations import type_of
from adjit._types.scalars import SCALAR_TYPES, ScalarValue
from adjit._types.spelling import Speller, tuple_of
from adjit._types.value import Value

_USUAL_RESULT_BYTES = 1024
_SCALARS = {scalar._spelling_: scalar for scalar in SCALAR_TYPES}


@cache
def parse_type(spelling: str) -> Any:
    """The class, or tuple of classes, that the library's name for a type stands for."""
    if spelling.startswith("("):
        return tuple(map(parse_type, re.findall(r"\w+(?:<[^>]*>)?", spelling)))
    name, *parameters = re.findall(r"\w+", spelling)
    if not parameters:
        return _SCALARS.get(name) or getattr(named_types, name)
    scalar = _SCALARS[parameters.pop()]
    if name == "vec":
        return composites.vector(int(parameters[0]), scalar)
    if name == "mat":
        return composites.matrix(tuple(map(int, parameters)), scalar)
    return (composites.quaternion if name == "quat" else composites.transformation)(scalar)


@cache
def _result_layout(spelling: str) -> tuple[tuple[Any, ...], np.dtype[Any]]:
    kind = parse_type(spelling)
    parts = kind if isinstance(kind, tuple) else (kind,)
    return parts, np.dtype([("", part._numpy_, part._shape_) for part in parts], align=True)


def _evaluate(body: str, speller: Speller, what: str) -> Any:
    source = "\n".join([*speller.declarations, f"func call() {{ {body} }}"]).encode()
    spelling = ctypes.c_char_p()
    size = _USUAL_RESULT_BYTES
    while True:
        result = bytearray(size)
        status = lib.aj_evaluate(source, b"call", ctypes.byref(spelling), address_of(result), size)
        name = spelling.value.decode() if spelling.value else ""
        needed = _result_layout(name)[1].itemsize if name else 0
        if needed <= size:
            break
        size = needed
    try:
        check(status)
    except SourceError as error:
        # The location is in text that the caller never wrote.
        reason = re.sub(r"^.*?:\d+(:\d+)?: (error: )?", "", str(error).splitlines()[0])
        raise ArgumentTypeError(f"{what}: {reason}") from None
    if not name:
        return None
    parts, layout = _result_layout(name)
    record = np.frombuffer(result, layout, count=1)[0]
    values = tuple(part._unpack_(record[index]) for index, part in enumerate(parts))
    return values if name.startswith("(") else values[0]


def call_builtin(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], has_inout: bool) -> Any:
    """An `inout` vector or matrix is updated in place. Python's numbers cannot be."""
    speller = Speller()
    values = [*args, *kwargs.values()]
    texts = [_argument(speller, value) for value in values]
    variables = [
        index for index, value in enumerate(values) if has_inout and isinstance(value, Value)
    ]
    setup = "".join(f"var a{index} = {texts[index]}; " for index in variables)
    for index in variables:
        texts[index] = f"a{index}"
    labels = [*([""] * len(args)), *(f"`{key}` = " for key in kwargs)]
    call = f"::{name}({', '.join(map(str.__add__, labels, texts))})"
    result = _evaluate(f"{setup}return {call}", speller, f"{name}()")
    if result is None:
        changed = [index for index in variables if isinstance(values[index], composites.Composite)]
        if changed:
            after = tuple_of([f"a{index}" for index in changed])
            updates = _evaluate(f"{setup}{call}; return {after}", speller, f"{name}()")
            for index, update in zip(changed, updates, strict=True):
                values[index][:] = untracked.mark(update, untracked.origin_of(values))
    return untracked.mark(result, untracked.origin_of(values))


def _argument(speller: Speller, value: Any) -> str:
    if isinstance(value, list) and (kind := type_of(value)):
        value = kind(value)
    return speller.constant(value)


def _keep_width(result: Any, *operands: Any) -> Any:
    """An operator on a typed scalar gives a typed scalar."""
    result = untracked.mark(result, untracked.origin_of(operands))
    if isinstance(result, Value):
        return result
    typed = next((operand for operand in operands if isinstance(operand, ScalarValue)), None)
    return result if typed is None else typed._construct_(result)


def apply_binary(symbol: str, left: Any, right: Any) -> Any:
    if not all(isinstance(operand, (Value, int, float, np.number)) for operand in (left, right)):
        return NotImplemented
    speller = Speller()
    body = f"return {speller.constant(left)} {symbol} {speller.constant(right)}"
    return _keep_width(_evaluate(body, speller, "operator"), left, right)


def apply_unary(symbol: str, operand: Any) -> Any:
    speller = Speller()
    body = f"return {symbol}{speller.constant(operand)}"
    return _keep_width(_evaluate(body, speller, "operator"), operand)
