"""The builtins at singular points, ties and extreme scales."""

from typing import Any

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import adjit as wp
from builtin_cases import closest_on_segments, triangles_meet


def hard_matrices(width):
    """Matrices of each rank, with repeated and widely spread singular values, at each scale."""
    random = np.random.default_rng(0)
    spectra = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 1, 1), (1, 1, -1), (2, 1, 1), (1, 1e-4, 1e-8)]
    spectra += [(1, 1 + 1e-6, 1 - 1e-6), *random.normal(size=(30, 3))]
    turns = Rotation.random(2 * len(spectra), random).as_matrix().reshape(-1, 2, 3, 3)
    matrices = [np.diag(spectrum) for spectrum in spectra]
    matrices += [u @ np.diag(s) @ v for s, (u, v) in zip(spectra, turns, strict=True)]
    matrices += [u @ np.diag(s) @ u.T for s, (u, _) in zip(spectra, turns, strict=True)]
    matrices += list(random.integers(-1, 2, (200, 3, 3)))
    extreme = float(np.finfo(width).max) ** 0.7
    return np.concatenate([np.array(matrices) * s for s in (1, extreme, 1 / extreme)]).astype(width)


@wp.kernel(enable_backward=False)
def decompose(a: wp.array[Any], factors: wp.array2d[Any], flat: wp.array2d[Any]):
    i = wp.tid()
    u = a[i]
    v = u
    s = u[0]
    wp.svd3(a[i], u, s, v)
    factors[0, i] = u
    factors[1, i] = wp.diag(s)
    factors[2, i] = v
    wp.qr3(a[i], u, v)
    factors[3, i] = u
    factors[4, i] = v
    wp.eig3(a[i], u, s)
    factors[5, i] = u
    factors[6, i] = wp.diag(s)
    u2, s2, v2 = wp.svd2(a[i][:2, :2])
    flat[0, i] = u2
    flat[1, i] = wp.diag(s2)
    flat[2, i] = v2


@pytest.mark.parametrize("width", ["float32", "float64"])
def test_decompositions_of_hard_matrices(device, width):
    matrices = hard_matrices(width)
    mat33, mat22 = (wp.types.matrix((n, n), getattr(wp, width)) for n in (3, 2))
    factors = wp.zeros((7, len(matrices)), dtype=mat33)
    flat = wp.zeros((3, len(matrices)), dtype=mat22)
    wp.launch(decompose, len(matrices), [wp.array(matrices, dtype=mat33), factors, flat])
    u, sigma, v, q, r, vectors, values = factors.numpy().astype(float)
    u2, sigma2, v2 = flat.numpy().astype(float)

    tolerance = 24 * np.finfo(width).eps
    scale = np.abs(matrices).max(axis=(1, 2), keepdims=True).astype(float)
    scale[scale == 0] = 1

    def transposed(m):
        return m.swapaxes(1, 2)

    def assert_close(got, expected):
        np.testing.assert_allclose(got / scale, expected / scale, rtol=0, atol=tolerance)

    assert_close(u @ sigma @ transposed(v), matrices)
    assert_close(u2 @ sigma2 @ transposed(v2), matrices[:, :2, :2])
    assert_close(q @ r, matrices)
    assert_close(vectors @ values @ transposed(vectors), (matrices + transposed(matrices)) / 2)
    for orthogonal in (u, v, q, vectors, u2, v2):
        assert (
            np.abs(orthogonal @ transposed(orthogonal) - np.eye(len(orthogonal[0]))).max()
            < tolerance
        )
    for rotation in (u, v, q, vectors, v2):
        assert (np.linalg.det(rotation) > 0).all()
    for diagonal in (sigma, sigma2):
        sizes = np.abs(np.diagonal(diagonal / scale, axis1=1, axis2=2))
        assert (np.diff(sizes) <= tolerance).all()
    assert (sigma2 >= 0).all()
    assert not np.tril(r, -1).any()


def value_and_gradient(kernel, values, dtype, seeds):
    x = wp.array(values, dtype=dtype, requires_grad=True)
    y = wp.zeros(len(values), dtype=dtype, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, dim=len(values), inputs=[x, y])
    tape.backward(grads={y: wp.array(seeds, dtype=dtype)})
    return y.numpy(), x.grad.numpy()


@wp.kernel
def polar_rotation(a: wp.array[wp.mat33], out: wp.array[wp.mat33]):
    u, _, v = wp.svd3(a[wp.tid()])
    out[wp.tid()] = u * wp.transpose(v)


def test_polar_rotation_has_its_gradient_where_singular_values_repeat(device):
    random = np.random.default_rng(0)
    turns = np.array([np.eye(3), *Rotation.random(200, random).as_matrix()])
    seeds = random.uniform(-1, 1, turns.shape)
    value, gradient = value_and_gradient(polar_rotation, turns, wp.mat33, seeds)
    np.testing.assert_allclose(value, turns, atol=2e-6)
    expected = (seeds - turns @ seeds.swapaxes(1, 2) @ turns) / 2
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


