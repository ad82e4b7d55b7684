// expect 0: local
// expect 1: carry
kernel f(x: f32[], n: i32) {
    var w = zeros(2, f32)
    for j in 0..n { w[1] = w[1] * x[j] + 1.0 }
    x[0] = w[0] + w[1]
}
