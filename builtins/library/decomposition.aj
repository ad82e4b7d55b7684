// Matrix decompositions
//
// [autodiff.md](autodiff.md#points-of-rest) describes their derivatives where values are equal.

// The singular value decomposition `A = U * diag(sigma) * transpose(V)`, as `U, sigma, V`. `U` and
// `V` are rotations, and `sigma` falls in size. Its last entry is negative if `A` mirrors.
func svd3(A: mat<3, 3, T>) where T: Float {
    let wide = _widen(A)
    let left, sigma, right = _marked_svd(wide, _find_uses(wide), false)
    return mat<3, 3, T>(left), vec<3, T>(sigma), mat<3, 3, T>(right)
}

func svd3(A: mat<3, 3, T>, inout U: mat<3, 3, T>, inout sigma: vec<3, T>, inout V: mat<3, 3, T>) {
    let left, values, right = svd3(A=A)
    U = left
    sigma = values
    V = right
}

// The singular value decomposition `A = U * diag(sigma) * transpose(V)`, as `U, sigma, V`. `sigma`
// falls and is never negative. `V` is a rotation, and `U` mirrors if `A` does.
func svd2(A: mat<2, 2, T>) where T: Float {
    let wide = _widen(A)
    let left, sigma, right = _marked_svd(wide, _find_uses(wide), true)
    return mat<2, 2, T>(left), vec<2, T>(sigma), mat<2, 2, T>(right)
}

func svd2(A: mat<2, 2, T>, inout U: mat<2, 2, T>, inout sigma: vec<2, T>, inout V: mat<2, 2, T>) {
    let left, values, right = svd2(A=A)
    U = left
    sigma = values
    V = right
}

// The decomposition `A = Q * diag(d) * transpose(Q)` of a symmetric matrix, as `Q, d`. `Q` is a
// rotation whose columns are eigenvectors, and `d` has their eigenvalues, in no set order. Of any
// other matrix, the symmetric part is taken.
func eig3(A: mat<3, 3, T>) where T: Float {
    let half = 0.5 * _widen(A)
    let symmetric = half + transpose(half)
    let vectors, values = _marked_eig(symmetric, _find_uses(symmetric).x)
    return mat<3, 3, T>(vectors), vec<3, T>(values)
}

func eig3(A: mat<3, 3, T>, inout Q: mat<3, 3, T>, inout d: vec<3, T>) {
    let vectors, values = eig3(A=A)
    Q = vectors
    d = values
}

// The polar decomposition `A = R * S`, as `R, S`. `R` is the rotation nearest to `A`, and `S` is
// symmetric. Both have derivatives of every order, unless no one rotation is nearest.
func polar3(A: mat<3, 3, T>) where T: Float {
    return _polar(A)
}

// The same for a 2 by 2 matrix.
func polar2(A: mat<2, 2, T>) where T: Float {
    return _polar(A)
}

func _polar(a: mat<N, N, T>) {
    let wide = _widen(a)
    let rotation = _nearest_rotation(wide)
    let half = 0.5 * transpose(rotation) * wide
    return mat<N, N, T>(rotation), mat<N, N, T>(half + transpose(half))
}

func _nearest_rotation(a: mat<2, 2, T>) -> mat<2, 2, T> {
    let x, y = _direction(0.5 * a[:, 0] + 0.5 * vec<2, T>(a[1, 1], -a[0, 1]))
    return mat<2, 2, T>(x, -y, y, x)
}

func _nearest_rotation(a: mat<3, 3, T>) -> mat<3, 3, T> {
    let left, _, right, _, _ = _svd(a, vec<3, T>())
    return left * transpose(right)
}

// A turn about each axis of the stretch is resisted by the stretch along the other two.
grad func _nearest_rotation(a: mat<3, 3, T>, by_rotation: mat<3, 3, T>) {
    let rotation = _nearest_rotation(a)
    let stretch = transpose(rotation) * a
    let resistance = trace(stretch) * identity(3, T) - 0.5 * (stretch + transpose(stretch))
    let turn = transpose(rotation) * by_rotation
    let torque = vector(turn[2, 1] - turn[1, 2], turn[0, 2] - turn[2, 0], turn[1, 0] - turn[0, 1])
    adjoint[a] += rotation * skew(inverse(resistance) * torque)
}

// The decomposition `A = Q * R`, as `Q, R`. `Q` is a rotation and `R` is upper triangular. Only the
// last entry of its diagonal can be negative.
func qr3(A: mat<3, 3, T>) where T: Float {
    let wide = _widen(A)
    let frame = _frame(transpose(wide))
    var upper = mat<3, 3, T>(frame * wide)
    upper[1, 0] = 0
    upper[2, 0] = 0
    upper[2, 1] = 0
    return mat<3, 3, T>(transpose(frame)), upper
}

func qr3(A: mat<3, 3, T>, inout Q: mat<3, 3, T>, inout R: mat<3, 3, T>) {
    let rotation, upper = qr3(A=A)
    Q = rotation
    R = upper
}

