"""Expressions. What Python already knows becomes a constant; the rest keeps its shape."""

from __future__ import annotations

import ast
import builtins
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import adjit
from adjit._core.errors import ArgumentTypeError
from adjit._language.definition import MISSING, Definition
from adjit._language.function import Function
from adjit._types.spelling import string, tuple_of, variable

if TYPE_CHECKING:
    from adjit._language.translate.program import Program

# The spelling of each operator, and the function that overloads it.
OPERATORS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Add: ("+", "add"),
    ast.Sub: ("-", "sub"),
    ast.Mult: ("*", "mul"),
    ast.Div: ("/", "div"),
    ast.FloorDiv: ("~/", "floordiv"),
    ast.Mod: ("%", "mod"),
    ast.Pow: ("**", "pow"),
    ast.MatMult: ("@", "matmul"),
    ast.BitAnd: ("&", "bit_and"),
    ast.BitOr: ("|", "bit_or"),
    ast.BitXor: ("^", "bit_xor"),
    ast.LShift: ("<<", "lshift"),
    ast.RShift: (">>", "rshift"),
    ast.USub: ("-", "neg"),
    ast.UAdd: ("+", "pos"),
    ast.Invert: ("~", "invert"),
}

_COMPARISONS: dict[type[ast.AST], str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "==",
    ast.IsNot: "!=",
}

_COMPREHENSION = "a comprehension; write a `for` loop"
_REFUSALS: dict[type[ast.AST], str] = {
    ast.List: "a list; use a tuple, a vector such as vec3(...), or zeros(n, dtype)",
    ast.Dict: "a dictionary; use a @struct, or look the value up inside static()",
    ast.Set: "a set; compare with each item",
    ast.ListComp: _COMPREHENSION,
    ast.SetComp: _COMPREHENSION,
    ast.DictComp: _COMPREHENSION,
    ast.GeneratorExp: _COMPREHENSION,
    ast.Lambda: "a lambda; define a @func outside the kernel",
    ast.JoinedStr: "an f-string; use printf(format, ...) or print(a, b)",
    ast.NamedExpr: "`:=`; assign on a line of its own",
    ast.Yield: "`yield`; write the results to an array",
    ast.YieldFrom: "`yield from`; write the results to an array",
    ast.Starred: "`*` here; it can spread only the arguments of a call",
}


