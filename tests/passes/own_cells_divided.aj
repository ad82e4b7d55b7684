// expect 0: accumulate
// expect 0: index
kernel f(x: f32[,], y: f32[], z: f32[,,], n: i32) {
    let t = tid()
    x[t ~/ n, t % n] += 1.0
    y[t % n * 4 + t / n] += 1.0
    z[t / n / 2, t / n % 2, t % n] += 1.0
}
