"""Carries the marks of _core/untracked.py through PyTorch's operations."""

from __future__ import annotations

import functools
from importlib import import_module
from typing import Any

from adjit._arrays.array import array
from adjit._core import untracked
from adjit._core.recording import recording
from adjit._interop.dlpack import take_capsule

_CONSTANT_FUNCTIONS = {
    *("empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like"),
    *("new_empty", "new_zeros", "new_ones", "new_full", "floor", "ceil", "round", "trunc", "sign"),
}


def is_detached(tensor: Any) -> bool:
    return bool(getattr(tensor, "_is_detached", False))


def _is_detaching(function: Any) -> bool:
    """By `detach()` or `data`."""
    owner = getattr(function, "__self__", None)
    return function.__name__ == "detach" or getattr(owner, "__name__", "") == "data"


def _takes_mark(tensor: Any) -> bool:
    torch = import_module("torch")
    is_plain = type(tensor) in (torch.Tensor, _marked_tensor()) and tensor.layout == torch.strided
    return is_plain and bool(tensor.is_floating_point() or tensor.is_complex())


def _mark(result: Any, origin: untracked.Origin | None, detached: bool) -> Any:
    torch = import_module("torch")
    if type(result) in (list, tuple):
        return type(result)(_mark(item, origin, detached) for item in result)
    if isinstance(result, tuple):
        for item in result:
            _mark(item, origin, detached)
    elif not isinstance(result, torch.Tensor):
        return untracked.mark(result, origin)
    elif _takes_mark(result):
        result.__class__ = _marked_tensor()
        result._origin = origin or result._origin
        result._is_detached |= detached
    return result


def _declare(target: Any, origin: untracked.Origin) -> None:
    """Arrays may share the memory, and the library finds them by its address."""
    span = 1 + sum(
        (n - 1) * stride for n, stride in zip(target.shape, target.stride(), strict=True)
    )
    if target.numel() and target.dtype.itemsize > 1:
        halves = target.detach().as_strided((span,), (1,)).view(import_module("torch").float16)
        shared = take_capsule(import_module("torch.utils.dlpack").to_dlpack(halves))
        untracked.declare(shared._array_handle, origin)


def _apply(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    result = function(*args, **kwargs)
    if not recording.scopes or name in _CONSTANT_FUNCTIONS or name == "requires_grad_":
        return result
    if _is_detaching(function):
        return _mark(result, None, detached=True)
    if name in ("__get__", "__set__") and function.__self__.__name__ in ("grad", "_base"):
        return result

    in_place = name.endswith("_") and not name.endswith("__")
    in_place = in_place or name in (
        "__setitem__",
        "__iadd__",
        "__isub__",
        "__imul__",
        "__itruediv__",
    )
    target: Any = kwargs.get("out", [*args, *kwargs.values()][0] if in_place else None)
    overwrites = name in ("__setitem__", "copy_", "fill_", "zero_")
    origin = untracked.origin_of([args[overwrites:], [kwargs[k] for k in kwargs if k != "out"]])
    if origin and hasattr(target, "data_ptr") and target.is_floating_point():
        _declare(target, origin)
        _mark(target, origin, False)
    return _mark(result, origin, origin is None and any(map(is_detached, args)))


@functools.cache
def _marked_tensor() -> Any:
    torch = import_module("torch")

    class Tensor(torch.Tensor):  # type: ignore[name-defined,misc]
        _origin = None
        _is_detached = False
        _viewed: array | None = None

        def _find_origin_(self) -> untracked.Origin | None:
            viewed = self._viewed
            return None if viewed is None else untracked.origin_of_read(viewed._array_handle)

        def __repr__(self) -> str:
            return repr(self.as_subclass(torch.Tensor))

        def __format__(self, specification: str) -> str:
            return format(self.as_subclass(torch.Tensor), specification)

        def __deepcopy__(self, memo: Any) -> Any:
            with torch._C.DisableTorchFunctionSubclass():
                copied = self.detach().clone().requires_grad_(self.requires_grad)
            return _mark(copied, untracked.origin_of(self), self._is_detached)

        def __reduce_ex__(self, protocol: Any) -> Any:
            with torch._C.DisableTorchFunctionSubclass():
                return self.detach().requires_grad_(self.requires_grad).__reduce_ex__(protocol)

        @classmethod
        def __torch_function__(
            cls, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            with torch._C.DisableTorchFunctionSubclass():
                return _apply(function, args, kwargs or {})

    return Tensor


def mark_view(tensor: Any, viewed: array) -> None:
    """`tensor` is new, and lies over the array."""
    tensor.__class__ = _marked_tensor()
    tensor._viewed = viewed
    untracked.origin_of_read(viewed._array_handle)
