/* Integer operations and conversions. A macro serves scalars and vectors alike; its arguments are
 * names or constants. */

//@ aj_min_$T aj_max_$T for i8 i16 i32 i64 u8 u16 u32 u64
/* Clang takes long to see a chain of these in selects. */
#define aj_min_$T(a, b) __builtin_elementwise_min((v$T)(a), (v$T)(b))
#define aj_max_$T(a, b) __builtin_elementwise_max((v$T)(a), (v$T)(b))

//@ aj_scalar_min_$T aj_scalar_max_$T for i8 i16 i32 i64 u8 u16 u32 u64
#define aj_scalar_min_$T(a, b) ((a) < (b) ? (a) : (b))
#define aj_scalar_max_$T(a, b) ((a) > (b) ? (a) : (b))

//@ aj_abs_$T aj_scalar_abs_$T for i8 i16 i32 i64 u8 u16 u32 u64
#define aj_abs_$T(a) ((a) < 0 ? -(a) : (a))
#define aj_scalar_abs_$T aj_abs_$T

//@ aj_shl_$T aj_shr_$T aj_scalar_shl_$T aj_scalar_shr_$T for i8 i16 i32 i64 u8 u16 u32 u64
#define aj_shl_$T(a, b) ((a) << ((b) & ($T)($N - 1)))
#define aj_shr_$T(a, b) ((a) >> ((b) & ($T)($N - 1)))
#define aj_scalar_shl_$T aj_shl_$T
#define aj_scalar_shr_$T aj_shr_$T

//@ aj_scalar_div_$T for i8 i16 i32 i64 u8 u16 u32 u64
/* The hardware traps on zero, and on the least signed integer over -1. */
AJ_INLINE $T aj_scalar_div_$T($T a, $T b)
{
    return b == 0 ? 0 : b < 0 && b == -1 ? -a : a / b;
}

//@ aj_scalar_rem_$T for i8 i16 i32 i64 u8 u16 u32 u64
AJ_INLINE $T aj_scalar_rem_$T($T a, $T b)
{
    return b == 0 ? 0 : a - aj_scalar_div_$T(a, b) * b;
}

//@ aj_div_$T for i8 i16 i32 u8 u16 u32
/* No vector unit divides integers, but a quotient in f64 truncates to the right one. */
AJ_INLINE v$T aj_div_$T(v$T a, v$T b)
{
    v$I negates = (b < 0) & (b == ($T)-1);
    v$T divisor = (b == 0) | negates ? (v$T)1 : b;
    v$T quotient = AJ_CONVERT(v$T, AJ_CONVERT(vf64, a) / AJ_CONVERT(vf64, divisor));
    return b == 0 ? (v$T)0 : negates ? -a : quotient;
}

//@ aj_div_$T for i64 u64
AJ_INLINE v$T aj_div_$T(v$T a, v$T b)
{
    aj_lanes_$T result = {a};
    aj_lanes_$T divisor = {b};
    for (int lane = 0; lane < AJ_LANES; lane++)
        result.at[lane] = aj_scalar_div_$T(result.at[lane], divisor.at[lane]);
    return result.all;
}

//@ aj_rem_$T for i8 i16 i32 i64 u8 u16 u32 u64
AJ_INLINE v$T aj_rem_$T(v$T a, v$T b)
{
    /* A periodic index is seldom more than one period out. */
    v$T once = a < b ? a : a - b;
    if (!aj_any_i32(AJ_CONVERT(vi32, (a < 0) | (b <= 0) | (once >= b))))
        return once;
    return b == 0 ? (v$T)0 : a - aj_div_$T(a, b) * b;
}

//@ aj_scalar_saturate
/* From a float to the integers in [low, high), of which the last is `largest`. NaN gives zero. */
#define aj_scalar_saturate(type, a, low, high, largest) \
    (a >= high ? largest : (type)(a > low ? a : a == a ? low : 0))

//@ aj_saturate
#define aj_saturate(type, mask_type, a, low, high, largest) \
    (AJ_CONVERT(mask_type, a >= high)                       \
         ? (type)largest                                    \
         : AJ_CONVERT(type, a < high ? (a > low ? a : (__typeof__(a))low) : (__typeof__(a))0))
