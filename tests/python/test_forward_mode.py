"""Tangents and Hessian products: what the random programs do not reach."""

import re
import threading

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import hvp, jacobian, jacobian_fd, jvp
from test_builtins import GROUPS, load_kernel, module_source, stacked, trials_of
from test_builtins_edges import singular_points
from test_gradient_constructs import BODIES, PRELUDE
from test_reverse_mode import OP_TABLE, REFUSED, doubles, ints, make_kernel

SHARED = """
kernel cube(x: f64[], y: f64[]) { y[tid()] = x[tid()] ** 3 }
kernel square_in_place(x: f64[]) { x[tid()] *= x[tid()] }
kernel scale(s: f64, x: f64[], y: f64[]) { y[tid()] = s * s * x[tid()] }
kernel add_squares(x: f64[], total: f64[]) { total[0] += x[tid()] ** 2 }
kernel largest(x: f64[], y: f64[]) { atomic_max(y, 0, x[tid()]) }
kernel clear_bits(bits: u64[]) { bits[tid()] = 0 }
"""
X = np.array([0.5, -1.0, 2.0, 1.5])
V = np.array([1.0, 0.5, -2.0, 0.25])


@pytest.fixture(scope="module")
def run():
    module = wp.Module("shared", SHARED)

    def launch(name, *args, **options):
        """Over the first array. Gives the last argument."""
        dim = next(arg.shape for arg in args if isinstance(arg, wp.array))
        wp.launch(module.get_kernel(name), dim, args, **options)
        return args[-1]

    return launch


def plain(values):
    return wp.array(np.array(values, np.float64), dtype=wp.float64)


def assert_close(got, expected, tolerance=1e-12):
    np.testing.assert_allclose(got.numpy(), expected, rtol=tolerance, atol=tolerance)


def tangent(function, x=X, v=V):
    return jvp(function, [plain(x)], [plain(v)])[1]


def check_against_differences(run, function, x, second_order=True):
    """The tangent of `function`, and the Hessian product of its sum of squares."""
    step = 1e-6
    v = np.random.default_rng(2).uniform(-1, 1, x.shape)
    above, below = (function(plain(x + side * v)).numpy() for side in (step, -step))
    assert np.any(above != below)
    assert_close(tangent(function, x, v), (above - below) / (2 * step), 1e-6)
    if not second_order:
        return

    def loss(values):
        return run("add_squares", function(values).flatten(), doubles([0.0]))

    def gradient(point):
        values = doubles(point)
        with wp.Tape() as tape:
            total = loss(values)
        tape.backward(total)
        return values.grad.numpy()

    expected = (gradient(x + step * v) - gradient(x - step * v)) / (2 * step)
    assert_close(hvp(loss, [plain(x)], [plain(v)])[0], expected, 1e-6)


def launcher(kernel, dim, shape, *args):
    def function(x):
        y = wp.zeros(shape, dtype=wp.float64, device=x.device)
        wp.launch(kernel, dim, [x, *args, y], device=x.device)
        return y

    return function


def interpreted(source, dim, shape, *args):
    """x -> y for the launch k(x, *args, y), with no compiler."""
    return launcher(make_kernel(source, interpret=True), dim, shape, *args)


@pytest.fixture
def on_cpu():
    with wp.ScopedDevice("cpu"):
        yield


# ------------------------------------------------------------------------------------ the language


def test_every_float_op_to_second_order(on_cpu, run):
    rows = re.findall(r'^OP\(\w+, +"(\w+)", +"([FN]+)->[FN]"', OP_TABLE.read_text(), re.MULTILINE)
    lines = []
    for number, (name, operands) in enumerate(rows):
        arguments = ", ".join(f"x[i, {position}]" for position in range(len(operands)))
        call = {"rem": "mod({})", "norm": "length(vector({}))", "sech2": "grad(bent)({})"}.get(
            name, name + "({})"
        )
        lines.append(f"y[i, {number}] = {call.format(arguments)}")
    source = "func bent(a: f64) -> f64 { return tanh(a) }\n"
    source += "kernel k(x: f64[,], y: f64[,]) { let i = tid()\n" + "\n".join(lines) + "}"
    x = np.array([[0.83, 0.31, -0.6], [0.27, -0.72, 0.4]])
    check_against_differences(run, interpreted(source, 2, (2, len(rows))), x)


