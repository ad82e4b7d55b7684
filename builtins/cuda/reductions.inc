/* Writes that a warp or a block makes together. Blocks are whole warps. The types are f32, f64, u32,
 * u64, aj_greatest and aj_greatest_bytes. */

//@ aj_maximum
/* A u32 whose sum with another is the greater, as a whole or in each byte. */
template <bool BYTES> struct aj_maximum {
    u32 value;
    aj_maximum() = default;
    __device__ aj_maximum(u32 value) : value(value) {}
    __device__ bool operator!=(int other) const { return value != other; }
    __device__ aj_maximum operator+(aj_maximum a) const { return BYTES ? __vmaxu4(value, a.value) : max(value, a.value); }
    __device__ void operator+=(aj_maximum a) { *this = *this + a; }
};
template <bool BYTES> AJ_INLINE aj_maximum<BYTES> __shfl_sync(u32 lanes, aj_maximum<BYTES> a, int lane) { return __shfl_sync(lanes, a.value, lane); }
template <bool BYTES> AJ_INLINE aj_maximum<BYTES> __shfl_xor_sync(u32 lanes, aj_maximum<BYTES> a, int flip) { return __shfl_xor_sync(lanes, a.value, flip); }

//@ aj_greatest
typedef aj_maximum<false> aj_greatest;
AJ_INLINE void atomicAdd(aj_greatest *cell, aj_greatest a) { atomicMax(&cell->value, a.value); }

//@ aj_greatest_bytes
typedef aj_maximum<true> aj_greatest_bytes;
AJ_INLINE void atomicAdd(aj_greatest_bytes *cell, aj_greatest_bytes a) { aj_offer_bytes({&cell->value}, {a.value}); }

//@ aj_parts
/* Adjacent scalars of one element. */
template <class T, int N> struct aj_parts {
    T at[N];
};

//@ aj_all_lanes
static const u32 aj_all_lanes = 0xffffffff;

//@ aj_lane_max
/* With it, a warp reverses a loop on one schedule. */
template <class T> AJ_INLINE T aj_lane_max(T a)
{
#if __CUDA_ARCH__ >= 800
    T longest = __reduce_max_sync(__activemask(), a == (i32)a ? (i32)a : 0);
    return longest > a ? longest : a;
#else
    return a;
#endif
}

//@ aj_team
/* The lanes of this thread's team, whose size is a power of two. */
template <int SIZE> AJ_INLINE u32 aj_team()
{
    return SIZE == 32 ? 0xffffffff : ((1ull << SIZE) - 1) << (threadIdx.x & (32 - SIZE));
}

//@ aj_add_nonzero
/* A zero may stand for a cell that no thread reached, and that may not exist. */
template <class T, class Value> AJ_INLINE void aj_add_nonzero(T *cell, Value value)
{
    if (value != 0)
        atomicAdd(cell, (T)value);
}

template <class Value> AJ_INLINE void aj_add_nonzero(f64 *cell, Value value)
{
    if (value != 0)
        aj_atomic_add_f64(cell, value);
}

//@ aj_warp_sum aj_lanes_per_part
template <int N> static const int aj_lanes_per_part = N > 16 ? 1 : N > 8 ? 2 : N > 4 ? 4 : N > 2 ? 8 : N > 1 ? 16 : 32;

/* Gives each lane the warp's sum of part number lane / aj_lanes_per_part. At each step, a lane hands
 * half of its parts to its partner, so N sums cost little more than N shuffles. */
template <int N, int PARTNER = 16, class T> AJ_INLINE T aj_warp_sum(const T *parts)
{
    if constexpr (PARTNER == 0) {
        return parts[0];
    } else if constexpr (N == 1) {
        T sum = parts[0] + __shfl_xor_sync(aj_all_lanes, parts[0], PARTNER);
        return aj_warp_sum<1, PARTNER / 2>(&sum);
    } else {
        const int HALF = 16 / aj_lanes_per_part<N>;
        bool upper = threadIdx.x & PARTNER;
        T kept[HALF];
#pragma unroll
        for (int i = 0; i < HALF; i++) {
            T low = parts[i], high = i + HALF < N ? parts[i + HALF] : 0;
            kept[i] = (upper ? high : low) + __shfl_xor_sync(aj_all_lanes, upper ? low : high, PARTNER);
        }
        return aj_warp_sum<HALF, PARTNER / 2>(kept);
    }
}

//@ aj_peers
/* Some of the active lanes that have this lane's address, the same set in each of them. */
AJ_INLINE u32 aj_peers(u32 active, const void *cell)
{
#if __CUDA_ARCH__ >= 700
    return __match_any_sync(active, (u64)cell);
#else
    bool agrees = __shfl_sync(active, (u64)cell, __ffs(active) - 1) == (u64)cell;
    u32 agreeing = __ballot_sync(active, agrees);
    return agrees ? agreeing : 1u << threadIdx.x % 32;
#endif
}

