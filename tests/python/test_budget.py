"""Tapes with a memory budget, held against the same programs on tapes without one."""

import re

import numpy as np
import pytest

import adjit as wp

CELLS = 64
FIELD = 8 * CELLS
START = np.linspace(0.1, 0.9, CELLS)

Floats = wp.array[wp.float64]
Ints = wp.array[int]


@wp.kernel
def advance(u: Floats, rate: Floats, out: Floats):
    i = wp.tid()
    out[i] = u[i] + 0.01 * wp.sin(rate[i] * u[i - 1])


@wp.kernel
def advance_in_place(u: Floats, rate: Floats):
    i = wp.tid()
    u[i] = u[i] + 0.01 * wp.sin(rate[i] * u[i])


@wp.kernel
def advance_row(states: wp.array2d[wp.float64], t: int, rate: Floats):
    i = wp.tid()
    states[t + 1, i] = states[t, i] + 0.01 * wp.sin(rate[i] * states[t, i - 1])


@wp.kernel
def add_squares(u: Floats, loss: Floats):
    loss[0] += u[wp.tid()] ** 2.0


@wp.kernel
def scatter(u: Floats, out: Floats):
    i = wp.tid()
    out[(7 * i) % CELLS] += 0.5 * u[i]
    out[i] += 0.5 * wp.sin(u[i])


@wp.kernel
def take_largest(u: Floats, largest: Floats):
    wp.atomic_max(largest, 0, u[wp.tid()])


@wp.kernel
def shuffle(u: Floats, counter: Ints, out: Floats):
    out[wp.atomic_add(counter, 0, 1)] = wp.sin(u[wp.tid()])


@wp.kernel
def settle(u: Floats, rate: Floats):
    i = wp.tid()
    trips = int(0)
    while trips < 1 + i % 3:
        u[i] = u[i] + 0.01 * wp.sin(rate[i] * u[i])
        trips += 1


def launch(kernel, *arguments, dim=CELLS):
    wp.launch(kernel, dim, inputs=arguments)


def field(**options):
    return wp.zeros(CELLS, dtype=wp.float64, **options)


def ping_pong(u, rate, loss, steps):
    other = field()
    for _ in range(steps):
        launch(advance, u, rate, other)
        u, other = other, u
    launch(add_squares, u, loss)


def in_place(u, rate, loss, steps):
    for _ in range(steps):
        launch(advance_in_place, u, rate)
    launch(add_squares, u, loss)


def fresh_arrays(u, rate, loss, steps):
    for step in range(steps):
        out = wp.empty_like(u, requires_grad=step % 3 > 0)
        launch(advance, u, rate, out)
        u = out
    launch(add_squares, u, loss)


def partial_writes(u, rate, loss, steps):
    """The last cells keep their first values, and the loss takes a term at each step."""
    other = wp.clone(u)
    for _ in range(steps):
        launch(advance, u, rate, other, dim=CELLS - 5)
        u, other = other, u
        launch(add_squares, u, loss)


def copies_and_sums(u, rate, loss, steps):
    for _ in range(steps):
        spread = field(requires_grad=True)
        launch(scatter, u, spread)
        u = wp.clone(spread)
        u[:3].fill_(0.25)
        launch(advance_in_place, u, rate)
    launch(add_squares, u, loss)


def uneven_loops(u, rate, loss, steps):
    for _ in range(steps):
        launch(settle, u, rate)
    launch(add_squares, u, loss)


def looked_at(u, rate, loss, steps):
    other = field()
    for step in range(steps):
        launch(advance, u, rate, other)
        u, other = other, u
        if step % 7 == 0:
            assert np.isfinite(u.numpy()).all()
    launch(add_squares, u, loss)


def always_mapped(u, rate, loss, steps):
    views = [u.numpy(), rate.numpy()]
    ping_pong(u, rate, loss, steps)
    del views


def ring_of_rows(u, rate, loss, steps):
    ring = wp.zeros((3, CELLS), dtype=wp.float64)
    wp.copy(ring[0], u)
    for step in range(steps):
        launch(advance, ring[step % 3], rate, ring[(step + 1) % 3])
    launch(add_squares, ring[steps % 3], loss)


class Run:
    def __init__(self, program, steps, budget):
        self.start = wp.array(START, requires_grad=True)
        self.rate = wp.array(1 + START, requires_grad=True)
        self.loss = wp.zeros(1, dtype=wp.float64, requires_grad=True)
        self.tape = wp.Tape(memory_budget=budget)
        with self.tape:
            program(wp.clone(self.start), self.rate, self.loss, steps)

    def gradients(self):
        self.tape.zero()
        self.tape.backward(self.loss)
        return np.concatenate([self.start.grad.numpy(), self.rate.grad.numpy()])


