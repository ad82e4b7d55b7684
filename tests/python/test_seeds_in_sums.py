"""Seeds that a reader added to what an earlier backward left."""

import pytest

import adjit as wp
from seed_programs import (
    differentiate_squares,
    differentiate_total,
    each_repetition,
    each_way,
    left_with_ones,
    record_squares,
)
from small_kernels import captured, expect, leaf, run, total, zeros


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
