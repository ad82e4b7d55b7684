// Textures
//
// These take a [texture](textures.md).

// `texels` has each mip level in turn, row-major, with the channels last.
struct Texture1D {
    texels: f32[]
    width: i32, height: i32, depth: i32, num_channels: i32, num_mip_levels: i32
    format: i32, filter_mode: i32, mip_filter_mode: i32
    address_mode_u: i32, address_mode_v: i32, address_mode_w: i32, normalized_coords: bool
}

struct Texture2D {
    texels: f32[]
    width: i32, height: i32, depth: i32, num_channels: i32, num_mip_levels: i32
    format: i32, filter_mode: i32, mip_filter_mode: i32
    address_mode_u: i32, address_mode_v: i32, address_mode_w: i32, normalized_coords: bool
}

struct Texture3D {
    texels: f32[]
    width: i32, height: i32, depth: i32, num_channels: i32, num_mip_levels: i32
    format: i32, filter_mode: i32, mip_filter_mode: i32
    address_mode_u: i32, address_mode_v: i32, address_mode_w: i32, normalized_coords: bool
}

const _LINEAR = 1
const _WRAP = 0
const _CLAMP = 1
const _MIRROR = 2

// The filtered value at a point, as a `dtype`: `f32`, `vec2` or `vec4`. Channels that the texture
// lacks are zero. `lod` chooses among its mip levels.
func texture_sample(tex: Texture1D, u: f32, dtype, lod: f32 = -1) {
    return _texture_sample(tex, vector(u, length=1), dtype, lod)
}

func texture_sample(tex: Texture2D, uv: vec2, dtype, lod: f32 = -1) {
    return _texture_sample(tex, uv, dtype, lod)
}

func texture_sample(tex: Texture2D, u: f32, v: f32, dtype, lod: f32 = -1) {
    return _texture_sample(tex, vec2(u, v), dtype, lod)
}

func texture_sample(tex: Texture3D, uvw: vec3, dtype, lod: f32 = -1) {
    return _texture_sample(tex, uvw, dtype, lod)
}

func texture_sample(tex: Texture3D, u: f32, v: f32, w: f32, dtype, lod: f32 = -1) {
    return _texture_sample(tex, vec3(u, v, w), dtype, lod)
}

// The texel that `i` stands for, or -1 for the border. `i` is within two periods of the texture.
func _texture_address(i: i32, size: i32, mode: i32) -> i32 {
    var folded = i + where(i < 0, 2 * size, 0)
    folded += where(folded < 0, 2 * size, where(folded < 2 * size, 0, -2 * size))
    let repeated = where(mode == _WRAP, folded - size, 2 * size - 1 - folded)
    let inside = clamp(i, 0, size - 1)
    let bounded = where((mode == _CLAMP) | (inside == i), inside, -1)
    return where((mode == _WRAP) | (mode == _MIRROR), where(folded < size, folded, repeated), bounded)
}

// The two texels around the coordinate `u` on one axis, and the weight of the second.
func _texture_neighbours(tex, u: f32, axis, size: i32) {
    let mode = (tex.address_mode_u, tex.address_mode_v, tex.address_mode_w)[axis]
    let whole = where(tex.normalized_coords, 1.0, f32((tex.width, tex.height, tex.depth)[axis]))
    let repeats = (mode == _WRAP) | (mode == _MIRROR)
    let reduced = where(repeats, u - 2 * whole * trunc(u / (2 * whole)), u)
    let near = where(abs(reduced) < 2 * whole, reduced, copysign(2 * whole, stop_gradient(reduced)))
    let is_linear = tex.filter_mode == _LINEAR
    let x = near * (f32(size) / whole) - where(is_linear, 0.5, 0.0)
    let first = i32(floor(x))
    let pair = vec2i(
        _texture_address(first, size, mode), _texture_address(first + i32(is_linear), size, mode))
    return pair, where(is_linear, x - floor(x), 0.0)
}

// The texel at one corner of the cell around a point, which has a bit for each axis.
func _texel(tex, start: i32, size: vec3i, pairs: mat<N, 2, i32>, corner: i32, channels) {
    var cell = 0
    var is_inside = true
    static for axis in reversed(range(N)) {
        let i = where(corner & (1 << axis), pairs[axis, 1], pairs[axis, 0])
        cell = cell * size[axis] + i
        is_inside &= i >= 0
    }
    let first = start + where(is_inside, cell, 0) * tex.num_channels
    var texel: vec<channels, f32>
    static for k in 0..channels {
        let value = tex.texels[first + min(k, tex.num_channels - 1)]
        texel[k] = where(is_inside & (k < tex.num_channels), value, 0.0)
    }
    return texel
}

// One level's value, less `base`. Differences from a nearby texel keep the digits of a slope. So if
// `sets_base`, it first becomes the nearest.
func _texture_level(tex, at: vec<N, f32>, level: i32, inout base: vec<C, f32>, sets_base: bool) {
    var size = vec3i(tex.width, tex.height, tex.depth)
    var start = 0
    for _k in 0..level {
        start += size.x * size.y * size.z * tex.num_channels
        size = max(size / 2, vec3i(1))
    }
    var pairs: mat<N, 2, i32>
    var weights: vec<N, f32>
    var nearest = 0
    static for axis in 0..N {
        pairs[axis], weights[axis] = _texture_neighbours(tex, at[axis], axis, size[axis])
        nearest |= where(weights[axis] < 0.5, 0, 1 << axis)
    }
    let near = stop_gradient(_texel(tex, start, size, pairs, nearest, C))
    static for k in 0..C { base[k] = where(sets_base & (abs(near[k]) < inf), near[k], base[k]) }

    var total: vec<C, f32>
    for corner in 0..where(tex.filter_mode == _LINEAR, 1 << N, 1) {
        var weight = 1.0
        static for axis in 0..N {
            weight *= where(corner & (1 << axis), weights[axis], 1 - weights[axis])
        }
        total += (_texel(tex, start, size, pairs, corner, C) - base) * weight
    }
    return total
}

func _texture_sample(tex, at, dtype, lod: f32) {
    static assert dtype == f32 or dtype == vec2 or dtype == vec4,
        "a texture's sample is a float, a vec2 or a vec4, not ", dtype
    assert tex.num_channels > 0, "this texture was never given a size"
    let last = f32(tex.num_mip_levels - 1)
    let level = where(lod >= 0, where(lod < last, lod, last), 0.0)
    let blends = where(lod >= 0, (tex.mip_filter_mode == _LINEAR) & (lod < last), false)
    let first = floor(level + where(blends, 0.0, 0.5))
    let fraction = where(blends, level - first, 0.0)

    var base = vector(dtype())
    var rest = base
    for k in 0..1 + i32(blends) {
        let part = _texture_level(tex, at, i32(first) + k, base, k == 0)
        rest += part * where(k == 0, 1 - fraction, fraction)
    }
    return dtype(*(base + rest))
}
