"""adjit.utils against NumPy. tests/c/test_algorithms.c has the sizes at the edges of tiles."""

import math
import re

import numpy as np
import pytest

import adjit as wp
from adjit import utils
from adjit.autograd import hvp, jvp

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def same_numbers():
    """Whichever tests ran before."""
    RANDOM.bit_generator.state = np.random.PCG64(0).state


@pytest.fixture
def light(device):
    """The device, in the interpreter if it is the CPU: for small arrays of many types."""
    wp.config.interpret = True
    checked, wp.config.check_cuda = wp.config.check_cuda, None
    yield device
    wp.config.interpret = None
    wp.config.check_cuda = checked or None


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def tracked(host, dtype=None):
    return wp.array(host, dtype=dtype, requires_grad=True)


def assert_close(got, expected, tolerance=1e-6):
    got = got.numpy() if isinstance(got, wp.array) else got
    assert np.shape(got) == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


def assert_same_bits(got, expected):
    assert got.numpy().tobytes() == expected.tobytes()


# ------------------------------------------------------------------------------------------- sums


def test_large_float32_sums_are_right_to_the_last_bit(device):
    host = RANDOM.uniform(0.5, 1.5, 3_000_001).astype(np.float32)
    values, exact = wp.array(host), host.astype(np.float64)
    sums = wp.empty_like(values)
    utils.array_scan(values, sums)
    assert abs(utils.array_sum(values) - exact.sum()) <= np.spacing(np.float32(3e6))
    assert abs(utils.array_inner(values, values) - exact @ exact) <= np.spacing(np.float32(3e6))
    np.testing.assert_array_max_ulp(sums.numpy(), np.cumsum(exact).astype(np.float32), 1)


@pytest.mark.parametrize("shape", [(70, 3), (2, 1100), (40, 33, 2), (3, 1, 5, 37), (4, 0, 2)])
def test_sums_along_each_axis(device, shape):
    a, b = normal(*shape), normal(*shape)
    for axis in range(-1, len(shape)):
        got = utils.array_sum(wp.array(a), axis=axis)
        assert_close(got, a.sum(axis, np.float64, keepdims=True))
    assert_close(utils.array_sum(wp.array(b)), b.sum(dtype=np.float64))


@pytest.mark.parametrize("dtype", [wp.float16, wp.float64, wp.int8, wp.uint64, wp.vec3, wp.mat22d])
def test_sums_and_scans_of_each_type_and_view(light, dtype):
    host = RANDOM.integers(0, 4, (5, 34, 3, *dtype._shape_)).astype(dtype._numpy_)
    scalar, components = host.dtype, tuple(range(3, host.ndim))
    for view in (np.s_[:], np.s_[::-2, 1:, :2]):
        a, values = host[view], wp.array(host, dtype=dtype)[view]
        squares = (a * a).sum(components, scalar)
        assert_close(
            utils.array_sum(values), a.sum((0, 1, 2), np.float64).astype(int).astype(scalar)
        )
        for axis in range(3):
            assert_close(utils.array_sum(values, axis=axis), a.sum(axis, scalar, keepdims=True))
            inner = utils.array_inner(values, values, axis=axis)
            assert_close(inner, squares.sum(axis, scalar, keepdims=True))
        sums = wp.zeros((len(a[0]), 2), dtype=dtype)[::-1, 1]
        utils.array_scan(values[0, :, 1], sums)
        assert_close(sums, np.cumsum(a[0, :, 1], 0, scalar))


def test_counts_and_outputs(light):
    host = normal(4, 5)
    values, out = wp.array(host), wp.full(1, 7.0)
    assert utils.array_sum(values, out, value_count=7) is out
    assert_close(out, [host.ravel()[:7].sum()])
    assert_close(utils.array_sum(values, value_count=2, axis=1), host[:, :2].sum(1, keepdims=True))
    assert_close(utils.array_inner(values, values.reshape((2, 10)), count=3), sum(host[0, :3] ** 2))
    assert utils.array_sum(values, value_count=0) == 0
    utils.array_sum(values, values[:, 2:3], axis=1)
    assert_close(values[:, 2], host.sum(1))


