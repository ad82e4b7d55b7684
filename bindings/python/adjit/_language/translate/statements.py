"""Statements and whole functions. Each statement is marked with its Python line."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import Any

from adjit._language.definition import MISSING
from adjit._language.translate.expressions import ExpressionWriter
from adjit._types.annotations import as_type, is_generic, is_type
from adjit._types.scalars import unalias
from adjit._types.spelling import string, tuple_of, variable

# More than this many copies of a loop's body is a mistake, and would take minutes to compile.
_MOST_UNROLLED_TRIPS = 65536

_IMPORT = "`import`; import outside the kernel"
_OUTER_VARIABLE = "an outer variable that it assigns; write to an array instead"
_REFUSALS: dict[type[ast.AST], str] = {
    ast.FunctionDef: "a nested function; define a @func outside the kernel",
    ast.ClassDef: "a nested class; define a @struct outside the kernel",
    ast.Try: "`try`; test the condition with `if`",
    ast.Raise: "`raise`; use `assert condition, message`",
    ast.With: "`with`; write its body directly",
    ast.Match: "`match`; use `if` and `elif`",
    ast.Delete: "`del`; leave the variable unused",
    ast.Import: _IMPORT,
    ast.ImportFrom: _IMPORT,
    ast.Global: _OUTER_VARIABLE,
    ast.Nonlocal: _OUTER_VARIABLE,
}


def _stored_names(nodes: Iterable[ast.AST]) -> Counter[str]:
    """How often each local is assigned, whole or in part."""
    stores: Counter[str] = Counter()
    for node in nodes:
        if isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, (ast.Attribute, ast.Subscript)):
                node = node.value
            if isinstance(node, ast.Name):
                stores[node.id] += 1
    return stores


def _leaves_loop(statements: list[Any]) -> bool:
    """Whether a `break` or `continue` belongs to the loop with this body."""
    return any(
        isinstance(statement, (ast.Break, ast.Continue))
        or (isinstance(statement, ast.If) and _leaves_loop(statement.body + statement.orelse))
        for statement in statements
    )


def _block(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class FunctionWriter(ExpressionWriter):
    _stores: Counter[str]

    def write(self, keyword: str, name: str) -> str:
        tree = self.definition.tree
        if tree.args.vararg or tree.args.kwarg:
            raise self.refuse(tree.args.vararg or tree.args.kwarg or tree, "*args or **kwargs")
        self._stores = _stored_names(self.definition.nodes) + Counter(self.definition.parameters)

        self.spans_lines = True
        nodes = [*tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs]
        parameters = [self._parameter(node, keyword == "kernel") for node in nodes]
        start = f"#file {string(self.definition.file)}\n{self.mark_at(tree)}"
        header = f"{keyword} {name}({', '.join(parameters)})"
        result = self.definition.result_type
        if result is not None and keyword == "kernel":
            raise self.definition.error(tree, "a kernel returns nothing; write to an array instead")
        if result is not None and not is_generic(result):
            header += f" -> {self.program.type(result)}"
        if self.definition.native_code is not None:
            code = f"{start}native {header} {string(self.definition.native_code)}"
            return code + self._native_adjoint(name, parameters)
        body = _block(self.statements(tree.body))
        return "\n".join([f"{start}{header} {{", *body, "}"])

    def _native_adjoint(self, name: str, parameters: list[str]) -> str:
        if self.definition.native_adjoint is None:
            return ""
        if (result := self.definition.result_type) is not None:
            parameters = [*parameters, f"adj_ret: {self.program.type(result)}"]
        code = string(self.definition.native_adjoint)
        return f"\nnative grad func {name}({', '.join(parameters)}) {code}"

    def _parameter(self, node: ast.arg, of_kernel: bool) -> str:
        name = variable(node.arg) if self.definition.native_code is None else f"`{node.arg}`"
        if node.arg in self.definition.references:
            name = f"inout {name}"
        text = self.mark(node.lineno, node.col_offset) + name
        kind = self.definition.types[node.arg]
        if kind is not None:
            text += f": {self.program.type(kind)}"
        default = self.definition.defaults.get(node.arg, MISSING)
        if default is MISSING or of_kernel:
            return text
        if default is None and kind is not None and not is_generic(kind):
            return f"{text} = {self.program.type(kind)}()"
        return f"{text} = {self.constant(node, default)}"

    def statements(self, nodes: list[ast.stmt]) -> list[str]:
        lines = []
        for node in nodes:
            method = getattr(self, f"_write_{type(node).__name__}", None)
            if method is None:
                raise self.refuse(node, _REFUSALS.get(type(node), "this statement"))
            lines += method(node)
        return lines

    def _start(self, node: ast.stmt, last_part: ast.AST | None = None) -> str:
        """The mark that opens a statement, or its header if that ends with `last_part`."""
        self.spans_lines = getattr(last_part or node, "end_lineno", None) != node.lineno
        return f"{self.line_mark(node.lineno)}#column {node.col_offset + 1} "

    # ------------------------------------------------------------------------------ assignments

    @cached_property
    def _reads_underscore(self) -> bool:
        return any(
            getattr(node, "id", None) == "_" and isinstance(getattr(node, "ctx", None), ast.Load)
            for node in ast.walk(self.definition.tree)
        )

    def _target(self, node: ast.expr) -> str:
        if isinstance(node, ast.Name):
            is_dropped = node.id == "_" and not self._reads_underscore
            return self.mark_at(node) + ("_" if is_dropped else variable(node.id))
        if isinstance(node, (ast.Tuple, ast.List)):
            return tuple_of([self._target(item) for item in node.elts])
        if isinstance(node, (ast.Attribute, ast.Subscript)):
            owner = self.known(node.value)
            if owner is not MISSING and self.constant(node, owner) != "adjoint":
                message = f"{ast.unparse(node.value)} is a constant; copy it to a variable first"
                raise self.definition.error(node, message)
        return self.expression(node)

    def _write_Assign(self, node: ast.Assign) -> list[str]:
        start = self._start(node)
        first = node.targets[0]
        if len(node.targets) == 1 and isinstance(first, ast.Name):
            value = self._remember(first.id, node.value)
            if callable(value):
                return []
        text = self.expression(node.value)
        if len(node.targets) == 1:
            return [f"{start}{self._target(first)} {self.mark_after(first)}= {text}"]
        shared = f"`#{node.lineno}:{node.col_offset}`"
        copies = [f"{start}{self._target(target)} = {shared}" for target in node.targets]
        return [f"{start}{shared} = {text}", *copies]

    def _remember(self, name: str, node: ast.expr) -> Any:
        """A local that is only ever given one known value can appear inside static()."""
        value = self.known(node) if self._stores[name] == 1 else MISSING
        if value is MISSING:
            self.known_locals.pop(name, None)
        else:
            self.known_locals[name] = value
        return value

    def _write_AnnAssign(self, node: ast.AnnAssign) -> list[str]:
        start = self._start(node)
        annotation = self.evaluate(node.annotation) if self.can_evaluate(node.annotation) else None
        annotation = unalias(annotation)
        is_class = isinstance(annotation, type) and is_type(annotation)
        if not is_class or is_generic(as_type(annotation)):
            if node.value is None:
                return []
            return [f"{start}{self._target(node.target)} = {self.expression(node.value)}"]
        kind = self.program.type(as_type(annotation))
        # A declaration checks the value's type, and gives a literal that type.
        typed = f"`{ast.unparse(node.target)}#{node.lineno}`"
        value = f" = {self.expression(node.value)}" if node.value else ""
        assignment = f"{start}{self._target(node.target)} = {typed}"
        return [
            "static if true {",
            *_block([f"{start}var {typed}: {kind}{value}", assignment]),
            "}",
        ]

    def _write_TypeAlias(self, node: Any) -> list[str]:
        return self._write_Assign(ast.copy_location(ast.Assign([node.name], node.value), node))

    def _write_AugAssign(self, node: ast.AugAssign) -> list[str]:
        start = self._start(node)
        symbol = self.mark_after(node.target) + self.operator(node.op)
        return [f"{start}{self._target(node.target)} {symbol}= {self.expression(node.value)}"]

    # ------------------------------------------------------------------------ simple statements

    def _write_Expr(self, node: ast.Expr) -> list[str]:
        if isinstance(node.value, ast.Constant):
            return []
        start = self._start(node)
        if self.definition.static_argument(node.value) and self.known(node.value) is not MISSING:
            return []
        # Python lets any result go unused, where kernel IR wants it dropped by name.
        return [f"{start}_ = {self.expression(node.value)}"]

    def _write_Pass(self, node: ast.Pass) -> list[str]:
        return []

    def _write_Break(self, node: ast.Break) -> list[str]:
        return [f"{self._start(node)}break"]

    def _write_Continue(self, node: ast.Continue) -> list[str]:
        return [f"{self._start(node)}continue"]

    def _write_Return(self, node: ast.Return) -> list[str]:
        start = self._start(node)
        if node.value is None or self.known(node.value) is None:
            return [f"{start}return"]
        return [f"{start}return {self.expression(node.value)}"]

    def _write_Assert(self, node: ast.Assert) -> list[str]:
        start = self._start(node)
        parts = [self.expression(part) for part in (node.test, node.msg) if part]
        return [f"{start}assert {', '.join(parts)}"]

    # ------------------------------------------------------------------------------ control flow

    def _write_If(self, node: ast.If) -> list[str]:
        start = self._start(node, node.test)
        condition = self.known(node.test)
        if condition is not MISSING:
            return self.statements(node.body if condition else node.orelse)
        keyword = "static if" if self.definition.static_argument(node.test) else "if"
        lines = [f"{start}{keyword} {self.expression(node.test)} {{"]
        lines += _block(self.statements(node.body))
        if node.orelse:
            lines += ["} else {", *_block(self.statements(node.orelse))]
        return [*lines, "}"]

    def _refuse_else(self, node: ast.For | ast.While) -> None:
        if node.orelse:
            raise self.refuse(node.orelse[0], "`else` after a loop; set a flag before `break`")

    def _write_While(self, node: ast.While) -> list[str]:
        self._refuse_else(node)
        header = f"{self._start(node, node.test)}while {self.expression(node.test)} {{"
        return [header, *_block(self.statements(node.body)), "}"]

    def _write_For(self, node: ast.For) -> list[str]:
        self._refuse_else(node)
        start = self._start(node, node.iter)
        if not isinstance(node.target, ast.Name):
            raise self.refuse(node.target, "several loop variables; loop over range() and index")
        name = node.target.id
        is_static = self._appears_in_static(name, node.body)
        if is_static and self.can_evaluate(node.iter):
            return self._unroll(node, name, start)
        self.known_locals.pop(name, None)
        self.unrolled.discard(name)
        keyword = "static for" if is_static else "for"
        header = f"{start}{keyword} {variable(name)} in {self.expression(node.iter)} {{"
        return [header, *_block(self.statements(node.body)), "}"]

    def _appears_in_static(self, name: str, body: list[ast.stmt]) -> bool:
        if not self.definition.uses_static:
            return False
        parts = (part for statement in body for part in ast.walk(statement))
        arguments = filter(None, map(self.definition.static_argument, parts))
        return name in self.unrolled or any(
            name in self.definition.locals_in(argument) for argument in arguments
        )

    def _unroll(self, node: ast.For, name: str, start: str) -> list[str]:
        """Write the body once per trip, so that Python can evaluate static() for each."""
        trips = self.evaluate(node.iter)
        if not hasattr(trips, "__iter__"):
            raise self.refuse(node.iter, f"a loop over {type(trips).__name__}; use range()")
        values = list(islice(trips, _MOST_UNROLLED_TRIPS + 1))
        if len(values) > _MOST_UNROLLED_TRIPS:
            raise self.refuse(node, f"static() on a loop of over {_MOST_UNROLLED_TRIPS} trips")
        is_assigned = name in _stored_names(part for each in node.body for part in ast.walk(each))
        bodies = []
        for value in values:
            self.known_locals[name] = value
            body = []
            if is_assigned:
                self.unrolled.discard(name)
                body.append(f"{start}{variable(name)} = {self.constant(node.iter, value)}")
            else:
                self.unrolled.add(name)
            bodies.append(body + self.statements(node.body))
        if not _leaves_loop(node.body):
            return [line for body in bodies for line in body]

        # `break` and `continue` need a real loop, which picks each trip's body.
        trip = f"`#{node.lineno}`"
        lines = [f"{start}for {trip} in 0..{len(bodies)} {{"]
        for index, body in enumerate(bodies):
            lines += _block([f"if {trip} == {index} {{", *_block(body), "}"])
        return [*lines, "}"]
