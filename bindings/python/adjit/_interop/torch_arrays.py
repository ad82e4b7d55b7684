"""PyTorch's tensors, devices, dtypes and streams."""

from __future__ import annotations

import sys
import warnings
import weakref
from importlib import import_module
from typing import Any, cast

from adjit._arrays.array import array, require_array
from adjit._arrays.constants import as_constant
from adjit._core import native, untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError, Error
from adjit._core.native import lib
from adjit._core.recording import recording
from adjit._devices.device import Device, DeviceLike, get_device
from adjit._devices.stream import Stream, get_stream
from adjit._interop import streams, torch_gradients, torch_marks
from adjit._interop.dlpack import check_strides_for_torch, make_capsule, note_import, take_capsule
from adjit._types.annotations import element_type
from adjit._types.scalars import SCALAR_TYPES, dtype_to_numpy


def import_torch() -> Any:
    return import_module("torch")


def device_from_torch(torch_device: Any) -> Device:
    """The device that matches a torch.device or its name."""
    torch = import_torch()
    if not isinstance(torch_device, (str, torch.device)):
        raise ArgumentTypeError(f"expected a torch.device or its name, but got {torch_device!r}")
    place = torch.device(torch_device)
    if place.type == "cuda":
        index = torch.cuda.current_device() if place.index is None else place.index
        return get_device(f"cuda:{index}")
    return get_device(place.type)


def device_to_torch(warp_device: DeviceLike) -> str:
    """PyTorch's name for a device."""
    return get_device(warp_device).alias


def dtype_from_torch(torch_dtype: Any) -> Any:
    """The scalar type that matches a torch.dtype."""
    torch = import_torch()
    for scalar in SCALAR_TYPES:
        if getattr(torch, scalar.__name__) is torch_dtype:
            return scalar
    raise ArgumentTypeError(f"no scalar type matches {torch_dtype!r}")


def dtype_to_torch(warp_dtype: Any) -> Any:
    """The torch.dtype that matches a scalar type."""
    dtype_to_numpy(warp_dtype)
    return getattr(import_torch(), element_type(warp_dtype).__name__)


def current_stream(device: Device) -> int | None:
    """The CUstream that PyTorch now uses on the device. The CPU has none."""
    if device.is_cpu:
        return None
    return int(import_torch().cuda.current_stream(device.ordinal).cuda_stream)


def stream_from_torch(stream_or_device: Any = None) -> Stream:
    """A torch.cuda.Stream, or PyTorch's current stream on a device, as a Stream."""
    cuda = import_torch().cuda
    theirs = stream_or_device
    if not isinstance(theirs, cuda.Stream):
        theirs = cuda.current_stream(theirs.alias if isinstance(theirs, Device) else theirs)
    ours = Stream(device_from_torch(theirs.device), cuda_stream=theirs.cuda_stream)
    vars(ours)["_lender"] = theirs
    return ours


def stream_to_torch(stream_or_device: Stream | DeviceLike = None) -> Any:
    """A Stream, or the current stream of a device, as a torch.cuda.Stream."""
    cuda = import_torch().cuda
    ours = stream_or_device
    if not isinstance(ours, Stream):
        ours = get_stream(ours)
    if ours.cuda_stream <= streams.LEGACY_STREAM:
        return cuda.default_stream(ours.device.alias)
    theirs = cuda.ExternalStream(ours.cuda_stream, device=ours.device.alias)
    theirs._lender = ours
    return theirs


def refuse_tracing() -> None:
    """A trace would hold PyTorch's work alone, and the results of this one run as constants."""
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if import_torch().jit.is_tracing() or (proxies and proxies.get_proxy_mode() is not None):
        raise Error(
            "torch.jit.trace() and make_fx() cannot see adjit's work; call it outside the traced"
            " function, or use torch.compile(), which leaves it out of its graphs"
        )


def _count_writes(shared: array, tensor: Any, is_ours: bool) -> None:
    """Has PyTorch notice, as after its own work in place, if a tensor that it saved is changed."""
    torch = import_torch()
    if tensor.is_inference():
        return
    # A tensor over adjit's memory keeps that alive, and so its hooks too.
    find = weakref.ref(tensor) if is_ours else lambda twin=tensor.detach(): twin

    def hook(is_written: bool) -> bool:
        found = find()
        if found is not None and is_written:
            torch.autograd.graph.increment_version(found)
        return found is not None

    native.add_write_hook(shared._array_handle, hook)


