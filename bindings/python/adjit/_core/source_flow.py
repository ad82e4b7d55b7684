"""Where in the source a running frame is, and which assignments can reach a place there."""

from __future__ import annotations

import ast
import functools
import itertools
import linecache
import sys
from collections.abc import Iterator
from types import CodeType

Site = tuple[str, int, int]  # a file, and the line and column at which an expression ends

_BODIES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)
_RESULTS = (ast.Return, ast.Yield, ast.YieldFrom)
_FILLING_METHODS = ("append", "extend", "insert", "update")


def is_variable(node: ast.AST) -> bool:
    """A name, an attribute, or an entry such as `settings["rate"]`."""
    if isinstance(node, ast.Subscript):
        return isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str)
    return isinstance(node, (ast.Name, ast.Attribute))


def operands_of(operation: ast.AST) -> list[ast.AST]:
    if isinstance(operation, ast.Call):
        return [*operation.args, *operation.keywords]
    return [operation]


def arguments_for(name: str, function: ast.AST, call: ast.AST) -> list[ast.AST]:
    """What the call may pass as that parameter of the function, if it is one."""
    if not isinstance(function, (ast.FunctionDef, ast.Lambda)) or not isinstance(call, ast.Call):
        return []
    signature = function.args
    names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    names = names[1:] if names[:1] in (["self"], ["cls"]) else names
    if signature.vararg and signature.vararg.arg == name:
        return list(call.args[len(names) :])
    if name in names[: len(call.args)]:
        return [call.args[names.index(name)]]
    return [keyword for keyword in call.keywords if keyword.arg == name]


