"""Checkpointing by hand where a segment has several tapes, arrays, graphs or bodies."""

import numpy as np
import pytest

import adjit as wp
from small_kernels import captured, expect, leaf, run, zeros

SEGMENTS = 4
SIZE = 3
RATE = 0.25


@wp.kernel
def advance(before: wp.array[float], rate: wp.array[float], after: wp.array[float]):
    """The test hides that it stores to every element."""
    if wp.tid() < SIZE:
        after[wp.tid()] = before[wp.tid()] + rate[0] * wp.sin(before[wp.tid()])


@wp.kernel
def add_sine(state: wp.array[float], force: wp.array[float]):
    force[wp.tid()] += wp.sin(state[wp.tid()])


@wp.kernel
def push(
    before: wp.array[float], force: wp.array[float], rate: wp.array[float], after: wp.array[float]
):
    after[wp.tid()] = before[wp.tid()] + rate[0] * force[wp.tid()]


@wp.kernel
def clear(values: wp.array[float]):
    values[wp.tid()] = 0.0


class Trajectory:
    """Its states are computed on the host. `restore` takes the one that `choose` put in a slot."""

    def __init__(self, steps=1, views=False):
        self.steps, self.rate, self.loss, self.force = steps, leaf([RATE]), zeros(), zeros(SIZE)
        rows = wp.zeros((3, SIZE), requires_grad=True)
        self.arrays = [rows[i] if views else zeros(SIZE) for i in range(3)]
        self.slot, self.states = wp.zeros(SIZE), [np.linspace(0.3, 0.7, SIZE)]
        for _ in range(SEGMENTS * steps):
            self.states.append(self.states[-1] + RATE * np.sin(self.states[-1]))
        for array in self.arrays:  # as a forward run does
            self.step(array, array)

    def choose(self, segment):
        self.slot.assign(self.states[segment * self.steps].astype(np.float32))

    def restore(self, index=0):
        wp.copy(self.arrays[index], self.slot)

    def step(self, before, after):
        wp.launch(advance, SIZE, [before, self.rate, after])

    def step_by_force(self, before, after):
        wp.launch(add_sine, SIZE, [before, self.force])
        wp.launch(push, SIZE, [before, self.force, self.rate, after])

    def differentiate(self, before=0, after=0):
        with wp.Tape() as tape:
            self.step(self.arrays[before], self.arrays[after])
            run("total", self.arrays[after], self.loss)
        tape.backward(self.loss)

    def wanted(self, first=0, last=SEGMENTS):
        """The derivative of each segment's loss, from the start of the first."""
        slope, found = 0.0, []
        for state in self.states[first * self.steps : last * self.steps]:
            slope = slope + np.sin(state) + RATE * np.cos(state) * slope
            found.append(slope.sum())
        return np.array(found[self.steps - 1 :: self.steps])

    def check_backward_loop(self, segment_of):
        for segment in reversed(range(SEGMENTS)):
            self.choose(segment)
            segment_of(segment)
        expect(self.rate.grad, self.wanted().sum())

    def check_training_loop(self, segment_of, starts=(0, 0, 2, 0)):
        for step, segment in enumerate(starts):
            self.rate.grad.zero_()
            if not step or segment != starts[step - 1]:
                self.choose(segment)
            segment_of(step)
            expect(self.rate.grad, self.wanted(segment, segment + 1))


def eagerly(*steps):
    return lambda: [step() for step in steps]


def as_graph(*steps):
    """It is captured at its first launch."""
    graphs = []

    def launch():
        if not graphs:
            graphs.append(captured(eagerly(*steps)))
        wp.capture_launch(graphs[0])

    return launch


def in_a_body(*steps, flag=None):
    flag = wp.ones(1, dtype=int) if flag is None else flag
    return as_graph(lambda: wp.capture_if(flag, eagerly(*steps)))


each_way = pytest.mark.parametrize("way", [eagerly, as_graph, in_a_body])
each_memory = pytest.mark.parametrize("views", [False, True])
each_loop = pytest.mark.parametrize(
    "check", [Trajectory.check_backward_loop, Trajectory.check_training_loop]
)


@each_loop
@each_memory
@pytest.mark.parametrize(
    "plan",
    [
        [(eagerly, 5)],
        [(as_graph, 5)],
        [(as_graph, 2), (eagerly, 3)],
        [(in_a_body, 3), (eagerly, 2)],
        [(in_a_body, 3), (as_graph, 2)],
        [(as_graph, 3), (as_graph, 1), (as_graph, 1)],
    ],
    ids=lambda plan: " ".join(f"{way.__name__}:{count}" for way, count in plan),
)
def test_one_tape_may_read_the_state_and_the_next_overwrite_it(device, check, views, plan):
    work, tapes = Trajectory(steps=2, views=views), {}
    state, middle, _ = work.arrays

    def reader():
        with wp.Tape() as tapes["reader"]:
            work.step(state, middle)

    def writer():
        with wp.Tape() as tapes["writer"]:
            work.step(middle, state)
            run("total", state, work.loss)

    backwards = [lambda: tapes["writer"].backward(work.loss), lambda: tapes["reader"].backward()]
    steps = iter([work.restore, reader, writer, *backwards])
    segment = eagerly(*[way(*[next(steps) for _ in range(count)]) for way, count in plan])
    check(work, lambda _: segment())


