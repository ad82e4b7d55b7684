"""Checks the shell snippets. The `adjit` command is run. The others build, install or measure for
minutes, and CI has steps that do that, so here only what they name must exist."""

import re
import shlex
import sys

from snippets import ROOT, output_of

SEEN_FROM_THE_FOLDER = ("examples", "include")
SEPARATORS = {"&&", "|", ";"}
RUNS_OTHER_PROGRAMS = "adjit.as_warp"  # the flags after it are theirs


def commands_in(code):
    for line in code.replace("\\\n", " ").splitlines():
        words = []
        for word in [*shlex.split(line, comments=True), ";"]:
            if word not in SEPARATORS:
                words.append(word)
            elif words:
                yield words
                words = []


def check_make(words):
    makefile = (ROOT / "Makefile").read_text()
    for word in words:
        name, is_variable, _ = word.partition("=")
        pattern = rf"\$\({name}\)" if is_variable else rf"^([\w-]+ )*{name}( [\w-]+)*:"
        assert re.search(pattern, makefile, re.MULTILINE), f"the Makefile has no {name}"


def check_pip(words):
    project = (ROOT / "pyproject.toml").read_text()
    for extra in re.findall(r"\w+", " ".join(re.findall(r"\[(.*?)\]", " ".join(words)))):
        assert re.search(rf"^{extra} = \[", project, re.MULTILINE), f"there is no extra {extra}"


def check_python(words, place):
    """A script that the checkout lacks stands for the reader's own."""
    is_module = words[0] == "-m"
    program, arguments = (words[:2], words[2:]) if is_module else (words[:1], words[1:])
    flags = [word.partition("=")[0] for word in arguments if word.startswith("--")]
    if program[-1] == RUNS_OTHER_PROGRAMS:
        flags = []
    if not is_module and not ("/" in words[0] and flags):
        return
    usage = output_of(sys.executable, *program, "--help", folder=place)
    for flag in flags:
        assert re.search(rf"{flag}\b", usage), f"{program} has no {flag}"


def check_commands(snippet, folder):
    output_of("bash", "-n", "-c", snippet.code, folder=folder)
    for name in SEEN_FROM_THE_FOLDER:
        (folder / name).symlink_to(ROOT / name)
    place = ROOT
    for words in commands_in(snippet.code):
        for word in words:
            if word.startswith(("examples/", "tests/", "tools/")):
                assert (place / word).exists(), f"there is no {word}"
        if words[0] == "cd":
            place = place / words[1]
        elif words[0] == "adjit":
            output_of(*words, folder=folder, ADJIT_CACHE_DIR=str(folder / "cache"))
        elif words[0] == "make":
            check_make(words[1:])
        elif words[0] == "pip":
            check_pip(words[1:])
        elif "python" in words:
            check_python(words[words.index("python") + 1 :], place)
