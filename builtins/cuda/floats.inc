/* The float operations. NVRTC overloads these functions for both widths. */

//@ aj_div_$T for f32 f64
AJ_INLINE $T aj_div_$T($T a, $T b) { return a / b; }

//@ aj_rem_$T for f32 f64
AJ_INLINE $T aj_rem_$T($T a, $T b) { return fmod(a, b); }

//@ aj_fma_$T for f32 f64
AJ_INLINE $T aj_fma_$T($T a, $T b, $T c) { return fma(a, b, c); }

//@ aj_abs_$T for f32 f64
AJ_INLINE $T aj_abs_$T($T a) { return fabs(a); }

//@ aj_min_$T for f32 f64
AJ_INLINE $T aj_min_$T($T a, $T b) { return fmin(a, b); }

//@ aj_max_$T for f32 f64
AJ_INLINE $T aj_max_$T($T a, $T b) { return fmax(a, b); }

//@ aj_copysign_$T for f32 f64
AJ_INLINE $T aj_copysign_$T($T a, $T b) { return copysign(a, b); }

//@ aj_floor_$T for f32 f64
AJ_INLINE $T aj_floor_$T($T a) { return floor(a); }

//@ aj_ceil_$T for f32 f64
AJ_INLINE $T aj_ceil_$T($T a) { return ceil(a); }

//@ aj_trunc_$T for f32 f64
AJ_INLINE $T aj_trunc_$T($T a) { return trunc(a); }

//@ aj_round_$T for f32 f64
AJ_INLINE $T aj_round_$T($T a) { return round(a); }

//@ aj_rint_$T for f32 f64
AJ_INLINE $T aj_rint_$T($T a) { return rint(a); }

//@ aj_sqrt_f64
AJ_INLINE f64 aj_sqrt_f64(f64 a) { return sqrt(a); }

//@ aj_refined_root
/* For a finite x from 2^-96 up. This and the reciprocal round correctly, as NVRTC's own do, but
 * without their branch to a slow path, across which no trip of a loop can overlap the next. */
AJ_INLINE f32 aj_refined_root(f32 x)
{
    f32 inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
    f32 guess = x * inverse;
    return fma(fma(-guess, guess, x), 0.5f * inverse, guess);
}

//@ aj_sqrt_f32
AJ_INLINE f32 aj_sqrt_f32(f32 a)
{
#ifdef AJ_FAST_MATH
    return sqrt(a);
#else
    bool tiny = a < 0x1p-96f;
    f32 root = aj_refined_root(tiny ? a * 0x1p64f : a);
    root = tiny ? root * 0x1p-32f : root;
    return a + a == a && a > -1 ? a : root;
#endif
}

//@ aj_ordinary_sqrt_f32
/* The same, for an argument that is never below 2^-96. */
AJ_INLINE f32 aj_ordinary_sqrt_f32(f32 a)
{
#ifdef AJ_FAST_MATH
    return sqrt(a);
#else
    f32 root = aj_refined_root(a);
    return a > 0x1.fffffep127f ? a : root;
#endif
}

//@ aj_norm_$T for f32 f64
AJ_INLINE $T aj_norm_$T($T a, $T b, $T c)
{
    $T sum = a * a + b * b + c * c;
    $T unscale = 1;
    if (sum < aj_least_squares_$T || isinf(sum)) {
        $T scale = sum < 1 ? aj_norm_step_$T : 1 / aj_norm_step_$T;
        unscale = sum < 1 ? 1 / aj_norm_step_$T : aj_norm_step_$T;
        a *= scale;
        b *= scale;
        c *= scale;
        sum = a * a + b * b + c * c;
    }
    return aj_sqrt_$T(sum) * unscale;
}

//@ aj_reciprocal_f32
/* Allowing for subnormals doubles the work. No root is one, and nor is its reciprocal. */
template <bool SUBNORMALS> AJ_INLINE f32 aj_reciprocal_f32(f32 a)
{
#ifdef AJ_FAST_MATH
    return 1 / a;
#else
    f32 guess;
    if constexpr (SUBNORMALS)
        asm("rcp.approx.f32 %0, %1;" : "=f"(guess) : "f"(a));
    else
        asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(a));
    f32 error = fma(-a, guess, 1.0f);
    f32 refined = fma(guess, fma(error, error, error), guess);
    return refined == refined ? refined : guess;
#endif
}

//@ aj_cbrt_$T for f32 f64
AJ_INLINE $T aj_cbrt_$T($T a) { return cbrt(a); }

//@ aj_pow_$T for f32 f64
AJ_INLINE $T aj_pow_$T($T a, $T b) { return pow(a, b); }

