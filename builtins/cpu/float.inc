/* The exact float operations on vectors, and tests of masks. */

//@ aj_select_$T for i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64
AJ_INLINE v$T aj_select_$T(v$I mask, v$T a, v$T b)
{
    return mask ? a : b;
}

//@ aj_mask_bits
/* One bit per lane, the first lane's lowest. */
AJ_INLINE u32 aj_mask_bits(vbool mask)
{
    u32 bits = 0;
#if defined(__AVX512F__)
    aj_each_part(vbool, bits |= (u32)__builtin_ia32_cvtd2mask512(aj_part_i32(mask)) << 16 * part);
#elif defined(__AVX2__)
    aj_each_part(vbool, bits |= (u32)__builtin_ia32_movmskps256(aj_part_f32(mask)) << 8 * part);
#elif defined(__SSE2__)
    aj_each_part(vbool, bits |= (u32)__builtin_ia32_movmskps(aj_part_f32(mask)) << 4 * part);
#else
#pragma unroll
    for (int lane = 0; lane < AJ_LANES; lane++)
        bits |= mask[lane] & (1u << lane);
#endif
    return bits;
}

//@ aj_any_i32
AJ_INLINE bool aj_any_i32(vi32 mask)
{
#if defined(__SSE2__)
    return aj_mask_bits(mask) != 0;
#else
    return __builtin_reduce_min(mask) != 0;
#endif
}

//@ aj_any_i64
AJ_INLINE bool aj_any_i64(vi64 mask)
{
    return aj_any_i32(AJ_CONVERT(vi32, mask));
}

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
