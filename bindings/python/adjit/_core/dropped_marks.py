"""Finds values that lost their mark on the way back, by following the caller's source.

`float()`, compiled libraries and other processes return plain numbers, and tell their argument
nothing. So when unmarked floats come back after a read, this walks from the call's arguments back
through the assignments, and looks for such a function between them and a read.
"""

from __future__ import annotations

import ast
import dis
import inspect
import sys
from collections.abc import Callable, Iterable
from types import FrameType, MethodType
from typing import Any, NamedTuple

from adjit._core import source_flow
from adjit._core.source_flow import Site, Source

_KEEPING_PACKAGES = {"adjit", "numpy", "torch"}
_DROPPING_PACKAGES = {
    *("math", "cmath", "scipy", "json", "pickle", "_pickle", "marshal", "_struct"),
    *("statistics", "fractions", "decimal", "array", "base64", "binascii", "zlib"),
    *("concurrent", "multiprocessing", "subprocess"),
}
_REINTERPRETING_NAMES = {
    "tobytes",
    "bytes",
    "bytearray",
    "memoryview",
    "frombuffer",
    "view",
    "pack",
}
_DROPPING_NAMES = {
    *("float", "float32", "float64", "complex", "from_numpy", "tensor", "as_tensor"),
    *_REINTERPRETING_NAMES,
}
_DROPPING_IN_NUMPY = {"array", "asarray", "ascontiguousarray", "full", "fromiter"}
_CONSTANT_NAMES = {
    *("stop_gradient", "detach", "int", "bool", "len", "str", "range", "round", "floor", "ceil"),
    *("trunc", "rint", "sign", "any", "all", "isnan", "isinf", "isfinite", "isclose", "allclose"),
    *("argmin", "argmax", "argsort", "nonzero", "count_nonzero", "searchsorted", "bisect"),
    *("format", "empty_like", "zeros_like", "ones_like"),
    *("shape", "size", "ndim", "dtype", "device"),
}
_LIBRARIES = {"adjit", "numpy", "torch", "jax", "cupy", "scipy"}
_UNKNOWN = object()


class _Body(NamedTuple):
    """A function that is running, or one that a running function has called."""

    source: Source
    names: dict[str, Any]
    caller: Callable[[], tuple[_Body, ast.AST] | None] = lambda: None  # with its call


def _opcode_of(frame: FrameType) -> int:
    """A call to a Python function leaves the frame in the zeroed cache after its instruction."""
    return next(filter(None, frame.f_code.co_code[frame.f_lasti :: -2]), 0)


def _running(frame: FrameType | None) -> tuple[_Body, ast.AST] | None:
    """The frame's function, and the operation that it is in."""
    if frame is None:
        return None
    code, names = frame.f_code, {**frame.f_globals, **frame.f_locals}
    source = source_flow.source_of(code)
    site = source_flow.site_of(code.co_filename, code, frame.f_lasti)
    operation = source.operation_at(site, "CALL" in dis.opname[_opcode_of(frame)])
    return _Body(source, names, lambda: _running(frame.f_back)), operation


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _value_of(node: ast.AST, body: _Body) -> Any:
    """As it is now, without running the user's code."""
    if isinstance(node, ast.Attribute):
        value = inspect.getattr_static(_value_of(node.value, body), node.attr, _UNKNOWN)
    else:
        value = body.names.get(node.id, _UNKNOWN) if isinstance(node, ast.Name) else _UNKNOWN
    return value.__func__ if isinstance(value, (MethodType, staticmethod, classmethod)) else value


def _package_of(function: Any) -> str:
    owner = getattr(function, "__objclass__", function)
    module = getattr(owner, "__module__", None) or type(owner).__module__
    return str(module).partition(".")[0]


def _is_helper(function: Any) -> bool:
    """Whether its source tells where its results come from."""
    package = _package_of(function)
    is_library = package in _LIBRARIES or package in sys.stdlib_module_names
    return inspect.isfunction(function) and not is_library


def _is_compiled(function: Any) -> bool:
    """Whether it is an extension's function or method, or one that ctypes calls."""
    is_plain = inspect.isroutine(function) and not hasattr(function, "__wrapped__")
    package = _package_of(function if is_plain else type(function))
    call = inspect.getattr_static(type(function), "__call__", None)
    if call is None or inspect.isfunction(call) or inspect.isfunction(function):
        return False
    is_standard = package in sys.stdlib_module_names and package != "ctypes"
    return not (is_standard or inspect.isclass(function) or package in _KEEPING_PACKAGES)


def _drops(function: ast.AST, body: _Body) -> bool:
    name, value = _last_name(function), _value_of(function, body)
    package = _package_of(value)
    in_numpy = package == "numpy" and name in _DROPPING_IN_NUMPY
    is_listed = package in _DROPPING_PACKAGES or name in _DROPPING_NAMES
    return in_numpy or is_listed or _is_compiled(value)


def _may_fill_arguments(call: ast.Call, body: _Body) -> bool:
    """Compiled code that is called for no result of its own, or with C's conventions."""
    function = _value_of(call.func, body)
    is_statement = isinstance(body.source.parents[call], ast.Expr)
    return _is_compiled(function) and (is_statement or _package_of(type(function)) == "ctypes")


