"""Maps, reductions and products of whole arrays: their operands on the way to the library."""

from __future__ import annotations

import ctypes
import re
import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from adjit._arrays.array import adopt, allocate, array
from adjit._arrays.parameter import Parameter, follow
from adjit._arrays.whole import Axes, WholeArray
from adjit._core import native, untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError, Error, SourceError
from adjit._core.native import Owner, check, create, lib
from adjit._devices.device import get_device
from adjit._types import layout
from adjit._types.annotations import element_type, type_of
from adjit._types.composites import Composite, make_type
from adjit._types.evaluate import parse_type
from adjit._types.scalars import ScalarValue, dtype_from_numpy, float16, int32
from adjit._types.value import Value

_FLOAT_ARGUMENT = struct.Struct("=IIdQQ")
_VALUE_ARGUMENT = struct.Struct("=IIQQQ")
_KEPT_KERNELS = 1024
_LARGEST_UNROLLED_POWER = 4
_OPERANDS = (WholeArray, Value, Parameter, int, float, np.generic)
_COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}

# Its kernels have the process's options.
_module = create(lib.aj_module_create, b"map", None)


class Operands:
    """The arguments of a map, as an array of aj_arg."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.arrays: list[array] = []
        self.dtypes: list[Any] = []  # float for one that takes the type of the arrays
        self.origin: untracked.Origin | None = None
        self._borrowed: list[Any] = []
        self._parts = [self._pack(value) for value in values]
        if not self.arrays:
            raise ArgumentError("a map needs an array among its inputs")

    def _pack(self, value: Any) -> tuple[bool, bytes]:
        value = follow(value)
        if isinstance(value, WholeArray):
            self.arrays.append(as_array(value))
            self.dtypes.append(value.dtype)
            return True, self.arrays[-1]._argument
        gradient = 0
        if isinstance(value, Parameter):
            self._borrowed.append(value)
            value, gradient = value._use(), value._gradient._array_handle
        self.origin = self.origin or untracked.origin_of_input(value)
        value = untracked.plain(value)
        if type(value) in (float, np.float64):
            self.dtypes.append(float)
            return False, _FLOAT_ARGUMENT.pack(native.ARG_FLOAT, 0, value, 0, gradient)
        kind: Any = type_of(value)
        if not hasattr(kind, "_pack_"):
            raise ArgumentTypeError(f"a map takes arrays, numbers and other values, not {value!r}")
        self.dtypes.append(kind)
        parts = bytearray(kind._pack_(value).tobytes()), bytearray(kind._spelling_.encode() + b"\0")
        self._borrowed += parts
        addresses = map(native.address_of, parts)
        return False, _VALUE_ARGUMENT.pack(native.ARG_VALUE, len(parts[0]), *addresses, gradient)

    def key(self) -> tuple[Any, ...]:
        """What a kernel depends on."""
        return max(each.ndim for each in self.arrays), *self.dtypes, *(p[0] for p in self._parts)

    def packed(self) -> tuple[bytes, int]:
        return b"".join(part for _, part in self._parts), len(self._parts)


def as_array(values: Any) -> array:
    gathered: array = values if isinstance(values, array) else values.contiguous()
    return gathered


class MapKernel(Owner):
    """An aj_kernel from aj_map_kernel(), and the types of its results."""

    def __init__(self, source: str, function: str, operands: Operands, structs: Any = ()) -> None:
        texts = source.encode(errors="replace"), function.encode()
        self._own(
            create(lib.aj_map_kernel, _module, *texts, *operands.packed()), lib.aj_kernel_release
        )
        known = [kind for kind in (*operands.dtypes, *structs) if kind is not float]
        classes = {_library_name(kind): kind for kind in reversed(known)}
        self.results: list[Any] = []
        spelling = ctypes.c_char_p()
        for index in range(len(operands.dtypes), 2**31):
            if not lib.aj_kernel_param_at(self._handle, index, ctypes.byref(spelling)):
                break
            name = re.sub(r"\[,*\]$", "", (spelling.value or b"").decode())
            self.results.append(classes.get(name) or parse_type(name))

    def run(self, operands: Operands, outputs: Sequence[Any] = ()) -> list[Any]:
        if outputs and [_library_name(each.dtype) for each in outputs] != [
            *map(_library_name, self.results)
        ]:
            wanted = ", ".join(kind.__name__ for kind in self.results)
            raise ArgumentTypeError(f"the results need arrays of {wanted}, not {[*outputs]}")
        given = [each._array_handle if isinstance(each, array) else None for each in outputs]
        handles = (ctypes.c_void_p * len(self.results))(*given)
        check(lib.aj_map(self._handle, *operands.packed(), handles, len(handles)))
        made, device = [], operands.arrays[0].device
        for index, (handle, dtype) in enumerate(zip(handles, self.results, strict=True)):
            is_given = bool(outputs) and given[index] is not None
            made.append(outputs[index] if is_given else adopt(handle, dtype, device))
            untracked.declare(handle, operands.origin)
            if outputs and not is_given:
                outputs[index].assign(made[index])
        return [*outputs] or made


@lru_cache(_KEPT_KERNELS)
def _library_name(dtype: Any) -> str:
    name: bytes = allocate(dtype, (0,), get_device("cpu"))._describe().dtype
    return name.decode()


_kernels: dict[tuple[Any, ...], MapKernel] = {}


def find_kernel(source: str, function: str, operands: Operands, structs: Any = ()) -> MapKernel:
    key = source, function, *operands.key()
    kernel = _kernels.get(key)
    if kernel is None:
        if len(_kernels) >= _KEPT_KERNELS:
            _kernels.clear()
        kernel = _kernels[key] = MapKernel(source, function, operands, structs)
    return kernel


def apply_expression(expression: str, *values: Any, out: Any = None) -> Any:
    """The expression is kernel IR, of `a` and perhaps `b`."""
    operands = Operands(values)
    source = f"func apply({', '.join('ab'[: len(values)])}) {{ return {expression} }}"
    try:
        kernel = find_kernel(source, "apply", operands)
    except SourceError as error:
        # The location is in text that the caller never wrote.
        reason = re.sub(r"^.*?:\d+(:\d+)?: (error: )?", "", str(error).splitlines()[0])
        raise ArgumentTypeError(
            f"in arithmetic on arrays: {reason}; astype() converts one"
        ) from None
    return kernel.run(operands, () if out is None else (out,))[0]


def _like_elements(value: Any, other: Any) -> Any:
    """Python's integers take the type of the array beside them, as its floats do."""
    if type(value) not in (int, np.int64) or other.dtype._numpy_.kind not in "fiu":
        return value
    if other.dtype._numpy_.kind == "f":
        return float(value)
    limits = np.iinfo(other.dtype._numpy_)
    if not limits.min <= value <= limits.max:
        raise ArgumentError(f"{value} does not fit the elements of {other!r}")
    return getattr(other.dtype, "_scalar_", other.dtype)(value)


