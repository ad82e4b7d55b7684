"""What the wrappers for PyTorch and JAX have in common: a function from arrays to arrays."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

from adjit._arrays.array import array
from adjit._core.errors import ArgumentError, ArgumentTypeError, Error
from adjit._devices.device import Device, ScopedDevice, get_device
from adjit._interop.interfaces import scalar_shape
from adjit._language.kernel import Kernel
from adjit._types.annotations import (
    ArrayType,
    as_type,
    enclosing_names,
    evaluate_annotations,
    is_generic,
    is_type,
)
from adjit._types.scalars import is_real


def _declared_types(function: Any) -> dict[str, Any]:
    annotations = getattr(function, "__annotations__", {})
    if any(isinstance(annotation, str) for annotation in annotations.values()):
        outer = enclosing_names(function.__qualname__, function.__globals__)
        annotations = evaluate_annotations(function, function.__globals__, outer)
    return {name: as_type(kind) for name, kind in annotations.items() if is_type(kind)}


def has_floats(values: array) -> bool:
    return is_real(values.dtype._numpy_)


class Wrapped:
    """A function that takes arrays and constants, and returns an array or a tuple of them."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if isinstance(function, Kernel) or not callable(function):
            raise ArgumentTypeError(
                f"expected a Python function that launches kernels, but got {function!r}"
            )
        self.name = getattr(function, "__name__", repr(function))
        self._function = function
        self._signature = inspect.signature(function)
        self._types = _declared_types(function)
        for parameter in self._signature.parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise ArgumentTypeError(f"{self.name}() cannot take {parameter}; name each one")

    def _where(self, name: str) -> str:
        return f"parameter '{name}' of {self.name}()"

    def wants_array(self, name: str) -> bool:
        return isinstance(self._types.get(name), ArrayType)

    def bind(self, args: Any, kwargs: Any) -> dict[str, Any]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return dict(bound.arguments)

    def split(self, arguments: Mapping[str, Any], kinds: Any) -> tuple[dict[str, Any], ...]:
        """The arguments that are the other library's arrays, of those classes, and the rest."""
        arrays = {name: value for name, value in arguments.items() if isinstance(value, kinds)}
        for name, value in arguments.items():
            items = value.values() if isinstance(value, dict) else value
            if isinstance(value, (dict, list, tuple)) and any(isinstance(x, kinds) for x in items):
                raise ArgumentTypeError(
                    f"{self._where(name)} holds arrays, which would get no gradient; pass each as"
                    " an argument of its own"
                )
            declared = self._types.get(name, Any)
            if name in arrays and declared is not Any and not self.wants_array(name):
                raise ArgumentTypeError(
                    f"{self._where(name)} takes a constant, but got an array or a traced value;"
                    " pass a Python value, or annotate it as an array"
                )
        return arrays, {name: value for name, value in arguments.items() if name not in arrays}

    def share(self, name: str, convert: Callable[[Any, Any], array], value: Any) -> array:
        """`convert(value, dtype)`, with the element type that the parameter declares."""
        dtype = self._types[name].dtype if self.wants_array(name) else Any
        try:
            return convert(value, None if is_generic(dtype) else dtype)
        except Error as error:
            raise type(error)(f"{self._where(name)}: {error}") from None

    def call(self, arguments: Mapping[str, Any], device: Device) -> tuple[list[array], bool]:
        """Gives the results, and whether the function returned one bare array."""
        bound = self._signature.bind_partial()
        bound.arguments.update(arguments)
        with nullcontext() if get_device() is device else ScopedDevice(device):
            returned = self._function(*bound.args, **bound.kwargs)
        is_bare = not isinstance(returned, (tuple, list))
        results = [returned] if is_bare else list(returned)
        for result in results:
            if not isinstance(result, array) or result.dtype._numpy_.names:
                raise ArgumentTypeError(
                    f"{self.name}() must return an array of scalars, vectors or matrices, or a"
                    f" tuple of such arrays, but gave {result!r}"
                )
        return results, is_bare

    def check_result(self, result: array, shape: tuple[int, ...], scalar: Any) -> None:
        """One element may stand for an output with no axes of its own."""
        shapes = [scalar_shape(result), *([result.dtype._shape_] if result.shape == (1,) else [])]
        if shape not in shapes or scalar != result.dtype._numpy_:
            raise ArgumentError(
                f"{self.name}() returned {result.dtype._numpy_} of shape {shapes[0]} for an output"
                f" of {scalar} and shape {shape}; say what it returns with `outputs`"
            )
