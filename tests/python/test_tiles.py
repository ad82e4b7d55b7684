"""Tile kernels written in Python: blocks, products, errors, and the tools that watch a launch."""

import contextlib
from typing import Any

import numpy as np
import pytest

import adjit as wp
from derivatives import assert_near
from test_bundles import own_target


@contextlib.contextmanager
def option(name, value):
    before = getattr(wp.config, name)
    setattr(wp.config, name, value)
    try:
        yield
    finally:
        setattr(wp.config, name, before)


def uniform(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(dtype)


def run(kernel, blocks, inputs, shape, block_dim=32):
    """The output, and the gradient of its sum for the first input."""
    x, y = wp.array(inputs[0], requires_grad=True), wp.zeros(shape, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch_tiled(kernel, dim=blocks, inputs=[x, *inputs[1:], y], block_dim=block_dim)
    tape.backward(grads={y: wp.ones_like(y)})
    return y.numpy(), x.grad.numpy()


@wp.kernel
def row_squares(x: wp.array2d[float], y: wp.array[float]):
    row = wp.tile_load(x[wp.tid()], shape=40)
    wp.tile_store(y, wp.tile_sum(row * row), offset=wp.tid())


def check_row_squares(kernel=row_squares, block_dim=32):
    x = uniform(5, 37)
    y, gradient = run(kernel, [5], [x], 5, block_dim)
    assert_near(y, np.sum(x * x, 1), 1e-6)
    assert_near(gradient, 2 * x, 1e-6)


# ------------------------------------------------------------------------------------- blocks


@wp.kernel
def block_sums(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = x[i] * wp.tile_sum(wp.tile(x[i]))[0]


@wp.kernel
def reverse_through_memory(x: wp.array[float], between: wp.array[float], y: wp.array[float]):
    _, lane = wp.tid()
    between[lane] = x[lane] * x[lane]
    wp.block_barrier()
    y[lane] = between[wp.block_dim() - 1 - lane] * float(lane)


@wp.kernel
def count_threads(counts: wp.array[int]):
    wp.atomic_add(counts, 0, wp.tile_sum(wp.tile(1))[0])


@pytest.mark.parametrize("block_dim", [5, 64])
def test_the_last_block_of_a_plain_launch_may_be_partial(device, block_dim):
    values = uniform(131)
    x, y = wp.array(values, requires_grad=True), wp.zeros(131, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(block_sums, len(x), [x, y], block_dim=block_dim)
    tape.backward(grads={y: wp.ones_like(y)})
    blocks = np.arange(131) // block_dim
    sums = np.bincount(blocks, values)[blocks]
    assert_near(y.numpy(), values * sums, 1e-6)
    assert_near(x.grad.numpy(), 2 * sums, 1e-6)


def test_a_barrier_orders_what_threads_write(device):
    x = uniform(96)
    y, gradient = run(reverse_through_memory, [1], [x, wp.zeros(96, requires_grad=True)], 96, 96)
    assert_near(y, x[::-1] ** 2 * np.arange(96), 1e-6)
    assert_near(gradient, 2 * x * np.arange(96)[::-1], 1e-6)


@pytest.mark.parametrize("has_blocks", [True, False])
def test_a_cpu_block_may_have_one_thread(device, has_blocks):
    counts = wp.zeros(1, dtype=int)
    with option("enable_cpu_blocks", has_blocks):
        wp.launch_tiled(count_threads, dim=[3], inputs=[counts], block_dim=8)
    assert counts.list() == [3 * 8 * 8 if has_blocks or device != "cpu" else 3]


# ------------------------------------------------------------------------------------- arrays


@wp.kernel
def gather_and_add(x: wp.array2d[float], picks: wp.array[int], y: wp.array2d[float]):
    indices = wp.tile_load(picks, shape=4)
    rows = wp.tile_load_indexed(x, indices, shape=(4, 8))
    wp.tile_atomic_add_indexed(y, indices, rows * rows)
    wp.tile_atomic_add(y, rows, offset=(2, 0))


def test_indexed_loads_and_atomic_adds(device):
    x, picks = uniform(5, 6), [3, 0, 3, 1]
    y, gradient = run(gather_and_add, [2], [x, wp.array(picks, dtype=int)], (5, 6))
    expected = 2 * np.bincount(picks, minlength=5)[:, None] * x * x
    expected[2:] += 2 * x[picks[:3]]
    assert_near(y, expected, 1e-6)
    uses, plain_uses = (np.bincount(some, minlength=5)[:, None] for some in (picks, picks[:3]))
    assert_near(gradient, 4 * uses * x + 2 * plain_uses, 1e-6)


@wp.kernel
def keep_positive(x: wp.array[float], y: wp.array[float]):
    _, lane = wp.tid()
    stack = wp.tile_stack(capacity=40, dtype=float)
    wp.tile_stack_push(stack, x[lane], x[lane] > 0.0)
    wp.tile_stack_clear(stack)
    wp.tile_stack_push(stack, x[lane], x[lane] > 0.0)
    count = wp.tile_stack_count(stack)
    value, slot = wp.tile_stack_pop(stack)
    if lane < count:
        y[slot] = value


def test_a_stack_serves_threads_in_order(device):
    x = uniform(40)
    y, gradient = run(keep_positive, [1], [x], 40, 40)
    np.testing.assert_array_equal(y[: np.sum(x > 0)], x[x > 0])
    np.testing.assert_array_equal(gradient, x > 0)


@wp.kernel
def reverse_rows(x: wp.array2d[float], y: wp.array2d[float]):
    backwards = wp.tile_arange(3, -1, -1, dtype=int)
    halves = wp.tile_astype(wp.tile_load(x, shape=(4, 8)), wp.float16)
    rows = wp.tile_slice_indexed(wp.tile_astype(halves, float), (backwards,))
    wp.tile_store_indexed(y, backwards, rows * 2.0, offset=(1, 0))


def test_indexed_slices_and_stores(device):
    x = uniform(4, 8)
    y, gradient = run(reverse_rows, [1], [x], (5, 8))
    np.testing.assert_array_equal(y[1:], 2 * x.astype(np.float16))
    np.testing.assert_array_equal(gradient, 2)


@wp.kernel
def draw(reals: wp.array[float], integers: wp.array[int]):
    wp.tile_store(reals, wp.tile_randf(shape=4096, rng=wp.rand_init(1), min=2.0, max=3.0))
    wp.tile_store(integers, wp.tile_randi(shape=4096, rng=wp.rand_init(2), min=5, max=9))


def test_random_tiles_are_uniform(device):
    reals, integers = wp.zeros(4096), wp.zeros(4096, dtype=int)
    launch_one(draw, reals, integers)
    np.testing.assert_allclose(np.histogram(reals.numpy(), 4, (2, 3))[0], 1024, rtol=0.1)
    np.testing.assert_allclose(np.bincount(integers.numpy() - 5), [1024] * 4, rtol=0.1)


BOX = "vec3(9.5), vec3(60.2)"
RAY = "vec3(9.5), vec3(1.0)"


@pytest.mark.parametrize(
    ("start", "advance", "last"),
    [
        (f"tile_bvh_query_aabb(tree, {BOX})", "tile_bvh_query_next(query)", 60),
        (f"bvh_query_aabb_tiled(tree, {BOX})", "bvh_query_next_tiled(query)", 60),
        (f"tile_bvh_query_ray(tree, {RAY})", "tile_bvh_query_next(query)", 99),
        (f"bvh_query_ray_tiled(tree, {RAY})", "bvh_query_next_tiled(query)", 99),
        (f"tile_mesh_query_aabb(mesh, {BOX})", "tile_mesh_query_aabb_next(query)", 60),
        (f"mesh_query_aabb_tiled(mesh, {BOX})", "mesh_query_aabb_next_tiled(query)", 60),
    ],
)
def test_a_block_shares_a_query(device, start, advance, last):
    source = f"""kernel k(tree: u64, mesh: u64, hits: i32[]) {{
        var query = {start}
        while tile_query_valid(query) {{
            let index = untile({advance})
            if index >= 0 {{ atomic_add(hits, index, 1) }}
        }}
    }}"""
    corners = np.repeat(np.arange(100.0), 3).reshape(100, 3)
    tree = wp.Bvh(wp.array(corners, dtype=wp.vec3), wp.array(corners + 0.25, dtype=wp.vec3))
    points = wp.array((corners[:, None] + np.eye(3) / 4).reshape(-1, 3), dtype=wp.vec3)
    mesh = wp.Mesh(points, wp.array(np.arange(300), dtype=int))
    hits = wp.zeros(100, dtype=int)
    launch_one(wp.Module("query", source).get_kernel("k"), tree.id, mesh.id, hits)
    assert hits.list() == [int(10 <= i <= last) for i in range(100)]


# ------------------------------------------------------------------------------------- products


def make_product(scalar, precision, transposes):
    @wp.kernel(module="unique")
    def multiply(a: wp.array2d[scalar], b: wp.array2d[scalar], c: wp.array2d[float]):
        i, j = wp.tid()
        total = wp.tile_zeros(shape=(64, 32))
        for k in range((b.shape[0] + 31) // 32):
            right = wp.tile_load(b, shape=(32, 32), offset=(k * 32, j * 32))
            if wp.static(transposes):
                left = wp.tile_load(a, shape=(32, 64), offset=(k * 32, i * 64))
                wp.tile_matmul(wp.tile_transpose(left), right, total, precision=precision)
            else:
                left = wp.tile_load(a, shape=(64, 32), offset=(i * 64, k * 32))
                wp.tile_matmul(left, right, total, precision=precision)
        wp.tile_store(c, total, offset=(i * 64, j * 32))

    return multiply


@pytest.mark.parametrize(
    ("width", "precision", "transposes", "shape"),
    [
        ("float32", "default", False, (128, 96, 64)),
        ("float32", "tf32", True, (100, 70, 50)),
        ("float16", "default", False, (128, 96, 64)),
        ("float16", "default", True, (100, 70, 50)),
        ("bfloat16", "default", False, (128, 96, 64)),
    ],
)
def test_products_of_each_precision(device, width, precision, transposes, shape):
    """Small integers, so that each precision is exact."""
    if width == "bfloat16":
        pytest.importorskip("ml_dtypes")
    rows, depth, columns = shape
    a, b = np.rint(2 * uniform(rows, depth)), np.rint(2 * uniform(depth, columns))
    kernel = make_product(getattr(wp, width), precision, transposes)
    left = np.ascontiguousarray(a.T if transposes else a, width)
    c, gradient = run(kernel, [2, 2], [left, wp.array(b.astype(width))], (rows, columns), 128)
    np.testing.assert_array_equal(c, a @ b)
    expected = np.tile(b.sum(1), (rows, 1))
    np.testing.assert_array_equal(gradient.astype(float), expected.T if transposes else expected)


@wp.func
def plus(a: Any, b: Any):
    return a + b


@pytest.mark.parametrize("width", ["float16", "bfloat16"])
def test_sums_of_16_bits_do_not_stall(device, width):
    if width == "bfloat16":
        pytest.importorskip("ml_dtypes")
    half = getattr(wp, width)

    @wp.kernel
    def sums(x: wp.array2d[half], y: wp.array2d[float]):
        t = wp.tile_load(x, shape=(1, 4096))
        wp.tile_store(y[0], wp.tile_astype(wp.tile_sum(t, axis=1), float))
        wp.tile_store(y[1], wp.tile_astype(wp.tile_reduce(wp.add, t, axis=1), float))
        wp.tile_store(y[2], wp.tile_astype(wp.tile_reduce(plus, t, axis=1), float))
        wp.tile_store(y[3], wp.tile_astype(wp.tile_sum(t), float))
        wp.tile_store(y[4], wp.tile_astype(wp.tile_dot(t, t), float))

    y, gradient = run(sums, [1], [np.ones((1, 4096), width)], (5, 1))
    np.testing.assert_array_equal(y, 4096)
    np.testing.assert_array_equal(gradient.astype(float), 6)


def test_sums_of_float16_are_rounded_once(device):
    @wp.kernel
    def sums(x: wp.array2d[wp.vec2h], totals: wp.array[wp.vec2h], running: wp.array[wp.vec2h]):
        wp.tile_store(totals, wp.tile_sum(wp.tile_load(x, shape=(300, 2)), axis=0))
        wp.tile_store(running, wp.tile_scan_inclusive(wp.tile_load(x[:, 0], shape=300)))

    values = np.rint(200 * uniform(300, 2, 2) + 100)
    totals, running = wp.zeros(2, wp.vec2h), wp.zeros(300, wp.vec2h)
    wp.launch_tiled(sums, [1], [wp.array(values, wp.vec2h), totals, running], block_dim=32)
    np.testing.assert_array_equal(totals.numpy(), values.sum(0).astype(np.float16))
    np.testing.assert_array_equal(running.numpy(), values[:, 0].cumsum(0).astype(np.float16))


def test_an_axis_of_float16_is_folded_without_the_threads_that_a_block_lacks(device):
    @wp.kernel
    def greatest(x: wp.array[wp.vec2h], y: wp.array[wp.float16]):
        wp.tile_store(y, wp.tile_reduce(wp.max, wp.tile(x[wp.tid()]), axis=1))

    for threads in (5, 37):
        values, y = uniform(threads, 2, dtype=np.float16) - 2, wp.zeros(2, wp.float16)
        wp.launch(greatest, threads, [wp.array(values, wp.vec2h), y], block_dim=40)
        np.testing.assert_array_equal(y.numpy(), values.max(0))


# ------------------------------------------------------------------------------------- errors


@wp.kernel
def divergent(y: wp.array[float]):
    _, lane = wp.tid()
    if lane < 3:
        y[lane] = wp.tile_sum(wp.tile(1.0))[0]


@wp.kernel
def outside(x: wp.array[float], y: wp.array[float]):
    wp.tile_store(y, wp.tile_load(x, shape=16, bounds_check=False))


@wp.kernel
def huge(x: wp.array2d[float]):
    wp.tile_store(x, wp.tile_transpose(wp.tile_load(x, shape=(512, 512))))


def launch_one(kernel, *inputs):
    wp.launch_tiled(kernel, dim=[1], inputs=inputs, block_dim=64)
    wp.synchronize()


def test_a_tile_operation_that_some_threads_skip_is_a_fault(device):
    with pytest.raises(wp.KernelFault, match=r"test_tiles.py:\d+.*threads of a block disagree"):
        launch_one(divergent, wp.zeros(64))


def test_a_load_that_asks_for_no_padding_is_still_checked(device):
    with pytest.raises(wp.KernelFault, match=r"test_tiles.py:\d+.*index"):
        launch_one(outside, wp.zeros(10), wp.zeros(16))


def test_a_tile_too_large_for_a_gpu_is_named():
    with (
        option("check_cuda", 90),
        wp.ScopedDevice("cpu"),
        pytest.raises(wp.Error, match=r"test_tiles.py:\d+.*262144 f32.*bytes of shared memory"),
    ):
        launch_one(huge, wp.zeros((512, 512)))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("tile_matmul(a, a)", "tile_matmul"),
        ("a + tile_transpose(a)", "Tile<f32, 4, 3>"),
        ("tile_load(x, (n, 2))", "constant"),
        ("tile_reshape(a, (5, 2))", "12"),
        ("tile_sum(a, 2)", "no axis 2"),
    ],
)
def test_shapes_are_checked_when_compiling(code, message):
    source = f"kernel k(x: f32[,], n: i32) {{ let a = tile_load(x, (3, 4))\n let b = {code} }}"
    with pytest.raises(wp.Error, match=f"(?s)shapes:2.*{message}"), wp.ScopedDevice("cpu"):
        launch_one(wp.Module("shapes", source).get_kernel("k"), wp.zeros((3, 4)), 1)


# ------------------------------------------------------------------------------------- tools


@pytest.mark.parametrize("name", ["interpret", "check_races", "verify_fp", "deterministic"])
def test_options_keep_the_result(device, name):
    with option(name, wp.DeterministicMode.RUN_TO_RUN if name == "deterministic" else True):
        check_row_squares()


@wp.kernel
def factor(x: wp.array2d[float]):
    wp.tile_store(x, wp.tile_cholesky(wp.tile_load(x, shape=(4, 4))))


@wp.kernel
def collide(y: wp.array[int]):
    wp.tile_store(y, wp.tile_full(4, wp.tid(), dtype=int))


def test_verify_fp_finds_a_matrix_that_is_not_definite(device):
    with option("verify_fp", True), pytest.raises(wp.KernelFault, match=r"test_tiles.py:\d+"):
        launch_one(factor, wp.array(-np.eye(4), dtype=float))


def test_check_races_finds_blocks_that_store_to_one_place(device):
    with option("check_races", True), pytest.raises(wp.Error, match="race"):
        wp.launch_tiled(collide, dim=[2], inputs=[wp.zeros(4, dtype=int)], block_dim=32)


@wp.kernel
def vote(choices: wp.array[int], out: wp.array[int]):
    _, thread = wp.tid()
    winners = wp.tile_zeros(shape=32, dtype=int)
    winners[choices[thread]] = thread
    wp.tile_store(out, winners)


def test_check_races_finds_threads_that_store_to_one_element_of_a_tile(device):
    choices, out = np.arange(32, dtype=np.int32)[::-1].copy(), wp.zeros(32, dtype=int)
    with option("check_races", True):
        wp.launch_tiled(vote, 1, [wp.array(choices), out], block_dim=32)
        assert out.numpy().tolist() == choices.tolist()
        choices[9] = choices[4]
        with pytest.raises(wp.Error, match=r"(?s)thread 9 of .* of a tile.*thread 4 of block"):
            wp.launch_tiled(vote, 1, [wp.array(choices), out], block_dim=32)


def shifting(waits):
    @wp.kernel
    def shift(x: wp.array[float], y: wp.array[float]):
        _, thread = wp.tid()
        x[thread] = wp.tile_sum(wp.tile(1.0))[0] + float(thread)
        if wp.static(waits):
            wp.block_barrier()
        y[thread] = x[31 - thread]

    return shift


def test_check_races_finds_threads_of_a_block_that_lack_a_barrier(device):
    x, y = wp.zeros(32), wp.zeros(32)
    with option("check_races", True):
        with pytest.raises(wp.Error, match=r"(?s)thread 16 of block \(0\) .*thread 15 of block"):
            wp.launch_tiled(shifting(False), 1, [x, y], block_dim=32)
        wp.launch_tiled(shifting(True), 1, [x, y], block_dim=32)
    assert y.numpy().tolist() == list(range(63, 31, -1))


@wp.kernel
def square(x: wp.array2d[float], y: wp.array2d[float]):
    a = wp.tile_load(x, shape=(16, 16))
    wp.tile_store(y, wp.tile_matmul(a, a))


def test_a_product_is_counted_once_for_its_block(device):
    arrays = [wp.ones((16, 16)), wp.zeros((16, 16))]
    counts = wp.instrument.count_ops(square, (1, 32), arrays, block_dim=32)
    assert 2 * 16**3 <= counts.flops <= 2 * 16**3 + 2 * 16**2


def test_a_bundle_runs_tiles_with_no_compiler(device, tmp_path, monkeypatch):
    source = """kernel k(x: f32[,], y: f32[]) {
        let row = tile_load(x[tid()], 40)
        tile_store(y, tile_sum(row * row), tid())
    }"""
    wp.save_bundle(tmp_path / "tiles.ajb", wp.Module("tiles.aj", source), own_target(device))
    monkeypatch.setenv("ADJIT_CLANG", "no-such-clang")
    check_row_squares(wp.Module.load(tmp_path / "tiles.ajb").get_kernel("k"), 256)


# ------------------------------------------------------------------------------- ragged rows


@pytest.mark.parametrize("width", [3, 9, 17, 28, 35])
def test_rows_that_fill_no_whole_vectors_change_each_cell_once_and_no_other(width):
    @wp.kernel
    def update(x: wp.array2d[float], ones: wp.array2d[float], y: wp.array2d[float]):
        whole = wp.tile_load(x, shape=(6, width + 2))
        part = wp.tile_view(whole, offset=(1, 1), shape=(4, width))
        step = wp.tile_load(ones, shape=(4, width))
        wp.tile_assign(part, part + step)
        part += step
        square = wp.tile_load(ones, shape=(width, width))
        wp.tile_matmul(step, square, part)
        wp.tile_atomic_add(y, whole)

    x, y = uniform(6, width + 2), wp.ones((6, width + 2))
    wp.launch_tiled(update, 1, [wp.array(x), wp.ones((40, 40)), y], block_dim=32)
    expected = x + 1
    expected[1:5, 1:-1] += 2 + width
    assert_near(y.numpy(), expected, 1e-6)


@pytest.mark.parametrize("how", ["m = tile_cholesky(m)", "tile_cholesky_inplace(m)"])
def test_a_solve_is_not_differentiated_through_a_fresh_factor(device, how):
    source = f"""kernel k(a: f32[,], b: f32[], x: f32[]) {{
        var m = tile_load(a, (20, 20))
        {how}
        tile_store(x, tile_cholesky_solve(m, tile_load(b, 20)))
    }}"""
    kernel = wp.Module("solve", source).get_kernel("k")
    a, x = wp.array(2 * np.eye(20), dtype=float, requires_grad=True), wp.zeros(20)
    x.requires_grad = True
    with wp.Tape() as tape:
        wp.launch_tiled(kernel, 1, [a, wp.ones(20), x], block_dim=32)
    tape.backward(grads={x: wp.ones(20)})
    np.testing.assert_allclose(a.grad.numpy(), np.eye(20) / 4 - np.tri(20) / 2, atol=1e-6)
    assert kernel.emit("ssa", adjoint=True).count("product") <= 1


@wp.kernel
def view_before_assignment(x: wp.array2d[float], n: int, y: wp.array2d[float]):
    a = wp.tile_load(x, shape=(2, 2))
    v = wp.tile_transpose(a)
    a = a * 2.0
    wp.tile_store(y, v + a)


@wp.kernel
def view_before_branch(x: wp.array2d[float], n: int, y: wp.array2d[float]):
    a = wp.tile_load(x, shape=(2, 2))
    v = wp.tile_transpose(a)
    if n > 1:
        a = a * 2.0
    wp.tile_store(y, v + a)


@wp.kernel
def view_before_loop(x: wp.array2d[float], n: int, y: wp.array2d[float]):
    a = wp.tile_load(x, shape=(2, 2))
    v = wp.tile_transpose(a)
    for _ in range(n):
        wp.tile_store(y, v + a)
        a = a * 2.0


@wp.kernel
def view_as_argument(x: wp.array2d[float], n: int, y: wp.array2d[float]):
    a = wp.tile_load(x, shape=(2, 2))
    v = wp.tile_transpose(a)
    for _ in range(n):
        a = a * 2.0
    wp.tile_store(y, v)


@wp.kernel
def view_taken_again(x: wp.array2d[float], n: int, y: wp.array2d[float]):
    a = wp.tile_load(x, shape=(2, 2))
    v = wp.tile_transpose(a)
    for _ in range(n):
        a = a + v
        v = wp.tile_transpose(a)
    wp.tile_store(y, v)


@wp.kernel
def view_in_each_trip(x: wp.array2d[float], n: int, y: wp.array2d[float]):
    a = wp.tile_load(x, shape=(2, 2))
    for _ in range(n):
        v = wp.tile_transpose(a)
        a = a + v
    wp.tile_store(y, a)


@pytest.mark.parametrize(
    ("kernel", "n", "own", "transposed"),
    [
        (view_before_assignment, 0, 2, 1),
        (view_before_branch, 1, 1, 1),
        (view_before_loop, 1, 1, 1),
        (view_taken_again, 2, 2, 2),
        (view_in_each_trip, 2, 2, 2),
    ],
)
def test_a_view_is_of_the_tile_that_it_was_taken_of(device, kernel, n, own, transposed):
    x = uniform(2, 2)
    y, gradient = run(kernel, 1, [x, n], (2, 2))
    np.testing.assert_allclose(y, own * x + transposed * x.T, rtol=1e-6)
    np.testing.assert_array_equal(gradient, np.full((2, 2), own + transposed))


@pytest.mark.parametrize("kernel", [view_before_branch, view_before_loop, view_as_argument])
def test_a_view_of_a_tile_that_was_overwritten_faults(device, kernel):
    x, y = wp.array(uniform(2, 2)), wp.zeros((2, 2))

    def launch():
        wp.launch_tiled(kernel, dim=1, inputs=[x, 2, y], block_dim=32)
        wp.synchronize()

    with pytest.raises(wp.KernelFault, match="a tile that 'a' no longer holds; take the view"):
        launch()
