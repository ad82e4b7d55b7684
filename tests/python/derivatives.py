"""A kernel-IR expression as a function of an array, and its derivatives in each mode."""

import numpy as np

import adjit as wp
from adjit.autograd import hvp, jvp

SCALARS = {"float16": "f16", "float32": "f32", "float64": "f64"}


class Formula:
    """`body` sees one row of points as the vector `x`, and its last statement is a scalar of T."""

    def __init__(self, body, size, width="float32", preamble=""):
        *steps, result = body.split(";")
        scalar = SCALARS[width]
        numbers = ", ".join(f"points[tid(), {k}]" for k in range(size))
        source = f"""
            const T = {scalar}
            {preamble}
            kernel k(points: {scalar}[,], out: {scalar}[]) {{
                let x = vec<{size}, T>({numbers})
                {";".join(steps)}
                out[tid()] = {result}
            }}"""
        self.kernel = wp.Module("formula", source).get_kernel("k")
        self.size, self.width = size, width

    def array(self, points):
        return wp.array(np.reshape(points, (-1, self.size)).astype(self.width), requires_grad=True)

    def __call__(self, x):
        out = wp.zeros(len(x), dtype=x.dtype, requires_grad=True)
        wp.launch(self.kernel, len(x), [x, out])
        return out

    def values(self, points):
        return self(self.array(points)).numpy().astype(float)

    def gradients(self, points):
        x = self.array(points)
        with wp.Tape() as tape:
            out = self(x)
        tape.backward(grads={out: wp.ones_like(out)})
        return x.grad.numpy().astype(float)

    def along_each_axis(self, points, derivative):
        x = self.array(points)
        steps = [self.array(np.tile(axis, len(x))) for axis in np.eye(self.size)]
        return np.stack([derivative(x, step).numpy() for step in steps], axis=1).astype(float)

    def tangents(self, points):
        """The gradients again, by forward mode."""
        return self.along_each_axis(points, lambda x, step: jvp(self, [x], [step])[1])

    def hessians(self, points):
        def total(x):
            return wp.utils.array_sum(self(x), out=wp.zeros(1, dtype=x.dtype))

        return self.along_each_axis(points, lambda x, step: hvp(total, [x], [step])[0])


def differences(function, point, step=1e-5):
    """The gradient of a float64 function."""
    point = np.ravel(point).astype(float)
    changes = [function(point + h) - function(point - h) for h in step * np.eye(len(point))]
    return np.array(changes) / (2 * step)


def second_differences(function, point, step=2e-4):
    return differences(lambda near: differences(function, near, step), point, step)


def assert_near(got, expected, tolerance):
    """Relative to the largest expected entry, or to 1 if that is smaller."""
    scale = max(1, np.abs(expected).max())
    np.testing.assert_allclose(got, np.reshape(expected, np.shape(got)), 0, tolerance * scale)
