"""Journals, strips, rolled values and shared calls: their results, and the shape of their code."""

import re

import numpy as np
import pytest

import adjit as wp
from random_programs.kernels import render_kernels
from random_programs.programs import FAMILY_SIZE, LARGE_FAMILIES, make_program

THREADS = 11
COLUMNS = 36
HEAD = "kernel k(x: f64[,], n: i32, out: f64[]) {\n let t = tid()\n"


def kernel_of(source):
    return wp.Module("large", source).get_kernel("k")


def values_of(kernel, point, n):
    out = wp.zeros(THREADS, dtype=wp.float64)
    wp.launch(kernel, THREADS, [wp.array(point, dtype=wp.float64), n, out])
    return out.numpy()


def gradient_of(kernel, point, n):
    x = wp.array(point, dtype=wp.float64, requires_grad=True)
    out = wp.zeros(THREADS, dtype=wp.float64, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, THREADS, [x, n, out])
    out.grad.fill_(1.0)
    tape.backward()
    return x.grad.numpy()


def check_gradient(kernel, n):
    """Each thread's slope along a random direction, against central differences."""
    point, direction = np.random.default_rng(0).uniform(-1, 1, (2, THREADS, COLUMNS))
    above, below = (values_of(kernel, point + step * direction, n) for step in (1e-6, -1e-6))
    slopes = (gradient_of(kernel, point, n) * direction).sum(1)
    assert np.abs(slopes).max() > 1e-3
    np.testing.assert_allclose(slopes, (above - below) / 2e-6, rtol=1e-5, atol=1e-7)


def loops_in(kernel):
    return kernel.emit("ssa", adjoint=True).count("= loop")


def large_locals_in(kernel):
    sizes = re.findall(r"= local \[(\d+)", kernel.emit("ssa", adjoint=True))
    return sum(int(size) > 100 for size in sizes)


# ---------------------------------------------------------------- journals and strips

FILL = """
    var a = zeros((6, 6), f64)
    for i in 0..n { for j in 0..n { a[i, j] = x[t, 6 * i + j] + f64(3 * i32(i == j)) } }
"""
ELIMINATE = """
    for p in 0..SIZE {
        for i in (p + 1)..SIZE {
            a[i, p] /= a[p, p]
            for j in (p + 1)..SIZE { a[i, j] -= a[i, p] * a[p, j] }
        }
        out[t] += log(abs(a[p, p]))
    }
"""
NESTS = {
    "in place": FILL + ELIMINATE.replace("SIZE", "n"),
    "a size for each thread": FILL + ELIMINATE.replace("SIZE", "min(t % 7, n)"),
    "twice, in a branch": f"{FILL} if t % 3 != 0 {{ {ELIMINATE * 2} }}".replace("SIZE", "n"),
    "with pivots": FILL
    + """
    var row = zeros(6, i32)
    for i in 0..n { row[i] = i }
    for p in 0..n {
        for i in p..n {
            if abs(a[row[i], p] - 3.0) < abs(a[row[p], p] - 3.0) and a[row[i], p] > 0.3 {
                row[i], row[p] = row[p], row[i]
            }
        }
        for i in (p + 1)..n {
            for j in (p + 1)..n { a[row[i], j] -= 0.2 * a[row[i], p] * sin(a[row[p], j]) }
        }
        out[t] += a[row[p], p] * a[row[p], -1]
    }""",
    "with early exits": FILL
    + """
    for i in 1..n {
        var s = f64(0.5)
        for j in 0..n {
            if a[i - 1, j] < -0.6 { break }
            s = sin(s * a[i - 1, j] + a[i, 0])
        }
        if s > 0.93 { break }
        a[i, i - 1] *= s
        a[i, 0] += s
        out[t] += s * s
    }""",
    "with an array for each trip": """
    for i in 0..n {
        var b = zeros(20, f64)
        for j in 1..(3 * n) { b[j] = sin(b[j - 1] * x[t, i] + x[t, j]) }
        out[t] += b[i + 2] * b[2 * i + 1]
    }""",
}


@pytest.mark.parametrize("body", NESTS.values(), ids=NESTS)
def test_a_nest_that_changes_a_local_array(device, body):
    check_gradient(kernel_of(f"{HEAD}{body}\n}}"), 6)


