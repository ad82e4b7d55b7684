"""What an earlier backward left in a gradient is a seed only for the segment before it."""

import pytest

import adjit as wp
from small_kernels import expect, gradient, inner, leaf, run, total, zeros


def test_segments_that_are_recorded_again_in_reverse_pass_a_gradient_back(device):
    states = [leaf([2]), zeros(), zeros()]
    run("square", *states[:2])
    for index in (1, 0):
        with wp.Tape() as tape:
            run("square", states[index], states[index + 1])
            loss = total(states[index + 1])
        tape.backward(loss)
    expect(states[0].grad, [4 + 32])


def test_an_earlier_steps_input_gradient_is_no_seed_when_buffers_swap(device):
    before, after = leaf([2]), zeros()
    for expected in (4, 8, 32):
        with wp.Tape() as tape:
            run("square", before, after)
            loss = total(after)
        tape.backward(loss)
        expect(before.grad, [expected])
        before, after = after, before


def test_what_a_captured_backward_left_is_no_seed(device):
    x, force = leaf(), zeros(3)

    def step():
        x.grad.zero_()
        gradient(lambda _: run("add_square", x, force) or total(force), x)

    with wp.ScopedCapture() as capture:
        step()
    wp.capture_launch(capture.graph)
    step()
    expect(x.grad, [2, 4, 6])


def test_a_seed_through_numpy_that_equals_a_leftover_is_refused():
    with wp.ScopedDevice("cpu"), pytest.raises(wp.GradientError, match="may or may not be a seed"):
        x, other = leaf(), zeros()
        for _ in range(2):
            with wp.Tape() as tape:
                run("total", x, other)
                loss = total(x)
            other.grad.numpy()[0] = 1
            tape.backward(loss)


def test_what_an_earlier_tape_left_is_no_seed_but_what_the_user_writes_is(device):
    x, force, loss = leaf(), zeros(3), zeros()
    for seed in (None, None, None, 1.0):
        for each in (force, loss, x.grad):
            each.zero_()
        with wp.Tape() as tape:
            run("add_square", x, force)
            run("total", force, loss)
        if seed:
            force.grad.fill_(seed)
        tape.backward(loss)
        expect(x.grad, [4, 8, 12] if seed else [2, 4, 6])


def test_tapes_of_successive_segments_pass_a_gradient_back(device):
    x, y = leaf(), zeros(3)
    with wp.Tape() as first:
        run("square", x, y)
    with wp.Tape() as second:
        loss = inner(y, y)
    second.backward(loss)
    first.backward()
    expect(x.grad, [4, 32, 108])
