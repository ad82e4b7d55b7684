"""Optimisers that update arrays in place, on their own device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import adjit as wp
from adjit._arrays.array import require_array
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import lib
from adjit._types.composites import Composite, make_type

_Optimised: TypeAlias = "wp.array | wp.Parameter"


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
    weight_decay: wp.float64,
    shrinkage: wp.float64,
) -> None:
    i, j = wp.tid()
    real = means.dtype
    value = real(params[i, j])
    gradient = real(grads[i, j])
    if weight_decay != 0.0:
        gradient += real(weight_decay) * value
    mean = real(betas[0]) * means[i, j] + real(1.0 - betas[0]) * gradient
    square = real(betas[1]) * squares[i, j] + real(1.0 - betas[1]) * gradient * gradient
    means[i, j] = mean
    squares[i, j] = square
    spread = wp.sqrt(square * real(clock[_SQUARE_CORRECTION])) + real(eps)
    rate = real(lr * clock[_MEAN_CORRECTION])
    params[i, j] = params.dtype(real(1.0 - shrinkage) * value - rate * mean / spread)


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


def _as_list(arrays: Iterable[Any], what: str) -> list[Any]:
    if isinstance(arrays, wp.array) or not isinstance(arrays, Iterable):
        raise ArgumentTypeError(f"an optimiser needs its {what} in a list, such as [x]")
    return list(arrays)


class _Optimizer:
    def __init__(self, params: Sequence[_Optimised] | None, lr: float) -> None:
        self.lr = lr
        self._clocks: dict[wp.Device, wp.array] = {}
        self.params: list[Any] = []
        self._arrays: list[wp.array] = []  # the same, with an array in place of each Parameter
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

    def set_params(self, params: Sequence[_Optimised]) -> None:
        """Optimise these. The state is kept wherever shape, type and device still match."""
        given = _as_list(params, "parameters")
        arrays = [_as_array(each.value, each) if _is_value(each) else each for each in given]
        for param in arrays:
            require_array(param, "a parameter")
            if not wp.types.type_is_float(_scalar_type(param.dtype)):
                raise ArgumentTypeError(f"only floats can be optimised, but got {param!r}")
            if param.ndim > 1 and not param.is_contiguous:
                raise ArgumentError("a parameter with several dimensions must be contiguous")
        self.params, self._arrays = given, arrays
        if new_devices := {param.device for param in arrays} - self._clocks.keys():
            steps = self.t
            for device in new_devices:
                self._clocks[device] = wp.full(_CLOCK_SIZE, steps, wp.float64, device)
        for states in self._states():
            earlier = dict(enumerate(states))
            states[:] = [_state_for(param, earlier.get(i)) for i, param in enumerate(arrays)]

    def reset_internal_state(self) -> None:
        """Start again, as if no step had been taken."""
        self.t = 0
        for states in self._states():
            for state in states:
                state.zero_()

    def zero_grad(self) -> None:
        """Clear the gradient of each parameter that has one."""
        for param in self.params:
            if _is_value(param):
                param.zero_grad()
            elif param.grad is not None:
                param.grad.zero_()

    def _gradients(self, grad: Sequence[Any] | None) -> list[Any]:
        given = [each.grad for each in self.params] if grad is None else _as_list(grad, "gradients")
        if len(given) != len(self.params):
            raise ArgumentError(f"step() needs {len(self.params)} gradients, but got {len(given)}")
        pairs = zip(given, self.params, strict=True)
        return [_as_array(each, param) if _is_value(param) else each for each, param in pairs]

    def step(self, grad: Sequence[Any] | None = None) -> None:
        """Take one step, given one gradient for each parameter, or by default its own."""
        pairs = zip(self.params, self._arrays, strict=True)
        values = {param: holder for param, holder in pairs if _is_value(param)}
        if values and lib.aj_is_capturing():
            raise ArgumentError("a graph cannot change a Parameter; keep the value in an array")
        grad = self._gradients(grad)
        for param, holder in values.items():
            holder.fill_(param.value)
        for param, gradient in zip(self._arrays, grad, strict=True):
            if gradient is None:
                raise ArgumentTypeError("a gradient is None; give its array requires_grad=True")
            require_array(gradient, "a gradient")
            if _description(gradient) != _description(param):
                raise ArgumentTypeError(f"{gradient!r} cannot be the gradient of {param!r}")
        for device, clock in self._clocks.items():
            wp.launch(_tick, 1, [clock, self._betas()], device=device, record_tape=False)
        for arrays in zip(self._arrays, grad, *self._states(), strict=True):
            param = arrays[0]
            views = [_components(values, param) for values in arrays]
            self._update(param, [*views, self._clocks[param.device]])
        for parameter, holder in values.items():
            kind = float if type(parameter.value) is int else type(parameter.value)
            parameter.value = kind(holder.item())


def _is_value(param: Any) -> bool:
    return isinstance(param, wp.Parameter)


def _as_array(value: Any, of: wp.Parameter) -> wp.array:
    return wp.full(1, value, of._gradient.dtype, "cpu")


def _description(values: wp.array) -> tuple[Any, ...]:
    return values.shape, values.dtype, values.device


def _state_for(param: wp.array, earlier: wp.array | None) -> wp.array:
    wanted = (param.shape, _state_type(param.dtype), param.device)
    return earlier if earlier is not None and _description(earlier) == wanted else wp.zeros(*wanted)


class Adam(_Optimizer):
    """Adam (Kingma and Ba). `m` and `v` hold each parameter's first and second moments.

    `weight_decay` adds that multiple of a parameter to its gradient. If it is decoupled, as in
    AdamW, each step instead shrinks the parameter by `lr * weight_decay`.
    """

    def __init__(
        self,
        params: Sequence[_Optimised] | None = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        decoupled_weight_decay: bool = False,
    ) -> None:
        if not all(0 <= beta < 1 for beta in betas):
            raise ArgumentError(f"betas must be at least 0 and below 1, but got {betas}")
        self.beta1, self.beta2 = betas
        self.eps = eps
        self.weight_decay = weight_decay
        self.decoupled_weight_decay = decoupled_weight_decay
        self.m: list[wp.array] = []
        self.v: list[wp.array] = []
        super().__init__(params, lr)

    def _betas(self) -> tuple[float, float]:
        return self.beta1, self.beta2

    def _states(self) -> list[list[wp.array]]:
        return [self.m, self.v]

    def _update(self, param: wp.array, arrays: list[wp.array]) -> None:
        decays = (
            (0.0, self.lr * self.weight_decay)
            if self.decoupled_weight_decay
            else (self.weight_decay, 0.0)
        )
        args = [*arrays, self._betas(), self.lr, self.eps, *decays]
        wp.launch(_adam_step, arrays[0].shape, args, device=param.device, record_tape=False)


class SGD(_Optimizer):
    """Gradient descent, with optional momentum and weight decay. `b` holds the velocities."""

    def __init__(
        self,
        params: Sequence[_Optimised] | None = None,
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
