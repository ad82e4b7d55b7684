"""Random numbers, samplers and noise."""

import numpy as np
import pytest
from scipy import stats

import adjit as wp

COUNT = 20_000
SEED = 42
LEAST_P_VALUE = 1e-4


def pcg_hash(value):
    value = value * np.uint32(747796405) + np.uint32(2891336453)
    value = ((value >> ((value >> 28) + 4)) ^ value) * np.uint32(277803737)
    return (value >> 22) ^ value


def assert_uniform(values, low=0, high=1):
    assert low <= values.min() and values.max() <= high
    assert stats.kstest(values, "uniform", (low, high - low)).pvalue > LEAST_P_VALUE


@wp.kernel
def draw_stream(seed: int, out: wp.array2d[wp.float64]):
    i = wp.tid()
    out[0, i] = wp.float64(wp.rand_init(i))
    state = wp.rand_init(seed, i)
    out[1, i] = wp.float64(wp.randu(state))
    out[2, i] = wp.float64(wp.randi(state))
    out[3, i] = wp.float64(wp.randu(state, wp.uint32(5), wp.uint32(12)))
    out[4, i] = wp.float64(wp.randi(state, -(2**30), 2**30))
    out[5, i] = wp.float64(wp.randf(state))
    out[6, i] = wp.float64(wp.randf(state, 0.0, 8.0))
    out[7, i] = wp.float64(wp.randn(state))
    out[8, i] = wp.float64(state)


def test_the_stream_is_exactly_the_hash_repeated(device):
    out = wp.zeros((9, COUNT), dtype=wp.float64)
    wp.launch(draw_stream, dim=COUNT, inputs=[SEED, out])
    got = out.numpy()

    first = pcg_hash(np.arange(COUNT, dtype=np.uint32))
    states = [pcg_hash(np.uint32(SEED) + first)]
    for _ in range(8):
        states.append(pcg_hash(states[-1]))
    expected = [
        first,
        states[1],
        states[2].view(np.int32),
        5 + states[3] % 7,
        states[4].astype(np.int64) % 2**31 - 2**30,
        (states[5] >> 8) / 2**24,
        (states[6] >> 8) / 2**21,
    ]
    np.testing.assert_array_equal(got[:7], expected)
    np.testing.assert_array_equal(got[8], states[8])
    assert_uniform(stats.norm.cdf(got[7]))


@wp.kernel
def draw_points(flat: wp.array2d[wp.vec2], solid: wp.array2d[wp.vec3]):
    i = wp.tid()
    state = wp.rand_init(SEED, i)
    flat[0, i] = wp.sample_triangle(state)
    flat[1, i] = wp.sample_unit_ring(state)
    flat[2, i] = wp.sample_unit_disk(state)
    flat[3, i] = wp.sample_unit_square(state)
    solid[0, i] = wp.sample_unit_sphere_surface(state)
    solid[1, i] = wp.sample_unit_sphere(state)
    solid[2, i] = wp.sample_unit_hemisphere_surface(state)
    solid[3, i] = wp.sample_unit_hemisphere(state)
    solid[4, i] = wp.sample_unit_cube(state)


def test_samplers_are_uniform_on_their_shapes(device):
    flat = wp.zeros((4, COUNT), dtype=wp.vec2)
    solid = wp.zeros((5, COUNT), dtype=wp.vec3)
    wp.launch(draw_points, dim=COUNT, inputs=[flat, solid])
    triangle, ring, disk, square = flat.numpy().astype(float)
    sphere, ball, dome, half_ball, cube = solid.numpy().astype(float)

    for weight in (*triangle.T, 1 - triangle.sum(axis=1)):
        assert_uniform((1 - weight) ** 2)
    for box in (square, cube):
        for coordinate in box.T:
            assert_uniform(coordinate, -0.5, 0.5)
        np.testing.assert_allclose(np.corrcoef(box.T), np.eye(box.shape[1]), atol=0.03)
    for points in (ring, disk, sphere, ball, dome, half_ball):
        assert_uniform(np.arctan2(points[:, 1], points[:, 0]), -np.pi, np.pi)
    for points in (ring, sphere, dome):
        np.testing.assert_allclose(np.linalg.norm(points, axis=1), 1, rtol=1e-6)
    for points in (disk, ball, half_ball):
        assert_uniform(np.linalg.norm(points, axis=1) ** points.shape[1])
    for points, lowest in ((sphere, -1), (ball, -1), (dome, 0), (half_ball, 0)):
        assert_uniform(points[:, 2] / np.linalg.norm(points, axis=1), lowest, 1)