def share_values(tensor: Any, dtype: Any = None, flags: int = 0) -> array:
    """An array over the tensor's memory. It shares no gradient and orders no stream."""
    torch = import_torch()
    if not isinstance(tensor, torch.Tensor):
        raise ArgumentTypeError(f"expected a torch.Tensor, but got {type(tensor).__name__}")
    if tensor.layout != torch.strided or tensor.is_neg():
        raise ArgumentError(
            "the tensor's memory does not hold its values; call to_dense() or resolve_neg() first"
        )
    device_from_torch(tensor.device)
    refuse_tracing()
    return take_capsule(torch.utils.dlpack.to_dlpack(tensor.detach()), dtype, flags)


def _own_gradient(tensor: Any) -> Any:
    with warnings.catch_warnings():
        # PyTorch warns of looking at the gradient of a tensor that is not a leaf.
        warnings.simplefilter("ignore")
        gradient = tensor.grad
    if gradient is None and tensor.requires_grad:
        gradient = tensor.grad = tensor.new_zeros(tensor.shape)
    return gradient


def share_tensor(
    tensor: Any, dtype: Any = None, requires_grad: bool | None = None, grad: Any = None
) -> array:
    """share_values(), and the gradient too."""
    shared = note_import(share_values(tensor, dtype), untracked.origin_of_input(tensor))
    _count_writes(shared, tensor, shared._is_alias())
    wanted = tensor.requires_grad if requires_grad is None else requires_grad
    if grad is None and not wanted:
        is_differentiated = recording.scopes and lib.aj_array_is_differentiated(
            shared._array_handle
        )
        if is_differentiated and (
            requires_grad is False
            or torch_marks.is_detached(tensor)
            or torch_gradients.shares_memory(tensor)
        ):
            return cast(array, as_constant(shared))
        shared.grad = None
    elif grad is not None:
        shared.grad = grad if isinstance(grad, array) else share_values(grad, shared.dtype)
    elif tensor.requires_grad or tensor.grad is not None:
        torch_gradients.check_may_share(tensor)
        gradient = _own_gradient(tensor)
        shared.grad = share_values(gradient, shared.dtype)
        torch_gradients.tie(tensor, gradient, shared.grad, current_stream)
    else:
        shared.requires_grad = True
    return shared


def from_torch(
    t: Any,
    dtype: Any = None,
    requires_grad: bool | None = None,
    grad: Any = None,
    *,
    retain_grad: bool = False,
) -> array:
    """An array over a tensor's memory. Later work waits for PyTorch's current stream.

    `dtype` is as for from_dlpack(). If the tensor requires a gradient, the array's is `t.grad`,
    which is made if need be. `requires_grad` overrides that, and `grad` gives another.
    """
    shared = share_tensor(t, dtype, requires_grad, grad)
    if retain_grad:
        shared.retain_grad = True
    streams.wait_for(shared.device, current_stream(shared.device))
    return shared


def _as_tensor(source: array) -> Any:
    if source._read_only:
        raise ArgumentError("PyTorch has no read-only tensors; share a clone() of the array")
    check_strides_for_torch(source)
    refuse_tracing()
    capsule = make_capsule(source, current_stream(source.device))
    return import_torch().utils.dlpack.from_dlpack(capsule)


def to_torch(a: array, requires_grad: bool | None = None) -> Any:
    """A tensor over an array's memory. PyTorch's current stream waits for the work queued so far.

    If the array has a gradient, that is the tensor's `grad`, unless `requires_grad` is False.
    """
    require_array(a, "the argument of to_torch()")
    tensor = _as_tensor(a)
    if recording.scopes and tensor.is_floating_point():
        torch_marks.mark_view(tensor, a)
    _count_writes(a, tensor, is_ours=True)
    if requires_grad is None:
        requires_grad = a.requires_grad and tensor.is_floating_point()
    tensor.requires_grad = requires_grad
    if requires_grad and a.requires_grad:
        torch_gradients.check_may_share(tensor)
        tensor.grad = gradient = _as_tensor(a.grad)
        torch_gradients.tie(tensor, gradient, a.grad, current_stream)
    return tensor
