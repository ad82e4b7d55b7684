// Rows of 5 overlap at a radix of 4, and two radices or a lost axis are no better.
// dim: 2 5
// expect 1: accumulate x
// expect 2: accumulate y
// expect 1: accumulate z
kernel f(x: f32[], y: f32[], z: f32[], n: i32) {
    let i, j = tid()
    x[i * n + j] += 1.0
    y[i * 5 + j] += 1.0
    y[i * 6 + j] += 1.0
    z[i / 2 * 5 + j] += 1.0
}
