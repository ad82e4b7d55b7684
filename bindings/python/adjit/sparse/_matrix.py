"""The matrix class, its operators, and how it travels as an aj_sparse."""

from __future__ import annotations

import ctypes
import numbers
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, TypeVar

from adjit._arrays.array import adopt, allocate, array, require_array
from adjit._arrays.creation import full
from adjit._core import untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import UNINITIALIZED, check, lib
from adjit._devices.device import Device, DeviceLike, get_device
from adjit._types.annotations import ArrayType, element_type
from adjit._types.layout import as_integers
from adjit._types.scalars import ScalarValue, int32
from adjit._types.structs import struct as kernel_struct

BSR_STATUS_SUCCESS = 0
BSR_STATUS_ROW_CAPACITY_EXCEEDED = 1

MASKED = 1 << 0
PADDED = 1 << 1
NO_VALUES = 1 << 2
PRUNE = 1 << 3
TRANSPOSE = 1 << 4

Topology: TypeAlias = Literal["compact", "masked", "padded"] | None
Block = TypeVar("Block")

_TOPOLOGIES = {None: 0, "compact": 0, "masked": MASKED, "padded": PADDED}
_AJ_SPARSE = struct.Struct("=IIqqqQQQQQ")
_ARRAYS = ("offsets", "row_counts", "columns", "values", "_status")


def topology_flags(topology: Topology, allowed: int = MASKED | PADDED) -> int:
    names = [name for name, flag in _TOPOLOGIES.items() if not flag & ~allowed]
    if topology not in names:
        raise ArgumentError(f"`topology` is one of {names[1:]}, not {topology!r}")
    return _TOPOLOGIES[topology]


def handle_of(values: array | None, what: str) -> int:
    if values is None:
        return 0
    require_array(values, what)
    return values._array_handle


def is_number(value: Any) -> bool:
    return isinstance(value, (numbers.Real, ScalarValue))


class BsrExpression:
    """A matrix, or a multiple of one that has not been computed yet."""

    __array_ufunc__ = None  # so that NumPy's numbers leave their products to this class

    if TYPE_CHECKING:
        nrow: int
        ncol: int

    def _parts(self) -> tuple[BsrMatrix[Any], Any]:
        """The matrix and its factor."""
        raise NotImplementedError

    @property
    def dtype(self) -> Any:
        """The type of a block."""
        return self._parts()[0].values.dtype

    @property
    def scalar_type(self) -> Any:
        return getattr(self.dtype, "_scalar_", self.dtype)

    @property
    def block_shape(self) -> tuple[int, int]:
        rows, columns = self.dtype._shape_ or (1, 1)
        return rows, columns

    @property
    def block_size(self) -> int:
        return self.block_shape[0] * self.block_shape[1]

    @property
    def shape(self) -> tuple[int, int]:
        """In scalars."""
        return self.nrow * self.block_shape[0], self.ncol * self.block_shape[1]

    @property
    def device(self) -> Device:
        return self._parts()[0].values.device

    @property
    def requires_grad(self) -> bool:
        return self._parts()[0].values.requires_grad

    def transpose(self) -> ScaledMatrix:
        """A transposed copy."""
        matrix, factor = self._parts()
        return ScaledMatrix(_algebra().bsr_transposed(matrix), factor)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, BsrExpression):
            return NotImplemented
        return _algebra().bsr_axpy(other, _algebra().bsr_copy(self))

    def __sub__(self, other: Any) -> Any:
        return self + -other if isinstance(other, BsrExpression) else NotImplemented

    def __mul__(self, factor: Any) -> Any:
        if not is_number(factor):
            return NotImplemented
        matrix, own = self._parts()
        return ScaledMatrix(matrix, untracked.carry(own * factor, (own, factor)))

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Any:
        return self * (1.0 / divisor) if is_number(divisor) else NotImplemented

    def __neg__(self) -> Any:
        return self * -1.0

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, array):
            return _algebra().bsr_mv(self, other)
        is_matrix = isinstance(other, BsrExpression)
        return _algebra().bsr_mm(self, other) if is_matrix else NotImplemented

    def __rmatmul__(self, other: Any) -> Any:
        is_vector = isinstance(other, array)
        return _algebra().bsr_mv(self, other, transpose=True) if is_vector else NotImplemented


def _algebra() -> Any:
    from adjit.sparse import _algebra

    return _algebra