@pytest.fixture
def interpreting(on_cpu):
    before, wp.config.interpret = wp.config.interpret, True
    yield
    wp.config.interpret = before


@pytest.mark.parametrize("group", GROUPS)
def test_the_builtin_table(interpreting, run, tmp_path, group):
    for twice in (True, False):
        trials = [t for t in trials_of(group) if twice != bool(re.search("svd|eig", t.case.code))]
        if trials:
            kernel = load_kernel(tmp_path / f"{group}_{twice}.py", module_source(trials, "float64"))
            x = stacked([trial.inputs[:, :2] for trial in trials], "float64").numpy()
            shape = (len(trials), max(len(trial.values) for trial in trials), 2)
            check_against_differences(run, launcher(kernel, shape[::2], shape), x, twice)


def test_singular_points_have_the_same_jacobian_in_both_modes(interpreting):
    rows = [[0] * 4, [0] * 4, [1, 5, 1, 1], [np.nan, 2, -1, 2], [1, 2, 2, 4], [0, 0, 0, 1], [0] * 4]
    x = wp.array(rows, dtype=wp.vec4, requires_grad=True)
    forward, reverse = (
        jacobian(singular_points, len(rows), [x], [wp.zeros_like(x)], mode=mode)[0, 0].numpy()
        for mode in ("forward", "reverse")
    )
    assert np.isfinite(forward).all()
    np.testing.assert_allclose(forward, reverse, atol=1e-6)


def construct(body):
    return PRELUDE + f"kernel k(x: f64[,], n: i32, y: f64[,]) {{ let i, j = tid()\n{body}\n}}"


GRID = np.random.default_rng(1).uniform(0.2, 1.0, (3, 4))
WRITES_IN_A_RULE = "custom rules on arrays"


@pytest.mark.parametrize("name", [name for name in BODIES if name != WRITES_IN_A_RULE])
def test_constructs_to_second_order(on_cpu, run, name):
    check_against_differences(run, interpreted(construct(BODIES[name]), (3, 4), (3, 4), 3), GRID)


def test_custom_rules_and_logs_when_compiled(device, run):
    body = BODIES["custom rules in a loop"] + "\nfor k in 0..j { y[i, j] = fetch(y, i, j) + v }"
    function = launcher(make_kernel(construct(body)), (3, 4), (3, 4), 3)
    check_against_differences(run, function, GRID * 0.3)


def test_a_custom_rule_is_used_to_both_orders(on_cpu, run):
    """The body has no derivative, and the rule is that of exp."""
    source = """
        func stepped(x: f64) { return exp(rint(x * 1e9) / 1e9) }
        grad func stepped(x: f64, g: f64) { adjoint[x] += g * stepped(x) }
        kernel k(x: f64[], y: f64[]) { y[tid()] = stepped(x[tid()]) }"""
    function = interpreted(source, 4, 4)
    assert_close(tangent(function), np.exp(X) * V)
    (product,) = hvp(lambda x: run("add_squares", function(x), plain([0])), [plain(X)], [plain(V)])
    assert_close(product, 4 * np.exp(2 * X) * V)


@pytest.mark.parametrize("start", ["identity", "random"])
def test_the_tangent_of_a_polar_rotation(on_cpu, run, start):
    source = """kernel k(x: f64[,], y: f64[,]) {
        var a: mat33d
        static for c in 0..9 { a[c / 3, c % 3] = x[c / 3, c % 3] }
        let u, sigma, v = svd3(a)
        let rotation = u * transpose(v) * (sigma.x + sigma.y + sigma.z)
        static for c in 0..9 { y[c / 3, c % 3] = rotation[c / 3, c % 3] }
    }"""
    x = np.eye(3) + (GRID[:, :3] if start == "random" else 0)
    check_against_differences(run, interpreted(source, 1, (3, 3)), x, second_order=False)


