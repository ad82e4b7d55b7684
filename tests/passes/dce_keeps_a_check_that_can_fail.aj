// expect 1: index x
// expect 0: load
kernel f(x: f32[]) {
    let unused = x[100]
}
