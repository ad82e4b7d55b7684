"""Kernels with plain loops, each with its gradient, beside JAX's array code."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import loop_problems
from benchmarks.loop_problems import Program
from benchmarks.problems import Array
from benchmarks.references import relative_error
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import Figure, measure
from benchmarks.workloads import TOLERANCE

STEP = 1e-7
TABLES = {
    "DENSE": "Dense work with its gradient",
    "TRAINING": "A small network with its gradient",
    "CLASSIC": "Classic gradients in float64",
}

Outcome = tuple[Figure, Array, list[Array]]  # with the value and the gradients


def run_kernels(program: Program, seed: Array, settings: Settings) -> Outcome:
    from benchmarks import loop_kernels
    from benchmarks.library import wp

    wp.set_device(settings.device)
    variables = [wp.array(each, requires_grad=True) for each in program.variables]
    constants = [wp.array(each) for each in program.constants]
    seeded = wp.array(seed)
    outputs: list[Any] = []

    def step() -> None:
        kept = iter(list(outputs))

        def launch(name: str, dim: Any, shape: Any, *inputs: Any) -> Any:
            out = next(kept, None)
            if out is None:
                out = wp.zeros(shape, dtype=seeded.dtype, requires_grad=True)
                outputs.append(out)
            wp.launch(getattr(loop_kernels, name), dim, [*inputs, out])
            return out

        with wp.Tape() as tape:
            result = program.with_kernels(launch, *variables, *constants)
        tape.backward(grads={result: seeded})
        wp.synchronize()

    def reset() -> None:
        for each in variables:
            each.grad.zero_()
        wp.synchronize()

    figure = measure(step, reset, settings.seconds)
    return figure, outputs[-1].numpy(), [each.grad.numpy() for each in variables]


def run_jax(program: Program, seed: Array, settings: Settings) -> Outcome:
    import jax

    jax.config.update("jax_enable_x64", seed.dtype == np.float64)
    jax.config.update("jax_default_matmul_precision", "highest")
    kind, _, ordinal = settings.device.partition(":")
    device = jax.devices(kind)[int(ordinal or 0)]
    arguments = jax.device_put((program.variables, program.constants, seed), device)

    @jax.jit
    def pull(variables: Any, constants: Any, seed: Any) -> Any:
        value, back = jax.vjp(lambda *x: program.with_arrays(jax.numpy, *x, *constants), *variables)
        return value, back(seed)

    figure = measure(
        lambda: jax.block_until_ready(pull(*arguments)), lambda: None, settings.seconds
    )
    value, gradients = pull(*arguments)
    return figure, np.asarray(value), [np.asarray(each) for each in gradients]


def time_program(program: Program, run: Callable[..., Outcome], settings: Settings) -> Cell:
    """Holds the value against float64 NumPy, and the gradients along a random direction."""
    rng = np.random.default_rng(1)
    directions = [rng.normal(size=each.shape) for each in program.variables]

    def moved_by(step: float) -> Array:
        moved = [x + step * along for x, along in zip(program.variables, directions, strict=True)]
        return program.with_arrays(np, *moved, *program.constants)

    above, below = moved_by(STEP), moved_by(-STEP)
    seed = rng.normal(size=above.shape).astype(program.variables[0].dtype)
    figure, value, gradients = run(program, seed, settings)
    slope = sum(np.sum(g * along) for g, along in zip(gradients, directions, strict=True))
    length = np.sqrt(sum(np.sum(np.square(g, dtype=float)) for g in gradients))
    has_slope = abs(slope - np.sum((above - below) * seed) / (2 * STEP)) <= TOLERANCE * length
    return Cell(figure, bool(has_slope and relative_error(value, above) <= TOLERANCE))


def time_all(settings: Settings, table: str, peer: str) -> Column:
    if table == "CLASSIC" and settings.device == "cpu":
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    column = {}
    for maker in getattr(loop_problems, table):
        program = maker(np.random.default_rng(0), settings.scale)
        column[program.name] = time_program(
            program, run_jax if peer == "jax" else run_kernels, settings
        )
    return column


def section(settings: Settings) -> list[Table]:
    peers = [peer for peer in settings.peers if peer.key in ("adjit", "jax")]
    tables = []
    for table, heading in TABLES.items():
        columns = {
            peer.title: run_as(peer, "loops.time_all", settings, table, peer.key) or {"all": Cell()}
            for peer in peers
        }
        tables.append(Table(heading, "ms", columns, with_mean=table != "TRAINING"))
    return tables
