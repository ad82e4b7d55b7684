// Rays and meshes
//
// A ray is the points `start + t * dir` with t >= 0. Casts are watertight: no ray slips between
// faces that share an edge or a corner. `root` confines a cast to a group.

struct MeshQueryRay { result: bool, sign: f32, face: i32, t: f32, u: f32, v: f32, normal: vec3 }

// The first hit with t < `max_t`, as a struct. If `result` is true, it has the `face`, `t`, the
// point's `u` and `v`, the face's unit `normal`, and a `sign` of 1 on the normal's side and -1 on
// the other. Else all are zero. The second form sets its arguments, and only on a hit.
func mesh_query_ray(id: u64, start: vec3, dir: vec3, max_t: f32, root: i32 = -1) -> MeshQueryRay {
    let mesh = mesh_get(id)
    let face = _face_hit(mesh, start, dir, max_t, root, _keep_if_earlier)
    if face < 0 { return MeshQueryRay() }

    // The search gave only an integer, so just this is differentiated.
    let corners = _corners(mesh, face)
    let hit = _crossing(_seen_from(start, _ray_frame(dir), corners))
    let u, v, _ = hit.weights
    return MeshQueryRay(true, hit.sign, face, hit.t, u, v, _unit_normal(corners))
}

func mesh_query_ray(id: u64, start: vec3, dir: vec3, max_t: f32, inout t: f32, inout bary_u: f32,
                    inout bary_v: f32, inout sign: f32, inout normal: vec3, inout face: i32,
                    root: i32 = -1) -> bool {
    let hit = mesh_query_ray(id, start, dir, max_t, root)
    if hit.result {
        t, bary_u, bary_v = hit.t, hit.u, hit.v
        sign, normal, face = hit.sign, hit.normal, hit.face
    }
    return hit.result
}

// Whether there is a hit with t < `max_t`. Cheaper than finding the first.
func mesh_query_ray_anyhit(id: u64, start: vec3, dir: vec3, max_t: f32, root: i32 = -1) -> bool {
    return _face_hit(mesh_get(id), start, dir, max_t, root, _stop_if_hit) >= 0
}

// How many faces the ray crosses. A ray through an edge or corner counts as one just beside it, so
// for a closed mesh the number is odd exactly if `start` is inside.
func mesh_query_ray_count_intersections(id: u64, start: vec3, dir: vec3, root: i32 = -1) -> i32 {
    return max(_count_crossings(mesh_get(id), start, dir, root).all)
}

// On each axis, the ray reaches the plane at x when t is `x * inverse + offset`. The two offsets
// move lower planes down and upper ones up, by more than the start's rounding.
struct _Cast { start: vec3, frame: mat33, inverse: vec3, lower_offset: vec3, upper_offset: vec3 }

// Raising a component of the direction to this part of the largest moves the ray by less than the
// margins, and keeps infinities out of the tests of boxes.
const _LEAST_SLOPE = 0x1p-26

func _cast_of(start: vec3, dir: vec3) -> _Cast {
    let inverse = 1.0 / copysign(max(abs(dir), vec3(_LEAST_SLOPE * _largest_size(dir))), dir)
    let margin = vec3(_ROUNDING * _largest_size(start))

    // Negated products would make each test a difference of products, which is not fused.
    return _Cast(start, _ray_frame(dir), inverse, cw_mul(-start - margin, inverse),
                 cw_mul(margin - start, inverse))
}

// The bound for a search up to `max_t`. A ray whose offsets could overflow meets nothing, and nor
// does one with a NaN.
func _reach_of(start: vec3, dir: vec3, max_t: f32) -> f32 {
    let is_ray = (1e-29 * (1.0 + norm_l1(start)) < norm_l1(dir)) & (norm_l1(dir) < inf)
    return where(is_ray, _finite_bound(max_t), -inf)
}

// A box costs the t at which the ray enters it. Rounding lets a ray cross a face that it passes
// just beside, so the margins make sure that it also enters that face's boxes.
func _ray_costs(left: _Node, right: _Node, ray: _Cast) {
    let margin = cast(left.extra, f32)
    var costs: vec2
    static for side in 0..2 {
        let node = (left, right)[side]
        var near = 0.0
        var far = inf
        static for k in 0..3 {
            let to_lower = (node.lower[k] - margin) * ray.inverse[k] + ray.lower_offset[k]
            let to_upper = (node.upper[k] + margin) * ray.inverse[k] + ray.upper_offset[k]
            near = _raised(near, _lowered(to_lower, to_upper))
            far = _lowered(far, _raised(to_lower, to_upper))
        }
        costs[side] = where(near <= far, near, inf)
    }
    return costs
}

// The face that `visit` keeps, or -1.
func _face_hit(mesh: _Mesh, start: vec3, dir: vec3, max_t: f32, root: i32, visit) -> i32 {
    var best = _Cheapest(_reach_of(start, dir, max_t), -1)
    _search(mesh, root, _cast_of(start, dir), best, _ray_costs, visit)
    return best.face
}

