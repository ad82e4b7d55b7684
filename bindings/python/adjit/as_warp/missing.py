"""The parts of Warp that adjit lacks. Programs can import and name them, and using one is an error."""

from __future__ import annotations

from types import ModuleType
from typing import Any, NoReturn

from adjit._core.errors import Error

_PACKAGES = {
    "fem": "finite elements",
    "render": "renderers",
    "geometry": "marching cubes",
    "jax_experimental": "Warp's JAX bridge (use jax_function)",
}

# By the start of their names.
_NAMES = {
    ("Volume", "volume_"): "volumes",
    ("fabricarray", "indexedfabricarray"): "Fabric arrays",
    ("RegisteredGLBuffer", "GLTextureResource", "TextureResourceFlags"): "OpenGL buffers",
    ("MarchingCubes",): "marching cubes",
    ("jax_callable", "jax_kernel", "JaxCallableGraphMode"): _PACKAGES["jax_experimental"],
    ("compile_aot_module", "load_aot_module"): "Warp's compiled modules (use save_bundle)",
    ("capture_debug_dot_print",): "drawings of graphs",
}


class MissingFeatureError(Error, NotImplementedError):
    """A program used a part of Warp that adjit does not have."""


class _Missing(type):
    """As a class, it can stand in annotations and isinstance()."""

    _what: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise MissingFeatureError(f"adjit has no {cls._what}, and so no {cls.__qualname__}")

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _stand_in(f"{cls.__qualname__}.{name}", cls._what)

    def __getitem__(cls, parameters: Any) -> Any:
        return cls


def _stand_in(name: str, what: str) -> Any:
    return _Missing(name, (), {"_what": what})


def find_name(name: str) -> Any:
    """The stand-in for a name at the top of Warp, or None."""
    what = next((what for starts, what in _NAMES.items() if name.startswith(starts)), None)
    return what and _stand_in(f"warp.{name}", what)


def is_missing_package(name: str) -> bool:
    return name.split(".")[1] in _PACKAGES


class Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _stand_in(f"{self.__name__}.{name}", _PACKAGES[self.__name__.split(".")[1]])
