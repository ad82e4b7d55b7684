// Builds and refits the tree of library/tree.aj. runtime/library/spatial/tree.c gives the order.
//
// The items are sorted along a Morton curve, and the tree is the binary radix tree of their keys,
// so each node holds a run of the sorted items. A node's box is read from a pyramid: the items'
// boxes, then those of each 16 of them, and so on. No thread reads what another one writes in the
// same launch.

const FAN_BITS = 4
const FAN = 1 << FAN_BITS
const AXIS_BITS = 16
const GROUPED_AXIS_BITS = 10

// The lower corner, then the upper one.
const Box = mat<2, 3, f32>

// Three sums over faces: of the area along the normal, the area times the centre, and the area.
const Moments = vec<7, f32>

// A node's first and last position among the sorted items, and its link.
const Span = vec3i

func nothing(like: Box) { return matrix_from_rows(vec3(inf), vec3(-inf)) }
func nothing(like: Moments) { return Moments() }

func merged(a: Box, b: Box) {
    var both: Box
    static for k in 0..3 {
        both[0, k] = _lowered(a[0, k], b[0, k])
        both[1, k] = _raised(a[1, k], b[1, k])
    }
    return both
}

func merged(a: Moments, b: Moments) { return a + b }

// ---------------------------------------------------------------------- the pyramid's first level

// Before the sort, the pyramid bounds the items' centres instead of the items.
func entry_for(lower: vec3, upper: vec3, is_valid: bool, sorted: bool) -> Box {
    let center = 0.5 * lower + 0.5 * upper
    let box = where(sorted, matrix_from_rows(lower, upper), matrix_from_rows(center, center))
    return stop_gradient(where(is_valid & (sorted | isfinite(center)), box, nothing(box)))
}

func item_at(order: i32[], position: i32, sorted: bool) -> i32 {
    return order[position] if sorted else position
}

kernel bound_items(lowers: vec3[], uppers: vec3[], order: i32[], sorted: bool, pyramid: Box[]) {
    let position = tid()
    let item = item_at(order, position, sorted)
    let lower = lowers[item]
    let upper = uppers[item]
    let is_valid = (lower.x <= upper.x) & (lower.y <= upper.y) & (lower.z <= upper.z)
    pyramid[position] = entry_for(lower, upper, is_valid, sorted)
}

func corners_of(points: vec3[], indices: i32[], face: i32) -> mat33 {
    var corners = mat33(nan)
    static for k in 0..3 {
        let index = indices[3 * face + k]
        let is_point = (index >= 0) & (index < len(points))
        assert is_point, "a mesh's indices must be at least 0 and less than its number of points"
        if is_point { corners[k] = stop_gradient(points[index]) }
    }
    return corners
}

kernel bound_faces(points: vec3[], indices: i32[], order: i32[], sorted: bool,
                   pyramid: Box[]) options(simd=false) {
    let position = tid()
    let corners = corners_of(points, indices, item_at(order, position, sorted))
    var box = nothing(Box())
    static for k in 0..3 { box = merged(box, matrix_from_rows(corners[k], corners[k])) }
    let is_valid = isfinite(corners)
    pyramid[position] = entry_for(box[0], box[1], is_valid, sorted)
}

kernel measure_faces(points: vec3[], indices: i32[], order: i32[], pyramid: Moments[]) {
    let position = tid()
    let corners = corners_of(points, indices, order[position])
    let a, b, c = corners[0], corners[1], corners[2]
    let normal = 0.5 * cross(b - a, c - a)
    let area = dot(normal, _unit_normal(corners)) // length() would square an area
    let moments = Moments(normal, area / 3.0 * (a + b + c), area)
    pyramid[position] = where(isfinite(moments), moments, Moments())
}

// ------------------------------------------------------------------------------------ the pyramid

// Fills the level after the one of `size` entries from `start`.
kernel merge_level(pyramid: T[], start: i32, size: i32) {
    let i = tid()
    var all = nothing(T())
    for k in FAN * i..min(FAN * (i + 1), size) { all = merged(all, pyramid[start + k]) }
    pyramid[start + size + i] = all
}

// Merges a node's items from at most 30 entries on each level. The levels lie one after the other.
func merged_run(pyramid: T[], count: i32, span: Span) -> T {
    var all = nothing(T())
    var start = span.x
    var stop = span.y + 1
    var level = 0
    var level_size = count
    while start < stop {
        let at_start = ((start & (FAN - 1)) != 0) | (stop - start < FAN)
        if at_start | ((stop & (FAN - 1)) != 0) {
            all = merged(all, pyramid[level + where(at_start, start, stop - 1)])
            start += i32(at_start)
            stop -= i32(not at_start)
        } else {
            level += level_size
            level_size = (level_size + FAN - 1) >> FAN_BITS
            start >>= FAN_BITS
            stop >>= FAN_BITS
        }
    }
    return all
}

func fitted_node(pyramid: Box[], count: i32, span: Span) {
    let box = merged_run(pyramid, count, span)
    let is_empty = box[0, 0] > box[1, 0]
    return _Node(box[0], span.z, where(is_empty, box[0], box[1]), extra=2 * span.y + 3)
}

kernel fit_boxes(pyramid: Box[], count: i32, spans: Span[],
                 nodes: vec<8, i32>[]) options(simd=false) {
    let even = 2 * tid()
    var left = fitted_node(pyramid, count, spans[even])
    let right = fitted_node(pyramid, count, spans[even + 1])
    var size = 0.0
    static for k in 0..3 {
        size = _raised(size, -_lowered(left.lower[k], right.lower[k]))
        static for node in (left, right) {
            size = _raised(size, where(node.upper[k] < inf, node.upper[k], 0.0))
        }
    }
    left.extra = cast(_ROUNDING * _lowered(_LARGEST, size), i32)
    nodes[even] = cast(left, vec<8, i32>)
    nodes[even + 1] = cast(right, vec<8, i32>)
}