//@ aj_peers_add
/* Each lane adds its next peer's parts, and every second one then drops out. */
template <class T, int N>
static __device__ __noinline__ void aj_peers_add(u32 active, u32 peers, T *cell, aj_parts<T, N> parts)
{
    u32 lane = threadIdx.x % 32;
    u32 later = peers & (0xfffffffe << lane);
    u32 place = __popc(peers & ((1u << lane) - 1));
    for (u32 rank = place; __any_sync(active, later); rank >>= 1) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            T theirs = __shfl_sync(active, parts.at[i], later ? __ffs(later) - 1 : lane);
            parts.at[i] += later ? theirs : 0;
        }
        later &= __ballot_sync(active, !(rank & 1));
    }
#pragma unroll
    for (int i = 0; i < N; i++)
        aj_add_nonzero(cell + i, place == 0 ? parts.at[i] : 0);
}

//@ aj_warp_add
/* Lanes may be missing, or meet here on different trips of a loop, so addresses are compared. */
template <class T, int N> AJ_INLINE void aj_warp_add(T *cell, aj_parts<T, N> parts)
{
    u32 active = __activemask();
    u32 peers = aj_peers(active, cell);
    if (peers != aj_all_lanes)
        return aj_peers_add(active, peers, cell, parts);

    T total = aj_warp_sum<N>(parts.at);
    u32 lane = threadIdx.x % 32;
    aj_add_nonzero(cell + lane / aj_lanes_per_part<N>, lane % aj_lanes_per_part<N> ? 0 : total);
}

//@ aj_lanes_agree
/* All of the warp must call this. */
template <class T> AJ_INLINE bool aj_lanes_agree(T a)
{
    return __all_sync(aj_all_lanes, __shfl_sync(aj_all_lanes, a, 0) == a);
}

//@ aj_batch aj_batch_put aj_batch_add
/* Sums that wait to be made. Each lane keeps only the cell of the one that it will add. */
template <class T, int N> struct aj_batch {
    T at[N];
    T *cell;
};

template <class T, int N, int M>
AJ_INLINE void aj_batch_put(aj_batch<T, N> &batch, int first, T *cell, aj_parts<T, M> parts)
{
#pragma unroll
    for (int i = 0; i < M; i++)
        batch.at[first + i] = parts.at[i];
    u32 own = threadIdx.x % 32 / aj_lanes_per_part<N>;
    batch.cell = own >= first ? cell - first : batch.cell;
}

/* All of the warp must call this, having put the same cells, in rising order of `first`. */
template <class T, int N> AJ_INLINE void aj_batch_add(const aj_batch<T, N> &batch)
{
    T total = aj_warp_sum<N>(batch.at);
    u32 lane = threadIdx.x % 32;
    aj_add_nonzero(batch.cell + lane / aj_lanes_per_part<N>, lane % aj_lanes_per_part<N> ? 0 : total);
}

//@ aj_block_add
/* All of the block's threads must call this. Its atomics are one instruction of one warp. */
template <int BLOCK, class T, int N> AJ_INLINE void aj_block_add(T *const (&cells)[N], const T (&sums)[N])
{
    const int BATCH = N < 32 ? N : 32;
    __shared__ T of_warp[BLOCK / 32][BATCH];
    u32 lane = threadIdx.x % 32;
#pragma unroll
    for (int first = 0; first < N; first += BATCH) {
        T batch[BATCH];
        T *cell = nullptr;
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            batch[i] = first + i < N ? sums[first + i] : 0;
            cell = first + i < N && i == lane ? cells[first + i] : cell;
        }
        T total = aj_warp_sum<BATCH>(batch);
        __syncthreads();
        if (lane % aj_lanes_per_part<BATCH> == 0 && lane / aj_lanes_per_part<BATCH> < BATCH)
            of_warp[threadIdx.x / 32][lane / aj_lanes_per_part<BATCH>] = total;
        __syncthreads();

        total = 0;
        for (int warp = 0; warp < BLOCK / 32 && threadIdx.x < BATCH; warp++)
            total += of_warp[warp][lane];
        aj_add_nonzero(cell, total);
    }
}

//@ aj_tables aj_table_clear aj_table_flush
/* The block's copies of small arrays. All of its threads must call these. */
extern __shared__ __align__(8) char aj_tables[];

template <class T> AJ_INLINE void aj_table_clear(T *, u32 start, u32 bytes)
{
    for (u32 i = threadIdx.x; i < bytes / sizeof(T); i += blockDim.x)
        ((T *)(aj_tables + start))[i] = 0;
    __syncthreads();
}

template <class T> AJ_INLINE void aj_table_flush(T *array, u32 start, u32 bytes)
{
    __syncthreads();
    for (u32 i = threadIdx.x; i < bytes / sizeof(T); i += blockDim.x)
        aj_add_nonzero(array + i, ((T *)(aj_tables + start))[i]);
}

//@ aj_row_add
/* Adds to a cell and to those STEP bytes either side of it. Where the next lane's cell is that one,
 * the lane adds for us. The array spans under 2^31 bytes, so half of an address identifies it. */
