"""The builtins that print, check or change memory."""

import ctypes
from typing import Any

import numpy as np
import pytest

import adjit as wp


def output_of(capfd, kernel, *inputs):
    wp.launch(kernel, dim=1, inputs=list(inputs))
    wp.synchronize_device()
    ctypes.CDLL(None).fflush(None)
    return capfd.readouterr().out.splitlines()


@wp.kernel
def check_equal(a: float, b: float):
    wp.expect_eq(int(a), int(b))
    wp.expect_eq(wp.vec3(0.0, a, 0.0), wp.vec3(0.0, b, 0.0))
    wp.expect_neq(int(a), 3)


@wp.kernel
def check_near(a: float, b: float):
    wp.expect_near(a, b)
    wp.expect_near(wp.mat22(0.0, 0.0, a, 0.0), wp.mat22(0.0, 0.0, b, 0.0), 0.5)


def test_expect_eq_reports_a_mismatch(device, capfd):
    assert output_of(capfd, check_equal, 1.0, 1.0) == []
    scalars, vectors = output_of(capfd, check_equal, 1.0, 2.0)
    assert scalars == "expect_eq failed: 1 is not 2"
    assert vectors.startswith("expect_eq failed: ")
    assert output_of(capfd, check_equal, 3.0, 3.0) == ["expect_neq failed: both are 3"]


@pytest.mark.parametrize(
    ("a", "b", "failures"),
    [(1, 1, 0), (1, 1.25, 1), (2, 1, 2), (np.nan, 1, 2), (np.nan, np.nan, 0), (np.inf, np.inf, 0)],
)
def test_expect_near_reports_a_mismatch(device, capfd, a, b, failures):
    lines = output_of(capfd, check_near, float(a), float(b))
    assert sum(line.startswith("expect_near failed: ") for line in lines) == failures


@wp.kernel
def show(x: float):
    wp.print(wp.tid())
    wp.printf("%.2f has the bits %x\n", wp.stop_gradient(x), wp.cast(x, wp.uint32))


def test_printing(device, capfd):
    assert output_of(capfd, show, 1.5) == ["0", "1.50 has the bits 3fc00000"]


@wp.kernel
def combine_floats(x: wp.array[Any], out: wp.array[Any]):
    value = x[wp.tid()]
    wp.atomic_add(out, 0, value)
    wp.atomic_sub(out, 1, value * value)
    wp.atomic_min(out, 2, value)
    wp.atomic_max(out, 3, value)


@pytest.mark.parametrize("width", ["float16", "float32", "float64"])
def test_float_atomics_and_their_gradients(device, width):
    values = np.random.default_rng(0).permutation(np.arange(-8, 11)).astype(width)
    x = wp.array(values, requires_grad=True)
    out = wp.zeros(4, dtype=x.dtype, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(combine_floats, dim=len(values), inputs=[x, out])
    tape.backward(grads={out: wp.array(np.array([1, 2, 3, 4], width))})
    np.testing.assert_array_equal(out.numpy(), [values.sum(), -(values @ values), -8, 10])
    expected = 1 - 4 * values + 3 * (values == -8) + 4 * (values == 10)
    np.testing.assert_array_equal(x.grad.numpy(), expected)


@wp.kernel
def combine_bits(x: wp.array[int], out: wp.array[int], before: wp.array2d[int]):
    i = wp.tid()
    wp.atomic_and(out, 0, x[i])
    wp.atomic_or(out, 1, x[i])
    wp.atomic_xor(out, 2, x[i])
    before[0, i] = wp.atomic_exch(out, 3, x[i])
    before[1, i] = wp.atomic_cas(out, 4, 0, x[i])


def test_integer_atomics(device):
    values = np.arange(1, 38, dtype=np.int32) * 8 + 5
    out = wp.array([-1, 0, 0, 0, 0], dtype=int)
    before = wp.zeros((2, len(values)), dtype=int)
    wp.launch(combine_bits, dim=len(values), inputs=[wp.array(values), out, before])
    *bits, last, winner = out.numpy()
    replaced, seen = before.numpy()
    assert bits == [op.reduce(values) for op in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)]
    assert sorted([*replaced, last]) == [0, *values]
    assert list(values[seen == 0]) == [winner]
    assert set(seen) == {0, winner}


WARNING_KERNEL = """kernel k(x: f32[,], sums: f32[,]) {
    let i, j = tid()
    sums[i, j] += sin(x[i, j])
    sums[i, j + 1] += 1.0
    if x[i, j] < 0.0 { print(i); print(j) }
}"""


def test_warnings_come_in_the_order_of_threads_from_several_workers(capfd):
    values = np.ones((512, 512), np.float32)
    values[::7, 5::101] = -1
    kernel = wp.Module("warns", WARNING_KERNEL).get_kernel("k")
    sums = wp.zeros((512, 513), device="cpu")
    wp.launch(kernel, values.shape, [wp.array(values, device="cpu"), sums], device="cpu")
    assert capfd.readouterr().out.split() == list(map(str, np.argwhere(values < 0).ravel()))
    np.testing.assert_allclose(sums.numpy()[:, 1:-1], np.sin(values[:, 1:]) + 1, 1e-6)
