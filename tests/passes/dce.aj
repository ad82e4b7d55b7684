// expect 0: sqrt
// expect 1: store x
kernel f(x: f32[]) {
    let unused = sqrt(x[0])
    x[0] = 1.0
}
