"""Views, aliases, threads, callbacks and graphs that share a tape's arrays or gradients."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import adjit as wp
from small_kernels import (
    captured,
    expect,
    gradient,
    inner,
    leaf,
    run,
    total,
    upload,
    with_value,
    zeros,
)


def test_a_view_follows_a_gradient_that_its_base_gets_later(device):
    x = upload([1, 2, 3])
    view = x[:]
    x.requires_grad = True
    expect(gradient(lambda _: inner(view, view), x), [2, 4, 6])


def test_a_write_through_an_alias_leaves_the_tape_its_values():
    with wp.ScopedDevice("cpu"):
        x = leaf()
        alias = wp.array(ptr=x.ptr, shape=3, dtype=float).numpy()
        with wp.Tape() as tape:
            loss = inner(x, x)
    alias[:] = 0
    tape.backward(loss)
    expect(x.grad, [2, 4, 6])


def test_an_input_and_an_output_cannot_share_a_gradient(device):
    x, y = leaf(), zeros(3)
    y.grad = x.grad
    with pytest.raises(wp.GradientError, match="one gradient"):
        gradient(lambda _: run("square", x, y) or inner(y, x), x)


def test_threads_that_share_a_weight_lose_no_update(device):
    weight = wp.ones(100_000, requires_grad=True)

    def work():
        for _ in range(50):
            gradient(total, weight)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(weight.grad.list()) == {150}


def test_graphs_that_share_a_weight_take_turns(device):
    """Each graph stops in its backward pass until the other is in its own, or for a moment."""
    weight, inside, overlaps = leaf(), threading.Barrier(2), []

    def vjp(inputs, outputs, input_gradients, output_gradients):
        with contextlib.suppress(threading.BrokenBarrierError):
            overlaps.append(inside.wait(timeout=0.2))
        wp.copy(input_gradients[0], output_gradients[0])

    def loss_of(x):
        y = zeros(3)
        wp.CustomOp(lambda inputs, outputs: wp.copy(outputs[0], inputs[0]), vjp)([x], [y])
        return total(y)

    graphs = [captured(gradient, loss_of, weight) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(wp.capture_launch, graphs))
    assert not overlaps
    expect(weight.grad, [2, 2, 2])


def test_a_record_func_callback_sees_its_arrays_as_they_were(device):
    def step_back():
        before.grad.assign(before.grad.numpy() + 2 * before.numpy() * x.grad.numpy())
        x.grad.zero_()

    for budget in (None, 4096):
        start, before, x = leaf([3]), zeros(), zeros()
        with wp.Tape(memory_budget=budget) as tape:
            wp.copy(x, start)
            for _ in range(2):
                wp.copy(before, x)
                x.assign(before.numpy() ** 2)
                tape.record_func(step_back, [before, x])
        tape.backward(x)
        expect(start.grad, [108])
        expect(x, [81])


def test_a_graph_refuses_a_parameter_that_has_changed(device):
    parameter, x = wp.Parameter(2.0), leaf()
    with wp.ScopedCapture() as capture:
        loss = with_value("scaled", x, parameter)
    wp.capture_launch(capture.graph)
    expect(loss, [12])
    parameter.value = 3.0
    with pytest.raises(wp.GradientError, match="capture it again"):
        wp.capture_launch(capture.graph)
