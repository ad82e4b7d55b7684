"""Stores that may meet: gradients are right whether or not threads do, and cheap if they don't."""

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import hvp, jvp

RANDOM = np.random.default_rng(0)
COUNT = 3000
LONG_ON_A_GPU = 1 << 21  # threads from which a table is tested there


def make_kernel(parameters, body):
    source = f"kernel k(x: f32[], {parameters}, y: f32[]) {{\nlet i = tid()\n{body}\n}}"
    return wp.Module("stores", source).get_kernel("k")


def scatter(index="i32"):
    return make_kernel(f"to: {index}[]", "y[to[i]] = x[i]")


def counting(count):
    return wp.array(np.arange(1, count + 1), dtype=float, requires_grad=True)


def record(kernel, dim, x, *others):
    y = wp.zeros(len(x), requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, dim, [x, *others, y])
    return tape, y


def slopes_of(tape, x, y):
    """For the seeds 1, 2, 3 and so on."""
    x.grad.zero_()
    tape.backward(grads={y: counting(len(y))})
    return x.grad.numpy()


def seeds_that_stayed(x, y):
    """What each element of x should get, if they all differ and y holds copies of some."""
    stayed = wp.clone(y).numpy().astype(int)
    return np.bincount(stayed, np.arange(1, len(y) + 1), len(x) + 1)[1:]


def check_copies(kernel, dim, x, *others):
    """Gives the adjoint's code."""
    tape, y = record(kernel, dim, x, *others)
    np.testing.assert_array_equal(slopes_of(tape, x, y), seeds_that_stayed(x, y))
    assert not y.grad.numpy()[y.numpy() != 0].any()
    return kernel.emit("ssa", adjoint=True)


def long_count(device):
    return COUNT if device == "cpu" else LONG_ON_A_GPU


@pytest.mark.parametrize("index", [wp.int32, wp.uint32, wp.int64])
def test_a_permutation_needs_no_comparison(device, index):
    count = long_count(device)
    to = wp.array(RANDOM.permutation(count), dtype=index)
    kernel = scatter(index.__name__.replace("uint", "u").replace("int", "i"))
    code = check_copies(kernel, count, counting(count), to)
    assert "y.after" not in code
    assert ("atomic_exchange" in code) == (device != "cpu")


@pytest.mark.parametrize("last", [0, 1, -2], ids=["first again", "second again", "wraps"])
def test_one_shared_cell_is_found(device, last):
    count = long_count(device)
    to = np.arange(count)
    to[-1] = last
    assert "y.after" in check_copies(scatter(), count, counting(count), wp.array(to, dtype=int))


def write_by_kernel(to):
    wp.launch(make_kernel("to: i32[]", "to[1] = to[0]"), 1, [None, to, None])


def write_by_graph(to):
    with wp.ScopedCapture() as capture:
        to[:2].fill_(5)
    check_copies(scatter(), len(to), counting(len(to)), to)
    wp.capture_launch(capture.graph)


@pytest.mark.parametrize("write", [lambda to: to[:2].fill_(5), write_by_kernel, write_by_graph])
def test_a_table_that_changes_is_tested_again(device, write):
    count = long_count(device)
    kernel, x, to = scatter(), counting(count), wp.array(RANDOM.permutation(count), dtype=int)
    earlier, y = record(kernel, count, x, to)
    write(to)
    assert "y.after" in check_copies(kernel, count, x, to)
    np.testing.assert_array_equal(slopes_of(earlier, x, y), seeds_that_stayed(x, y))

    y.zero_()
    earlier.replay()
    np.testing.assert_array_equal(slopes_of(earlier, x, y), seeds_that_stayed(x, y))


def test_a_table_that_numpy_can_write_is_tested_each_time():
    with wp.ScopedDevice("cpu"):
        kernel, x, to = scatter(), counting(COUNT), wp.array(np.arange(COUNT), dtype=int)
        view = to.numpy()
        assert "y.after" not in check_copies(kernel, COUNT, x, to)
        view[1] = 0
        assert "y.after" in check_copies(kernel, COUNT, x, to)


