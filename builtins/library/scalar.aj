// Scalar functions

// The ratio of a circle's circumference to its diameter.
const pi = 3.141592653589793

// A full turn in radians: `2 * pi`.
const tau = 6.283185307179586

// The angle in [-pi/2, pi/2] whose sine is `x`. An `x` outside [-1, 1] counts as the nearer end.
func asin(x: T) -> T where T: Float {
    return _asin(_clamp_to_one(x))
}

// The angle in [0, pi] whose cosine is `x`. An `x` outside [-1, 1] counts as the nearer end.
func acos(x: T) -> T where T: Float {
    return _acos(_clamp_to_one(x))
}

// Unlike clamp, this keeps a NaN.
func _clamp_to_one(x: T) -> T {
    return where(abs(x) > 1, copysign(T(1), x), x)
}

// `x`, limited to [low, high]: `min(max(low, x), high)`.
func clamp(x: T, low: T, high: T) -> T where T: Scalar {
    return min(max(low, x), high)
}

// -1 where `x` is negative, and 1 elsewhere, at zero too.
func sign(x: T) -> T where T: Scalar {
    return where(x < 0, T(-1), T(1))
}

func sign(x: vec<N, T>) -> vec<N, T> {
    var signs: vec<N, T>
    static for k in 0..N { signs[k] = sign(x[k]) }
    return signs
}

// 1 if `x` is negative, else 0.
func step(x: T) -> T where T: Scalar {
    return T(x < 0)
}

// 0 if `x` is zero, else 1.
func nonzero(x: T) -> T where T: Scalar {
    return T(x != 0)
}

// How many of the bits of `x` are set.
func bit_count(x: T) -> i32 where T: Int {
    var bits = u64(x) & (u64(-1) >> (64 - _bit_width(T)))
    bits -= (bits >> 1) & 0x5555555555555555
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    bits = (bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f
    return i32((bits * 0x0101010101010101) >> 56)
}

func _bit_width(dtype) {
    static for width in (8, 16, 32) { static if dtype(u64(1) << width) == 0 { return width } }
    return 64
}

// The part of `x` after the point, with the sign of `x`: `x - trunc(x)`.
func frac(x: T) -> T where T: Float {
    return x - trunc(x)
}

// The angle `x`, converted from radians to degrees.
func degrees(x: T) -> T where T: Float {
    return x * (180 / pi)
}

// The angle `x`, converted from degrees to radians.
func radians(x: T) -> T where T: Float {
    return x * (pi / 180)
}

// `a` at `t` = 0, `b` at `t` = 1, and the straight line through them elsewhere. `a` and `b` are
// floats, vectors, matrices, quaternions or transforms.
func lerp(a, b, t) {
    return a * (1 - t) + b * t
}

// 0 up to `x` = `a`, 1 from `x` = `b`, and between them the cubic that is level at both ends.
func smoothstep(a: T, b: T, x: T) -> T where T: Float {
    let t = clamp((x - a) / (b - a), 0, 1)
    return t * t * (3 - 2 * t)
}

// `a / b`. It is exact on every device.
func div_approx(a, b) {
    return a / b
}

// `not a`.
func unot(a: Scalar) -> bool {
    return a == 0
}

func unot(a: bool) -> bool {
    return not a
}

// Whether `a`, or any of its components, is NaN.
func isnan(a) -> bool {
    let parts = _components(a)
    return parts != parts
}

// Whether `a`, or any of its components, is infinite.
func isinf(a) -> bool {
    return _largest_size(a) == inf
}

// Whether `a`, and each of its components, is neither infinite nor NaN.
func isfinite(a) -> bool {
    return not (isnan(a) | isinf(a))
}

// Every scalar of a value, as one vector.
func _components(a) {
    static if a is Scalar {
        return vector(a, length=1)
    } else {
        return vector(*a)
    }
}

// The largest absolute value among the scalars of `a` that are not NaN.
func _largest_size(a) {
    let sizes = abs(_components(a))
    var largest = sizes[0]
    static for k in 1..len(sizes) { largest = max(largest, sizes[k]) }
    return largest
}
