// Krylov methods. All their scalars stay on the device, so a solve is one loop of a graph.
//
// A vector may hold a batch of independent systems, each with a course of its own. `batches` then
// gives the system of each scalar, and is otherwise a bool. A system that has stopped keeps its x.

struct Course {
    goal: f64       // these three are squares of norms
    residual: f64
    measured: f64   // the last true residual
    rho: f64
    alpha: f64
    beta: f64
    omega: f64
    steps: i32
    cycle_steps: i32
    is_running: bool
    is_cycling: bool // between two restarts
    moves: bool      // in the step that is under way
}

// The rows of `sums`, as in krylov.h. Each is zero again once its step has used it.
const DENOMINATOR = 0
const SQUARES = 1
const RHO = 2
const OVERLAP = 3
const LENGTH = 4
const MAGNITUDE = 5

func system_of(batches: bool, i: i32) { return u32(0) }
func system_of(batches: i32[], i: i32) { return u32(batches[i]) }

// Scalars outside all systems get one more, which never runs.
kernel list_systems(offsets: i32[], batches: i32[]) {
    let i = tid()
    let is_inside = i >= offsets[0] and i < offsets[-1]
    batches[i] = lower_bound(offsets, i + 1) - 1 if is_inside else len(offsets) - 1
}

kernel check_systems(offsets: i32[], length: i32) {
    let system = tid()
    assert 0 <= offsets[system] <= offsets[system + 1] <= length, "batch offsets must rise, and stay within the vector"
}

// Zero at a breakdown.
func quotient(a: f64, b: f64) -> f64 {
    let result = a / b
    return where(isfinite(result), result, 0)
}

func clear(sums: f64[,], system: i32) {
    for row in 0..len(sums) { sums[row, system] = 0 }
}

kernel add_products(batches, a: T[], b: T[], sums: f64[]) {
    let i = tid()
    sums[system_of(batches, i)] += f64(a[i]) * f64(b[i])
}

// ------------------------------------------------------------------------- the true residual

kernel add_magnitudes(batches, b: T[], sums: f64[]) {
    sums[system_of(batches, tid())] += abs(f64(b[tid()]))
}

// Zero solves a system whose b is zero, and no other guess would reach a goal that is relative to b.
kernel drop_guess(batches, systems: i32, magnitudes: f64[], x: T[]) {
    let system = system_of(batches, tid())
    if system < systems and magnitudes[system] == 0 { x[tid()] = 0 }
}

kernel take_residual(batches, systems: i32, b: T[], product: T[], r: T[], squares: f64[], lengths: f64[]) {
    let i = tid()
    let system = system_of(batches, i)
    let left = where(system < systems, b[i] - product[i], 0)
    r[i] = left
    squares[system] += f64(left) * f64(left)
    lengths[system] += f64(b[i]) * f64(b[i])
}

struct Rules {
    tolerance: f64
    absolute_tolerance: f64
    most_steps: i32
    cycle: i32             // the steps between restarts
    has_whole_cycles: bool // else a cycle ends at the goal, and one that gains nothing is the last
    trusts_recurrence: bool
}

// Below this, the square of a residual would underflow before it reached its goal.
const LEAST_SQUARE: f64 = 1e-300

// It is infinite, so that the system does not converge, if the squares are out of range. Where b is zero,
// scalars outside the system may still act on it.
func goal_of(rules: Rules, sums: f64[,], system: i32) -> f64 {
    let is_zero = sums[MAGNITUDE, system] == 0
    let length = sums[where(is_zero, SQUARES, LENGTH), system]
    if not is_zero and length < LEAST_SQUARE and rules.absolute_tolerance == 0 { return inf }
    return max(rules.tolerance ** 2 * length, rules.absolute_tolerance ** 2)
}

kernel judge(rules: Rules, is_first: bool, sums: f64[,], courses: Course[], running: i32[], cycling: i32[]) {
    let system = tid()
    var course = courses[system]
    let was_running = course.is_running
    let residual = sums[SQUARES, system]
    if is_first { course.goal = goal_of(rules, sums, system) }
    if is_first or (was_running and not (rules.trusts_recurrence and course.residual <= course.goal)) {
        let gains = is_first or rules.has_whole_cycles or residual < course.measured
        course.residual = residual
        course.measured = residual
        course.is_running = gains and course.goal < residual < inf and course.steps < rules.most_steps
    } else {
        course.is_running = false
    }
    course.is_cycling = course.is_running
    course.moves = course.is_running
    course.cycle_steps = 0
    course.alpha = 0
    course.beta = 0
    course.omega = 0
    course.rho = residual
    courses[system] = course
    running[0] += i32(course.is_running) - i32(was_running)
    cycling[0] += i32(course.is_cycling)
    clear(sums, system)
}

