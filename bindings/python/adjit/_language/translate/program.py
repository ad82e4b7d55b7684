"""A kernel's source: the kernel, and the functions and structs that it reaches."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import adjit
from adjit._core import untracked
from adjit._core.errors import ArgumentTypeError
from adjit._language.builtin import Builtin
from adjit._language.definition import Definition
from adjit._language.function import Function, adjoint
from adjit._language.kernel import Kernel
from adjit._language.translate.expressions import OPERATORS
from adjit._language.translate.statements import FunctionWriter
from adjit._types import composites
from adjit._types.scalars import unalias
from adjit._types.spelling import Speller, is_reserved
from adjit._types.structs import StructValue

Capture = tuple[Callable[[], Any], Any]

_MATH_FUNCTIONS = (
    *("sqrt", "cbrt", "pow", "exp", "log", "log2", "log10", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    *("floor", "ceil", "trunc", "copysign", "degrees", "radians", "isnan", "isinf", "isfinite"),
)

# Functions of Python scope that have a meaning of their own in a kernel.
_INTRINSICS: dict[Any, str] = {
    **{
        getattr(builtins, name): name
        for name in ("abs", "len", "max", "min", "pow", "print", "range", "reversed", "round")
    },
    **{getattr(math, name): name for name in _MATH_FUNCTIONS if hasattr(math, name)},
    math.fabs: "abs",
    math.fmod: "mod",
    type: "typeof",
    adjit.zeros: "zeros",
    composites.vector: "vector",
    composites.matrix: "matrix",
    composites.quaternion: "quaternion",
    composites.transformation: "transformation",
}


class Program(Speller):
    def __init__(self) -> None:
        super().__init__()
        # Only declare_operator() may use an operator's name.
        self._taken = {name for _, name in OPERATORS.values()}
        self.captures: list[Capture] = []
        self._readers: set[tuple[int, ...]] = set()  # which `captures` keeps alive
        self._function_names: dict[Function, str] = {}
        self._operator_overloads: set[Definition] = set()

    def capture(self, read: Callable[[], Any], value: Any) -> None:
        """Note a value that the source depends on, so that a change makes a new kernel."""
        identity = _identity_of(read)
        if identity not in self._readers:
            self._readers.add(identity)
            self.captures.append((read, value))
            self._capture_parts(value)

    def _capture_parts(self, value: Any) -> None:
        """Vectors and structs can change in place."""
        if isinstance(value, composites.Composite):
            self.captures.append((partial(_has_bytes, value, value._data.tobytes()), True))
        elif isinstance(value, StructValue):
            for name, field in vars(value).items():
                self.capture(partial(getattr, value, name, None), field)
        elif isinstance(value, tuple):
            for item in value:
                self._capture_parts(item)

    def constant(self, value: Any) -> str:
        value = unalias(value)
        if untracked.reading_scopes:  # so that a launch finds its origin, if it has one
            self.captures.append((lambda: value, value))
        if isinstance(value, Builtin):
            return f"::{value.__name__}"
        if isinstance(value, Function):
            return self._function_names.get(value) or self._declare(value)
        if value is adjoint:
            return "adjoint"
        if callable(value) and value.__hash__ and value in _INTRINSICS:
            return f"::{_INTRINSICS[value]}"
        if isinstance(value, type) and issubclass(value, adjit.array):
            raise ArgumentTypeError(
                "a kernel can make an array only as a view, with array(ptr=a.ptr + bytes,"
                " shape=...), or as a local array, with zeros()"
            )
        if callable(value) and hasattr(value, "__name__") and not isinstance(value, type):
            raise ArgumentTypeError(_uncallable(value))
        return super().constant(value)

    def _declare(self, function: Function) -> str:
        is_taken = function.key in self._taken or is_reserved(function.key)
        suffix = f"#{len(self._function_names) + 1}" if is_taken else ""
        name = f"`{function.key}{suffix}`"
        self._taken.add(function.key)
        self._function_names[function] = name
        self.capture(partial(getattr, function, "_rules"), function._rules)
        for definition in function._overloads:
            self.declarations.append(FunctionWriter(self, definition).write("func", name))
        for kind, definition in function._rules:
            self.declarations.append(FunctionWriter(self, definition).write(f"{kind} func", name))
        return name

    def declare_operator(self, name: str, function: Function) -> None:
        """Let an operator reach those overloads of `add`, `mul` and so on that take a struct."""
        for definition in function._overloads:
            takes_struct = any(
                isinstance(kind, type) and issubclass(kind, StructValue)
                for kind in definition.types.values()
            )
            if takes_struct and definition not in self._operator_overloads:
                self._operator_overloads.add(definition)
                self.declarations.append(FunctionWriter(self, definition).write("func", name))


def _has_bytes(value: composites.Composite, expected: bytes) -> bool:
    return bool(value._data.tobytes() == expected)


def _identity_of(read: Any) -> tuple[int, ...]:
    return tuple(map(id, (getattr(read.func, "__self__", read.func), *read.args)))


def _uncallable(value: Any) -> str:
    name = value.__name__
    if isinstance(value, Kernel):
        return f"'{name}' is a kernel, which only launch() can run; make it a @func to call it"
    if isinstance(getattr(adjit, name, None), Builtin):
        return f"a kernel cannot call this Python function; use adjit.{name}"
    return f"a kernel cannot call the Python function '{name}'; use @func, or static({name}(...))"


def translate_kernel(name: str, definition: Definition) -> tuple[str, list[Capture]]:
    program = Program()
    kernel = FunctionWriter(program, definition).write("kernel", f"`{name.replace('`', '_')}`")
    return "\n".join(["#python", *program.declarations, kernel, ""]), program.captures
