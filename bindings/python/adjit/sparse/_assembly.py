"""Matrices from triplets and from diagonals."""

from __future__ import annotations

import struct
from typing import Any, Literal

import numpy as np

from adjit._arrays.array import allocate, array, require_array
from adjit._arrays.creation import full
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import UNINITIALIZED, check, lib
from adjit._devices.device import Device, DeviceLike, get_device
from adjit._types.annotations import type_of
from adjit._types.composites import matrix
from adjit._types.scalars import int32
from adjit.sparse._matrix import (
    NO_VALUES,
    PADDED,
    PRUNE,
    BsrMatrix,
    Topology,
    bsr_set_zero,
    bsr_zeros,
    count_of,
    handle_of,
    require_matrix,
    topology_flags,
)

_AJ_TRIPLETS = struct.Struct("=II7Q")
_TRIPLET_ARRAYS = ("rows", "columns", "values", "count", "order", "ends", "slots")


def _triplets(flags: int, **arrays: array | None) -> bytes:
    handles = [handle_of(arrays.get(name), f"`{name}`") for name in _TRIPLET_ARRAYS]
    return _AJ_TRIPLETS.pack(_AJ_TRIPLETS.size, flags, *handles)


class BsrTripletMap:
    """Which slot each triplet went to, so that new values need no sorting.

    bsr_set_from_triplets() builds it, in room for `capacity` triplets if that is enough.
    """

    def __init__(self, capacity: int = 0, device: DeviceLike = None) -> None:
        self.triplet_count = 0
        self._built_for: tuple[Any, ...] | None = None
        self._allocate(count_of(capacity, "capacity"), get_device(device))

    def _allocate(self, capacity: int, device: Device) -> None:
        self._triplet_indices, self._block_ends, self._triplet_slots = (
            allocate(int32, (capacity,), device, UNINITIALIZED) for _ in range(3)
        )

    @property
    def _triplet_blocks(self) -> array:
        """The slot of each triplet, or -1."""
        slots: array = self._triplet_slots[: self.triplet_count]
        return slots

    @property
    def device(self) -> Device:
        return self._block_ends.device

    @property
    def capacity(self) -> int:
        return len(self._block_ends)

    def validate(self, dest: BsrMatrix[Any]) -> None:
        """Raise unless `dest` has the shape and the arrays that the map was built for."""
        if self._built_for is None:
            raise ArgumentError("the map has not been built; pass it to bsr_set_from_triplets()")
        rows, columns, offsets, indices = self._built_for
        is_same = offsets is dest.offsets and indices is dest.columns
        if (rows, columns) != (dest.nrow, dest.ncol) or not is_same:
            raise ArgumentError("the map was built for another matrix, or another pattern")


def bsr_set_from_triplets(
    dest: BsrMatrix[Any],
    rows: array,
    columns: array,
    values: array | None = None,
    count: array | None = None,
    prune_numerical_zeros: bool = True,
    topology: Topology = None,
    build_mapping: BsrTripletMap | bool | None = None,
) -> BsrTripletMap | None:
    """Sum the blocks `values[i]` at `rows[i]` and `columns[i]` into `dest`, for i < count[0].

    Triplets outside the matrix are left out, and so are zeros that have no derivative. With no
    `values`, only the pattern is made. `build_mapping` also gives a map for later values.
    """
    require_matrix(dest, "`dest`")
    require_array(rows, "`rows`")
    flags = topology_flags(topology) | PRUNE * bool(prune_numerical_zeros)
    if not isinstance(build_mapping, (BsrTripletMap, bool, type(None))):
        raise ArgumentTypeError(f"`build_mapping` is a bool or a map, not {build_mapping!r}")
    mapping = BsrTripletMap(0, dest.device) if build_mapping is True else build_mapping or None
    outputs = {}
    if mapping:
        if flags:
            raise ArgumentError('a map needs topology="compact" and prune_numerical_zeros=False')
        if mapping.capacity < len(rows):
            mapping._allocate(len(rows), mapping.device)
        outputs = {"order": mapping._triplet_indices, "ends": mapping._block_ends}
        outputs["slots"] = mapping._triplet_slots
    triplets = _triplets(flags, rows=rows, columns=columns, values=values, count=count, **outputs)
    with dest._changing() as packed:
        check(lib.aj_sparse_assemble(packed, triplets))
    if mapping:
        mapping.triplet_count = len(rows)
        mapping._built_for = dest.nrow, dest.ncol, dest.offsets, dest.columns
    return mapping


