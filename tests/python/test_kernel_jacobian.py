"""jacobian(f) inside a kernel."""

import numpy as np
import pytest

import adjit as wp

Mat23 = wp.types.matrix((2, 3), float)


@wp.func
def project(p: wp.vec3, focal: float, steps: int):
    scale = float(1.0)
    for _ in range(steps):
        scale *= focal
    return scale * wp.vec2(p[0], p[1]) / p[2]


@wp.kernel
def projection_slopes(points: wp.array(dtype=wp.vec3), steps: int, out: wp.array(dtype=Mat23)):
    out[wp.tid()] = wp.jacobian(project)(points[wp.tid()], 2.0, steps)


def test_it_has_a_row_for_each_result_and_can_be_differentiated(device):
    points = wp.array([[1, 2, 4]], dtype=wp.vec3, requires_grad=True)
    out = wp.zeros(1, dtype=Mat23, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(projection_slopes, 1, [points, 3, out])
    np.testing.assert_allclose(out.numpy()[0], [[2, 0, -0.5], [0, 2, -1]])
    tape.backward(grads={out: wp.array([[[0, 0, 1], [0, 0, 0]]], dtype=Mat23)})
    np.testing.assert_allclose(points.grad.numpy()[0], [-0.5, 0, 0.25])


def test_a_scalar_gives_a_scalar_or_a_column(device):
    @wp.func
    def moments(t: float):
        return wp.vec2(t * t, 7.0)

    @wp.kernel(module="unique")
    def slopes(out: wp.array(dtype=float)):
        column = wp.jacobian(moments)(3.0)
        out[0] = column[0, 0]
        out[1] = column[1, 0]
        out[2] = wp.jacobian(wp.sin)(0.0)

    out = wp.ones(3)
    wp.launch(slopes, 1, [out])
    assert out.numpy().tolist() == [6, 0, 1]


def test_a_function_of_integers_is_refused():
    @wp.func
    def rounded(t: float):
        return int(t)

    @wp.kernel(module="unique")
    def slopes(out: wp.array(dtype=float)):
        out[0] = wp.jacobian(rounded)(1.0)

    with pytest.raises(wp.SourceError, match=r"jacobian\(\) needs a function that returns a float"):
        wp.launch(slopes, 1, [wp.zeros(1)])
