// stage: recording
// expect 1: store log
// expect 0: log_pool
kernel f(x: f32[], y: f32[]) {
    x[tid()] = sin(x[tid()])
    y[tid()] = 2.0 * y[tid()]
}
