// Stacks and queries of a block
//
// All of a block's threads must reach each of these, except `tile_stack_count` and
// `tile_query_valid`. Threads are served in their order, so results repeat.

// An empty stack that the block shares, with room for a constant `capacity`.
func tile_stack(capacity: Int, dtype) {
    let items = tile_zeros(capacity, dtype)
    let count = tile_zeros(1, i32)
    return struct TileStack { items: typeof(items), count: typeof(count) }(items, count)
}

// Pushes the `value` of each thread that `has_value`. Gives its slot, or -1 if it has none or the
// stack is full.
func tile_stack_push(s, value, has_value) -> i32 {
    let pushed = tile_scan_inclusive(tile(i32(bool(has_value))))
    let count = s.count[0]
    let slot = count + pushed[block_thread()] - 1
    let fits = bool(has_value) & (slot < s.items.size)
    if fits { s.items[slot] = value }
    block_barrier()
    s.count[0] = min(count + pushed[block_dim() - 1], s.items.size)
    return where(fits, slot, -1)
}

// Pops a value for each thread, as far as there are any. Gives `(value, slot)`, or a zero and -1.
func tile_stack_pop(s) {
    let count = s.count[0]
    let slot = max(count - 1 - block_thread(), -1)
    var value: s.items.dtype
    if slot >= 0 { value = s.items[slot] }
    block_barrier()
    s.count[0] = max(count - _live(), 0)
    return value, slot
}

// Empties the stack.
func tile_stack_clear(s) {
    block_barrier()
    s.count[0] = 0
}

// How many values the stack holds.
func tile_stack_count(s) -> i32 { return s.count[0] }

struct BvhQueryTiled { query: BvhQuery, is_valid: bool }
struct MeshQueryAABBTiled { query: MeshQuery, is_valid: bool }

// Starts a query of the block's for a box. The arguments must be the same in all its threads.
func tile_bvh_query_aabb(id: u64, low: vec3, high: vec3) -> BvhQueryTiled {
    return BvhQueryTiled(bvh_query_aabb(id, low, high), true)
}

// The same for a ray.
func tile_bvh_query_ray(id: u64, start: vec3, dir: vec3) -> BvhQueryTiled {
    return BvhQueryTiled(bvh_query_ray(id, start, dir), true)
}

// The same for the faces of a mesh.
func tile_mesh_query_aabb(id: u64, low: vec3, high: vec3) -> MeshQueryAABBTiled {
    return MeshQueryAABBTiled(mesh_query_aabb(id, low, high), true)
}

func _next_batch(inout tiled) {
    let found = tile_full(_literal(block_dim()), -1)
    var count = 0
    var index = -1
    while count < _live() and iter_next(tiled.query, index) {
        found[count] = index
        count += 1
    }
    block_barrier()
    tiled.is_valid = count > 0
    return found
}

// A tile with the query's next item for each thread, or -1 where there is none.
func tile_bvh_query_next(inout query: BvhQueryTiled) { return _next_batch(query) }

// The same, with faces.
func tile_mesh_query_aabb_next(inout query: MeshQueryAABBTiled) { return _next_batch(query) }

// False once a step of the query has found nothing.
func tile_query_valid(query) -> bool { return query.is_valid }

// The same as `tile_bvh_query_aabb`.
func bvh_query_aabb_tiled(id: u64, low: vec3, high: vec3) { return tile_bvh_query_aabb(id, low, high) }

// The same as `tile_bvh_query_ray`.
func bvh_query_ray_tiled(id: u64, start: vec3, dir: vec3) { return tile_bvh_query_ray(id, start, dir) }

// The same as `tile_bvh_query_next`.
func bvh_query_next_tiled(inout query: BvhQueryTiled) { return _next_batch(query) }

// The same as `tile_mesh_query_aabb`.
func mesh_query_aabb_tiled(id: u64, low: vec3, high: vec3) { return tile_mesh_query_aabb(id, low, high) }

// The same as `tile_mesh_query_aabb_next`.
func mesh_query_aabb_next_tiled(inout query: MeshQueryAABBTiled) { return _next_batch(query) }
