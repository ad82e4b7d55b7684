// overlap
// coincide
// expect 2: accumulate
kernel f(x: f32[], y: f32[]) {
    x[tid()] += 1.0
    y[tid() + 1] += 1.0
}