def cholesky(size):
    return kernel_of(f"""{HEAD}
    var L = zeros(({size}, {size}), f64)
    for i in 0..n {{
        for j in 0..(i + 1) {{
            var s = 0.1 * x[t, (i + 2 * j) % {COLUMNS}] + f64(i == j) * 9.0
            for k in 0..j {{ s -= L[i, k] * L[j, k] }}
            L[i, j] = sqrt(s) if i == j else s / L[j, j]
        }}
        out[t] += log(L[i, i])
    }} }}""")


@pytest.mark.parametrize("size", [17, 64])
def test_a_factorisation_runs_once_each_way_and_copies_nothing(device, size):
    kernel = cholesky(size)
    check_gradient(kernel, size)
    assert loops_in(kernel) == 2 * 3
    assert large_locals_in(kernel) == 3  # the factor, its gradient, and the sums


TABLE = """
    var a = zeros((20, 20), f64)
    for j in 0..20 {{ a[0, j] = x[t, j] }}
    for i in 1..n {{ for j in 1..n {{ {} }} }}
    for j in 0..20 {{ out[t] += a[n - 1, j] + a[2, j] }}
"""
RECURRENCES = {
    "a[i, j] = sin(a[i - 1, j] + a[i, j - 1])": True,
    "a[i, j] = sin(a[i - 1, j + 1] + x[t, i]) * cos(a[i, j - 1])": True,
    "a[i, j] = sin(a[i - 1, j] + a[i, j + 1])": False,
    "a[i, j] = sin(a[i - 1, j] + a[i + 1, j - 1])": False,
    "a[i, j] = sin(a[i - 1, j] + a[j, i])": False,
    "a[i, j] = sin(a[i - 1, j] + a[i, j - 2]); a[i, -1] = a[i, j]": False,
    "a[i, j] = sin(a[i - 1, j]); a[i, j - 1] = cos(a[i, j])": False,
    "a[i, j] = sin(a[i - 1, j]); a[i - 1, j] = x[t, i]": False,
    "a[2, j] = sin(a[0, j] + a[2, j - 1] + f64(i))": False,
}


@pytest.mark.parametrize("step", RECURRENCES)
@pytest.mark.parametrize("after", ["", "a[1, n] = 0.0; a[1, 2] *= a[2, n - 3]; out[t] += a[1, t]"])
def test_only_cells_that_change_after_a_read_are_journalled(device, step, after):
    kernel = kernel_of(f"{HEAD}{TABLE.format(step)}{after}\n}}")
    check_gradient(kernel, 6)
    if not after:
        assert (large_locals_in(kernel) == 2) == RECURRENCES[step]


def nested_sums(depth):
    inner = "x[t, 0] * f64(" + " + ".join(f"i{level}" for level in range(depth)) + ") * 0.1"
    code = f"s{depth - 1} += sin({inner})"
    for level in reversed(range(depth)):
        use = f"s{level - 1} += sin(s{level} / f64(n))" if level else "out[t] = sin(s0 / f64(n))"
        code = f"var s{level} = f64(0.0)\nfor i{level} in 0..n {{ {code} }}\n{use}"
    return kernel_of(f"{HEAD}{code} }}")


def test_nested_sums_run_once_each_way(device):
    kernel = nested_sums(8)
    check_gradient(kernel, 2)
    is_journalled = loops_in(kernel) == 2 * 8
    assert is_journalled == wp.get_device(device).is_cpu  # a GPU's journal holds only 2 KiB


def test_a_launch_with_no_room_for_a_journal_replays_instead(device):
    kernel = nested_sums(4)
    check_gradient(kernel, 3)
    assert loops_in(kernel) == 2 * 4
    check_gradient(kernel, 45)
    assert loops_in(kernel) > 2 * 4


LONG_LOOPS = {
    "counted": "for k in 0..n {{ {} }}",
    "with an exit": "for k in 0..(2 * n) {{ if k >= n - t {{ break }}\n {} }}",
    "while": "var k = 0\n while k < n + 40 * t {{ {}\n k += 1 }}",
}


@pytest.mark.parametrize("loop", LONG_LOOPS.values(), ids=LONG_LOOPS)
def test_a_long_loop_copies_its_array_only_between_strips(device, loop):
    trip = """line[k % 256] = sin(0.5 * line[(k + 7) % 256] + x[t, k % 5])
        total += 0.001 * line[k % 256]"""
    kernel = kernel_of(f"""{HEAD} var line = zeros(256, f64)
        var total = f64(0.0)
        {loop.format(trip)}
        out[t] = total }}""")
    for trips in (20, 128, 129, 70_000):
        check_gradient(kernel, trips)

    # One run makes the checkpoints and one the journals. An exit takes another to count the trips.
    lines = kernel.emit("ssa", adjoint=True).splitlines()
    assert sum("= sin" in line for line in lines) == (2 if loop == LONG_LOOPS["counted"] else 3)

    # The innermost loops around a sine hold no loop, so no copy.
    depth = [len(line) - len(line.lstrip()) for line in lines]
    for sine in (number for number, line in enumerate(lines) if "= sin" in line):
        opened = max(n for n in range(sine) if "= loop" in lines[n] and depth[n] < depth[sine])
        end = next(n for n in range(sine, len(lines)) if depth[n] <= depth[opened])
        assert not any("= loop" in line for line in lines[opened + 1 : end])


