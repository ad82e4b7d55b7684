"""Values that were read from a differentiated array, and what is computed from them on the host.

No derivative can follow such a value. So it carries its Origin through Python's and NumPy's
arithmetic, and the library is told if it reaches an array or a launch. Reading changes nothing.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import operator
import traceback
import weakref
from _thread import allocate_lock
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from adjit._core import dropped_marks, native, source_flow
from adjit._core.native import check, create, lib
from adjit._core.recording import recording

# The open scopes, of all threads, in which something was read. While it is empty nothing is marked.
reading_scopes: list[Scope] = []
_open_scopes: list[Scope] = []
_lock = allocate_lock()  # for both

_DTYPE_KEY = "adjit origin"
_CONSTANT_FUNCTIONS = {
    *("empty_like", "zeros_like", "ones_like"),
    *("floor", "ceil", "rint", "round", "around", "trunc", "sign", "floor_divide"),
}
_WRITING_FUNCTIONS = {
    "copyto",
    "put",
    "place",
    "putmask",
    "at",
    "fill",
}  # write their first argument
_serials = itertools.count()


class Scope:
    """A tape's recording, or forward mode. To any other, the values read in it are constants."""

    def __init__(self) -> None:
        self.serial = next(_serials)
        self.latest: Origin | None = None  # of the last read
        self.marked: dict[int, tuple[Any, Origin]] = {}  # by id(), for what has no room for a mark
        self.reads: dict[source_flow.Site, Origin] = {}
        self.conversions: set[source_flow.Site] = set()  # reads that NumPy made for itself
        self.bit_reads: set[source_flow.Site] = set()  # of floats through a view of integers
        self.cleared: set[tuple[Any, ...]] = set()  # stacks of calls that no read reaches
        self.export: Origin | None = None  # the last to a library whose values carry no marks
        self.followed: Origin | None = None  # the last scalar that a launch took with its gradient

    def open(self) -> None:
        recording.scopes.append(self)
        self.publish()

    def publish(self) -> None:
        with _lock:
            _open_scopes.append(self)
            if self.latest:
                reading_scopes.append(self)

    def close(self) -> None:
        recording.scopes.remove(self)
        self.withdraw()

    def withdraw(self) -> None:
        with _lock:
            _open_scopes.remove(self)
            if self.latest:
                reading_scopes.remove(self)

    def note_read(self, origin: Origin, site: source_flow.Site) -> None:
        with _lock:
            if not self.latest and self in _open_scopes:
                reading_scopes.append(self)
            self.latest = origin
        if site not in self.reads:
            self.cleared.clear()
        self.reads[site] = origin


@contextlib.contextmanager
def in_callback() -> Iterator[None]:
    """Marks what the library says that a callback should not depend on, and changes no more."""
    scope = Scope()
    scope.publish()
    outer, recording.outer_scopes = recording.outer_scopes, len(recording.scopes)
    try:
        yield
    finally:
        recording.outer_scopes = outer
        scope.withdraw()


def _scopes() -> list[Scope]:
    """A thread with none of its own may be working for any other."""
    return recording.scopes or _open_scopes.copy()


class Origin(NamedTuple):
    serials: tuple[int, ...]  # of the scopes that were open
    place: str
    array: int = 0  # the aj_array that was read

    def open_scopes(self) -> list[Scope]:
        return [scope for scope in _scopes() if scope.serial in self.serials]

    def cause(self) -> bytearray:
        message = (
            f"{self.place}: values were read here from an array with a derivative, and what the"
            f" host made of them was used at {_place()}, so no derivative can follow; compute it"
            " in a kernel or a CustomOp, or if it is a constant, pass it through stop_gradient()"
        )
        return bytearray(message.encode(errors="replace") + b"\0")


def _users_frame() -> FrameType:
    return native.users_frame(("numpy", "torch", "jax", "cupy"))[0]


def _place() -> str:
    frame = _users_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def origin_of_read(array: int, is_conversion: bool = False, as_bits: bool = False) -> Origin | None:
    """For values that are now being read from an aj_array."""
    if not _open_scopes or not lib.aj_array_is_differentiated(array):
        return None
    scopes = recording.scopes[recording.outer_scopes :] or _scopes()  # a callback's own come first
    origin = Origin(tuple(scope.serial for scope in scopes), _place(), array)
    frame = _users_frame()
    site = source_flow.site_of(frame.f_code.co_filename, frame.f_code, frame.f_lasti)
    for scope in scopes:
        scope.note_read(origin, site)
        if is_conversion:
            scope.conversions.add(site)
        if as_bits:
            scope.bit_reads.add(site)
    return origin


def note_export(array: int) -> None:
    """Another library takes the aj_array, so whatever floats come back may depend on it."""
    if recording.scopes and (origin := origin_of_read(array)):
        for scope in origin.open_scopes():
            scope.export = origin


def origin_of_import() -> Origin | None:
    return next((scope.export for scope in recording.scopes if scope.export), None)


