"""A decorated Python function: its parameters, its source, and the names that it can see."""

from __future__ import annotations

import ast
import builtins
import linecache
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from types import FunctionType
from typing import Any, get_origin

from adjit._core.errors import ArgumentTypeError, Error, SourceError
from adjit._types.annotations import as_type, enclosing_names, evaluate_annotations, ref

MISSING: Any = object()


def static(value: Any) -> Any:
    """In a kernel, evaluate the argument in Python when the kernel is defined, as a constant.

    `if static(...)` keeps one branch, and a loop whose variable appears in static() is unrolled.
    """
    return value


def constant(value: Any) -> Any:
    """Mark a value that kernels use. They can read any number, vector or struct in scope."""
    return value


class Definition:
    native_code: str | None = None
    native_adjoint: str | None = None

    def __init__(self, function: Any, decorator: str) -> None:
        if not isinstance(function, FunctionType):
            raise ArgumentTypeError(f"@{decorator} decorates a Python function, not {function!r}")
        code = function.__code__
        self.function = function
        self.file = code.co_filename
        self.parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self.local_names = {*code.co_varnames, *code.co_cellvars}
        self._cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))

        # Read now: by the first launch, the file may have been edited.
        linecache.checkcache(self.file)
        self.lines = linecache.getlines(self.file, function.__globals__)

        self._annotations = function.__annotations__
        if any(isinstance(annotation, str) for annotation in self._annotations.values()):
            outer = enclosing_names(function.__qualname__, function.__globals__)
            self._annotations = evaluate_annotations(function, function.__globals__, outer)
        self.references = {
            name for name in self.parameters if isinstance(self._annotations.get(name), ref)
        }
        self.types = {name: self._declared_type(name) for name in self.parameters}

        self.static_values: dict[ast.AST, Any] = {}
        self.uses_static = "static" in code.co_names or "static" in self._cells
        if self.uses_static:
            self._evaluate_statics()

    def _declared_type(self, name: str) -> Any:
        """None if the parameter takes anything, even a function."""
        annotation = self._annotations.get(name)
        if name in self.references:
            annotation = self._annotations[name].target
        kind = get_origin(annotation) or annotation
        if kind in (None, type(None), type, str) or getattr(kind, "__name__", "") in (
            "Callable",
            "Function",
        ):
            return None
        try:
            return Any if annotation is tuple else as_type(annotation)
        except Error as error:
            what = "the result" if name == "return" else f"parameter '{name}'"
            line = self.function.__code__.co_firstlineno
            raise SourceError(
                f"{self.file}:{line}: {what} of {self.function.__name__}: {error}"
            ) from None

    @property
    def result_type(self) -> Any:
        return self._declared_type("return")

    @property
    def defaults(self) -> dict[str, Any]:
        positional = self.parameters[: self.function.__code__.co_argcount]
        values = self.function.__defaults__ or ()
        by_position = zip(positional[len(positional) - len(values) :], values, strict=True)
        return {**dict(by_position), **(self.function.__kwdefaults__ or {})}

    # ------------------------------------------------------------------------------------ source

    @cached_property
    def tree(self) -> ast.FunctionDef:
        code = self.function.__code__
        for parse in (self._parse_own_lines, lambda: ast.walk(ast.parse("".join(self.lines)))):
            with suppress(SyntaxError, IndexError):
                for node in parse():
                    if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                        first = (
                            node.decorator_list[0].lineno if node.decorator_list else node.lineno
                        )
                        if first == code.co_firstlineno:
                            return node
        raise SourceError(
            f"cannot find the source of {code.co_name} at {self.file}:{code.co_firstlineno}; write"
            " it with `def` in a file or a notebook cell, not as a lambda, at a prompt or in exec()"
        )

    def _parse_own_lines(self) -> list[ast.stmt]:
        """Parse the function alone, padded so that its line numbers are the file's."""
        code = self.function.__code__
        start = code.co_firstlineno - 1
        indent = _indentation(self.lines[start])
        end = max(line or 0 for _, _, line in code.co_lines())
        while end < len(self.lines) and _continues(self.lines[end], indent):
            end += 1
        text = "".join(self.lines[start:end])
        if not indent:
            return ast.parse("\n" * start + text).body
        block: Any = ast.parse("\n" * (start - 1) + "if True:\n" + text).body[0]
        return list(block.body)

    def error(self, node: Any, message: str) -> SourceError:
        line = self.lines[node.lineno - 1].rstrip()
        before = line.encode()[: node.col_offset].decode(errors="ignore")
        padding = "".join(character if character == "\t" else " " for character in before)
        return SourceError(
            f"{self.file}:{node.lineno}:{node.col_offset + 1}: {message}\n{line}\n{padding}^"
        )

    # ------------------------------------------------------------------------------------- names

    def reader(self, name: str) -> Callable[[], Any]:
        """What gives the present value of a captured or global name, or MISSING."""
        if name in self._cells:
            return partial(_cell_value, self._cells[name])
        return partial(self.function.__globals__.get, name, MISSING)

    def evaluate(self, node: ast.expr, local_values: dict[str, Any]) -> Any:
        """Run an expression of the function's in Python."""
        captured = {name: self.reader(name)() for name in self._cells}
        names = {name: value for name, value in captured.items() if value is not MISSING}
        code = compile(ast.Expression(node), self.file, "eval")
        return eval(code, {**self.function.__globals__, **names, **local_values})

    def locals_in(self, node: ast.AST) -> set[str]:
        names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
        bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        return ({name.id for name in names} - bound) & self.local_names

    def static_argument(self, node: ast.AST) -> ast.expr | None:
        """The `x` of a node that is `static(x)`."""
        if not isinstance(node, ast.Call) or len(node.args) != 1 or node.keywords:
            return None
        return node.args[0] if self._dotted_value(node.func) is static else None

    def _dotted_value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(self._dotted_value(node.value), node.attr, MISSING)
        if isinstance(node, ast.Name) and node.id not in self.local_names:
            value = self.reader(node.id)()
            return getattr(builtins, node.id, MISSING) if value is MISSING else value
        return MISSING

    def _evaluate_statics(self) -> None:
        for node in ast.walk(self.tree):
            argument = self.static_argument(node)
            if argument is not None and not self.locals_in(argument):
                # What fails here is tried again, and reported, if the translation reaches it.
                with suppress(Exception):
                    self.static_values[argument] = self.evaluate(argument, {})


def _cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _continues(line: str, indent: int) -> bool:
    text = line.strip()
    return not text or text.startswith(("#", ")", "]")) or _indentation(line) > indent
