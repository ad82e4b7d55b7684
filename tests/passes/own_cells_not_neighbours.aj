// expect 2: accumulate y
kernel f(y: f32[]) {
    y[tid()] += 1.0
    y[tid() + 1] += 2.0
}
