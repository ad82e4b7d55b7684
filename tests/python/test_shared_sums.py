"""Sums that threads share: those of halves, and those that repeat bit for bit."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import adjit as wp
from kernels_in_text import gradient, leaf, make_kernel

RANDOM = np.random.default_rng(0)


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
import hashlib, numpy as np, adjit as wp, test_shared_sums as sums
wp.set_device("cpu")
wp.config.deterministic = wp.DeterministicMode.RUN_TO_RUN
results = [next(sums.run_sum(name, "float32")) for name in sums.SUMS]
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
