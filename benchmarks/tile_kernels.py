"""Tile kernels for the dense problems. adjit and Warp run this one source."""

from typing import Any

from benchmarks.library import wp
from benchmarks.tile_problems import LAYERS, ROW, SYSTEM, WIDTH

PATCH = 128
BATCH = 32 if wp.__name__ == "warp" else 64  # Warp has no room for more on the CPU

Launch = tuple[Any, list[int], int]  # a kernel, its blocks, and the threads of each


def product(a: Any, _b: Any) -> Launch:
    scalar = a.dtype
    depth = 32 if scalar is wp.float32 and a.device.is_cuda else 64

    @wp.kernel(module="unique", enable_backward=False)
    def multiply(a: wp.array2d[scalar], b: wp.array2d[scalar], c: wp.array2d[float]):
        i, j = wp.tid()
        total = wp.tile_zeros(shape=(PATCH, PATCH), dtype=float)
        for k in range(a.shape[1] // depth):
            left = wp.tile_load(a, shape=(PATCH, depth), offset=(i * PATCH, k * depth))
            right = wp.tile_load(b, shape=(depth, PATCH), offset=(k * depth, j * PATCH))
            wp.tile_matmul(left, right, total)
        wp.tile_store(c, total, offset=(i * PATCH, j * PATCH))

    return multiply, [len(a) // PATCH] * 2, 256 if scalar is wp.float32 else 128


def network(_weights: Any, x: Any) -> Launch:
    @wp.kernel(module="unique")
    def layers(weights: wp.array3d[float], x: wp.array2d[float], y: wp.array2d[float]):
        i = wp.tid()
        h = wp.tile_load(x, shape=(BATCH, WIDTH), offset=(i * BATCH, 0))
        for k in range(LAYERS):
            w = wp.tile_load(weights[k], shape=(WIDTH, WIDTH))
            h = wp.tile_map(wp.tanh, wp.tile_matmul(h, w))
        wp.tile_store(y, h, offset=(i * BATCH, 0))

    return layers, [len(x) // BATCH], 256


def cholesky(a: Any, _b: Any) -> Launch:
    @wp.kernel(module="unique")
    def solve(a: wp.array3d[float], b: wp.array2d[float], x: wp.array2d[float]):
        i = wp.tid()
        factor = wp.tile_cholesky(wp.tile_load(a[i], shape=(SYSTEM, SYSTEM)))
        wp.tile_store(x[i], wp.tile_cholesky_solve(factor, wp.tile_load(b[i], shape=SYSTEM)))

    return solve, [len(a)], 32


def softmax(x: Any) -> Launch:
    @wp.kernel(module="unique")
    def normalise(x: wp.array2d[float], y: wp.array2d[float]):
        i = wp.tid()
        row = wp.tile_load(x[i], shape=ROW)
        powers = wp.tile_map(wp.exp, row - wp.tile_broadcast(wp.tile_max(row), shape=(ROW,)))
        wp.tile_store(y[i], powers * (1.0 / wp.tile_sum(powers)[0]))

    return normalise, [len(x)], 128


half_product = product