def least_budget(program, steps):
    with pytest.raises(wp.GradientError, match="budget is too small") as refusal:
        Run(program, steps, 0).gradients()
    return int(re.search(r"at least (\d+) bytes", str(refusal.value))[1])


def check(program, steps, budget):
    expected = Run(program, steps, None).gradients()
    run = Run(program, steps, budget)
    assert np.count_nonzero(expected) > CELLS
    np.testing.assert_allclose(run.gradients(), expected, rtol=1e-11)
    assert run.tape.held_bytes <= run.tape.peak_bytes <= budget
    return run


LOOPS = [
    ping_pong,
    in_place,
    fresh_arrays,
    partial_writes,
    copies_and_sums,
    uneven_loops,
    looked_at,
    always_mapped,
    ring_of_rows,
]


@pytest.mark.parametrize("program", LOOPS)
def test_a_long_loop_fits_in_a_budget_that_does_not_grow_with_it(device, program):
    least = least_budget(program, 100)
    assert least == least_budget(program, 40)
    run = check(program, 100, 3 * least + 10 * FIELD)
    assert 0 < run.tape.recomputed_launches < 4 * len(run.tape.launches)
    assert Run(program, 100, None).tape.held_bytes > run.tape.memory_budget


@pytest.mark.parametrize("program", LOOPS)
def test_the_budget_that_a_refusal_names_is_the_least_that_works(device, program):
    least = least_budget(program, 20)
    check(program, 20, least)
    with pytest.raises(wp.GradientError, match=f"at least {least} bytes"):
        Run(program, 20, least - 1).gradients()


@pytest.mark.parametrize("program", LOOPS)
def test_an_ample_budget_recomputes_nothing(device, program):
    assert check(program, 20, 2**24).tape.recomputed_launches == 0


def test_a_refusal_leaves_the_results_and_the_gradients(device):
    run = Run(ping_pong, 30, FIELD)
    assert run.loss.numpy() == pytest.approx(Run(ping_pong, 30, None).loss.numpy())
    run.rate.grad.fill_(7.0)
    with pytest.raises(wp.GradientError, match="recomputes far less with"):
        run.tape.backward(run.loss)
    assert (run.rate.grad.numpy() == 7).all()


@pytest.mark.parametrize(("fields", "sweeps"), [(64, 2), (16, 4), (8, 8)])
def test_recomputation_follows_the_binomial_schedule(device, fields, sweeps):
    run = check(ping_pong, 1000, fields * FIELD)
    assert 900 < run.tape.recomputed_launches <= sweeps * 1000


def test_the_budget_holds_at_every_step_of_the_recording(device):
    rate = wp.array(START, requires_grad=True)
    u = wp.array(START)
    with wp.Tape(memory_budget=8 * FIELD) as tape:
        for _ in range(50):
            out = field(requires_grad=True)
            launch(advance, u, rate, out)
            u = out
            assert tape.held_bytes <= 8 * FIELD
    assert tape.held_bytes == 8 * FIELD
    assert len(tape.gradients) == 2


def test_a_history_that_the_caller_keeps_costs_nothing(device):
    states = wp.zeros((41, CELLS), dtype=wp.float64, requires_grad=True)

    def by_views(u, rate, loss, steps):
        wp.copy(states[0], u)
        for t in range(steps):
            launch(advance, states[t], rate, states[t + 1])
        launch(add_squares, states[steps], loss)

    def by_index(u, rate, loss, steps):
        wp.copy(states[0], u)
        for t in range(steps):
            launch(advance_row, states, t, rate)
        launch(add_squares, states[steps], loss)

    assert check(by_views, 40, 2 * FIELD).tape.recomputed_launches == 0
    assert check(by_index, 40, 43 * FIELD).tape.log_bytes == 40 * FIELD


def test_a_launch_that_uses_an_atomic_keeps_its_outputs(device):
    counters = []

    def shuffled(u, rate, loss, steps):
        for step in range(steps):
            launch(advance_in_place, u, rate)
            if step == steps // 2:
                out = field()
                counters.append(wp.zeros(1, dtype=int))
                launch(shuffle, u, counters[-1], out)
                u, rate = out, wp.full(CELLS, 1.5, dtype=wp.float64)
        launch(add_squares, u, loss)

    with pytest.raises(wp.GradientError, match="'shuffle' uses the result of an atomic"):
        Run(shuffled, 20, 0).gradients()
    assert check(shuffled, 20, least_budget(shuffled, 20)).tape.recomputed_launches > 20
    assert [counter.numpy()[0] for counter in counters] == [CELLS] * len(counters)


