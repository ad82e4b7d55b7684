"""The array algorithms, on a million elements at scale 1."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.library import wp
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import measure

ELEMENTS = 2**20
MEAN_RUN = 8


def time_all(settings: Settings) -> Column:
    wp.set_device(settings.device)
    count = int(ELEMENTS * settings.scale)
    random = np.random.default_rng(0)
    floats = random.random(count, np.float32)
    ints = random.integers(0, 2**31, count, np.int32)
    labels = np.cumsum(random.random(count) < 1 / MEAN_RUN, dtype=np.int32)

    # Warp's sort needs room for twice the pairs.
    unsorted = wp.array(np.tile(ints, 2))
    indices = wp.array(np.arange(2 * count, dtype=np.int32))
    keys, values = wp.clone(unsorted), wp.clone(indices)
    x, runs, total = wp.array(floats), wp.array(labels), wp.zeros(1)
    sums, lengths = wp.zeros(count, dtype=int), wp.zeros(count, dtype=int)
    run_count = wp.zeros(1, dtype=int)

    def reset() -> None:
        wp.copy(keys, unsorted)
        wp.copy(values, indices)
        wp.synchronize_device()

    def cell(work: Callable[[], object], result: Any, expected: Any, tolerance: float = 0) -> Cell:
        figure = measure(lambda: (work(), wp.synchronize_device()), reset, settings.seconds)
        found = result[: len(expected)].numpy()
        return Cell(figure, np.allclose(found, expected, rtol=tolerance, atol=0))

    exact = floats.astype(np.float64)
    order = np.sort(ints.astype(np.int64) << 32 | np.arange(count)).astype(np.int32)  # stable
    utils = wp.utils
    return {
        "array_sum": cell(lambda: utils.array_sum(x, total), total, [exact.sum()], 1e-3),
        "array_inner": cell(lambda: utils.array_inner(x, x, total), total, [exact @ exact], 1e-3),
        "array_scan": cell(
            lambda: utils.array_scan(runs, sums), sums, np.cumsum(labels, dtype=np.int32)
        ),
        "radix_sort_pairs": cell(
            lambda: utils.radix_sort_pairs(keys, values, count), values, order
        ),
        "runlength_encode": cell(
            lambda: utils.runlength_encode(runs, sums, lengths, run_count),
            lengths,
            np.bincount(labels - labels[0]),
        ),
    }


def section(settings: Settings) -> list[Table]:
    columns = {
        peer.title: run_as(peer, "algorithms.time_all", settings) or {"array_sum": Cell()}
        for peer in settings.kernel_peers
    }
    return [Table("Array algorithms", "ms", columns)]
