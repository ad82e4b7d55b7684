// Preconditioners. They are constants to a solve, so nothing here needs a derivative.

const ABSOLUTE = 1 // as in aj_preconditioner_kind
const BLOCKS = 2

func epsilon(T) { return f64(2.3e-16) if T is f64 else (f64(1.2e-7) if T is f32 else f64(9.8e-4)) }

// One that has no inverse becomes 1.
kernel invert_scalars(kind: i32, blocks: mat<N, N, T>[], inverses: vec<N, T>[]) {
    let diagonal = get_diag(blocks[tid()])
    static for k in 0..N {
        let inverse = 1 / where(kind == ABSOLUTE, abs(diagonal[k]), diagonal[k])
        inverses[tid()][k] = where(isfinite(inverse), inverse, 1)
    }
}

// Gauss-Jordan elimination. Without `pivots` it fails unless the block is positive definite.
func invert(inout a: mat<N, N, f64>, inout inverse: mat<N, N, f64>, pivots: bool, least: f64) -> bool {
    var k = 0
    while k < N {
        var best = k
        for row in k + 1..where(pivots, N, 0) {
            if abs(a[row, k]) > abs(a[best, k]) { best = row }
        }
        let pivot = a[best, k]
        if not (where(pivots, abs(pivot), pivot) > least) { return false }
        let left = a[best] / pivot
        let right = inverse[best] / pivot
        a[best] = a[k]
        inverse[best] = inverse[k]
        var row = 0
        while row < N {
            inverse[row] = right if row == k else inverse[row] - a[row, k] * right
            a[row] = left if row == k else a[row] - a[row, k] * left
            row += 1
        }
        k += 1
    }
    return true
}

// One that is singular to working precision becomes the identity. So does one that should be
// symmetric and positive definite, and is not.
kernel invert_blocks(kind: i32, blocks: mat<N, N, T>[], inverses: mat<N, N, T>[]) options(simd=false) {
    var block = mat<N, N, f64>(blocks[tid()])
    let size = _largest_size(block)
    let is_symmetric = _largest_size(block - transpose(block)) <= sqrt(epsilon(T)) * size
    var inverse = identity(N, f64)
    let works = (kind == BLOCKS or is_symmetric) and invert(block, inverse, kind == BLOCKS, N * epsilon(T) * size)
    let narrow = mat<N, N, T>(inverse)
    inverses[tid()] = narrow if works and isfinite(narrow) else identity(N, T)
}

// ------------------------------------------------------- a factorised sparse approximate inverse

const WIDEST = 32 // as in precondition.c

func entry(pattern: _Pattern, values: f64[], row: i32, column: i32) -> f64 {
    let slot = _slot_of(pattern, row, column)
    return values[slot] if slot >= 0 else 0
}

// The earlier columns that the row is most strongly tied to, and then its own.
func choose_columns(pattern: _Pattern, values: f64[], row: i32, chosen: i32[]) -> i32 {
    let strengths = zeros(WIDEST, f64)
    let first, end = _slots_of(pattern, row)
    var count = 0
    for slot in first..end {
        let column = pattern.columns[slot]
        if column >= row or values[slot] == 0 { continue }
        let strength = values[slot] ** 2 / abs(entry(pattern, values, column, column))
        var at = count
        while at > 0 and strengths[at - 1] < strength {
            strengths[at] = strengths[at - 1]
            chosen[at] = chosen[at - 1]
            at -= 1
        }
        strengths[at] = strength
        chosen[at] = column
        count = min(count + 1, len(chosen) - 1)
    }
    chosen[count] = row
    return count + 1
}

// A row of G is the last row of the inverse of the Cholesky factor of A on the chosen columns. If
// that fails, it is the row of Jacobi's preconditioner.
kernel factor_rows(pattern: P, values: f64[], rows: i32[,], columns: i32[,], weights: T[,]) options(check_bounds=true, simd=false) {
    let row = tid()
    let chosen = columns[row]
    let count = choose_columns(pattern, values, row, chosen)
    let lower = zeros(WIDEST * (WIDEST + 1) / 2, f64)
    var works = true
    for i in 0..count {
        for j in 0..i + 1 {
            var left = entry(pattern, values, chosen[i], chosen[j])
            let least = epsilon(T) * left
            for k in 0..j { left -= lower[i * (i + 1) / 2 + k] * lower[j * (j + 1) / 2 + k] }
            works = works and (i != j or left > max(least, 0))
            lower[i * (i + 1) / 2 + j] = sqrt(left) if i == j else left / lower[j * (j + 3) / 2]
        }
    }
    let solution = zeros(WIDEST, f64)
    for i in reversed(0..count) {
        var left = f64(i == count - 1)
        for k in i + 1..count { left -= lower[k * (k + 1) / 2 + i] * solution[k] }
        solution[i] = left / lower[i * (i + 3) / 2]
    }
    let own = abs(entry(pattern, values, row, row))
    for i in 0..len(chosen) {
        rows[row, i] = where(i < count and (works or i == count - 1), row, -1)
        weights[row, i] = T(solution[i] if works else where(own > 0, 1 / sqrt(own), 1))
    }
}
