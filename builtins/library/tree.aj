// Trees of boxes
//
// What a Bvh and a Mesh share: the layout that kernels/tree.aj builds, and two ways to walk it.
// Neither needs a stack, so no tree is too deep.

// Nodes come in pairs of siblings: pair p is the nodes 2p and 2p + 1. Node 1 is the root, and its
// sibling is empty. A leaf holds one item, and its `link` is `~item`. The `link` of any other node
// is 4 times the pair of its children, plus the axis that parts them, or 3 if none does. An empty
// box reaches from +inf to -inf. `margin` covers the rounding of coordinates as large as the box's.
struct _Node { lower: vec3, link: i32, upper: vec3, margin: f32 }

// A `tree` below is a _Bvh, or a _Mesh, which starts with the same fields.
struct _Bvh {
    nodes: vec<8, i32>[]  // the bits of a _Node, so that no gradient enters a search
    parents: i32[]        // of each pair: 4 times its parent, plus its axis; -1 for the root's
    exits: i32[]          // by octant, then pair: the cursor that comes after the pair's subtrees
    groups: vec2i[]       // the lowest and highest group under each node; empty without groups
}

const _LARGEST = 0x1.fffffep127

// The rounding in a ray's tests of a box and of a triangle, relative to the largest coordinate.
const _ROUNDING = 0x1p-20

func _node_at(tree, index: i32) -> _Node {
    return cast(tree.nodes[u32(index)], _Node)
}

// A walk visits nodes depth first. Of two siblings it takes the lower one first, unless `octant`
// has the bit of their axis. `cursor` is twice the next node, plus 1 if its sibling came before it.
struct _Walk { cursor: i32, stop: i32, octant: i32 }

// A walk of the subtree under `root`, or of the whole tree if that is negative.
func _walk_from(tree, root: i32, octant: i32) -> _Walk {
    var walk = _Walk(3, 0, octant)
    if root >= 0 {
        let first_side = (octant >> (tree.parents[root >> 1] & 3)) & 1
        walk.cursor = 2 * root + ((root & 1) ^ first_side)
        walk.stop = _past_subtree(tree, walk)
    }
    return walk
}

func _past_subtree(tree, walk: _Walk) -> i32 {
    let past_pair = tree.exits[u32(walk.octant * len(tree.parents) + (walk.cursor >> 2))]
    return where((walk.cursor & 1) == 1, past_pair, walk.cursor ^ 3)
}

// Moves into the present node's children if it has any and `enters` is true, else past them.
func _step(tree, inout walk: _Walk, node: _Node, enters: bool) {
    let first_child = (node.link & ~3) + 2 * ((walk.octant >> (node.link & 3)) & 1)
    walk.cursor = where(enters & (node.link >= 0), first_child, _past_subtree(tree, walk))
}

// The next item whose box has `meets(node, shape)`, or a negative number once there is none.
func _next_item(tree, inout walk: _Walk, meets, shape) -> i32 {
    var item = -1
    while (item < 0) & (walk.cursor != walk.stop) {
        let node = _node_at(tree, walk.cursor >> 1)
        let met = meets(node, shape)
        item = where(met, ~node.link, -1)
        _step(tree, walk, node, met)
    }
    return item
}

// A search takes the cheaper of two siblings first, and finds its way back through the parents.
// `side` is that of the node in `pair` that it has just finished, or -1 if it came from above.
struct _Search { pair: i32, side: i32 }

// The next item whose box has a `cost(node, point)` below `bound`, or a negative number.
func _next_candidate(tree, inout search: _Search, cost, point: vec3, bound: f32) -> i32 {
    var item = -1
    while (item < 0) & (search.pair >= 0) {
        let left = _node_at(tree, 2 * search.pair)
        let right = _node_at(tree, 2 * search.pair + 1)
        let left_cost = cost(left, point)
        let right_cost = cost(right, point)
        let side = where(search.side < 0, i32(right_cost < left_cost), 1 - search.side)
        let is_untried = search.side != i32(right_cost >= left_cost)
        let enters = is_untried & (where(side == 1, right_cost, left_cost) < bound)

        let link = where(side == 1, right.link, left.link)
        let parent = tree.parents[u32(search.pair)] >> 2
        let inner = where(link < 0, _Search(search.pair, side), _Search(link >> 2, -1))
        search = where(enters, inner, _Search(parent >> 1, parent & 1))
        item = where(enters, ~link, -1)
    }
    return item
}

func _squared_distance_to_box(node: _Node, point: vec3) -> f32 {
    let below = node.lower - point
    let above = point - node.upper
    var gap: vec3
    static for k in 0..3 { gap[k] = _raised(_raised(0.0, below[k]), above[k]) }
    return length_sq(gap)
}

// The part of a ray from 0 to `limit`, thickened by `margin`.
struct _Ray { start: vec3, inverse: vec3, margin: f32, limit: f32 }

func _ray_of(start: vec3, dir: vec3, radius: f32, limit: f32) -> _Ray {
    let margin = min(max(radius, 0.0) + _ROUNDING * max(abs(start)), _LARGEST)
    return _Ray(start, 1.0 / dir, margin, _finite_limit(limit))
}

// Boxes that a ray never reaches are at an infinite distance, which must be past the limit.
func _finite_limit(limit: f32) -> f32 {
    return where(limit > _LARGEST, _LARGEST, limit)
}

// A walk that meets the boxes nearer to the ray's start first. One that is not finite meets none.
func _walk_along(tree, root: i32, start: vec3, dir: vec3) -> _Walk {
    var octant = 0
    static for k in 0..3 { octant |= i32(dir[k] < 0) << k }
    var walk = _walk_from(tree, root, octant)
    walk.cursor = where(isfinite(start) & isfinite(dir), walk.cursor, walk.stop)
    return walk
}

// A ray that runs in a side's plane gets a NaN there, which narrows nothing.
func _meets_ray(node: _Node, ray: _Ray) -> bool {
    let margin = node.margin + ray.margin
    var near = 0.0
    var far = ray.limit
    static for k in 0..3 {
        let backwards = ray.inverse[k] < 0
        let ahead = where(backwards, -1.0, 1.0)
        let entry = where(backwards, node.upper[k], node.lower[k]) - ray.start[k]
        let exit = where(backwards, node.lower[k], node.upper[k]) - ray.start[k]
        near = _raised(near, (entry - ahead * margin) * ray.inverse[k])
        far = _lowered(far, (exit + ahead * margin) * ray.inverse[k])
    }
    return near <= far
}

// max() and min() for a `value` that is never NaN, which a CPU does in one instruction.
func _raised(value: f32, to: f32) -> f32 {
    return where(to > value, to, value)
}

func _lowered(value: f32, to: f32) -> f32 {
    return where(to < value, to, value)
}

// The node that holds just the items of `group`, or -1.
func _group_root(tree, group: i32) -> i32 {
    if len(tree.groups) == 0 { return -1 }
    var node = 1
    while tree.groups[node].x != tree.groups[node].y {
        let left = 2 * (_node_at(tree, node).link >> 2)
        node = left + i32(group > tree.groups[left].y)
    }
    return where(tree.groups[node].x == group, node, -1)
}
