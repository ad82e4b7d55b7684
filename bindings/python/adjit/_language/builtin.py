"""The class of adjit.sin and its kin."""

from __future__ import annotations

from typing import Any

from adjit._arrays.constants import as_constant


class Builtin:
    """A function of kernel IR. Called from Python, it runs in the library's interpreter."""

    def __init__(self, name: str, doc: str = "") -> None:
        self.__name__ = name
        self.__doc__ = doc

    def __repr__(self) -> str:
        return f"<adjit builtin {self.__name__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from adjit._types.evaluate import call_builtin

        if self.__name__ == "stop_gradient" and len(args) + len(kwargs) == 1:
            return as_constant(*args, *kwargs.values())
        return call_builtin(self.__name__, args, kwargs, "inout " in (self.__doc__ or ""))
