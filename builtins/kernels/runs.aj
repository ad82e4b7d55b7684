// Run-length encoding. The first value of a run is its head. Each thread takes `share` neighbours.

func share_of(values, thread: i32, share: i32) {
    let first = thread * share
    return first..first + min(share, len(values) - first)
}

func is_head(values, i: i32) { return (i == 0) | (values[i] != values[max(i - 1, 0)]) }

kernel count_heads(values: T[], share: i32, heads: i32[]) options(simd=false) {
    let thread = tid()
    var count = 0
    for i in share_of(values, thread, share) { count += i32(is_head(values, i)) }
    heads[thread] = count
}

// `earlier` is the exclusive scan of the heads. `starts` gets one more entry than there are runs.
kernel place_runs(values: T[], share: i32, earlier: i32[], run_values: T[], starts: i32[],
                  run_count: i32[]) options(simd=false) {
    let thread = tid()
    var run = earlier[thread]
    for i in share_of(values, thread, share) {
        if is_head(values, i) {
            run_values[run] = values[i]
            starts[run] = i
            run += 1
        }
    }
    if thread == len(earlier) - 1 {
        starts[run] = len(values)
        run_count[0] = run
    }
}

kernel measure_runs(starts: i32[], run_count: i32[], run_lengths: i32[]) {
    let run = tid()
    if run < run_count[0] { run_lengths[run] = starts[run + 1] - starts[run] }
}
