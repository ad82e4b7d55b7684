// expect 0: if
// expect 1: select
kernel f(x: f32[]) {
    var v = x[tid()]
    if v > 0.0 and v < 1.0 { v = v * v }
    x[tid()] = v
}
