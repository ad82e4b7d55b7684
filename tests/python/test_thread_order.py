"""Threads that meet at a cell: races that the compiler can see, and stores that compete."""

import re

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import jvp
from kernels_in_text import gradient, leaf, make_kernel

RANDOM = np.random.default_rng(0)


RACES = {
    "y[0] = y[0] + x[i]": lambda x: [1 + x.sum()],
    "y[0] *= x[i]": lambda x: [x.prod()],
    "y[0] = max(y[0], x[i])": lambda x: [x.max()],
    "if x[i] > y[0] { y[0] = x[i] }": lambda x: [x.max()],
    "if i != 3 { y[0] = y[0] + x[i] }": lambda x: [1 + x.sum() - x[3]],
    "y[i / 500] = y[i / 500] + x[i]": lambda x: 1 + x.reshape(2, -1).sum(axis=1),
    "y[i % 2] = y[i % 2] + x[i]": lambda x: 1 + x.reshape(-1, 2).sum(axis=0),
    "y[0] = x[i]; y[1] += y[0]": lambda x: [x[-1], 1 + x.sum()],
}


@pytest.mark.parametrize("code", RACES)
def test_a_provable_race_gives_the_result_of_running_in_order(device, code):
    values = RANDOM.uniform(0.9, 1.1, 1000)
    expected = RACES[code](values)
    kernel = make_kernel(f"kernel k(x: f64[], y: f64[]) {{ let i = tid(); {code} }}")
    y = leaf(np.ones(len(expected)), wp.float64)
    slopes = gradient(kernel, 1000, leaf(values, wp.float64), y)
    np.testing.assert_allclose(y.numpy(), expected, 1e-12)

    direction = RANDOM.normal(size=1000)
    above, below = (np.sum(RACES[code](values + h * direction)) for h in (1e-8, -1e-8))
    assert slopes @ direction == pytest.approx((above - below) / 2e-8, 1e-4)


def test_only_the_axis_that_races_runs_in_order(device):
    source = "kernel k(x: f32[,], y: f32[]) { let i, j = tid(); y[i] = 0.5 * y[i] + x[i, j] }"
    x, y = leaf(np.ones((300, 20))), leaf(np.zeros(300))
    slopes = gradient(make_kernel(source), x.shape, x, y)
    np.testing.assert_allclose(y.numpy(), 2, 1e-5)
    np.testing.assert_allclose(slopes, np.tile(0.5 ** np.arange(20)[::-1], (300, 1)))


def run_in_order(code, dim, x, y):
    """The kernel's code as Python, in which `z` is `y` again."""
    y = y.copy()
    program = compile(re.sub(r" \{ (.*) \}", r": \1", code), "kernel", "exec")
    for thread in np.ndindex(*dim):
        exec(program, dict(zip("ij", thread, strict=False)) | {"x": x, "y": y, "z": y, "n": dim[0]})
    return y


def check_in_order(code, dim, head="", kernel_code=None, **launch):
    """Values, gradients and tangents."""
    kind, names = "f64[" + "," * (len(dim) - 1) + "]", ", ".join("ij"[: len(dim)])
    body = f"let {names} = tid(); {head}{kernel_code or code}"
    kernel = make_kernel(f"kernel k(x: {kind}, z: {kind}, y: {kind}, n: i32) {{ {body} }}")
    values = RANDOM.uniform(0.9, 1.1, (2, *(2 * extent + 2 for extent in dim)))
    directions = RANDOM.normal(size=values.shape)
    weights = RANDOM.normal(size=values[1].shape)

    def function(x, start):
        y = wp.clone(start)
        wp.launch(kernel, dim, [x, y, y, dim[0]], **launch)
        return y

    arrays = [leaf(each, wp.float64) for each in values]
    expected = run_in_order(code, dim, *values)
    np.testing.assert_allclose(function(*arrays).numpy(), expected, 1e-12)
    above, below = (run_in_order(code, dim, *(values + h * directions)) for h in (1e-7, -1e-7))
    slopes = (above - below) / 2e-7
    tangents = jvp(function, arrays, [wp.array(each) for each in directions])[1]
    np.testing.assert_allclose(tangents.numpy(), slopes, 1e-4, 1e-5)
    with wp.Tape() as tape:
        y = function(*arrays)
    np.testing.assert_allclose(y.numpy(), expected, 1e-12)
    tape.backward(grads={y: wp.array(weights)})
    gradients = np.array([each.grad.numpy() for each in arrays])
    assert np.sum(gradients * directions) == pytest.approx(np.sum(slopes * weights), 1e-4)


