"""Small programs whose gradients are easy to get wrong."""

import numpy as np

import adjit as wp
from gradient_harness import X, arr, check_forward, check_gradient, ints, one, taped, zeros

Floats = wp.array[float]
Ints = wp.array[int]
Vec3s = wp.array[wp.vec3]


@wp.kernel
def square(x: Floats, y: Floats):
    i = wp.tid()
    y[i] = x[i] * x[i]


@wp.kernel
def sine(x: Floats, y: Floats):
    i = wp.tid()
    y[i] = wp.sin(x[i])


@wp.kernel
def add_into(x: Floats, y: Floats):
    i = wp.tid()
    y[i] += x[i]


def squared(x):
    y = zeros(x.shape[0])
    wp.launch(square, x.shape[0], inputs=[x], outputs=[y])
    return y


# ---------------------------------------------------------------- control flow


def speed_after_drag(x, steps):
    v = x[0]
    for _ in range(steps):
        v = v - 0.05 * x[1] * v * v
    return v


def test_substeps_literal_16(device):
    @wp.kernel
    def k(x: Floats, y: Floats):
        v = x[0]
        for _step in range(16):
            v = v - 0.05 * x[1] * v * v
        y[0] = v

    one(k, lambda x: speed_after_drag(x, 16), X[:2])


def test_substeps_literal_17(device):
    """One step more than is unrolled by default."""

    @wp.kernel
    def k(x: Floats, y: Floats):
        v = x[0]
        for _step in range(17):
            v = v - 0.05 * x[1] * v * v
        y[0] = v

    one(k, lambda x: speed_after_drag(x, 17), X[:2])


def test_dynamic_transmittance(device):
    @wp.kernel
    def k(x: Floats, n: int, y: Floats):
        t = float(1.0)
        for j in range(n):
            t = t * (1.0 - 0.3 * x[j])
        y[0] = t

    one(k, lambda x: np.prod(1 - 0.3 * x), args=[4])


def test_nested_dynamic_additive(device):
    @wp.kernel
    def k(x: Floats, n: int, y: Floats):
        e = float(0.0)
        for a in range(n):
            for b in range(a):
                e += wp.sin(x[a] - x[b])
        y[0] = e

    one(k, lambda x: sum(np.sin(x[a] - x[b]) for a in range(4) for b in range(a)), args=[4])


def test_nested_dynamic_density(device):
    @wp.kernel
    def k(x: Floats, n: int, y: Floats):
        e = float(0.0)
        for a in range(n):
            rho = float(0.0)
            for b in range(n):
                rho += wp.exp(-x[a] * x[b])
            e += rho * rho
        y[0] = e

    one(k, lambda x: np.exp(-np.outer(x, x)).sum(1) ** 2, args=[4])


def test_while_newton(device):
    @wp.kernel
    def k(x: Floats, y: Floats):
        r = float(1.0)
        while wp.abs(r * r * r - x[0]) > 1.0e-5:
            r = r - (r * r * r - x[0]) / (3.0 * r * r)
        y[0] = r

    one(k, np.cbrt, [5.0])


def test_while_counter_additive(device):
    @wp.kernel
    def k(x: Floats, n: int, y: Floats):
        j = int(0)
        e = float(0.0)
        while j < n:
            e += x[j] * x[j]
            j += 1
        y[0] = e

    one(k, lambda x: x[:3] ** 2, args=[3])


def test_break_additive(device):
    @wp.kernel
    def k(x: Floats, n: int, y: Floats):
        e = float(0.0)
        for j in range(n):
            if x[j] < 0.5:
                break
            e += x[j] * x[j]
        y[0] = e

    one(k, lambda x: x[:2] ** 2, args=[4])


def test_continue_additive(device):
    @wp.kernel
    def k(x: Floats, n: int, y: Floats):
        e = float(0.0)
        for j in range(n):
            if x[j] < 0.5:
                continue
            e += x[j] * x[j]
        y[0] = e

    one(k, lambda x: x[x >= 0.5] ** 2, args=[4])


def test_early_return(device):
    @wp.kernel
    def k(x: Floats, y: Floats):
        i = wp.tid()
        if x[i] < 0.5:
            return
        y[i] = x[i] * x[i]

    one(k, lambda x: x[x >= 0.5] ** 2, dim=4)