// Jacobi's method converges quadratically: 3 by 3 matrices need about four sweeps.
const _MOST_SWEEPS = 12

func _epsilon(dtype) {
    static if dtype is f64 {
        return 0x1p-52
    } else {
        return 0x1p-23
    }
}

// What to divide `a` by, so that squares of its entries neither overflow nor all vanish.
func _scale_of(a) {
    let largest = stop_gradient(_largest_size(a))
    return where(largest == 0, 1, largest)
}

// The direction of `v`, or the first axis if `v` is zero.
func _direction(v: vec<N, T>) -> vec<N, T> {
    var scaled = v / _scale_of(v)
    scaled[0] = where(v == vec<N, T>(), 1, scaled[0])
    return scaled / sqrt(dot(scaled, scaled))
}

// A rotation whose first row is along rows[0], and whose second is in the plane of that and
// rows[1]. It is orthonormal even where those rows are parallel or zero.
func _frame(rows: mat<2, 2, T>) -> mat<2, 2, T> {
    let x, y = _direction(rows[0])
    return mat<2, 2, T>(x, y, -y, x)
}

func _frame(rows: mat<3, 3, T>) -> mat<3, 3, T> {
    let first = _direction(rows[0])
    let side = sign(first.x)
    let tilt = first.y / (1 + side * first.x)
    let across = vec<3, T>(-side * first.y, 1 - tilt * first.y, -tilt * first.z)
    let up = cross(first, across)
    let c, s = _direction(vec<2, T>(dot(across, rows[1]), dot(up, rows[1])))
    return matrix_from_rows(first, c * across + s * up, c * up - s * across)
}

// The cosine and sine of the smaller turn that makes [[pp, pq], [pq, qq]] diagonal.
func _jacobi_turn(pp: T, qq: T, pq: T) {
    let gap = 0.5 * (qq - pp)
    let radius = sqrt(gap * gap + pq * pq)
    let tangent = where(radius == 0, 0, pq / (gap + copysign(radius, gap)))
    let cosine = 1 / sqrt(1 + tangent * tangent)
    return cosine, cosine * tangent
}

func _turn_rows(inout m: mat<N, N, T>, p, q, cosine: T, sine: T) {
    let first = m[p]
    m[p] = cosine * first - sine * m[q]
    m[q] = sine * first + cosine * m[q]
}

// Whether what the rows have in common is below the rounding error of the largest.
func _rows_are_orthogonal(rows: mat<N, N, T>) -> bool {
    let tolerance = (2 * _epsilon(T)) ** 2 * ddot(rows, rows)
    var orthogonal = true
    static for p in 0..N {
        static for q in (p + 1)..N {
            let longer = max(length_sq(rows[p]), length_sq(rows[q]))
            orthogonal &= not (dot(rows[p], rows[q]) ** 2 > tolerance * longer)
        }
    }
    return orthogonal
}

// If `unsigned`, it is U that mirrors, and no value is negative.
func _marked_svd(a: mat<N, N, T>, uses: vec<3, T>, unsigned: bool) {
    let left, sigma, right, left_again, right_again = _svd(a, uses)
    let sizes = abs(sigma)
    let spread = stop_gradient(sigma) + cw_mul(sign(sigma), _spread(sizes, uses.x))
    let flip = where(unsigned, sign(sigma), vec<N, T>(1))
    var marked = _mark_factor(left, left_again, sizes, uses.x, uses.y)
    static for row in 0..N { marked[row] = cw_mul(marked[row], flip) }
    return (marked, _nearby(cw_mul(sigma, flip), cw_mul(spread, flip), uses.x),
            _mark_factor(right, right_again, sizes, uses.x, uses.z))
}

// One-sided Jacobi: turns pairs of a's columns until all are orthogonal. U and V are rotations, and
// each comes twice, for ties.aj.
func _svd(a: mat<N, N, T>, uses: vec<3, T>) {
    let scale = _scale_of(a)
    var columns = transpose(a) / scale
    var right = identity(N, T)
    var sweep = 0
    while sweep < _MOST_SWEEPS and not _rows_are_orthogonal(columns) {
        static for p in 0..N {
            static for q in (p + 1)..N {
                let cosine, sine = _jacobi_turn(
                    length_sq(columns[p]), length_sq(columns[q]), dot(columns[p], columns[q]))
                _turn_rows(columns, p, q, cosine, sine)
                _turn_rows(right, p, q, cosine, sine)
            }
        }
        sweep += 1
    }

    static for p in 0..N {
        static for q in (p + 1)..N {
            let misplaced = length_sq(columns[p]) < length_sq(columns[q])
            _swap_rows_if(misplaced, columns, p, q)
            _swap_rows_if(misplaced, right, p, q)
        }
    }
    let left = _frame(columns)
    var sigma: vec<N, T>
    static for k in 0..N { sigma[k] = dot(left[k], columns[k]) * scale }
    return transpose(left), sigma, transpose(right), transpose(left), transpose(right)
}

