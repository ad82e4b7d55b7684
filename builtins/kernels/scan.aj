// Prefix sums. Each thread takes a run of neighbours. The runs' totals are scanned in the same way,
// and give each run its start. W is as wide as T or wider.

kernel total_runs(values: T[], run: i32, totals: W[]) options(simd=false) {
    let thread = tid()
    let first = thread * run
    let left = len(values) - first
    var total = W()
    for k in 0..run {
        if k < left { total += W(values[first + k]) }
    }
    totals[thread] = total
}

// `starts` is empty if there is only one run. `sums` may be `values`.
kernel scan_runs(values: T[], run: i32, starts: W[], inclusive: bool,
                 sums: T[]) options(simd=false) {
    let thread = tid()
    let first = thread * run
    let left = len(values) - first
    var total = W()
    if len(starts) > 0 { total = starts[thread] }
    for k in 0..run {
        if k < left {
            let before = total
            total += W(values[first + k])
            sums[first + k] = T(where(inclusive, total, before))
        }
    }
}