def test_an_extremum_of_sums_is_found_among_the_bits_that_it_saw(device):
    def largest(u, rate, loss, steps):
        in_place(u, rate, field(), steps)
        spread = field()
        launch(scatter, u, spread)
        launch(take_largest, spread, loss)
        launch(add_squares, u, loss)
        spread.zero_()

    def largest_of_exact(u, rate, loss, steps):
        in_place(u, rate, field(), steps)
        launch(take_largest, u, loss)
        launch(add_squares, u, loss)
        u.zero_()

    for program in (largest, largest_of_exact):
        check(program, 10, least_budget(program, 10))


def test_inputs_that_change_during_the_recording_are_kept(device):
    def forced(u, rate, loss, steps):
        force = field()
        for step in range(steps):
            if step % 3 == 0:
                force.assign(np.cos(step + START))
            elif step % 3 == 1:
                wp.launch(advance_in_place, CELLS, [force, rate], record_tape=False)
            elif force.device.is_cpu:
                force.numpy()[:5] = step
            launch(advance_in_place, u, force)
            launch(advance_in_place, u, rate)
        launch(add_squares, u, loss)

    check(forced, 12, least_budget(forced, 12))


@pytest.mark.parametrize("program", [ping_pong, fresh_arrays, copies_and_sums, ring_of_rows])
def test_backward_again_then_stale_then_replayed(device, program):
    budget = least_budget(program, 30) + 4 * FIELD
    runs = [Run(program, 30, None), Run(program, 30, budget)]
    first = runs[1].gradients()
    np.testing.assert_allclose(runs[1].gradients(), first, rtol=1e-11)
    runs[0].gradients()
    for run in runs:
        run.rate.assign(2 - START)
        with pytest.raises(wp.GradientError, match="stale"):
            run.gradients()
        for _ in range(2):
            run.loss.zero_()
            run.tape.replay()
    np.testing.assert_allclose(runs[1].gradients(), runs[0].gradients(), rtol=1e-11)
    assert runs[1].tape.peak_bytes <= budget


def test_an_input_may_be_overwritten_before_backward(device):
    expected = Run(fresh_arrays, 30, None).gradients()
    run = Run(fresh_arrays, 30, 10 * FIELD)
    run.start.zero_()
    run.rate.zero_()
    np.testing.assert_allclose(run.gradients(), expected, rtol=1e-11)
    assert not run.rate.numpy().any()
    assert run.tape.peak_bytes <= 10 * FIELD


def test_a_seed_stays_when_its_array_is_dropped(device):
    def seeded(u, rate, loss, steps):
        out = field(requires_grad=True)
        launch(advance, u, rate, out)
        out.grad.fill_(1.0)
        fresh_arrays(out, rate, loss, steps)

    runs = [Run(seeded, 20, budget) for budget in (None, 10 * FIELD)]
    for run in runs:
        run.tape.backward(run.loss)
    np.testing.assert_allclose(runs[1].rate.grad.numpy(), runs[0].rate.grad.numpy(), rtol=1e-11)


def test_a_budget_is_refused_in_a_graph(device):
    with wp.ScopedCapture() as capture:
        run = Run(ping_pong, 3, 2**20)
    wp.capture_launch(capture.graph)
    with pytest.raises(wp.GradientError, match="cannot record in a graph"):
        run.gradients()
    run = Run(ping_pong, 3, 2**20)
    with wp.ScopedCapture(), pytest.raises(wp.GradientError, match="cannot be captured"):
        run.tape.backward(run.loss)


def test_the_budget_is_a_number_of_bytes():
    assert wp.Tape().memory_budget is None
    assert wp.Tape(memory_budget=float("inf")).memory_budget is None
    tape = wp.Tape(memory_budget=1e6)
    tape.reset()
    assert tape.memory_budget == 1_000_000
    for wrong in (-1, float("nan")):
        with pytest.raises(ValueError, match="zero or more bytes"):
            wp.Tape(memory_budget=wrong)
    with pytest.raises(TypeError, match="a number of bytes"):
        wp.Tape(memory_budget="1 GiB")