template <class T, int STEP> AJ_INLINE void aj_row_add(bool on, T *cell, T before, T middle, T after)
{
    if (__activemask() == aj_all_lanes) {
        u32 lane = threadIdx.x % 32;
        u32 address = on ? (u32)(u64)cell : 1;
        bool follows = __shfl_up_sync(aj_all_lanes, address, 1) + STEP == address;
        bool leads = __ballot_sync(aj_all_lanes, follows) >> lane & 2;
        T from_previous = __shfl_up_sync(aj_all_lanes, after, 1);
        T from_next = __shfl_down_sync(aj_all_lanes, before, 1);
        middle += (follows ? from_previous : 0) + (leads ? from_next : 0);
        before = follows ? 0 : before;
        after = leads ? 0 : after;
    }
    aj_add_nonzero(cell, on ? middle : 0);
    aj_add_nonzero((T *)((char *)cell - STEP), on ? before : 0);
    aj_add_nonzero((T *)((char *)cell + STEP), on ? after : 0);
}

//@ aj_prefetch
AJ_INLINE void aj_prefetch(const char *address)
{
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

//@ aj_staging
/* This warp's share of shared memory, with that many bytes for each lane. */
template <int BLOCK, int BYTES> AJ_INLINE char *aj_staging()
{
    __shared__ __align__(8) char memory[BLOCK * BYTES];
    return memory + threadIdx.x / 32 * 32 * BYTES;
}

//@ aj_spread
/* Memory serves 32 adjacent bytes at the price of 4. So a full warp lays its elements end to end,
 * and each lane writes every 32nd scalar of them. */
template <class Offset, class T, int N, class Write>
AJ_INLINE void aj_spread(char *array, T *cell, aj_parts<T, N> parts, char *staging, Write write)
{
    if (__activemask() != aj_all_lanes) {
#pragma unroll
        for (int i = 0; i < N; i++)
            write(cell + i, parts.at[i]);
        return;
    }
    u32 lane = threadIdx.x % 32;
    Offset offset = (char *)cell - array;
#pragma unroll
    for (int i = 0; i < N; i++)
        ((T *)staging)[lane * N + i] = parts.at[i];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < N; i++) {
        u32 place = 32 * i + lane;
        T *element = (T *)(array + __shfl_sync(aj_all_lanes, offset, place / N));
        write(element + place % N, ((T *)staging)[place]);
    }
    __syncwarp();
}

//@ aj_spread_store
template <class Offset, class T, int N>
AJ_INLINE void aj_spread_store(char *array, T *cell, aj_parts<T, N> parts, char *staging)
{
    aj_spread<Offset>(array, cell, parts, staging, [](T *to, T value) { *to = value; });
}

//@ aj_spread_add
template <class Offset, class T, int N>
AJ_INLINE void aj_spread_add(char *array, T *cell, aj_parts<T, N> parts, char *staging)
{
    aj_spread<Offset>(array, cell, parts, staging, [](T *to, T value) { aj_add_nonzero(to, value); });
}

//@ aj_take_over
/* Where a lane's `to` is the previous lane's `from`, it takes over that lane's parts. Tells whether
 * any did. All of the warp must call this. */
template <class Index, class T, int N>
AJ_INLINE bool aj_take_over(Index from, aj_parts<T, N> &given, Index to, aj_parts<T, N> &taken)
{
    u32 lane = threadIdx.x % 32;
    bool takes = __shfl_up_sync(aj_all_lanes, from, 1) == to && lane > 0;
    u32 takers = __ballot_sync(aj_all_lanes, takes);
    if (!takers)
        return false;
#pragma unroll
    for (int i = 0; i < N; i++) {
        T theirs = __shfl_sync(aj_all_lanes, given.at[i], lane - 1);
        taken.at[i] += takes ? theirs : T(0);
        given.at[i] = takers >> lane & 2 ? T(0) : given.at[i];
    }
    return true;
}

//@ aj_join_ends
/* A chain of edges may run either way. */
template <class Index, class Parts> AJ_INLINE void aj_join_ends(Index start, Parts &at_start, Index end, Parts &at_end)
{
    if (__activemask() == aj_all_lanes && !aj_take_over(end, at_end, start, at_start))
        aj_take_over(start, at_start, end, at_end);
}

//@ aj_spread_edge
template <class Offset, class Index, class T, class Parts>
AJ_INLINE void aj_spread_edge(char *array, Index start, T *start_cell, Parts at_start, Index end, T *end_cell,
                              Parts at_end, char *staging)
{
    aj_join_ends(start, at_start, end, at_end);
    aj_spread_add<Offset>(array, start_cell, at_start, staging);
    aj_spread_add<Offset>(array, end_cell, at_end, staging);
}

//@ aj_offer_edges
/* The first half are the edges' ends, and the second their starts. */
template <class Index, int N>
AJ_INLINE void aj_offer_edges(const Index (&indices)[N], u32 *const (&cells)[N], const u32 (&words)[N])
{
    u32 joined[N];
#pragma unroll
    for (int end = 0, start = N / 2; start < N; end++, start++) {
        aj_parts<aj_greatest_bytes, 1> at_end = {words[end]}, at_start = {words[start]};
        aj_join_ends(indices[start], at_start, indices[end], at_end);
        joined[end] = at_end.at[0].value;
        joined[start] = at_start.at[0].value;
    }
    aj_offer_bytes(cells, joined);
}