@pytest.mark.parametrize(
    "code",
    [
        "y[0] = z[0] + x[i]",
        "y[0] = z[0] * x[i]",
        "if x[i] > z[0] { y[0] = x[i] }",
        "y[i + 1] = y[i] + x[i]",
        "y[i + 1] = z[i] * x[i]",
        "y[i] = y[i + 1] * x[i]",
        "y[i + 1] += y[i] * x[i]",
        "if i > 0 and i < n - 1 { y[i] = x[i] * (z[i - 1] + z[i + 1]) / 2 }",
        "if not (i == 0 or i == n - 1) { y[i] = y[i - 1] * x[i] }",
        "y[i] = x[i] * (y[max(i - 1, 0)] + y[min(i + 1, n - 1)]) / 2",
        "y[i] = x[i] * y[(i + n - 1) % n]",
        "y[2 * i + 2] = y[2 * i] * x[i]",
        "y[2 * i] = y[i] * x[i]",
        "y[i] = y[i] * x[i] / y[0]",
    ],
)
def test_threads_that_read_one_anothers_cells_run_in_order(device, code):
    check_in_order(code, (256,))


@pytest.mark.parametrize(
    "code",
    [
        "y[i, j + 1] = y[i, j] * x[i, j]",
        "y[i + 1, j] = y[i, j] * x[i, j]",
        "y[i + 1, j] = y[i, j + 1] * x[i, j]",
        "y[i + 1, j + 1] = x[i, j] * (z[i, j + 1] + z[i + 1, j] + z[i + 2, j + 1]) / 3",
    ],
)
def test_neighbours_on_a_grid_run_in_order(device, code):
    check_in_order(code, (20, 40))


@pytest.mark.parametrize(
    ("read", "written", "is_ordered"),
    [
        (np.s_[:-1], np.s_[1:], True),
        (np.s_[:, :-1], np.s_[:, 1:], True),
        (np.s_[:-1, 1:], np.s_[1:, :-1], True),
        (np.s_[:, :20], np.s_[:, 20:], False),
        (np.s_[:, ::2], np.s_[:, 1::2], False),
        (np.s_[:], np.s_[:], False),
    ],
)
def test_views_that_share_cells_run_in_order(device, read, written, is_ordered):
    kernel = make_kernel(
        "kernel k(z: f64[,], y: f64[,]) { let i, j = tid(); y[i, j] = z[i, j] / 2 }"
    )

    def in_order(cells):
        for thread in np.ndindex(cells[read].shape):
            cells[written][thread] = cells[read][thread] / 2
        return cells

    values, weights, direction = RANDOM.normal(size=(3, 30, 40))
    start = leaf(values, wp.float64)
    with wp.Tape() as tape:
        cells = wp.clone(start)
        wp.launch(kernel, values[read].shape, [cells[read], cells[written]])
    assert ("loop" in kernel.emit("ssa")) == is_ordered
    np.testing.assert_array_equal(cells.numpy(), in_order(values))
    tape.backward(grads={cells: wp.array(weights)})
    slope = np.sum(start.grad.numpy() * direction)
    assert slope == pytest.approx(np.sum(weights * in_order(direction)))


@pytest.mark.filterwarnings("ignore:bundle .* has no binary")
def test_threads_that_meet_run_in_order_in_graphs_replays_and_bundles(device, tmp_path):
    kernel = make_kernel("kernel k(x: f32[], y: f32[]) { y[tid() + 1] = y[tid()] + x[tid()] }")
    wp.save_bundle(tmp_path / "order.ajb", [kernel])
    for each in (kernel, wp.Module.load(tmp_path / "order.ajb").get_kernel("k")):
        x, y = leaf(np.ones(256)), leaf(np.zeros(257))
        with wp.ScopedCapture() as capture:
            wp.launch(each, 256, [x, y])
        wp.capture_launch(capture.graph)
        assert y.list() == [*range(257)]

        with wp.Tape() as tape:
            wp.launch(each, 256, [x, y])
        x.fill_(2)
        tape.replay()
        assert y.list() == [*range(0, 514, 2)]
        tape.backward(grads={y: wp.ones_like(y)})
        assert x.grad.list() == [*range(256, 0, -1)]


