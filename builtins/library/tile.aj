// Making and moving tiles
//
// All of a block's threads must reach each of these, except `tile_extract` and `untile`. A `shape`
// is a constant or a tuple of them. `storage` and `aligned` have no effect: the compiler places
// each tile.

func _check_storage(storage) {
    static assert storage == "register" or storage == "shared",
        "storage is \"register\" or \"shared\", not ", storage
}

// A tile with `value` in each element, converted to `dtype` if that is a scalar type.
func tile_full(shape, value, dtype = typeof(value), storage = "register") {
    _check_storage(storage)
    let t = _new_tile(shape, dtype)
    let element = _converted(value, dtype)
    for i in _parallel(t.size) { t.flat[i] = element }
    return t
}

func _converted(value, dtype) {
    static if dtype is Scalar or dtype is bool { return dtype(value) } else { return value }
}

// A tile of zeros.
func tile_zeros(shape, dtype = f32, storage = "register") {
    return tile_full(shape, dtype(), dtype, storage)
}

// The same as `tile_zeros`.
func tile_empty(shape, dtype = f32, storage = "register") {
    return tile_zeros(shape, dtype, storage)
}

// A tile with `dtype(1)` in each element.
func tile_ones(shape, dtype = f32, storage = "register") {
    static if dtype is quat<_> {
        return tile_full(shape, dtype(1, 0, 0, 0), dtype, storage)
    } else {
        static assert dtype is Scalar or dtype is bool or dtype is vec<_, _> or
            dtype is mat<_, _, _>, dtype, " has no one; use tile_full"
        return tile_full(shape, dtype(1), dtype, storage)
    }
}

// The numbers from `start` up to but not including `stop`, for the constants `(stop)`,
// `(start, stop)` or `(start, stop, step)`.
func tile_arange(*args, dtype = f32, storage = "register") {
    _check_storage(storage)
    static assert len(args) >= 1 and len(args) <= 3, "tile_arange takes one to three numbers"
    static assert dtype is Scalar, "tile_arange gives numbers, not ", dtype
    let start = _exactly(args[0] if len(args) > 1 else 0, dtype)
    let stop = _exactly(args[1] if len(args) > 1 else args[0], dtype)
    let step = _exactly(args[2] if len(args) > 2 else 1, dtype)
    static assert step != 0, "the step of tile_arange cannot be zero"
    let count = _steps_between(start, stop, step, dtype)
    static assert count > 0, "this range has no elements, and a tile needs some"
    let t = _new_tile(count, dtype)
    for i in _parallel(count) {
        static if dtype is Float and not (dtype is f64) {
            t[i] = dtype(f32(start) + f32(i) * f32(step))
        } else {
            t[i] = dtype(start) + dtype(i) * dtype(step)
        }
    }
    return t
}

// A constant as a literal, rounded to `dtype` if that is a float.
func _exactly(number, dtype) {
    static if dtype is Float {
        return _literal(dtype(_literal(number)))
    } else {
        let whole = _literal(i64(_literal(number))) if number is Float else _literal(number)
        static assert not (number is Float) or f64(whole) == f64(number), number, " is no integer"
        return whole
    }
}

func _steps_between(start, stop, step, dtype) {
    static if dtype is Float {
        return _literal(i64(ceil(f64((stop - start) / step))))
    } else {
        return -((start - stop) ~/ step)
    }
}

// A tile of random numbers, as from `randi`. Thread t draws elements t, t + `block_dim()` and so on,
// from a stream that starts from t and `rng`.
func tile_randi(shape, rng: u32, storage = "register") {
    _check_storage(storage)
    return _random_tile(shape, i32, rng, randi)
}

func tile_randi(shape, rng: u32, min: i32, max: i32, storage = "register") {
    _check_storage(storage)
    return _random_tile(shape, i32, rng, randi, min, max)
}

