// Matrices

// The `n` by `n` identity matrix.
func identity(n, dtype = f32) {
    return diag(vec<n, dtype>(1))
}

// The square matrix with `vec` on its diagonal, and zero elsewhere.
func diag(vec: vec<N, T>) -> mat<N, N, T> {
    var result: mat<N, N, T>
    static for k in 0..N { result[k, k] = vec[k] }
    return result
}

// The diagonal of a square matrix.
func get_diag(mat: mat<N, N, T>) -> vec<N, T> {
    var diagonal: vec<N, T>
    static for k in 0..N { diagonal[k] = mat[k, k] }
    return diagonal
}

// The matrix whose rows are the vectors given.
func matrix_from_rows(*rows) {
    static assert len(rows) > 0, "a matrix needs at least one vector"
    const First = typeof(rows[0])
    static assert First is vec<_, _>, "a matrix is made from vectors, not from ", First
    var result = matrix(shape=(len(rows), len(First)), dtype=First.dtype)
    static for k in 0..len(rows) {
        const Row = typeof(rows[k])
        static assert Row == First, "a matrix's vectors need one type, not ", First, " and ", Row
        result[k] = rows[k]
    }
    return result
}

// The matrix whose columns are the vectors given.
func matrix_from_cols(*columns) {
    return transpose(matrix_from_rows(*columns))
}

// `a`, with its rows as columns.
func transpose(a: mat<R, C, T>) -> mat<C, R, T> {
    var result: mat<C, R, T>
    static if R * C <= _MOST_UNROLLED_ENTRIES {
        static for row in 0..R { result[:, row] = a[row] }
    } else {
        for row in 0..R {
            for column in 0..C { result[column, row] = a[row, column] }
        }
    }
    return result
}

// The matrix whose entry `[i, j]` is `a[i] * b[j]`.
func outer(a: vec<R, T>, b: vec<C, T>) -> mat<R, C, T> where T: Scalar {
    var result: mat<R, C, T>
    static if R * C <= _MOST_UNROLLED_ENTRIES {
        static for row in 0..R { result[row] = a[row] * b }
    } else {
        for row in 0..R {
            for column in 0..C { result[row, column] = a[row] * b[column] }
        }
    }
    return result
}

// The matrix that takes a cross product: `skew(a) * b` is `cross(a, b)`.
func skew(vec: vec<3, T>) -> mat<3, 3, T> where T: Scalar {
    let x, y, z = vec
    return mat<3, 3, T>(0, -z, y, z, 0, -x, -y, x, 0)
}

// The sum of the diagonal.
func trace(a: mat<N, N, T>) -> T where T: Scalar {
    var sum = a[0, 0]
    static for k in 1..N { sum += a[k, k] }
    return sum
}

// The sum of the products of matching entries.
func ddot(a: mat<R, C, T>, b: mat<R, C, T>) -> T where T: Scalar {
    return dot(_components(a), _components(b))
}

// `a * b` with a matrix: the matrix product. A vector is a column on the right, a row on the left.
func mul(a: mat<R, C, T>, b: vec<C, T>) -> vec<R, T> where T: Scalar {
    var result: vec<R, T>
    static if R * C <= _MOST_UNROLLED_ENTRIES {
        static for row in 0..R { result[row] = dot(a[row], b) }
    } else {
        var left, right = _widen(a), _widen(b)
        for row in 0..R {
            var sum = left[row, 0] * right[0]
            for k in 1..C { sum += left[row, k] * right[k] }
            result[row] = T(sum)
        }
    }
    return result
}

func mul(a: vec<R, T>, b: mat<R, C, T>) -> vec<C, T> where T: Scalar {
    return _combine_rows(a, b)
}

func mul(a: mat<R, K, T>, b: mat<K, C, T>) -> mat<R, C, T> where T: Scalar {
    var result: mat<R, C, T>
    static if R * K * C <= _MOST_UNROLLED_PRODUCTS {
        static for row in 0..R { result[row] = _combine_rows(a[row], b) }
    } else {
        for row in 0..R {
            for column in 0..C {
                var sum = a[row, 0] * b[0, column]
                for k in 1..K { sum += a[row, k] * b[k, column] }
                result[row, column] = sum
            }
        }
    }
    return result
}

// Past these sizes the work is done in loops, to keep the code small.
const _MOST_UNROLLED_PRODUCTS = 1000
const _MOST_UNROLLED_ENTRIES = 144

