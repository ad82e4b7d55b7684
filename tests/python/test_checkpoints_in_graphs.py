"""One graph or one tape that runs each segment of a loop that is checkpointed by hand."""

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import jvp
from small_kernels import captured, expect, gradient, leaf, run, zeros

SEGMENTS = 4


@wp.kernel
def advance(before: wp.array[float], rate: wp.array[float], after: wp.array[float]):
    after[wp.tid()] = before[wp.tid()] + rate[0] * wp.sin(before[wp.tid()])


@wp.kernel
def restore_last(saved: wp.array2d[float], left: wp.array[int], state: wp.array[float]):
    state[wp.tid()] = saved[left[0] - 1, wp.tid()]


@wp.kernel
def add_one(seed: wp.array[float]):
    seed[wp.tid()] += 1.0


class Loop:
    """A segment steps through `path`, which numbers the arrays. Each segment has a loss."""

    def __init__(self, path=(0, 0, 0), size=3, rate=0.25):
        arrays = [zeros(size) for _ in range(max(path) + 1)]
        self.path = [arrays[index] for index in path]
        self.first, self.last = self.path[0], self.path[-1]
        self.rate, self.loss = leaf([rate]), zeros()
        self.start = wp.array(np.linspace(0.5, 1.5, size), dtype=float)
        self.saved, self.left = wp.zeros((SEGMENTS, size)), wp.zeros(1, dtype=int)

    def run(self):
        for before, after in zip(self.path, self.path[1:], strict=False):
            wp.launch(advance, len(before), [before, self.rate, after])

    def forward(self):
        self.rate.grad.zero_()
        wp.copy(self.first, self.start)
        for segment in range(SEGMENTS):
            wp.copy(self.saved[segment], self.first)
            self.run()
            wp.copy(self.first, self.last)
        self.left.fill_(SEGMENTS)

    def restore(self):
        wp.launch(restore_last, len(self.first), [self.saved, self.left, self.first])
        run("count_down", self.left)

    def record(self):
        with wp.Tape() as self.tape:
            self.run()
            run("total", self.last, self.loss)

    def backward(self):
        self.tape.backward(self.loss)

    def segment(self):
        self.record()
        self.backward()

    def carry(self):
        wp.copy(self.last.grad, self.first.grad)
        self.first.grad.zero_()

    def wanted(self, segments=SEGMENTS):
        """On one tape, with arrays of its own."""

        def loss_of(rate):
            state, loss = wp.clone(self.start), zeros()
            for _ in range(segments):
                for _ in self.path[1:]:
                    wp.launch(advance, len(state), [state, rate, state])
                run("total", state, loss)
            return loss

        return gradient(loss_of, leaf(self.rate.numpy())).numpy()


def sequence(*steps):
    return lambda: [step() for step in steps]


def as_graph(*steps):
    graph = captured(sequence(*steps))
    return lambda: wp.capture_launch(graph)


def restored_inside(work):
    return as_graph(work.restore, work.segment)


def restored_outside(work):
    return sequence(work.restore, as_graph(work.segment))


def restored_by_a_graph(work):
    return sequence(as_graph(work.restore), as_graph(work.segment))


def captured_after_a_warm_up(work):
    work.segment()
    return restored_outside(work)


def in_two_graphs(work):
    return sequence(as_graph(work.restore, work.record), as_graph(work.backward))


def in_two_graphs_restored_outside(work):
    return sequence(work.restore, as_graph(work.record), as_graph(work.backward))


def with_only_the_recording_captured(work):
    return sequence(as_graph(work.restore, work.record), work.backward)


def with_only_the_recording_captured_restored_outside(work):
    return sequence(work.restore, as_graph(work.record), work.backward)


def in_a_child(work):
    return as_graph(work.restore, as_graph(work.segment))


def in_a_child_restored_outside(work):
    return sequence(work.restore, as_graph(as_graph(work.segment)))


def in_a_body(work):
    always = wp.ones(1, dtype=int)
    return as_graph(lambda: wp.capture_if(always, sequence(work.restore, work.segment)))


def replayed(work):
    work.record()
    return sequence(work.restore, work.tape.replay, work.backward)


def recorded_again(work):
    return sequence(work.restore, work.segment)


STYLES = [
    restored_inside,
    restored_outside,
    restored_by_a_graph,
    captured_after_a_warm_up,
    in_two_graphs,
    in_two_graphs_restored_outside,
    with_only_the_recording_captured,
    with_only_the_recording_captured_restored_outside,
    in_a_child,
    in_a_child_restored_outside,
    in_a_body,
    replayed,
    recorded_again,
]
each_repeat = pytest.mark.parametrize("repeat", [as_graph, sequence])
each_style = pytest.mark.parametrize("style", STYLES)
each_path = pytest.mark.parametrize("path", [(0, 0, 0), (0, 1, 0), (0, 1, 2, 0)], ids=str)


