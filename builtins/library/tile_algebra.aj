// Linear algebra on tiles
//
// A right-hand side is a 1D tile, or a 2D one with a column for each system. A factorisation or a
// solve reads only its own triangle, so only that has a gradient.

// `a` with the elements of `d` added to its diagonal.
func tile_diag_add(a: Tile<T, N, N>, d: Tile<T, N>) {
    let sum = tile_copy(a)
    for i in _parallel(N) { sum[i, i] = _plus(a[i, i], d[i]) }
    return sum
}

// `alpha * a @ b`; or with `out`, sets that to `alpha * a @ b + beta * out`. Sums are kept in at
// least `f32`. With `precision` "tf32", a GPU may round `f32` operands to 10 bits of fraction.
func tile_matmul(a: Tile<T, M, K>, b: Tile<T2, K, N>, alpha: Float = 1.0, precision = "default") where T: Float, T2: Float {
    let out = tile_zeros((M, N), T)
    tile_matmul(a, b, out, alpha, 1.0, precision)
    return out
}

func tile_matmul(a: Tile<T, M, K>, b: Tile<T2, K, N>, out: Tile<T3, M, N>, alpha = 1.0, beta = 1.0,
                 precision = "default") where T: Float, T2: Float, T3: Float {
    static assert precision == "default" or precision == "tf32",
        "precision is \"default\" or \"tf32\", not ", precision
    let is_tf32 = precision == "tf32"
    static assert not is_tf32 or (T is f32 and T2 is f32 and T3 is f32), "tf32 is for tiles of f32"
    const Sum = f64 if T3 is f64 else f32
    const Operand = T if T == T2 and not (T is f64 or Sum is f64) else Sum
    let left = _apart(out, _tile_of(a, Operand))
    let right = _apart(out, _tile_of(b, Operand))
    static if T3 == Sum and _is_literal(alpha) {
        static if not _is_literal(beta) or _literal(beta if _is_literal(beta) else 0) != 1 {
            for i in _parallel(out.size) { out.flat[i] = _scaled(out.flat[i], beta) }
        }
        _product(out, left, right, alpha, is_tf32)
    } else {
        let product = tile_zeros((M, N), Sum)
        _product(product, left, right, 1.0, is_tf32)
        for i in _parallel(out.size) {
            out.flat[i] = T3(Sum(alpha) * product.flat[i] + _scaled(Sum(out.flat[i]), beta))
        }
    }
}

func _tile_of(t, dtype) {
    static if t.dtype == dtype { return t } else { return tile_astype(t, dtype) }
}

// A factor of zero also clears what is not finite.
func _scaled(x: T, factor) {
    static if _is_literal(factor) {
        static if _literal(factor) == 0 { return T(0) } else { return T(factor) * x }
    } else {
        return T(factor) * where(isfinite(x) | (factor != 0), x, 0)
    }
}

// ------------------------------------------------------------------------------------------ solves
//
// The reverse derivative of a solve or a factorisation is not that of its steps. The result is held,
// and rejoined with one correction, which is linear in the inputs and zero but for rounding.

func _hold(x) { return _held(x) }
func _corrected(x, correction) { return _rejoin(x, correction) }

// From this many columns on, each thread solves for one of its own.
const _MANY_COLUMNS = 4

// With no check, which would keep a loop alive whose result only a derivative needs.
func _from(column, index) { return _at(column, vec<1, i32>(index)) }

// This many rows are reduced side by side, so that they share their loads and no sum waits for itself.
const _ROWS_AT_ONCE = 4

// The row that a substitution takes at that step. Steps past the end take the last again.
func _row_at(step, n, is_lower) {
    let within = step if n % _ROWS_AT_ONCE == 0 else min(step, n - 1)
    return within if is_lower else n - 1 - within
}

// The unknowns of column `j`, in the order in which they are found.
func _substitute_column(matrix: Tile<T, N, N>, b, j, is_lower) {
    const groups = (N + _ROWS_AT_ONCE - 1) ~/ _ROWS_AT_ONCE
    let column = _unset(groups * _ROWS_AT_ONCE, T)
    for group in 0..groups {
        let first = group * _ROWS_AT_ONCE
        var rest: vec<_ROWS_AT_ONCE, T>
        static for r in 0.._ROWS_AT_ONCE { rest[r] = b[_row_at(first + r, N, is_lower), j] }
        for k in 0..first {
            static for r in 0.._ROWS_AT_ONCE {
                let factor = matrix[_row_at(first + r, N, is_lower), k if is_lower else N - 1 - k]
                rest[r] -= _held(factor) * _from(column, k)[0]
            }
        }
        static for r in 0.._ROWS_AT_ONCE {
            let i = _row_at(first + r, N, is_lower)
            static for q in 0..r { rest[r] -= _held(matrix[i, _row_at(first + q, N, is_lower)]) * rest[q] }
            rest[r] /= _held(matrix[i, i])
            _from(column, first + r)[0] = rest[r]
        }
    }
    return column
}

