"""The modules `warp` and `warp.config`: adjit's, with Warp's version and a few more names."""

from __future__ import annotations

import importlib
import warnings
from types import ModuleType
from typing import Any

import adjit
from adjit._core import absent
from adjit._types import layout
from adjit._types.composites import Composite
from adjit.as_warp import missing, tapes

VERSION = "1.20.1"  # of the API

_EXCEPTIONS = ("", "Type", "Attribute", "Index", "Key", "Value")
_EXTRAS: dict[str, Any] = {
    "__version__": VERSION,
    "Tape": tapes.Tape,
    "clear_lto_cache": lambda: None,  # There is no such cache.
    "force_load": lambda *args, **kwargs: None,  # Kernels compile as they are launched.
    "get_cuda_toolkit_version": lambda: None,
    **{f"WarpCodegen{kind}Error": adjit.SourceError for kind in _EXCEPTIONS},
}


class Warp(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name in ("config", "_src"):
            return importlib.import_module(f"warp.{name}")
        if name in _EXTRAS:
            return _EXTRAS[name]
        found = None if name.startswith("_") else getattr(adjit, name, missing.find_name(name))
        if found is None:
            hint = absent.hint_for(name)
            raise AttributeError(f"adjit stands in for Warp, but has no warp.{name}{hint}")
        return vars(self).setdefault(name, found)

    def __dir__(self) -> list[str]:
        return sorted({*dir(adjit), *_EXTRAS})

    @property
    def __all__(self) -> list[str]:
        return [name for name in dir(self) if not name.startswith("_")]


class Config(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return VERSION if name == "version" else getattr(adjit.config, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__"):
            super().__setattr__(name, value)
        else:
            vars(self).pop(name, None)
            setattr(adjit.config, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(adjit.config, name)


class _ScalarType:
    """`_wp_scalar_type_` of a vector or matrix, or of its class."""

    def __get__(self, value: Any, kind: Any) -> Any:
        return kind._scalar_


def take_warps_defaults() -> None:
    adjit.config.enable_cpu_blocks = False
    layout.wraps_numpy_integers = True
    warnings.filterwarnings(
        "ignore", "the truth of an array", adjit.AdjitWarning
    )  # Warp's is meant
    Composite._wp_scalar_type_ = _ScalarType()  # type: ignore[attr-defined]