def test_a_singular_point_that_is_not_used_gives_nothing(on_cpu, run):
    source = """kernel k(x: f64[], y: f64[]) {
        let i = tid()
        y[i] = where(x[i] > 0, sqrt(x[i]), x[i]) + sqrt(0 * stop_gradient(x[i]))
    }"""
    check_against_differences(run, interpreted(source, 4, 4), X)


def test_second_derivatives_where_the_gradient_is_zero(on_cpu, run):
    """Once with carried tangents in the adjoint's loop, and once with checkpoints."""
    for others in ("f64(1.0)", "x[2] * x[3]"):
        source = f"""kernel k(x: f64[], n: i32, y: f64[]) {{
            var v, w, u = x[0], x[1], {others}
            for j in 0..n {{ v = sin(v * w) * u + v }}
            y[0] = v + 1.0
        }}"""
        for point in ([0, 0, 1, 1], [1, 0, 0, 0]):
            check_against_differences(run, interpreted(source, 1, 1, 2), np.array(point, float))


def test_ties_share_the_tangent_of_an_atomic_maximum(device, run):
    def largest(before):
        inputs = [plain([3, 1, 3, 3]), plain([before])]
        tangents = [plain([1, 100, 2, 6]), plain([7])]
        return jvp(lambda x, y: run("largest", x, y), inputs, tangents)[1].numpy()[0]

    assert [largest(0), largest(3), largest(4)] == [3, 4, 7]


def test_a_kernel_with_a_maximum_prints_once(on_cpu, capfd):
    source = 'kernel k(x: f64[], y: f64[]) { printf("ran\\n"); atomic_max(y, 0, x[0]) }'
    assert_close(tangent(interpreted(source, 1, 1)), V[:1])
    assert capfd.readouterr().out == "ran\n"


# ------------------------------------------------------------------------------------- wp.hessian


@wp.func
def neo_hookean(F: wp.mat33d, mu: wp.float64):
    log_j = wp.log(wp.determinant(F))
    return mu * (wp.float64(0.5) * wp.ddot(F, F) - log_j) + log_j * log_j


@wp.kernel
def stiffness(F: wp.array[wp.mat33d], out: wp.array[wp.types.matrix((9, 9), wp.float64)]):
    out[wp.tid()] = wp.hessian(neo_hookean)(F[wp.tid()], wp.float64(3.0))


def test_the_hessian_of_an_elastic_energy(device):
    strains = np.stack([np.eye(3), np.eye(3) + 0.3 * GRID[:, :3]])
    out = wp.zeros(2, dtype=wp.types.matrix((9, 9), wp.float64))
    wp.launch(stiffness, 2, [wp.array(strains, dtype=wp.mat33d), out])
    for F, got in zip(strains, out.numpy(), strict=True):
        G, log_j = np.linalg.inv(F).T, np.log(np.linalg.det(F))
        turned = np.einsum("il,kj->ijkl", G, G).reshape(9, 9)
        expected = 3 * np.eye(9) + (3 - 2 * log_j) * turned + 2 * np.outer(G, G)
        np.testing.assert_allclose(got, expected, atol=1e-12)


