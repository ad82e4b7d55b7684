// dim: 16
// expect 2: index x
// expect 0: index out
kernel f(x: f32[], k: i32[], out: f32[]) {
    let i = tid()
    out[i] = x[i + 1] + x[k[i]] + x[k[i] & 15] + x[(i + 3) % 16]
}
