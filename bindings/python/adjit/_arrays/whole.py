"""The operators and reductions of arrays. elementwise.py does the work, once it is needed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from adjit._core import native
from adjit._core.errors import ArgumentTypeError

if TYPE_CHECKING:
    from adjit._arrays.array import array

Axes: TypeAlias = int | Sequence[int] | None

# As in aj_reduction.
_SUM, _MEAN, _MIN, _MAX, _LOGSUMEXP = range(5)


@cache
def _work() -> Any:
    from adjit._arrays import elementwise

    return elementwise


def _operator(symbol: str) -> tuple[Any, Any, Any]:
    """The method, its reflection, and the one that works in place."""
    return (
        lambda self, other: _work().apply_operator(symbol, self, other),
        lambda self, other: _work().apply_operator(symbol, other, self),
        lambda self, other: _work().apply_operator(symbol, self, other, self),
    )


class WholeArray:
    """Each result is a new array on the same device. One with no axes left has shape (1,)."""

    # Between those of NumPy's scalars, which then leave arithmetic to this class, and its arrays.
    __array_priority__ = -1.0

    # Set in a comparison's result. For `==` and `!=` of arrays, what their identity would say.
    _is_comparison = False
    _by_identity: bool | None = None

    if TYPE_CHECKING:

        @property
        def dtype(self) -> Any: ...

        @property
        def shape(self) -> tuple[int, ...]: ...

        @property
        def size(self) -> int: ...

        def __getitem__(self, key: Any) -> Any: ...

    __add__, __radd__, __iadd__ = _operator("+")
    __sub__, __rsub__, __isub__ = _operator("-")
    __mul__, __rmul__, __imul__ = _operator("*")
    __truediv__, __rtruediv__, __itruediv__ = _operator("/")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator("~/")
    __mod__, __rmod__, __imod__ = _operator("%")
    __pow__, __rpow__, __ipow__ = _operator("**")
    __and__, __rand__, __iand__ = _operator("&")
    __or__, __ror__, __ior__ = _operator("|")
    __xor__, __rxor__, __ixor__ = _operator("^")
    __lshift__, __rlshift__, __ilshift__ = _operator("<<")
    __rshift__, __rrshift__, __irshift__ = _operator(">>")

    def __matmul__(self, other: Any) -> Any:
        return _work().multiply(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _work().multiply(other, self)

    def __neg__(self) -> Any:
        return _work().apply_expression("-a", self)

    def __pos__(self) -> Any:
        return _work().apply_expression("a", self)

    def __abs__(self) -> Any:
        return _work().apply_expression("abs(a)", self)

    def __invert__(self) -> Any:
        return _work().apply_expression("not a" if self.dtype._numpy_.kind == "b" else "~a", self)

    def __lt__(self, other: Any) -> Any:
        return _work().compare("<", self, other)

    def __le__(self, other: Any) -> Any:
        return _work().compare("<=", self, other)

    def __gt__(self, other: Any) -> Any:
        return _work().compare(">", self, other)

    def __ge__(self, other: Any) -> Any:
        return _work().compare(">=", self, other)

    def __eq__(self, other: Any) -> Any:
        return _work().compare("==", self, other)

    def __ne__(self, other: Any) -> Any:
        return _work().compare("!=", self, other)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        """A comparison of one element gives its outcome. Other uses mean what they do in Warp."""
        if self._is_comparison and self.size == 1:
            return bool(self.item())
        if self._by_identity is not None:
            native.warn(
                "the truth of `a == b` for arrays says only whether they are one object; write"
                " `a is b`, or (a == b).all() for their elements"
            )
            return self._by_identity
        if self._is_comparison:
            raise ArgumentTypeError(
                f"{self.size} outcomes are neither true nor false; use all() or any()"
            )
        if self.shape[0]:
            _warn_of_truth()
        return self.shape[0] > 0

    def item(self) -> Any:
        """The only element, on the host."""
        if self.size != 1:
            raise ArgumentTypeError(f"an array of shape {self.shape} is not one value")
        return self[(0,) * len(self.shape)]

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def astype(self, dtype: Any) -> array:
        """A copy, converted as a kernel would. With a scalar type, vectors stay vectors."""
        converted: array = _work().convert(self, dtype)
        return converted

    def _reduce(self, name: str, kind: int, axis: Axes, keepdims: bool, numpy: Any) -> Any:
        if numpy:  # np.sum(a) and its kin call these methods with keywords of their own
            return getattr(np.asanyarray(self), name)(axis=axis, keepdims=keepdims, **numpy)
        return _work().reduce(self, kind, axis, keepdims)

    def sum(self, axis: Axes = None, keepdims: bool = False, **numpy: Any) -> Any:
        """The sum along the axes, by default all. That of integers or bools has 64 bits."""
        return self._reduce("sum", _SUM, axis, keepdims, numpy)

    def mean(self, axis: Axes = None, keepdims: bool = False, **numpy: Any) -> Any:
        """The mean along the axes. That of integers is a float64."""
        return self._reduce("mean", _MEAN, axis, keepdims, numpy)

    def min(self, axis: Axes = None, keepdims: bool = False, **numpy: Any) -> Any:
        """The least element along the axes, or a NaN if there is one."""
        return self._reduce("min", _MIN, axis, keepdims, numpy)

    def max(self, axis: Axes = None, keepdims: bool = False, **numpy: Any) -> Any:
        """The greatest element along the axes, or a NaN if there is one."""
        return self._reduce("max", _MAX, axis, keepdims, numpy)

    def logsumexp(self, axis: Axes = None, keepdims: bool = False) -> Any:
        """log(sum(exp(a))) along the axes, without overflow."""
        return _work().reduce(self, _LOGSUMEXP, axis, keepdims)

    def any(self, axis: Axes = None, keepdims: bool = False, **numpy: Any) -> Any:
        """Whether any element along the axes is not zero."""
        if numpy:
            return self._reduce("any", _SUM, axis, keepdims, numpy)
        return _work().apply_expression("i32(a != typeof(a)())", self).sum(axis, keepdims) > 0

    def all(self, axis: Axes = None, keepdims: bool = False, **numpy: Any) -> Any:
        """Whether no element along the axes is zero."""
        if numpy:
            return self._reduce("all", _SUM, axis, keepdims, numpy)
        return _work().apply_expression("i32(a == typeof(a)())", self).sum(axis, keepdims) < 1


@cache
def _warn_of_truth() -> None:
    """Only once, as programs for Warp do this in many places."""
    native.warn(
        "the truth of an array says only whether it has elements, unlike NumPy's; write"
        " `len(a) > 0`, or a.any(), a.all() or a.item() for its values"
    )