def test_local_used_after_loop(device):
    @wp.kernel
    def k(x: Floats, n: int, y: Floats):
        area = x[0] * x[0]
        stress = float(0.0)
        for j in range(1, n):
            stress += x[j]
        y[0] = area * stress

    one(k, lambda x: x[0] ** 2 * x[1:].sum(), args=[4])


def test_func_several_returns(device):
    @wp.func
    def response(s: float):
        if s < 0.5:
            return 3.0 * s
        if s < 1.5:
            return s * s
        return wp.log(s)

    @wp.kernel
    def k(x: Floats, y: Floats):
        i = wp.tid()
        y[i] = response(x[i])

    one(k, lambda x: np.where(x < 0.5, 3 * x, np.where(x < 1.5, x * x, np.log(x))), dim=4)


# ---------------------------------------------------------------- composite values


def test_vec_component_once(device):
    @wp.kernel
    def k(x: Floats, y: Floats):
        v = wp.vec3()
        v[0] = x[0] * x[1]
        v[1] = x[2]
        v[2] = x[3]
        y[0] = wp.dot(v, v)

    one(k, lambda x: (x[0] * x[1]) ** 2 + x[2] ** 2 + x[3] ** 2)


def test_vec_component_bounce(device):
    @wp.kernel
    def k(x: Floats, y: Floats):
        v = wp.vec3(x[0], x[1], x[2])
        v[1] = -0.5 * v[1]
        y[0] = wp.dot(v, v)

    one(k, lambda x: x[0] ** 2 + 0.25 * x[1] ** 2 + x[2] ** 2, X[:3])


def test_mat_component_reassign(device):
    @wp.kernel
    def k(x: Floats, y: Floats):
        m = wp.mat22(x[0], x[1], x[2], x[3])
        before = wp.determinant(m)
        m[0, 0] = 1.0
        y[0] = before + wp.determinant(m)

    one(k, lambda x: x[0] * x[3] + x[3] - 2 * x[1] * x[2])


def test_array_element_component(device):
    @wp.kernel
    def k(x: Floats, y: Vec3s):
        i = wp.tid()
        y[i][1] = x[i] * x[i]

    one(k, lambda x: x * x, dim=4, y_dtype=wp.vec3)


def test_struct_fields(device):
    @wp.struct
    class Body:
        m: float
        v: wp.vec3

    @wp.kernel
    def k(x: Floats, y: Floats):
        b = Body()
        b.m = x[0]
        b.v = wp.vec3(x[1], x[2], x[3])
        y[0] = 0.5 * b.m * wp.dot(b.v, b.v)

    one(k, lambda x: 0.5 * x[0] * (x[1:] ** 2).sum())


def test_struct_field_update(device):
    @wp.struct
    class Point:
        q: float
        v: float

    @wp.kernel
    def k(x: Floats, y: Floats):
        p = Point()
        p.q = x[0]
        p.v = x[1]
        p.v = p.v - 0.5 * wp.sin(p.q)
        p.q = p.q + 0.5 * p.v
        y[0] = p.q * p.q

    one(k, lambda x: (x[0] + 0.5 * (x[1] - 0.5 * np.sin(x[0]))) ** 2, X[:2])


def test_local_fixed_array(device):
    @wp.kernel
    def k(x: Floats, y: Floats):
        w = wp.zeros(shape=4, dtype=float)
        for j in range(4):
            w[j] = x[j] * x[j]
        y[0] = w[0] * w[1] + w[2] * w[3]

    one(k, lambda x: (x[0] * x[1]) ** 2 + (x[2] * x[3]) ** 2)


# ---------------------------------------------------------------- overwritten memory and atomics


def test_inplace_square(device):
    @wp.kernel
    def k(s: Floats):
        i = wp.tid()
        s[i] = s[i] * s[i]

    def program(x):
        s = wp.clone(x)
        wp.launch(k, 4, outputs=[s])
        return s

    taped(program, lambda x: x * x)


def test_inplace_times_equals(device):
    @wp.kernel
    def k(x: Floats, s: Floats):
        i = wp.tid()
        s[i] *= x[i]

    def program(x):
        s = squared(x)
        wp.launch(k, 4, inputs=[x], outputs=[s])
        return s

    taped(program, lambda x: x**3)


