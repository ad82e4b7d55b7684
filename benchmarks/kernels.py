"""The eight workloads, written once for adjit and for Warp."""

from benchmarks.library import wp

Floats = wp.array(dtype=float)
Grid = wp.array2d(dtype=float)
Vectors = wp.array(dtype=wp.vec3)


@wp.kernel
def axpy(x: Floats, y: Floats, a: float, out: Floats):
    i = wp.tid()
    out[i] = a * x[i] + y[i]


@wp.kernel
def activation(x: Floats, out: Floats):
    i = wp.tid()
    v = x[i]
    out[i] = wp.tanh(v) * wp.exp(-v * v) + wp.sin(v)


@wp.kernel
def wave(u: Grid, prev: Grid, c: float, out: Grid):
    i, j = wp.tid()
    if i > 0 and j > 0 and i < u.shape[0] - 1 and j < u.shape[1] - 1:
        laplacian = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j]
        out[i, j] = 2.0 * u[i, j] - prev[i, j] + c * laplacian


@wp.kernel
def nbody(x: Vectors, n: int, out: Vectors):
    i = wp.tid()
    p = x[i]
    force = wp.vec3(0.0, 0.0, 0.0)
    for j in range(n):
        d = x[j] - p
        r2 = wp.dot(d, d) + 0.01
        force += d * (1.0 / (r2 * wp.sqrt(r2)))
    out[i] = force


@wp.kernel
def springs(x: Vectors, ends: wp.array2d(dtype=int), k: float, out: Vectors):
    s = wp.tid()
    a = ends[s, 0]
    b = ends[s, 1]
    d = x[a] - x[b]
    length = wp.length(d)
    f = d * (k * (length - 0.9) / length)
    wp.atomic_sub(out, a, f)
    wp.atomic_add(out, b, f)


@wp.kernel
def elastic(strain: wp.array(dtype=wp.mat33), mu: float, lam: float, out: Floats):
    F = strain[wp.tid()]
    log_j = wp.log(wp.determinant(F))
    stretch = wp.trace(wp.transpose(F) * F)
    wp.atomic_add(out, 0, 0.5 * mu * (stretch - 3.0) - mu * log_j + 0.5 * lam * log_j * log_j)


@wp.kernel
def fit(x: Floats, y: Floats, w: Grid, out: Floats):
    i = wp.tid()
    prediction = float(0.0)
    for h in range(8):
        prediction += w[h, 2] * wp.tanh(w[h, 0] * x[i] + w[h, 1])
    error = prediction - y[i]
    wp.atomic_add(out, 0, error * error)


@wp.kernel
def pendulum(start: Floats, steps: int, out: Floats):
    i = wp.tid()
    angle = start[i]
    speed = float(0.0)
    for _step in range(steps):
        speed = speed - 0.01 * wp.sin(angle)
        angle = angle + 0.01 * speed
    out[i] = angle
