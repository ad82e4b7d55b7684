// expect 1: accumulate y
// expect 1: f32 = carry
kernel f(x: f32[], k: i32[], y: f32[], n: i32) {
    for j in 0..n {
        y[k[tid()]] += x[j]
        y[k[tid()]] += 1.0
    }
}