def test_scratch_reused(device):
    @wp.kernel
    def add_square(t: Floats, y: Floats):
        i = wp.tid()
        y[i] += t[i] * t[i]

    def program(x):
        t, y = zeros(4), zeros(4)
        for k in (sine, square):
            wp.launch(k, 4, inputs=[x], outputs=[t])
            wp.launch(add_square, 4, inputs=[t], outputs=[y])
        return y

    taped(program, lambda x: np.sin(x) ** 2 + x**4)


def test_ping_pong(device):
    def program(x):
        a, b = wp.clone(x), zeros(4)
        for _ in range(4):
            wp.launch(sine, 4, inputs=[a], outputs=[b])
            a, b = b, a
        return a

    taped(program, lambda x: np.sin(np.sin(np.sin(np.sin(x)))))


def test_same_array_in_and_out(device):
    def program(x):
        s = wp.clone(x)
        wp.launch(sine, 4, inputs=[s], outputs=[s])
        return s

    taped(program, np.sin)


def test_atomic_add_slot(device):
    @wp.kernel
    def k(x: Floats, count: Ints, y: Floats):
        i = wp.tid()
        if x[i] > 0.5:
            slot = wp.atomic_add(count, 0, 1)
            y[slot] = x[i] * x[i]

    one(k, lambda x: x[x > 0.5] ** 2, args=[ints([0])], dim=4, y_shape=8)


def test_atomic_min_max(device):
    @wp.kernel
    def k(x: Floats, y: Floats):
        i = wp.tid()
        wp.atomic_max(y, 0, x[i])
        wp.atomic_min(y, 1, x[i] - 5.0)

    one(k, lambda x: x.max() + x.min() - 5, dim=4, y_shape=2)


def test_gather_scatter_add_dups(device):
    @wp.kernel
    def k(x: Floats, source: Ints, target: Ints, y: Floats):
        i = wp.tid()
        wp.atomic_add(y, target[i], x[source[i]] * x[source[i]])

    source, target = [0, 0, 3, 3, 1], [1, 1, 1, 0, 0]
    one(k, lambda x: x[source] ** 2, args=[ints(source), ints(target)], dim=5, y_shape=2)


def test_scatter_store_same_value(device):
    """Several threads store one value in one element. Its gradient counts once."""

    @wp.kernel
    def k(x: Floats, target: Ints, y: Floats):
        j = target[wp.tid()]
        y[j] = x[j] * x[j]

    one(k, lambda x: x[[0, 1, 3]] ** 2, args=[ints([0, 1, 0, 3, 1, 0])], dim=6, y_shape=4)


def test_dead_store(device):
    @wp.kernel
    def k(x: Floats, y: Floats):
        i = wp.tid()
        y[i] = 10.0 * x[i]
        if x[i] > 1.0:
            y[i] = x[i] * x[i]

    one(k, lambda x: np.where(x > 1, x * x, 10 * x), dim=4)


# ---------------------------------------------------------------- singular points


def test_where_unselected_nan(device):
    @wp.kernel
    def k(x: Floats, y: Floats):
        i = wp.tid()
        y[i] = wp.where(x[i] > 0.0, wp.sqrt(x[i]), 0.0) + wp.where(
            x[i] > 1.0, 1.0 / (x[i] - 0.5), 0.0
        )

    def reference(x):
        return [(np.sqrt(v) if v > 0 else 0) + (1 / (v - 0.5) if v > 1 else 0) for v in x]

    one(k, reference, [-1.0, 0.5, 4.0], dim=3)


def test_sqrt_at_zero(device):
    """The cube of a distance has gradient 0 at the origin. The second row is an ordinary point."""

    @wp.kernel
    def k(x: wp.array2d[float], y: Floats):
        i = wp.tid()
        r = wp.sqrt(x[i, 0] * x[i, 0] + x[i, 1] * x[i, 1])
        y[i] = r * r * r

    one(k, lambda x: np.linalg.norm(x, axis=1) ** 3, [(0.0, 0.0), X[:2]], dim=2)


def test_length_normalize_abs_pow_at_zero(device):
    """Every term has gradient 0 at the origin. The second row is an ordinary point."""

    @wp.kernel
    def k(x: wp.array2d[float], y: wp.array2d[float]):
        i = wp.tid()
        v = wp.vec3(x[i, 0], x[i, 1], x[i, 2])
        s = x[i, 3]
        y[i, 0] = wp.length_sq(v) * wp.normalize(v)[0] + wp.length(v) * wp.length(v)
        y[i, 1] = s * wp.abs(s) + wp.pow(s, 2.0)

    def reference(x):
        length, s = np.linalg.norm(x[:, :3], axis=1), x[:, 3]
        return length * x[:, 0] + length**2 + s * np.abs(s) + s**2

    one(k, reference, [(0.0, 0.0, 0.0, 0.0), X], dim=2, y_shape=(2, 2))


