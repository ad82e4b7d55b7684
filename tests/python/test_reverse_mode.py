"""Reverse mode within one kernel: derivative rules, loops, logs, extrema and refusals."""

import re
from pathlib import Path

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import gradcheck

OP_TABLE = Path(__file__).parents[2] / "builtins" / "ops.def"


def make_kernel(source, **options):
    module = wp.Module("case", source)
    module.options.update(options)
    return module.get_kernel("k")


def doubles(values):
    return wp.array(np.array(values, np.float64), dtype=wp.float64, requires_grad=True)


def ints(values):
    return wp.array(np.array(values, np.int32), dtype=int)


def gradient(kernel, dim, x, *args, y=None):
    """Of the sum of y by x, for the launch k(x, *args, y)."""
    x = doubles(x)
    y = doubles(np.zeros(dim)) if y is None else y
    with wp.Tape() as tape:
        wp.launch(kernel, dim, [x, *args, y])
    tape.backward(grads={y: wp.ones_like(y)})
    return x.grad.numpy()


def test_every_float_op_against_differences(device):
    rows = re.findall(r'^OP\(\w+, +"(\w+)", +"([FN]+)->[FN]"', OP_TABLE.read_text(), re.MULTILINE)
    assert len(rows) > 30
    lines = []
    for number, (name, operands) in enumerate(rows):
        arguments = ", ".join(f"x[i, {position}]" for position in range(len(operands)))
        call = {"rem": "mod({})", "norm": "length(vector({}))", "sech2": "grad(bent)({})"}.get(
            name, name + "({})"
        )
        lines.append(f"y[i, {number}] = {call.format(arguments)}")
    kernel = make_kernel(
        "func bent(a: f64) -> f64 { return tanh(a) }\n"
        "kernel k(x: f64[,], y: f64[,]) { let i = tid()\n" + "\n".join(lines) + "}"
    )
    x = doubles([[0.83, 0.31, -0.6], [0.27, -0.72, 0.4]])
    y = doubles(np.zeros((2, len(rows))))
    assert gradcheck(kernel, 2, [x], [y], eps=1e-6, atol=1e-7, rtol=1e-7)


# ------------------------------------------------------------------------------------------ loops

DRIFT = "v = v + 0.0001 * sin(v * x[i])"
LOOPS = {
    "for": f"for j in 0..trips[i] {{ {DRIFT} }}",
    "while": f"var j = 0\n while j < trips[i] {{ {DRIFT}; j += 1 }}",
    "break": f"for j in 0..1000000000 {{ if j == trips[i] {{ break }}\n {DRIFT} }}",
    "local array": f"""var w = zeros(3, f64); w[0] = v
        for j in 0..trips[i] {{ v = w[j % 3]; {DRIFT}; w[(j + 1) % 3] = v }}""",
}


def drift_gradient(x, trips):
    """By carrying the derivative forward."""
    v, dv = x.copy(), np.ones_like(x)
    for trip in range(max(trips)):
        on = trip < trips
        dv = dv + on * 0.0001 * np.cos(v * x) * (dv * x + v)
        v = v + on * 0.0001 * np.sin(v * x)
    return dv


@pytest.mark.parametrize("loop", LOOPS)
def test_any_trip_count_in_neighbouring_threads(device, loop):
    """Around each number of slots that a loop can have, and far past them."""
    trips = np.array([0, 1, 2, *(2**k + d for k in range(5, 14) for d in (-1, 0, 1)), 20011])
    x = np.linspace(0.3, 1.7, len(trips))
    kernel = make_kernel(
        f"kernel k(x: f64[], trips: i32[], y: f64[]) {{ let i = tid(); var v = x[i]\n"
        f"{LOOPS[loop]}\n y[i] = v }}"
    )
    got = gradient(kernel, len(x), x, ints(trips))
    np.testing.assert_allclose(got, drift_gradient(x, trips), rtol=1e-10)


