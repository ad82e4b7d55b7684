"""Repeated timings, and their median and spread."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

FEWEST_RUNS = 5
MOST_RUNS = 200


@dataclass
class Figure:
    median: float  # seconds or bytes
    spread: float  # half the interquartile range, as a part of the median

    @staticmethod
    def of(samples: list[float]) -> "Figure":
        low, median, high = np.percentile(samples, [25, 50, 75])
        return Figure(float(median), float((high - low) / 2 / median))


def measure(work: Callable[[], object], reset: Callable[[], object], seconds: float) -> Figure:
    """Time `work` for about `seconds`, after one run to compile and warm up.

    `reset` runs before each, off the clock. Both must wait for their device.
    """
    reset()
    work()
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < FEWEST_RUNS or (
        len(samples) < MOST_RUNS and time.perf_counter() < deadline
    ):
        reset()
        start = time.perf_counter()
        work()
        samples.append(time.perf_counter() - start)
    return Figure.of(samples)