@wp.kernel
def draw_counts(mean: float, cdf: wp.array[float], out: wp.array2d[wp.uint32]):
    i = wp.tid()
    state = wp.rand_init(SEED, i)
    out[0, i] = wp.poisson(state, mean)
    out[1, i] = wp.uint32(wp.sample_cdf(state, cdf))


def counts(mean):
    out = wp.zeros((2, COUNT), dtype=wp.uint32)
    cdf = wp.array([0.0, 0.25, 0.25, 0.875, 1.0], dtype=float)
    wp.launch(draw_counts, dim=COUNT, inputs=[mean, cdf, out])
    return out.numpy().astype(float)


@pytest.mark.parametrize("mean", [0.1, 3.0, 9.9, 10.0, 47.5, 1e4, 1e9])
def test_poisson_has_its_distribution(device, mean):
    drawn = counts(mean)[0]
    # Spreading each count over its step of the distribution function makes it uniform.
    below, above = stats.poisson.cdf([drawn - 1, drawn], mean)
    assert_uniform(np.random.default_rng(0).uniform(below, above))


@pytest.mark.parametrize(("mean", "count"), [(0.0, 0), (-1.0, 0), (np.nan, 0), (np.inf, 2**32 - 1)])
def test_poisson_ends_for_any_mean(device, mean, count):
    assert (counts(mean)[0] == count).all()


def test_sample_cdf_follows_the_weights(device):
    shares = np.bincount(counts(1.0)[1].astype(int)) / COUNT
    np.testing.assert_allclose(shares, [0, 0.25, 0, 0.625, 0.125], rtol=0.05)


PERIODS = (3, 5, 2, 4)


@wp.kernel
def sample_noise(seed: int, points: wp.array[wp.vec4], out: wp.array2d[float]):
    i = wp.tid()
    state = wp.rand_init(seed)
    p = points[i]
    out[0, i] = wp.noise(state, p.x)
    out[1, i] = wp.noise(state, p[:2])
    out[2, i] = wp.noise(state, p[:3])
    out[3, i] = wp.noise(state, p)
    out[4, i] = wp.pnoise(state, p.x, 3)
    out[5, i] = wp.pnoise(state, p[:2], 3, 5)
    out[6, i] = wp.pnoise(state, p[:3], 3, 5, 2)
    out[7, i] = wp.pnoise(state, p, 3, 5, 2, 4)


@wp.kernel
def sample_curl(seed: int, points: wp.array[wp.vec4], out: wp.array2d[float]):
    i = wp.tid()
    state = wp.rand_init(seed)
    p = points[i]
    flat = wp.curlnoise(state, p[:2], octaves=wp.uint32(2), lacunarity=1.5, gain=0.7)
    solid = wp.curlnoise(state, p[:3])
    moving = wp.curlnoise(state, p)
    for k in range(2):
        out[k, i] = flat[k]
    for k in range(3):
        out[2 + k, i] = solid[k]
        out[5 + k, i] = moving[k]


def field(kernel, points, seed=SEED):
    out = wp.zeros((8, len(points)), dtype=float)
    wp.launch(kernel, dim=len(points), inputs=[seed, wp.array(points, dtype=wp.vec4), out])
    return out.numpy().astype(float)