def check_rounds(work, backward_loop):
    """The last segment of a round must take nothing from the round before."""
    for _ in range(2):
        work.forward()
        backward_loop()
        expect(work.rate.grad, work.wanted())


@each_style
@each_path
def test_each_run_takes_what_the_last_left_in_the_state(device, style, path):
    work = Loop(path)
    check_rounds(work, sequence(*SEGMENTS * [style(work)]))


@each_style
def test_a_large_state_is_passed_back_too(device, style):
    work = Loop(size=5000)
    check_rounds(work, sequence(*SEGMENTS * [style(work)]))


@pytest.mark.parametrize(
    "style", [restored_inside, restored_outside, in_two_graphs, in_a_child, in_a_body]
)
@each_path
@pytest.mark.parametrize("as_a_loop", [False, True])
def test_one_parent_may_run_all_the_segments(device, style, path, as_a_loop):
    work = Loop((0, 0, 0) if style is in_two_graphs else path)  # its tape must copy all it needs
    segment = style(work)
    steps = [lambda: wp.capture_while(work.left, segment)] if as_a_loop else SEGMENTS * [segment]
    check_rounds(work, as_graph(*steps))


@each_path
@pytest.mark.parametrize("starts_before_the_loop", [False, True])
def test_a_captured_loop_may_record_each_segment(device, path, starts_before_the_loop):
    work = Loop(path)
    segment = recorded_again(work)
    steps = [segment] * starts_before_the_loop + [lambda: wp.capture_while(work.left, segment)]
    check_rounds(work, as_graph(*steps))


@each_style
@each_path
@pytest.mark.parametrize("starts", [(1, 1, 1), (1, 2, 3, 1)], ids=str)
def test_a_training_loop_takes_nothing(device, style, path, starts):
    work = Loop(path)
    step = style(work)
    work.forward()
    for start in starts:
        work.rate.grad.zero_()
        work.left.fill_(start)
        step()
    expect(work.rate.grad, work.wanted(segments=1))


@each_repeat
@pytest.mark.parametrize("resets", ["inside", "outside", "never", "never, and looks"])
def test_a_training_loop_may_be_at_rest(device, resets, repeat):
    work = Loop(rate=0)
    work.forward()

    def reset():
        wp.copy(work.first, work.start)

    if repeat is sequence:
        work.record()
    inside = [work.segment] if repeat is as_graph else [work.tape.replay, work.backward]
    step = repeat(*[reset] * (resets == "inside"), *inside)
    for _ in range(3):
        work.rate.grad.zero_()
        if resets == "outside":
            reset()
        if resets == "never, and looks":
            work.first.numpy()
        step()
        expect(work.rate.grad, work.wanted(segments=1))


@pytest.mark.parametrize(
    "style", [restored_inside, restored_by_a_graph, in_two_graphs, in_a_child, in_a_body]
)
def test_a_captured_kernel_may_reset_a_state_at_rest(device, style):
    work = Loop(rate=0)
    work.forward()
    work.restore = lambda: wp.launch(restore_last, 3, [work.saved, work.left, work.first])
    step = style(work)
    for _ in range(3):
        work.rate.grad.zero_()
        step()
        expect(work.rate.grad, work.wanted(segments=1))


@pytest.mark.parametrize("style", [restored_inside, restored_outside, replayed])
def test_checkpoints_at_rest_are_refused(device, style):
    work = Loop(rate=0)
    with pytest.raises(wp.GradientError, match="next segment or an earlier step"):
        check_rounds(work, sequence(*SEGMENTS * [style(work)]))


def carried_outside(work):
    return sequence(restored_inside(work), work.carry)


def carried_by_a_graph(work):
    return sequence(restored_inside(work), as_graph(work.carry))


def carried_first(work):
    return as_graph(work.carry, work.restore, work.segment)


def carried_last(work):
    return as_graph(work.restore, work.segment, work.carry)


def carried_before_a_child(work):
    return as_graph(work.carry, restored_inside(work))


def carried_after_a_replay(work):
    return sequence(replayed(work), work.carry)


def carried_as_a_seed(work):
    seeds = {work.last: work.first.grad, work.loss: wp.ones(1)}
    passed = seeds[work.last] = wp.zeros_like(work.start)
    return as_graph(
        lambda: (wp.copy(passed, work.first.grad), work.first.grad.zero_()),
        work.restore,
        work.record,
        lambda: work.tape.backward(grads=seeds),
    )


