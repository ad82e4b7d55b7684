"""A checkpoint is told from a reset by its values, however few of them move."""

import numpy as np
import pytest

import adjit as wp
from small_kernels import captured, expect, leaf, zeros

SIZE = 20_000
SEGMENTS = 3


@wp.kernel
def grow(before: wp.array[float], rate: wp.array[float], after: wp.array[float]):
    """A cell that holds one is at rest."""
    value = before[wp.tid()]
    after[wp.tid()] = value + rate[0] * wp.sin(value - 1.0)


@wp.kernel
def listen(field: wp.array[float], at: int, heard: wp.array[float]):
    heard[wp.tid()] += field[at]


class Pulse:
    """A field that is at rest but for one cell. `heard` sums that over all runs."""

    def __init__(self, at, steps, swaps):
        self.at, self.steps, self.rate, self.heard = at, steps, leaf([0.25]), zeros()
        self.pair = [zeros(SIZE), zeros(SIZE)] if swaps else 2 * [zeros(SIZE)]
        self.saved = wp.ones((SEGMENTS, SIZE))
        self.saved[0, at : at + 1].fill_(1.5)
        wp.copy(self.pair[0], self.saved[0])
        for segment in range(1, SEGMENTS):
            wp.copy(self.saved[segment], self.run(segment - 1))

    def run(self, segment):
        for step in range(segment * self.steps, (segment + 1) * self.steps):
            before, after = self.pair[step % 2], self.pair[1 - step % 2]
            wp.launch(grow, SIZE, [before, self.rate, after])
        return after

    def backward(self, segment, start):
        state = self.pair[segment * self.steps % 2]
        wp.launch(grow, SIZE, [self.saved[start], wp.zeros(1), state])
        with wp.Tape() as tape:
            end, loss = self.run(segment), zeros()
            wp.launch(listen, 1, [end, self.at, loss])
            wp.launch(listen, 1, [end, self.at, self.heard])
        tape.backward(loss)

    def wanted(self, segments):
        value, slope, found = 1.5, 0.0, 0.0
        for step in range(1, segments * self.steps + 1):
            slope += np.sin(value - 1) + 0.25 * np.cos(value - 1) * slope
            value += 0.25 * np.sin(value - 1)
            found += slope * (step % self.steps == 0)
        return [found]


def eagerly(function):
    function()


def in_a_graph(function):
    wp.capture_launch(captured(function))


each_way = pytest.mark.parametrize("perform", [eagerly, in_a_graph])
each_cell = pytest.mark.parametrize("at", [0, 1, 4097, SIZE - 1])
each_shape = pytest.mark.parametrize(
    "shape", [(2, False), (1, True), (2, True), (3, True)], ids=str
)


@each_way
@each_cell
@each_shape
def test_one_cell_shows_a_checkpoint(device, perform, at, shape):
    work = Pulse(at, *shape)
    perform(lambda: [work.backward(each, each) for each in reversed(range(SEGMENTS))])
    expect(work.rate.grad, work.wanted(SEGMENTS))


@each_way
@each_cell
@each_shape
def test_one_cell_shows_a_reset(device, perform, at, shape):
    work = Pulse(at, *shape)
    perform(lambda: [(work.rate.grad.zero_(), work.backward(each, 0)) for each in range(3)])
    expect(work.rate.grad, work.wanted(1))


def test_one_cell_shows_a_checkpoint_beside_a_sum_that_starts_anew(device):
    work = Pulse(at=1, steps=2, swaps=False)
    for segment in reversed(range(SEGMENTS)):
        work.heard.assign([0.0])
        work.backward(segment, segment)
    expect(work.rate.grad, work.wanted(SEGMENTS))


@wp.struct
class Particle:
    tag: wp.int16
    place: wp.vec2
    mass: wp.float64


@wp.kernel
def drift(particles: wp.array[Particle], rate: wp.array[float]):
    each = particles[wp.tid()]
    each.place *= rate[0]
    particles[wp.tid()] = each


@wp.kernel
def add_place(particles: wp.array[Particle], at: int, loss: wp.array[float]):
    loss[0] += particles[at].place[1]


@pytest.mark.parametrize("stride", [1, 2])
def test_one_field_of_a_struct_shows_a_checkpoint(device, stride):
    count, at, rate = 3000, 1234, leaf([2])
    state = wp.zeros(stride * count, dtype=Particle, requires_grad=True)[::stride]
    values = np.zeros_like(state.numpy())
    values["mass"] = np.inf
    for place in (2, 1):
        values["place"][at, 1] = place
        state.assign(values)
        with wp.Tape() as tape:
            loss = zeros()
            wp.launch(drift, count, [state, rate])
            wp.launch(add_place, 1, [state, at, loss])
        tape.backward(loss)
    expect(rate.grad, [1 + 2 * 2])
