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
    var normal = _unit_normal(corners)
    if (min(weights) < _ROUNDING) | (normal == vec3()) {
        normal = _normal_around(mesh, closest, _ROUNDING * _largest_size(corners))
    }
    return where(dot(weights * _relative_to(corners, point), normal) > 0, -1.0, 1.0)
}

// The sum of the normals of the faces within `reach` of `place`, each times its angle around it.
func _normal_around(mesh: _Mesh, place: vec3, reach: f32) -> vec3 {
    let around = _sphere_shape(place, reach)
    var walk = _walk_from(mesh, -1)
    var sum = vec3()
    while walk.cursor != walk.stop {
        let face = _next_item(mesh, walk, _meets_shape, around)
        if face >= 0 {
            let corners = _corners(mesh, face)
            let _, square = _closest_on_face(corners, place)
            if square <= around.radius_squared {
                sum += _angle_around(corners, place, around.radius_squared) * _unit_normal(corners)
            }
        }
    }
    return sum
}

// A face's angle around a point of its boundary: a half turn, except at a corner.
func _angle_around(corners: mat33, place: vec3, reach_squared: f32) -> f32 {
    var first = vec3(1.0, 0.0, 0.0)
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
