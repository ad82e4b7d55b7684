// dim: 8 8
// expect 1: accumulate y
kernel f(y: f32[]) {
    let i, j = tid()
    y[i] += 1.0
}
