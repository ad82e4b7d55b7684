// Noise
//
// Gradient noise is a smooth field that is zero at whole coordinates, varies over about one unit
// and stays inside [-1, 1]. `state`, from `rand_init`, picks the field and is not advanced.

// Perlin's gradient noise, in 1 to 4 dimensions.
func noise(state: u32, x: f32) -> f32 {
    return _noise(state, vec<1, f32>(x), vec<1, i32>())[0]
}

func noise(state: u32, xy: vec2) -> f32 {
    return _noise(state, xy, vec2i())[0]
}

func noise(state: u32, xyz: vec3) -> f32 {
    return _noise(state, xyz, vec3i())[0]
}

func noise(state: u32, xyzt: vec4) -> f32 {
    return _noise(state, xyzt, vec4i())[0]
}

// Gradient noise that repeats, with a whole period along each axis. It does not repeat along an
// axis whose period is not positive.
func pnoise(state: u32, x: f32, px: i32) -> f32 {
    return _noise(state, vec<1, f32>(x), vec<1, i32>(px))[0]
}

func pnoise(state: u32, xy: vec2, px: i32, py: i32) -> f32 {
    return _noise(state, xy, vec2i(px, py))[0]
}

func pnoise(state: u32, xyz: vec3, px: i32, py: i32, pz: i32) -> f32 {
    return _noise(state, xyz, vec3i(px, py, pz))[0]
}

func pnoise(state: u32, xyzt: vec4, px: i32, py: i32, pz: i32, pt: i32) -> f32 {
    return _noise(state, xyzt, vec4i(px, py, pz, pt))[0]
}

// A flow without divergence, made from the curl of gradient noise. It sums `octaves` layers, each
// `lacunarity` times as fine and `gain` times as strong as the last. A fourth coordinate is time.
func curlnoise(state: u32, xy: vec2,
               octaves: Int = 1, lacunarity: f32 = 2.0, gain: f32 = 0.5) -> vec2 {
    let slope = _layered_slope(state, xy, octaves, lacunarity, gain)
    return vec2(-slope.y, slope.x)
}

func curlnoise(state: u32, xyz: vec3,
               octaves: Int = 1, lacunarity: f32 = 2.0, gain: f32 = 0.5) -> vec3 {
    return _curl(state, xyz, octaves, lacunarity, gain)
}

func curlnoise(state: u32, xyzt: vec4,
               octaves: Int = 1, lacunarity: f32 = 2.0, gain: f32 = 0.5) -> vec3 {
    return _curl(state, xyzt, octaves, lacunarity, gain)
}

// The curl of a potential whose three components are separate fields.
func _curl(state: u32, point: vec<N, f32>, octaves, lacunarity: f32, gain: f32) -> vec3 {
    var curl: vec3
    var axis = 0
    while axis < 3 {
        let slope = _layered_slope(_hash(state + u32(axis)), point, octaves, lacunarity, gain)
        curl += cross(slope[:3], vec3(f32(axis == 0), f32(axis == 1), f32(axis == 2)))
        axis += 1
    }
    return curl
}

func _layered_slope(state: u32, point: vec<N, f32>, octaves, lacunarity: f32, gain: f32) {
    var sum: vec<N, f32>
    var frequency = 1.0
    var strength = 1.0
    var octave = 0
    while octave < octaves {
        sum += strength * _noise(state, point * frequency, vec<N, i32>())[1]
        frequency *= lacunarity
        strength *= gain
        octave += 1
    }
    return sum
}

// The field's value and slope. Each corner of the point's cell holds a random plane through zero,
// and the planes are blended with weights whose first two derivatives vanish at the cell's faces.
func _noise(state: u32, point: vec<N, f32>, period: vec<N, i32>) {
    let cell = floor(point)
    let inside = point - cell
    var blend: vec<N, f32>
    var blend_slope: vec<N, f32>
    var lattice: mat<2, N, u32>
    static for axis in 0..N {
        let t = inside[axis]
        blend[axis] = t * t * t * (10 + t * (6 * t - 15))
        blend_slope[axis] = 30 * (t * (1 - t)) ** 2
        lattice[:, axis] = _cell_ends(i32(cell[axis]), period[axis])
    }

    var value = 0.0
    var slope: vec<N, f32>
    for corner in 0..(1 << N) {
        var key = state
        var offset = inside
        var weights = blend
        var weight_slopes = blend_slope
        static for axis in 0..N {
            let far = ((corner >> axis) & 1) == 1
            key = _hash(key + where(far, lattice[1, axis], lattice[0, axis]))
            offset[axis] -= f32(far)
            weights[axis] = where(far, blend[axis], 1 - blend[axis])
            weight_slopes[axis] = where(far, blend_slope[axis], -blend_slope[axis])
        }
        let tilt = _random_tilt(key, N)
        let height = dot(tilt, offset)
        let weight = weights[0] * _product_without(weights, 0)
        value += weight * height
        slope += weight * tilt
        static for axis in 0..N {
            slope[axis] += height * weight_slopes[axis] * _product_without(weights, axis)
        }
    }
    return value, slope
}

// The lattice coordinates of a cell's two ends along one axis.
func _cell_ends(cell: i32, period: i32) -> vec<2, u32> {
    let repeats = period > 0
    let rest = cell % max(period, 1)
    let near = where(repeats, where(rest < 0, rest + period, rest), cell)
    let far = where(repeats & (near + 1 == period), 0, near + 1)
    return vec<2, u32>(u32(near), u32(far))
}

// A slope in [-1, 1] in one dimension, and a unit vector in more. Each axis takes a byte of `key`.
func _random_tilt(key: u32, dimensions) {
    var tilt: vec<dimensions, f32>
    static for axis in 0..dimensions {
        tilt[axis] = f32(i32((key >> (8 * axis)) & 0xff)) - 127.5
    }
    static if dimensions == 1 {
        return tilt * (1 / 127.5)
    } else {
        return tilt * (1 / sqrt(dot(tilt, tilt)))
    }
}

func _product_without(factors: vec<N, f32>, skipped) -> f32 {
    var product = 1.0
    static for axis in 0..N {
        static if axis != skipped { product *= factors[axis] }
    }
    return product
}
