"""Launches of a graph or a backward pass that run as one leave what they would have left."""

import functools
import gc

import numpy as np
import pytest

import adjit as wp

Floats = wp.array(dtype=float)
Vectors = wp.array(dtype=wp.vec3)
N = 100
kernel = wp.kernel(module="unique", fuse_launches=2)


@kernel
def bend(x: Floats, gain: float, out: Floats):
    out[wp.tid()] = gain * wp.sin(x[wp.tid()])


@kernel
def add_where_positive(x: Floats, out: Floats):
    if x[wp.tid()] > 0.0:
        out[wp.tid()] += x[wp.tid()]


@kernel
def mirror(x: Floats, out: Floats):
    out[wp.tid()] = x[N - 1 - wp.tid()]


@kernel
def spread(x: Floats, out: Vectors):
    out[wp.tid()][1] = x[wp.tid()]


@kernel
def total(x: Floats, out: Floats):
    out[0] += x[wp.tid()]


def arrays(count):
    rng = np.random.default_rng(0)
    return [wp.array(rng.normal(size=N + 1), dtype=float, requires_grad=True) for _ in range(count)]


def launches_in(profile):
    return [each.name for each in profile.activities if each.kind == "launch"]


def chain(a, b, c):
    wp.launch(bend, N, [a, 2.0, b])
    wp.launch(bend, N, [b, 3.0, c])
    wp.launch(bend, N, [c, 4.0, b])


def under_a_branch(a, b, c):
    wp.launch(bend, N, [a, 2.0, b])
    wp.launch(add_where_positive, N, [a, b])
    wp.launch(bend, N, [b, 3.0, c])


def in_place(a, b, c):
    wp.launch(bend, N, [a, 2.0, a])
    wp.launch(bend, N, [a, 2.0, a])


def from_another_thread(a, b, c):
    wp.launch(bend, N, [a, 2.0, b])
    wp.launch(mirror, N, [b, c])


def over_what_another_thread_reads(a, b, c):
    wp.launch(mirror, N, [a, b])
    wp.launch(bend, N, [b, 2.0, a])


def through_a_shifted_view(a, b, c):
    wp.launch(bend, N, [a, 2.0, b[:N]])
    wp.launch(bend, N, [b[1:], 2.0, c])
    wp.launch(bend, N - 1, [c, 2.0, a])


def after_a_sum(a, b, c):
    wp.launch(total, N, [a, b])
    wp.launch(bend, N, [b, 2.0, c])


@pytest.mark.parametrize(
    ("work", "launches"),
    [
        (chain, 1),
        (under_a_branch, 1),
        (in_place, 1),
        (from_another_thread, 2),
        (over_what_another_thread_reads, 2),
        (through_a_shifted_view, 3),
        (after_a_sum, 2),
    ],
)
def test_a_graph_fuses_only_what_cannot_race(device, work, launches):
    expected, actual = arrays(3), arrays(3)
    work(*expected)
    with wp.ScopedCapture() as capture:
        work(*actual)
    with wp.Profile() as profile:
        wp.capture_launch(capture.graph)
    assert len(launches_in(profile)) == launches
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(
            got.numpy(), wanted.numpy(), atol=1e-5 * (work is after_a_sum), rtol=0
        )


def test_the_rest_of_an_element_stays(device):
    a, b = arrays(2)
    out = wp.full(N, wp.vec3(7.0), dtype=wp.vec3)
    with wp.ScopedCapture() as capture:
        wp.launch(bend, N, [a, 2.0, b])
        wp.launch(spread, N, [b, out])
    wp.capture_launch(capture.graph)
    np.testing.assert_array_equal(out.numpy(), np.c_[np.full(N, 7), b.numpy()[:N], np.full(N, 7)])


