// Vectors

// The sum of the products of matching components.
func dot(a: vec<N, T>, b: vec<N, T>) -> T where T: Scalar {
    var sum = a[0] * b[0]
    static for k in 1..N { sum += a[k] * b[k] }
    return sum
}

func dot(a: quat<T>, b: quat<T>) -> T {
    return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w
}

// The cross product.
func cross(a: vec<3, T>, b: vec<3, T>) -> vec<3, T> where T: Scalar {
    return vec<3, T>(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)
}

// The squared length: `dot(a, a)`.
func length_sq(a: vec<N, T>) -> T where T: Scalar {
    return dot(a, a)
}

func length_sq(a: quat<T>) -> T {
    return dot(a, a)
}

// The Euclidean length. Its gradient at zero is zero.
func length(a: vec<N, T>) -> T where T: Float {
    return _root_of_squares(dot(a, a))
}

func length(a: quat<T>) -> T {
    return _root_of_squares(dot(a, a))
}

// Without the choice, the gradient at zero would be zero times infinity.
func _root_of_squares(sum: T) -> T {
    return sqrt(where(sum == 0, 0, sum))
}

// `a`, scaled to a length of 1. A zero vector stays zero, and a zero quaternion gives the identity.
func normalize(a: vec<N, T>) -> vec<N, T> where T: Float {
    let size = length(a)
    return where(size == 0, vec<N, T>(), a / size)
}

func normalize(a: quat<T>) -> quat<T> {
    let size = length(a)
    return where(size == 0, quat_identity(T), a / size)
}

// The least component of `a` that is not NaN. Tied components share the gradient evenly.
func min(a: vec<N, T>) -> T where T: Scalar {
    return _extreme(a, min)
}

// The greatest component of `a` that is not NaN. Tied components share the gradient evenly.
func max(a: vec<N, T>) -> T where T: Scalar {
    return _extreme(a, max)
}

func _extreme(a: vec<N, T>, pick) -> T {
    var best = a[0]
    static for k in 1..N { best = pick(best, a[k]) }
    static if T is Float {
        return _shared_among_ties(best, a)
    } else {
        return best
    }
}

// A chain of min or max would give the last of three tied components twice the others' gradient.
func _shared_among_ties(best: T, a: vec<N, T>) -> T {
    return best
}

grad func _shared_among_ties(best: T, a: vec<N, T>, by_result: T) {
    var count = T(0)
    static for k in 0..N { count += T(a[k] == best) }
    static for k in 0..N { adjoint[a][k] += where(a[k] == best, by_result / count, 0) }
}

// The index of the first least component that is not NaN, or 0 if all are NaN.
func argmin(a: vec<N, Scalar>) -> u32 {
    return _first_index(a, min(a))
}

// The index of the first greatest component that is not NaN, or 0 if all are NaN.
func argmax(a: vec<N, Scalar>) -> u32 {
    return _first_index(a, max(a))
}

func _first_index(a: vec<N, T>, wanted: T) -> u32 {
    var index = u32(0)
    static for k in 0..N { index = where(a[N - 1 - k] == wanted, u32(N - 1 - k), index) }
    return index
}

// The products of matching components.
func cw_mul(a: vec<N, T>, b: vec<N, T>) -> vec<N, T> {
    static for k in 0..N { a[k] *= b[k] }
    return a
}

func cw_mul(a: mat<R, C, T>, b: mat<R, C, T>) -> mat<R, C, T> {
    static for row in 0..R {
        static for column in 0..C { a[row, column] *= b[row, column] }
    }
    return a
}

// The quotients of matching components.
func cw_div(a: vec<N, T>, b: vec<N, T>) -> vec<N, T> {
    static for k in 0..N { a[k] /= b[k] }
    return a
}

func cw_div(a: mat<R, C, T>, b: mat<R, C, T>) -> mat<R, C, T> {
    static for row in 0..R {
        static for column in 0..C { a[row, column] /= b[row, column] }
    }
    return a
}

// The sum of the absolute values of the components.
func norm_l1(v: vec<N, T>) -> T where T: Scalar {
    var sum = abs(v[0])
    static for k in 1..N { sum += abs(v[k]) }
    return sum
}

// The same as `length(v)`.
func norm_l2(v: vec<N, T>) -> T where T: Float {
    return length(v)
}

// Huber's loss: half the squared length up to a length of `delta`, and a straight line beyond.
func norm_huber(v: vec<N, T>, delta: T = 1.0) -> T where T: Float {
    let size = length(v)
    return where(size <= delta, 0.5 * dot(v, v), delta * (size - 0.5 * delta))
}

// A length that is smooth at zero: `sqrt(dot(v, v) + delta * delta)`.
func norm_pseudo_huber(v: vec<N, T>, delta: T = 1.0) -> T where T: Float {
    return sqrt(dot(v, v) + delta * delta)
}

// A direction that is smooth at zero: `v / norm_pseudo_huber(v, delta)`.
func smooth_normalize(v: vec<N, T>, delta: T = 1.0) -> vec<N, T> where T: Float {
    return v / norm_pseudo_huber(v, delta)
}
