"""Arithmetic on whole arrays, against NumPy, and its derivatives against differences."""

import operator

import numpy as np
import pytest
from scipy import special

import adjit as wp
from adjit.autograd import hvp, jvp

rng = np.random.default_rng(0)


def check(function, reference, *inputs):
    """The value, and both derivatives along a random direction."""
    arrays = [wp.array(each, wp.float64, requires_grad=True) for each in inputs]
    with wp.Tape() as tape:
        result = function(*arrays)
    expected = np.atleast_1d(reference(*inputs))
    assert result.shape == expected.shape
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-12, atol=1e-14)

    moves = [rng.normal(size=each.shape) for each in inputs]
    ahead, behind = (
        reference(*(each + step * move for each, move in zip(inputs, moves, strict=True)))
        for step in (1e-6, -1e-6)
    )
    slope, seed = (ahead - behind) / 2e-6, rng.normal(size=expected.shape)
    tape.backward(grads={result: wp.array(seed)})
    along = sum(np.sum(a.grad.numpy() * move) for a, move in zip(arrays, moves, strict=True))
    np.testing.assert_allclose(along, np.sum(slope * seed), rtol=1e-6)
    tangent = jvp(function, arrays, [wp.array(move) for move in moves])[1]
    np.testing.assert_allclose(tangent.numpy(), slope, rtol=1e-6, atol=1e-8)


def positive(*shape):
    return rng.uniform(0.5, 2, shape)


@pytest.mark.parametrize("shapes", [((5,), (5,)), ((3, 1, 4), (2, 1))], ids=str)
def test_operators_broadcast(device, shapes):
    def formula(a, b):
        return -((a + 2 * b) ** 2) / (0.1 - abs(-b)) + a**b

    check(formula, formula, *(positive(*shape) for shape in shapes))


def test_numbers_take_the_arrays_type(device):
    x = wp.array([1.0, 3.0], wp.float64)
    assert (x * 0.1).numpy().tolist() == [0.1, 3 * 0.1]
    assert (np.sqrt(4) * x).numpy().tolist() == [2, 6]
    assert (wp.array([250], wp.uint8) + 10).numpy().tolist() == [4]
    with pytest.raises(ValueError, match="does not fit"):
        wp.array([1], wp.uint8) + 300


def test_integers_do_what_they_do_in_a_kernel(device):
    a = wp.array([-7, 7], int)
    operations = operator.truediv, operator.floordiv, operator.mod, operator.and_, operator.pow
    results = [operation(a, 2).numpy().tolist() for operation in operations]
    assert results == [[-3, 3], [-4, 3], [-1, 1], [0, 2], [49, 49]]


def test_updates_in_place_read_the_old_values(device):
    def update(a):
        a = +a
        a += a.T
        a *= a[0]
        a[1:] -= 1.0
        return a

    def expected(a):
        return (a + a.T) * (a + a.T)[0] - [[0], [1], [1]]

    check(update, expected, positive(3, 3))


def test_vectors_and_matrices_are_elements(device):
    points, turns = positive(4, 3), positive(4, 3, 3)
    v, m = wp.array(points, wp.vec3d), wp.array(turns, wp.mat33d)
    got = m @ v * 2 + wp.vec3d(1, 2, 3)
    np.testing.assert_allclose(got.numpy(), 2 * np.einsum("nij,nj->ni", turns, points) + [1, 2, 3])
    np.testing.assert_allclose(v.max().numpy(), [points.max(axis=0)])
    assert v.astype(wp.float32).dtype is wp.vec3


@pytest.mark.parametrize(
    "shapes",
    [((5, 3), (3, 9)), ((40, 35), (35,)), ((3,), (3, 4)), ((3,), (3,)), ((2, 1, 5, 3), (4, 3, 2))],
    ids=str,
)
def test_matrix_products(device, shapes):
    check(operator.matmul, operator.matmul, *(positive(*shape) for shape in shapes))


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max", "logsumexp"])
@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), ((0, -1), True), (1, False)])
def test_reductions(device, name, axis, keepdims):
    reference = special.logsumexp if name == "logsumexp" else getattr(np, name)
    check(
        lambda a: getattr(a.T, name)(axis, keepdims),
        lambda a: reference(a.T, axis=axis, keepdims=keepdims),
        rng.normal(size=(3, 70, 2)),
    )