@pytest.mark.parametrize("size", [2, 40], ids=["unrolled", "in a loop"])
def test_a_hessian_through_loops_and_rules_is_itself_differentiable(on_cpu, run, size):
    source = f"""{PRELUDE}
        func chain(v: vec<{size}, f64>, n: i32) {{
            var e = energy(vec2d(v[0], v[1]), n)
            static for c in 1..{size} {{ e += sin(v[c] * v[c - 1]) }}
            return e
        }}
        func load(x) {{
            var v: vec<{size}, f64>
            static for c in 0..{size} {{ v[c] = x[c] }}
            return v
        }}"""
    write = f"static for c in 0..{size} {{ y[c] = result[c] }} }}"
    header = "\nkernel k(x: f64[], n: i32, v: f64[], y: f64[]) { let result = "
    x, v = np.random.default_rng(3).uniform(0.2, 0.9, (2, size))
    slope, curvature = (
        interpreted(f"{source}{header}{result}\n{write}", 1, size, 3, plain(v))
        for result in ("grad(chain)(load(x), n)[0]", "hessian(chain)(load(x), n) * load(v)")
    )
    expected = (slope(plain(x + 1e-6 * v)).numpy() - slope(plain(x - 1e-6 * v)).numpy()) / 2e-6
    assert_close(curvature(plain(x)), expected, 1e-7)
    if size == 2:
        check_against_differences(run, curvature, x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("hessian(f)(1, x[0])", "first argument, which must be a float, .* not i32"),
        ("hessian(pair)(x[0])", r"hessian\(\) needs a function that returns one float"),
        ("hessian(hessian(sin))(x[0])", r"cannot take a hessian\(\)"),
        ("hessian(2.0)(x[0])", "hessian takes a function"),
    ],
)
def test_mistakes_in_a_hessian(on_cpu, call, message):
    source = f"""func f(n, x) {{ return x * x }}
        func pair(x) {{ return x, x }}
        kernel k(x: f64[], y: f64[]) {{ y[0] = {call} }}"""
    with pytest.raises(wp.SourceError, match=message):
        interpreted(source, 1, 1)(plain(X))


# --------------------------------------------------------------------------------------- refusals

ONCE_ONLY = """
func guarded(x: f64) { return x * x }
grad func guarded(x: f64, g: f64) { if g != 0 { adjoint[x] += 2 * x * g } }

func inner(x: f64) { return 2 * x }
grad func inner(x: f64, g: f64) { adjoint[x] += 2 * g }
func outer(x: f64) { return x * x }
grad func outer(x: f64, g: f64) { adjoint[x] += inner(x) * g }

func snippet(x: f64) { return x * x }
native grad func snippet(x: f64, adj_ret: f64) \"\"\"*&adj_x += 2 * x * adj_ret;\"\"\"
"""
CULPRITS = {"guarded": "guarded", "outer": "inner", "snippet": "snippet"}


@pytest.mark.parametrize("name", CULPRITS)
def test_a_rule_that_serves_only_once_is_refused_by_name(on_cpu, run, name):
    def square(call):
        source = f"{ONCE_ONLY}kernel k(x: f64[], y: f64[]) {{ y[tid()] = {call}(x[tid()]) }}"
        return launcher(make_kernel(source, interpret=name != "snippet"), 4, 4)

    assert_close(tangent(square(name)), 2 * X * V)
    refusal = f"case:\\d+:\\d+: kernel 'k' has no tangent through '{CULPRITS[name]}'"
    with pytest.raises(wp.GradientError, match=refusal):
        hvp(lambda x: run("add_squares", square(name)(x), plain([0])), [plain(X)], [plain(V)])
    with pytest.raises((wp.GradientError, wp.SourceError), match=refusal):
        square(f"hessian({name})")(plain(X))


def test_a_rule_that_computes_with_its_own_result_to_second_order(on_cpu, run):
    source = """
        func logistic(x: f64) { return 1 / (1 + exp(-x)) }
        grad func logistic(x: f64, by: f64) { adjoint[x] += by * logistic(x) * (1 - logistic(x)) }
        kernel k(x: f64[], y: f64[]) { y[tid()] = logistic(x[tid()]) }"""
    check_against_differences(run, interpreted(source, 4, 4), X)


def test_a_tape_does_not_differentiate_a_rule_that_tests_its_gradient(on_cpu):
    source = f"{ONCE_ONLY}kernel k(x: f64[], y: f64[]) {{ y[tid()] = grad(guarded)(x[tid()]) }}"
    with wp.Tape() as tape:
        slopes = interpreted(source, 4, 4)(doubles(X))
    assert_close(slopes, 2 * X)
    with pytest.raises(wp.GradientError, match="no gradient through 'guarded'"):
        tape.backward(grads={slopes: plain(V)})


