"""What the backward pass of one segment passes to the segment before."""

import pytest

import adjit as wp
from seed_programs import (
    Segments,
    each_way,
    eagerly,
    in_a_graph,
)
from small_kernels import captured, expect, leaf, run, total, zeros


@each_way
@pytest.mark.parametrize("starts_in_a_child", [False, True])
def test_steps_that_swap_buffers_leave_each_other_no_seed(device, perform, starts_in_a_child):
    start, first, second = wp.full(1, 2.0), zeros(), zeros()

    def step(before, after):
        before.grad.zero_()
        with wp.Tape() as tape:
            run("square", before, after)
            loss = total(after)
        tape.backward(loss)

    child = captured(step, first, second)

    def steps():
        wp.copy(first, start)
        if starts_in_a_child and perform is not eagerly:
            wp.capture_launch(child)
        else:
            step(first, second)
        step(second, first)

    perform(steps)
    expect(second.grad, [8])


@each_way
@pytest.mark.parametrize("has_own_loss", [False, True])
def test_a_segment_takes_the_gradient_of_a_later_one_that_wrote(device, perform, has_own_loss):
    x, y = leaf(), zeros(3)

    def segments():
        x.grad.zero_()
        with wp.Tape() as earlier:
            run("square", x, y)
            own_loss = total(y)
        with wp.Tape() as later:
            run("square", y, y)
            loss = total(y)
        later.backward(loss)
        earlier.backward(own_loss if has_own_loss else None)

    perform(segments)
    expect(x.grad, 4 * x.numpy() ** 3 + has_own_loss * 2 * x.numpy())


@each_way
def test_a_segment_may_read_and_write_views_that_overlap(device, perform):
    x, y = leaf(), zeros(3)

    def segments():
        x.grad.zero_()
        with wp.Tape() as earlier:
            run("square", x, y)
        with wp.Tape() as later:
            loss = total(y[:2])
            y[1:].zero_()
        later.backward(loss)
        earlier.backward()

    perform(segments)
    expect(x.grad, [2, 4, 0])


def test_a_tape_takes_the_gradient_of_a_later_segment_in_a_graph(device):
    x, y = leaf(), zeros(3)
    graph = in_a_graph(y, zeros(3))
    for _ in range(2):
        x.grad.zero_()
        with wp.Tape() as tape:
            run("square", x, y)
            own_loss = total(y)
        wp.capture_launch(graph)
        tape.backward(own_loss)
        expect(x.grad, [6, 36, 114])


@pytest.mark.parametrize("later_writes", [False, True])
@pytest.mark.parametrize(
    "plan",
    [
        ["earlier", ["later", "later_backward"], "earlier_backward"],
        ["earlier", ["later"], "later_backward", "earlier_backward"],
        ["earlier", ["later"], ["later_backward"], "earlier_backward"],
        [["earlier"], "later", "later_backward", "earlier_backward"],
        [["earlier"], ["later", "later_backward"], "earlier_backward"],
        [["earlier", "later", "later_backward"], "earlier_backward"],
        [["earlier"], ["later"], ["later_backward", "earlier_backward"]],
        ["earlier", [["later", "later_backward"]], "earlier_backward"],
        [[["earlier"]], ["later", "later_backward"], "earlier_backward"],
        [[["earlier"], ["later", "later_backward"]], "earlier_backward"],
    ],
    ids=str,
)
def test_a_gradient_passes_between_segments_across_a_graph(device, plan, later_writes):
    work, graphs = Segments(later_writes), {}
    for _ in range(3):
        work.perform(plan, graphs)
        expect(work.x.grad, [4, 8, 12])


@pytest.mark.parametrize("later_writes", [False, True])
@pytest.mark.parametrize(
    "plan",
    [
        ["earlier", "later", "later_backward", ["earlier_backward"]],
        ["earlier", ["later", "later_backward"], ["earlier_backward"]],
        [["earlier"], ["later"], ["later_backward"], ["earlier_backward"]],
    ],
    ids=str,
)
def test_a_graph_takes_what_the_next_segment_passed(device, plan, later_writes):
    work = Segments(later_writes)
    work.perform(plan, {})
    expect(work.x.grad, [4, 8, 12])


def test_a_child_graph_takes_what_the_next_segment_passed(device):
    work = Segments(later_writes=False)
    work.perform(["earlier", "later"], {})
    children = [captured(work.later_backward), captured(work.earlier_backward)]
    wp.capture_launch(captured(lambda: [wp.capture_launch(child) for child in children]))
    expect(work.x.grad, [4, 8, 12])


@pytest.mark.parametrize(
    ("backward", "later_writes"),
    [("earlier_backward", True), (["earlier_backward"], True), (["earlier_backward"], False)],
    ids=str,
)
def test_a_gradient_of_an_earlier_launchs_values_is_no_seed(device, backward, later_writes):
    work, graphs = Segments(later_writes), {}
    for _ in range(3):
        work.perform([["earlier"], backward, ["later", "later_backward"]], graphs)
        expect(work.x.grad, [2, 4, 6])


@each_way
def test_segments_may_write_different_parts_of_an_array(device, perform):
    x, y = leaf(), zeros(3)

    def segments():
        x.grad.zero_()
        tapes = []
        for part in (slice(None), slice(2, 3), slice(0, 2)):
            with wp.Tape() as tape:
                run("add_square", x[part], y[part])
                tapes.append((tape, total(y[part])))
        for tape, loss in reversed(tapes):
            tape.backward(loss)

    perform(segments)
    expect(x.grad, 2 * x.numpy() * 3)
