"""Indexed arrays: structs of an array and of the indices that they pick along each axis."""

from __future__ import annotations

import math
from functools import cache
from typing import Any, ClassVar

import numpy as np

import adjit as wp
from adjit._arrays.array import array, require_array
from adjit._arrays.held import holds_arrays
from adjit._arrays.whole import WholeArray
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._devices.device import Device, DeviceLike
from adjit._types.annotations import ArrayType, is_generic
from adjit._types.composites import vector
from adjit._types.layout import Shape
from adjit._types.structs import StructValue, struct

__all__ = ["indexedarray", "indexedarray1d", "indexedarray2d", "indexedarray3d", "indexedarray4d"]


@wp.kernel
def _copy(dest: Any, src: Any) -> None:
    i, j, k, m = wp.tid()
    if wp.static(len(dest.shape) == 1):
        dest[i] = src[i]
    elif wp.static(len(dest.shape) == 2):
        dest[i, j] = src[i, j]
    elif wp.static(len(dest.shape) == 3):
        dest[i, j, k] = src[i, j, k]
    else:
        dest[i, j, k, m] = src[i, j, k, m]


class indexedarray(WholeArray, StructValue):
    """The elements of `data` at `indices`, which has an int32 array or None for each axis.

    Kernels read and write them in place. `indexedarray[dtype]` and `indexedarray(dtype=dtype)`
    annotate a parameter.
    """

    _rank_: ClassVar[int | None] = None
    dtype: ClassVar[Any]
    ndim: ClassVar[int]
    data: Any

    def __class_getitem__(cls, parameters: Any) -> Any:
        dtype, ndim = parameters if isinstance(parameters, tuple) else (parameters, cls._rank_ or 1)
        return _indexed_type(ArrayType(dtype, ndim))

    def __new__(
        cls, data: Any = None, indices: Any = None, dtype: Any = None, ndim: int | None = None
    ) -> Any:
        if data is None and hasattr(cls, "_spelling_"):
            return object.__new__(cls)
        if data is None:
            return _indexed_type(ArrayType(dtype or Any, ndim or cls._rank_ or 1))
        require_array(data, "an indexed array's data")
        wanted = ArrayType(dtype or data.dtype, ndim or cls._rank_ or data.ndim)
        if wanted != data._array_type_:
            raise ArgumentTypeError(f"expected {wanted}, but got {data._array_type_}")
        made = object.__new__(_indexed_type(wanted))
        StructValue.__init__(made)
        made._pick(data, indices if isinstance(indices, (list, tuple)) else [indices])
        return made

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if not vars(self):
            super().__init__()

    def _pick(self, data: array, indices: Any) -> None:
        if len(indices) > data.ndim:
            raise ArgumentError(
                f"an array with {data.ndim} axes cannot take {len(indices)} indices"
            )
        shape = list(data.shape)
        for axis, picked in enumerate(indices):
            setattr(self, f"indices{axis}", picked)
            if picked is not None and picked.device is not data.device:
                raise ArgumentError(f"the data is on {data.device}, but indices on {picked.device}")
            shape[axis] = shape[axis] if picked is None else len(picked)
        self.data = data
        setattr(self, "shape", shape)  # noqa: B010

    def __setattr__(self, name: str, value: Any) -> None:
        """Like an array, it can carry attributes of the program's own."""
        if name in self._fields_:
            super().__setattr__(name, value)
        else:
            self._own_attributes()[name] = value

    __slots__ = ("_attributes",)

    def _own_attributes(self) -> dict[str, Any]:
        try:
            attributes: dict[str, Any] = object.__getattribute__(self, "_attributes")
        except AttributeError:
            object.__setattr__(self, "_attributes", attributes := {})
        return attributes

    def __getattr__(self, name: str) -> Any:
        if name not in self._own_attributes():
            raise AttributeError(f"an indexed array has no attribute '{name}'")
        return self._own_attributes()[name]

    @property
    def shape(self) -> Shape:
        return tuple(vars(self)["shape"])

    @property
    def indices(self) -> list[array | None]:
        return [vars(self)[f"indices{axis}"] for axis in range(self.ndim)]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def device(self) -> Device:
        device: Device = self.data.device
        return device

    @property
    def requires_grad(self) -> bool:
        return bool(self.data.requires_grad)

    @property
    def grad(self) -> indexedarray | None:
        """The same elements of the data's gradient."""
        return indexedarray(self.data.grad, self.indices) if self.requires_grad else None

    pinned = is_contiguous = False

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"indexedarray(shape={self.shape}, dtype={self.dtype.__name__})"

    def __str__(self) -> str:
        return str(self.numpy())

    def _host_key(self) -> Any:
        pairs = zip(self.indices, self.shape, strict=True)
        return np.ix_(*(np.arange(n) if picked is None else picked._read() for picked, n in pairs))

    def _copy_to_(self, dest: Any) -> None:
        if isinstance(dest, indexedarray):
            dest._copy_from_(self.contiguous())
        elif holds_arrays(self.dtype):
            dest._write(self.data._read()[self._host_key()], self.data)
        elif dest.device is self.device:
            wp.launch(_copy, self.shape, [dest, self], device=self.device)
        else:
            wp.copy(dest, self.contiguous())

    def _copy_from_(self, src: array) -> None:
        if holds_arrays(self.dtype):  # No kernel can store those.
            host = self.data._read()
            host[self._host_key()] = src._read()
            self.data._write(host, src)
        else:
            wp.launch(_copy, self.shape, [self, wp.clone(src, self.device)], device=self.device)

    def contiguous(self) -> array:
        """A copy of the elements, as a plain array."""
        return wp.clone(self)

    def to(self, device: DeviceLike, requires_grad: bool | None = None) -> Any:
        """This array if it is on that device, else a plain copy there."""
        return (
            self if wp.get_device(device) is self.device else wp.clone(self, device, requires_grad)
        )

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy of the elements."""
        return self.contiguous().numpy()

    def list(self) -> Any:
        return self.contiguous().list()

    def assign(self, src: Any) -> None:
        if not isinstance(src, (array, indexedarray)):
            src = array(src, self.dtype, self.shape, device=self.device)
        wp.copy(self, src)

    def fill_(self, value: Any) -> None:
        one = wp.full(1, value, self.dtype, self.device)
        self._copy_from_(one._view(0, self.shape, (0,) * self.ndim))

    def zero_(self) -> None:
        self.fill_(self.dtype() if issubclass(self.dtype, StructValue) else 0)


@cache
def _indexed_type(data: ArrayType) -> Any:
    """Kernel IR has no patterns for structs, so a generic annotation admits anything."""
    if is_generic(data):
        return Any
    fields = {"data": data, "shape": vector(data.ndim, int)}
    fields |= {f"indices{axis}": array[int] for axis in range(data.ndim)}
    layout = struct(type("indexedarray", (), {"__annotations__": fields}))
    names = ("_fields_", "_spelling_", "_numpy_", "_holds_arrays_")
    members = {name: getattr(layout, name) for name in names}
    return type(
        "indexedarray", (indexedarray,), {**members, "dtype": data.dtype, "ndim": data.ndim}
    )


indexedarray1d, indexedarray2d, indexedarray3d, indexedarray4d = (
    type(f"indexedarray{rank}d", (indexedarray,), {"_rank_": rank}) for rank in range(1, 5)
)


def pick(data: array, key: Any) -> indexedarray:
    """`data[key]`, where some parts of the key are arrays of indices."""
    parts = key if isinstance(key, tuple) else (key,)
    if any(part is ... for part in parts):
        raise ArgumentTypeError("`...` cannot stand beside an array of indices; write each `:`")
    view = data[tuple(slice(None) if isinstance(part, array) else part for part in parts)]
    kept = [part for part in parts if isinstance(part, (array, slice))]
    return indexedarray(view, [part if isinstance(part, array) else None for part in kept])
