"""Constructs that the random programs do not write, each held against differences."""

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import gradcheck

PRELUDE = """
struct Pair { weight: f64, tag: i32, v: vec2d }

func soft(s: f64) { return log(1.0 + exp(s)) }
grad func soft(s: f64, g: f64) { adjoint[s] += g / (1.0 + exp(-s)) }

func both(a: f64, b: f64) { return a * b, a - b }
grad func both(a: f64, b: f64, g: f64, h: f64) { adjoint[a] += g * b + h; adjoint[b] += g * a - h }

func fetch(from: f64[,], i: i32, j: i32) { return from[i, j] ** 2 }
grad func fetch(from: f64[,], i: i32, j: i32, g: f64) {
    adjoint[from][i, j] += 2.0 * from[i, j] * g
}

func put(to: f64[,], i: i32, j: i32, v: f64) { to[i, j] += v * v }
grad func put(to: f64[,], i: i32, j: i32, v: f64) { adjoint[v] += 2.0 * v * adjoint[to][i, j] }

func fetch_row(from: f64[,], i: i32, n: i32) { return from[i, 0] * f64(n) }
grad func fetch_row(from: f64[,], i: i32, n: i32, g: f64) {
    for k in 0..n { adjoint[from][i, 0] += g * sign(from[i, 0]) }
}

func first_above(row, limit) {
    for k in 0..len(row) { if row[k] > limit { return row[k] * f64(k + 1) } }
    return limit
}

func energy(v: vec2d, n: i32) {
    var e = v.x
    for k in 0..n { e = e * cos(v.y + e) if e > 0.4 else soft(e * v.x) }
    return e
}
"""

BODIES = {
    "custom rules in a loop": """
        var v = x[i, j]
        for k in 0..n { let p, d = both(soft(v), x[i, k]); v = sin(p) + 0.1 * d }
        y[i, j] = v""",
    "custom rules on arrays": "for k in 0..j { put(y, i, j, fetch(x, i, k) * x[0, 0]) }",
    "a rule reads what the launch writes": """
        y[i, j] = sin(x[i, j])
        for k in 0..n { y[i, j] = fetch(y, i, j) + x[i, k] }""",
    "a return from a loop over a view": "y[i, j] = first_above(x[i, ::-1], x[0, j] - 0.05)",
    "random numbers in a loop": """
        var state = rand_init(7, 4 * i + j)
        var v = x[i, j]
        while randf(state) < 0.7 { v = sin(v * f64(randn(state))) + x[i, 0] }
        y[i, j] = v""",
    "a sort in a local array": """
        var w = zeros(4, f64)
        for k in 0..4 { w[k] = x[i, k] * x[0, j] }
        for a in 1..n + 1 {
            var b = a
            while b > 0 and w[b - 1] > w[b] { w[b - 1], w[b] = w[b], w[b - 1]; b -= 1 }
        }
        y[i, j] = w[j] * w[0]""",
    "a local table filled in nested loops": """
        var t = zeros((4, 4), f64)
        for a in 0..n {
            for b in 0..n { t[a + 1, b + 1] = sin(t[a, b + 1] + t[a + 1, b] * x[a, b]) + x[i, j] }
        }
        y[i, j] = t[n, n]""",
    "a local array declared in a loop": """
        var v = x[i, j]
        for a in 0..n {
            var w = zeros(3, f64)
            w[a] = v
            w[(a + j) % 3] += sin(v)
            v = w[j % 3] + w[a] ** 2 * 0.1
        }
        y[i, j] = v""",
    "a struct carried through a 64-bit range": """
        var p = Pair(x[i, j], 0, vec2d(x[0, 0], 1.0))
        for k in i64(0)..i64(n + j) {
            p.v[p.tag] *= p.weight
            p.tag = 1 - p.tag
            p.weight = cos(p.v.x + p.v.y)
        }
        y[i, j] = p.weight""",
    "grad() in a loop": """
        var v = vec2d(x[i, j], x[i, 0])
        for k in 0..n { v -= 0.1 * grad(energy)(v, j)[0] }
        y[i, j] = v.x * v.y""",
    "an exchange and a mixed width": """
        atomic_exch(y, i, j, x[i, j] ** 3)
        y[i, j] *= f64(f32(2.0)) * x[0, 0]""",
    "a matrix carried through a loop": """
        var m = mat22d(x[i, 0], x[i, 1], x[i, 2], x[i, 3])
        for k in 0..j {
            m = 0.3 * inverse(m * transpose(m) + identity(2, f64))
            m[k % 2, 1] += x[0, k]
        }
        y[i, j] = determinant(m)""",
}


def check(body):
    kernel = f"kernel k(x: f64[,], n: i32, y: f64[,]) {{ let i, j = tid()\n{body}\n}}"
    values = np.random.default_rng(1).uniform(0.2, 1.0, (3, 4))
    x = wp.array(values, dtype=wp.float64, requires_grad=True)
    launch = (
        wp.Module("case", PRELUDE + kernel).get_kernel("k"),
        x.shape,
        [x, 3],
        [wp.zeros_like(x)],
    )
    return gradcheck(*launch, eps=1e-6, atol=1e-7, rtol=1e-6)


@pytest.mark.parametrize("construct", BODIES)
def test_against_differences(device, construct):
    assert check(BODIES[construct])


def test_a_rule_may_not_loop_over_what_the_launch_writes(device):
    with pytest.raises(wp.GradientError, match=r"custom derivative reads, .* writes \('y'\)"):
        check("if j == 0 { y[i, 0] = sin(x[i, 0]); y[i, 1] = fetch_row(y, i, n) }")
