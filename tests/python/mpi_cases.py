"""What each rank runs for test_mpi.py: `mpirun -n 3 python -m mpi4py mpi_cases.py DEVICE`."""

import sys

import numpy as np
import pytest
from mpi4py import MPI

import adjit as wp
from adjit._interop import messages
from adjit.mpi import allreduce, sendrecv
from examples.python import heat_on_ranks

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE

Floats = wp.array[wp.float64]


@wp.kernel
def bend(u: Floats):
    i = wp.tid()
    u[i] = wp.sin(u[i]) + 0.5


@wp.struct
class Particle:
    label: int
    position: wp.vec2


def values_of(rank, *shape):
    return 100.0 * rank + np.arange(np.prod(shape)).reshape(shape)


def case_views_go_round_a_ring_and_gradients_come_back():
    x = wp.array(values_of(RANK, 4, 3), requires_grad=True)
    y = wp.zeros((2, 8), dtype=wp.float64, requires_grad=True)
    with wp.Tape() as tape:
        sendrecv(x[::-1, 1], NEXT, y[1, ::2], PREVIOUS)
    np.testing.assert_array_equal(y.numpy()[1, ::2], values_of(PREVIOUS, 4, 3)[::-1, 1])

    expected = np.zeros((4, 3))
    expected[::-1, 1] = values_of(NEXT, 2, 8)[1, ::2]
    for passes in (1, 2):
        tape.backward(grads={y: wp.array(values_of(RANK, 2, 8))})
        np.testing.assert_array_equal(x.grad.numpy(), passes * expected)
    assert not y.grad.numpy()[1, ::2].any()


def case_a_gradient_crosses_ranks_that_have_none():
    x = wp.array([0.3, 0.4], dtype=wp.float64, requires_grad=RANK == 0)
    with wp.Tape() as tape:
        u = wp.clone(x, requires_grad=False)
        for _ in range(SIZE):
            wp.launch(bend, 2, [u])
            sendrecv(u, NEXT, u, PREVIOUS)
    tape.backward(grads={u: wp.ones_like(u)} if RANK == 0 else None)

    value, slope = np.array([0.3, 0.4]), 1
    for _ in range(SIZE):
        value, slope = np.sin(value) + 0.5, slope * np.cos(value)
    np.testing.assert_allclose(u.numpy(), value)
    if RANK == 0:
        np.testing.assert_allclose(x.grad.numpy(), slope)


def case_the_ends_of_a_chain_have_no_partner():
    x = wp.array(values_of(RANK, 2), requires_grad=True)
    y = wp.full(2, -1.0, dtype=wp.float64, requires_grad=True)
    is_last = RANK == SIZE - 1
    with wp.Tape() as tape:
        source = MPI.ANY_SOURCE if RANK else MPI.PROC_NULL
        sendrecv(None if is_last else x, None if is_last else NEXT, y, source)
    tape.backward(grads={y: wp.full_like(y, 1.0 + RANK)})
    np.testing.assert_array_equal(y.numpy(), values_of(PREVIOUS, 2) if RANK else -1)
    np.testing.assert_array_equal(x.grad.numpy(), 0 if is_last else 1 + NEXT)
    np.testing.assert_array_equal(y.grad.numpy(), 0 if RANK else 1)


def case_the_objective_is_the_sum_of_what_the_ranks_seed():
    x = wp.array(values_of(RANK, 3, 2), dtype=wp.vec2d, requires_grad=True)
    with wp.Tape() as tape:
        total = wp.clone(x)
        allreduce(total[::2])
    tape.backward(grads={total: wp.full_like(total, 1.0 + RANK)})
    expected = sum(values_of(rank, 3, 2) for rank in range(SIZE))
    expected[1] = values_of(RANK, 3, 2)[1]
    np.testing.assert_array_equal(total.numpy(), expected)
    every_seed = SIZE * (SIZE + 1) / 2
    np.testing.assert_array_equal(x.grad.numpy()[:, 0], [every_seed, 1 + RANK, every_seed])


