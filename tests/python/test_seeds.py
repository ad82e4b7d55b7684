"""What counts as a seed: around graphs, record_func and retain_grad."""

import contextlib

import pytest

import adjit as wp
from adjit.autograd import hvp
from small_kernels import captured, expect, gradient, inner, leaf, run, total, zeros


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


def eagerly(function):
    function()


def captured_and_launched_twice(function):
    graph = captured(function)
    wp.capture_launch(graph)
    wp.capture_launch(graph)


each_way = pytest.mark.parametrize("perform", [eagerly, captured_and_launched_twice])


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


@pytest.mark.parametrize("in_a_condition", [False, True])
def test_a_seed_cannot_be_captured_outside_the_body_that_clears_it(device, in_a_condition):
    x, y, always = leaf(), zeros(3), wp.ones(1, dtype=int)
    body = in_a_graph(x, y)

    def write_and_run(write):
        write(y.grad)
        wp.capture_if(always, body) if in_a_condition else wp.capture_launch(body)

    with pytest.raises(wp.GradientError, match="write that seed in the same body"):
        captured(write_and_run, by_a_fill)
    wp.capture_launch(captured(write_and_run, wp.array.zero_))
    expect(x.grad, [2, 4, 6])


@each_way
def test_what_retain_grad_kept_is_refused_as_a_seed(device, perform):
    x, y = leaf(), zeros(3)
    y.retain_grad = True

    def segments():
        with wp.Tape() as earlier:
            run("square", x, y)
        with wp.Tape() as later:
            run("square", y, y)
            loss = total(y)
        later.backward(loss)
        earlier.backward()

    with pytest.raises(wp.GradientError, match="what retain_grad kept"):
        perform(segments)


@pytest.mark.parametrize("reads_inside", [False, True])
def test_retain_grad_in_a_captured_body(device, reads_inside):
    x, y, loss, always = leaf(), zeros(3), zeros(), wp.ones(1, dtype=int)
    y.retain_grad = True

    def body():
        run("square", x, y)
        if reads_inside:
            run("total", y, loss)

    def differentiate():
        with wp.Tape() as tape:
            wp.capture_if(always, body)
            run("total", y, loss)
        tape.backward(loss)

    if reads_inside:
        with pytest.raises(wp.GradientError, match="cannot be kept there"):
            captured(differentiate)
    else:
        captured_and_launched_twice(differentiate)
        expect(y.grad, [1, 1, 1])


def triple_by_upload(y):
    y.assign(3 * y.numpy())


def triple_through_numpy(y):
    if not y.device.is_cpu:
        pytest.skip("NumPy gets a copy")
    y.numpy()[:] *= 3


@pytest.mark.parametrize("triple", [triple_by_upload, triple_through_numpy])
def test_record_func_after_the_host_updated_an_input(device, triple):
    x = leaf()
    with wp.Tape() as tape:
        triple(x)
        tape.record_func(lambda: triple(x.grad), [x])
        loss = total(x)
    tape.backward(loss)
    expect(x.grad, [3, 3, 3])


@pytest.mark.parametrize("triple", [triple_by_upload, triple_through_numpy])
@pytest.mark.parametrize("uses_it_up", [False, True])
def test_record_func_after_the_host_updated_an_intermediate(device, triple, uses_it_up):
    x, y = leaf(), zeros(3)

    def backward():
        if uses_it_up:
            x.grad.assign(6 * x.numpy() * y.grad.numpy())
            y.grad.zero_()
        else:
            triple(y.grad)

    with wp.Tape() as tape:
        run("square", x, y)
        triple(y)
        tape.record_func(backward, [x, y])
        loss = total(y)
    if uses_it_up:
        tape.backward(loss)
    else:
        with pytest.raises(wp.GradientError, match="use a custom op"):
            tape.backward(loss)
    expect(x.grad, uses_it_up * 6 * x.numpy())
    expect(y.grad, [0, 0, 0])


def test_record_func_may_leave_the_gradient_of_what_the_host_replaced(device):
    x, y, loss = leaf(), zeros(3), zeros()
    with wp.Tape() as tape:
        for _ in range(2):
            y.assign(x.numpy() ** 2)
            record_derivative(tape, x, y)
            run("total", y, loss)
    tape.backward(loss)
    expect(x.grad, [4, 8, 12])


def test_a_body_may_write_a_gradient_after_its_backward(device):
    x, y = leaf(), zeros(3)

    def body():
        differentiate_squares(x, y)
        y.grad.fill_(7.0)

    captured_and_launched_twice(lambda: wp.capture_if(wp.ones(1, dtype=int), body))
    expect(x.grad, [2, 4, 6])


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