def test_another_part_of_a_table_is_tested_anew(device):
    count = long_count(device)
    to = wp.array(np.append(np.arange(count), count - 1), dtype=int)
    assert "y.after" not in check_copies(scatter(), count, counting(count), to[:-1])
    assert "y.after" in check_copies(scatter(), count, counting(count), to[1:])


def test_a_graph_does_not_rely_on_its_table(device):
    count = long_count(device)
    x, to, seed = counting(count), wp.array(np.arange(count), dtype=int), counting(count)
    y = wp.zeros_like(x)
    with wp.ScopedCapture() as capture:
        with wp.Tape() as tape:
            wp.launch(scatter(), count, [x, to, y])
        tape.backward(grads={y: seed})
    to[:2].fill_(5)
    wp.capture_launch(capture.graph)
    np.testing.assert_array_equal(x.grad.numpy(), seeds_that_stayed(x, y))


@pytest.mark.parametrize(
    "body",
    [
        "y[to[i / 2]] = x[i]",
        "y[to[i] / 2] = x[i]",
        "y[to[i] & 15] = x[i]",
        "y[to[to[i] % 7]] = x[i]",
        "y[to[2 * i - len(to)]] = x[i]",
        "y[i32(u8(to[i]))] = x[i]",
        "y[to[i]] = x[i]\ny[to[i - 1]] = x[i]",
        "for k in 0..min(2, i + 1) { y[to[i - k]] = x[i] }",
    ],
)
def test_threads_can_meet_through_a_permutation(device, body):
    count = long_count(device)
    to = wp.array(np.roll(np.arange(count), -1), dtype=int)
    assert "y.after" in check_copies(make_kernel("to: i32[]", body), count, counting(count), to)


@pytest.mark.parametrize(
    "cell", ["i + shift[i]", "1 + (i - 1 - shift[i])", "u8(i)", "i32(f32(i) * 0.4)"]
)
def test_a_threads_index_can_be_moved_onto_anothers(device, cell):
    kernel = make_kernel("shift: i32[]", f"y[{cell}] = x[i]")
    shift = wp.array(RANDOM.integers(-3, 4, COUNT), dtype=int)
    check_copies(kernel, COUNT - 3, counting(COUNT), shift)


