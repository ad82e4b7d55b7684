// Trees of boxes
//
// What a Bvh and a Mesh share: the layout that kernels/tree.aj builds, a walk that lists items one
// at a time, and a search for the best item.

// Nodes come in pairs of siblings, an even one and the next. Node 1 is the root, and node 0 is
// empty. A leaf holds one item, and its `link` is `~item`. Any other node links to its even child.
// An empty box lies at +inf on every axis. In an odd node, `extra` is the node that follows its
// subtree. In an even one, it is the bits of the pair's margin: see _ray_costs().
struct _Node { lower: vec3, link: i32, upper: vec3, extra: i32 }

// A `tree` below is a _Bvh, or a _Mesh, which starts with the same fields.
struct _Bvh {
    nodes: vec<8, i32>[]  // the bits of a _Node, so that no gradient enters a search
    groups: vec2i[]       // the lowest and highest group under each node; empty without groups
}

const _LARGEST = 0x1.fffffep127

// The rounding in a test of a box or a face, relative to the largest coordinate.
const _ROUNDING = 0x1p-20

func _node_at(tree, index: i32) -> _Node {
    return cast(tree.nodes[index], _Node)
}

// The node that holds just the items of `group`, or -1.
func _group_root(tree, group: i32) -> i32 {
    if len(tree.groups) == 0 { return -1 }
    var node = 1
    while tree.groups[node].x != tree.groups[node].y {
        let left = _node_at(tree, node).link
        node = left + i32(group > tree.groups[left].y)
    }
    return where(tree.groups[node].x == group, node, -1)
}

// A walk visits nodes depth first, from `cursor` until it comes to `stop`. Its state is so small
// that a loop over a query is cheap to differentiate.
struct _Walk { cursor: i32, stop: i32 }

// A walk of the subtree under `root`, or of the whole tree if that is negative.
func _walk_from(tree, root: i32) -> _Walk {
    let start = where(root < 0, 1, root)
    return _Walk(start, _past_subtree(start, _node_at(tree, start)))
}

func _past_subtree(index: i32, node: _Node) -> i32 {
    return where((index & 1) == 1, node.extra, index + 1)
}

// Moves into the present node's children if it has any and `enters` is true, else past them.
func _step(inout walk: _Walk, node: _Node, enters: bool) {
    walk.cursor = where(enters & (node.link >= 0), node.link, _past_subtree(walk.cursor, node))
}

// The next item whose box has `meets(node, shape)`, or a negative number once there is none.
func _next_item(tree, inout walk: _Walk, meets, shape) -> i32 {
    var item = -1
    while (item < 0) & (walk.cursor != walk.stop) {
        let node = _node_at(tree, walk.cursor)
        let met = meets(node, shape)
        item = where(met, ~node.link, -1)
        _step(walk, node, met)
    }
    return item
}

// Each level parts its items by a lower bit of their keys and positions, which have 64 and 27.
const _MOST_LEVELS = 64 + 27 + 1
const _FINISHED = -0x80000000

// Calls `visit(tree, item, probe, best)` for each item under `root` whose box costs at most
// `best.cost`, which is below +inf and which the calls may lower. `costs(left, right, probe)` gives
// the costs of two siblings, and the cheaper one goes first.
func _search(tree, root: i32, probe, inout best, costs, visit) {
    if not (best.cost > -inf) { return }
    let waiting = _unset(_MOST_LEVELS, _Waiting)
    var count = 0
    var link = 0 if root < 0 else _node_at(tree, root).link
    while link != _FINISHED {
        while link >= 0 {
            let left, right = _node_at(tree, link), _node_at(tree, link + 1)
            let left_cost, right_cost = costs(left, right, probe)
            let turns_right = right_cost < left_cost
            let dearer = _raised(left_cost, right_cost)
            if dearer <= best.cost {
                waiting[count] = _Waiting(where(turns_right, left.link, right.link), dearer)
                count += 1
            }
            link = where(turns_right, right.link, left.link)
            if _lowered(left_cost, right_cost) > best.cost {
                link = _resume(waiting, count, best.cost)
            }
        }
        if link != _FINISHED {
            visit(tree, ~link, probe, best)
            link = _resume(waiting, count, best.cost)
        }
    }
}

struct _Waiting { link: i32, cost: f32 }

// The link of the last waiting node that is still worth a visit.
func _resume(waiting, inout count: i32, bound: f32) -> i32 {
    var link = _FINISHED
    while (count > 0) & (link == _FINISHED) {
        count -= 1
        link = where(waiting[count].cost <= bound, waiting[count].link, _FINISHED)
    }
    return link
}

// Boxes that are empty or missed cost +inf, which must be above any bound.
func _finite_bound(bound: f32) -> f32 {
    return where(bound > _LARGEST, _LARGEST, bound)
}

func _squared_distance_to_box(node: _Node, point: vec3) -> f32 {
    var gap: vec3
    static for k in 0..3 {
        gap[k] = _lowered(_raised(point[k], node.lower[k]), node.upper[k]) - point[k]
    }
    return length_sq(gap)
}

// max() and min() for a `value` that is never NaN, which a CPU does in one instruction.
func _raised(value: T, to: T) -> T {
    return where(to > value, to, value)
}

func _lowered(value: T, to: T) -> T {
    return where(to < value, to, value)
}
