"""Kernels of other shapes than the eight workloads, written once for adjit and for Warp."""

from benchmarks.library import wp

Floats = wp.array(dtype=float)
Doubles = wp.array(dtype=wp.float64)
Ints = wp.array(dtype=int)
Grid = wp.array2d(dtype=float)
Volume = wp.array3d(dtype=float)


@wp.kernel
def divergent(x: Floats, terms: Ints, out: Floats):
    i = wp.tid()
    total = float(0.0)
    for k in range(terms[i]):
        total += wp.sin(x[i] * float(k))
    out[i] = total


@wp.kernel
def stencil(u: Volume, out: Volume):
    i, j, k = wp.tid()
    last = u.shape[0] - 1
    if i > 0 and j > 0 and k > 0 and i < last and j < last and k < last:
        around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
        out[i, j, k] = around + u[i, j, k - 1] + u[i, j, k + 1] - 6.0 * u[i, j, k]


@wp.kernel
def lookup(x: Floats, table: Floats, out: Floats):
    i = wp.tid()
    cell = int(x[i])
    out[i] = wp.lerp(table[cell], table[cell + 1], x[i] - float(cell))


@wp.kernel
def scatter(x: Grid, mass: Floats, out: Volume):
    i = wp.tid()
    a = int(x[i, 0])
    b = int(x[i, 1])
    c = int(x[i, 2])
    for u in range(2):
        for v in range(2):
            for w in range(2):
                share = 1.0 - wp.abs(x[i, 0] - float(a + u))
                share *= 1.0 - wp.abs(x[i, 1] - float(b + v))
                share *= 1.0 - wp.abs(x[i, 2] - float(c + w))
                wp.atomic_add(out, a + u, b + v, c + w, mass[i] * share)


@wp.kernel
def float64(x: Doubles, out: Doubles):
    i = wp.tid()
    out[i] = wp.exp(x[i]) * wp.sin(x[i])


@wp.kernel
def flat(x: Floats, pitch: int, out: Floats):
    i, j = wp.tid()
    out[i * pitch + j] = x[i * pitch + j] * x[i * pitch + j]


@wp.kernel
def matmul(a: Grid, b: Grid, out: Grid):
    i, j = wp.tid()
    total = float(0.0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


@wp.kernel
def sparse(starts: Ints, columns: Ints, entries: Floats, x: Floats, out: Floats):
    i = wp.tid()
    total = float(0.0)
    for k in range(starts[i], starts[i + 1]):
        total += entries[k] * x[columns[k]]
    out[i] = total


@wp.kernel
def permute(x: Floats, places: Ints, out: Floats):
    i = wp.tid()
    out[places[i]] = x[i]
