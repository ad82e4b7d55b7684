// Spatial algebra
//
// A spatial vector has 6 components, the angular part first. It is a twist (angular and linear
// velocity) or a wrench (torque and force).

// The angular part: the first three components.
func spatial_top(svec: vec<6, T>) -> vec<3, T> where T: Float {
    return svec[:3]
}

// The linear part: the last three components.
func spatial_bottom(svec: vec<6, T>) -> vec<3, T> where T: Float {
    return svec[3:]
}

// The dot product. Of a twist and a wrench, it is the power.
func spatial_dot(a: vec<6, T>, b: vec<6, T>) -> T where T: Float {
    return dot(a, b)
}

// The rate at which the twist `b` changes when it is carried along by the twist `a`.
func spatial_cross(a: vec<6, T>, b: vec<6, T>) -> vec<6, T> where T: Float {
    return vec<6, T>(cross(a[:3], b[:3]), cross(a[3:], b[:3]) + cross(a[:3], b[3:]))
}

// The rate at which the wrench `b` changes when it is carried along by the twist `a`.
func spatial_cross_dual(a: vec<6, T>, b: vec<6, T>) -> vec<6, T> where T: Float {
    return vec<6, T>(cross(a[:3], b[:3]) + cross(a[3:], b[3:]), cross(a[:3], b[3:]))
}

// The 6 by 6 matrix with `r` twice on its diagonal, `s` at the lower left and zero at the upper
// right.
func spatial_adjoint(r: mat<3, 3, T>, s: mat<3, 3, T>) -> mat<6, 6, T> where T: Float {
    var result: mat<6, 6, T>
    result[:3, :3] = r
    result[3:, :3] = s
    result[3:, 3:] = r
    return result
}

// The velocity of the point at `r` from the origin of a body that has the twist `qd`.
func velocity_at_point(qd: vec<6, T>, r: vec<3, T>) -> vec<3, T> where T: Float {
    return qd[3:] + cross(qd[:3], r)
}

// The twist `x`, expressed in the frame that `t` maps into.
func transform_twist(t: transform<T>, x: vec<6, T>) -> vec<6, T> {
    let angular = quat_rotate(t.q, x[:3])
    return vec<6, T>(angular, quat_rotate(t.q, x[3:]) + cross(t.p, angular))
}

// The wrench `x`, expressed in the frame that `t` maps into.
func transform_wrench(t: transform<T>, x: vec<6, T>) -> vec<6, T> {
    let force = quat_rotate(t.q, x[3:])
    return vec<6, T>(quat_rotate(t.q, x[:3]) + cross(t.p, force), force)
}
