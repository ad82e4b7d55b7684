// A product with a second use stays rounded.
// expect 1: fma
// expect 1: mul
kernel f(x: f32[], y: f32[]) {
    let shared = x[0] * x[1]
    y[0] = x[2] * x[3] + x[4]
    y[1] = shared + x[5]
    y[2] = shared
}
