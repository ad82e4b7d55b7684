// Prefix sums. Each thread takes a run of neighbours. The runs' totals are scanned in the same way,
// and give each run its start. W is as wide as T or wider.

func run_of(values, thread: i32, run: i32) { return values[thread * run:][:run] }

kernel total_runs(values: T[], run: i32, totals: W[]) options(simd=false) {
    let thread = tid()
    let terms = run_of(values, thread, run)
    var total = W()
    for k in 0..len(terms) { total += W(terms[k]) }
    totals[thread] = total
}

// `starts` is empty if there is only one run. `sums` may be `values`.
kernel scan_runs(values: T[], run: i32, starts: W[], inclusive: bool,
                 sums: T[]) options(simd=false) {
    let thread = tid()
    let terms = run_of(values, thread, run)
    let results = run_of(sums, thread, run)
    var total = W()
    if len(starts) > 0 { total = starts[thread] }
    for k in 0..len(terms) {
        let before = total
        total += W(terms[k])
        results[k] = T(where(inclusive, total, before))
    }
}
