// Segments and triangles

// The closest points of the segments from `p1` to `q1` and from `p2` to `q2`, as a vector: how far
// along each segment, from 0 to 1, and the distance between them. A segment whose squared length is
// at most `epsilon` counts as its start.
func closest_point_edge_edge(p1: vec<3, T>, q1: vec<3, T>, p2: vec<3, T>, q2: vec<3, T>,
                             epsilon: T) -> vec<3, T> where T: Float {
    let start = _widen(p1)
    let other_start = _widen(p2)
    let offset = other_start - start
    let first = _unless_short(_widen(q1) - start, epsilon)
    let second = _unless_short(_widen(q2) - other_start, epsilon)
    let scale = _scale_to_one(vector(*offset, *first, *second))
    let s, t = _closest_fractions(offset * scale, first * scale, second * scale)
    return vec<3, T>(vector(s, t, length(offset + t * second - s * first)))
}

func _unless_short(edge: vec<3, T>, epsilon) -> vec<3, T> {
    return where(length(edge) > sqrt(max(T(epsilon), 0)), edge, vec<3, T>())
}

// The s and t in [0, 1] that bring `s * first` closest to `offset + t * second`.
func _closest_fractions(offset: vec<3, T>, first: vec<3, T>, second: vec<3, T>) {
    // Cross products stay accurate for lines that are nearly parallel.
    let normal = cross(first, second)
    let on_line = clamp(_projection(cross(offset, second), normal), 0, 1)
    let reach = _projection(on_line * first - offset, second)
    let t = clamp(reach, 0, 1)
    let from_end = clamp(_projection(offset + t * second, first), 0, 1)
    return where((reach > 0) & (reach < 1), on_line, from_end), t
}

// The multiple of `direction` that is closest to `v`, or 0 if `direction` is zero.
func _projection(v: vec<3, T>, direction: vec<3, T>) -> T {
    let square = length_sq(direction)
    return where(square == 0, 0, dot(v, direction) / square)
}

// 1 if the triangles `v0, v1, v2` and `u0, u1, u2` overlap or touch, else 0. They may lie in one
// plane, and may have no area.
func intersect_tri_tri(v0: vec<3, T>, v1: vec<3, T>, v2: vec<3, T>,
                       u0: vec<3, T>, u1: vec<3, T>, u2: vec<3, T>) -> i32 where T: Float {
    var a = _widen(matrix_from_rows(v0 - v0, v1 - v0, v2 - v0))
    var b = _widen(matrix_from_rows(u0 - v0, u1 - v0, u2 - v0))
    let scale = _scale_of(matrix_from_rows(*a, *b))
    a /= scale
    b /= scale

    // If they are apart, they are so along a face's normal, along the normal of two edges, or
    // along the shortest line between two edges.
    var apart = _separates(cross(a[1], a[2]), a, b)
    apart |= _separates(cross(b[1] - b[0], b[2] - b[0]), a, b)
    var pair = 0
    while pair < 9 and not apart {
        let first = a[1] - a[0]
        let second = b[1] - b[0]
        let s, t = _closest_fractions(b[0] - a[0], first, second)
        let shortest = b[0] - a[0] + t * second - s * first
        apart = _separates(cross(first, second), a, b) | _separates(shortest, a, b)
        a = _next_corner(a)
        b = where(pair % 3 == 2, _next_corner(b), b)
        pair += 1
    }
    return i32(not apart)
}

func _next_corner(corners: mat<3, 3, T>) -> mat<3, 3, T> {
    return matrix_from_rows(corners[1], corners[2], corners[0])
}

// Whether two triangles, with coordinates up to 1, are further apart along `axis` than rounding.
func _separates(axis: vec<3, T>, a: mat<3, 3, T>, b: mat<3, 3, T>) -> bool {
    let gap = max(min(b * axis) - max(a * axis), min(a * axis) - max(b * axis))
    return gap > 4 * _epsilon(T) * norm_l1(axis)
}
