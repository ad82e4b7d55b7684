"""Arguments that are passed by value and still get a gradient."""

from __future__ import annotations

from typing import Any

from adjit._arrays.array import allocate
from adjit._core.errors import ArgumentTypeError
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

    def _use(self) -> Any:
        """The value for a launch. A recording tape notes it, since a replay cannot change it."""
        if recording.parameters is not None:
            recording.parameters[self] = repr(self.value)
        return self.value

    @property
    def grad(self) -> Any:
        """The gradient so far, as a value of the same kind."""
        return self._gradient.list()[0]

    def zero_grad(self) -> None:
        """Clear the gradient."""
        self._gradient.zero_()
