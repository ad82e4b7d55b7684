// Ties in decompositions
//
// What the derivatives in decomposition.aj share. codegen/autodiff/ties.c describes the method.

// How close two values must be to count as tied, and how far they are then spread. The error from
// spreading grows with it, and that from rounding falls.
func _tie_reach(values: vec<N, T>, p, q) -> T {
    let sizes = abs(stop_gradient(values))
    let largest = _scale_of(sizes)
    let share = max(sizes[p], sizes[q]) / largest
    return largest * sqrt(_epsilon(T) * where(share > 16 * _epsilon(T), share, 1))
}

// The distance from value `k` to the nearest other, in units of their reach.
func _distance_to_tie(values: vec<N, T>, k) -> T {
    var least = T(inf)
    static for other in 0..N {
        static if other != k {
            let gap = abs(stop_gradient(values[k] - values[other]))
            least = min(least, gap / _tie_reach(values, k, other))
        }
    }
    return least
}

// What to add to the values, so that those that tie move apart and keep their order.
func _spread(values: vec<N, T>) -> vec<N, T> {
    var spread: vec<N, T>
    var step = T(0)
    static for p in 0..N {
        static for q in (p + 1)..N {
            let reach = _tie_reach(values, p, q)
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

func _mark_factor(factor: mat<N, N, T>, again: mat<N, N, T>, values: vec<N, T>) -> mat<N, N, T> {
    static for k in 0..N {
        let is_near = _distance_to_tie(values, k) < 1
        var is_unequal = false
        static for other in 0..N {
            let gap = abs(values[k] - values[other])
            let noise = 8 * _epsilon(T) * _largest_size(values)
            is_unequal |= (gap > noise) & (gap < _tie_reach(values, k, other))
        }

        // The last column also stands for the one that a 2 by 2 factor lacks.
        const COLUMNS = 1 << k if k < N - 1 else 8 - (1 << k)
        factor[:, k] = _nearby(factor[:, k], again[:, k], is_near, is_unequal, COLUMNS)
    }
    return factor
}

// How the pull on each turn of a factor changes when the values are spread. Its own derivative
// would be lost in rounding, from further off than a first derivative is.
func _change_of_turn(factor: mat<N, N, T>, by_again: mat<N, N, T>, values: vec<N, T>) {
    var is_close = false
    static for k in 0..N { is_close |= _distance_to_tie(values, k) < 16 }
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
