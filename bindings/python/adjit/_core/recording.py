"""What Python must know of this thread's modes: its tape, forward mode and capture."""

from __future__ import annotations

from _thread import _local
from collections.abc import Callable
from typing import Any


def no_tape() -> None:
    return None


class _Recording(_local):
    # The Parameters of the tape and of the capture, each with the repr of its value at its latest
    # launch. Each is None while its mode is off.
    parameters: dict[Any, str] | None = None
    captured_parameters: dict[Any, str] | None = None

    outer_scopes: int = 0  # how many of `scopes` were open when the running callback began

    def __init__(self) -> None:
        # Gives the Tape, or None. It is a weak reference, since a tape that is dropped stops.
        self.tape: Callable[[], Any] = no_tape
        self.scopes: list[Any] = []  # see untracked.py


recording = _Recording()
