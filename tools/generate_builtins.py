#!/usr/bin/env python3
"""Write docs/builtins.md, and the Python package's builtins and their stub, from builtins/."""

import textwrap
from pathlib import Path

from builtin_table import ROOT, Chapter, Entry, parameters, read_chapters, read_functions

WIDTH = 100
NOTICE = "Written by tools/generate_builtins.py from builtins/. Do not edit."

MANUAL_OPENING = f"""\
<!-- {NOTICE} -->

# Builtins

Each function is `name(...)` in [kernel IR](kernel-ir.md) and `wp.name(...)` in Python, with the
same argument names. Each is differentiable in its float arguments.

In a signature, `T` is a type and `N`, `R`, `C` and `K` are sizes, each the same wherever it
appears. `Float`, `Int` and `Scalar` stand for any float, any integer and either. A parameter
without a type takes any that makes sense. An `inout` parameter changes the caller's variable.
"""


def wrap(text: str, indent: int = 0) -> str:
    return textwrap.fill(text, WIDTH - indent, break_on_hyphens=False, break_long_words=False)


def manual_chapter(chapter: Chapter) -> str:
    parts = [f"## {chapter.title}"]
    if chapter.introduction:
        parts.append(wrap(chapter.introduction))
    rows = ["| Signature | Meaning |", "|---|---|"]
    for entry in chapter.entries:
        signatures = "<br>".join(f"`{signature}`" for signature in entry.signatures)
        cells = (cell.replace("|", "\\|") for cell in (signatures, entry.doc))
        rows.append(f"| {' | '.join(cells)} |")
    return "\n\n".join([*parts, "\n".join(rows)]) + "\n"


def manual() -> str:
    return "\n".join([MANUAL_OPENING, *map(manual_chapter, read_chapters())])


def description(entries: list[Entry]) -> str:
    """Return a docstring: each description, then its signatures in kernel IR."""
    return "\n\n".join(
        wrap(entry.doc, indent=8) + "\n\n" + textwrap.indent("\n".join(entry.signatures), "    ")
        for entry in entries
    )


def module() -> str:
    functions = read_functions()
    lines = [
        f'"""The builtin functions. {NOTICE}"""',
        "",
        "# fmt: off",
        "# ruff: noqa",
        "from adjit._language.builtin import Builtin",
        "",
        "__all__ = [",
        textwrap.indent(wrap(" ".join(f'"{name}",' for name in functions), indent=4), "    "),
        "]",
        "",
        *(f"{name} = Builtin({name!r}, {description(got)!r})" for name, got in functions.items()),
    ]
    return "\n".join(lines) + "\n"


def stub_definitions(name: str, entries: list[Entry]) -> list[str]:
    """Return one definition for each distinct list of parameter names. The first has the doc."""
    lists = dict.fromkeys(
        ", ".join(
            f"{parameter}: Any{' = ...' if has_default else ''}"
            for parameter, has_default in parameters(signature)
        )
        for entry in entries
        for signature in entry.signatures
    )
    decorator = "@overload\n" if len(lists) > 1 else ""
    docstring = textwrap.indent(f'"""{description(entries)}\n"""', "    ")
    first, *others = (f"{decorator}def {name}({listed}) -> Any:" for listed in lists)
    return [f"{first}\n{docstring}\n", *(f"{other} ...\n" for other in others)]


def stub() -> str:
    lines = [
        f"# {NOTICE}",
        "",
        "# fmt: off",
        "# ruff: noqa",
        '# mypy: disable-error-code="overload-cannot-match"',
        "from typing import Any, overload",
        "",
    ]
    for name, entries in read_functions().items():
        lines += stub_definitions(name, entries)
    return "\n".join(lines)


def generated_files() -> dict[Path, str]:
    return {
        ROOT / "docs/builtins.md": manual(),
        ROOT / "bindings/python/adjit/_language/builtins.py": module(),
        ROOT / "bindings/python/adjit/_language/builtins.pyi": stub(),
    }


if __name__ == "__main__":
    for path, content in generated_files().items():
        path.write_text(content)
