/* The exact float operations. */

//@ aj_fma_$T for f32 f64
aj_register_$T aj_llvm_fma_$T(aj_register_$T, aj_register_$T, aj_register_$T) aj_intrinsic_$T("fma");

/* Rounds once. Without AJ_HAS_FMA that takes a library call per lane. */
AJ_INLINE v$T aj_fma_$T(v$T a, v$T b, v$T c)
{
    aj_each_part(v$T, aj_part_$T(a) = aj_llvm_fma_$T(aj_part_$T(a), aj_part_$T(b), aj_part_$T(c)));
    return a;
}

//@ aj_mad_$T for f32 f64
/* a * b + c, fused where the hardware can. */
AJ_INLINE v$T aj_mad_$T(v$T a, v$T b, v$T c)
{
#if AJ_HAS_FMA
    return aj_fma_$T(a, b, c);
#else
    return a * b + c;
#endif
}

//@ aj_abs_$T for f32 f64
AJ_INLINE v$T aj_abs_$T(v$T a)
{
    return (v$T)((v$U)a & (~($U)0 >> 1));
}

//@ aj_copysign_$T for f32 f64
AJ_INLINE v$T aj_copysign_$T(v$T a, v$T b)
{
    return (v$T)(((v$U)a & (~($U)0 >> 1)) | ((v$U)b & ~(~($U)0 >> 1)));
}

//@ aj_min_$T for f32 f64
AJ_INLINE v$T aj_min_$T(v$T a, v$T b)
{
    return b != b ? a : a < b ? a : b;
}

//@ aj_max_$T for f32 f64
AJ_INLINE v$T aj_max_$T(v$T a, v$T b)
{
    return b != b ? a : a > b ? a : b;
}

//@ aj_sqrt_$T for f32 f64
aj_register_$T aj_llvm_sqrt_$T(aj_register_$T) aj_intrinsic_$T("sqrt");

AJ_INLINE v$T aj_sqrt_$T(v$T a)
{
    aj_each_part(v$T, aj_part_$T(a) = aj_llvm_sqrt_$T(aj_part_$T(a)));
    return a;
}

//@ aj_norm_$T for f32 f64
AJ_INLINE v$T aj_norm_$T(v$T a, v$T b, v$T c)
{
    v$T sum = a * a + b * b + c * c;
    v$I tiny = sum < aj_least_squares_$T;
    v$I huge = sum == ($T)__builtin_inf();
    if (AJ_USUALLY(!aj_any_$I(tiny | huge)))
        return aj_sqrt_$T(sum);

    v$T scale = tiny ? (v$T)aj_norm_step_$T : huge ? (v$T)(1 / aj_norm_step_$T) : (v$T)1;
    a *= scale;
    b *= scale;
    c *= scale;
    return aj_sqrt_$T(a * a + b * b + c * c) / scale;
}

//@ aj_scalar_norm_$T for f32 f64
AJ_INLINE $T aj_scalar_norm_$T($T a, $T b, $T c)
{
    $T sum = a * a + b * b + c * c;
    if (AJ_USUALLY(sum >= aj_least_squares_$T && sum < ($T)__builtin_inf()))
        return aj_scalar_sqrt_$T(sum);
    return aj_norm_$T(a, b, c)[0];
}

//@ aj_rint_$T for f32 f64
aj_register_$T aj_llvm_rint_$T(aj_register_$T) aj_intrinsic_$T("rint");

AJ_INLINE v$T aj_rint_$T(v$T a)
{
#if defined(__SSE2__) && !defined(__SSE4_1__)
    /* Adding the least float whose spacing is one drops the fraction. */
    const $T whole = $N == 32 ? 0x1p23 : 0x1p52;
    v$T size = aj_abs_$T(a);
    return size < whole ? aj_copysign_$T(size + whole - whole, a) : a;
#else
    aj_each_part(v$T, aj_part_$T(a) = aj_llvm_rint_$T(aj_part_$T(a)));
    return a;
#endif
}

