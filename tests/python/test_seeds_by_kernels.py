"""A kernel seeds what it stores or adds, and nothing that an earlier backward left."""

import contextlib

import pytest

import adjit as wp
from seed_programs import (
    Segments,
    differentiate_squares,
    differentiate_total,
    each_repetition,
    each_way,
    halve,
    left_with_ones,
    record_squares,
    three_times,
)
from small_kernels import captured, expect, leaf, run, zeros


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


@pytest.mark.parametrize("in_a_child", [False, True])
def test_a_graph_of_its_own_adds_to_no_earlier_steps_gradient(device, in_a_child):
    x, y, tape, _ = left_with_ones()
    graph = captured(wp.launch, add_to_each, 3, [y.grad])
    wp.capture_launch(captured(wp.capture_launch, graph) if in_a_child else graph)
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