//@ aj_exp_$T for f32 f64
AJ_INLINE $T aj_exp_$T($T a) { return exp(a); }

//@ aj_log_$T for f32 f64
AJ_INLINE $T aj_log_$T($T a) { return log(a); }

//@ aj_log2_$T for f32 f64
AJ_INLINE $T aj_log2_$T($T a) { return log2(a); }

//@ aj_log10_$T for f32 f64
AJ_INLINE $T aj_log10_$T($T a) { return log10(a); }

//@ aj_sin_$T for f32 f64
AJ_INLINE $T aj_sin_$T($T a) { return sin(a); }

//@ aj_cos_$T for f32 f64
AJ_INLINE $T aj_cos_$T($T a) { return cos(a); }

//@ aj_tan_$T for f32 f64
AJ_INLINE $T aj_tan_$T($T a) { return tan(a); }

//@ aj_asin_$T for f32 f64
AJ_INLINE $T aj_asin_$T($T a) { return asin(a); }

//@ aj_acos_$T for f32 f64
AJ_INLINE $T aj_acos_$T($T a) { return acos(a); }

//@ aj_atan_$T for f32 f64
AJ_INLINE $T aj_atan_$T($T a) { return atan(a); }

//@ aj_atan2_$T for f32 f64
AJ_INLINE $T aj_atan2_$T($T a, $T b) { return atan2(a, b); }

//@ aj_sinh_$T for f32 f64
AJ_INLINE $T aj_sinh_$T($T a) { return sinh(a); }

//@ aj_cosh_$T for f32 f64
AJ_INLINE $T aj_cosh_$T($T a) { return cosh(a); }

//@ aj_tanh_$T for f32 f64
AJ_INLINE $T aj_tanh_$T($T a) { return tanh(a); }

//@ aj_decay_f32
/* exp(-|a|), as far as its square can be told from zero. */
AJ_INLINE f32 aj_decay_f32(f32 a)
{
    f32 size = fminf(fabs(a), 64);
    f32 power = size * -1.442695041f;
    f32 lost_in_rounding = fma(power, -0.6931471806f, -size);
    f32 decay;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(decay) : "f"(power));
    return fma(decay, lost_in_rounding, decay);
}

//@ aj_decay_f64
AJ_INLINE f64 aj_decay_f64(f64 a) { return exp(-fabs(a)); }

//@ aj_sech2_$T for f32 f64
/* sech(a) = exp(-|a|) (1 + |tanh(a)|), and an adjoint mostly has that tanh already. */
AJ_INLINE $T aj_sech2_$T($T a)
{
    $T decay = aj_decay_$T(a);
    $T sech = fma(decay, fabs(tanh(a)), decay);
    return sech * sech;
}

//@ aj_erf_$T for f32 f64
AJ_INLINE $T aj_erf_$T($T a) { return erf(a); }

//@ aj_erfc_$T for f32 f64
AJ_INLINE $T aj_erfc_$T($T a) { return erfc(a); }

//@ aj_erfinv_f32
AJ_INLINE f32 aj_erfinv_f32(f32 a) { return erfinv(a); }

//@ aj_erfcinv_f32
AJ_INLINE f32 aj_erfcinv_f32(f32 a) { return erfcinv(a); }

//@ aj_mad_f64
/* What the polynomials are written in. */
typedef f64 vf64;
AJ_INLINE f64 aj_mad_f64(f64 a, f64 b, f64 c) { return fma(a, b, c); }

//@ aj_erfinv_ratio_f64
/* erfinv(y) / y, given 1 - y^2, as the CPU computes it. NVRTC's own can be 5 ulp off. */
AJ_INLINE f64 aj_erfinv_ratio_f64(f64 complement)
{
    f64 w = -log(complement);
    if (!(w > 4))
        return aj_erfinv_polynomial_f64(w - 2);
    if (complement == 0)
        return w;
    f64 log_w = log(w);
    f64 excess = log_w < 3.5 ? aj_erfinv_near_polynomial_f64(log_w - 2.5) : aj_erfinv_far_polynomial_f64(log_w - 5);
    return fma(excess, sqrt(w), sqrt(w));
}

//@ aj_erfinv_f64
AJ_INLINE f64 aj_erfinv_f64(f64 a) { return a * aj_erfinv_ratio_f64(fma(-a, a, 1.0)); }

//@ aj_erfcinv_f64
AJ_INLINE f64 aj_erfcinv_f64(f64 a)
{
    f64 ratio = aj_erfinv_ratio_f64(a * (2 - a));
    return a < 0.5 && a > 0 ? fma(-a, ratio, ratio) : (1 - a) * ratio;
}
