"""The @func decorator, its overloads and its custom derivatives."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from adjit._core.errors import ArgumentTypeError, Error
from adjit._language.builtin import Builtin
from adjit._language.definition import Definition
from adjit._language.options import Module, find_module
from adjit._types.annotations import ArrayType, is_generic, spell, type_of
from adjit._types.composites import Composite
from adjit._types.scalars import Float, FloatValue, Int, IntValue, Scalar, is_wildcard


class Function:
    """A function that kernels can call. Called from Python, its body runs as Python."""

    def __init__(self, definition: Definition, name: str, earlier: Function | None) -> None:
        function = definition.function
        self.key = name
        self.func = function
        self.__name__ = function.__name__
        self.__qualname__ = function.__qualname__
        self.__module__ = function.__module__
        self.__doc__ = function.__doc__
        self.__wrapped__ = function
        self.input_types = definition.types

        # `earlier` stays as it is, for whoever kept it under another name.
        signature = _signature(definition)
        others = earlier._overloads if earlier else ()
        kept = [other for other in others if _signature(other) != signature]
        self._overloads: tuple[Definition, ...] = (*kept, definition)
        self._rules: tuple[tuple[str, Definition], ...] = earlier._rules if earlier else ()
        if len(kept) < len(others):
            # The derivative of a function that was replaced is not that of the new one.
            self._rules = tuple(
                (kind, rule)
                for kind, rule in self._rules
                if _signature(rule)[: len(signature)] != signature
            )

    def __repr__(self) -> str:
        return f"<adjit function {self.key}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if any(overload.native_code is not None for overload in self._overloads):
            raise ArgumentTypeError(f"{self.key} is native code, which only a kernel can call")
        if len(self._overloads) == 1:
            return self.func(*args, **kwargs)
        fitting = [overload for overload in self._overloads if _accepts(overload, args, kwargs)]
        if not fitting:
            given = ", ".join(type(value).__name__ for value in (*args, *kwargs.values()))
            raise ArgumentTypeError(f"no overload of {self.key} takes ({given})")
        return min(reversed(fitting), key=_generic_count).function(*args, **kwargs)


def _signature(definition: Definition) -> list[str]:
    return [spell(kind or Any) for kind in definition.types.values()]


def _generic_count(definition: Definition) -> int:
    return sum(is_generic(kind or Any) for kind in definition.types.values())


def _accepts(definition: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    given = {**dict(zip(definition.parameters, args, strict=False)), **kwargs}
    return (
        len(given) == len(args) + len(kwargs)
        and {*given, *definition.defaults} == {*definition.parameters}
        and all(_matches(definition.types[name], type_of(value)) for name, value in given.items())
    )


_FAMILIES: dict[Any, Any] = {Float: FloatValue, Int: IntValue, Scalar: (FloatValue, IntValue)}


def _matches(pattern: Any, kind: Any) -> bool:
    if pattern is None or isinstance(pattern, tuple):
        return True
    if is_wildcard(pattern):
        return pattern not in _FAMILIES or (
            isinstance(kind, type) and issubclass(kind, _FAMILIES[pattern])
        )
    if kind is None or not is_generic(pattern):
        return kind is not None and spell(kind) == spell(pattern)
    if isinstance(pattern, ArrayType):
        return (
            isinstance(kind, ArrayType)
            and (is_wildcard(pattern.ndim) or pattern.ndim == kind.ndim)
            and _matches(pattern.dtype, kind.dtype)
        )
    return (
        isinstance(kind, type)
        and issubclass(kind, Composite)
        and kind._pattern_ == pattern._pattern_
        and all(want in (0, got) for want, got in zip(pattern._shape_, kind._shape_, strict=True))
        and _matches(pattern._scalar_, kind._scalar_)
    )


def _define(definition: Definition, name: str | None, scope: dict[str, Any]) -> Function:
    """Functions of one name in one scope are overloads."""
    function = definition.function
    earlier = scope.get(function.__name__)
    place = (function.__module__, function.__qualname__)
    if not isinstance(earlier, Function) or (earlier.__module__, earlier.__qualname__) != place:
        earlier = None
    return Function(definition, name or function.__name__, earlier)


def func(
    f: Any = None, *, name: str | None = None, module: Any = None, inline: bool | None = None
) -> Any:
    """Make a function callable from kernels.

    It takes its options from the kernel, not `module`, and the compiler decides whether to inline
    it, whatever `inline` says.
    """
    if not isinstance(inline, (bool, type(None))):
        raise ArgumentTypeError(f"`inline` is True, False or None, not {inline!r}")

    def decorate(function: Any) -> Function:
        caller = sys._getframe(1 if f is None else 2)
        return _define(Definition(function, "func"), name, caller.f_locals)

    return decorate if f is None else decorate(f)


def create_warp_function(func: Any) -> tuple[Function, Module]:
    """A Python function or lambda as one that kernels can call, and the module that it is in."""
    definition = Definition(func, "func")
    name = "anonymous" if func.__name__ == "<lambda>" else func.__name__
    return Function(definition, name, None), find_module(func.__module__)


def func_native(
    snippet: str, adj_snippet: str | None = None, replay_snippet: str | None = None
) -> Callable[[Any], Any]:
    """Give a function a body in C or C++, in place of its own.

    `adj_snippet` adds to `adj_x` for each parameter `x`, given `adj_ret`. Without it or a
    @func_grad, only a snippet that can be translated to kernel IR has a gradient.
    `replay_snippet` is never needed, since tapes log what the function returned.
    """
    if not isinstance(snippet, str) or not isinstance(adj_snippet, (str, type(None))):
        raise ArgumentTypeError('@func_native needs C code as text: @func_native("...")')

    def decorate(function: Any) -> Function:
        definition = Definition(function, "func_native")
        definition.native_code = snippet
        definition.native_adjoint = adj_snippet
        return _define(definition, None, sys._getframe(1).f_locals)

    return decorate


def _add_rule(kind: str, forward_fn: Function) -> Callable[[Any], Any]:
    if not isinstance(forward_fn, Function):
        raise ArgumentTypeError(f"@func_{kind} needs a function made by @func, not {forward_fn!r}")

    def decorate(function: Any) -> Any:
        rule = Definition(function, f"func_{kind}")
        kept = [
            (other_kind, other)
            for other_kind, other in forward_fn._rules
            if (other_kind, _signature(other)) != (kind, _signature(rule))
        ]
        forward_fn._rules = (*kept, (kind, rule))
        return function

    return decorate


def func_grad(forward_fn: Function) -> Callable[[Any], Any]:
    """Give a function a derivative of your own.

    The decorated function takes the parameters of `forward_fn`, then the gradient of each result,
    and adds to `adjoint[x]` for each parameter `x`.
    """
    return _add_rule("grad", forward_fn)


def func_replay(forward_fn: Function) -> Callable[[Any], Any]:
    """Give a function a stand-in that the adjoint calls when it recomputes the kernel's values."""
    return _add_rule("replay", forward_fn)


class _Adjoint:
    """In a @func_grad function, `adjoint[x]` is the gradient of the parameter `x`."""

    def __getitem__(self, parameter: Any) -> Any:
        raise Error("adjoint[...] has a meaning only inside a @func_grad function")

    def __setitem__(self, parameter: Any, gradient: Any) -> None:
        self[parameter]


adjoint = _Adjoint()

grad = Builtin(
    "grad",
    "In a kernel, `grad(f)(a, b)` is the gradient of the scalar function `f` by its arguments.",
)

jacobian = Builtin(
    "jacobian",
    "In a kernel, `jacobian(f)(x, ...)` is the matrix of the derivatives of `f`'s components by"
    " those of `x`.",
)

hessian = Builtin(
    "hessian",
    "In a kernel, `hessian(f)(x, ...)` is the matrix of the scalar function `f`'s second"
    " derivatives by the components of `x`.",
)
