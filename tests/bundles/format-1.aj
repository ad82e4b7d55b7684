// The source of format-1.ajb, which adjit 0.1.0 made with Clang 14 and NVRTC 12.0:
//
//     adjit compile format-1.aj --target sse2,neon,compute_70
//
// That file stands for the bundles that users keep, so it is never made again.
kernel advance(states: f32[,], t: i32, trips: i32, x: f32[], picks: i32[], weight: f32) {
    let i = tid()
    for trip in 0..trips {
        states[t, i] = weight * states[t, i] * states[t, i] + x[i] * x[picks[i]]
    }
}
