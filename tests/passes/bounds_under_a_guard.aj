// dim: 16 16
// expect 0: index
kernel f(u: f32[,], out: f32[,]) {
    let i, j = tid()
    if i > 0 and j < u.shape[1] - 1 { out[i, j] = u[i - 1, j + 1] }
}
