// Quaternions
//
// The components are `x, y, z, w`, where `w` is the real part. A rotation has a length of 1.
// Angles are in radians.

// The rotation that changes nothing.
func quat_identity(dtype = f32) {
    return quat<dtype>(0, 0, 0, 1)
}

func _imaginary(q: quat<T>) -> vec<3, T> {
    return vec<3, T>(q.x, q.y, q.z)
}

// `a * b` of quaternions: the rotation `b`, then `a`.
func mul(a: quat<T>, b: quat<T>) -> quat<T> {
    let u = _imaginary(a)
    let v = _imaginary(b)
    return quat<T>(a.w * v + b.w * u + cross(u, v), a.w * b.w - dot(u, v))
}

// The conjugate, which is the opposite rotation.
func quat_inverse(quat: quat<T>) -> quat<T> {
    return quaternion(-_imaginary(quat), quat.w)
}

// `vec`, rotated.
func quat_rotate(quat: quat<T>, vec: vec<3, T>) -> vec<3, T> {
    let u = _imaginary(quat)
    let w = quat.w
    return vec * (2 * w * w - 1) + cross(u, vec) * (2 * w) + u * (2 * dot(u, vec))
}

// `vec`, rotated the opposite way.
func quat_rotate_inv(quat: quat<T>, vec: vec<3, T>) -> vec<3, T> {
    return quat_rotate(quat_inverse(quat), vec)
}

// The rotation by `angle` about `axis`, which has a length of 1.
func quat_from_axis_angle(axis: vec<3, T>, angle: T) -> quat<T> where T: Float {
    return quat<T>(axis * sin(0.5 * angle), cos(0.5 * angle))
}

// The shortest rotation that turns the direction of `a` into that of `b`. For opposite directions
// it is half a turn about some axis across them.
func quat_between_vectors(a: vec<3, T>, b: vec<3, T>) -> quat<T> where T: Float {
    let start = normalize(a)
    let halfway = start + normalize(b)
    var turn = quat<T>(cross(start, halfway), dot(start, halfway))
    if length(halfway) < 4 * _epsilon(T) {
        let helper = where(abs(start.x) < 0.5, vec<3, T>(1, 0, 0), vec<3, T>(0, 1, 0))
        turn = quat<T>(cross(start, helper), T(length_sq(start) == 0))
    }
    return normalize(turn)
}

// The rotation as `axis, angle`, with the angle in [0, pi]. The identity's axis is zero.
func quat_to_axis_angle(quat: quat<T>) {
    let u = _imaginary(quat)
    return normalize(u) * sign(quat.w), 2 * atan2(length(u), abs(quat.w))
}

func quat_to_axis_angle(quat: quat<T>, inout axis: vec<3, T>, inout angle: T) {
    axis, angle = quat_to_axis_angle(quat)
}

// The matrix that rotates as `quat` does.
func quat_to_matrix(quat: quat<T>) -> mat<3, 3, T> {
    let x, y, z, w = quat
    let shift = w * w - 0.5
    return 2 * mat<3, 3, T>(
        x * x + shift, x * y - z * w, x * z + y * w,
        x * y + z * w, y * y + shift, y * z - x * w,
        x * z - y * w, y * z + x * w, z * z + shift)
}

// The quaternion of a rotation matrix, or of the upper left 3 by 3 block of a larger one.
func quat_from_matrix(mat: mat<N, N, T>) -> quat<T> where T: Float, N >= 3, N <= 4 {
    // Each candidate is the result times one of its components. Take one where that is large.
    let m = mat[:3, :3]
    let sum = m + transpose(m)
    let x, y, z = get_diag(m)
    let axis = vector(m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1])
    let by_w = quat<T>(axis, 1 + x + y + z)
    let by_x = quat<T>(1 + x - y - z, sum[0, 1], sum[0, 2], axis.x)
    let by_y = quat<T>(sum[0, 1], 1 - x + y - z, sum[1, 2], axis.y)
    let by_z = quat<T>(sum[0, 2], sum[1, 2], 1 - x - y + z, axis.z)
    let by_largest = where(z > max(x, y), by_z, where(y > x, by_y, by_x))
    return normalize(where(x + y + z >= 0, by_w, by_largest))
}

