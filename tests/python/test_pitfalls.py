"""Natural Python that must not lose a gradient, a setting or an argument in silence."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import adjit as wp


@wp.struct
class Model:
    stiffness: float
    rest: wp.array[float]


@wp.kernel
def weigh(x: wp.array[float], k: float, v: wp.vec2, total: wp.array[float]):
    total[0] += k * v[1] * x[wp.tid()]


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: wp.array(x, wp.float64),
        lambda x: wp.array(x, wp.float16),
        lambda x: wp.array(x, wp.vec2d, copy=False),
        copy.copy,
        copy.deepcopy,
    ],
    ids=["wider", "narrower", "vectors", "copy", "deepcopy"],
)
def test_every_copy_of_floats_carries_the_gradient(device, convert):
    x = wp.array([[1, 2], [3, 4]], float, requires_grad=True)
    with wp.Tape() as tape:
        y = convert(x.transpose())
    assert y.numpy().tolist() == [[1, 3], [2, 4]]
    tape.backward(grads={y: wp.array([[5, 6], [7, 8]], y.dtype)})
    assert x.grad.numpy().tolist() == [[5, 7], [6, 8]]


def test_replay_refuses_a_parameter_that_changed(device):
    k, v = wp.Parameter(2.0), wp.Parameter(wp.vec2(0, 3))
    total = wp.zeros(1)
    with wp.Tape() as tape:
        total.zero_()
        wp.launch(weigh, 1, [wp.ones(1), k, v, total])
    k.value = 5.0
    with pytest.raises(wp.GradientError, match=r"Parameter\(5.0\) was 2.0"):
        tape.replay()
    k.value = 2.0
    tape.replay()
    assert total.list() == [6]
    v.value[1] = 4
    with pytest.raises(wp.GradientError, match="record the work again"):
        tape.replay()


def test_a_loss_from_outside_the_tape_warns(device, recwarn):
    x, total = wp.ones(1, requires_grad=True), wp.zeros(1, requires_grad=True)
    args = [x, 1.0, (0, 1), total]
    wp.launch(weigh, 1, args)
    with pytest.warns(wp.AdjitWarning, match="did not record the work"):
        wp.Tape().backward(total)

    with wp.Tape() as tape:
        wp.launch(weigh, 1, args)
    tape.backward(total[:], grads={wp.zeros(1, requires_grad=True): wp.ones(1)})
    assert x.grad.list() == [1]
    assert not recwarn


def test_backward_refuses_after_a_fault(device):
    x, total = wp.ones(1, requires_grad=True), wp.zeros(1, requires_grad=True)
    tape = wp.Tape()

    def run_past_the_end():
        with tape:
            wp.launch(weigh, 2, [x, 1.0, (0, 1), total])
        wp.synchronize_device()

    with pytest.raises(wp.KernelFault):
        run_past_the_end()
    with pytest.raises(wp.GradientError, match="failed part of the way"):
        tape.backward(total)
    assert x.grad.list() == [0]


def test_a_launch_sees_a_vector_that_changed(device):
    v, total = wp.vec2(0, 1), wp.zeros(1)
    for vector in (v, copy.copy(v), v):
        vector[1] *= 10
        wp.launch(weigh, 1, [wp.ones(1), 1.0, vector, total])
    assert total.list() == [120]


@pytest.mark.parametrize("strides", [(4, 8), (-24, 8), (16, 4)])
def test_a_new_array_has_the_strides_asked_for(device, strides):
    made = wp.array(shape=(2, 3), dtype=float, strides=strides)
    assert made.strides == strides
    assert not made.numpy().any()
    values = np.arange(6).reshape(2, 3)
    made.assign(values)
    assert_array_equal(made.numpy(), values)


@pytest.mark.parametrize("name", ["dtype", "strides", "ptr"])
def test_an_arrays_layout_cannot_be_assigned(name):
    with pytest.raises(AttributeError):
        setattr(wp.zeros(2, device="cpu"), name, (1000,))


def test_assigning_to_a_part_needs_its_shape(device):
    target = wp.zeros((2, 3))
    for transposed in (np.ones((3, 2)), wp.ones((3, 2))):
        with pytest.raises(wp.ArgumentError, match=r"\(3, 2\) to a part of shape \(2, 3\)"):
            target[...] = transposed
    target[:1] = [1, 2, 3]
    assert target.list() == [1, 2, 3, 0, 0, 0]


@pytest.mark.parametrize(
    "remove", [lambda options: options.pop("fast_math"), lambda options: options.clear()]
)
def test_every_change_to_options_takes_effect(remove):
    module = wp.Module("changes")
    options = module.options
    options |= {"fast_math": True}
    assert module.options["fast_math"]
    remove(options)
    assert not module.options["fast_math"]


@pytest.mark.parametrize(
    "make",
    [lambda x: wp.optim.Adam([x], 0.1), lambda x: wp.optim.SGD([x], 0.1, 0.9, dampening=0.5)],
    ids=["Adam", "SGD"],
)
def test_a_captured_step_counts_each_run(device, make):
    captured, direct = wp.ones(2), wp.ones(2)
    in_graph, plain = make(captured), make(direct)
    with wp.ScopedCapture() as capture:
        in_graph.step([captured])
    for _ in range(5):
        wp.capture_launch(capture.graph)
        plain.step([direct])
    assert in_graph.t == plain.t == 5
    assert captured.list() == direct.list() != [1, 1]


def test_an_optimiser_takes_a_generator(device):
    arrays = [wp.ones(1), wp.ones(1)]
    optimiser = wp.optim.SGD((x for x in arrays), lr=0.25)
    optimiser.step(wp.ones(1) for _ in arrays)
    assert [x.list() for x in arrays] == [[0.75], [0.75]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wp.Parameter(Model()), "cannot hold Model"),
        (lambda: wp.optim.Adam(wp.zeros((2, 3))), "in a list"),
        (lambda: wp.Tape().backward(grads=[wp.zeros(1)]), "needs a dictionary"),
        (lambda: wp.Tape().record_func(3, []), "needs a function"),
        (lambda: wp.launch(weigh, 1, device=["cpu"]), "a device is a name"),
        (lambda: wp.set_module_options("fast_math"), "as a dictionary"),
        (lambda: wp.set_module_options({1: 2}), "name is text"),
        (lambda: wp.Module("name", 3), "both as text"),
        # NumPy 1.23 makes an array of objects, with a warning that it is ragged.
        (lambda: wp.array([[1, 2], [3]]), r"cannot make an array|matches dtype\('O'\)"),
        (lambda: wp.zeros(3)[::0], "step cannot be zero"),
        (lambda: wp.zeros(3)[0.5:], "a slice needs integers"),
        (lambda: wp.copy(wp.zeros(3), wp.zeros(3), count=1.5), "needs integers"),
        (lambda: wp.copy(wp.zeros(3), wp.zeros(3), src_offset=5), "offset 5: the source has 3"),
    ],
)
def test_a_bad_argument_is_explained(call, message):
    with pytest.raises(wp.Error, match=message):
        call()
