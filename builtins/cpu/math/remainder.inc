/* The exact remainder of a truncating division: C's fmod. */

//@ aj_rem_lanes_$T for f32 f64
AJ_COLD v$T aj_rem_lanes_$T(v$T a, v$T b)
{
#pragma nounroll
    for (int lane = 0; lane < AJ_LANES; lane++)
        a[lane] = ($T)__builtin_fmod(a[lane], b[lane]);
    return a;
}

//@ aj_subtract_multiple_f32
/* a - n b, exactly, where that fits a float. */
AJ_INLINE vf32 aj_subtract_multiple_f32(vf32 a, vf32 n, vf32 b)
{
#if AJ_HAS_FMA
    return aj_fma_f32(-n, b, a);
#else
    return AJ_CONVERT(vf32, AJ_CONVERT(vf64, a) - AJ_CONVERT(vf64, n) * AJ_CONVERT(vf64, b));
#endif
}

//@ aj_subtract_multiple_f64
/* Without a fused multiply-add, n must be below 2^26. */
AJ_INLINE vf64 aj_subtract_multiple_f64(vf64 a, vf64 n, vf64 b)
{
#if AJ_HAS_FMA
    return aj_fma_f64(-n, b, a);
#else
    vf64 high = (vf64)((vu64)b & ~(u64)0 << 27);
    return a - n * high - n * (b - high);
#endif
}

//@ aj_rem_$T for f32 f64
AJ_MATH v$T aj_rem_$T(v$T a, v$T b)
{
    const $T largest_quotient = $N == 32 ? 0x1p23 : AJ_HAS_FMA ? 0x1p52 : 0x1p25;
    v$T dividend = aj_abs_$T(a);
    v$T divisor = aj_abs_$T(b);
    v$T quotient = aj_trunc_$T(dividend / divisor);
    v$T rest = aj_subtract_multiple_$T(dividend, quotient, divisor);
    /* The quotient may have been rounded up to the next whole number. */
    rest = rest < 0 ? rest + divisor : rest;
    rest = dividend < divisor ? a : aj_times_sign_$T(rest, (v$U)a);

    v$I huge = (quotient > largest_quotient) & (divisor > 0);
    if (aj_any_$I(huge))
        rest = huge ? aj_rem_lanes_$T(a, b) : rest;
    return rest;
}
