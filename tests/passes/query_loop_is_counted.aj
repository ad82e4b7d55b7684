// stage: adjoint
// expect 0: local
// expect 2: loop
kernel f(grid: u64, x: vec3[], out: f32[]) {
    var query = hash_grid_query(grid, x[tid()], 1.0)
    var j = 0
    var sum = 0.0
    while hash_grid_query_next(query, j) { sum += length_sq(x[j]) }
    out[tid()] = sum
}
