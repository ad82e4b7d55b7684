// Reducing, scanning and sorting tiles
//
// These take a tile's elements in row-major order. The order in which they are combined depends on
// the shape alone, so it is the same on each device. A result of one element is a tile too. Sums of
// 16-bit floats are kept in `f32`, and rounded once.

// How many elements one thread combines.
const _FAN_IN = 16

func _is_narrow(dtype) { return typeof(_widen(dtype())) != dtype }
func _narrowed(x, dtype) { return dtype(x) }

// `work(a, *more)`, on widened elements.
func _in_f32(work, a, *more) {
    return tile_map(_narrowed, work(tile_map(_widen, a), *more), a.dtype)
}

// The elements, combined by `op` as a tree.
func _fold(op, a) {
    const n = a.size
    static if n <= _FAN_IN {
        var total = a.flat[0]
        for k in 1..n { total = op(total, a.flat[k]) }
        return total
    } else {
        const width = _largest_power_below(n, _FAN_IN)
        const rounds = n ~/ width
        let partial = _new_tile(width, a.dtype)
        for i in _parallel(width) {
            var total = a.flat[i]
            for k in 1..rounds { total = op(total, a.flat[i + k * width]) }
            static if n % width != 0 {
                if i < n % width { total = op(total, a.flat[i + rounds * width]) }
            }
            partial[i] = total
        }
        return _fold(op, partial)
    }
}

func _largest_power_below(n, power) {
    static if power * _FAN_IN < n { return _largest_power_below(n, power * _FAN_IN) } else { return power }
}

// The same, without the threads that a launch's last block lacks.
func _fold_live(op, a) {
    let live = _live(a)
    static if _is_literal(live) { return _fold(op, a) }
    const threads = a.shape[a.ndim - 1]
    if live == threads { return _fold(op, a) }
    var total = a.flat[0]
    for k in 1..a.size {
        if k % threads < live { total = op(total, a.flat[k]) }
    }
    return total
}

// The elements, combined by `op` in an order of its own: all of them, or those along `axis`.
func tile_reduce(op, a: Tile<T>) {
    static if op == add and _is_narrow(T) { return tile_sum(a) }
    static if T is Float and (op == min or op == max) {
        return tile_full(1, _extreme_of_tile(op, a))
    } else {
        return tile_full(1, _fold_live(op, a))
    }
}

func tile_reduce(op, a: Tile<T>, axis: Int) {
    const along = _literal(axis)
    static assert along >= 0 and along < a.ndim, typeof(a), " has no axis ", along
    static if a.ndim == 1 { return tile_reduce(op, a) }
    static if op == add and _is_narrow(T) { return tile_sum(a, axis) }
    let count = _live(a) if along == a.ndim - 1 else a.shape[along]
    static if _is_narrow(T) and a.shape[along] > _FAN_IN {
        return _fold_along(op, a, along, count)
    }
    let totals = _new_tile((*a.shape[:along], *a.shape[along + 1:]), T)
    for i in _parallel(totals.size) {
        let others = (*_unravel(i, totals.shape),)
        var total = a[*others[:along], 0, *others[along:]]
        for k in 1..count { total = op(total, a[*others[:along], k, *others[along:]]) }
        totals.flat[i] = total
    }
    return totals
}

// The first `count` elements along an axis, combined as a tree, so that a sum of 16 bits does not stall.
func _fold_along(op, a, along, count) {
    const length = a.shape[along]
    const width = 1 if length <= _FAN_IN else _largest_power_below(length, _FAN_IN)
    let partial = _new_tile((*a.shape[:along], width, *a.shape[along + 1:]), a.dtype)
    for i in _parallel(partial.size) {
        let at = (*_unravel(i, partial.shape),)
        var total = a[*at]
        for round in 1..(length + width - 1) ~/ width {
            let k = at[along] + round * width
            if k < count { total = op(total, a[*at[:along], k, *at[along + 1:]]) }
        }
        partial.flat[i] = total
    }
    static if width > 1 { return _fold_along(op, partial, along, min(count, width)) }
    return tile_copy(tile_reshape(partial, (*a.shape[:along], *a.shape[along + 1:])))
}

// The sum of all the elements, or of those along `axis`.
func tile_sum(a: Tile<T>) {
    static if _is_narrow(T) { return _in_f32(tile_sum, a) }
    static if T is Float and a.size > _FAN_IN {
        let total = stop_gradient(_fold_live(_sum_of_two, a))
        return tile_full(1, _rejoin(total, _running_sum(_converted, a, T, T)))
    } else {
        return tile_reduce(_sum_of_two, a)
    }
}

// The sum of `term(element, parameter)`, in no order. Its adjoint is one loop, where a tree's has a
// loop for each level.
func _running_sum(term, a, parameter, dtype) {
    let live = _live(a)
    let sum = tile_zeros(1, dtype)
    for i in _parallel(a.size) {
        let counts = true if _is_literal(live) else i % a.shape[a.ndim - 1] < live
        _add_to(sum[0], where(counts, dtype(term(a.flat[i], parameter)), 0))
    }
    return sum[0]
}

func tile_sum(a: Tile<T>, axis: Int) {
    static if _is_narrow(T) { return _in_f32(tile_sum, a, axis) }
    return tile_reduce(_sum_of_two, a, axis)
}

func _sum_of_two(a, b) { return _plus(a, b) }

