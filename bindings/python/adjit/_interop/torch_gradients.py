"""Gradients that an array and a tensor have in common.

They stay tied after PyTorch's zero_grad(). They also stay out of reach of the tape of a
torch_function(): PyTorch would not know that the results depend on such a tensor, and backward
would overwrite its `grad`.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from adjit._arrays.array import array
from adjit._core import native
from adjit._core.errors import GradientError
from adjit._core.native import create, lib
from adjit._devices.device import Device
from adjit._interop.streams import wait_for
from adjit._run.tape import Tape


class _Differentiating(threading.local):
    function: str | None = None  # the name of the one that this thread is in


_differentiating = _Differentiating()

# By id(): each tensor whose `grad` is also an array's, as a weak reference, and that `grad`.
_tied: dict[int, tuple[Callable[[], Any], Any]] = {}


def _refusal(function: str) -> GradientError:
    return GradientError(
        f"{function}() uses a tensor that requires a gradient but is not one of its arguments;"
        " pass the tensor as an argument of its own, or detach() it"
    )


def check_may_share(tensor: Any) -> None:
    """Comes before an array and a tensor get one gradient."""
    if _differentiating.function is not None and tensor.requires_grad:
        raise _refusal(_differentiating.function)


def tie(tensor: Any, gradient: Any, shared: array, stream: Callable[[Device], int | None]) -> None:
    """Before adjit writes `shared`, which is `gradient`, that becomes the tensor's `grad` again."""
    if not tensor.requires_grad:
        return
    key, device, is_leaf = id(tensor), shared.device, tensor.is_leaf
    _tied[key] = (weakref.ref(tensor, lambda _: _tied.pop(key, None)), gradient)
    find_tensor, find_gradient = weakref.ref(tensor), weakref.ref(gradient)

    def hook(is_written: bool) -> bool:
        owner, ours = find_tensor(), find_gradient()
        if owner is None or ours is None or _tied[key][1] is not ours:
            return False
        if is_written and owner.grad is not ours and not lib.aj_is_capturing():
            ours.detach().copy_(ours.new_zeros(()) if owner.grad is None else owner.grad.detach())
            owner.grad = ours
            wait_for(device, stream(device))
        return True

    if is_leaf:
        native.add_write_hook(shared._array_handle, hook)


def shares_memory(tensor: Any) -> bool:
    """Whether it lies in the memory of a tied tensor, as the result of detach() does."""
    start = tensor.untyped_storage().data_ptr()
    owners = (find() for find, _ in list(_tied.values()))
    return any(each is not None and each.untyped_storage().data_ptr() == start for each in owners)


def _gradient_addresses(tape: Tape) -> Iterator[int]:
    for recorded in tape._array_handles():
        gradient = create(lib.aj_array_get_grad, recorded)
        if gradient:
            info = native.describe(lib.aj_array_describe, gradient, native.ArrayInfo)
            lib.aj_array_release(gradient)
            yield info.data or 0


def _has_shared_gradient(tape: Tape) -> bool:
    gradients = [gradient for _, gradient in list(_tied.values())]
    storages = [g.untyped_storage() for g in gradients if not g.is_sparse]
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
