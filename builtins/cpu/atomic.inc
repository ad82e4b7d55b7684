/* Atomics on one cell. Each gives the value that it found there. */

//@ aj_update_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
/* The body of an atomic that replaces `old` with the expression `updated`. */
#define aj_update_$T(cell, updated)                                                              \
    $U seen = __atomic_load_n(($U *)cell, __ATOMIC_ACQUIRE);                                     \
    for (;;) {                                                                                   \
        $T old = __builtin_bit_cast($T, seen);                                                   \
        $U wanted = __builtin_bit_cast($U, ($T)(updated));                                       \
        if (wanted == seen || __atomic_compare_exchange_n(($U *)cell, &seen, wanted, 1,          \
                                                          __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))   \
            return old;                                                                          \
    }

//@ aj_atomic_load_$T for i8 i16 i32 i64 u8 u16 u32 u64 f32 f64
#define aj_atomic_load_$T(cell) \
    __builtin_bit_cast($T, __atomic_load_n(($U *)(cell), __ATOMIC_ACQUIRE))

//@ aj_atomic_add_$T for i8 i16 i32 i64 u8 u16 u32 u64
#define aj_atomic_add_$T(cell, b) __atomic_fetch_add(($T *)(cell), b, __ATOMIC_ACQ_REL)

//@ aj_atomic_and_$T aj_atomic_or_$T aj_atomic_xor_$T for i8 i16 i32 i64 u8 u16 u32 u64
#define aj_atomic_and_$T(cell, b) __atomic_fetch_and(($T *)(cell), b, __ATOMIC_ACQ_REL)
#define aj_atomic_or_$T(cell, b) __atomic_fetch_or(($T *)(cell), b, __ATOMIC_ACQ_REL)
#define aj_atomic_xor_$T(cell, b) __atomic_fetch_xor(($T *)(cell), b, __ATOMIC_ACQ_REL)

//@ aj_atomic_add_$T for f32 f64
static inline $T aj_atomic_add_$T(char *cell, $T b)
{
    aj_update_$T(cell, old + b)
}

//@ aj_atomic_min_$T aj_atomic_max_$T for i8 i16 i32 i64 u8 u16 u32 u64 f32 f64
static inline $T aj_atomic_min_$T(char *cell, $T b)
{
    aj_update_$T(cell, aj_scalar_min_$T(old, b))
}

static inline $T aj_atomic_max_$T(char *cell, $T b)
{
    aj_update_$T(cell, aj_scalar_max_$T(old, b))
}

//@ aj_atomic_add_$T aj_atomic_min_$T aj_atomic_max_$T for bf16 f16
static inline $T aj_atomic_add_$T(char *cell, $T b)
{
    aj_update_$T(cell, aj_$T_from_f32(aj_f32_from_$T(old) + aj_f32_from_$T(b))[0])
}

static inline $T aj_atomic_min_$T(char *cell, $T b)
{
    aj_update_$T(cell, aj_$T_from_f32(aj_min_f32(aj_f32_from_$T(old), aj_f32_from_$T(b)))[0])
}

static inline $T aj_atomic_max_$T(char *cell, $T b)
{
    aj_update_$T(cell, aj_$T_from_f32(aj_max_f32(aj_f32_from_$T(old), aj_f32_from_$T(b)))[0])
}

//@ aj_atomic_exchange_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
AJ_INLINE $T aj_atomic_exchange_$T(char *cell, $T b)
{
    $U seen = __atomic_exchange_n(($U *)cell, __builtin_bit_cast($U, b), __ATOMIC_ACQ_REL);
    return __builtin_bit_cast($T, seen);
}

//@ aj_atomic_cas_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
AJ_INLINE $T aj_atomic_cas_$T(char *cell, $T expected, $T desired)
{
    $U seen = __builtin_bit_cast($U, expected);
    __atomic_compare_exchange_n(($U *)cell, &seen, __builtin_bit_cast($U, desired), 0,
                                __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    return __builtin_bit_cast($T, seen);
}

//@ aj_defer_$T for f32 f64
AJ_INLINE void aj_defer_$T(aj_task *task, char *cell, $T amount)
{
    if (AJ_RARELY(task->next_add == task->end_of_adds))
        task->make_room(task);
    *task->next_add++ = (aj_add){(u64)cell + ($N == 64), amount};
}

//@ aj_defer_$T for i8 i16 i32 i64 u8 u16 u32 u64
/* Integers sum alike in any order. */
#define aj_defer_$T(task, cell, amount) aj_atomic_add_$T(cell, amount)

//@ aj_flush_$T for i8 i16 i32 i64 u8 u16 u32 u64 f32 f64
/* Adds a register's lanes to their cell. If nothing was ever added, there may be no such cell. */
static __attribute__((noinline)) void aj_flush_$T(aj_task *task, char *cell, v$T sums)
{
    $T sum = aj_sum_$T(sums);
    if (sum != 0)
        aj_defer_$T(task, cell, sum);
}

//@ aj_count_$T for i8 i16 i32 i64 u8 u16 u32 u64
/* The active lanes' atomic adds to one cell, in order, for the price of one. */
AJ_INLINE v$T aj_count_$T(char *cell, v$T b, vbool mask)
{
    aj_lanes_$T lanes = {AJ_CONVERT(v$I, mask) ? b : (v$T)0};
    $T total = 0;
    for (int lane = 0; lane < AJ_LANES; lane++) {
        $T added = lanes.at[lane];
        lanes.at[lane] = total;
        total += added;
    }
    return lanes.all + aj_atomic_add_$T(cell, total);
}
