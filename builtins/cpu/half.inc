/* f16 is held as its bits, and only ever converted. */

//@ aj_halves
/* As many as there are f32s in a register. */
typedef i16 aj_halves __attribute__((vector_size(AJ_REGISTER / 2), may_alias));

//@ aj_f32_from_f16
#if defined(__F16C__)
AJ_HALF vf32 aj_f32_from_f16(vf16 a)
{
    typedef __fp16 halves AJ_VECTOR;
    return AJ_CONVERT(vf32, (halves)a);
}
#else
AJ_HALF vf32 aj_f32_from_f16(vf16 a)
{
    vu32 bits = AJ_CONVERT(vu32, a);
    vu32 size = (bits & 0x7fff) << 13;
    vu32 subnormal = (vu32)(AJ_CONVERT(vf32, (vi32)(bits & 0x3ff)) * 0x1p-24f);
    vu32 normal = size + ((127 - 15) << 23);
    vu32 result = size >= 0x7c00 << 13 ? size | 0x7f800000 : size < 0x400 << 13 ? subnormal : normal;
    return (vf32)(result | (bits & 0x8000) << 16);
}
#endif

//@ aj_f16_from_f32
#if defined(__F16C__)
AJ_HALF vf16 aj_f16_from_f32(vf32 a)
{
    vf16 result = 0;
    aj_halves *parts = (aj_halves *)&result;
#if defined(__AVX512F__)
    aj_each_part(vf32, parts[part] = __builtin_ia32_vcvtps2ph512_mask(aj_part_f32(a), 0, parts[part], -1));
#else
    aj_each_part(vf32, parts[part] = __builtin_ia32_vcvtps2ph256(aj_part_f32(a), 0));
#endif
    return result;
}
#else
AJ_HALF vf16 aj_f16_from_f32(vf32 a)
{
    vf32 size = aj_abs_f32(a);
    vu32 bits = (vu32)size;

    /* Floats from 0.5 on are spaced as subnormal f16s are, so the add does the rounding. */
    vu32 subnormal = (vu32)(size + 0.5f) - 0x3f000000;
    vu32 normal = (bits - ((127 - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    vu32 special = size != size ? (vu32)0x7e00 : (vu32)0x7c00;
    vu32 result = size < 0x1p-14f ? subnormal : size < 0x1p16f ? normal : special;
    return AJ_CONVERT(vf16, result | ((vu32)a >> 16 & 0x8000));
}
#endif

//@ aj_$T_from_f64 for f16 bf16
/* Rounding to odd on the way through f32 keeps the second rounding right. */
AJ_HALF v$T aj_$T_from_f64(vf64 a)
{
    const u64 dropped = (1ul << (52 - 23)) - 1;
    vu64 bits = (vu64)a;
    vu64 odd = (bits | ((bits & dropped) + dropped)) & ~dropped;
    return aj_$T_from_f32(AJ_CONVERT(vf32, (vf64)odd));
}

//@ aj_f32_from_bf16
AJ_INLINE vf32 aj_f32_from_bf16(vbf16 a)
{
    return (vf32)(AJ_CONVERT(vu32, a) << 16);
}

//@ aj_bf16_from_f32
AJ_INLINE vbf16 aj_bf16_from_f32(vf32 a)
{
    vu32 bits = (vu32)a;
    vu32 nearest_even = bits + 0x7fff + (bits >> 16 & 1);
    return AJ_CONVERT(vbf16, (a != a ? bits | 0x400000 : nearest_even) >> 16);
}
