"""What scalars, vectors, matrices and structs share: a description of their type, and operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    import numpy as np


class Value:
    """A value whose class stands for a type of kernel IR."""

    _spelling_: ClassVar[str]  # in kernel IR
    _numpy_: ClassVar[np.dtype[Any]]  # of one component, or of a whole struct
    _shape_: ClassVar[tuple[int, ...]] = ()
    _length_: ClassVar[int] = 1  # how many components there are
    _generic_: ClassVar[bool] = False  # the type is a pattern, and has no values

    @classmethod
    def _convert_(cls, value: Any) -> Any:
        """`value` as this type, or a TypeError or ValueError. It may be `value` itself."""
        raise NotImplementedError

    @classmethod
    def _pack_(cls, value: Any) -> np.ndarray[Any, Any]:
        """`value` as this type, in writable memory that is laid out as C would."""
        raise NotImplementedError

    @classmethod
    def _unpack_(cls, element: Any) -> Any:
        """The value of one element of a NumPy array."""
        raise NotImplementedError


def _binary(symbol: str, reflected: bool = False) -> Any:
    def method(self: Arithmetic, other: Any) -> Any:
        from adjit._types.evaluate import apply_binary

        return apply_binary(symbol, *((other, self) if reflected else (self, other)))

    return method


def _unary(symbol: str) -> Any:
    def method(self: Arithmetic) -> Any:
        from adjit._types.evaluate import apply_unary

        return apply_unary(symbol, self)

    return method


class Arithmetic(Value):
    """A value whose operators give what they give in a kernel."""

    __add__, __radd__ = _binary("+"), _binary("+", reflected=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", reflected=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", reflected=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", reflected=True)
    __floordiv__, __rfloordiv__ = _binary("~/"), _binary("~/", reflected=True)
    __mod__, __rmod__ = _binary("%"), _binary("%", reflected=True)
    __pow__, __rpow__ = _binary("**"), _binary("**", reflected=True)
    __matmul__, __rmatmul__ = _binary("@"), _binary("@", reflected=True)
    __and__, __rand__ = _binary("&"), _binary("&", reflected=True)
    __or__, __ror__ = _binary("|"), _binary("|", reflected=True)
    __xor__, __rxor__ = _binary("^"), _binary("^", reflected=True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", reflected=True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", reflected=True)
    __neg__ = _unary("-")
    __pos__ = _unary("+")
    __invert__ = _unary("~")
