"""Small things that programs for Warp do."""

import ctypes
import gc
import math
import pickle
import weakref

import numpy as np
import pytest

import adjit as wp


@wp.kernel
def store_flag(flag: bool, out: wp.array[int]):
    out[0] = wp.where(flag, 1, 0) + int(flag)


@pytest.mark.parametrize(("flag", "expected"), [(32, 2), (256, 2), (-1, 2), (0, 0)])
def test_any_integer_is_a_bool_argument(device, flag, expected):
    out = wp.zeros(1, dtype=int)
    wp.launch(store_flag, 1, [flag, out], block_dim=None)
    assert out.list() == [expected]


@wp.kernel
def count_candidates(grid: wp.handle, counts: wp.array[int]):
    for _ in wp.hash_grid_query(grid, wp.vec3(4.0, 0.5, 0.5), 2.0):
        counts[0] += 1


def points_along_x():
    return wp.array([(x + 0.5, 0.5, 0.5) for x in range(12)], dtype=wp.vec3)


def test_a_query_that_ends_on_a_cell_boundary_stays_on_its_side(device):
    grid, counts = wp.HashGrid(16, 16, 16), wp.zeros(1, dtype=int)
    grid.build(points_along_x(), 2.0)
    wp.launch(count_candidates, 1, [grid.id, counts])
    assert counts.list() == [6]


def test_vectors_are_viewed_as_scalars_of_their_size(device):
    bits = wp.array([(1.0, 0.0, 0.0), (0.0, 0.0, 1.0)], dtype=wp.vec3).view(wp.uint32)
    assert bits.numpy().tolist() == [[0x3F800000, 0, 0], [0, 0, 0x3F800000]]
    assert bits.view(wp.vec3).numpy()[1].tolist() == [0, 0, 1]


def test_a_sort_flattens_contiguous_arrays(device):
    keys, values = wp.array([[4.0, 3.0], [2.0, 1.0]], float), wp.array([[0, 1], [2, 3]], int)
    wp.utils.segmented_sort_pairs(keys, values, 4, wp.array([0, 2, 4], dtype=int))
    assert values.numpy().tolist() == [[1, 0], [3, 2]]


def test_creation_takes_strides_and_ndim(device):
    assert wp.zeros((2, 3), strides=(4, 8)).strides == (4, 8)
    padded = wp.full((3, 2), 7.0, strides=(64, 4), requires_grad=True)
    assert (padded.strides, padded.numpy().sum(), padded.grad.shape) == ((64, 4), 42, (3, 2))
    assert wp.empty((4, 2), ndim=2).shape == (4, 2)
    with pytest.raises(wp.ArgumentError, match="ndim"):
        wp.empty(4, ndim=2)


def test_assigning_a_shape_reshapes_or_shortens(device):
    a = wp.array(np.arange(6, dtype=np.float32), requires_grad=True)
    a.grad.assign(-a.numpy())
    a.shape = (2, 3)
    assert a.numpy().tolist() == (-a.grad.numpy()).tolist() == [[0, 1, 2], [3, 4, 5]]
    a.shape = 2
    a.fill_(9)
    a.shape = (6,)
    assert a.list() == [9, 9, 2, 3, 4, 5]
    with pytest.raises(wp.ArgumentError, match="cannot reshape"):
        a.shape = (7,)
    with pytest.raises(AttributeError, match="cannot change"):
        a.ptr = None
    annotation = wp.array(dtype=float, ndim=2)
    annotation.shape = ("worlds", 3)
    assert (annotation.shape, annotation.ndim) == (("worlds", 3), 2)


def test_a_vector_takes_any_sequence():
    class Point:
        def __len__(self):
            return 3

        def __getitem__(self, axis):
            return (1.0, 2.0, 3.0)[axis]

    assert wp.vec3(Point()) == [1, 2, 3]
    assert wp.mat33([Point()] * 3)[2] == [1, 2, 3]


def test_vectors_are_ctypes_arrays():
    v = wp.vec3(1, 2, 3)
    assert isinstance(v, ctypes.Array) and ctypes.sizeof(wp.mat33d) == 72
    assert b"".join([v, v]) == bytes(v) * 2 == np.float32([1, 2, 3] * 2).tobytes()
    ctypes.memmove(ctypes.byref(v), np.float32([7]).tobytes(), 4)
    assert v == [7, 2, 3]

    rows = np.arange(8, dtype=np.float32).reshape(2, 4)
    shared, copied = wp.mat22.from_buffer(rows[1]), wp.mat22.from_buffer_copy(rows, 16)
    shared[0, 1] = 0
    assert (rows[1, 1], np.array(copied).tolist()) == (0, [[4, 5], [6, 7]])
    assert list((wp.vec2i * 2).from_buffer_copy(np.int32([1, 2, 3, 4]))) == [[1, 2], [3, 4]]
    assert np.array(wp.vec2h(0.5, 2)).tolist() == [0.5, 2]
    with pytest.raises(wp.ArgumentError, match="buffer"):
        wp.vec3.from_buffer_copy(b"short")


def test_a_vector_is_freed_without_the_collector():
    gc.disable()
    try:
        data = weakref.ref(wp.vec3(1, 2, 3)._data)
        assert data() is None
    finally:
        gc.enable()


def test_settings_have_values():
    assert wp.config.log_level == wp.LOG_INFO and wp.config.verify_cuda is False


@wp.func(inline=False)
def norm(x: float, y: float):
    return math.sqrt(math.pow(x, 2.0) + math.fabs(y) * y)