def test_no_trip_runs_a_third_time_while_the_slots_reach(device):
    """Counting has 64 slots for one f64, which reach 64 + 63 + ... trips."""
    kernel = make_kernel(
        f"kernel k(x: f64[], trips: i32[], y: f64[]) {{ let i = tid(); var v = x[i]\n"
        f"{LOOPS['for']}\n y[i] = v }}"
    )
    x, y = (wp.ones(1, dtype=wp.float64, requires_grad=True) for _ in range(2))
    for trips, runs in ((64, 1), (70, 1.1), (2080, 2)):
        counts = wp.instrument.count_ops(kernel, 1, [x, ints([trips]), y], adjoint=True)
        assert trips - 1 <= counts.count("sin", "f64") <= runs * trips


@pytest.mark.parametrize("loop", ["for", "while", "break"])
def test_a_loop_with_two_inputs_carries_their_tangents(device, loop):
    """With x[i] read ahead, gradient enters the loop through two scalars only."""
    trips = np.array([0, 1, 2, 33, 5000])
    x = np.linspace(0.3, 1.7, len(trips))
    kernel = make_kernel(
        "kernel k(x: f64[], trips: i32[], y: f64[]) { let i = tid(); var v = x[i]\n"
        f"let rate = abs(v)\n {LOOPS[loop].replace('x[i]', 'rate')}\n y[i] = v }}"
    )
    got = gradient(kernel, len(x), x, ints(trips))
    np.testing.assert_allclose(got, drift_gradient(x, trips), rtol=1e-10)


def test_carried_tangents_pass_nothing_through_a_singular_point(device):
    kernel = make_kernel("""kernel k(x: f64[], n: i32, y: f64[]) {
        var v = x[tid()]
        var unused = v
        for j in 0..n {
            unused = sqrt(unused)
            v = 2 * v + where(j < 0, unused, 0) + f64(j - j) * sqrt(v * 0)
        }
        y[tid()] = v + 0 * unused
    }""")
    np.testing.assert_array_equal(gradient(kernel, 3, [0.0, 1.0, 4.0], 5), [32, 32, 32])


def test_unrolling_changes_no_bit(device):
    source = """kernel k(x: f64[], y: f64[]) {
        var v = x[tid()]
        for j in 0..9 { v = (v + 0.1) * 1.3 }
        y[tid()] = v + 0.7
    }"""
    results = []
    for max_unroll in (0, 16):
        y = doubles(np.zeros(50))
        wp.launch(make_kernel(source, max_unroll=max_unroll), 50, [doubles(np.arange(50) / 7), y])
        results.append(y.numpy())
    np.testing.assert_array_equal(*results)


def test_replay_takes_the_branch_that_ran(device):
    """Whether x * x - y is zero depends on whether the product was fused."""
    kernel = make_kernel("""kernel k(x: f64[], squares: f64[], taken: i32[], y: f64[]) {
        let i = tid()
        if x[i] * x[i] - squares[i] > 0.0 { y[i] = sin(x[i]); taken[i] = 1 }
    }""")
    x = np.linspace(0.1, 1.0, 200)
    taken = ints(np.zeros(200))
    got = gradient(kernel, 200, x, doubles(x * x), taken)
    np.testing.assert_allclose(got, taken.numpy() * np.cos(x), rtol=1e-12)


# ------------------------------------------------------------------------------------------- logs

RECURRENCE = """kernel k(x: f64[,], lengths: i32[], y: f64[,]) {{
    let i = tid()
    y[i, 0] = x[i, 0]
    for j in 1..{limit} {{ y[i, j] = sin(y[i, j - 1]) * x[i, j] + x[i, 0] }}
}}"""


