/* Loads and stores that leave the memory of inactive lanes untouched. Those lanes load zero.
 * `whole` is true only if every lane is active. Without AVX-512 that is worth a branch, since AMD's
 * CPUs take many cycles over AVX2's masked moves. */

//@ aj_unaligned_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
typedef v$T aj_unaligned_$T __attribute__((aligned(1)));

//@ aj_copy_lanes
/* Copies the scalars of `size` bytes whose bits are set in `lanes`. */
static __attribute__((noinline)) void aj_copy_lanes(char *to, const char *from, u32 lanes, u32 size)
{
    for (; lanes; lanes &= lanes - 1) {
        u32 at = __builtin_ctz(lanes) * size;
        if (size == 4)
            *(u32 *)(to + at) = *(u32 *)(from + at);
        else if (size == 8)
            *(u64 *)(to + at) = *(u64 *)(from + at);
        else if (size == 2)
            *(u16 *)(to + at) = *(u16 *)(from + at);
        else
            to[at] = from[at];
    }
}

//@ aj_load_part_i32 aj_store_part_i32
#if defined(__AVX512F__)
#define aj_load_part_i32(from, mask) \
    __builtin_ia32_loaddqusi512_mask(from, (aj_register_i32){0}, __builtin_ia32_cvtd2mask512(mask))
#define aj_store_part_i32(to, a, mask) \
    __builtin_ia32_storedqusi512_mask(to, a, __builtin_ia32_cvtd2mask512(mask))
#else
#define aj_load_part_i32(from, mask) __builtin_ia32_maskloadd256(from, mask)
#define aj_store_part_i32(to, a, mask) __builtin_ia32_maskstored256(to, mask, a)
#endif

//@ aj_load_part_i64 aj_store_part_i64
#if defined(__AVX512F__)
#define aj_load_part_i64(from, mask) \
    __builtin_ia32_loaddqudi512_mask(from, (aj_register_i64){0}, __builtin_ia32_cvtq2mask512(mask))
#define aj_store_part_i64(to, a, mask) \
    __builtin_ia32_storedqudi512_mask(to, a, __builtin_ia32_cvtq2mask512(mask))
#else
#define aj_load_part_i64(from, mask) __builtin_ia32_maskloadq256(from, mask)
#define aj_store_part_i64(to, a, mask) __builtin_ia32_maskstoreq256(to, mask, a)
#endif

//@ aj_load_$T for i32 i64 u32 u64 f32 f64
#if defined(__AVX2__)
AJ_INLINE v$T aj_load_$T(const char *from, vbool mask, bool whole)
{
#if !defined(__AVX512F__)
    if (!AJ_RARELY(!whole))
        return *(aj_unaligned_$T *)from;
#endif
    v$I result = AJ_CONVERT(v$I, mask);
    aj_each_part(v$I, aj_part_$I(result) = (aj_register_$I)aj_load_part_$I(
                          (void *)(from + part * AJ_REGISTER), aj_part_$I(result)));
    return (v$T)result;
}
#else
#define aj_load_$T(from, mask, whole) (v$T)aj_load_by_lane_$I(from, mask, whole)
#endif

//@ aj_store_$T for i32 i64 u32 u64 f32 f64
#if defined(__AVX2__)
AJ_INLINE void aj_store_$T(char *to, v$T a, vbool mask, bool whole)
{
#if !defined(__AVX512F__)
    if (!AJ_RARELY(!whole)) {
        *(aj_unaligned_$T *)to = a;
        return;
    }
#endif
    v$I lanes = AJ_CONVERT(v$I, mask);
    aj_each_part(v$I, aj_store_part_$I((void *)(to + part * AJ_REGISTER), aj_part_$I(a),
                                       aj_part_$I(lanes)));
}
#else
#define aj_store_$T(to, a, mask, whole) aj_store_by_lane_$I(to, (v$I)(a), mask, whole)
#endif

//@ aj_load_$T aj_store_$T for i8 i16 u8 u16 bf16 f16
#if defined(__AVX512BW__)
typedef $I aj_narrow_$T __attribute__((vector_size(64)));
typedef union {
    aj_narrow_$T whole;
    v$T used;
} aj_padded_$T;