def test_the_rows_of_a_launch_can_meet_through_a_permutation(device):
    count = long_count(device)
    to = wp.array(RANDOM.permutation(count // 2), dtype=int)
    assert "atomic_exchange" in check_copies(scatter(), (count // 2, 2), counting(count), to)

    source = """kernel k(x: f32[], to: i32[], y: f32[]) {
        let i, j = tid()
        y[to[i]] = x[2 * i + j]
    }"""
    kernel = wp.Module("stores", source).get_kernel("k")
    assert "y.after" in check_copies(kernel, (count // 2, 2), counting(count), to)


def test_the_adjoint_of_a_permutation_can_be_launched_alone(device):
    x, y = counting(3), wp.zeros(5, requires_grad=True)
    y.grad.assign([1, 2, 3, 4, 5])
    wp.launch(scatter(), 3, [x, wp.array([4, 0, 2, 1], dtype=int), y], adjoint=True)
    assert (x.grad.list(), y.grad.list()) == ([5, 1, 3], [0, 2, 0, 4, 0])


SUM_OF_SQUARES = """
var total = 0.0
for k in 0..trips { total += x[FROM] * x[FROM] }
y[CELL] = total
"""


@pytest.mark.parametrize("threads", [(COUNT,), (COUNT // 2, 3)])
@pytest.mark.parametrize("points", [COUNT, 0])
def test_threads_that_take_a_grids_points_agree(device, threads, points):
    body = SUM_OF_SQUARES.replace("FROM", "point").replace("CELL", "point")
    kernel = make_kernel("grid: u64, trips: i32", "let point = hash_grid_point_id(grid, i)" + body)
    grid, x = wp.HashGrid(4, 4, 4), counting(COUNT)
    if points:
        grid.build(wp.array(RANDOM.uniform(0, 4, (points, 3)), dtype=wp.vec3), 1.0)
    tape, y = record(kernel, threads, x, grid.id, 2)

    is_stored = wp.clone(y).numpy() != 0
    assert is_stored.sum() == (threads[0] if points else 1)
    expected = 4 * np.arange(1, COUNT + 1) ** 2 * is_stored
    np.testing.assert_allclose(slopes_of(tape, x, y), expected, rtol=1e-6)
    code = kernel.emit("ssa", adjoint=True)
    assert "y.after" not in code
    assert (tape.log_bytes, code.count("= loop")) == (0, 1)


def test_indices_that_wrap_onto_one_cell_do_not_agree(device):
    kernel = make_kernel("to: i32[]", "let cell = to[i]\ny[cell] = x[0] * f32(cell)")
    x = counting(4)
    for to in [-1, 3], [3, -1]:
        tape, y = record(kernel, 2, x, wp.array(to, dtype=int))
        assert slopes_of(tape, x, y)[0] == 4 * y.list()[3]


@pytest.mark.parametrize("budget", [None, 1 << 20])
def test_a_sum_is_logged_and_not_repeated_for_the_comparison(device, budget):
    body = SUM_OF_SQUARES.replace("FROM", "i").replace("CELL", "to[i]")
    kernel = make_kernel("to: i32[], trips: i32", body)
    x, to = counting(COUNT), wp.array(RANDOM.integers(0, COUNT // 9, COUNT), dtype=int)
    y = wp.zeros_like(x)
    with wp.Tape(memory_budget=budget) as tape:
        wp.launch(kernel, COUNT, [x, to, 2, y])
    tape.backward(grads={y: wp.ones_like(y)})

    values = np.arange(1, COUNT + 1)
    stayed = np.isin(np.float32(2 * values**2), y.numpy())
    np.testing.assert_array_equal(x.grad.numpy(), 4 * values * stayed)
    assert kernel.emit("ssa", adjoint=True).count("= loop") == 1


def test_a_logged_sum_has_second_derivatives(device):
    body = SUM_OF_SQUARES.replace("FROM", "i").replace("CELL", "to[i]")
    kernel = make_kernel("to: i32[], trips: i32", body)
    to, y = wp.array([0, 0, 0], dtype=int), wp.zeros(1, requires_grad=True)

    def loss(x):
        wp.launch(kernel, 3, [x, to, 2, y])
        return y

    (product,) = hvp(loss, [counting(3)], [wp.ones(3)])
    assert product.list() == [4 * (2 * value**2 == y.list()[0]) for value in (1, 2, 3)]


@pytest.mark.parametrize(
    ("last", "cell", "change", "rows", "owns"),
    [
        (1, 0, {}, 1, True),
        (1, 0, {7: 2}, 1, False),
        (1, 0, {0: -2}, 1, False),
        (1, 0, {}, 2, False),
        (2, 0, {}, 1, False),
        (1, 1, {}, 1, False),
    ],
    ids=["apart", "descends", "wraps", "two launch axes", "two segments", "two cells"],
)
def test_threads_own_the_segments_of_an_ascending_table(device, last, cell, change, rows, owns):
    body = f"for k in starts[i]..starts[i + {last}] {{ y[i] += x[k] + x[k + {cell}] }}"
    kernel = make_kernel("starts: i32[]", body)
    starts = np.cumsum(RANDOM.integers(0, 9, COUNT + 2))
    starts[list(change)] = list(change.values())
    x = counting(starts[-1] + 1)
    tape, y = record(kernel, (COUNT, rows) if rows > 1 else COUNT, x, wp.array(starts, dtype=int))

    expected = np.zeros(len(x))
    for i in range(COUNT):
        segment = np.arange(starts[i], starts[i + last])
        np.add.at(expected, np.append(segment, segment + cell), rows * (i + 1))
    np.testing.assert_array_equal(slopes_of(tape, x, y), expected)
    assert ("accumulate" not in kernel.emit("ssa", adjoint=True)) == (owns and device == "cpu")


# ------------------------------------------------------------------------- indices from arithmetic

ROWS, COLUMNS = 40, 50
VALUE = "x[i * 50 + j]"
MEETING_STORES = {
    "rows that overlap": f"y[i * (n - 20) + j] = {VALUE}",
    "rows on top of each other": f"y[i * (n - 50) + j] = {VALUE}",
    "a constant pitch": f"y[i * 7 + j] = {VALUE}",
    "diagonals": f"y[i + j] = {VALUE}",
    "products": f"y[i * j] = {VALUE}",
    "under a product": f"if i * j == 0 {{ y[i] = {VALUE} }}",
    "under a mask": f"if (j & 1) == 0 {{ y[i] = {VALUE} }}",
    "masked": f"y[(i * n + j) & 255] = {VALUE}",
    "wrapped": f"y[i * n + j - 1990 * (j % 2)] = {VALUE}",
    "two stores": f"if j < 49 {{ y[i * n + j] = {VALUE}; y[i * n + j + 1] = x[i * 50 + 49] }}",
    "one cell for a diagonal": f"if i == j {{ y[0] = {VALUE} }}",
    "the same after a return": f"if i + j != 30 || n < 0 {{ return }}; y[n] = {VALUE}",
    "a loop": "if j == 0 { for k in 0..n { y[i * (n - 5) + k] = x[i * 50 + k] } }",
}


SUM_IN_A_LOOP = f"var sum = 0.0; for k in 0..(n + 1) {{ if k == n {{ sum += {VALUE} }} }}"


def on_a_grid(body):
    source = f"kernel k(x: f32[], n: i32, y: f32[]) {{\nlet i, j = tid()\n{body}\n}}"
    return wp.Module("stores", source).get_kernel("k")


@pytest.mark.parametrize("body", MEETING_STORES.values(), ids=MEETING_STORES)
def test_threads_whose_arithmetic_meets(device, body):
    kernel, x = on_a_grid(body), counting(ROWS * COLUMNS)
    check_copies(kernel, (ROWS, COLUMNS), x, COLUMNS)

    def run(x):
        y = wp.zeros(len(x))
        wp.launch(kernel, (ROWS, COLUMNS), [x, COLUMNS, y])
        return y

    values, tangents = jvp(run, [x], [counting(len(x))])
    np.testing.assert_array_equal(tangents.numpy(), values.numpy())


def test_only_a_launch_whose_rows_overlap_compares(device):
    kernel, x = on_a_grid(f"y[i * n + j] = {VALUE}"), counting(ROWS * COLUMNS)
    for pitch in (COLUMNS, COLUMNS - 1, COLUMNS):
        check_copies(kernel, (ROWS, COLUMNS), x, pitch)
        assert ("y.after" in kernel.emit("ssa", adjoint=True)) == (pitch < COLUMNS)


@pytest.mark.parametrize("pitch", [COLUMNS, COLUMNS - 1, 0])
@pytest.mark.parametrize(
    "body", [f"y[i * n + j] = {VALUE}", f"{SUM_IN_A_LOOP}; y[i * n + j] = sum"]
)
def test_an_adjoint_that_is_launched_alone_compares_too(device, body, pitch):
    kernel, x = on_a_grid(body), counting(ROWS * COLUMNS)
    y = wp.full(len(x), -1.0, requires_grad=True)
    y.grad.fill_(1)
    wp.launch(kernel, (ROWS, COLUMNS), [x, pitch, y], adjoint=True)
    assert (y.numpy() == -1).all()
    assert x.grad.numpy().sum() == (ROWS - 1) * pitch + COLUMNS == len(x) - y.grad.numpy().sum()

    wp.launch(kernel, (ROWS, COLUMNS), [x, pitch, y])
    x.grad.zero_()
    y.grad.fill_(1)
    wp.launch(kernel, (ROWS, COLUMNS), [x, pitch, y], adjoint=True)
    np.testing.assert_array_equal(x.grad.numpy(), np.isin(x.numpy(), y.numpy()))


def test_such_an_adjoint_counts_a_sum_once(device):
    source = """kernel k(x: f32[], n: i32, y: f32[], z: f32[]) {
        y[tid() * n] = x[tid()]; z[0] += x[tid()] }"""
    x, y, z = counting(4), counting(1), counting(1)
    y.grad.fill_(10)
    z.grad.fill_(1)
    wp.launch(wp.Module("stores", source).get_kernel("k"), 4, [x, 0, y, z], adjoint=True)
    assert sorted(x.grad.list()) == [1, 1, 1, 11]


def test_such_an_adjoint_has_a_tangent(device):
    kernel, x = on_a_grid(f"y[i * n + j] = {VALUE} * {VALUE}"), counting(ROWS * COLUMNS)

    def gradient(x):
        slopes, y = wp.zeros(len(x)), wp.zeros(len(x))
        arguments = [x, 0, y], [], [slopes, 0, wp.ones(len(x))]
        wp.launch(kernel, (ROWS, COLUMNS), *arguments, adjoint=True)
        return slopes

    slopes, tangents = jvp(gradient, [x], [wp.ones(len(x))])
    assert np.count_nonzero(slopes.numpy()) == COLUMNS
    np.testing.assert_array_equal(tangents.numpy(), 2.0 * (slopes.numpy() != 0))


def test_a_diagonal_with_a_cell_for_each_row_does_not_compare(device):
    kernel = on_a_grid(f"if i == j {{ y[i] = {VALUE} }}")
    assert "y.after" not in check_copies(kernel, (ROWS, COLUMNS), counting(ROWS * COLUMNS), 0)


# With 100 threads and 1,000 cells: an `n` for which they stay apart, and one for which they meet.
LINEAR_STORES = {
    "a stride": ("y[i * n] = x[i]", 3, 0),
    "backwards": ("y[y.shape[0] - 1 - i * n] = x[i]", 10, 20),
    "from a start in an array": ("y[start[0] + i * n] = x[i]", -2, 0),
    "interleaved": ("y[3 * i] = x[i]; y[3 * i + n] = x[i + 100]", 2, 3),
    "one after the other": ("y[i] = x[i]; y[i + n] = x[i + 100]", 100, 99),
    "before the end": ("y[i] = x[i]; y[i + n] = x[i + 100]", -900, -901),
    "with a boundary": ("if i != 99 { y[i] = x[i] } else { y[n] = x[100] }", 99, 5),
    "with a ghost cell": ("y[i + 1] = x[i]; if i == 0 { y[n] = x[100] }", 101, 7),
}


@pytest.mark.parametrize(("body", "apart", "meeting"), LINEAR_STORES.values(), ids=LINEAR_STORES)
def test_linear_indices_compare_only_if_threads_meet(device, body, apart, meeting):
    kernel, start = make_kernel("n: i32, start: i32[]", body), wp.full(1, 500, dtype=int)
    for n in (apart, meeting):
        assert ("y.after" in check_copies(kernel, 100, counting(1000), n, start)) == (n == meeting)


def test_a_row_of_a_flat_history_may_be_overwritten_between_backward_passes(device):
    kernel, x = make_kernel("t: i32, n: i32", "y[t * n + i] = x[i]"), counting(1000)
    tape, y = record(kernel, 100, x, 3, 100)
    expected = seeds_that_stayed(x, y)
    for _ in range(2):
        np.testing.assert_array_equal(slopes_of(tape, x, y), expected)
        y.zero_()
