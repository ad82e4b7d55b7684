"""The arguments of launch(..., adjoint=True), which runs one kernel's adjoint by hand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adjit._arrays.array import array
from adjit._core.errors import ArgumentTypeError
from adjit._types.structs import StructValue


def _with_gradient(value: Any, gradient: Any) -> Any:
    if gradient is None:
        return value
    if isinstance(value, StructValue):
        fields = vars(value).items()
        return type(value)(
            *(_with_gradient(part, getattr(gradient, name)) for name, part in fields)
        )
    if not isinstance(value, array):
        return value
    view = value[...]
    view.grad = gradient
    return view


def with_gradients(args: Sequence[Any], gradients: Sequence[Any]) -> list[Any]:
    """The same arguments, but views with the given gradients in place of the arrays' own."""
    if gradients and len(gradients) != len(args):
        raise ArgumentTypeError(
            f"adj_inputs and adj_outputs need one entry for each of the {len(args)} arguments,"
            f" but have {len(gradients)}; None stands for an array's own gradient"
        )
    return list(map(_with_gradient, args, gradients or [None] * len(args)))