@each_way
def test_what_a_view_retained_is_refused_as_a_seed(device, perform):
    x, y = leaf(), zeros(3)
    view = y[:]
    view.retain_grad = True
    with wp.Tape() as earlier:
        run("square", x, y)
    perform(lambda: gradient(lambda _: run("square", view, view) or total(view)))
    with pytest.raises(wp.GradientError, match="what retain_grad kept"):
        earlier.backward()


class Segments:
    """The loss is 2 * sum(x**2), half of it from each tape. The later one may write `y` too."""

    def __init__(self, later_writes):
        self.x, self.y, self.later_writes = leaf(), zeros(3), later_writes

    def earlier(self):
        with wp.Tape() as self.first:
            run("square", self.x, self.y)
            self.own_loss = total(self.y)

    def later(self):
        with wp.Tape() as self.second:
            self.loss = total(self.y)
            if self.later_writes:
                self.y.zero_()

    def later_backward(self):
        self.y.grad.zero_()
        self.second.backward(self.loss)

    def earlier_backward(self):
        self.x.grad.zero_()
        self.first.backward(self.own_loss)

    def perform(self, plan, graphs):
        """Each part of the plan is a step's name, or a plan that one graph holds."""
        for part in plan:
            if isinstance(part, str):
                getattr(self, part)()
            else:
                wp.capture_launch(self.graph_of(part, graphs))

    def graph_of(self, plan, graphs):
        if str(plan) not in graphs:
            for part in plan:
                if not isinstance(part, str):
                    self.graph_of(part, graphs)
            graphs[str(plan)] = captured(self.perform, plan, graphs)
        return graphs[str(plan)]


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


def test_a_gradient_passes_from_a_captured_backward_of_a_tape_that_wrote(device):
    work = Segments(later_writes=True)
    work.perform(["earlier", "later", ["later_backward"], "earlier_backward"], {})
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
def test_a_graph_refuses_to_clear_what_the_next_segment_passed(device, plan, later_writes):
    work = Segments(later_writes)
    with pytest.raises(wp.GradientError, match="capture both backward passes in one graph"):
        work.perform(plan, {})
    seeds = {work.y: wp.clone(work.y.grad), work.own_loss: wp.ones(1)}
    wp.capture_launch(captured(lambda: work.first.backward(grads=seeds)))
    expect(work.x.grad, [4, 8, 12])


def test_a_child_graph_refuses_to_clear_what_the_next_segment_passed(device):
    work = Segments(later_writes=False)
    work.perform(["earlier", "later"], {})
    children = [captured(work.later_backward), captured(work.earlier_backward)]
    with pytest.raises(wp.GradientError, match="capture both backward passes in one graph"):
        captured(lambda: [wp.capture_launch(child) for child in children])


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


@wp.kernel
def store_where(chosen: wp.array[int], value: float, seed: wp.array[float]):
    if chosen[wp.tid()] != 0:
        seed[wp.tid()] = value


@wp.kernel
def add_to_first(seed: wp.array[float]):
    seed[0] += 4.0


@wp.kernel
def double_first(seed: wp.array[float]):
    seed[0] = 2.0 * seed[0]


def seed_where(chosen, value, seed):
    wp.launch(store_where, len(seed), [chosen, value, seed])


def left_with_ones():
    x, y = leaf(), zeros(3)
    tape, loss = differentiate_squares(x, y)
    x.grad.zero_()
    return x, y, tape, loss


@each_way
@pytest.mark.parametrize("value", [1.0, 5.0])
@pytest.mark.parametrize("chosen", [[0, 1, 0], [1, 1, 1], [0, 1]], ids=str)
@pytest.mark.parametrize("on_a_new_tape", [False, True])
def test_a_kernel_seeds_only_what_it_writes(device, perform, value, chosen, on_a_new_tape):
    x, y, tape, _ = left_with_ones()
    if on_a_new_tape:
        with wp.Tape() as tape:
            run("add_square", x, y)
    flags = wp.array(chosen, dtype=int)
    perform(lambda: seed_where(flags, value, y.grad[: len(chosen)]))
    written = [*chosen, 0][:3]
    expect(wp.clone(y.grad), [value if is_written else 1 for is_written in written])
    tape.backward()
    expect(x.grad, 2 * x.numpy() * value * written)


def test_a_kernel_seeds_only_what_it_adds_to(device):
    x, y, tape, _ = left_with_ones()
    wp.launch(add_to_first, 1, [y.grad])
    tape.backward()
    expect(x.grad, [8, 0, 0])


