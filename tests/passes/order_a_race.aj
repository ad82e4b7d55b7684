// Threads that share `j` and update one cell run in a loop.
// dim: 8 8
// expect 1: loop
kernel f(x: f32[,], y: f32[]) {
    let i, j = tid()
    y[j] = y[j] * x[i, j]
}
