// Vectors

// The sum of the products of matching components.
func dot(a: vec<N, T>, b: vec<N, T>) -> T where T: Scalar {
    return T(_sum_of_products(_widen(a), _widen(b)))
}

func _sum_of_products(a: vec<N, T>, b: vec<N, T>) -> T {
    var sum = a[0] * b[0]
    static if N <= _MOST_UNROLLED_ENTRIES {
        static for k in 1..N { sum += a[k] * b[k] }
    } else {
        for k in 1..N { sum += a[k] * b[k] }
    }
    return sum
}

func dot(a: quat<T>, b: quat<T>) -> T {
    return dot(_components(a), _components(b))
}

// The cross product.
func cross(a: vec<3, T>, b: vec<3, T>) -> vec<3, T> where T: Scalar {
    let u, v = _widen(a), _widen(b)
    return vec<3, T>(vector(u.y * v.z - u.z * v.y, u.z * v.x - u.x * v.z, u.x * v.y - u.y * v.x))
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
    return T(_length(_widen(a)))
}

func length(a: quat<T>) -> T {
    return length(_components(a))
}

func _length(a: vec<N, T>) -> T {
    static if N <= 3 {
        var padded: vec<3, T>
        static for k in 0..N { padded[k] = a[k] }
        return _norm(padded.x, padded.y, padded.z)
    } else {
        // Each three components count as one.
        const TRIPLES = floordiv(N, 3)
        var shorter: vec<TRIPLES + N % 3, T>
        static for k in 0..TRIPLES { shorter[k] = _norm(a[3 * k], a[3 * k + 1], a[3 * k + 2]) }
        static for k in 0..(N % 3) { shorter[TRIPLES + k] = a[N - 1 - k] }
        return _length(shorter)
    }
}

// `a`, scaled to a length of 1. A zero vector stays zero, and a zero quaternion gives the identity.
// An f32 or f64 length that is subnormal counts as zero.
func normalize(a: vec<N, T>) -> vec<N, T> where T: Float {
    let wide = _widen(a)
    let size = _length(wide)
    let is_zero = _is_too_short(size)
    let direction = where(is_zero, typeof(wide)(), wide / where(is_zero, 1, size))
    return vec<N, T>(_unit(direction, wide, size))
}

func normalize(a: quat<T>) -> quat<T> {
    let size = length(a)
    let direction = where(_is_too_short(size), quat_identity(T), a / size)
    return quat<T>(_unit(_components(direction), _components(a), size))
}

func _is_too_short(size: T) -> bool {
    static if T is f64 {
        return size < 0x1p-1022
    } else {
        return f32(size) < 0x1p-126
    }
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
    return length(vec<N + 1, T>(*v, delta))
}

// A direction that is smooth at zero: `v / norm_pseudo_huber(v, delta)`.
func smooth_normalize(v: vec<N, T>, delta: T = 1.0) -> vec<N, T> where T: Float {
    return v / norm_pseudo_huber(v, delta)
}
