"""Values that leave a tape's sight and come back are refused."""

import copy
import ctypes
import json
import math
import pickle
import statistics
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import hvp, jacobian, jacobian_fd, jvp
from adjit.sparse import bsr_get_diag, bsr_identity
from small_kernels import (
    by_a_helper,
    expect,
    gradient,
    inner,
    leaf,
    run,
    squared,
    total,
    upload,
    with_value,
    zeros,
)


@wp.struct
class Scale:
    factor: float


@wp.kernel
def scaled_by_field(x: wp.array[float], scale: Scale, loss: wp.array[float]):
    loss[0] += scale.factor * x[wp.tid()]


def assigned(values):
    result = wp.zeros(3)
    result.assign(values)
    return result


def in_place(values):
    result = np.zeros(3, np.float32)
    result += values
    return result


def on_a_thread(x):
    y = zeros(3)
    helper = threading.Thread(target=run, args=("square", x, y), kwargs={"device": x.device})
    helper.start()
    helper.join()
    return y


def doubled_one_by_one(x):
    for value in x.numpy():
        yield 2 * float(value)


def through_integers(x):
    y = zeros(3)
    wp.copy(y.view(wp.int32), x.view(wp.int32))
    return y


def squares_with_gradient(x):
    y = zeros(3)
    run("square", x, y)
    return y


def with_struct(x, factor):
    loss = zeros()
    wp.launch(scaled_by_field, 3, [x, Scale(factor), loss])
    return loss


ON_THE_HOST = {
    "copy": lambda x: upload(x.numpy()),
    "arithmetic": lambda x: upload(2 * np.sin(x.numpy()) + 1),
    "function": lambda x: upload(np.linalg.solve(np.eye(3), np.cumsum(x.numpy()))),
    "method": lambda x: upload(x.numpy().astype(np.float64).reshape(3, 1).T.copy()[0]),
    "array": lambda x: upload(np.array(x.numpy())),
    "asarray": lambda x: upload(np.asarray(x) * 2),
    "list": lambda x: upload([value**2 for value in x.list()]),
    "tolist": lambda x: upload(x.numpy().tolist()),
    "iteration": lambda x: upload([value / 2 for value in x.numpy()]),
    "assign": lambda x: assigned(x.numpy()[::-1]),
    "in place": lambda x: upload(in_place(x.numpy())),
    "fill": lambda x: wp.full(3, x.numpy().max()),
    "item": lambda x: wp.full(3, x.numpy()[1].item() + 1),
    "float": lambda x: wp.full(3, float(x.numpy()[1])),
    "typed scalar": lambda x: wp.full(3, wp.float32(x[0]) * 2.0),
    "builtin": lambda x: wp.full(3, wp.length(wp.vec2(x[0], 1.0))),
    "mean": lambda x: wp.full(3, x.numpy().mean() + x.numpy().std()),
    "product": lambda x: upload(np.eye(3, dtype=np.float32).dot(x.numpy())),
    "deep copy": lambda x: upload(copy.deepcopy(x.numpy())),
}


def norm(x):
    return math.sqrt(inner(x, x).numpy()[0])


def in_steps(x):
    values = x.numpy()
    largest = float(values.max())
    if largest > 0:
        scale = 1 / largest
    return wp.full(3, scale)


def into_a_plain_array(x):
    plain = np.zeros(3, np.float32)
    plain[:] = x.numpy()
    return upload(plain)


def appended(x):
    halves = []
    for value in x.numpy():
        halves.append(float(value) / 2)
    return upload(halves)


def from_the_trip_before(x):
    scale = 1.0
    for _ in range(2):
        result = wp.full(3, scale)
        scale = 2 * float(x[0])
    return result


def by_a_field(x):
    state = Scale(1.0)
    state.factor = math.exp(x[0])
    return wp.full(3, state.factor)


class Stepper:
    def measure(self, x):
        self.dt = 1 / float(x.numpy().max())

    def step(self, x):
        self.measure(x)
        return wp.full(3, self.dt)


def one_element(x):
    result = wp.zeros(3)
    result[1:].fill_(-float(x.numpy()[0]))
    return result


def through_text(x):
    text = json.dumps(x.numpy().tolist())
    return upload(json.loads(text))


def in_another_process(x):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return upload(list(pool.map(abs, x.list())))


def filled_by_a_library(x):
    values, copied = x.numpy(), np.zeros(3, np.float32)
    library = ctypes.CDLL(None)
    library.memcpy(copied.ctypes, values.ctypes, ctypes.c_size_t(12))
    return upload(copied)


