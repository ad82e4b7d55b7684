// The source of format-1-features.ajb, which adjit 0.1.0 made with Clang 14:
//
//     adjit compile format-1-features.aj --target sse2
//
// Each kernel leans on another agreement between a stored binary and the runtime. That file stands
// for the bundles that users keep, so it is never made again.
struct Frame { shift: vec3, count: i16, half: f16, weights: f64[], turn: mat22 }

kernel by_value(frame: Frame, x: vec3[], y: f32[]) {
    let i = tid()
    let v = x[i] + frame.shift * f32(frame.count)
    let turned = frame.turn @ vec2(v.x, v.y * v.z)
    y[i] = turned.x * turned.y * f32(frame.half) * f32(frame.weights[i])
}

kernel calls_libm(x: vec3[], y: f32[]) {
    let v = vec3d(x[tid()])
    y[tid()] = f32(erf(v.x) * atan2(v.y, v.z) + pow(v.x, v.y) + tan(v.z) % 0.3)
}

kernel logs_in_a_pool(x: vec3[], y: f32[]) {
    let i = tid()
    y[i] = x[i].x
    while y[i] < 3 { y[i] = y[i] * (1.5 + x[i].y) }
}

kernel takes_a_maximum(x: vec3[], y: f32[]) { atomic_max(y, tid() % 2, length(x[tid()])) }

kernel asserts(x: vec3[]) { assert x[tid()].x < 0, "only negative values" }

kernel prints() { printf("%d %.2f\n", 7, 0.25) }

kernel queries_a_grid(id: u64, x: vec3[], y: f32[]) {
    let i = tid()
    for j in hash_grid_query(id, x[i], 0.3) { y[i] += max(0.09 - length_sq(x[i] - x[j]), 0) }
}

kernel queries_a_mesh(id: u64, x: vec3[], y: f32[]) {
    let nearest = mesh_query_point_no_sign(id, x[tid()], 10.0)
    y[tid()] = length_sq(mesh_eval_position(id, nearest.face, nearest.u, nearest.v) - x[tid()])
}
