"""DLPack and the array interfaces, with NumPy and CuPy as the other library."""

import ctypes
import gc
import os
import shutil
import subprocess
import sys
import threading
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest

import adjit as wp
from sharing_kernels import SLOW, fill_slowly, increment, lengths, square

SCALARS = ["bool", "float16", "float32", "float64"]
SCALARS += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]

needs_dlpack_1 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.2.5", reason="this NumPy has no writable DLPack 1"
)


def tensor_in(capsule, name):
    content = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return content(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


def snapshot_bytes(x):
    with wp.Tape() as tape:
        wp.launch(square, len(x), [x, wp.empty_like(x)])
    return tape.snapshot_bytes


@needs_dlpack_1
@pytest.mark.parametrize("name", SCALARS)
def test_each_scalar_type_goes_both_ways_through_numpy(name):
    host = np.arange(12).reshape(3, 4).astype(name)[::-1, 1::2]
    shared = wp.from_dlpack(host)
    assert (shared.dtype, shared.strides) == (getattr(wp, name), host.strides)
    back = np.from_dlpack(shared)
    assert back.__array_interface__ == host.__array_interface__


@pytest.mark.parametrize("dtype", [wp.vec3, wp.mat22d, wp.quath, wp.transform, wp.vec2i])
def test_components_become_axes_and_back(device, dtype):
    source = wp.ones((3, 2), dtype)[::2]
    scalars = wp.from_dlpack(source)
    assert scalars.shape == source.numpy().shape
    back = wp.from_dlpack(wp.to_dlpack(scalars), dtype)
    assert (back.ptr, back.shape, back.strides) == (source.ptr, source.shape, source.strides)
    assert (back.dtype, back.device) == (dtype, device)


def test_a_refused_capsule_can_still_be_consumed_once(device):
    capsule = wp.to_dlpack(wp.array([-1], wp.int32))
    with pytest.raises(TypeError, match="i32 cannot be an array of f32"):
        wp.from_dlpack(capsule, float)
    assert wp.from_dlpack(capsule, wp.uint32).list() == [2**32 - 1]
    with pytest.raises(ValueError, match="only once"):
        wp.from_dlpack(capsule)


def test_what_cannot_be_shared_is_refused():
    @wp.struct
    class Pair:
        first: float

    with pytest.raises(TypeError, match="__dlpack__ or a capsule, but got list"):
        wp.from_dlpack([1.0])
    with pytest.raises(TypeError, match="complex64"):
        wp.from_dlpack(np.zeros(2, np.complex64))
    with pytest.raises(TypeError, match=r"DLPack device \(4, 0\)"):
        wp.from_dlpack(SimpleNamespace(__dlpack__=None, __dlpack_device__=lambda: (4, 0)))
    with pytest.raises(BufferError, match="no type for Pair"):
        wp.zeros(2, Pair, device="cpu").__dlpack__()
    for stream in (0, 1, -2, "main"):
        with pytest.raises(TypeError, match="DLPack stream"):
            wp.zeros(2, device="cpu").__dlpack__(stream=stream)


def test_a_producer_without_versions_works(device):
    source = wp.array([1.0, 2.0], float)
    producer = SimpleNamespace(
        __dlpack__=lambda stream=None: source.__dlpack__(stream=stream),
        __dlpack_device__=source.__dlpack_device__,
    )
    assert wp.from_dlpack(producer).ptr == source.ptr


@needs_dlpack_1
def test_read_only_stays_read_only():
    host = np.ones(3, np.float32)
    host.flags.writeable = False
    shared = wp.from_dlpack(host)
    with pytest.raises(ValueError, match="read-only"):
        wp.launch(increment, 3, [shared], device="cpu")
    with pytest.raises(BufferError, match="read-only"):
        shared.__dlpack__()
    assert not np.from_dlpack(shared).flags.writeable
    assert not np.asarray(shared).flags.writeable
    assert shared.__array_interface__["data"] == (shared.ptr, True)


@needs_dlpack_1
def test_a_copy_is_made_only_when_allowed(device):
    source = wp.array([1.0, 2.0], float)
    host = np.from_dlpack(source, device="cpu", copy=True)
    host += 1
    assert (source.list(), host.tolist()) == ([1, 2], [2, 3])

    capsule = source.__dlpack__(max_version=(1, 3), copy=True)
    flags = ctypes.c_uint64.from_address(tensor_in(capsule, b"dltensor_versioned") + 24)
    assert flags.value == 2
    if device != "cpu":
        with pytest.raises(BufferError, match="without a copy"):
            source.__dlpack__(dl_device=(1, 0), copy=False)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_an_export_is_mapped_for_as_long_as_it_lives(device, max_version):
    x = wp.ones(4, requires_grad=True)
    capsule = x.__dlpack__(max_version=max_version)
    assert snapshot_bytes(x) == x.capacity
    del capsule
    assert snapshot_bytes(x) == 0


def test_numpys_view_is_mapped_for_as_long_as_it_lives():
    with wp.ScopedDevice("cpu"):
        x = wp.ones(4, requires_grad=True)
        view = np.asarray(x)
        assert snapshot_bytes(x) == x.capacity
        del view
        assert snapshot_bytes(x) == 0


@needs_dlpack_1
@pytest.mark.parametrize("way", ["import", "no copy", "export", "interface"])
def test_gradients_survive_the_other_librarys_writes(way):
    host = np.full(2, 3, np.float32)
    if way == "import":
        x = wp.from_dlpack(host)
    elif way == "no copy":
        x = wp.array(host, device="cpu", copy=False)
    else:
        x = wp.full(2, 3.0, device="cpu")
    x.requires_grad = True
    y = wp.zeros_like(x)
    with wp.Tape() as tape:
        wp.launch(square, 2, [x, y], device="cpu")
    if way == "export":
        host = np.from_dlpack(x)
    elif way == "interface":
        host = np.asarray(SimpleNamespace(__array_interface__=x.__array_interface__))
    host[:] = 100
    tape.backward(grads={y: wp.ones_like(y)})
    assert (x.list(), x.grad.list()) == ([100, 100], [6, 6])


def test_the_producer_lives_until_the_last_user_is_gone():
    host = np.ones(4, np.float32)
    alive = weakref.ref(host)
    capsule = wp.to_dlpack(wp.from_dlpack(host)[1:])
    del host
    gc.collect()
    assert alive() is not None
    del capsule
    assert alive() is None


def test_dropping_a_capsule_keeps_a_pending_exception():
    deleted = []
    host = np.ones(2, np.float32)

    def capsule():
        options = {"device": "cpu", "deleter": lambda *_: deleted.append(True)}
        return wp.to_dlpack(wp.array(ptr=host.ctypes.data, shape=2, dtype=float, **options))

    with pytest.raises(ZeroDivisionError):
        [capsule(), 1 / 0]
    assert deleted == [True]


TAKE_TENSOR = """
import ctypes, numpy as np, adjit as wp
host = np.ones(4, np.float32)
capsule = wp.array(host, device="cpu", copy=False).__dlpack__(max_version=(1, 0))
api = ctypes.PyDLL(None)
api.PyCapsule_GetPointer.restype = ctypes.c_void_p
tensor = api.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor_versioned")
api.PyCapsule_SetName(ctypes.py_object(capsule), None)
deleter = ctypes.c_void_p.from_address(tensor + 16)
"""


def test_the_deleter_runs_on_a_thread_without_the_gil():
    names = {}
    exec(TAKE_TENSOR, names)
    alive = weakref.ref(names.pop("host"))
    deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(names["deleter"].value)
    assert alive() is not None
    thread = threading.Thread(target=deleter, args=[names["tensor"]])
    thread.start()
    thread.join()
    assert alive() is None


def test_the_deleter_runs_after_python_has_exited():
    at_exit = "getattr(api, '__cxa_atexit')(deleter, ctypes.c_void_p(tensor), None)"
    command = [sys.executable, "-c", TAKE_TENSOR + at_exit]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")


def test_importing_adjit_loads_no_other_library():
    code = "import sys, adjit; adjit.from_torch, adjit.jax_function; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60).split()
    assert "adjit._interop.public" in loaded
    assert not {"torch", "jax"} & set(loaded)


def test_objects_with_only_an_interface_go_into_launch(device):
    name = "__array_interface__" if device == "cpu" else "__cuda_array_interface__"
    other = "__cuda_array_interface__" if device == "cpu" else "__array_interface__"
    points = wp.array([[3, 4, 0], [9, 9, 9], [0, 0, 2]], wp.vec3)[::2]
    out = wp.zeros(2)
    assert not hasattr(points, other)
    plain = [SimpleNamespace(**{name: getattr(each, name)}) for each in (points, out)]
    wp.launch(lengths, 2, plain)
    assert out.list() == [5, 2]

    doubles = wp.zeros(2, wp.float64)
    with pytest.raises(TypeError, match="'x' of kernel 'increment': an array of float64"):
        wp.launch(increment, 2, [SimpleNamespace(**{name: getattr(doubles, name)})])


def test_the_protocols_order_another_stream(device):
    if device == "cpu":
        pytest.skip("the CPU has no streams")
    other = wp.Stream()
    x, y = wp.zeros(1), wp.zeros(1)
    for value in (2.0, 3.0):
        wp.launch(fill_slowly, 1, [x, value, SLOW])
        with wp.ScopedStream(other, sync_enter=False):
            named = SimpleNamespace(__cuda_array_interface__=y.__cuda_array_interface__)
        shared = wp.from_dlpack(x.__dlpack__(stream=other.cuda_stream))
        wp.launch(square, 1, [shared, y], stream=other)
        wp.launch(increment, 1, [named])
        with wp.ScopedStream(other, sync_enter=False):
            assert y.list() == [value**2 + 1]


def test_a_generic_parameter_tells_arrays_from_numpy_scalars(device):
    @wp.kernel
    def store(out: Any, value: Any):
        out[0] = value

    out = wp.zeros(1, wp.float64)
    producer = SimpleNamespace(__dlpack__=out.__dlpack__, __dlpack_device__=out.__dlpack_device__)
    wp.launch(store, 1, [producer, np.float64(2.5)])
    assert out.list() == [2.5]


SAME_AS_DLPACK = """
#define DLManagedTensor OurLegacy
#define DLManagedTensorVersioned OurVersioned
#include "runtime/api/dlpack.h"
#undef DLManagedTensor
#undef DLManagedTensorVersioned
#include <ATen/dlpack.h>
#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #theirs);
#define FIELD(ours, theirs, name) SAME(offsetof(ours, name), offsetof(theirs, name)) \\
    SAME(sizeof(((ours *)0)->name), sizeof(((theirs *)0)->name))
"""


def test_our_declarations_are_dlpacks():
    import importlib.util

    torch = importlib.util.find_spec("torch")
    if torch is None or not shutil.which("cc"):
        pytest.skip("needs a C compiler and PyTorch's copy of dlpack.h")
    fields = {
        "dl_tensor, DLTensor": "data device.device_type device.device_id ndim dtype.code dtype.bits"
        " dtype.lanes shape strides byte_offset",
        "dl_legacy, DLManagedTensor": "dl_tensor manager_ctx deleter",
        "dl_versioned, struct DLManagedTensorVersioned": "version.major version.minor manager_ctx"
        " deleter flags dl_tensor",
    }
    kinds = "CPU CUDA CUDA_Host CUDA_Managed Int UInt Float Bfloat Complex Bool"
    checks = [f"FIELD({pair}, {name})" for pair in fields for name in fields[pair].split()]
    checks += [f"SAME(DL_{name.upper()}, kDL{name.replace('_', '')})" for name in kinds.split()]
    checks += ["SAME(DL_MAJOR_VERSION, DLPACK_MAJOR_VERSION)"]
    checks += ["SAME(DL_FLAG_READ_ONLY, DLPACK_FLAG_BITMASK_READ_ONLY)"]
    root = os.path.join(os.path.dirname(__file__), "..", "..")
    headers = os.path.join(os.path.dirname(torch.origin), "include")
    command = ["cc", "-fsyntax-only", "-xc", "-I", root, "-I", headers, "-"]
    source = SAME_AS_DLPACK + "\n".join(checks)
    result = subprocess.run(command, input=source, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr


@pytest.fixture
def cupy(device):
    if device == "cpu":
        pytest.skip("CuPy has no CPU arrays")
    module = pytest.importorskip("cupy")
    with module.cuda.Device(wp.get_device(device).ordinal):
        yield module


def test_cupy_shares_memory_both_ways(device, cupy):
    theirs = cupy.asarray(np.array([[3, 4, 0], [0, 0, 2]], np.float32))
    ours = wp.zeros(2)
    wp.launch(lengths, 2, [theirs, ours])
    for view in (cupy.asarray(ours), cupy.from_dlpack(ours)):
        assert (view.data.ptr, view.tolist()) == (ours.ptr, [5, 2])
    wp.launch(increment, 2, [theirs[:, 0]])
    assert theirs.tolist() == [[4, 4, 0], [1, 0, 2]]
    assert wp.from_dlpack(theirs).ptr == theirs.data.ptr
    assert wp.array(theirs, wp.vec3, copy=False).ptr == theirs.data.ptr
    assert wp.array(theirs, device="cpu").list() == [4, 4, 0, 1, 0, 2]


def test_memory_is_not_reused_while_cupys_stream_reads_it(device, cupy):
    source = """extern "C" __global__ void read_late(volatile float *x, float *out) {
        for (long long start = clock64(); clock64() - start < 400000000;) {}
        out[0] = x[0];
    }"""
    read_late, out = cupy.RawKernel(source, "read_late"), cupy.zeros(1, np.float32)
    for _ in range(2):
        ours = wp.full(1024, 5.0)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            read_late((1,), (1,), (cupy.asarray(ours), out))
        del ours
        successors = [wp.zeros(1024) for _ in range(8)]
        stream.synchronize()
        assert (out.item(), successors[0][0]) == (5, 0)


def test_cupys_stream_waits_for_a_launch(device, cupy):
    with cupy.cuda.Stream(non_blocking=True):
        theirs = cupy.zeros(4, np.float32)
        for value in (1.0, 2.0):
            wp.launch(fill_slowly, 4, [theirs, value, SLOW])
            assert theirs.tolist() == [value] * 4