def test_a_rule_for_a_function_that_writes_is_refused_by_name(on_cpu):
    function = interpreted(construct(BODIES[WRITES_IN_A_RULE]), (3, 4), (3, 4), 3)
    with pytest.raises(wp.GradientError, match="no tangent through 'put'"):
        tangent(function, GRID, GRID)


@pytest.mark.parametrize("reason", REFUSED)
def test_what_has_no_gradient_has_no_tangent_and_does_not_run(device, reason):
    kernel = make_kernel(f"kernel k(x: f64[], lock: i32[], y: f64[]) {{\n{REFUSED[reason]}\n}}")
    y = plain([0, 0])
    with pytest.raises(wp.GradientError, match=rf"case:2:\d+: kernel 'k' has no tangent.*{reason}"):
        tangent(lambda x: wp.launch(kernel, 1, [x, ints([0]), y]))
    assert y.list() == [0, 0]


def test_what_forward_mode_cannot_follow_is_refused(on_cpu, run):
    def through_numpy(x):
        x.numpy()[0] = 7
        return x

    def through_a_step(x):
        with wp.Tape() as tape:
            tape.record_func(lambda: None, [doubles(X)])

    for function, message in [
        (through_numpy, "written through a mapped view"),
        (through_a_step, "record_func cannot be differentiated again"),
        (lambda x: run("clear_bits", x.view(wp.uint64)), "writes integers over floats"),
        (lambda _: wp.Tape(memory_budget=1 << 20).__enter__(), "with a memory budget"),
        (lambda x: tangent(lambda y: y), "already in forward mode"),
    ]:
        with pytest.raises(wp.Error, match=message):
            tangent(function)

    assert_close(tangent(lambda x: x), V)


@pytest.mark.parametrize("product", [jvp, hvp])
def test_mistakes_in_the_arguments(on_cpu, product):
    x = plain(X)
    for function, inputs, directions, message in [
        (None, x, x, "need lists"),
        (None, [x], [], "for each of the 1 inputs"),
        (None, [x], [V], r"\[0\]"),
        (None, [x], [plain([1])], r"needs shape \(4\)"),
        (None, [x], [wp.zeros(4)], "needs elements of type f64"),
        (None, [ints([1])], [ints([1])], "only floats have tangents"),
        (None, [x, x], [x, x], "the same array"),
        (lambda _: 1.0, [x], [x], "the function's result"),
    ]:
        with pytest.raises(wp.Error, match=message):
            product(function, inputs, directions)
    with pytest.raises(ZeroDivisionError):
        product(lambda _: 1 / 0, [x], [x])
    with pytest.raises(wp.ArgumentError, match="must be one float"):
        hvp(lambda x: x, [x], [x])


# ----------------------------------------------------------------------------------------- arrays


def test_tangents_follow_views_copies_and_fills(device, run):
    def shuffle(x):
        y = wp.clone(x)
        wp.copy(y[:2], x[::-2])
        y[3:].fill_(5.0)
        run("square_in_place", y[1:])
        return [y, wp.clone(y, device="cpu"), plain(X)]

    outputs, tangents = jvp(shuffle, [plain(X)], [plain(V)])
    assert_close(outputs[0], [X[3], X[1] ** 2, X[2] ** 2, 25])
    for got in tangents[:2]:
        assert_close(got, [V[3], 2 * X[1] * V[1], 2 * X[2] * V[2], 0])
    assert_close(tangents[2], 0)


def test_an_input_may_be_a_view_and_its_own_tangent(device, run):
    base, v = plain(X), plain(V)
    _, got = jvp(lambda _: run("square_in_place", base), [base[1::2]], [v[:2]])
    assert_close(got, [0, 2 * X[1] * V[0], 0, 2 * X[3] * V[1]])

    x = plain(X)
    assert_close(jvp(lambda x: run("square_in_place", x), [x], [x])[1], 2 * X * X)
    jvp(lambda x: run("square_in_place", x), [x], [v])
    assert_close(v, V)


