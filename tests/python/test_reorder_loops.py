"""Gathers, tiles and teams give what the kernel gives as it is written."""

import numpy as np
import pytest

import adjit as wp

Floats = wp.array(dtype=float)
Grid = wp.array2d(dtype=float)
Volume = wp.array3d(dtype=float)
Ints = wp.array(dtype=int)
NEVER, WHERE_IT_PAYS, ALWAYS = range(3)


def product(a: Grid, b: Grid, out: Grid):
    i, j = wp.tid()
    total = float(0.0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


def layer(x: Grid, w: Grid, bias: Floats, out: Grid):
    sample, unit = wp.tid()
    total = bias[unit]
    for k in range(w.shape[1]):
        total += w[unit, k] * x[sample, k]
    if total > 0.0:
        out[sample, unit] = wp.tanh(total)


def batched(a: Volume, b: Volume, out: Volume):
    n, i, j = wp.tid()
    for k in range(a.shape[2]):
        if k != i:
            out[n, i, j] += a[n, i, k] * b[n, k, j]


def mixture(x: Grid, means: Grid, factors: Volume, out: Floats):
    n = wp.tid()
    total = float(0.0)
    for k in range(means.shape[0]):
        square = float(0.0)
        for r in range(factors.shape[1]):
            z = float(0.0)
            for c in range(factors.shape[2]):
                z += factors[k, r, c] * (x[n, c] - means[k, c])
            square += z * z
        total += wp.exp(-0.01 * square)
    out[n] = total


def softmax(x: Grid, out: Grid):
    i = wp.tid()
    top = float(-1e30)
    for k in range(x.shape[1]):
        top = wp.max(top, x[i, k])
    total = float(0.0)
    for k in range(x.shape[1]):
        total += wp.exp(x[i, k] - top)
    for k in range(x.shape[1]):
        out[i, k] = wp.exp(x[i, k] - top) / total


def normalise(x: Grid, gain: Floats, out: Grid):
    i = wp.tid()
    square = float(1.0)
    count = int(0)
    for k in range(x.shape[1]):
        if x[i, k] > -1.0:
            square += x[i, k] * x[i, k]
            count += 1
    for k in range(1, x.shape[1]):
        out[i, k] = gain[k] * x[i, k] / wp.sqrt(square)
    out[i, 0] = out[i, 1] + float(count)


def substitute(lower: Volume, right: Grid, out: Grid):
    n = wp.tid()
    for i in range(right.shape[1]):
        rest = right[n, i]
        for k in range(i):
            rest -= 0.1 * lower[n, i, k] * out[n, k]
        out[n, i] = rest


def running_sum(x: Grid, out: Grid):
    i = wp.tid()
    for k in range(1, x.shape[1]):
        out[i, k] = out[i, k - 1] + x[i, k]


def run(function, dim, inputs, out_shape, mode, seed=None, **options):
    """The output and the gradients, and the kernel."""
    kernel = wp.kernel(function, module="unique", reorder_loops=mode, **options)
    arrays = [wp.array(each, dtype=float, requires_grad=True) for each in inputs]
    out = wp.zeros(out_shape, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, dim, [*arrays, out])
    seed = np.random.default_rng(1).normal(size=out_shape) if seed is None else seed
    tape.backward(grads={out: wp.array(seed, dtype=float)})
    return [out.numpy(), *(each.grad.numpy() for each in arrays)], kernel


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def assert_close(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=2e-5 * np.abs(wanted).max())


CASES = {
    "product": (product, (13, 37), [(13, 9), (9, 37)], (13, 37)),
    "whole tiles": (product, (48, 64), [(48, 32), (32, 64)], (48, 64)),
    "one column": (product, (21, 1), [(21, 40), (40, 1)], (21, 1)),
    "layer": (layer, (50, 19), [(50, 11), (19, 11), (19,)], (50, 19)),
    "batched": (batched, (3, 7, 18), [(3, 7, 5), (3, 5, 18)], (3, 7, 18)),
    "mixture": (mixture, 45, [(45, 6), (3, 6), (3, 5, 6)], (45,)),
    "softmax": (softmax, 5, [(5, 150)], (5, 150)),
    "normalise": (normalise, 9, [(9, 43), (43,)], (9, 43)),
    "substitute": (substitute, 6, [(6, 20, 20), (6, 20)], (6, 20)),
    "substitute in many": (substitute, 19, [(19, 6, 6), (19, 6)], (21, 6)),
    "substitute in runs": (substitute, 19, [(19, 12, 12), (19, 12)], (21, 16)),
    "running sum": (running_sum, 9, [(9, 40)], (9, 40)),
}


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_stay(device, case):
    function, dim, shapes, out_shape = CASES[case]
    expected, _ = run(function, dim, normal(*shapes), out_shape, NEVER)
    actual, _ = run(function, dim, normal(*shapes), out_shape, ALWAYS)
    assert_close(actual, expected)


def test_a_long_product_is_tiled_and_its_adjoint_gathers(device):
    a, b = normal((1100, 70), (70, 90))
    seed = np.random.default_rng(1).normal(size=(1100, 90))
    plain, _ = run(product, (1100, 90), [a, b], seed.shape, NEVER, seed)
    actual, kernel = run(product, (1100, 90), [a, b], seed.shape, WHERE_IT_PAYS, seed)
    np.testing.assert_array_equal(actual[0], plain[0])
    assert_close(actual, [a.astype(float) @ b, seed @ b.T, a.T @ seed])
    steps = kernel.emit("ssa", adjoint=True).split("kernel product")
    assert not any("a.grad" in step and "b.grad" in step for step in steps)


def test_a_long_row_gets_a_team(device):
    [x] = normal((300, 1500))
    actual, kernel = run(softmax, 300, [x], x.shape, WHERE_IT_PAYS)
    weights = np.exp(x.astype(float))
    weights /= weights.sum(1, keepdims=True)
    seed = np.random.default_rng(1).normal(size=x.shape)
    assert_close(actual, [weights, weights * (seed - (seed * weights).sum(1, keepdims=True))])
    assert "team_swap" in kernel.emit("ssa")


def test_a_short_launch_runs_as_it_is(device):
    _, kernel = run(product, (8, 8), normal((8, 8), (8, 8)), (8, 8), WHERE_IT_PAYS)
    assert kernel.emit("ssa", adjoint=True).count("kernel product") == 1


def test_a_zero_gradient_still_hides_an_infinity(device):
    a, b = normal((13, 9), (9, 37))
    a[4, 2] = np.inf
    seed = np.ones((13, 37))
    seed[4] = 0
    (_, _, gradient), _ = run(product, (13, 37), [a, b], seed.shape, ALWAYS, seed)
    assert_close([gradient], [np.delete(a, 4, 0).T @ np.delete(seed, 4, 0)])


def test_a_sum_that_decides_a_branch_keeps_its_order(device):
    def sign_of_sum(x: Grid, out: Floats):
        total = float(0.0)
        for k in range(x.shape[1]):
            total += x[wp.tid(), k]
        out[wp.tid()] = wp.where(total > 0.0, 1.0, -1.0)

    x = np.zeros((3, 64), np.float32)
    x[:, :3] = [1e8, 1, -1e8]
    (out, _), _ = run(sign_of_sum, 3, [x], (3,), ALWAYS)
    np.testing.assert_array_equal(out, -1)


def test_a_team_names_the_thread_that_faults(device):
    @wp.kernel(module="unique", reorder_loops=ALWAYS)
    def sparse(starts: Ints, columns: Ints, x: Floats, out: Floats):
        total = float(0.0)
        for k in range(starts[wp.tid()], starts[wp.tid() + 1]):
            total += x[columns[k]]
        out[wp.tid()] = total

    starts, columns = wp.array([0, 0, 21, 50], dtype=int), np.arange(50) % 7
    x, out = wp.array(np.arange(7), dtype=float), wp.zeros(3)
    wp.launch(sparse, 3, [starts, wp.array(columns, dtype=int), x, out])
    assert out.numpy().tolist() == [0, columns[:21].sum(), columns[21:].sum()]
    assert "team_swap" in sparse.emit("ssa")
    columns[33] = 7
    with pytest.raises(wp.KernelFault, match=r"index 7 is out of range .* thread 2\)"):
        wp.launch(sparse, 3, [starts, wp.array(columns, dtype=int), x, out])
        wp.synchronize()


def test_sizes_choose_the_plan_whatever_ran_before(device):
    kernel = wp.kernel(product, module="unique", reorder_loops=ALWAYS)
    for rows, inner, columns in [(12, 5, 32), (13, 5, 33), (12, 0, 32), (24, 7, 64)]:
        a, b = normal((rows, inner), (inner, columns))
        out = wp.ones((rows, columns))
        wp.launch(kernel, out.shape, [wp.array(a, dtype=float), wp.array(b, dtype=float), out])
        assert_close([out.numpy()], [a @ b])


def test_a_graph_keeps_the_temporaries(device):
    kernel = wp.kernel(product, module="unique", reorder_loops=ALWAYS)
    a, b = (wp.array(each, dtype=float) for each in normal((13, 9), (9, 37)))
    out = wp.zeros((13, 37))
    with wp.ScopedCapture() as capture:
        wp.launch(kernel, out.shape, [a, b, out])
    for value in (2.0, 3.0):
        b.fill_(value)
        wp.capture_launch(capture.graph)
        assert_close([out.numpy()], [a.numpy() @ b.numpy()])


def test_deterministic_gathers_repeat(device):
    inputs = normal((70, 9), (9, 37))
    first, kernel = run(product, (70, 37), inputs, (70, 37), ALWAYS, deterministic=1)
    second, _ = run(product, (70, 37), inputs, (70, 37), ALWAYS, deterministic=1)
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one, other)
    assert_close(first, run(product, (70, 37), inputs, (70, 37), NEVER)[0])
    assert "magnitudes" not in kernel.emit("ssa", adjoint=True)


