"""Scalars, vectors, matrices, structs and builtins at Python scope."""

import copy
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjit as wp


@wp.struct
class Body:
    mass: wp.float64
    pose: wp.transform
    tag: wp.uint8
    samples: wp.array[float]


@pytest.mark.parametrize(
    ("compute", "kind", "expected"),
    [
        (lambda: wp.uint8(250) + 10, wp.uint8, 4),
        (lambda: wp.int32(-7) / 2, wp.int32, -3),
        (lambda: wp.int64(-7) // wp.int64(2), wp.int64, -4),
        (lambda: ~wp.uint16(0) >> 4, wp.uint16, 4095),
        (lambda: wp.uint64(-1), wp.uint64, 2**64 - 1),
        (lambda: wp.int8(1e9), wp.int8, 127),
        (lambda: wp.int8(math.nan), wp.int8, 0),
        (lambda: 0.1 * wp.float64(3), wp.float64, 0.1 * 3),
        (lambda: wp.float16(2049), wp.float16, 2048),
        (lambda: wp.float32(2) ** wp.float32(3), wp.float32, 8),
        (lambda: wp.sqrt(2.0), float, float(np.sqrt(np.float32(2)))),
        (lambda: wp.sqrt(wp.float64(2)), wp.float64, math.sqrt(2)),
        (lambda: wp.clamp(7, low=0, high=5), int, 5),
        (lambda: wp.isnan(wp.nan), bool, True),
        (lambda: 2 * wp.vec3(1, 2, 3) - wp.vec3(1), wp.vec3, (1, 3, 5)),
        (lambda: -wp.vec2d(0.1, 1) / 2, wp.vec2d, (-0.05, -0.5)),
        (lambda: wp.mat22(1, 2, 3, 4) @ wp.vec2(1, 1), wp.vec2, (3, 7)),
        (lambda: wp.quat(1, 0, 0, 0) * wp.quat(0, 1, 0, 0), wp.quat, (0, 0, 1, 0)),
        (lambda: wp.cross(wp.vec3i(1, 0, 0), wp.vec3i(0, 1, 0)), wp.vec3i, (0, 0, 1)),
        (lambda: wp.transform_identity(dtype=wp.float64), wp.transformd, (0, 0, 0, 0, 0, 0, 1)),
    ],
)
def test_results_are_a_kernels(compute, kind, expected):
    result = compute()
    assert type(result) is kind
    assert result == expected


def test_several_results_and_large_ones():
    matrix = wp.mat33(2, 1, 0, 0, 3, 1, 1, 0, 4)
    u, sigma, v = wp.svd3(matrix)
    assert_allclose(np.array(u) * np.array(sigma) @ np.array(v).T, matrix, atol=1e-5)
    assert_allclose(wp.identity(n=12, dtype=wp.float64), np.eye(12))


def test_inout_builtins_update_their_arguments():
    pose = wp.transform()
    wp.transform_set_translation(pose, wp.vec3(1, 2, 3))
    assert pose == wp.transform_expand([1, 2, 3, 0, 0, 0, 1])
    assert 0 <= wp.randf(wp.rand_init(7)) < 1


def test_components_rows_and_slices():
    m = wp.mat33(range(9))
    m[1][2] = 50
    m[:, 0] = (7, 8, 9)
    assert m == ((7, 1, 2), (8, 4, 50), (9, 7, 8))
    assert (m[-1, -1], m[:2, 1], m[1:, 1:]) == (8, wp.vec2(1, 4), wp.mat22(4, 50, 7, 8))
    pose = wp.transform(p=(1, 2, 3))
    pose.p.y = 5
    assert (pose.p, pose.q) == (wp.vec3(1, 5, 3), wp.quat(0, 0, 0, 1))
    assert not hasattr(wp.vec2(), "z")


def test_equal_types_are_one_class():
    assert wp.types.vector(3, float) is wp.vec3 is wp.vec3f
    assert wp.types.matrix((2, 5), wp.int8) is wp.types.matrix(shape=(2, 5), dtype=wp.int8)
    assert wp.types.types_equal(wp.array2d[float], wp.array(dtype=wp.float32, ndim=2))
    assert not wp.types.types_equal(wp.quat, wp.vec4)
    assert wp.dtype_to_numpy(wp.dtype_from_numpy(np.uint16)) is np.uint16


def test_values_copy_and_pickle():
    original = wp.types.vector(5, wp.int16)(1, 2, 3, 4, 5)
    for twin in (copy.copy(original), pickle.loads(pickle.dumps(original))):
        twin[0] = 9
        assert (type(twin), twin[4], original[0]) == (type(original), 5, 1)
    assert pickle.loads(pickle.dumps(Body(mass=2.5))).mass == 2.5


def test_struct_fields_start_at_zero_and_convert():
    body = Body(tag=3)
    assert (body.mass, body.tag, body.samples) == (0, 3, None)
    pose = wp.transform()
    body.pose = pose
    pose[0] = 1
    assert body.pose == wp.transform()
    assert isinstance(body, Body.cls)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: wp.vec3(1, 2), ValueError, "3 components, but got 2"),
        (lambda: wp.vec3([1]), ValueError, "3 components, but got 1"),
        (lambda: wp.vec2("a", 1), TypeError, "needs a number"),
        (lambda: wp.vec3()[3], IndexError, "3"),
        (lambda: wp.vec3() + wp.vec2(), TypeError, "vec2"),
        (lambda: wp.vec3() + wp.vec3d(), TypeError, "vec3d"),
        (lambda: wp.vec3() + "a", TypeError, "unsupported operand"),
        (lambda: wp.dot(1.0), TypeError, "dot"),
        (lambda: wp.int32(1) / 0, wp.Error, "zero"),
        (lambda: wp.types.quaternion(int), TypeError, "float type"),
        (lambda: Body(tag=256), ValueError, "field 'tag' of Body: uint8 cannot hold 256"),
        (lambda: Body(pose=1.0), TypeError, "expected transformf, but got 1.0"),
        (lambda: Body(masss=1), AttributeError, "no field 'masss'"),
        (lambda: Body(samples=wp.zeros(1, int)), TypeError, r"array\[float32\].*array\[int32\]"),
    ],
)
def test_mistakes_are_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_an_empty_slice_equals_any_other():
    nothing = wp.types.vector(0, float)()
    assert len(nothing) == 0
    assert wp.vec3(1, 2, 3)[3:] == nothing
    assert wp.vec3(1, 2, 3)[2:] != nothing
    assert wp.mat22(1)[:, 2:] == wp.types.matrix((0, 0), float)()
    with pytest.raises(wp.ArgumentTypeError, match="generic"):
        wp.types.vector(0, float)(1.0, 2.0)


@pytest.mark.parametrize("scalar", [wp.float32, wp.int32, wp.bool])
def test_a_scalar_refuses_what_is_not_a_number(scalar):
    with pytest.raises(wp.ArgumentTypeError, match="needs a number"):
        scalar(object())
