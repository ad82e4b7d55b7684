// Building a hash grid: count the points in each cell, scan the counts, and sort the points.
//
// The quick way is a counting sort: count_arrivals, place_points and order_points. The other is
// count_keys and a radix sort. It can sort by group too, and no step depends on the threads' timing.

// Putting a cell in order takes the square of its count in steps, so a fuller one is left as it is.
const MOST_ORDERED = 1024

func find_cell(point, dim: vec3i, cells_per_unit: f64) -> i32 {
    var at: vec3i
    static for axis in 0..3 {
        let line = _grid_line(f64(stop_gradient(point[axis])), cells_per_unit)
        at[axis] = _grid_wrap(line, dim[axis])
    }
    return where(point == point, _grid_cell(at, dim), dim.x * dim.y * dim.z)
}

// Each point's home is its cell, and how many points came there before it.
kernel count_arrivals(points: vec<3, T>[], dim: vec3i, cells_per_unit: f64, build: B[],
                      counts: i32[], homes: vec2i[]) {
    let i = tid()
    if i == 0 { build[0] = _GridBuild(cells_per_unit, has_groups=false) }
    let cell = find_cell(points[i], dim, cells_per_unit)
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

// Without groups, a key is just the cell.
kernel count_keys(points: vec<3, T>[], groups: i32[], dim: vec3i, cells_per_unit: f64, build: B[],
                  counts: i32[], keys: i64[]) {
    let i = tid()
    let has_groups = len(groups) > 0
    if i == 0 { build[0] = _GridBuild(cells_per_unit, has_groups) }
    let cell = find_cell(points[i], dim, cells_per_unit)
    counts[cell] += 1
    keys[i] = _grid_key(cell, groups[i]) if has_groups else i64(cell)
}
