// Small linear systems

// The `x` of `a @ x = b`, by elimination with partial pivoting. It is zero if a pivot is.
func solve(a: mat<N, N, T>, b: vec<N, T>) -> vec<N, T> where T: Float {
    return solve(a, matrix_from_cols(b))[:, 0]
}

// The same for each column of `b`.
func solve(a: mat<N, N, T>, b: mat<N, C, T>) -> mat<N, C, T> where T: Float {
    var left = _widen(a)
    var right = _widen(b)
    var is_singular = false
    for k in 0..N {
        for row in k + 1..N {
            let is_larger = abs(left[row, k]) > abs(left[k, k])
            left[k], left[row] = where(is_larger, left[row], left[k]), where(is_larger, left[k], left[row])
            right[k], right[row] = where(is_larger, right[row], right[k]), where(is_larger, right[k], right[row])
        }
        is_singular = is_singular | (left[k, k] == 0)
        for row in k + 1..N {
            let factor = left[row, k] / left[k, k]
            left[row] -= factor * left[k]
            right[row] -= factor * right[k]
        }
    }
    for back in 0..N {
        let k = N - 1 - back
        right[k] /= left[k, k]
        for row in 0..k { right[row] -= left[row, k] * right[k] }
    }
    return where(is_singular, mat<N, C, T>(), mat<N, C, T>(right))
}

// The lower triangular `L` of `a = L @ transpose(L)`, from the lower triangle of `a`. It has a NaN or
// an infinity, or a zero on its diagonal, unless `a` is positive definite.
func cholesky(a: mat<N, N, T>) -> mat<N, N, T> where T: Float {
    let given = _widen(a)
    var lower: typeof(given)
    for row in 0..N {
        for column in 0..row + 1 {
            var left = given[row, column]
            for k in 0..column { left -= lower[row, k] * lower[column, k] }
            lower[row, column] = sqrt(left) if column == row else left / lower[column, column]
        }
    }
    return mat<N, N, T>(lower)
}