class ExpressionWriter:
    def __init__(self, program: Program, definition: Definition) -> None:
        self.program = program
        self.definition = definition
        # Locals whose values Python knows here: unrolled loops' variables, and single assignments.
        self.known_locals: dict[str, Any] = {}
        self.unrolled: set[str] = set()
        self.spans_lines = False

    # --------------------------------------------------------------------------------- locations

    def line_mark(self, line: int) -> str:
        return f"#line {line} {string(self.definition.lines[line - 1].rstrip())} "

    def mark(self, line: int, offset: int) -> str:
        return f"{self.line_mark(line) if self.spans_lines else ''}#column {offset + 1} "

    def mark_at(self, node: ast.expr | ast.stmt) -> str:
        return self.mark(node.lineno, node.col_offset)

    def mark_after(self, node: ast.expr) -> str:
        """Mark the operator or bracket that follows a node."""
        line = node.end_lineno or node.lineno
        text = self.definition.lines[line - 1].encode()
        rest = text[node.end_col_offset :].lstrip(b" \t)")
        return self.mark(line, len(text) - len(rest))

    # ----------------------------------------------------------------------- what Python knows

    def known(self, node: ast.expr) -> Any:
        """The Python value of an expression that names one, or MISSING."""
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return self._known_name(node)
        if isinstance(node, ast.Attribute):
            return self._known_attribute(node)
        if isinstance(node, ast.Subscript):
            owner = self.known(node.value)
            if isinstance(owner, (type, list, dict, tuple)) and self.can_evaluate(node.slice):
                return self._known_item(node, owner)
        if isinstance(node, ast.Compare):
            operands = [self.known(operand) for operand in (node.left, *node.comparators)]
            if all(operand is not MISSING for operand in operands):
                return self.evaluate(node)
        argument = self.definition.static_argument(node)
        if argument in self.definition.static_values:
            return self.definition.static_values[argument]
        if argument is not None and self.can_evaluate(argument):
            return self.evaluate(argument)
        return MISSING

    def can_evaluate(self, node: ast.expr) -> bool:
        return self.definition.locals_in(node) <= self.known_locals.keys()

    def evaluate(self, node: ast.expr) -> Any:
        try:
            return self.definition.evaluate(node, self.known_locals)
        except Exception as error:
            message = f"Python could not evaluate this: {type(error).__name__}: {error}"
            raise self.definition.error(node, message) from error

    def _known_name(self, node: ast.Name) -> Any:
        name = node.id
        if name in self.definition.local_names:
            value = self.known_locals.get(name, MISSING)
            # A local that holds a number stays a variable, with a variable's type.
            return value if name in self.unrolled or callable(value) else MISSING
        read = self.definition.reader(name)
        value = read()
        if value is not MISSING:
            if not isinstance(value, ModuleType):
                self.program.capture(read, value)
            return value
        if hasattr(builtins, name):
            return getattr(builtins, name)
        if name in vars(adjit):
            return getattr(adjit, name)
        visible = [*self.definition.local_names, *self.definition.function.__globals__]
        raise self.definition.error(node, f"'{name}' is not defined{_suggestion(name, visible)}")

    def _known_item(self, node: ast.Subscript, owner: Any) -> Any:
        value = self.evaluate(node)
        if isinstance(owner, (list, dict)) and not isinstance(node.slice, ast.Slice):
            self.program.capture(partial(_item, owner, self.evaluate(node.slice)), value)
        return value

    def _known_attribute(self, node: ast.Attribute) -> Any:
        owner = self.known(node.value)
        if owner is MISSING:
            return MISSING
        read = partial(getattr, owner, node.attr, MISSING)
        value = read()
        if value is MISSING:
            hint = _absence(owner, node.attr) or _suggestion(node.attr, dir(owner))
            message = f"{ast.unparse(node.value)} has no attribute '{node.attr}'{hint}"
            raise self.definition.error(node, message)
        is_ours = isinstance(owner, ModuleType) and owner.__name__.partition(".")[0] == "adjit"
        # A property that makes a new object each time cannot be watched by identity.
        if not is_ours and not isinstance(value, ModuleType) and read() is value:
            self.program.capture(read, value)
        return value

    # ------------------------------------------------------------------------------- translation

    def expression(self, node: ast.expr) -> str:
        """The text is an operand: it needs no further parentheses."""
        value = self.known(node)
        if value is not MISSING:
            return self.mark_at(node) + self.constant(node, value)
        method = getattr(self, f"_write_{type(node).__name__}", None)
        if method is None:
            raise self.refuse(node, _REFUSALS.get(type(node), "this expression"))
        text: str = method(node)
        return text

    def constant(self, node: ast.AST, value: Any) -> str:
        try:
            return self.program.constant(value)
        except ArgumentTypeError as error:
            raise self.definition.error(node, str(error)) from None

    def refuse(self, node: ast.AST, what: str) -> Exception:
        return self.definition.error(node, f"a kernel cannot use {what}")

    def operator(self, operator: ast.AST) -> str:
        symbol, function_name = OPERATORS[type(operator)]
        overloads = self.definition.reader(function_name)()
        if isinstance(overloads, Function):
            self.program.declare_operator(function_name, overloads)
        return symbol

    def _write_Name(self, node: ast.Name) -> str:
        return self.mark_at(node) + variable(node.id)

    def _write_Attribute(self, node: ast.Attribute) -> str:
        offset = (node.end_col_offset or 0) - len(node.attr.encode())
        mark = self.mark(node.end_lineno or node.lineno, offset)
        return f"{self.expression(node.value)}. {mark}`{node.attr}`"

    def _write_Subscript(self, node: ast.Subscript) -> str:
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        inside = ", ".join(map(self._index, indices))
        return f"{self.expression(node.value)} {self.mark_after(node.value)}[{inside}]"

    def _index(self, node: ast.expr) -> str:
        """The parentheses keep `::name` apart from a slice."""
        bounds = [node.lower, node.upper] if isinstance(node, ast.Slice) else [node]
        if isinstance(node, ast.Slice) and node.step:
            bounds.append(node.step)
        return " : ".join(f"({self.expression(bound)})" if bound else "" for bound in bounds)

    def _write_Tuple(self, node: ast.Tuple) -> str:
        return tuple_of([self.expression(item) for item in node.elts])

    def _write_UnaryOp(self, node: ast.UnaryOp) -> str:
        symbol = "not" if isinstance(node.op, ast.Not) else self.operator(node.op)
        return f"({self.mark_at(node)}{symbol} {self.expression(node.operand)})"

    def _write_BinOp(self, node: ast.BinOp) -> str:
        """A long sum or product is written flat, so that it nests no deeper than a short one."""
        parts = []
        while True:
            symbol = self.mark_after(node.left) + self.operator(node.op)
            parts.append(f"{symbol} {self.expression(node.right)}")
            if not isinstance(node.left, ast.BinOp) or not _chains(node.left.op, node.op):
                return f"({self.expression(node.left)} {' '.join(reversed(parts))})"
            node = node.left

    def _write_BoolOp(self, node: ast.BoolOp) -> str:
        word = " and " if isinstance(node.op, ast.And) else " or "
        return f"({word.join(map(self.expression, node.values))})"

    def _write_Compare(self, node: ast.Compare) -> str:
        text = self.expression(node.left)
        previous = node.left
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            if type(operator) not in _COMPARISONS:
                raise self.refuse(node, "`in`; compare with each item")
            symbol = self.mark_after(previous) + _COMPARISONS[type(operator)]
            text += f" {symbol} {self.expression(operand)}"
            previous = operand
        return f"({text})"

    def _write_IfExp(self, node: ast.IfExp) -> str:
        condition = self.known(node.test)
        if condition is not MISSING:
            return self.expression(node.body if condition else node.orelse)
        chosen, test, other = map(self.expression, (node.body, node.test, node.orelse))
        return f"({chosen} if {test} else {other})"

    def _write_Call(self, node: ast.Call) -> str:
        # A static() that mentions variables asks about their types, which the library knows.
        if (argument := self.definition.static_argument(node)) is not None:
            return self.expression(argument)
        callee = self.known(node.func)
        if isinstance(callee, type) and issubclass(callee, adjit.array):
            return self._write_view(node)
        names_variables = isinstance(callee, Function)
        arguments = [
            f"*{self.expression(value.value)}"
            if isinstance(value, ast.Starred)
            else self.expression(value)
            for value in node.args
        ]
        for keyword in node.keywords:
            if keyword.arg is None:
                raise self.refuse(keyword.value, "`**` in a call; name each argument")
            name = variable(keyword.arg) if names_variables else f"`{keyword.arg}`"
            arguments.append(f"{name} = {self.expression(keyword.value)}")
        return f"{self.expression(node.func)}({', '.join(arguments)})"

    def _write_view(self, node: ast.Call) -> str:
        """`array(ptr=a.ptr + bytes, ...)` is a view of `a`, so no address ever exists."""
        keywords = {keyword.arg: keyword.value for keyword in node.keywords}
        pointer = keywords.pop("ptr", None)
        origin = self._split_pointer(pointer) if pointer and not node.args else None
        if origin is None:
            raise self.refuse(
                node,
                "an array that is not a view of another; write array(ptr=a.ptr + bytes, shape=...),"
                " or make a local array with zeros()",
            )
        named = [f"`{name}` = {self.expression(value)}" for name, value in keywords.items()]
        return f"{self.mark_at(node)}::view_at({', '.join([*origin, *named])})"

    def _split_pointer(self, node: ast.expr) -> tuple[str, str] | None:
        """The array and the offset in a sum that has some `a.ptr` as a term."""
        if isinstance(node, ast.Attribute) and node.attr == "ptr":
            return self.expression(node.value), "0"
        if not isinstance(node, ast.BinOp) or not isinstance(node.op, (ast.Add, ast.Sub)):
            return None
        origin, term = self._split_pointer(node.left), node.right
        if origin is None and isinstance(node.op, ast.Add):
            origin, term = self._split_pointer(node.right), node.left
        if origin is None:
            return None
        return origin[0], f"({origin[1]} {self.operator(node.op)} i64({self.expression(term)}))"


def _item(owner: Any, key: Any) -> Any:
    try:
        return owner[key]
    except LookupError:
        return MISSING


def _chains(inner: ast.operator, outer: ast.operator) -> bool:
    """Whether both operators have one precedence, and group from the left."""
    levels = ((ast.Add, ast.Sub), (ast.Mult, ast.Div))
    return any(isinstance(inner, level) and isinstance(outer, level) for level in levels)


def _absence(owner: Any, name: str) -> str:
    from adjit._core import absent

    is_package = isinstance(owner, ModuleType) and owner.__name__ in ("adjit", "warp")
    return absent.hint_for(name) if is_package else ""


def _suggestion(name: str, candidates: list[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, candidates, n=1)
    return f"; did you mean '{close[0]}'?" if close else ""
