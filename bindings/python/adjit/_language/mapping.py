"""map(): a function of elements, applied to whole arrays."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from types import FunctionType
from typing import Any

from adjit._arrays.elementwise import MapKernel, Operands, find_kernel
from adjit._arrays.whole import WholeArray
from adjit._core import untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError, SourceError
from adjit._core.native import lib
from adjit._devices.device import DeviceLike, get_device
from adjit._language.definition import Definition
from adjit._language.function import Function
from adjit._language.kernel import TextKernel
from adjit._language.options import Module
from adjit._language.translate.program import Program
from adjit._types.scalars import ScalarValue

__all__ = ["map"]

_KEPT_SOURCES = 256


@lru_cache(_KEPT_SOURCES)
def _lambdas_in(text: str) -> list[ast.Lambda]:
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Lambda)]


class _LambdaDefinition(Definition):
    @cached_property
    def tree(self) -> ast.FunctionDef:
        code = self.function.__code__
        nodes = _lambdas_in("".join(self.lines))
        found = [node for node in nodes if node.lineno == code.co_firstlineno]
        if len(found) > 1:
            found = [node for node in found if self._compiles_from(node)]
        if len({ast.dump(node) for node in found}) != 1:
            raise SourceError(
                f"cannot find the source of the lambda at {self.file}:{code.co_firstlineno}; put it"
                " on a line of its own, in a file or a notebook cell"
            )
        made: Any = ast.parse("def mapped(): return").body[0]
        made.args, made.body[0].value = found[0].args, found[0].body
        for node in (made, made.body[0]):
            ast.copy_location(node, found[0].body)
        definition: ast.FunctionDef = made
        return definition

    def _compiles_from(self, node: ast.Lambda) -> bool:
        """Python 3.10 gives no columns, so the lambdas of one line are told apart by their code."""
        own = self.function.__code__
        enclosed = f"lambda {', '.join(own.co_freevars)}: {ast.unparse(node)}"
        code = compile(enclosed, self.file, "eval")
        for _ in range(2):
            code = next(each for each in reversed(code.co_consts) if isinstance(each, type(own)))
        parts = ("co_consts", "co_names", "co_varnames")
        is_alike = all(getattr(code, part) == getattr(own, part) for part in parts)
        return is_alike and _operations(code) == _operations(own)


def _operations(code: Any) -> list[tuple[str, Any]]:
    """Without the ways to call a method, which depend on what the file imports."""
    import dis

    listed = dis.get_instructions(code)
    return [
        (each.opname.replace("METHOD", "ATTR"), each.argval)
        for each in listed
        if each.opname != "PUSH_NULL" and "JUMP" not in each.opname
    ]


class _Source:
    """Kernel IR for a function, and the captured values that it was made from."""

    def __init__(self, func: Any) -> None:
        if isinstance(func, FunctionType):
            is_lambda = func.__name__ == "<lambda>"
            definition = (_LambdaDefinition if is_lambda else Definition)(func, "map")
            func = Function(definition, "mapped" if is_lambda else func.__name__, None)
        program = Program()
        self.name = program.constant(func)
        self.text = "\n".join(["#python", *program.declarations])
        self.structs = list(program.struct_names)
        self.captures = program.captures
        overloads = func._overloads if isinstance(func, Function) else ()
        self.declared = list(overloads[0].types.values()) if len(overloads) == 1 else []


_sources: dict[Any, _Source] = {}


def _source_of(func: Any) -> _Source:
    """A lambda is a new object each time, but with nothing enclosed, its code says it all."""
    key = func
    if isinstance(func, FunctionType):
        if func.__closure__ or func.__defaults__:
            return _Source(func)
        key = func.__code__, func.__code__.co_filename, id(func.__globals__)
    source = _sources.get(key)
    if source is None or any(read() is not value for read, value in source.captures):
        if len(_sources) >= _KEPT_SOURCES:
            _sources.clear()
        source = _sources[key] = _Source(func)
    return source


def _as_declared(value: Any, declared: Any) -> Any:
    is_scalar = isinstance(declared, type) and issubclass(declared, ScalarValue)
    return declared(value) if is_scalar and type(value) in (int, float) else value


def _as_kernel(made: MapKernel) -> TextKernel:
    return TextKernel(Module("map"), "map", lib.aj_kernel_retain(made._handle))


def map(
    func: Callable[..., Any],
    *inputs: Any,
    out: Any = None,
    return_kernel: bool = False,
    block_dim: int | None = None,
    device: DeviceLike = None,
) -> Any:
    """Call a builtin, a @func, or a plain function or lambda on each element of the inputs.

    Arrays broadcast as NumPy's do, and other inputs are the same for all. The result is `out` or a
    new array, or a list if the function returns several values. With `return_kernel`, it is the
    kernel instead, which takes the inputs and then the outputs. `block_dim` has no effect.
    """
    if not callable(func):
        raise ArgumentTypeError(f"map() needs a function, not {func!r}")
    source = _source_of(func)
    declared: Sequence[Any] = [*source.declared, *[None] * len(inputs)]
    operands = Operands(_as_declared(*pair) for pair in zip(inputs, declared, strict=False))
    captured = [value for _, value in source.captures]
    operands.origin = operands.origin or untracked.origin_of_input(captured)
    if device is not None and get_device(device) is not operands.arrays[0].device:
        raise ArgumentError(f"map() is for {device}, but got {operands.arrays[0]!r}")
    kernel = find_kernel(source.text, source.name, operands, source.structs)
    if return_kernel:
        return _as_kernel(kernel)
    outputs = [] if out is None else [*out] if isinstance(out, (list, tuple)) else [out]
    if not all(isinstance(each, WholeArray) for each in outputs):
        raise ArgumentTypeError(f"`out` must be an array, or a list of them, not {out!r}")
    results = kernel.run(operands, outputs)
    return results[0] if len(results) == 1 else results
