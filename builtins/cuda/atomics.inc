/* Atomics. Each returns what the cell held. Those that the GPU lacks compare and swap. */

//@ aj_atomic_cas_$T for i32 i64 u32 u64 f32 f64
AJ_INLINE $T aj_atomic_cas_$T($T *cell, $T expected, $T desired)
{
    return aj_bitcast<$T>(atomicCAS(($U *)cell, aj_bitcast<$U>(expected), aj_bitcast<$U>(desired)));
}

//@ aj_atomic_cas_$T for i8 i16 u8 u16 bf16 f16
/* Swaps the word around the cell, and tries again when only its neighbours have changed. */
AJ_INLINE $T aj_atomic_cas_$T($T *cell, $T expected, $T desired)
{
    u32 place = (u64)cell & 3;
    u32 *word = (u32 *)((char *)cell - place);
    u32 change = (u32)($U)(expected ^ desired) << 8 * place;
    for (u32 seen = *(volatile u32 *)word;;) {
        $T held = seen >> 8 * place;
        if (held != expected)
            return held;
        u32 found = atomicCAS(word, seen, seen ^ change);
        if (found == seen)
            return held;
        seen = found;
    }
}

//@ aj_update_$T for i8 i16 u8 u16 bf16 f16 f32 f64
/* With CACHED, the first look may be stale, and so may the result: an update that it shows to be
 * needless counts as having come earlier. All threads can take such a look without queuing. */
template <bool CACHED = false, class Change> AJ_INLINE $T aj_update_$T($T *cell, Change change)
{
    for ($U seen = CACHED ? *($U *)cell : *(volatile $U *)cell;;) {
        $U wanted = aj_bitcast<$U, $T>(change(aj_bitcast<$T>(seen)));
        $U found = wanted == seen ? seen : aj_atomic_cas_$U(($U *)cell, seen, wanted);
        if (found == seen)
            return aj_bitcast<$T>(seen);
        seen = found;
    }
}

//@ aj_atomic_exchange_$T for i32 i64 u32 u64 f32 f64
AJ_INLINE $T aj_atomic_exchange_$T($T *cell, $T a)
{
    return aj_bitcast<$T>(atomicExch(($U *)cell, aj_bitcast<$U>(a)));
}

//@ aj_atomic_exchange_$T for i8 i16 u8 u16 bf16 f16
AJ_INLINE $T aj_atomic_exchange_$T($T *cell, $T a) { return aj_update_$T(cell, [=]($T) { return a; }); }

//@ aj_atomic_add_$T for i32 i64 u32 u64
AJ_INLINE $T aj_atomic_add_$T($T *cell, $T a) { return atomicAdd(($U *)cell, ($U)a); }

//@ aj_atomic_add_f32
AJ_INLINE f32 aj_atomic_add_f32(f32 *cell, f32 a) { return atomicAdd(cell, a); }

//@ aj_atomic_add_f64
#if __CUDA_ARCH__ < 600
AJ_INLINE f64 atomicAdd(f64 *cell, f64 a) { return aj_update_f64(cell, [=](f64 old) { return old + a; }); }
#endif
AJ_INLINE f64 aj_atomic_add_f64(f64 *cell, f64 a) { return atomicAdd(cell, a); }

//@ aj_atomic_add_$T for i8 i16 u8 u16
AJ_INLINE $T aj_atomic_add_$T($T *cell, $T a) { return aj_update_$T(cell, [=]($T old) { return old + a; }); }

//@ aj_atomic_add_$T for bf16 f16
AJ_INLINE $T aj_atomic_add_$T($T *cell, $T a)
{
    return aj_update_$T(cell, [=]($T old) {
        return aj_$T_from_f32(aj_f32_from_$T(old) + aj_f32_from_$T(a));
    });
}

//@ aj_atomic_min_$T aj_atomic_max_$T for i32 i64 u32 u64
AJ_INLINE $T aj_atomic_min_$T($T *cell, $T a) { return atomicMin(cell, a); }
AJ_INLINE $T aj_atomic_max_$T($T *cell, $T a) { return atomicMax(cell, a); }

//@ aj_offer_bytes
/* Raises each byte of each cell to that of its word. The maximum of whole words may displace greater
 * bytes, and the thread that does so offers those again. */