def case_every_kind_of_element_is_sent_and_numbers_are_summed():
    for dtype in (wp.float16, wp.float32, wp.int8, wp.uint64, wp.mat22):
        x = wp.full(5, 1 + RANK, dtype=dtype)
        allreduce(x)
        assert (x.numpy() == SIZE * (SIZE + 1) // 2).all()
    nothing = wp.zeros(0, requires_grad=True)
    particles = wp.array([Particle(RANK, wp.vec2(RANK, 1))], dtype=Particle, requires_grad=True)
    seed = wp.array([Particle(0, wp.vec2(RANK, 2))], dtype=Particle)
    flags = wp.array([RANK == 0, True], dtype=bool)
    with wp.Tape() as tape:
        allreduce(nothing)
        for each in (nothing, particles, flags):
            sendrecv(each, NEXT, each, PREVIOUS)
    tape.backward(grads={particles: seed})
    assert flags.list() == [PREVIOUS == 0, True]
    assert particles.list()[0].label == PREVIOUS
    assert list(particles.grad.list()[0].position) == [NEXT, 2]


def case_a_long_message_goes_in_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(messages, "LONGEST_PIECE", 7000)
        x = wp.array(values_of(RANK, 20_000))
        sendrecv(x, NEXT, x, PREVIOUS)
        np.testing.assert_array_equal(x.numpy(), values_of(PREVIOUS, 20_000))
        allreduce(x)
    np.testing.assert_array_equal(x.numpy(), sum(values_of(rank, 20_000) for rank in range(SIZE)))


def case_a_communicator_has_ranks_of_its_own():
    pair = WORLD.Split(RANK // 2, -RANK)
    x = wp.full(1, 1 + RANK, dtype=int)
    allreduce(x, pair)
    assert x.list() == [sum(1 + rank for rank in range(SIZE) if rank // 2 == RANK // 2)]
    pair.Free()


def case_a_budget_recomputes_without_sending_again():
    gradients = []
    for budget in (None, 24 * 1024):
        x = wp.array(values_of(RANK, 256) / 300, requires_grad=True)
        with wp.Tape(memory_budget=budget) as tape:
            u = wp.clone(x)
            for _ in range(40):
                sendrecv(u[1:2], NEXT, u[:1], PREVIOUS)
                wp.launch(bend, len(u), [u])
        tape.backward(grads={u: wp.ones_like(u)})
        gradients.append(x.grad.numpy())
    assert tape.recomputed_launches > 0
    assert tape.peak_bytes <= budget
    np.testing.assert_allclose(*gradients, rtol=1e-12)


def case_arrays_that_do_not_match_are_refused_and_the_next_message_is_whole():
    x = wp.ones(3)
    with pytest.raises(ValueError, match=f"rank {PREVIOUS} sent 3 elements of f32, .* 2 elements"):
        sendrecv(x, NEXT, x[:2], PREVIOUS)
    with pytest.raises(ValueError, match=r"sent 3 elements of f32, .* 3 elements of i32"):
        sendrecv(x, NEXT, wp.zeros(3, dtype=int), PREVIOUS)
    with pytest.raises(ValueError, match="1 elements of f32 on rank 0, but 2 elements"):
        allreduce(x[: 1 + RANK])
    sendrecv(wp.full(3, float(RANK)), NEXT, x, PREVIOUS)
    assert x.list() == [PREVIOUS] * 3


def case_a_tape_on_only_some_ranks_cannot_hang_backward():
    x = wp.ones(2, requires_grad=True)
    if RANK == 0:
        with wp.Tape(), pytest.raises(wp.GradientError, match="record on all"):
            sendrecv(x, 1, None, None)
            allreduce(x)
        with wp.Tape() as tape:
            sendrecv(None, None, x, 1)
        tape.backward(grads={x: wp.ones_like(x)})
        assert x.grad.list() == [0, 0]
        return
    if RANK == 1:
        with pytest.raises(wp.GradientError, match="record on both"):
            sendrecv(None, None, x, 0)
    with pytest.raises(wp.GradientError, match="record on all"):
        allreduce(x)
    if RANK == 1:
        sendrecv(x, 0, None, None)


def case_mistakes_are_found_before_anything_is_sent():
    x = wp.ones(2)
    with pytest.raises(ValueError, match=f"`dest` is {SIZE}, but the ranks are 0 to"):
        sendrecv(x, SIZE, x, 0)
    with pytest.raises(TypeError, match="`source` needs a rank"):
        sendrecv(x, 0, x, 0.0)
    with pytest.raises(TypeError, match="`send` must be an adjit array"):
        sendrecv(np.ones(2), 0, x, 0)
    with pytest.raises(TypeError, match="`comm` needs"):
        allreduce(x, "world")
    with pytest.raises(TypeError, match="sums numbers"):
        allreduce(wp.zeros(1, dtype=bool))
    frozen = np.ones(2)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        allreduce(wp.array(frozen, device="cpu", copy=False))


def case_graphs_replay_tangents_and_hessian_products_communicate():
    def loss_of(x):
        u = wp.clone(x)
        sendrecv(u, NEXT, u, PREVIOUS)
        allreduce(u[:1])
        return wp.utils.array_inner(u, u, out=wp.zeros(1))

    x = wp.full(2, RANK + 1.0, requires_grad=True)
    first = SIZE * (SIZE + 1) / 2
    with wp.ScopedCapture() as capture:
        with wp.Tape() as tape:
            loss = loss_of(x)
        tape.backward(loss)
    wp.capture_launch(capture.graph)
    assert x.grad.list() == [2 * SIZE * first, 2 * (RANK + 1)]
    x.zero_()
    tape.replay()
    assert loss.list() == [0]

    x, ones = wp.full(2, RANK + 1.0), wp.ones(2)
    assert wp.autograd.jvp(loss_of, [x], [ones])[1].list() == [2 * (SIZE * first + PREVIOUS + 1)]
    assert wp.autograd.hvp(loss_of, [x], [ones])[0].list() == [2 * SIZE * SIZE, 2]


def case_heat_flow_has_one_gradient_on_any_number_of_ranks():
    heat, gradient = heat_on_ranks.differentiate(13, 12, MPI.COMM_SELF)
    for count in range(2, SIZE + 1):
        some = WORLD.Split(int(count > RANK))
        split_heat, split_gradient = heat_on_ranks.differentiate(13, 12, some)
        np.testing.assert_allclose(split_heat, heat, rtol=1e-12)
        np.testing.assert_allclose(split_gradient, gradient, atol=1e-12 * abs(gradient).max())

    first, conductivity = heat_on_ranks.make_plate(13)
    direction = np.random.default_rng(0).normal(size=gradient.shape)
    variances = []
    for nudge in (1e-6, -1e-6):
        with pytest.MonkeyPatch.context() as patch:
            plate = (first, conductivity + nudge * direction)
            patch.setattr(heat_on_ranks, "make_plate", lambda side, plate=plate: plate)
            variances.append(heat_on_ranks.differentiate(13, 12, MPI.COMM_SELF)[0].var())
    assert (gradient * direction).sum() == pytest.approx(-np.diff(variances)[0] / 2e-6, rel=1e-5)


def main(device):
    wp.set_device(device)
    for name, case in list(globals().items()):
        if name.startswith("case_"):
            case()
            WORLD.Barrier()
            if RANK == 0:
                print("passed", name, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
