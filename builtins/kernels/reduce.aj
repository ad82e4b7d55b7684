// Sums and inner products, added to totals of a wider type W that start at zero. For a plain sum,
// the second operand is a bool.

func term(a: T[], b: bool, i: i32, W) { return W(a[i]) }
func term(a: T[], b: T[], i: i32, W) where T: Scalar { return W(a[i]) * W(b[i]) }
func term(a: vec<N, T>[], b: vec<N, T>[], i: i32, W) {
    return dot(vec<N, W>(a[i]), vec<N, W>(b[i]))
}

kernel sum_all(a: T[], b, total: W[]) {
    total[0] += term(a, b, tid(), W)
}

// The others sum the middle axis of three. Each thread takes `run` terms of one line along it.

func line_of(a: bool, outer: i32, inner: i32) { return a }
func line_of(a: T[,,], outer: i32, inner: i32) { return a[outer, :, inner] }

func sum_run(a, b, first: i32, step: i32, run: i32, W) {
    let left = len(a) - first
    var sum = W()
    for k in 0..run {
        if k * step < left { sum += term(a, b, first + k * step, W) }
    }
    return sum
}

// Neighbouring threads take neighbouring terms of one line.
kernel sum_along(a: T[,,], b, parts: i32, run: i32, totals: W[,]) {
    let outer, inner, part = tid()
    let sum = sum_run(line_of(a, outer, inner), line_of(b, outer, inner), part, parts, run, W)
    totals[outer, inner] += sum
}

// Neighbouring threads take neighbouring lines.
kernel sum_across(a: T[,,], b, run: i32, totals: W[,]) {
    let outer, part, inner = tid()
    let sum = sum_run(line_of(a, outer, inner), line_of(b, outer, inner), part * run, 1, run, W)
    totals[outer, inner] += sum
}
