/* Tiles in shared memory, and their products. */

//@ aj_tiles
extern __shared__ __align__(16) char aj_tiles[];

//@ aj_padded
template <u32 ROW, u32 GAP> AJ_INLINE u32 aj_padded(u32 cell) { return cell + cell / ROW * GAP; }

//@ aj_share
/* Gives every thread the first thread's values. */
template <class T, int N> AJ_INLINE void aj_share(T (&values)[N])
{
    __shared__ T passed[N];
    __syncthreads();
    for (int i = 0; i < N && threadIdx.x == 0; i++)
        passed[i] = values[i];
    __syncthreads();
    for (int i = 0; i < N; i++)
        values[i] = passed[i];
}

//@ aj_add_across_warp
template <class T> AJ_INLINE void aj_add_across_warp(T *cell, T part)
{
    for (int partner = 16; partner; partner /= 2)
        part += __shfl_xor_sync(0xffffffff, part, partner);
    if (threadIdx.x % 32 == 0)
        atomicAdd(cell, part);
}

//@ aj_start_copy aj_finish_copies
/* 16 bytes, which have arrived once the same thread has called the second. */
AJ_INLINE void aj_start_copy(void *to, const char *from)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((u32)__cvta_generic_to_shared(to)),
                 "l"(from)
                 : "memory");
#else
    *(uint4 *)to = *(const uint4 *)from;
#endif
}

AJ_INLINE void aj_finish_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

//@ aj_matrix aj_brain_float
/* f16 and bf16 are one type in C++, so a matrix of the second holds these. */
struct aj_brain_float {
    bf16 bits;
};

AJ_INLINE f32 aj_widen(aj_brain_float a) { return aj_f32_from_bf16(a.bits); }
AJ_INLINE f32 aj_widen(f16 a) { return aj_f32_from_f16(a); }
AJ_INLINE f32 aj_widen(f32 a) { return a; }
AJ_INLINE f64 aj_widen(f64 a) { return a; }

template <class T, int R, int C, int D, int A> struct aj_matrix {
    enum { ROWS = R, COLUMNS = C, DOWN = D, ACROSS = A };
    typedef T Cell;
    typedef decltype(aj_widen(T())) Sum;
    T *cells;
    __device__ T &at(int row, int column) const { return cells[row * DOWN + column * ACROSS]; }
    __device__ Sum get(int row, int column) const { return aj_widen(at(row, column)); }
};

//@ aj_plain_sums
/* One thread's ROWS by COLUMNS entries of a product of two aj_matrix types. Where a factor's cells
 * are consecutive, the thread takes runs of them, which load as vectors. */
template <class A, class B, int ROWS, int COLUMNS> struct aj_plain_sums {
    typedef typename A::Sum Sum;
    enum {
        TALL = A::ROWS / ROWS,
        WIDE = B::COLUMNS / COLUMNS,
        ROW_RUN = A::DOWN != 1 ? 1 : ROWS < 4 ? ROWS : 4,
        COLUMN_RUN = B::ACROSS != 1 ? 1 : COLUMNS < 4 ? COLUMNS : 4
    };
    u32 thread;
    Sum sums[ROWS][COLUMNS];

    __device__ int row(int i) const
    {
        return (i / ROW_RUN * TALL + thread / WIDE) * ROW_RUN + i % ROW_RUN;
    }

    __device__ int column(int j) const
    {
        return (j / COLUMN_RUN * WIDE + thread % WIDE) * COLUMN_RUN + j % COLUMN_RUN;
    }

    /* All the loads of some steps come first, so that those along the depth merge too. */
    template <int STEPS> __device__ __forceinline__ void take_steps(A a, B b, int first)
    {
        Sum left[ROWS][STEPS], right[COLUMNS][STEPS];
#pragma unroll
        for (int k = 0; k < STEPS; k++) {
#pragma unroll
            for (int i = 0; i < ROWS; i++)
                left[i][k] = a.get(row(i), first + k);
#pragma unroll
            for (int j = 0; j < COLUMNS; j++)
                right[j][k] = b.get(first + k, column(j));
        }
#pragma unroll
        for (int k = 0; k < STEPS; k++)
#pragma unroll
            for (int i = 0; i < ROWS; i++)
#pragma unroll
                for (int j = 0; j < COLUMNS; j++)
                    sums[i][j] = fma(left[i][k], right[j][k], sums[i][j]);
    }

    __device__ __forceinline__ void multiply(A a, B b)
    {
        constexpr int STEPS = A::COLUMNS % 4 ? 1 : 4;
        if (thread >= TALL * WIDE)
            return;
#pragma unroll 2
        for (int step = 0; step < A::COLUMNS / STEPS; step++)
            take_steps<STEPS>(a, b, step * STEPS);
    }

    template <class Out> __device__ __forceinline__ void add_to(Out out, Sum scale)
    {
        if (thread >= TALL * WIDE)
            return;
#pragma unroll
        for (int i = 0; i < ROWS; i++)
#pragma unroll
            for (int j = 0; j < COLUMNS; j++)
                out.at(row(i), column(j)) = fma(sums[i][j], scale, out.at(row(i), column(j)));
    }
};

