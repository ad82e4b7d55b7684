"""launch(..., adjoint=True): one kernel's adjoint, run by hand.

The adjoint may need values that only the forward kernel can log, so that runs first, on a tape of
its own and on copies of the arrays. The caller's arrays keep their values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from adjit._array import array, clone
from adjit._errors import ArgumentTypeError
from adjit._structs import StructValue
from adjit._tape import Tape


def _stand_in(value: Any, gradient: Any, copies: dict[Any, array]) -> Any:
    """A copy of an argument whose gradient is `gradient`, or else the argument's own."""
    if isinstance(value, StructValue):
        fields = vars(value).items()
        parts = (_stand_in(part, getattr(gradient, name, None), copies) for name, part in fields)
        return type(value)(*parts)
    if not isinstance(value, array):
        return value
    place = (value.ptr, value.shape, value.strides, value.dtype)
    if place not in copies:
        copies[place] = clone(value, requires_grad=False)
        copies[place].grad = value.grad if gradient is None else gradient
    return copies[place]


def run_adjoint(
    forward: Callable[[list[Any]], None], args: Sequence[Any], gradients: Sequence[Any]
) -> None:
    if gradients and len(gradients) != len(args):
        raise ArgumentTypeError(
            f"adj_inputs and adj_outputs need one entry for each of the {len(args)} arguments,"
            f" but have {len(gradients)}; None stands for an array's own gradient"
        )
    copies: dict[Any, array] = {}
    pairs = zip(args, gradients or [None] * len(args), strict=True)
    stand_ins = [_stand_in(value, gradient, copies) for value, gradient in pairs]
    with Tape() as tape:
        forward(stand_ins)
    tape.backward()
