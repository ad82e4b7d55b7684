/* Taking floats apart and putting them together: what the math functions share.
 *
 * Every function in this folder is within 4 ulp for every argument, with or without fused
 * multiply-add. No lane's result depends on another lane: a branch only skips work that no lane
 * would select. */

//@ aj_fraction_bits_$T aj_bias_$T aj_rounder_$T aj_infinity_$T aj_nan_$T for f32 f64
#define aj_fraction_bits_$T ($N == 32 ? 23 : 52)
#define aj_bias_$T ($N == 32 ? 127 : 1023)
#define aj_infinity_$T (($T)__builtin_inf())
#define aj_nan_$T (($T)__builtin_nan(""))

/* Adding this rounds a number to an integer, and leaves that integer in the sum's low bits. */
#define aj_rounder_$T (($T)($N == 32 ? 0x1.8p23 : 0x1.8p52))

//@ aj_times_sign_$T for f32 f64
/* a, negated where the top bit of `sign` is set. */
AJ_INLINE v$T aj_times_sign_$T(v$T a, v$U sign)
{
    return (v$T)((v$U)a ^ (sign & ($U)1 << ($N - 1)));
}

//@ aj_scale_$T for f32 f64
/* a * 2^n, for `rounded` = n + aj_rounder. */
AJ_INLINE v$T aj_scale_$T(v$T a, v$T rounded)
{
#if AJ_REGISTER == 64 && defined(__AVX512F__)
    enum { ALL_LANES = -1, CURRENT_ROUNDING = 4 };
    v$T n = rounded - aj_rounder_$T;
#if $N == 32
#define AJ_SCALE_$N __builtin_ia32_scalefps512_mask
#else
#define AJ_SCALE_$N __builtin_ia32_scalefpd512_mask
#endif
    aj_each_part(v$T, aj_part_$T(a) = AJ_SCALE_$N(aj_part_$T(a), aj_part_$T(n), aj_part_$T(a),
                                                  ALL_LANES, CURRENT_ROUNDING));
    return a;
#else
    /* Two factors reach subnormal and infinite results. */
    v$U exponents = (v$U)rounded + 2 * aj_bias_$T;
    v$U first = exponents >> 1;
    v$U second = exponents - first;
    return a * (v$T)(first << aj_fraction_bits_$T) * (v$T)(second << aj_fraction_bits_$T);
#endif
}

//@ aj_split_$T for f32 f64
/* Gives m in [sqrt(1/2), sqrt(2)) with a = m * 2^exponent, for a positive and finite. */
AJ_INLINE v$T aj_split_$T(v$T a, v$T *exponent)
{
    const $T least_normal = $N == 32 ? 0x1p-126 : 0x1p-1022;
    const $U root_half = __builtin_bit_cast($U, ($T)0.7071067811865476);
    const $U one = ($U)aj_bias_$T << aj_fraction_bits_$T;
    const $U fraction_mask = (($U)1 << aj_fraction_bits_$T) - 1;

    v$I subnormal = a < least_normal;
    v$U bits = (v$U)(subnormal ? a * ($T)0x1p64 : a) + (one - root_half);
    v$T biased = (v$T)(bits >> aj_fraction_bits_$T | __builtin_bit_cast($U, aj_rounder_$T));
    v$T offset = aj_rounder_$T + aj_bias_$T;
    *exponent = biased - (subnormal ? offset + 64 : offset);
    return (v$T)((bits & fraction_mask) + root_half);
}

//@ aj_product_error_$T for f32 f64
/* a * b - product, where `product` is a * b rounded. */
AJ_INLINE v$T aj_product_error_$T(v$T a, v$T b, v$T product)
{
#if AJ_HAS_FMA
    return aj_fma_$T(a, b, -product);
#else
    const $U upper_half = ~($U)0 << ($N == 32 ? 12 : 27);
    v$T a_high = (v$T)((v$U)a & upper_half);
    v$T b_high = (v$T)((v$U)b & upper_half);
    v$T a_low = a - a_high;
    v$T b_low = b - b_high;
    return a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
#endif
}
