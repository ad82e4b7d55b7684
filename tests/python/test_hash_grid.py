"""Hash grids against SciPy and brute force, and their gradients against the formula's."""

import re

import numpy as np
import pytest
from scipy.spatial import KDTree

import adjit as wp

Vectors = wp.array[wp.vec3]
POINT_TYPES = {wp.float16: wp.vec3h, wp.float32: wp.vec3, wp.float64: wp.vec3d}


@wp.kernel
def visit(grid: wp.uint64, centers: Vectors, radius: float, visits: wp.array2d[int]):
    i = wp.tid()
    for j in wp.hash_grid_query(grid, centers[i], radius):
        visits[i, j] += 1


@wp.func
def visit_rest(query: wp.HashGridQuery, row: wp.array[int]):
    j = -7
    while wp.hash_grid_query_next(query, j):
        row[j] += 1
    last = j
    assert not wp.hash_grid_query_next(query, j)
    assert j == last


@wp.kernel
def visit_group(
    grid: wp.uint64, centers: wp.array, radius: wp.Float, group: wp.array[int], visits: wp.array2d
):
    i = wp.tid()
    visit_rest(wp.hash_grid_query(grid, centers[i], radius, group[i]), visits[i])


@wp.kernel
def list_points(grid: wp.uint64, order: wp.array[int]):
    order[wp.tid()] = wp.hash_grid_point_id(grid, wp.tid())


def cloud(count, seed=0, side=3.0):
    return np.random.default_rng(seed).uniform(-side, side, (count, 3)).astype(np.float32)


def built(points, width=1.0, dim=(8, 8, 8)):
    grid = wp.HashGrid(*dim)
    grid.build(wp.array(points, dtype=wp.vec3), width)
    return grid


def visits_of(grid, centers, radius, count):
    visits = wp.zeros((len(centers), count), dtype=int)
    wp.launch(visit, len(centers), [grid.id, wp.array(centers, dtype=wp.vec3), radius, visits])
    return visits.numpy()


def order_of(grid, count):
    order = wp.zeros(count, dtype=int)
    wp.launch(list_points, count, [grid.id, order])
    return order.numpy()


def within(centers, points, radius):
    with np.errstate(invalid="ignore"):
        offsets = np.float64(centers)[:, None] - np.float64(points)
    return np.linalg.norm(offsets, axis=2) <= radius


def assert_each_once(visits, wanted):
    assert visits.max() <= 1
    assert visits[wanted].all()


@pytest.mark.parametrize("dim", [(16, 16, 16), (5, 3, 7), (2, 1, 2), (1, 1, 1)])
@pytest.mark.parametrize("radius", [0.0, 0.4, 1.0, 2.7, 100.0])
def test_each_neighbour_comes_once_however_the_grid_wraps(device, dim, radius):
    points = cloud(300)
    centers = np.concatenate([points[:40], cloud(30, seed=1, side=4.0)])
    visits = visits_of(built(points, dim=dim), centers, radius, len(points))
    wanted = np.zeros(visits.shape, dtype=bool)
    for row, found in zip(wanted, KDTree(points).query_ball_point(centers, radius), strict=True):
        row[found] = True
    assert wanted.sum() >= 40
    assert_each_once(visits, wanted)


def test_a_query_gives_just_the_cells_that_its_box_touches(device):
    points, centers = cloud(400), cloud(50, seed=1)
    visits = visits_of(built(points, 0.5, (32, 32, 32)), centers, 0.7, len(points))
    cells = np.floor(points / 0.5)
    low, high = (np.floor((centers[:, None] + reach) / 0.5) for reach in (-0.7, 0.7))
    np.testing.assert_array_equal(visits, ((low <= cells) & (cells <= high)).all(axis=2))


def test_neighbours_across_a_periodic_box_are_candidates(device):
    grid = built([[0.1, 0.1, 0.1], [7.9, 7.9, 7.9], [4.0, 4.0, 4.0]])
    assert visits_of(grid, [[0.1, 0.1, 0.1]], 0.5, 3).tolist() == [[1, 1, 0]]


