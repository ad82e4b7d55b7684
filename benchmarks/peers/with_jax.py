"""JAX under jit. Backward is the compiled vector-Jacobian product, which recomputes what it needs
as the others do, but returns new gradients where they add to old ones."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.problems import Array, Problem


def axpy(x: Any, y: Any, a: float) -> Any:
    return a * x + y


def activation(x: Any) -> Any:
    return jnp.tanh(x) * jnp.exp(-x * x) + jnp.sin(x)


def wave(u: Any, prev: Any, c: float) -> Any:
    inner = u[1:-1, 1:-1]
    laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * inner
    return jnp.pad(2 * inner - prev[1:-1, 1:-1] + c * laplacian, 1)


def nbody(x: Any, n: int) -> Any:
    # With the components apart, XLA vectorises over bodies and not over three floats.
    d = [along[None, :] - along[:, None] for along in x.T]
    r2 = sum(along * along for along in d) + 0.01
    return jnp.stack([(along / (r2 * jnp.sqrt(r2))).sum(axis=1) for along in d], axis=1)


def springs(x: Any, ends: Any, k: float) -> Any:
    a, b = ends.T
    d = x[a] - x[b]
    length = jnp.linalg.norm(d, axis=1, keepdims=True)
    f = d * (k * (length - 0.9) / length)
    return jnp.zeros_like(x).at[a].add(-f).at[b].add(f)


def elastic(strain: Any, mu: float, lam: float) -> Any:
    log_j = jnp.log((strain[:, 0] * jnp.cross(strain[:, 1], strain[:, 2])).sum(axis=1))
    stretch = (strain * strain).sum(axis=(1, 2))
    return (0.5 * mu * (stretch - 3) - mu * log_j + 0.5 * lam * log_j * log_j).sum(keepdims=True)


def fit(x: Any, y: Any, w: Any) -> Any:
    error = sum(weight * jnp.tanh(slope * x + bias) for slope, bias, weight in w) - y
    return (error * error).sum(keepdims=True)


def pendulum(start: Any, steps: int) -> Any:
    def step(_: int, state: Any) -> Any:
        angle, speed = state
        speed = speed - 0.01 * jnp.sin(angle)
        return angle + 0.01 * speed, speed

    return jax.lax.fori_loop(0, steps, step, (start, jnp.zeros_like(start)))[0]


class Run:
    def __init__(self, problem: Problem, device: str) -> None:
        kind, _, ordinal = device.partition(":")
        place = jax.devices(kind)[int(ordinal or 0)]
        arrays = {k: v for k, v in problem.inputs.items() if isinstance(v, np.ndarray)}
        numbers = {k: v for k, v in problem.inputs.items() if k not in arrays}
        function = functools.partial(globals()[problem.name], **numbers)

        def pull_back(arrays: dict[str, Any], seed: Any) -> Any:
            def of_chosen(*chosen: Any) -> Any:
                return function(**arrays | dict(zip(problem.differentiated, chosen, strict=True)))

            return jax.vjp(of_chosen, *(arrays[name] for name in problem.differentiated))[1](seed)

        self.arrays, self.seed = jax.device_put((arrays, problem.seed), place)
        self.function = jax.jit(function)
        self.pull_back = jax.jit(pull_back)

    def reset_forward(self) -> None:
        self.out = None

    def forward(self) -> None:
        self.out = jax.block_until_ready(self.function(**self.arrays))

    def reset_backward(self) -> None:
        self.grads = ()

    def backward(self) -> None:
        self.grads = jax.block_until_ready(self.pull_back(self.arrays, self.seed))

    def output(self) -> Array:
        return np.array(self.out)

    def gradients(self) -> list[Array]:
        return [np.array(grad) for grad in self.grads]
