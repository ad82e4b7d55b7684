"""Large kernels, and loops whose adjoints are hard, at any size. They run on adjit and on Warp."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.library import wp

floats = wp.array(dtype=float)


@dataclass
class Case:
    """`kernel` takes `inputs`, the first of which is differentiated, then an output per thread."""

    kernel: Any
    inputs: list[Any]  # NumPy arrays and integers
    dtypes: list[Any]  # of the arrays among them
    reference: Callable[[np.ndarray], np.ndarray]  # the output for another first input, in float64


def unique(function: Any, **options: Any) -> Any:
    made = wp.kernel(function, module="unique")
    made.module.options.update(options)
    return made


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape)


# ---------------------------------------------------------------- calls


@wp.func
def relax(F: wp.mat33, v: wp.vec3, k: float):
    A = F * wp.transpose(F) + wp.identity(3, float) * k
    B = wp.inverse(A)
    u = B * v
    n = wp.normalize(u + wp.vec3(1.0, 2.0, 3.0))
    s = wp.tanh(wp.dot(n, v))
    turned = wp.cross(n, v)
    G = F * 0.999 + wp.outer(n, u) * 0.01
    w = v * 0.9 + (turned + u * s + n) * 0.1
    return G, w


def relaxed(F: np.ndarray, count: int) -> np.ndarray:
    v = F[:, 0]
    for step in range(count):
        A = F @ F.swapaxes(1, 2) + np.eye(3) * (1.5 + 0.01 * step)
        u = np.linalg.solve(A, v[..., None])[..., 0]
        n = u + np.array([1.0, 2.0, 3.0])
        n /= np.linalg.norm(n, axis=1, keepdims=True)
        s = np.tanh((n * v).sum(1, keepdims=True))
        F = F * 0.999 + n[:, :, None] * u[:, None] * 0.01
        v = v * 0.9 + (np.cross(n, v) + u * s + n) * 0.1
    return np.asarray(np.trace(F, axis1=1, axis2=2) + (v * v).sum(1))


def calls(count: int, threads: int) -> Case:
    def spelt_out(F: wp.array(dtype=wp.mat33), out: floats):
        G = F[wp.tid()]
        v = G[0]
        for step in range(wp.static(count)):
            G, v = relax(G, v, wp.static(1.5 + 0.01 * step))
        out[wp.tid()] = wp.trace(G) + wp.dot(v, v)

    kernel = unique(spelt_out, max_unroll=count)
    return Case(kernel, [normal(threads, 3, 3)], [wp.mat33], lambda F: relaxed(F, count))


def calls_in_a_loop(count: int, threads: int) -> Case:
    def looped(F: wp.array(dtype=wp.mat33), steps: int, out: floats):
        G = F[wp.tid()]
        v = G[0]
        for step in range(steps):
            G, v = relax(G, v, 1.5 + 0.01 * float(step))
        out[wp.tid()] = wp.trace(G) + wp.dot(v, v)

    inputs = [normal(threads, 3, 3), count]
    return Case(unique(looped), inputs, [wp.mat33], lambda F: relaxed(F, count))


# ---------------------------------------------------------------- large values


def layer(size: int, threads: int) -> Case:
    """A matrix of weights, which all threads share, times each thread's vector."""
    vector, matrix = wp.types.vector(size, float), wp.types.matrix((size, size), float)

    def product(W: wp.array(dtype=matrix), x: wp.array(dtype=vector), out: floats):
        y = W[0] * x[wp.tid()]
        out[wp.tid()] = wp.dot(y, y)

    x = normal(threads, size)
    inputs = [normal(1, size, size) / size, x]
    return Case(unique(product), inputs, [matrix, vector], lambda W: ((x @ W[0].T) ** 2).sum(1))


def cholesky(size: int, threads: int, at_run_time: bool = False) -> Case:
    """Half the logarithm of a determinant."""
    room = 64 if at_run_time else size
    matrix = wp.types.matrix((room, room), float)

    def half_log_det(A: wp.array3d(dtype=float), given: int, out: floats):
        e = wp.tid()
        L = matrix()
        total = float(0.0)
        if wp.static(at_run_time):
            n = given
        else:
            n = size
        for i in range(n):
            for j in range(i + 1):
                s = A[i, j, e]
                for k in range(j):
                    s -= L[i, k] * L[j, k]
                if i == j:
                    L[i, j] = wp.sqrt(s)
                else:
                    L[i, j] = s / L[j, j]
            total += wp.log(L[i, i])
        out[e] = total

    def reference(A: np.ndarray) -> np.ndarray:
        L = np.linalg.cholesky(A.transpose(2, 0, 1))
        return np.asarray(np.log(np.diagonal(L, axis1=1, axis2=2)).sum(1))

    root = normal(threads, size, size)
    A = (root @ root.swapaxes(1, 2) / size + np.eye(size)).transpose(1, 2, 0)
    return Case(unique(half_log_det), [A, size], [float], reference)


def cholesky_at_run_time(size: int, threads: int) -> Case:
    return cholesky(size, threads, at_run_time=True)


