// One array as both input and output still needs no atomic.
// stage: adjoint
// overlap
// coincide
// expect 0: accumulate
// expect 0: atomic
kernel f(x: f32[], y: f32[]) {
    y[tid()] = 2.0 * x[tid()]
}
