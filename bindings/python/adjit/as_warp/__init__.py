"""Importing this makes `import warp` mean adjit, with Warp's defaults. See docs/as-warp.md."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

import adjit
from adjit.as_warp import internals, missing, top_level

__all__: list[str] = []

# They are programs and data, so they come from an installed Warp.
_BORROWED = "warp.examples"


def _make(name: str) -> ModuleType | None:
    if name == "warp":
        return top_level.Warp(name)
    if name == "warp.config":
        return top_level.Config(name)
    if name in internals.MODULES:
        return internals.make_module(name)
    if missing.is_missing_package(name):
        return missing.Package(name)
    ours = name.replace("warp", "adjit", 1)
    is_public = not any(part.startswith("_") for part in name.split("."))
    return importlib.import_module(ours) if is_public and importlib.util.find_spec(ours) else None


class _Finder:
    """Comes before Python's own finders, so that an installed Warp is never loaded."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "warp" or name.startswith(f"{_BORROWED}."):
            return None
        if name == _BORROWED:
            installed = importlib.machinery.PathFinder.find_spec("warp")
            folders = installed and installed.submodule_search_locations
            return importlib.machinery.PathFinder.find_spec(name, folders or [])
        module = _make(name)
        if module is None:
            raise ModuleNotFoundError(f"adjit stands in for Warp, but has no {name}", name=name)
        return ModuleSpec(name, self, loader_state=module, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        module: ModuleType = spec.loader_state
        return module if module.__name__ == spec.name else None

    def exec_module(self, module: ModuleType) -> None:
        """One of adjit's own modules takes the place of the empty one, and keeps its name."""
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state


if sys.modules.get("warp", adjit) is not adjit:
    raise ImportError("Warp is already imported; import adjit.as_warp before whatever uses it")
sys.modules.pop("warp", None)
sys.meta_path.insert(0, _Finder())
top_level.take_warps_defaults()