@pytest.mark.parametrize(
    ("code", "is_ordered"),
    [
        ("y[i + 1] = y[i]", True),
        ("y[i + 1] = z[i]", False),
        ("y[0] = z[0] + 1", False),
        ("y[i + 64] = y[i]", False),
        ("y[2 * i + 1] = y[2 * i]", False),
        ("if i < 4 { y[i + 4] = y[i] }", False),
        ("if i == 0 { y[1] = y[0] }", False),
        ("if i % 2 == 0 { y[i + 1] = y[i] }", False),
        ("if z[i] > 0 { y[i + 1] = y[i] }", False),
        ("if i > 0 { y[i] = y[i] - y[0] }", False),
    ],
)
def test_threads_that_need_not_meet_run_at_once(device, code, is_ordered):
    kernel = make_kernel(f"kernel k(z: f32[], y: f32[]) {{ let i = tid(); {code} }}")
    wp.launch(kernel, 64, [wp.zeros(200), wp.zeros(200)])
    assert ("loop" in kernel.emit("ssa")) == is_ordered


TILE_HEAD = "let s = tile_sum(tile_ones(4, f64)); "


@pytest.mark.parametrize("threads", [64, 150])
@pytest.mark.parametrize(
    "code",
    [
        "y[0] = y[0] + x[i] / 4",
        "y[i % 2] = y[i % 2] * (1 + x[i] / 4)",
        "if x[i] / 4 > y[0] / 4 { y[0] = x[i] }",
        "if i != 3 { y[0] = y[0] * x[i] + x[i] / 4 }",
        "y[0] = x[i]; y[1] += y[0] / 4",
    ],
)
def test_a_race_beside_tiles_runs_in_order(device, code, threads):
    check_in_order(code, (threads,), TILE_HEAD, code.replace("/ 4", "/ s[0]"), block_dim=64)


@pytest.mark.parametrize("threads", [64, 150])
@pytest.mark.parametrize(
    ("code", "remedy"),
    [
        ("s[0] = s[0] + x[i]; y[i] = s[0]", "would be lost; use `\\+=`"),
        ("if x[i] > s[0] { s[0] = x[i] }; y[i] = s[0]", "would be lost"),
        ("y[0] = y[0] + x[i] / tile_sum(s)[0]", "would be lost"),
        ("y[0] = z[0] + x[i] / s[0]", "'y' that others read from 'z'"),
        ("y[i + 1] = y[i] + s[0]", "write to a separate array"),
    ],
)
def test_a_race_in_a_block_that_has_no_order_is_refused(device, code, remedy, threads):
    body = f"let i = tid(); {TILE_HEAD}\n{code}"
    kernel = make_kernel(f"kernel k(x: f64[], z: f64[], y: f64[]) {{ {body} }}")
    x, y = wp.ones(200, wp.float64), wp.zeros(200, wp.float64)
    with pytest.raises(wp.Error, match=f"order:2:.*{remedy}"):
        wp.launch(kernel, threads, [x, y, y], block_dim=64)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("s[0] += x[i]", 68),
        ("s[0] = s[0] + 1", 5),
        ("if i == 0 { s[0] = s[0] + x[i] }", 5),
        ("if i < 1 { s[0] = s[0] + x[i] }", 5),
        ("if i < 10 { s[0] = s[0] + x[i] }", 14),
        ("let old = s[0]; if i % 64 == 0 { s[0] = old + x[i] }", 5),
    ],
)
def test_updates_of_a_tiles_element_that_lose_nothing(device, code, expected):
    body = f"let i = tid(); {TILE_HEAD}{code}; y[i] = s[0]"
    y = wp.zeros(64, wp.float64)
    kernel = make_kernel(f"kernel k(x: f64[], y: f64[]) {{ {body} }}")
    wp.launch(kernel, 64, [wp.ones_like(y), y], block_dim=64)
    np.testing.assert_array_equal(y.numpy(), expected)