// The same, as from `randf`.
func tile_randf(shape, rng: u32, storage = "register") {
    _check_storage(storage)
    return _random_tile(shape, f32, rng, randf)
}

func tile_randf(shape, rng: u32, min: f32, max: f32, storage = "register") {
    _check_storage(storage)
    return _random_tile(shape, f32, rng, randf, min, max)
}

func _random_tile(shape, dtype, rng: u32, draw, *limits) {
    let t = _new_tile(shape, dtype)
    for thread in _parallel(_literal(block_dim())) {
        var state = rand_init(rng + u32(thread))
        for i in range(thread, t.size, block_dim()) { t.flat[i] = draw(state, *limits) }
    }
    return t
}

// A tile of each thread's `x`, along a last axis of `block_dim()`. The axes of a vector or matrix
// come before that, unless `preserve_type`.
func tile(x, preserve_type = false) {
    const threads = _literal(block_dim())
    static if not preserve_type and (x is vec<_, _> or x is mat<_, _, _>) {
        let t = _new_tile_of_threads((*x.shape, threads), x.dtype)
        for i in _parallel(threads) {
            static for k in 0..x.size { t.flat[k * threads + i] = _component(x, k) }
        }
        return t
    } else {
        let t = _new_tile_of_threads(threads, typeof(x))
        for i in _parallel(threads) { t[i] = x }
        return t
    }
}

func _component(x, k) {
    static if x is mat<_, _, _> { return x[k ~/ x.shape[1], k % x.shape[1]] } else { return x[k] }
}

// This thread's part of a tile whose last axis is `block_dim()` long: an element, a vector or a
// matrix.
func untile(a: Tile<T>) {
    static assert a.shape[a.ndim - 1] == block_dim() and a.ndim < 4,
        "untile needs up to three axes, the last as long as the block's ", _literal(block_dim()),
        " threads, not ", typeof(a)
    let own = block_thread()
    static if a.ndim == 1 {
        return a[own]
    } else {
        static if a.ndim == 2 {
            var v: vec<a.shape[0], T>
            static for k in 0..a.shape[0] { v[k] = a[k, own] }
            return v
        } else {
            var m: mat<a.shape[0], a.shape[1], T>
            static for r in 0..a.shape[0] {
                static for c in 0..a.shape[1] { m[r, c] = a[r, c, own] }
            }
            return m
        }
    }
}

// A tile with the `value` of thread `thread_idx` in each element.
func tile_from_thread(shape, value, thread_idx: Int, storage = "register") {
    let values = tile(value, preserve_type=true)
    return tile_full(shape, values[_checked(_uniform(thread_idx), block_dim())], storage=storage)
}

// The tile, converted to another scalar type.
func tile_astype(t: Tile<T>, dtype) {
    return tile_map(_converted, t, dtype)
}

// `a[i, ...]`. Further indices pick a component or a row of the element.
func tile_extract(a: Tile<T>, i: Int, *more) {
    static assert 1 + len(more) >= a.ndim, "an element of ", typeof(a), " needs more indices"
    return _element_of(a, i, *more)
}

func _checked_coordinates(a, indices) {
    var at: vec<a.ndim, i32>
    static for axis in 0..a.ndim { at[axis] = _checked(indices[axis], a.shape[axis]) }
    return at
}

func _element_of(a, *indices) {
    let element = a[*_checked_coordinates(a, indices)]
    static if len(indices) == a.ndim { return element } else { return element[*indices[a.ndim:]] }
}

// A copy of the parts of `t` at `indices` along `axis`: what `t[indices, :]` gives for axis 0.
func tile_take(t: Tile<T>, indices: Tile<Int, N>, axis = 0) {
    static assert axis >= 0 and axis < t.ndim, typeof(t), " has no axis ", axis
    let taken = _new_tile((*t.shape[:axis], N, *t.shape[axis + 1:]), T)
    for i in _parallel(taken.size) {
        var at = _unravel(i, taken.shape)
        at[axis] = _checked(indices[at[axis]], t.shape[axis])
        taken.flat[i] = t[*at]
    }
    return taken
}

