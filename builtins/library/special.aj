// Special functions

// `log(1 + x)`, with all its digits near zero.
func log1p(x: T) -> T where T: Float {
    let wide = _working(x)
    let sum = 1 + wide
    let lost = stop_gradient((sum - 1 - wide) / sum)
    return T(log(sum) - where(isfinite(lost), lost, 0))
}

// `exp(x) - 1`, with all its digits near zero.
func expm1(x: T) -> T where T: Float {
    let wide = _working(x)
    let power = exp(wide)
    let near_zero = stop_gradient(where(power == 1, wide, (power - 1) * (wide / log(power))))
    return T(where(abs(wide) < 1, near_zero - (stop_gradient(power) - power), power - 1))
}

// `log(1 + exp(x))`, which does not overflow.
func softplus(x: T) -> T where T: Float {
    let wide = _working(x)
    return T(where(wide > 0, wide, 0) + log1p(exp(where(wide > 0, -wide, wide))))
}

// `sqrt(a * a + b * b)`, with no overflow or underflow on the way.
func hypot(a: T, b: T) -> T where T: Float {
    let sides = _widen(vec<2, T>(a, b))
    let scale = where(sides == typeof(sides)(), 1, _scale_to_one(sides))
    return where(isinf(sides), inf, T(length(sides * scale) / scale))
}

// The logarithm of the size of the gamma function. It is infinite at 0, -1, -2 and so on.
func lgamma(x: T) -> T where T: Float {
    let wide = f64(x)
    let of_size = _log_gamma(abs(wide))
    let reflected = log(pi / abs(sin(pi * (wide - round(wide))))) - log(-wide) - of_size
    return T(where(isinf(x), inf, where(wide < 0, reflected, of_size)))
}

// Of lgamma(2 + t): 1 less Euler's constant, and then (-1)^k (zeta(k) - 1) / k.
const _LOG_GAMMA_SERIES = (
    0.42278433509846713, 0.3224670334241132, -0.0673523010531981,
    0.020580808427784546, -0.007385551028673986, 0.0028905103307415234,
    -0.001192753911703261, 0.0005096695247430425, -0.00022315475845357936,
    9.945751278180853e-05, -4.492623673813314e-05, 2.0507212775670694e-05,
    -9.439488275268395e-06, 4.374866789907487e-06, -2.039215753801366e-06,
    9.55141213040742e-07, -4.492469198764566e-07, 2.1207184805554667e-07,
    -1.00432248239681e-07, 4.769810169363981e-08, -2.2711094608943164e-08,
    1.0838659214896955e-08, -5.183475041970047e-09, 2.4836745438024785e-09,
    -1.1921401405860912e-09, 5.731367241678862e-10, -2.7595228851242334e-10)

const _STIRLING_SERIES = (1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188, -691.0 / 360360, 1.0 / 156)

func _horner(coefficients, x: f64) -> f64 {
    var sum = f64(0)
    static for k in 0..len(coefficients) { sum = sum * x + coefficients[len(coefficients) - 1 - k] }
    return sum
}

// Below 10, the recurrence leads to within a half of 2.
func _log_gamma(x: f64) -> f64 {
    let nearest = round(x)
    let t = x - nearest
    var product = f64(1)
    static for k in 2..10 { product *= where(k < nearest, t + k, 1) }
    let divisor = where(nearest == 0, x * (x + 1), where(nearest == 1, x, 1))
    let small = t * _horner(_LOG_GAMMA_SERIES, t) + where(nearest < 2, -1, 1) * log(product * divisor)
    let large = (x - 0.5) * (log(x) - 1) + (0.5 * log(f64(tau)) - 0.5) + _horner(_STIRLING_SERIES, 1 / (x * x)) / x
    return where(x < 10, small, large)
}
