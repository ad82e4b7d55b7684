"""The C API of include/adjit.h: its prototypes, structs, statuses and log."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import warnings
from _thread import get_ident
from collections.abc import Callable
from ctypes import (
    c_bool,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)
from functools import partial
from types import FrameType
from typing import Any, TypeVar

from adjit._core import errors

OK = 0
ERR_STATE = 10

MAX_DIMS = 4
INHERIT = -(2**63)

REQUIRES_GRAD = 1 << 0
UNINITIALIZED = 1 << 1
READ_ONLY = 1 << 2
RETAIN_GRAD = 1 << 3
PINNED = 1 << 4
ALIAS = 1 << 5

ARG_ARRAY = 1
ARG_INT = 2
ARG_UINT = 3
ARG_FLOAT = 4
ARG_VALUE = 5

LAUNCH_UNRECORDED = 1 << 0
LAUNCH_TILED = 4
LAUNCH_ADJOINT = 1 << 1

EVENT_TIMED = 1 << 0

EMIT_FORMS = {"ssa": 0, "source": 1}
EMIT_ADJOINT = 1 << 8
EMIT_LATEST = 1 << 9

# struct formats of aj_launch_config, aj_seed and aj_sort_options.
LAUNCH_CONFIG_FORMAT = "=IIQiiqqqqQ"
SEED_FORMAT = "=QQ"
SORT_OPTIONS_FORMAT = "=IIIIQQ"

# An aj_arg is its kind, bytes, a union, type and grad. These are the union's formats.
ARG_UNION_FORMATS = {ARG_ARRAY: "Q", ARG_INT: "q", ARG_UINT: "Q", ARG_FLOAT: "d", ARG_VALUE: "Q"}
pack_array_argument = partial(struct.Struct("=I4xQ16x").pack, ARG_ARRAY)

_FAILED, _RAISED = -1, 0  # in place of a log level: see helper/python.c
_LOG_WARNING = 2
_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__))

Info = TypeVar("Info", bound=ctypes.Structure)
Extents = c_int64 * MAX_DIMS
StatusCallback = ctypes.CFUNCTYPE(c_int, c_void_p)
ActivityCallback = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
LossCallback = ctypes.CFUNCTYPE(c_int, c_void_p, ctypes.POINTER(c_void_p))


class Activity(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("kind", c_uint32),
        ("device", c_void_p),
        ("name", c_char_p),
        ("purpose", c_char_p),
        ("start", ctypes.c_double),
        ("time", ctypes.c_double),
    )


class ArrayInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("flags", c_uint32),
        ("device", c_void_p),
        ("dtype", c_char_p),
        ("data", c_void_p),
        ("element_size", c_size_t),
        ("ndim", c_int64),
        ("shape", Extents),
        ("strides", Extents),
    )


class DeviceInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("ordinal", ctypes.c_int32),
        ("model", c_char_p),
        ("architecture", ctypes.c_int32),
        ("processors", ctypes.c_int32),
        ("shared_bytes", c_uint64),
        ("total_bytes", c_uint64),
    )


class MemoryInfo(DeviceInfo):
    """The rest of an aj_device_info. Asking for it starts a GPU's context."""

    _fields_ = (("free_bytes", c_uint64),)  # type: ignore[assignment]


class PoolInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("supported", ctypes.c_uint16),
        ("enabled", ctypes.c_uint16),
        ("used_bytes", c_uint64),
        ("peak_used_bytes", c_uint64),
        ("reserved_bytes", c_uint64),
        ("threshold", c_uint64),
    )


class TapeInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("recording", c_uint32),
        ("launches", c_uint64),
        ("snapshot_bytes", c_uint64),
        ("log_bytes", c_uint64),
        ("memory_budget", c_uint64),
        ("held_bytes", c_uint64),
        ("peak_bytes", c_uint64),
        ("recomputed_launches", c_uint64),
    )


_STATUS = c_int
_POINTER = c_void_p

