"""One matrix with several right-hand sides, as an operator on a batch of systems."""

from __future__ import annotations

import numbers
from functools import partial
from typing import Any, Literal, TypeAlias

from adjit._arrays.array import array, require_array
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._types.composites import vector
from adjit._types.scalars import int32
from adjit.optim._operators import LinearOperator, MatrixLike, aslinearoperator
from adjit.sparse import BsrMatrix

Algorithm: TypeAlias = Literal["auto", "loop", "rows", "columns"]
_ALGORITHMS = ("auto", "loop", "rows", "columns")


def positive_count(value: Any, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ArgumentTypeError(f"`{name}` must be an integer, not {value!r}")
    if not 0 < int(value) < 2**31:
        raise ArgumentError(f"`{name}` must be positive, not {value}")
    return int(value)


def _block_side(A: LinearOperator) -> int:
    return int(A.dtype._shape_[0]) if A.dtype._shape_ else 1


def _unknowns_of(A: LinearOperator) -> int:
    """In scalars, whereas an array's shape counts its elements."""
    if A.shape[0] != A.shape[-1] or A.batch_count != 1:
        raise ArgumentError("several right-hand sides need a square operator of a single system")
    if isinstance(A._matrix, array):
        return len(A._matrix) * _block_side(aslinearoperator(A._matrix))
    return A.shape[0] * (_block_side(A) if len(A.shape) == 1 else 1)


def _apply_to_rows(
    A: LinearOperator, shape: tuple[int, int], x: array, y: array, z: array, alpha: Any, beta: Any
) -> None:
    tables = {}  # by identity, so that one array in two roles stays one
    for name, given in (("x", x), ("y", y), ("z", z)):
        require_array(given, f"`{name}`")
        if given.dtype is not A.scalar_type or given.size != shape[0] * shape[1]:
            raise ArgumentError(
                f"`{name}` needs {shape[0]} times {shape[1]} of {A.scalar_type.__name__},"
                f" but is {given!r}"
            )
        tables[id(given)] = given.reshape(shape)
    if isinstance(A._matrix, BsrMatrix):
        A.matvec(tables[id(x)], tables[id(y)], tables[id(z)], alpha, beta)
        return
    side = _block_side(A)
    for row in range(shape[0]):
        rows = {key: table[row] for key, table in tables.items()}
        if side > 1:
            element = vector(side, A.scalar_type)
            rows = {key: each.reshape(-1, side).view(element) for key, each in rows.items()}
        A.matvec(rows[id(x)], rows[id(y)], rows[id(z)], alpha, beta)


class MultiRHSOperator(LinearOperator):
    """`A` for each of `nrhs` vectors, which lie one after another in an array of scalars.

    To a solver they are independent systems. `algorithm` has no effect.
    """

    def __init__(self, A: MatrixLike, nrhs: int, algorithm: Algorithm = "auto") -> None:
        if algorithm not in _ALGORITHMS:
            raise ArgumentError(f"`algorithm` is one of {_ALGORITHMS}, not {algorithm!r}")
        self.nrhs = positive_count(nrhs, "nrhs")
        self.algorithm = algorithm
        self._single = single = aslinearoperator(A)
        self._unknowns = unknowns = _unknowns_of(single)
        self._is_capturable = single._is_capturable
        size = self.nrhs * unknowns
        if size >= 2**31:
            raise ArgumentError(f"{nrhs} systems of {unknowns} unknowns are too many for a vector")
        offsets = array([k * unknowns for k in range(self.nrhs + 1)], int32, device=single.device)
        matvec = partial(_apply_to_rows, single, (self.nrhs, unknowns))
        super().__init__((size, size), single.scalar_type, single.device, matvec, offsets, unknowns)

    def with_nrhs(self, nrhs: int) -> MultiRHSOperator:
        """The same for another number of vectors."""
        return MultiRHSOperator(self._single, nrhs, self.algorithm)
