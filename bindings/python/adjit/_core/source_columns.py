"""Where an instruction's expression ends, for Python 3.10, whose code records only lines.

The source is compiled once more with a line for each node, and instructions are matched by rank.
"""

from __future__ import annotations

import ast
import dis
import functools
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

Place = tuple[int, int]  # a line and a column

NOWHERE = -1, -1


def _code_within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_within(constant)


def _number_nodes(tree: ast.AST) -> dict[int | None, Place]:
    """Give each node a line of its own, and return where the node of each such line ends."""
    nodes: list[Any] = [node for node in ast.walk(tree) if hasattr(node, "lineno")]
    ends: dict[int | None, Place] = {}
    for number, node in enumerate(nodes, 1):
        ends[number] = node.end_lineno, node.end_col_offset
        node.lineno = node.end_lineno = number
    for node in nodes:
        if isinstance(node, ast.Call):  # A method's call takes the line of its name.
            node.func.lineno = node.func.end_lineno = node.lineno
    return ends


@functools.lru_cache(maxsize=64)
def _compile_both_ways(text: str) -> tuple[list[tuple[CodeType, ...]], dict[int | None, Place]]:
    """Each code object with its numbered twin, and the ends for those numbers."""
    tree = ast.parse(text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        plain = compile(tree, "", "exec", dont_inherit=True)
        ends = _number_nodes(tree)
        numbered = compile(tree, "", "exec", dont_inherit=True)
    return list(zip(_code_within(plain), _code_within(numbered), strict=False)), ends


def _lines_of(code: CodeType, opcode: int) -> dict[int, int | None]:
    """For each instruction of one kind, by its offset."""
    return {
        offset: line
        for start, end, line in code.co_lines()
        for offset in range(start, end, 2)
        if code.co_code[offset] == opcode
    }


def end_of_instruction(text: str, code: CodeType, offset: int) -> Place:
    try:
        twins, ends = _compile_both_ways(text)
    except SyntaxError:  # The file has been edited since it was loaded.
        return NOWHERE
    twins = [pair for pair in twins if pair[0].co_name == code.co_name]
    twins = [pair for pair in twins if pair[0].co_firstlineno == code.co_firstlineno] or twins
    if not twins:
        return NOWHERE
    plain, numbered = max(twins, key=lambda pair: pair[0].co_code == code.co_code)

    while code.co_code[offset] == dis.EXTENDED_ARG:
        offset += 2
    opcode = code.co_code[offset]
    running = _lines_of(code, opcode)
    rank = sum(line == running[offset] for before, line in running.items() if before < offset)
    lines, numbers = _lines_of(plain, opcode).values(), _lines_of(numbered, opcode).values()
    on_line = [each for line, each in zip(lines, numbers, strict=False) if line == running[offset]]
    return ends.get(on_line[rank], NOWHERE) if rank < len(on_line) else NOWHERE