kernel fit_dipoles(pyramid: Moments[], count: i32, spans: Span[], nodes: vec<8, i32>[],
                   dipoles: vec<8, i32>[]) options(simd=false) {
    let index = tid()
    let moments = merged_run(pyramid, count, spans[index])
    let node = cast(nodes[index], _Node)
    let has_area = moments[6] > 0
    let center = where(has_area, moments[3:6] / moments[6], vec3())
    let radius = where(has_area, length(max(node.upper - center, center - node.lower)), 0.0)
    dipoles[index] = cast(_Dipole(center, radius, moments[0:3]), vec<8, i32>)
}

// --------------------------------------------------------------------------------------- the keys

// Puts two zeros after each of the low 8 bits.
func spread_byte(value: u32) -> u32 {
    var bits = value & 0xff
    bits = (bits | (bits << 8)) & 0x00f00f
    bits = (bits | (bits << 4)) & 0x0c30c3
    return (bits | (bits << 2)) & 0x249249
}

// The cells are cubes, so that a flat scene is not cut along its thin axis first. The pyramid's
// last entry bounds all centres. With groups, those take the upper half of the key.
kernel make_keys(pyramid: Box[], groups: i32[], keys: u64[]) {
    let item = tid()
    let scene = 0.5 * pyramid[len(pyramid) - 1]
    let place = (0.5 * pyramid[item][0] - scene[0]) / max(scene[1] - scene[0])
    var low = u32(0)
    var high = u32(0)
    static for k in 0..3 {
        let cell = u32(clamp(i32(place[k] * (1 << AXIS_BITS)), 0, (1 << AXIS_BITS) - 1))
        low |= spread_byte(cell) << k
        high |= spread_byte(cell >> 8) << k
    }
    var key = (u64(high) << 24) | u64(low)
    if len(groups) > 0 {
        let group = u32(groups[item]) ^ 0x80000000
        key = (u64(group) << 32) | (key >> (3 * (AXIS_BITS - GROUPED_AXIS_BITS)))
    }
    keys[item] = key
}

func group_of(key: u64) -> i32 { return i32(u32(key >> 32) ^ 0x80000000) }

// -------------------------------------------------------------------------------------- the links

// The bits in which two sorted items differ. An item's position counts as more bits below its key,
// so that equal keys make a balanced tree.
struct Difference { key: u64, position: u32 }

func difference(keys: u64[], i: i32, j: i32) -> Difference {
    return Difference(keys[i] ^ keys[j], u32(i ^ j))
}

// Whether the highest bit of `a` is below that of `b`.
func is_finer(a: Difference, b: Difference) -> bool {
    let by_key = (a.key < b.key) & (a.key < (a.key ^ b.key))
    let by_position = (a.position < b.position) & (a.position < (a.position ^ b.position))
    return by_key | (((a.key | b.key) == 0) & by_position)
}

// The furthest position from `i`, going by `way`, up to which the items differ less than `bound`.
func end_of_run(keys: u64[], i: i32, way: i32, bound: Difference) -> i32 {
    let beyond = where(way > 0, len(keys) - i, i + 1)
    var inside = 0
    var outside = 1
    while outside < beyond and is_finer(difference(keys, i, i + way * outside), bound) {
        inside = outside
        outside = min(2 * outside, beyond)
    }
    while outside - inside > 1 {
        let middle = (inside + outside) >> 1
        let agrees = is_finer(difference(keys, i, i + way * middle), bound)
        inside = where(agrees, middle, inside)
        outside = where(agrees, outside, middle)
    }
    return i + way * inside
}

// The node whose run is from `first` to `last`: its sibling is on the side that differs less.
func node_of_run(keys: u64[], first: i32, last: i32) -> i32 {
    var is_odd = last == len(keys) - 1
    if first > 0 and not is_odd {
        is_odd = is_finer(difference(keys, first - 1, first), difference(keys, last, last + 1))
    }
    return where(is_odd, 2 * first + 1, 2 * last + 2)
}

// An inner node's link is written by the thread of its children.
func set_run(node: i32, first: i32, last: i32, keys: u64[], order: i32[], spans: Span[],
             groups: vec2i[]) {
    spans[node].x = first
    spans[node].y = last
    if first > last {
        spans[node].z = -1
    } else {
        if first == last { spans[node].z = ~order[first] }
        if len(groups) > 0 { groups[node] = vec2i(group_of(keys[first]), group_of(keys[last])) }
    }
}

// Pair p parts the sorted items before position p from those after. Each of its two runs reaches as
// far as the items differ less than they do across p (Karras, 2012). Pair 0 has the root.
kernel link_pairs(keys: u64[], order: i32[], spans: Span[], groups: vec2i[]) options(simd=false) {
    let pair = tid()
    var first = 0
    var last = len(keys) - 1
    if pair > 0 {
        let across = difference(keys, pair - 1, pair)
        first = end_of_run(keys, pair - 1, -1, across)
        last = end_of_run(keys, pair, 1, across)
        spans[node_of_run(keys, first, last)].z = 2 * pair
    }
    set_run(2 * pair, first, pair - 1, keys, order, spans, groups)
    set_run(2 * pair + 1, pair, last, keys, order, spans, groups)
}