def test_a_freed_array_takes_its_tangent_with_it(device, run):
    def churn(x):
        run("cube", x, plain(X))
        return run("cube", plain(X), plain(X))

    assert_close(tangent(churn), 0)


def test_an_unrecorded_launch_gives_constants(device, run):
    assert_close(tangent(lambda x: run("cube", x, wp.clone(x), record_tape=False)), 0)


def test_threads_have_tangents_of_their_own(on_cpu, run):
    x = plain(X)
    found = []

    def cube(x):
        return run("cube", x, wp.zeros_like(x))

    def meanwhile(x):
        other = threading.Thread(target=lambda: found.append(jvp(cube, [x], [x])[1]))
        other.start()
        other.join()
        return cube(x)

    assert_close(jvp(meanwhile, [x], [plain(V)])[1], 3 * X**2 * V)
    assert_close(found[0], 3 * X**3)


def sixth_powers(run, x):
    return run("add_squares", run("cube", x, wp.zeros_like(x)), wp.zeros(1, dtype=wp.float64))


def test_a_graph_may_hold_a_whole_product(device, run):
    x, v = plain(X), plain(V)
    with wp.ScopedCapture() as capture:
        _, pushed = jvp(lambda x: sixth_powers(run, x), [x], [v])
        (product,) = hvp(lambda x: sixth_powers(run, x), [x], [v])
    for values, direction in [(X, V), (V, X)]:
        x.assign(values)
        v.assign(direction)
        wp.capture_launch(capture.graph)
        assert_close(pushed, [6 * values**5 @ direction])
        assert_close(product, 30 * values**4 * direction)


def test_a_hessian_product_uses_and_changes_no_gradient(device, run):
    x, y, constant, s = doubles(X), doubles(X), doubles(V), wp.Parameter(1.0)
    earlier_view = x[:]
    for array in (x, y, constant):
        array.grad.fill_(9.0)

    def loss(_, count):
        run("scale", s, earlier_view, y)
        for _ in range(count):
            run("square_in_place", y)
        return run("add_squares", y, run("add_squares", constant, doubles([0.0])))

    product, nothing = hvp(loss, [x, 2], [plain(V), None])
    assert_close(product, 56 * X**6 * V)
    assert nothing is None
    assert s.grad == 0
    for array in (x, y, constant):
        assert_close(array.grad, 9)


def test_a_result_that_ignores_the_inputs_warns(on_cpu):
    with pytest.warns(wp.AdjitWarning, match="Hessian is zero"):
        assert_close(hvp(lambda _: plain([1]), [plain(X)], [plain(V)])[0], 0)


def test_the_tangent_of_a_backward_pass_after_an_overwrite(device, run):
    def gradient(x):
        with wp.Tape() as tape:
            total = sixth_powers(run, x)
        x.fill_(1.0)
        tape.backward(total)
        return x.grad

    assert_close(jvp(gradient, [doubles(X)], [plain(V)])[1], 30 * X**4 * V)


def test_a_mapped_array_whose_tangent_changes_while_its_values_do_not(on_cpu, run):
    """Squaring keeps a one, and doubles its tangent."""

    def loss(x):
        view = x.numpy()
        total = run("add_squares", x, plain([0]))
        run("add_squares", run("square_in_place", x), total)
        assert view[0] == 1
        return total

    assert_close(hvp(loss, [plain([1])], [plain([1])])[0], [2 + 12])