def grid_points(count=500):
    """Points whose sums with small steps and periods are exact."""
    return np.random.default_rng(0).integers(-20 * 256, 20 * 256, (count, 4)) / 256


def slopes(kernel, points):
    """The derivative by each axis, of each output, at each point."""
    step = 2.0**-10
    ends = [(points + step * axis, points - step * axis) for axis in np.eye(4)]
    return np.array([field(kernel, a) - field(kernel, b) for a, b in ends]) / (2 * step)


def test_noise_is_a_bounded_field_that_the_state_picks(device):
    points = grid_points()
    values = field(sample_noise, points)
    assert np.abs(values).max() < 1
    assert values.std(axis=1).min() > 0.05
    assert np.abs(values - field(sample_noise, points, SEED + 1)).mean(axis=1).min() > 0.05
    assert not field(sample_noise, np.floor(points)).any()


def test_only_pnoise_repeats(device):
    points = grid_points()
    for shift in np.diag(PERIODS):
        change = field(sample_noise, points + shift) - field(sample_noise, points)
        assert not change[4:].any()
        assert change[3].std() > 0.1


def test_noise_is_smooth_across_cells(device):
    for axis in range(4):
        points = grid_points()
        points[:, axis] = np.floor(points[:, axis])
        step = 2.0**-8 * np.eye(4)[axis]
        before, on, after = (field(sample_noise, points + k * step) for k in (-1, 0, 1))
        np.testing.assert_allclose(before + after, 2 * on, atol=1e-5)


def test_curl_noise_has_no_divergence(device):
    jacobian = slopes(sample_curl, grid_points())
    for first_output, size in ((0, 2), (2, 3), (5, 3)):
        terms = np.array([jacobian[k, first_output + k] for k in range(size)])
        assert terms.std() > 0.5
        assert np.abs(terms.sum(axis=0)).max() < 0.005


@pytest.mark.parametrize("kernel", [sample_noise, sample_curl], ids=["noise", "curl"])
def test_noise_gradients_match_finite_differences(device, kernel):
    # The middle of the grid's steps is never on a face, where the curl's slope has a kink.
    points = grid_points(50) + 2.0**-9
    seeds = np.random.default_rng(1).uniform(-1, 1, (8, len(points)))
    x = wp.array(points, dtype=wp.vec4, requires_grad=True)
    out = wp.zeros(seeds.shape, dtype=float, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, dim=len(points), inputs=[SEED, x, out])
    tape.backward(grads={out: wp.array(seeds, dtype=float)})
    expected = np.einsum("aop,op->pa", slopes(kernel, points), seeds)
    np.testing.assert_allclose(x.grad.numpy(), expected, atol=0.005)


@wp.kernel
def draw_between(low: float, high: float, out: wp.array[float]):
    state = wp.rand_init(SEED, wp.tid())
    out[wp.tid()] = wp.randf(state, low, high)


@pytest.mark.parametrize(("low", "high"), [(500, 501), (-1e6, -999_999), (3, 2), (-3e38, 3e38)])
def test_a_float_is_never_the_end_of_its_range(device, low, high):
    out = wp.zeros(1_000_000)
    wp.launch(draw_between, len(out), [low, high, out])
    fractions = (out.numpy().astype(float) - np.float32(low)) / (high - low)
    assert fractions.min() >= 0 and fractions.max() < 1
    assert abs((fractions < 0.5).mean() - 0.5) < 0.002


@wp.kernel
def draw_integers(low: int, high: int, out: wp.array[int]):
    state = wp.rand_init(SEED, wp.tid())
    out[wp.tid()] = wp.randi(state, low, high)


@pytest.mark.parametrize(("low", "high"), [(0, 10**9), (-15 * 10**8, 15 * 10**8)])
def test_integers_from_a_wide_range_are_fair(device, low, high):
    out = wp.zeros(COUNT, dtype=int)
    wp.launch(draw_integers, COUNT, [low, high, out])
    assert_uniform(out.numpy().astype(float), low, high - 1)
