// Bounding volume hierarchies
//
// A query lists the items of a `Bvh` whose boxes meet a shape, each once and in no set order.
// Touching counts. `root` confines it to a group. See [bvh-and-mesh.md](bvh-and-mesh.md).

const _BOX = 0
const _SPHERE = 1
const _RAY = 2

// The part of a ray from 0 to `limit`, for boxes that are larger by `radius`.
struct _Ray { start: vec3, inverse: vec3, radius: f32, limit: f32 }

// What a query looks for: only the fields of its kind are set.
struct _Shape { kind: i32, low: vec3, high: vec3, center: vec3, radius_squared: f32, ray: _Ray }

struct BvhQuery { id: u64, shape: _Shape, walk: _Walk }

// Starts a query for the box from `low` to `high`.
func bvh_query_aabb(id: u64, low: vec3, high: vec3, root: i32 = -1) -> BvhQuery {
    return BvhQuery(id, _box_shape(low, high), _walk_from(_lookup(id, _Bvh), root))
}

// Starts a query for a sphere. A negative radius counts as 0.
func bvh_query_sphere(id: u64, center: vec3, radius: f32, root: i32 = -1) -> BvhQuery {
    return BvhQuery(id, _sphere_shape(center, radius), _walk_from(_lookup(id, _Bvh), root))
}

// Starts a query for the points `start + t * dir` with t >= 0. It also lists a box that the ray
// misses by a millionth of its distance, so rounding never loses one.
func bvh_query_ray(id: u64, start: vec3, dir: vec3, root: i32 = -1) -> BvhQuery {
    return bvh_query_capsule(id, start, dir, 0.0, root)
}

// Starts a ray query in which each box is larger by `radius` on every side. So it lists all boxes
// within `radius` of the ray, and some more near corners.
func bvh_query_capsule(id: u64, start: vec3, dir: vec3, radius: f32, root: i32 = -1) -> BvhQuery {
    var walk = _walk_from(_lookup(id, _Bvh), root)
    walk.cursor = where(isfinite(start) & isfinite(dir), walk.cursor, walk.stop)
    let ray = _Ray(start, 1.0 / dir, clamp(radius, 0.0, _LARGEST))
    return BvhQuery(id, _Shape(_RAY, ray=ray), walk)
}

// Sets `index` to the query's next item, or returns false. A ray or capsule ends at
// t = `max_dist`, which may shrink from call to call.
func bvh_query_next(inout query: BvhQuery, inout index: i32, max_dist: f32 = inf) -> bool {
    var shape = query.shape
    shape.ray.limit = max_dist
    let item = _next_item(_lookup(query.id, _Bvh), query.walk, _meets_shape, shape)
    index = where(item >= 0, item, index)
    return item >= 0
}

// The `root` that confines a query to the items of `group`. If there are none, it is -1, which
// stands for all items.
func bvh_get_group_root(id: u64, group: i32) -> i32 {
    return _group_root(_lookup(id, _Bvh), group)
}

// Being finite, it meets no empty box. One that is inside out, or has a NaN, meets none at all.
func _box_shape(low: vec3, high: vec3) -> _Shape {
    let is_box = (low.x <= high.x) & (low.y <= high.y) & (low.z <= high.z)
    let top = where(is_box, min(high, vec3(_LARGEST)), vec3(nan))
    return _Shape(_BOX, low=low, high=top)
}

func _sphere_shape(center: vec3, radius: f32) -> _Shape {
    let square = _finite_bound(where(radius < 0, 0.0, radius * radius))
    return _Shape(_SPHERE, center=center, radius_squared=where(isfinite(center), square, -1.0))
}

func _meets_shape(node: _Node, shape: _Shape) -> bool {
    if shape.kind == _RAY { return _meets_ray(node, shape.ray) }
    if shape.kind == _SPHERE {
        return _squared_distance_to_box(node, shape.center) <= shape.radius_squared
    }
    var meets = true
    static for k in 0..3 {
        meets &= (node.lower[k] <= shape.high[k]) & (node.upper[k] >= shape.low[k])
    }
    return meets
}

// A ray that runs in a side's plane gets a NaN there, which narrows nothing.
func _meets_ray(node: _Node, ray: _Ray) -> bool {
    var near = 0.0
    var far = ray.limit
    static for k in 0..3 {
        let to_lower = (node.lower[k] - ray.radius - ray.start[k]) * ray.inverse[k]
        let to_upper = (node.upper[k] + ray.radius - ray.start[k]) * ray.inverse[k]
        near = _raised(near, where(ray.inverse[k] < 0, to_upper, to_lower))
        far = _lowered(far, where(ray.inverse[k] < 0, to_lower, to_upper))
    }
    return (near <= (1.0 + _ROUNDING) * far) & (near < inf)
}

// Makes `for index in query` take the steps of `bvh_query_next`.
func iter_next(inout query: BvhQuery, inout index: i32) -> bool {
    return bvh_query_next(query, index)
}