@pytest.mark.parametrize("threads", [3, 200_000])
def test_the_store_that_stayed_has_the_derivative(device, threads):
    kernel = make_kernel("kernel k(x: f32[], to: i32[], y: f32[]) { y[to[tid()]] = x[tid()] }")
    values = np.arange(1, threads + 1)
    to = wp.array(RANDOM.integers(0, 1 + threads // 100, threads), dtype=int)
    y = leaf(np.zeros(1 + threads // 100))
    slopes = gradient(kernel, threads, leaf(values), to, y)
    np.testing.assert_array_equal(slopes, np.isin(values, y.numpy()))

    def scatter(x):
        wp.launch(kernel, threads, [x, to, y])
        return y

    stayed, tangents = jvp(scatter, [leaf(values)], [leaf(-values)])
    np.testing.assert_array_equal(tangents.numpy(), -stayed.numpy())


@pytest.mark.parametrize("step", [0, 3, 8])
@pytest.mark.parametrize(
    ("code", "launch", "threads"),
    [
        ("let i = tid(); block_barrier(); y[i * step] = x[i]", wp.launch, 60),
        ("let i, j = tid(); block_barrier(); y[i * step + j] = x[8 * i + j]", wp.launch_tiled, 8),
        ("let i = tid(); tile_store(y, tile_load(x, 8, 8 * i), i * step)", wp.launch_tiled, 8),
        ("let i = tid(); tile_store(y, tile_load(x, 8, 8 * i), i * 4)", wp.launch_tiled, 8),
        ("let i = tid(); y[i * step] = x[i + block_dim() - 8]", wp.launch, 60),
    ],
)
def test_the_store_that_stayed_in_a_block_has_the_derivative(device, code, launch, threads, step):
    kernel = make_kernel(f"kernel k(x: f32[], step: i32, y: f32[]) {{ {code} }}")
    values = np.arange(1, 65)

    def scatter(x):
        y = leaf(np.zeros(512))
        launch(kernel, threads, [x, step, y], block_dim=8)
        return y

    x = leaf(values)
    with wp.Tape() as tape:
        y = scatter(x)
    tape.backward(grads={y: wp.ones_like(y)})
    np.testing.assert_array_equal(x.grad.numpy(), np.isin(values, y.numpy()))
    stayed, tangents = jvp(scatter, [leaf(values)], [leaf(-values)])
    np.testing.assert_array_equal(tangents.numpy(), -stayed.numpy())


def test_threads_of_one_block_meet_through_two_stores(device):
    kernel = make_kernel("""kernel k(x: f32[], y: f32[,]) {
        let i, j = tid(); block_barrier(); y[i, j] = x[j]; y[i, j + 1] = x[8 + j] }""")
    x, y = leaf(np.arange(1, 17)), leaf(np.zeros((1, 9)))
    with wp.Tape() as tape:
        wp.launch_tiled(kernel, 1, [x, y], block_dim=8)
    tape.backward(grads={y: wp.ones_like(y)})
    np.testing.assert_array_equal(x.grad.numpy(), np.isin(x.numpy(), y.numpy()))


@pytest.mark.parametrize(("step", "meets"), [(7, True), (8, False)])
def test_a_launch_finds_whether_its_tiles_meet(device, step, meets):
    kernel = make_kernel("""kernel k(x: f32[], step: i32, y: f32[]) {
        tile_store(y, tile_load(x, 8), tid() * step) }""")
    x, y = leaf(np.ones(8)), leaf(np.zeros(32))
    with wp.Tape() as tape:
        wp.launch_tiled(kernel, 4, [x, step, y], block_dim=8)
    y.zero_()
    assert (tape.snapshot_bytes > 0) == meets


def test_tiles_that_cannot_meet_need_no_snapshot(device):
    kernel = make_kernel("""kernel k(x: f32[,], y: f32[,]) {
        let i, j = tid(); let at = (4 * i, 8 * j); tile_store(y, tile_load(x, (4, 8), at), at) }""")
    x, y = leaf(np.ones((10, 20))), leaf(np.zeros((10, 20)))
    with wp.Tape() as tape:
        wp.launch_tiled(kernel, (3, 3), [x, y], block_dim=8)
    y.zero_()
    assert tape.snapshot_bytes == 0
