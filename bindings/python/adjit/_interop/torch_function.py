"""A function that launches kernels, as a differentiable PyTorch operation."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from adjit._arrays.array import allocate, array
from adjit._arrays.copying import copy
from adjit._core import native
from adjit._core.errors import ArgumentError, GradientError
from adjit._core.native import lib
from adjit._devices.device import Device, get_device
from adjit._interop import torch_arrays, torch_gradients
from adjit._interop.dlpack import make_capsule
from adjit._interop.interfaces import scalar_shape
from adjit._interop.streams import in_order_with, wait_for
from adjit._interop.torch_arrays import (
    device_from_torch,
    import_torch,
    share_values,
)
from adjit._interop.wrapped import Wrapped, has_floats
from adjit._run.tape import Tape


def _plain(tensor: Any) -> Any:
    return tensor.resolve_neg().contiguous()


def _share_input(tensor: Any, dtype: Any) -> array:
    return share_values(tensor, dtype, native.READ_ONLY)


def _share_seed(gradient: Any, dtype: Any) -> array:
    """That of a sum has zero strides, which scalars can keep."""
    return share_values(_plain(gradient) if dtype._shape_ else gradient.resolve_neg(), dtype)


class _Call:
    """One call's forward and backward. Each acts as if it were queued on PyTorch's stream."""

    def __init__(
        self, function: Wrapped, tensors: Mapping[str, Any], constants: Mapping[str, Any]
    ) -> None:
        self._function = function
        self._constants = constants
        self.device = self._device_of(tensors)
        self._shapes = {name: tensor.shape for name, tensor in tensors.items()}
        self._recording = import_torch().is_grad_enabled()
        self._wanted = {name for name in tensors if self._recording and tensors[name].requires_grad}
        self._tape = Tape()
        self._inputs: dict[str, array] = {}
        self._outputs: list[array] = []
        self.is_bare = False

    def _device_of(self, tensors: Mapping[str, Any]) -> Device:
        devices = {device_from_torch(tensor.device) for tensor in tensors.values()}
        if len(devices) > 1:
            raise ArgumentError(
                f"{self._function.name}() needs its tensors on one device, but they are on"
                f" {' and '.join(sorted(map(str, devices)))}"
            )
        return devices.pop() if devices else get_device()

    def _stream(self) -> int | None:
        return torch_arrays.current_stream(self.device)

    def _new_tensor(self, model: array) -> tuple[Any, array]:
        """Memory for a copy of `model`, as a tensor and as an array.

        On the CPU it is adjit's, whose large blocks are used again and do not fragment the heap.
        """
        torch = import_torch()
        if self.device.is_cpu:
            capsule = make_capsule(
                allocate(model.dtype, model.shape, self.device, native.UNINITIALIZED)
            )
            tensor = torch.utils.dlpack.from_dlpack(capsule)
        else:
            dtype = getattr(torch, model.dtype._numpy_.name)
            tensor = torch.empty(scalar_shape(model), dtype=dtype, device=self.device.alias)
        shared = share_values(tensor, model.dtype)
        # No tape needs these values, so it does not matter who writes them later.
        lib.aj_array_unmap(shared._array_handle)
        return tensor, shared

    def _copy_out(self, sources: Sequence[array], with_grad: bool) -> tuple[list[Any], list[array]]:
        pairs = [self._new_tensor(source) for source in sources]
        # The memory may have been in use on PyTorch's stream until just now.
        wait_for(self.device, self._stream())
        for source, (_, shared) in zip(sources, pairs, strict=True):
            shared.requires_grad = with_grad and has_floats(shared)
            copy(shared, source)
        return [tensor for tensor, _ in pairs], [shared for _, shared in pairs]

    def _run(self) -> tuple[list[array], bool]:
        arguments = {**self._constants, **self._inputs}
        if not self._recording:
            return self._function.call(arguments, self.device)
        # With gradients off, what the function computes from a parameter would pass for a constant.
        with (
            import_torch().enable_grad(),
            torch_gradients.kept_off(self._tape, self._function.name),
        ):
            return self._function.call(arguments, self.device)

    def forward(self, tensors: Sequence[Any]) -> list[Any]:
        plain = [_plain(tensor) for tensor in tensors]
        with in_order_with(self.device, self._stream()):
            for name, tensor in zip(self._shapes, plain, strict=True):
                self._inputs[name] = self._function.share(name, _share_input, tensor)
                self._inputs[name].grad = None  # The memory may be that of one of adjit's arrays.
                self._inputs[name].requires_grad = name in self._wanted
            with self._tape if self._wanted else nullcontext():
                results, self.is_bare = self._run()
                outputs, self._outputs = self._copy_out(results, bool(self._wanted))
        return outputs

    def backward(self, gradients: Sequence[Any]) -> list[Any]:
        seeds = {
            output: _share_seed(gradient, output.dtype)
            for output, gradient in zip(self._outputs, gradients, strict=True)
            if gradient is not None and has_floats(output)
        }
        names = [name for name in self._inputs if name in self._wanted]
        with in_order_with(self.device, self._stream()):
            self._tape.zero()
            self._tape.backward(grads=seeds)
            tensors, _ = self._copy_out([self._inputs[name].grad for name in names], False)
        found = dict(zip(names, tensors, strict=True))
        return [
            found[name].view(shape) if name in found else None
            for name, shape in self._shapes.items()
        ]

    def release(self) -> None:
        self._tape, self._inputs, self._outputs = Tape(), {}, []


def _forward(context: Any, call: _Call, *tensors: Any) -> tuple[Any, ...]:
    """Gives the results and then an anchor, through which backward depends on the inputs.

    Keeping the inputs would leak with `x += f(x)`, and saving them would forbid it.
    """
    outputs = call.forward(tensors)
    anchor = import_torch().empty(0, device=call.device.alias)
    context.call = call
    context.save_for_backward(anchor)
    context.set_materialize_grads(False)
    context.mark_non_differentiable(*(out for out in outputs if not out.is_floating_point()))
    return (*outputs, anchor)


def _backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
    # As an operation of its own that depends on the inputs and seeds, so that a second derivative
    # is an error. With PyTorch's once_differentiable it can be a silent zero.
    (anchor,) = context.saved_tensors
    gradients = _gradient_operation().apply(context.call, anchor, *seeds[:-1])
    # Like PyTorch's own saved tensors, the tape goes unless backward was told to retain the graph.
    if not import_torch()._C._autograd._get_current_graph_task_keep_graph():
        context.call.release()
    return (None, *gradients)


def _first_derivative(_context: Any, call: _Call, _anchor: Any, *seeds: Any) -> tuple[Any, ...]:
    return tuple(call.backward(seeds))


def _second_derivative(_context: Any, *_seeds: Any) -> None:
    raise GradientError("an operation from torch_function() has no second derivative")


def _operation(name: str, forward: Any, backward: Any) -> Any:
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(name, (import_torch().autograd.Function,), methods)


@functools.cache
def _gradient_operation() -> Any:
    return _operation("AdjitGradient", _first_derivative, _second_derivative)


def torch_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function from arrays to arrays into a differentiable one from tensors to tensors.

    Each tensor arrives as a read-only array, with the element type that its parameter's annotation
    gives, if any. Other arguments pass through. The function runs on the tensors' device, and
    returns an array or a tuple of arrays, which are copied into new tensors.
    """
    torch = import_torch()
    wrapped = Wrapped(function)
    operation = _operation(wrapped.name, _forward, _backward)

    @functools.wraps(function)
    def apply(*args: Any, **kwargs: Any) -> Any:
        torch_arrays.refuse_tracing()
        tensors, constants = wrapped.split(wrapped.bind(args, kwargs), torch.Tensor)
        call = _Call(wrapped, tensors, constants)
        outputs = operation.apply(call, *tensors.values())[:-1]
        return outputs[0] if call.is_bare else outputs

    return apply
