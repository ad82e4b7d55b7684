"""A function that launches kernels, as a JAX function that works under jit, grad and vmap.

XLA calls back with its own buffers, on any thread. No tape can pass through a compiled
program, so backward runs the function again, this time recording.
"""

from __future__ import annotations

import functools
import gc
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from adjit._arrays.array import array
from adjit._arrays.copying import clone, copy
from adjit._core import native
from adjit._core.errors import ArgumentError, ArgumentTypeError, GradientError
from adjit._core.native import lib
from adjit._core.recording import recording
from adjit._devices.device import Device
from adjit._interop.difference import difference
from adjit._interop.dlpack import device_at, take_capsule
from adjit._interop.jax_arrays import import_jax
from adjit._interop.streams import in_order_with
from adjit._interop.wrapped import Wrapped, has_floats
from adjit._run.tape import Tape
from adjit._types.scalars import is_real

_KEPT_OPERATIONS = 64
_TOLERANCE = 64  # in roundings

# The name, _distinction() and value of each argument that is not an array.
_Constants: TypeAlias = tuple[tuple[str, Any, Any], ...]

# The current device belongs to the process, so callbacks take turns.
_turn = threading.RLock()


def _share(buffer: Any, dtype: Any, flags: int = 0) -> array:
    shared = take_capsule(buffer.__dlpack__(), dtype, flags)
    # XLA leaves the buffer alone during the callback, which no tape outlives.
    lib.aj_array_unmap(shared._array_handle)
    shared.grad = None  # The memory may be that of one of adjit's arrays.
    return shared


def _share_input(buffer: Any, dtype: Any) -> array:
    return _share(buffer, dtype, native.READ_ONLY)


def _is_float(value: Any) -> bool:
    return is_real(np.dtype(value.dtype))


def _lifetimes(arrays: dict[str, array]) -> dict[str, Any]:
    """For each array over XLA's own memory, an object that lives as long as any view of that."""
    hooks = {name: lambda _: True for name, shared in arrays.items() if not shared._is_alias()}
    for name, hook in hooks.items():
        native.add_write_hook(arrays[name]._array_handle, hook)
    return hooks


def _varying_like(values: Any, models: Any) -> Any:
    """Under shard_map(), has each value vary over every axis of the mesh that any model does.

    Then JAX sums the gradient of a replicated argument over the shards.
    """
    jax = import_jax()
    axes = {axis for model in jax.tree.leaves(models) for axis in _varying_axes(model)}

    def vary(value: Any) -> Any:
        missing = tuple(sorted(axes - _varying_axes(value), key=str))
        return jax.lax.pcast(value, missing, to="varying") if missing else value

    return jax.tree.map(vary, values)


def _varying_axes(value: Any) -> frozenset[Any]:
    return frozenset(import_jax().typeof(value).manual_axis_type.varying)


@contextmanager
def _callback_on(context: Any, buffer: Any) -> Iterator[Device]:
    device = device_at(buffer.__dlpack_device__())
    with _turn, in_order_with(device, context.stream if device.is_cuda else None):
        yield device


def _apart_from_caller(callback: Callable[..., None]) -> Callable[..., None]:
    """The caller's tape, capture or forward mode would keep XLA's buffers after they are gone."""

    def run(*arguments: Any) -> None:
        if recording.tape() is None and not lib.aj_is_capturing() and not lib.aj_is_forward():
            callback(*arguments)
            return
        with ThreadPoolExecutor(1) as thread:
            thread.submit(callback, *arguments).result()

    return run