LATTICE = np.float32(0.1) * np.stack(np.indices((6, 6, 6)), -1).reshape(-1, 3).astype(np.float32)
DEGENERATE = {
    "one point": np.ones((1, 3)),
    "duplicates": np.repeat(cloud(3), 40, axis=0),
    "a crowded cell": np.zeros((1100, 3)),
    "a line": np.outer(np.linspace(-2, 2, 100), [1, 0, 0]),
    "on the cells' faces": LATTICE,
    "huge": np.concatenate([cloud(20), 1e9 * cloud(20), 1e38 * cloud(20), 1e-40 * cloud(5)]),
    "infinite": np.concatenate([cloud(20), [[np.inf, 0, 0], [-np.inf, np.inf, 1]]]),
}


@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_points(device, name):
    points = np.float32(DEGENERATE[name])
    grid = built(points, 0.1, (7, 8, 9))
    centers = points[-150:]
    assert_each_once(visits_of(grid, centers, 0.1, len(points)), within(centers, points, 0.1))
    assert sorted(order_of(grid, len(points))) == list(range(len(points)))


def test_nan_is_near_nothing_and_an_infinite_radius_reaches_the_rest(device):
    points = cloud(12)
    points[[3, 7], [0, 2]] = np.nan
    grid = built(points, dim=(2, 3, 2))
    is_number = np.isfinite(points).all(axis=1)
    np.testing.assert_array_equal(
        visits_of(grid, points, np.inf, 12), np.outer(is_number, is_number)
    )
    assert not visits_of(grid, points, np.nan, 12).any()
    assert not visits_of(grid, points, -1e-30, 12).any()
    assert order_of(grid, 12)[-2:].tolist() == [3, 7]


def test_an_empty_grid_has_no_points(device):
    emptied = built(cloud(10))
    emptied.build(wp.zeros(0, dtype=wp.vec3), 1.0)
    reserved = wp.HashGrid(4, 4, 4)
    reserved.reserve(10)
    for grid in (wp.HashGrid(4, 4, 4), reserved, emptied):
        assert not visits_of(grid, cloud(5), 50.0, 10).any()
        assert order_of(grid, 3).tolist() == [-1] * 3


def test_points_are_ordered_by_cell_and_then_by_index(device):
    points = cloud(5000)
    x, y, z = (np.floor(points).astype(int) % (4, 5, 3)).T
    expected = np.argsort((z * 5 + y) * 4 + x, kind="stable")
    np.testing.assert_array_equal(order_of(built(points, dim=(4, 5, 3)), 5000), expected)


def test_a_point_past_the_last_is_a_fault(device):
    grid = built(cloud(10))
    grid.build(wp.array(cloud(4), dtype=wp.vec3), 1.0)
    with pytest.raises(wp.KernelFault, match="too few points"):
        order_of(grid, 5)


def test_a_grid_grows_and_shrinks_and_reserving_keeps_its_points(device):
    grid = wp.HashGrid(6, 6, 6)
    for count, width in [(20, 1.0), (25, 0.6), (200, 1.0), (7, 2.0)]:
        points = cloud(count, seed=count)
        grid.build(wp.array(points, dtype=wp.vec3), width)
        grid.reserve(count + 8)
        visits = visits_of(grid, points, 1.0, 200)
        assert_each_once(visits[:, :count], within(points, points, 1.0))
        assert not visits[:, count:].any()