@wp.kernel
def singular_points(x: wp.array[wp.vec4], y: wp.array[wp.vec4]):
    y[0] = wp.vec4(wp.length(x[0]))
    y[1] = wp.normalize(x[1])
    y[2] = wp.vec4(wp.min(x[2]), wp.max(x[2]), float(wp.argmin(x[2])), float(wp.argmax(x[2])))
    y[3] = wp.vec4(wp.min(x[3]), wp.max(x[3]), float(wp.argmin(x[3])), float(wp.argmax(x[3])))
    inverse = wp.inverse(wp.mat22(*x[4]))
    y[4] = wp.vec4(*inverse[0], *inverse[1])
    y[5] = wp.vec4(*wp.quat_slerp(wp.quat_identity(), wp.quat(*x[5]), 0.25))
    y[6] = wp.vec4(*wp.normalize(wp.quat(*x[6])))


def test_singular_points_have_finite_values_and_gradients(device):
    zero, identity = [0, 0, 0, 0], [0, 0, 0, 1]
    rows = [  # argument, value, gradient of the sum
        (zero, zero, zero),
        (zero, zero, zero),
        ([1, 5, 1, 1], [1, 5, 0, 1], [1 / 3, 1, 1 / 3, 1 / 3]),
        ([np.nan, 2, -1, 2], [-1, 2, 2, 1], [0, 0.5, 1, 0.5]),
        ([1, 2, 2, 4], zero, zero),
        (identity, identity, [0.25, 0.25, 0.25, 0]),
        (zero, identity, zero),
    ]
    arguments, values, gradients = np.array(rows).swapaxes(0, 1)
    got = value_and_gradient(singular_points, arguments, wp.vec4, np.ones_like(arguments))
    np.testing.assert_allclose(got, [values, gradients], rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_inverse_of_a_4_by_4_matrix_far_from_one(scale):
    a = np.random.default_rng(0).uniform(-scale, scale, (4, 4)).astype(np.float32)
    np.testing.assert_allclose(wp.inverse(wp.mat44(a)), np.linalg.inv(a.astype(float)), rtol=1e-6)


mat12 = wp.types.matrix((12, 12), wp.float32)


@wp.kernel
def square(a: wp.array[mat12], out: wp.array[mat12]):
    out[wp.tid()] = a[wp.tid()] * a[wp.tid()]


def test_a_large_product_that_stays_a_loop(device):
    a, seeds = np.random.default_rng(0).integers(-4, 5, (2, 1, 12, 12))
    value, gradient = value_and_gradient(square, a, mat12, seeds)
    np.testing.assert_array_equal(value, a @ a)
    np.testing.assert_array_equal(gradient, seeds @ a[0].T + a[0].T @ seeds)


@wp.kernel
def search(sorted_values: wp.array[float], wanted: wp.array[float], out: wp.array2d[int]):
    i = wp.tid()
    out[0, i] = wp.lower_bound(sorted_values, wanted[i])
    out[1, i] = wp.lower_bound(sorted_values, 2, 5, wanted[i])


def test_lower_bound(device):
    values = np.float32([0, 1, 1, 1, 2, 4, 7])
    wanted = np.arange(-1, 9, 0.5, dtype=np.float32)
    out = wp.zeros((2, len(wanted)), dtype=int)
    wp.launch(search, dim=len(wanted), inputs=[wp.array(values), wp.array(wanted), out])
    first = np.searchsorted(values, wanted)
    np.testing.assert_array_equal(out.numpy(), [np.minimum(first, 6), np.clip(first, 2, 4)])


@wp.kernel(enable_backward=False)
def compare_shapes(a: wp.array[wp.mat33], b: wp.array[wp.mat33], out: wp.array2d[float]):
    i = wp.tid()
    out[0, i] = float(wp.intersect_tri_tri(*a[i], *b[i]))
    out[1, i] = wp.closest_point_edge_edge(a[i][0], a[i][1], b[i][0], b[i][1], 1e-6)[2]


def test_shapes_that_touch_are_parallel_or_have_no_size(device):
    random = np.random.default_rng(0)
    lattices = [(3, 3, 3), (5, 5, 1), (2, 2, 2), (6, 1, 1)]
    corners = np.concatenate([random.integers(0, size, (300, 6, 3)) for size in lattices])
    corners[::3, 2] = corners[::3, 1]
    corners[::5, 5] = corners[::5, 4]
    corners = corners @ np.array([[1.0, 2, 0], [0, 1, 3], [1, 0, 1]])
    out = wp.zeros((2, len(corners)), dtype=float)
    triangles = [wp.array(half, dtype=wp.mat33) for half in (corners[:, :3], corners[:, 3:])]
    wp.launch(compare_shapes, dim=len(corners), inputs=[*triangles, out])
    meet, distances = out.numpy()
    np.testing.assert_array_equal(meet, [triangles_meet(c[:3], c[3:]) for c in corners])
    expected = [closest_on_segments(c[[0, 1, 3, 4]])[2] for c in corners]
    np.testing.assert_allclose(distances, expected, atol=1e-5)
