"""Making arrays, their views, copies, and the bridge to NumPy."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import adjit as wp

BLOCK = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@wp.struct
class Particle:
    kind: wp.uint8
    position: wp.vec3d


def test_creation(device):
    assert wp.zeros((2, 3)).numpy().tolist() == [[0] * 3] * 2
    assert wp.ones(2, wp.mat22).numpy().tolist() == [[[1, 1], [1, 1]]] * 2
    assert wp.empty((0, 5), wp.vec3).numpy().shape == (0, 5, 3)
    for value, dtype in [(7, wp.int32), (0.5, wp.float32), (True, wp.bool), ((1.0, 2.0), wp.vec2)]:
        filled = wp.full(2, value)
        assert filled.dtype is dtype
        assert filled.list() == [value, value]
    source = wp.array(BLOCK, dtype=wp.vec4, requires_grad=True)
    for like in (wp.zeros_like, wp.ones_like, wp.empty_like, wp.clone):
        made = like(source)
        assert (made.shape, made.dtype, made.device) == ((2, 3), wp.vec4, device)
        assert made.requires_grad
        assert not like(source, requires_grad=False).requires_grad


@pytest.mark.parametrize(
    ("data", "dtype", "expected_dtype", "shape"),
    [
        ([1.0, 2.0], None, wp.float64, (2,)),
        ([[1, 2]], float, wp.float32, (1, 2)),
        ([wp.vec2i(1, 2)] * 3, None, wp.vec2i, (3,)),
        (np.arange(6), wp.vec3, wp.vec3, (2,)),
        (np.arange(3), wp.vec3, wp.vec3, (1,)),
        (np.ones((3, 3)), wp.vec3, wp.vec3, (3,)),
        (np.ones((5, 3, 1)), wp.vec3, wp.vec3, (5,)),
        (np.ones((5, 1, 3)), wp.vec3, wp.vec3, (5, 1)),
        (np.ones((5, 4)), wp.mat22, wp.mat22, (5,)),
        (BLOCK[::-1, :, ::2], None, wp.float32, (2, 3, 2)),
        (np.arange(3, dtype=">i2"), None, wp.int16, (3,)),
        ([], wp.vec3, wp.vec3, (0,)),
    ],
)
def test_data_divides_into_elements(device, data, dtype, expected_dtype, shape):
    made = wp.array(data, dtype)
    assert (made.dtype, made.shape) == (expected_dtype, shape)
    assert_array_equal(made.numpy().ravel(), np.ravel(data))


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (np.array([2**40 + 5]), int),
        (np.array([-1]), wp.uint64),
        (np.array([2**63], np.uint64), wp.int64),
        (np.array([2.0**31], np.float32), int),
        (np.array([np.nan]), int),
        ([np.int64(300)], wp.uint8),
        ([[1, 2**31]], wp.vec2i),
    ],
)
def test_integers_that_do_not_fit_are_refused(device, data, dtype):
    held = wp.ones(1, dtype=dtype)
    for store in (
        held.assign,
        lambda data: held.fill_(data[0]),
        lambda data: wp.array(data, dtype),
    ):
        with pytest.raises(wp.ArgumentError, match="cannot hold"):
            store(data)
    assert held.numpy().all()


def test_integers_that_fit_are_converted(device):
    assert wp.array(np.array([-(2**31), 2**31 - 1]), dtype=int).list() == [-(2**31), 2**31 - 1]
    assert wp.array([0, 2**64 - 1], dtype=wp.uint64).list() == [0, 2**64 - 1]
    assert wp.array(np.array([-0.5, 255.5]), dtype=wp.uint8).list() == [0, 255]


def test_from_numpy_takes_trailing_axes_as_components(device):
    assert wp.from_numpy(BLOCK[0]).dtype is wp.vec4
    assert wp.from_numpy(BLOCK).dtype is wp.types.matrix((3, 4), float)
    assert wp.from_numpy(BLOCK, float, shape=(24,)).shape == (24,)


@pytest.mark.parametrize(
    "key",
    [1, -1, (1, 2), np.s_[::-1], np.s_[:, 1:, ::-3], np.s_[..., 2], np.s_[1, 5:], np.s_[:, 9:0:-2]],
    ids=str,
)
def test_views_read_and_write_as_numpys_do(device, key):
    values, expected = wp.array(BLOCK), BLOCK.copy()
    assert_array_equal(values[key].numpy(), BLOCK[key])
    values[key].fill_(-1)
    expected[key] = -1
    assert_array_equal(values.numpy(), expected)


def test_reshape_transpose_and_view(device):
    values = wp.array(BLOCK)
    assert_array_equal(values.reshape((-1, 6)).numpy(), BLOCK.reshape(-1, 6))
    assert_array_equal(values.transpose((2, 0, 1)).numpy(), BLOCK.transpose(2, 0, 1))
    assert_array_equal(values.transpose().contiguous().flatten().numpy(), BLOCK.T.ravel())
    assert_array_equal(values.view(wp.uint32).numpy(), BLOCK.view(np.uint32))
    vectors = values.view(wp.vec4)
    assert vectors[1, 2] == wp.vec4(20, 21, 22, 23)
    vectors[0, 0] = (9, 8, 7, 6)
    assert vectors[0].view(float).numpy()[0].tolist() == values[0, 0].list() == [9, 8, 7, 6]


def test_copies(device):
    target = wp.zeros(6, int)
    wp.copy(target, wp.array([1, 2, 3, 4], int, device="cpu"), dest_offset=1, src_offset=2, count=2)
    assert target.list() == [0, 3, 4, 0, 0, 0]
    target[::-2].assign([7, 8, 9])
    assert target.to("cpu").list() == [0, 9, 4, 8, 0, 7]
    wp.copy(target[1:], target[:-1])
    assert target.list() == [0, 0, 9, 4, 8, 0]
    for twin in (copy.copy(target), copy.deepcopy(target), pickle.loads(pickle.dumps(target))):
        assert twin.list() == target.list()
        assert twin.ptr != target.ptr


def test_arrays_of_structs(device):
    particles = wp.array([Particle(1, (1, 2, 3)), Particle(kind=2)])
    assert particles.numpy()["position"].tolist() == [[1, 2, 3], [0, 0, 0]]
    particles[1:].fill_(Particle(5, wp.vec3d(0.1)))
    assert [(item.kind, item.position.z) for item in particles.list()] == [(1, 3), (5, 0.1)]


def test_numpy_shares_cpu_memory_and_keeps_it_alive():
    values = wp.zeros(4, wp.vec2, "cpu")
    column = values.numpy()[:, 1]
    column[:] = 5
    assert values[2] == (0, 5)
    alive = weakref.ref(values)
    del values
    gc.collect()
    assert alive() is not None
    del column
    assert alive() is None


def test_shared_numpy_memory_lives_while_any_view_does():
    host = np.arange(6, dtype=np.float32)
    alive = weakref.ref(host)
    tail = wp.array(host, device="cpu", copy=False)[3:]
    tail.zero_()
    assert host.tolist() == [0, 1, 2, 0, 0, 0]
    del host
    assert alive() is not None
    del tail
    assert alive() is None


def test_a_deleter_runs_once_nothing_uses_the_pointer():
    host, calls = np.zeros(4, np.int32), []
    address = host.ctypes.data
    over = wp.array(
        ptr=address, dtype=int, shape=4, device="cpu", deleter=lambda *a: calls.append(a)
    )
    view = over[1:]
    del over
    view.fill_(3)
    assert (host.tolist(), calls) == ([0, 3, 3, 3], [])
    del view
    assert calls == [(address, 16)]


def test_read_only_memory_stays_read_only():
    values = wp.array(np.broadcast_to(np.float32(1), 3), device="cpu", copy=False)
    assert not values.numpy().flags.writeable
    with pytest.raises(wp.Error, match=r"read.only"):
        values.zero_()


def test_more_than_two_billion_elements():
    size = 2**31 + 5
    values = wp.empty(size, wp.uint8, "cpu")
    values[-3:].assign([1, 2, 3])
    assert values.size == size
    assert values[size - 2] == values.numpy()[size - 2] == 2


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: wp.zeros((2, -1)), ValueError, "negative"),
        (lambda: wp.zeros((1,) * 5), ValueError, "1 to 4 dimensions"),
        (lambda: wp.zeros(2.5), TypeError, "integers"),
        (lambda: wp.zeros(2**70), ValueError, "too large"),
        (lambda: wp.zeros(2, str), TypeError, "not a type"),
        (lambda: wp.array([1j]), TypeError, "complex"),
        (lambda: wp.array([[1], [1, 2]], int), ValueError, "cannot convert"),
        (lambda: wp.array([1, 2], wp.vec3), ValueError, "does not divide"),
        (lambda: wp.zeros(6).reshape((4, 2)), ValueError, "cannot reshape 6"),
        (lambda: wp.zeros(6)[::2].reshape(3), ValueError, "contiguous"),
        (lambda: wp.zeros(6)[6], IndexError, "out of range"),
        (lambda: wp.zeros(6)[0, 0], IndexError, "too many"),
        (lambda: wp.zeros((2, 2)).transpose((0, 0)), ValueError, "order"),
        (lambda: wp.zeros(2).view(wp.float64), TypeError, "equal sizes"),
        (lambda: wp.zeros(2, wp.int8).fill_(128), ValueError, "cannot hold 128"),
        (lambda: wp.copy(wp.zeros(2), wp.zeros(3)), ValueError, "destination has 2"),
        (lambda: wp.copy(wp.zeros(2), wp.zeros(2, int)), TypeError, "i32"),
        (lambda: wp.zeros(2, retain_grad=True), ValueError, "requires_grad"),
    ],
)
def test_mistakes_are_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
