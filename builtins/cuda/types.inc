/* Scalar types, and conversions between them. */

//@ aj_types
#define AJ_INLINE static __device__ __forceinline__
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef u16 f16, bf16;
typedef float f32;
typedef double f64;

//@ aj_bitcast
template <class To, class From> AJ_INLINE To aj_bitcast(From a)
{
    To result;
    memcpy(&result, &a, sizeof result);
    return result;
}

//@ aj_$T_from_bits for f32 f64
AJ_INLINE $T aj_$T_from_bits($U bits) { return aj_bitcast<$T>(bits); }

//@ aj_slot
/* A result of native code. */
template <class T> AJ_INLINE T aj_slot(const u64 *slot)
{
    T result;
    memcpy(&result, slot, sizeof result);
    return result;
}

//@ aj_aligned
template <int BYTES, class T> AJ_INLINE T *aj_aligned(T *address)
{
    return (T *)__builtin_assume_aligned(address, BYTES);
}

//@ aj_f32_from_f16
AJ_INLINE f32 aj_f32_from_f16(f16 a)
{
    f32 result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(a));
    return result;
}

//@ aj_f16_from_f32
AJ_INLINE f16 aj_f16_from_f32(f32 a)
{
    f16 result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(a));
    return result;
}

//@ aj_f16_from_f64
AJ_INLINE f16 aj_f16_from_f64(f64 a)
{
    f16 result;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(result) : "d"(a));
    return result;
}

//@ aj_$T_from_f32 for i32 u32
/* The instruction saturates, where a C++ cast is undefined. */
AJ_INLINE $T aj_$T_from_f32(f32 a)
{
    $T result;
    if constexpr (($T)-1 < 0)
        asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(result) : "f"(a));
    else
        asm("cvt.rzi.u32.f32 %0, %1;" : "=r"(result) : "f"(a));
    return result;
}

//@ aj_$T_from_f64 for i32 u32
AJ_INLINE $T aj_$T_from_f64(f64 a)
{
    $T result;
    if constexpr (($T)-1 < 0)
        asm("cvt.rzi.s32.f64 %0, %1;" : "=r"(result) : "d"(a));
    else
        asm("cvt.rzi.u32.f64 %0, %1;" : "=r"(result) : "d"(a));
    return a == a ? result : 0;
}

//@ aj_$T_from_f32 aj_$T_from_f64 for i64 u64
AJ_INLINE $T aj_$T_from_f64(f64 a)
{
    $T result;
    if constexpr (($T)-1 < 0)
        asm("cvt.rzi.s64.f64 %0, %1;" : "=l"(result) : "d"(a));
    else
        asm("cvt.rzi.u64.f64 %0, %1;" : "=l"(result) : "d"(a));
    return a == a ? result : 0;
}

AJ_INLINE $T aj_$T_from_f32(f32 a)
{
    $T result;
    if constexpr (($T)-1 < 0)
        asm("cvt.rzi.s64.f32 %0, %1;" : "=l"(result) : "f"(a));
    else
        asm("cvt.rzi.u64.f32 %0, %1;" : "=l"(result) : "f"(a));
    return a == a ? result : 0;
}

//@ aj_narrow_$T for i8 i16 u8 u16
AJ_INLINE $T aj_narrow_$T(i32 a)
{
    const i32 lowest = ($T)-1 < 0 ? -(1 << ($N - 1)) : 0;
    return min(max(a, lowest), lowest + (1 << $N) - 1);
}

//@ aj_$T_from_f32 for i8 i16 u8 u16
AJ_INLINE $T aj_$T_from_f32(f32 a) { return aj_narrow_$T(aj_i32_from_f32(a)); }

//@ aj_$T_from_f64 for i8 i16 u8 u16
AJ_INLINE $T aj_$T_from_f64(f64 a) { return aj_narrow_$T(aj_i32_from_f64(a)); }

//@ aj_f32_from_bf16
AJ_INLINE f32 aj_f32_from_bf16(bf16 a) { return __uint_as_float((u32)a << 16); }

//@ aj_bf16_from_f32
AJ_INLINE bf16 aj_bf16_from_f32(f32 a)
{
    u32 bits = __float_as_uint(a);
    return (a != a ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

//@ aj_bf16_from_f64
/* Rounding to odd on the way through f32 keeps the second rounding right. */
AJ_INLINE bf16 aj_bf16_from_f64(f64 a)
{
    f32 cut = __double2float_rz(a);
    return aj_bf16_from_f32(__uint_as_float(__float_as_uint(cut) | (cut != a)));
}
