/* log, log2 and log10. */

//@ aj_log1p_reduced_f32
/* log(1 + f), for 1 + f in [sqrt(1/2), sqrt(2)]. */
AJ_INLINE vf32 aj_log1p_reduced_f32(vf32 f)
{
    return aj_mad_f32(aj_log_polynomial_f32(f), f * f, f);
}

//@ aj_log1p_reduced_f64
/* log(1 + f) = 2 atanh(s), where s = f / (2 + f). As 2 s = f - s f, the leading term is exact. */
AJ_INLINE vf64 aj_log1p_reduced_f64(vf64 f)
{
    vf64 s = f / (f + 2);
    vf64 square = s * s;
    return aj_mad_f64(s, aj_mad_f64(aj_atanh_polynomial_f64(square), square + square, -f), f);
}

//@ aj_log_special_$T for f32 f64
/* `result` where a is positive and finite; elsewhere what every logarithm gives. */
AJ_INLINE v$T aj_log_special_$T(v$T a, v$T result)
{
    result = a < aj_infinity_$T ? result : a;
    result = a < 0 ? aj_nan_$T : result;
    return a == 0 ? -aj_infinity_$T : result;
}

//@ aj_log_$T for f32 f64
AJ_MATH v$T aj_log_$T(v$T a)
{
    v$T exponent;
    v$T rest = aj_log1p_reduced_$T(aj_split_$T(a, &exponent) - 1);
    return aj_log_special_$T(a, aj_mad_$T(exponent, ($T)0.6931471805599453, rest));
}

//@ aj_log2_$T for f32 f64
AJ_MATH v$T aj_log2_$T(v$T a)
{
    v$T exponent;
    v$T rest = aj_log1p_reduced_$T(aj_split_$T(a, &exponent) - 1);
    return aj_log_special_$T(a, aj_mad_$T(rest, ($T)1.4426950408889634, exponent));
}

//@ aj_log10_$T for f32 f64
AJ_MATH v$T aj_log10_$T(v$T a)
{
    /* log10(2) in two parts, so that a power of ten gives a whole number. */
    const $T high = 0x1.344p-2;
    const $T low = 4.605038981195214e-6;
    v$T exponent;
    v$T rest = aj_log1p_reduced_$T(aj_split_$T(a, &exponent) - 1);
    rest = aj_mad_$T(rest, ($T)0.4342944819032518, exponent * low);
    return aj_log_special_$T(a, aj_mad_$T(exponent, high, rest));
}
