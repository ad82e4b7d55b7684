"""Structs of the builtin library, such as queries, which exist only inside kernels."""

from __future__ import annotations

from typing import Any, NoReturn

from adjit._core.errors import ArgumentTypeError
from adjit._types.value import Value


class OpaqueStruct(Value):
    """A subclass annotates the library's struct of its name."""

    def __init_subclass__(cls) -> None:
        cls._spelling_ = f"::{cls.__name__}"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._refuse()

    @classmethod
    def _pack_(cls, value: Any) -> NoReturn:
        cls._refuse()

    @classmethod
    def _refuse(cls) -> NoReturn:
        raise ArgumentTypeError(f"a {cls.__name__} exists only inside a kernel")