class Source:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.nodes = list(ast.walk(ast.parse(text)))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    def site_of(self, node: ast.AST) -> Site:
        return self.name, getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Innermost first."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def body_of(self, node: ast.AST) -> ast.AST:
        return next(outer for outer in self.around(node) if isinstance(outer, _BODIES))

    @functools.cache  # noqa: B019 (sources are cached too)
    def operation_at(self, site: Site, is_call: bool) -> ast.AST:
        """The call that ends there, or else the assignment or the operator."""
        for node in self.nodes:
            if self.site_of(node) == site:
                if isinstance(node, ast.Call if is_call else (ast.BinOp, ast.AugAssign)):
                    return node
                if isinstance(getattr(node, "ctx", None), ast.Store):
                    return self.parents[node]
        return ast.Pass()

    @functools.cache  # noqa: B019
    def results_of(self, code: CodeType) -> list[ast.AST]:
        """What the function returns or yields."""
        for node in self.nodes:
            if isinstance(node, (ast.FunctionDef, ast.Lambda)):
                first = (getattr(node, "decorator_list", None) or [node])[0]
                name = getattr(node, "name", "<lambda>")
                if (name, first.lineno) == (code.co_name, code.co_firstlineno):
                    if isinstance(node, ast.Lambda):
                        return [node.body]
                    returns = (part for part in ast.walk(node) if isinstance(part, _RESULTS))
                    return [part for part in returns if self.body_of(part) is node]
        return []

    @functools.cache  # noqa: B019
    def writes_in(self, body: ast.AST) -> dict[str, list[ast.AST]]:
        """For each variable or attribute, what assigns it or fills it, in the order of the text."""
        writes: dict[str, list[ast.AST]] = {}
        for node in ast.walk(body):
            target: ast.AST | None = None
            if isinstance(getattr(node, "ctx", None), ast.Store):
                target = node if is_variable(node) else getattr(node, "value", None)
            elif isinstance(node, ast.Attribute) and node.attr in _FILLING_METHODS:
                target = node.value
            if target and self.body_of(node) is body:
                writes.setdefault(ast.unparse(target), []).append(node)
        return {name: sorted(nodes, key=self.site_of) for name, nodes in writes.items()}

    def reaching(self, use: ast.AST) -> tuple[list[ast.AST], bool]:
        """The writes whose values it may see, and whether it may see one from outside."""
        outer = list(self.around(use))
        writes = self.writes_in(self.body_of(use)).get(ast.unparse(use), [])
        earlier = [w for w in writes if self.site_of(self.parents[w]) < self.site_of(use)]
        certain = [w for w in earlier if self._replaces_before(w, outer)]
        if certain:
            earlier = earlier[earlier.index(certain[-1]) :]
            outer = [node for node in outer if node not in self.around(certain[-1])]
        loops = [node for node in outer if isinstance(node, (ast.For, ast.While))]
        later = [
            write
            for write in writes
            if any(loop in self.around(write) for loop in loops)
            or isinstance(self.parents[write], (ast.For, ast.comprehension))
        ]
        return earlier + later, not certain

    @functools.cache  # noqa: B019
    def captured_by(self, use: ast.AST) -> list[ast.AST]:
        """For a lambda, or the name of a def beside it: its free variables, as if read there."""
        closures: list[ast.AST] = [use] if isinstance(use, ast.Lambda) else []
        if isinstance(use, ast.Name):
            named = (n for n in self.nodes if isinstance(n, ast.FunctionDef) and n.name == use.id)
            closures += [node for node in named if self.body_of(node) is self.body_of(use)]
        parts = [part for closure in closures for part in ast.walk(closure)]
        names = [part for part in parts if isinstance(part, ast.Name)]
        bound = {part.arg for part in parts if isinstance(part, ast.arg)}
        bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        free = sorted({name.id for name in names} - bound - {getattr(use, "id", "")})
        return [self.read_at(name, use) for name in free]

    @functools.cache  # noqa: B019
    def read_at(self, name: str, place: ast.AST) -> ast.AST:
        """A use of the variable, as if it stood there."""
        use = ast.copy_location(ast.Name(name, ast.Load()), place)
        self.parents[use] = self.parents[place]
        return use

    def binder_of(self, use: ast.Name) -> ast.AST:
        """The function, or else the module, whose variable it is."""
        bodies = [node for node in self.around(use) if isinstance(node, _BODIES)]
        for body in bodies:
            signature = ast.walk(getattr(body, "args", ast.Pass()))
            parameters = [part.arg for part in signature if isinstance(part, ast.arg)]
            if use.id in parameters or use.id in self.writes_in(body):
                return body
        return bodies[-1]

    def calls_before(self, use: ast.AST) -> list[ast.Call]:
        """The earlier calls of the same function in whose arguments the variable stands."""
        name = ast.unparse(use)
        return [
            call
            for call in ast.walk(self.body_of(use))
            if isinstance(call, ast.Call) and self.site_of(call) < self.site_of(use)
            for operand in operands_of(call)
            if any(is_variable(part) and ast.unparse(part) == name for part in ast.walk(operand))
        ]

    def _replaces_before(self, write: ast.AST, outer: list[ast.AST]) -> bool:
        statement = self.parents[write]
        if not isinstance(statement, (ast.Assign, ast.AnnAssign)):
            return False
        blocks = (node for node in self.around(statement) if not isinstance(node, ast.With))
        return is_variable(write) and next(blocks) in outer

    def writes_in_other_methods(self, use: ast.AST) -> list[ast.AST]:
        body = self.body_of(use)
        owner = self.parents.get(body)
        methods = owner.body if isinstance(owner, ast.ClassDef) else []
        writes = (self.writes_in(method) for method in methods if method is not body)
        return [write for found in writes for write in found.get(ast.unparse(use), [])]

    def entries_for(self, use: ast.Subscript) -> list[ast.AST]:
        """In the displays that made the dictionary."""
        values = [value for w in self.reaching(use.value)[0] for value in self.written_by(w)]
        displays = [value for value in values if isinstance(value, ast.Dict)]
        entries = (pair for made in displays for pair in zip(made.keys, made.values, strict=True))
        return [value for key, value in entries if key and ast.dump(key) == ast.dump(use.slice)]

    def written_by(self, write: ast.AST) -> list[ast.AST]:
        statement = next(n for n in self.around(write) if not isinstance(n, (ast.Tuple, ast.List)))
        if isinstance(statement, ast.Call):
            return list(statement.args)
        value = getattr(statement, "value", None) or getattr(statement, "iter", None)
        targets = getattr(self.parents[write], "elts", [])
        if isinstance(value, ast.Tuple) and len(value.elts) == len(targets):
            return [value.elts[targets.index(write)]]
        return [value] if value else []


@functools.lru_cache(maxsize=64)
def _parse(name: str, text: str) -> Source:
    try:
        return Source(name, text)
    except SyntaxError:  # The file has been edited since it was loaded.
        return Source(name, "")


def source_of(code: CodeType) -> Source:
    return _parse(code.co_filename, "".join(linecache.getlines(code.co_filename)))


@functools.lru_cache(maxsize=4096)
def site_of(name: str, code: CodeType, offset: int) -> Site:
    """Of an instruction."""
    if sys.version_info < (3, 11):
        from adjit._core.source_columns import end_of_instruction

        return (name, *end_of_instruction("".join(linecache.getlines(name)), code, offset))
    _, line, _, column = next(itertools.islice(code.co_positions(), offset // 2, None))
    return name, line or -1, column or -1