AJ_INLINE v$T aj_load_$T(const char *from, vbool mask, bool whole)
{
    aj_padded_$T result = {0};
#if $N == 8
    result.whole = __builtin_ia32_loaddquqi512_mask((void *)from, result.whole, aj_mask_bits(mask));
#else
    result.whole = __builtin_ia32_loaddquhi512_mask((void *)from, result.whole, aj_mask_bits(mask));
#endif
    return result.used;
}

AJ_INLINE void aj_store_$T(char *to, v$T a, vbool mask, bool whole)
{
    aj_padded_$T padded = {0};
    padded.used = a;
#if $N == 8
    __builtin_ia32_storedquqi512_mask((void *)to, padded.whole, aj_mask_bits(mask));
#else
    __builtin_ia32_storedquhi512_mask((void *)to, padded.whole, aj_mask_bits(mask));
#endif
}
#else
#define aj_load_$T(from, mask, whole) (v$T)aj_load_by_lane_$I(from, mask, whole)
#define aj_store_$T(to, a, mask, whole) aj_store_by_lane_$I(to, (v$I)(a), mask, whole)
#endif

//@ aj_load_by_lane_$T aj_store_by_lane_$T for i8 i16 i32 i64
#if !defined(__AVX512BW__)
AJ_EMULATED v$T aj_load_by_lane_$T(const char *from, vbool mask, bool whole)
{
    if (!AJ_RARELY(!whole))
        return *(aj_unaligned_$T *)from;
    v$T result = 0;
    aj_copy_lanes((char *)&result, from, aj_mask_bits(mask), sizeof($T));
    return result;
}

AJ_EMULATED void aj_store_by_lane_$T(char *to, v$T a, vbool mask, bool whole)
{
    if (!AJ_RARELY(!whole)) {
        *(aj_unaligned_$T *)to = a;
        return;
    }
    v$T spilled = a;
    aj_copy_lanes(to, (char *)&spilled, aj_mask_bits(mask), sizeof($T));
}
#endif

//@ aj_load_tile_$T aj_store_tile_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
/* The memory around a tile is the worker's own, so idle lanes may read it and write it back. */
AJ_INLINE v$T aj_load_tile_$T(const char *from, vbool mask)
{
    return (v$T)(*(aj_unaligned_$I *)from & AJ_CONVERT(v$I, mask));
}

AJ_INLINE void aj_store_tile_$T(char *to, v$T a, vbool mask)
{
#if defined(__AVX512F__)
    aj_store_$T(to, a, mask, 0);
#else
    aj_unaligned_$I *cells = (aj_unaligned_$I *)to;
    *cells = AJ_CONVERT(v$I, mask) ? (v$I)a : *cells;
#endif
}

//@ aj_stream_$T for i32 i64 u32 u64 f32 f64
/* A store that bypasses the caches if the launch would overflow them anyway. */
#if defined(__AVX2__)
#define aj_stream_$T(to, a, mask, whole)                          \
    if (task->streams && (whole) && (u64)(to) % sizeof(v$T) == 0) \
        __builtin_nontemporal_store(a, (v$T *)(to));              \
    else                                                          \
        aj_store_$T(to, a, mask, whole)
#else
#define aj_stream_$T aj_store_$T
#endif

//@ aj_end_streams
/* Without this, other threads might see those stores late. */
#if defined(__AVX2__)
#define aj_end_streams() if (task->streams) __builtin_ia32_sfence()
#else
#define aj_end_streams()
#endif

//@ aj_add_to_$T for i8 i16 i32 i64 u8 u16 u32 u64 f32 f64
AJ_INLINE void aj_add_to_$T(char *to, v$T a, vbool mask, bool whole)
{
    aj_store_$T(to, aj_load_$T(to, mask, whole) + a, mask, whole);
}

//@ aj_add_nonzero_$T for i8 i16 i32 i64 u8 u16 u32 u64 f32 f64
/* Where nothing is added, there may be no cell. */
AJ_INLINE void aj_add_nonzero_$T(char *to, v$T a)
{
    vbool mask = AJ_CONVERT(vbool, a != 0);
    if (aj_any_i32(mask))
        aj_add_to_$T(to, a, mask, aj_all(mask));
}