def test_jacobians_agree_in_both_modes(device):
    kernel = make_kernel("""kernel k(x: vec2d[], w: f64[], y: vec3d[]) {
        let p = x[tid()]
        y[tid()] += vec3d(p.x * p.y, sin(p.x) * w[0], w[1])
    }""")
    inputs = [wp.array(X.reshape(2, 2), dtype=wp.vec2d, requires_grad=True), doubles([2.0, 3.0])]
    problem = (kernel, 2, inputs, [wp.ones(2, dtype=wp.vec3d, requires_grad=True)])
    measured = jacobian_fd(*problem, eps=1e-6)
    for mode in ("forward", "reverse"):
        for pair, matrix in jacobian(*problem, mode=mode).items():
            assert_close(matrix, measured[pair].numpy(), 1e-8)
        part = jacobian(*problem, mode=mode, max_inputs_per_var=1, max_outputs_per_var=2)[0, 0]
        assert np.argwhere(~np.isnan(part.numpy())).tolist() == [[0, 0], [1, 0]]
    with pytest.raises(wp.ArgumentError, match="'reverse' or 'forward'"):
        jacobian(*problem, mode="sideways")


# ------------------------------------------------------------------------- the library's own work


def check_against_reverse_mode(function, x):
    """<Jv, w> = <v, J'w>, and the Hessian product of <y, y> against differences of its gradient."""
    rng = np.random.default_rng(4)
    v = rng.uniform(-1, 1, x.shape)

    def upload(values):
        return wp.array(values, dtype=wp.vec3, requires_grad=True)

    def loss(points):
        y = function(points)
        return wp.utils.array_inner(y, y, out=wp.zeros(1, requires_grad=True))

    def gradient(values):
        points = upload(values)
        with wp.Tape() as tape:
            total = loss(points)
        tape.backward(total)
        return points.grad.numpy()

    slope = np.sum(gradient(x) * v)
    assert abs(slope) > 0.1
    assert_close(jvp(loss, [upload(x)], [upload(v)])[1], [slope], 1e-4)
    expected = (gradient(x + 1e-3 * v) - gradient(x - 1e-3 * v)) / 2e-3
    (product,) = hvp(loss, [upload(x)], [upload(v)])
    np.testing.assert_allclose(product.numpy(), expected, atol=2e-3 * np.abs(expected).max())


SPATIAL = """
kernel cast_ray(mesh: u64, y: f32[]) {
    let start = vec3(0.2, 0.1 + 0.1 * f32(tid()), 2.0)
    y[tid()] = mesh_query_ray(mesh, start, vec3(0.0, 0.0, -1.0), 9.0).t
}
kernel crowding(grid: u64, points: vec3[], y: f32[]) {
    let i = tid()
    for j in hash_grid_query(grid, points[i], 4.0) {
        y[i] += exp(-length_sq(points[j] - points[i]))
    }
}
"""
CORNERS = np.array([[0, 0, 0.1], [1, 0, 0.4], [0, 1, 0.7], [1.1, 1.2, -0.3]])


def spatial_kernel(name):
    module = wp.Module("spatial", SPATIAL)
    module.options.update({"interpret": True})
    return module.get_kernel(name)


def test_a_mesh_that_is_built_in_forward_mode(on_cpu):
    def depths(points):
        mesh = wp.Mesh(points, ints([0, 1, 2, 1, 3, 2]))
        y = wp.zeros(2)
        wp.launch(spatial_kernel("cast_ray"), 2, [mesh.id, y])
        return y

    check_against_reverse_mode(depths, CORNERS)


def test_a_grid_that_is_built_in_forward_mode(on_cpu):
    def crowding(points):
        grid = wp.HashGrid(4, 4, 4)
        grid.build(points, 4.0)
        y = wp.zeros(4)
        wp.launch(spatial_kernel("crowding"), 4, [grid.id, points, y])
        return y

    check_against_reverse_mode(crowding, CORNERS)


def test_sorts_and_scans_carry_tangents(on_cpu):
    def running_sums(points):
        keys, values = (wp.clone(points.view(float)[:, axis]) for axis in (2, 0))
        wp.utils.radix_sort_pairs(keys, values, 4)
        wp.copy(values[:2], keys[2:])
        wp.utils.array_scan(values, values)
        return values

    check_against_reverse_mode(running_sums, CORNERS)
