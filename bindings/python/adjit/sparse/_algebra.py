"""Copies, sums and products. A result may be one of the operands."""

from __future__ import annotations

from typing import Any, Literal

from adjit._arrays.array import allocate, array, require_array
from adjit._arrays.copying import clone
from adjit._core import untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError, GradientError
from adjit._core.native import REQUIRES_GRAD, UNINITIALIZED, check, lib
from adjit._core.recording import recording
from adjit._types.annotations import element_type
from adjit._types.composites import matrix, vector
from adjit.sparse._matrix import (
    MASKED,
    NO_VALUES,
    PADDED,
    TRANSPOSE,
    BsrExpression,
    BsrMatrix,
    Topology,
    bsr_zeros,
    count_of,
    handle_of,
    is_number,
    parts_of,
    require_matrix,
    topology_flags,
)


class bsr_axpy_work_arrays:
    """Holds nothing: temporaries come from the device's pool."""


class bsr_mm_work_arrays:
    """Remembers how many blocks a product had, so that `reuse_topology` need not wait."""

    _slots: int | None = None


class _MovedGradientError(GradientError, NotImplementedError):
    pass


def _factor(value: Any, name: str) -> float:
    if not is_number(value):
        raise ArgumentTypeError(f"`{name}` must be a number, not {type(value).__name__}")
    return float(value)


def _check_retained(result: BsrMatrix[Any], beta: Any, flags: int) -> None:
    if beta and not flags & MASKED and recording.tape() and result.values.retain_grad:
        raise _MovedGradientError(
            "retain_grad cannot add up the gradients of values that move to other slots; use"
            ' topology="masked", or another matrix for the result'
        )


def _add(y: BsrMatrix[Any], alpha: Any, x: BsrExpression, beta: Any, flags: int) -> None:
    source, scale = parts_of(x, "the matrix that is read")
    require_matrix(y, "the result")
    _check_retained(y, beta, flags)
    factors = _factor(alpha, "alpha") * float(scale), _factor(beta, "beta")
    with y._changing() as packed:
        given = packed if source is y else source._packed()
        check(lib.aj_sparse_add(packed, factors[0], given, factors[1], flags))
    y._depend_on_factors(alpha, scale, beta)


def _block_type(shape: tuple[int, int], scalar: Any) -> Any:
    return scalar if tuple(shape) == (1, 1) else matrix(shape, scalar)


def bsr_assign(
    dest: BsrMatrix[Any],
    src: BsrExpression,
    structure_only: bool = False,
    topology: Topology = None,
) -> None:
    """Copy `src` to `dest`, whose scalars may differ, and whose blocks may split or join."""
    _add(dest, 1.0, src, 0.0, topology_flags(topology) | NO_VALUES * bool(structure_only))


def bsr_copy(
    A: BsrExpression,
    scalar_type: Any = None,
    block_shape: tuple[int, int] | None = None,
    structure_only: bool = False,
    topology: Topology = "compact",
) -> BsrMatrix[Any]:
    """A new matrix: see bsr_assign(). A "padded" one has the room that the rows of `A` have."""
    source = parts_of(A, "`A`")[0]
    block = A.dtype
    if scalar_type is not None or block_shape is not None:
        block = _block_type(
            block_shape or A.block_shape, element_type(scalar_type or A.scalar_type)
        )
    made = bsr_zeros(0, 0, block, A.device)
    if topology_flags(topology, PADDED):
        if made.block_shape != A.block_shape:
            raise ArgumentError("a padded copy keeps the shape of the blocks")
        made.nrow, made.ncol, made.offsets = A.nrow, A.ncol, clone(source.offsets)
        made.notify_nnz_changed(source.nnz)
    bsr_assign(made, A, structure_only, topology)
    return made


def bsr_set_transpose(dest: BsrMatrix[Any], src: BsrExpression, topology: Topology = None) -> None:
    """Make `dest` the transpose of `src`."""
    _add(dest, 1.0, src, 0.0, topology_flags(topology) | TRANSPOSE)


def bsr_transposed(A: BsrExpression) -> BsrMatrix[Any]:
    """The transpose, as a new matrix."""
    parts_of(A, "`A`")
    rows, columns = A.block_shape
    block = A.dtype if rows == columns else matrix((columns, rows), A.scalar_type)
    made = bsr_zeros(A.ncol, A.nrow, block, A.device)
    bsr_set_transpose(made, A)
    return made


def bsr_get_diag(A: BsrExpression, out: array | None = None) -> array:
    """The blocks on the diagonal."""
    source = A if parts_of(A, "`A`")[0] is A else bsr_copy(A)
    if out is None:
        flags = UNINITIALIZED | REQUIRES_GRAD * A.requires_grad
        out = allocate(A.dtype, (min(A.nrow, A.ncol),), A.device, flags)
    check(lib.aj_sparse_get_diagonal(source._parts()[0]._packed(), handle_of(out, "`out`")))
    return out


