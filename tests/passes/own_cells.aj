// expect 0: accumulate
kernel f(y: f32[]) {
    y[2 * tid()] += 1.0
    y[2 * tid() + 1] += 2.0
}
