// Run-length encoding. The first value of a run is its head.

func is_head(values, i: i32) { return i == 0 or values[i] != values[max(i - 1, 0)] }

kernel mark_heads(values: T[], heads: i32[]) {
    let i = tid()
    heads[i] = i32(is_head(values, i))
}

// `runs` is the inclusive scan of the heads. `starts` gets one more entry than there are runs.
kernel place_runs(values: T[], runs: i32[], run_values: T[], starts: i32[], run_count: i32[]) {
    let i = tid()
    if is_head(values, i) {
        run_values[runs[i] - 1] = values[i]
        starts[runs[i] - 1] = i
    }
    if i == len(values) - 1 {
        starts[runs[i]] = i + 1
        run_count[0] = runs[i]
    }
}

kernel measure_runs(starts: i32[], run_count: i32[], run_lengths: i32[]) {
    let run = tid()
    if run < run_count[0] { run_lengths[run] = starts[run + 1] - starts[run] }
}