def test_what_a_kernel_may_have_read_and_written_back_is_refused(device):
    _, y, tape, loss = left_with_ones()
    wp.launch(double_first, 1, [y.grad])
    with pytest.raises(wp.GradientError, match="zero the tape after each backward"):
        tape.backward(loss)


@each_way
@pytest.mark.parametrize("in_a_child", [False, True])
def test_kernels_seed_one_element_for_each_backward(device, perform, in_a_child):
    x, y = leaf(), zeros(3)
    rows = [wp.array(row, dtype=int) for row in ([1, 0, 0], [0, 1, 0])]

    def passes():
        x.grad.zero_()
        with wp.Tape() as tape:
            run("add_square", x, y)
        for row in rows:
            seed_where(row, 1.0, y.grad)
            tape.backward()

    child = captured(passes)
    perform((lambda: wp.capture_launch(child)) if in_a_child else passes)
    expect(x.grad, [2, 4, 0])


def test_a_kernel_may_edit_what_the_next_segment_passed(device):
    work = Segments(later_writes=True)
    work.perform(["earlier", "later", "later_backward"], {})
    seed_where(wp.array([0, 1, 0], dtype=int), 3.0, work.y.grad)
    work.earlier_backward()
    expect(work.x.grad, [4, 16, 12])


def in_two_rounds_of_a_graph(function):
    captured_and_launched_twice(lambda: (function(), function()))


def in_a_child_twice(function):
    child = captured(function)
    captured_and_launched_twice(lambda: (wp.capture_launch(child), wp.capture_launch(child)))


def in_a_captured_loop(function):
    left = wp.zeros(1, dtype=int)

    def loop():
        left.fill_(3)
        wp.capture_while(left, lambda: (function(), run("count_down", left)))

    captured_and_launched_twice(loop)


def three_times(function):
    for _ in range(3):
        function()


each_repetition = pytest.mark.parametrize(
    "repeat",
    [
        three_times,
        captured_and_launched_twice,
        in_two_rounds_of_a_graph,
        in_a_child_twice,
        in_a_captured_loop,
    ],
)


def record_squares(x, y):
    with wp.Tape() as tape:
        run("add_square", x, y)
    return tape


def differentiate_total(y):
    with wp.Tape() as tape:
        loss = total(y)
    tape.backward(loss)


@each_repetition
@pytest.mark.parametrize("starts_from_zero", [False, True])
@pytest.mark.parametrize(
    ("readers", "counts"),
    [
        ([slice(None)], [1, 1, 1]),
        ([slice(None), slice(None)], [2, 2, 2]),
        ([slice(0, 2), slice(1, 3)], [1, 2, 1]),
        ([slice(1, 2)], [0, 1, 0]),
    ],
)
def test_a_sum_takes_only_what_this_steps_readers_passed(
    device, repeat, starts_from_zero, readers, counts
):
    x, y = leaf(), zeros(3)

    def step():
        x.grad.zero_()
        if starts_from_zero:
            y.zero_()
        tape = record_squares(x, y)
        for part in readers:
            differentiate_total(y[part])
        tape.backward()

    repeat(step)
    expect(x.grad, 2 * x.numpy() * counts)


@pytest.mark.parametrize("reader", ["eager", "graph", "child"])
@pytest.mark.parametrize("has_own_loss", [False, True])
def test_a_sum_takes_only_the_latest_of_a_readers_passes(device, reader, has_own_loss):
    x, y = leaf(), zeros(3)
    with wp.Tape() as tape:
        run("add_square", x, y)
        own_loss = total(y)
    graph = captured(differentiate_total, y)
    if reader == "child":
        graph = captured(wp.capture_launch, graph)
    for _ in range(3):
        x.grad.zero_()
        differentiate_total(y) if reader == "eager" else wp.capture_launch(graph)
        y.grad.numpy()
        tape.backward(own_loss if has_own_loss else None)
        expect(x.grad, 2 * x.numpy() * (1 + has_own_loss))


def test_a_step_leaves_no_seed_where_the_next_reader_does_not_reach(device):
    x, y, z = leaf(), zeros(3), zeros(3)
    for read, wanted in (
        (y[:1], [2, 0, 0]),
        (y[1:], [0, 4, 6]),
        (z, [2, 4, 6]),
        (y[2:], [0, 0, 6]),
    ):
        x.grad.zero_()
        with wp.Tape() as tape:
            run("add_square", x, y)
            run("add_square", x, z)
        differentiate_total(read)
        tape.backward()
        expect(x.grad, wanted)