@pytest.mark.parametrize("dtype", POINT_TYPES)
def test_groups_at_each_precision(device, dtype):
    numbers = wp.dtype_to_numpy(dtype)
    points = cloud(200, side=2.0).astype(numbers)
    groups = np.random.default_rng(2).choice([-(2**31), -1, 0, 5, 2**31 - 1], 200)
    asked = np.where(np.arange(200) < 190, groups, 3)
    x = wp.array(points, dtype=POINT_TYPES[dtype])
    grid = wp.HashGrid(3, 8, 8, dtype=dtype)
    near = within(points, points, 1.0)
    for given in (wp.array(groups, dtype=int), None):
        grid.build(x, 1.0, given)
        visits = wp.zeros((200, 200), dtype=int)
        wp.launch(visit_group, 200, [grid.id, x, dtype(1), wp.array(asked, dtype=int), visits])
        allowed = np.ones_like(near) if given is None else asked[:, None] == groups
        assert_each_once(visits.numpy(), near & allowed)
        assert not visits.numpy()[~allowed].any()
        assert_each_once(visits_of(grid, points, 1.0, 200), near)


def test_points_may_be_a_view_or_have_several_dimensions(device):
    points = cloud(60)
    grid = wp.HashGrid(8, 8, 8)
    grid.build(wp.array(points, dtype=wp.vec3)[::-2], 1.0)
    np.testing.assert_array_equal(order_of(grid, 30), order_of(built(points[::-2]), 30))
    grid.build(wp.array(points.reshape(6, 10, 3), dtype=wp.vec3), 1.0)
    np.testing.assert_array_equal(order_of(grid, 60), order_of(built(points), 60))


@wp.func
def first_above(query: wp.HashGridQuery, lowest: int):
    for j in query:
        if j > lowest:
            return j
    return -1


@wp.kernel
def list_in_parts(grid: wp.uint64, cut: int, listed: wp.array2d[int]):
    """Row 0 takes single steps. The others stop after `cut` points, and go on in another way."""
    query = wp.hash_grid_query(grid, wp.vec3(), 1.5)
    j, count = 0, 0
    while wp.hash_grid_query_next(query, j) and True:
        listed[0, count] = j
        count += 1

    query = wp.hash_grid_query(grid, wp.vec3(), 1.5)
    count = 0
    while wp.hash_grid_query_next(query, j):
        listed[1, count] = j
        listed[2, count] = j
        count += 1
        if count == cut:
            break
    listed[3, 0] = first_above(query, 50)
    rest = count
    for k in query:
        listed[1, rest] = k
        rest += 1
    while wp.hash_grid_query_next(query, j):
        listed[2, count] = j
        if wp.hash_grid_query_next(query, j):
            listed[2, count + 1] = j
        count += 2


def test_a_loop_can_stop_anywhere_and_go_on(device):
    grid = built(cloud(60, side=2.0), dim=(5, 3, 5))
    for cut in range(1, 63):
        listed = wp.full((4, 60), -1, dtype=int)
        wp.launch(list_in_parts, 1, [grid.id, cut, listed])
        stepped, with_for, with_while, first = listed.numpy().tolist()
        assert sorted(stepped) == list(range(60))
        assert with_for == stepped
        assert with_while == stepped
        assert first[0] == next((j for j in stepped[cut:] if j > 50), -1)


def test_mistakes_are_errors_that_leave_the_grid_as_it_was(device):
    for dim in [(0, 1, 1), (4, -1, 4), (2048, 2048, 2048), (2**64 + 1, 1, 1)]:
        with pytest.raises(ValueError, match="dimension"):
            wp.HashGrid(*dim)
    with pytest.raises(TypeError, match="integer"):
        wp.HashGrid(1.5, 1, 1)
    with pytest.raises(TypeError, match="float16, float32 or float64"):
        wp.HashGrid(1, 1, 1, dtype=int)

    grid = built(cloud(9))
    before = order_of(grid, 9).copy()
    x = wp.zeros(5, dtype=wp.vec3)
    for width in (0, -1, np.nan, np.inf, 1e-320):
        with pytest.raises(ValueError, match="positive, finite width"):
            grid.build(x, width)
    with pytest.raises(TypeError, match="radius is a number, not None"):
        grid.build(x, None)
    with pytest.raises(TypeError, match="needs points of vec3f, but got vec3d"):
        grid.build(wp.zeros(5, dtype=wp.vec3d), 1.0)
    with pytest.raises(TypeError, match="an array, not ndarray"):
        grid.build(cloud(5), 1.0)
    with pytest.raises(TypeError, match="1D array of i32"):
        grid.build(x, 1.0, wp.zeros(5))
    with pytest.raises(ValueError, match="each of its 5 points, but got 4"):
        grid.build(x, 1.0, wp.zeros(4, dtype=int))
    with pytest.raises(ValueError, match="not -1"):
        grid.reserve(-1)
    with pytest.raises(TypeError, match="only inside a kernel"):
        wp.HashGridQuery()
    np.testing.assert_array_equal(order_of(grid, 9), before)


