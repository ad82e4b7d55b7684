// Its two terms are one.
// stage: adjoint
// expect 1: select
kernel square(x: f32[], out: f32[]) {
    out[tid()] = x[tid()] * x[tid()]
}
