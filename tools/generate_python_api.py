"""Writes docs/python-api.md from the package's signatures and docstrings.

python tools/generate_python_api.py [--check]
"""

import argparse
import enum
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import adjit

PAGE = Path(__file__).parents[1] / "docs" / "python-api.md"
INTRODUCTION = """\
# Python API

<!-- Made by tools/generate_python_api.py. Edit the docstrings instead. -->

Each name is an attribute of the package, as in `wp.launch` after `import adjit as wp`.
The functions that kernels call are in [builtins.md](builtins.md), and [python.md](python.md) has
the types and the language of kernels.
"""

# By the folder that defines a name.
SECTIONS = {
    "_arrays": "Arrays",
    "_language": "Kernels and functions",
    "_run": "Launches, tapes and graphs",
    "_types": "Types",
    "_devices": "Devices, streams and timing",
    "_spatial": "Grids, meshes and textures",
    "_interop": "Other libraries",
    "_core": "Errors and the cache",
}
DESCRIBED_ELSEWHERE = {"adjit._language.builtin", "adjit._types.named_types"}
UNLISTED_MODULES = {"as_warp", "config", "libadjit_python"}  # the last is a C library


def prose_of(value: Any) -> str:
    """Its own docstring, with the pages that it names as links."""
    text = inspect.cleandoc(value.__doc__ or "")
    if isinstance(value, property) and text.startswith("attrgetter("):
        return ""
    return re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](\1)", text)


def spell_parameter(parameter: inspect.Parameter) -> str:
    stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
    default = parameter.default
    if default is parameter.empty:
        return stars + parameter.name
    is_literal = default is None or type(default) in (bool, int, float, str, tuple)
    name = default.name if isinstance(default, enum.Enum) else getattr(default, "__name__", "...")
    return f"{parameter.name}={repr(default) if is_literal else name}"


def spell_call(name: str, function: Any) -> str:
    """Without annotations, many of which are private aliases."""
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(w[0] == "*" for w in words):
            words.append("*")
        if parameter.name not in ("self", "cls") and parameter.name[0] != "_":
            words.append(spell_parameter(parameter))
    return f"`{name}({', '.join(words)})`"


def members_of(kind: type) -> Iterator[tuple[str, str]]:
    """Labels and summaries, also of what it inherits from classes that have no entry."""
    seen = set()
    for base in kind.__mro__:
        is_public = base is not kind and getattr(adjit, base.__name__, None) is base
        if is_public or not base.__module__.startswith("adjit"):
            continue
        for name, member in vars(base).items():
            function = getattr(member, "__func__", member)
            if name[0] == "_" or name in seen:
                continue
            seen.add(name)
            if isinstance(member, enum.Enum):
                yield f"`{name}`", ""
            elif isinstance(member, property) or inspect.isfunction(function):
                label = f"`{name}`" if isinstance(member, property) else spell_call(name, function)
                yield label, " ".join(prose_of(function).split())


def entry_for(name: str, value: Any) -> str:
    parts = [f"### {name}"]
    function = value.__init__ if inspect.isclass(value) else value
    if inspect.isfunction(inspect.unwrap(function)) and not isinstance(value, enum.EnumMeta):
        parts.append(spell_call(name, function))
    parts.append(prose_of(value))
    if inspect.isclass(value):
        members = list(members_of(value))
        plain = ", ".join(label for label, summary in members if not summary)
        parts.append(plain and f"It has {plain}.")
        parts.append("\n".join(f"- {label}: {summary}" for label, summary in members if summary))
    return "\n\n".join(filter(None, parts))


def entries_in(module: Any, names: list[str], origin: str, prefix: str = "") -> list[str]:
    """For the classes and functions that are defined under `origin`."""
    entries = []
    for name in sorted(names, key=str.lower):
        value = getattr(module, name)
        home = getattr(value, "__module__", "")
        is_listed = home.startswith(origin) and home not in DESCRIBED_ELSEWHERE
        if name[0] != "_" and callable(value) and value.__doc__ and is_listed:
            entries.append(entry_for(prefix + name, value))
    return entries


def public_modules() -> Iterator[tuple[str, Any]]:
    for found in pkgutil.walk_packages(adjit.__path__, "adjit."):
        name = found.name.removeprefix("adjit.")
        if "._" not in found.name and name.split(".")[0] not in UNLISTED_MODULES:
            module = importlib.import_module(found.name)
            if hasattr(module, "__all__"):
                yield name, module


def page_text() -> str:
    parts = [INTRODUCTION.rstrip()]
    for folder, title in SECTIONS.items():
        parts += [f"## {title}", *entries_in(adjit, dir(adjit), f"adjit.{folder}.")]
    for name, module in public_modules():
        entries = entries_in(module, module.__all__, "adjit.", prefix=f"{name}.")
        parts += [f"## adjit.{name}", prose_of(module), *entries]
    return "\n\n".join(parts) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="fail if the page is out of date")
    if not parser.parse_args().check:
        PAGE.write_text(page_text())
    elif PAGE.read_text() != page_text():
        sys.exit(f"{PAGE.name} is out of date; run: python tools/generate_python_api.py")


if __name__ == "__main__":
    main()
