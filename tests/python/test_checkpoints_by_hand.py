"""A restored checkpoint passes the gradient on. A training loop that resets its state does not."""

import numpy as np
import pytest

import adjit as wp
from small_kernels import captured, expect, gradient, leaf, run, total, zeros

SEGMENTS = 3


@wp.kernel
def advance(before: wp.array[float], rate: wp.array[float], after: wp.array[float]):
    after[wp.tid()] = before[wp.tid()] + rate[0] * wp.sin(before[wp.tid()])


@wp.kernel
def add_one(seed: wp.array[float]):
    seed[wp.tid()] += 1.0


class Simulation:
    """Its state is updated in place, or swaps between two arrays. Each segment has a loss."""

    def __init__(self, steps=2, swaps=False, size=3, rate=0.25):
        self.steps, self.rate = steps, leaf([rate])
        self.start = wp.array(np.linspace(0.5, 1.5, size), dtype=float)
        self.pair = [zeros(size), zeros(size)] if swaps else 2 * [zeros(size)]
        self.saved = wp.zeros((SEGMENTS, size))

    def state(self, segment):
        return self.pair[segment * self.steps % 2]

    def run(self, segment):
        for step in range(segment * self.steps, (segment + 1) * self.steps):
            before, after = self.pair[step % 2], self.pair[1 - step % 2]
            wp.launch(advance, len(before), [before, self.rate, after])
        return self.state(segment + 1)

    def forward(self):
        wp.copy(self.state(0), self.start)
        for segment in range(SEGMENTS):
            wp.copy(self.saved[segment], self.state(segment))
            self.run(segment)

    def backward(self, segment, restore=wp.copy, seeds_by_kernel=False, budget=None):
        restore(self.state(segment), self.saved[segment])
        with wp.Tape(memory_budget=budget) as tape:
            end = self.run(segment)
            loss = None if seeds_by_kernel else total(end)
        if seeds_by_kernel:
            wp.launch(add_one, len(end), [end.grad])
        tape.backward(loss)

    def differentiate(self, **options):
        self.rate.grad.zero_()
        self.forward()
        for segment in reversed(range(SEGMENTS)):
            self.backward(segment, **options)

    def on_one_tape(self, segments=SEGMENTS):
        def loss_of(_):
            loss = zeros()
            wp.copy(self.state(0), self.start)
            for segment in range(segments):
                run("total", self.run(segment), loss)
            return loss

        return gradient(loss_of, self.rate).numpy()


def through_the_host(state, saved):
    state.assign(saved.numpy().copy())


def through_a_view(state, saved):
    if not state.device.is_cpu:
        pytest.skip("NumPy gets a copy")
    state.numpy()[:] = saved.numpy()


def with_rounding(state, saved):
    state.assign(np.nextafter(saved.numpy(), np.float32(9)))


@pytest.mark.parametrize("shape", [(2, False), (1, True), (2, True), (3, True), (2, False, 5000)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"restore": through_the_host},
        {"restore": through_a_view},
        {"restore": with_rounding},
        {"seeds_by_kernel": True},
        {"budget": 1 << 20},
    ],
)
def test_each_segment_takes_what_the_next_left_in_the_state(device, shape, options):
    work = Simulation(*shape)
    work.differentiate(**options)
    expect(work.rate.grad, Simulation(*shape).on_one_tape())


def test_each_segment_may_have_a_new_state_with_the_same_gradient(device):
    work, shared = Simulation(), wp.zeros(3)
    work.forward()
    for segment in reversed(range(SEGMENTS)):
        work.pair = 2 * [wp.zeros(3)]
        work.pair[0].grad = shared
        work.backward(segment)
    expect(work.rate.grad, Simulation().on_one_tape())


def test_a_loop_that_goes_on_and_looks_at_a_state_at_rest_takes_nothing(device):
    work = Simulation(rate=0)
    work.forward()
    for _ in range(3):
        work.rate.grad.zero_()
        work.backward(0, restore=lambda state, _: state.numpy())
        expect(work.rate.grad, Simulation(rate=0).on_one_tape(segments=1))


def test_windows_that_are_differentiated_one_by_one_pass_nothing_back(device):
    work = Simulation()
    work.forward()
    for _ in range(2):
        work.rate.grad.zero_()
        work.backward(0)
        expect(work.rate.grad, Simulation().on_one_tape(segments=1))
        work.backward(1, restore=lambda state, saved: None)


def test_the_last_segment_takes_nothing_from_the_round_before(device):
    work = Simulation()
    for _ in range(3):
        work.differentiate()
        expect(work.rate.grad, Simulation().on_one_tape())


@pytest.mark.parametrize("shape", [(2, False), (1, True), (2, True), (3, True)])
def test_one_graph_passes_it_on_too(device, shape):
    work = Simulation(*shape)
    graph = captured(work.differentiate)
    for _ in range(2):
        work.state(0).grad.zero_()
        wp.capture_launch(graph)
        expect(work.rate.grad, Simulation(*shape).on_one_tape())


def test_a_graph_that_cannot_pass_it_on_refuses(device):
    work = Simulation()
    with pytest.raises(wp.GradientError, match="the tape after a checkpoint"):
        wp.capture_launch(captured(lambda: work.differentiate(seeds_by_kernel=True)))


@pytest.mark.parametrize("in_a_parent", [False, True])
def test_each_segment_may_have_a_graph(device, in_a_parent):
    work = Simulation()
    work.forward()
    graphs = [captured(work.backward, segment) for segment in reversed(range(SEGMENTS))]

    def launch():
        for graph in graphs:
            wp.capture_launch(graph)

    wp.capture_launch(captured(launch)) if in_a_parent else launch()
    expect(work.rate.grad, Simulation().on_one_tape())


@pytest.mark.parametrize("graphs", [0, 1, 3])
@pytest.mark.parametrize("segments", [(0, 0, 0), (1, 2, 0)])
def test_a_loop_that_resets_its_state_takes_nothing(device, graphs, segments):
    work = Simulation()
    work.forward()

    def step(segment):
        work.rate.grad.zero_()
        work.backward(segment)

    if graphs == 1:
        wp.capture_launch(captured(lambda: [step(segment) for segment in segments]))
    for segment in segments if graphs != 1 else ():
        wp.capture_launch(captured(step, segment)) if graphs else step(segment)
    expect(work.rate.grad, Simulation().on_one_tape(segments=1))


def test_a_state_at_rest_cannot_tell(device):
    work = Simulation(rate=0)
    with pytest.raises(wp.GradientError, match="next segment or an earlier step"):
        work.differentiate()
    expect(work.rate.grad, 2 * np.sin(work.start.numpy()).sum())
