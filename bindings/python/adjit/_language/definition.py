"""A decorated Python function: its parameters, its source, and the names that it can see."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from tokenize import TokenError
from types import FunctionType
from typing import Any, get_origin

from adjit._core.errors import ArgumentTypeError, Error, SourceError
from adjit._types.annotations import as_type, enclosing_names, evaluate_annotations, ref
from adjit._types.scalars import unalias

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
        self._cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))

        # Read now: by the first launch, the file may have been edited.
        self.lines: list[str] = []
        with suppress(OSError):
            self.lines = inspect.findsource(function)[0]

        outer = _outer_names(function, from_frames=self._defers_annotations())
        self._annotations = evaluate_annotations(function, function.__globals__, outer)
        self._annotation_names = self._named_in_annotations(outer) if outer and self.lines else {}
        self.references = {
            name for name in self.parameters if isinstance(self._annotations.get(name), ref)
        }
        self.types = {name: self._declared_type(name) for name in self.parameters}

        self.static_values: dict[ast.AST, Any] = {}
        self.uses_static = "static" in code.co_names or "static" in self._cells
        if self.uses_static:
            self._evaluate_statics()

    def _defers_annotations(self) -> bool:
        """Before Python 3.13 a look at a frame's variables keeps them alive, so it is avoided."""
        if "." not in self.function.__qualname__:
            return False
        with suppress(NameError):
            if not any(isinstance(each, str) for each in self.function.__annotations__.values()):
                nodes = self.nodes if self.lines else ()
                return any(isinstance(node, ast.AnnAssign) for node in nodes)
        return True

    def _declared_type(self, name: str) -> Any:
        """None if the parameter takes anything, even a function."""
        annotation = unalias(self._annotations.get(name))
        if name in self.references:
            annotation = self._annotations[name].dtype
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
        with suppress(SyntaxError, IndexError, TokenError):
            node = self._find_lambda() if code.co_name == "<lambda>" else self._parse_own_lines()
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                return node
        raise SourceError(
            f"cannot find the source of {code.co_name} at {self.file}:{code.co_firstlineno}; write"
            " it in a file or a notebook cell, not in exec()"
        )

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    def _find_lambda(self) -> ast.stmt | None:
        """The lambda as a `def`. Only from Python 3.11 can several on one line be told apart."""
        code = self.function.__code__
        nodes = ast.walk(ast.parse("".join(self.lines)))
        lambdas = [node for node in nodes if isinstance(node, ast.Lambda)]
        found = [node for node in lambdas if node.lineno == code.co_firstlineno]
        if len(found) > 1 and hasattr(code, "co_positions"):
            starts = {(line, column) for line, _, column, end in code.co_positions() if end}
            found = [node for node in found if (node.body.lineno, node.body.col_offset) in starts]
        if len(found) != 1:
            return None
        function: Any = ast.parse("def f(): return").body[0]
        function.name, function.args = code.co_name, found[0].args
        ast.copy_location(function.body[0], found[0].body).value = found[0].body
        statement: ast.stmt = ast.copy_location(function, found[0])
        return statement

    def _parse_own_lines(self) -> ast.stmt:
        """Parse the function alone, padded so that its line numbers are the file's."""
        start = self.function.__code__.co_firstlineno - 1
        text = "".join(inspect.getblock(self.lines[start:]))
        if not text[0].isspace():
            return ast.parse("\n" * start + text).body[0]
        block: Any = ast.parse("\n" * (start - 1) + "if True:\n" + text).body[0]
        statement: ast.stmt = block.body[0]
        return statement

    def error(self, node: Any, message: str) -> SourceError:
        line = self.lines[node.lineno - 1].rstrip()
        before = line.encode()[: node.col_offset].decode(errors="ignore")
        padding = "".join(character if character == "\t" else " " for character in before)
        return SourceError(
            f"{self.file}:{node.lineno}:{node.col_offset + 1}: {message}\n{line}\n{padding}^"
        )

    # ------------------------------------------------------------------------------------- names

    @cached_property
    def local_names(self) -> set[str]:
        """The function's variables. Those of a comprehension are the comprehension's own."""
        nodes = self.nodes
        targets = [node.target for node in nodes if isinstance(node, ast.comprehension)]
        inner = {part for target in targets for part in ast.walk(target)}
        names = [node for node in nodes if isinstance(node, ast.Name) and node not in inner]
        return {*self.parameters, *(name.id for name in names if isinstance(name.ctx, ast.Store))}

    def _named_in_annotations(self, outer: dict[str, Any]) -> dict[str, Any]:
        """The part of `outer` that the annotations of variables need."""
        declarations = [node for node in self.nodes if isinstance(node, ast.AnnAssign)]
        parts = [part for node in declarations for part in ast.walk(node.annotation)]
        used = {part.id for part in parts if isinstance(part, ast.Name)}
        return {name: outer[name] for name in used & outer.keys()}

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
        return eval(code, self.function.__globals__ | self._annotation_names | names | local_values)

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
        for node in self.nodes:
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


def _outer_names(function: FunctionType, from_frames: bool) -> dict[str, Any]:
    """What annotations can see besides globals. Python leaves it out of the function's closure."""
    names = {}
    if annotate := getattr(function, "__annotate__", None):
        cells = zip(annotate.__code__.co_freevars, annotate.__closure__ or (), strict=True)
        names = {name: _cell_value(cell) for name, cell in cells}
    if from_frames:
        names |= enclosing_names(function.__qualname__, function.__globals__)
    names |= {each.__name__: each for each in getattr(function, "__type_params__", ())}
    return {name: value for name, value in names.items() if value is not MISSING}
