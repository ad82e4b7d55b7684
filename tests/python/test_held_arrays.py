"""Arrays of structs that hold arrays."""

import gc
import pickle

import numpy as np
import pytest

import adjit as wp


@wp.struct
class Curve:
    weight: float
    points: wp.array[float]
    table: wp.array2d[int]


@wp.struct
class Bundle:
    curves: wp.array[Curve]


def make_curves():
    points = [wp.array(np.arange(1.0, n + 1), float, requires_grad=True) for n in (3, 0, 5)]
    table = wp.array([[1, 2, 3], [4, 5, 6]], int)
    items = [Curve(2, points[0], table), Curve(3, points[1]), Curve(4, points[2], table[1:, 1:])]
    return wp.array(items, Curve, requires_grad=True), points


@wp.kernel
def energy(curves: wp.array[Curve], out: wp.array[float]):
    i = wp.tid()
    curve = curves[i]
    for k in range(len(curve.points)):
        out[i] += curve.weight * curve.points[k] * curve.points[k]
    if curves[i].table:
        out[i] += float(curves[i].table[0, 1])


ENERGIES = [2 * 14 + 2, 0, 4 * 55 + 6]


@pytest.mark.parametrize("budget", [None, 1 << 20])
def test_gradients_reach_the_held_arrays_and_the_other_fields(device, budget):
    curves, points = make_curves()
    out = wp.zeros(3, requires_grad=True)
    with wp.Tape(memory_budget=budget) as tape:
        wp.launch(energy, 3, [curves, out])
    tape.backward(grads={out: wp.ones(3)})
    assert out.list() == ENERGIES
    assert [each.grad.list() for each in points] == [[4, 8, 12], [], [8, 16, 24, 32, 40]]
    assert curves.grad.numpy()["weight"].tolist() == [14, 0, 55]


@wp.kernel
def square(curves: wp.array[Curve]):
    i, k = wp.tid()
    if k < len(curves[i].points):
        curves[i].points[k] *= curves[i].points[k]


def test_a_kernel_writes_held_arrays_also_in_a_graph(device):
    curves, points = make_curves()
    with wp.ScopedCapture() as capture:
        wp.launch(square, (3, 5), [curves])
    for _ in range(2):
        wp.capture_launch(capture.graph)
    assert [each.list() for each in points] == [[1, 16, 81], [], [1, 16, 81, 256, 625]]


def test_a_gradient_passes_through_a_write(device):
    x, y = wp.array([2, 3], float, requires_grad=True), wp.zeros(2, requires_grad=True)
    curves = wp.array([Curve(points=y)], Curve)
    with wp.Tape() as tape:
        wp.copy(y, x)
        wp.launch(square, (1, 2), [curves])
    tape.backward(grads={y: wp.ones(2)})
    assert (y.list(), x.grad.list()) == ([4, 9], [4, 6])


def test_copies_and_nests_keep_the_held_arrays_alive(device):
    @wp.kernel
    def last(bundles: wp.array[Bundle], out: wp.array[float]):
        out[0] = bundles[1].curves[2].points[-1]

    bundles = wp.zeros(2, Bundle)
    bundles[1] = Bundle(wp.clone(make_curves()[0]))
    gc.collect()
    out = wp.zeros(1)
    wp.launch(last, 1, [bundles, out])
    assert out.list() == [5]
    assert bundles[0].curves is None and bundles[1].curves[0].points.list() == [1, 2, 3]


def test_an_index_stays_within_its_own_array(device):
    @wp.kernel
    def beyond(curves: wp.array[Curve], out: wp.array[float]):
        out[0] = curves[0].points[3]

    with pytest.raises(wp.KernelFault, match="out of range"):
        wp.launch(beyond, 1, [make_curves()[0], wp.zeros(1)])
        wp.synchronize()


def test_what_copies_would_get_wrong_is_refused(device):
    @wp.kernel
    def assign(curves: wp.array[Curve]):
        curves[0] = curves[1]

    curves, points = make_curves()
    with pytest.raises(wp.SourceError, match="only the host"):
        wp.launch(assign, 1, [curves])
    with pytest.raises(wp.ArgumentError, match="both as 'out'"):
        wp.launch(energy, 3, [curves, points[0]])
    overlapping = wp.array([Curve(points=points[2]), Curve(points=points[2][1:])], Curve)
    with pytest.raises(wp.ArgumentError, match="overlap"):
        wp.launch(square, (2, 5), [overlapping])
    with pytest.raises(wp.ArgumentTypeError, match="pickle"):
        pickle.dumps(curves)


def test_a_handle_that_is_no_array_is_never_followed():
    with wp.ScopedDevice("cpu"):
        curves = make_curves()[0]
        curves.numpy()["points"] = 12345
        with pytest.raises(wp.KernelFault, match="does not know"):
            wp.launch(energy, 3, [curves, wp.zeros(3)])
        with pytest.raises(wp.ArgumentError, match="does not exist"):
            wp.array(curves.numpy(), Curve)
        assert curves[0].points is None


def test_tangents_pass_through_held_arrays(device):
    def energies(x):
        out = wp.zeros(1)
        wp.launch(energy, 1, [wp.array([Curve(2, x)], Curve), out])
        return out

    _, tangent = wp.autograd.jvp(energies, [wp.array([1, 3], float)], [wp.array([1, 10], float)])
    assert tangent.list() == [2 * (2 + 60)]
