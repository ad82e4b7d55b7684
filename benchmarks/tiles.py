"""Tile kernels beside Warp's, and beside the libraries that a user would otherwise call."""

import tempfile
import time

from benchmarks import tile_kernels, tile_problems
from benchmarks.library import wp
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import Figure, measure


def time_problem(name: str, settings: Settings) -> list[Cell]:
    """The first call, a forward run, and a run with its gradient if the problem has one."""
    wp.set_device(settings.device)
    problem = tile_problems.MAKERS[name](settings.scale)
    has_seed = problem.seed is not None
    first, *others = problem.inputs
    inputs = [wp.array(first, requires_grad=has_seed), *map(wp.array, others)]
    out = wp.zeros(problem.output.shape, dtype=float, requires_grad=has_seed)
    seed = wp.array(problem.seed) if has_seed else None
    kernel, blocks, threads = getattr(tile_kernels, name)(*inputs)

    def launch() -> None:
        wp.launch_tiled(kernel, dim=blocks, inputs=[*inputs, out], block_dim=threads)

    def forward() -> None:
        launch()
        wp.synchronize_device()

    def with_gradient() -> None:
        with wp.Tape() as tape:
            launch()
        tape.backward()
        wp.synchronize_device()

    def reset() -> None:
        if has_seed:
            inputs[0].grad.zero_()
            out.grad.assign(seed)
        wp.synchronize_device()

    reset()
    start = time.perf_counter()
    (with_gradient if has_seed else forward)()
    cold = Figure(time.perf_counter() - start, 0.0)
    is_right = tile_problems.is_near(out.numpy(), problem.output)
    cells = [Cell(cold, is_right), Cell(measure(forward, reset, settings.seconds), is_right)]
    if has_seed:
        figure = measure(with_gradient, reset, settings.seconds)
        cells.append(Cell(figure, tile_problems.has_gradient(problem, inputs[0].grad.numpy())))
    return cells


def section(settings: Settings) -> list[Table]:
    times: dict[str, Column] = {}
    first_calls: dict[str, Column] = {}
    names = [n for n in tile_problems.MAKERS if n != "half_product" or settings.device != "cpu"]
    for peer in settings.peers:
        for name in names:
            row = name.replace("_", " ")
            if peer in settings.kernel_peers:
                with tempfile.TemporaryDirectory() as empty:
                    caches = {"ADJIT_CACHE_DIR": empty, "WARP_CACHE_PATH": empty}
                    found = run_as(peer, "tiles.time_problem", name, settings, **caches)
                cold, *cells = found or [Cell(), Cell()]
                first_calls.setdefault(peer.title, {})[row] = cold
                column = times.setdefault(peer.title, {})
            elif peer.key == "jax":
                cells = run_as(peer, "peers.dense.time_problem", name, settings) or [Cell()]
                column = times.setdefault("JAX, or BLAS for products", {})
            else:
                continue
            column.update(zip((row, f"{row}, with the gradient"), cells, strict=False))
    return [
        Table("Tile kernels", "ms", times),
        Table("A tile kernel and its adjoint, from empty caches", "s", first_calls),
    ]
