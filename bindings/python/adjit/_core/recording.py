"""What Python must know of the tape that is recording on this thread."""

from __future__ import annotations

from _thread import _local
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from adjit._arrays.parameter import Parameter
    from adjit._run.tape import Tape


def no_tape() -> None:
    return None


class _Recording(_local):
    # The tape's Parameters, each with the repr of its value at its latest launch.
    # None while no tape records.
    parameters: dict[Parameter, str] | None = None

    def __init__(self) -> None:
        # Gives the tape, or None. It is a weak reference, since a tape that is dropped stops.
        self.tape: Callable[[], Tape | None] = no_tape


recording = _Recording()
