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

// The same for runs that are whole vectors, which a GPU loads and stores with few instructions.

kernel total_blocks(blocks: vec<N, T>[], totals: W[]) {
    let thread = tid()
    let terms = blocks[thread]
    var total = W()
    static for k in 0..N { total += W(terms[k]) }
    totals[thread] = total
}

// `ends` is the inclusive scan of the totals.
kernel scan_blocks(blocks: vec<N, T>[], ends: W[], inclusive: bool, sums: vec<N, T>[]) {
    let thread = tid()
    var block = blocks[thread]
    var total = W()
    if thread > 0 { total = ends[thread - 1] }
    static for k in 0..N {
        let before = total
        total += W(block[k])
        block[k] = T(where(inclusive, total, before))
    }
    sums[thread] = block
}
