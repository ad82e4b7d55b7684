"""Python functions that the library calls, and the exceptions that they raise."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable
from typing import Any

from adjit._core.native import ERR_STATE, lib


class Callbacks:
    """An exception cannot leave a callback, so it waits here until the library has returned."""

    def __init__(self) -> None:
        self._raised: dict[int, BaseException] = {}  # by thread

    def make(self, prototype: Any, function: Callable[..., int | None]) -> Any:
        """A function for the library to call during call(). If it raises, it fails.

        A `try` inside it would not do: Ctrl-C during the library's work is raised as it is entered.
        """
        failure = ERR_STATE if prototype._restype_ else None
        return prototype(lib.aj_python_guard(function, self._raised, failure))

    def have_raised(self) -> bool:
        return get_ident() in self._raised

    def call(self, function: Callable[..., int], *args: Any) -> int:
        """Gives the status of a library function, or raises the first thing that a callback did."""
        thread = get_ident()
        try:
            status = function(*args)
            if thread in self._raised:
                raise self._raised[thread]
            return status
        finally:
            # Also when Ctrl-C is raised as the function returns.
            self._raised.pop(thread, None)
