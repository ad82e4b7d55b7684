"""Read the public builtins, with their documentation, from their source.

builtins/library/*.aj define functions, and builtins/intrinsics/*.txt declare those of the
compiler in the same form. A file opens with a comment: its title, then an optional introduction.
A comment directly above a declaration documents it and the overloads that follow without one.
Names that start with an underscore are private.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# In the order of the manual.
SOURCES = [
    "intrinsics/elementary.txt",
    "library/scalar.aj",
    "library/special.aj",
    "intrinsics/operators.txt",
    "library/vector.aj",
    "library/matrix.aj",
    "library/systems.aj",
    "library/decomposition.aj",
    "library/quaternion.aj",
    "library/transform.aj",
    "library/spatial.aj",
    "library/random.aj",
    "library/noise.aj",
    "library/geometry.aj",
    "library/search.aj",
    "library/sparse.aj",
    "library/hash_grid.aj",
    "library/bvh.aj",
    "library/mesh.aj",
    "library/mesh_ray.aj",
    "library/mesh_point.aj",
    "intrinsics/tiles.txt",
    "library/tile.aj",
    "library/tile_reduce.aj",
    "library/tile_algebra.aj",
    "library/tile_factor.aj",
    "library/tile_stack.aj",
    "intrinsics/atomics.txt",
    "intrinsics/threads.txt",
    "library/expect.aj",
]

DECLARATION = re.compile(
    r"(?P<comment>(?:^//.*\n)*)"
    r"^(?P<kind>func|const) (?P<head>(?P<name>[a-zA-Z]\w*).*(?:\n {4,}.*)*)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Entry:
    """The overloads of one name that share a description."""

    name: str
    is_function: bool
    doc: str
    signatures: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Chapter:
    title: str
    introduction: str
    entries: list[Entry]


def prose(comment: str) -> str:
    return " ".join(line.removeprefix("//").strip() for line in comment.splitlines()).strip()


def read_chapter(path: Path) -> Chapter:
    opening, _, source = path.read_text().partition("\n\n")
    title, _, introduction = opening.partition("\n")
    entries: list[Entry] = []
    for match in DECLARATION.finditer(source):
        name = match["name"]
        if match["comment"]:
            entries.append(Entry(name, match["kind"] == "func", prose(match["comment"])))
        elif not entries or entries[-1].name != name:
            raise ValueError(f"{path}: '{name}' needs a comment that says what it does")
        signature = " ".join(match["head"].partition("{")[0].split())
        entries[-1].signatures.append(signature.replace("( ", "("))
    return Chapter(prose(title), prose(introduction), entries)


def read_chapters() -> list[Chapter]:
    """Return the listed sources in their order, then any others that have public names."""
    folder = ROOT / "builtins"
    listed = [folder / name for name in SOURCES]
    found = {*folder.glob("intrinsics/*.txt"), *folder.glob("library/*.aj")}
    chapters = map(read_chapter, listed + sorted(found - set(listed)))
    return [chapter for chapter in chapters if chapter.entries]


def read_functions() -> dict[str, list[Entry]]:
    """Return each public function's entries, by name."""
    functions: dict[str, list[Entry]] = {}
    for chapter in read_chapters():
        for entry in chapter.entries:
            if entry.is_function:
                functions.setdefault(entry.name, []).append(entry)
    return dict(sorted(functions.items()))


def parameters(signature: str) -> list[tuple[str, bool]]:
    """Return each parameter's name, and whether it has a default."""
    inside = signature[signature.index("(") + 1 : signature.index(")")]
    without_commas_in_types = re.sub(r"<[^>]*>|\[[^]]*\]", "", inside)
    return [
        (re.split("[:=]", parameter)[0].split()[-1].strip("`"), "=" in parameter)
        for parameter in without_commas_in_types.split(",")
        if parameter.strip()
    ]
