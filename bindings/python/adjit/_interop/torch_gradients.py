"""Keeps PyTorch's gradients out of reach of the tape of a torch_function().

PyTorch would not know that the results depend on such a tensor, and backward would overwrite what
PyTorch has added to its `grad`.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

from adjit._core import native
from adjit._core.errors import GradientError
from adjit._core.native import create, lib
from adjit._run.tape import Tape


class _Differentiating(threading.local):
    function: str | None = None  # the name of the one that this thread is in


_differentiating = _Differentiating()

# The tensors whose `grad` is also an array's, by id().
_sharers: WeakValueDictionary[int, Any] = WeakValueDictionary()


def _refusal(function: str) -> GradientError:
    return GradientError(
        f"{function}() uses a tensor that requires a gradient but is not one of its arguments;"
        " pass the tensor as an argument of its own, or detach() it"
    )


def note_sharing(tensor: Any) -> None:
    """Comes before an array and a tensor get one gradient."""
    if _differentiating.function is not None:
        raise _refusal(_differentiating.function)
    _sharers[id(tensor)] = tensor


def _gradient_addresses(tape: Tape) -> Iterator[int]:
    for recorded in tape._array_handles():
        gradient = create(lib.aj_array_get_grad, recorded)
        if gradient:
            info = native.describe(lib.aj_array_describe, gradient, native.ArrayInfo)
            lib.aj_array_release(gradient)
            yield info.data or 0


def _has_shared_gradient(tape: Tape) -> bool:
    gradients = [tensor.grad for tensor in _sharers.copy().values()]
    storages = [g.untyped_storage() for g in gradients if g is not None and not g.is_sparse]
    spans = [range(each.data_ptr(), each.data_ptr() + each.nbytes()) for each in storages]
    return bool(spans) and any(at in span for at in _gradient_addresses(tape) for span in spans)


@contextmanager
def kept_off(tape: Tape, function: str) -> Iterator[None]:
    """Refuses a gradient that is shared inside the block, or was before and is now on the tape."""
    outer, _differentiating.function = _differentiating.function, function
    try:
        yield
    finally:
        _differentiating.function = outer
    if _has_shared_gradient(tape):
        raise _refusal(function)
