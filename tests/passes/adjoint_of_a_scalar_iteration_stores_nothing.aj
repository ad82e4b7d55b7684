// stage: adjoint
// expect no: local
kernel f(x: f32[], n: i32, out: f32[]) {
    var v = x[tid()]
    for j in 0..n {
        if v < 0.01 { break }
        v = sin(v)
    }
    out[tid()] = v
}
