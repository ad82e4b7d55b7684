"""Seeds that are written before, in and after a graph."""

import numpy as np
import pytest

import adjit as wp
from seed_programs import (
    Segments,
    captured_and_launched_twice,
    differentiate_squares,
    halve,
    in_a_child,
    in_a_graph,
    record_squares,
)
from small_kernels import captured, expect, leaf, run, total, zeros


def in_a_body(x, y):
    return captured(wp.capture_if, wp.ones(1, dtype=int), lambda: differentiate_squares(x, y))


def by_a_fill(gradient):
    gradient.fill_(5.0)


def in_part(gradient):
    gradient[1:].fill_(5.0)


def by_a_graph(gradient):
    wp.capture_launch(captured(by_a_fill, gradient))


def through_numpy(gradient):
    if not gradient.device.is_cpu:
        pytest.skip("NumPy gets a copy")
    gradient.numpy()[0] = 5


@pytest.mark.parametrize("launches", [0, 2])
@pytest.mark.parametrize(
    ("seed", "values"),
    [
        (by_a_fill, [5, 5, 5]),
        (in_part, [0, 5, 5]),
        (by_a_graph, [5, 5, 5]),
        (through_numpy, [5, 0, 0]),
    ],
)
@pytest.mark.parametrize("capture", [in_a_graph, in_a_child, in_a_body])
def test_a_graph_takes_a_seed_from_before_its_launch(device, capture, seed, values, launches):
    x, y = leaf(), zeros(3)
    graph = capture(x, y)
    for _ in range(launches):
        wp.capture_launch(graph)
        expect(y.grad, [1, 1, 1])
    seed(y.grad)
    wp.capture_launch(graph)
    expect(x.grad, 2 * x.numpy() * np.add(1, values))
    wp.capture_launch(graph)
    expect(x.grad, [2, 4, 6])


def test_a_seed_waits_for_a_body_that_did_not_run(device):
    x, y, flag = leaf(), zeros(3), wp.zeros(1, dtype=int)
    graph = captured(wp.capture_if, flag, lambda: differentiate_squares(x, y))
    y.grad.fill_(5.0)
    for holds in (0, 1):
        flag.fill_(holds)
        wp.capture_launch(graph)
    expect(x.grad, [12, 24, 36])


@pytest.mark.parametrize("taken", [0, 1, 2])
def test_a_seed_goes_to_the_first_of_two_bodies_that_runs(device, taken):
    x, y, flags = leaf(), zeros(3), wp.array(np.arange(3) == taken, dtype=int)
    graph = captured(
        lambda: [wp.capture_if(flags[i:], lambda: differentiate_squares(x, y)) for i in range(3)]
    )
    y.grad.fill_(5.0)
    if taken == 2:
        with pytest.raises(wp.GradientError, match="in a body that did not run"):
            wp.capture_launch(graph)
    else:
        wp.capture_launch(graph)
        expect(x.grad, [12, 24, 36])


def test_a_graph_that_is_given_no_seed_takes_one_from_before_its_launch(device):
    x, y = leaf(), zeros(3)
    graph = captured(lambda: record_squares(x, y).backward())
    y.grad.fill_(1.0)
    wp.capture_launch(graph)
    with pytest.raises(wp.GradientError, match="has no seed"):
        wp.capture_launch(graph)
    expect(x.grad, [2, 4, 6])


def test_a_graph_may_zero_a_seed_itself(device):
    x, y = leaf(), zeros(3)
    graph = captured(lambda: (y.grad.zero_(), differentiate_squares(x, y)))
    y.grad.fill_(5.0)
    wp.capture_launch(graph)
    expect(x.grad, [2, 4, 6])


def test_graphs_that_swap_buffers_leave_no_seeds(device):
    first, second = leaf([1]), zeros()
    graphs = []
    for _ in range(2):
        graphs.append(in_a_graph(first, second))
        wp.capture_launch(graphs[-1])
        expect(first.grad, 2 * first.numpy())
        first, second = second, first
    for graph in 2 * graphs:
        wp.capture_launch(graph)
        expect(first.grad, 2 * first.numpy())
        first, second = second, first


def test_a_seed_counts_again_after_a_captured_backward(device):
    x, y = leaf(), zeros(3)
    with wp.ScopedCapture() as capture:
        tape, loss = differentiate_squares(x, y)
    wp.capture_launch(capture.graph)
    expect(y.grad, [1, 1, 1])
    for seed in (None, 5.0, None):
        x.grad.zero_()
        if seed:
            y.grad.fill_(seed)
        tape.backward(loss)
        expect(x.grad, 2 * x.numpy() * (1 + (seed or 0)))


@pytest.mark.parametrize("in_a_condition", [False, True])
def test_a_seed_may_be_captured_outside_the_body_that_clears_it(device, in_a_condition):
    x, y, always = leaf(), zeros(3), wp.ones(1, dtype=int)
    body = in_a_graph(x, y)

    def write_and_run(write):
        write(y.grad)
        wp.capture_if(always, body) if in_a_condition else wp.capture_launch(body)

    captured_and_launched_twice(lambda: write_and_run(by_a_fill))
    expect(x.grad, [12, 24, 36])
    wp.capture_launch(captured(write_and_run, wp.array.zero_))
    expect(x.grad, [2, 4, 6])


@pytest.mark.parametrize("in_a_body", [False, True])
@pytest.mark.parametrize(
    ("seed", "values"),
    [(by_a_fill, [5, 5, 5]), (in_part, [0, 5, 5]), (wp.array.zero_, [0, 0, 0])],
)
def test_a_graph_may_seed_its_next_launch(device, in_a_body, seed, values):
    x, y = leaf(), zeros(3)

    def body():
        differentiate_squares(x, y)
        seed(y.grad)

    always = wp.ones(1, dtype=int)
    captured_and_launched_twice((lambda: wp.capture_if(always, body)) if in_a_body else body)
    expect(x.grad, 2 * x.numpy() * np.add(1, values))


def test_a_graph_that_scales_what_its_backward_left_seeds_nothing(device):
    x, y = leaf(), zeros(3)
    captured_and_launched_twice(
        lambda: (differentiate_squares(x, y), wp.launch(halve, 3, [y.grad]))
    )
    expect(x.grad, [2, 4, 6])


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_graph_leaves_no_seed_in_views_that_overlap(device, is_nested):
    x, y = leaf(), zeros(4)

    def step():
        x.grad.zero_()
        with wp.Tape() as tape:
            run("add_square", x, y[1:])
            loss = total(y[:3])
        tape.backward(loss)

    graph = captured(step)
    wp.capture_launch(captured(wp.capture_launch, graph) if is_nested else graph)
    step()
    expect(x.grad, [2, 4, 0])


def test_a_step_after_a_graph_that_swapped_buffers_gets_no_seed(device):
    first, second = leaf([2]), zeros()
    graph = in_a_graph(first, second)
    for _ in range(2):
        wp.capture_launch(graph)
        differentiate_squares(second, first)
        expect(second.grad, 2 * second.numpy())


def test_a_gradient_passes_from_a_captured_backward_of_a_tape_that_wrote(device):
    work = Segments(later_writes=True)
    work.perform(["earlier", "later", ["later_backward"], "earlier_backward"], {})
    expect(work.x.grad, [4, 8, 12])