def bsr_set_from_mapped_values(
    dest: BsrMatrix[Any],
    mapping: BsrTripletMap,
    values: array,
    reduction: Literal["gather", "atomic"] = "gather",
) -> None:
    """Give the triplets of a map new values. Slots gather them, whatever `reduction` says."""
    require_matrix(dest, "`dest`")
    if not isinstance(mapping, BsrTripletMap):
        raise ArgumentTypeError(f"`mapping` must be a BsrTripletMap, not {mapping!r}")
    if reduction not in ("gather", "atomic"):
        raise ArgumentError(f'`reduction` is "gather" or "atomic", not {reduction!r}')
    mapping.validate(dest)
    order = mapping._triplet_indices[: mapping.triplet_count]
    triplets = _triplets(0, values=values, order=order, ends=mapping._block_ends)
    with dest._changing() as packed:
        check(lib.aj_sparse_reassemble(packed, triplets))


def bsr_from_triplets(
    rows_of_blocks: int,
    cols_of_blocks: int,
    rows: array,
    columns: array,
    values: array,
    prune_numerical_zeros: bool = True,
) -> BsrMatrix[Any]:
    """A new matrix: see bsr_set_from_triplets(). `values` has blocks, or their scalars in 3D."""
    require_array(values, "`values`")
    block = matrix(values.shape[1:], values.dtype) if values.ndim == 3 else values.dtype
    made = bsr_zeros(rows_of_blocks, cols_of_blocks, block, values.device)
    bsr_set_from_triplets(made, rows, columns, values, None, prune_numerical_zeros)
    return made


def bsr_compress(
    src: BsrMatrix[Any],
    prune_numerical_zeros: bool = True,
    inplace: bool = False,
    topology: Topology = None,
    structure_only: bool = False,
) -> BsrMatrix[Any]:
    """Sort the rows of `src` and sum their equal columns, in place whatever `inplace` says.

    Zeros that have a derivative are not pruned.
    """
    require_matrix(src, "`src`")
    flags = topology_flags(topology, PADDED) | PRUNE * bool(prune_numerical_zeros)
    with src._changing() as packed:
        check(lib.aj_sparse_compress(packed, flags | NO_VALUES * bool(structure_only)))
    return src


def bsr_set_diag(
    A: BsrMatrix[Any],
    diag: Any,
    rows_of_blocks: int | None = None,
    cols_of_blocks: int | None = None,
) -> None:
    """Make the matrix block diagonal, from an array of blocks, one for all, or None for zeros.

    Its shape is the one given, which is square if only one side is; else the array's; else its own.
    """
    require_matrix(A, "`A`")
    side = cols_of_blocks if rows_of_blocks is None else rows_of_blocks
    side = len(diag) if side is None and isinstance(diag, array) else side
    if side is not None:
        bsr_set_zero(A, side, side if cols_of_blocks is None else cols_of_blocks)
    if diag is not None and not isinstance(diag, array):
        diag = full(min(A.nrow, A.ncol), diag, A.dtype, A.device)
    with A._changing() as packed:
        check(lib.aj_sparse_set_diagonal(packed, handle_of(diag, "`diag`")))


def bsr_diag(
    diag: Any = None,
    rows_of_blocks: int | None = None,
    cols_of_blocks: int | None = None,
    block_type: Any = None,
    device: DeviceLike = None,
) -> BsrMatrix[Any]:
    """A new block diagonal matrix: see bsr_set_diag()."""
    if isinstance(diag, array):
        block_type, device = diag.dtype, diag.device
    elif rows_of_blocks is None and cols_of_blocks is None:
        raise ArgumentError("a diagonal that is not an array needs `rows_of_blocks`")
    elif block_type is None and (block_type := type_of(diag)) is None:
        raise ArgumentError(f"a diagonal of {diag!r} needs `block_type`")
    made = bsr_zeros(0, 0, block_type, device)
    bsr_set_diag(made, diag, rows_of_blocks, cols_of_blocks)
    return made


def bsr_set_identity(A: BsrMatrix[Any], rows_of_blocks: int | None = None) -> None:
    """Make the matrix the identity, and perhaps resize it."""
    require_matrix(A, "`A`")
    one = A.dtype(np.eye(*A.block_shape)) if A.dtype._shape_ else 1
    bsr_set_diag(A, one, rows_of_blocks)


def bsr_identity(rows_of_blocks: int, block_type: Any, device: DeviceLike = None) -> BsrMatrix[Any]:
    """A new identity matrix."""
    made = bsr_zeros(rows_of_blocks, rows_of_blocks, block_type, device)
    bsr_set_identity(made)
    return made
