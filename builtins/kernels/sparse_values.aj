// The values of a sparse matrix whose pattern is known. Every block is a matrix here, even a scalar.
//
// A kernel with `keep` adds that many times the old value, and does not read it if that is zero.

func blend(inout cell: B, term: B, keep: f64) {
    if keep == 0 { cell = term } else { cell = term + B.dtype(keep) * cell }
}

kernel scale_blocks(factor: f64, values: mat<R, C, T>[]) {
    values[tid()] = T(factor) * values[tid()]
}

kernel blend_blocks(alpha: f64, terms: mat<R, C, T>[], keep: f64, values: mat<R, C, T>[]) {
    blend(values[tid()], T(alpha) * terms[tid()], keep)
}

func triplet_at(order: i32[], i: i32) { return order[i] }
func triplet_at(order: bool, i: i32) { return i }

// `order` lists the triplets slot by slot, or is a bool if they come so. `ends` says where each slot's stop.
kernel gather_triplets(order, ends: i32[], pattern: P, given: mat<R, C, T>[],
                       values: mat<R, C, T>[]) options(check_bounds=true, simd=false) {
    const Sum = mat<R, C, typeof(_working(T()))>
    let slot = tid()
    var sum = Sum()
    if slot < pattern.offsets[pattern.row_count] {
        for i in (ends[slot - 1] if slot > 0 else 0)..ends[slot] { sum += Sum(given[triplet_at(order, i)]) }
    }
    values[slot] = mat<R, C, T>(sum)
}

// A CPU may sort the values first: a loop that only fetches has many cache misses under way at once.
kernel sort_triplets(order: i32[], given: B[], sorted: B[]) options(check_bounds=true) {
    sorted[tid()] = given[order[tid()]]
}

kernel scatter_triplets(rows: i32[], columns: i32[], count: i32[], pattern: P, given: B[],
                        values: B[]) options(check_bounds=true) {
    let triplet = tid()
    if len(count) == 0 or triplet < count[0] {
        let slot = _slot_of(pattern, rows[triplet], columns[triplet])
        if slot >= 0 { values[slot] += given[triplet] }
    }
}

kernel take_blocks(alpha: f64, source: P, given: mat<R, C, U>[], keep: f64,
                   pattern: P, values: mat<R, C, T>[]) options(check_bounds=true) {
    let slot = tid()
    let found = _slot_of(source, _row_of(pattern, slot), pattern.columns[slot])
    let block = mat<R, C, T>(given[found]) if found >= 0 else mat<R, C, T>()
    blend(values[slot], T(alpha) * block, keep)
}

kernel take_transposed_blocks(alpha: f64, source: P, given: mat<C, R, U>[], keep: f64,
                              pattern: P, values: mat<R, C, T>[]) options(check_bounds=true) {
    let slot = tid()
    let row = _row_of(pattern, slot)
    let found = _slot_of(source, pattern.columns[slot], row) if row >= 0 else -1
    let block = mat<R, C, T>(transpose(given[found])) if found >= 0 else mat<R, C, T>()
    blend(values[slot], T(alpha) * block, keep)
}

// Between blocks of different shapes, which come as the last two axes.
kernel take_scalars(alpha: f64, source: P, given: U[,,], keep: f64, pattern: P,
                    values: T[,,]) options(check_bounds=true) {
    let slot, i, j = tid()
    let block_row = _row_of(pattern, slot)
    var term = T()
    if block_row >= 0 {
        let row = block_row * values.shape[1] + i
        let column = pattern.columns[slot] * values.shape[2] + j
        let found = _slot_of(source, row / given.shape[1], column / given.shape[2])
        if found >= 0 { term = T(alpha) * T(given[found, row % given.shape[1], column % given.shape[2]]) }
    }
    values[slot, i, j] = term if keep == 0 else term + T(keep) * values[slot, i, j]
}

kernel take_diagonal(pattern: P, values: B[], diagonal: B[]) options(check_bounds=true) {
    let row = tid()
    let slot = _slot_of(pattern, row, row)
    diagonal[row] = values[slot] if slot >= 0 else B()
}

// One thread has all of a row, so its terms are added in one order.
kernel add_products(x: P, x_values: mat<R, K, T>[], y: P, y_values: mat<K, C, T>[],
                    z: P, sums: mat<R, C, T>[]) options(check_bounds=true) {
    let row = tid()
    let first, end = _slots_of(x, row)
    for in_x in first..end {
        let y_first, y_end = _slots_of(y, x.columns[in_x])
        for in_y in y_first..y_end {
            let slot = _slot_of(z, row, y.columns[in_y])
            if slot >= 0 { sums[slot] += x_values[in_x] * y_values[in_y] }
        }
    }
}