class ScaledMatrix(BsrExpression):
    """What `2.0 * A` gives. Every function takes it in place of a matrix that it only reads."""

    def __init__(self, mat: BsrMatrix[Any], scale: Any) -> None:
        self.mat, self.scale = mat, scale

    def _parts(self) -> tuple[BsrMatrix[Any], Any]:
        return self.mat, self.scale

    def _depend_on(self, source: Any) -> None:
        self.scale = untracked.carry(self.scale, source)

    def __getattr__(self, name: str) -> Any:
        if name in ("nrow", "ncol", "nnz", "offsets", "row_counts", "columns"):
            return getattr(self.mat, name)
        raise AttributeError(f"a multiple of a matrix has no `{name}`; call eval() first")

    def eval(self) -> BsrMatrix[Any]:
        """The multiple, as a new matrix."""
        made: BsrMatrix[Any] = _algebra().bsr_copy(self)
        return made


class BsrMatrix(BsrExpression, Generic[Block]):
    """A matrix of `nrow` by `ncol` blocks. bsr_zeros() and its kin make one; kernels take it.

    The blocks of row r are in the slots from `offsets[r]`, up to the next row's, or `row_counts[r]`
    of them if that is not None. `columns` and `values` have an element for each slot. `nnz` bounds
    the number of slots, which only the device may know.
    """

    __slots__ = ("_status",)  # kept out of the fields that a kernel gets

    if TYPE_CHECKING:
        nnz: int
        offsets: array
        row_counts: array | None
        columns: array
        values: array
        _status: array | None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        made = super().__new__(cls)
        object.__setattr__(made, "_status", None)
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (dict(vars(self)),)

    def _parts(self) -> tuple[BsrMatrix[Any], Any]:
        return self, 1.0

    def _packed(self) -> bytes:
        """An aj_sparse that borrows the arrays."""
        handles = [handle_of(getattr(self, name), name) for name in _ARRAYS]
        return _AJ_SPARSE.pack(_AJ_SPARSE.size, 0, self.nrow, self.ncol, self.nnz, *handles)

    @contextmanager
    def _changing(self) -> Iterator[Any]:
        """An aj_sparse for a call that may replace the arrays."""
        packed = ctypes.create_string_buffer(self._packed(), _AJ_SPARSE.size)
        for handle in _AJ_SPARSE.unpack(packed.raw)[-len(_ARRAYS) :]:
            lib.aj_array_retain(handle)
        try:
            yield packed
        finally:
            self._take(packed, self.dtype, self.device)

    def _take(self, packed: Any, dtype: Any, device: Device) -> None:
        """Takes over an aj_sparse and its references."""
        _, _, self.nrow, self.ncol, self.nnz, *handles = _AJ_SPARSE.unpack(packed.raw)
        for name, handle in zip(_ARRAYS, handles, strict=True):
            if handle == handle_of(getattr(self, name), name):
                lib.aj_array_release(handle)
                continue
            kind = dtype if name == "values" else int32
            made = adopt(handle, kind, device) if handle else None
            object.__setattr__(self, name, made)

    def _depend_on_factors(self, *factors: Any) -> None:
        untracked.declare(self.values._array_handle, untracked.origin_of_input(factors))

    @property
    def scalar_values(self) -> array:
        """The values, with the sides of a block as two more axes."""
        shape = (len(self.values), *self.block_shape)
        return self.values._view(0, shape, None, self.scalar_type)

    def uncompress_rows(self, out: array | None = None) -> array:
        """The row of each of the `nnz` slots, or -1 for one that is not in use."""
        rows = allocate(int32, (self.nnz,), self.device, UNINITIALIZED) if out is None else out
        check(lib.aj_sparse_list_rows(self._packed(), handle_of(rows, "`out`")))
        return rows

    def nnz_sync(self) -> int:
        """Wait for the device, and make `nnz` the exact number of slots."""
        with self._changing() as packed:
            check(lib.aj_sparse_count(packed))
        return self.nnz

    def mean_row_count_sync(self) -> float:
        """Wait for the device, and give the mean number of blocks in a row."""
        if self.row_counts is None:
            return self.nnz_sync() / max(self.nrow, 1)
        return float(self.row_counts.numpy()[: self.nrow].sum()) / max(self.nrow, 1)

    def notify_nnz_changed(self, nnz: int | None = None, nnz_capacity: int | None = None) -> None:
        """Say that `offsets` has changed, and make room. With no argument, this waits."""
        bound = nnz_capacity if nnz is None else nnz
        self.nnz = self.nnz_sync() if bound is None else count_of(bound, "nnz")
        with self._changing() as packed:
            check(lib.aj_sparse_reserve(packed, max(self.nnz, nnz_capacity or 0)))

    def status_sync(self) -> int:
        """Whether any operation has lost blocks for want of room, since clear_status()."""
        return BSR_STATUS_SUCCESS if self._status is None else int(self._status[0])

    def status_message(self) -> str:
        return "a row's capacity was exceeded" if self.status_sync() else "success"

    def clear_status(self) -> None:
        if self._status is not None:
            self._status.zero_()

    def __iadd__(self, other: Any) -> Any:
        return _algebra().bsr_axpy(other, self)

    def __isub__(self, other: Any) -> Any:
        return _algebra().bsr_axpy(other, self, alpha=-1.0)

    def __imul__(self, factor: Any) -> Any:
        return _algebra().bsr_scale(self, factor)

    def __imatmul__(self, other: Any) -> Any:
        return _algebra().bsr_mm(self, other, self)