// `t[indices]`, for a tuple with one tile of indices.
func tile_slice_indexed(t: Tile<T>, indices) {
    return t[indices]
}

// Copies `src` into `dst` from `offset` on, converting its scalars. The two may overlap.
func tile_assign(dst: Tile<T>, src: Tile<T2>, offset = 0) {
    static assert dst.ndim == src.ndim, "a ", typeof(src), " cannot be copied into a ", typeof(dst)
    let window = tile_view(dst, _origin(offset, dst.ndim), src.shape)
    let from = _apart(dst, src)
    for i in _parallel(src.size) { window.flat[i] = _converted(from.flat[i], T) }
}

// What `dst[:] = value` does: sets each element to `value`, or broadcasts a tile over `dst`.
func tile_fill(dst: Tile<T>, value) {
    static if value is Tile<_> {
        tile_assign(dst, tile_broadcast(value, dst.shape))
    } else {
        for i in _parallel(dst.size) { dst.flat[i] = value }
    }
}

// Each thread that `has_value` stores `value` in `a[i, ...]`.
func tile_scatter_masked(a: Tile<T>, i: Int, value: T, has_value) { _scatter(a, (i,), value, has_value, false) }
func tile_scatter_masked(a: Tile<T>, i: Int, j: Int, value: T, has_value) { _scatter(a, (i, j), value, has_value, false) }
func tile_scatter_masked(a: Tile<T>, i: Int, j: Int, k: Int, value: T, has_value) { _scatter(a, (i, j, k), value, has_value, false) }
func tile_scatter_masked(a: Tile<T>, i: Int, j: Int, k: Int, l: Int, value: T, has_value) { _scatter(a, (i, j, k, l), value, has_value, false) }

// Each thread that `has_value` adds `value` to `a[i, ...]`. No add is lost, whatever `atomic` says.
func tile_scatter_add(a: Tile<T>, i: Int, value: T, has_value: bool, atomic = true) { _scatter(a, (i,), value, has_value, true) }
func tile_scatter_add(a: Tile<T>, i: Int, j: Int, value: T, has_value: bool, atomic = true) { _scatter(a, (i, j), value, has_value, true) }
func tile_scatter_add(a: Tile<T>, i: Int, j: Int, k: Int, value: T, has_value: bool, atomic = true) { _scatter(a, (i, j, k), value, has_value, true) }
func tile_scatter_add(a: Tile<T>, i: Int, j: Int, k: Int, l: Int, value: T, has_value: bool, atomic = true) { _scatter(a, (i, j, k, l), value, has_value, true) }

func _scatter(a, indices, value, has_value, adds) {
    static assert len(indices) == a.ndim, typeof(a), " needs an index for each axis"
    if has_value {
        let at = _checked_coordinates(a, indices)
        static if adds { _add_to(a[*at], value) } else { a[*at] = value }
    }
    block_barrier()
}

// An offset as a vector, the same in all threads.
func _origin(offset, ndim) {
    var origin: vec<ndim, i32>
    static if offset is Int {
        static assert ndim == 1 or _is_literal(offset), "this needs an offset for each of ", ndim, " axes"
        static assert ndim == 1 or offset == 0, "this needs an offset for each of ", ndim, " axes"
        origin[0] = _uniform(offset)
    } else {
        static assert len(offset) == ndim, "this needs an offset for each of ", ndim, " axes"
        static for axis in 0..ndim { origin[axis] = _uniform(offset[axis]) }
    }
    return origin
}

// One element's part in a load, a store or an atomic add. Outside the array it does nothing if
// `skips`, and is a fault if not.
func _read_at(a, at, skips) {
    static if not skips { return a[*at] }
    var element: a.dtype
    if _inside(a, at) { element = _at(a, at)[0] }
    return element
}

