// expect 1: local [8]
kernel f(x: f32[], n: i32) {
    var w = zeros(8, f32)
    w[n] = 1.0
    x[0] = w[tid()]
}
