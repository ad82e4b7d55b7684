// expect 1: f32 = sqrt
// expect 1: f16 = cast
kernel f(x: f16[]) {
    x[0] = sqrt(x[0])
}