//@ aj_gather_wide_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
AJ_INLINE v$T aj_gather_wide_$T(const char *from, vi64 offsets, vbool mask)
{
    aj_lanes_i64 places = {offsets};
    aj_lanes_$T result = {0};
    aj_each_lane(mask) result.at[lane] = *($T *)(from + places.at[lane]);
    return result.all;
}

//@ aj_gather_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
AJ_INLINE v$T aj_gather_$T(const char *from, vi32 offsets, vbool mask)
{
#if defined(__AVX2__) && $N >= 32
    typedef i32 places __attribute__((vector_size(AJ_REGISTER * 32 / $N)));
    v$I result = AJ_CONVERT(v$I, mask);
    aj_each_part(v$I, aj_part_$I(result) = (aj_register_$I)aj_gather_part_$I(
                          (void *)from, ((places *)&offsets)[part], aj_part_$I(result)));
    return (v$T)result;
#else
    aj_lanes_i32 places = {offsets};
    aj_lanes_$T result = {0};
    aj_each_lane(mask) result.at[lane] = *($T *)(from + places.at[lane]);
    return result.all;
#endif
}

//@ aj_gather_unrolled_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
/* Idle lanes read at offset 0. Many CPUs take longer over AVX2's gather than over these loads. */
AJ_INLINE v$T aj_gather_unrolled_$T(const char *from, vi32 offsets, vbool mask)
{
    aj_lanes_i32 places = {offsets & mask};
    aj_keep_in_memory(places);
    v$T result;
#pragma unroll
    for (int lane = 0; lane < AJ_LANES; lane++)
        result[lane] = *($T *)(from + places.at[lane]);
    return result;
}

//@ aj_load_spaced_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
/* Cells a constant `step` apart, as in a tile's column, for all lanes. */
AJ_INLINE v$T aj_load_spaced_$T(const char *from, i32 step)
{
    v$T result;
#pragma unroll
    for (int lane = 0; lane < AJ_LANES; lane++)
        result[lane] = (($T *)from)[lane * step];
    return result;
}

//@ aj_store_spaced_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
AJ_INLINE void aj_store_spaced_$T(char *to, i32 step, v$T a, vbool mask)
{
    if (!aj_all(mask))
        return aj_scatter_$T(to, aj_iota * step * (i32)sizeof($T), a, mask);
#pragma unroll
    for (int lane = 0; lane < AJ_LANES; lane++)
        (($T *)to)[lane * step] = a[lane];
}

//@ aj_keep_in_memory
/* Loading each lane of a vector is quicker than extracting it. */
#define aj_keep_in_memory(lanes) __asm__("" : "+m"(lanes))

//@ aj_gather_part_i32
#if defined(__AVX512F__)
#define aj_gather_part_i32(from, offsets, mask)                       \
    __builtin_ia32_gathersiv16si((aj_register_i32){0}, from, offsets, \
                                 __builtin_ia32_cvtd2mask512(mask), 1)
#else
#define aj_gather_part_i32(from, offsets, mask) \
    __builtin_ia32_gatherd_d256((aj_register_i32){0}, from, offsets, mask, 1)
#endif

//@ aj_gather_part_i64
#if defined(__AVX512F__)
#define aj_gather_part_i64(from, offsets, mask)                      \
    __builtin_ia32_gathersiv8di((aj_register_i64){0}, from, offsets, \
                                __builtin_ia32_cvtq2mask512(mask), 1)
#else
#define aj_gather_part_i64(from, offsets, mask) \
    __builtin_ia32_gatherd_q256((aj_register_i64){0}, from, offsets, mask, 1)
#endif

//@ aj_scatter_$T for i8 i16 i32 i64 u8 u16 u32 u64 bf16 f16 f32 f64
AJ_INLINE void aj_scatter_$T(char *to, vi32 offsets, v$T a, vbool mask)
{
    aj_lanes_i32 places = {offsets};
    aj_lanes_$T values = {a};
    aj_each_lane(mask) *($T *)(to + places.at[lane]) = values.at[lane];
}