template <int N> AJ_INLINE void aj_offer_bytes(u32 *const (&cells)[N], const u32 (&words)[N])
{
    u32 held[N], offered[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        held[i] = words[i] ? *cells[i] : 0; /* any value that it has had will do */
#pragma unroll
    for (int i = 0; i < N; i++)
        offered[i] = __vmaxu4(words[i], held[i]);
    for (bool again = true; again;) {
#pragma unroll
        for (int i = 0; i < N; i++)
            held[i] = offered[i] != held[i] ? atomicMax(cells[i], offered[i]) : held[i];
        again = false;
#pragma unroll
        for (int i = 0; i < N; i++) {
            u32 displaced = held[i];
            held[i] = max(offered[i], displaced);
            offered[i] = __vmaxu4(offered[i], displaced);
            again |= offered[i] != held[i];
        }
    }
}

//@ aj_atomic_min_$T for i8 i16 u8 u16 f32 f64
template <bool CACHED = false> AJ_INLINE $T aj_atomic_min_$T($T *cell, $T a)
{
    return aj_update_$T<CACHED>(cell, [=]($T old) { return aj_min_$T(old, a); });
}

//@ aj_atomic_max_$T for i8 i16 u8 u16 f32 f64
template <bool CACHED = false> AJ_INLINE $T aj_atomic_max_$T($T *cell, $T a)
{
    return aj_update_$T<CACHED>(cell, [=]($T old) { return aj_max_$T(old, a); });
}

//@ aj_atomic_min_$T for bf16 f16
AJ_INLINE $T aj_atomic_min_$T($T *cell, $T a)
{
    return aj_update_$T(cell, [=]($T old) {
        return aj_$T_from_f32(fminf(aj_f32_from_$T(old), aj_f32_from_$T(a)));
    });
}

//@ aj_atomic_max_$T for bf16 f16
AJ_INLINE $T aj_atomic_max_$T($T *cell, $T a)
{
    return aj_update_$T(cell, [=]($T old) {
        return aj_$T_from_f32(fmaxf(aj_f32_from_$T(old), aj_f32_from_$T(a)));
    });
}

//@ aj_atomic_and_$T aj_atomic_or_$T aj_atomic_xor_$T for i32 i64 u32 u64
AJ_INLINE $T aj_atomic_and_$T($T *cell, $T a) { return atomicAnd(($U *)cell, ($U)a); }
AJ_INLINE $T aj_atomic_or_$T($T *cell, $T a) { return atomicOr(($U *)cell, ($U)a); }
AJ_INLINE $T aj_atomic_xor_$T($T *cell, $T a) { return atomicXor(($U *)cell, ($U)a); }

//@ aj_atomic_and_$T aj_atomic_or_$T aj_atomic_xor_$T for i8 i16 u8 u16
AJ_INLINE $T aj_atomic_and_$T($T *cell, $T a) { return aj_update_$T(cell, [=]($T old) { return old & a; }); }
AJ_INLINE $T aj_atomic_or_$T($T *cell, $T a) { return aj_update_$T(cell, [=]($T old) { return old | a; }); }
AJ_INLINE $T aj_atomic_xor_$T($T *cell, $T a) { return aj_update_$T(cell, [=]($T old) { return old ^ a; }); }

//@ aj_update_bool
/* Any byte but zero is true. */
template <class Change> AJ_INLINE bool aj_update_bool(bool *cell, Change change)
{
    return aj_update_u8((u8 *)cell, [=](u8 old) { return change(old != 0); });
}

//@ aj_atomic_and_bool aj_atomic_or_bool aj_atomic_xor_bool aj_atomic_exchange_bool aj_atomic_cas_bool
AJ_INLINE bool aj_atomic_and_bool(bool *cell, bool a) { return aj_update_bool(cell, [=](bool old) { return old && a; }); }
AJ_INLINE bool aj_atomic_or_bool(bool *cell, bool a) { return aj_update_bool(cell, [=](bool old) { return old || a; }); }
AJ_INLINE bool aj_atomic_xor_bool(bool *cell, bool a) { return aj_update_bool(cell, [=](bool old) { return old != a; }); }
AJ_INLINE bool aj_atomic_exchange_bool(bool *cell, bool a) { return aj_update_bool(cell, [=](bool) { return a; }); }
AJ_INLINE bool aj_atomic_cas_bool(bool *cell, bool expected, bool desired)
{
    return aj_update_bool(cell, [=](bool old) { return old == expected ? desired : old; });
}
