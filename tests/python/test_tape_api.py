"""The tape, custom derivatives and optimisers, as Python uses them."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjit as wp
from adjit.optim import SGD, Adam


@wp.kernel
def scaled_square(x: wp.array[float], k: float, y: wp.array[float]):
    i = wp.tid()
    y[i] = k * x[i] * x[i]


def record(k=1.0, values=(1.0, 2.0)):
    x = wp.array(values, float, requires_grad=True)
    y = wp.zeros_like(x)
    with wp.Tape() as tape:
        wp.launch(scaled_square, len(x), [x, k, y])
    return tape, x, y


def backward(tape, y):
    tape.backward(grads={y: wp.ones_like(y)})


def test_seeds_accumulation_zero_and_reset(device):
    tape, x, y = record()
    tape.backward(grads={y: wp.array([1, 10], float)})
    assert x.grad.list() == [2, 40]
    y.grad.fill_(1)
    tape.backward()
    assert tape.gradients[x] is x.grad
    assert x.grad.list() == [4, 44]
    assert (set(tape.gradients), len(tape.launches)) == ({x, y}, 1)
    tape.zero()
    assert x.grad.list() == [0, 0]
    backward(tape, y)
    tape.reset()
    assert (x.grad.list(), len(tape.launches)) == ([0, 0], 0)


def test_a_loss_has_one_element(device):
    tape, x, y = record(values=[3.0])
    tape.backward(y)
    assert x.grad.list() == [6]
    tape, x, y = record()
    with pytest.raises(wp.Error, match="one float"):
        tape.backward(y)
    with pytest.raises(TypeError, match="loss"):
        tape.backward(1.0)


def test_an_exception_ends_recording(device):
    x = wp.ones(2, requires_grad=True)
    with pytest.raises(KeyError), wp.Tape() as tape:
        raise KeyError
    wp.launch(scaled_square, 2, [x, 1.0, wp.zeros_like(x)])
    with tape:
        wp.launch(scaled_square, 2, [x, 1.0, wp.zeros_like(x)], record_tape=False)
    with pytest.warns(wp.AdjitWarning, match="did not record"):
        backward(tape, x)
    assert x.grad.list() == [1, 1]


def test_a_numpy_view_of_a_view_can_overwrite_an_input():
    with wp.ScopedDevice("cpu"):
        x = wp.array([1, 2], float, requires_grad=True)
        y = wp.zeros_like(x)
        view = x.numpy()[1:]
        gc.collect()
        with wp.Tape() as tape:
            wp.launch(scaled_square, 2, [x, 1.0, y])
        view[0] = 100
        backward(tape, y)
        assert x.grad.list() == [2, 4]

        del view
        with wp.Tape() as tape:
            wp.launch(scaled_square, 2, [x, 1.0, y])
        assert tape.snapshot_bytes == 0


@pytest.mark.parametrize("by_pointer", [False, True])
def test_the_owner_of_shared_memory_can_overwrite_an_input(by_pointer):
    host = np.array([1, 2], np.float32)
    how = {"ptr": host.ctypes.data, "shape": 2} if by_pointer else {"data": host, "copy": False}
    with wp.ScopedDevice("cpu"):
        x = wp.array(dtype=float, requires_grad=True, **how)
        y = wp.zeros_like(x)
        with wp.Tape() as tape:
            wp.launch(scaled_square, 2, [x, 1.0, y])
        host[:] = 100
        backward(tape, y)
    assert x.grad.list() == [2, 4]


def test_a_tape_that_is_reused_asks_for_a_reset(device):
    source = "kernel square(x: f32[], loss: f32[]) { loss[0] = x[0] ** 2 }"
    kernel = wp.Module("square.aj", source).get_kernel("square")
    x, loss, tape = wp.ones(1, requires_grad=True), wp.zeros(1, requires_grad=True), wp.Tape()

    def iterate():
        with tape:
            wp.launch(kernel, 1, [x, loss])
        tape.backward(loss)
        x.fill_(3.0)

    iterate()
    with pytest.raises(wp.GradientError, match=r"recorded more since.*tape\.reset\(\)"):
        iterate()
    tape.reset()
    iterate()
    assert x.grad.numpy()[0] == 6


def test_a_stale_tape_refuses_until_replayed(device):
    tape, x, y = record()
    backward(tape, y)
    tape.zero()
    x.fill_(5)
    with pytest.raises(wp.GradientError, match="replay"):
        backward(tape, y)
    tape.replay()
    backward(tape, y)
    assert (y.list(), x.grad.list()) == ([25, 25], [10, 10])


def test_a_parameter_gets_a_gradient_by_value(device):
    k = wp.Parameter(3.0)
    tape, x, y = record(k)
    backward(tape, y)
    assert (k.grad, tape.gradients[k], x.grad.list()) == (5, 5, [6, 12])
    tape.zero()
    assert k.grad == 0


def test_retain_grad_keeps_an_intermediate_gradient(device):
    tape, _, y = record()
    y.retain_grad = True
    z = wp.zeros_like(y)
    with tape:
        wp.launch(scaled_square, 2, [y, 1.0, z])
    backward(tape, z)
    assert y.grad.list() == [2, 8]


def test_record_func_runs_in_its_place_and_its_exception_surfaces(device):
    tape, x, y = record()
    z = wp.array(3 * y.numpy(), requires_grad=True)
    tape.record_func(lambda: y.grad.assign(3 * z.grad.numpy()), [y, z])
    backward(tape, z)
    assert x.grad.list() == [6, 12]
    tape.record_func(lambda: 1 / 0, [z])
    with pytest.raises(ZeroDivisionError):
        backward(tape, z)


@wp.func
def rounded(v: float):
    return wp.round(v)


@wp.func_grad(rounded)
def pass_through(v: float, seed: float):
    wp.adjoint[v] += seed


@wp.func
def cube(v: float):
    return v * v * v


def test_custom_gradients_grad_and_stop_gradient(device):
    @wp.kernel
    def mix(x: wp.array[float], y: wp.array[float]):
        y[0] = 2.0 * rounded(x[0])
        y[1] = wp.grad(cube)(x[1])
        y[2] = x[2] * wp.stop_gradient(x[2])

    x = wp.array([1.4, 2.0, 3.0], float, requires_grad=True)
    y = wp.zeros_like(x)
    with wp.Tape() as tape:
        wp.launch(mix, 1, [x, y])
    backward(tape, y)
    assert (y.list(), x.grad.list()) == ([2, 12, 9], [2, 12, 3])


def test_an_adjoint_launch_changes_gradients_only(device):
    x = wp.array([1, 2], float, requires_grad=True)
    y = wp.full(2, -1.0, requires_grad=True)
    y.grad.fill_(1)
    wp.launch(scaled_square, 2, [x, 3.0], [y], adjoint=True)
    assert (x.grad.list(), y.list()) == ([6, 12], [-1, -1])
    other = wp.zeros(2)
    wp.launch(scaled_square, 2, [x, 1.0], [y], [other, 0.0], [wp.ones(2)], adjoint=True)
    assert (x.grad.list(), other.list()) == ([6, 12], [2, 4])


def test_native_code_is_differentiated_only_with_an_adjoint(device):
    code = "return a * *(x + i);"

    @wp.func_native(code, "adj_a += x[i] * adj_ret;\n*(adj_x + i) += a * adj_ret;")
    def product(a: float, x: wp.array[float], i: int) -> float: ...

    @wp.func_native(code)
    def opaque(a: float, x: wp.array[float], i: int) -> float: ...

    def gradient(native):
        @wp.kernel
        def square(x: wp.array[float], y: wp.array[float]):
            i = wp.tid()
            y[i] = native(x[i], x, i)

        x = wp.array([1, 3], float, requires_grad=True)
        y = wp.zeros_like(x)
        with wp.Tape() as tape:
            wp.launch(square, 2, [x, y])
        assert y.list() == [1, 9]
        backward(tape, y)
        return x.grad.list()

    assert gradient(product) == [2, 6]
    with pytest.raises(wp.GradientError, match="native"):
        gradient(opaque)


def adam_in_numpy(x, gradients, lr=0.1, betas=(0.8, 0.9), eps=1e-3):
    m = v = 0
    for t, g in enumerate(gradients, 1):
        m = betas[0] * m + (1 - betas[0]) * g
        v = betas[1] * v + (1 - betas[1]) * g * g
        x = x - lr * m / (1 - betas[0] ** t) / (np.sqrt(v / (1 - betas[1] ** t)) + eps)
    return x


def sgd_in_numpy(x, gradients, lr=0.1, momentum=0, dampening=0, weight_decay=0, nesterov=False):
    velocity = None
    for g in gradients:
        g = g + weight_decay * x
        velocity = g if velocity is None else momentum * velocity + (1 - dampening) * g
        x = x - lr * (g + momentum * velocity if nesterov else velocity)
    return x


@pytest.mark.parametrize(
    ("optimizer", "reference", "settings"),
    [
        (Adam, adam_in_numpy, {"betas": (0.8, 0.9), "eps": 1e-3}),
        (SGD, sgd_in_numpy, {}),
        (SGD, sgd_in_numpy, {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
        (SGD, sgd_in_numpy, {"momentum": 0.9, "nesterov": True}),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(wp.mat22d, 1e-12), (wp.vec4h, 1e-2)])
def test_optimizers_match_numpy(device, optimizer, reference, settings, dtype, tolerance):
    start, *gradients = np.random.default_rng(0).normal(size=(5, 3, 4))
    params = [wp.array(start, dtype), wp.array(np.repeat(start, 2, axis=0), dtype)[::2]]
    stepper = optimizer(params, lr=0.1, **settings)
    for gradient in gradients:
        stepper.step([wp.array(gradient, dtype)] * 2)
    for param in params:
        expected = reference(start, gradients, **settings)
        assert_allclose(param.numpy().reshape(3, 4), expected, atol=tolerance)
    with pytest.raises(TypeError, match="cannot be the gradient"):
        stepper.step([wp.zeros(3)] * 2)
