"""Linear operators and preconditioners."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from adjit._arrays.array import adopt, allocate, array, require_array
from adjit._arrays.copying import clone
from adjit._core import untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import UNINITIALIZED, check, create, lib
from adjit._devices.device import Device, DeviceLike, get_device
from adjit._types.annotations import element_type
from adjit._types.composites import vector
from adjit.optim._native import Operator
from adjit.sparse import BsrMatrix, bsr_assign, bsr_copy, bsr_mv, bsr_set_transpose, bsr_transposed
from adjit.sparse._matrix import BsrExpression, count_of, new_matrix, parts_of

MatrixLike: TypeAlias = "LinearOperator | BsrExpression | array"

# As in aj_preconditioner_kind.
_JACOBI_KINDS = {
    "diag": 0,
    "diag_abs": 1,
    "block_jacobi_direct": 2,
    "block_jacobi_sequential": 3,
    "block_jacobi_tile": 3,
}

_WIDEST_ROW = 32  # of aj_inverse_factor()


class LinearOperator:
    """A matrix A, known by `matvec(x, y, z, alpha, beta)`, which sets z = alpha A x + beta y.

    `batch_offsets` cuts the scalars into independent systems, which converge on their own; it has
    the start of each, and the end of the last. `max_batch_length` has no effect.
    """

    _matrix: BsrMatrix[Any] | array | None = None  # if the library can apply it by itself
    _is_capturable = False

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: Any,
        device: DeviceLike,
        matvec: Callable[..., Any],
        batch_offsets: array | None = None,
        max_batch_length: int | None = None,
    ) -> None:
        if not callable(matvec):
            raise ArgumentTypeError(f"`matvec` must be a function, not {matvec!r}")
        if batch_offsets is not None:
            require_array(batch_offsets, "`batch_offsets`")
        elif max_batch_length is not None:
            raise ArgumentError("max_batch_length requires batch_offsets")
        self.shape = tuple(shape)
        self.dtype = element_type(dtype)
        self.device: Device = get_device(device)
        self.matvec = matvec
        self.batch_offsets = batch_offsets
        self.max_batch_length = max_batch_length
        self._zeros: dict[tuple[Any, ...], array] = {}

    @property
    def scalar_type(self) -> Any:
        return getattr(self.dtype, "_scalar_", self.dtype)

    @property
    def batch_count(self) -> int:
        return 1 if self.batch_offsets is None else len(self.batch_offsets) - 1

    def _describe(self, model: array) -> Operator:
        """For vectors like `model`."""
        if self._matrix is not None:
            return Operator.of_matrix(self._matrix)
        kind = model.dtype, model.shape, model.device
        zeros = self._zeros.get(kind)
        if zeros is None:
            zeros = allocate(*kind)
            if not lib.aj_is_capturing():  # where only the graph would make it zero
                self._zeros[kind] = zeros
        return Operator.of_function(lambda x, y: self.matvec(x, zeros, y, 1.0, 0.0), model)


def _apply_matrix(matrix: Any, x: array, y: array, z: array, alpha: Any, beta: Any) -> None:
    if beta and z is not y:
        x = clone(x) if x is z else x
        z.assign(y)
    if isinstance(matrix, array):
        handles = z._array_handle, matrix._array_handle, x._array_handle
        check(lib.aj_dense_apply(handles[0], float(alpha), *handles[1:], float(beta)))
        untracked.declare(z._array_handle, untracked.origin_of_input((alpha, beta)))
    else:
        bsr_mv(matrix, x, z, alpha, beta)


def aslinearoperator(
    A: MatrixLike, batch_offsets: array | None = None, max_batch_length: int | None = None
) -> LinearOperator:
    """The operator of a sparse matrix, a 2D array, or a 1D array as a diagonal."""
    if isinstance(A, LinearOperator):
        return A
    if not isinstance(A, (BsrExpression, array)) or (isinstance(A, array) and A.ndim > 2):
        raise ArgumentTypeError(
            f"a linear operator needs a sparse matrix, or an array of 1 or 2 dimensions, not {A!r}"
        )
    matvec = partial(_apply_matrix, A)
    made = LinearOperator(A.shape, A.dtype, A.device, matvec, batch_offsets, max_batch_length)
    made._matrix = A if isinstance(A, (BsrMatrix, array)) else None
    made._is_capturable = True
    return made


class FSAI(LinearOperator):
    """A factorised sparse approximate inverse, G' G, of a symmetric, positive definite matrix.

    A row of `G` has the `max_row_size` strongest scalars of that row's lower triangle, and at most
    32. The other parameters have no effect.
    """

    _is_capturable = True

    def __init__(
        self,
        A: BsrMatrix[Any],
        max_row_size: int = 8,
        kap_tolerance: float = 1e-3,
        pivot_floor: float | None = None,
        factor_dtype: Any = None,
        reuse_pattern: bool = False,
        max_step_size: int = 1,
        regularize_refit: bool = False,
        validate_topology: bool = True,
        defer_pattern: bool = False,
    ) -> None:
        self._row_size = min(count_of(max_row_size, "max_row_size"), _WIDEST_ROW)
        self.G = self._factor(A)
        self.GT = bsr_transposed(self.G)
        self.source = A
        super().__init__(A.shape, A.dtype, A.device, partial(_apply_factors, self.G, self.GT))

    def _factor(self, A: BsrMatrix[Any]) -> BsrMatrix[Any]:
        source = parts_of(A, "`A`")[0]
        source = source if source is A else bsr_copy(A)
        factor = partial(lib.aj_inverse_factor, source._packed(), self._row_size)
        return new_matrix(A.scalar_type, A.device, factor)

    def update(self, A: BsrMatrix[Any] | None = None) -> FSAI:
        """Factorise `A`, or `source` as it is now. `G` keeps its arrays, so graphs see that."""
        A = self.source if A is None else A
        source = parts_of(A, "`A`")[0]
        expected = self.shape, self.scalar_type, self.device
        if (source.shape, source.scalar_type, source.device) != expected:
            raise ArgumentError(
                "an update needs the shape, scalar type and device of the first matrix"
            )
        bsr_assign(self.G, self._factor(A))
        bsr_set_transpose(self.GT, self.G)
        self.source = A
        return self


def _apply_factors(G: Any, GT: Any, x: array, y: array, z: array, alpha: Any, beta: Any) -> None:
    middle = allocate(G.scalar_type, (G.nrow,), G.device, UNINITIALIZED)
    _apply_matrix(GT, bsr_mv(G, x, middle), y, z, alpha, beta)


def preconditioner(A: MatrixLike, ptype: str = "diag") -> LinearOperator | None:
    """An operator near the inverse of `A`, from its present values.

    "diag" and "diag_abs" invert the diagonal. "block_jacobi_direct" inverts its blocks, and so do
    "block_jacobi_sequential" and "block_jacobi_tile" where they are positive definite.
    What has no inverse becomes the identity. "fsai" is FSAI(A), and "id" gives None.
    """
    if ptype == "id":
        return None
    if ptype != "fsai" and ptype not in _JACOBI_KINDS:
        raise ArgumentError(f"`ptype` is one of {[*_JACOBI_KINDS, 'fsai', 'id']}, not {ptype!r}")
    matrix = bsr_copy(A) if isinstance(A, BsrExpression) and A._parts()[0] is not A else A
    given = aslinearoperator(matrix)
    if not isinstance(given._matrix, BsrMatrix) and not (
        ptype.startswith("diag") and given._matrix is not None
    ):
        raise ArgumentError(f"the preconditioner {ptype!r} cannot be made from {A!r}")
    if isinstance(given._matrix, BsrMatrix) and ptype == "fsai":
        return FSAI(given._matrix)
    handle = create(lib.aj_jacobi, Operator.of_matrix(given._matrix).address, _JACOBI_KINDS[ptype])
    side = given.dtype._shape_[0] if len(given.dtype._shape_) == 2 else 1
    has_blocks = ptype.startswith("block") and side > 1
    element = given.dtype if has_blocks else vector(side, given.scalar_type)
    made = aslinearoperator(adopt(handle, element, given.device))
    made.shape = given.shape
    return made
