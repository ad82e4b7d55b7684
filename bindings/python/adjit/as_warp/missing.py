"""The parts of Warp that adjit lacks. Programs can import and name them, but not use them."""

from __future__ import annotations

from types import ModuleType
from typing import Any, NoReturn

from adjit._core import absent
from adjit._core.errors import Error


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
    what = absent.feature_of(name, absent.MENTIONED)
    return what and _stand_in(f"warp.{name}", what)


def is_missing_package(name: str) -> bool:
    return name.split(".")[1] in absent.PACKAGES


class Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _stand_in(f"{self.__name__}.{name}", absent.PACKAGES[self.__name__.split(".")[1]])