def _is_constant(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return _last_name(node.func) in _CONSTANT_NAMES
    if isinstance(node, ast.Attribute):
        return node.attr in _CONSTANT_NAMES
    is_quotient = isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv)
    is_text = isinstance(node, ast.BinOp) and isinstance(getattr(node.left, "value", None), str)
    return is_quotient or is_text or isinstance(node, (ast.Compare, ast.JoinedStr))


def _parts(node: ast.AST) -> Iterable[ast.AST]:
    """Those that its value comes from, which a condition and an index are not."""
    if isinstance(node, ast.IfExp):
        return node.body, node.orelse
    return [node.value] if isinstance(node, ast.Subscript) else ast.iter_child_nodes(node)


class Search:
    """Each method gives an origin or None. `dropped` says that the mark would have been lost.

    With `as_bits` the value is of integers, for which only a reinterpretation counts as that.
    """

    def __init__(
        self,
        reads: dict[Site, Any],
        conversions: set[Site],
        origin_of: Callable[[Any], Any],
        as_bits: bool,
    ) -> None:
        self._reads, self._conversions, self._origin_of = reads, conversions, origin_of
        self._as_bits = as_bits
        self._seen: set[tuple[ast.AST, bool]] = set()

    def in_call(self, frame: FrameType) -> Any:
        """Among the arguments of the call that the frame is making."""
        running = _running(frame)
        return running and self._in_any(source_flow.operands_of(running[1]), running[0], False)

    def _in_any(self, nodes: Iterable[ast.AST], body: _Body, dropped: bool) -> Any:
        return next(filter(None, (self._in(node, body, dropped) for node in nodes)), None)

    def _in(self, node: ast.AST, body: _Body, dropped: bool) -> Any:
        if (node, dropped) in self._seen or _is_constant(node):
            return None
        self._seen.add((node, dropped))
        if captured := body.source.captured_by(node):
            return self._in_any(captured, body, dropped)
        if isinstance(node, ast.Lambda):
            return None
        site = body.source.site_of(node)
        if isinstance(node, (ast.Call, ast.BinOp)) and site in self._conversions:
            return self._reads[site]
        if isinstance(node, ast.Call):
            function = _value_of(node.func, body)
            if _is_helper(function):
                return self._in_helper(function, node, body, dropped)
            is_map = isinstance(node.func, ast.Name) and node.func.id == "map"
            called = node.args[0] if is_map else node.func
            dropped |= (
                _last_name(called) in _REINTERPRETING_NAMES
                if self._as_bits
                else _drops(called, body)
            )
        if isinstance(node, (ast.Call, ast.Subscript)) and site in self._reads:
            return self._reads[site] if dropped else None
        if source_flow.is_variable(node):
            return self._in_variable(node, body, dropped)
        return self._in_any(_parts(node), body, dropped)

    def _in_helper(self, function: Any, call: ast.Call, caller: _Body, dropped: bool) -> Any:
        source = source_flow.source_of(function.__code__)
        body = _Body(source, function.__globals__, lambda: (caller, call))
        return self._in_any(source.results_of(function.__code__), body, dropped)

    def _in_variable(self, node: ast.AST, body: _Body, dropped: bool) -> Any:
        source, value = body.source, _value_of(node, body)
        is_array = hasattr(type(value), "_is_alias")  # whose origin the library knows
        if is_array or isinstance(value, int):
            return None
        if dropped and (origin := self._origin_of(value)):
            return origin

        for call in source.calls_before(node) if hasattr(type(value), "dtype") else ():
            fills = _may_fill_arguments(call, body)
            if fills and (origin := self._in_any(source_flow.operands_of(call), body, True)):
                return origin

        writes, is_from_outside = source.reaching(node)
        for write in writes:
            into_array = not source_flow.is_variable(write) and hasattr(type(value), "dtype")
            into_array &= not self._as_bits
            if origin := self._in_any(source.written_by(write), body, dropped or into_array):
                return origin
        return self._from_outside(node, body, dropped) if is_from_outside else None

    def _from_outside(self, node: ast.AST, body: _Body, dropped: bool) -> Any:
        source = body.source
        if isinstance(node, ast.Attribute):
            writes = source.writes_in_other_methods(node)
            values = [value for write in writes for value in source.written_by(write)]
            method = _Body(source, body.names)
            return self._in_any(values, method, dropped) or self._in(node.value, body, dropped)
        if isinstance(node, ast.Subscript):
            return self._in_any(source.entries_for(node), body, dropped)
        if isinstance(node, ast.Name) and source.binder_of(node) is not source.body_of(node):
            return self._in_outer_variable(node, body, dropped)
        if isinstance(node, ast.Name) and (called := body.caller()):
            arguments = source_flow.arguments_for(node.id, source.body_of(node), called[1])
            return self._in_any(arguments, called[0], dropped)
        return None

    def _in_outer_variable(self, use: ast.Name, body: _Body, dropped: bool) -> Any:
        """From where its function, or the module, has got to."""
        source, binder = body.source, body.source.binder_of(use)
        while called := body.caller():
            body, operation = called
            if operation in source.parents and source.body_of(operation) is binder:
                return self._in(source.read_at(use.id, operation), body, dropped)
        return None