// Of faces that tie, the lowest wins, so that the tree's shape does not matter.
func _keep_if_earlier(mesh: _Mesh, face: i32, ray: _Cast, inout best: _Cheapest) {
    let hit = _crossing(_seen_from(ray.start, ray.frame, _corners(mesh, face)))
    let is_earlier = (hit.t < best.cost) | ((hit.t == best.cost) & (face < best.face))
    best = where(hit.crosses & is_earlier, _Cheapest(hit.t, face), best)
}

func _stop_if_hit(mesh: _Mesh, face: i32, ray: _Cast, inout best: _Cheapest) {
    _keep_if_earlier(mesh, face, ray, best)
    best.cost = where(best.face < 0, best.cost, -inf)
}

// How many faces a ray crosses, and how many more of them from the back than from the front, for
// each of the four nudges of _nudged_crossings().
struct _Counts { cost: f32, all: vec4i, outwards: vec4i }

func _count_crossings(mesh: _Mesh, start: vec3, dir: vec3, root: i32) -> _Counts {
    var counts = _Counts(_reach_of(start, dir, inf))
    _search(mesh, root, _cast_of(start, dir), counts, _ray_costs, _count_if_crossed)
    return counts
}

func _count_if_crossed(mesh: _Mesh, face: i32, ray: _Cast, inout counts: _Counts) {
    let seen = _seen_from(ray.start, ray.frame, _corners(mesh, face))
    let hit = _crossing(seen)
    if hit.crosses {
        let crossings = _nudged_crossings(seen, hit)
        counts.all += crossings
        counts.outwards -= i32(hit.sign) * crossings
    }
}

// A shear that keeps handedness and takes `dir` to (0, 0, 1). A corner comes out the same for every
// face that has it, which is what makes casts watertight (Woop, Benthin and Wald, 2013).
func _ray_frame(dir: vec3) -> mat33 {
    let size = abs(dir)
    let is_x = (size.x >= size.y) & (size.x >= size.z)
    let is_y = not is_x and size.y >= size.z
    let z = vec3(f32(is_x), f32(is_y), f32(not (is_x | is_y)))
    let x = vec3(z[2], z[0], z[1])
    let y = vec3(z[1], z[2], z[0])
    let along = z / dot(z, dir)
    let handedness = where(dot(z, dir) < 0, -1.0, 1.0)
    return matrix_from_rows(x - dot(x, dir) * along, handedness * (y - dot(y, dir) * along), along)
}

// The corners, as rows, in the space where the ray is the z axis and z is its t.
func _seen_from(start: vec3, frame: mat33, corners: mat33) -> mat33 {
    var seen: mat33
    static for k in 0..3 { seen[k] = frame * (corners[k] - start) }
    return seen
}

struct _Crossing { crosses: bool, sign: f32, t: f32, weights: vec3 }

// A ray through an edge or corner crosses each face that has it, unless it lies in its plane.
func _crossing(seen: mat33) -> _Crossing {
    let x, y = seen[:, 0], seen[:, 1]

    // Each is twice the area between the ray and the edge opposite a corner.
    var areas = cross(x, y)
    let doubt = 0x1p-21 * norm_l1(x) * norm_l1(y) + 1e-30
    let is_sure = (abs(areas[0]) > doubt) & (abs(areas[1]) > doubt) & (abs(areas[2]) > doubt)
    if not is_sure {
        // Products of f32 are exact in f64, so these have the right signs, fused or not.
        let exact = cross(vec3d(x), vec3d(y))
        areas = vec3(exact * stop_gradient(1.0 / norm_l1(exact)))
    }

    let total = areas[0] + areas[1] + areas[2]
    let facing = where(total < 0, 1.0, -1.0)
    let weights = areas / total // the derivative of a reciprocal would be out of range sooner
    let t = dot(weights, seen[:, 2])
    var crosses = t >= 0
    static for k in 0..3 { crosses &= facing * areas[k] <= 0 }
    return _Crossing(crosses, facing, t, weights)
}

// 1 if the ray still crosses the face after a tiny step along x and a yet tinier one along y, which
// take it off every edge. There is one answer for each way that the two steps can go.
func _nudged_crossings(seen: mat33, hit: _Crossing) -> vec4i {
    var crossings = vec4i(1)
    static for k in 0..3 {
        let edge = hit.sign * (seen[(k + 2) % 3] - seen[(k + 1) % 3])
        static for way in 0..4 {
            let x_step, y_step = 1 - 2 * (way & 1), 1 - (way & 2)
            let inwards = where(edge.y != 0, x_step * edge.y, -y_step * edge.x)
            crossings[way] &= i32((hit.weights[k] != 0) | (inwards > 0))
        }
    }
    return crossings
}
