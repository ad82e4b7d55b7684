// Points and meshes
//
// Each of these gives a struct. If `result` is true, it has the `face`, the point's `u` and `v`,
// and a `sign` of -1 inside the mesh and 1 outside. Else all are zero. The second form of each sets
// its arguments instead, and only if there is a result. They differ in how they find the sign: see
// [bvh-and-mesh.md](bvh-and-mesh.md#inside-or-outside).

struct MeshQueryPoint { result: bool, sign: f32, face: i32, u: f32, v: f32 }

// The mesh's closest point that is nearer than `max_dist`, with a `sign` of 0.
func mesh_query_point_no_sign(id: u64, point: vec3, max_dist: f32) -> MeshQueryPoint {
    let bound = where(max_dist < 0, 0.0, max_dist * max_dist)
    return _cheapest_point(mesh_get(id), point, bound, _nearness_costs, _closest_on_face)
}

func mesh_query_point_no_sign(id: u64, point: vec3, max_dist: f32, inout face: i32,
                              inout bary_u: f32, inout bary_v: f32) -> bool {
    var unused = 0.0
    return _unpack(mesh_query_point_no_sign(id, point, max_dist), unused, face, bary_u, bary_v)
}

// The mesh's furthest point that is further than `min_dist`, with a `sign` of 0.
func mesh_query_furthest_point_no_sign(id: u64, point: vec3, min_dist: f32) -> MeshQueryPoint {
    let bound = -min_dist * abs(min_dist)
    return _cheapest_point(mesh_get(id), point, bound, _farness_costs, _furthest_on_face)
}

func mesh_query_furthest_point_no_sign(id: u64, point: vec3, min_dist: f32, inout face: i32,
                                       inout bary_u: f32, inout bary_v: f32) -> bool {
    var unused = 0.0
    let found = mesh_query_furthest_point_no_sign(id, point, min_dist)
    return _unpack(found, unused, face, bary_u, bary_v)
}

// The closest point. `point` is inside if most of the rays along the three axes leave the mesh more
// often than they enter it.
func mesh_query_point(id: u64, point: vec3, max_dist: f32) -> MeshQueryPoint {
    var found = mesh_query_point_no_sign(id, point, max_dist)
    if found.result { found.sign = _sign_by_rays(mesh_get(id), point) }
    return found
}

func mesh_query_point(id: u64, point: vec3, max_dist: f32, inout inside: f32, inout face: i32,
                      inout bary_u: f32, inout bary_v: f32) -> bool {
    return _unpack(mesh_query_point(id, point, max_dist), inside, face, bary_u, bary_v)
}

// The closest point. `point` is inside if it is behind the normal there: at an edge or corner, the
// sum of the faces' normals weighted by their angles. `epsilon` has no effect.
func mesh_query_point_sign_normal(id: u64, point: vec3, max_dist: f32,
                                  epsilon: f32 = 0.001) -> MeshQueryPoint {
    var found = mesh_query_point_no_sign(id, point, max_dist)
    if found.result { found.sign = _sign_by_normal(mesh_get(id), point, found) }
    return found
}

func mesh_query_point_sign_normal(id: u64, point: vec3, max_dist: f32, inout inside: f32,
                                  inout face: i32, inout bary_u: f32, inout bary_v: f32,
                                  epsilon: f32 = 0.001) -> bool {
    return _unpack(mesh_query_point_sign_normal(id, point, max_dist), inside, face, bary_u, bary_v)
}

// The closest point. `point` is inside if at least half of `n_sample` rays cross an odd number of
// faces. Each goes along (1, 1, 1), plus a fixed offset of up to `perturbation_scale` on each axis.
func mesh_query_point_sign_parity(id: u64, point: vec3, max_dist: f32, n_sample: i32 = 1,
                                  perturbation_scale: f32 = 0.1) -> MeshQueryPoint {
    var found = mesh_query_point_no_sign(id, point, max_dist)
    if found.result {
        found.sign = _sign_by_parity(mesh_get(id), point, max(n_sample, 1), perturbation_scale)
    }
    return found
}

func mesh_query_point_sign_parity(id: u64, point: vec3, max_dist: f32, inout inside: f32,
                                  inout face: i32, inout bary_u: f32, inout bary_v: f32,
                                  n_sample: i32 = 1, perturbation_scale: f32 = 0.1) -> bool {
    let found = mesh_query_point_sign_parity(id, point, max_dist, n_sample, perturbation_scale)
    return _unpack(found, inside, face, bary_u, bary_v)
}

// The closest point. `point` is inside if the mesh's winding number there is above `threshold`.
// Faces are taken together from `accuracy` times their joint radius away. For a mesh made without
// `support_winding_number`, this is `mesh_query_point`.
func mesh_query_point_sign_winding_number(id: u64, point: vec3, max_dist: f32, accuracy: f32 = 2.0,
                                          threshold: f32 = 0.5) -> MeshQueryPoint {
    let mesh = mesh_get(id)
    var found = mesh_query_point_no_sign(id, point, max_dist)
    if not found.result { return found }
    if len(mesh.dipoles) > 0 {
        found.sign = where(_winding_number(mesh, point, accuracy) > threshold, -1.0, 1.0)
    } else {
        found.sign = _sign_by_rays(mesh, point)
    }
    return found
}

