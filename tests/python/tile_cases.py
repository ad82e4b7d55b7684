"""Tile operations in kernel IR, each with what it should give in NumPy.

A case sees a tile `a` of the stated shape, and its last statement is a 2D tile.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg

PREAMBLE = """
func product(a, b) { return a * b }
func weighted(x, y, weight) { return x * sin(y) * weight }
func row(t) { return tile_broadcast(t, (1, t.size)) }
func gram(a) { return tile_matmul(a, tile_transpose(a)) }
func definite(a) { return tile_diag_add(gram(a), tile_full(a.shape[0], T(2))) }
func dominant(a) { return tile_diag_add(a, tile_full(a.shape[0], T(4))) }
func complex(x) { return vec<2, T>(x, x * x) }
func mixed(z) { return z.x + 2 * z.y }
func square_in_place(t) { tile_assign(t, t * t) }
struct Pair { first: T, second: vec<2, T> }
func pair(x) { return Pair(x * x, vec<2, T>(x, sin(x))) }
func joined(p) { return p.first * p.second.y + p.second.x }
"""


@dataclass(frozen=True)
class Case:
    code: str
    reference: Callable
    shape: tuple[int, int] = (6, 10)


def definite(a):
    return a @ a.T + 2 * np.eye(len(a))


def dominant(a):
    return a + 4 * np.eye(len(a))


def changed(a, where, value):
    a = a.copy()
    a[where] = value
    return a


def repeated(step, start, times):
    for _ in range(times):
        start = step(start)
    return start


def mixed(z):
    return z.real + 2 * z.imag


def scattered(a):
    return np.bincount(np.arange(a.size) % 3, a.ravel() ** 2)


def unpivoted_ldlt(a):
    lower = np.linalg.cholesky(a)
    return np.tril(lower / np.diag(lower), -1) + np.diag(np.diag(lower) ** 2)


def solve_by(lower, b):
    return np.linalg.solve(lower @ lower.T, b)


def solves_with_each_triangle(a):
    lower = np.linalg.cholesky(dominant(a[:, :6]))
    return solve_by(lower, a) * solve_by(np.diag(np.diag(lower)), a) + lower @ a


CASES = {
    # Elements
    "arithmetic": Case("(a * a - a) * T(3) + -a / T(2)", lambda a: (a * a - a) * 3 - a / 2),
    "map": Case("tile_map(weighted, a, a * a, T(2))", lambda a: a * np.sin(a * a) * 2),
    "structs": Case("tile_map(joined, tile_map(pair, a))", lambda a: a * a * np.sin(a) + a),
    "constants": Case(
        "let steps = tile_broadcast(tile_arange(1, 21, 2, dtype=T), (6, 10));"
        "a * steps + tile_ones((6, 10), T) + tile_empty((6, 10), T) + tile_full((6, 10), a[0, 1])",
        lambda a: a * np.arange(1, 21, 2) + 1 + a[0, 1],
    ),
    "element": Case(
        "let x = tile_extract(a, 1, 2) * a[0, 0]; a[2, 3] = x; a",
        lambda a: changed(a, (2, 3), a[1, 2] * a[0, 0]),
    ),
    "axpy": Case("tile_axpy(a[0, 0], a * a, a); a", lambda a: a + a[0, 0] * a * a),
    "scatter": Case(
        "let bins = tile_zeros(3, T);"
        "for round in 0..(60 + block_dim() - 1) / block_dim() {"
        "  let i = round * block_dim() + block_thread(); let x = a.flat[min(i, 59)];"
        "  tile_scatter_add(bins, i % 3, x * x, i < 60) };"
        "row(bins)",
        scattered,
    ),
    "masked scatter": Case(
        "tile_scatter_masked(a, 1, 2, a[0, 0] * a[0, 1], block_thread() == 0); a",
        lambda a: changed(a, (1, 2), a[0, 0] * a[0, 1]),
    ),
    "threads": Case(
        "let own = untile(tile(a[0, 0] * a[1, 1] + T(block_thread())));"
        "tile_from_thread((2, 2), own - T(block_dim() - 1), block_dim() - 1)",
        lambda a: np.full((2, 2), a[0, 0] * a[1, 1]),
    ),
    # Views and variables
    "transpose": Case("tile_transpose(a * a)", lambda a: (a * a).T),
    "reshape": Case("tile_reshape(a * a, (4, -1))", lambda a: (a * a).reshape(4, -1)),
    "slices": Case("a[::2, 1:6] * a[5:2:-1, ::-2]", lambda a: a[::2, 1:6] * a[5:2:-1, ::-2]),
    "squeeze": Case("row(tile_squeeze(a[1:2, :]) * a[3])", lambda a: a[1] * a[3]),
    "take": Case("tile_take(a * a, tile_arange(5, 0, -2, dtype=i32))", lambda a: a[[5, 3, 1]] ** 2),
    "write through": Case(
        "square_in_place(tile_view(a, (1, 2), (3, 4))); tile_fill(a[5], a[0, 0]); a",
        lambda a: changed(changed(a, np.s_[1:4, 2:6], a[1:4, 2:6] ** 2), 5, a[0, 0]),
    ),
    "overlap": Case(
        "tile_assign(a, a[:5, :9], (1, 1)); a * a",
        lambda a: changed(a, np.s_[1:, 1:], a[:5, :9]) ** 2,
    ),
    "copy": Case("var b = tile_copy(a); b += a * a; b * a", lambda a: (a + a * a) * a),
    "loop": Case(
        "var b = tile_copy(a); for k in 0..trips { b = tile_map(sin, b * a) + b }; b",
        lambda a: repeated(lambda b: np.sin(b * a) + b, a, 3),
    ),
    "branch": Case(
        "var b = a * a; if a[0, 0] > 0 { b = b * a } else { b = b + a }; b",
        lambda a: a**3 if a[0, 0] > 0 else a * a + a,
    ),
    # Reductions
    "sum": Case("row(tile_sum(a * a))", lambda a: np.sum(a * a), (9, 37)),
    "sum of rows": Case("row(tile_sum(a * a, 0))", lambda a: np.sum(a * a, 0)),
    "sum of columns": Case("row(tile_sum(a * a, 1))", lambda a: np.sum(a * a, 1)),
    "dot": Case("row(tile_dot(a, a * a))", lambda a: np.sum(a**3)),
    "reduce": Case("row(tile_reduce(product, a[0] + a[1]))", lambda a: np.prod(a[0] + a[1])),
    "extremes": Case("row(tile_min(a) * tile_max(a))", lambda a: a.min() * a.max()),
    "argmax": Case(
        "a * a.flat[tile_argmax(a)[0]] * a.flat[tile_argmin(a)[0]]", lambda a: a * a.max() * a.min()
    ),
    "softmax": Case(
        "let e = tile_map(exp, a - tile_full(a.shape, tile_max(a)[0])); e / tile_sum(e)[0]",
        lambda a: np.exp(a) / np.exp(a).sum(),
        (4, 128),
    ),
    "scans": Case(
        "tile_scan_inclusive(a) * tile_scan_exclusive(a)",
        lambda a: np.cumsum(a) * (np.cumsum(a) - a.ravel()),
    ),
    "running extremes": Case(
        "tile_scan_max_inclusive(a) * tile_scan_min_inclusive(a)",
        lambda a: np.maximum.accumulate(a.ravel()) * np.minimum.accumulate(a.ravel()),
    ),
    "sort": Case(
        "let values = a * a; tile_sort(a, values); a * values",
        lambda a: np.sort(a.ravel(), kind="stable") ** 3,
    ),
    # Linear algebra
    "small product": Case("tile_matmul(a, tile_transpose(a))", lambda a: a @ a.T),
    "product": Case(
        "tile_matmul(a[:19, :21], a[2:, 3:])", lambda a: a[:19, :21] @ a[2:, 3:], (23, 38)
    ),
    "scaled product": Case(
        "let out = a * a; tile_matmul(tile_transpose(a), a, out, a[0, 0], 0.5); out",
        lambda a: a[0, 0] * a.T @ a + a * a / 2,
        (16, 16),
    ),
    "products in a loop": Case(
        "let out = tile_zeros((32, 32), T);"
        "for k in 0..trips { tile_matmul(a * T(k), tile_transpose(a), out) }; out",
        lambda a: 3 * a @ a.T,
        (32, 16),
    ),
    "cholesky": Case("tile_cholesky(definite(a))", lambda a: np.linalg.cholesky(definite(a))),
    "cholesky in place": Case(
        'let m = definite(a); tile_cholesky_inplace(m, "upper");'
        'tile_cholesky_solve_inplace(m, a[:, 0], "upper"); a',
        lambda a: changed(a, np.s_[:, 0], np.linalg.solve(definite(a), a[:, 0])),
    ),
    "cholesky solve": Case(
        "tile_cholesky_solve(tile_cholesky(definite(a)), a)",
        lambda a: np.linalg.solve(definite(a), a),
        (17, 18),
    ),
    "solves with each triangle of a factor": Case(
        "let l = tile_cholesky(dominant(a[:, :6]));"
        'tile_cholesky_solve(l, a) * tile_cholesky_solve(l, a, "upper") + tile_matmul(l, a)',
        solves_with_each_triangle,
    ),
    "a solve with a changed factor": Case(
        "let l = tile_cholesky(definite(a)); l[2, 1] = a[0, 0]; tile_cholesky_solve(l, a)",
        lambda a: solve_by(changed(np.linalg.cholesky(definite(a)), np.s_[2, 1], a[0, 0]), a),
    ),
    "a factor that changes after each solve": Case(
        "let l = tile_cholesky(definite(a)); let x = tile_copy(a);"
        "for _k in 0..trips { tile_cholesky_solve_inplace(l, x); tile_assign(l, l * T(0.5)) }; x",
        lambda a: 64 * np.linalg.solve(np.linalg.matrix_power(definite(a), 3), a),
    ),
    "triangular solves": Case(
        "let m = dominant(a[:, :6]); tile_lower_solve(m, a) * tile_upper_solve(m, a)",
        lambda a: (
            np.linalg.solve(np.tril(dominant(a[:, :6])), a)
            * np.linalg.solve(np.triu(dominant(a[:, :6])), a)
        ),
    ),
    "triangular solves in place": Case(
        "let m = dominant(a[:, :6]); tile_lower_solve_inplace(m, a[:, 7]);"
        "tile_upper_solve_inplace(m, a[:, 7]); row(a[:, 7])",
        lambda a: np.linalg.solve(
            np.tril(dominant(a[:, :6])) @ np.triu(dominant(a[:, :6])), a[:, 7]
        ),
    ),
    "lu": Case(
        "tile_lu(dominant(a)[::-1, :])[0]",
        lambda a: scipy.linalg.lu_factor(dominant(a)[::-1])[0],
        (5, 5),
    ),
    "ldlt": Case(
        "tile_ldlt(dominant(dominant(definite(a))))[0]",
        lambda a: unpivoted_ldlt(dominant(dominant(definite(a)))),
        (5, 4),
    ),
    "fft": Case(
        "let z = tile_map(complex, a); tile_fft(z); tile_map(mixed, z)",
        lambda a: mixed(np.fft.fft(a + 1j * a * a)),
        (2, 12),
    ),
    "inverse fft": Case(
        "let z = tile_map(complex, a); tile_ifft(z); tile_map(mixed, z)",
        lambda a: mixed(np.fft.ifft(a + 1j * a * a) * 16),
        (2, 16),
    ),
}