# ---------------------------------------------------------------- large values

PRODUCTS = {
    "A[t] * v[t]": lambda A, v: A @ v,
    "v[t] * A[t] + 2.0 * v[t]": lambda A, v: v @ A + 2 * v,
    "transpose(A[t]) * max(v[t], V())": lambda A, v: A.T @ np.maximum(v, 0),
    "(A[t] * A[t] - outer(v[t], v[t]))[t]": lambda A, v, t: (A @ A - np.outer(v, v))[t],
    "ddot(A[t], A[t]) * v[t]": lambda A, v: (A * A).sum() * v,
}


def product_kernel(expression, size):
    return kernel_of(f"""const V = vec<{size}, f64>
        kernel k(A: mat<{size}, {size}, f64>[], v: V[], out: V[]) {{
            let t = tid()
            out[t] = {expression}
        }}""")


def run_product(kernel, A, v):
    """The result, and the gradients of its sum."""
    size = v.shape[1]
    vector = wp.types.vector(size, wp.float64)
    arrays = [
        wp.array(A, dtype=wp.types.matrix((size, size), wp.float64), requires_grad=True),
        wp.array(v, dtype=vector, requires_grad=True),
        wp.zeros(len(v), dtype=vector, requires_grad=True),
    ]
    with wp.Tape() as tape:
        wp.launch(kernel, len(v), arrays)
    tape.backward(grads={arrays[2]: wp.array(np.ones_like(v), dtype=vector)})
    return arrays[2].numpy(), arrays[0].grad.numpy(), arrays[1].grad.numpy()


@pytest.mark.parametrize("expression", PRODUCTS)
def test_a_large_matrix_stays_rolled(device, expression):
    size, rng = 40, np.random.default_rng(0)
    A, dA = rng.normal(size=(2, 3, size, size))
    v, dv = rng.normal(size=(2, 3, size))

    def reference(step):
        of = PRODUCTS[expression]
        points = zip(A + step * dA, v + step * dv, range(3), strict=True)
        return np.array([of(*point[: of.__code__.co_argcount]) for point in points])

    kernel = product_kernel(expression, size)
    result, by_A, by_v = run_product(kernel, A, v)
    np.testing.assert_allclose(result, reference(0), rtol=1e-10, atol=1e-10)
    slope = (reference(1e-6) - reference(-1e-6)).sum() / 2e-6
    np.testing.assert_allclose((by_A * dA).sum() + (by_v * dv).sum(), slope, rtol=1e-6)
    for adjoint in (False, True):
        assert len(kernel.emit("ssa", adjoint).splitlines()) < size * size / 2


def test_a_matrix_that_is_read_once_is_not_copied(device):
    kernel = product_kernel("A[t] * v[t]", 40)
    run_product(kernel, np.ones((1, 40, 40)), np.ones((1, 40)))
    assert "[1600]" not in kernel.emit("ssa") + kernel.emit("ssa", adjoint=True)


def test_a_large_value_keeps_what_it_was_read_as(device):
    kernel = kernel_of("""const V = vec<200, f32>
        kernel k(a: V[], b: V[], shift: i32) {
            var old = a[0]
            var same = old
            a[0] = b[0] * 2.0
            same[shift] = -1.0
            for k in 0..shift { same = same + old }
            b[0] = same + b[0]
            a[1] = old
        }""")
    vector = wp.types.vector(200, float)
    first, second = np.arange(400.0).reshape(2, 200)
    a, b = wp.array([first, first * 0], dtype=vector), wp.array([second], dtype=vector)
    wp.launch(kernel, 1, [a, b, 2])
    changed = np.where(np.arange(200) == 2, -1, first)
    np.testing.assert_array_equal(a.numpy(), [2 * second, first])
    np.testing.assert_array_equal(b.numpy()[0], changed + 2 * first + second)
    assert len(kernel.emit("ssa").splitlines()) < 200