class _Operation:
    """The function with its constants and outputs settled, from JAX arrays to a list of them."""

    def __init__(
        self, function: Wrapped, names: Sequence[str], constants: _Constants, outputs: Sequence[Any]
    ) -> None:
        self._function = function
        self._names = names
        self._constants = {name: value for name, _, value in constants}
        self._outputs = list(outputs)
        self.apply = import_jax().custom_vjp(self._forward)
        self.apply.defvjp(self._forward_and_save, self._backward)

    @staticmethod
    def _call_back(callback: Callable[..., None], outputs: Any, *inputs: Any) -> Any:
        buffer_callback = import_jax("experimental.buffer_callback").buffer_callback
        results = buffer_callback(callback, outputs, vmap_method="sequential")(*inputs)
        return _varying_like(results, inputs)

    def _forward(self, inputs: list[Any]) -> Any:
        return self._call_back(self._run_forward, self._outputs, inputs)

    def _forward_and_save(self, inputs: list[Any]) -> Any:
        results = self._forward(inputs)
        return results, (inputs, results)

    def _backward(self, saved: tuple[list[Any], ...], cotangents: list[Any]) -> tuple[list[Any]]:
        """None stands for what an integer has in place of a gradient."""
        inputs, results = saved
        shapes = [_shape_of(value) if _is_float(value) else None for value in inputs]
        if all(shape is None for shape in shapes):
            return (shapes,)
        pairs = zip(cotangents, self._outputs, strict=True)
        seeds = [cotangent if _is_float(output) else None for cotangent, output in pairs]
        return (self._call_back(self._run_backward, shapes, inputs, results, seeds),)

    def _share_inputs(self, buffers: Sequence[Any]) -> dict[str, array]:
        pairs = zip(self._names, buffers, strict=True)
        return {name: self._function.share(name, _share_input, buffer) for name, buffer in pairs}

    def _results(self, inputs: dict[str, array], device: Device) -> list[array]:
        results, _ = self._function.call({**self._constants, **inputs}, device)
        if len(results) != len(self._outputs):
            raise ArgumentError(
                f"{self._function.name}() returned {len(results)} arrays, not"
                f" {len(self._outputs)}; say what it returns with `outputs`"
            )
        for result, output in zip(results, self._outputs, strict=True):
            self._function.check_result(result, output.shape, output.dtype)
        return results

    def _write_results(self, outputs: list[Any], arrays: dict[str, array], device: Device) -> None:
        for output, result in zip(outputs, self._results(arrays, device), strict=True):
            copy(_share(output, result.dtype), result)

    @_apart_from_caller
    def _run_forward(self, context: Any, outputs: list[Any], inputs: list[Any]) -> None:
        with _callback_on(context, outputs[0]) as device:
            arrays = self._share_inputs(inputs)
            kept = weakref.WeakValueDictionary(_lifetimes(arrays))
            self._write_results(outputs, arrays, device)
        del arrays
        if kept:
            gc.collect()  # Only garbage may be holding it.
        if kept:
            raise ArgumentError(
                f"{self._function.name}() kept its argument '{min(kept)}', or a view of it, whose"
                " memory JAX takes back when the function returns; keep a clone() of it"
            )

    def _check_repeated(self, earlier: Any, index: int, result: array, rerun: Any) -> None:
        """A GPU's sums differ from run to run, by as much as one more run shows."""
        change, size = difference(_share(earlier, result.dtype), result)
        if change <= _TOLERANCE * np.finfo(result.dtype._numpy_).eps * size:
            return
        if result.device.is_cpu or change > _TOLERANCE * difference(rerun()[index], result)[0]:
            raise GradientError(
                f"{self._function.name}() gave other results when backward ran it again, so"
                " something that it uses has changed; pass that as an argument"
            )

    @_apart_from_caller
    def _run_backward(
        self, context: Any, gradients: list[Any], inputs: list[Any], earlier: Any, seeds: Any
    ) -> None:
        with _callback_on(context, inputs[0]) as device:
            arrays = self._share_inputs(inputs)
            for shared, gradient in zip(arrays.values(), gradients, strict=True):
                if gradient is not None:
                    shared.grad = _share(gradient, shared.dtype)
                    shared.grad.zero_()
            with Tape() as tape:
                # Results may overlap each other or an input, so each is seeded through a copy.
                results = self._results(arrays, device)
                starts = {
                    clone(result, requires_grad=True): _share(seed, result.dtype)
                    for result, seed in zip(results, seeds, strict=True)
                    if has_floats(result)
                }
            for index, result in enumerate(results):
                if has_floats(result):
                    rerun = functools.partial(self._results, arrays, device)
                    self._check_repeated(earlier[index], index, result, rerun)
            tape.zero()
            tape.backward(grads=starts)


def _shape_of(model: Any) -> Any:
    jax = import_jax()
    return jax.ShapeDtypeStruct(np.shape(model), jax.dtypes.canonicalize_dtype(model.dtype))


def _describe_outputs(name: str, described: Any) -> tuple[Any, ...]:
    models = described if isinstance(described, (tuple, list)) else [described]
    if not models or not all(hasattr(model, "shape") for model in models):
        raise ArgumentTypeError(
            f"the `outputs` of {name}() must give a JAX array or jax.ShapeDtypeStruct, or a tuple"
            f" of them, not {described!r}"
        )
    return tuple(map(_shape_of, models))


def _distinction(value: Any) -> Any:
    """What tells apart equal values that act differently, such as 1 and 1.0, or 0.0 and -0.0."""
    return repr(value) if isinstance(value, (float, np.generic, tuple)) else None, type(value)


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def jax_function(function: Callable[..., Any] | None = None, *, outputs: Any = None) -> Any:
    """Turn a function from arrays to arrays into a differentiable one on JAX arrays.

    Arguments and results are as for torch_function(). `outputs` gives the results' shapes and
    dtypes: a jax.ShapeDtypeStruct, a tuple of them, or a function of the same arguments that
    returns such. By default there is one result, like the first array argument.
    """
    if function is None:
        return functools.partial(jax_function, outputs=outputs)
    jax = import_jax()
    wrapped = Wrapped(function)
    # XLA compiles again for each new callback.
    kept_operation: Any = functools.lru_cache(_KEPT_OPERATIONS)(_Operation)

    @functools.wraps(function)
    def apply(*args: Any, **kwargs: Any) -> Any:
        arguments = wrapped.bind(args, kwargs)
        for name, value in arguments.items():
            is_number = isinstance(value, (int, float, np.generic))
            if isinstance(value, np.ndarray) or (is_number and wrapped.wants_array(name)):
                arguments[name] = jax.numpy.asarray(value)
        arrays, others = wrapped.split(arguments, jax.Array)
        described = outputs(*arguments.values()) if callable(outputs) else outputs
        if outputs is None:
            described = next(iter(arrays.values()), None)

        constants = tuple((name, _distinction(value), value) for name, value in others.items())
        make = kept_operation if _is_hashable(constants) else _Operation
        operation = make(
            wrapped, tuple(arrays), constants, _describe_outputs(wrapped.name, described)
        )
        inputs = list(arrays.values())
        results = operation.apply(_varying_like(inputs, inputs))
        return tuple(results) if isinstance(described, (tuple, list)) else results[0]

    return apply
