"""Threads that meet at a cell: races that the compiler can see, and sums that repeat."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import jvp

RANDOM = np.random.default_rng(0)


def make_kernel(source, **options):
    module = wp.Module("order", source)
    module.options.update(options)
    return module.get_kernel("k")


def leaf(values, dtype=float):
    return wp.array(np.array(values), dtype=dtype, requires_grad=True)


def gradient(kernel, dim, x, *others, seed=1):
    """Of the last argument, by the first."""
    with wp.Tape() as tape:
        wp.launch(kernel, dim, [x, *others])
    result = others[-1]
    seeds = np.broadcast_to(seed, result.numpy().shape)
    tape.backward(grads={result: wp.array(seeds, dtype=result.dtype)})
    return x.grad.numpy()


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


SHARED_HALVES = {
    "one cell": ("y[i] = w[0] * x[i]", 40_000, [5000, 0]),
    "a table": ("y[i] = w[i32(x[i]) + i % 2] * x[i]", 40_000, [2500, 2500]),
    "a loop": ("for k in 0..len(x) { y[k] = w[i] * x[k] }", 1, [5000, 0]),
    "a loop over a table": ("for k in 0..len(x) { y[k] = w[k % 2] * x[k] }", 1, [2500, 2500]),
}


@pytest.mark.parametrize("name", SHARED_HALVES)
def test_a_float16_gradient_is_summed_past_2048(device, name):
    code, threads, expected = SHARED_HALVES[name]
    kernel = make_kernel(f"kernel k(w: f16[], x: f16[], y: f16[]) {{ let i = tid(); {code} }}")
    x = wp.full(40_000, 0.125, dtype=wp.float16)
    y = wp.zeros_like(x, requires_grad=True)
    np.testing.assert_array_equal(
        gradient(kernel, threads, leaf([1, 1], wp.float16), x, y), expected
    )


def test_float16_sums_in_a_graph_and_a_bundle(device, tmp_path):
    kernel = make_kernel("kernel k(y: vec2h[]) { y[0] += vec2h(1, 2) }")
    wp.save_bundle(tmp_path / "sums.ajb", [kernel])
    for each in (kernel, wp.Module.load(tmp_path / "sums.ajb").get_kernel("k")):
        y = wp.zeros(1, dtype=wp.vec2h)
        with wp.ScopedCapture() as capture:
            wp.launch(each, 3000, [y])
        for _ in range(2):
            wp.capture_launch(capture.graph)
        assert y.numpy().tolist() == [[6000, 12000]]


# Each adds to `y` in another way. `x` has a million numbers, and `to` as many indices below 1,000.
SUMS = {
    "one cell": "y[0] += x[i]",
    "a table": "y[to[i]] += x[i]",
    "a stencil": "y[i] += x[i]; y[i + 1] += 2 * x[i]",
    "a few in a huge array": "var a = x[i]; for k in 0..20 { a = sin(a) }; y[to[i] * 30000] += a",
    "an array that is read too": "y[to[i]] += x[i] * (1 + y[1000 + i])",
    "read afterwards": "if i < 3000 { y[to[i]] += x[i]; y[1000 + i] += y[5000 + i] + 1 }",
}


def run_sum(name, width, **options):
    """Gives the sums, and the gradient of a weight that each term shares."""
    scalar = {"float32": "f32", "float64": "f64"}[width]
    code = SUMS[name].replace("x[i]", "(w[to[i] % 7] * x[i])")
    parameters = f"w: {scalar}[], x: {scalar}[], to: i32[], y: {scalar}[]"
    source = f"kernel k({parameters}) {{ let i = tid(); {code} }}"
    random, count = np.random.default_rng(1), 1 << 20
    x = wp.array((random.normal(size=count) * 10 ** random.uniform(-3, 1, count)).astype(width))
    to = wp.array(random.integers(0, 1000, count), dtype=int)
    kernel = make_kernel(source, **options)
    while True:
        size = 30_000_000 if "huge" in name else count + 1000
        y = wp.zeros(size, dtype=x.dtype, requires_grad=True)
        slopes = gradient(kernel, count, leaf(np.ones(7), x.dtype), x, to, y)
        yield np.r_[y.numpy()[:: 30000 if "huge" in name else 1][:2000], slopes]


@pytest.mark.parametrize("name", SUMS)
def test_sums_repeat_on_the_cpu_by_default(name):
    with wp.ScopedDevice("cpu"):
        runs = run_sum(name, "float32")
        assert len({next(runs).tobytes() for _ in range(6)}) == 1


@pytest.mark.parametrize("width", ["float32", "float64"])
@pytest.mark.parametrize("name", SUMS)
def test_deterministic_sums_repeat_and_are_right(device, name, width):
    runs = run_sum(name, width, deterministic=wp.DeterministicMode.RUN_TO_RUN)
    first = next(runs)
    assert all(next(runs).tobytes() == first.tobytes() for _ in range(2))
    usual = next(run_sum(name, width))
    tolerance = 2000 * np.finfo(width).eps
    for part in (slice(-7), slice(-7, None)):
        np.testing.assert_allclose(first[part], usual[part], 0, tolerance * abs(usual[part]).max())


@pytest.mark.parametrize("element", ["float32", "float64", "vec4f", "vec4d"])
def test_deterministic_sums_keep_infinities_and_tiny_cells(device, element):
    width = "float64" if element in ("float64", "vec4d") else "float32"
    kind, limits = f"f{width[-2:]}", np.finfo(width)
    source = f"kernel k(x: {kind}[,], to: i32[], y: {kind}[]) {{ for k in 0..len(y) {{ ADD }} }}"
    add = "y[to[k]] += x[k, tid()]"
    if element != width:
        source = source.replace(f"y: {kind}", f"y: {element}")
        add = f"y[to[k]] += {element}({', '.join(f'x[4 * k + {c}, tid()]' for c in range(4))})"
    tiny, huge = 7 * float(limits.smallest_subnormal), float(limits.max) / 1024
    terms = np.ones((12, 1000))
    terms[:8] *= [[tiny], [huge], [-huge], [1], [1], [0], [huge], [-tiny]]
    terms[2, 5] = terms[3, 5] = terms[3, 6] = np.inf
    terms[3, 7] = terms[6, 3] = -np.inf
    terms[4, 9] = terms[8, 1] = terms[9, 1:3] = np.nan
    terms[8, 2:5] = terms[10, 2:9] = terms[11, 0] = np.inf
    terms[9, 3:5] = terms[11, 1:4] = -np.inf
    x = wp.array(terms.astype(width))
    y = wp.zeros(12 if element == width else 3, dtype=getattr(wp, element))
    kernel = make_kernel(source.replace("ADD", add), deterministic=True)
    wp.launch(kernel, 1000, [x, wp.array(range(12), dtype=int), y])
    expected = [1000 * tiny, 1000 * huge, np.inf, np.nan, np.nan, 0, -np.inf, -1000 * tiny]
    expected += [np.nan, np.nan, np.inf, np.nan]
    np.testing.assert_allclose(y.numpy().ravel(), expected, 1e-5)


# The element that a term goes to, in kernel IR and in NumPy, and how many there are.
PLACES = {
    "one element": ("0", lambda i, to: 0 * i, 1),
    "a row's": ("row", lambda i, to: i // 1024, 1024),
    "a small table": ("to[i] % 50", lambda i, to: to % 50, 50),
    "a large table": ("to[i]", lambda i, to: to, 100_000),
    "a neighbour's": ("i / 3", lambda i, to: i // 3, 1 << 19),
}
ADDITIONS = {
    "vectors": ("vec3", "y[AT] += x[i]"),
    "matrices": ("mat33", "y[AT] += x[i]"),
    "a chosen component": ("vec3", "for k in 0..min(len(x), 3) { y[AT][k] += x[i][k] }"),
    "components under branches": (
        "vec3",
        "y[AT][0] += x[i][0]; if to[i] >= 0 { y[AT][1] += x[i][1] }; y[AT][2] += x[i][2]",
    ),
}


@pytest.mark.parametrize(
    ("place", "addition"),
    [(place, "vectors") for place in PLACES]
    + [("a large table", addition) for addition in list(ADDITIONS)[1:]],
)
@pytest.mark.parametrize("step", [1, -2])
def test_each_component_of_a_deterministic_sum_has_its_own_scale(device, place, addition, step):
    index, element_of, length = PLACES[place]
    kind, code = ADDITIONS[addition]
    head = "let row, column = tid(); let i = 1024 * row + column"
    source = f"kernel k(x: {kind}[], to: i32[], y: {kind}[]) {{ {head}; {code} }}"
    kernel = make_kernel(source.replace("AT", index), deterministic=True)

    random, count, dtype = np.random.default_rng(2), 1 << 20, getattr(wp, kind)
    to = random.integers(0, 100_000, count, np.int32)
    elements = element_of(np.arange(count), to)
    cells = 3 if kind == "vec3" else 9
    scales = 10 ** random.uniform(-20, 20, (length, cells))
    terms = (scales[elements] * 10 ** random.uniform(-6, 0, (count, cells))).astype(np.float32)
    x = wp.array(terms.reshape(count, *dtype._shape_), dtype=dtype)

    def totals():
        y = wp.zeros(abs(step) * length, dtype=dtype)[::step]
        wp.launch(kernel, (1024, 1024), [x, wp.array(to), y])
        return y.numpy().reshape(length, cells)

    first = totals()
    assert totals().tobytes() == first.tobytes()
    expected = np.stack([np.bincount(elements, column, length) for column in terms.T], 1)
    np.testing.assert_allclose(first, expected, 1e-4)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("condition", ["i >= 0", "i % 1000 != 7"])
def test_edges_that_share_their_ends(device, condition, deterministic):
    source = f"""kernel k(x: vec3[], ends: i32[,], y: vec3[]) {{
        let i = tid()
        if {condition} {{ y[ends[i, 0]] -= x[i]; y[ends[i, 1]] += 2 * x[i] }} }}"""
    random, count = np.random.default_rng(3), (1 << 20) + 5
    chain = np.arange(count)[:, None] + [0, 1]
    kinds = [chain, chain[:, ::-1], chain // 4, random.integers(0, count, (count, 2))]
    ends = np.choose(np.arange(count)[:, None] // 50 % len(kinds), kinds).astype(np.int32)
    x = random.integers(-100, 100, (count, 3)) * 2.0 ** random.integers(0, 8, (count, 3))
    y = wp.zeros(count + 1, dtype=wp.vec3)
    arguments = [wp.array(x, dtype=wp.vec3), wp.array(ends), y]
    wp.launch(make_kernel(source, deterministic=deterministic), count, arguments)

    if "%" in condition:
        x[7::1000] = 0
    expected = np.zeros((count + 1, 3))
    np.add.at(expected, ends[:, 0], -x)
    np.add.at(expected, ends[:, 1], 2 * x)
    np.testing.assert_array_equal(y.numpy(), expected)


MAXIMA = {
    "one cell": ("u32[]", "atomic_max(y, 0, x[i])", lambda i, to: 0 * i),
    "a table": ("u32[]", "atomic_max(y, to[i], x[i])", lambda i, to: to),
    "a row": ("u32[]", "atomic_max(y, row, x[i])", lambda i, to: i // 1024),
    "vectors": ("vec3ui[]", "atomic_max(y, i / 3, vec3ui(x[i]))", lambda i, to: i // 3),
}


@pytest.mark.parametrize("name", MAXIMA)
def test_threads_share_a_maximum(device, name):
    kind, code, cell_of = MAXIMA[name]
    head = "let row, column = tid(); let i = 1024 * row + column"
    kernel = make_kernel(f"kernel k(x: u32[], to: i32[], y: {kind}) {{ {head}; {code} }}")
    random, count = np.random.default_rng(0), 1 << 20
    x, to = random.integers(0, 2**32, count, np.uint32), random.integers(0, 100, count, np.int32)
    cells = cell_of(np.arange(count), to)
    expected = np.full(cells.max() + 2, 2**31, np.uint32)
    y = wp.full(len(expected), 2**31, dtype=wp.vec3ui if name == "vectors" else wp.uint32)
    wp.launch(kernel, (1024, 1024), [wp.array(x), wp.array(to), y])
    np.maximum.at(expected, cells, x)
    for component in y.numpy().reshape(len(y), -1).T:
        np.testing.assert_array_equal(component, expected)


@pytest.mark.parametrize("counter", ["0", "row"])
def test_deterministic_slots_come_in_the_order_of_threads(device, counter):
    source = f"""kernel k(x: f32[,], counts: i32[], kept: f32[,]) {{
        let row, i = tid()
        if x[row, i] > 0 {{ kept[{counter}, atomic_add(counts, {counter}, 1)] = x[row, i] }} }}"""
    values = RANDOM.normal(size=(40, 3000)).astype(np.float32)
    counts, kept = wp.zeros(40, dtype=int), wp.zeros((40, values.size))
    wp.launch(
        make_kernel(source, deterministic=True), values.shape, [wp.array(values), counts, kept]
    )
    rows = values if counter == "row" else [values.ravel()]
    for row, count, got in zip(rows, counts.numpy(), kept.numpy(), strict=False):
        np.testing.assert_array_equal(got[:count], row[row > 0])


def test_deterministic_sums_are_the_same_for_any_number_of_threads():
    program = """
import hashlib, numpy as np, adjit as wp, test_thread_order as order
wp.set_device("cpu")
wp.config.deterministic = wp.DeterministicMode.RUN_TO_RUN
results = [next(order.run_sum(name, "float32")) for name in order.SUMS]
x = wp.array(np.random.default_rng(0).normal(size=1 << 20), dtype=float)
running = wp.zeros_like(x)
wp.utils.array_scan(x, running)
results += [running.numpy(), [wp.utils.array_sum(x)]]
print(hashlib.sha256(np.concatenate(results).tobytes()).hexdigest())
"""
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", program],
            cwd=Path(__file__).parent,
            env=os.environ | {"ADJIT_NUM_THREADS": threads},
        )
        for threads in ("1", "2", "7")
    }
    assert len(printed) == 1