def parts_of(expression: Any, what: str) -> tuple[BsrMatrix[Any], Any]:
    if not isinstance(expression, BsrExpression):
        raise ArgumentTypeError(f"{what} must be a sparse matrix, not {type(expression).__name__}")
    return expression._parts()


def require_matrix(matrix: Any, what: str) -> None:
    if parts_of(matrix, what)[0] is not matrix:
        raise ArgumentTypeError(f"{what} is written, so it cannot be a multiple; call eval() first")


def count_of(value: Any, name: str) -> int:
    (count,) = as_integers((value,), f"`{name}`")
    if not 0 <= count < 2**31:
        raise ArgumentError(f"`{name}` is from 0 to 2^31 - 1, not {count}")
    return count


@cache
def _matrix_type(block: Any) -> Any:
    integers = ArrayType(int32, 1)
    fields: dict[str, Any] = dict.fromkeys(("nrow", "ncol", "nnz"), int32)
    fields |= {"offsets": integers, "row_counts": integers, "columns": integers}
    fields["values"] = ArrayType(block, 1)
    return kernel_struct(type("BsrMatrix", (BsrMatrix,), {"__annotations__": fields}))


def bsr_matrix_t(dtype: Any) -> Any:
    """The struct type of matrices with such blocks, for a kernel's parameter."""
    return _matrix_type(element_type(dtype))


def _restore(fields: dict[str, Any]) -> Any:
    return bsr_matrix_t(fields["values"].dtype)(**fields)


def new_matrix(block: Any, device: Device, create: Any) -> BsrMatrix[Any]:
    """`create` fills an aj_sparse."""
    packed = ctypes.create_string_buffer(_AJ_SPARSE.size)
    check(create(packed))
    made: BsrMatrix[Any] = bsr_matrix_t(block)()
    made._take(packed, block, device)
    return made


def bsr_zeros(
    rows_of_blocks: int,
    cols_of_blocks: int,
    block_type: Any,
    device: DeviceLike = None,
    *,
    topology: Topology = None,
    row_capacity: int | array | None = None,
    nnz_capacity: int | None = None,
) -> BsrMatrix[Any]:
    """A matrix with no blocks. `row_capacity` pads its rows; the rest is as for bsr_set_zero()."""
    block, where = element_type(block_type), get_device(device)
    shape = count_of(rows_of_blocks, "rows_of_blocks"), count_of(cols_of_blocks, "cols_of_blocks")
    spelling = block._spelling_.encode()
    made = new_matrix(
        block, where, lambda out: lib.aj_sparse_create(where._handle, spelling, *shape, out)
    )
    if topology_flags(topology, PADDED) or row_capacity is not None or nnz_capacity is not None:
        topology = topology or ("compact" if row_capacity is None else "padded")
        bsr_set_zero(made, topology=topology, row_capacity=row_capacity, nnz_capacity=nnz_capacity)
    return made


def bsr_set_zero(
    bsr: BsrMatrix[Any],
    rows_of_blocks: int | None = None,
    cols_of_blocks: int | None = None,
    *,
    topology: Topology = "compact",
    row_capacity: int | array | None = None,
    nnz_capacity: int | None = None,
) -> None:
    """Make the matrix zero, and perhaps resize it. A "masked" one keeps its blocks.

    "padded" rows keep their room, or get `row_capacity`: one number or one for each. `nnz_capacity`
    allocates that many slots. With an array of capacities it bounds their sum, which saves a wait.
    """
    require_matrix(bsr, "`bsr`")
    rows = bsr.nrow if rows_of_blocks is None else count_of(rows_of_blocks, "rows_of_blocks")
    columns = bsr.ncol if cols_of_blocks is None else count_of(cols_of_blocks, "cols_of_blocks")
    slots = -1 if nnz_capacity is None else count_of(nnz_capacity, "nnz_capacity")
    if row_capacity is not None and not isinstance(row_capacity, array):
        slots = max(slots, rows * count_of(row_capacity, "row_capacity"))
        row_capacity = full(rows, row_capacity, int32, bsr.device)
    capacities, flags = handle_of(row_capacity, "`row_capacity`"), topology_flags(topology)
    with bsr._changing() as packed:
        check(lib.aj_sparse_clear(packed, rows, columns, capacities, slots, flags))