def _is_beyond_half(number: Any, other: Any) -> bool:
    """Whether it would become zero or infinite, or lose digits, in the other's type."""
    if type(number) not in (int, float, np.float64) or other.dtype._numpy_ != np.float16:
        return False
    limits = np.finfo(np.float16)
    return number != 0 and not float(limits.tiny) <= abs(number) <= float(limits.max)


def _apply_in_float32(symbol: str, left: Any, right: Any, out: Any) -> Any:
    wide = [each.astype(float) if isinstance(each, WholeArray) else each for each in (left, right)]
    result = apply_operator(symbol, *wide)
    if result.dtype._numpy_.kind == "f":
        result = result.astype(float16)
    return result if out is None else apply_expression("a", result, out=out)


def apply_operator(symbol: str, left: Any, right: Any, out: Any = None) -> Any:
    if out is not None and isinstance(right, (np.ndarray, list, tuple)):
        right = array(right, left.dtype, device=left.device)
    if not all(isinstance(each, _OPERANDS) for each in (left, right)):
        return NotImplemented
    if _is_beyond_half(left, right) or _is_beyond_half(right, left):
        return _apply_in_float32(symbol, left, right, out)
    if symbol == "**" and type(right) in (int, float):
        is_small = right in range(_LARGEST_UNROLLED_POWER + 1)
        if is_small or (type(right) is int and left.dtype._numpy_.kind != "f"):
            return apply_expression(f"a ** {int(right)}", left, out=out)
    values = _like_elements(left, right), _like_elements(right, left)
    return apply_expression(f"a {symbol} b", *values, out=out)


