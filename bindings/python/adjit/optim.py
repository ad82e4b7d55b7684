"""Optimisers that update arrays in place, on their own device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import adjit as wp
from adjit._arrays.array import require_array
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._types.composites import Composite, make_type

__all__ = ["SGD", "Adam"]


# A clock is an array on the device, so that a captured step counts each time its graph runs.
_STEPS, _MEAN_CORRECTION, _SQUARE_CORRECTION, _CLOCK_SIZE = range(4)


@wp.kernel
def _tick(clock: wp.array[wp.float64], betas: wp.vec2d) -> None:
    steps = clock[_STEPS] + 1.0
    clock[_STEPS] = steps
    clock[_MEAN_CORRECTION] = 1.0 / (1.0 - betas[0] ** steps)
    clock[_SQUARE_CORRECTION] = 1.0 / (1.0 - betas[1] ** steps)


@wp.kernel
def _adam_step(
    params: wp.array2d[Any],
    grads: wp.array2d[Any],
    means: wp.array2d[Any],
    squares: wp.array2d[Any],
    clock: wp.array[wp.float64],
    betas: wp.vec2d,
    lr: wp.float64,
    eps: wp.float64,
) -> None:
    i, j = wp.tid()
    real = means.dtype
    gradient = real(grads[i, j])
    mean = real(betas[0]) * means[i, j] + real(1.0 - betas[0]) * gradient
    square = real(betas[1]) * squares[i, j] + real(1.0 - betas[1]) * gradient * gradient
    means[i, j] = mean
    squares[i, j] = square
    spread = wp.sqrt(square * real(clock[_SQUARE_CORRECTION])) + real(eps)
    rate = real(lr * clock[_MEAN_CORRECTION])
    params[i, j] = params.dtype(real(params[i, j]) - rate * mean / spread)


@wp.kernel
def _sgd_step(
    params: wp.array2d[Any],
    grads: wp.array2d[Any],
    velocities: wp.array2d[Any],
    clock: wp.array[wp.float64],
    lr: wp.float64,
    momentum: wp.float64,
    dampening: wp.float64,
    weight_decay: wp.float64,
    nesterov: bool,
) -> None:
    i, j = wp.tid()
    real = velocities.dtype
    value = real(params[i, j])
    direction = real(grads[i, j]) + real(weight_decay) * value
    if momentum != 0.0:
        # The first velocity is the whole gradient.
        share = 1.0 - dampening if clock[_STEPS] > 1.0 else 1.0
        velocity = real(momentum) * velocities[i, j] + real(share) * direction
        velocities[i, j] = velocity
        direction = direction + real(momentum) * velocity if nesterov else velocity
    params[i, j] = params.dtype(value - real(lr) * direction)


def _scalar_type(dtype: Any) -> Any:
    return dtype._scalar_ if issubclass(dtype, Composite) else dtype


def _state_type(dtype: Any) -> Any:
    """float16 would flush squared gradients to zero, so its state is float32."""
    if _scalar_type(dtype) is not wp.float16:
        return dtype
    if dtype is wp.float16:
        return wp.float32
    return make_type(dtype._kind_(), wp.float32, dtype._shape_)


def _components(values: wp.array, like: wp.array) -> wp.array:
    """A view of the scalars, in two dimensions, so that one kernel serves every type."""
    scalar = _scalar_type(values.dtype)
    width = values.dtype._length_
    step = scalar._numpy_.itemsize
    if like.is_contiguous:
        return values.contiguous()._view(0, (1, values.size * width), None, scalar)
    return values._view(0, (values.size, width), (values.strides[0], step), scalar)


def _as_list(arrays: Iterable[wp.array], what: str) -> list[wp.array]:
    if isinstance(arrays, wp.array) or not isinstance(arrays, Iterable):
        raise ArgumentTypeError(f"an optimiser needs its {what} in a list, such as [x]")
    return list(arrays)


class _Optimizer:
    def __init__(self, params: Sequence[wp.array] | None, lr: float) -> None:
        self.lr = lr
        self._clocks: dict[wp.Device, wp.array] = {}
        self.params: list[wp.array] = []
        self.set_params([] if params is None else params)

    @property
    def t(self) -> int:
        """How many steps have been taken."""
        return max((int(clock[_STEPS]) for clock in self._clocks.values()), default=0)

    @t.setter
    def t(self, steps: int) -> None:
        for clock in self._clocks.values():
            clock.fill_(steps)

    def _betas(self) -> tuple[float, float]:
        return 0.0, 0.0

    def _states(self) -> list[list[wp.array]]:
        raise NotImplementedError

    def _update(self, param: wp.array, arrays: list[wp.array]) -> None:
        raise NotImplementedError

    def set_params(self, params: Sequence[wp.array]) -> None:
        """Optimise these arrays. The state is kept wherever shape, type and device still match."""
        params = _as_list(params, "parameters")
        for param in params:
            require_array(param, "a parameter")
            if not wp.types.type_is_float(_scalar_type(param.dtype)):
                raise ArgumentTypeError(f"only floats can be optimised, but got {param!r}")
            if param.ndim > 1 and not param.is_contiguous:
                raise ArgumentError("a parameter with several dimensions must be contiguous")
        self.params = params
        if new_devices := {param.device for param in params} - self._clocks.keys():
            steps = self.t
            for device in new_devices:
                self._clocks[device] = wp.full(_CLOCK_SIZE, steps, wp.float64, device)
        for states in self._states():
            earlier = dict(enumerate(states))
            states[:] = [_state_for(param, earlier.get(i)) for i, param in enumerate(params)]

    def reset_internal_state(self) -> None:
        """Start again, as if no step had been taken."""
        self.t = 0
        for states in self._states():
            for state in states:
                state.zero_()

    def step(self, grad: Sequence[wp.array]) -> None:
        """Take one step, given one gradient for each parameter."""
        grad = _as_list(grad, "gradients")
        if len(grad) != len(self.params):
            raise ArgumentError(f"step() needs {len(self.params)} gradients, but got {len(grad)}")
        for param, gradient in zip(self.params, grad, strict=True):
            require_array(gradient, "a gradient")
            if _description(gradient) != _description(param):
                raise ArgumentTypeError(f"{gradient!r} cannot be the gradient of {param!r}")
        for device, clock in self._clocks.items():
            wp.launch(_tick, 1, [clock, self._betas()], device=device, record_tape=False)
        for arrays in zip(self.params, grad, *self._states(), strict=True):
            param = arrays[0]
            views = [_components(values, param) for values in arrays]
            self._update(param, [*views, self._clocks[param.device]])


def _description(values: wp.array) -> tuple[Any, ...]:
    return values.shape, values.dtype, values.device


def _state_for(param: wp.array, earlier: wp.array | None) -> wp.array:
    wanted = (param.shape, _state_type(param.dtype), param.device)
    return earlier if earlier is not None and _description(earlier) == wanted else wp.zeros(*wanted)


class Adam(_Optimizer):
    """Adam (Kingma and Ba). `m` and `v` hold each parameter's first and second moments."""

    def __init__(
        self,
        params: Sequence[wp.array] | None = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        if not all(0 <= beta < 1 for beta in betas):
            raise ArgumentError(f"betas must be at least 0 and below 1, but got {betas}")
        self.beta1, self.beta2 = betas
        self.eps = eps
        self.m: list[wp.array] = []
        self.v: list[wp.array] = []
        super().__init__(params, lr)

    def _betas(self) -> tuple[float, float]:
        return self.beta1, self.beta2

    def _states(self) -> list[list[wp.array]]:
        return [self.m, self.v]

    def _update(self, param: wp.array, arrays: list[wp.array]) -> None:
        args = [*arrays, self._betas(), self.lr, self.eps]
        wp.launch(_adam_step, arrays[0].shape, args, device=param.device, record_tape=False)


class SGD(_Optimizer):
    """Gradient descent, with optional momentum and weight decay. `b` holds the velocities."""

    def __init__(
        self,
        params: Sequence[wp.array] | None = None,
        lr: float = 0.001,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ArgumentError("nesterov needs a positive momentum and no dampening")
        self.momentum = momentum
        self.dampening = dampening
        self.weight_decay = weight_decay
        self.nesterov = nesterov
        self.b: list[wp.array] = []
        super().__init__(params, lr)

    def _states(self) -> list[list[wp.array]]:
        return [self.b]

    def _update(self, param: wp.array, arrays: list[wp.array]) -> None:
        args = [*arrays, self.lr, self.momentum, self.dampening, self.weight_decay, self.nesterov]
        wp.launch(_sgd_step, arrays[0].shape, args, device=param.device, record_tape=False)
