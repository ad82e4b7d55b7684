/* erf and erfc, and their inverses. */

//@ aj_erf_small_$T for f32 f64
/* erf(a), for |a| <= 1. */
AJ_INLINE v$T aj_erf_small_$T(v$T a)
{
    return aj_mad_$T(aj_erf_polynomial_$T(a * a), a, a);
}

//@ aj_erf_$T for f32 f64
AJ_MATH v$T aj_erf_$T(v$T a)
{
    const $T saturation = $N == 32 ? 4 : 6;
    v$T size = aj_abs_$T(a);
    size = size > saturation ? saturation : size;
    v$T large = 1 - aj_exp_$T(aj_erf_tail_polynomial_$T(size - 1));
    return aj_times_sign_$T(size < 1 ? aj_erf_small_$T(size) : large, (v$U)a);
}

//@ aj_erfc_large_$T for f32 f64
/* erfc(a) = exp(q - a^2) / (2 a + 1), for a >= 1/2, where q is small and smooth. */
AJ_INLINE v$T aj_erfc_large_$T(v$T a)
{
    const $T underflow = $N == 32 ? 10.1 : 27.3;
    v$I vanishes = a > underflow;
    a = vanishes ? 1 : a;
    v$T q = aj_erfc_polynomial_$T((a - 2) / (a + 2));
    v$T square = a * a;
    v$T exponent = q - square;
    v$T exponent_low = q - (exponent + square) - aj_product_error_$T(a, a, square);
    v$T rounded;
    v$T r = aj_exp_reduce_$T(exponent, &rounded) + exponent_low;
    v$T result = aj_scale_$T(aj_exp_reduced_$T(r) / aj_mad_$T(a, 2, 1), rounded);
    return vanishes ? 0 : result;
}

//@ aj_erfc_$T for f32 f64
AJ_MATH v$T aj_erfc_$T(v$T a)
{
    v$T size = aj_abs_$T(a);
    v$T large = aj_erfc_large_$T(size);
    return size < ($T)0.5 ? 1 - aj_erf_small_$T(a) : a < 0 ? 2 - large : large;
}

//@ aj_erfinv_ratio_$T for f32 f64
/* erfinv(y) / y, given 1 - y^2. */
AJ_INLINE v$T aj_erfinv_ratio_$T(v$T complement)
{
    v$T w = -aj_log_$T(complement);
    v$T ratio = aj_erfinv_polynomial_$T(w - 2);
    v$I tail = w > 4;
    if (!aj_any_$I(tail))
        return ratio;

    v$T log_w = aj_log_$T(w);
    v$T near = aj_erfinv_near_polynomial_$T(log_w - ($T)2.5);
    v$T far = aj_erfinv_far_polynomial_$T(log_w - 5);
    v$T root = aj_sqrt_$T(w);
    ratio = tail ? aj_mad_$T(log_w < ($T)3.5 ? near : far, root, root) : ratio;
    return complement == 0 ? aj_infinity_$T : ratio;
}

//@ aj_erfinv_$T for f32 f64
AJ_MATH v$T aj_erfinv_$T(v$T a)
{
    v$T square = a * a;
    return a * aj_erfinv_ratio_$T(1 - square - aj_product_error_$T(a, a, square));
}

//@ aj_erfcinv_$T for f32 f64
AJ_MATH v$T aj_erfcinv_$T(v$T a)
{
    v$T ratio = aj_erfinv_ratio_$T(a * (2 - a));
    return ((a < ($T)0.5) & (a > 0)) ? aj_mad_$T(-a, ratio, ratio) : (1 - a) * ratio;
}