# The result type, then the parameter types.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "aj_version": (c_char_p,),
    "aj_last_error": (c_char_p,),
    "aj_set_log_callback": (None, _POINTER, _POINTER),
    "aj_set_interrupt_callback": (None, _POINTER, _POINTER),
    "aj_device_get": (_STATUS, c_char_p, _POINTER),
    "aj_device_at": (_POINTER, c_size_t),
    "aj_device_name": (c_char_p, _POINTER),
    "aj_device_synchronize": (_STATUS, _POINTER),
    "aj_peer_access_get": (_STATUS, _POINTER, _POINTER, c_int, _POINTER, _POINTER),
    "aj_peer_access_set": (_STATUS, _POINTER, _POINTER, c_int, c_bool),
    "aj_device_describe": (_STATUS, _POINTER, _POINTER),
    "aj_device_get_stream": (_STATUS, _POINTER, _POINTER),
    "aj_device_set_stream": (_STATUS, _POINTER, _POINTER),
    "aj_pool_describe": (_STATUS, _POINTER, _POINTER),
    "aj_pool_set_enabled": (_STATUS, _POINTER, c_bool),
    "aj_pool_set_threshold": (_STATUS, _POINTER, c_uint64),
    "aj_stream_create": (_STATUS, _POINTER, c_int, _POINTER),
    "aj_stream_wrap": (_STATUS, _POINTER, _POINTER, _POINTER),
    "aj_stream_release": (None, _POINTER),
    "aj_stream_native": (_POINTER, _POINTER),
    "aj_stream_synchronize": (_STATUS, _POINTER),
    "aj_stream_is_done": (_STATUS, _POINTER, _POINTER),
    "aj_stream_wait_stream": (_STATUS, _POINTER, _POINTER),
    "aj_stream_wait_event": (_STATUS, _POINTER, _POINTER),
    "aj_event_create": (_STATUS, _POINTER, c_uint32, _POINTER),
    "aj_event_release": (None, _POINTER),
    "aj_event_record": (_STATUS, _POINTER, _POINTER),
    "aj_event_synchronize": (_STATUS, _POINTER),
    "aj_event_is_done": (_STATUS, _POINTER, _POINTER),
    "aj_event_elapsed": (_STATUS, _POINTER, _POINTER, _POINTER),
    "aj_profile_begin": (_STATUS, _POINTER),
    "aj_profile_end": (_STATUS, _POINTER),
    "aj_profile_release": (None, _POINTER),
    "aj_profile_report": (_STATUS, _POINTER, c_uint32, _POINTER),
    "aj_profile_list": (_STATUS, _POINTER, ActivityCallback, _POINTER),
    "aj_kernel_emit": (_STATUS, _POINTER, _POINTER, _POINTER, c_size_t, c_uint32, _POINTER),
    "aj_text_release": (None, _POINTER),
    "aj_capture_begin": (_STATUS,),
    "aj_capture_end": (_STATUS, _POINTER),
    "aj_is_capturing": (c_bool,),
    "aj_graph_launch": (_STATUS, _POINTER),
    "aj_graph_release": (None, _POINTER),
    "aj_if": (_STATUS, _POINTER, _POINTER, _POINTER, _POINTER),
    "aj_while": (_STATUS, _POINTER, _POINTER, _POINTER),
    "aj_custom_run": (_STATUS, _POINTER, c_char_p, c_size_t),
    "aj_bvh_create": (_STATUS, _POINTER, _POINTER, _POINTER, _POINTER),
    "aj_bvh_release": (None, _POINTER),
    "aj_bvh_id": (c_uint64, _POINTER),
    "aj_bvh_refit": (_STATUS, _POINTER),
    "aj_bvh_rebuild": (_STATUS, _POINTER),
    "aj_mesh_create": (_STATUS, _POINTER, _POINTER, _POINTER, c_uint32, _POINTER),
    "aj_mesh_release": (None, _POINTER),
    "aj_mesh_id": (c_uint64, _POINTER),
    "aj_mesh_refit": (_STATUS, _POINTER),
    "aj_mesh_rebuild": (_STATUS, _POINTER),
    "aj_mesh_set_points": (_STATUS, _POINTER, _POINTER),
    "aj_mesh_set_velocities": (_STATUS, _POINTER, _POINTER),
    "aj_hash_grid_create": (_STATUS, _POINTER, c_int64, c_int64, c_int64, _POINTER),
    "aj_hash_grid_release": (None, _POINTER),
    "aj_hash_grid_id": (c_uint64, _POINTER),
    "aj_hash_grid_build": (_STATUS, _POINTER, _POINTER, ctypes.c_double, _POINTER),
    "aj_hash_grid_reserve": (_STATUS, _POINTER, c_int64),
    "aj_cache_prune": (_STATUS, c_uint64),
    "aj_module_create": (_STATUS, c_char_p, c_char_p, _POINTER),
    "aj_module_load": (_STATUS, c_char_p, _POINTER),
    "aj_module_get_kernel": (_STATUS, _POINTER, c_char_p, _POINTER),
    "aj_module_kernel_at": (c_char_p, _POINTER, c_size_t),
    "aj_bundle_save": (_STATUS, c_char_p, c_char_p, _POINTER, c_size_t),
    "aj_module_release": (None, _POINTER),
    "aj_kernel_create": (_STATUS, _POINTER, c_char_p, _POINTER),
    "aj_kernel_retain": (_POINTER, _POINTER),
    "aj_kernel_release": (None, _POINTER),
    "aj_kernel_param_at": (c_char_p, _POINTER, c_size_t, _POINTER),
    "aj_kernel_check": (_STATUS, _POINTER),
    "aj_kernels_compile": (_STATUS, _POINTER, c_size_t, _POINTER),
    "aj_spare_compilers": (c_size_t,),
    "aj_evaluate": (_STATUS, c_char_p, c_char_p, _POINTER, _POINTER, c_size_t),
    "aj_set_option": (_STATUS, c_char_p, c_int64),
    "aj_module_set_option": (_STATUS, _POINTER, c_char_p, c_int64),
    "aj_kernel_set_option": (_STATUS, _POINTER, c_char_p, c_int64),
    "aj_get_option": (_STATUS, c_char_p, _POINTER),
    "aj_module_get_option": (_STATUS, _POINTER, c_char_p, _POINTER),
    "aj_option_at": (c_char_p, c_size_t),
    "aj_array_create": (_STATUS, _POINTER, c_char_p, c_int, _POINTER, c_uint32, _POINTER),
    "aj_array_wrap": (_STATUS, _POINTER, _POINTER, _POINTER, _POINTER),
    "aj_array_view": (_STATUS, _POINTER, c_char_p, c_int64, c_int, _POINTER, _POINTER, _POINTER),
    "aj_array_detach": (_STATUS, _POINTER, _POINTER),
    "aj_array_retain": (_POINTER, _POINTER),
    "aj_array_is_differentiated": (c_bool, _POINTER),
    "aj_array_set_untracked": (_STATUS, _POINTER, c_char_p),
    "aj_array_add_write_hook": (_STATUS, _POINTER, _POINTER, _POINTER),
    "aj_array_release": (None, _POINTER),
    "aj_array_describe": (_STATUS, _POINTER, _POINTER),
    "aj_array_holds": (c_bool, _POINTER, _POINTER),
    "aj_coloring_assign": (_STATUS, _POINTER, _POINTER, c_int, _POINTER),
    "aj_coloring_balance": (
        _STATUS,
        _POINTER,
        _POINTER,
        ctypes.c_int32,
        ctypes.c_double,
        _POINTER,
        _POINTER,
    ),
    "aj_array_get_grad": (_STATUS, _POINTER, _POINTER),
    "aj_array_set_grad": (_STATUS, _POINTER, _POINTER),
    "aj_array_retain_grad": (_STATUS, _POINTER, c_bool),
    "aj_array_write": (_STATUS, _POINTER, _POINTER, c_size_t),
    "aj_array_read": (_STATUS, _POINTER, _POINTER, c_size_t),
    "aj_array_copy": (_STATUS, _POINTER, _POINTER),
    "aj_array_fill": (_STATUS, _POINTER, _POINTER, c_size_t),
    "aj_array_map": (_STATUS, _POINTER),
    "aj_array_lend": (_STATUS, _POINTER),
    "aj_array_unmap": (None, _POINTER),
    "aj_array_sum": (_STATUS, _POINTER, _POINTER),
    "aj_array_inner": (_STATUS, _POINTER, _POINTER, _POINTER),
    "aj_array_scan": (_STATUS, _POINTER, _POINTER, c_bool),
    "aj_array_cast": (_STATUS, _POINTER, _POINTER),
    "aj_sort_pairs": (_STATUS, _POINTER, _POINTER, c_char_p),
    "aj_runlength_encode": (_STATUS, _POINTER, _POINTER, _POINTER, _POINTER),
    "aj_solve": (_STATUS, _POINTER, _POINTER, _POINTER, _POINTER, _POINTER),
    "aj_root": (_STATUS, _POINTER, _POINTER, _POINTER, _POINTER),
    "aj_jacobi": (_STATUS, _POINTER, c_int, _POINTER),
    "aj_inverse_factor": (_STATUS, _POINTER, c_int, _POINTER),
    "aj_sparse_create": (_STATUS, _POINTER, c_char_p, c_int64, c_int64, _POINTER),
    "aj_sparse_reserve": (_STATUS, _POINTER, c_int64),
    "aj_sparse_count": (_STATUS, _POINTER),
    "aj_sparse_clear": (_STATUS, _POINTER, c_int64, c_int64, _POINTER, c_int64, c_uint32),
    "aj_sparse_list_rows": (_STATUS, _POINTER, _POINTER),
    "aj_sparse_assemble": (_STATUS, _POINTER, _POINTER),
    "aj_sparse_reassemble": (_STATUS, _POINTER, _POINTER),
    "aj_sparse_compress": (_STATUS, _POINTER, c_uint32),
    "aj_sparse_add": (_STATUS, _POINTER, ctypes.c_double, _POINTER, ctypes.c_double, c_uint32),
    "aj_sparse_scale": (_STATUS, _POINTER, ctypes.c_double),
    "aj_sparse_multiply": (
        _STATUS,
        _POINTER,
        ctypes.c_double,
        _POINTER,
        _POINTER,
        ctypes.c_double,
        c_int64,
        c_uint32,
    ),
    "aj_sparse_apply": (
        _STATUS,
        _POINTER,
        ctypes.c_double,
        _POINTER,
        _POINTER,
        ctypes.c_double,
        c_uint32,
    ),
    "aj_dense_apply": (_STATUS, _POINTER, ctypes.c_double, _POINTER, _POINTER, ctypes.c_double),
    "aj_sparse_get_diagonal": (_STATUS, _POINTER, _POINTER),
    "aj_sparse_set_diagonal": (_STATUS, _POINTER, _POINTER),
    "aj_map_kernel": (_STATUS, _POINTER, c_char_p, c_char_p, _POINTER, c_size_t, _POINTER),
    "aj_map": (_STATUS, _POINTER, _POINTER, c_size_t, _POINTER, c_size_t),
    "aj_array_reduce": (_STATUS, _POINTER, c_int, c_uint32, _POINTER),
    "aj_array_matmul": (_STATUS, _POINTER, _POINTER, _POINTER),
    "aj_array_to_dlpack": (_STATUS, _POINTER, _POINTER, _POINTER),
    "aj_array_to_legacy_dlpack": (_STATUS, _POINTER, _POINTER, _POINTER),
    "aj_array_from_dlpack": (_STATUS, _POINTER, c_char_p, c_uint32, _POINTER),
    "aj_array_from_legacy_dlpack": (_STATUS, _POINTER, c_char_p, c_uint32, _POINTER),
    "aj_launch": (_STATUS, _POINTER, c_char_p, c_char_p, c_size_t),
    "aj_count_ops": (_STATUS, _POINTER, c_char_p, c_char_p, c_size_t, _POINTER, _POINTER),
    "aj_inject_fault": (
        _STATUS,
        _POINTER,
        c_char_p,
        c_char_p,
        c_size_t,
        _POINTER,
        _POINTER,
        _POINTER,
    ),
    "aj_tape_create": (_STATUS, _POINTER),
    "aj_tape_release": (None, _POINTER),
    "aj_tape_set_memory_budget": (_STATUS, _POINTER, c_uint64),
    "aj_tape_force_backward": (_STATUS, _POINTER, c_bool),
    "aj_tape_begin": (_STATUS, _POINTER),
    "aj_tape_end": (_STATUS, _POINTER),
    "aj_tape_backward": (_STATUS, _POINTER, c_char_p, c_size_t),
    "aj_tape_record_func": (
        _STATUS,
        _POINTER,
        StatusCallback,
        _POINTER,
        _POINTER,
        _POINTER,
        c_size_t,
    ),
    "aj_tape_replay": (_STATUS, _POINTER),
    "aj_tape_array_at": (_POINTER, _POINTER, c_size_t),
    "aj_tape_describe": (_STATUS, _POINTER, _POINTER),
    "aj_tape_zero": (_STATUS, _POINTER),
    "aj_tape_reset": (_STATUS, _POINTER),
    "aj_forward_begin_along": (_STATUS, c_size_t),
    "aj_forward_end": (_STATUS,),
    "aj_is_recording": (c_bool,),
    "aj_is_forward": (c_bool,),
    "aj_array_set_tangent_along": (_STATUS, _POINTER, c_size_t, _POINTER),
    "aj_array_get_tangent_along": (_STATUS, _POINTER, c_size_t, _POINTER),
    "aj_hessian_product": (_STATUS, LossCallback, _POINTER, _POINTER, _POINTER, c_size_t, _POINTER),
}