# ---------------------------------------------------------------- calls

STIR = """func stir(x: f64[,], row: i32, column: i32, v: vec3d, k: f64) -> vec3d {
    let m = outer(v, vec3d(x[row, column], k, 0.3)) * 0.2 + identity(3, f64)
    var u = inverse(m * transpose(m)) * v
    for step in 0..(row % 3) { u = 0.9 * u + 0.1 * cross(u, v) }
    return u / sqrt(0.5 + dot(u, u))
}
"""


def calls(count):
    lines = [f"v = stir(x, t, n + {k % 30}, v, {0.11 + 0.003 * k})" for k in range(count)]
    body = "\n".join(["var v = vec3d(x[t, 0], x[t, 1], 0.4)", *lines, "out[t] = v.x + v.y * v.z"])
    return kernel_of(f"{STIR}{HEAD}{body} }}")


def functions_in(source):
    return len(re.findall(r"^static .*noinline.* stir_\d+\(", source, re.MULTILINE))


def test_calls_share_their_code_and_change_no_bit(device):
    kernel = calls(24)
    point = np.random.default_rng(0).uniform(-1, 1, (THREADS, COLUMNS))
    called = values_of(kernel, point, 2)
    check_gradient(kernel, 2)
    assert 1 <= functions_in(kernel.emit()) <= 2
    assert 2 <= functions_in(kernel.emit(adjoint=True)) <= 4

    inlined = calls(24)
    inlined.options["interpret"] = True
    with wp.ScopedDevice("cpu"):
        np.testing.assert_array_equal(called, values_of(inlined, point, 2))


def test_more_calls_add_little_code(device):
    lengths = []
    for count in (16, 48):
        kernel = calls(count)
        gradient_of(kernel, np.zeros((THREADS, COLUMNS)), 0)
        lengths.append(len(kernel.emit(adjoint=True).splitlines()))
    per_call = (lengths[1] - lengths[0]) / 32
    one_call = calls(1)
    gradient_of(one_call, np.zeros((THREADS, COLUMNS)), 0)
    assert per_call < len(one_call.emit("ssa", adjoint=True).splitlines()) / 10


def test_a_few_calls_are_inlined(device):
    kernel = calls(2)
    values_of(kernel, np.zeros((THREADS, COLUMNS)), 0)
    assert functions_in(kernel.emit()) == 0


@pytest.mark.parametrize("count", [2, 24])
def test_a_fault_in_a_function_names_the_call(device, count):
    first_call = (STIR + HEAD).count("\n") + 2
    with pytest.raises(wp.KernelFault) as fault:
        values_of(calls(count), np.zeros((THREADS, COLUMNS)), COLUMNS - count + 1)
    assert str(fault.value).startswith("large:2:")
    assert f"index {COLUMNS} is out of range" in str(fault.value)
    assert str(fault.value).endswith(f"in 'stir', called at large:{first_call + count - 1}")


def test_a_long_kernel_is_split_at_its_branches(device):
    steps = "".join(f"v = v * 0.99 + cells[(t + {k}) % 4] * {k}e-3\n" for k in range(400))
    branches = "".join(f"if n > {k} {{ {steps} cells[t % 4] = v * 0.01 }}\n" for k in range(5))
    source = f"""{HEAD} var v = x[t, 0]
        var cells = zeros(4, f64)
        cells[t % 4] = x[t, 1]
        {branches} out[t] = v }}"""
    point = np.random.default_rng(0).uniform(-1, 1, (THREADS, COLUMNS))
    kernel, whole = kernel_of(source), kernel_of(source)
    split = values_of(kernel, point, 3)
    assert re.search(r"noinline.* part_\d+\(", kernel.emit())
    whole.options["interpret"] = True
    with wp.ScopedDevice("cpu"):
        np.testing.assert_array_equal(split, values_of(whole, point, 3))


def test_random_programs_have_calls_and_large_local_arrays(device):
    source = render_kernels(make_program(LARGE_FAMILIES[0] * FAMILY_SIZE).kernels[:1], "f64")
    kernel = wp.Module("random", source).get_kernel("k0")
    tables = [wp.zeros((3, 4), dtype=wp.float64) for _ in range(3)]
    rows = [wp.zeros(500, dtype=dtype) for dtype in (*[wp.float64] * 3, int, int)]
    wp.launch(kernel, 3, [*tables, *rows, 2, 0.5])
    assert functions_in(kernel.emit()) > 0
    assert re.search(r"local \[(96|169)\]", kernel.emit("ssa"))