@pytest.mark.parametrize("limit", ["x.shape[1]", "lengths[i]"])
def test_a_thread_reads_back_what_it_wrote(device, limit):
    """The second limit is not known at launch, so its logs come from the pool, in many chunks."""
    x = np.random.default_rng(0).uniform(0.5, 1.0, (19, 70))
    lengths = np.arange(19) * 3 + 16 if limit == "lengths[i]" else np.full(19, 70)

    def loss(x):
        y = total = x[:, 0]
        for j in range(1, 70):
            y = np.sin(y) * x[:, j] + x[:, 0]
            total = total + (j < lengths) * y
        return total

    steps = 1e-20j * np.eye(70)
    expected = np.stack([loss(x + step).imag * 1e20 for step in steps], axis=1)
    kernel = make_kernel(RECURRENCE.format(limit=limit))
    got = gradient(kernel, 19, x, ints(lengths), y=doubles(np.zeros_like(x)))
    np.testing.assert_allclose(got, expected, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("trips", ["range(n, 0, -2)", "range(i * 1000, i * 1000 + n - 2)"])
def test_a_log_grows_with_the_trips_taken(device, trips):
    kernel = make_kernel(f"""kernel k(x: f64[], n: i32) {{
        let i = tid()
        for j in {trips} {{ x[i] = sin(x[i]) }}
    }}""")
    x = doubles(np.ones(100))
    with wp.Tape() as tape:
        wp.launch(kernel, 100, [x, 4])
    assert tape.log_bytes <= 100 * 256  # at most one chunk of the pool for each thread
    tape.backward(grads={x: wp.ones_like(x)})
    np.testing.assert_allclose(x.grad.numpy(), np.cos(np.sin(1)) * np.cos(1))


# --------------------------------------------------------------------------------- singular points

MASKED = {
    "a branch": "let s = sqrt(x[i]) * x[i]\n if x[i] > 0.0 { y[i] = s }",
    "a dead store": "y[i] = sqrt(x[i]) * x[i]\n if x[i] <= 0.0 { y[i] = 0.0 }",
    "a clamp": "y[i] = sqrt(max(x[i], 0.0)) * x[i]",
    "no trips": "let s = sqrt(x[i]) * x[i]\n for j in 0..i { y[i] += s }",
}


@pytest.mark.parametrize("mask", MASKED)
def test_an_unused_nan_gives_no_gradient(device, mask):
    kernel = make_kernel(f"kernel k(x: f64[], y: f64[]) {{ let i = tid()\n {MASKED[mask]} }}")
    np.testing.assert_allclose(gradient(kernel, 2, [-1.0, 4.0]), [0, 3])


def test_a_zero_seed_passes_nothing_through_missing_data(device):
    kernel = make_kernel("kernel k(x: f64[], d: f64[], y: f64[]) { y[tid()] = x[0] * d[tid()] }")
    x, y = doubles([2.0]), doubles([0.0, 0.0])
    with wp.Tape() as tape:
        wp.launch(kernel, 2, [x, doubles([np.nan, 5.0]), y])
    tape.backward(grads={y: doubles([0.0, 1.0])})
    assert x.grad.list() == [5.0]


def test_second_derivative_where_the_first_is_zero(device):
    kernel = make_kernel("""
        func f(x: f64, n: i32) { var v = x; for j in 0..n { v = v * (1.0 + x) }; return v * v }
        kernel k(x: f64[], n: i32, y: f64[]) { y[tid()] = grad(f)(x[tid()], n)[0] }""")
    x = np.array([0.0, 0.5])
    square = np.polynomial.Polynomial.fromroots([0] * 2 + [-1] * 6)
    np.testing.assert_allclose(gradient(kernel, 2, x, 3), square.deriv(2)(x), rtol=1e-12)


# ---------------------------------------------------------------------------------------- extrema


def test_ties_share_the_gradient_of_an_atomic_maximum(device):
    kernel = make_kernel("""kernel k(x: f64[], cell: i32[], y: f64[]) {
        atomic_max(y, cell[tid()], x[tid()])
    }""")
    y = doubles([0.0, 2.0, 9.0, 1.0])
    got = gradient(kernel, 6, [3, 3, 1, 2, 2, 5], ints([0, 0, 0, 1, 1, 2]), y=y)
    np.testing.assert_allclose(got, [1 / 2, 1 / 2, 0, 1 / 3, 1 / 3, 0])
    np.testing.assert_allclose(y.grad.numpy(), [0, 1 / 3, 1, 1])


def test_a_sum_and_a_maximum_in_different_cells(device):
    kernel = make_kernel("""kernel k(x: f64[], y: f64[]) {
        y[0] += x[tid()]
        atomic_max(y, 1, x[tid()])
    }""")
    np.testing.assert_allclose(gradient(kernel, 2, [1.0, 2.0]), [1, 2])


# --------------------------------------------------------------------------------------- refusals

REFUSED = {
    "result of a float atomic": "y[1] = atomic_add(y, 0, x[0])",
    "compares and swaps": "atomic_cas(y, 0, 0.0, x[0])",
    "waits for a lock": "while atomic_cas(lock, 0, 0, 1) != 0 {}; y[0] = x[0]; lock[0] &= 0",
    "atomic minimum or maximum": "atomic_max(y, 0, x[0]); y[lock[0]] += x[0]",
    "from the bits": "y[0] = cast(cast(x[0], u64) >> 1, f64)",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusal_names_the_line_and_touches_no_gradient(device, reason):
    kernel = make_kernel(f"kernel k(x: f64[], lock: i32[], y: f64[]) {{\n{REFUSED[reason]}\n}}")
    x, y = doubles([1.5]), doubles([0.0, 0.0])
    with wp.Tape() as tape:
        wp.launch(kernel, 1, [x, ints([0]), y])
    with pytest.raises(
        wp.GradientError, match=rf"case:2:\d+: kernel 'k' has no gradient.*{reason}"
    ):
        tape.backward(grads={y: wp.ones_like(y)})
    assert (x.grad.list(), y.grad.list()) == ([0], [0, 0])


def test_stop_gradient_is_the_remedy_for_a_float_atomic(device):
    kernel = make_kernel("""kernel k(x: f64[], y: f64[]) {
        y[1] = stop_gradient(atomic_add(y, 0, x[0])) * x[0]
    }""")
    np.testing.assert_allclose(gradient(kernel, 1, [1.5], y=doubles([4.0, 0.0])), [5])


# ------------------------------------------------------------------------------------------ races


def test_a_race_names_both_lines():
    source = "kernel k(x: f64[]) {\n let v = x[(tid() + 1) % 4]\n x[tid()] = v\n}"
    with wp.ScopedDevice("cpu"), pytest.raises(wp.KernelFault) as caught:
        wp.launch(make_kernel(source, check_races=True), 4, [doubles(np.arange(4))])
    assert re.search(r"case:3:.*thread \(1\) writes an element of 'x'", str(caught.value))
    assert re.search(r"case:2:.*thread \(0\) reads", str(caught.value))


def test_serial_threads_may_read_what_earlier_ones_wrote():
    source = """kernel k(x: f64[], y: f64[]) {
        let i = tid()
        y[i] = x[i] * (y[i - 1] if i > 0 else 1.0)
    }"""
    x = np.linspace(0.5, 1.5, 37)
    with wp.ScopedDevice("cpu"):
        got = gradient(make_kernel(source, serial=True), 37, x)
    np.testing.assert_allclose(got, np.cumsum(np.cumprod(x)[::-1])[::-1] / x, rtol=1e-12)


def test_atomics_and_equal_stores_are_no_race():
    source = "kernel k(x: f64[]) { x[0] += 1.0; x[1] = 7.0; x[2 + tid()] *= 2.0 }"
    with wp.ScopedDevice("cpu"):
        x = doubles(np.ones(5))
        wp.launch(make_kernel(source, check_races=True), 3, [x])
    assert x.list() == [4, 7, 2, 2, 2]