func count_step(rules: Rules, inout course: Course, broke_down: bool, cycling: i32[]) {
    course.steps += 1
    course.cycle_steps += 1
    let has_arrived = course.residual <= course.goal or course.steps >= rules.most_steps
    let is_over = broke_down or not isfinite(course.residual) or course.cycle_steps == rules.cycle
    if is_over or (has_arrived and not rules.has_whole_cycles) {
        if rules.has_whole_cycles { course.steps += rules.cycle - course.cycle_steps }
        course.is_cycling = false
        cycling[0] -= 1
    }
}

// For each system: its steps, the squares of its residual and goal, and whether it converged.
kernel write_report(courses: Course[], report: vec4d[]) {
    let course = courses[tid()]
    let converged = course.residual <= course.goal and course.goal < inf
    report[tid()] = vec4d(f64(course.steps), course.residual, course.goal, f64(converged))
}

// ------------------------------------------------ conjugate gradients and conjugate residuals

kernel take_rho(sums: f64[,], courses: Course[]) {
    courses[tid()].rho = sums[RHO, tid()]
    clear(sums, tid())
}

kernel descend(batches, courses: Course[], denominators: f64[], direction: T[], r: T[], squares: f64[]) {
    let i = tid()
    let system = system_of(batches, i)
    let course = courses[system]
    let old = _working(r[i])
    let alpha = typeof(old)(quotient(course.rho, denominators[system]))
    let left = T(where(course.is_cycling & (alpha != 0), old - alpha * _working(direction[i]), old))
    r[i] = left
    squares[system] += f64(left) * f64(left)
}

kernel conjugate_step(rules: Rules, rho_row: i32, sums: f64[,], courses: Course[], cycling: i32[]) {
    let system = tid()
    var course = courses[system]
    course.moves = course.is_cycling
    if course.is_cycling {
        course.alpha = quotient(course.rho, sums[DENOMINATOR, system])
        course.beta = quotient(sums[rho_row, system], course.rho)
        course.rho = sums[rho_row, system]
        course.residual = sums[SQUARES, system]
        count_step(rules, course, course.alpha == 0 or course.rho == 0, cycling)
    }
    courses[system] = course
    clear(sums, system)
}

func turned(course: Course, z: T, p: T) -> T {
    let new = _working(z)
    return T(new + typeof(new)(course.beta) * _working(p))
}

// The step along p comes here, where p is read anyway.
kernel move_and_turn(batches, courses: Course[], z: T[], p: T[], x: T[]) {
    let i = tid()
    let course = courses[system_of(batches, i)]
    if course.moves {
        let along = _working(p[i])
        x[i] = T(_working(x[i]) + typeof(along)(course.alpha) * along)
        p[i] = turned(course, z[i], p[i])
    }
}

kernel turn(batches, courses: Course[], z: T[], p: T[]) {
    let i = tid()
    let course = courses[system_of(batches, i)]
    if course.moves { p[i] = turned(course, z[i], p[i]) }
}

// ---------------------------------------------------------------------------------- BiCGSTAB

kernel stabilise(batches, courses: Course[], denominators: f64[], overlaps: f64[], lengths: f64[],
                 shadow: T[], y: T[], z: T[], t: T[], r: T[], x: T[], squares: f64[], rhos: f64[]) {
    const W = typeof(_working(T()))
    let i = tid()
    let system = system_of(batches, i)
    let course = courses[system]
    let alpha = W(quotient(course.rho, denominators[system]))
    let omega = W(quotient(overlaps[system], lengths[system]))
    if course.is_cycling and (alpha != 0 or omega != 0) {
        x[i] = T(W(x[i]) + alpha * W(y[i]) + omega * W(z[i]))
        r[i] = T(W(r[i]) - omega * W(t[i]))
    }
    squares[system] += f64(r[i]) * f64(r[i])
    rhos[system] += f64(r[i]) * f64(shadow[i])
}

kernel stabilised_step(rules: Rules, sums: f64[,], courses: Course[], cycling: i32[]) {
    let system = tid()
    var course = courses[system]
    if course.is_cycling {
        let alpha = quotient(course.rho, sums[DENOMINATOR, system])
        course.omega = quotient(sums[OVERLAP, system], sums[LENGTH, system])
        course.beta = quotient(sums[RHO, system] * alpha, course.rho * course.omega)
        course.rho = sums[RHO, system]
        course.residual = sums[SQUARES, system]
        count_step(rules, course, course.beta == 0, cycling)
    }
    courses[system] = course
    clear(sums, system)
}

