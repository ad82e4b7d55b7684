"""bfloat16 on the host and in kernels, against ml_dtypes."""

import numpy as np
import pytest

import adjit as wp

BFLOAT16 = pytest.importorskip("ml_dtypes").bfloat16


@wp.struct
class Scaling:
    factor: wp.bfloat16
    shift: float


@wp.kernel
def convert(wide: wp.array[float], narrow: wp.array[wp.bfloat16], half: wp.array[wp.float16]):
    i = wp.tid()
    narrow[i] = wp.bfloat16(wide[i])
    half[i] = wp.float16(narrow[i])


@wp.kernel
def add_squares(x: wp.array[wp.bfloat16], scaling: Scaling, total: wp.array[wp.bfloat16]):
    wp.atomic_add(total, 0, x[wp.tid()] * x[wp.tid()] * scaling.factor)


def test_conversions_round_to_nearest_even(device):
    ties = (np.arange(0x10000, dtype=np.uint32) << 16) + 0x8000
    numbers = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    narrow, half = (wp.zeros(len(numbers), dtype=kind) for kind in (wp.bfloat16, wp.float16))
    wp.launch(convert, len(numbers), [wp.array(numbers), narrow, half])
    with np.errstate(all="ignore"):
        expected = numbers.astype(BFLOAT16).astype(np.float32)
        np.testing.assert_array_equal(narrow.numpy().astype(np.float32), expected)
        np.testing.assert_array_equal(half.numpy(), expected.astype(np.float16))


def test_host_values():
    assert wp.bfloat16(1 + 2**-8) == 1
    assert wp.bfloat16(1e38) == float(BFLOAT16(1e38))
    assert wp.array(np.ones(2, BFLOAT16)).dtype is wp.bfloat16
    assert wp.array([1.5, -2.0], dtype=wp.bfloat16).list() == [1.5, -2.0]


def test_many_small_terms_are_summed_wide_and_have_gradients(device):
    x = wp.full(2048, 0.5, dtype=wp.bfloat16, requires_grad=True)
    total = wp.zeros(1, dtype=wp.bfloat16, requires_grad=True)
    scaling = Scaling()
    scaling.factor = 3.0
    with wp.Tape() as tape:
        wp.launch(add_squares, len(x), [x, scaling, total])
    tape.backward(total)
    assert total.list() == [1536]
    np.testing.assert_array_equal(x.grad.numpy().astype(float), 3)
