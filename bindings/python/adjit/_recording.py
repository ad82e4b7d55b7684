"""What Python must know of the tape that is recording on this thread."""

from __future__ import annotations

from _thread import _local
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from adjit._parameter import Parameter


class _Recording(_local):
    # The tape's Parameters, each with the repr of its value at its latest launch.
    # None while no tape records.
    parameters: dict[Parameter, str] | None = None


recording = _Recording()