_EXCEPTIONS: dict[int, type[errors.Error]] = {
    1: errors.ArgumentError,
    2: errors.ArgumentTypeError,
    3: errors.ArgumentError,
    4: errors.SourceError,
    5: errors.CompilerError,
    6: errors.KernelFault,
    7: errors.GradientError,
    8: errors.OutOfMemoryError,
}


def _load(path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise ImportError(
            f"cannot load adjit's C library: {error}. Install the package with `pip install .`"
            " or set ADJIT_LIBRARY to the path of libadjit.so"
        ) from None


class _Library:
    """libadjit. Each function gets its prototype on first use, which keeps importing quick."""

    def __init__(self, path: str) -> None:
        self._shared_object = _load(path)

    def __getattr__(self, name: str) -> Any:
        if name not in PROTOTYPES:
            raise AttributeError(name)
        function = getattr(self._shared_object, name)
        function.restype, *function.argtypes = PROTOTYPES[name]
        setattr(self, name, function)
        return function


def _installed_library() -> str:
    """An editable install spreads the package over the source and a build folder."""
    folders = [_PACKAGE_FOLDER, *sys.modules["adjit"].__path__]
    paths = [os.path.join(folder, "libadjit.so.0") for folder in folders]
    return next(filter(os.path.exists, paths), paths[0])


_path = os.path.realpath(os.environ.get("ADJIT_LIBRARY") or _installed_library())
lib = _Library(_path)

# Callbacks that must not be written in Python: see helper/python.c.
helper = _load(os.path.join(os.path.dirname(_path), "libadjit_python.so"))
_guard = ctypes.CFUNCTYPE(py_object, py_object, py_object, py_object)(("aj_python_guard", helper))
bind_launch = partial(
    ctypes.PYFUNCTYPE(py_object, c_void_p, c_void_p, c_size_t)(("aj_python_bind_launch", helper)),
    lib._shared_object["aj_launch"],
)

# What the library logged and what callbacks raised during a call, by thread. A warning may raise,
# and an exception cannot leave a callback, so both wait here until the call has returned.
pending_log: dict[int, list[tuple[int, Any]]] = {}
verbose = False


def immortal(kept: Any) -> Any:
    """Keep an object for ever: the library may use it while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(py_object(kept))
    return kept


lib.aj_set_log_callback(helper.aj_python_log, id(immortal(pending_log)))
lib.aj_set_interrupt_callback(helper.aj_python_check_signals, id(pending_log))


def callback(prototype: Any, function: Callable[..., int | None]) -> Any:
    """A function for the library to call. If it raises, it fails, and check() raises that again.

    A `try` inside it would not do: Ctrl-C during the library's work is raised as it is entered.
    """
    return prototype(_guard(function, pending_log, ERR_STATE if prototype._restype_ else None))


def has_raised() -> bool:
    """Whether a callback has, during this thread's present call."""
    return any(level <= _RAISED for level, _ in pending_log.get(get_ident(), ()))


def add_write_hook(array: int, function: Callable[[bool], bool]) -> None:
    """Calls `function(True)` before each write to the array's memory, until it gives False.

    Now and then it calls `function(False)`, only to ask that.
    """
    hook = (function, pending_log)
    check(lib.aj_array_add_write_hook(array, helper.aj_python_hook, id(immortal(hook))))


def users_frame(packages: tuple[str, ...] = ()) -> tuple[FrameType, int]:
    """The nearest frame outside adjit and those packages, and its distance from the caller's."""
    frame, distance = sys._getframe(1), 0
    while frame.f_back and (
        frame.f_code.co_filename.startswith(_PACKAGE_FOLDER)
        or frame.f_globals.get("__name__", "").partition(".")[0] in packages
    ):
        frame, distance = frame.f_back, distance + 1
    return frame, distance


def warn(message: str) -> None:
    warnings.warn(message, errors.AdjitWarning, stacklevel=users_frame()[1] + 1)


def check(status: int) -> None:
    """Pass on what the last call logged, and raise its error if it failed."""
    failure = lib.aj_last_error().decode(errors="replace") if status else ""
    if pending_log:
        for level, item in pending_log.pop(get_ident(), ()):
            # If the status is good, Ctrl-C has kept the call that failed from being checked.
            if level == _RAISED or (level == _FAILED and status):
                raise item
            if level == _LOG_WARNING:
                warn(item.decode(errors="replace"))
            elif verbose and level > _RAISED:
                print(item.decode(errors="replace"))
    if status:
        raise _EXCEPTIONS.get(status, errors.Error)(failure)


def create(function: Any, *args: Any) -> int:
    """Call a function whose last parameter receives a handle. Zero stands for NULL."""
    handle = c_void_p()
    check(function(*args, ctypes.byref(handle)))
    return handle.value or 0


def take_text(function: Any, *args: Any) -> str:
    """Call a function whose last parameter receives a text, and release that."""
    address = create(function, *args)
    try:
        return ctypes.string_at(address).decode(errors="replace")
    finally:
        lib.aj_text_release(address)


class Owner:
    """Holds one reference to an object of the library's, and releases it when it dies."""

    _handle = 0

    def _own(self, handle: int, release: Any) -> None:
        # Kept here, since this module's names may be gone when the interpreter shuts down.
        self._release = release
        self._handle = handle

    def __del__(self) -> None:
        if self._handle:
            self._release(self._handle)

    def __reduce__(self) -> Any:
        raise errors.ArgumentTypeError(f"a {type(self).__name__} cannot be copied or pickled")


def describe(function: Any, handle: int, layout: type[Info]) -> Info:
    """Call a function that fills a struct which starts with its size."""
    info = layout(ctypes.sizeof(layout))
    check(function(handle, ctypes.byref(info)))
    return info


def address_of(buffer: Any) -> int:
    """The address of a writable, contiguous buffer."""
    try:
        return ctypes.addressof(_NO_BYTES.from_buffer(buffer))
    except ValueError:  # NumPy gives no buffer of bfloat16
        return int(buffer.ctypes.data)


_NO_BYTES = ctypes.c_char * 0
