"""What the tests of tapes, graphs and custom ops share."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import adjit as wp

_MODULE = wp.Module(
    "small",
    """
    kernel square(x: f32[], y: f32[]) { y[tid()] = x[tid()] * x[tid()] }
    kernel add_square(x: f32[], y: f32[]) { y[tid()] += x[tid()] * x[tid()] }
    kernel total(x: f32[], loss: f32[]) { loss[0] += x[tid()] }
    kernel inner(x: f32[], w: f32[], loss: f32[]) { loss[0] += x[tid()] * w[tid()] }
    kernel scaled(x: f32[], s: f32, loss: f32[]) { loss[0] += s * x[tid()] }
    kernel along(x: f32[], v: vec3, loss: f32[]) { loss[0] += v[tid()] * x[tid()] }
    kernel count_down(left: i32[]) { left[0] -= 1 }
    kernel is_below(flag: i32[], x: f32[], limit: f32) { flag[0] = i32(x[0] < limit) }
    """,
)


def run(name, *args, **options):
    """With a thread for each element of the first argument."""
    wp.launch(_MODULE.get_kernel(name), len(args[0]), list(args), **options)


def leaf(values=(1, 2, 3)):
    return wp.array(np.array(values), dtype=float, requires_grad=True)


def zeros(count=1):
    return wp.zeros(count, requires_grad=True)


def squared(x):
    y = wp.zeros(len(x))
    run("square", x, y)
    return y


def inner(a, b):
    loss = zeros()
    run("inner", a, b, loss)
    return loss


def total(x):
    loss = zeros()
    run("total", x, loss)
    return loss


def gradient(function, x=None, **options):
    x = leaf() if x is None else x
    with wp.Tape(**options) as tape:
        loss = function(x)
    tape.backward(loss)
    return x.grad


def captured_with_result(function, *args):
    with wp.ScopedCapture() as capture:
        result = function(*args)
    return capture.graph, result


def captured(function, *args):
    return captured_with_result(function, *args)[0]


def on(device, function, *args):
    with wp.ScopedDevice(device):
        return function(*args)


def by_a_helper(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(on, wp.get_device(), function, *args).result()


def expect(got, wanted):
    got = got.tolist() if hasattr(got, "tolist") else got.numpy()
    np.testing.assert_allclose(np.ravel(got), np.ravel(wanted), rtol=1e-5, atol=1e-6)


def upload(values):
    return wp.array(values, dtype=float)


def with_value(name, x, value):
    loss = zeros()
    run(name, x, value, loss)
    return loss