CARRIERS = [
    carried_outside,
    carried_by_a_graph,
    carried_first,
    carried_last,
    carried_before_a_child,
    carried_as_a_seed,
]


@pytest.mark.parametrize("style", [*CARRIERS, carried_after_a_replay])
@pytest.mark.parametrize("path", [(0, 1), (0, 1, 2), (0, 1, 0, 1)], ids=str)
def test_the_caller_may_carry_the_gradient_to_the_last_array(device, style, path):
    work = Loop(path)
    zero = [work.first.grad.zero_, work.last.grad.zero_]
    check_rounds(work, sequence(*zero, *SEGMENTS * [style(work)]))


@pytest.mark.parametrize("style", CARRIERS)
@pytest.mark.parametrize("as_a_loop", [False, True])
def test_one_parent_may_carry_it_for_all_the_segments(device, style, as_a_loop):
    work = Loop((0, 1, 2))
    segment = style(work)
    steps = [lambda: wp.capture_while(work.left, segment)] if as_a_loop else SEGMENTS * [segment]
    check_rounds(work, as_graph(work.first.grad.zero_, work.last.grad.zero_, *steps))


@pytest.mark.parametrize("path", [(0, 1), (0, 1, 0, 1)], ids=str)
@pytest.mark.parametrize("restores_inside", [False, True])
def test_two_graphs_may_take_turns_with_a_pair_of_arrays(device, path, restores_inside):
    work, turns = Loop(path), []
    for _ in range(2):
        first = work.first
        args = [work.saved, work.left, first]
        restore = lambda args=args: (wp.launch(restore_last, 3, args), run("count_down", work.left))  # noqa: E731
        turns.append(
            as_graph(restore, work.segment)
            if restores_inside
            else sequence(restore, as_graph(work.segment))
        )
        work.path = work.path[::-1]
        work.first, work.last = work.last, first
    check_rounds(work, sequence(*SEGMENTS // 2 * turns))


@each_repeat
def test_a_kernel_may_add_each_segments_seed(device, repeat):
    work = Loop()

    def segment():
        with wp.Tape() as tape:
            work.run()
        wp.launch(add_one, 3, [work.last.grad])
        tape.backward()

    check_rounds(work, sequence(*SEGMENTS * [repeat(work.restore, segment)]))


@pytest.mark.parametrize("style", [restored_inside, restored_outside, replayed])
def test_only_the_last_state_may_have_a_loss(device, style):
    work = Loop()
    work.backward = lambda: work.tape.backward()
    segment = style(work)
    work.forward()
    work.last.grad.fill_(1.0)
    for _ in range(SEGMENTS):
        segment()
    expect(work.rate.grad, work.wanted() - work.wanted(SEGMENTS - 1))


@pytest.mark.parametrize("style", [restored_outside, replayed, recorded_again])
def test_a_view_that_the_host_keeps_may_restore_the_state(style):
    with wp.ScopedDevice("cpu"):
        work = Loop()
        view, segments = work.first.numpy(), list(range(SEGMENTS)) * 2
        work.restore = lambda: np.copyto(view, work.saved.numpy()[segments.pop()])
        check_rounds(work, sequence(*SEGMENTS * [style(work)]))


def in_a_branch(*steps):
    always = wp.ones(1, dtype=int)
    return as_graph(lambda: wp.capture_if(always, sequence(*steps)))


@pytest.mark.parametrize("repeat", [as_graph, sequence, in_a_branch])
@each_path
@pytest.mark.parametrize("seeds_by_kernel", [False, True])
def test_a_segment_may_have_a_tape_for_each_step(device, repeat, path, seeds_by_kernel):
    work = Loop(path)

    def segment():
        tapes = []
        for before, after in zip(work.path, work.path[1:], strict=False):
            with wp.Tape() as tape:
                wp.launch(advance, 3, [before, work.rate, after])
            tapes.append(tape)
        if seeds_by_kernel:
            wp.launch(add_one, 3, [work.last.grad])
        else:
            with tapes[-1]:
                run("total", work.last, work.loss)
        tapes.pop().backward(None if seeds_by_kernel else work.loss)
        for tape in reversed(tapes):
            tape.backward()

    check_rounds(work, sequence(*SEGMENTS * [repeat(work.restore, segment)]))


@each_repeat
@pytest.mark.parametrize("others", [restored_inside, recorded_again])
def test_the_first_segment_may_compute_its_own_start(device, repeat, others):
    work = Loop()
    start = leaf(work.start.numpy())

    def first():
        with wp.Tape() as work.tape:
            wp.copy(work.first, start)
            work.run()
            run("total", work.last, work.loss)
        work.backward()

    check_rounds(work, sequence(*(SEGMENTS - 1) * [others(work)], repeat(first)))


@pytest.mark.parametrize("has_else", [False, True])
def test_each_branch_may_have_a_tape(device, has_else):
    work, flags = Loop(), wp.zeros(2, dtype=int)

    def branches():
        wp.capture_if(flags, work.segment, work.segment if has_else else None)
        if not has_else:
            wp.capture_if(flags[1:], work.segment)

    segment = as_graph(work.restore, branches)
    steps = [
        sequence(lambda i=i: flags.assign([i % 2, 1 - i % 2]), segment) for i in range(SEGMENTS)
    ]
    check_rounds(work, sequence(*steps))


def test_a_loop_of_one_trip_passes_it_on(device):
    work, trips = Loop(), wp.zeros(1, dtype=int)

    def trip():
        with wp.Tape() as tape:
            work.run()
        wp.launch(add_one, 3, [work.last.grad])
        tape.backward()
        run("count_down", trips)

    loop = as_graph(lambda: trips.fill_(1), lambda: wp.capture_while(trips, trip))
    check_rounds(work, sequence(*SEGMENTS * [work.restore, loop]))


@wp.kernel
def add_sine(state: wp.array[float], force: wp.array[float]):
    force[wp.tid()] += wp.sin(state[wp.tid()])


@wp.kernel
def push(force: wp.array[float], rate: wp.array[float], state: wp.array[float]):
    state[wp.tid()] += rate[0] * force[wp.tid()]


@each_repeat
def test_a_sum_that_is_zeroed_before_each_segment_passes_nothing_back(device, repeat):
    work, force = Loop((0, 0)), zeros(3)

    def segment():
        with wp.Tape() as tape:
            wp.launch(add_sine, 3, [work.first, force])
            wp.launch(push, 3, [force, work.rate, work.first])
        tape.backward()

    steps = SEGMENTS * [work.restore, force.zero_, repeat(segment)]
    work.forward()
    work.last.grad.fill_(1.0)
    sequence(*steps)()
    expect(work.rate.grad, work.wanted() - work.wanted(SEGMENTS - 1))


@pytest.mark.parametrize("while_recording", [False, True])
def test_a_look_at_a_zeroed_sum_changes_nothing(device, while_recording):
    work, force = Loop((0, 0)), zeros(3)
    work.forward()
    work.last.grad.fill_(1.0)
    for _ in range(SEGMENTS):
        work.restore()
        force.zero_()
        assert while_recording or not force.numpy().any()
        with wp.Tape() as tape:
            assert not while_recording or not force.numpy().any()
            wp.launch(add_sine, 3, [work.first, force])
            wp.launch(push, 3, [force, work.rate, work.first])
        tape.backward()
    expect(work.rate.grad, work.wanted() - work.wanted(SEGMENTS - 1))


@pytest.mark.parametrize("while_recording", [False, True])
def test_numpy_may_restore_a_state_that_was_zeroed(while_recording):
    with wp.ScopedDevice("cpu"):
        work = Loop((0, 0))
        work.forward()
        saved = work.saved.numpy().copy()
        for checkpoint in saved[::-1]:
            work.first.zero_()
            if not while_recording:
                work.first.numpy()[:] = checkpoint
            with wp.Tape() as tape:
                if while_recording:
                    work.first.numpy()[:] = checkpoint
                work.run()
                run("total", work.last, work.loss)
            tape.backward(work.loss)
        expect(work.rate.grad, work.wanted())


def test_a_state_may_be_restored_on_a_tape_that_is_dropped(device):
    work = Loop((0, 0))
    work.forward()
    for _ in range(SEGMENTS):
        with wp.Tape():
            work.restore()
        work.segment()
    expect(work.rate.grad, work.wanted())


def test_numpy_may_edit_a_fill_that_the_tape_made():
    with wp.ScopedDevice("cpu"):
        x, y = leaf(), zeros(3)
        with wp.Tape() as tape:
            y.zero_()
            y.numpy()[1] = 5
            loss = wp.utils.array_inner(x, y, out=zeros())
        tape.backward(loss)
        expect(x.grad, [0, 5, 0])


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_a_graph_with_tangents_cannot_pass_them_on(device, is_checkpointed):
    work = Loop()

    def slope(_):
        work.rate.grad.zero_()
        work.segment()
        return work.rate.grad

    step = as_graph(work.restore, lambda: jvp(slope, [work.rate], [wp.ones(1)]))
    work.forward()
    step()
    if is_checkpointed:
        with pytest.raises(wp.GradientError, match="the tape after a checkpoint"):
            step()
    else:
        work.left.fill_(1)
        step()
        expect(work.rate.grad, work.wanted(segments=1))
