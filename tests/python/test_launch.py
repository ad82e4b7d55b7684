"""Launch arguments: every kind, and every way of getting them wrong."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import adjit as wp


@wp.struct
class Settings:
    gain: float
    offset: wp.vec2
    table: wp.array[float]


@wp.kernel
def gather(
    flag: bool,
    small: wp.int8,
    huge: wp.uint64,
    half: wp.float16,
    wide: wp.float64,
    v: wp.vec3,
    m: wp.mat22,
    settings: Settings,
    out: wp.array(dtype=wp.float64),
):
    out[0] = wp.float64(flag)
    out[1] = wp.float64(small)
    out[2] = wp.float64(huge >> 60)
    out[3] = wp.float64(half)
    out[4] = wide
    out[5] = wp.float64(v.z + m[1, 0])
    out[6] = wp.float64(settings.gain * settings.table[1] + settings.offset.y)


@wp.kernel
def scale(x: wp.array[float], factor: float, times: wp.int8):
    x[wp.tid()] *= factor * float(times)


@wp.kernel
def number_cells(out: wp.array4d[int]):
    i, j, k, n = wp.tid()
    out[i, j, k, n] = ((i * 10 + j) * 10 + k) * 10 + n


@wp.kernel
def add_to_each(x: wp.array[Any], amount: Any):
    x[wp.tid()] += amount


def test_every_kind_of_argument(device):
    settings = Settings(2.0, (0, 0.5), wp.array([1, 3], float))
    usual = [True, -128, 2**60, 0.5, 0.1, wp.vec3(1, 2, 3), wp.mat22(1, 2, 3, 4)]
    unusual = [
        np.True_,
        np.int64(-128),
        2**64 - 1,
        wp.float16(0.5),
        0.1,
        (1, 2, 3),
        [[1, 2], [3, 4]],
    ]
    for values, top_bits in ((usual, 1), (unusual, 15)):
        out = wp.zeros(7, wp.float64)
        wp.launch(gather, 1, inputs=[*values, settings], outputs=[out])
        assert out.list() == [1, -128, top_bits, 0.5, 0.1, 6, 6.5]


@pytest.mark.parametrize(
    "dim", [(2, 3, 1, 5), [2, 3, 1, 5], np.array([2, 3, 1, 5]), (2, 3), 2, (2, 0)]
)
def test_dimensions(device, dim):
    out = wp.full((2, 3, 1, 5), -1)
    wp.launch(number_cells, dim, [out])
    expected = np.full(out.shape, -1)
    for index in np.ndindex(*[*np.ravel(dim), 1, 1, 1][:4]):
        expected[index] = int("".join(map(str, index)))
    assert_array_equal(out.numpy(), expected)


def test_generic_kernels_follow_their_arguments(device):
    for amount in (2, 0.5, wp.float64(0.1), wp.vec2(1, 2)):
        x = wp.full(2, amount)
        wp.launch(add_to_each, 2, [x, amount])
        assert x.list() == [amount + amount] * 2
    fixed = wp.overload(add_to_each, {"x": wp.array[wp.float64], "amount": wp.float64})
    x = wp.zeros(1, wp.float64)
    wp.launch(fixed, 1, [x, 0.1])
    assert x.list() == [0.1]


@pytest.mark.parametrize("kind", [wp.array, np.ndarray])
def test_a_class_of_arrays_is_no_argument(kind):
    @wp.kernel
    def ignore(x: Any):
        pass

    with pytest.raises(wp.ArgumentTypeError, match=r"parameter 'x'.*but got type"):
        wp.launch(ignore, 1, [kind])


def test_numpy_arrays_are_used_in_place():
    x = np.ones(6, np.float32)
    wp.launch(scale, 3, [x[::2], 2.0, 2], device="cpu")
    assert x.tolist() == [4, 1] * 3
    x.flags.writeable = False
    with pytest.raises(wp.Error, match=r"'x'.*read.only"):
        wp.launch(scale, 6, [x, 2.0, 2], device="cpu")


def test_a_recorded_launch_can_change_and_repeat(device):
    x = wp.ones(3)
    command = wp.launch(scale, 1, [x, 2.0, 1], record_cmd=True)
    assert x.list() == [1, 1, 1]
    command.launch()
    command.set_dim(2)
    command.set_param_by_name("factor", 5.0)
    command.launch()
    assert x.list() == [10, 5, 1]


def test_a_recorded_launch_takes_values_as_they_are_set(device):
    x, amount = wp.zeros(1, wp.vec2), wp.vec2(1, 2)
    command = wp.launch(add_to_each, 1, [x, amount], record_cmd=True)
    amount.x = 100
    with pytest.raises(TypeError, match="'amount'"):
        command.set_param_at_index(1, "text")
    command.launch()
    assert x.list() == [(1, 2)]


def test_threads_share_a_first_launch(device):
    @wp.kernel
    def count(total: wp.array[int]):
        total[0] += 1

    def work(_):
        total = wp.zeros(1, int)
        for _ in range(50):
            wp.launch(count, 3, [total])
        return total.list()[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [150] * 4


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda a: a[:2], TypeError, ["takes 3", "got 2"]),
        (lambda a: [*a, 1], TypeError, ["takes 3", "got 4"]),
        (lambda a: [wp.zeros(2, int), *a[1:]], TypeError, ["'x'", "f32", "i32"]),
        (lambda a: [wp.zeros((2, 2)), *a[1:]], TypeError, ["'x'", "1D", "2D"]),
        (lambda a: [[1.0, 2.0], *a[1:]], TypeError, ["'x'", "array[float32]", "list"]),
        (lambda a: [np.zeros(2), *a[1:]], TypeError, ["'x'", "float32", "float64"]),
        (lambda a: [a[0], "2", 1], TypeError, ["'factor'", "float32", "str"]),
        (lambda a: [a[0], a[0], 1], TypeError, ["'factor'", "f32"]),
        (lambda a: [a[0], 1 + 2j, 1], TypeError, ["'factor'", "complex"]),
        (lambda a: [a[0], a[0][:1], 1], TypeError, ["'factor'", "f32"]),
        (lambda a: [a[0], 2.0, 1.5], TypeError, ["'times'", "i8"]),
        (lambda a: [a[0], 2.0, 128], ValueError, ["'times'", "i8", "128"]),
        (lambda a: [a[0], 2.0, 2**64], ValueError, ["'times'", "64 bits"]),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(device, change, error, words):
    x = wp.ones(2)
    with pytest.raises(error) as raised:
        wp.launch(scale, 2, change([x, 2.0, 1]))
    assert isinstance(raised.value, wp.Error)
    assert [word for word in ["scale", *words] if word not in str(raised.value)] == []
    assert x.list() == [1, 1]


@pytest.mark.parametrize("dim", [-1, (2, -1), (), (1,) * 5, 2.0, 2**70, None, (np.ones(2),)])
def test_bad_dimensions_are_refused(device, dim):
    with pytest.raises(wp.Error, match="dim"):
        wp.launch(scale, dim, [wp.ones(2), 2.0, 1])


@pytest.mark.parametrize("options", [{}, {"block_dim": 32}, {"record_tape": False}])
def test_each_spelling_of_dim_runs_the_same_threads(device, options):
    for dim in (3, np.int64(3), (3,), [3], [np.uint8(3)], np.array([3])):
        x = wp.ones(4)
        wp.launch(scale, dim, [x, 2.0, 1], **options)
        assert x.list() == [2, 2, 2, 1]
    for dim in (2**32 + 1, (2**32 + 1,), [2**32 + 1]):
        with pytest.raises(wp.ArgumentError, match=str(2**32 + 1)):
            wp.launch(scale, dim, [x, 2.0, 1], **options)


def test_launches_of_ever_new_sizes_keep_few_configs():
    cpu = wp.get_device("cpu")
    x = wp.zeros(1500, int, cpu)
    for size in range(1, len(x) + 1):
        wp.launch(add_to_each, size, [x, 1], device=cpu)
    assert x.list() == list(range(len(x), 0, -1))
    assert len(cpu._plain_configs) < len(x)


def test_a_struct_arrives_as_it_is_stored_in_an_array(device):
    @wp.struct
    class Inner:
        flag: bool
        half: wp.float16
        turn: wp.mat22d
        small: wp.int8

    @wp.struct
    class Outer:
        byte: wp.uint8
        inner: Inner
        huge: wp.uint64
        low: wp.int64
        single: float
        way: wp.vec3s

    @wp.kernel
    def store(value: Outer, out: wp.array[Outer]):
        out[0] = value

    inner = Inner(True, 0.1, wp.mat22d(1, 2, 3, 4), -128)
    value = Outer(255, inner, 2**64 - 1, -(2**63), 0.1, wp.vec3s(-1, 2, 3))
    out = wp.zeros(1, Outer)
    for _ in range(2):
        wp.launch(store, 1, [value, out])
        assert out.numpy() == wp.array([value], Outer).numpy()
        value.way[1] = 7
        value.inner.small = 5


def test_only_kernels_launch_and_kernels_only_launch():
    with pytest.raises(TypeError, match="@kernel"):
        wp.launch(scale.func, 1)
    with pytest.raises(TypeError, match="as lists"):
        wp.launch(scale, 1, inputs=wp.zeros(3))
    with pytest.raises(TypeError, match=r"launch\(scale"):
        scale(None, 1.0, 1)
