// dim: 16 16
// expect 0: index
kernel f(u: f32[,], out: f32[,]) {
    let i, j = tid()
    let last = u.shape[0] - 1
    if i < last and j < last { out[i, j] = u[i + 1, j] + u[i, j + 1] }
}