//@ aj_is_run
/* Whether the active lanes' offsets are the first lane's plus multiples of `distance`. */
AJ_INLINE bool aj_is_run(vi32 offsets, i32 distance, vbool mask)
{
    return !aj_any_i32(mask & (offsets - aj_iota * distance != offsets[0]));
}

//@ aj_never_wraps
/* Whether no index is negative, if the lanes count up from this one. */
#define aj_never_wraps(first) ((u32)(first) <= 0x7fffffff - AJ_LANES)

//@ aj_block aj_join_blocks
typedef i32 aj_block __attribute__((vector_size(16), aligned(1), may_alias));

/* A register whose block number n is `block(n)`. */
#define AJ_TWO_BLOCKS(block, n) AJ_SHUFFLE(block(n), block(n + 1), 0, 1, 2, 3, 4, 5, 6, 7)
#if AJ_REGISTER == 16
#define aj_join_blocks(block) block(0)
#elif AJ_REGISTER == 32
#define aj_join_blocks(block) AJ_TWO_BLOCKS(block, 0)
#else
#define aj_join_blocks(block)                                                                      \
    AJ_SHUFFLE(AJ_TWO_BLOCKS(block, 0), AJ_TWO_BLOCKS(block, 2), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, \
               11, 12, 13, 14, 15)
#endif

//@ aj_load_blocks_$T for i32 i64 u32 u64 f32 f64
/* For a vector whose blocks of 16 bytes lie `distance` apart in memory. */
AJ_INLINE v$T aj_load_blocks_$T(const char *from, i32 distance)
{
#define AJ_BLOCK(n) *(aj_block *)(from + (part * (AJ_REGISTER / 16) + n) * distance)
    v$T result;
    aj_each_part(v$T, aj_part_i32(result) = aj_join_blocks(AJ_BLOCK));
    return result;
}

//@ aj_store_blocks_$T for i32 i64 u32 u64 f32 f64
AJ_INLINE void aj_store_blocks_$T(char *to, i32 distance, v$T a)
{
#pragma unroll
    for (int n = 0; n < sizeof a / 16; n++)
        *(aj_block *)(to + n * distance) = ((aj_block *)&a)[n];
}

//@ aj_add_to_blocks_$T for i32 i64 u32 u64 f32 f64
AJ_INLINE void aj_add_to_blocks_$T(char *to, i32 distance, v$T a)
{
    aj_store_blocks_$T(to, distance, aj_load_blocks_$T(to, distance) + a);
}

//@ aj_records aj_gather_records
/* 16 bytes for each lane. They are stored in whole registers, as they will be loaded. */
typedef union {
    aj_register_i32 parts[AJ_LANES * 16 / AJ_REGISTER];
    vi64 alignment;
} aj_records;

AJ_INLINE aj_block aj_load_record(const char *from, int bytes)
{
    typedef i64 halves __attribute__((vector_size(16)));
    if (bytes == 16)
        return *(aj_block *)from;
    aj_block record = (aj_block)(halves){*(aj_unaligned_word *)from, 0};
    if (bytes == 12)
        record[2] = *(i32 *)(from + 8);
    return record;
}

/* Reads 8, 12 or 16 bytes in every lane, active or not, into `width` vectors. Vector k gets those
 * of every lane whose number leaves k when divided by `width`. */
AJ_INLINE void aj_gather_records(aj_records *to, const char *from, vi32 offsets, int bytes,
                                 int width)
{
    const int registers = AJ_LANES * 16 / AJ_REGISTER / width; /* in each vector */
    aj_lanes_i32 places = {offsets};
    aj_keep_in_memory(places);
#define AJ_LANE(n) (part % registers * (AJ_REGISTER / 16) + n) * width + part / registers
#define AJ_RECORD(n) aj_load_record(from + places.at[AJ_LANE(n)], bytes)
#ifndef AJ_KEEP_ROLLED
#pragma unroll
#endif
    for (u64 part = 0; part < registers * width; part++)
        to->parts[part] = aj_join_blocks(AJ_RECORD);
}

//@ aj_unaligned_word
typedef i64 aj_unaligned_word __attribute__((aligned(1)));
