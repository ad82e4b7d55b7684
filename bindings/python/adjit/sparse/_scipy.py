"""To and from scipy.sparse. Both copy, through the host."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from adjit._arrays.array import array
from adjit._core import untracked
from adjit._core.errors import ArgumentTypeError
from adjit._devices.device import DeviceLike
from adjit._types.composites import matrix as matrix_type
from adjit._types.scalars import dtype_from_numpy, int32
from adjit.sparse._algebra import bsr_copy
from adjit.sparse._matrix import BsrExpression, BsrMatrix, bsr_zeros


def bsr_from_scipy(
    matrix: Any, dtype: Any = None, device: DeviceLike = None, requires_grad: bool = False
) -> BsrMatrix[Any]:
    """A copy of any of SciPy's sparse matrices. One in its BSR format keeps its blocks.

    `dtype` is the scalar type, by default the matrix's own.
    """
    if not hasattr(matrix, "tocsr") or len(matrix.shape) != 2:
        raise ArgumentTypeError(
            f"bsr_from_scipy() needs a sparse matrix of SciPy's, not {matrix!r}"
        )
    given = matrix.copy() if matrix.format == "bsr" else matrix.tocsr(copy=True)
    given.sum_duplicates()
    sides = getattr(given, "blocksize", (1, 1))
    scalar = dtype or dtype_from_numpy(given.dtype)
    block = scalar if sides == (1, 1) else matrix_type(sides, scalar)
    made = bsr_zeros(given.shape[0] // sides[0], given.shape[1] // sides[1], block, device)
    made.nnz = int(given.indptr[-1])
    values = given.data[: made.nnz].reshape(made.nnz, *made.dtype._shape_)
    made.offsets = array(given.indptr, int32, device=made.device)
    made.columns = array(given.indices[: made.nnz], int32, device=made.device)
    made.values = array(values, block, device=made.device, requires_grad=requires_grad)
    untracked.declare(made.values._array_handle, untracked.origin_of_import())
    return made


def bsr_to_scipy(matrix: BsrExpression) -> Any:
    """A copy as a csr_array, or a bsr_array if it has blocks. float16 becomes float32."""
    in_scipy = importlib.import_module("scipy.sparse")

    compact = bsr_copy(matrix)
    count = compact.nnz_sync()
    untracked.note_export(compact.values._array_handle)
    values = compact.values._read()[:count]
    values = values.astype(np.float32) if values.dtype == np.float16 else values
    parts = values, compact.columns._read()[:count], compact.offsets._read()[: compact.nrow + 1]
    if compact.block_size == 1:
        return in_scipy.csr_array((values.ravel(), *parts[1:]), compact.shape)
    return in_scipy.bsr_array(parts, compact.shape, blocksize=compact.block_shape)
