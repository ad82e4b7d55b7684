// expect 1: index x
kernel f(x: f32[], out: f32[]) {
    let i = tid()
    out[i] = x[min(i * 1000000000, 3)]
}
