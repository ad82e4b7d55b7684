"""Derivatives that a closure, another thread or the bits of floats would hide."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import jvp
from small_kernels import (
    by_a_helper,
    captured,
    expect,
    gradient,
    inner,
    leaf,
    on,
    run,
    squared,
    total,
    zeros,
)


def tangent(function, x=None):
    return jvp(function, [leaf() if x is None else x], [wp.ones(3)])[1]


def within_a_budget(function, x=None):
    return gradient(function, x, memory_budget=1 << 20)


def in_a_graph(function, x=None):
    x = leaf() if x is None else x
    wp.capture_launch(captured(gradient, function, x))
    return x.grad


def times(forward, factor, x, **options):
    """`factor` stands in the derivatives for whatever `forward` multiplies by."""
    y = zeros(4)[:3]
    wp.CustomOp(
        lambda inputs, outputs: forward(inputs[0], outputs[0]),
        lambda _, __, by_inputs, by_outputs: wp.copy(by_inputs[0], by_outputs[0] * factor),
        lambda _, __, of_inputs, of_outputs: wp.copy(of_outputs[0], of_inputs[0] * factor),
        name="times",
        **options,
    )([x], [y])
    return y


each_mode = pytest.mark.parametrize(
    "differentiate", [gradient, within_a_budget, in_a_graph, tangent]
)


@each_mode
@pytest.mark.parametrize(
    "multiply",
    [
        lambda x, w, y: y.assign(x.numpy() * w.numpy()),
        lambda x, w, y: y.assign(np.array([float(v) for v in w.numpy()]) * x.numpy()),
        lambda x, w, y: wp.copy(y, x * w),
        lambda x, w, y: wp.copy(y, times(lambda a, b: wp.copy(b, a * x), 1.0, w)),
    ],
)
def test_a_custom_op_may_not_close_over_a_differentiated_array(device, differentiate, multiply):
    def loss_of(w):
        return total(times(lambda x, y: multiply(x, w, y), 1.0, squared(w)))

    with pytest.raises(wp.GradientError, match=r"'times' depends on .* not among its inputs"):
        differentiate(loss_of)


@each_mode
def test_a_custom_op_may_use_constants_and_scratch_and_log_anything(device, differentiate):
    scratch, log = zeros(3), []

    def loss_of(w):
        def forward(x, y):
            log.append((w.numpy().sum(), squared(w)))
            wp.copy(scratch, x * wp.stop_gradient(constant))
            wp.copy(y, scratch + wp.zeros_like(y))

        return total(times(forward, 2.0, squared(w)))

    constant = leaf([2, 2, 2])
    assert differentiate(loss_of).numpy().sum() == 24


def test_a_closure_matters_only_if_a_gradient_arrives(device):
    def loss_of(w):
        times(lambda x, y: wp.copy(y, x * w), 1.0, wp.ones(3))
        return total(w)

    expect(gradient(loss_of), [1, 1, 1])


@each_mode
def test_a_custom_op_may_use_a_tape_of_its_own(device, differentiate):
    def forward(x, y):
        point = wp.clone(x, requires_grad=True)
        with wp.Tape() as tape:
            energy = inner(point, point)
            seen = point.numpy().copy()
        tape.backward(energy)
        y.assign(point.grad.numpy() + seen)

    assert differentiate(lambda w: total(times(forward, 3.0, squared(w)))).numpy().sum() == 36
    assert type(leaf().numpy()) is np.ndarray  # so the outer tape has ended too


def test_record_func_may_compute_a_state_again(device):
    x, state = leaf(), zeros(3)

    def backward():
        passed = wp.clone(state.grad)
        with wp.Tape() as again:
            run("square", x, state)
        again.backward(grads={state: passed})

    with wp.Tape() as tape:
        run("square", x, state, record_tape=False)
        tape.record_func(backward, [x, state])
        run("square", state, state)
        loss = total(state)
        tape.backward(loss)
    expect(x.grad, [4, 32, 108])


@pytest.mark.parametrize("on_the_host", [False, True])
@pytest.mark.parametrize("factor_is", ["unchanged", "listed", "logged", "overwritten"])
def test_record_func_may_close_over_what_has_not_changed(device, on_the_host, factor_is):
    x, w, y = leaf(), leaf([2, 2, 2]), zeros(3)

    def backward():
        factor = wp.full(3, 2.0) if factor_is == "logged" else w
        str(w.numpy())
        x.grad.assign(y.grad.numpy() * factor.numpy() if on_the_host else y.grad * factor)

    with wp.Tape() as tape:
        y.assign(x.numpy() * w.numpy())
        tape.record_func(backward, [x, y, w] if factor_is == "listed" else [x, y])
        if factor_is != "unchanged":
            run("square", w, w)
        loss = total(y)
    if factor_is == "overwritten":
        with pytest.raises(wp.GradientError, match="list that in its arrays"):
            tape.backward(loss)
    else:
        tape.backward(loss)
        expect(x.grad, [2, 2, 2])


@wp.kernel
def copy_bits(bits: wp.array[int], out: wp.array[int]):
    out[wp.tid()] = bits[wp.tid()]


@wp.kernel
def from_bits(bits: wp.array[int], out: wp.array[float]):
    out[wp.tid()] = wp.cast(bits[wp.tid()], wp.float32)


def launched(kernel, bits, dtype):
    out = wp.zeros(3, dtype=dtype)
    wp.launch(kernel, 3, [bits, out])
    return out


@pytest.mark.parametrize("differentiate", [gradient, tangent])
@pytest.mark.parametrize(
    "detour",
    [
        lambda x: wp.array(x.numpy().view(np.int32)).view(float),
        lambda x: wp.array(x.numpy().view(np.int32).copy() & -2).view(float),
        lambda x: wp.array(np.frombuffer(x.numpy().tobytes(), np.int32)).view(float),
        lambda x: wp.array(x.view(wp.int32).numpy()).view(float),
        lambda x: wp.array(x.view(wp.int32).numpy().view(np.float32)),
        lambda x: wp.clone(wp.array(x.numpy().view(np.int32))).view(float),
        lambda x: launched(from_bits, wp.array(x.numpy().view(np.int32)), float),
        lambda x: launched(from_bits, x.view(wp.int32), float),
        lambda x: launched(copy_bits, x.view(wp.int32), int).view(float),
    ],
)
def test_floats_that_come_back_as_their_bits_are_refused(device, differentiate, detour):
    with pytest.raises(wp.GradientError, match="stop_gradient"):
        differentiate(lambda x: total(detour(x)))


@wp.kernel
def signs_of(bits: wp.array[int], out: wp.array[float]):
    out[wp.tid()] = float(1 + (bits[wp.tid()] >> 31))


@pytest.mark.parametrize("differentiate", [gradient, tangent])
@pytest.mark.parametrize(
    "integers",
    [
        lambda x: x.view(wp.int32),
        lambda x: wp.array(x.numpy().view(np.int32)),
        lambda x: wp.array(np.array(x.list()).astype(np.int32)),
    ],
)
def test_integers_are_constants(device, differentiate, integers):
    derivative = differentiate(lambda x: inner(x, launched(signs_of, integers(x), float)))
    assert derivative.numpy().sum() == 3


def overwritten_by_a_helper(x):
    y = squared(x)
    by_a_helper(y.fill_, 1.0)
    return y


def by_a_helpers_graph(x):
    y = wp.zeros(3)
    by_a_helper(lambda: wp.capture_launch(captured(run, "square", x, y)))
    return y


@pytest.mark.parametrize("differentiate", [gradient, tangent])
@pytest.mark.parametrize(
    "detour",
    [
        overwritten_by_a_helper,
        by_a_helpers_graph,
        lambda x: by_a_helper(squared, x),
        lambda x: by_a_helper(wp.clone, x),
        lambda x: by_a_helper(lambda: wp.array(2 * x.numpy())),
    ],
)
def test_another_threads_results_are_refused(device, differentiate, detour):
    with pytest.raises(wp.GradientError, match=r"thread|stop_gradient"):
        differentiate(lambda x: total(detour(x)))


def test_the_result_of_forward_mode_may_not_be_another_threads(device):
    with pytest.raises(wp.GradientError, match="another thread"):
        tangent(lambda x: by_a_helper(squared, x))


@pytest.mark.parametrize("differentiate", [gradient, tangent])
def test_a_loader_may_use_what_had_a_derivative_before(device, differentiate):
    earlier, staged = wp.ones(3), wp.zeros(3)
    tangent(total, earlier)
    gradient(lambda x: by_a_helper(run, "square", x, staged) or total(x))

    def loss_of(x):
        by_a_helper(squared, x)  # as a logger might
        return inner(x, by_a_helper(lambda: staged + wp.array(earlier.numpy())))

    assert differentiate(loss_of).numpy().sum() == 17


def test_threads_may_differentiate_by_one_weight_in_different_modes(device):
    weight, inside = leaf(), threading.Barrier(2)

    def loss_of(x):
        inside.wait()
        loss = total(squared(x))
        inside.wait()
        return loss

    with ThreadPoolExecutor(1) as pool:
        slope = pool.submit(on, device, tangent, loss_of, weight)
        expect(gradient(loss_of, weight), [2, 4, 6])
        expect(slope.result(), [12])