@each_way
@each_memory
@pytest.mark.parametrize("arrays", [2, 3])
def test_segments_may_take_turns_with_the_arrays(device, way, views, arrays):
    work = Trajectory(views=views)

    def segment_of(index):
        before, after = index % arrays, (index + 1) % arrays
        way(lambda: work.restore(before), lambda: work.differentiate(before, after))()

    work.check_backward_loop(segment_of)


def test_steps_that_take_turns_with_three_arrays_leave_each_other_no_seed(device):
    work = Trajectory()
    work.choose(0)
    work.restore()
    for step in range(SEGMENTS):
        work.rate.grad.zero_()
        work.differentiate(step % 3, (step + 1) % 3)
        expect(work.rate.grad, work.wanted(step, step + 1))


def zeroed_in_a_body(force):
    return in_a_body(force.zero_)


def zeroed_by_a_kernel(force):
    return lambda: wp.launch(clear, SIZE, [force])


def zeroed_by_a_copy(force):
    nothing = wp.zeros(SIZE)
    return lambda: wp.copy(force, nothing)


each_zeroing = pytest.mark.parametrize(
    "zeroed", [zeroed_in_a_body, zeroed_by_a_kernel, zeroed_by_a_copy, lambda force: force.zero_]
)


@each_zeroing
@pytest.mark.parametrize("all_segments", [eagerly, as_graph])
def test_a_sum_that_starts_anew_passes_nothing_back(device, zeroed, all_segments):
    work = Trajectory()
    state, zero = work.arrays[0], zeroed(work.force)
    saved = wp.array(np.array(work.states), dtype=float)
    zero()

    def segments():
        state.grad.fill_(1.0)
        for segment in reversed(range(SEGMENTS)):
            wp.copy(state, saved[segment])
            zero()
            with wp.Tape() as tape:
                work.step_by_force(state, state)
            tape.backward()

    all_segments(segments)()
    expect(work.rate.grad, work.wanted()[-1])


@each_zeroing
@each_loop
def test_a_sum_that_starts_anew_is_no_seed_beside_the_next_tapes(device, zeroed, check):
    work = Trajectory()
    (state, after, _), zero = work.arrays, zeroed(work.force)

    def segment_of(_):
        work.restore()
        zero()
        with wp.Tape() as first:
            work.step_by_force(state, after)
        with wp.Tape() as second:
            wp.copy(state, after)
            run("total", state, work.loss)
        second.backward(work.loss)
        first.backward()

    check(work, segment_of)


def branches(flags, body):
    """The first body whose flag is set runs, or else the last."""
    if len(flags) == 1:
        return body
    return lambda: wp.capture_if(flags, body, branches(flags[1:], body))


def one_after_another(flags, body):
    return lambda: [wp.capture_if(flags[i:], body) for i in range(len(flags))]


def taking_turns(flags, launch):
    def segment_of(index):
        flags.assign([int(i == index % len(flags)) for i in range(len(flags))])
        launch()

    return segment_of


each_form = pytest.mark.parametrize("form", [branches, one_after_another])


@each_form
@each_loop
@pytest.mark.parametrize("bodies, restores_inside", [(2, True), (3, True), (3, False)])
def test_bodies_that_hide_whose_gradient_it_is_are_refused(
    device, form, check, bodies, restores_inside
):
    work, flags = Trajectory(), wp.zeros(bodies, dtype=int)
    if restores_inside:
        launch = as_graph(form(flags, eagerly(work.restore, work.differentiate)))
    else:
        launch = as_graph(work.restore, form(flags, work.differentiate))
    with pytest.raises(wp.GradientError, match=r"(bodies|did not run).*in `grads`, or zero it"):
        check(work, taking_turns(flags, launch))


@each_form
@pytest.mark.parametrize("zeroes", [False, True])
def test_any_body_may_reset_the_state_to_the_same_start_or_zero_its_gradient(device, form, zeroes):
    work, flags = Trajectory(), wp.zeros(3, dtype=int)
    launch = as_graph(form(flags, eagerly(work.restore, work.differentiate)))
    launch = eagerly(*[work.arrays[0].grad.zero_] * zeroes, launch)
    work.check_training_loop(taking_turns(flags, launch), (0, 2, 0, 1) if zeroes else 4 * (0,))


@each_loop
def test_each_of_two_graphs_may_skip_its_body(device, check):
    work, flags = Trajectory(), wp.zeros(2, dtype=int)
    graphs = [in_a_body(work.differentiate, flag=flags[i:]) for i in range(2)]
    check(work, taking_turns(flags, eagerly(work.restore, *graphs)))
