// Building a hash grid is a counting sort by cell: count_points, a scan of the counts, place_points
// and order_points. With groups, a radix sort of the keys replaces the last two.

// Putting a cell in order takes the square of its count in steps, so a fuller one is left as it is.
const MOST_ORDERED = 1024

// Each point's `home` is its cell, and how many points came there before it.
kernel count_points(points: vec<3, T>[], dim: vec3i, cells_per_unit: f64, has_groups: bool,
                    build: B[], counts: i32[], homes: vec2i[]) {
    let i = tid()
    if i == 0 { build[0] = _GridBuild(cells_per_unit, has_groups) }
    let point = vec3d(stop_gradient(points[i]))
    var at: vec3i
    static for axis in 0..3 {
        at[axis] = _grid_wrap(_grid_line(point[axis], cells_per_unit), dim[axis])
    }
    let cell = where(point == point, _grid_cell(at, dim), dim.x * dim.y * dim.z)
    homes[i] = vec2i(cell, atomic_add(counts, cell, 1))
}

kernel place_points(homes: vec2i[], starts: i32[], arrivals: vec2i[]) {
    let i = tid()
    let cell, earlier = homes[i]
    arrivals[starts[cell] + earlier] = vec2i(cell, i)
}

// The order of arrival depends on the threads' timing, and that of the indices does not.
kernel order_points(arrivals: vec2i[], starts: i32[], order: i32[]) {
    var slot = tid()
    let cell, point = arrivals[slot]
    let first = starts[cell]
    let end = starts[cell + 1]
    if end - first <= MOST_ORDERED {
        slot = first
        for other in first..end { slot += i32(arrivals[other].y < point) }
    }
    order[slot] = point
}

kernel make_keys(homes: vec2i[], groups: i32[], keys: i64[]) {
    let i = tid()
    keys[i] = _grid_key(homes[i].x, groups[i])
}