// All threads share each step, in place of a column for each.
func _substitute_together(matrix: Tile<T, N, N>, x: Tile<T, N, M>, is_lower) {
    static for j in 0..M {
        for step in 0..N {
            let k = step if is_lower else N - 1 - step
            let found = x[k, j] / _held(matrix[k, k])
            for i in _parallel(N) {
                let own = x[i, j]
                let rest = own - _held(matrix[i, k]) * found
                x[i, j] = where(i > k if is_lower else i < k, rest, where(i == k, found, own))
            }
        }
    }
}

func _substitute_apart(matrix: Tile<T, N, N>, b: Tile<T, N, M>, x, is_lower) {
    for j in _parallel(M) {
        let column = _substitute_column(matrix, b, j, is_lower)
        for i in 0..N { x[i, j] = _from(column, i if is_lower else N - 1 - i)[0] }
    }
}

// Solves for a triangular matrix, which is held, by substitution.
func _substitute(matrix: Tile<T, N, N>, b: Tile<T, N, M>, is_lower) {
    let x = _new_tile((N, M), T)
    static if M >= _MANY_COLUMNS or block_dim() == 1 {
        _substitute_apart(matrix, b, x, is_lower)
    } else {
        if _on_gpu() {
            tile_assign(x, b)
            _substitute_together(matrix, x, is_lower)
        } else {
            _substitute_apart(matrix, b, x, is_lower)
        }
    }
    return x
}

func _triangle(a: Tile<T, N, N>, is_lower) {
    let kept = _new_tile((N, N), T)
    for i in _parallel(N * N) {
        kept.flat[i] = where(i % N <= i / N if is_lower else i % N >= i / N, a.flat[i], 0)
    }
    return kept
}

func _lower_triangle(a) { return _triangle(a, true) }

func _solve(matrix: Tile<T, N, N>, b: Tile<T, N, M>, is_lower) {
    let x = _substitute(matrix, tile_map(_hold, b), is_lower)
    let residual = tile_copy(b)
    tile_matmul(_triangle(matrix, is_lower), x, residual, -1.0)
    return tile_map(_corrected, x, _substitute(matrix, residual, is_lower))
}

// The same for `matrix`, whose Cholesky factor is `lower`.
func _solve_factored(matrix: Tile<T, N, N>, b: Tile<T, N, M>, lower) {
    let upper = tile_transpose(lower)
    let x = _substitute(upper, _substitute(lower, tile_map(_hold, b), true), false)
    let residual = tile_copy(b)
    tile_matmul(matrix, x, residual, -1.0)
    return tile_map(_corrected, x, _substitute(upper, _substitute(lower, residual, true), false))
}

func _solve_columns(solve, matrix: Tile<T, N, N>, b: Tile<T>, how) {
    static assert T is f32 or T is f64, "a solve needs f32 or f64, not ", T
    static assert b.ndim <= 2 and b.shape[0] == N, "a ", typeof(matrix), " cannot be solved for a ", typeof(b)
    static if b.ndim == 2 { return solve(matrix, b, how) }
    return tile_copy(solve(matrix, tile_transpose(tile_broadcast(b, (1, N))), how)[:, 0])
}

// The z with `L @ z == y`, for a lower-triangular `L`.
func tile_lower_solve(L: Tile<T, N, N>, y: Tile<T>) { return _solve_columns(_solve, L, y, true) }

// The same, into `y`.
func tile_lower_solve_inplace(L: Tile<T, N, N>, y: Tile<T>) { tile_assign(y, tile_lower_solve(L, y)) }

// The x with `U @ x == z`, for an upper-triangular `U`.
func tile_upper_solve(U: Tile<T, N, N>, z: Tile<T>) { return _solve_columns(_solve, U, z, false) }

// The same, into `z`.
func tile_upper_solve_inplace(U: Tile<T, N, N>, z: Tile<T>) { tile_assign(z, tile_upper_solve(U, z)) }

// ---------------------------------------------------------------------------------------- Cholesky

// A view in which the triangle that `fill_mode` names is the lower one.
func _as_lower(a, fill_mode) {
    static assert fill_mode == "lower" or fill_mode == "upper",
        "fill_mode is \"lower\" or \"upper\", not ", fill_mode
    static if fill_mode == "lower" { return a } else { return tile_transpose(a) }
}

// The upper factor of the square of `rows` that starts at column `first`.
func _factor_square(rows: Tile<T, R, W>, first) {
    var square: mat<R, R, T>
    static for r in 0..R {
        static for c in r..R {
            var rest = rows[r, first + c]
            static for q in 0..r { rest -= square[q, r] * square[q, c] }
            square[r, c] = sqrt(rest) if c == r else rest / square[r, r]
        }
    }
    return square
}

