// Every integer is 4, so each low part is below its radix.
// dim: 4 4
// expect 0: accumulate
// expect 0: index
kernel f(x: f32[], y: f32[], z: f32[,], n: i32) {
    let i, j = tid()
    x[i * n + j] += 1.0
    y[j + n * i] += 1.0
    for k in 0..n { z[i, j * n + k] += 1.0 }
}
