"""How far two arrays of floats are apart."""

from __future__ import annotations

import functools

from adjit._arrays.array import allocate, array
from adjit._language.kernel import Kernel
from adjit._language.options import Module
from adjit._run.launch import launch
from adjit._types.scalars import dtype_from_numpy, float64

_SOURCE = """
kernel difference(a: Float[], b: Float[], found: f64[]) {
    atomic_max(found, 0, abs(f64(a[tid()]) - f64(b[tid()])))
    atomic_max(found, 1, abs(f64(a[tid()])))
}
"""


@functools.cache
def _kernel() -> Kernel:
    kernel: Kernel = Module("adjit.difference", _SOURCE).get_kernel("difference")
    return kernel


def _scalars(values: array) -> array:
    count = values.size * values.dtype._length_
    return values.contiguous()._view(0, (count,), None, dtype_from_numpy(values.dtype._numpy_))


def difference(a: array, b: array) -> tuple[float, float]:
    """The largest difference of two components, and the largest component of `a`."""
    a, b = _scalars(a), _scalars(b)
    found = allocate(float64, (2,), a.device)
    launch(_kernel(), len(a), [a, b.to(a.device), found], device=a.device, record_tape=False)
    change, size = found._read()
    return float(change), float(size)
