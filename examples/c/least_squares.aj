// Each block fits one polynomial to its row of samples, by the normal equations.

const TERMS = 4
const SAMPLES = 64

kernel fit(times: f64[], samples: f64[,], coefficients: f64[,]) {
    let curve = tid()
    let t = tile_load(times, SAMPLES)
    let powers = tile_ones((TERMS, SAMPLES), f64)
    for k in 1..TERMS {
        tile_assign(powers[k], powers[k - 1] * t)
    }
    let gram = tile_matmul(powers, tile_transpose(powers))
    let measured = tile_broadcast(tile_load(samples[curve], SAMPLES), powers.shape)
    let moments = tile_sum(powers * measured, 1)
    tile_store(coefficients[curve], tile_cholesky_solve(tile_cholesky(gram), moments))
}
