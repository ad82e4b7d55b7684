// stage: adjoint
// expect 1: f32 = local [256]
kernel f(x: f32[], n: i32, out: f32[]) {
    var v = x[tid()]
    var sum = 0.0
    for j in 0..n {
        v = sin(v) * x[j]
        sum += v
    }
    out[tid()] = sum
}