def test_min_max_tie_and_clamp(device):
    """min(a, b) + max(a, b) is a + b, which is smooth across the tie."""

    @wp.kernel
    def k(x: Floats, y: Floats):
        y[0] = wp.min(x[0], x[1]) + wp.max(x[0], x[1])
        y[1] = wp.clamp(x[2], 0.0, 1.0) + wp.clamp(x[3], 0.0, x[4])

    def reference(x):
        return x[0] + x[1] + np.clip(x[2], 0, 1) + np.clip(x[3], 0, x[4])

    one(k, reference, [1.0, 1.0, 0.5, 3.0, 2.0], y_shape=2)


# ---------------------------------------------------------------- the tape and array operations


def test_custom_gradient(device):
    @wp.func
    def softplus(s: float):
        return wp.log(1.0 + wp.exp(s))

    @wp.func_grad(softplus)
    def softplus_grad(s: float, g: float):
        wp.adjoint[s] += g / (1.0 + wp.exp(-s))

    @wp.kernel
    def k(x: Floats, y: Floats):
        i = wp.tid()
        y[i] = softplus(x[i]) * x[i]

    one(k, lambda x: np.log1p(np.exp(x)) * x, dim=4)


def test_copy_then_source_reused(device):
    def program(x):
        y = wp.clone(x)
        wp.launch(add_into, 4, inputs=[squared(x)], outputs=[y])
        return y

    taped(program, lambda x: x * x + x)


def test_zero_and_fill_on_tape(device):
    def program(x):
        f, y = zeros(4), zeros(4)

        def accumulate():
            wp.launch(add_into, 4, inputs=[x], outputs=[f])
            wp.launch(add_into, 4, inputs=[f], outputs=[y])

        accumulate()
        f.zero_()
        accumulate()
        f.fill_(0.0)
        accumulate()
        return y

    taped(program, lambda x: 3 * x)


def test_backward_twice(device):
    """Gradients accumulate over backward passes until the tape is zeroed."""
    x = arr(X)
    with wp.Tape() as tape:
        y = squared(squared(x))
    check_forward(y.numpy(), np.array(X) ** 4)

    tape.backward(grads={y: wp.ones(4)})
    tape.backward(grads={y: wp.ones(4)})
    twice = x.grad.numpy().copy()
    tape.zero()
    tape.backward(grads={y: wp.ones(4)})
    once = x.grad.numpy().copy()

    gradient = 4 * np.array(X) ** 3
    check_gradient(twice, 2 * gradient)
    check_gradient(once, gradient)


def test_intermediate_without_requires_grad(device):
    """The gradient flows through an array that was not asked to keep one."""

    def program(x):
        t = wp.zeros(4)
        wp.launch(sine, 4, inputs=[x], outputs=[t])
        return squared(t)

    taped(program, lambda x: np.sin(x) ** 2)


def test_params_struct_changed_between_launches(device):
    @wp.struct
    class Params:
        dt: float

    @wp.kernel
    def k(x: Floats, p: Params, y: Floats):
        i = wp.tid()
        y[i] += p.dt * x[i]

    def program(x):
        p, y = Params(), zeros(4)
        for dt in (0.1, 0.5):
            p.dt = dt
            wp.launch(k, 4, inputs=[x, p], outputs=[y])
        return y

    taped(program, lambda x: 0.6 * x)


def test_strided_and_reversed_views(device):
    def program(x):
        y = squared(x[::2])
        wp.launch(add_into, 2, inputs=[x[::-1]], outputs=[y])
        return y

    taped(program, lambda x: x[::2] ** 2 + x[::-1][:2])


def test_second_derivative_wp_grad(device):
    @wp.func
    def energy(s: float):
        return s * s * s

    @wp.kernel
    def k(x: Floats, y: Floats):
        i = wp.tid()
        y[i] = wp.grad(energy)(x[i])

    one(k, lambda x: 3 * x * x, dim=4)