# ---------------------------------------------------------------------------------------- gradients

STEPS = 4
RATE = 0.15


@wp.func
def push(offset: wp.vec3):
    gap = wp.max(1.0 - wp.dot(offset, offset), 0.0)
    return gap * gap * offset


@wp.kernel
def repel_for(grid: wp.uint64, x: Vectors, force: Vectors):
    i = wp.hash_grid_point_id(grid, wp.tid())
    total = wp.vec3()
    for j in wp.hash_grid_query(grid, x[i], 1.0):
        if j == i:
            continue
        total += push(x[i] - x[j])
    force[i] = total


@wp.kernel
def repel_while(grid: wp.uint64, x: Vectors, force: Vectors):
    i = wp.tid()
    query = wp.hash_grid_query(grid, x[i], 1.0)
    total = wp.vec3()
    j = 0
    while wp.hash_grid_query_next(query, j):
        total += push(x[i] - x[j])
    force[i] = total


@wp.kernel
def repel_in_steps(grid: wp.uint64, x: Vectors, force: Vectors):
    i = wp.tid()
    query = wp.hash_grid_query(grid, x[i], 1.0)
    j = 0
    force[i] = wp.vec3()
    while True:
        if not wp.hash_grid_query_next(query, j):
            return
        force[i] += push(x[i] - x[j])


@wp.kernel
def advance(force: Vectors, x: Vectors):
    x[wp.tid()] += RATE * force[wp.tid()]


@wp.kernel
def score(x: Vectors, loss: wp.array[float]):
    loss[0] += wp.length_sq(x[wp.tid()] - wp.vec3(1.0, 2.0, 3.0))


def exact_gradient(points):
    """By complex steps, which are exact to rounding."""

    def loss(x):
        for _ in range(STEPS):
            offsets = x[:, None] - x
            gaps = 1 - (offsets**2).sum(axis=2, keepdims=True)
            x = x + RATE * (np.where(gaps.real > 0, gaps, 0) ** 2 * offsets).sum(axis=1)
        return ((x - [1, 2, 3]) ** 2).sum()

    nudges = 1e-20j * np.eye(points.size).reshape(-1, *points.shape)
    return np.array([loss(points + nudge).imag / 1e-20 for nudge in nudges]).reshape(points.shape)


class Crowd:
    """Points that push each other apart in place, with the grid rebuilt at each step."""

    def __init__(self, kernel=repel_for):
        self.kernel = kernel
        self.start = wp.array(cloud(30, side=1.2), dtype=wp.vec3, requires_grad=True)
        self.x = wp.zeros(30, dtype=wp.vec3)
        self.force = wp.zeros(30, dtype=wp.vec3)
        self.loss = wp.zeros(1, requires_grad=True)
        self.grid = wp.HashGrid(8, 8, 8)

    def run(self, steps=STEPS):
        self.loss.zero_()
        wp.copy(self.x, self.start)
        for _ in range(steps):
            self.grid.build(self.x, 0.6)
            wp.launch(self.kernel, 30, [self.grid.id, self.x, self.force])
            wp.launch(advance, 30, [self.force, self.x])
        wp.launch(score, 30, [self.x, self.loss])

    def move_start(self):
        self.start.assign(cloud(30, seed=5, side=1.2))

    def check(self):
        expected = exact_gradient(self.start.numpy())
        np.testing.assert_allclose(self.start.grad.numpy(), expected, rtol=0, atol=3e-5)
        self.start.grad.zero_()


