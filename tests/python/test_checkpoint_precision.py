"""A checkpoint that has lost digits is never taken for a reset."""

import numpy as np
import pytest

import adjit as wp
from small_kernels import captured, leaf, run, zeros

each_size = pytest.mark.parametrize("size", [1, 3, 40, 5000])
each_way = pytest.mark.parametrize("in_a_graph", [False, True])


@wp.kernel
def advance(state: wp.array[float], rate: wp.array[float]):
    state[wp.tid()] += rate[0] * wp.sin(state[wp.tid()])


class Segment:
    """One step from values that the host gives."""

    def __init__(self, size, rate, in_a_graph=False, has_loss=True):
        self.state, self.rate = zeros(size), leaf([rate])
        self.loss = zeros() if has_loss else None
        self.graph = captured(self.differentiate) if in_a_graph else None

    def differentiate(self):
        with wp.Tape() as tape:
            wp.launch(advance, len(self.state), [self.state, self.rate])
            if self.loss is not None:
                run("total", self.state, self.loss)
        tape.backward(self.loss)

    def start_from(self, values):
        self.state.assign(values.astype(np.float32))
        wp.capture_launch(self.graph) if self.graph else self.differentiate()


def two_states(size, rate):
    first = np.linspace(0.7137, 1.5, size)
    return first, first + rate * np.sin(first)


def as_float16(values):
    return values.astype(np.float16)


def as_bfloat16(values):
    return (values.astype(np.float32).view(np.uint32) + 0x8000 & 0xFFFF0000).view(np.float32)


def with_two_decimals(values):
    return values.round(2)


def check_is_refused(work, stored, rate):
    first, second = two_states(len(work.state), rate)
    work.start_from(stored(second))
    with pytest.raises(wp.GradientError, match=r"has lost digits.*in `grads`, or zero it"):
        work.start_from(stored(first))


@each_way
@each_size
@pytest.mark.parametrize("stored", [as_float16, as_bfloat16])
@pytest.mark.parametrize("rate", [0.25, 1e-2, 1e-4])
def test_a_checkpoint_of_16_bits_is_refused(device, in_a_graph, size, stored, rate):
    check_is_refused(Segment(size, rate, in_a_graph), stored, rate)


@each_way
@pytest.mark.parametrize("size", [40, 5000])
def test_a_run_that_ends_much_nearer_than_it_started_is_refused(device, in_a_graph, size):
    check_is_refused(Segment(size, 0.25, in_a_graph), with_two_decimals, 0.25)


@each_way
@each_size
def test_with_no_other_seed_a_checkpoint_may_have_16_bits(device, in_a_graph, size):
    work = Segment(size, 0.25, in_a_graph, has_loss=False)
    first, second = (as_float16(each).astype(float) for each in two_states(size, 0.25))
    work.state.grad.fill_(1.0)
    work.start_from(second)
    work.start_from(first)
    wanted = np.sin(second) + (1 + 0.25 * np.cos(second)) * np.sin(first)
    np.testing.assert_allclose(work.rate.grad.numpy(), wanted.sum(), rtol=1e-4)


def test_one_scalar_that_ends_near_the_last_start_is_not_taken_for_a_checkpoint(device):
    work, (first, second) = Segment(1, 0.25), two_states(1, 0.25)
    work.start_from(second + 5e-5)
    with pytest.raises(wp.GradientError, match="next segment or an earlier step"):
        work.start_from(first)


@each_size
@pytest.mark.parametrize(
    "starts, rate",
    [("the same", 0.25), ("the same", 1e-3), ("random", 0.25), ("random", 1e-3), ("uniform", 0.25)],
)
def test_a_loop_that_assigns_its_state_takes_nothing(device, size, starts, rate):
    work, random = Segment(size, rate), np.random.default_rng(0)
    for _ in range(100):
        drawn = random.uniform(0.5, 1.5, size if starts == "random" else 1)
        start = np.broadcast_to(1.1 if starts == "the same" else drawn, size)
        work.rate.grad.zero_()
        work.start_from(start)
        np.testing.assert_allclose(work.rate.grad.numpy(), np.sin(start).sum(), rtol=1e-4)
