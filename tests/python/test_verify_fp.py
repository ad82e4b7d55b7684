"""The option verify_fp."""

import math

import numpy as np
import pytest

import adjit as wp
from random_programs.checks import flat
from random_programs.programs import Run, input_shapes, make_program

NAN, INF = math.nan, math.inf
HEADER = "kernel k(which: i32, x: f32[], y: f32[]) {\nlet i = tid()\nlet a = x[i]\n"
BAD_THREAD = 37

# A statement, the input of one thread, and what is reported. The other threads get 1.
STOPS = [
    ("y[i] = sqrt(a)", -1, "'sqrt' gives a NaN"),
    ("y[i] = 1 / a", 0, "'div' gives an infinity"),
    ("y[i] = a + 1", NAN, "'x' holds a NaN"),
    ("y[i] = a - a", INF, "'sub' gives a NaN"),
    ("y[i] = max(log(a), 0.0)", -1, "'log' gives a NaN"),
    ("y[i] = 1 / exp(a)", 100, "'exp' gives an infinity"),
    ("y[i] = clamp(a * 1e30, 0.0, 1.0)", 1e30, "'mul' gives an infinity"),
    ("y[i] = where(a < 0, log(a), 0.0)", -2, "'log' gives a NaN"),
    ("y[i] = where(sqrt(a) < 1, 2.0, 3.0)", -2, "'sqrt' gives a NaN"),
    ("if log2(a) < 1 { y[i] = 1 }", -1, "'log2' gives a NaN"),
    ("y[i] = x[i32(log10(a))]", 0, "'log10' gives an infinity"),
    ("var v = a; for k in 0..which { v = v * v }; y[i] = min(v, 1.0)", 2, "'mul' gives an inf"),
    ("var v = a; while not (v / v < 2) { v += 1 }; y[i] = v", 0, "'div' gives a NaN"),
    ("var t: f32[20]; t[i % 20] = a ** 0.3; y[i] = t[17]", -1, "'pow' gives a NaN"),
    ("y[i] = f32(f16(a))", 1e5, "'cast' gives an infinity"),
    ("y[i] = f32(f64(a) ** 9.5)", 1e38, "'pow' gives an infinity"),
    ("y[i] = dot(vec2(a), vec2(a))", 1e30, "inside this builtin gives an infinity"),
    ("y[i] += a; y[i] += a", 3e38, "the sum in 'y' becomes an infinity"),
]

# A statement, that input, and its result.
PASSES = [
    ("y[i] = where(a > 0, sqrt(a), 5.0)", -1, 5),
    ("y[i] = where(a > 0, where(log(a) < 1, 2.0, 3.0), 5.0)", -1, 5),
    ("var v = 5.0; if a != 0 { v = a * inf - 1 }; y[i] = min(v, 5.0)", 0, 5),
    ("var v = 1.0; if 1 / a > 2 { v = sin(a) }; y[i] = where(a == 0, 5.0, v)", 0, 5),
    ("if (a > 0) & (sqrt(a) > 0.5) { y[i] = 1 }", -1, 0),
    ("var best = inf; for k in 0..which { best = min(best, a + f32(k)) }; y[i] = best", 3, 3),
    ("y[i] = where(a > 1, inf, a)", 2, INF),
    ("y[i] = 2 * a + 1", INF, INF),
    ("y[i] = where(a > 1, nan, a) + 1", 2, NAN),
    ("y[i] = where(isnan(a), 5.0, a)", NAN, 5),
    ("let v = 1 / a; if isfinite(v) { y[i] = v }", 0, 0),
    ("y[i] = length(normalize(vec3(a, 0.0, 0.0)))", 0, 0),
    ("y[i] = inverse(mat22(a))[0, 0]", 0, 0),
]

# A statement whose value is finite, the input, and the gradient, or else None for a fault.
GRADIENTS = [
    ("y[i] = sqrt(a)", 0, None),
    ("var v = a; for k in 0..which { v = cbrt(v) }; y[i] = v", 0, None),
    ("y[i] = where(a > 0, sqrt(a), a)", 0, 1),
    ("y[i] = max(sqrt(a), 1.0)", 0, 0),
    ("y[i] = length(vec2(a, a))", 0, 0),
    ("y[i] = atan(a)", 1e30, 0),
    ("var best = inf; for k in 0..which { best = min(best, a + f32(k)) }; y[i] = best", 3, 1),
]