func _combine_rows(weights: vec<R, T>, rows: mat<R, C, T>) -> vec<C, T> {
    static if R * C <= _MOST_UNROLLED_ENTRIES {
        var sum = weights[0] * rows[0]
        static for row in 1..R { sum += weights[row] * rows[row] }
        return sum
    } else {
        var result: vec<C, T>
        for column in 0..C {
            var sum = weights[0] * rows[0, column]
            for row in 1..R { sum += weights[row] * rows[row, column] }
            result[column] = sum
        }
        return result
    }
}

// `a @ b`: the matrix product, as `mul` gives it.
func matmul(a: mat<R, C, T>, b: vec<C, T>) -> vec<R, T> where T: Scalar {
    return a * b
}

func matmul(a: vec<R, T>, b: mat<R, C, T>) -> vec<C, T> where T: Scalar {
    return a * b
}

func matmul(a: mat<R, K, T>, b: mat<K, C, T>) -> mat<R, C, T> where T: Scalar {
    return a * b
}

// The determinant, for 2 to 4 rows.
func determinant(a: mat<N, N, T>) -> T where T: Scalar, N >= 2, N <= 4 {
    let wide = _widen(a)
    return T(dot(wide[0], _cofactors(wide)[0]))
}

// The inverse, for 2 to 4 rows. It is zero if the determinant is zero.
func inverse(a: mat<N, N, T>) -> mat<N, N, T> where T: Float, N >= 2, N <= 4 {
    // Products of four entries cancel too much for f32.
    let wide = mat<N, N, f64>(a) if N == 4 and T is f32 else _widen(a)
    var scaled = wide
    var scales = wide[0]
    static for row in 0..N {
        scales[row] = _scale_to_one(wide[row])
        scaled[row] *= scales[row]
    }
    var cofactors = _cofactors(scaled)
    let volume = dot(scaled[0], cofactors[0])
    cofactors *= where(volume == 0, 0, 1 / volume)
    static for row in 0..N { cofactors[row] *= scales[row] }
    return mat<N, N, T>(transpose(cofactors))
}

// The power of two that brings the largest entry of `v` near 1, which changes no digit.
func _scale_to_one(v: vec<N, T>) -> T {
    let largest = stop_gradient(_largest_size(v))
    static if T is f64 {
        let exponent = clamp(cast(largest, i64) >> 52, 1, 2045)
        return cast((2046 - exponent) << 52, f64)
    } else {
        let exponent = clamp(cast(largest, i32) >> 23, 1, 253)
        return cast((254 - exponent) << 23, f32)
    }
}

// The same as `inverse(a)`, on every device.
func inverse_approx(a: mat<N, N, T>) -> mat<N, N, T> where T: Float, N >= 2, N <= 4 {
    return inverse(a)
}

// f16 has too little range and precision for a long computation, which then runs in f32.
func _widen(x) {
    static if x is f16 or x is bf16 { return f32(x) }
    static if x is vec<_, f16> or x is vec<_, bf16> { return vec<len(x), f32>(x) }
    static if x is mat<_, _, f16> or x is mat<_, _, bf16> { return mat<x.shape[0], x.shape[1], f32>(x) }
    static if x is quat<f16> or x is quat<bf16> { return quat<f32>(x) }
    return x
}

// Entry [i, j] is the derivative of the determinant by a[i, j].
func _cofactors(a: mat<2, 2, T>) -> mat<2, 2, T> {
    return mat<2, 2, T>(a[1, 1], -a[1, 0], -a[0, 1], a[0, 0])
}

func _cofactors(a: mat<3, 3, T>) -> mat<3, 3, T> {
    return matrix_from_rows(cross(a[1], a[2]), cross(a[2], a[0]), cross(a[0], a[1]))
}

func _cofactors(a: mat<4, 4, T>) -> mat<4, 4, T> {
    return matrix_from_rows(
        _cross4(a[1], a[2], a[3]),
        -_cross4(a[0], a[2], a[3]),
        _cross4(a[3], a[0], a[1]),
        -_cross4(a[2], a[0], a[1]))
}

// The vector whose dot product with any `a` is the determinant of the rows a, b, c, d.
func _cross4(b: vec<4, T>, c: vec<4, T>, d: vec<4, T>) -> vec<4, T> {
    let normal = cross(c[:3], d[:3])
    let moment = c[:3] * d.w - d[:3] * c.w
    return vec<4, T>(cross(b[:3], moment) + normal * b.w, -dot(b[:3], normal))
}
