// Pivoted factorisations and Fourier transforms of tiles
//
// A derivative holds the choice of pivots fixed.

// The first row from `first` on with the largest magnitude in `column`, leaving out `skipped`.
func _largest_in_column(a: Tile<T, N, N>, column, first, skipped) {
    var row = first
    var largest = T(0)
    for i in first..N {
        let size = abs(stop_gradient(a[i, column]))
        if (size > largest) & (i != skipped) { row, largest = i, size }
    }
    return row, largest
}

func _swapped(index, one, other) { return where(index == one, other, where(index == other, one, index)) }

// `(lu, pivots, info)`, by partial pivoting. `lu` holds U, and L below its diagonal of ones. Row k was
// swapped with row `pivots[k]`, in that order. `info[0]` is 0, or 1 more than the first zero pivot.
func tile_lu(A: Tile<T, N, N>) {
    static assert T is f32 or T is f64, "a factorisation needs f32 or f64, not ", T
    let lu = tile_copy(A)
    let pivots = _new_tile(N, i32)
    var info = 0
    for k in 0..N {
        let row, largest = _largest_in_column(lu, k, k, -1)
        pivots[k] = row
        info = where((info == 0) & (lu[row, k] == 0), k + 1, info)
        let pivot = where(lu[row, k] == 0, 1, lu[row, k])
        let next = _new_tile((N, N), T)
        for cell in _parallel(N * N) {
            let i, j = cell / N, cell % N
            let own = lu[_swapped(i, k, row), j]
            let factor = lu[_swapped(i, k, row), k] / pivot
            let eliminated = where(j == k, factor, own - factor * lu[row, j])
            next.flat[cell] = where((i > k) & (j >= k), eliminated, own)
        }
        tile_assign(lu, next)
    }
    return lu, pivots, tile_full(1, info)
}

// The size of the next diagonal block and the row that is swapped into its last, by Bunch and
// Kaufman's rule (1977).
func _symmetric_pivot(a: Tile<T, N, N>, k) {
    const threshold = 0.6403882032022076
    let diagonal = abs(stop_gradient(a[k, k]))
    let row, in_column = _largest_in_column(a, k, k, k)
    if diagonal >= threshold * in_column { return 1, k }
    let _, in_row = _largest_in_column(a, row, k, row)
    if diagonal > threshold * in_column * (in_column / in_row) { return 1, k }
    return where(abs(a[row, row]) >= threshold * in_row, 1, 2), row
}

// Row i of L, in the one or two columns of the block at k. The 2 by 2 block is scaled by its
// off-diagonal entry, after the products in which a large diagonal cancels.
func _multipliers(a: Tile<T, N, N>, i, k, size) {
    let last = k + size - 1
    let pivot = where(a[last, k] == 0, 1, a[last, k])
    if size == 1 { return a[i, k] / pivot, T(0) }
    let first, u = a[k, k] / pivot, a[i, k] / pivot
    let determinant = first * a[last, last] / pivot - 1
    let left = (a[last, last] * u - a[i, last]) / pivot
    return left / determinant, (first * a[i, last] / pivot - u) / determinant
}

func _ldlt(lower: Tile<T, N, N>) {
    static assert T is f32 or T is f64, "a factorisation needs f32 or f64, not ", T
    let work = _new_tile((N, N), T)
    for cell in _parallel(N * N) {
        let i, j = cell / N, cell % N
        work.flat[cell] = lower[max(i, j), min(i, j)]
    }
    let pivots = _new_tile(N, i32)
    var info = 0
    var next_block = 0
    for k in 0..N {
        if k == next_block {
            let size, row = _symmetric_pivot(work, k)
            let last = k + size - 1
            pivots[k] = where(size == 1, row, -row - 1)
            pivots[last] = where(size == 1, row, -row - 1)
            let a = _new_tile((N, N), T)
            for cell in _parallel(N * N) {
                a.flat[cell] = work[_swapped(cell / N, last, row), _swapped(cell % N, last, row)]
            }
            info = where((info == 0) & (size == 1) & (a[k, k] == 0), k + 1, info)
            for cell in _parallel(N * N) {
                let i, j = max(cell / N, cell % N), min(cell / N, cell % N)
                let u, v = _multipliers(a, i, k, size)
                let reduced = a[i, j] - u * a[j, k] - v * a[j, last]
                let changed = where(j == k, u, where(j == last, v, reduced))
                work.flat[cell] = where((i > last) & (j >= k), changed, a[i, j])
            }
            next_block = k + size
        }
    }
    return _lower_triangle(work), pivots, tile_full(1, info)
}

// `(ld, pivots, info)` for a symmetric `A`, with `P @ A @ P.T == L @ D @ L.T`. `ld` holds D, whose
// blocks are 1 by 1 or 2 by 2, and L below it; or for "upper" their transposes. A `pivots[k]` that is
// not negative was swapped with k. Two that are `-p - 1` mark a 2 by 2 block whose second row was p.
func tile_ldlt(A: Tile<T, N, N>, fill_mode = "lower") {
    let ld, pivots, info = _ldlt(_as_lower(A, fill_mode))
    return tile_copy(_as_lower(ld, fill_mode)), pivots, info
}

func _least_factor(n) {
    static for factor in 2..n {
        static if factor * factor > n { return n }
        static if n % factor == 0 { return factor }
    }
    return n
}

// Each row of `x` holds transforms of length `done`, interleaved. One stage of Stockham's algorithm
// joins them, as many at a time as the least factor of their number.
func _fourier(x, done, sign) {
    const n = x.shape[x.ndim - 1]
    const Real = x.dtype.dtype
    static if done == n { return x }
    const radix = _least_factor(n ~/ done)
    const length = done * radix
    const count = n ~/ length
    let joined = _new_tile(x.shape, x.dtype)
    for cell in _parallel(x.size) {
        let frequency = cell % n / count
        let first = cell - cell % n + frequency % done * count * radix + cell % count
        var sum = x.flat[first]
        for part in 1..radix {
            let turn = i32(i64(part) * i64(frequency) % length)
            let nearest = where(2 * turn > length, turn - length, turn)
            let angle = Real(nearest) * (sign * 6.283185307179586 / length)
            let z = x.flat[first + part * count]
            sum += x.dtype(z.x * cos(angle) - z.y * sin(angle), z.x * sin(angle) + z.y * cos(angle))
        }
        joined.flat[cell] = sum
    }
    return _fourier(joined, length, sign)
}

// Replaces each row by its discrete Fourier transform. An element is a complex number, and a row
// may have any length.
func tile_fft(`inout`: Tile<vec<2, Float>>) { tile_assign(`inout`, _fourier(`inout`, 1, -1.0)) }

// The inverse, times the length of a row.
func tile_ifft(`inout`: Tile<vec<2, Float>>) { tile_assign(`inout`, _fourier(`inout`, 1, 1.0)) }