@pytest.mark.parametrize("retains", [False, True])
def test_backward_fuses_adjoints(device, retains):
    a, b, c, d = arrays(4)
    b.retain_grad = retains
    with wp.Tape() as tape:
        for source, out in [(a, b), (b, c), (c, d)]:
            wp.launch(bend, N, [source, 2.0, out])
    with wp.Profile() as profile:
        tape.backward(grads={d: wp.ones_like(d)})
    assert launches_in(profile)[0] == f"bend to bend ({2 if retains else 3} fused)"
    slopes = [2 * np.cos(each.numpy()[:N]) for each in (a, b, c)]
    np.testing.assert_allclose(a.grad.numpy()[:N], np.prod(slopes, 0), atol=1e-5)
    np.testing.assert_allclose(b.grad.numpy()[:N], retains * slopes[1] * slopes[2], atol=1e-5)


def test_a_fused_kernel_outlives_a_member(device):
    a, b, c = arrays(3)
    for shift in (1.0, 2.0):

        @kernel
        def shifted(x: Floats, out: Floats):
            out[wp.tid()] = x[wp.tid()] + shift  # noqa: B023

        with wp.ScopedCapture() as capture:
            wp.launch(bend, N, [a, 2.0, b])
            wp.launch(shifted, N, [b, c])
        wp.capture_launch(capture.graph)
        np.testing.assert_array_equal(c.numpy()[:N], b.numpy()[:N] + np.float32(shift))
        del capture, shifted
        gc.collect()
    assert "fused" in bend.emit("ssa")


def test_gradients_of_temporaries_are_neither_cleared_nor_touched(device):
    x, first, second, out = (wp.ones(N, requires_grad=True) for _ in range(4))

    def gradient():
        x.grad.zero_()
        with wp.Tape() as tape:
            for source, target in ((x, first), (first, second), (second, out)):
                wp.launch(bend, N, [source, 2.0, target])
        seed = wp.ones(N)
        with wp.Profile() as profile:
            tape.backward(grads={out: seed})
        return x.grad.numpy()[0], [each.kind for each in profile.activities]

    values = [1.0, 2 * np.sin(1.0), 2 * np.sin(2 * np.sin(1.0))]
    slopes = 2 * np.cos(values)
    for _ in range(3):
        found, kinds = gradient()
        assert found == pytest.approx(slopes.prod(), 1e-5)
    assert "memset" not in kinds
    assert bend.emit("ssa", adjoint=True).count("store") == 2

    first.grad.fill_(1.0)
    assert gradient()[0] == pytest.approx(slopes.prod() + slopes[0], 1e-5)
    assert gradient()[0] == pytest.approx(slopes.prod(), 1e-5)
    with wp.Tape() as other:
        wp.launch(bend, N, [second, 2.0, out])
    other.backward(grads={out: wp.ones(N)})
    second.grad.zero_()
    assert gradient()[0] == pytest.approx(slopes.prod(), 1e-5)
    assert not first.grad.numpy().any()


def test_a_callback_may_add_to_a_gradient_that_was_zero(device):
    x, first, second, out = (wp.zeros(N, requires_grad=True) for _ in range(4))
    for extra in (0.0, 0.0, 1.0, 0.0):
        x.grad.zero_()
        with wp.Tape() as tape:
            for source, target in ((x, first), (first, second), (second, out)):
                wp.launch(bend, N, [source, 2.0, target])
            if extra:
                tape.record_func(lambda: first.grad.fill_(1.0), [out])
        tape.backward(grads={out: wp.ones(N)})
        assert x.grad.numpy().tolist() == [8 + 2 * extra] * N


@pytest.mark.parametrize("is_seeded_by_hand", [True, False])
def test_a_backward_inside_another_sees_the_gradients_of_that(device, is_seeded_by_hand):
    x, first, second, third, out = (wp.zeros(N, requires_grad=True) for _ in range(5))
    for _ in range(3):
        x.grad.zero_()
        with wp.Tape() as inner:
            wp.launch(bend, N, [x, 2.0, first])
            wp.launch(bend, N, [first, 2.0, second])
        seeds = None if is_seeded_by_hand else {first: wp.ones(N)}
        with wp.Tape() as outer:
            outer.record_func(functools.partial(inner.backward, grads=seeds), [x, second])
            wp.launch(bend, N, [second, 2.0, third])
            wp.launch(bend, N, [third, 2.0, out])
        outer.backward(grads={out: wp.ones(N)})
        assert x.grad.numpy().tolist() == [16 if is_seeded_by_hand else 18] * N