class Cases:
    """One kernel for many statements, since compiling is what takes time."""

    FIRST = 10

    def __init__(self, cases):
        self.statements = [case[0] for case in cases]
        branches = [
            f"if which == {self.FIRST + number} {{ {statement} }}\n"
            for number, statement in enumerate(self.statements)
        ]
        self.module = wp.Module("cases.aj", HEADER + "".join(branches) + "}")
        self.module.options["verify_fp"] = True
        self.kernel = self.module.get_kernel("k")

    def number(self, statement):
        return self.FIRST + self.statements.index(statement)

    def line(self, statement):
        return HEADER.count("\n") + 1 + self.statements.index(statement)

    def launch(self, statement, value):
        values = np.ones(70, np.float32)
        values[BAD_THREAD] = value
        x, y = wp.array(values, requires_grad=True), wp.zeros(70, requires_grad=True)
        wp.launch(self.kernel, 70, [self.number(statement), x, y])
        wp.synchronize_device()
        return x, y


stops, passes, gradients = Cases(STOPS), Cases(PASSES), Cases(GRADIENTS)


@pytest.fixture(params=["compiled", "interpreted"])
def _each_way(request, monkeypatch):
    monkeypatch.setattr(wp.config, "interpret", request.param == "interpreted")


@pytest.mark.usefixtures("_each_way")
@pytest.mark.parametrize(("statement", "value", "cause"), STOPS)
def test_a_value_that_matters_stops_the_launch(device, statement, value, cause):
    with pytest.raises(wp.KernelFault) as caught:
        stops.launch(statement, value)
    line = 3 if "holds" in cause else stops.line(statement)
    assert str(caught.value).startswith(f"cases.aj:{line}:")
    assert cause in str(caught.value)
    assert f"(kernel 'k', thread {BAD_THREAD})" in str(caught.value)


@pytest.mark.usefixtures("_each_way")
@pytest.mark.parametrize(("statement", "value", "result"), PASSES)
def test_a_value_that_is_unused_or_meant_does_not(device, statement, value, result):
    np.testing.assert_equal(passes.launch(statement, value)[1].numpy()[BAD_THREAD], result)


@pytest.mark.usefixtures("_each_way")
@pytest.mark.parametrize(("statement", "value", "gradient"), GRADIENTS)
def test_backward_stops_only_at_a_gradient_that_is_not_finite(device, statement, value, gradient):
    with wp.Tape() as tape:
        x, y = gradients.launch(statement, value)

    def backward():
        tape.backward(grads={y: wp.ones_like(y)})
        return x.grad.numpy()[BAD_THREAD]

    if gradient is not None:
        assert backward() == gradient
        return
    place = f"cases.aj:{gradients.line(statement)}:"
    cause = rf"the derivative here is an infinity, in backward \(kernel 'k', thread {BAD_THREAD}\)"
    with pytest.raises(wp.KernelFault, match=f"^{place}.*{cause}"):
        backward()


@pytest.mark.parametrize(("statement", "value", "gradient"), GRADIENTS[:5])
def test_forward_mode_stops_at_a_tangent_that_is_not_finite(device, statement, value, gradient):
    def function(x):
        y = wp.zeros(1)
        wp.launch(gradients.kernel, 1, [gradients.number(statement), x, y])
        return y

    def tangent():
        return wp.autograd.jvp(function, [wp.full(1, float(value))], [wp.ones(1)])[1].numpy()[0]

    if gradient is not None:
        assert tangent() == gradient
        return
    with pytest.raises(wp.KernelFault, match=f"^cases.aj:{gradients.line(statement)}:"):
        tangent()


@wp.kernel
def scaled_root(x: wp.array2d(dtype=float), scale: float):
    i, j = wp.tid()
    root = wp.sqrt(x[i, j])
    x[i, j] = scale * root


def test_the_process_option_names_python_lines_and_can_be_turned_off(device, monkeypatch):
    def launch(values, scale=1.0):
        x = wp.array(values, dtype=float)
        wp.launch(scaled_root, x.shape, [x, scale])
        return x.numpy()

    monkeypatch.setattr(wp.config, "verify_fp", True)
    assert wp.config.verify_fp is True
    with pytest.raises(wp.KernelFault) as caught:
        launch([[1, 4, 9], [16, 25, -1]])
    line = int(str(caught.value).split(":")[1])
    assert f"which line {line + 1} goes on to use (kernel 'scaled_root', thread (1, 2))" in str(
        caught.value
    )
    assert "root = wp.sqrt(x[i, j])" in str(caught.value)
    with pytest.raises(wp.KernelFault, match="argument 'scale' is a NaN"):
        launch([[1]], NAN)

    with_nans = wp.full((4, 4), NAN)
    assert np.isnan(wp.clone(with_nans[::2, ::2]).numpy()).all()
    monkeypatch.setattr(wp.config, "verify_fp", False)
    assert np.isnan(launch([[-1]])).all()