def origin_of(value: Any) -> Origin | None:
    """That of a value or of any part of it, if it was read in a scope that is open."""
    if not reading_scopes:
        return None
    origin = getattr(value, "_origin", None)
    if isinstance(origin, Origin) and origin.open_scopes():
        return origin
    for scope in _scopes():
        if id(value) in scope.marked:
            return scope.marked[id(value)][1]
    if isinstance(value, np.ndarray):
        dtype = np.asarray(value).dtype
        if dtype.kind not in "fcV":
            return None
        metadata: dict[str, Any] = dict(dtype.metadata or {})
        origin = Origin(*metadata.get(_DTYPE_KEY, ((), "")))
        return origin if origin.open_scopes() else origin_of(value.base)
    if isinstance(value, (list, tuple)):
        return next(filter(None, map(origin_of, value)), None)
    return value._find_origin_() if hasattr(type(value), "_find_origin_") else None


def origin_of_input(value: Any, as_bits: bool = False) -> Origin | None:
    """For what the user's call hands to the library, where a mark that was dropped counts too.

    With `as_bits` it is for integers, which count if they are the bits of floats that were read.
    """
    origin = origin_of(value)
    if origin or not reading_scopes or not (as_bits or _holds_floats(value)):
        return origin
    frame = _users_frame()
    calls = tuple((id(caller.f_code), caller.f_lasti) for caller, _ in traceback.walk_stack(frame))
    calls += ((as_bits, 0),)
    for scope in _scopes():
        if scope.reads and calls not in scope.cleared:
            search = dropped_marks.Search(
                scope.reads, scope.bit_reads if as_bits else scope.conversions, origin_of, as_bits
            )
            origin = origin or search.in_call(frame)
            if not origin:
                scope.cleared.add(calls)
    return origin


def _holds_floats(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_holds_floats, value))
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "fcV"
    return not isinstance(value, (int, str, type(None)))


