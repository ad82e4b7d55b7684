"""Runs in a new process, and times what a user waits for before any number appears."""

import time
from typing import Any

import numpy as np

SIZE = 1024


def gradient_is_right(wp: Any, kernel: Any, device: str, slope: Any) -> bool:
    values = np.linspace(-1, 1, SIZE, dtype=np.float32)
    x = wp.array(values, dtype=float, device=device, requires_grad=True)
    loss = wp.zeros(1, dtype=float, device=device, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, SIZE, [x, loss], device=device)
    tape.backward(loss)
    return bool(np.abs(x.grad.numpy() - slope(values)).max() < 1e-4)


def time_first_gradients(device: str) -> tuple[dict[str, float], bool]:
    """The seconds that each stage took, and whether both gradients were right."""
    start = time.perf_counter()
    from benchmarks.library import wp

    imported = time.perf_counter()
    from benchmarks.small import first

    is_right = gradient_is_right(wp, first.kernel, device, first.slope)
    first_done = time.perf_counter()
    from benchmarks.small import second

    is_right &= gradient_is_right(wp, second.kernel, device, second.slope)
    stages = {
        "whole": first_done - start,
        "first": first_done - imported,
        "second": time.perf_counter() - first_done,
    }
    return stages, is_right
