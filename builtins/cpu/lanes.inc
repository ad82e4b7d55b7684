/* Masks, and what the lanes of a vector do together. */

//@ aj_select_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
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

//@ aj_iota
static const union {
    i32 at[32];
    vi32 all;
} aj_lane_numbers = {{0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                      16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31}};
#define aj_iota aj_lane_numbers.all

//@ aj_all
#if defined(__SSE2__)
#define aj_all(mask) (aj_mask_bits(mask) == ~0u >> (32 - AJ_LANES))
#else
#define aj_all(mask) (__builtin_reduce_max(mask) != 0)
#endif

//@ aj_first_lane
#define aj_first_lane(mask) __builtin_ctz(aj_mask_bits(mask))

//@ aj_each_lane
#define aj_each_lane(mask)                                                           \
    for (u32 left = aj_mask_bits(mask), lane; left && (lane = __builtin_ctz(left), 1); \
         left &= left - 1)

//@ aj_lanes_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
/* A loop that indexed the vector itself would spill it again on every trip. */
typedef union {
    v$T all;
    $T at[AJ_LANES];
} aj_lanes_$T;

//@ aj_sum_$T for i8 i16 i32 i64 u8 u16 u32 u64 f32 f64
AJ_INLINE $T aj_sum_$T(v$T a)
{
#if AJ_LANES == 32
    __auto_type sixteen = a.lo + a.hi;
#elif AJ_LANES == 16
    v$T sixteen = a;
#endif
#if AJ_LANES >= 16
    __auto_type eight = sixteen.lo + sixteen.hi;
#elif AJ_LANES == 8
    v$T eight = a;
#endif
#if AJ_LANES >= 8
    __auto_type four = eight.lo + eight.hi;
#else
    v$T four = a;
#endif
    __auto_type two = four.lo + four.hi;
    return two[0] + two[1];
}

//@ aj_lane_max_$T for i8 i16 i32 i64
AJ_INLINE $T aj_lane_max_$T(v$T a, vbool mask)
{
    a = AJ_CONVERT(v$I, mask) ? a : (v$T)($T)(1ul << ($N - 1));
    return __builtin_reduce_max(a);
}