def test_scans_in_place_overlapping_and_past_infinity(light):
    values = wp.array([1.0, 2.0, math.inf, 4.0, 5.0], dtype=float)
    utils.array_scan(values[:4], values[:4], inclusive=False)
    assert values.list() == [0, 1, 3, math.inf, 5]
    counts = wp.array([1, 2, 3, 0], dtype=int)
    utils.array_scan(counts[:3], counts[1:])
    assert counts.list() == [1, 1, 3, 6]
    utils.array_scan(counts[:0], counts[:0])


def test_gradients_of_sums_scans_and_casts(device):
    count = 4900
    x, y, weights = normal(count), normal(count), normal(count, dtype=np.float64)
    a, b, loss = tracked(x), tracked(y), tracked(np.zeros(1))
    with wp.Tape() as tape:
        sums, wide = wp.empty_like(a, requires_grad=False), wp.empty(count, dtype=wp.float64)
        utils.array_scan(a, sums)
        utils.array_cast(sums, wide)
        utils.array_inner(wide, wp.array(weights), loss)
        total = utils.array_sum(b.reshape((98, 50)), axis=0)
    for scale in (1, 2):
        tape.backward(loss, {total: wp.array(y[None, :50])})
        assert_close(loss, [scale * np.cumsum(x, dtype=np.float64) @ weights], 1e-5)
        assert_close(total, y.reshape(98, 50).sum(0, np.float64, keepdims=True))
        assert_close(a.grad, np.cumsum(weights[::-1])[::-1], 1e-5)
        assert_close(b.grad, np.tile(y[:50], 98))
        tape.zero()
        a.assign(2 * x)
        tape.replay()


def test_gradients_through_views_and_in_place(light):
    host, seed = normal(6, 4, 3), normal(3, 3)
    x, loss = tracked(host, wp.vec3), tracked(np.zeros(1, np.float32))
    with wp.Tape() as tape:
        utils.array_inner(x[::2, 1:], x[1::2, :3], loss)
        line = wp.clone(x[3:, 0])
        utils.array_scan(line, line, inclusive=False)
    tape.backward(loss, {line: wp.array(seed, dtype=wp.vec3)})
    expected = np.zeros_like(host)
    expected[::2, 1:] += host[1::2, :3]
    expected[1::2, :3] += host[::2, 1:]
    expected[3:5, 0] += [seed[1] + seed[2], seed[2]]
    assert_close(x.grad, expected)


def test_a_gradient_laid_out_unlike_its_array(light):
    x, loss = wp.array(normal(3, 4)), tracked(np.zeros(1, np.float32))
    x.grad = wp.zeros((4, 3)).transpose()
    with wp.Tape() as tape:
        utils.array_inner(x, x, loss)
    tape.backward(loss)
    assert_close(x.grad, 2 * x.numpy())


# ------------------------------------------------------------------------------------------ casts


def test_casts_convert_as_kernels_do(light):
    whole = wp.zeros(5, dtype=wp.int8)
    utils.array_cast(wp.array([-1.9, 300.0, math.nan, 2.5], dtype=float), whole)
    assert whole.list() == [-1, 127, 0, 2, 0]
    flags = wp.zeros(5, dtype=wp.bool)
    utils.array_cast(whole, flags)
    assert flags.list() == [True, True, False, True, False]