@pytest.mark.parametrize("kernel", [repel_for, repel_while, repel_in_steps])
def test_gradient_with_a_build_at_each_step(device, kernel):
    crowd = Crowd(kernel)
    with wp.Tape() as tape:
        crowd.run()
    crowd.grid.build(wp.array(cloud(9), dtype=wp.vec3), 3.0)
    del crowd.grid
    tape.backward(crowd.loss)
    crowd.check()


def test_forward_mode_with_a_build_at_each_step(device):
    crowd = Crowd()
    points, direction = np.float64(crowd.start.numpy()), cloud(30, seed=7, side=1.0)
    along = [wp.array(direction, dtype=wp.vec3)]

    def loss(_):
        crowd.run()
        return crowd.loss

    _, slope = wp.autograd.jvp(loss, [crowd.start], along)
    assert slope.numpy()[0] == pytest.approx((exact_gradient(points) * direction).sum(), rel=1e-4)

    (product,) = wp.autograd.hvp(loss, [crowd.start], along)
    after, before = (exact_gradient(points + h * np.float64(direction)) for h in (1e-6, -1e-6))
    np.testing.assert_allclose(product.numpy(), (after - before) / 2e-6, rtol=0, atol=2e-4)


def test_replay_builds_the_grid_again(device):
    crowd = Crowd()
    with wp.Tape() as tape:
        crowd.run()
    tape.backward(crowd.loss)
    crowd.check()
    crowd.move_start()
    tape.replay()
    tape.backward(crowd.loss)
    crowd.check()


def test_a_graph_builds_the_grid_again(device):
    crowd = Crowd()
    with wp.ScopedCapture() as capture:
        with wp.Tape() as tape:
            crowd.run()
        tape.backward(crowd.loss)
    wp.capture_launch(capture.graph)
    crowd.check()
    crowd.move_start()
    crowd.grid.build(wp.array(cloud(20), dtype=wp.vec3), 3.0)
    wp.capture_launch(capture.graph)
    crowd.check()


def test_work_from_before_a_grid_grew_does_not_run_again(device):
    crowd = Crowd()
    crowd.grid.reserve(30)
    with wp.ScopedCapture() as capture:
        crowd.run()
    with wp.Tape() as tape:
        crowd.run()
    crowd.grid.build(wp.array(cloud(31), dtype=wp.vec3), 3.0)
    with pytest.raises(wp.Error, match="has since grown; reserve"):
        wp.capture_launch(capture.graph)
    with pytest.raises(wp.Error, match="has since grown; reserve"):
        tape.replay()
    tape.backward(crowd.loss)
    crowd.check()


def test_a_tape_within_a_budget_builds_the_grid_again(device):
    def differentiate(steps, budget):
        crowd = Crowd()
        with wp.Tape(memory_budget=budget) as tape:
            crowd.run(steps)
        tape.backward(crowd.loss)
        return tape.recomputed_launches, crowd.start.grad.numpy()

    with pytest.raises(wp.GradientError, match="at least") as refusal:
        differentiate(8, 0)
    least = int(re.search(r"at least (\d+)", str(refusal.value))[1])
    # That would not do for more steps if each had to keep its grid.
    recomputed, found = differentiate(40, least + 8000)
    assert recomputed > 0
    expected = differentiate(40, None)[1]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def test_a_captured_query_sees_a_later_build(device):
    grid = built(cloud(40), 3.0)
    points = cloud(30, seed=3)
    visits = wp.zeros((30, 40), dtype=int)
    x = wp.array(points, dtype=wp.vec3)
    with wp.ScopedCapture() as capture:
        wp.launch(visit, 30, [grid.id, x, 1.0, visits])
    grid.build(x, 0.5)
    wp.capture_launch(capture.graph)
    np.testing.assert_array_equal(visits.numpy(), visits_of(built(points, 0.5), points, 1.0, 40))
