"""Matrices in block sparse rows. Tapes, graphs and forward mode follow their values."""

from adjit._language.builtins import bsr_block_index, bsr_row_index
from adjit.sparse._algebra import (
    bsr_assign,
    bsr_axpy,
    bsr_axpy_work_arrays,
    bsr_copy,
    bsr_get_diag,
    bsr_mm,
    bsr_mm_work_arrays,
    bsr_mv,
    bsr_scale,
    bsr_set_transpose,
    bsr_transposed,
)
from adjit.sparse._assembly import (
    BsrTripletMap,
    bsr_compress,
    bsr_diag,
    bsr_from_triplets,
    bsr_identity,
    bsr_set_diag,
    bsr_set_from_mapped_values,
    bsr_set_from_triplets,
    bsr_set_identity,
)
from adjit.sparse._matrix import (
    BSR_STATUS_ROW_CAPACITY_EXCEEDED,
    BSR_STATUS_SUCCESS,
    BsrMatrix,
    bsr_matrix_t,
    bsr_set_zero,
    bsr_zeros,
)
from adjit.sparse._scipy import bsr_from_scipy, bsr_to_scipy

__all__ = [
    "BSR_STATUS_ROW_CAPACITY_EXCEEDED",
    "BSR_STATUS_SUCCESS",
    "BsrMatrix",
    "BsrTripletMap",
    "bsr_assign",
    "bsr_axpy",
    "bsr_axpy_work_arrays",
    "bsr_block_index",
    "bsr_compress",
    "bsr_copy",
    "bsr_diag",
    "bsr_from_scipy",
    "bsr_from_triplets",
    "bsr_get_diag",
    "bsr_identity",
    "bsr_matrix_t",
    "bsr_mm",
    "bsr_mm_work_arrays",
    "bsr_mv",
    "bsr_row_index",
    "bsr_scale",
    "bsr_set_diag",
    "bsr_set_from_mapped_values",
    "bsr_set_from_triplets",
    "bsr_set_identity",
    "bsr_set_transpose",
    "bsr_set_zero",
    "bsr_to_scipy",
    "bsr_transposed",
    "bsr_zeros",
]