def test_casts_between_shapes_and_views(light):
    host = normal(4, 6)
    vectors = wp.zeros((2, 8), dtype=wp.vec3d)
    utils.array_cast(wp.array(host).transpose(), vectors[:, ::2])
    assert_close(vectors[:, ::2], host.T.reshape(2, 4, 3))
    assert not vectors.numpy()[:, 1::2].any()
    pairs = wp.zeros(3, dtype=wp.vec2)
    utils.array_cast(vectors[0], pairs, count=1)
    assert_close(pairs, np.reshape([*host[:3, 0], 0, 0, 0], (3, 2)))
    with pytest.raises(ValueError, match="pass a view of just that part"):
        utils.array_cast(wp.array(host), vectors[:, ::2], count=3)


# ------------------------------------------------------------------------------------------ sorts


def awkward_keys(scalar, count):
    if np.issubdtype(scalar, np.integer):
        limits = np.iinfo(scalar)
        special = np.array([limits.min, limits.max, 0, 1], scalar)
        keys = RANDOM.integers(limits.min, limits.max, count, scalar)
    else:
        tiny = np.finfo(scalar).smallest_subnormal
        special = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, tiny, -tiny], scalar)
        keys = normal(count, dtype=scalar)
    return np.where(RANDOM.random(count) < 0.3, RANDOM.choice(special, count), keys)


def check_sort(scalar, count):
    host = awkward_keys(scalar, count + 3)
    keys, values = wp.array(host), wp.array(np.arange(count + 3, dtype=np.int32))
    utils.radix_sort_pairs(keys, values, count)
    order = np.r_[np.argsort(host[:count], kind="stable"), count : count + 3]
    assert values.list() == order.tolist()
    assert_same_bits(keys, host[order])


@pytest.mark.parametrize("scalar", [np.int32, np.float64])
def test_large_sorts_are_stable(device, scalar):
    check_sort(scalar, 200_003)


@pytest.mark.parametrize("scalar", ["i4", "u4", "i8", "u8", "f4", "f8"])
def test_sorts_of_each_key(light, scalar):
    for count in (0, 1, 200):
        check_sort(np.dtype(scalar).type, count)


@pytest.mark.parametrize(("begin", "end"), [(0, 0), (3, 3), (4, 9), (28, 41), (35, None)])
def test_sorts_by_some_bits_of_a_column(light, begin, end):
    host = RANDOM.integers(0, 2**64, (100, 2), np.uint64)
    table = wp.array(host)
    utils.radix_sort_pairs(table[:, 0], table[:, 1], 100, begin, end)
    bits = [(int(key) % 2 ** (64 if end is None else end)) >> begin for key in host[:, 0]]
    assert_same_bits(table, host[np.argsort(bits, kind="stable")])


@pytest.mark.parametrize("scalar", [np.int32, np.uint32])
def test_sorts_that_carry_their_values_along(light, scalar):
    host = awkward_keys(scalar, 200).reshape(100, 2)
    table = wp.array(host)
    utils.radix_sort_pairs(table[:, 0], table[:, 1], 100, 4, 21)
    assert_same_bits(table, host[np.argsort(host[:, 0] % 2**21 >> 4, kind="stable")])
    keys, pairs = wp.array(host[:, 0]), wp.array(host.view(np.int32), dtype=wp.vec2i)
    utils.radix_sort_pairs(keys, pairs, 100)
    assert_same_bits(pairs, host[np.argsort(host[:, 0], kind="stable")])
    keys = wp.array(host[:, 1])
    utils.radix_sort_pairs(keys, keys, 100)
    assert_same_bits(keys, np.sort(host[:, 1]))


def test_segments_in_any_order_with_gaps(device):
    count, segments = 20_000, 300
    edges = np.sort(RANDOM.integers(0, count, 2 * segments)).astype(np.int32)
    edges[1:-1:4], edges[5], edges[-1] = edges[2::4], edges[4], count
    starts, ends = RANDOM.permutation(edges.reshape(-1, 2)).T
    host = awkward_keys(np.int32, count)
    keys, values = wp.array(host), wp.array(np.arange(count, dtype=np.int32))
    utils.segmented_sort_pairs(keys, values, count, wp.array(starts), wp.array(ends))
    order = np.arange(count)
    for start, end in zip(starts, ends, strict=True):
        order[start:end] = start + np.argsort(host[start:end], kind="stable")
    assert values.list() == order.tolist()
    assert_same_bits(keys, host[order])