def through_a_spline(x):
    interpolate = pytest.importorskip("scipy.interpolate")
    return upload(interpolate.CubicSpline(range(3), x.numpy())(range(3)))


def captured_by_a_map(x):
    whole = x.sum().item()
    return wp.map(lambda part: part / whole, x)


def dropped_and_captured_by_a_map(x):
    share = 1 / float(x.sum())
    return wp.map(lambda part: part * share, x)


@wp.kernel
def divided(x: wp.array[float], divisor: float, y: wp.array[float]):
    y[wp.tid()] = x[wp.tid()] / divisor


def launched(kernel, x, *values):
    y = zeros(3)
    wp.launch(kernel, 3, [x, *values, y])
    return y


def scaling_by(factor):
    @wp.kernel
    def scale(x: wp.array[float], y: wp.array[float]):
        y[wp.tid()] = factor * x[wp.tid()]

    return scale


def captured_by_a_kernel(x):
    whole = x.sum().item()

    @wp.kernel
    def share(x: wp.array[float], y: wp.array[float]):
        y[wp.tid()] = x[wp.tid()] / whole

    return launched(share, x)


def in_a_static_expression(x):
    first = x[0]
    return wp.map(lambda part: part * wp.static(2 * first), x)


def in_a_struct(x):
    scale, y = Scale(), zeros(3)
    scale.factor = 2 * float(x[0])
    wp.launch(scaled_by_field, 3, [x, scale, y])
    return y


def in_a_recorded_launch(x):
    y = zeros(3)
    command = wp.launch(divided, 3, [x, 1.0, y], record_cmd=True)
    command.set_param_by_name("divisor", 2 * float(x[0]))
    command.launch()
    return y


def read_by_a_callback(x):
    divisor, y = 2 * float(x[0]), zeros(3)
    wp.capture_if(wp.ones(1, int), lambda: wp.launch(divided, 3, [x, divisor, y]))
    return y


DROPPING_THE_MARK = {
    "bytes": lambda x: upload(np.frombuffer(x.numpy().tobytes(), np.float32)),
    "NumPy on the array itself": lambda x: x / np.linalg.norm(x),
    "NumPy's reduction": lambda x: wp.full(3, np.sum(x)),
    "NumPy's operator": lambda x: upload(np.ones(3) * x),
    "pickled array": lambda x: pickle.loads(pickle.dumps(x)),
    "sparse factor": lambda x: (float(x.sum()) * bsr_identity(3, float)) @ x,
    "sparse multiple": lambda x: bsr_get_diag(x[0] * bsr_identity(3, float)),
    "default of a map": lambda x: (lambda s: wp.map(lambda part, by=s: part * by, x))(x[0]),
    "argument of a store": lambda x: launched(divided, x, 2 * x[0]),
    "kernel from a factory": lambda x: launched(scaling_by(1 / float(x[0])), x),
    "pickle": lambda x: upload(pickle.loads(pickle.dumps(x.numpy()))),
    "float and arithmetic": lambda x: wp.full(3, 2 * float(x.numpy()[1])),
    "math": lambda x: wp.full(3, math.sin(x[0])),
    "array of a list": lambda x: upload(np.array([x[0], x[1], 1.0])),
    "another dtype": lambda x: upload(np.array(x.numpy(), dtype=np.float64)),
    "comprehension": lambda x: upload([math.sqrt(value) for value in x.list()]),
    "map": lambda x: upload(list(map(math.sqrt, x.list()))),
    "another method": lambda x: Stepper().step(x),
    "factor of an array": lambda x: x * (1 + float(x[0:1])),
    "last factor": lambda x: x * math.exp(x[0]),
    "helper": lambda x: wp.full(3, norm(x)),
    "launch": lambda x: wp.array([with_value("scaled", x, 1 / float(x[0]))] * 3).flatten(),
    **{
        detour.__name__: detour
        for detour in (
            in_steps,
            through_a_spline,
            captured_by_a_map,
            dropped_and_captured_by_a_map,
            captured_by_a_kernel,
            in_a_static_expression,
            in_a_struct,
            in_a_recorded_launch,
            read_by_a_callback,
            into_a_plain_array,
            appended,
            from_the_trip_before,
            by_a_field,
            one_element,
            through_text,
            in_another_process,
            filled_by_a_library,
        )
    },
}
ON_THE_HOST |= DROPPING_THE_MARK


