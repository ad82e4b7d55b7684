/* pow and cbrt. The exponential magnifies the error of b log(a) up to 700 times, so that product
 * is carried in more precision than the result has. */

//@ aj_pow_positive_f32
/* a^b, for a positive and finite. */
AJ_INLINE vf32 aj_pow_positive_f32(vf32 a, vf32 b)
{
    vf32 exponent;
    vf64 f = AJ_CONVERT(vf64, aj_split_f32(a, &exponent) - 1);
    vf64 log2_a = aj_mad_f64(aj_log2_polynomial_f64(f), f, AJ_CONVERT(vf64, exponent));
    vf64 product = log2_a * AJ_CONVERT(vf64, b);

    vf32 rough = AJ_CONVERT(vf32, product);
    vi32 vanishes = rough < -151;
    vf32 rounded = (vanishes ? 0 : rough) + aj_rounder_f32;
    vf64 fraction = product - AJ_CONVERT(vf64, rounded - aj_rounder_f32);
    vf32 r = AJ_CONVERT(vf32, fraction * 0.6931471805599453);
    vf32 result = aj_scale_f32(1 + aj_expm1_reduced_f32(r), rounded);
    result = rough > 129 ? aj_infinity_f32 : result;
    return vanishes ? 0 : result;
}

//@ aj_log_extended_f64
/* log(a) to about 66 bits, as the sum of the result and `low`. With s = (m - 1) / (m + 1),
 * log(m) / 2 = s + s^3 / 3 + ..., and only those two terms need more than one float each. */
AJ_INLINE vf64 aj_log_extended_f64(vf64 a, vf64 *low)
{
    const f64 ln2_high = 0x1.62e42fefa3p-1;
    const f64 ln2_low = 0x1.3de6af278ece6p-42;
    const f64 third = 1.0 / 3;
    const f64 third_low = third * 0x1p-54;

    vf64 exponent;
    vf64 f = aj_split_f64(a, &exponent) - 1;
    vf64 divisor = f + 2;
    vf64 divisor_low = f - (divisor - 2);
    vf64 inverse = 1 / divisor;
    vf64 s = f * inverse;
    vf64 back = s * divisor;
    vf64 s_low = (f - back - aj_product_error_f64(s, divisor, back) - s * divisor_low) * inverse;

    vf64 square = s * s;
    vf64 cube = square * s;
    vf64 cube_low = aj_product_error_f64(square, s, cube) + aj_product_error_f64(s, s, square) * s;
    vf64 term = cube * third;
    vf64 term_low = aj_product_error_f64(cube, third, term) + cube_low * third + cube * third_low;
    vf64 rest = cube * square * aj_atanh_rest_polynomial_f64(square);

    vf64 half = s + term;
    vf64 half_low = s - half + term + (s_low / (1 - square) + term_low) + rest;
    vf64 whole = exponent * ln2_high;
    vf64 sum = whole + 2 * half;
    vf64 sum_low = whole - sum + 2 * half + (exponent * ln2_low + 2 * half_low);
    vf64 high = sum + sum_low;
    *low = sum - high + sum_low;
    return high;
}

//@ aj_pow_positive_f64
AJ_INLINE vf64 aj_pow_positive_f64(vf64 a, vf64 b)
{
    vf64 log_low;
    vf64 log_high = aj_log_extended_f64(a, &log_low);
    vf64 product = log_high * b;
    vf64 product_low = aj_mad_f64(log_low, b, aj_product_error_f64(log_high, b, product));

    vi64 vanishes = product < aj_exp_lowest_f64;
    vf64 rounded;
    vf64 r = aj_exp_reduce_f64(vanishes ? 0 : product, &rounded) + product_low;
    vf64 result = aj_scale_f64(1 + aj_expm1_reduced_f64(r), rounded);
    result = product > aj_exp_highest_f64 ? aj_infinity_f64 : result;
    return vanishes ? 0 : result;
}

//@ aj_pow_$T for f32 f64
/* The special cases are those of C's pow. */
AJ_MATH v$T aj_pow_$T(v$T a, v$T b)
{
    v$T size = aj_abs_$T(a);
    v$T result = aj_pow_positive_$T(size, b);
    if (!aj_any_$I(~((a > 0) & (a < aj_infinity_$T) & (aj_abs_$T(b) < ($T)0x1p64))))
        return result;

    v$I ordinary = (size > 0) & (size < aj_infinity_$T);
    v$T limit = b < 0 ? (size == 0 ? aj_infinity_$T : (v$T)0) : size;
    result = ordinary ? result : limit;
    result = size == 1 ? 1 : result;
    result = ((a != a) | ((b != b) & (a != 1))) ? aj_nan_$T : result;

    v$I whole = aj_rint_$T(b) == b;
    v$I odd = whole & (aj_rint_$T(b * ($T)0.5) != b * ($T)0.5);
    result = aj_times_sign_$T(result, (v$U)a & (v$U)odd);
    result = (ordinary & (a < 0) & ~whole) ? aj_nan_$T : result;
    return b == 0 ? 1 : result;
}

//@ aj_cbrt_$T for f32 f64
/* With |a| = m 2^k 8^n and k in {-1, 0, 1}: a polynomial in m, then one step of Halley's method. */
AJ_MATH v$T aj_cbrt_$T(v$T a)
{
    v$T size = aj_abs_$T(a);
    v$T exponent;
    v$T m = aj_split_$T(size, &exponent);
    v$T rounded = aj_mad_$T(exponent, ($T)(1.0 / 3), aj_rounder_$T);
    v$T k = aj_mad_$T(rounded - aj_rounder_$T, -3, exponent);

    /* Parabolas through the three values of 2^k and of its cube root. */
    v$T power = aj_mad_$T(aj_mad_$T(k, ($T)0.25, ($T)0.75), k, 1);
    v$T power_root = aj_mad_$T(aj_mad_$T(k, ($T)0.0268107879, ($T)0.2331102620), k, 1);
    v$T reduced = m * power;
    v$T root = aj_cbrt_polynomial_$T(m) * power_root;
    v$T square = root * root;
    v$T square_low = aj_product_error_$T(root, root, square);
    v$T residual = aj_mad_$T(square, -root, reduced) - square_low * root;
    root += root * residual / aj_mad_$T(square + square, root, reduced);
    root = aj_times_sign_$T(aj_scale_$T(root, rounded), (v$U)a);
    return ((size > 0) & (size < aj_infinity_$T)) ? root : a;
}
