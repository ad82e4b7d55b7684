"""Finds the fenced snippets of the README and docs/. docs/testing.md says how each kind is run."""

import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\S*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)

LIBRARY = os.environ.get("ADJIT_LIBRARY")  # set for a build folder, and not once installed
COMMAND_FOLDER = Path(Path(LIBRARY).parent if LIBRARY else sys.prefix, "bin")


@dataclass
class Snippet:
    page: Path
    line: int  # of its first line of code
    language: str  # empty for kernel IR
    code: str

    @property
    def file_name(self):
        """Of a snippet whose first line is a comment with nothing else, or None."""
        found = re.match(r"(?://|/\*) (\w+\.(?:aj|c|h))(?: \*/)?\n", self.code)
        return found and found[1]

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def snippets_of(page):
    text = page.read_text()
    return [
        Snippet(page, text.count("\n", 0, found.start(3)) + 1, found[2], textwrap.dedent(found[3]))
        for found in FENCE.finditer(text)
    ]


def snippets_in(language, pages=PAGES):
    return [each for page in pages for each in snippets_of(page) if each.language == language]


def is_walkthrough(page):
    """Whether its snippets are files and commands, which work only together."""
    return any(each.file_name for each in snippets_of(page))


def lone_snippets_in(language):
    return snippets_in(language, [page for page in PAGES if not is_walkthrough(page)])


def output_of(*command, folder, **environment):
    """Runs it in `folder`, with the `adjit` command on the path."""
    path = os.pathsep.join(
        [str(COMMAND_FOLDER), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    environment = {**os.environ, "PATH": path, **environment}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def assert_prints(output, promises):
    """Each promise is some whole lines of the output, in order.

    Spaces do not count, and `...` stands for any text.
    """
    lines = ["".join(line.split()) for line in output.splitlines()]
    for promise in promises:
        wanted = re.compile(".*".join(map(re.escape, "".join(promise.split()).split("..."))))
        spans = ((start, end) for end in range(len(lines) + 1) for start in range(end))
        ends = [end for start, end in spans if wanted.fullmatch("".join(lines[start:end]))]
        assert ends, f"the snippet promises {promise!r}, but prints:\n{output}"
        lines = lines[ends[0] :]
