// expect 1: accumulate x
// expect 1: accumulate y
// expect 1: accumulate z
kernel f(x: f32[,], y: f32[,], z: f32[,], n: i32) {
    let t = tid()
    x[t / n, t % 2] += 1.0
    y[t / 2 / n, t / 2 % n] += 1.0
    z[t / n - t / 4, t % n] += 1.0
}