def test_segments_from_their_starts_alone(light):
    keys = wp.array([9, 8, 7, 6, 5, 4, 3], dtype=float)
    values = wp.array(np.repeat(np.arange(7), 2), dtype=wp.vec2h)
    utils.segmented_sort_pairs(keys, values, 7, wp.array([1, 3, 3, 6], dtype=int))
    assert keys.list() == [9, 7, 8, 4, 5, 6, 3]
    assert values.numpy()[:, 1].tolist() == [0, 2, 1, 5, 4, 3, 6]
    utils.segmented_sort_pairs(keys, values, 7, wp.zeros(0, dtype=int))
    assert keys.list() == [9, 7, 8, 4, 5, 6, 3]


@pytest.mark.parametrize(
    ("starts", "ends", "message"),
    [([0], [5], "outside"), ([-1], [2], "outside"), ([0, 1], [2, 4], "overlap")],
)
def test_bad_segments_are_faults(light, starts, ends, message):
    keys, values = wp.array([4, 3, 2, 1], dtype=int), wp.zeros(4, dtype=int)
    edges = [wp.array(each, dtype=int) for each in (starts, ends)]
    with pytest.raises(wp.KernelFault, match=message):
        utils.segmented_sort_pairs(keys, values, 4, *edges)
        wp.synchronize()
    assert sorted(keys.list()) == [1, 2, 3, 4]


def test_gradients_follow_sorted_pairs_also_after_a_replay(light):
    keys, values = tracked(normal(50)), tracked(normal(50, 3), wp.vec3)
    key_seed, value_seed = normal(50), normal(50, 3)
    with wp.Tape() as tape:
        sorted_keys, sorted_values = wp.clone(keys), wp.clone(values)
        utils.radix_sort_pairs(sorted_keys, sorted_values, 50)
    seeds = {sorted_keys: wp.array(key_seed), sorted_values: wp.array(value_seed, dtype=wp.vec3)}
    for _ in range(2):
        tape.backward(grads=seeds)
        ranks = np.argsort(np.argsort(keys.numpy()))
        assert_close(keys.grad, key_seed[ranks])
        assert_close(values.grad, value_seed[ranks])
        tape.zero()
        keys.assign(normal(50))
        tape.replay()


# ------------------------------------------------------------------------------------------- runs


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_run_lengths(device, count):
    host = np.cumsum(RANDOM.random(count) < 0.2).astype(np.int32) % 3
    run_values, run_lengths = (wp.full(count + 1, -1, dtype=int) for _ in range(2))
    runs = utils.runlength_encode(wp.array(host), run_values, run_lengths)
    values, lengths = run_values.numpy(), run_lengths.numpy()
    np.testing.assert_array_equal(np.repeat(values[:runs], lengths[:runs]), host)
    assert np.diff(values[:runs]).all()
    assert lengths[:runs].all()
    assert {*values[runs:], *lengths[runs:]} == {-1}


def test_runs_in_place_and_their_gradient(light):
    x = tracked(np.float32([5, 5, 2, 2, 2, 7, 7]))
    lengths, count = wp.zeros(7, dtype=int), wp.zeros(1, dtype=int)
    with wp.Tape() as tape:
        y = wp.clone(x)
        assert utils.runlength_encode(y, y, lengths, count, value_count=6) is count
    tape.backward(grads={y: wp.array([1, 2, 3, 0, 0, 0, 0], dtype=float)})
    assert (count.list(), y.list()[:3], lengths.list()[:3]) == ([3], [5, 2, 7], [2, 3, 1])
    assert x.grad.list() == [1, 0, 2, 0, 0, 3, 0]


