// Reductions of the middle axis of three, and products of dense matrices.

// Each thread takes every so many terms of a line. A NaN stays.
kernel keep_extremes(values: T[,,], wants_least: bool, extremes: T[,,]) {
    let outer, part, inner = tid()
    var best = values[outer, part, inner]
    for k in range(part + extremes.shape[1], values.shape[1], extremes.shape[1]) {
        let value = values[outer, k, inner]
        best = where(where(wants_least, value < best, value > best) | (value != value), value, best)
    }
    extremes[outer, part, inner] = stop_gradient(best)
}

// A term that reaches the extreme counts 1, and adds a zero that has its derivative.
kernel mark_ties(values: T[,,], extremes: T[,,], terms: vec2d[,,]) {
    let outer, k, inner = tid()
    let value = f64(values[outer, k, inner])
    let is_tied = (value == f64(extremes[outer, 0, inner])) & isfinite(value)
    terms[outer, k, inner] = where(is_tied, vec2d(1, value - stop_gradient(value)), vec2d())
}

kernel share_extremes(extremes: T[,,], sums: vec2d[,,], out: T[,,]) {
    let outer, k, inner = tid()
    let count, change = sums[outer, k, inner]
    out[outer, k, inner] = extremes[outer, k, inner] - T(0 - change / max(count, 1))
}

func shift_of(greatest: T) { return _working(where(isfinite(greatest), greatest, 0)) }

kernel exponentiate(values: T[,,], extremes: T[,,], terms: W[,,]) {
    let outer, k, inner = tid()
    terms[outer, k, inner] = exp(_working(values[outer, k, inner]) - shift_of(extremes[outer, 0, inner]))
}

kernel take_logarithms(extremes: T[,,], sums: W[,,], out: T[,,]) {
    let outer, k, inner = tid()
    out[outer, k, inner] = T(log(sums[outer, k, inner]) + shift_of(extremes[outer, k, inner]))
}

kernel divide_sums(sums: W[,,], count: f64, out: T[,,]) {
    let outer, k, inner = tid()
    out[outer, k, inner] = T(f64(sums[outer, k, inner]) / count)
}

const ROWS = 4 // for each thread, as in matmul.c

kernel multiply_matrices(a: T[,,,], b: T[,,,], zero: W, out: T[,,,]) {
    let outer, inner, band, column = tid()
    let last = out.shape[2] - 1
    var sums = vec<ROWS, W>()
    for k in 0..a.shape[3] {
        let right = W(b[outer, inner, k, column])
        static for row in 0..ROWS {
            sums[row] += W(a[outer, inner, min(ROWS * band + row, last), k]) * right
        }
    }
    static for row in 0..ROWS {
        if ROWS * band + row <= last { out[outer, inner, ROWS * band + row, column] = T(sums[row]) }
    }
}
