/* The integer operations, each defined for every input. */

//@ aj_in_32_bits
/* Keeps a 16-bit result from being computed in 16 bits, where ptxas 13.0 gives 32768 for the
 * negation of -32768. */
AJ_INLINE u32 aj_in_32_bits(u32 a)
{
    asm("" : "+r"(a));
    return a;
}

//@ aj_negate_$T for i8 i16 u8 u16
AJ_INLINE $T aj_negate_$T($T a) { return aj_in_32_bits(-(u32)a); }

//@ aj_negate_$T for i32 i64 u32 u64
AJ_INLINE $T aj_negate_$T($T a) { return -($U)a; }

//@ aj_div_$T for i8 i16 i32 i64
AJ_INLINE $T aj_div_$T($T a, $T b) { return b == 0 ? 0 : b == -1 ? aj_negate_$T(a) : a / b; }

//@ aj_rem_$T for i8 i16 i32 i64
AJ_INLINE $T aj_rem_$T($T a, $T b) { return b == 0 || b == -1 ? 0 : a % b; }

//@ aj_div_$T for u8 u16 u32 u64
AJ_INLINE $T aj_div_$T($T a, $T b) { return b ? a / b : 0; }

//@ aj_rem_$T for u8 u16 u32 u64
AJ_INLINE $T aj_rem_$T($T a, $T b) { return b ? a % b : 0; }

//@ aj_abs_$T for i8 i16 i32 i64 u8 u16 u32 u64
AJ_INLINE $T aj_abs_$T($T a) { return a < 0 ? aj_negate_$T(a) : a; }

//@ aj_min_$T for i8 i16 i32 i64 u8 u16 u32 u64
AJ_INLINE $T aj_min_$T($T a, $T b) { return a < b ? a : b; }

//@ aj_max_$T for i8 i16 i32 i64 u8 u16 u32 u64
AJ_INLINE $T aj_max_$T($T a, $T b) { return a < b ? b : a; }

//@ aj_not_$T for i8 i16 i32 i64 u8 u16 u32 u64
AJ_INLINE $T aj_not_$T($T a) { return ~a; }

//@ aj_not_bool
AJ_INLINE bool aj_not_bool(bool a) { return !a; }

//@ aj_shl_$T for i8 i16 i32 i64 u8 u16 u32 u64
AJ_INLINE $T aj_shl_$T($T a, $T b) { return ($U)a << (b & ($N - 1)); }

//@ aj_shr_$T for i8 i16 i32 i64 u8 u16 u32 u64
AJ_INLINE $T aj_shr_$T($T a, $T b) { return a >> (b & ($N - 1)); }

//@ aj_wrap_$T for i32 i64
AJ_INLINE $T aj_wrap_$T($T index, $T extent) { return index < 0 ? index + extent : index; }

//@ aj_divide
AJ_INLINE u32 aj_divide(u32 n, u32 multiplier, u32 shift)
{
    return (n + __umulhi(n, multiplier)) >> shift;
}

//@ aj_is_reached
/* Whether an index that grows by `step` on each trip goes just so far in fewer than `trips`. */
AJ_INLINE bool aj_is_reached(i32 distance, i32 step, i32 trips)
{
    return (i64)distance % step == 0 && (i64)distance / step > 0 && (i64)distance / step < trips;
}
