/* exp, and the hyperbolic functions. */

//@ aj_exp_reduce_$T for f32 f64
/* Gives r with a = r + n log(2) and |r| <= log(2) / 2. `rounded` is n + aj_rounder. */
AJ_INLINE v$T aj_exp_reduce_$T(v$T a, v$T *rounded)
{
    /* The high part is so short that its product with n is exact. */
    const $T ln2_high = $N == 32 ? 0x1.62e4p-1 : 0x1.62e42fefa3p-1;
    const $T ln2_low = $N == 32 ? 1.4286068203094173e-6 : 0x1.3de6af278ece6p-42;
    *rounded = aj_mad_$T(a, ($T)1.4426950408889634, aj_rounder_$T);
    v$T n = *rounded - aj_rounder_$T;
    return aj_mad_$T(n, -ln2_low, aj_mad_$T(n, -ln2_high, a));
}

//@ aj_expm1_reduced_$T for f32 f64
/* exp(r) - 1, for |r| <= log(2) / 2. */
AJ_INLINE v$T aj_expm1_reduced_$T(v$T r)
{
    return aj_mad_$T(aj_exp_polynomial_$T(r), r * r, r);
}

//@ aj_exp_reduced_$T for f32 f64
AJ_INLINE v$T aj_exp_reduced_$T(v$T r)
{
    return aj_mad_$T(aj_mad_$T(aj_exp_polynomial_$T(r), r, 1), r, 1);
}

//@ aj_exp_lowest_$T aj_exp_highest_$T for f32 f64
/* Below the first, exp rounds to zero. Above the second, even half of it overflows. */
#define aj_exp_lowest_$T (($T)($N == 32 ? -104 : -746))
#define aj_exp_highest_$T (($T)($N == 32 ? 90 : 711))

//@ aj_exp_$T for f32 f64
AJ_MATH v$T aj_exp_$T(v$T a)
{
    /* Those that vanish are not computed, because a product that underflows stalls many CPUs. */
    v$I vanishes = a < aj_exp_lowest_$T;
    a = a > aj_exp_highest_$T ? aj_exp_highest_$T : a;
    v$T rounded;
    v$T r = aj_exp_reduce_$T((v$T)((v$I)a & ~vanishes), &rounded);
    return vanishes ? 0 : aj_scale_$T(aj_exp_reduced_$T(r), rounded);
}

//@ aj_half_exp_$T for f32 f64
/* exp(a) / 2 for a >= 0, also where exp(a) itself would overflow. */
AJ_INLINE v$T aj_half_exp_$T(v$T a)
{
    v$T rounded;
    v$T r = aj_exp_reduce_$T(a > aj_exp_highest_$T ? aj_exp_highest_$T : a, &rounded);
    return aj_scale_$T(aj_exp_reduced_$T(r), rounded - 1);
}

//@ aj_cosh_$T for f32 f64
AJ_MATH v$T aj_cosh_$T(v$T a)
{
    v$T half = aj_half_exp_$T(aj_abs_$T(a));
    return half + ($T)0.25 / half;
}

//@ aj_sinh_$T for f32 f64
AJ_MATH v$T aj_sinh_$T(v$T a)
{
    v$T size = aj_abs_$T(a);
    v$T square = a * a;
    v$T small = aj_mad_$T(aj_sinh_polynomial_$T(square), square * size, size);
    v$T half = aj_half_exp_$T(size);
    return aj_times_sign_$T(size < 1 ? small : half - ($T)0.25 / half, (v$U)a);
}

//@ aj_tanh_of_size_$T for f32 f64
/* Gives tanh(|a|), and in `slope` its derivative. The compiler merges the work of two calls. */
AJ_INLINE v$T aj_tanh_of_size_$T(v$T a, v$T *slope)
{
    /* Powers of two are scaled up by `one`, so that they stay normal until the slope is zero. */
    const $T headroom = $N == 32 ? 32 : 64;
    const $T one = $N == 32 ? 0x1p32 : 0x1p64;
    const $T inverse_root = $N == 32 ? 0x1p-16 : 0x1p-32;
    const $T saturation = $N == 32 ? 54 : 375;
    v$T size = aj_abs_$T(a);
    size = size > saturation ? saturation : size;

    /* exp(-2 |a|) = (1 + e) power / one. One part of log(2) is enough: its error is less than what
     * the last bit of a does. */
    const $T biased_rounder = aj_rounder_$T + aj_bias_$T + headroom;
    v$T rounded = aj_mad_$T(size, ($T)-2.8853900817779268, biased_rounder);
    v$T r = aj_mad_$T(rounded - biased_rounder, ($T)-0.6931471805599453, -(size + size));
    v$T power = (v$T)((v$U)rounded << aj_fraction_bits_$T);
    v$T e = aj_expm1_reduced_$T(r);

    v$T fall = aj_mad_$T(-e, power, one - power);
    v$T tanh = fall / (2 * one - fall);

    /* The slope is exp(-2 |a|) (1 + tanh)^2. */
    v$T rise = aj_mad_$T(tanh, inverse_root, inverse_root);
    *slope = aj_mad_$T(e, power, power) * (rise * rise);
    return tanh;
}

//@ aj_tanh_$T for f32 f64
AJ_MATH v$T aj_tanh_$T(v$T a)
{
    v$T slope;
    return aj_times_sign_$T(aj_tanh_of_size_$T(a, &slope), (v$U)a);
}

//@ aj_sech2_$T for f32 f64
AJ_MATH v$T aj_sech2_$T(v$T a)
{
    v$T slope;
    aj_tanh_of_size_$T(a, &slope);
    return slope;
}