// The sum of the products of all the components.
func tile_dot(a: Tile<T>, b: Tile<T>) {
    static if _is_narrow(T) {
        let total = tile_dot(tile_map(_widen, a), tile_map(_widen, b))
        return tile_astype(total, typeof(_contract(T(), T())))
    }
    return tile_sum(tile_map(_contract, a, b))
}

func _contract(a, b) {
    static if a is Scalar { return a * b }
    static if a is mat<_, _, _> { return ddot(a, b) } else { return dot(a, b) }
}

// Adds `alpha * src` to `dest`.
func tile_axpy(alpha, src: Tile<T>, dest: Tile<T>) {
    static assert typeof(src) == typeof(dest), "these need one shape: ", typeof(src), ", ", typeof(dest)
    let from = _apart(dest, src)
    for i in _parallel(dest.size) { dest.flat[i] = dest.flat[i] + alpha * from.flat[i] }
}

// The least element that is not NaN. Those that tie share its gradient evenly.
func tile_min(a: Tile<Scalar>) { return tile_reduce(min, a) }

// The greatest, likewise.
func tile_max(a: Tile<Scalar>) { return tile_reduce(max, a) }

// Its derivative is that of the mean of the elements that tie. Only derivatives compute that.
func _extreme_of_tile(pick, a) {
    const Sum = f64 if a.dtype is f64 else f32
    let best = stop_gradient(_fold_live(pick, a))
    let count = _running_sum(_count_if_equal, a, best, Sum)
    let total = _running_sum(_keep_if_equal, a, best, Sum)
    return _rejoin(best, a.dtype(total / max(count, 1)))
}

func _count_if_equal(x, best) { return i32(x == best) }
func _keep_if_equal(x, best) { return where(x == best, x, 0) }

// The index of the first least element that is not NaN, or 0 if all are NaN.
func tile_argmin(a: Tile<Scalar>) { return _first_of_tile(min, a) }

// The index of the first greatest, likewise.
func tile_argmax(a: Tile<Scalar>) { return _first_of_tile(max, a) }

func _first_of_tile(pick, a) {
    let best = stop_gradient(_fold_live(pick, a))
    let live = _live(a)
    let indices = _new_tile(a.size, i32)
    for i in _parallel(a.size) {
        indices[i] = where((a.flat[i] == best) & (i % a.shape[a.ndim - 1] < live), i, a.size)
    }
    return tile_full(1, _fold(min, indices) % a.size)
}

// Each step doubles the `reach` of the elements that a result covers.
func _scan(op, a, reach) {
    let wider = _new_tile(a.shape, a.dtype)
    for i in _parallel(a.size) {
        var total = a.flat[i]
        if i >= reach { total = op(a.flat[i - reach], total) }
        wider.flat[i] = total
    }
    static if 2 * reach < a.size { return _scan(op, wider, 2 * reach) } else { return wider }
}

// Element i is the sum of the elements up to and including i.
func tile_scan_inclusive(a: Tile<T>) {
    static if _is_narrow(T) { return _in_f32(tile_scan_inclusive, a) }
    return _scan(_sum_of_two, a, 1)
}

// Element i is the sum of the elements before i.
func tile_scan_exclusive(a: Tile<T>) {
    let shifted = _new_tile(a.shape, T)
    for i in _parallel(a.size) {
        var before: T
        if i > 0 { before = a.flat[i - 1] }
        shifted.flat[i] = before
    }
    return tile_scan_inclusive(shifted)
}

// Element i is the greatest of the elements up to and including i. At a tie it is the first.
func tile_scan_max_inclusive(a: Tile<Scalar>) { return _scan(_first_greatest, a, 1) }

// Element i is the least, likewise.
func tile_scan_min_inclusive(a: Tile<Scalar>) { return _scan(_first_least, a, 1) }

func _first_greatest(a, b) { return where((b > a) | (a != a), b, a) }
func _first_least(a, b) { return where((b < a) | (a != a), b, a) }

// Sorts `keys` in ascending order, with NaN last, and moves `values` with them. Equal keys keep
// their order. The work grows with the square of the size.
func tile_sort(keys: Tile<T>, values: Tile<T2>) where T: Scalar {
    static assert keys.size == values.size, "each key needs a value: ", typeof(keys), ", ", typeof(values)
    const n = keys.size
    let old_keys = tile_copy(keys)
    let old_values = tile_copy(values)
    let ordinals = tile_map(_ordinal, keys)
    let order = _new_tile(n, i32)
    for i in _parallel(n) {
        let own = ordinals.flat[i]
        var rank = 0
        for k in 0..n {
            let other = ordinals.flat[k]
            rank += i32((other < own) | ((other == own) & (k < i)))
        }
        order[rank] = i
    }
    for i in _parallel(n) { keys.flat[i] = old_keys.flat[order[i]] }
    for i in _parallel(n) { values.flat[i] = old_values.flat[order[i]] }
}

// An integer that sorts as the key should.
func _ordinal(key: Int) { return key }
func _ordinal(key: f64) { return _ordinal_of_float(key, i64, 0x7fffffffffffffff) }
func _ordinal(key: Float) { return _ordinal_of_float(f32(key), i32, 0x7fffffff) }

func _ordinal_of_float(key, integer, largest) {
    let size = cast(abs(stop_gradient(key)), integer)
    return where(key != key, integer(largest), where(key < 0, -size, size))
}