@pytest.mark.parametrize(
    ("expression", "value", "cause"),
    [
        ("log(a)", -1.0000001, "'log' gives a NaN from -1.0000001 "),
        ("-2.5 / a", 0.0, "'div' gives an infinity from about -2.5 and 0 "),
        ("f32(exp(f64(a)))", 1234.5, "'exp' gives an infinity from about 1234.5 "),
    ],
)
def test_the_fault_gives_the_operands(device, expression, value, cause):
    source = f"kernel k(x: f32[]) options(verify_fp=true) {{ let a = x[0]; x[0] = {expression} }}"
    with pytest.raises(wp.KernelFault, match=cause):
        wp.launch(wp.Module("operands.aj", source).get_kernel("k"), 1, [wp.full(1, value)])


def test_the_fault_names_its_launch_in_both_directions(device):
    source = (
        "kernel k(x: f32[], by: f32) options(verify_fp=true) { x[tid()] = sqrt(x[tid()] - by) }"
    )
    kernel = wp.Module("launches.aj", source).get_kernel("k")
    x = wp.full(3, 16.0, requires_grad=True)
    with wp.Tape() as tape:
        for by in (0.0, 4.0, -0.25):
            wp.launch(kernel, 3, [x, by])
    with pytest.raises(
        wp.KernelFault, match=r"the adjoint of launch 2 of 'k', with dim=\(3\), by=4"
    ):
        tape.backward(grads={x: wp.ones(3)})
    with pytest.raises(wp.KernelFault, match=r"in launch 4 of 'k', with dim=\(2\), by=0\.75$"):
        wp.launch(kernel, 2, [x, 0.75])


def test_a_seed_is_checked_and_logged_values_keep_their_gradient(device, monkeypatch):
    monkeypatch.setattr(wp.config, "verify_fp", True)
    x = wp.array([[4.0, 16.0]], dtype=float, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(scaled_root, x.shape, [x, 8.0])
    tape.backward(grads={x: wp.ones_like(x)})
    assert x.grad.numpy().tolist() == [[2, 1]]

    def backward_from_infinity():
        tape.backward(grads={x: wp.full_like(x, INF)})
        wp.synchronize_device()

    with pytest.raises(wp.KernelFault, match=r"'x\.grad' holds an infinity, in backward"):
        backward_from_infinity()


def test_a_graph_keeps_the_check(device, monkeypatch):
    monkeypatch.setattr(wp.config, "verify_fp", True)
    x = wp.full((1, 1), 4.0)
    with wp.ScopedCapture() as capture:
        wp.launch(scaled_root, x.shape, [x, -1.0])
    wp.capture_launch(capture.graph)
    assert x.numpy().tolist() == [[-2]]

    def run_again():
        wp.capture_launch(capture.graph)
        wp.synchronize_device()

    with pytest.raises(wp.KernelFault, match="'sqrt' gives a NaN"):
        run_again()


def test_printing_is_allowed_but_native_code_is_given_no_nan(device, capfd):
    @wp.func_native("return *&x - 1.0f;")
    def lower(x: float) -> float: ...

    @wp.kernel(verify_fp=True)
    def show(x: float, y: wp.array(dtype=float)):
        wp.printf("%f\n", wp.log(x - 2.0))
        y[0] = lower(wp.sqrt(x))

    def launch(x):
        y = wp.zeros(1)
        wp.launch(show, 1, [x, y])
        return y.numpy()[0]

    assert launch(1.0) == 0
    assert "nan" in capfd.readouterr().out
    with pytest.raises(wp.KernelFault, match="'sqrt' gives a NaN"):
        launch(-1.0)


@pytest.mark.parametrize("seed", range(0, 400, 40))
def test_random_programs_keep_their_values_and_gradients(seed, monkeypatch):
    program = make_program(seed)
    rng = np.random.default_rng(seed)
    inputs = [rng.uniform(-1, 1, shape) for shape in input_shapes(program)]

    def results():
        values, gradients = Run(program, inputs, "f64", "cpu", True).differentiate(inputs)
        return flat([*values, *gradients])

    expected = results()
    monkeypatch.setattr(wp.config, "verify_fp", True)
    np.testing.assert_array_equal(results(), expected)


def test_the_code_that_ran_can_be_shown(device):
    kernel = wp.Module("shown", HEADER + "y[i] = 1 / a }").get_kernel("k")
    kernel.options["verify_fp"] = True
    wp.launch(kernel, 1, [0, wp.ones(1), wp.zeros(1)])
    assert "assert" in kernel.emit("ssa")
