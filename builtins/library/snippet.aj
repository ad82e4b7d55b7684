// C's conversions and functions, for translated snippets: see codegen/front/snippet/.

func _c_is_number(a) { return a is Scalar or a is bool }

func _c_as(to, a) {
    static if _c_is_number(a) { return to(a) } else { return a }
}

// A literal takes the first type that holds it, of those that its base and suffix allow.
func _c_integer(n, is_hex, is_unsigned, is_long) {
    static if not is_long and not is_unsigned and n <= 0x7fffffff {
        return i32(n)
    } else if not is_long and (is_unsigned or is_hex) and n <= 0xffffffff {
        return u32(n)
    } else if not is_unsigned and n <= 0x7fffffffffffffff {
        return i64(n)
    } else {
        return u64(n)
    }
}

func _c_promote(a) {
    static if a is bool or a is i8 or a is u8 or a is i16 or a is u16 { return i32(a) }
    return a
}

// The usual arithmetic conversions.
func _c_common(a, b) {
    static for wider in (f64, f32, f16, u64, i64, u32) {
        static if typeof(a) == wider or typeof(b) == wider { return wider }
    }
    return i32
}

func _c_apply(f, a, b) {
    static if _c_is_number(a) and _c_is_number(b) {
        let common = _c_common(a, b)
        return f(common(a), common(b))
    } else {
        return f(a, b)
    }
}

func _c_choose(test, a, b) {
    static if _c_is_number(a) and _c_is_number(b) {
        let common = _c_common(a, b)
        return where(test, common(a), common(b))
    } else {
        return where(test, a, b)
    }
}

func _c_shift(f, a, b) {
    let promoted = _c_promote(a)
    return f(promoted, typeof(promoted)(b))
}

func _c_index(i) {
    assert i >= 0, "an index in a snippet is negative"
    return _c_promote(i)
}

func _c_equal(a, b) { return a == b }
func _c_less(a, b) { return a < b }
func _c_at_most(a, b) { return a <= b }
func _c_greater(a, b) { return a > b }
func _c_at_least(a, b) { return a >= b }

func _c_math(f, dtype, a) { return f(dtype(a)) }
func _c_math(f, dtype, a, b) { return f(dtype(a), dtype(b)) }
func _c_math(f, dtype, a, b, c) { return f(dtype(a), dtype(b), dtype(c)) }

func _c_rsqrt(x: f32) { return f32(1 / sqrt(f64(x))) }

// The last factor is the one that may make the result subnormal, so it rounds once.
func _c_ldexp(x: T, exponent: T) -> T {
    let n = i64(clamp(f64(exponent), -3000, 3000))
    let last = clamp(n, -1022, 1023)
    let half = (n - last) / 2
    return T(f64(x) * _c_power_of_two(half) * _c_power_of_two(n - last - half) * _c_power_of_two(last))
}

func _c_power_of_two(n: i64) -> f64 { return cast((n + 1023) << 52, f64) }

func _c_nextafter(x: T, towards: T) -> T {
    let integer = i32 if T == f32 else i64
    let start = where(x == 0, copysign(T(0), towards), x)
    let outwards = (x == 0) | ((x < towards) == (x > 0))
    let next = cast(cast(start, integer) + where(outwards, integer(1), integer(-1)), T)
    return where(x == towards, towards, where(x < towards or x > towards, _rejoin(next, x), x + towards))
}

func _c_ctz(x: T) -> i32 { return bit_count(~x & (x - 1)) }

func _c_ffs(x: T) -> i32 { return where(x == 0, 0, _c_ctz(x) + 1) }

func _c_clz(x: T) -> i32 {
    static for distance in (1, 2, 4, 8, 16, _bit_width(T) / 2) { x |= x >> distance }
    return bit_count(~x)
}
