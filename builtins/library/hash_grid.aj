// Hash grids
// These take the `id` of a [hash grid](spatial.md).

struct _GridBuild { cells_per_unit: f64, has_groups: bool }

// The cells are numbered along x, then y, then z, and one more after them takes the points with a
// NaN. Cell c holds the points order[starts[c]:starts[c + 1]]. If there are groups, `keys` is
// parallel to `order`, and sorted.
struct _HashGrid { dim: vec3i, build: _GridBuild[], starts: i32[], order: i32[], keys: i64[] }

// A walk through a box of cells, in runs of cells whose points are neighbours in `order`.
struct HashGridQuery {
    grid: _HashGrid
    corner: vec3i
    extent: vec3i
    is_grouped: bool
    group: i32
    runs_in_row: i32
    runs: i32
    run: i32 // the next to be opened
    slot: i32
    end: i32
}

// Each step only grows with x, even where it saturates, so a box's cells hold all of its points.
func _grid_line(x: f64, cells_per_unit: f64) -> i32 { return i32(floor(x * cells_per_unit)) }

func _grid_wrap(line: i32, dim: i32) -> i32 {
    let rest = line % dim
    return where(rest < 0, rest + dim, rest)
}

func _grid_cell(at: vec3i, dim: vec3i) -> i32 { return (at.z * dim.y + at.y) * dim.x + at.x }

func _grid_key(cell: i32, group: i32) -> i64 { return (i64(cell) << 32) + i64(group) + 0x80000000 }

// Starts a search for the points within `max_dist` of `point`. It gives each of them once, and
// also the others in the same cells, so test the distance. With `group`, it gives only that group's
// points, if the grid was built with groups. `for index in query` loops over them.
func hash_grid_query(id: u64, point: vec<3, T>, max_dist: T) -> HashGridQuery where T: Float {
    var query = HashGridQuery(grid=_lookup(id, _HashGrid))
    let cells_per_unit = query.grid.build[0].cells_per_unit
    let reach = f64(stop_gradient(max_dist))
    var is_valid = reach >= 0
    static for axis in 0..3 {
        let center = f64(stop_gradient(point[axis]))
        let low = _grid_line(center - reach, cells_per_unit)
        let high = _grid_line(center + reach, cells_per_unit)
        let dim = query.grid.dim[axis]
        query.corner[axis] = _grid_wrap(low, dim)
        query.extent[axis] = i32(min(u32(high - low), u32(dim - 1))) + 1
        is_valid &= center - reach <= center + reach
    }
    let wraps = query.extent.x > query.grid.dim.x - query.corner.x
    query.runs_in_row = where(wraps, 2, 1)
    query.runs = where(is_valid, query.runs_in_row * query.extent.y * query.extent.z, 0)
    return query
}

func hash_grid_query(id: u64, point: vec<3, T>, max_dist: T, group: i32) -> HashGridQuery
    where T: Float {
    var query = hash_grid_query(id, point, max_dist)
    query.is_grouped = query.grid.build[0].has_groups
    query.group = group
    if query.is_grouped {
        query.runs_in_row = query.extent.x
        query.runs = where(query.runs > 0, query.extent.x * query.extent.y * query.extent.z, 0)
    }
    return query
}

// The first slot in [low, high) whose key is not below `key`, or else `high`.
func _grid_first_slot(keys: i64[], low: i32, high: i32, key: i64) -> i32 {
    while low < high {
        let middle = low + ((high - low) >> 1)
        let beyond = keys[middle] < key
        low = where(beyond, middle + 1, low)
        high = where(beyond, high, middle)
    }
    return low
}

// A run is a row of the box, or its part on one side of the grid's edge, or one cell's share of a
// group.
func _grid_open_run(inout query: HashGridQuery, run: i32) {
    let dim = query.grid.dim
    let row = run / query.runs_in_row
    let part = run - row * query.runs_in_row
    let layer = row / query.extent.y
    let before_edge = min(query.extent.x, dim.x - query.corner.x)
    var first = where(part == 0, 0, before_edge)
    var cells = where(part == 0, before_edge, query.extent.x - before_edge)
    if query.is_grouped { first, cells = part, 1 }

    var at = query.corner + vec3i(first, row - layer * query.extent.y, layer)
    static for axis in 0..3 { at[axis] -= where(at[axis] < dim[axis], 0, dim[axis]) }
    let cell = _grid_cell(at, dim)
    query.slot = query.grid.starts[cell]
    query.end = query.grid.starts[cell + cells]
    if query.is_grouped {
        let key = _grid_key(cell, query.group)
        query.slot = _grid_first_slot(query.grid.keys, query.slot, query.end, key)
        query.end = _grid_first_slot(query.grid.keys, query.slot, query.end, key + 1)
    }
    query.run = run + 1
}

// With these three, a loop over the query becomes two counted loops: see codegen/front/query_loop.c.
func _query_runs(query: HashGridQuery) {
    return range(query.run - i32(query.slot < query.end), query.runs)
}

func _query_slots(inout query: HashGridQuery, at_start: HashGridQuery, run: i32) {
    _grid_open_run(query, run)
    query.slot = where(run < at_start.run, at_start.slot, query.slot)
    return range(query.slot, query.end)
}

func _query_take(inout query: HashGridQuery, slot: i32) -> i32 {
    query.slot = slot + 1
    return query.grid.order[slot]
}

// Sets `index` to the query's next point, as an index into the array that the grid was built from.
// When there are no more it gives false, and leaves `index` as it is.
func hash_grid_query_next(inout query: HashGridQuery, inout index: i32) -> bool {
    while query.slot == query.end and query.run < query.runs { _grid_open_run(query, query.run) }
    let found = query.slot < query.end
    if found { index = _query_take(query, query.slot) }
    return found
}

// The step that `for index in query` takes: the same as that kind of query's own next function.
func iter_next(inout query: HashGridQuery, inout index: i32) -> bool {
    return hash_grid_query_next(query, index)
}

// The point at position `index` when they are sorted by cell, or -1 if the grid has none. Threads
// that take their points in this order share most of their neighbours, which is much faster.
func hash_grid_point_id(id: u64, index: i32) -> i32 {
    let grid = _lookup(id, _HashGrid)
    let count = grid.starts[-1]
    var point = -1
    if count > 0 {
        assert index >= 0 and index < count, "the hash grid was built from too few points for this"
        point = max(grid.order[index], 0) // shows the compiler that no two points wrap onto one
    }
    return point
}
