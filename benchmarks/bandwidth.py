"""`axpy` beside a plain copy that moves as many bytes, which is as fast as memory goes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import kernels, problems
from benchmarks.library import wp
from benchmarks.peers import ADJIT
from benchmarks.report import Cell, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import Figure, measure

ROW = "12 bytes for each element of `axpy`"
REPEATS = 10  # between waits, so that a wait's own cost hardly counts


def time_both(settings: Settings) -> list[Cell]:
    wp.set_device(settings.device)
    count = int(settings.scale * problems.ELEMENTS)
    values = np.random.default_rng(0).random(count * 3 // 2, dtype=np.float32)
    source = wp.array(values, dtype=float)
    target = wp.zeros_like(source)
    x, y, out = source[:count], wp.clone(source[-count:]), target[:count]

    def cell_for(work: Callable[[], object], written: Any, expected: problems.Array) -> Cell:
        def repeat() -> None:
            for _ in range(REPEATS):
                work()
            wp.synchronize_device()

        batch = measure(repeat, lambda: None, settings.seconds)
        is_right = np.array_equal(written.numpy(), expected)
        return Cell(Figure(batch.median / REPEATS, batch.spread), is_right)

    expected = 2 * values[:count] + values[-count:]
    return [
        cell_for(lambda: wp.launch(kernels.axpy, count, [x, y, 2.0, out]), out, expected),
        cell_for(lambda: wp.copy(target, source), target, values),
    ]


def section(settings: Settings) -> list[Table]:
    axpy, copy = run_as(ADJIT, "bandwidth.time_both", settings) or (Cell(), Cell())
    return [Table("Bandwidth", "ms", {"adjit, axpy": {ROW: axpy}, "a copy": {ROW: copy}})]
