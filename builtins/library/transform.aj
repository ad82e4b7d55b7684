// Transforms
//
// A transform rotates by its quaternion `q`, then moves by its vector `p`. A 4 by 4 matrix acts on
// columns, so its translation is in its last column.

// The transform that changes nothing.
func transform_identity(dtype = f32) {
    return transform<dtype>(0, 0, 0, 0, 0, 0, 1)
}

// The translation, `xform.p`.
func transform_get_translation(xform: transform<T>) -> vec<3, T> {
    return xform.p
}

// The rotation, `xform.q`.
func transform_get_rotation(xform: transform<T>) -> quat<T> {
    return xform.q
}

// Sets the translation of `xform` in place.
func transform_set_translation(inout xform: transform<T>, p: vec<3, T>) {
    xform.p = p
}

// Sets the rotation of `xform` in place.
func transform_set_rotation(inout xform: transform<T>, q: quat<T>) {
    xform.q = q
}

// The transform `b`, then `a`.
func transform_multiply(a: transform<T>, b: transform<T>) -> transform<T> {
    return transform<T>(transform_point(a, b.p), a.q * b.q)
}

// `a * b` of transforms: `transform_multiply(a, b)`.
func mul(a: transform<T>, b: transform<T>) -> transform<T> {
    return transform_multiply(a, b)
}

// The transform that undoes `xform`.
func transform_inverse(xform: transform<T>) -> transform<T> {
    return transform<T>(-quat_rotate_inv(xform.q, xform.p), quat_inverse(xform.q))
}

// `point`, rotated and moved. The last row of a matrix is ignored.
func transform_point(xform: transform<T>, point: vec<3, T>) -> vec<3, T> {
    return xform.p + quat_rotate(xform.q, point)
}

func transform_point(mat: mat<4, 4, T>, point: vec<3, T>) -> vec<3, T> where T: Float {
    return mat[:3, :3] * point + mat[:3, 3]
}

// The direction `vec`, rotated but not moved.
func transform_vector(xform: transform<T>, vec: vec<3, T>) -> vec<3, T> {
    return quat_rotate(xform.q, vec)
}

func transform_vector(mat: mat<4, 4, T>, vec: vec<3, T>) -> vec<3, T> where T: Float {
    return mat[:3, :3] * vec
}

// The matrix that acts as `xform` does.
func transform_to_matrix(xform: transform<T>) -> mat<4, 4, T> {
    return transform_compose(xform.p, xform.q, vec<3, T>(1))
}

// The transform of a matrix that only rotates and moves.
func transform_from_matrix(mat: mat<4, 4, T>) -> transform<T> where T: Float {
    return transform<T>(mat[:3, 3], quat_from_matrix(mat))
}

// The matrix that scales along each axis, then rotates, then moves.
func transform_compose(position: vec<3, T>, rotation: quat<T>, scale: vec<3, T>) -> mat<4, 4, T> {
    let axes = quat_to_matrix(rotation)
    var result = identity(4, T)
    static for k in 0..3 { result[:3, k] = axes[:, k] * scale[k] }
    result[:3, 3] = position
    return result
}

// The `position, rotation, scale` from which `transform_compose` makes `m`, which must neither
// shear nor mirror.
func transform_decompose(m: mat<4, 4, T>) where T: Float {
    var axes = m[:3, :3]
    var scale: vec<3, T>
    static for k in 0..3 {
        scale[k] = length(axes[:, k])
        axes[:, k] = normalize(axes[:, k])
    }
    return m[:3, 3], quat_from_matrix(axes), scale
}
