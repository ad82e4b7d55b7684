"""The gradient through a matrix-free solve: a plate's temperature, by its density.

The mean temperature is its own adjoint, which both libraries notice. Its mean square is not.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import spsolve

import adjit as wp
from benchmarks.problems import Array
from benchmarks.references import relative_error
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import measure

SIDES = (64, 192)  # at scale 1 or more
TOLERANCE = 1e-9
LEAST_CONDUCTIVITY = 1e-3

# Each has the power of the temperature, and 0 for the loss alone or 1 for its gradient.
ROWS = [("solve", 1, 0), ("with the gradient of the mean", 1, 1), ("of the mean square", 2, 1)]

Field = wp.array2d[wp.float64]
Work = Callable[[], Any]


def sink_of(side: int) -> Array:
    """The cells that are tied to zero."""
    sink = np.zeros((side, side))
    sink[0, 3 * side // 8 : 5 * side // 8] = 1
    return sink


def reference(density: Array, power: int) -> tuple[Array, Array]:
    """The loss and its gradient, by a direct solve."""
    side = len(density)
    line = scipy.sparse.diags([-1.0, 1.0], [0, 1], (side - 1, side))
    same = scipy.sparse.eye(side)
    steps = scipy.sparse.vstack([scipy.sparse.kron(line, same), scipy.sparse.kron(same, line)])
    faces = 0.5 * abs(steps) @ (LEAST_CONDUCTIVITY + density.ravel() ** 3)
    matrix = steps.T @ scipy.sparse.diags(faces) @ steps + scipy.sparse.diags(sink_of(side).ravel())
    heat = spsolve(matrix.tocsc(), np.full(side**2, 1 / side**2))
    adjoint = spsolve(matrix.tocsc(), power * heat ** (power - 1) / side**2)
    by_conductivity = -0.5 * abs(steps).T @ ((steps @ heat) * (steps @ adjoint))
    return (heat**power).mean(keepdims=True), by_conductivity.reshape(side, side) * 3 * density**2


@wp.func
def flux(k: Field, u: Field, i: int, j: int, a: int, b: int):
    a = wp.clamp(a, 0, k.shape[0] - 1)
    b = wp.clamp(b, 0, k.shape[1] - 1)
    return 0.5 * (k[i, j] + k[a, b]) * (u[i, j] - u[a, b])


@wp.kernel
def conduct(k: Field, sink: Field, u: Field, out: Field):
    i, j = wp.tid()
    along = flux(k, u, i, j, i - 1, j) + flux(k, u, i, j, i + 1, j)
    across = flux(k, u, i, j, i, j - 1) + flux(k, u, i, j, i, j + 1)
    out[i, j] = along + across + sink[i, j] * u[i, j]


def with_adjit(values: Array, power: int, device: str) -> tuple[Work, Work]:
    """Two functions, which give the loss and its gradient on the host."""
    wp.set_device(device)
    density, sink = wp.array(values, requires_grad=True), wp.array(sink_of(len(values)))
    source = wp.full(values.shape, 1 / values.size, wp.float64)

    def loss() -> wp.array:
        k = LEAST_CONDUCTIVITY + density**3

        def matvec(x: Field, y: Field, z: Field, alpha: float, beta: float) -> None:
            wp.launch(conduct, k.shape, [k, sink, x, z])

        operator = wp.optim.linear.LinearOperator((k.size, k.size), wp.float64, device, matvec)
        heat = wp.zeros_like(density)
        wp.optim.linear.cg(operator, source, heat, TOLERANCE, 0, 100 * len(k), use_graph=True)
        return (heat**power).mean()

    def gradient() -> Array:
        density.grad.zero_()
        with wp.Tape() as tape:
            mean = loss()
        tape.backward(mean)
        return np.array(density.grad)

    return lambda: loss().numpy(), gradient


def with_jax(values: Array, power: int, device: str) -> tuple[Work, Work]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    density = jax.device_put(values, jax.devices("cpu" if device == "cpu" else "gpu")[0])
    sink = sink_of(len(values))

    def loss(density: Any) -> Any:
        k = LEAST_CONDUCTIVITY + density**3
        down, right = 0.5 * (k[1:] + k[:-1]), 0.5 * (k[:, 1:] + k[:, :-1])

        def matvec(u: Any) -> Any:
            along = jnp.pad(down * jnp.diff(u, axis=0), ((1, 1), (0, 0)))
            across = jnp.pad(right * jnp.diff(u, axis=1), ((0, 0), (1, 1)))
            return sink * u - jnp.diff(along, axis=0) - jnp.diff(across, axis=1)

        source = jnp.full_like(k, 1 / k.size)
        heat, _ = jax.scipy.sparse.linalg.cg(matvec, source, tol=TOLERANCE, maxiter=100 * len(k))
        return (heat**power).mean()

    value, gradient = jax.jit(loss), jax.jit(jax.grad(loss))
    return lambda: np.atleast_1d(value(density)), lambda: np.asarray(gradient(density))


def time_all(settings: Settings, prepare: Any) -> Column:
    column = {}
    for side in sorted({max(8, round(each * min(settings.scale, 1) ** 0.5)) for each in SIDES}):
        density = np.random.default_rng(0).uniform(0.3, 0.5, (side, side))
        for name, power, part in ROWS:
            work = prepare(density, power, settings.device)[part]
            figure = measure(work, lambda: None, settings.seconds)
            is_right = relative_error(work(), reference(density, power)[part]) < 1e-5
            column[f"{side} by {side}, {name}"] = Cell(figure, is_right)
    return column


def table(settings: Settings) -> Table:
    ways = {"adjit": with_adjit, "jax": with_jax}
    columns = {
        peer.title: run_as(peer, "heat_sink.time_all", settings, ways[peer.key])
        or {"solve": Cell()}
        for peer in settings.peers
        if peer.key in ways
    }
    return Table("The gradient of a solve", "ms", columns)