def compare(symbol: str, left: Any, right: Any) -> Any:
    if isinstance(right, (list, tuple, range)):
        return _COMPARISONS[symbol](left.numpy(), right)
    tests_identity = symbol in ("==", "!=") and isinstance(right, WholeArray)
    by_identity = (left is right) == (symbol == "==") if tests_identity else None
    if tests_identity and not all(getattr(each, "_array_handle", True) for each in (left, right)):
        return by_identity  # an annotation has no elements
    try:
        outcomes = apply_operator(symbol, left, right)
    except Error as error:
        if not tests_identity:
            raise
        native.warn(f"arrays were compared only by identity, since {error}")
        return by_identity
    if isinstance(outcomes, array):
        outcomes._is_comparison, outcomes._by_identity = True, by_identity
    return outcomes


def multiply(left: Any, right: Any) -> Any:
    """Arrays of numbers are matrices. Those of vectors or matrices are multiplied by element."""
    operands = [each for each in (left, right) if isinstance(each, WholeArray)]
    if hasattr(right, "_packed"):  # a sparse matrix is a struct too, but has its own product
        return NotImplemented
    if len(operands) < 2 or not all(issubclass(each.dtype, ScalarValue) for each in operands):
        return apply_operator("@", left, right)
    a, b = as_array(left), as_array(right)
    return adopt(create(lib.aj_array_matmul, a._array_handle, b._array_handle), a.dtype, a.device)


def convert(values: Any, dtype: Any) -> array:
    source = as_array(values)
    kind = (
        dtype_from_numpy(dtype)
        if isinstance(dtype, np.dtype) or dtype in np.sctypeDict.values()
        else element_type(dtype)
    )
    if issubclass(source.dtype, Composite) and issubclass(kind, ScalarValue):
        kind = make_type(source.dtype._kind_(), kind, source.dtype._shape_)
    has_gradient = source.requires_grad and kind._numpy_.kind == "f"
    flags = native.UNINITIALIZED | native.REQUIRES_GRAD * has_gradient
    converted = allocate(kind, source.shape, source.device, flags)
    check(lib.aj_array_cast(converted._array_handle, source._array_handle))
    return converted


def reduce(values: Any, reduction: int, axis: Axes, keepdims: bool) -> array:
    source = convert(values, int32) if values.dtype._numpy_.kind == "b" else as_array(values)
    given = range(source.ndim) if axis is None else layout.as_integers(axis, "axis")
    axes = {each % source.ndim for each in given if -source.ndim <= each < source.ndim}
    if len(axes) != len(given):
        raise ArgumentError(f"{axis} does not name different axes of shape {source.shape}")
    mask = sum(1 << each for each in axes)
    handle = create(lib.aj_array_reduce, source._array_handle, reduction, mask)
    name = native.describe(lib.aj_array_describe, handle, native.ArrayInfo).dtype.decode()
    is_same = name == _library_name(source.dtype)
    result = adopt(handle, source.dtype if is_same else parse_type(name), source.device)
    kept = tuple(extent for each, extent in enumerate(source.shape) if each not in axes) or (1,)
    return result if keepdims or kept == result.shape else result.reshape(kept)
