"""`array(ptr=a.ptr + bytes, ...)` in a kernel, which is a checked view of `a`."""

import numpy as np
import pytest

import adjit as wp


@wp.kernel
def block_trace(a: wp.array3d[float], start: int, out: wp.array[float]):
    i = wp.tid()
    block = wp.array(ptr=a[i].ptr + wp.uint64(start) * wp.uint64(4), shape=(2, 3), dtype=float)
    out[i] = block[0, 0] * block[1, 1] + block[1][2]


def test_a_view_crosses_rows_and_has_a_gradient(device):
    values = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    a, out = wp.array(values, requires_grad=True), wp.zeros(2, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(block_trace, 2, [a, 3, out])
    tape.backward(grads={out: wp.ones(2)})
    flat = values.reshape(2, 12)
    assert out.numpy().tolist() == (flat[:, 3] * flat[:, 7] + flat[:, 8]).tolist()
    expected = np.zeros((2, 12))
    expected[:, 3], expected[:, 7], expected[:, 8] = flat[:, 7], flat[:, 3], 1
    assert a.grad.numpy().reshape(2, 12).tolist() == expected.tolist()


@pytest.mark.parametrize(("start", "message"), [(7, "out of range"), (-1, "starts outside")])
def test_a_view_cannot_leave_its_array(device, start, message):
    with pytest.raises(wp.KernelFault, match=message):
        wp.launch(block_trace, 2, [wp.zeros((2, 3, 4)), start, wp.zeros(2)])
        wp.synchronize()


@wp.func
def fill(part: wp.array[wp.vec2], value: float):
    for k in range(len(part)):
        part[k] = wp.vec2(value, float(k))


@wp.kernel
def halves(offset: int, out: wp.array[wp.vec2]):
    both = wp.zeros(shape=(4,), dtype=wp.vec2)
    second = wp.array(ptr=offset + both.ptr, shape=(2,), dtype=wp.vec2)
    fill(wp.array(ptr=second.ptr - 16, shape=2), 1.0)
    chosen = both
    if offset > 0:
        chosen = second
    fill(chosen, 2.0)
    for k in range(4):
        out[k] = both[k]


def test_a_view_of_a_local_array_writes_it(device):
    out = wp.zeros(4, wp.vec2)
    wp.launch(halves, 1, [16, out])
    assert out.numpy().tolist() == [[1, 0], [1, 1], [2, 0], [2, 1]]


@pytest.mark.parametrize(("offset", "message"), [(20, "multiple"), (24, "ends outside")])
def test_a_view_of_a_local_array_is_checked(device, offset, message):
    with pytest.raises(wp.KernelFault, match=message):
        wp.launch(halves, 1, [offset, wp.zeros(4, wp.vec2)])
        wp.synchronize()


def test_other_pointers_are_refused():
    @wp.kernel
    def from_number(address: wp.uint64):
        wp.array(ptr=address, shape=(2,), dtype=float)[0] = 1.0

    @wp.kernel
    def retyped(a: wp.array[float]):
        a[0] = float(wp.array(ptr=a.ptr, shape=(2,), dtype=int)[0])

    with pytest.raises(wp.SourceError, match="not a view of another"):
        wp.launch(from_number, 1, [0])
    with pytest.raises(wp.SourceError, match="keeps its array's dtype"):
        wp.launch(retyped, 1, [wp.zeros(2)])