def test_a_reader_still_adds_to_what_a_writer_left(device):
    x, y = leaf(), zeros(3)
    differentiate_squares(x, y)
    differentiate_total(y)
    expect(y.grad, [2, 2, 2])


@each_way
def test_a_sum_takes_what_both_a_reader_and_the_next_sum_passed(device, perform):
    x, y = leaf(), zeros(3)

    def segments():
        x.grad.zero_()
        first = record_squares(x, y)
        with wp.Tape() as reader:
            halfway = total(y)
        with wp.Tape() as last:
            run("add_square", x, y)
            loss = total(y)
        last.backward(loss)
        reader.backward(halfway)
        first.backward()

    perform(segments)
    expect(x.grad, 3 * 2 * x.numpy())


def test_a_reader_at_a_checkpoint_keeps_what_the_next_segment_passed(device):
    x, y = leaf(), zeros(3)
    y.assign(x.numpy() ** 2)
    differentiate_squares(x, y)
    y.assign(x.numpy() ** 2)
    differentiate_total(y)
    y.zero_()
    record_squares(x, y).backward()
    expect(x.grad, 3 * 2 * x.numpy())


@pytest.mark.parametrize("kernel", ["square", "add_square"])
def test_a_sum_that_may_be_of_a_checkpoint_or_of_the_last_step_is_refused(device, kernel):
    x, y, start = leaf(), zeros(3), wp.ones(3)

    def step():
        x.grad.zero_()
        wp.copy(y, start)
        with wp.Tape() as tape:
            run(kernel, x, y)
        differentiate_total(y)
        tape.backward()

    step()
    if kernel == "add_square":
        with pytest.raises(wp.GradientError, match="zero the tape after each backward"):
            step()
        y.grad.zero_()
    step()
    expect(x.grad, [2, 4, 6])


@wp.kernel
def halve(seed: wp.array[float]):
    seed[wp.tid()] = 0.5 * seed[wp.tid()]


@each_repetition
def test_a_kernel_may_scale_what_a_reader_passed_to_a_sum(device, repeat):
    x, y = leaf(), zeros(3)

    def step():
        x.grad.zero_()
        tape = record_squares(x, y)
        differentiate_total(y)
        wp.launch(halve, 3, [y.grad])
        tape.backward()

    if repeat is three_times:  # which has run the kernel by the time that backward comes
        with pytest.raises(wp.GradientError, match="zero the tape after each backward"):
            repeat(step)
    else:
        repeat(step)
        expect(x.grad, [1, 2, 3])


@wp.kernel
def copy_where(chosen: wp.array[int], values: wp.array[float], seed: wp.array[float]):
    if chosen[wp.tid()] != 0:
        seed[wp.tid()] = values[wp.tid()]


@pytest.mark.parametrize("budget", [None, 4096])
def test_a_differentiated_kernel_seeds_only_what_it_writes(device, budget):
    x, y, tape, _ = left_with_ones()
    chosen, values = wp.array([1, 1, 0], dtype=int), leaf([1, 5, 7])
    with wp.Tape(memory_budget=budget):
        wp.launch(copy_where, 3, [chosen, values, y.grad])
    tape.backward()
    expect(x.grad, [2, 20, 0])


@each_repetition
@pytest.mark.parametrize("in_a_view", [False, True])
@pytest.mark.parametrize("is_recorded", [False, True])
def test_no_repetition_adds_to_what_a_kernel_seeds(device, repeat, in_a_view, is_recorded):
    x, y, values = leaf(), zeros(3), leaf([3, 3, 3])
    chosen = wp.array([0, 1, 0], dtype=int)

    def step():
        tape = record_squares(x, y)
        seed = y.grad[:2] if in_a_view else y.grad
        with wp.Tape() if is_recorded else contextlib.nullcontext():
            wp.launch(copy_where, len(seed), [chosen, values, seed])
        x.grad.zero_()
        tape.backward()
        wp.copy(got, x.grad)
        differentiate_squares(x, y)

    got = wp.zeros(3)
    repeat(step)
    expect(got, [0, 12, 0])


