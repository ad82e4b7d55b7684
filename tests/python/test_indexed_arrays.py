"""Indexed arrays."""

from typing import Any

import numpy as np
import pytest

import adjit as wp

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def indices(*numbers):
    return wp.array(numbers, int)


@wp.func
def row_sum(row: wp.indexedarray[float]):
    total = row.dtype(0)
    for k in range(row.shape[0]):
        total += row[k] * row[k]
    return total


@wp.kernel
def sums(a: wp.indexedarray3d[float], out: wp.array2d[float]):
    i, j = wp.tid()
    out[i, j] = row_sum(a[i][j])


def test_a_kernel_reads_and_differentiates(device):
    data, out = wp.array(VALUES, requires_grad=True), wp.zeros((2, 2), requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(sums, (2, 2), [data[:, indices(2, 0), indices(3, 1, 3)], out])
    tape.backward(grads={out: wp.ones((2, 2))})
    picked = np.ix_([0, 1], [2, 0], [3, 1, 3])
    assert out.numpy().tolist() == (VALUES[picked] ** 2).sum(2).tolist()
    expected = np.zeros_like(VALUES)
    np.add.at(expected, picked, 2 * VALUES[picked])
    assert data.grad.numpy().tolist() == expected.tolist()


@wp.kernel
def double(a: wp.indexedarray(dtype=Any)):
    wp.atomic_add(a, wp.tid(), a[wp.tid()])


def test_a_kernel_writes_in_place_and_is_checked(device):
    data = wp.array([1, 2, 3], int)
    wp.launch(double, 2, [wp.indexedarray(data, [indices(2, 0)])])
    assert data.list() == [2, 2, 6]
    for count, picked in ((2, indices(1)), (1, indices(3))):
        with pytest.raises(wp.KernelFault, match="out of range"):
            wp.launch(double, count, [data[picked]])
            wp.synchronize()


def test_copies_and_fills(device):
    data, expected = wp.array(VALUES), VALUES.copy()
    part = data[1, indices(2, 0), 1:]
    assert isinstance(part, wp.indexedarray) and (part.shape, part.dtype) == ((2, 3), wp.float32)
    assert part.numpy().tolist() == VALUES[1, [2, 0], 1:].tolist()
    wp.copy(data[0, indices(0, 1), :3], part)
    part.fill_(-1)
    data[1, 1][indices(3, 0)].assign([7, 8])
    expected[0, :2, :3], expected[1, [2, 0], 1:] = VALUES[1, [2, 0], 1:], -1
    expected[1, 1, [3, 0]] = 7, 8
    assert data.numpy().tolist() == expected.tolist()
    assert wp.zeros_like(part).shape == (2, 3) and data[indices()].numpy().shape == (0, 3, 4)


def test_mistakes(device):
    data = wp.zeros(3)
    with pytest.raises(wp.ArgumentTypeError, match="int32"):
        data[wp.zeros(2)]
    with pytest.raises(wp.ArgumentError, match="cannot take 2"):
        wp.indexedarray(data, [indices(0), indices(0)])
    with pytest.raises(wp.ArgumentError, match="equal shapes"):
        wp.copy(data, data[indices(0)])
