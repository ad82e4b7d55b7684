"""The few names under `warp._src` that programs for Warp read."""

from __future__ import annotations

import functools
import importlib
import os
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

import adjit
from adjit._language.builtin import Builtin
from adjit._types import composites
from adjit._types.annotations import element_type, is_type
from adjit.as_warp.tapes import switch_tape, visible_tape

_OPERATORS = {"add": "__add__", "sub": "__sub__", "mul": "__mul__", "div": "__truediv__"}


class _HostBuiltins:
    """`wp_builtin_NAME_TYPE_...(arguments..., byref(result))`, for results that are composite."""

    def __getattr__(self, symbol: str) -> Callable[..., None]:
        words = symbol.removeprefix("wp_builtin_").split("_")
        while (
            words
            and is_type(getattr(adjit, words[-1], None))
            and re.search(r"\d|[hfd]$", words[-1])
        ):
            words.pop()
        name = "_".join(words)
        if not symbol.startswith("wp_builtin_") or not (name in _OPERATORS or hasattr(adjit, name)):
            raise AttributeError(f"adjit stands in for Warp, but has no native function {symbol}")

        def call(*arguments: Any) -> None:
            first, *others, result = arguments
            if name in _OPERATORS:
                value = getattr(first, _OPERATORS[name])(*others)
            else:
                value = getattr(adjit, name)(first, *others)
            result._obj[:] = value

        return call


class _Attributes(dict[str, Any]):
    def __setitem__(self, name: str, value: Any) -> None:
        """Programs put a tape back through vars() too."""
        if name == "tape":
            switch_tape(value)
        else:
            super().__setitem__(name, value)


class _Runtime:
    core = _HostBuiltins()
    tape = property(lambda _: visible_tape(), lambda _, tape: switch_tape(tape))

    def __init__(self) -> None:
        self.__dict__ = _Attributes()


def _scalar_type(dtype: Any) -> Any:
    kind = element_type(dtype, allow_generic=True)
    return getattr(kind, "_scalar_", kind)


def _family(kind: type) -> type:
    """Such as `Vector[3, float]`, which annotates any vector."""
    return type(kind.__name__, (), {"__class_getitem__": lambda *_: kind})


def _user_cache_dir(
    appname: str | None = None, appauthor: Any = None, version: str | None = None
) -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(home, *filter(None, (appname, appname and version)))


def _types() -> dict[str, Any]:
    return {
        **{name: getattr(adjit.types, name) for name in adjit.types.__all__},
        "type_scalar_type": _scalar_type,
        "type_length": adjit.types.type_size,
        "Vector": _family(composites.Vector),
        "Matrix": _family(composites.Matrix),
    }


def _context() -> dict[str, Any]:
    builtins = {name: value for name, value in vars(adjit).items() if isinstance(value, Builtin)}
    return {"runtime": _Runtime(), "builtin_functions": builtins, "Module": adjit.Module}


MODULES: dict[str, Callable[[], dict[str, Any]]] = {
    "warp._src": dict,
    "warp._src.context": _context,
    "warp._src.types": _types,
    "warp._src.thirdparty": dict,
    "warp._src.thirdparty.appdirs": lambda: {"user_cache_dir": _user_cache_dir},
    "warp.tests": dict,
    "warp.tests.unittest_utils": lambda: {"np": np},  # two examples get NumPy from here
}


def _find_part(parent: str, name: str) -> ModuleType:
    if f"{parent}.{name}" not in MODULES:
        raise AttributeError(f"adjit stands in for Warp, but has no {parent}.{name}")
    return importlib.import_module(f"{parent}.{name}")


def make_module(name: str) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(MODULES[name](), __getattr__=functools.partial(_find_part, name))
    return module
