// It needs no atomic, and no value of x or y.
// stage: adjoint
// expect 0: accumulate
// expect 0: atomic
// expect 0: load x %
// expect 0: load y %
// expect 1: store x.grad
kernel axpy(x: f32[], y: f32[], a: f32, out: f32[]) {
    out[tid()] = a * x[tid()] + y[tid()]
}
