// Inside or outside
//
// The ways in which mesh_point.aj finds a sign: -1 inside a mesh, and 1 outside.

// On a closed mesh any one ray is right. The others outvote one that leaves through a hole.
func _sign_by_rays(mesh: _Mesh, point: vec3) -> f32 {
    var axis = 0
    var inside = 0
    while (inside < 2) & (axis - inside < 2) {
        let dir = vec3(f32(axis == 0), f32(axis == 1), f32(axis == 2))
        inside += i32(_count_crossings(mesh, point, dir, -1).outwards[0] > 0)
        axis += 1
    }
    return where(inside == 2, -1.0, 1.0)
}

func _sign_by_parity(mesh: _Mesh, point: vec3, rays: i32, spread: f32) -> f32 {
    var state = rand_init(0)
    var odd = 0
    var cast_so_far = 0
    while cast_so_far < rays {
        let dir = vec3(1.0) + 2.0 * spread * sample_unit_cube(state)
        odd += _count_crossings(mesh, point, dir, -1).all[0] & 1
        cast_so_far += 1
    }
    return where(odd >= rays - odd, -1.0, 1.0)
}

// Faces are neighbours if they meet in space, so it does not matter whether they share indices.
func _sign_by_normal(mesh: _Mesh, point: vec3, found: MeshQueryPoint) -> f32 {
    let corners = _corners(mesh, found.face)
    let weights = _weights(found.u, found.v)
    let closest = weights * corners
    let offset = weights * _relative_to(corners, point)
    var normal = _unit_normal(corners)
    if (min(weights) < _ROUNDING) | (normal == vec3()) {
        normal = _normal_around(mesh, closest, _ROUNDING * _largest_size(corners)) / pi
    }

    // Beside a needle or a blade, rounding hides which face is closest and how the normals sum.
    var height = f64(dot(offset, normal))
    if (abs(height) < 0.05 * f64(length(offset))) | _is_slender(corners) {
        let reach = (1 + _ROUNDING) * length(offset) + _ROUNDING * _largest_size(corners)
        height = _precise_height(mesh, point, reach)
    }
    return where(height > 0, -1.0, 1.0)
}

func _is_slender(corners: mat33) -> bool {
    let sides = _relative_to(corners, corners[0])
    let size = _scale_of(sides)
    return norm_l1(cross(sides[1] / size, sides[2] / size)) < 0.01
}

// How far the closest point within `reach` is ahead of `point`, along the normal around it.
func _precise_height(mesh: _Mesh, point: vec3, reach: f32) -> f64 {
    let around = _sphere_shape(point, reach)
    var walk = _walk_from(mesh, -1)
    var least = f64(inf)
    var closest = vec3d(point)
    var size = f64(0)
    while walk.cursor != walk.stop {
        let face = _next_item(mesh, walk, _meets_shape, around)
        if face >= 0 {
            let corners = mat33d(_corners(mesh, face))
            let place, square = _closest_on_face(corners, vec3d(point))
            if square < least {
                least, size = square, _largest_size(corners)
                closest = vec3d(place, 1 - place.x - place.y) * corners
            }
        }
    }
    return dot(closest - vec3d(point), _normal_around(mesh, closest, 0x1p-40 * size))
}

// The sum of the normals of the faces within `reach` of `place`, each times its angle around it.
func _normal_around(mesh: _Mesh, place: vec<3, T>, reach: T) -> vec<3, T> {
    let around = _sphere_shape(vec3(place), max(f32(reach), _ROUNDING * f32(_largest_size(place))))
    var walk = _walk_from(mesh, -1)
    var sum = vec<3, T>()
    while walk.cursor != walk.stop {
        let face = _next_item(mesh, walk, _meets_shape, around)
        if face >= 0 {
            let corners = mat<3, 3, T>(_corners(mesh, face))
            let _, square = _closest_on_face(corners, place)
            if square <= reach * reach {
                sum += _angle_around(corners, place, reach * reach) * _unit_normal(corners)
            }
        }
    }
    return sum
}

// A face's angle around a point of its boundary: a half turn, except at a corner.
func _angle_around(corners: mat<3, 3, T>, place: vec<3, T>, reach_squared: T) -> T {
    var first = vec<3, T>(1.0, 0.0, 0.0)
    var second = -first
    static for k in 0..3 {
        if length_sq(corners[k] - place) <= reach_squared {
            first = corners[(k + 1) % 3] - corners[k]
            second = corners[(k + 2) % 3] - corners[k]
        }
    }
    return atan2(length(cross(first, second)), dot(first, second))
}

// From afar, the faces under a node look like one patch at their centre of area, with the sum of
// their areas along their normals (Barill and others, 2018). They lie within `radius` of it.
struct _Dipole { center: vec3, radius: f32, area: vec3, unused: f32 }

// The solid angle that the mesh covers around `point`, in whole spheres.
func _winding_number(mesh: _Mesh, point: vec3, accuracy: f32) -> f32 {
    var walk = _walk_from(mesh, -1)
    var angle = 0.0
    while walk.cursor != walk.stop {
        let node = _node_at(mesh, walk.cursor)
        let dipole = cast(mesh.dipoles[walk.cursor], _Dipole)
        let offset = dipole.center - point
        let distance = length(offset)
        let is_near = distance < max(accuracy, 1.0) * dipole.radius
        if is_near & (node.link < 0) {
            angle += _solid_angle(_relative_to(_corners(mesh, ~node.link), point))
        } else if not is_near and dipole.radius > 0 {
            angle += dot(offset / distance, dipole.area) / (distance * distance)
        }
        _step(walk, node, is_near)
    }
    return angle / (4.0 * pi)
}

// That of a triangle around the origin, positive from its back (Van Oosterom and Strackee, 1983).
func _solid_angle(corners: mat33) -> f32 {
    let a, b, c = normalize(corners[0]), normalize(corners[1]), normalize(corners[2])
    return 2.0 * atan2(dot(a, cross(b, c)), 1.0 + dot(a, b) + dot(b, c) + dot(c, a))
}
