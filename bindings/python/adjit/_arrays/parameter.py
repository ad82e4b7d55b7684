"""Arguments that are passed by value and still get a gradient."""

from __future__ import annotations

from typing import Any

from adjit._arrays.array import allocate
from adjit._core import untracked
from adjit._core.errors import ArgumentTypeError, GradientError
from adjit._core.native import lib
from adjit._core.recording import recording
from adjit._devices.device import get_device
from adjit._types.annotations import element_type, type_of
from adjit._types.scalars import float64


class Parameter:
    """A float, vector, matrix or struct whose gradient is wanted.

    Pass it to launch() in place of its `value`, which may change between launches. Backward adds
    to `grad`, and the tape's zero() clears it.
    """

    def __init__(self, value: Any) -> None:
        kind = float64 if isinstance(value, (int, float)) else type_of(value)
        if not isinstance(kind, type):
            raise ArgumentTypeError(
                f"a Parameter holds a float, vector, matrix or struct, not {type(value).__name__}"
            )
        if getattr(kind, "_holds_arrays_", False):
            raise ArgumentTypeError(
                f"a Parameter cannot hold {kind.__name__}, which has arrays; pass the fields that"
                " need gradients as arguments of their own, or as a struct without arrays"
            )
        self.value = value
        self._gradient = allocate(element_type(kind), (1,), get_device("cpu"))

    def __repr__(self) -> str:
        return f"Parameter({self.value!r})"

    def _find_origin_(self) -> untracked.Origin | None:
        return untracked.origin_of(self.value)

    def _use(self) -> Any:
        """The value for a launch. A tape or capture notes it, since those cannot change it."""
        for noted in (recording.parameters, recording.captured_parameters):
            if noted is not None:
                noted[self] = repr(self.value)
        return self.value

    @property
    def grad(self) -> Any:
        """The gradient so far, as a value of the same kind."""
        return self._gradient.list()[0]

    def zero_grad(self) -> None:
        """Clear the gradient."""
        self._gradient.zero_()


class FollowedElement(Parameter):
    """An element that was read on the host while the tape recorded, as a launch's argument."""

    def __init__(self, element: untracked.MarkedScalar) -> None:
        self.value = untracked.plain(element)
        element._holder.requires_grad = True
        self._gradient = element._holder.grad


def check_unchanged(noted: dict[Parameter, str], what: str, remedy: str) -> None:
    for parameter, value in noted.items():
        if repr(parameter.value) != value:
            raise GradientError(
                f"{parameter!r} was {value} when {what} would use that value; {remedy}, or keep"
                " the value in an array"
            )


def follow(value: Any) -> Any:
    """A gradient can find its way back to an element that is passed on just as it was read."""
    if not isinstance(value, untracked.MarkedScalar) or value._holder is None:
        return value
    origin = untracked.origin_of(value)
    if origin is None or recording.tape() is None or lib.aj_is_forward() or lib.aj_is_capturing():
        return value
    origin.open_scopes()[-1].followed = origin
    return FollowedElement(value)
