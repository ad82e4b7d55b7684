"""The second kernel that a new process differentiates."""

import numpy as np

from benchmarks.library import wp


@wp.kernel
def kernel(x: wp.array(dtype=float), loss: wp.array(dtype=float)):
    i = wp.tid()
    wp.atomic_add(loss, 0, wp.exp(-x[i] * x[i]))


def slope(x: np.ndarray) -> np.ndarray:
    return -2 * x * np.exp(-x * x)
