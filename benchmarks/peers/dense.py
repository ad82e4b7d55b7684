"""The dense problems in JAX. Its products on a GPU are cuBLAS's; on the CPU, NumPy's are taken."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import tile_problems
from benchmarks.report import Cell
from benchmarks.settings import Settings
from benchmarks.timing import measure

product = half_product = partial(jnp.matmul, preferred_element_type=jnp.float32)
softmax = jax.nn.softmax


def network(weights: Any, x: Any) -> Any:
    for k in range(tile_problems.LAYERS):
        x = jnp.tanh(x @ weights[k])
    return x


def cholesky(a: Any, b: Any) -> Any:
    return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(a), True), b[..., None])[..., 0]


def time_problem(name: str, settings: Settings) -> list[Cell]:
    jax.config.update("jax_default_matmul_precision", "highest")
    problem = tile_problems.MAKERS[name](settings.scale)
    device = jax.devices("cpu" if settings.device == "cpu" else "gpu")[0]
    inputs, seed = jax.device_put((problem.inputs, problem.seed), device)
    function = globals()[name]
    forward = partial(jax.jit(function), *inputs)
    if name == "product" and settings.device == "cpu":
        forward = partial(np.matmul, *problem.inputs, out=np.empty_like(problem.output))

    @jax.jit
    def with_gradient(seed: Any, first: Any, *others: Any) -> Any:
        output, pull = jax.vjp(lambda x: function(x, *others), first)
        return output, pull(seed)[0]

    def timed(work: Any) -> Any:
        return measure(lambda: jax.block_until_ready(work()), lambda: None, settings.seconds)

    cells = [Cell(timed(forward), tile_problems.is_near(np.asarray(forward()), problem.output))]
    if seed is not None:
        both = partial(with_gradient, seed, *inputs)
        cells.append(Cell(timed(both), tile_problems.has_gradient(problem, np.asarray(both()[1]))))
    return cells