STENCILS = {
    "a line": ("f32[]", 40, "let i = tid(); if i > 1 { y[i] = x[i - 2] * sin(x[i + 1]) + x[i] }"),
    "vectors": ("vec3[]", 40, "let i = tid(); y[i] = cross(x[i], x[i + 2])"),
    "swapped axes": (
        "f32[,]",
        (5, 9),
        "let i, j = tid(); if i > 0 { y[j, i] = x[j + 1, i] * x[j, i - 1] - x[j, i] }",
    ),
    "a scatter": ("f32[]", 40, "let i = tid(); y[i] += x[i] * x[i + 1]; y[i + 2] += 2 * x[i]"),
    "a loop beside it": (
        "f32[]",
        40,
        "let i = tid(); var a = x[i]; for k in 0..len(x) / 9 { a = sin(a) * x[i + 1] }; y[i] = a",
    ),
}


@pytest.mark.parametrize("name", STENCILS)
def test_a_stencil_is_gathered(device, name):
    kind, dim, code = STENCILS[name]
    shape = (11, 6) if name == "swapped axes" else (43,)
    values, seed = normal(*[shape + (3,) * ("vec3" in kind)] * 2)
    dtype = wp.vec3 if "vec3" in kind else float
    results = []
    for mode in (NEVER, ALWAYS):
        module = wp.Module("stencil", f"kernel k(x: {kind}, y: {kind}) {{ {code} }}")
        module.options["reorder_loops"] = mode
        kernel = module.get_kernel("k")
        x, y = (wp.array(values, dtype=dtype, requires_grad=True) for _ in range(2))
        with wp.Tape() as tape:
            wp.launch(kernel, dim, [x, y])
        tape.backward(grads={y: wp.array(seed, dtype=dtype)})
        results.append([y.numpy(), x.grad.numpy(), y.grad.numpy()])
        assert ("accumulate x.grad" in kernel.emit("ssa", adjoint=True)) == (mode == NEVER)
    assert_close(*results)
