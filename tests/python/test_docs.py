"""The README and docs/: their snippets run, their links lead somewhere, and they list the tree."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import PurePosixPath

import pytest

from snippets import (
    FENCE,
    PAGES,
    ROOT,
    is_walkthrough,
    kernels,
    lone_snippets_in,
    output_of,
    programs,
    shell,
    snippets_of,
)

LANGUAGES = {"", "c", "cmake", "output", "python", "sh", "text"}


@pytest.mark.parametrize("page", programs.pages_with_python(sharing=False), ids=lambda p: p.name)
def test_python(page, tmp_path):
    programs.run_python(page, tmp_path)


@pytest.mark.parametrize("page", list(filter(is_walkthrough, PAGES)), ids=lambda p: p.name)
def test_walkthrough(page, tmp_path):
    programs.walk_through(page, tmp_path)


@pytest.mark.parametrize("snippet", lone_snippets_in("c"), ids=str)
def test_c(snippet, tmp_path):
    programs.run_c(snippet, tmp_path)


@pytest.mark.filterwarnings("ignore:.*enable_backward=False")
@pytest.mark.parametrize("snippet", lone_snippets_in(""), ids=str)
def test_kernel_ir(snippet):
    kernels.run_kernels(snippet)


@pytest.mark.parametrize("snippet", lone_snippets_in("sh"), ids=str)
def test_shell(snippet, tmp_path):
    shell.check_commands(snippet, tmp_path)


@pytest.mark.parametrize("snippet", lone_snippets_in("cmake"), ids=str)
def test_cmake_uses_what_the_outside_project_does(snippet):
    """tests/install builds that project."""
    project = (ROOT / "tests/install/outside/CMakeLists.txt").read_text()
    names = r"find_package\(\w+|\w+(?=\()|\w+::\w+"
    assert set(re.findall(names, snippet.code)) <= set(re.findall(names, project))


def test_the_python_api_is_what_the_docstrings_say(tmp_path):
    if not importlib.util.find_spec("mpi4py"):
        pytest.skip("mpi4py is not installed")
    generator = ROOT / "tools" / "generate_python_api.py"
    assert output_of(sys.executable, generator, "--check", folder=tmp_path) == ""


def test_no_snippet_escapes():
    for page in PAGES:
        found = snippets_of(page)
        assert len(re.findall(r"^ *```", page.read_text(), re.MULTILINE)) == 2 * len(found), page
        assert [str(each) for each in found if each.language not in LANGUAGES] == []


# ------------------------------------------------------------------------------------------ links


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    targets = re.findall(r"\]\(([^):]+)\)", re.sub(r"`.*?`", "", prose_of(page)))
    for path, _, anchor in (target.partition("#") for target in targets):
        yield ((page.parent / path).resolve() if path else page), anchor


def test_links_lead_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_lists_each_page():
    readme, *manual = PAGES
    assert {page.resolve() for page in manual} <= {target for target, _ in links_of(readme)}


# --------------------------------------------------------------------------------------- the tree


def source_files(top_folders):
    """What git tracks. A plain copy of the tree has no record of which top folders belong to it."""
    if shutil.which("git"):
        listing = subprocess.run(["git", "ls-files"], cwd=ROOT, capture_output=True, text=True)
        if listing.stdout:
            return [PurePosixPath(line) for line in listing.stdout.splitlines()]
    found = (path.relative_to(ROOT) for top in top_folders for path in (ROOT / top).rglob("*"))
    return [PurePosixPath(path) for path in found if "__pycache__" not in path.parts]


def paths_in_the_table():
    """Each row's path, and the folders within it that its text names."""
    section = (ROOT / "docs/architecture.md").read_text().split("## The tree")[1].split("\n## ")[0]
    for path, text in re.findall(r"^\| `(.*?)` \|(.*)", section, re.MULTILINE):
        yield PurePosixPath(path)
        yield from (PurePosixPath(path, inner) for inner in re.findall(r"`([\w/]+)/`", text))


def test_the_tree_is_as_the_architecture_says():
    """The table names every top folder, and of the folders within one, either all or none."""
    named = set(paths_in_the_table())
    files = source_files({path.parts[0] for path in named})
    folders = {folder for file in files for folder in file.parents if folder.name}
    assert named - folders - set(files) == set()
    opened = {folder for path in named for folder in path.parents}
    assert {folder for folder in folders if folder.parent in opened} - named - opened == set()
