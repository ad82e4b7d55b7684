// Random numbers
//
// A generator is one `u32` variable, which `rand_init` starts and each draw advances in place. Its
// stream is the same on each device and for each thread count. It is not fit for cryptography.

// The permuted congruential generator RXS-M-XS (O'Neill, 2014), used as a hash.
func _hash(value: u32) -> u32 {
    let advanced = value * 747796405 + 2891336453
    let mixed = ((advanced >> ((advanced >> 28) + 4)) ^ advanced) * 277803737
    return (mixed >> 22) ^ mixed
}

// A generator's first state. Give each thread its own `offset`, such as `tid()`.
func rand_init(seed: Int) -> u32 {
    return _hash(u32(seed))
}

func rand_init(seed: Int, offset: Int) -> u32 {
    return _hash(u32(seed) + _hash(u32(offset)))
}

// A uniform unsigned integer: of any size, or in [low, high).
func randu(inout state: u32) -> u32 {
    state = _hash(state)
    return state
}

func randu(inout state: u32, low: u32, high: u32) -> u32 {
    // The draws past the last whole multiple of the span would favour its start.
    let span = high - low
    var draw = randu(state)
    var offset = draw % span
    var tries = 1
    while (draw - offset > 0 - span) & (tries < _MOST_TRIES) {
        draw = randu(state)
        offset = draw % span
        tries += 1
    }
    return low + offset
}

// At least every second try succeeds. The limit is for a state that goes round a short cycle.
const _MOST_TRIES = 64

// A uniform signed integer: of any size, or in [low, high).
func randi(inout state: u32) -> i32 {
    return i32(randu(state))
}

func randi(inout state: u32, low: i32, high: i32) -> i32 {
    return i32(randu(state, u32(low), u32(high)))
}

// A uniform multiple of 2^-24 in [0, 1), or that scaled to [low, high).
func randf(inout state: u32) -> f32 {
    return f32(i32(randu(state) >> 8)) * 0x1p-24
}

func randf(inout state: u32, low: f32, high: f32) -> f32 {
    let fraction = randf(state)
    let span = high - low
    let value = where(isinf(span), lerp(low, high, fraction), low + span * fraction)

    // Half as many draws round to each end as to any other float, so `low` takes both.
    return where(where(span > 0, value >= high, value <= high), low, value)
}

// A normal sample with a mean of 0 and a variance of 1. It takes two draws.
func randn(inout state: u32) -> f32 {
    let radius = sqrt(-2 * log(max(randf(state), 0x1p-25)))
    return radius * cos(tau * randf(state))
}

// An index, drawn from the distribution whose running sums are `cdf`, which ends at 1.
func sample_cdf(inout state: u32, cdf: T[]) -> i32 where T: Float {
    // A draw of zero would select a first entry that has no weight.
    return lower_bound(cdf, T(max(randf(state), 0x1p-25)))
}

// Two barycentric coordinates of a uniform point in a triangle. The third is 1 minus their sum.
func sample_triangle(inout state: u32) -> vec2 {
    let reach = sqrt(randf(state))
    return vec2(1 - reach, reach * randf(state))
}

// A uniform point on the unit circle.
func sample_unit_ring(inout state: u32) -> vec2 {
    let angle = tau * randf(state)
    return vec2(cos(angle), sin(angle))
}

// A uniform point inside the unit circle.
func sample_unit_disk(inout state: u32) -> vec2 {
    let radius = sqrt(randf(state))
    return radius * sample_unit_ring(state)
}

// A band of a sphere has an area in proportion to its height, so a uniform z is all that it takes.
func _sample_at_height(inout state: u32, z: f32) -> vec3 {
    return vec3(sqrt((1 - z) * (1 + z)) * sample_unit_ring(state), z)
}

// A uniform point on the unit sphere.
func sample_unit_sphere_surface(inout state: u32) -> vec3 {
    let z = 1 - 2 * randf(state)
    return _sample_at_height(state, z)
}

// A uniform point inside the unit sphere.
func sample_unit_sphere(inout state: u32) -> vec3 {
    let direction = sample_unit_sphere_surface(state)
    return direction * cbrt(randf(state))
}

// A uniform point on the half of the unit sphere where z is positive.
func sample_unit_hemisphere_surface(inout state: u32) -> vec3 {
    let z = 1 - randf(state)
    return _sample_at_height(state, z)
}

// A uniform point inside the half of the unit sphere where z is positive.
func sample_unit_hemisphere(inout state: u32) -> vec3 {
    let direction = sample_unit_hemisphere_surface(state)
    return direction * cbrt(randf(state))
}

// A uniform point with both coordinates in [-0.5, 0.5).
func sample_unit_square(inout state: u32) -> vec2 {
    let x = randf(state) - 0.5
    return vec2(x, randf(state) - 0.5)
}

// A uniform point with each coordinate in [-0.5, 0.5).
func sample_unit_cube(inout state: u32) -> vec3 {
    let xy = sample_unit_square(state)
    return vec3(xy, randf(state) - 0.5)
}

// A count from the Poisson distribution with the mean `lam`. It is 0 unless `lam` is positive.
func poisson(inout state: u32, lam: f32) -> u32 {
    // In f64, a last-bit difference between devices all but never changes which draw is accepted.
    let mean = f64(stop_gradient(lam))
    var count = u32(0)
    if mean >= 10 {
        count = _poisson_by_rejection(state, min(mean, 0x1p33))
    } else if mean > 0 {
        count = _poisson_by_arrivals(state, mean)
    }
    return count
}

// Counts the exponential waits that fit into one unit of time.
func _poisson_by_arrivals(inout state: u32, mean: f64) -> u32 {
    let limit = exp(-mean)
    var count = u32(0)
    var product = f64(randf(state))
    while product > limit {
        count += 1
        product *= f64(randf(state))
    }
    return count
}

// Transformed rejection (Hoermann, 1993), with that paper's constants, for a mean of 10 or more.
func _poisson_by_rejection(inout state: u32, mean: f64) -> u32 {
    let b = 0.931 + 2.53 * sqrt(mean)
    let a = -0.059 + 0.02483 * b
    let hat_area = 1.1239 + 1.1328 / (b - 3.4)
    var count = f64(0)
    var accepted = false
    var tries = 0
    while not accepted and tries < _MOST_TRIES {
        let u = _open_uniform(state) - 0.5
        let margin = 0.5 - abs(u)
        count = floor((2 * a / margin + b) * u + mean + 0.43)
        let height = _open_uniform(state) * hat_area / (a / (margin * margin) + b)
        accepted = (count >= 0) & (log(height) <= _log_poisson_probability(count, mean))
        tries += 1
    }
    return u32(count)
}

func _open_uniform(inout state: u32) -> f64 {
    return (f64(randu(state)) + 0.5) * 0x1p-32
}

// Stirling's series gives the logarithm of (count + 4)!, which is accurate even for a count of 0.
func _log_poisson_probability(count: f64, mean: f64) -> f64 {
    let n = count + 4
    let correction = (1.0 / 12 - (1.0 / 360 - 1 / (1260 * n * n)) / (n * n)) / n
    let extra_factors = (count + 1) * (count + 2) * (count + 3) * n
    let rest = extra_factors / (n * n * n * n * sqrt(tau * n))
    return count * log(mean / n) + (n - mean) - correction + log(rest)
}
