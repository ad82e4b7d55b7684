// Matrices times vectors: y = alpha * A @ x + beta * y, where y is not read if beta is zero.
//
// Indices from a sparse matrix are unsigned, so that a negative one is a fault.

func working(v: vec<N, T>) { return vec<N, typeof(_working(T()))>(v) }
func working(m: mat<R, C, T>) { return mat<R, C, typeof(_working(T()))>(m) }

func blend(inout cell: vec<N, T>, alpha: f64, sum: vec<N, W>, beta: f64) {
    let term = W(alpha) * sum
    cell = vec<N, T>(term if beta == 0 else term + W(beta) * working(cell))
}

kernel scale_vector(beta: f64, y: vec<N, T>[]) {
    y[tid()] = T(beta) * y[tid()]
}

// A test for the row and one for each block cost less than a check of each index.
func slots_in_range(pattern: _Pattern, row: i32, count: i32) {
    let first, end = _slots_of(pattern, row)
    assert (u32(first) <= u32(end)) & (u32(end) <= u32(count)), "a row of a sparse matrix has slots that are out of range"
    return first, end
}

func sum_row(pattern: _Pattern, values: mat<R, C, T>[], x: vec<C, T>[], row: i32, lane, lanes) {
    let first, end = slots_in_range(pattern, row, len(values))
    var sum = working(vec<R, T>())
    for slot in range(first + lane, end, lanes) {
        let column = u32(pattern.columns[u32(slot)])
        assert column < u32(len(x)), "a column of a sparse matrix is out of range"
        sum += working(values[u32(slot)]) * working(x[column])
    }
    return sum
}

kernel multiply_rows(alpha: f64, pattern: P, values: mat<R, C, T>[], x: vec<C, T>[], beta: f64,
                     y: vec<R, T>[]) options(simd=false) {
    blend(y[tid()], alpha, sum_row(pattern, values, x, tid(), 0, 1), beta)
}

// For a GPU. A thread loads a group of blocks with no test between them, so that they are in flight
// at once, and a cache line is used up before it is lost.
kernel multiply_rows_in_groups(alpha: f64, pattern: P, values: mat<R, C, T>[], x: vec<C, T>[],
                               beta: f64, y: vec<R, T>[]) {
    const GROUP = (8 + R * C - 1) / (R * C)
    let first, end = slots_in_range(pattern, tid(), len(values))
    var sum = working(vec<R, T>())
    var greatest = u32(0)
    for start in range(first, end, GROUP) {
        static for k in 0..GROUP {
            let slot = u32(min(start + k, end - 1))
            let column = u32(pattern.columns[slot])
            let term = working(values[slot]) * working(x[min(column, u32(len(x) - 1))])
            sum += where(start + k < end, term, typeof(term)())
            greatest = max(greatest, column)
        }
    }
    assert greatest < u32(len(x)), "a column of a sparse matrix is out of range"
    blend(y[tid()], alpha, sum, beta)
}

// Neighbouring threads take neighbouring blocks of one row.
const LANES = 8 // as in apply.c

kernel add_long_rows(alpha: f64, pattern: P, values: mat<R, C, T>[], x: vec<C, T>[], y: vec<R, T>[]) {
    let row = tid() / LANES
    let sum = sum_row(pattern, values, x, row, tid() % LANES, LANES)
    y[row] += vec<R, T>(sum.dtype(alpha) * sum)
}

kernel add_columns(alpha: f64, pattern: P, values: mat<R, C, T>[], x: vec<R, T>[],
                   y: vec<C, T>[]) options(check_bounds=true) {
    let row = tid()
    let first, end = _slots_of(pattern, row)
    let weights = T(alpha) * x[row]
    for slot in first..end { y[u32(pattern.columns[u32(slot)])] += weights * values[u32(slot)] }
}

kernel multiply_diagonal(alpha: f64, blocks: mat<R, C, T>[], x: vec<C, T>[], beta: f64,
                         y: vec<R, T>[]) {
    let i = tid()
    blend(y[i], alpha, working(blocks[i]) * working(x[i]), beta)
}

kernel multiply_dense(alpha: f64, blocks: mat<R, C, T>[,], x: vec<C, T>[], beta: f64,
                      y: vec<R, T>[]) {
    let row = tid()
    var sum = vec<R, f64>()
    for column in 0..len(x) { sum += mat<R, C, f64>(blocks[row, column]) * vec<C, f64>(x[column]) }
    blend(y[row], alpha, typeof(working(y[row]))(sum), beta)
}
