"""Runs the snippets in Python and C."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import adjit
from snippets import PAGES, ROOT, assert_prints, output_of, snippets_in, snippets_of

OPTIONAL_IMPORT = re.compile(
    r"^(?:import|from) (torch|jax|cupy|mpi4py|mujoco_warp)\b", re.MULTILINE
)
TEST_HELPERS = [ROOT / "tests/c/helpers/matrix.c", *(ROOT / "support").glob("*.c")]

# A call that fails leaves a message, so a fragment need not check each status.
AROUND_A_FRAGMENT = """\
#include <adjit.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
%s
    fputs(aj_last_error(), stderr);
    return aj_last_error()[0] != 0;
}
"""


def python_program(page):
    return "\n".join(snippet.code for snippet in snippets_in("python", [page]))


def packages_needed(page):
    program = python_program(page)
    uses_mpi = re.search(r"\b(wp|adjit)\.mpi\b|from adjit import .*\bmpi\b", program)
    return {*OPTIONAL_IMPORT.findall(program), *(["mpi4py"] if uses_mpi else [])}


def pages_with_python(sharing):
    """Those that need PyTorch or JAX, or the others."""
    pages = (page for page in PAGES if snippets_in("python", [page]))
    return [page for page in pages if bool(packages_needed(page) & {"torch", "jax"}) == sharing]


def promises_of(snippet):
    if snippet.language == "python":
        return re.findall(r"^ *print\(.*\)  # (.*)$", snippet.code, re.MULTILINE)
    return snippet.code.splitlines() if snippet.language == "output" else []


def run_python(page, folder):
    for package in packages_needed(page):
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    program = python_program(page)
    for test in re.findall(r"^def (test_\w+)\(device\)", program, re.MULTILINE):
        program += f"with wp.ScopedDevice('cpu'): {test}('cpu')\n"
    script = folder / f"{page.stem}_md.py"
    script.write_text(program)
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    path = [str(Path(adjit.__file__).parents[1]), *map(os.path.abspath, inherited)]
    output = output_of(sys.executable, script, folder=folder, PYTHONPATH=os.pathsep.join(path))
    assert_prints(output, [promise for each in snippets_of(page) for promise in promises_of(each)])


def skip_without_header(name):
    probe = subprocess.run(
        ["cc", "-E", "-xc", "-"], input=f"#include <{name}>".encode(), capture_output=True
    )
    if probe.returncode:
        pytest.skip(f"{name} is not installed")


def run_c(snippet, folder):
    source = f'#line {snippet.line} "{snippet.page}"\n{snippet.code}'
    (folder / "snippet.c").write_text(source if "main(" in source else AROUND_A_FRAGMENT % source)
    flags = output_of("adjit", "info", "--flags", folder=folder).split()
    arguments = ["-Wall", "-Werror", "snippet.c", *flags, "-lm"]
    if "tests/c/helpers" in source:
        skip_without_header("cmocka.h")
        arguments += ["-D_GNU_SOURCE", f"-I{ROOT}", *TEST_HELPERS, "-lcmocka", "-lm"]
    output_of("cc", *arguments, folder=folder)
    promises = re.findall(r"^ *(?:printf|puts)\(.*\); +/\* (.*) \*/$", source, re.MULTILINE)
    assert_prints(output_of("./a.out", folder=folder), promises)


def walk_through(page, folder):
    """Saves each file and runs each command, as a reader would."""
    printed = ""
    for snippet in snippets_of(page):
        if snippet.file_name:
            (folder / snippet.file_name).write_text(snippet.code)
        elif snippet.language == "sh":
            strict = 'cc() { command cc -std=c11 -Wall -Werror "$@"; }\n'
            printed = output_of("bash", "-ec", strict + snippet.code, folder=folder)
        else:
            assert snippet.language == "output", f"{snippet} needs a file's name"
            assert_prints(printed, promises_of(snippet))
