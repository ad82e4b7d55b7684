"""Runs a program that was written for Warp."""

import os
import runpy
import sys

_USAGE = "usage: python -m adjit.as_warp (SCRIPT | -m MODULE) [ARGUMENT ...]"


def main(words: list[str]) -> None:
    if words[:1] in (["-h"], ["--help"]):
        print(_USAGE)
    elif words[:1] == ["-m"] and len(words) > 1:
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    elif not words or words[0].startswith("-"):
        sys.exit(_USAGE)
    elif not os.path.exists(words[0]):
        sys.exit(f"adjit.as_warp: there is no file {words[0]}")
    else:
        sys.argv = words
        sys.path[0] = os.path.dirname(os.path.realpath(words[0]))
        runpy.run_path(words[0], run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