def test_math_functions_are_builtins(device):
    @wp.kernel
    def measure(out: wp.array[float]):
        out[0] = norm(out[0], 4.0) * math.cos(0.0)

    out = wp.full(1, 3.0)
    wp.launch(measure, 1, [out])
    assert out.list() == [5]
    with pytest.raises(wp.ArgumentTypeError, match="inline"):
        wp.func(inline="yes")


@pytest.mark.parametrize("dtype", [wp.int8, wp.uint16, wp.int32, wp.int64, wp.uint64])
def test_bit_count_stays_within_the_width(dtype):
    width = 8 * wp.types.type_size_in_bytes(dtype)
    assert [wp.bit_count(dtype(x)) for x in (0, 45, -1, -2)] == [0, 4, width, width - 1]


@pytest.mark.parametrize("a", [(1, 0, 0), (0, 0, 2), (0.3, -1, 2)])
def test_quat_between_opposite_vectors(a):
    turn = wp.quat_between_vectors(wp.vec3(a), -wp.vec3(a))
    assert np.allclose(wp.quat_rotate(turn, wp.vec3(a)), -np.array(a), atol=1e-6)


@wp.func
def scale(x: wp.ref[wp.vec2], by: float):
    x *= by


@wp.func_grad(scale)
def scale_with_a_doubled_slope(x: wp.ref[wp.vec2], by: float):
    wp.adjoint[by] += 2.0 * wp.dot(wp.adjoint[x], x)
    wp.adjoint[x] *= by


@wp.func_native("x = 3 * y;", "adj_y += 5 * adj_x; adj_x = 0;")
def overwrite(x: wp.ref[float], y: float): ...


@wp.kernel
def use_references(a: wp.array[float], out: wp.array[float]):
    v = wp.vec2(a[0], a[1])
    scale(v, a[2])
    overwrite(v.y, a[3])
    out[0] = v.x + v.y
    overwrite(out[1], a[0])


def test_a_custom_derivative_takes_and_gives_a_references_adjoint(device):
    a = wp.array([1, 2, 3, 4], float, requires_grad=True)
    out = wp.zeros(2, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(use_references, 1, [a, out])
    tape.backward(grads={out: wp.array([1, 10], float)})
    assert out.list() == [15, 3]
    assert a.grad.list() == [3 + 50, 0, 2, 5]


def test_a_kernel_is_pickled_by_name():
    @wp.kernel
    def local(): ...

    assert pickle.loads(pickle.dumps(store_flag)) is store_flag
    with pytest.raises((pickle.PicklingError, AttributeError), match="local"):
        pickle.dumps(local)


def test_a_suggested_block_size_can_be_launched(device):
    block_dim, blocks = wp.get_suggested_block_size(store_flag)
    assert (block_dim, blocks) == (1, 1) if device == "cpu" else blocks >= wp.get_device().sm_count
    out = wp.zeros(1, dtype=int)
    wp.launch(store_flag, 1, [True, out], block_dim=block_dim)
    assert out.list() == [2]


def test_a_graph_that_only_queries_follows_a_grid_that_grows(device):
    grid, counts, once = wp.HashGrid(16, 16, 16), wp.zeros(1, dtype=int), wp.ones(1, dtype=int)
    with wp.ScopedCapture() as capture:
        wp.launch(count_candidates, 1, [grid.id, counts])
        wp.capture_if(once, lambda: wp.launch(count_candidates, 1, [grid.id, counts]))
    for points, expected in ((points_along_x()[:4], 2), (points_along_x(), 6)):
        grid.build(points, 2.0)
        counts.zero_()
        wp.capture_launch(capture.graph)
        assert counts.list() == [2 * expected]


def test_a_lambda_becomes_a_function(device):
    limit = wp.vec2(1, 5)
    below, _ = wp.utils.create_warp_function(lambda v, k: abs(v[k]) < limit[k] and v[k] != 0.0)

    @wp.kernel
    def check(v: wp.vec2, out: wp.array[bool]):
        out[wp.tid()] = below(v, wp.tid())

    out = wp.zeros(2, bool)
    wp.launch(check, 2, [wp.vec2(3), out])
    assert out.list() == [False, True]
    assert [wp.types.type_repr(each) for each in (float, wp.vec3)] == ["float32", "vec3f"]


@wp.kernel
def square_of(x: wp.array[float], y: wp.array[float]):
    y[wp.tid()] = x[wp.tid()] * x[wp.tid()]


@pytest.mark.filterwarnings("error")
def test_a_marked_write_after_a_marked_read_spoils_no_gradient(device):
    x, y = wp.array([3.0], float, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        x.mark_read()
        y.mark_write()
        wp.launch(square_of, 1, [x, y], record_tape=False)
        tape.record_func(lambda: x.grad.assign(2 * x.numpy() * y.grad.numpy()), [x, y])
    x.mark_write(operation="a fill", filename=__file__, lineno=1)
    x.fill_(5.0)
    x.mark_init()
    tape.backward(y)
    assert x.grad.list() == [6.0]


def test_the_layout_of_a_struct_is_a_dict_that_numpy_takes(device):
    @wp.struct
    class Inner:
        flag: wp.uint8

    @wp.struct
    class Outer:
        inner: Inner
        turn: wp.mat22d
        count: wp.int16

    layout = Outer.numpy_dtype()
    assert layout == {
        "names": ["inner", "turn", "count"],
        "formats": [Inner().numpy_dtype(), "(2, 2)<f8", "<i2"],
        "offsets": [0, 8, 40],
        "itemsize": 48,
    }
    host = np.array([Outer(Inner(7), wp.mat22d(1, 2, 3, 4), -5).numpy_value()], layout)
    copied = wp.array(host, Outer)
    assert copied.numpy().dtype == layout
    [back] = copied.list()
    assert (back.inner.flag, back.turn[1, 0], back.count) == (7, 3, -5)
