"""The array class: a handle to an aj_array, its views, and its bridge to NumPy."""

from __future__ import annotations

import builtins
import ctypes
import math
import weakref
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Generic

import numpy as np

from adjit._arrays import held, protocols, sharing
from adjit._arrays.whole import WholeArray
from adjit._core import native, untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import Extents, check, create, lib
from adjit._core.recording import recording
from adjit._devices.device import Device, DeviceLike, get_device
from adjit._types import layout
from adjit._types.annotations import ArrayType, element_type, size_in_bytes
from adjit._types.layout import Shape, ShapeLike
from adjit._types.scalars import ScalarValue, dtype_from_numpy, is_real, is_wildcard

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Element = TypeVar("Element", default=Any)
else:
    from typing import TypeVar

    Element = TypeVar("Element")

# Finds the Python object of a handle that a tape lists.
live_arrays: weakref.WeakValueDictionary[int, array] = weakref.WeakValueDictionary()


class array(WholeArray, protocols.Shareable, Generic[Element]):
    """An array of 1 to 4 dimensions on one device.

    It holds a copy of `data`, or with `copy=False` shares its memory where it can. Given `ptr`, it
    lies over that memory, and `deleter(ptr, capacity)` runs once nothing uses it. Given only
    `shape`, it holds zeros. `array[dtype]` and `array(dtype=dtype)` annotate a parameter.
    """

    _rank_: ClassVar[int | None] = None
    _array_handle = 0  # zero for an annotation, which launches take as an empty array
    _argument = native.pack_array_argument(0)  # its aj_arg
    _read_only = False
    _extra_flags = 0  # for memory that the constructor allocates
    _grad: array | None = None
    _whole: array | None = None  # the array as it was before its shape was assigned
    _device: Device | None = None
    _release: Any

    if TYPE_CHECKING:
        dtype: Any
        shape: Shape
        strides: Shape
        ptr: int
    else:
        # These describe the library's array, so no assignment may make them lie.
        dtype = property(attrgetter("_dtype"), doc="The type of its elements.")
        strides = property(attrgetter("_strides"), doc="The step along each axis, in bytes.")
        shape = property(
            attrgetter("_shape"),
            lambda self, shape: self._set_shape(shape),
            doc="The length of each axis.",
        )
        ptr = property(
            lambda self: self._lend(),
            lambda self, address: self._set_ptr(address),
            doc="The address of its first element. Reading it shares an array that has no `grad`.",
        )

    def __class_getitem__(cls, parameters: Any) -> Any:
        if isinstance(parameters, tuple):
            return ArrayType(*parameters)
        return ArrayType(parameters, cls._rank_ or 1)

    def __init__(
        self,
        data: Any = None,
        dtype: Any = Any,
        shape: ShapeLike | None = None,
        strides: Sequence[int] | None = None,
        ptr: int | None = None,
        capacity: int | None = None,
        device: DeviceLike = None,
        pinned: bool = False,
        copy: bool = True,
        deleter: Callable[[int, int], None] | None = None,
        ndim: int | None = None,
        grad: array | None = None,
        requires_grad: bool = False,
        retain_grad: bool = False,
    ) -> None:
        dtype = Any if dtype is None else dtype
        if data is not None and ptr is not None:
            raise ArgumentError("give an array either `data` or `ptr`, not both")
        if pinned and get_device(device).is_cpu:
            self._extra_flags = native.PINNED
        if isinstance(data, array):
            self._init_from_array(data, dtype, shape, device, copy)
        elif hasattr(data, "__cuda_array_interface__"):
            loan = protocols.borrow(data)
            self._init_from_array(loan.array, dtype, shape, device, copy)
        elif isinstance(data, (list, tuple)) and data and isinstance(data[0], array):
            self._init_from_rows(data, dtype, shape, get_device(device))
        elif data is not None:
            self._init_from_host(data, dtype, shape, get_device(device), copy)
        elif ptr is not None:
            owner: builtins.list[Any] = []
            self._init_over(ptr, element_type(dtype), shape, strides, get_device(device), 0, owner)
            if deleter:
                owner.append(sharing.Deleter(deleter, ptr, capacity or self.capacity))
        elif shape is not None and strides is not None:
            self._init_strided(element_type(dtype), shape, strides, get_device(device))
        elif shape is not None:
            self._allocate(element_type(dtype), layout.as_shape(shape), get_device(device))
        else:
            self._init_as_annotation(ArrayType(dtype, ndim or self._rank_ or 1))
            return
        if grad is not None:
            self.grad = grad
        elif requires_grad:
            self.requires_grad = True
        if retain_grad:
            self.retain_grad = True

    def __del__(self) -> None:
        if self._array_handle:
            self._release(self._array_handle)

    # ------------------------------------------------------------------------------ construction

    def _init_as_annotation(self, annotation: ArrayType) -> None:
        self._annotation = annotation
        self._dtype = annotation.dtype
        self._shape = (0,) * (1 if is_wildcard(annotation.ndim) else annotation.ndim)
        self._strides = self._shape
        self._ptr = 0

    def _adopt(self, handle: int, dtype: Any, device: Device) -> array:
        self._release = lib.aj_array_release
        self._array_handle = handle
        self._argument = native.pack_array_argument(handle)
        live_arrays.setdefault(handle, self)
        info = self._describe()
        self._device = device
        self._read_only = bool(info.flags & native.READ_ONLY)
        self._dtype = dtype
        self._shape = tuple(info.shape[: info.ndim])
        self._strides = tuple(info.strides[: info.ndim])
        self._ptr = info.data or 0
        return self

    def _describe(self) -> native.ArrayInfo:
        return native.describe(lib.aj_array_describe, self._array_handle, native.ArrayInfo)

    def _allocate(self, dtype: Any, shape: Shape, device: Device, flags: int = 0) -> array:
        spelling = dtype._spelling_.encode()
        extents = Extents(*shape)
        flags |= self._extra_flags
        handle = create(lib.aj_array_create, device._handle, spelling, len(shape), extents, flags)
        return self._adopt(handle, dtype, device)

    def _init_strided(self, dtype: Any, shape: Any, strides: Any, device: Device) -> None:
        shape = layout.as_shape(shape)
        strides = layout.as_strides(strides, shape)
        start, count = layout.span(shape, strides, size_in_bytes(dtype))
        storage = allocate(dtype, (count,), device, self._extra_flags)
        self._adopt(storage._view_handle(start, shape, strides, None), dtype, device)

    def _init_over(
        self,
        address: int,
        dtype: Any,
        shape: Any,
        strides: Any,
        device: Device,
        flags: int,
        owner: Any,
    ) -> None:
        if shape is None:
            raise ArgumentError("an array over `ptr` needs a `shape`")
        shape = layout.as_shape(shape)
        if strides is None:
            strides = layout.row_major_strides(shape, size_in_bytes(dtype))
        strides = layout.as_strides(strides, shape)
        info = native.ArrayInfo(
            size=ctypes.sizeof(native.ArrayInfo),
            flags=flags,
            device=device._handle,
            dtype=dtype._spelling_.encode(),
            data=int(address),
            element_size=size_in_bytes(dtype),
            ndim=len(shape),
            shape=Extents(*shape),
            strides=Extents(*strides),
        )
        self._adopt(sharing.wrap(info, owner), dtype, device)
        # The memory's owner can write it at any time, so it is never unmapped.
        if not self._is_alias():
            check(lib.aj_array_map(self._array_handle))

    def _is_alias(self) -> bool:
        """Whether it was made over the memory of another of adjit's arrays."""
        return bool(self._describe().flags & native.ALIAS)

    def _depend_on(self, source: Any) -> None:
        """Comes after the array is given values from the host."""
        if untracked.reading_scopes:
            untracked.declare(
                self._array_handle, untracked.origin_of_input(source, self._is_integral())
            )

    def _is_integral(self) -> bool:
        return bool(self.dtype._numpy_.base.kind in "iu")

    def _init_from_rows(self, rows: Any, dtype: Any, shape: Any, device: Device) -> None:
        first = rows[0]
        fits = [isinstance(row, array) and row._array_type_ == first._array_type_ for row in rows]
        is_alike = all(fits) and all(row.shape == first.shape for row in rows)
        if not recording.scopes or not is_alike or first.ndim == native.MAX_DIMS:
            parts = [row.numpy() if isinstance(row, array) else row for row in rows]
            self._init_from_host(parts, dtype, shape, device, copy=True)
            return
        stack = allocate(first.dtype, (len(rows), *first.shape), device, native.UNINITIALIZED)
        for index, row in enumerate(rows):
            stack[index] = row
        dtype = dtype_from_numpy(first.dtype._numpy_) if dtype is Any else dtype
        self._init_from_array(stack, dtype, shape, device, copy=True)

    def _init_from_host(
        self, data: Any, dtype: Any, shape: Any, device: Device, copy: bool
    ) -> None:
        dtype = layout.infer_element_type(data) if dtype is Any else element_type(dtype)
        host = layout.host_elements(data, dtype)
        rank = host.ndim - len(dtype._shape_)
        extents = host.shape[:rank]
        extents = (
            layout.as_shape(extents) if shape is None else layout.resolve_shape(shape, extents)
        )
        host = host.reshape(extents + dtype._shape_)
        rank = len(extents)
        packed = layout.is_row_major(dtype._shape_, host.strides[rank:], host.itemsize)
        if (
            copy
            or not device.is_cpu
            or not packed
            or not host.flags.aligned
            or not host.size
            or held.holds_arrays(dtype)
        ):
            self._allocate(dtype, extents, device, native.UNINITIALIZED)._write(host)
            self._depend_on(data)
            return
        flags = 0 if host.flags.writeable else native.READ_ONLY
        self._init_over(host.ctypes.data, dtype, extents, host.strides[:rank], device, flags, host)
        if untracked.reading_scopes and not self._is_alias():
            self._depend_on(data)

    def _init_from_array(
        self, source: array, dtype: Any, shape: Any, device: DeviceLike, copy: bool
    ) -> None:
        dtype = source.dtype if dtype is Any else element_type(dtype)
        device = get_device(device)
        converts = dtype._numpy_ != source.dtype._numpy_
        both_float = is_real(dtype._numpy_) and is_real(source.dtype._numpy_)
        if converts and not (both_float and recording.scopes):
            self._init_from_host(source._read(), dtype, shape, device, copy=True)
            return
        if dtype._spelling_ != source.dtype._spelling_:
            grouped = layout.group_components(source.shape + source.dtype._shape_, dtype._shape_)
            if converts:
                from adjit._arrays.casting import convert_floats

                source = convert_floats(source, dtype._numpy_.type)
            source = source.contiguous()._view(0, layout.as_shape(grouped), None, dtype)
        if shape is not None:
            source = source.contiguous().reshape(shape)
        if copy or device is not source.device:
            self._allocate(dtype, source.shape, device, native.UNINITIALIZED)
            check(lib.aj_array_copy(self._array_handle, source._array_handle))
        else:
            self._adopt(source._view_handle(0, source.shape, source.strides, None), dtype, device)

    def _view_handle(self, offset: int, shape: Shape, strides: Shape | None, dtype: Any) -> int:
        return create(
            lib.aj_array_view,
            self._array_handle,
            dtype._spelling_.encode() if dtype else None,
            offset,
            len(shape),
            Extents(*shape),
            Extents(*strides) if strides else None,
        )

    def _view(self, offset: int, shape: Shape, strides: Shape | None, dtype: Any = None) -> array:
        handle = self._view_handle(offset, shape, strides, dtype)
        return adopt(handle, dtype or self.dtype, self.device)

    # -------------------------------------------------------------------------------- attributes

    def _set_shape(self, shape: Any) -> None:
        """The array becomes a view of itself: reshaped, or cut short along each axis."""
        if not self._array_handle:
            self._shape = tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)
            return
        whole = self if self._whole is None else self._whole
        extents = layout.as_integers(shape, "shape")
        pairs = zip(extents, whole.shape, strict=False)
        if len(extents) == whole.ndim and all(0 <= new <= old for new, old in pairs):
            view = whole._view(0, extents, whole.strides)
        else:
            view = whole.reshape(extents)
        # The objects trade handles, so that `view` keeps or releases the old one.
        old_handle = self._array_handle
        if live_arrays.get(old_handle) is self:
            del live_arrays[old_handle]
        live_arrays[view._array_handle] = self
        self._adopt(view._array_handle, self.dtype, self.device)
        view._adopt(old_handle, self.dtype, self.device)
        view._grad, self._grad = self._grad, None
        if self._whole is None:
            self._whole = view

    def _lend(self) -> int:
        if self._ptr:
            check(lib.aj_array_lend(self._array_handle))
        return self._ptr

    def _set_ptr(self, address: int | None) -> None:
        if self.size or address:
            raise AttributeError("an array's `ptr` cannot change; make another with array(ptr=...)")

    @property
    def _array_type_(self) -> ArrayType:
        return ArrayType(self.dtype, self.ndim) if self._array_handle else self._annotation

    @property
    def device(self) -> Device:
        return self._device or get_device()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """How many elements there are."""
        return math.prod(self.shape)

    @property
    def capacity(self) -> int:
        """How many bytes the elements take."""
        return self.size * size_in_bytes(self.dtype)

    @property
    def pinned(self) -> bool:
        """Whether it was made with `pinned`, so that copies to and from a GPU are queued."""
        return bool(self._array_handle and self._describe().flags & native.PINNED)

    @property
    def is_contiguous(self) -> bool:
        return layout.is_row_major(self.shape, self.strides, size_in_bytes(self.dtype))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        if not self._array_handle:
            return repr(self._annotation)
        return f"array(shape={self.shape}, dtype={self.dtype.__name__}, device={self.device!r})"

    def __str__(self) -> str:
        return str(self._read()) if self._array_handle else repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the elements, never the handle."""
        if held.holds_arrays(self.dtype):
            raise ArgumentTypeError(
                "an array that holds arrays cannot be pickled; pickle its list()"
            )
        untracked.origin_of_read(self._array_handle)  # so that the way back is searched
        return _restore, (self._read(), self.dtype, self.device.alias, self.requires_grad)

    def __deepcopy__(self, memo: object = None) -> array:
        from adjit._arrays.copying import clone

        return clone(self) if self._array_handle else self

    __copy__ = __deepcopy__

    # --------------------------------------------------------------------------------- gradients

    @property
    def grad(self) -> Any:
        """The gradient: an array of the same type and shape, or None."""
        handle = create(lib.aj_array_get_grad, self._array_handle) if self._array_handle else 0
        known = self._grad
        if known is not None and handle == known._array_handle:
            self._release(handle)
            return known
        found = adopt(handle, self.dtype, self.device) if handle else None
        # A view's gradient may come as a new handle to the same memory each time.
        if (
            found is None
            or known is None
            or (found._ptr, found.strides) != (known._ptr, known.strides)
        ):
            self._grad = found
        return self._grad

    @grad.setter
    def grad(self, gradient: array | None) -> None:
        if gradient is not None:
            require_array(gradient, "a gradient")
        handle = None if gradient is None else gradient._array_handle
        check(lib.aj_array_set_grad(self._array_handle, handle))
        self._grad = gradient

    @property
    def requires_grad(self) -> bool:
        """Whether the array has a gradient. Setting it makes one of zeros, or drops it."""
        return self.grad is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not wanted:
            self.retain_grad = False
            self.grad = None
        elif self.grad is None:
            self.grad = allocate(self.dtype, self.shape, self.device)

    @property
    def retain_grad(self) -> bool:
        """Whether `grad` also keeps the gradients of values that recorded work wrote here."""
        return bool(self._describe().flags & native.RETAIN_GRAD)

    @retain_grad.setter
    def retain_grad(self, wanted: bool) -> None:
        if wanted and not self.requires_grad:
            raise ArgumentError("retain_grad needs an array with requires_grad=True")
        check(lib.aj_array_retain_grad(self._array_handle, wanted))

    # ---------------------------------------------------------------------------------- contents

    def _write(self, host: np.ndarray[Any, Any], source: array | None = None) -> None:
        """`source` is an array that some of the elements were read from."""
        host = np.ascontiguousarray(host)
        if held.holds_arrays(self.dtype):
            holders = [each._array_handle for each in (self, source) if each is not None]
            held.check_handles(
                self.dtype,
                host,
                lambda handle: (
                    handle in live_arrays
                    or any(lib.aj_array_holds(each, handle) for each in holders)
                ),
            )
        check(lib.aj_array_write(self._array_handle, host.ctypes.data, host.nbytes))

    def _read(self) -> np.ndarray[Any, Any]:
        host = np.empty(self.shape + self.dtype._shape_, self.dtype._numpy_)
        if self._array_handle:
            check(lib.aj_array_read(self._array_handle, native.address_of(host), host.nbytes))
        return host

    def _marked(self, values: Any) -> Any:
        """Values that were read from the array, as the caller gets them."""
        return untracked.mark(values, untracked.origin_of_read(self._array_handle))

    def _on_host(self, origin: untracked.Origin | None) -> np.ndarray[Any, Any]:
        values: np.ndarray[Any, Any]
        if not self.device.is_cpu or not self.capacity:
            values = self._read()
        else:
            values = np.asarray(sharing.Mapping(self)).view(self.dtype._numpy_)
        if (origin or recording.scopes) and values.dtype.kind in "fV":
            values = untracked.mark(values.view(untracked.HostArray), origin)
        return values

    def numpy(self) -> np.ndarray[Any, Any]:
        """The elements, with their components as the last axes: a view on the CPU, else a copy."""
        return self._on_host(
            untracked.origin_of_read(self._array_handle, as_bits=self._is_integral())
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False and not self.device.is_cpu:
            raise ArgumentError(f"NumPy cannot share the memory of an array on {self.device}")
        origin = untracked.origin_of_read(self._array_handle, is_conversion=True)
        values = untracked.mark(self._read(), origin) if copy else self._on_host(origin)
        return np.asanyarray(values, dtype)

    def list(self) -> builtins.list[Any]:
        """The elements as Python values, in one flat list."""
        elements = self._read().reshape(self.size, *self.dtype._shape_)
        if issubclass(self.dtype, ScalarValue):
            return builtins.list(self._marked(elements.tolist()))
        origin = untracked.origin_of_read(self._array_handle)
        values = [untracked.mark(self.dtype._unpack_(element), origin) for element in elements]
        if held.holds_arrays(self.dtype):
            for value, element in zip(values, elements, strict=True):
                held.attach_arrays(value, element, self._member)
        return values

    def _member(self, handle: int, kind: ArrayType) -> array | None:
        """The array that an element holds."""
        if not lib.aj_array_holds(self._array_handle, handle):
            return None
        found = live_arrays.get(handle)
        if found is None:
            found = adopt(lib.aj_array_retain(handle), kind.dtype, self.device)
            found._device = get_device(lib.aj_device_name(found._describe().device).decode())
        return found

    def cptr(self) -> np.ndarray[Any, Any]:
        """A flat view of a contiguous CPU array, in which a struct's fields are attributes."""
        if not self.device.is_cpu or not self.is_contiguous:
            raise ArgumentError("cptr() needs a contiguous array on the CPU")
        return self.numpy().reshape(self.size, *self.dtype._shape_).view(np.recarray)

    def mark_init(self) -> None:
        """Has no effect, like mark_read() and mark_write()."""

    def mark_read(self) -> None:
        """Has no effect: a tape knows what its launches and recorded functions read."""

    def mark_write(self, **where: Any) -> None:
        """Has no effect: a tape keeps the values that a write replaces, so no warning is due."""

    def zero_(self) -> None:
        """Set every element to zero."""
        check(lib.aj_array_fill(self._array_handle, None, 0))

    def fill_(self, value: Any) -> None:
        """Set every element to `value`. A number fills each component of a vector or matrix."""
        if self.dtype._shape_ and np.ndim(value) == 0:
            value = [value] * self.dtype._length_
        element = self.dtype._pack_(value).tobytes()
        check(lib.aj_array_fill(self._array_handle, element, len(element)))
        self._depend_on(value)

    def assign(self, src: Any) -> None:
        """Copy from an array, or from anything that NumPy can convert."""
        from adjit._arrays.copying import copy

        if isinstance(src, array):
            copy(self, src)
            return
        host = layout.host_elements(src, self.dtype)
        if host.nbytes == self.capacity:
            self._write(host)
            self._depend_on(src)
        else:
            part = array(host, self.dtype, device="cpu")
            part._depend_on(src)
            copy(self, part)

    def to(self, device: DeviceLike, requires_grad: bool | None = None) -> array:
        """This array if it is on that device, else a copy there."""
        from adjit._arrays.copying import clone

        if get_device(device) is self.device:
            return self
        return clone(self, get_device(device), requires_grad)

    def contiguous(self) -> array:
        """This array if it is row-major without gaps, else such a copy."""
        from adjit._arrays.copying import clone

        return self if self.is_contiguous else clone(self)

    # ------------------------------------------------------------------------------------- views

    def __getitem__(self, key: Any) -> Any:
        """A view. With an integer for every axis, a copy of that element.

        With an array of indices for some axes, an indexed array.
        """
        if any(isinstance(part, array) for part in (key if isinstance(key, tuple) else (key,))):
            return protocols.pick(self, key)
        offset, shape, strides = layout.select(key, self.shape, self.strides)
        if shape:
            return self._view(offset, shape, strides)
        element = self._view(offset, (1,), None)
        return element._followed(element.list()[0])

    def _followed(self, value: Any) -> Any:
        """Has the gradient of a launch that takes `value`, the only element, come back here."""
        if (
            isinstance(value, untracked.MarkedScalar)
            and recording.scopes
            and not lib.aj_is_forward()
        ):
            value._holder = allocate(self.dtype, (1,), self.device, native.UNINITIALIZED)
            check(lib.aj_array_copy(value._holder._array_handle, self._array_handle))
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        offset, shape, strides = layout.select(key, self.shape, self.strides)
        part = self._view(offset, shape or (1,), strides)
        if isinstance(value, array) or np.ndim(value) > len(self.dtype._shape_):
            if isinstance(value, array):
                given = value.shape
            else:
                host = layout.host_elements(value, self.dtype)
                given = host.shape[: host.ndim - len(self.dtype._shape_)]
            if layout.squeeze(given) != layout.squeeze(part.shape):
                raise ArgumentError(
                    f"cannot assign elements of shape {given} to a part of shape {part.shape}"
                )
            part.assign(value)
        else:
            part.fill_(value)

    def reshape(self, shape: Any, *more: int) -> array:
        """A view of a contiguous array with another shape. One extent may be -1."""
        shape = (shape, *more) if more else shape
        if not self.is_contiguous:
            raise ArgumentError("only a contiguous array can be reshaped; call contiguous() first")
        return self._view(0, layout.resolve_shape(shape, self.shape), None)

    def flatten(self) -> array:
        """A view of a contiguous array with one dimension."""
        return self if self.ndim == 1 else self.reshape(self.size)

    def transpose(self, axes: Sequence[int] | None = None) -> array:
        """A view with the axes in that order, by default reversed."""
        order = range(self.ndim)[::-1] if axes is None else layout.as_integers(axes, "axes")
        if sorted(axis + self.ndim * (axis < 0) for axis in order) != [*range(self.ndim)]:
            raise ArgumentError(f"{axes} is not an order of the {self.ndim} axes")
        shape = tuple(self.shape[axis] for axis in order)
        return self._view(0, shape, tuple(self.strides[axis] for axis in order))

    @property
    def T(self) -> array:
        """A view with the axes reversed."""
        return self.transpose()

    def view(self, dtype: Any) -> array:
        """The same memory as another type of equal size, or with components as axes or back."""
        dtype = element_type(dtype)
        if size_in_bytes(dtype) == size_in_bytes(self.dtype):
            return self._view(0, self.shape, self.strides, dtype)
        scalar_size = self.dtype._numpy_.itemsize
        shape = self.shape + self.dtype._shape_
        strides = self.strides + layout.row_major_strides(self.dtype._shape_, scalar_size)
        rank = len(shape) - len(dtype._shape_)
        if (
            dtype._numpy_.itemsize != scalar_size
            or shape[rank:] != dtype._shape_
            or not layout.is_row_major(dtype._shape_, strides[rank:], scalar_size)
        ):
            raise ArgumentTypeError(
                f"cannot view {self!r} as {dtype.__name__}: the elements need equal sizes, or"
                " scalars of one size and contiguous last axes of the element's shape"
            )
        return self._view(0, layout.as_shape(shape[:rank] or 1), strides[:rank], dtype)


if TYPE_CHECKING:
    array1d = array
    array2d = array
    array3d = array
    array4d = array
else:
    array1d, array2d, array3d, array4d = (
        type(f"array{rank}d", (array,), {"_rank_": rank, "__module__": "adjit"})
        for rank in range(1, native.MAX_DIMS + 1)
    )


def _restore(host: Any, dtype: Any, device: str, requires_grad: bool) -> array:
    return array(host, dtype, device=device, requires_grad=requires_grad)


def require_array(value: Any, what: str) -> None:
    if not isinstance(value, array):
        raise ArgumentTypeError(f"{what} must be an adjit array, not {type(value).__name__}")


def adopt(handle: int, dtype: Any, device: Device) -> array:
    """An array that takes over a reference to an aj_array."""
    return array.__new__(array)._adopt(handle, dtype, device)


def allocate(dtype: Any, shape: Shape, device: Device, flags: int = 0) -> array:
    return array.__new__(array)._allocate(dtype, shape, device, flags)
