"""Dense work and classic gradients, as people write them: plain loops, and no tiles."""

from benchmarks.assorted_kernels import matmul as matmul
from benchmarks.library import wp

Floats = wp.array(dtype=float)
Grid = wp.array2d(dtype=float)
Volume = wp.array3d(dtype=float)
Doubles = wp.array(dtype=wp.float64)
DoubleGrid = wp.array2d(dtype=wp.float64)
DoubleVolume = wp.array3d(dtype=wp.float64)


@wp.kernel
def tanh_layer(x: Grid, w: Grid, out: Grid):
    i, j = wp.tid()
    total = float(0.0)
    for k in range(w.shape[0]):
        total += x[i, k] * w[k, j]
    out[i, j] = wp.tanh(total)


@wp.kernel
def cholesky(a: Volume, lower: Volume):
    n = wp.tid()
    for i in range(a.shape[1]):
        for j in range(i + 1):
            rest = 0.5 * (a[n, i, j] + a[n, j, i])
            for k in range(j):
                rest -= lower[n, i, k] * lower[n, j, k]
            if i == j:
                lower[n, i, j] = wp.sqrt(rest)
            else:
                lower[n, i, j] = rest / lower[n, j, j]


@wp.kernel
def softmax(x: Grid, out: Grid):
    i = wp.tid()
    top = float(-1e30)
    for k in range(x.shape[1]):
        top = wp.max(top, x[i, k])
    total = float(0.0)
    for k in range(x.shape[1]):
        total += wp.exp(x[i, k] - top)
    for k in range(x.shape[1]):
        out[i, k] = wp.exp(x[i, k] - top) / total


@wp.kernel
def bend(x: Floats, out: Floats):
    v = x[wp.tid()]
    out[wp.tid()] = v + 0.1 * v / (1.0 + v * v)


@wp.kernel
def affine(x: Grid, w: Grid, bias: Floats, out: Grid):
    sample, unit = wp.tid()
    total = bias[unit]
    for k in range(w.shape[1]):
        total += w[unit, k] * x[sample, k]
    out[sample, unit] = total


@wp.kernel
def relu(x: Grid, out: Grid):
    i, j = wp.tid()
    out[i, j] = wp.max(x[i, j], 0.0)


@wp.kernel
def mixture_terms(x: DoubleGrid, means: DoubleGrid, factors: DoubleVolume, out: DoubleGrid):
    k, n = wp.tid()
    square = wp.float64(0.0)
    for r in range(factors.shape[1]):
        z = wp.float64(0.0)
        for c in range(factors.shape[2]):
            z += factors[k, r, c] * (x[n, c] - means[k, c])
        square += z * z
    out[k, n] = wp.float64(-0.5) * square


@wp.kernel
def log_sum_exp(terms: DoubleGrid, out: Doubles):
    n = wp.tid()
    top = wp.float64(-1e300)
    for k in range(terms.shape[0]):
        top = wp.max(top, terms[k, n])
    total = wp.float64(0.0)
    for k in range(terms.shape[0]):
        total += wp.exp(terms[k, n] - top)
    out[n] = top + wp.log(total)


@wp.kernel
def nearest_centre(x: DoubleGrid, centres: DoubleGrid, out: Doubles):
    n = wp.tid()
    best = wp.float64(1e300)
    for k in range(centres.shape[0]):
        square = wp.float64(0.0)
        for c in range(x.shape[1]):
            difference = x[n, c] - centres[k, c]
            square += difference * difference
        best = wp.min(best, square)
    out[n] = best


@wp.func
def predator_and_prey(y: wp.vec2d, rate: wp.float64):
    return wp.vec2d(rate * y[0] - y[0] * y[1], y[0] * y[1] - y[1])


@wp.kernel
def runge_kutta(start: DoubleGrid, rates: Doubles, steps: int, h: wp.float64, out: Doubles):
    n = wp.tid()
    half, two, six = wp.float64(0.5), wp.float64(2.0), wp.float64(6.0)
    y = wp.vec2d(start[0, n], start[1, n])
    for _step in range(steps):
        k1 = predator_and_prey(y, rates[n])
        k2 = predator_and_prey(y + half * h * k1, rates[n])
        k3 = predator_and_prey(y + half * h * k2, rates[n])
        k4 = predator_and_prey(y + h * k3, rates[n])
        y += h / six * (k1 + two * (k2 + k3) + k4)
    out[n] = y[0]


@wp.kernel
def logistic_losses(x: DoubleGrid, w: Doubles, out: Doubles):
    n = wp.tid()
    score = wp.float64(0.0)
    for c in range(x.shape[1]):
        score += x[n, c] * w[c]
    out[n] = wp.log(wp.float64(1.0) + wp.exp(-score))