kernel stabilised_turn(batches, courses: Course[], r: T[], v: T[], p: T[]) {
    const W = typeof(_working(T()))
    let i = tid()
    let course = courses[system_of(batches, i)]
    if course.is_cycling {
        p[i] = T(W(r[i]) + W(course.beta) * (W(p[i]) - W(course.omega) * W(v[i])))
    }
}

// ------------------------------------------------------------------------------------- GMRES
//
// Each system has a table of cycle + 3 rows. Row k is column k of the Hessenberg matrix, made
// triangular by rotations. The last rows are those rotations, and the rotated right-hand side.

const COSINES = -3
const SINES = -2
const RIGHT_SIDE = -1

// Here alpha scales the next vector of the basis.
kernel start_basis(courses: Course[], tables: f64[,,]) {
    let system = tid()
    let length = sqrt(courses[system].residual)
    tables[system, RIGHT_SIDE, 0] = length
    courses[system].alpha = quotient(1, length)
}

kernel extend_basis(batches, courses: Course[], w: T[], basis: T[,], v: T[]) {
    let i = tid()
    let course = courses[system_of(batches, i)]
    let unit = T(where(course.is_cycling, course.alpha * f64(w[i]), 0))
    v[i] = unit
    if course.is_cycling { basis[course.cycle_steps, i] = unit }
}

kernel project(batches, courses: Course[], basis: T[,], w: T[], parts: f64[,]) {
    let k, i = tid()
    let system = system_of(batches, i)
    if courses[system].is_cycling and k <= courses[system].cycle_steps {
        parts[k, system] += f64(basis[k, i]) * f64(w[i])
    }
}

func combination(basis: T[,], i: i32, weights: f64[], count: i32) {
    var sum = _working(T())
    for k in 0..count { sum += typeof(sum)(weights[k]) * _working(basis[k, i]) }
    return sum
}

kernel remove_parts(batches, courses: Course[], basis: T[,], parts: f64[,], w: T[], squares: f64[]) {
    let i = tid()
    let system = system_of(batches, i)
    let count = where(courses[system].is_cycling, courses[system].cycle_steps + 1, 0)
    let left = T(_working(w[i]) - combination(basis, i, parts[:, system], count))
    w[i] = left
    squares[system] += f64(left) * f64(left)
}

// `parts` has those of both rounds of Gram-Schmidt.
kernel arnoldi_step(rules: Rules, parts: f64[,,], sums: f64[,], tables: f64[,,], courses: Course[],
                    cycling: i32[]) {
    let system = tid()
    var course = courses[system]
    if course.is_cycling {
        let table = tables[system]
        let k = course.cycle_steps
        var diagonal = parts[0, 0, system] + parts[1, 0, system]
        for j in 0..k {
            let below = parts[0, j + 1, system] + parts[1, j + 1, system]
            table[k, j] = table[COSINES, j] * diagonal + table[SINES, j] * below
            diagonal = table[COSINES, j] * below - table[SINES, j] * diagonal
        }
        let length = sqrt(sums[SQUARES, system])
        let pivot = sqrt(diagonal * diagonal + length * length)
        let side = table[RIGHT_SIDE, k]
        table[k, k] = pivot
        table[COSINES, k] = quotient(diagonal, pivot)
        table[SINES, k] = quotient(length, pivot)
        table[RIGHT_SIDE, k] = table[COSINES, k] * side
        table[RIGHT_SIDE, k + 1] = -table[SINES, k] * side
        course.residual = table[RIGHT_SIDE, k + 1] ** 2
        course.alpha = quotient(1, length)
        count_step(rules, course, course.alpha == 0, cycling)
        for j in 0..k + 1 {
            parts[0, j, system] = 0
            parts[1, j, system] = 0
        }
    }
    courses[system] = course
    clear(sums, system)
}

// The weights replace the right-hand side.
kernel find_weights(courses: Course[], tables: f64[,,]) {
    let table = tables[tid()]
    let count = courses[tid()].cycle_steps
    for k in reversed(0..count) {
        var left = table[RIGHT_SIDE, k]
        for j in k + 1..count { left -= table[j, k] * table[RIGHT_SIDE, j] }
        table[RIGHT_SIDE, k] = quotient(left, table[k, k])
    }
}

kernel combine_basis(batches, courses: Course[], basis: T[,], tables: f64[,,], v: T[]) {
    let i = tid()
    let system = system_of(batches, i)
    v[i] = T(combination(basis, i, tables[system, RIGHT_SIDE], courses[system].cycle_steps))
}

kernel move(batches, courses: Course[], step: T[], x: T[]) {
    let i = tid()
    if courses[system_of(batches, i)].is_running { x[i] = x[i] + step[i] }
}