//@ aj_floor_$T for f32 f64
aj_register_$T aj_llvm_floor_$T(aj_register_$T) aj_intrinsic_$T("floor");

AJ_INLINE v$T aj_floor_$T(v$T a)
{
#if defined(__SSE2__) && !defined(__SSE4_1__)
    v$T nearest = aj_rint_$T(a);
    return nearest > a ? nearest - 1 : nearest;
#else
    aj_each_part(v$T, aj_part_$T(a) = aj_llvm_floor_$T(aj_part_$T(a)));
    return a;
#endif
}

//@ aj_ceil_$T for f32 f64
aj_register_$T aj_llvm_ceil_$T(aj_register_$T) aj_intrinsic_$T("ceil");

AJ_INLINE v$T aj_ceil_$T(v$T a)
{
#if defined(__SSE2__) && !defined(__SSE4_1__)
    return -aj_floor_$T(-a);
#else
    aj_each_part(v$T, aj_part_$T(a) = aj_llvm_ceil_$T(aj_part_$T(a)));
    return a;
#endif
}

//@ aj_trunc_$T for f32 f64
aj_register_$T aj_llvm_trunc_$T(aj_register_$T) aj_intrinsic_$T("trunc");

AJ_INLINE v$T aj_trunc_$T(v$T a)
{
#if defined(__SSE2__) && !defined(__SSE4_1__)
    return aj_copysign_$T(aj_floor_$T(aj_abs_$T(a)), a);
#else
    aj_each_part(v$T, aj_part_$T(a) = aj_llvm_trunc_$T(aj_part_$T(a)));
    return a;
#endif
}

//@ aj_round_$T for f32 f64
AJ_INLINE v$T aj_round_$T(v$T a)
{
    v$T whole = aj_trunc_$T(a);
    return aj_abs_$T(a - whole) >= ($T)0.5 ? whole + aj_copysign_$T(1, a) : whole;
}

//@ aj_scalar_fma_f32 aj_scalar_fma_f64
#define aj_scalar_fma_f32 __builtin_fmaf
#define aj_scalar_fma_f64 __builtin_fma

//@ aj_scalar_abs_f32 aj_scalar_abs_f64
#define aj_scalar_abs_f32 __builtin_fabsf
#define aj_scalar_abs_f64 __builtin_fabs

//@ aj_scalar_copysign_f32 aj_scalar_copysign_f64
#define aj_scalar_copysign_f32 __builtin_copysignf
#define aj_scalar_copysign_f64 __builtin_copysign

//@ aj_scalar_sqrt_f32 aj_scalar_sqrt_f64
#define aj_scalar_sqrt_f32 __builtin_sqrtf
#define aj_scalar_sqrt_f64 __builtin_sqrt

//@ aj_scalar_rint_f32 aj_scalar_rint_f64
#define aj_scalar_rint_f32 __builtin_rintf
#define aj_scalar_rint_f64 __builtin_rint

//@ aj_scalar_floor_f32 aj_scalar_floor_f64
#define aj_scalar_floor_f32 __builtin_floorf
#define aj_scalar_floor_f64 __builtin_floor

//@ aj_scalar_ceil_f32 aj_scalar_ceil_f64
#define aj_scalar_ceil_f32 __builtin_ceilf
#define aj_scalar_ceil_f64 __builtin_ceil

//@ aj_scalar_trunc_f32 aj_scalar_trunc_f64
#define aj_scalar_trunc_f32 __builtin_truncf
#define aj_scalar_trunc_f64 __builtin_trunc

//@ aj_scalar_round_f32 aj_scalar_round_f64
#define aj_scalar_round_f32 __builtin_roundf
#define aj_scalar_round_f64 __builtin_round

//@ aj_scalar_min_$T aj_scalar_max_$T for f32 f64
#define aj_scalar_min_$T(a, b) (b != b ? a : a < b ? a : b)
#define aj_scalar_max_$T(a, b) (b != b ? a : a > b ? a : b)
