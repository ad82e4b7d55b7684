// Around a solve: its reports, and the parts of its derivatives.
//
// A report has, for each system: its steps, the squares of its residual and goal, and whether it
// converged.

kernel publish(report: vec4d[], iterations: i32[], residuals: T[], tolerances: T[]) {
    let system = tid()
    if len(iterations) > 0 { atomic_max(iterations, 0, i32(report[system].x)) }
    if len(residuals) > 0 { residuals[system] = T(report[system].y) }
    if len(tolerances) > 0 { tolerances[system] = T(report[system].z) }
}

func is_solved_for(offsets: i32[], i: i32) -> bool {
    return len(offsets) == 0 or (i >= offsets[0] and i < offsets[-1])
}

// Scalars outside all systems of a batch keep their values, and so their derivatives.
kernel keep_unsolved(offsets: i32[], guess: T[], x: T[]) {
    let i = tid()
    if not is_solved_for(offsets, i) { x[i] = guess[i] }
}

kernel add_overlaps(x: T[], g: T[], product: T[], sums: vec2d[]) {
    let i = tid()
    sums[0] += f64(x[i]) * vec2d(f64(g[i]), f64(product[i]))
}

// The multiple of x that is nearest to the y of A y = g, in the norm that CG lowers.
kernel take_multiple(sums: vec2d[], x: T[], y: T[]) {
    let multiple = T(sums[0].x / sums[0].y * f64(x[tid()]))
    y[tid()] = where(isfinite(multiple), multiple, 0)
}

// The squares of A y - g, of A y - A' y and of g. `pulled` is -A' y.
kernel compare_with_transpose(offsets: i32[], g: T[], product: T[], pulled: T[], sums: vec3d[]) {
    let i = tid()
    let parts = vec3d(f64(product[i]) - f64(g[i]), f64(product[i]) + f64(pulled[i]), f64(g[i]))
    sums[0] += where(is_solved_for(offsets, i), cw_mul(parts, parts), vec3d())
}

// Rounding shows in the solve's own residual too, so only a much larger difference counts.
kernel judge_symmetry(sums: vec3d[], precision: f64, report: vec4d[]) {
    let residual, asymmetry, length = sums[0]
    let goal = 100 * residual + precision * length
    report[0] = vec4d(0, asymmetry, goal, f64(asymmetry <= goal))
}

kernel add_squares(before: T[], after: T[], sums: vec2d[]) {
    let parts = vec2d(f64(before[tid()]), f64(after[tid()]))
    sums[0] += cw_mul(parts, parts)
}

kernel judge_root(sums: vec2d[], tolerance: f64, absolute_tolerance: f64, report: vec4d[]) {
    let before, after = sums[0]
    let goal = max(where(isfinite(before), tolerance ** 2 * before, 0), absolute_tolerance ** 2)
    report[0] = vec4d(0, after, goal, f64(after <= goal))
}