//@ aj_tensor_sums
/* One warp's ROWS by COLUMNS entries of a product of two aj_matrix types, as fragments of 16 by 8.
 * Of each, lane l holds two neighbours in rows l / 4 and l / 4 + 8. */
template <class A, class B, int ROWS, int COLUMNS> struct aj_tensor_sums {
    enum { WIDE = B::COLUMNS / COLUMNS, WARPS = A::ROWS / ROWS * WIDE, IS_TF32 = sizeof(typename A::Cell) == 4 };
    u32 thread;
    f32 sums[ROWS / 16][COLUMNS / 8][4];

    __device__ int top() const { return thread / 32 / WIDE * ROWS; }
    __device__ int left() const { return thread / 32 % WIDE * COLUMNS; }
    __device__ int row(int i, int part) const { return top() + 16 * i + thread % 32 / 4 + part / 2 * 8; }
    __device__ int column(int j, int part) const { return left() + 8 * j + thread % 4 * 2 + part % 2; }

#if __CUDA_ARCH__ >= 800
    /* Four squares of 8 by 8 halves, of which each eight lanes name the rows of one. */
    template <bool TRANSPOSES> static __device__ __forceinline__ void load(u32 (&to)[4], const void *cell)
    {
        u32 address = (u32)__cvta_generic_to_shared(cell);
        if (TRANSPOSES)
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address) : "memory");
        else
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address) : "memory");
    }

    static __device__ __forceinline__ u32 to_tf32(f32 a)
    {
        u32 rounded;
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(a));
        return rounded;
    }

    __device__ __forceinline__ void load_left(u32 (&to)[4], A a, int first, int k) const
    {
        int lane = thread % 32;
        if constexpr (IS_TF32) {
#pragma unroll
            for (int part = 0; part < 4; part++)
                to[part] = to_tf32(a.get(first + lane / 4 + part % 2 * 8, k + lane % 4 + part / 2 * 4));
        } else if constexpr (A::ACROSS == 1) {
            load<false>(to, &a.at(first + lane % 16, k + lane / 16 * 8));
        } else {
            load<true>(to, &a.at(first + lane / 8 % 2 * 8, k + lane % 8 + lane / 16 * 8));
        }
    }

    /* Two fragments, side by side. */
    __device__ __forceinline__ void load_right(u32 (&to)[4], B b, int k, int first) const
    {
        int lane = thread % 32;
        if constexpr (IS_TF32) {
#pragma unroll
            for (int part = 0; part < 4; part++)
                to[part] = to_tf32(b.get(k + lane % 4 + part % 2 * 4, first + lane / 4 + part / 2 * 8));
        } else if constexpr (B::ACROSS == 1) {
            load<true>(to, &b.at(k + lane % 16, first + lane / 16 * 8));
        } else {
            load<false>(to, &b.at(k + lane / 8 % 2 * 8, first + lane % 8 + lane / 16 * 8));
        }
    }

#define AJ_MMA(shape_and_types)                                                                     \
    asm("mma.sync.aligned." shape_and_types                                                         \
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                                    \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

    static __device__ __forceinline__ void multiply_add(f32 (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1)
    {
        if constexpr (IS_TF32)
            AJ_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
        else if constexpr (__is_class(typename A::Cell))
            AJ_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
        else
            AJ_MMA("m16n8k16.row.col.f32.f16.f16.f32");
    }

    __device__ __forceinline__ void multiply(A a, B b)
    {
        if (thread / 32 >= WARPS)
            return;
#pragma unroll 4
        for (int k = 0; k < A::COLUMNS; k += IS_TF32 ? 8 : 16) {
            u32 lefts[ROWS / 16][4], rights[4];
#pragma unroll
            for (int i = 0; i < ROWS / 16; i++)
                load_left(lefts[i], a, top() + 16 * i, k);
#pragma unroll
            for (int j = 0; j < COLUMNS / 8; j += 2) {
                load_right(rights, b, k, left() + 8 * j);
#pragma unroll
                for (int i = 0; i < ROWS / 16; i++) {
                    multiply_add(sums[i][j], lefts[i], rights[0], rights[1]);
                    multiply_add(sums[i][j + 1], lefts[i], rights[2], rights[3]);
                }
            }
        }
    }
#else
    __device__ __forceinline__ void multiply(A a, B b)
    {
        for (int k = 0; k < A::COLUMNS && thread / 32 < WARPS; k++)
#pragma unroll
            for (int n = 0; n < ROWS * COLUMNS / 32; n++) {
                int i = n / (COLUMNS / 2), j = n / 4 % (COLUMNS / 8);
                f32 &sum = sums[i][j][n % 4];
                sum = fma(a.get(row(i, n % 4), k), b.get(k, column(j, n % 4)), sum);
            }
    }
#endif

    template <class Out> __device__ __forceinline__ void add_to(Out out, f32 scale)
    {
        if (thread / 32 >= WARPS)
            return;
#pragma unroll
        for (int n = 0; n < ROWS * COLUMNS / 32; n++) {
            int i = n / (COLUMNS / 2), j = n / 4 % (COLUMNS / 8);
            f32 &cell = out.at(row(i, n % 4), column(j, n % 4));
            cell = fma(sums[i][j][n % 4], scale, cell);
        }
    }
};