def test_reductions_at_their_edges(device):
    rows = np.array([[1, 3, 3], [np.nan, 0, 1], [-np.inf] * 3, [1000, 1000, np.inf], [1e3] * 3])
    a = wp.array(rows, requires_grad=True)
    with wp.Tape() as tape:
        greatest = a.max(axis=1)
    np.testing.assert_array_equal(greatest.numpy(), rows.max(axis=1))
    np.testing.assert_allclose(a.logsumexp(1).numpy(), special.logsumexp(rows, 1))
    tape.backward(grads={greatest: wp.ones_like(greatest)})
    assert a.grad.numpy()[0].tolist() == [0, 0.5, 0.5]

    empty = wp.zeros((2, 0), wp.float64)
    assert (empty.sum(1).list(), empty.logsumexp().item()) == ([0, 0], -np.inf)
    assert np.isnan(empty.mean().item())
    assert (empty @ empty.T).numpy().tolist() == [[0, 0], [0, 0]]
    with pytest.raises(ValueError, match="empty axis"):
        empty.min()
    assert wp.array([2**31 - 1, 2**31 - 2], int).mean().item() == 2**31 - 1.5


def test_results_that_fit_are_right_though_parts_do_not(device):
    assert wp.full(300, 200, wp.uint8).sum().item() == 60000
    assert wp.full((3, 2), -(2**31), wp.int32).sum(0).list() == [-3 * 2**31] * 2
    assert wp.full(10, 3e38, float).mean().item() == np.float32(3e38)
    halves = wp.array([1000, 2.0**-10], wp.float16)
    assert (halves / 1e5)[0] == np.float16(0.01)
    assert (2**17 * halves)[1] == 128
    halves *= 1e-6
    assert halves[0] == np.float16(1e-3)


def test_a_long_product_loses_no_terms(device):
    product = wp.full((2, 3_000_000), 0.1, float) @ wp.ones((3_000_000, 2), float)
    np.testing.assert_allclose(product.numpy(), 300_000, rtol=1e-4)


@pytest.mark.parametrize("name", ["min", "max", "logsumexp"])
def test_a_replay_finds_the_extremes_again(device, name):
    x = wp.array([1.0, 2.0, 3.0], wp.float64, requires_grad=True)
    with wp.Tape() as tape:
        result = getattr(x, name)()
        count = x.astype(int).max()
    x.assign([900.0, 20.0, 10.0])
    tape.replay()
    tape.backward(result)
    assert (result.item(), count.item()) == (10 if name == "min" else 900, 900)
    assert x.grad.list() == ([0, 0, 1] if name == "min" else [1, 0, 0])


def test_a_hessian_product(device):
    x, v = positive(4), positive(4)
    (got,) = hvp(lambda a: (a * a).logsumexp(), [wp.array(x)], [wp.array(v)])
    p = special.softmax(x * x)
    hessian = np.diag(p * (2 + 4 * x * x)) - np.outer(2 * x * p, 2 * x * p)
    np.testing.assert_allclose(got.numpy(), hessian @ v)


def test_a_graph_computes_again(device):
    x = wp.array([1.0, 2.0], wp.float64, requires_grad=True)
    with wp.ScopedCapture() as capture:
        result = (x * x).max()
    x.assign([3.0, -1.0])
    with wp.Tape() as tape:
        wp.capture_launch(capture.graph)
    tape.backward(result)
    assert (result.item(), x.grad.list()) == (9, [6, 0])


def test_values_on_the_host_are_followed_or_refused(device):
    x = wp.array([1.0, 3.0], wp.float64, requires_grad=True)
    weight = wp.Parameter(2.0)
    with wp.Tape() as tape:
        loss = (x * x[0] * weight).sum()
    tape.backward(loss)
    assert (x.grad.list(), weight.grad) == ([10, 2], 4)

    with wp.Tape() as tape:
        loss = (x / float(x.sum())).max()
    with pytest.raises(wp.GradientError, match="no derivative can follow"):
        tape.backward(loss)


@wp.kernel
def takes_a_float(value: float):
    pass


def test_one_element_is_a_number_only_when_asked(device):
    one = wp.array([[2.5]], float)
    assert (one.item(), float(one), int(one), one.reshape(-1, 1).shape) == (2.5, 2.5, 2, (1, 1))
    with pytest.raises(TypeError, match="not one value"):
        float(wp.zeros(2))
    with pytest.raises(TypeError):
        wp.launch(takes_a_float, 1, [one])


