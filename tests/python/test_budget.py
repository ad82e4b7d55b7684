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


def filled_arrays(u, rate, loss, steps):
    """The last cells keep the fill, whose element is of two numbers."""
    for step in range(steps):
        out = wp.full(CELLS // 2, wp.vec2d(0.25, 0.01 * step)).view(wp.float64).flatten()
        launch(advance, u, rate, out[:-3], dim=CELLS - 3)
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


def budget_named_by(work):
    with pytest.raises(wp.GradientError, match="budget is too small") as refusal:
        work()
    least, kib = re.search(r"at least (\d+) bytes(?: \((\S+) KiB)?", str(refusal.value)).groups()
    assert 0 <= float(kib) - int(least) / 1024 < 0.01 if kib else not 1024 <= int(least) < 2**20
    return int(least)


def least_budget(program, steps):
    return budget_named_by(lambda: Run(program, steps, 0).gradients())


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
    filled_arrays,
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


def test_a_tape_that_is_over_its_budget_cannot_replay(device):
    def uploads(u, rate, loss, steps):
        for _ in range(steps):
            u, before = wp.array(START), u
            launch(scatter, before, u)

    tape = Run(uploads, 3, 0).tape
    with pytest.raises(wp.Error, match="cannot replay, since its memory budget"):
        tape.replay()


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


@wp.kernel
def classify(u: Floats, classes: Ints, clock: Ints):
    i = wp.tid()
    clock[i] += 1
    if u[i] > 0.5:
        classes[i] += 1


@wp.kernel
def advance_by_class(u: Floats, classes: Ints, clock: Ints, rate: Floats):
    i = wp.tid()
    u[i] += 0.01 * wp.sin(rate[i] * u[i] + wp.float64(classes[i] + clock[i]))


@pytest.mark.parametrize(("scatters", "kept_per_step"), [(False, 0), (True, 4 * CELLS)])
def test_only_integers_that_follow_from_shared_sums_are_kept(device, scatters, kept_per_step):
    def classified(u, rate, loss, steps):
        classes, clock = wp.zeros(CELLS, dtype=int), wp.zeros(CELLS, dtype=int)
        for _ in range(steps):
            if scatters:
                u, before = field(), u
                launch(scatter, before, u)
            launch(classify, u, classes, clock)
            launch(advance_by_class, u, classes, clock, rate)
        launch(add_squares, u, loss)

    least = least_budget(classified, 20)
    assert least - least_budget(classified, 10) == 10 * kept_per_step
    check(classified, 20, least)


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


@pytest.mark.parametrize("program", [ping_pong, filled_arrays, copies_and_sums, ring_of_rows])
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


def test_inputs_that_are_dropped_after_backward_count_for_the_next(device):
    budget = least_budget(ping_pong, 10)
    run = check(ping_pong, 10, budget)
    run.start = run.rate = None
    assert run.tape.held_bytes == 4 * FIELD  # with their gradients
    assert run.tape.peak_bytes <= budget
    assert budget_named_by(lambda: run.tape.backward(run.loss)) == budget + 4 * FIELD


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


@wp.kernel
def crowd(grid: wp.uint64, x: wp.array[wp.vec3], out: wp.array[wp.vec3]):
    i = wp.tid()
    push = wp.vec3()
    for j in wp.hash_grid_query(grid, x[i], 0.5):
        push += wp.max(0.25 - wp.length_sq(x[i] - x[j]), 0.0) * (x[i] - x[j])
    out[i] = x[i] + 0.2 * push


def test_a_grid_that_is_built_at_each_step_and_a_scan_are_followed(device):
    def differentiate(budget):
        x = start = wp.array(np.random.default_rng(0).random((40, 3)), wp.vec3, requires_grad=True)
        grid = wp.HashGrid(2, 2, 2)
        with wp.Tape(memory_budget=budget) as tape:
            for _ in range(40):
                grid.build(x, 0.5)
                out = wp.empty_like(x)
                wp.launch(crowd, len(x), [grid.id, x, out])
                x = out
            sums = wp.zeros(120)
            wp.utils.array_scan(x.view(wp.float32).flatten(), sums)
        tape.backward(grads={sums: wp.ones_like(sums)})
        return start.grad.numpy(), tape.recomputed_launches

    expected, _ = differentiate(None)
    found, recomputed = differentiate(budget_named_by(lambda: differentiate(0)) + 2000)
    assert recomputed > 0
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_what_native_code_writes_is_kept(device):
    @wp.func_native("*counts += 1.0;")
    def count(counts: Floats): ...

    @wp.kernel
    def count_once(counts: Floats):
        count(counts)

    def counted(u, rate, loss, steps):
        counts = field()
        for _ in range(steps):
            launch(advance_in_place, u, counts)
            launch(count_once, counts, dim=1)
            launch(advance_in_place, u, rate)
        launch(add_squares, u, loss)

    check(counted, 6, least_budget(counted, 6))


def test_a_budget_is_refused_in_a_graph(device):
    with wp.ScopedCapture() as capture:
        run = Run(ping_pong, 3, 2**20)
    wp.capture_launch(capture.graph)
    with pytest.raises(wp.GradientError, match="cannot record in a graph"):
        run.gradients()
    run = Run(ping_pong, 3, 2**20)
    with wp.ScopedCapture(), pytest.raises(wp.GradientError, match="cannot be captured"):
        run.tape.backward(run.loss)


def test_a_budget_is_refused_in_forward_mode(device):
    def recorded(x):
        with wp.Tape(memory_budget=2**20):
            return wp.clone(x)

    with pytest.raises(wp.Error, match="budget"):
        wp.autograd.jvp(recorded, [field()], [field()])


def test_a_report_during_a_capture_loses_nothing(device):
    states = []

    def keeps_a_row(u, rate, loss, steps):
        rows = wp.zeros((3, CELLS), dtype=wp.float64)
        launch(advance, u, rate, rows[0])
        launch(add_squares, rows[0], loss)
        states.append(rows)

    expected = Run(keeps_a_row, 1, None).gradients()
    run = Run(keeps_a_row, 1, 2**20)
    states.clear()
    with wp.ScopedCapture():
        assert run.tape.held_bytes < 2**20
    np.testing.assert_allclose(run.gradients(), expected, rtol=1e-11)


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