@pytest.mark.parametrize("graph_holds", ["kernel", "backward too", "all", "a child"])
def test_what_a_captured_kernel_may_have_read_and_written_back_is_refused(device, graph_holds):
    x, y = leaf(), zeros(3)

    def seed_and_backward():
        wp.launch(double_first, 1, [y.grad])
        record_squares(x, y).backward()

    with pytest.raises(wp.GradientError, match="zero the tape after each backward"):
        if graph_holds == "all":
            wp.capture_launch(captured(lambda: (differentiate_squares(x, y), seed_and_backward())))
        elif graph_holds == "a child":
            child = captured(seed_and_backward)
            wp.capture_launch(
                captured(lambda: (differentiate_squares(x, y), wp.capture_launch(child)))
            )
        elif graph_holds == "backward too":
            differentiate_squares(x, y)
            wp.capture_launch(captured(seed_and_backward))
        else:
            tape, loss = differentiate_squares(x, y)
            wp.capture_launch(captured(wp.launch, double_first, 1, [y.grad]))
            tape.backward(loss)


@pytest.mark.parametrize("is_filled_by_a_parent", [False, True])
def test_a_captured_kernel_may_read_a_seed(device, is_filled_by_a_parent):
    x, y = leaf(), zeros(3)

    def seed_and_backward():
        x.grad.zero_()
        wp.launch(double_first, 1, [y.grad])
        record_squares(x, y).backward()

    graph = child = captured(seed_and_backward)
    if is_filled_by_a_parent:
        graph = captured(lambda: (y.grad.fill_(1.0), wp.capture_launch(child)))
    for _ in range(2):
        if not is_filled_by_a_parent:
            y.grad.fill_(1.0)
        wp.capture_launch(graph)
        expect(x.grad, [4, 4, 6])


@pytest.mark.parametrize("reads_again", [False, True])
def test_the_host_may_replace_what_a_reader_passed_to_a_sum(reads_again):
    with wp.ScopedDevice("cpu"):
        x, y, tape, _ = left_with_ones()
        differentiate_total(y[:1])
        y.grad.numpy()[:] = 5
        if reads_again:
            differentiate_total(y)
        tape.backward()
    expect(x.grad, 2 * x.numpy() * (5 + reads_again))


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


@each_repetition
def test_a_segment_may_pass_back_only_part_of_a_sum(device, repeat):
    x, y = leaf(), zeros(3)

    def segments():
        x.grad.zero_()
        y.zero_()
        first, second = record_squares(x, y), record_squares(x[:2], y[:2])
        differentiate_total(y)
        second.backward()
        first.backward()

    repeat(segments)
    expect(x.grad, 2 * x.numpy() * [2, 2, 1])


@wp.kernel
def add_to_each(seed: wp.array[float]):
    seed[wp.tid()] += 4.0


@wp.kernel
def sum_afresh(count: int, seed: wp.array[float]):
    seed[wp.tid()] = 0.0
    for _ in range(count):
        seed[wp.tid()] += 2.0


@wp.kernel
def take_and_replace(seed: wp.array[float], taken: wp.array[float]):
    taken[wp.tid()] = seed[wp.tid()]
    seed[wp.tid()] = 4.0


@each_repetition
@pytest.mark.parametrize(
    "seed",
    [
        lambda grad: wp.launch(add_to_each, 3, [grad]),
        lambda grad: [wp.launch(add_to_first, 1, [grad[i:]]) for i in range(3)],
        lambda grad: wp.launch(sum_afresh, 3, [2, grad]),
        lambda grad: wp.launch(take_and_replace, 3, [grad, wp.zeros(3)]),
    ],
)
def test_a_kernel_adds_to_no_earlier_steps_gradient(device, repeat, seed):
    x, y = leaf(), zeros(3)

    def step():
        x.grad.zero_()
        tape = record_squares(x, y)
        seed(y.grad)
        tape.backward()

    repeat(step)
    expect(x.grad, [8, 16, 24])


def test_a_graph_of_its_own_adds_to_no_earlier_steps_gradient(device):
    x, y, tape, _ = left_with_ones()
    wp.capture_launch(captured(wp.launch, add_to_each, 3, [y.grad]))
    tape.backward()
    expect(x.grad, [8, 16, 24])


@each_way
def test_a_kernel_may_add_to_what_the_next_segment_passed(device, perform):
    work = Segments(later_writes=True)

    def segments():
        work.perform(["earlier", "later", "later_backward"], {})
        wp.launch(add_to_each, 3, [work.y.grad])
        work.earlier_backward()

    perform(segments)
    expect(work.x.grad, [12, 24, 36])


@each_way
def test_a_seed_that_a_kernel_made_from_leftovers_is_refused(device, perform):
    x, y, _, _ = left_with_ones()
    with pytest.raises(wp.GradientError, match="zero the tape after each backward"):
        perform(lambda: (wp.launch(halve, 3, [y.grad]), record_squares(x, y).backward()))