def test_comparisons_are_by_element(device):
    a, b = wp.array([1.0, 2.0], float), wp.array([1.0, 3.0], float)
    assert ((a == b).list(), (a < b).list()) == ([True, False], [False, True])
    assert (a == [1, 3]).tolist() == [True, False]
    assert (a <= b).all()
    assert not (~(a > 0)).any()
    assert (a != b).sum() == 1
    with pytest.raises(TypeError, match=r"use all\(\) or any\(\)"):
        bool(a < b)


def test_what_warps_programs_ask_of_an_array_works_but_not_quietly(device):
    from adjit._arrays import whole

    a, b, other = wp.zeros(2), wp.zeros(2), wp.zeros(3, int)
    assert {a: 1, b: 2}[b] == 2
    assert a not in (None, "a")
    assert not wp.zeros(0)
    with pytest.warns(wp.AdjitWarning, match="one object|only by identity"):
        assert [b, other, a].index(a) == 2
    whole._warn_of_truth.cache_clear()
    with pytest.warns(wp.AdjitWarning, match="unlike NumPy"):
        assert a


def test_numpy_still_takes_an_array_as_data(device):
    a = wp.array([1.0, 3.0], float)
    assert (np.sum(a), np.mean(a), np.max(a), np.all(a)) == (4, 2, 3, True)
    assert type(np.ones(2) + a) is type(a + np.ones(2)) is np.ndarray


@wp.func
def polar(x: wp.float64, y: wp.float64, scale: wp.float64):
    return scale * wp.hypot(x, y), wp.atan2(y, x)


def test_map_takes_any_kind_of_function(device):
    def plain(a, b):
        return wp.sin(a) * b

    x, y, scale = positive(3), positive(2, 1), 3.0
    check(lambda a, b: wp.map(plain, a, b), lambda a, b: np.sin(a) * b, x, y)
    check(lambda a, b: wp.map(polar, a, b, 2)[0], lambda a, b: 2 * np.hypot(a, b), x, y)
    a = wp.array(x)
    first, second = wp.map(lambda v: wp.exp(v) * scale, a), wp.map(lambda v: wp.exp(v) + scale, a)
    np.testing.assert_allclose([first.numpy(), second.numpy()], [np.exp(x) * 3, np.exp(x) + 3])


def test_map_writes_where_it_is_told(device):
    a = wp.array([-2.0, 0.25, 2.0], float)
    assert wp.map(wp.clamp, a, -1.0, 1.0, out=a) is a
    picked = a[wp.array([2, 0], int)]
    picked += 10 * picked
    assert a.list() == [-11, 0.25, 11]
    kernel = wp.map(wp.abs, a, return_kernel=True)
    wp.launch(kernel, 2, [a, a])
    assert a.list() == [11, 0.25, 11]


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda a: a + wp.zeros(2), ValueError, "do not broadcast"),
        (lambda a: a + a.astype(wp.float64), TypeError, "astype"),
        (lambda a: a @ wp.zeros(2), ValueError, "no matrix product"),
        (lambda a: a.sum(1), ValueError, "axes of shape"),
        (lambda a: a.astype(int).logsumexp(), TypeError, "needs floats"),
        (lambda a: operator.iadd(a, wp.zeros((2, 3))), ValueError, "cannot take results"),
        (lambda a: wp.map(wp.sin, 1.0), ValueError, "needs an array"),
        (lambda a: wp.map(wp.sin, a, out=a.astype(int)), TypeError, "need arrays of float32"),
        (lambda a: wp.map(wp.sin, a, "text"), TypeError, "not 'text'"),
    ],
)
def test_mistakes(device, mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake(wp.zeros(3))


@pytest.mark.parametrize("decoupled", [False, True])
def test_adam_takes_parameters_and_decays_weights(device, decoupled):
    x, scale = wp.array([1.0, -2.0], wp.float64, requires_grad=True), wp.Parameter(0.5)
    adam = wp.optim.Adam([x, scale], 0.1, weight_decay=0.3, decoupled_weight_decay=decoupled)
    values, mean, square = np.array([1, -2, 0.5]), 0, 0
    for step in range(1, 4):
        adam.zero_grad()
        with wp.Tape() as tape:
            loss = (x * x * scale).sum()
        tape.backward(loss)
        adam.step()
        gradient = np.r_[2 * values[:2] * values[2], values[:2] @ values[:2]]
        gradient += 0 if decoupled else 0.3 * values
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        move = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        values = values * (0.97 if decoupled else 1) - 0.1 * move
    np.testing.assert_allclose([*x.list(), scale.value], values)
    assert type(scale.value) is float