def bsr_scale(x: BsrExpression, alpha: Any) -> BsrMatrix[Any]:
    """x = alpha x."""
    scaled, scale = parts_of(x, "`x`")
    with scaled._changing() as packed:
        check(lib.aj_sparse_scale(packed, _factor(alpha, "alpha") * float(scale)))
    scaled._depend_on_factors(alpha, scale)
    return scaled


def bsr_axpy(
    x: BsrExpression,
    y: BsrMatrix[Any] | None = None,
    alpha: Any = 1.0,
    beta: Any = 1.0,
    work_arrays: bsr_axpy_work_arrays | None = None,
    topology: Topology = None,
) -> BsrMatrix[Any]:
    """y = alpha x + beta y, where no `y` is a new matrix of zeros."""
    parts_of(x, "`x`")
    if y is None:
        y, beta = bsr_zeros(x.nrow, x.ncol, x.dtype, x.device), 0.0
    _add(y, alpha, x, beta, topology_flags(topology))
    return y


def bsr_mm(
    x: BsrExpression,
    y: BsrExpression,
    z: BsrMatrix[Any] | None = None,
    alpha: Any = 1.0,
    beta: Any = 0.0,
    work_arrays: bsr_mm_work_arrays | None = None,
    reuse_topology: bool = False,
    tile_size: int = 0,
    max_new_nnz: int | None = None,
    topology: Topology = None,
) -> BsrMatrix[Any]:
    """z = alpha x @ y + beta z, where no `z` is a new matrix of zeros. `tile_size` has no effect.

    A compact result waits for the device to learn its size, unless `max_new_nnz` bounds the blocks
    of x @ y, or `reuse_topology` says that it is as in the last call with these `work_arrays`.
    """
    (left, left_scale), (right, right_scale) = parts_of(x, "`x`"), parts_of(y, "`y`")
    if z is None:
        block = _block_type((x.block_shape[0], y.block_shape[1]), x.scalar_type)
        z, beta = bsr_zeros(x.nrow, y.ncol, block, x.device), 0.0
    require_matrix(z, "`z`")
    flags, slots = topology_flags(topology), -1
    _check_retained(z, beta, flags)
    if max_new_nnz is not None:
        slots = count_of(max_new_nnz, "max_new_nnz") + (z.nnz if beta else 0)
    if reuse_topology:
        if flags or work_arrays is None or work_arrays._slots is None:
            raise ArgumentError(
                "reuse_topology needs the `work_arrays` of an earlier, compact product"
            )
        slots = work_arrays._slots
    factor = _factor(alpha, "alpha") * float(left_scale) * float(right_scale)
    with z._changing() as packed:
        operands = [packed if each is z else each._packed() for each in (left, right)]
        check(
            lib.aj_sparse_multiply(packed, factor, *operands, _factor(beta, "beta"), slots, flags)
        )
    z._depend_on_factors(alpha, beta, left_scale, right_scale)
    if work_arrays is not None and not flags:
        work_arrays._slots = z.nnz
    return z


def _new_product(A: BsrExpression, x: array, transpose: bool) -> array:
    side, (height, width) = A.block_shape[transpose], A.shape[:: -1 if transpose else 1]
    flags = UNINITIALIZED | REQUIRES_GRAD * (A.requires_grad or x.requires_grad)
    if x.ndim == 2 and x.size * x.dtype._length_ != width:
        return allocate(A.scalar_type, (len(x), height), A.device, flags)
    element = A.scalar_type if side == 1 else vector(side, A.scalar_type)
    return allocate(element, (height // side,), A.device, flags)


def bsr_mv(
    A: BsrExpression,
    x: array,
    y: array | None = None,
    alpha: Any = 1.0,
    beta: Any = 0.0,
    transpose: bool = False,
    work_buffer: array | None = None,
    tile_size: int = 0,
    algorithm: Literal["auto", "loop", "rows", "columns"] = "auto",
) -> array:
    """y = alpha A @ x + beta y, where no `y` is a new array of zeros.

    The arrays hold scalars or vectors. In two dimensions they may have a vector in each row. The
    last three parameters have no effect.
    """
    source, scale = parts_of(A, "`A`")
    require_array(x, "`x`")
    if y is None:
        y, beta = _new_product(A, x, bool(transpose)), 0.0
    factor, keep = _factor(alpha, "alpha") * float(scale), _factor(beta, "beta")
    result, flags = handle_of(y, "`y`"), TRANSPOSE * bool(transpose)
    check(lib.aj_sparse_apply(result, factor, source._packed(), x._array_handle, keep, flags))
    untracked.declare(result, untracked.origin_of_input((alpha, beta, scale)))
    return y