def mark(value: Any, origin: Origin | None) -> Any:
    """A value that acts as this one does, and has that origin. Only floats need one."""
    if origin is None:
        return value
    if type(value) in (list, tuple):
        return type(value)(mark(item, origin) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(mark(item, origin) for item in value)
    if type(value) in (np.ndarray, HostArray):
        return _mark_array(value, origin) if value.dtype.kind in "fcV" else value
    if isinstance(value, np.ndarray):
        mark_object(value, origin)
    elif type(value) in _MARKED_SCALARS:
        number, value = value, type(value).__new__(_MARKED_SCALARS[type(value)], value)
        value._origin, value._plain = origin, number
    elif hasattr(type(value), "_depend_on"):
        value._depend_on(mark(0.0, origin))
    return value


def carry(value: Any, source: Any) -> Any:
    """The value, marked if `source`, which the user's call handed over to make it, needs that."""
    return mark(value, origin_of_input(source)) if reading_scopes else value


def mark_object(value: Any, origin: Origin) -> None:
    """A number is kept, so that no other gets its id. An array's mark goes when it does."""
    for scope in origin.open_scopes():
        holder = value
        if isinstance(value, np.ndarray):
            holder = weakref.ref(value, functools.partial(scope.marked.pop, id(value)))
        scope.marked[id(value)] = (holder, origin)


def plain(value: Any) -> Any:
    """The same numbers, of the classes that they would have had unmarked."""
    if isinstance(value, HostArray):
        return np.asarray(value).view(value.dtype)
    if isinstance(value, MarkedScalar):
        return value._plain
    return type(value)(map(plain, value)) if type(value) in (list, tuple) else value


def declare(array: int, origin: Origin | None) -> None:
    """Tells the library that the aj_array now holds values of that origin, if any.

    A thread with no scope that updates an array from its own values takes an optimiser's step.
    """
    if origin and (recording.scopes or origin.array != array):
        check(lib.aj_array_set_untracked(array, bytes(origin.cause())))


def _declare_memory(target: np.ndarray[Any, Any], origin: Origin) -> None:
    """Arrays may share the memory, and the library finds them by its address."""
    reaches = [(n - 1) * stride for n, stride in zip(target.shape, target.strides, strict=True)]
    start = target.ctypes.data + sum(reach for reach in reaches if reach < 0)
    halves = (sum(map(abs, reaches)) + target.itemsize) // 2 if target.size else 0
    info = native.ArrayInfo(
        ctypes.sizeof(native.ArrayInfo), 0, lib.aj_device_at(0), b"f16", start - start % 2, 2, 1
    )
    info.shape[0], info.strides[0] = halves, 2
    handle = create(lib.aj_array_wrap, ctypes.byref(info), None, None)
    try:
        declare(handle, origin)
    finally:
        lib.aj_array_release(handle)


def _note_write(target: Any, origin: Origin | None) -> None:
    if origin is None or not isinstance(target, np.ndarray) or target.dtype.kind not in "fV":
        return
    if recording.scopes or not origin_of(target):  # else it is such a step too
        _declare_memory(target, origin)
    while isinstance(target.base, np.ndarray):
        target = target.base
    mark_object(target, origin)


def _apply(function: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls a function on unmarked values, and marks what it returns or writes."""
    given = kwargs.get("out")
    outs = () if given is None else given if isinstance(given, tuple) else (given,)
    targets = args[:1] if name in _WRITING_FUNCTIONS else outs
    sources = [*args[name == "full_like" :], *(kwargs[key] for key in kwargs if key != "out")]
    origin = None if name in _CONSTANT_FUNCTIONS else origin_of(sources)
    result = function(*plain(args), **{key: plain(item) for key, item in kwargs.items()})
    for target in targets:
        _note_write(target, origin)
    return outs[0] if len(outs) == 1 else mark(result, origin)


class _Marked:
    _origin: Origin | None = None

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = method if method == "at" else ufunc.__name__
        return _apply(getattr(ufunc, method), name, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        implementation = getattr(function, "_implementation", function)
        return _apply(implementation, function.__name__, args, kwargs)

    def __float__(self) -> float:
        """Python insists on its own class here, so only that very object has the mark."""
        number = float(plain(self)) * 1.0
        if origin := origin_of(self):
            mark_object(number, origin)
        return number

    def __repr__(self) -> str:
        return repr(plain(self))

    def __str__(self) -> str:
        return str(plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (
            plain(self).__reduce_ex__(protocol)
            if hasattr(self, "dtype")
            else (float, (plain(self),))
        )

    def __copy__(self) -> Any:
        return self.__deepcopy__(None)

    def __deepcopy__(self, memo: Any) -> Any:
        return _apply(operator.pos, "copy", (self,), {})


class HostArray(_Marked, np.ndarray[Any, Any]):
    """What numpy() gives in a scope."""

    __array_priority__ = 1.0

    def __array_finalize__(self, source: Any) -> None:
        """There is no source if a method of a plain array made it, with a marked argument."""
        unknown = source is None and recording.scopes
        if np.asarray(self).dtype.kind in "fcV":
            self._origin = recording.scopes[-1].latest if unknown else origin_of(source)

    @property
    def dtype(self) -> Any:
        """Without the mark, since arrays that are only made with it depend on nothing."""
        marked = np.asarray(self).dtype
        return np.dtype(marked.str) if marked.metadata else marked

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        vars(np.ndarray)["dtype"].__set__(self, dtype)

    def _set_dtype(self, dtype: Any) -> None:
        """What view() calls in the setter's place, from NumPy 2.5 on."""
        vars(np.ndarray)["_set_dtype"](self, dtype)

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        return part if isinstance(part, np.ndarray) else mark(part, origin_of(self))

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> None:
        part = plain(self)[key]
        plain(self)[key] = plain(value)
        is_view = isinstance(part, np.ndarray) and np.may_share_memory(part, plain(self))
        _note_write(part if is_view else self, origin_of(value))


def _mark_array(values: np.ndarray[Any, Any], origin: Origin) -> HostArray:
    """The dtype has the mark too, since np.array() and np.asarray() keep that but not the class."""
    if values.dtype.kind == "f":
        values = values.view(np.dtype(values.dtype.str, metadata={_DTYPE_KEY: tuple(origin)}))
    marked = values.view(HostArray)
    marked._origin = origin
    return marked


class MarkedScalar(_Marked):
    _plain: Any
    _holder: Any = None  # if it is an element just as it was read: an array of that alone


def _method(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _apply(getattr(type(plain(self)), name), name, (self, *args), kwargs)

    return method


def _operators() -> dict[str, Any]:
    """Through Python's own dispatch, in which the other operand may have the say."""
    methods: dict[str, Any] = {}
    for name in ("add", "sub", "mul", "truediv", "mod", "pow"):
        function = getattr(operator, name)
        methods[f"__{name}__"] = lambda a, b, f=function: _apply(f, "", (a, b), {})
        methods[f"__r{name}__"] = lambda b, a, f=function: _apply(f, "", (a, b), {})
    return methods


def _marked_scalar(base: type) -> type:
    names = [
        "__neg__",
        "__pos__",
        "__abs__",
        *(() if base is float else ("item", "astype", "copy")),
    ]
    members = _operators() | {name: _method(name) for name in names}
    # NumPy's scalars work only as the first base, which would hide these.
    members |= {name: method for name, method in vars(_Marked).items() if callable(method)}
    members["__new__"] = lambda _, *args: base(*args)
    return type(base.__name__, (base, MarkedScalar), members)


_MARKED_SCALARS = {
    kind: _marked_scalar(kind) for kind in (float, np.float16, np.float32, np.float64)
}

_ARRAY_METHODS = ("item", "tolist", "dot", "trace", "mean", "std", "var", "take", "fill", "put")
for _name, _function in (_operators() | {name: _method(name) for name in _ARRAY_METHODS}).items():
    setattr(HostArray, _name, _function)
