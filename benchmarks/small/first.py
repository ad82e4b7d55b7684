"""The first kernel that a new process differentiates."""

import numpy as np

from benchmarks.library import wp


@wp.kernel
def kernel(x: wp.array(dtype=float), loss: wp.array(dtype=float)):
    i = wp.tid()
    wp.atomic_add(loss, 0, x[i] * wp.sin(x[i]))


def slope(x: np.ndarray) -> np.ndarray:
    return np.sin(x) + x * np.cos(x)
