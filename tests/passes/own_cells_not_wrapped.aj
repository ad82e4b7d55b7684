// Threads 0 and 4 overflow onto the same cells, and their guards let both pass.
// dim: 8 2
// expect 1: accumulate x
// expect 1: accumulate y
// expect 0: accumulate z
kernel f(x: f32[], y: f32[,], z: f32[]) {
    let i, j = tid()
    let start = i * 1073741824
    if start >= 0 and start < 8 { x[start + j] += 1.0 }
    let row = i * 65536 * 16384 + 1
    if row >= 0 and row < 8 { y[row, j] += 1.0 }
    let fits = i * 1024
    if fits >= 0 and fits < 8 { z[fits + j] += 1.0 }
}
