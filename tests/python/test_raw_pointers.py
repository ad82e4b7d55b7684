"""A tape sees what foreign code writes through an array's `ptr`, and reading that does no harm."""

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import hvp
from foreign_code import writer_of
from small_kernels import inner, leaf, squared


@pytest.mark.parametrize("through_a_view", [False, True])
def test_a_buffer_may_be_filled_again_for_each_batch(device, through_a_view):
    weights, batch, loss = leaf([1, 1]), wp.zeros(2), leaf([0])
    load = writer_of(batch[:] if through_a_view else batch)
    with wp.Tape() as tape:
        for data in ([2, 3], [10, 20]):
            for index, value in enumerate(data):
                load(index, value)
            loss += wp.utils.array_inner(weights, batch, out=wp.zeros(1))
    load(0, -1)
    tape.backward(loss)
    assert weights.grad.numpy().tolist() == [12, 23]


def test_an_overwritten_intermediate_is_a_constant_or_refused(device):
    x = leaf([1, 2, 3])
    with wp.Tape() as tape:
        y = x * x
        writer_of(y)(1, 7)
        loss = wp.utils.array_sum(y * x, out=wp.zeros(1))
    if wp.get_device().is_cuda:
        with pytest.raises(wp.GradientError, match="another library wrote"):
            tape.backward(loss)
    else:
        tape.backward(loss)
        assert x.grad.numpy().tolist() == [3, 7, 27]


def test_foreign_code_may_fill_an_output_for_record_func(device):
    x, y = leaf([3]), leaf([0])
    with wp.Tape() as tape:
        writer_of(y)(0, 6)
        tape.record_func(lambda: x.grad.assign(2 * y.grad.numpy()), [x, y])
        loss = y * y
    tape.backward(loss)
    assert x.grad.numpy().tolist() == [24]


def test_comparing_addresses_changes_no_gradient(device):
    x, y = leaf([1, 2]), leaf([0, 0])
    with wp.ScopedCapture() as capture:
        with wp.Tape() as tape:
            wp.copy(y, x * x)
            assert len({x.ptr, y.ptr, x.grad.ptr, y.grad.ptr}) == 4
            loss = wp.utils.array_inner(y, y, out=wp.zeros(1))
        tape.backward(loss)
    for _ in range(2):
        x.grad.zero_()
        wp.capture_launch(capture.graph)
        np.testing.assert_array_equal(x.grad.numpy(), [4, 32])


def test_a_loop_may_read_the_address_of_each_gradient(device):
    x, y, loss = leaf([1, 2]), leaf([0, 0]), leaf([0])
    assert len({x.grad.ptr, y.grad.ptr, loss.grad.ptr}) == 3
    for _ in range(3):
        y.zero_()
        x.grad.zero_()
        with wp.Tape() as tape:
            y += x
            wp.utils.array_inner(y, y, out=loss)
        tape.backward(loss)
        assert x.grad.numpy().tolist() == [2, 4]


@wp.kernel
def grow(state: wp.array[float], after: wp.array[float]):
    after[wp.tid()] = state[wp.tid()] * state[wp.tid()] + state[wp.tid()]


def test_a_budget_holds_though_each_step_compares_addresses(device):
    start = state = wp.zeros(4096, requires_grad=True)
    with wp.Tape(memory_budget=16 * start.capacity) as tape:
        for _ in range(64):
            after = wp.zeros_like(state, requires_grad=True)
            assert after.ptr != state.ptr
            wp.launch(grow, len(state), [state, after])
            state = after
    tape.backward(grads={state: wp.ones_like(state)})
    np.testing.assert_array_equal(start.grad.numpy(), 1)


@pytest.mark.parametrize("look", [lambda values: values.ptr, lambda values: values.numpy()])
def test_a_look_during_a_capture_keeps_a_second_derivative(device, look):
    def loss_of(x):
        y = squared(x)
        loss = inner(y, y)
        with wp.ScopedCapture():
            look(y)
        return loss

    (product,) = hvp(loss_of, [leaf([1, 2, 3])], [wp.ones(3)])
    assert product.numpy().tolist() == [12, 48, 108]