// The held upper factor, a few rows at a time, from the upper triangle. Its rows are padded to whole
// vectors, as if the matrix went on as an identity.
func _factor_rows(a: Tile<T, N, N>) {
    const width = (N + 7) ~/ 8 * 8
    const groups = (N + _ROWS_AT_ONCE - 1) ~/ _ROWS_AT_ONCE
    let upper = _new_tile((groups * _ROWS_AT_ONCE, width), T)
    let rows = _new_tile((_ROWS_AT_ONCE, width), T)
    for group in 0..groups {
        let first = group * _ROWS_AT_ONCE
        for j in _parallel(width) {
            var rest: vec<_ROWS_AT_ONCE, T>
            if (j >= first) & (j < N) {
                var totals: vec<_ROWS_AT_ONCE, T>
                for p in 0..first {
                    static for r in 0.._ROWS_AT_ONCE { totals[r] += upper[p, first + r] * upper[p, j] }
                }
                static for r in 0.._ROWS_AT_ONCE {
                    rest[r] = where(j >= first + r, _held(a[_row_at(first + r, N, true), j]), 0) - totals[r]
                }
            }
            static for r in 0.._ROWS_AT_ONCE { rows[r, j] = where((j >= N) & (j == first + r), 1, rest[r]) }
        }
        let square = _factor_square(rows, first)
        for j in _parallel(width) {
            var found: vec<_ROWS_AT_ONCE, T>
            static for r in 0.._ROWS_AT_ONCE {
                var rest = rows[r, j]
                static for q in 0..r { rest -= square[q, r] * found[q] }
                found[r] = where(j > first + r, rest / square[r, r], where(j == first + r, square[r, r], 0))
                upper[first + r, j] = found[r]
            }
        }
    }
    return upper[:N, :N]
}

func _mirrored(lower: Tile<T, N, N>) {
    let whole = _new_tile((N, N), T)
    for i in _parallel(N * N) {
        whole.flat[i] = where(i % N <= i / N, lower[i / N, i % N], lower[i % N, i / N])
    }
    return whole
}

// The held lower factor, its correction, and the whole matrix. A change dA in the matrix changes the
// factor by L @ half(inverse(L) @ dA @ inverse(L).T), where half() keeps the lower triangle with half
// of the diagonal.
func _cholesky(a: Tile<T, N, N>) {
    static assert T is f32 or T is f64, "a factorisation needs f32 or f64, not ", T
    let lower = tile_transpose(_factor_rows(tile_transpose(a)))
    let whole = _mirrored(a)
    let residual = tile_copy(whole)
    tile_matmul(lower, tile_transpose(lower), residual, -1.0)
    let inner = _substitute(lower, tile_transpose(_substitute(lower, residual, true)), true)
    let half = _new_tile((N, N), T)
    for i in _parallel(N * N) {
        half.flat[i] = where(i % N < i / N, inner.flat[i], where(i % N == i / N, inner.flat[i] / 2, 0))
    }
    return lower, _lower_triangle(tile_matmul(lower, half)), whole
}

// The lower `L` with `L @ L.T == A` or the upper `U` with `U.T @ U == A`, for a positive definite `A`.
func tile_cholesky(A: Tile<T, N, N>, fill_mode = "lower") {
    let lower, correction, whole = _cholesky(_as_lower(A, fill_mode))
    let factor = tile_map(_corrected, _as_lower(lower, fill_mode), _as_lower(correction, fill_mode))
    _note_factor(_as_lower(factor, fill_mode), whole)
    return factor
}

// The same, into `A`. Without `zero_opposite`, its other triangle stays.
func tile_cholesky_inplace(A: Tile<T, N, N>, fill_mode = "lower", zero_opposite = true) {
    let lower, correction, whole = _cholesky(_as_lower(A, fill_mode))
    for i in _parallel(N * N) {
        let is_own = i % N <= i / N if fill_mode == "lower" else i % N >= i / N
        let factor = _rejoin(_as_lower(lower, fill_mode).flat[i], _as_lower(correction, fill_mode).flat[i])
        A.flat[i] = factor if zero_opposite else where(is_own, factor, A.flat[i])
    }
    _note_factor(_as_lower(A, fill_mode), whole)
}

// The x with `A @ x == y`, given the Cholesky factor of `A`.
func tile_cholesky_solve(L: Tile<T, N, N>, y: Tile<T>, fill_mode = "lower") {
    let lower = _as_lower(L, fill_mode)
    static if _is_factor(lower) { return _solve_columns(_solve_factored, _factored(lower), y, lower) }
    return tile_upper_solve(tile_transpose(lower), tile_lower_solve(lower, y))
}

// The same, into `y`.
func tile_cholesky_solve_inplace(L: Tile<T, N, N>, y: Tile<T>, fill_mode = "lower") {
    tile_assign(y, tile_cholesky_solve(L, y, fill_mode))
}
