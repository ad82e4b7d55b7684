"""Includes and imports go only downwards. docs/architecture.md gives the layers."""

import ast
import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
RUNTIME = CHECKOUT / "runtime"
PACKAGE = CHECKOUT / "bindings" / "python" / "adjit"

# Lowest first. Folders of one layer do not know each other.
TREE_LAYERS = ("support", "builtins", "codegen cache", "runtime", "cli bindings")
RUNTIME_LAYERS = (
    "device",
    "memory",
    "kernel",
    "op",
    "instrument tangent graph tape",
    "api",
    "library",
)
PYTHON_LAYERS = (
    "_core",
    "_types",
    "_devices",
    "_arrays",
    "_language",
    "_run",
    "_spatial",
    "_interop",
)


def may_use(layers, user, used):
    heights = {name: height for height, layer in enumerate(layers) for name in layer.split()}
    return user == used or heights[used] < heights[user]


def includes_under(folder):
    for path in folder.rglob("*.[ch]"):
        for included in re.findall(r'^#include "(.+/.+)"', path.read_text(), re.MULTILINE):
            yield path.relative_to(CHECKOUT).parts, tuple(included.split("/"))


def test_the_runtime_has_no_loose_files():
    assert {path.name for path in RUNTIME.iterdir()} == set(" ".join(RUNTIME_LAYERS).split())


def test_includes_go_downwards():
    folders = " ".join(TREE_LAYERS).split()
    arrows = [arrow for name in folders for arrow in includes_under(CHECKOUT / name)]
    assert len(arrows) > 500
    upwards = [(user, used) for user, used in arrows if not may_use(TREE_LAYERS, user[0], used[0])]
    upwards += [
        (user, used)
        for user, used in arrows
        if user[0] == used[0] == "runtime" and not may_use(RUNTIME_LAYERS, user[1], used[1])
    ]
    assert upwards == []


def test_backends_are_reached_only_through_their_table():
    backends = {("runtime", "device", "cpu"), ("runtime", "device", "cuda")}
    users = {user[1] for user, used in includes_under(RUNTIME) if used[:3] in backends}
    assert users == {"device"}


def imported_names(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def test_imports_go_downwards():
    arrows = [
        (layer, name.split(".")[1], path.name)
        for layer in PYTHON_LAYERS
        for path in (PACKAGE / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        for name in imported_names(node)
        if name.startswith("adjit.")
    ]
    assert len(arrows) > 200
    assert [
        (user, used, file)
        for user, used, file in arrows
        if used not in PYTHON_LAYERS or not may_use(PYTHON_LAYERS, user, used)
    ] == []
