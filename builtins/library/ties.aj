// Ties in decompositions
//
// What the derivatives in decomposition.aj share. codegen/autodiff/ties.c describes the method.

// How the kernel uses the decomposition of `a`, as codegen/autodiff/tie_scale.c finds it: the scale
// on which its functions of the values change at zero, and for each factor 1 if that is used.
func _find_uses(a: mat<N, N, T>) -> vec<3, T> {
    let size = stop_gradient(_largest_size(a))
    return vector(_nearby(T(0), size, 8), _nearby(T(0), size, 16), _nearby(T(0), size, 32))
}

// The factor, refused where rounding would hide how a function differs between two of the values.
func _unless_lost(factor: mat<N, N, T>, values: vec<N, T>, scale: T) -> mat<N, N, T> {
    let rounding = _nearby(T(0), scale, 64)
    var step = T(inf)
    static for p in 0..N {
        static for q in (p + 1)..N {
            step = min(step, max(abs(values[p] - values[q]), _tie_reach(values, scale, p, q)))
        }
    }
    return _refused(factor, (rounding > 0) & (32 * step < rounding * sqrt(_epsilon(T))),
        "this decomposition has no known derivative here, because its matrix is nearly zero, and rounding hides how a function of the values differs between them; subtract that function's value at zero without rounding, move its kink away from zero, or use f64")
}

// How close two values must be to count as tied, and how far they are then spread. The error from
// spreading grows with it, and that from rounding falls.
func _tie_reach(values: vec<N, T>, scale: T, p, q) -> T {
    let sizes = abs(stop_gradient(values))
    let largest = _scale_of(sizes)
    let share = max(sizes[p], sizes[q]) / largest
    let relative = largest * sqrt(_epsilon(T) * where(share > 16 * _epsilon(T), share, 1))
    let absolute = scale * sqrt(_epsilon(T))
    return where((scale > 0) & (sizes == vec<N, T>()), absolute, max(relative, absolute))
}

// The distance from value `k` to the nearest other, in units of their reach.
func _distance_to_tie(values: vec<N, T>, scale: T, k) -> T {
    var least = T(inf)
    static for other in 0..N {
        static if other != k {
            let gap = abs(stop_gradient(values[k] - values[other]))
            least = min(least, gap / _tie_reach(values, scale, k, other))
        }
    }
    return least
}

// What to add to the values, so that those that tie move apart and keep their order.
func _spread(values: vec<N, T>, scale: T) -> vec<N, T> {
    var spread: vec<N, T>
    var step = T(0)
    static for p in 0..N {
        static for q in (p + 1)..N {
            let reach = _tie_reach(values, scale, p, q)
            if abs(values[p] - values[q]) < reach {
                step = max(step, reach)
                spread[p] += T(values[p] >= values[q])
                spread[q] += T(values[p] < values[q])
            }
        }
    }
    static if N == 3 {
        // If both ends tie with the middle but not with each other, the top must outrun it.
        let is_chain = norm_l1(spread) == 2
        static for k in 0..N { spread[k] += T(is_chain & (values[k] == max(values))) }
    }
    return spread * step
}

func _mark_factor(factor: mat<N, N, T>, again: mat<N, N, T>, values: vec<N, T>, scale: T,
                  is_used: T) -> mat<N, N, T> {
    static for k in 0..N {
        let is_near = _distance_to_tie(values, scale, k) < 1
        var is_unequal = false
        static for other in 0..N {
            let gap = abs(values[k] - values[other])
            let noise = 8 * _epsilon(T) * _largest_size(values)
            is_unequal |= (gap > noise) & (gap < _tie_reach(values, scale, k, other))
        }

        // The last column also stands for the one that a 2 by 2 factor lacks.
        const COLUMNS = 1 << k if k < N - 1 else 8 - (1 << k)
        factor[:, k] = _nearby(factor[:, k], again[:, k], is_near, is_unequal, is_used, COLUMNS)
    }
    return _unless_lost(factor, values, scale)
}

// How the pull on each turn of a factor changes when the values are spread. Its own derivative
// would be lost in rounding, from further off than a first derivative is.
func _change_of_turn(factor: mat<N, N, T>, by_again: mat<N, N, T>, values: vec<N, T>, scale: T) {
    var is_close = false
    static for k in 0..N { is_close |= _distance_to_tie(values, scale, k) < 16 }
    return transpose(factor) * _refused(by_again, is_close,
        "this decomposition has no known second derivative, because two of its values are equal or nearly so, and they are multiplied with its factors; use polar2 or polar3")
}

func _torque(turn: mat<N, N, T>, p, q) -> T {
    return 0.5 * (turn[p, q] - turn[q, p])
}

// Zero for a torque that is rounding error, which a small gap would magnify.
func _without_noise(torque: T, pull: T) -> T {
    let known = stop_gradient(torque)
    let is_noise = abs(known) <= 8 * _epsilon(T) * stop_gradient(pull)
    return _rejoin(where(is_noise, 0, known), torque)
}

// The torque over the gap or, at a tie, the change in one over the change in the other.
func _turn_rate(torque: T, gap: T, torque_change: T, gap_change: T, reach: T) -> T {
    let is_tied = abs(gap) < reach
    return where(is_tied, torque_change, torque) / where(is_tied, gap_change, gap)
}
