// Builds and refits the tree of library/tree.aj. runtime/spatial/tree.c gives the order.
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

// The sums, over faces, of the area along the normal, of the area times the centre, and of the area.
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

kernel bound_faces(points: vec3[], indices: i32[], order: i32[], sorted: bool, pyramid: Box[]) {
    let position = tid()
    let corners = corners_of(points, indices, item_at(order, position, sorted))
    let a, b, c = corners[0], corners[1], corners[2]
    pyramid[position] = entry_for(min(min(a, b), c), max(max(a, b), c), isfinite(corners), sorted)
}

kernel measure_faces(points: vec3[], indices: i32[], order: i32[], pyramid: Moments[]) {
    let position = tid()
    let corners = corners_of(points, indices, order[position])
    let a, b, c = corners[0], corners[1], corners[2]
    let normal = 0.5 * cross(b - a, c - a)
    let moments = Moments(normal, length(normal) / 3.0 * (a + b + c), length(normal))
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

kernel fit_boxes(pyramid: Box[], count: i32, spans: Span[], nodes: vec<8, i32>[]) {
    let node = tid()
    let box = merged_run(pyramid, count, spans[node])
    var size = 0.0
    static for coordinate in (*box[0], *box[1]) {
        size = _raised(size, where(isfinite(coordinate), abs(coordinate), 0.0))
    }
    nodes[node] = cast(_Node(box[0], spans[node].z, box[1], _ROUNDING * size), vec<8, i32>)
}

kernel fit_dipoles(pyramid: Moments[], count: i32, spans: Span[], nodes: vec<8, i32>[],
                   dipoles: vec<8, i32>[]) {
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

const KEY_BIT = 32
const OUTSIDE = KEY_BIT + 64

// Without the bit below the highest, the conversion cannot round up to a power of two.
func highest_bit(word: u32) -> i32 {
    return (cast(f32(word & ~(word >> 1)), i32) >> 23) - 127
}

// The highest bit in which two sorted items differ. An item's position counts as 32 more bits below
// its key, so that equal keys make a balanced tree.
func parting_bit(keys: u64[], i: i32, j: i32) -> i32 {
    let last = len(keys) - 1
    let apart = keys[i] ^ keys[clamp(j, 0, last)]
    let high = u32(apart >> 32)
    let low = u32(apart)
    let word = where(high != 0, high, where(low != 0, low, u32(i ^ j)))
    let below = where(high != 0, KEY_BIT + 32, where(low != 0, KEY_BIT, 0))
    return where((j < 0) | (j > last), OUTSIDE, below + highest_bit(word))
}

// The furthest position from `i`, going by `way`, whose item agrees with that at `i` from `bit` up.
func end_of_run(keys: u64[], i: i32, way: i32, bit: i32) -> i32 {
    var inside = 0
    var outside = 1
    while parting_bit(keys, i, i + way * outside) < bit {
        inside = outside
        outside *= 2
    }
    while outside - inside > 1 {
        let middle = (inside + outside) >> 1
        let agrees = parting_bit(keys, i, i + way * middle) < bit
        inside = where(agrees, middle, inside)
        outside = where(agrees, outside, middle)
    }
    return i + way * inside
}

func axis_of(keys: u64[], first: i32, last: i32, grouped: bool) -> i32 {
    let bit = parting_bit(keys, first, last) - KEY_BIT
    return where((bit < 0) | (grouped & (bit >= 32)), 3, bit % 3)
}

// The inner nodes are numbered by the end of their run that is next to their sibling's, and the
// root by 0 (Karras, 2012). The children of inner node i are pair i + 1, whose thread finds them.
kernel link_pairs(keys: u64[], order: i32[], spans: Span[], parents: i32[], groups: vec2i[]) {
    let pair = tid()
    var first = 0
    var split = -1
    var last = len(keys) - 1
    if pair == 0 {
        parents[0] = -1
    } else {
        let i = pair - 1
        let before = parting_bit(keys, i, i - 1)
        let after = parting_bit(keys, i, i + 1)
        let way = where(after < before, 1, -1)
        let other_end = end_of_run(keys, i, way, max(before, after))
        first, last = min(i, other_end), max(i, other_end)
        split = end_of_run(keys, i, way, parting_bit(keys, i, other_end)) + min(way, 0)
    }
    let grouped = len(groups) > 0
    static for side in 0..2 {
        let node = 2 * pair + side
        let start, end = where(side == 0, first, split + 1), where(side == 0, split, last)
        var link = -1
        if start == end {
            link = ~order[start]
        } else if start < end {
            let children = split + side + 1
            let axis = axis_of(keys, start, end, grouped)
            parents[children] = 4 * node + axis
            link = 4 * children + axis
        }
        spans[node] = Span(start, end, link)
        if grouped & (start <= end) {
            groups[node] = vec2i(group_of(keys[start]), group_of(keys[end]))
        }
    }
}

// For each axis a byte, with a bit for each octant that takes the upper sibling first.
const UPPER_FIRST = 0x00f0ccaa

// After a pair, a walk goes on at the sibling of the lowest ancestor that came first in its pair.
kernel find_exits(parents: i32[], exits: i32[]) {
    let pair = tid()
    var found: vec<8, i32>
    var open = 0xff
    var node = parents[pair] >> 2
    while (open != 0) & (node > 1) {
        let above = parents[node >> 1]
        let upper_first = UPPER_FIRST >> (8 * (above & 3))
        let leads = open & where((node & 1) == 1, upper_first, ~upper_first)
        static for octant in 0..8 {
            found[octant] = where((leads & (1 << octant)) != 0, 2 * (node ^ 1) + 1, found[octant])
        }
        open &= ~leads
        node = above >> 2
    }
    static for octant in 0..8 { exits[octant * len(parents) + pair] = found[octant] }
}
