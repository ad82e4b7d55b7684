// expect 0: loop
// expect 16: = sin
kernel f(x: f32[]) {
    var v = x[tid()]
    for j in 0..16 { v = sin(v) }
    x[tid()] = v
}