func _write_at(a, at, element, skips) {
    static if not skips {
        a[*at] = element
    } else {
        if _inside(a, at) { _at(a, at)[0] = element }
    }
}

func _add_at(a, at, element, skips) {
    static if not skips { return _add_to(a[*at], element) }
    var before: a.dtype
    if _inside(a, at) { before = _add_to(_at(a, at)[0], element) }
    return before
}

func _check_rank(a, t) {
    static assert a.ndim == t.ndim, "an array of ", a.ndim, " dimensions needs a tile of as many, not ",
        typeof(t)
}

// The elements of `a` from `offset` on. Those outside the array are zero; without `bounds_check`
// they are a fault, as any index out of range is.
func tile_load(a: array<T, N>, shape, offset = 0, storage = "register", bounds_check = true,
               aligned = false) {
    _check_storage(storage)
    let origin = _origin(offset, N)
    let t = _new_tile(shape, T)
    _check_rank(a, t)
    for i in _parallel(t.size) { t.flat[i] = _read_at(a, origin + _unravel(i, shape), bounds_check) }
    return t
}

// Stores `t` in `a` from `offset` on. Elements outside the array are left out, or as above a fault.
func tile_store(a: array<T, N>, t: Tile<T>, offset = 0, bounds_check = true, aligned = false) {
    _check_rank(a, t)
    let origin = _origin(offset, N)
    for i in _parallel(t.size) { _write_at(a, origin + _unravel(i, t.shape), t.flat[i], bounds_check) }
}

// Adds `t` to `a` from `offset` on, each scalar atomically, and gives the values before.
func tile_atomic_add(a: array<T, N>, t: Tile<T>, offset = 0, bounds_check = true) {
    _check_rank(a, t)
    let origin = _origin(offset, N)
    let before = _new_tile(t.shape, T)
    for i in _parallel(t.size) {
        before.flat[i] = _add_at(a, origin + _unravel(i, t.shape), t.flat[i], bounds_check)
    }
    return before
}

func _indexed(origin, t, i, indices, axis) {
    static assert axis >= 0 and axis < t.ndim, typeof(t), " has no axis ", axis
    static assert indices.size == t.shape[axis], "axis ", axis, " of ", typeof(t),
        " needs as many indices, not ", indices.size
    var at = _unravel(i, t.shape)
    at[axis] = indices[at[axis]]
    return origin + at
}

// As `tile_load`, with `indices` for the coordinates on `axis`. A negative one is outside the array.
func tile_load_indexed(a: array<T, N>, indices: Tile<i32, _>, shape, offset = 0, axis = 0,
                       storage = "register") {
    _check_storage(storage)
    let origin = _origin(offset, N)
    let t = _new_tile(shape, T)
    _check_rank(a, t)
    for i in _parallel(t.size) {
        t.flat[i] = _read_at(a, _indexed(origin, t, i, indices, _literal(axis)), true)
    }
    return t
}

// As `tile_store`, with `indices` for the coordinates on `axis`.
func tile_store_indexed(a: array<T, N>, indices: Tile<i32, _>, t: Tile<T>, offset = 0, axis = 0) {
    _check_rank(a, t)
    let origin = _origin(offset, N)
    for i in _parallel(t.size) {
        _write_at(a, _indexed(origin, t, i, indices, _literal(axis)), t.flat[i], true)
    }
}

// As `tile_atomic_add`, with `indices` for the coordinates on `axis`. They may repeat.
func tile_atomic_add_indexed(a: array<T, N>, indices: Tile<i32, _>, t: Tile<T>, offset = 0, axis = 0) {
    _check_rank(a, t)
    let origin = _origin(offset, N)
    let before = _new_tile(t.shape, T)
    for i in _parallel(t.size) {
        let at = _indexed(origin, t, i, indices, _literal(axis))
        before.flat[i] = _add_at(a, at, t.flat[i], true)
    }
    return before
}
