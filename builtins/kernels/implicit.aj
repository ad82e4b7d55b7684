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

// ---------------------------------------------------------------------------------------- roots
//
// A residual has units of its own. So it is judged by how much it changes between x and points near x.

// The rows of `squares`, as in root.c. The last three are the probes.
const AT_END = 0
const AT_START = 1
const TOWARD_START = 2
const TOWARD_ZERO = 3
const ROUNDED = 4

// The steps in its last place by which rounding may have moved an unknown.
const ROUNDING_STEPS = 4

kernel place_probe(probe: i32, tolerance: f64, precision: f64, start: T[], x: T[], near: T[]) {
    let i = tid()
    let here = f64(x[i])
    var state = rand_init(i)
    let noise = ROUNDING_STEPS * precision * f64(randf(state, -1, 1)) * here
    let target = where(probe == TOWARD_START, f64(start[i]), 0)
    near[i] = T(here + where(probe == ROUNDED, noise, tolerance * (target - here)))
}

// Of the residual; or for a probe, of its change since the end.
kernel add_squares(row: i32, residual: T[], at_end: T[], squares: f64[]) {
    let part = f64(residual[tid()]) - where(row >= TOWARD_START, f64(at_end[tid()]), 0)
    squares[row] += part * part
}

func finite_or_zero(square: f64) -> f64 { return where(isfinite(square), square, 0) }

// A guess that is far off has a residual that says nothing of the slope at x, so the probe bounds it.
kernel judge_root(squares: f64[], tolerance: f64, absolute_tolerance: f64, report: vec4d[]) {
    let progress = min(finite_or_zero(tolerance ** 2 * squares[AT_START]), finite_or_zero(squares[TOWARD_START]))
    let nearness = max(finite_or_zero(squares[TOWARD_ZERO]), finite_or_zero(squares[ROUNDED]))
    let goal = max(max(progress, nearness), absolute_tolerance ** 2)
    report[0] = vec4d(0, squares[AT_END], goal, f64(squares[AT_END] <= goal))
}