def arm(links: int, threads: int) -> Case:
    """A planar arm's response to a unit torque at each joint: its mass matrix, and a solve."""
    vector = wp.types.vector(links, float)
    matrix, points = wp.types.matrix((links, links), float), wp.types.matrix((links, 2), float)

    @wp.func
    def mass_matrix(q: vector):
        M, joints = matrix(), points()
        tip, angle = wp.vec2(), float(0.0)
        for k in range(links):
            joints[k] = tip
            angle += q[k]
            tip += wp.vec2(wp.cos(angle), wp.sin(angle)) / float(links)
            for i in range(k + 1):
                for j in range(i + 1):
                    M[i, j] += wp.dot(tip - joints[i], tip - joints[j])
            M[k, k] += 1.0
        return M

    @wp.func
    def response(M: matrix):
        L, y = matrix(), vector()
        for i in range(links):
            rest = float(1.0)
            for j in range(i + 1):
                s = M[i, j]
                for k in range(j):
                    s -= L[i, k] * L[j, k]
                if i == j:
                    L[i, j] = wp.sqrt(s)
                else:
                    L[i, j] = s / L[j, j]
                    rest -= L[i, j] * y[j]
            y[i] = rest / L[i, i]
        return y

    def step(q: wp.array(dtype=vector), out: floats):
        y = response(mass_matrix(q[wp.tid()]))
        out[wp.tid()] = wp.dot(y, y)

    def reference(q: np.ndarray) -> np.ndarray:
        bones = np.exp(1j * q.cumsum(1)) / links
        tips = bones.cumsum(1)
        levers = np.tril(tips[:, :, None] - (tips - bones)[:, None])
        M = (levers.conj().swapaxes(1, 2) @ levers).real + np.eye(links)
        return np.asarray(np.linalg.solve(M, np.ones((len(q), links, 1))).sum((1, 2)))

    return Case(unique(step), [0.3 * normal(threads, links)], [vector], reference)


def particles(side: int, threads: int) -> Case:
    """The transfer of a material point method: corotated stress, spread over 27 nodes."""

    @wp.func
    def spline(f: float, k: int):
        if k == 0:
            return 0.5 * (1.5 - f) * (1.5 - f)
        if k == 1:
            return 0.75 - (f - 1.0) * (f - 1.0)
        return 0.5 * (f - 0.5) * (f - 0.5)

    def to_grid(
        F: wp.array(dtype=wp.mat33),
        x: wp.array(dtype=wp.vec3),
        velocity: wp.array3d(dtype=wp.vec3),
        out: floats,
    ):
        p = wp.tid()
        U, sigma, V = wp.svd3(F[p])
        J = sigma[0] * sigma[1] * sigma[2]
        stress = (F[p] - U * wp.transpose(V)) * wp.transpose(F[p])
        stress += wp.identity(3, float) * (J * (J - 1.0))
        corner = wp.vec3i(int(x[p][0] - 0.5), int(x[p][1] - 0.5), int(x[p][2] - 0.5))
        f = x[p] - wp.vec3(corner)
        power = float(0.0)
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    weight = spline(f[0], i) * spline(f[1], j) * spline(f[2], k)
                    force = stress * (wp.vec3(float(i), float(j), float(k)) - f) * weight
                    power += wp.dot(force, velocity[corner[0] + i, corner[1] + j, corner[2] + k])
        out[p] = power

    x = np.random.default_rng(1).uniform(1, side - 2, (threads, 3)).astype(np.float32)
    velocity = normal(side, side, side, 3)

    def reference(F: np.ndarray) -> np.ndarray:
        U, _, Vt = np.linalg.svd(F)
        J = np.linalg.det(F)[:, None, None]
        stress = (F - U @ Vt) @ F.swapaxes(1, 2) + np.eye(3) * J * (J - 1)
        corner = (x - 0.5).astype(int)
        f = x - corner
        splines = np.array([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])
        power = np.zeros(threads)
        for node in np.ndindex(3, 3, 3):
            weight = splines[node, :, range(3)].prod(0)
            force = np.einsum("pij,pj->pi", stress, node - f)
            power += weight * (force * velocity[tuple((corner + node).T)]).sum(1)
        return power

    inputs = [np.eye(3) + 0.1 * normal(threads, 3, 3), x, velocity]
    return Case(unique(to_grid), inputs, [wp.mat33, wp.vec3, wp.vec3], reference)


# ---------------------------------------------------------------- loops


def nested_sums(trips: int, threads: int) -> Case:
    """Eight sums, each of a function of the one inside it."""

    def sums(x: floats, n: int, out: floats):
        out[wp.tid()] = outermost(x[wp.tid()], n)

    def around(inner: Any) -> Any:
        @wp.func
        def total(x: float, n: int):
            s = float(0.0)
            for k in range(n):
                s += wp.sin(inner(x + 0.01 * float(k), n))
            return s / float(n)

        return total

    @wp.func
    def innermost(x: float, n: int):
        return x

    outermost = innermost
    for _ in range(8):
        outermost = around(outermost)

    def reference(x: np.ndarray) -> np.ndarray:
        # A sum depends only on the total of the counters around it.
        values = x[:, None] + 0.01 * np.arange(8 * (trips - 1) + 1)
        for _ in range(8):
            values = np.lib.stride_tricks.sliding_window_view(np.sin(values), trips, 1).mean(2)
        return values[:, 0]

    return Case(unique(sums), [0.5 * normal(threads), trips], [float], reference)


def delay_line(trips: int, threads: int) -> Case:
    """A long loop, each trip of which changes one of 1,024 cells."""

    def echo(x: floats, n: int, out: floats):
        drive = x[wp.tid()]
        line = wp.zeros(shape=1024, dtype=float)
        total = float(0.0)
        for k in range(n):
            line[k % 1024] = wp.sin(0.5 * line[(k + 1) % 1024] + drive)
            total += line[k % 1024]
        out[wp.tid()] = total / float(n)

    def reference(x: np.ndarray) -> np.ndarray:
        heard, total = np.zeros_like(x), 0.0
        for start in range(0, trips, 1023):
            heard = np.sin(0.5 * heard + x)
            total += heard * min(1023, trips - start)
        return np.asarray(total / trips)

    return Case(unique(echo), [normal(threads), trips], [float], reference)
