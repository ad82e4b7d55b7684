"""Runs one function of this package in a new process, so that peers cannot disturb each other."""

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parent.parent
QUOTED_CHARACTERS = 2000


class WorkerError(RuntimeError):
    pass


def call(target: str, arguments: tuple[Any, ...], environment: dict[str, str]) -> Any:
    """`target` is "module.function". It is imported only in the new process."""
    with tempfile.NamedTemporaryFile() as reply:
        finished = subprocess.run(
            [sys.executable, "-m", "benchmarks.worker", target, reply.name],
            input=pickle.dumps(arguments),
            env={**os.environ, **environment},
            cwd=CHECKOUT,
            capture_output=True,
            check=False,
        )
        if finished.returncode:
            printed = finished.stderr.decode(errors="replace")[-QUOTED_CHARACTERS:]
            raise WorkerError(f"{target} ended with status {finished.returncode}\n{printed}")
        return pickle.load(reply)


def serve(target: str, reply: str) -> None:
    module, _, name = target.rpartition(".")
    function = getattr(importlib.import_module(f"benchmarks.{module}"), name)
    Path(reply).write_bytes(pickle.dumps(function(*pickle.load(sys.stdin.buffer))))


if __name__ == "__main__":
    serve(*sys.argv[1:])