@pytest.mark.parametrize("detour", ON_THE_HOST)
def test_what_the_host_computes_is_refused_with_its_line(device, detour):
    def loss_of(x):
        return inner(ON_THE_HOST[detour](squared(x)), x)

    x = leaf()
    x.grad.fill_(7.0)
    with pytest.raises(wp.GradientError, match=r"test_lost_paths.py:\d+: .*stop_gradient"):
        gradient(loss_of, x)
    expect(x.grad, [7, 7, 7])
    for product in (jvp, hvp):
        with pytest.raises(wp.GradientError, match="stop_gradient"):
            product(loss_of, [x], [wp.ones(3)])


@pytest.mark.parametrize(
    "loss_of",
    [
        lambda x: with_value("scaled", x, np.float32(1) / wp.utils.array_sum(x)),
        lambda x: with_value("scaled", x, float(x[0])),
        lambda x: with_value("along", x, wp.vec3(x[0], 1.0, 2.0) * 2.0),
        lambda x: with_value("along", x, x.view(wp.vec3)[0]),
        lambda x: with_struct(x, x[0]),
        lambda x: total(on_a_thread(x)),
        lambda x: inner(through_integers(x), x),
        lambda x: inner(upload(x.view(wp.uint32).numpy().copy().view(np.float32)), x),
        lambda x: inner(upload(by_a_helper(lambda: 2 * x.numpy())), x),
        lambda x: inner(by_a_helper(lambda: upload(2 * x.numpy())), x),
        lambda x: by_a_helper(lambda: with_value("scaled", wp.ones(3), 2 * x[0])) * total(x),
        lambda x: with_value("scaled", x, by_a_helper(wp.utils.array_sum, x)),
        lambda x: inner(by_a_helper(gradient, lambda y: inner(y, y), squares_with_gradient(x)), x),
        lambda x: with_value("scaled", x, sum(doubled_one_by_one(x))),
        lambda x: with_value("scaled", x, statistics.mean(x.list())),
        lambda x: with_value("scaled", x, memoryview(x.numpy())[0]),
        lambda x: inner(jacobian_fd(squares_with_gradient, inputs=[x])[0, 0][0], x),
    ],
)
def test_other_detours_are_refused(device, loss_of):
    with pytest.raises(wp.GradientError):
        gradient(loss_of)


def test_a_jacobian_has_no_tangent(device):
    def first_row(x):
        return jacobian(squares_with_gradient, inputs=[x])[0, 0][0]

    with pytest.raises(wp.GradientError, match="stop_gradient"):
        jvp(first_row, [leaf()], [wp.ones(3)])


def test_a_seed_that_is_written_by_hand_meets_the_refusal(device):
    x = leaf()
    with wp.Tape() as tape:
        y = launched(divided, x, 2 * x[0])
    y.grad.fill_(1.0)
    with pytest.raises(wp.GradientError, match="stop_gradient"):
        tape.backward()


def test_a_write_through_numpy_is_refused_if_it_depends_on_what_was_there():
    def loss_of(x):
        y = squared(x)
        y.numpy()[:] += 1
        return total(y)

    with wp.ScopedDevice("cpu"), pytest.raises(wp.GradientError, match="stop_gradient"):
        gradient(loss_of)


def test_a_gradient_that_is_computed_while_a_tape_records_is_refused(device):
    x = leaf()
    with wp.Tape() as first:
        loss = inner(x, x)
    with wp.Tape() as second:
        first.backward(loss)
        penalty = inner(wp.clone(x.grad), x)
    with pytest.raises(wp.GradientError, match="hvp"):
        second.backward(penalty)


def test_a_host_value_in_a_graph_or_a_body_is_refused(device):
    def in_a_graph(x, conditional=False):
        scale, loss, condition = wp.utils.array_sum(x), zeros(), wp.ones(1, dtype=int)
        with wp.ScopedCapture() as capture:
            if conditional:
                wp.capture_if(condition, lambda: run("scaled", x, scale, loss))
            else:
                run("scaled", x, scale, loss)
        wp.capture_launch(capture.graph)
        return loss

    for differentiate in (
        lambda: gradient(lambda x: in_a_graph(x, conditional=True)),
        lambda: gradient(in_a_graph, memory_budget=4096),
        lambda: jvp(in_a_graph, [leaf()], [wp.ones(3)]),
    ):
        with pytest.raises(wp.GradientError, match="stop_gradient"):
            differentiate()


def test_a_replay_refuses_an_element_that_was_passed_by_value(device):
    x = leaf()
    with wp.Tape() as tape:
        with_value("scaled", x, x[0])
    with pytest.raises(wp.GradientError, match="index it in the kernel"):
        tape.replay()