func mesh_query_point_sign_winding_number(id: u64, point: vec3, max_dist: f32, inout inside: f32,
                                          inout face: i32, inout bary_u: f32, inout bary_v: f32,
                                          accuracy: f32 = 2.0, threshold: f32 = 0.5) -> bool {
    let found = mesh_query_point_sign_winding_number(id, point, max_dist, accuracy, threshold)
    return _unpack(found, inside, face, bary_u, bary_v)
}

func _unpack(found: MeshQueryPoint, inout sign: f32, inout face: i32, inout u: f32,
             inout v: f32) -> bool {
    if found.result { sign, face, u, v = found.sign, found.face, found.u, found.v }
    return found.result
}

struct _Cheapest { cost: f32, face: i32 }

// `on_face` gives the `u` and `v` of a face's cheapest point, and its cost.
func _cheapest_point(mesh: _Mesh, point: vec3, bound: f32, costs, on_face) -> MeshQueryPoint {
    var best = _Cheapest(where(isfinite(point), _finite_bound(bound), -inf), -1)
    _search(mesh, -1, (point, on_face), best, costs, _keep_if_cheaper)
    if best.face < 0 { return MeshQueryPoint() }

    // The search gave only an integer, so just this is differentiated.
    let place, _ = on_face(_corners(mesh, best.face), point)
    return MeshQueryPoint(true, 0.0, best.face, place.x, place.y)
}

func _keep_if_cheaper(mesh: _Mesh, face: i32, probe, inout best: _Cheapest) {
    let point, on_face = probe
    let _, cost = on_face(_corners(mesh, face), point)
    best = where(cost < best.cost, _Cheapest(cost, face), best)
}

func _nearness_costs(left: _Node, right: _Node, probe) {
    return _squared_distance_to_box(left, probe[0]), _squared_distance_to_box(right, probe[0])
}

// The `u` and `v` of the face's closest point, and its squared distance. Every candidate is a point
// of the face, so one without area is as good as its edges.
func _closest_on_face(corners: mat<3, 3, T>, point: vec<3, T>) {
    let from_point = _relative_to(corners, point)
    var place = vec<2, T>()
    var least = T(inf)
    static for k in 0..3 {
        let edge = corners[(k + 1) % 3] - corners[k]
        let along = _fraction(_projection(-from_point[k], edge))
        var weights = vec<3, T>()
        weights[k], weights[(k + 1) % 3] = 1.0 - along, along
        let square = length_sq(from_point[k] + along * edge)
        place = where(square < least, weights[:2], place)
        least = _lowered(least, square)
    }

    let first, second = corners[0] - corners[2], corners[1] - corners[2]
    let normal = cross(first, second)
    // Unscaled, its squared length would be out of range for tiny and huge faces.
    let scaled = normal * stop_gradient(1.0 / norm_l1(normal))
    let across = cross(from_point[2], scaled)
    let inner = vec<2, T>(dot(across, second), -dot(across, first)) / dot(normal, scaled)
    let square = length_sq(from_point[2] + inner.x * first + inner.y * second)

    // Close to an edge, the distances differ by less than their rounding.
    let rounding = _ROUNDING * (_epsilon(T) / _epsilon(f32))
    let least_weight = min(min(inner.x, inner.y), 1 - (inner.x + inner.y))
    let is_inner = (least_weight >= 0) & (square <= (1.0 + rounding) * least)

    // A point that is straight above an edge, as far as rounding tells, slides over the face. Where
    // the next face is in the same plane, that is its only derivative.
    let is_above = (least_weight >= -rounding) | (abs(square - least) <= rounding * least)
    place = where(is_above & isfinite(inner), _rejoin(stop_gradient(place), inner), place)
    return where(is_inner, inner, place), where(is_inner, _lowered(least, square), least)
}

func _fraction(x: T) -> T {
    return _lowered(T(1), _raised(T(0), x))
}

// The cost of being far is minus the squared distance.
func _farness_costs(left: _Node, right: _Node, probe) {
    return _furthest_in_box(left, probe[0]), _furthest_in_box(right, probe[0])
}

func _furthest_in_box(node: _Node, point: vec3) -> f32 {
    let reach = max(point - node.lower, node.upper - point)
    return where(node.lower.x < inf, -length_sq(reach), inf)
}

func _furthest_on_face(corners: mat33, point: vec3) {
    var place = vec2()
    var least = inf
    static for k in 0..3 {
        let cost = -length_sq(corners[k] - point)
        place = where(cost < least, vec2(f32(k == 0), f32(k == 1)), place)
        least = _lowered(least, cost)
    }
    return place, least
}
