// expect 1: loop 17
kernel f(x: f32[]) {
    var v = x[0]
    for j in 0..17 { v = sin(v) }
    x[0] = v
}
