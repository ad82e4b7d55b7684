"""What the tests of seeds share."""

import pytest

import adjit as wp
from small_kernels import captured, leaf, run, total, zeros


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


def eagerly(function):
    function()


def captured_and_launched_twice(function):
    graph = captured(function)
    wp.capture_launch(graph)
    wp.capture_launch(graph)


each_way = pytest.mark.parametrize("perform", [eagerly, captured_and_launched_twice])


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


def left_with_ones():
    x, y = leaf(), zeros(3)
    tape, loss = differentiate_squares(x, y)
    x.grad.zero_()
    return x, y, tape, loss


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


@wp.kernel
def halve(seed: wp.array[float]):
    seed[wp.tid()] = 0.5 * seed[wp.tid()]
