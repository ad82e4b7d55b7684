"""Walks the tile operations: values against NumPy, derivatives of each mode against differences.

Three blocks each load a tile, and the array ends inside the last.
"""

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import hvp, jvp
from derivatives import SCALARS, assert_near
from tile_cases import CASES, PREAMBLE

BLOCKS = 3
BLOCK_SIZES = [1, 7, 32, 96]
TOLERANCES = {"float32": 1e-4, "float64": 2e-6}


def make_kernel(case, width):
    *steps, result = case.code.split(";")
    scalar = SCALARS[width]
    source = f"""
        const T = {scalar}
        {PREAMBLE}
        kernel k(x: {scalar}[,], trips: i32, y: {scalar}[,]) {{
            let a = tile_load(x, {case.shape}, (tid() * {case.shape[0]}, 0))
            {";".join(steps)}
            let result = tile_copy({result})
            tile_store(y[tid()], tile_reshape(result, result.size))
        }}"""
    return wp.Module("tile_case", source).get_kernel("k")


def expected_values(case, x):
    rows = BLOCKS * case.shape[0]
    padded = np.pad(x, [(0, rows - len(x)), (0, 0)])
    return np.array([np.ravel(case.reference(tile)) for tile in np.split(padded, BLOCKS)])


def check(case, width, block_dim, with_hessian):
    random = np.random.default_rng(3)
    shape = (BLOCKS * case.shape[0] - 1, case.shape[1])
    point, direction = random.uniform(-1, 1, (2, *shape)).astype(width).astype(float)
    values = expected_values(case, point)
    seeds = random.uniform(-1, 1, values.shape)
    kernel = make_kernel(case, width)
    tolerance = TOLERANCES[width]

    def array(numbers):
        return wp.array(numbers.astype(width), requires_grad=True)

    def program(x):
        y = array(np.zeros_like(values))
        wp.launch_tiled(kernel, dim=[BLOCKS], inputs=[x, 3, y], block_dim=block_dim)
        return y

    def slope(at, along, step=1e-6):
        above, below = (expected_values(case, at + sign * step * along) for sign in (1, -1))
        return (above - below) / (2 * step)

    x = array(point)
    with wp.Tape() as tape:
        y = program(x)
    assert_near(y.numpy(), values, tolerance)
    tape.backward(grads={y: array(seeds)})
    axes = np.eye(point.size).reshape(-1, *shape)
    chosen = random.permutation(point.size)[:200]
    gradient = [np.sum(seeds * slope(point, axes[i])) for i in chosen]
    assert_near(x.grad.numpy().ravel()[chosen], gradient, tolerance)
    if not with_hessian:
        return

    tangent = jvp(program, [array(point)], [array(direction)])[1]
    assert_near(tangent.numpy(), slope(point, direction), tolerance)

    def total(x):
        return wp.utils.array_inner(program(x), array(seeds), out=wp.zeros(1, dtype=x.dtype))

    step = 2e-5
    other = random.uniform(-1, 1, shape)
    above, below = (slope(point + sign * step * direction, other, step) for sign in (1, -1))
    product = hvp(total, [array(point)], [array(direction)])[0].numpy()
    assert_near(np.sum(product * other), np.sum(seeds * (above - below)) / (2 * step), 1e-4)


@pytest.mark.parametrize("name", CASES)
def test_operation(device, name):
    """The CPU takes each case at one block size, and they take turns. A GPU takes all."""
    own = BLOCK_SIZES[list(CASES).index(name) % len(BLOCK_SIZES)]
    check(CASES[name], "float64", own, with_hessian=True)
    for block_dim in BLOCK_SIZES if device != "cpu" else []:
        check(CASES[name], "float32", block_dim, with_hessian=False)
