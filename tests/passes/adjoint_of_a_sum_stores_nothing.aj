// stage: adjoint
// expect 0: local
// expect 1: loop
// expect 0: index
kernel f(x: f32[], n: i32, out: f32[]) {
    var sum = 0.0
    for j in 0..n { sum += sin(x[j]) }
    out[tid()] = sum
}