def test_runs_of_floats_with_their_gradient_across_shares(device):
    host = np.repeat(normal(1500), RANDOM.choice([1, 2, 70], 1500))
    host[30:35], host[62:66] = np.nan, [0.0, -0.0, 0.0, -0.0]
    heads = np.flatnonzero(np.r_[True, host[1:] != host[:-1]])
    x, seed = tracked(host), normal(len(host))
    run_values, lengths = wp.zeros_like(x), wp.zeros(len(host), dtype=int)
    with wp.Tape() as tape:
        assert utils.runlength_encode(x, run_values, lengths) == len(heads)
    tape.backward(grads={run_values: wp.array(seed)})
    assert_same_bits(run_values[: len(heads)], host[heads])
    assert lengths.list()[: len(heads)] == np.diff(heads, append=len(host)).tolist()
    expected = np.zeros_like(host)
    expected[heads] = seed[: len(heads)]
    assert_same_bits(x.grad, expected)


def test_run_lengths_can_overwrite_the_values(light):
    values, run_values = wp.array([7, 7, 8, 9, 9, 9], dtype=int), wp.zeros(6, dtype=int)
    assert utils.runlength_encode(values, run_values, values[::-1]) == 3
    assert (run_values.list()[:3], values.list()) == ([7, 8, 9], [7, 7, 8, 3, 1, 2])


# ------------------------------------------------------------------- with the rest of the library


def test_a_graph_holds_them_all(device):
    count = 3000
    keys, order, run_keys, lengths, ends = (wp.zeros(count, dtype=int) for _ in range(5))
    runs, total, floats = wp.zeros(1, dtype=int), wp.zeros(1), wp.zeros(count)
    with wp.ScopedCapture() as capture:
        utils.radix_sort_pairs(keys, order, count)
        lengths.zero_()
        utils.runlength_encode(keys, run_keys, lengths, runs)
        utils.array_scan(lengths, ends)
        utils.array_cast(keys, floats)
        utils.array_sum(floats, total)
    for most in (900, 40):
        host = RANDOM.integers(0, most, count, np.int32)
        keys.assign(host)
        wp.capture_launch(capture.graph)
        unique, counts = np.unique(host, return_counts=True)
        assert (runs.list(), total.list()) == ([len(unique)], [host.sum()])
        assert run_keys.list()[: len(unique)] == unique.tolist()
        assert ends.list()[: len(unique)] == np.cumsum(counts).tolist()


def sort_and_sum_often(x, loss):
    """Each step depends on the order that the last one left."""
    state, order = wp.clone(x), wp.zeros(len(x), dtype=int)
    for _ in range(12):
        utils.radix_sort_pairs(state, order, len(x))
        utils.array_scan(state[::-2], state[::-2])
        utils.array_inner(state, x, state[:1])
        utils.array_cast(state[1:], state[:-1])
    utils.array_inner(state, x, loss)