// A quarter turn, so that a rotation stays one.
func _swap_rows_if(wanted: bool, inout m: mat<N, N, T>, p, q) {
    let first = m[p]
    m[p] = where(wanted, m[q], first)
    m[q] = where(wanted, -first, m[q])
}

// U and V turning together is resisted by the difference of two singular values, and turning
// against each other by their sum.
grad func _svd(a: mat<N, N, T>, uses: vec<3, T>,
               by_left: mat<N, N, T>, by_sigma: vec<N, T>, by_right: mat<N, N, T>,
               by_left_again: mat<N, N, T>, by_right_again: mat<N, N, T>) {
    let left, sigma, right = _marked_svd(a, uses, false)
    let sizes = abs(sigma)
    let spread = cw_mul(sign(sigma), _spread(sizes, uses.x))
    let left_turn = transpose(left) * by_left
    let right_turn = transpose(right) * by_right
    let pull = max(_largest_size(left_turn), _largest_size(right_turn))
    let left_change = _change_of_turn(left, by_left_again, sizes, uses.x)
    let right_change = _change_of_turn(right, by_right_again, sizes, uses.x)
    var inner = diag(by_sigma)
    static for p in 0..N {
        static for q in (p + 1)..N {
            let u, v = _torque(left_turn, p, q), _torque(right_turn, p, q)
            let du, dv = _torque(left_change, p, q), _torque(right_change, p, q)
            let gap, sum = sigma[q] - sigma[p], sigma[q] + sigma[p]

            // The scale at zero counts only for the difference of the values that the caller sees.
            let is_flipped = (N == 2) & (sigma[q] < 0)
            let gap_reach = _tie_reach(sizes, where(is_flipped, 0, uses.x), p, q)
            let sum_reach = _tie_reach(sizes, where(is_flipped, uses.x, 0), p, q)
            var together = _turn_rate(_without_noise(u + v, pull), gap,
                                      du + dv, spread[q] - spread[p], gap_reach)
            var against = _turn_rate(_without_noise(u - v, pull), sum,
                                     du - dv, spread[q] + spread[p], sum_reach)

            // With one factor both turns have one torque, so the better known tells the other.
            let lone = uses.y - uses.z
            let is_small = (lone != 0) & (sizes[p] < uses.x)
            against = where(is_small & (not is_flipped) & (abs(sum) >= sum_reach),
                            lone * together * (gap / sum), against)
            together = where(is_small & is_flipped, lone * against * (sum / gap), together)
            inner[p, q] = together + against
            inner[q, p] = together - against
        }
    }
    adjoint[a] += left * inner * transpose(right)
}

func _marked_eig(a: mat<3, 3, T>, tie_scale: T) {
    let vectors, values, vectors_again = _eig(a, tie_scale)
    return (_mark_factor(vectors, vectors_again, values, tie_scale, T(1)),
            _nearby(values, stop_gradient(values) + _spread(values, tie_scale), tie_scale))
}

// Two-sided Jacobi: each turn clears one entry off the diagonal.
func _eig(a: mat<3, 3, T>, tie_scale: T) {
    let scale = _scale_of(a)
    var values = get_diag(a) / scale
    var couplings = vec<3, T>(a[1, 2], a[2, 0], a[0, 1]) / scale // each by the axis that it omits
    var vectors = identity(3, T)
    var sweep = 0
    while sweep < _MOST_SWEEPS and _largest_size(couplings) > 0.5 * _epsilon(T) {
        static for p in 0..3 {
            const q = (p + 1) % 3
            const other = (p + 2) % 3
            let cosine, sine = _jacobi_turn(values[p], values[q], couplings[other])
            let shift = couplings[other] * (sine / cosine)
            values[p] -= shift
            values[q] += shift
            let with_p = couplings[q]
            couplings[q] = cosine * with_p - sine * couplings[p]
            couplings[p] = sine * with_p + cosine * couplings[p]
            couplings[other] = 0
            _turn_rows(vectors, p, q, cosine, sine)
        }
        sweep += 1
    }
    values = where(isnan(a), vec<3, T>(nan), values * scale)
    return transpose(vectors), values, transpose(vectors)
}

grad func _eig(a: mat<3, 3, T>, tie_scale: T,
               by_vectors: mat<3, 3, T>, by_values: vec<3, T>, by_vectors_again: mat<3, 3, T>) {
    let vectors, values = _marked_eig(a, tie_scale)
    let spread = _spread(values, tie_scale)
    let turn = transpose(vectors) * by_vectors
    let change = _change_of_turn(vectors, by_vectors_again, values, tie_scale)
    var inner = diag(by_values)
    static for p in 0..3 {
        static for q in (p + 1)..3 {
            let torque = _without_noise(_torque(turn, p, q), _largest_size(turn))
            inner[p, q] = _turn_rate(torque, values[q] - values[p], _torque(change, p, q),
                                     spread[q] - spread[p], _tie_reach(values, tie_scale, p, q))
            inner[q, p] = inner[p, q]
        }
    }
    adjoint[a] += vectors * inner * transpose(vectors)
}
