"""Special functions across their range, larger linear systems, and looking up sparse blocks."""

import numpy as np
import pytest
from scipy import special

import adjit as wp
from adjit.autograd import hvp

EDGES = [0.0, np.inf, -np.inf, np.nan, -1.0, 1.0, 2.0, -2.0]
SIZES = [1e-30, 1e-12, 1e-6, 0.01, 0.49, 0.51, 0.999, 1.001, 1.5, 1.999, 2.3, 9.7, 10.2, 80, 1e4]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (wp.log1p, np.log1p),
        (wp.expm1, np.expm1),
        (wp.softplus, lambda x: np.logaddexp(0, x)),
        (wp.lgamma, lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x))),
    ],
    ids=["log1p", "expm1", "softplus", "lgamma"],
)
def test_values_keep_their_digits(device, function, reference, dtype):
    x = np.array([*EDGES, *SIZES, *(-size for size in SIZES)], dtype)
    with np.errstate(all="ignore"):
        expected = reference(x.astype(np.longdouble if function is not wp.lgamma else float))
        expected = expected.astype(dtype)
    got = wp.map(function, wp.array(x)).numpy()
    near_a_root = (function is wp.lgamma) & (np.abs(expected) < 0.1)  # where SciPy loses digits
    error = 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(got[~near_a_root], expected[~near_a_root], rtol=error)
    np.testing.assert_allclose(got[near_a_root], expected[near_a_root], atol=error / 10)


def test_hypot_spans_the_range(device):
    a = np.array([3e30, 3e-30, 0, np.inf, np.nan, 1], np.float32)
    b = np.array([4e30, -4e-30, 0, np.nan, 1, 1e-20], np.float32)
    got = wp.map(wp.hypot, wp.array(a), wp.array(b)).numpy()
    np.testing.assert_allclose(got, np.hypot(a, b), rtol=3e-7)


@pytest.mark.parametrize(
    ("function", "curvature"),
    [
        (wp.log1p, lambda x: -1 / (1 + x) ** 2),
        (wp.expm1, np.exp),
        (wp.softplus, lambda x: special.expit(x) * special.expit(-x)),
        (wp.lgamma, lambda x: special.polygamma(1, x)),
    ],
    ids=["log1p", "expm1", "softplus", "lgamma"],
)
def test_second_derivatives_at_the_joins(device, function, curvature):
    x = np.array([1e-20, 0.5, 1, 2, 10, 30] + [0.0] * (function is not wp.lgamma))
    (got,) = hvp(lambda v: wp.map(function, v).sum(), [wp.array(x)], [wp.array(np.ones_like(x))])
    np.testing.assert_allclose(got.numpy(), curvature(x), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("size", [1, 20])
def test_systems_of_any_size(device, size):
    rng = np.random.default_rng(size)
    a, b = rng.normal(size=(3, size, size)), rng.normal(size=(3, size))
    matrix, vector = wp.types.matrix((size, size), wp.float64), wp.types.vector(size, wp.float64)
    right_sides = wp.array(b, vector, requires_grad=True)
    with wp.Tape() as tape:
        x = wp.map(wp.solve, wp.array(a, matrix), right_sides)
    tape.backward(grads={x: wp.array(b, vector)})
    np.testing.assert_allclose(x.numpy(), np.linalg.solve(a, b[..., None])[..., 0], rtol=1e-9)
    pulled = np.linalg.solve(a.transpose(0, 2, 1), b[..., None])[..., 0]
    np.testing.assert_allclose(right_sides.grad.numpy(), pulled, rtol=1e-9)

    definite = a @ a.transpose(0, 2, 1) + np.eye(size)
    lower = wp.map(wp.cholesky, wp.array(definite, matrix))
    np.testing.assert_allclose(lower.numpy(), np.linalg.cholesky(definite), rtol=1e-10)


def test_a_zero_pivot_is_passed_over_and_a_singular_system_gives_zero():
    assert wp.solve(wp.mat22(0, 1, 2, 0), wp.vec2(3, 4)) == wp.vec2(2, 3)
    assert wp.solve(wp.mat22(1, 2, 2, 4), wp.vec2(3, 4)) == wp.vec2()
    assert wp.isnan(wp.cholesky(wp.mat22(1, 2, 2, 1)))


@wp.kernel
def look_up(
    offsets: wp.array[int], counts: wp.array[int], columns: wp.array[int], out: wp.array2d[int]
):
    i = wp.tid()
    out[0, i] = wp.bsr_row_index(offsets, 3, i)
    out[1, i] = wp.bsr_row_index(offsets, 3, i, counts)
    out[2, i] = wp.bsr_block_index(2, i, offsets, columns)
    out[3, i] = wp.bsr_block_index(2, i, offsets, columns, counts)


def test_finding_rows_and_blocks(device):
    arrays = [wp.array(part, int) for part in ([0, 2, 2, 5], [1, 0, 2], [0, 1, 1, 3, 4])]
    out = wp.zeros((4, 6), int)
    wp.launch(look_up, 6, [*arrays, out])
    assert out.numpy().tolist() == [
        [0, 0, 2, 2, 2, -1],
        [0, -1, 2, 2, -1, -1],
        [-1, 2, -1, 3, 4, -1],
        [-1, 2, -1, 3, -1, -1],
    ]