def test_a_tape_with_a_budget_computes_them_again(light):
    host = normal(40, dtype=np.float64) / 8

    def differentiate(budget):
        x, loss = tracked(host), tracked(np.zeros(1))
        with wp.Tape(memory_budget=budget) as tape:
            sort_and_sum_often(x, loss)
        tape.backward(loss)
        return x.grad.numpy(), tape.peak_bytes

    expected, peak = differentiate(10**9)
    got, lower_peak = differentiate(peak // 2)
    assert lower_peak <= peak // 2
    assert_close(got, expected, 1e-12)


@pytest.mark.parametrize("count", [5, 8300])
def test_a_tape_with_a_budget_keeps_none_of_their_scratch(device, count):
    def least_budget(steps):
        x, loss = tracked(normal(count)), tracked(np.zeros(1, np.float32))
        runs, (lengths, found) = wp.zeros(count), (wp.zeros(n, dtype=int) for n in (count, 1))
        with wp.Tape(memory_budget=0) as tape:
            state = wp.clone(x)
            for _ in range(steps):
                utils.radix_sort_pairs(state, lengths, count)
                utils.runlength_encode(state, runs, lengths, found)
                utils.array_scan(runs, state)
            utils.array_inner(state, x, loss)
        with pytest.raises(wp.GradientError, match="at least") as refusal:
            tape.backward(loss)
        return re.search(r"at least (\d+)", str(refusal.value))[1]

    assert least_budget(6) == least_budget(9)


def test_tangents_and_hessian_products_match_differences(light):
    host, direction, step = normal(40, dtype=np.float64) / 8, normal(40, dtype=np.float64), 1e-7

    def objective(x):
        loss = tracked(np.zeros(1))
        sort_and_sum_often(x, loss)
        return loss

    def value_and_gradient(at):
        x = tracked(at)
        with wp.Tape() as tape:
            loss = objective(x)
        tape.backward(loss)
        return np.r_[loss.numpy(), x.grad.numpy()]

    above, below = (value_and_gradient(host + side * direction) for side in (step, -step))
    slopes = (above - below) / (2 * step)
    assert_close(jvp(objective, [tracked(host)], [wp.array(direction)])[1], slopes[:1])
    assert_close(hvp(objective, [tracked(host)], [wp.array(direction)])[0], slopes[1:], 1e-5)


def test_the_process_options_do_not_cut_their_gradient(light):
    x, loss = tracked(normal(5)), tracked(np.zeros(1, np.float32))
    wp.config.enable_backward = False
    try:
        with wp.Tape() as tape:
            utils.array_sum(x, loss)
        tape.backward(loss)
    finally:
        wp.config.enable_backward = None
    assert x.grad.list() == [1] * 5


def test_bad_arguments_say_what_is_wrong(device):
    floats, ints, table = wp.zeros(4), wp.zeros(4, dtype=int), wp.zeros((2, 2))
    flags, repeated = wp.zeros(4, dtype=wp.bool), wp.array(shape=4, strides=(0,), dtype=float)
    cases = {
        "`values` must be an adjit array": lambda: utils.array_sum([1.0]),
        "needs numbers": lambda: utils.array_sum(flags),
        "type f32, but has i32": lambda: utils.array_sum(floats, ints[:1]),
        r"needs shape \(1, 2\)": lambda: utils.array_sum(table, floats[:2], axis=0),
        "`axis` is from -2 to 1": lambda: utils.array_sum(table, axis=2),
        "`value_count` is from 0 to 4": lambda: utils.array_sum(floats, value_count=5),
        "cannot pair": lambda: utils.array_inner(floats, floats[1:]),
        "second input.*type f32": lambda: utils.array_inner(floats, ints),
        "needs one dimension": lambda: utils.array_scan(table, table),
        r"needs shape \(4,?\)": lambda: utils.array_scan(floats, floats[1:]),
        "strides repeat": lambda: utils.array_scan(floats, repeated),
        "equally many scalars": lambda: utils.array_cast(floats, ints[1:]),
        "not of bool": lambda: utils.radix_sort_pairs(flags, ints, 4),
        "`count` is from 0 to 3": lambda: utils.radix_sort_pairs(floats, ints[1:], 4),
        "`end_bit` is from 0 to 32": lambda: utils.radix_sort_pairs(floats, ints, 4, 0, 33),
        "overlap; copy": lambda: utils.radix_sort_pairs(ints[1:], ints, 3),
        "starts needs elements of type i32": lambda: utils.segmented_sort_pairs(
            ints, floats, 4, floats
        ),
        "at least 4, but has 3": lambda: utils.runlength_encode(floats, floats, ints[1:]),
        "must not overlap": lambda: utils.runlength_encode(ints, ints, ints),
    }
    for message, call in cases.items():
        with pytest.raises((wp.ArgumentError, wp.ArgumentTypeError), match=message):
            call()