// The rotation by `roll` about x, then `pitch` about y, then `yaw` about z. The axes stay fixed.
func quat_rpy(roll: T, pitch: T, yaw: T) -> quat<T> where T: Float {
    let half = 0.5 * vec<3, T>(roll, pitch, yaw)
    let sr, sp, sy = sin(half)
    let cr, cp, cy = cos(half)
    return quat<T>(
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy)
}

// The vector of roll, pitch and yaw from which `quat_rpy` makes the rotation `q`.
func quat_to_rpy(q: quat<T>) -> vec<3, T> {
    return quat_to_euler(q, 0, 1, 2)
}

// The rotation about the fixed axis `i`, then `j`, then `k`, each of them 0, 1 or 2. The angle
// about axis `n` is `e[n]`.
func quat_from_euler(e: vec<3, T>, i: Int, j: Int, k: Int) -> quat<T> where T: Float {
    return _about_axis(k, e[k]) * _about_axis(j, e[j]) * _about_axis(i, e[i])
}

func _about_axis(axis: Int, angle: T) -> quat<T> {
    return quat_from_axis_angle(vec<3, T>(T(axis == 0), T(axis == 1), T(axis == 2)), angle)
}

// The angles from which `quat_from_euler` makes the rotation `q`, each in [-pi, pi]. If `i` is `k`,
// two angles are about one axis, so the three come in the order in which they are applied.
func quat_to_euler(q: quat<T>, i: i32, j: i32, k: i32) -> vec<3, T> {
    // For a sequence that ends on its first axis, the components pair up as two plane vectors.
    // Their directions are half the sum and half the difference of the outer angles.
    let third = 3 - i - j
    let handedness = T(where((j - i == 1) | (i - j == 2), 1, -1))
    var same = vec<2, T>(q.w, q[i])
    var opposite = vec<2, T>(q[j], q[third] * handedness)
    if i != k {
        // A quarter turn about j makes this a sequence that ends on its first axis.
        let before = same
        same -= vec<2, T>(opposite.x, -opposite.y)
        opposite += vec<2, T>(before.x, -before.y)
    }
    let half_sum = atan2(same.y, same.x)
    let half_difference = atan2(opposite.y, opposite.x)
    let first = _wrap_angle(half_sum - half_difference)
    let middle = 2 * atan2(length(opposite), length(same))
    let last = _wrap_angle(half_sum + half_difference)

    var angles = vec<3, T>(first, middle, last)
    if i != k {
        angles[i] = first
        angles[j] = middle - pi / 2
        angles[k] = last * handedness
    }
    return angles
}

func _wrap_angle(angle: T) -> T {
    return angle - tau * rint(angle / tau)
}

// The rotation `a` at `t` = 0 and `b` at `t` = 1, turning at a steady rate the shorter way round.
func quat_slerp(a: quat<T>, b: quat<T>, t: T) -> quat<T> {
    let between = quat_inverse(a) * b
    let turn = between * sign(between.w)
    let sine = length(_imaginary(turn))
    let angle = t * atan2(sine, turn.w)
    var ratio = sin(angle) / sine
    var cosine = cos(angle)

    // Near equal rotations those have no derivatives, or inexact ones, but their series do.
    let x = length_sq(_imaginary(turn) / turn.w)
    let s = t * t
    if x * max(s, 1) < 4 * sqrt(_epsilon(T)) {
        ratio = t / turn.w * (1 - x * ((2 + s) / 6 - x * (24 + s * (20 + s)) / 120))
        cosine = 1 - x * s * (0.5 - x * (8 + s) / 24)
    }
    return a * quat<T>(_imaginary(turn) * ratio, cosine)
}

// The part of the rotation `q` that turns about `axis`, which has a length of 1.
func quat_twist(axis: vec<3, T>, q: quat<T>) -> quat<T> {
    return normalize(quat<T>(axis * dot(axis, _imaginary(q)), q.w))
}

// The angle by which `q` turns about `axis`, in [-2 pi, 2 pi]. It is in [-pi, pi] if `q.w` >= 0.
func quat_twist_angle_signed(axis: vec<3, T>, q: quat<T>) -> T {
    return 2 * atan2(dot(axis, _imaginary(q)), q.w)
}

// The absolute value of `quat_twist_angle_signed(axis, q)`.
func quat_twist_angle(axis: vec<3, T>, q: quat<T>) -> T {
    return abs(quat_twist_angle_signed(axis, q))
}
