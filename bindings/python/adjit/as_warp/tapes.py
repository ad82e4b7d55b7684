"""`warp._src.context.runtime.tape`, by which a package looks for a tape or puts in its own."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

import adjit
from adjit._core.recording import recording

_LAUNCHES = ("launch", "launch_tiled")
_LISTED = ("kernel", "dim", "max_blocks", "inputs", "outputs", "device")


class Tape(adjit.Tape):
    """A tape that a package has put in lists its launches' arguments, as Warp's does."""

    _was_left = False  # for another, so it is the program's own
    _listed: list[list[Any]] | None = None

    @property
    def launches(self) -> Any:
        return super().launches if self._listed is None else self._listed


def _listing(launch: Callable[..., Any], listed: list[list[Any]]) -> Callable[..., Any]:
    def listing_launch(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(adjit.launch).bind(*args, **kwargs)
        given.apply_defaults()
        if given.arguments["record_tape"]:
            listed.append([given.arguments[name] for name in _LISTED])
        return launch(*args, **kwargs)

    return listing_launch


def visible_tape() -> Any:
    tape = recording.tape()
    return None if tape is None or tape.force_backward else tape


def switch_tape(tape: Any) -> None:
    current = visible_tape()
    if tape is current:
        return
    if current is not None:
        current.__exit__()
    if tape is not None:
        tape.__enter__()

    # Listing is slow and keeps arrays alive, so it is on only while such a tape records.
    if current is not None and isinstance(tape, Tape) and not tape.launches and not tape._was_left:
        tape._listed = []
    if current is not None:
        current._was_left = True
    listed = getattr(tape, "_listed", None)
    for name in _LAUNCHES:
        launch = getattr(adjit, name)
        vars(sys.modules["warp"])[name] = launch if listed is None else _listing(launch, listed)
