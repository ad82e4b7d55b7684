"""What counts as a seed: around graphs, record_func and retain_grad."""

import pytest

import adjit as wp
from adjit.autograd import hvp
from small_kernels import expect, inner, leaf, run, total, zeros


def captured(function, *args):
    with wp.ScopedCapture() as capture:
        function(*args)
    return capture.graph


def differentiate_squares(x, y):
    x.grad.zero_()
    with wp.Tape() as tape:
        run("add_square", x, y)
        loss = total(y)
    tape.backward(loss)
    return tape, loss


def in_a_graph(x, y):
    return captured(differentiate_squares, x, y)


def in_a_child(x, y):
    return captured(wp.capture_launch, in_a_graph(x, y))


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
@pytest.mark.parametrize("seed", [by_a_fill, in_part, by_a_graph, through_numpy])
@pytest.mark.parametrize("capture", [in_a_graph, in_a_child, in_a_body])
def test_a_graph_refuses_to_clear_a_seed(device, capture, seed, launches):
    x, y = leaf(), zeros(3)
    graph = capture(x, y)
    for _ in range(launches):
        wp.capture_launch(graph)
        expect(y.grad, [1, 1, 1])
    seed(y.grad)
    with pytest.raises(wp.GradientError, match=r"shape \(3,?\), was written outside the graph"):
        wp.capture_launch(graph)
    y.grad.assign([0.0, 0.0, 0.0])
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


@wp.kernel(enable_backward=False)
def add_square_underived(x: wp.array[float], y: wp.array[float]):
    y[wp.tid()] += x[wp.tid()] * x[wp.tid()]


@wp.kernel
def add_square_by_hand(x: wp.array[float], by_y: wp.array[float], by_x: wp.array[float]):
    by_x[wp.tid()] += 2.0 * x[wp.tid()] * by_y[wp.tid()]


def record_derivative(tape, x, y):
    tape.record_func(lambda: wp.launch(add_square_by_hand, len(x), [x, y.grad, x.grad]), [x, y])


@pytest.mark.parametrize("budget", [None, 4096])
@pytest.mark.parametrize(
    "work",
    [
        lambda x, y: run("add_square", x, y, record_tape=False),
        lambda x, y: [run("add_square", x[i : i + 1], y[i:], record_tape=False) for i in range(3)],
        lambda x, y: wp.launch(add_square_underived, 3, [x, y]),
    ],
)
def test_record_func_sees_no_earlier_gradient_of_its_output(device, work, budget):
    x, y = leaf(), zeros(3)
    passes = 0
    for _ in range(2):
        with wp.Tape(memory_budget=budget) as tape:
            work(x, y)
            record_derivative(tape, x, y)
            loss = total(y)
        for _ in range(2):
            tape.backward(loss)
            passes += 1
            expect(x.grad, passes * 2 * x.numpy())


def test_an_unrecorded_store_ends_the_path_to_record_func(device):
    x, y = leaf(), zeros(3)
    with wp.Tape() as tape:
        run("add_square", x, y, record_tape=False)
        record_derivative(tape, x, y)
        run("square", wp.ones(2), y, record_tape=False)
        loss = total(y)
    tape.backward(loss)
    expect(x.grad, [0, 0, 6])


def test_retain_grad_changes_no_hessian_product(device):
    def sum_of_fourth_powers(x):
        run("square", x, x)
        return inner(x, x)

    x = leaf()
    x.retain_grad = True
    expect(hvp(sum_of_fourth_powers, [x], [wp.ones(3)])[0], [12, 48, 108])
